"""The loop over a band's tiles, and the C function for each height of tile."""

from functools import partial

from kernwright.generators.common.index import Int
from kernwright.generators.common.text import counted
from kernwright.generators.hexagon.builder import VECTOR, Function, Kernel, Pointer
from kernwright.generators.hexagon.builder.function import NO_UNROLL
from kernwright.generators.hexagon.float_gemm.microkernel import Microkernel, store_sums
from kernwright.generators.hexagon.float_gemm.weights import Strip, Weights
from kernwright.generators.hexagon.prefetching import Prefetcher
from kernwright.targets.hexagon import VECTOR_BYTES
from kernwright.targets.layouts.hexagon_floats import STRIP


class Tiles:
    def __init__(
        self, kernel: Kernel, microkernel: Microkernel, weights: Weights, a: Pointer, height: int, rest: int
    ) -> None:
        """The last band may end in a tile of `rest` rows."""
        self._k, self._microkernel, self._weights, self._a = kernel, microkernel, weights, a
        self._height, self._rest = height, rest
        self._functions = {rows: self._function(rows) for rows in (height, rest) if rows}

    def multiply(self, sums: Pointer, rows: Int, strip: Strip) -> None:
        def call(row: Int, height: int) -> None:
            self._weights.before_later_tile(strip, row > 0)
            a, ahead = self._a + row * self._microkernel.row_pitch, (it.address for it in self._weights.ahead.values())
            self._k.do(self._functions[height](sums + row * STRIP, a, *strip.start.values(), *ahead, strip.position))

        with self._k.loop("tile", rows // self._height, pragma=NO_UNROLL) as tile:
            call(tile * self._height, self._height)
        if self._rest:
            with self._k.when(rows % self._height > 0):
                call(rows - self._rest, self._rest)

    def _function(self, rows: int) -> Function:
        name = self._k.fresh_name(f"multiply_{rows}x{STRIP}", everywhere=True)
        f = Function(name, f"Multiplies {counted(rows, 'row')} by a strip, and stores the sums.", noinline=True)
        sums, a = f.pointer("sums", "float", True, VECTOR_BYTES), f.pointer("a", self._a.readonly.element)
        strip = {it: f.pointer(it, f"const {VECTOR}", align=VECTOR_BYTES) for it in self._weights.strip_vectors}
        ahead = {it: Prefetcher(f.value(f"{it}_ahead", "Prefetcher*")) for it in self._weights.ahead}
        along_k = partial(self._weights.along_k, f, ahead, f.integer("strip"))
        store_sums(f, sums, STRIP, self._microkernel.multiply(f, rows, a, strip, along_k))
        return f
