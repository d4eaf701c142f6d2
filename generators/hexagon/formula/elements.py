"""Loads and stores of up to 64 elements of any dtype, which are held in one or two vectors of 32 lanes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kernwright.generators.common.index import Int
from kernwright.generators.hexagon import helpers, isa, qfloat
from kernwright.generators.hexagon.builder import Function, Pointer, Value
from kernwright.generators.hexagon.builder.function import NO_UNROLL
from kernwright.generators.hexagon.builder.values import hexadecimal
from kernwright.generators.hexagon.formula.grid import STEP
from kernwright.generators.hexagon.formula.lowering import cast
from kernwright.operators.spec.dtypes import SIZES
from kernwright.operators.spec.expression_types import BOOL, INT
from kernwright.targets.hexagon import VECTOR_BYTES

_LANES = STEP // 2


@dataclass(frozen=True)
class Elements:
    by_parity: bool
    """Whether one vector has the even elements and the other the odd, as float16 is widened. Else they are in order."""

    def __str__(self) -> str:
        return "the even and the odd ones" if self.by_parity else "in order"

    def lanes(self, count: int, half: int) -> int:
        """Return how many lanes of one vector hold some of `count` elements."""
        return (count + 1 - half) // 2 if self.by_parity else min(max(count - half * _LANES, 0), _LANES)

    def vectors(self, count: int) -> int:
        return 1 + bool(self.lanes(count, 1))

    def load(self, f: Function, name: str, source: Pointer, dtype: str, count: int) -> list[Value]:
        loaded = [helpers.load(at, nbytes) for at, nbytes in _pieces(source, dtype, count)]
        if dtype == "int64":
            pairs = zip(loaded[::2], [*loaded[1::2], isa.vzero()], strict=False)
            dealt = [f.constant(f"{name}_words", isa.vdeal(second, first, -4)) for first, second in pairs]
            return [isa.vsatdw(isa.hi(each), isa.lo(each)) for each in dealt]
        if SIZES[dtype] == 4:
            return loaded
        pair = _widened(self._shuffled(loaded[0]) if dtype == "float16" else loaded[0], dtype)
        return [_as_held(half, dtype) for half in self._halves(f, name, pair, count)]

    def load_product(self, f: Function, name: str, sources: Sequence[Pointer], count: int) -> list[Value]:
        """Return the product of two operands of float16, which may be one and the same."""
        factors = {str(it): self._shuffled(helpers.load(it, 2 * count)) for it in sources}
        loaded = [f.constant("factor", value) for value in factors.values()]
        return self._halves(f, name, qfloat.multiply_halves(loaded[0], loaded[-1]), count)

    @staticmethod
    def splat(source: Pointer, dtype: str) -> Value:
        """Return one element in every lane."""
        bits = helpers.as_scalars(source, min(4, SIZES[dtype]))
        if dtype == "int64":
            return isa.vsatdw(isa.vsplat_w(bits[1]), isa.vsplat_w(bits[0]))
        if SIZES[dtype] == 2:
            return isa.lo(_widened(isa.vsplat_h(bits[0]), dtype))
        return _as_held(isa.vsplat_w((source if dtype == "int8" else bits)[0]), dtype)

    def store(self, f: Function, to: Pointer, values: Sequence[Value], dtype: str, count: int, is_exact: bool) -> None:
        """Values for float16 are qfloat. With `is_exact` they are float32, and a tie goes to the even neighbour."""
        if SIZES[dtype] != 4:
            values = [it if it.text.isidentifier() else f.constant(f"result{at}", it) for at, it in enumerate(values)]
            values = [self._as_halves(values, is_exact)] if dtype == "float16" else _converted(f, values, dtype)
        for (at, nbytes), vector in zip(_pieces(to, dtype, count), values, strict=False):
            f.do(helpers.store(at, vector, nbytes))

    def store_qfloat(self, f: Function, to: Pointer, values: Sequence[Value], dtype: str, count: int) -> None:
        if dtype != "float16":
            values = [qfloat.saturated(qfloat.qf_to_sf(value)) for value in values]
        self.store(f, to, values, dtype, count, is_exact=False)

    def _halves(self, f: Function, name: str, pair: Value, count: int) -> list[Value]:
        pair = f.constant(f"{name}_wide", pair)
        return [isa.lo(pair), isa.hi(pair)][: self.vectors(count)]

    def _shuffled(self, halves: Value) -> Value:
        return halves if self.by_parity else isa.vshuff_h(halves)

    def _as_halves(self, values: Sequence[Value], is_exact: bool) -> Value:
        first, second = values[0], values[-1]
        exact = isa.vshuffe_h(helpers.narrow_to_half(second), helpers.narrow_to_half(first))
        halves = exact if is_exact else qfloat.narrow(first, second)
        return halves if self.by_parity else isa.vdeal_h(halves)


def each_step(f: Function, name: str, total: int, visit: Callable[[Int, int], None], step: int = STEP) -> None:
    """Call `visit` with the first element and the count of a whole step, in a loop, and then of the tail."""
    rest = total % step
    if total >= step:
        with f.loop(name, total - rest, step=step, pragma=NO_UNROLL) as first:
            visit(first, step)
    if rest:
        if total > rest:
            f.comment(f"The last {rest} of {total:,}.")
        visit(total - rest, rest)


def _pieces(start: Pointer, dtype: str, count: int) -> list[tuple[Pointer, int]]:
    """Return the address and the bytes of each vector that so many elements take in memory."""
    nbytes = count * SIZES[dtype]
    return [(start + at // SIZES[dtype], min(VECTOR_BYTES, nbytes - at)) for at in range(0, nbytes, VECTOR_BYTES)]


def _widened(x: Value, dtype: str) -> Value:
    if dtype == "float16":
        return qfloat.widen(x)
    if dtype == "bfloat16":
        return isa.vshuff(x, isa.vzero(), -2)
    return isa.vunpack_h(isa.lo((isa.vunpack_b if dtype == "int8" else isa.vunpack_ub)(x)))


def _as_held(words: Value, dtype: str) -> Value:
    return isa.vcmp_gt_w(words, isa.vzero()) if dtype == "bool" else words


def _converted(f: Function, values: Sequence[Value], dtype: str) -> Sequence[Value]:
    first, second = values[0], values[-1]
    if dtype == "int64":
        pairs = [f.constant("words", isa.vshuff(isa.vasr_w_by_scalar(it, 31), it, -4)) for it in values]
        return [half(pair) for pair in pairs for half in (isa.lo, isa.hi)]
    if dtype == "bool":
        return [isa.vpacke_b(isa.vzero(), isa.vpacke_h(cast(second, BOOL, INT), cast(first, BOOL, INT)))]
    return [isa.vpacko_h(_to_nearest_bfloat(second), _to_nearest_bfloat(first))]


def _to_nearest_bfloat(x: Value) -> Value:
    odd = isa.vand(isa.vlsr_w(x, 16), isa.vsplat_w(1))
    return isa.vadd_w(isa.vadd_w(x, odd), isa.vsplat_w(hexadecimal(0x7FFF)))


IN_ORDER = Elements(by_parity=False)
"""Loads and stores for vectors whose lanes hold neighbouring elements."""
