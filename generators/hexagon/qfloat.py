"""The signatures of `include/qfloat.h`, and of the float helpers that are built on it. An `sf` is a float32."""

import numpy as np

from kernwright.generators.hexagon.builder import VECTOR, Value
from kernwright.generators.hexagon.builder.values import INT, PAIR, PREDICATE
from kernwright.generators.hexagon.helpers import helper

add, sub, mul, maximum, minimum = (
    helper(f"sf_{name}", VECTOR, VECTOR, VECTOR, file="qfloat") for name in ("add", "sub", "mul", "max", "min")
)
absolute, negated, saturated = (helper(f"sf_{it}", VECTOR, VECTOR, file="qfloat") for it in ("abs", "neg", "saturate"))
greater = helper("sf_greater", PREDICATE, VECTOR, VECTOR, file="qfloat")
qf_add, qf_add_sf, qf_sub, qf_mul, qf_sum, qf_difference, qf_product = (
    helper(f"qf_{name}", VECTOR, VECTOR, VECTOR, file="qfloat")
    for name in ("add", "add_sf", "sub", "mul", "sum", "difference", "product")
)
qf_product_of_halves = helper("qf_product_of_halves", PAIR, VECTOR, VECTOR, file="qfloat")
qf_to_sf = helper("qf_to_sf", VECTOR, VECTOR, file="qfloat")
_splat = helper("sf_splat", VECTOR, INT, file="qfloat")

widen = helper("hf_widen", PAIR, VECTOR)
multiply_halves = helper("hf_mul", PAIR, VECTOR, VECTOR, file="hf_widen")
narrow = helper("hf_narrow", VECTOR, VECTOR, VECTOR)
divide = helper("sf_div", VECTOR, VECTOR, VECTOR)
quantise = helper("sf_quantise", PAIR, PAIR, PAIR, INT, INT, INT, INT)
exp = helper("sf_exp", VECTOR, VECTOR)
turns = helper("sf_turns", VECTOR, VECTOR)
sqrt, rsqrt = (helper(f"sf_{name}", VECTOR, VECTOR, file="sf_roots") for name in ("sqrt", "rsqrt"))
floor, ceil, rint, to_int = (
    helper(f"sf_{name}", VECTOR, VECTOR, file="sf_rounding") for name in ("floor", "ceil", "round", "to_int")
)


def splat(number: float) -> Value:
    if np.isnan(number):
        return _splat(Value('__builtin_nanf("")', "float"))
    text = "-" * (number < 0) + "__builtin_inff()" if np.isinf(number) else f"{np.float32(number)!s}f"
    return _splat(Value(text.removesuffix(".0f"), "float"))
