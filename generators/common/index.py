"""Integer expressions that a kernel computes at run time.

They fold as far as they can, down to a plain `int`, and know their range and what divides them. That is how the
builder checks an intrinsic's fields and alignment without running it.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from math import gcd, prod
from typing import overload

_BRACKETED, _PRIMARY, _PRODUCT, _SUM = range(4)
"""How loosely a piece of text binds."""

Uses = tuple[Hashable, ...]
"""What a piece of C refers to, in order: the names of variables, and a back end's own objects for anything else."""


@dataclass(frozen=True)
class _Atom:
    text: str
    low: int
    high: int
    multiple: int = 1
    binding: int = _PRIMARY
    uses: Uses = field(default=(), compare=False)


@dataclass(frozen=True)
class Condition:
    text: str
    uses: Uses = field(default=(), compare=False)
    is_disjunction: bool = False

    def __bool__(self) -> bool:
        raise TypeError(f"`{self.text}` is known only when the kernel runs: use Builder.when")

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Expr:
    """A sum of multiples of atoms, and a constant. `//` and `%` are for values that are not negative."""

    terms: tuple[tuple[_Atom, int], ...]
    constant: int
    low: int
    high: int

    @property
    def uses(self) -> Uses:
        return uses_of(*(atom for atom, _ in self.terms))

    def __add__(self, other: Int) -> Int:
        factors = dict(self.terms)
        for atom, factor in _terms(other):
            factors[atom] = factors.get(atom, 0) + factor
        total = _sum(factors, self.constant + _constant(other))
        return bounded(total, self.low + low(other), self.high + high(other))

    def __radd__(self, other: int) -> Int:
        return self + other

    def __neg__(self) -> Int:
        return self * -1

    def __sub__(self, other: Int) -> Int:
        return self + -other

    def __rsub__(self, other: int) -> Int:
        return -self + other

    def __mul__(self, other: Int) -> Int:
        corners = [x * y for x in (self.low, self.high) for y in (low(other), high(other))]
        if isinstance(other, int):
            scaled = _sum({atom: factor * other for atom, factor in self.terms}, self.constant * other)
            return bounded(scaled, min(corners), max(corners))
        text = f"{_operand(self, _PRODUCT)} * {_operand(other, _PRIMARY)}"
        common = multiple(self) * multiple(other)
        return _of(_Atom(text, min(corners), max(corners), common, _PRODUCT, uses_of(self, other)))

    def __rmul__(self, other: int) -> Int:
        return self * other

    def __floordiv__(self, divisor: int) -> Int:
        whole, rest = self._split(divisor)
        if low(rest) // divisor == high(rest) // divisor:
            return bounded(whole + low(rest) // divisor, self.low // divisor, self.high // divisor)
        assert low(rest) >= 0, f"C rounds {rest} / {divisor} toward zero"
        exact = multiple(rest) // divisor if multiple(rest) % divisor == 0 else 1
        text = f"{_operand(rest, _PRODUCT)} / {divisor}"
        quotient = _of(_Atom(text, low(rest) // divisor, high(rest) // divisor, exact, _PRODUCT, uses_of(rest)))
        return bounded(whole + quotient, self.low // divisor, self.high // divisor)

    def __mod__(self, divisor: int) -> Int:
        if multiple(self) % divisor == 0:
            return 0
        rest = self._split(divisor)[1]
        if low(rest) // divisor == high(rest) // divisor:
            return rest - low(rest) // divisor * divisor
        assert low(rest) >= 0, f"C gives {rest} % {divisor} the dividend's sign"
        common = gcd(multiple(rest), divisor)
        text = f"{_operand(rest, _PRODUCT)} % {divisor}"
        return _of(_Atom(text, 0, divisor - common, common, _PRODUCT, uses_of(rest)))

    def __and__(self, mask: int) -> Int:
        """Keep the low bits with a mask such as 127, or round down with one such as -128."""
        assert (mask + 1 if mask >= 0 else -mask).bit_count() == 1, f"{mask} does not cut a number in two"
        least, most = (0, mask) if mask >= 0 else (self.low & mask, self.high & mask)
        return _of(_Atom(f"({bracketed(self)} & {mask})", least, most, mask & -mask, _BRACKETED, self.uses))

    def __rshift__(self, bits: int) -> Int:
        return _of(
            _Atom(f"({bracketed(self)} >> {bits})", self.low >> bits, self.high >> bits, 1, _BRACKETED, self.uses)
        )

    def __lt__(self, other: Int) -> Test:
        return _decided(self - other, -1) if _apart(self - other, -1) else _compared(self, "<", other)

    def __gt__(self, other: Int) -> Test:
        return _decided(other - self, -1) if _apart(other - self, -1) else _compared(self, ">", other)

    def __le__(self, other: Int) -> Test:
        return _decided(self - other, 0) if _apart(self - other, 0) else _compared(self, "<=", other)

    def __ge__(self, other: Int) -> Test:
        return _decided(other - self, 0) if _apart(other - self, 0) else _compared(self, ">=", other)

    def __str__(self) -> str:
        pieces = [(factor, _scaled(atom, factor)) for atom, factor in self.terms]
        pieces += [(self.constant, str(abs(self.constant)))] if self.constant else []
        pieces.sort(key=lambda piece: piece[0] < 0)
        text = " ".join(f"{'-' if sign < 0 else '+'} {piece}" for sign, piece in pieces)
        return text[2:] if text[0] == "+" else "-" + text[2:]

    def _split(self, divisor: int) -> tuple[Int, Int]:
        """(whole, rest), such that this is whole * divisor + rest."""
        whole = {atom: factor // divisor for atom, factor in self.terms if factor % divisor == 0}
        rest = _sum({atom: factor for atom, factor in self.terms if atom not in whole}, self.constant)
        if isinstance(rest, int):
            return _sum(whole, rest // divisor), rest % divisor
        return (_sum(whole, 0), rest) if whole and low(rest) >= 0 else (0, self)


Int = int | Expr
Test = bool | Condition


def variable(name: str, low: int, high: int, multiple: int = 1) -> Int:
    return opaque(name, (name,), low, high, multiple)


def opaque(text: str, uses: Uses, low: int, high: int, multiple: int = 1) -> Int:
    """Return an integer that C computes by other means, such as a load. `text` binds as tightly as a cast."""
    return _of(_Atom(text, low, high, multiple, uses=uses))


def grouped(value: Int) -> Int:
    """Return `value` as one term, so that multiplying it gives `(a + b) * 4` and not `a * 4 + b * 4`."""
    if _binding(value) < _SUM or isinstance(value, int):
        return value
    return _of(_Atom(str(value), value.low, value.high, multiple(value), _SUM, value.uses))


def uses_of(*parts: object) -> Uses:
    """Return what these expressions refer to. A constant refers to nothing."""
    return tuple(dict.fromkeys(use for part in parts for use in getattr(part, "uses", ())))


def bracketed(value: Int) -> str:
    """Return the text of `value` as an operand of any operator."""
    return _operand(value, _PRIMARY)


def bare(value: Int) -> str:
    """Return the text of `value` where it stands alone, as an argument does, and so needs no outer brackets."""
    return str(value)[1:-1] if _binding(value) == _BRACKETED else str(value)


def low(value: Int) -> int:
    return value if isinstance(value, int) else value.low


def high(value: Int) -> int:
    return value if isinstance(value, int) else value.high


def multiple(value: Int) -> int:
    """A number that is sure to divide `value`; 0 if that is 0."""
    return gcd(_constant(value), *(atom.multiple * factor for atom, factor in _terms(value)))


def is_name(value: Int) -> bool:
    """Whether it is as short as a name for it would be."""
    return isinstance(value, int) or str(value).isidentifier()


def bounded(value: Int, least: int | None = None, most: int | None = None) -> Int:
    """`value`, with a range that the caller knows better than its parts do."""
    if isinstance(value, int):
        return value
    least = value.low if least is None else max(least, value.low)
    most = value.high if most is None else min(most, value.high)
    return least if least == most else replace(value, low=least, high=most)


def minimum(a: Int, b: Int, function: Hashable = "lesser") -> Int:
    """Return the smaller value. If the ranges do not decide it, the C calls `function`."""
    if high(a - b) <= 0 or high(b - a) <= 0:
        return a if high(a - b) <= 0 else b
    return _one_of(function, a, b, min(low(a), low(b)), min(high(a), high(b)))


def maximum(a: Int, b: Int, function: Hashable = "greater") -> Int:
    """Return the larger value. If the ranges do not decide it, the C calls `function`."""
    if high(a - b) <= 0 or high(b - a) <= 0:
        return b if high(a - b) <= 0 else a
    return _one_of(function, a, b, max(low(a), low(b)), max(high(a), high(b)))


def select(test: Test, yes: Int, no: Int) -> Int:
    if isinstance(test, bool):
        return yes if test else no
    least, most = min(low(yes), low(no)), max(high(yes), high(no))
    common = gcd(multiple(yes), multiple(no))
    return _of(_Atom(f"({test} ? {yes} : {no})", least, most, common, _BRACKETED, uses_of(test, yes, no)))


def equal(a: Int, b: Int) -> Test:
    difference = a - b
    if isinstance(difference, int) or low(difference) > 0 or high(difference) < 0:
        return difference == 0
    return _compared(a, "==", b)


def nonzero(value: Int) -> Test:
    is_zero = equal(value, 0)
    return not is_zero if isinstance(is_zero, bool) else Condition(bare(value), uses_of(value))


def either(a: Test, b: Test) -> Test:
    if isinstance(a, bool):
        return a or b
    return (b or a) if isinstance(b, bool) else Condition(f"{a} || {b}", uses_of(a, b), is_disjunction=True)


def all_of(*tests: Test) -> Test:
    unknown = [test for test in tests if isinstance(test, Condition)]
    if not unknown or any(test is False for test in tests):
        return all(test is True for test in tests)
    return Condition(
        " && ".join(f"({test})" if test.is_disjunction else str(test) for test in unknown), uses_of(*tests)
    )


def unravel(number: Int, counts: Sequence[int]) -> list[Int]:
    """Return the counters of nested loops with these counts, after `number` passes of the innermost."""
    number = bounded(number, 0, prod(counts) - 1)
    return [number // prod(counts[axis + 1 :]) % count for axis, count in enumerate(counts)]


def broadcast_place(counters: Sequence[Int], counts: Sequence[int]) -> Int:
    """Undo `unravel`, for a tensor that is broadcast along the axes whose count is 1."""
    return sum(counter * prod(counts[axis + 1 :]) for axis, counter in enumerate(counters) if counts[axis] > 1)


@overload
def ceil_div(value: int, divisor: int) -> int: ...
@overload
def ceil_div(value: Int, divisor: int) -> Int: ...
def ceil_div(value: Int, divisor: int) -> Int:
    """Return the quotient, rounded up."""
    exact = isinstance(value, Expr) and multiple(value) % divisor == 0
    return value // divisor if exact else (value + divisor - 1) // divisor


def round_up(value: int, step: int) -> int:
    return ceil_div(value, step) * step


def _compared(a: Int, operator: str, b: Int) -> Condition:
    return Condition(f"{a} {operator} {b}", uses_of(a, b))


def _one_of(function: Hashable, a: Int, b: Int, least: int, most: int) -> Int:
    return opaque(f"{function}({a}, {b})", (function, *uses_of(a, b)), least, most, gcd(multiple(a), multiple(b)))


def _apart(difference: Int, bound: int) -> bool:
    return high(difference) <= bound or low(difference) > bound


def _decided(difference: Int, bound: int) -> bool:
    return high(difference) <= bound


def _terms(value: Int) -> tuple[tuple[_Atom, int], ...]:
    return () if isinstance(value, int) else value.terms


def _constant(value: Int) -> int:
    return value if isinstance(value, int) else value.constant


def _of(atom: _Atom) -> Int:
    return _sum({atom: 1}, 0)


def _sum(factors: dict[_Atom, int], constant: int) -> Int:
    terms = tuple((atom, factor) for atom, factor in factors.items() if factor)
    ends = [sorted((atom.low * factor, atom.high * factor)) for atom, factor in terms]
    least, most = (constant + sum(end[side] for end in ends) for side in (0, 1))
    return least if least == most else Expr(terms, constant, least, most)


def _scaled(atom: _Atom, factor: int) -> str:
    """Return the text of a term without its sign."""
    text = f"({atom.text})" if atom.binding == _SUM and factor != 1 else atom.text
    return text if abs(factor) == 1 else f"{text} * {abs(factor)}"


def _binding(value: Int) -> int:
    terms = _terms(value)
    if len(terms) == 1 and not _constant(value) and terms[0][1] > 0:
        return terms[0][0].binding if terms[0][1] == 1 else _PRODUCT
    return _SUM if terms else _PRIMARY


def _operand(value: Int, loosest: int) -> str:
    """The text of `value`, in brackets if it binds more loosely than `loosest`."""
    return f"({value})" if _binding(value) > loosest else str(value)
