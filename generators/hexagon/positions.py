"""Integers that a kernel reads from an operand, and that say where or how much it works."""

from kernwright.generators.common.index import Int, variable
from kernwright.generators.hexagon.builder import Function, Value


def clamped(f: Function, name: str, given: Value, most: int, wraps: bool = False) -> Int:
    """Return an int32 or int64 clamped from 0 to `most`. With `wraps`, a negative one first counts from the end."""
    number = f.constant(f"given_{name}", given)
    below = f"({number} < {-most - 1} ? 0 : {number} + {most + 1})" if wraps else "0"
    text = f"{number} < 0 ? {below} : {number} > {most} ? {most} : {number}"
    return variable(str(f.constant(name, Value(text, "int", number.uses))), 0, most)


def modulo(f: Function, name: str, given: Value, size: int) -> Int:
    """Return the remainder from 0 up. That of an int64 is taken bit by bit, since its division calls a library."""
    number = f.constant(f"given_{name}", given)
    if given.ctype == "int32_t":
        result = f.constant(
            name, Value(f"{number} % {size} + ({number} % {size} < 0 ? {size} : 0)", "int", number.uses)
        )
        return variable(str(result), 0, size - 1)
    rest = f.variable("rest", Value(f"{number} < 0 ? {size - 1} : 0", "uint32_t", number.uses))
    f.line(
        f"for (int bit = 62; bit >= 0; --bit) {rest} = (2 * {rest} + (uint32_t)({number} >> bit & 1)) % {size};",
        rest,
        number,
    )
    return variable(str(f.constant(name, Value(str(rest), "int", rest.uses))), 0, size - 1)
