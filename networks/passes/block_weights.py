"""Give each float product the integers that its weights came from, once the dtypes are chosen."""

from dataclasses import replace

import numpy as np

from kernwright.networks.calls import Call, Constant, Lowering
from kernwright.networks.passes.hazards import misfit
from kernwright.operators.spec.entry import Entry
from kernwright.operators.spec.network import Decision
from kernwright.targets import BACKENDS

ROUNDED_ROWS = Decision(["the inputs of integer weights"], "int8", "`vrmpy` needs that, so 32 values share a scale")


def rounds_rows(kernel: Entry) -> bool:
    return BACKENDS[kernel.target] == "hexagon" and kernel.op == "matmul" and "b_scales" in kernel


def with_integers(lowering: Lowering, call: Call) -> Call:
    """A product keeps its weights as floats under `precision: float32`, or if no kernel takes its dtypes."""
    b = call.constants.get("b") if call.op == "matmul" and lowering.options.precision != "float32" else None
    weights = lowering.graph.in_blocks.get(b.name) if b else None
    if not (b and weights):
        return call
    zeros = 0 if weights.zero_points is None else weights.zero_points
    is_narrow = not misfit(weights.scales, "float16", varies=False) and np.array_equal(zeros, np.rint(zeros))
    factors, dtype = (
        {"b_scales": weights.scales, "b_zero_points": weights.zero_points},
        "float16" if is_narrow else "float32",
    )
    given = {key: Constant(f"{b.name}:{key}", it, dtype) for key, it in factors.items() if it is not None}
    operands = {**call.operands, "b": Constant(b.name, weights.values, weights.dtype), **given}
    packed = replace(call, operands=operands, attrs={**call.attrs, "block_size": weights.block_size})
    return packed if lowering.accepts(packed) else call
