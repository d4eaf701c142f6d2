"""rope: a token's cosines and sines stay in registers while all of its heads pass."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

from kernwright.generators.common.index import Int, unravel
from kernwright.generators.hexagon import helpers, isa, positions, qfloat
from kernwright.generators.hexagon.base import FloatGenerator, OnlyPlan
from kernwright.generators.hexagon.builder import Kernel, Pointer, Split, Value, vectors
from kernwright.generators.hexagon.builder.function import NO_UNROLL
from kernwright.generators.hexagon.formula.elements import IN_ORDER, Elements, each_step
from kernwright.generators.hexagon.formula.grid import STEP
from kernwright.generators.hexagon.prefetching import LEAD, Prefetcher, fetch_rows_now
from kernwright.operators.rope import CACHES, Rotation
from kernwright.operators.spec.dtypes import FLOATS, is_float


class _Heads(NamedTuple):
    """Some heads of one token, and where they go. The pitches are in elements."""

    number: int
    source: Pointer
    source_pitch: int
    to: Pointer
    pitch: int


class Rope(FloatGenerator[OnlyPlan]):
    dtype_rows = ({"positions": ("int32", "int64"), "*": FLOATS},)

    @cached_property
    def _rotation(self) -> Rotation:
        return Rotation.of(self.entry)

    @cached_property
    def _elements_of_pairs(self) -> Elements:
        is_half = all(it.dtype == "float16" for it in self.entry.tensors if is_float(it.dtype))
        return Elements(is_half and self._rotation.pairs % STEP == 0 and not self.entry.attrs["interleaved"])

    def least_packets(self) -> int:
        return max(vectors(self.entry["x"].nbytes), vectors(self.entry.out.nbytes))

    def plans(self) -> Sequence[OnlyPlan]:
        return [OnlyPlan()]

    def write(self, kernel: Kernel, plan: OnlyPlan) -> None:
        it, x = self._rotation, kernel.arguments["x"]
        step = STEP // 2 if self.entry.attrs["interleaved"] else STEP
        kernel.notes.append(f"A step takes up to {step} pairs of each of a token's heads.")
        tokens = kernel.share(Split.among(self.cores, it.batch * it.length), "token")
        width, is_by_head = (it.heads + 2 * it.kv_heads) * it.size, len(self.entry["x"].shape) == 4 and it.length > 1
        ahead = Prefetcher.over(kernel, "x_ahead", x + tokens.first * width, tokens.size * (width * x.itemsize))
        with kernel.loop("token", tokens.end, tokens.first, pragma=NO_UNROLL) as token:
            batch, place = unravel(token, (it.batch, it.length))
            position = self._position(kernel, token, batch, place)
            if is_by_head:
                start, pitch = batch * it.length * width + place * it.size, it.length * it.size
                rotated = [_Heads(it.heads, x + start, pitch, kernel.arguments["out"] + start, pitch)]
                fetch_rows_now(kernel, x + start, it.size * x.itemsize, it.heads, pitch * x.itemsize)
            else:
                out = kernel.arguments["out"] + token * it.heads * it.size
                rotated = [_Heads(it.heads, x + token * width, it.size, out, it.size)]
                if kernel.prefetches(x, self.entry["x"].nbytes):
                    ahead.until(kernel, (token - tokens.first + 1) * width * x.itemsize + LEAD)
            if it.kv_heads:
                row, pitch = batch * it.kv_heads * self._capacity + position, self._capacity * it.size
                for before, cache in zip((it.heads, it.heads + it.kv_heads), CACHES, strict=True):
                    source = x + token * width + before * it.size
                    rotated.append(_Heads(it.kv_heads, source, it.size, kernel.arguments[cache] + row * it.size, pitch))
                self._copy(kernel, rotated.pop(), 0, "The values are only copied.")
            each_step(kernel, "pair", it.pairs, partial(self._rotate, kernel, rotated, position), step)
            for heads in rotated if 2 * it.pairs < it.size else ():
                self._copy(kernel, heads, 2 * it.pairs, "The rest of each head is only copied.")

    @property
    def _capacity(self) -> int:
        return self.entry["k_cache"].shape[2]

    def _position(self, kernel: Kernel, token: Int, batch: Int, place: Int) -> Int:
        it = self._rotation
        if "positions" not in self.entry:
            return token
        given = kernel.arguments["positions"]
        if len(self.entry["positions"].shape) == 2:
            return positions.clamped(kernel, "position", given[token], it.room - 1)
        return kernel.let("position", positions.clamped(kernel, "start", given[batch], it.room - it.length) + place)

    def _rotate(self, k: Kernel, rotated: Sequence[_Heads], position: Int, pair: Int, count: int) -> None:
        elements, pairs, dtype = self._elements_of_pairs, self._rotation.pairs, self.entry.out.dtype

        def load(name: str, source: Pointer, operand: str, count: int) -> list[Value]:
            loaded = elements.load(k, name, source, self.entry[operand].dtype, count)
            return [k.constant(f"{name}{half}", value) for half, value in enumerate(loaded)]

        cosines, sines = (load(it, k.arguments[it] + position * pairs + pair, it, count) for it in ("cos", "sin"))
        for heads in rotated:
            with k.loop("head", heads.number, pragma=NO_UNROLL) as head:
                source, to = heads.source + head * heads.source_pitch, heads.to + head * heads.pitch
                if self.entry.attrs["interleaved"]:
                    both = load("both", source + 2 * pair, "x", 2 * count)
                    dealt = k.constant("dealt", isa.vdeal(both[-1], both[0], -4))
                    first, second = _turned(isa.lo(dealt), isa.hi(dealt), cosines[0], sines[0])
                    mixed = k.constant("mixed", isa.vshuff(second, first, -4))
                    elements.store_qfloat(k, to + 2 * pair, [isa.lo(mixed), isa.hi(mixed)], dtype, 2 * count)
                    continue
                halves = load("first", source + pair, "x", count), load("second", source + pairs + pair, "x", count)
                for at, values in enumerate(zip(*map(_turned, *halves, cosines, sines), strict=True)):
                    elements.store_qfloat(k, to + at * pairs + pair, values, dtype, count)

    def _copy(self, k: Kernel, heads: _Heads, first: int, remark: str) -> None:
        given, wanted, size = self.entry["x"].dtype, self.entry.out.dtype, self._rotation.size - first
        k.comment(remark)
        with k.loop("head", heads.number, pragma=NO_UNROLL) as head:
            source, to = heads.source + head * heads.source_pitch + first, heads.to + head * heads.pitch + first

            def convert(at: Int, count: int) -> None:
                IN_ORDER.store(k, to + at, IN_ORDER.load(k, "kept", source + at, given, count), wanted, count, True)

            if given == wanted:
                k.do(helpers.copy_bytes(to, source, size * to.itemsize))
            else:
                each_step(k, "at", size, convert)


def _turned(first: Value, second: Value, cos: Value, sin: Value) -> tuple[Value, Value]:
    """Return the rotated pairs, in qfloat."""
    mul = qfloat.qf_product
    return qfloat.qf_sub(mul(first, cos), mul(second, sin)), qfloat.qf_add(mul(first, sin), mul(second, cos))


GENERATOR = Rope
