"""How a job's strips of weights reach its tiles: from L2 just behind their requests, by DMA, or packed on the spot."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from kernwright.generators.common.index import Int, Test, bounded, ceil_div, grouped
from kernwright.generators.hexagon import helpers
from kernwright.generators.hexagon.builder import VECTOR, Function, Kernel, Pointer, Span, minimum, vectors
from kernwright.generators.hexagon.builder.function import NO_UNROLL
from kernwright.generators.hexagon.float_gemm import packing
from kernwright.generators.hexagon.float_gemm.microkernel import Microkernel
from kernwright.generators.hexagon.prefetching import LEAD, Prefetcher, fetch_now, fetch_rows_now
from kernwright.targets.hexagon import MAX_PREFETCH_BYTES, VECTOR_BYTES, Chip
from kernwright.targets.hexagon_timing import L2_BYTES
from kernwright.targets.layouts.hexagon_floats import STRIP


class Panel(NamedTuple):
    """The strips that give one strip of the result, which are two if the product is gated."""

    number: Int
    start: Mapping[str, Pointer]


class Strip(NamedTuple):
    position: Int
    """This counts from the job's first strip."""
    start: Mapping[str, Pointer]


class Weights:
    """Packed weights that tiles read in place. A job's strips are one range of each operand, which is read in order."""

    def __init__(self, kernel: Kernel, microkernel: Microkernel) -> None:
        self._k, self._trips, self._layout = kernel, microkernel.trips, microkernel.layouts["b"]
        self.strip_vectors = {name: vectors(layout.strip_bytes) for name, layout in microkernel.layouts.items()}
        self.halves = 1 + self._layout.gated
        self._panels = ceil_div(self._layout.columns // self.halves, STRIP)
        self.ahead: dict[str, Prefetcher] = {}

    def start(self, matrix: Int, panels: Span) -> None:
        """Set a job's first weights on their way, so that they arrive while its rows are prepared."""
        self._matrix, self._span, k = matrix, panels, self._k
        if k.prefetches(k.arguments["b"], self._layout.nbytes):
            for name, start in reversed(self._packed(panels.first).items()):
                nbytes = panels.size * (self.halves * self.strip_vectors[name] * start.itemsize)
                self.ahead[name] = Prefetcher.over(k, f"{name}_ahead", start, nbytes)
                self.ahead[name].until(k, LEAD)

    @contextmanager
    def each_panel(self) -> Iterator[Panel]:
        with self._k.loop("strip", self._span.end, self._span.first, pragma=NO_UNROLL) as number:
            yield Panel(number, self._arrived(number))

    def strip_of(self, panel: Panel, half: int) -> Strip:
        start = {name: it + half * self.strip_vectors[name] for name, it in panel.start.items()}
        return Strip(grouped(panel.number - self._span.first) * self.halves + half, start)

    def before_later_tile(self, strip: Strip, is_later: Test) -> None:
        """If L2 cannot keep the strips of all parts, each tile requests its strip again."""
        if self.ahead and self._layout.strip_bytes * self._k.parts > L2_BYTES // 2:
            with self._k.when(is_later):
                for name, each in self.ahead.items():
                    each.rewind(self._k, strip.position * self.strip_vectors[name] * VECTOR_BYTES)

    def _arrived(self, number: Int) -> Mapping[str, Pointer]:
        return self._packed(number)

    def _packed(self, number: Int) -> dict[str, Pointer]:
        strip = (self._matrix * self._panels + number) * self.halves
        return {name: self._k.arguments[name].cast(VECTOR) + strip * size for name, size in self.strip_vectors.items()}

    @contextmanager
    def along_k(self, f: Function, ahead: Mapping[str, Prefetcher], strip: Int, pragma: str) -> Iterator[None]:
        """Open a tile's loop, in pieces between which the requests lie. `strip` counts from the job's first."""
        pieces = ceil_div(self._layout.strip_bytes, MAX_PREFETCH_BYTES) if ahead else 1
        trips = ceil_div(self._trips, pieces)
        with f.loop("done", self._trips, step=trips, pragma=NO_UNROLL) as done:
            for name, each in ahead.items():
                nbytes = self.strip_vectors[name] * VECTOR_BYTES
                lead = LEAD * nbytes // self._layout.strip_bytes
                each.until(f, strip * nbytes + (done + trips) * (nbytes // self._trips) + lead)
            count = minimum(bounded(self._trips - done, 1), trips) if self._trips % trips else trips
            with f.repeat("left", count, pragma):
                yield


class StreamedWeights(Weights):
    """Packed weights that pass through two buffers in VTCM, so that one panel arrives while the last is used."""

    def __init__(self, kernel: Kernel, microkernel: Microkernel, chip: Chip) -> None:
        super().__init__(kernel, microkernel)
        self._dma = helpers.Dma(chip)
        self._sizes = {name: self.halves * size for name, size in self.strip_vectors.items()}
        self._buffers = {it: kernel.allocate(f"{it}_buffers", 2 * n, VECTOR, "vtcm") for it, n in self._sizes.items()}
        self._queue = self._dma.open(kernel)
        kernel.notes.append("Two buffers in VTCM hold strips in turn.")

    def start(self, matrix: Int, panels: Span) -> None:
        self._matrix, self._span = matrix, panels
        self._copy(panels.first)

    def _arrived(self, number: Int) -> Mapping[str, Pointer]:
        self._k.do(self._dma.wait(self._queue))
        with self._k.when(number + 1 < self._span.end):
            self._copy(number + 1)
        return self._buffer(number)

    def _copy(self, number: Int) -> None:
        for (name, to), source in zip(self._buffer(number).items(), self._packed(number).values(), strict=True):
            self._k.do(self._dma.copy(self._queue, to, source, self._sizes[name] * to.itemsize))

    def _buffer(self, number: Int) -> dict[str, Pointer]:
        return {name: buffers + number % 2 * self._sizes[name] for name, buffers in self._buffers.items()}


class PlainWeights(Weights):
    """Float weights that each job packs, a strip at a time."""

    def __init__(self, kernel: Kernel, microkernel: Microkernel, memory: str) -> None:
        super().__init__(kernel, microkernel)
        size = packing.strip_vectors(self._layout.rows, self._layout.itemsize)
        self._strip = kernel.allocate("packed", size, VECTOR, memory)

    def start(self, matrix: Int, panels: Span) -> None:
        self._matrix, self._span = matrix, panels

    def _arrived(self, number: Int) -> Mapping[str, Pointer]:
        kernel, layout = self._k, self._layout
        (k, n), size = (layout.rows, layout.columns), layout.itemsize
        columns = kernel.let("columns", minimum(bounded(n - number * STRIP, 1), STRIP))
        source = kernel.arguments["b"] + self._matrix * k * n + number * STRIP * (k if layout.transposed else 1)
        if layout.transposed or n == 1:
            fetch_now(kernel, source, columns * k * size)
            packing.from_columns(kernel, "pack_strip", self._strip, source, k, k, columns)
        else:
            fetch_rows_now(kernel, source, columns * size, k, n * size)
            packing.from_rows(kernel, "pack_strip", self._strip, source, n, k, columns)
        return {"b": self._strip}
