"""The microkernel for float weights: each element of a row is splat, and multiplied by a row of the strip."""

from collections.abc import Mapping

from kernwright.generators.common.index import Int, ceil_div
from kernwright.generators.hexagon import helpers, isa, qfloat
from kernwright.generators.hexagon.builder import Function, Kernel, Pointer, Value
from kernwright.generators.hexagon.builder.function import NO_UNROLL
from kernwright.generators.hexagon.float_gemm.microkernel import KLoop, Microkernel, zeroed_sums
from kernwright.targets.layouts.hexagon import LANES
from kernwright.targets.layouts.hexagon_floats import FloatStrips

MOST_ROWS = 4


class FloatMicrokernel(Microkernel):
    most_rows, preparing_packets = MOST_ROWS, 0
    description = "Each element of a row is splat and multiplied by a row of the strip."

    def __init__(self, layout: FloatStrips, row_pitch: int, step: int) -> None:
        """A row's elements lie `step` apart."""
        self.layouts, self.trips, self.row_pitch, self._step = {"b": layout}, layout.rows, row_pitch, step
        self.row_bytes, self._sides = layout.rows * layout.itemsize, sides_of(layout.columns // (1 + layout.gated))

    def packets(self, rows: int) -> float:
        return self.trips * max(2, rows * self._sides)

    def prepare(self, kernel: Kernel, a: Pointer, rows: Int) -> Pointer:
        return a

    def multiply(
        self, f: Function, rows: int, a: Pointer, strip: Mapping[str, Pointer], along_k: KLoop
    ) -> list[list[Value]]:
        sums = zeroed_sums(f, rows, self._sides)
        with along_k(unrolling(sums)):
            accumulate(f, sums, a, self.row_pitch, self._step, strip["b"])
        return sums


def sides_of(columns: int) -> int:
    return min(2, ceil_div(columns, LANES))


def unrolling(sums: list[list[Value]]) -> str:
    """Return the loop's pragma. With few sums, clang's pipelining spends packets on moves unless it has more to do."""
    return "unroll 4" if len(sums) * len(sums[0]) <= 2 else NO_UNROLL


def accumulate(f: Function, sums: list[list[Value]], a: Pointer, pitch: int, step: int, strip: Pointer) -> None:
    """Add one term to each sum, and move on to the next element of `a` and the next row of the strip."""
    is_half = a.itemsize == 2
    weights = [f.constant(f"w{side}", strip[side]) for side in range(1 if is_half else len(sums[0]))]
    for row, totals in enumerate(sums):
        bits = helpers.as_scalars(a, a.itemsize)[row * pitch]
        if is_half:
            pair = f.constant(f"products{row}", qfloat.qf_product_of_halves(weights[0], isa.vsplat_h(bits)))
            terms = [isa.lo(pair), isa.hi(pair)]
        else:
            factor = f.constant(f"a{row}", isa.vsplat_w(bits))
            terms = [qfloat.qf_product(each, factor) for each in weights]
        for total, term in zip(totals, terms, strict=False):
            f.assign(total, qfloat.qf_add(total, term))
    f.advance((a, step), (strip, a.itemsize // 2))
