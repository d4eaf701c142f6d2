"""Lowering turns each node of the rewritten graph into calls of kernels, or into the reason why there are none."""

from collections.abc import Callable

from kernwright.generators.kernel import supported_dtypes
from kernwright.networks.calls import Call, Lowering
from kernwright.networks.graph import Node, UnknownShape, Unsupported
from kernwright.networks.lowering import (
    contractions,
    conversions,
    elementwise,
    movement,
    normalisations,
    pools,
    quantised,
    reductions,
    resize,
    sequences,
)
from kernwright.networks.lowering.formulas import FORMULAS
from kernwright.networks.passes.patterns import VIEWS
from kernwright.networks.refusals import Skipped
from kernwright.operators.spec.dtypes import BYTES

_LOWERINGS: dict[str, Callable[[Lowering, Node], list[Call]]] = {
    **dict.fromkeys(VIEWS, movement.view),
    **dict.fromkeys(("Cast", "CastLike"), conversions.cast),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), conversions.quantiser),
    "Transpose": movement.transpose,
    "Expand": movement.expand,
    "Gather": movement.gather,
    "Slice": movement.slice_,
    "Pad": movement.pad,
    "Tile": movement.tile,
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), movement.depth_to_space),
    **dict.fromkeys(("Resize", "Upsample"), resize.resize),
    "Concat": movement.concat,
    "Conv": contractions.convolution,
    "ConvTranspose": contractions.transposed_convolution,
    **dict.fromkeys(("MatMul", "Gemm"), contractions.matmul),
    **dict.fromkeys(("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"), pools.pool),
    **dict.fromkeys(reductions.REDUCTIONS, reductions.reduce),
    **dict.fromkeys(("Softmax", "LogSoftmax"), normalisations.softmax),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), normalisations.row_norm),
    **dict.fromkeys(("GroupNormalization", "InstanceNormalization"), normalisations.group_norm),
    "LpNormalization": normalisations.lp_norm,
    "MeanVarianceNormalization": normalisations.mean_variance_norm,
    **dict.fromkeys(("ArgMax", "ArgMin"), reductions.argmax),
    **dict.fromkeys(("Add", "Mul"), quantised.arithmetic),
    "Attention": sequences.attention,
    "RotaryEmbedding": sequences.rotary_embedding,
    "TensorScatter": sequences.tensor_scatter,
    "Requantise": quantised.requantise,
    "Lookup": quantised.lookup,
}
_REASONS = {
    "com.microsoft.MatMulNBits": "its weights must be constants of the stated sizes, in 2, 4 or 8 bits, with no g_idx",
    **dict.fromkeys(
        ("DynamicQuantizeLinear", "MatMulInteger", "ConvInteger"),
        "of dynamic quantisation, only a MatMulInteger by a constant matrix, followed by its Cast and Mul, is read",
    ),
    "BatchNormalization": "it must be in inference mode, with constant statistics",
    "Split": "the sizes of its parts must be known",
}


def lower(lowering: Lowering) -> tuple[list[Call], list[Skipped]]:
    """Return the calls and the skipped nodes in order. Elementwise chains are lowered last, when views are known."""
    nodes = lowering.graph.nodes
    outcomes: dict[Node, list[Call] | Skipped] = {}
    free = {node: None for node in nodes if node.op in FORMULAS and not node.quantised}
    for node in [*(node for node in nodes if node not in free), *reversed(free)]:
        if node in outcomes:
            continue
        try:
            if node in free:
                members, call = elementwise.chain(lowering, node, free.keys())
                outcomes |= {member: [] for member in members} | {node: [call]}
            else:
                outcomes[node] = _calls(lowering, node)
        except Unsupported as reason:
            is_consequence = isinstance(reason, UnknownShape) and not lowering.graph.unknown.keys().isdisjoint(
                node.inputs
            )
            advised = _advised(lowering, node, str(reason))
            outcomes[node] = Skipped(node.names, advised, tuple(node.inputs), tuple(node.outputs), is_consequence)
    ordered = [outcomes[node] for node in nodes]
    calls = [call for outcome in ordered if not isinstance(outcome, Skipped) for call in outcome]
    return calls, [outcome for outcome in ordered if isinstance(outcome, Skipped)]


def _calls(lowering: Lowering, node: Node) -> list[Call]:
    if node.op not in _LOWERINGS:
        raise Unsupported(_REASONS.get(node.op, f"no kernel does {node.op}"))
    if lowering.graph.uses_later_outputs(node):
        raise Unsupported("the model uses more than its first output")
    lowering.graph.value(node.output)
    return [lowering.checked(call) for call in _LOWERINGS[node.op](lowering, node)]


def _advised(lowering: Lowering, node: Node, reason: str) -> str:
    """Say what to do about a float node on a chip that does it only in 8 bits."""
    graph, target = lowering.graph, lowering.target
    if not reason.startswith(f"{target} has no kernel") or node.output not in graph.values:
        return reason
    if "float" not in graph.values[node.output].dtype or not lowering.is_hexagon:
        return reason
    lack = "has no float arithmetic" if not supported_dtypes("elementwise", target) else "has no float kernel for this"
    if any(graph.values[name].dtype in BYTES for name in graph.constants):
        if node.op == "ConvTranspose" and node.inputs[1] not in graph.dequantised:
            return f"{target} {lack}; quantise in the QDQ form, since QOperator has no ConvTranspose"
        return f"{target} {lack}, and no 8-bit kernel does this node as it is quantised"
    if supported_dtypes("elementwise", target):
        return f"{target} does this in 8 bits only; quantise the model, statically"
    return f"{target} computes in 8 bits only; quantise the model, statically"
