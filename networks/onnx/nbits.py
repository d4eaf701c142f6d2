"""Spell onnxruntime's MatMulNBits out as a MatMul, whose constant remembers the integers that it came from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper

from kernwright.networks.graph import Array, BlockWeights, Graph
from kernwright.networks.onnx.files import Model
from kernwright.operators.spec.block_weights import SMALLEST_BLOCK, Groups


def spelt_out(graph: Graph, proto: onnx.NodeProto) -> Sequence[onnx.NodeProto]:
    """Return the nodes that a MatMulNBits stands for. Any other node, or one that is refused, is returned as it is."""
    if f"{proto.domain}.{proto.op_type}" != "com.microsoft.MatMulNBits":
        return [proto]
    x, packed, scales, zeros, group_indices, bias, *_ = *proto.input, *[""] * 6
    if group_indices or not all(name in graph.constants for name in (packed, scales, zeros or scales)):
        return [proto]
    attrs = {attribute.name: attribute.i for attribute in proto.attribute}
    k, n, bits, size = attrs.get("K", 0), attrs.get("N", 0), attrs.get("bits", 4), attrs.get("block_size", 0)
    if bits not in (2, 4, 8) or min(k, n, size) < 1 or size % SMALLEST_BLOCK:
        return [proto]
    try:
        weights = _read((k, n), bits, size, *(graph.constants[name] for name in (packed, scales, zeros) if name))
    except ValueError:
        return [proto]
    name = graph.fresh(packed, (k, n), graph.values[scales].dtype)
    graph.in_blocks[name], graph.constants[name] = weights, weights.floats
    product = f"{proto.output[0]}:without_bias" if bias else proto.output[0]
    adding = [helper.make_node("Add", [product, bias], proto.output)] if bias else []
    return [helper.make_node("MatMul", [x, name], [product]), *adding]


def with_rounded_rows(model: Model) -> Model:
    """Return the model with the input of each MatMulNBits rounded as Hexagon rounds it: to 127 steps in each group."""
    proto, weights, nodes = onnx.ModelProto(), dict(model.weights), list[onnx.NodeProto]()
    proto.CopyFrom(model.proto)
    for node in proto.graph.node:
        if node.op_type == "MatMulNBits" and node.input[2] in weights:
            attrs, x, prefix = {it.name: it.i for it in node.attribute}, node.input[0], f"{node.output[0]}:rounding:"
            k, group = attrs["K"], Groups(attrs["K"], attrs["block_size"]).size
            given = {"lines": np.array([-1, 1, k]), "groups": np.arange(k) // group}
            given |= {"most": np.array(127, np.float32), "least": np.array(1e-30, np.float32)}
            weights |= {prefix + name: array for name, array in given.items()}
            element = helper.np_dtype_to_tensor_dtype(weights[node.input[2]].dtype)
            windows = {"kernel_shape": [group], "strides": [group], "pads": [0, -k % group]}
            steps: list[tuple[str, str, str, dict[str, Any]]] = [
                ("wide", "Cast", "x", {"to": onnx.TensorProto.FLOAT}),
                ("rows", "Reshape", "wide lines", {}),
                ("sizes", "Abs", "rows", {}),
                ("peaks", "MaxPool", "sizes", windows),
                ("spread", "Gather", "peaks groups", {"axis": 2}),
                ("small", "Div", "spread most", {}),
                ("step", "Max", "small least", {}),
                ("counts", "Div", "rows step", {}),
                ("whole", "Round", "counts", {}),
                ("rounded", "Mul", "whole step", {}),
                ("shape", "Shape", "x", {}),
                ("shaped", "Reshape", "rounded shape", {}),
                ("result", "Cast", "shaped", {"to": element}),
            ]
            for result, op, inputs, settings in steps:
                names = [x if name == "x" else prefix + name for name in inputs.split()]
                nodes.append(helper.make_node(op, names, [prefix + result], **settings))
            node.input[0] = prefix + "result"
        nodes.append(node)
    ordered = onnx.GraphProto(node=nodes).node
    del proto.graph.node[:]
    proto.graph.node.extend(ordered)
    return replace(model, proto=proto, weights=weights)


def _read(
    shape: tuple[int, int], bits: int, size: int, packed: Array, scales: Array, zeros: Array | None = None
) -> BlockWeights:
    """The integers are unsigned, and their zero point is the middle of their range unless it is given."""
    (k, n), middle = shape, 1 << bits - 1
    blocks = -(-k // size)
    values = (_unpacked(packed, bits).reshape(n, blocks * size)[:, :k] - np.uint8(middle)).view(np.int8)
    if zeros is not None:
        in_a_row = blocks + -blocks % (8 // bits)
        zeros = _unpacked(zeros, bits).reshape(n, in_a_row)[:, :blocks] if zeros.dtype == np.uint8 else zeros
        zeros = zeros.reshape(n, blocks).T.astype(np.float32) - middle
    zero_points = zeros if zeros is not None and zeros.any() else None
    return BlockWeights(values.T, "int8" if bits == 8 else "int4", size, scales.reshape(n, blocks).T, zero_points)


def _unpacked(packed: Array, bits: int) -> Array:
    """Return the values in each byte, the lowest bits first."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    return packed.reshape(-1, 1).view(np.uint8) >> shifts & np.uint8((1 << bits) - 1)
