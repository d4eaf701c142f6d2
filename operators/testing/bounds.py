"""Interval arithmetic that follows a float32 computation, for the error that a golden test allows.

Each operation gives the interval of its exact results, widened by the error that `ROUNDINGS` grants it. Within
`in_qfloat`, they follow Hexagon's arithmetic instead.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import reduce
from math import gcd

import numpy as np
from numpy.typing import ArrayLike

from kernwright.operators.spec.expression_types import multiplied_exponent
from kernwright.operators.testing import compare, reference, samples
from kernwright.operators.testing.compare import Array

UNIT = 2.0**-24
"""The relative error of one rounding to float32."""
TINY = 2.0**-125
"""Any operation may be out by this much, since chips may flush what is smaller to 0."""
ROUNDINGS = {"/": 5, "exp": 4, "log": 5, "sqrt": 5, "rsqrt": 5, "sigmoid": 8, "tanh": 10, "erf": 10, "gelu": 5}
ROUNDINGS |= {"sin": 10, "cos": 10}
"""Each operation's error in UNITs, relative to its result. gelu's tail cancels, so its error follows its argument.

That of sin and cos is relative to 1, or for sin to an angle under 1.
"""
LARGEST_ANGLE = 2.0**25
"""The end of the domain of sin and cos."""
QFLOAT_ROUNDINGS = ROUNDINGS | {"log": 8, "tanh": 12, "erf": 14}
"""The same on Hexagon. Division, exp and the roots are done in fixed point there, and these three in qfloat."""
QFLOAT_PRODUCT, QFLOAT_SUM = 2, 4
"""A qfloat's last bit is always 1, so a result is out by up to 2 UNITs of 2^e, where e is its exponent.

A product's e is that of its value. A sum's is that of its larger term, however much cancels. A sum that is passed to
the next without being normalised lends it that e, which doubles the error.
"""
NAMES = {
    **{name: name for name in ("abs", "max", "min", "relu", "exp", "log", "sqrt", "rsqrt", "sin", "cos", "sigmoid")},
    **{
        name: name for name in ("silu", "tanh", "erf", "gelu", "sign", "floor", "ceil", "where", "mean", "amax", "amin")
    },
    "round": "rint",
    "int": "to_int",
    "float": "to_float",
    "sum": "total",
    "**": "power",
    "//": "floor_divide",
    "%": "remainder",
    "and": "min",
    "or": "max",
    "not": "negation",
    "<": "less",
    "<=": "at_most",
    ">": "greater",
    ">=": "at_least",
    "==": "equal",
    "!=": "unequal",
}
"""The function here for each operation of a typed expression. Those that are missing are Python's operators."""
_GELU_LEAST_AT = -0.7517915246935645
_IS_QFLOAT = ContextVar("is_qfloat", default=False)


@contextmanager
def in_qfloat() -> Iterator[None]:
    token = _IS_QFLOAT.set(True)
    try:
        yield
    finally:
        _IS_QFLOAT.reset(token)


def roundings_of(function: str) -> int:
    return (QFLOAT_ROUNDINGS if _IS_QFLOAT.get() else ROUNDINGS)[function]


@dataclass(frozen=True)
class Interval:
    """An end is NaN or infinite where an argument may have left a function's domain."""

    low: Array
    high: Array
    whole: bool = False
    """Whether the values are held as integers or truth values, whose arithmetic is exact."""
    least_normal: float = 2.0**-126
    """A qfloat product takes a smaller factor without normalising it, and so has the error of one this large."""

    def error(self, want: Array, dtype: str) -> Array:
        """How far from `want` the result may lie, once it is rounded to `dtype`."""
        with np.errstate(invalid="ignore"):
            reach = np.nan_to_num(np.maximum(self.high - want, want - self.low), nan=np.inf)
        return np.asarray(reach + (compare.rounding(np.abs(want) + reach, dtype) if "float" in dtype else 0))

    @property
    def magnitude(self) -> Array:
        return np.asarray(np.maximum(np.abs(self.low), np.abs(self.high)))

    @property
    def is_held(self) -> Array:
        """Where the values are defined, and within the range of int32 or of float32."""
        return np.asarray(self.magnitude <= (2**31 - 1 if self.whole else np.finfo(np.float32).max))

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low, self.whole)

    def __add__(self, other: Operand) -> Interval:
        return _corners(np.add, self, other, 1)

    def __sub__(self, other: Operand) -> Interval:
        return _corners(np.subtract, self, other, 1)

    def __rsub__(self, other: float) -> Interval:
        return _corners(np.subtract, other, self, 1)

    def __mul__(self, other: Operand) -> Interval:
        return _corners(np.multiply, *((abs(self), abs(self)) if other is self else (self, other)), 1)

    def __truediv__(self, other: Operand) -> Interval:
        return _corners(np.divide, self, _without_zero(_interval(other)), roundings_of("/"))

    def __rtruediv__(self, other: float) -> Interval:
        return _interval(other) / self

    __radd__, __rmul__ = __add__, __mul__


Operand = Interval | float
Axis = int | tuple[int, ...]


def exact(values: ArrayLike) -> Interval:
    wide, dtype = np.asarray(values, float), np.asarray(values).dtype
    return Interval(wide, wide, dtype.kind in "biu", 2.0**-14 if dtype == np.float16 else Interval.least_normal)


def summed(total: Array, magnitude: Array, terms: int, errors: Array | float = 0) -> Interval:
    """The interval of a float32 sum of `terms` values, whose sizes sum to `magnitude`, and their errors to `errors`."""
    slack = summation(magnitude, terms) + errors
    return Interval(total - slack, total + slack)


def halves(x: Interval) -> list[Interval]:
    """The two halves of `x` along its last axis."""
    return [Interval(*ends) for ends in zip(np.split(x.low, 2, -1), np.split(x.high, 2, -1), strict=True)]


def abs(x: Interval) -> Interval:
    return replace(x, low=np.maximum(np.maximum(x.low, -x.high), 0), high=x.magnitude)


def max(a: Operand, b: Operand) -> Interval:
    a, b = _pair(a, b)
    return Interval(np.maximum(a.low, b.low), np.maximum(a.high, b.high), a.whole and b.whole)


def min(a: Operand, b: Operand) -> Interval:
    return -max(-a, -b)


def relu(x: Interval) -> Interval:
    return max(x, 0)


def _monotonic(function: Callable[[Array], Array]) -> Callable[[Interval], Interval]:
    def over(x: Interval) -> Interval:
        with np.errstate(all="ignore"):
            return _hull([function(end) for end in _ends(x)], roundings_of(function.__name__))

    return over


exp, log, sqrt, tanh = map(_monotonic, (np.exp, np.log, np.sqrt, np.tanh))
rsqrt, sigmoid, erf = map(_monotonic, (reference.rsqrt, reference.sigmoid, reference.erf))


def gelu(x: Interval) -> Interval:
    least = reference.gelu(np.clip(_GELU_LEAST_AT, x.low, x.high))
    most = least if x.low is x.high else np.maximum(reference.gelu(x.low), reference.gelu(x.high))
    slack = np.maximum(np.minimum(x.magnitude, 1), x.high) * (roundings_of("gelu") * UNIT) + TINY
    return Interval(least - slack, most + slack)


def silu(x: Interval) -> Interval:
    return x * sigmoid(x)


def sin(x: Interval) -> Interval:
    return _wave(x, np.sin, np.pi / 2, np.minimum(x.magnitude, 1))


def cos(x: Interval) -> Interval:
    return _wave(x, np.cos, 0, 1)


def _wave(x: Interval, function: np.ufunc, crest: float, scale: ArrayLike) -> Interval:
    def passes(angle: float) -> Array:
        return np.asarray(np.floor((x.high - angle) / (2 * np.pi)) > np.floor((x.low - angle) / (2 * np.pi)))

    with np.errstate(invalid="ignore"):
        ends = _hull([function(end) for end in _ends(x)], 0)
        slack = np.where(
            x.magnitude <= LARGEST_ANGLE, np.multiply(scale, ROUNDINGS[function.__name__] * UNIT) + TINY, np.nan
        )
        return Interval(
            np.where(passes(crest + np.pi), -1, ends.low) - slack, np.where(passes(crest), 1, ends.high) + slack
        )


def power(x: Operand, y: Operand) -> Interval:
    """A small whole power is a product, and any other an exponential of a logarithm."""
    if isinstance(x, Interval) and (count := multiplied_exponent(y)):
        if count < 0:
            return 1 / power(x, -count)
        root = power(x, count // 2) if count > 1 else None
        return x if root is None else root * root * x if count % 2 else root * root
    if isinstance(x, Interval) and y in (0.5, -0.5):
        return sqrt(x) if y == 0.5 else rsqrt(x)
    x, y = _interval(x), _interval(y)
    size = exp(y * log(abs(x)))
    with np.errstate(invalid="ignore"):
        signs = np.where((y.low == y.high) & (y.low % 1 == 0), 1 - 2 * (y.low % 2), np.nan)
    return where(less(x, 0), _hull([size.low * signs, size.high * signs], 0), size)


def _stepwise(function: np.ufunc) -> Callable[[Interval], Interval]:
    return lambda x: Interval(function(x.low), function(x.high), x.whole)


sign, floor, ceil, rint = map(_stepwise, (np.sign, np.floor, np.ceil, np.rint))


def to_int(x: Interval) -> Interval:
    return Interval(np.trunc(x.low), np.trunc(x.high), whole=True)


def to_float(x: Interval) -> Interval:
    slack = np.where(x.magnitude > 2**24, x.magnitude * (2 * UNIT), 0)
    return Interval(x.low - slack, x.high + slack)


def floor_divide(a: Operand, b: Operand) -> Interval:
    a, b = _pair(a, b)
    if not (a.whole and b.whole):
        return floor(a / b)
    return replace(floor(_corners(np.divide, a, _without_zero(b), 0)), whole=True)


def remainder(a: Operand, b: Operand) -> Interval:
    """Where the quotient is in doubt, the remainder may lie anywhere from 0 to the divisor."""
    a, b = _pair(a, b)
    count = floor_divide(a, b)
    rest, in_doubt = a - count * b, count.low < count.high
    slack = 0 if rest.whole else (a.magnitude + b.magnitude) * (3 * UNIT)
    low, high = np.where(in_doubt, np.minimum(b.low, 0), rest.low), np.where(in_doubt, np.maximum(b.high, 0), rest.high)
    return Interval(low - slack, high + slack, rest.whole)


def less(a: Operand, b: Operand) -> Interval:
    """A truth value is 0 or 1, and spans both where rounding could decide it."""
    a, b = _pair(a, b)
    undefined = np.where(np.isnan(a.magnitude) | np.isnan(b.magnitude), np.nan, 0)
    return Interval((a.high < b.low) + undefined, (a.low < b.high) + undefined, whole=True)


def negation(x: Interval) -> Interval:
    return 1 - x


def greater(a: Operand, b: Operand) -> Interval:
    return less(b, a)


def at_most(a: Operand, b: Operand) -> Interval:
    return negation(less(b, a))


def at_least(a: Operand, b: Operand) -> Interval:
    return negation(less(a, b))


def unequal(a: Operand, b: Operand) -> Interval:
    return max(less(a, b), less(b, a))


def equal(a: Operand, b: Operand) -> Interval:
    return negation(unequal(a, b))


def where(condition: Interval, a: Operand, b: Operand) -> Interval:
    a, b = _pair(a, b)
    is_true, is_false = condition.low == 1, condition.high == 0
    low = np.where(is_true, a.low, np.where(is_false, b.low, np.minimum(a.low, b.low)))
    high = np.where(is_true, a.high, np.where(is_false, b.high, np.maximum(a.high, b.high)))
    return Interval(low, high, a.whole and b.whole)


def total(x: Interval, axis: Axis) -> Interval:
    """The interval of a sum along `axis`, which is kept with size 1."""
    with np.errstate(invalid="ignore"):
        low, high, sizes = (np.sum(part, axis, keepdims=True) for part in (x.low, x.high, x.magnitude))
        slack = 0 if x.whole else summation(sizes, x.low.size // low.size)
        return Interval(low - slack, high + slack, x.whole)


def mean(x: Interval, axis: Axis) -> Interval:
    summed = total(x, axis)
    return summed / (x.low.size // summed.low.size)


def amax(x: Interval, axis: Axis) -> Interval:
    return Interval(np.max(x.low, axis, keepdims=True), np.max(x.high, axis, keepdims=True), x.whole)


def amin(x: Interval, axis: Axis) -> Interval:
    return -amax(-x, axis)


def summation(magnitude: Array, terms: int) -> Array:
    return compare.summation(magnitude, terms) * (QFLOAT_SUM if _IS_QFLOAT.get() else 1)


def of_groups(x: Array, weights: Array, half: int, block_size: int, scales: Array, zeros: Array | float = 0) -> Array:
    """The further error of `x @ weights` on Hexagon, which rounds each group of `x` to 127 steps. Elsewhere it is 0.

    The roundings are independent and even, so seven deviations of their sum are allowed. A step has 11 bits, and a
    group that is whole steps already has none. The sum of a group is not normalised, so it has the error of the largest
    that its integers, which reach -`half`, could give.
    """
    if not _IS_QFLOAT.get():
        return np.zeros(())
    group, k = gcd(block_size, 32), len(weights)
    peaks = reference.group_peaks(x, group)
    steps = samples.shortened(peaks / 127, 11).astype(float)
    steps *= reference.group_peaks(x - np.rint(x / np.maximum(steps, TINY)) * steps, group) > 0
    rounding = np.minimum(steps @ np.abs(weights) * 0.51, 7 * np.sqrt(np.square(steps) @ np.square(weights) / 12))
    reach = np.atleast_2d(np.abs(scales.astype(float)) * (half + np.abs(zeros, dtype=float)))
    starts = np.arange(0, k, group)
    largest = 32 * peaks[..., starts] @ reach[starts // (block_size or k)]
    return np.asarray(rounding + summation(largest, len(starts)))


def residue(magnitude: Array) -> Array:
    """The error that qfloat's last bits leave in a sum of terms of this size, even one that IEEE would give exactly."""
    return np.asarray(magnitude * (QFLOAT_SUM * UNIT if _IS_QFLOAT.get() else 0))


def _pair(a: Operand, b: Operand) -> tuple[Interval, Interval]:
    """Return both as intervals. Whole constants are exact, unless they meet a float."""
    if all(x.whole if isinstance(x, Interval) else x % 1 == 0 and -(2**31) <= x < 2**31 for x in (a, b)):
        return a if isinstance(a, Interval) else exact(int(a)), b if isinstance(b, Interval) else exact(int(b))
    return _interval(a), _interval(b)


def _interval(value: Operand) -> Interval:
    """Return `value` as an interval. That of a constant spans it and its rounding to float32."""
    if isinstance(value, Interval):
        return value
    return _hull([np.asarray(value, float), np.asarray(np.float32(value), float)], 0)


def _without_zero(x: Interval) -> Interval:
    return Interval(np.where((x.low > 0) | (x.high < 0), x.low, np.nan), x.high, x.whole)


def _ends(x: Interval) -> tuple[Array, ...]:
    return (x.low,) if x.low is x.high else (x.low, x.high)


def _corners(function: np.ufunc, a: Operand, b: Operand, roundings: int) -> Interval:
    a, b = _pair(a, b)
    whole = a.whole and b.whole and function is not np.divide
    with np.errstate(all="ignore"):
        corners = [function(x, y) for x in _ends(a) for y in _ends(b)]
        if _IS_QFLOAT.get() and not whole and function is not np.divide:
            return _as_qfloat(_hull(corners, 0), a, b, is_product=function is np.multiply)
        return replace(_hull(corners, 0 if whole else roundings), whole=whole)


def _as_qfloat(exact: Interval, a: Interval, b: Interval, is_product: bool) -> Interval:
    """Widen the exact result. It keeps its sign, unless it is a sum of which all but the last bits cancel."""
    if is_product:
        size = np.maximum(a.magnitude, a.least_normal) * np.maximum(b.magnitude, b.least_normal)
        slack = size * (QFLOAT_PRODUCT * UNIT) + TINY
    else:
        slack = np.maximum(np.maximum(a.magnitude, b.magnitude), exact.magnitude) * (QFLOAT_SUM * UNIT) + TINY
    low, high = exact.low - slack, exact.high + slack
    return Interval(
        np.where(exact.low >= 0, np.maximum(low, 0), low), np.where(exact.high < 0, np.minimum(high, 0), high)
    )


def _hull(values: list[Array], roundings: int) -> Interval:
    """The smallest interval that holds `values`, widened by `roundings` UNITs but never across 0."""
    low, high = reduce(np.minimum, values), reduce(np.maximum, values)
    below, above = (np.abs(end) * (roundings * UNIT) + TINY * bool(roundings) for end in (low, high))
    return Interval(
        np.maximum(low - below, np.where(low >= 0, 0, -np.inf)), np.minimum(high + above, np.where(high < 0, 0, np.inf))
    )
