"""Lower the nodes that move values and compute none. Those that leave the bytes in place need no call."""

from math import isfinite
from string import ascii_lowercase
from typing import Any

import numpy as np

from kernwright.networks.calls import Call, Constant, Lowering
from kernwright.networks.graph import Node, Unsupported, Value, shortest_float32
from kernwright.networks.lowering.quantised import scaling
from kernwright.networks.passes.patterns import pad_widths, permutation
from kernwright.operators.slice import slice_attrs
from kernwright.targets.hexagon import MAX_PIECES


def view(lowering: Lowering, node: Node) -> list[Call]:
    if node.op == "Dropout" and lowering.graph.setting(node, "training_mode", 2):
        raise Unsupported("it is in training mode; export the model for inference")
    if node.inputs[0] in lowering.graph.constants:
        raise Unsupported("it has a constant input, but could not be folded")
    lowering.graph.value(node.inputs[0])
    lowering.view(node.output, node.inputs[0])
    return []


def transpose(lowering: Lowering, node: Node) -> list[Call]:
    return _transposed(lowering, node, lowering.value(node.inputs[0]), permutation(lowering.graph, node))


def depth_to_space(lowering: Lowering, node: Node) -> list[Call]:
    x, side = lowering.value(node.inputs[0]), node.attrs["blocksize"]
    images, channels, height, width = x.shape
    if node.op == "SpaceToDepth":
        shape, perm = (images, channels, height // side, side, width // side, side), [0, 3, 5, 1, 2, 4]
        perm = [0, 1, 3, 5, 2, 4] if node.attrs.get("mode") == "CRD" else perm
    elif node.attrs.get("mode") == "CRD":
        shape, perm = (images, channels // side**2, side, side, height, width), [0, 1, 4, 2, 5, 3]
    else:
        shape, perm = (images, side, side, channels // side**2, height, width), [0, 3, 4, 1, 5, 2]
    return _transposed(lowering, node, x.reshape(shape), perm)


def _transposed(lowering: Lowering, node: Node, x: Value, perm: list[int]) -> list[Call]:
    moved = [axis for axis in perm if x.shape[axis] > 1]
    return view(lowering, node) if moved == sorted(moved) else [lowering.call("transpose", node, {"x": x}, perm=perm)]


def expand(lowering: Lowering, node: Node) -> list[Call]:
    x = lowering.operand(node.inputs[0])
    is_same = x.size == lowering.value(node.output).size
    return view(lowering, node) if is_same else [lowering.call("broadcast", node, {"x": x})]


def tile(lowering: Lowering, node: Node) -> list[Call]:
    """Tiling an axis is broadcasting a new one before it."""
    x, out = lowering.operand(node.inputs[0]), lowering.value(node.output)
    pairs = [
        pair for size, whole in zip(x.shape, out.shape, strict=True) for pair in ((1, whole // size), (size, size))
    ]
    if x.size == out.size:
        return view(lowering, node)
    small, large = zip(*(pair for pair in pairs if pair[1] > 1), strict=True)
    return [Call("broadcast", node.names, {"x": x.reshape(small)}, out.reshape(large))]


def gather(lowering: Lowering, node: Node) -> list[Call]:
    """Constant indices that run in even steps are a slice."""
    params, indices = map(lowering.operand, node.inputs)
    axis = node.attrs.get("axis", 0) % len(params.shape)
    if isinstance(indices, Constant) and isinstance(params, Value):
        rows = np.where(indices.array < 0, indices.array + params.shape[axis], indices.array).ravel().tolist()
        step = rows[1] - rows[0] if len(rows) > 1 else 1
        if (
            step
            and list(run := range(rows[0], rows[-1] + step, step)) == rows
            and 0 <= min(rows) <= max(rows) < params.shape[axis]
        ):
            taken = [run if at == axis else range(size) for at, size in enumerate(params.shape)]
            return _sliced(node, params, taken, lowering.value(node.output)) or view(lowering, node)
    return [lowering.call("gather", node, {"params": params, "indices": indices}, axis=axis)]


def slice_(lowering: Lowering, node: Node) -> list[Call]:
    graph, x = lowering.graph, lowering.value(node.inputs[0])
    starts, ends = graph.setting(node, "starts", 1), graph.setting(node, "ends", 2)
    axes, steps = graph.setting(node, "axes", 3, range(len(starts))), graph.setting(node, "steps", 4, [1] * len(starts))
    taken = list(map(range, x.shape))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        taken[axis] = taken[axis][max(start, -x.shape[axis]) : end : step]
    return _sliced(node, x, taken, lowering.value(node.output)) or view(lowering, node)


def _sliced(node: Node, x: Value, taken: list[range], out: Value) -> list[Call]:
    """Return the call that takes these indices, or none if they are all of `x` in order."""
    attrs = {name: list(values) for name, values in slice_attrs(x.shape, taken).items()}
    if set(attrs["steps"]) == {1}:
        del attrs["steps"]
    return [Call("slice", node.names, {"x": x}, out.reshape(tuple(map(len, taken))), attrs)] if attrs["axes"] else []


def concat(lowering: Lowering, node: Node) -> list[Call]:
    """Join as many pieces in one call as a kernel takes, and more of them in several."""
    out = lowering.value(node.output)
    axis, meanings = node.attrs["axis"] % len(out.shape), [*node.quantised, *[None] * len(node.inputs)]
    pieces = list(zip(map(lowering.operand, node.inputs), meanings, strict=False))
    calls: list[Call] = []
    most = MAX_PIECES if lowering.is_hexagon else len(ascii_lowercase)
    while pieces:
        now, pieces = pieces[:most], pieces[most:]
        shape = (*out.shape[:axis], sum(piece.shape[axis] for piece, _ in now), *out.shape[axis + 1 :])
        result, attrs = lowering.temporary(out.reshape(shape)) if pieces else out, dict[str, Any](axis=axis)
        if node.quantised:
            attrs |= {"scales": [shortest_float32(it.scale) for _, it in now if it]}
            attrs |= {"zero_points": [int(it.zero) for _, it in now if it], **scaling(out=node.quantised[-1])}
        calls.append(
            Call("concat", node.names, dict(zip(ascii_lowercase, (it for it, _ in now), strict=False)), result, attrs)
        )
        pieces = [(result, node.quantised[-1] if node.quantised else None), *pieces] if pieces else []
    return calls


def pad(lowering: Lowering, node: Node) -> list[Call]:
    """A negative width cuts, which comes first."""
    graph, x, out = lowering.graph, lowering.value(node.inputs[0]), lowering.value(node.output)
    mode, value = node.attrs.get("mode", "constant"), float(np.ravel(graph.setting(node, "value", 2, 0) or 0)[0])
    if mode not in ("constant", "edge", "reflect"):
        raise Unsupported(f"no kernel pads in the mode {mode}")
    if not isfinite(value):
        raise Unsupported(f"it pads with {value}, and a kernel only with a finite value")
    sides = pad_widths(graph, node)
    taken = [
        range(max(0, -before), size - max(0, -after))
        for size, (before, after) in zip(x.shape, sides.T.tolist(), strict=True)
    ]
    calls = _sliced(node, x, taken, lowering.temporary(x) if sides.max() > 0 else out)
    if sides.max() > 0:
        attrs = {"pads": sides.clip(0).ravel().tolist(), "mode": mode, "value": value * (mode == "constant")}
        calls.append(Call("pad", node.names, {"x": calls[0].out if calls else x}, out, attrs))
    return calls or view(lowering, node)
