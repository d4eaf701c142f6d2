"""A rewrite for Hexagon, which has no float convolution: its windows are gathered as the rows of a matmul."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from kernwright.networks.graph import Graph, Node
from kernwright.networks.windows import window_axes
from kernwright.operators.spec.dtypes import is_float
from kernwright.operators.spec.entry import Shape


def as_matmul(graph: Graph, conv: Node) -> None:
    """This takes constant weights and one group, as the first layers of an encoder of sound or of patches have."""
    if conv.op != "Conv" or conv.quantised or conv.attrs.get("group", 1) > 1 or conv.inputs[1] not in graph.constants:
        return
    out, weights = graph.value(conv.output), graph.constants[conv.inputs[1]]
    if not is_float(out.dtype):
        return
    (images, channels, *sizes), axes = graph.shape(conv.inputs[0]), window_axes(graph, conv, weights.shape[2:])

    def step(op: str, inputs: list[str], shape: Shape, **attrs: Any) -> str:
        result = graph.fresh(out.name, shape, out.dtype)
        graph.add(replace(conv, op=op, inputs=inputs, outputs=[result], attrs=attrs))
        return result

    graph.remove(conv)
    channels_last = [0, *range(2, len(out.shape)), 1]
    x = step("Transpose", conv.inputs[:1], (images, *sizes, channels), perm=channels_last)
    padded = [axis.before + axis.size + max(axis.reach, 0) for axis in axes]
    if padded != sizes:
        pads = [0, *(axis.before for axis in axes), 0, 0, *(max(axis.reach, 0) for axis in axes), 0]
        x = step("Pad", [x], (images, *padded, channels), pads=pads)
    starts, taps = np.indices(out.shape[2:]), np.indices(weights.shape[2:])
    places = [np.add.outer(starts[at] * it.stride, taps[at] * it.dilation) for at, it in enumerate(axes)]
    pixels = np.ravel_multi_index(places, padded).astype(np.int32).ravel()
    x = step("Reshape", [x], (images, prod(padded), channels))
    if not np.array_equal(pixels, np.arange(prod(padded))):
        x = step("Gather", [x, graph.constant(conv.inputs[1], pixels)], (images, pixels.size, channels), axis=1)
    matrix = weights.transpose(*channels_last[1:], 0).reshape(-1, len(weights))
    rows = step("Reshape", [x], (out.size // len(weights), len(matrix)))
    factors = [rows, graph.constant(conv.inputs[1], matrix), conv.input(2)]
    activation = {name: conv.attrs[name] for name in ("activation", "negative_slope") if name in conv.attrs}
    sums = step("MatMul", factors, (out.size // len(weights), len(weights)), **activation)
    result = step("Reshape", [sums], tuple(out.shape[axis] for axis in channels_last))
    graph.add(replace(conv, op="Transpose", inputs=[result], attrs={"perm": np.argsort(channels_last).tolist()}))
