"""Depthwise convolution. A vector of results goes down a band, and gathers its taps into words in registers.

Where a channel has several filters, the band has a copy of it for each.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property, partial
from typing import Any

from kernwright.generators import plans
from kernwright.generators.common.index import Int, bounded, select
from kernwright.generators.common.text import counted
from kernwright.generators.hexagon.base import MOST_WORKSPACE, too_much_workspace
from kernwright.generators.hexagon.builder import VECTOR, Kernel
from kernwright.generators.hexagon.builder.function import AS_WRITTEN
from kernwright.generators.hexagon.gemm import epilogue, overflow, prefetching
from kernwright.generators.hexagon.gemm.driver import Contraction
from kernwright.generators.hexagon.gemm.problem import Arithmetic, GemmTiling, Pointers
from kernwright.generators.hexagon.gemm.schedule import MOST_ACCUMULATORS
from kernwright.generators.hexagon.movement.transpose import Transpose, in_native_layout
from kernwright.generators.hexagon.window.depthwise_column import DepthwiseColumn
from kernwright.generators.hexagon.window.depthwise_taps import WindowWords
from kernwright.generators.hexagon.window.depthwise_weights import PhaseWeights
from kernwright.generators.hexagon.window.flat_lines import Band, FlatLines
from kernwright.operators.conv2d import Geometry
from kernwright.operators.spec.dtypes import BYTES
from kernwright.operators.spec.entry import Entry
from kernwright.targets.hexagon import VECTOR_BYTES
from kernwright.targets.layouts.hexagon import ConvStrips, DepthwiseStrips, Strips

_MOST_LINES = 4
_MOST_TILE_GROUPS = 28
"""A tile's code for more groups of taps would crowd the instruction cache."""
_MOST_PIXELS = 128


@dataclass(frozen=True)
class DepthwiseTiling:
    lines: int
    """The lines of results in a tile, which is one vector wide."""
    pixels: int
    """The pixels after which the vectors of a line start again at channel 0."""
    band: int
    """The lines of results in a job."""


def packed_filters(entry: Entry) -> Strips:
    """Return the native layout of a convolution's weights."""
    geometry, w, attrs = Geometry.of(entry), entry["w"], entry.attrs
    common = w.shape, w.dtype, attrs["weight_zero_point"], attrs["input_zero_point"]
    if 1 < geometry.groups == geometry.channels == geometry.out_channels:
        return DepthwiseStrips(*common)
    return ConvStrips(*common, geometry.groups, geometry.across.dilation > 1 and geometry.across.taps > 1)


class Depthwise(Contraction[DepthwiseTiling]):
    dtype_rows = ({"x": BYTES, "w": BYTES},)

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry.of(self.entry)

    @cached_property
    def problem(self) -> Arithmetic:
        return Arithmetic(self.entry, packed_filters(self.entry))

    def least_packets(self) -> int:
        return self.floor(self.geometry.least_macs, self.geometry.least_weights)

    def plans(self) -> Sequence[DepthwiseTiling]:
        best = sorted(self.tilings(), key=self.estimate)
        if not self.is_legal(best[0]):
            raise too_much_workspace(self.build(best[0]).bytes_in("workspace"))
        return best

    def tilings(self) -> list[DepthwiseTiling]:
        """Return the estimated best for each height of a tile."""
        return [
            min(self._tilings(lines, self._lines.bands(self._cores, lines)), key=self.estimate)
            for lines in range(1, self._most_lines + 1)
        ]

    def is_legal(self, plan: DepthwiseTiling) -> bool:
        return self._has_whole_tiles(plan) and self.build(plan).bytes_in("workspace") <= MOST_WORKSPACE

    def migrated(self, stored: Mapping[str, Any]) -> DepthwiseTiling | None:
        """Release 0.1.0 stored a GEMM's plan. Its band is kept, and its tile has no counterpart here."""
        old = plans.from_json(GemmTiling, stored)
        if not old or min(astuple(old)) < 1 or old.rows * old.strips > MOST_ACCUMULATORS:
            return None
        if old.panels > self.geometry.channels:
            return None
        tilings = (plan for lines in range(1, self._most_lines + 1) for plan in self._tilings(lines, [old.band]))
        return min(filter(self._has_whole_tiles, tilings), key=self.estimate, default=None)

    def write(self, kernel: Kernel, plan: DepthwiseTiling) -> None:
        phases = self._phases(plan.pixels)
        kernel.notes.append(
            f"Tiles of {counted(plan.lines, 'line')} by 128 channels go down bands of {counted(plan.band, 'line')}. "
            f"A line's vectors have {counted(phases, 'phase')}, and repeat after {counted(plan.pixels, 'pixel')}"
        )
        prefetching.request_columns(kernel, self.problem)
        count = phases * self._weights.phase_vectors
        in_vtcm = self.uses_vtcm and count * VECTOR_BYTES * self._cores <= self.chip.vtcm_bytes
        weights = kernel.allocate("phases", count, VECTOR, "vtcm" if in_vtcm else "workspace")
        start_of = partial(self._phase_start, plan.pixels)
        self._weights.prepare(kernel, weights, phases, lambda phase: start_of(phase) % self.geometry.out_channels)
        shared = {"scale": kernel.arguments["scale"].cast("int32_t")} if self.problem.quantised else {}
        if "table" in self.entry:
            shared["table"] = epilogue.stage_table(kernel, self.problem)
        is_extreme = overflow.may_overflow(kernel, self.problem)
        with (
            in_native_layout(kernel, self.entry["x"], self.entry.out) as (x, out),
            self._lines.each_band(kernel, out, x, self._cores, plan.band) as band,
            kernel.loop("phase", phases, pragma=AS_WRITTEN) as phase,
        ):
            start = kernel.let("start", start_of(phase))
            pointers = {"results": band.out + start, "band": band.x + self._lines.place(start)}
            pointers |= {"w": weights + phase * self._weights.phase_vectors} | shared
            overflow.in_both_ways(
                kernel, is_extreme, partial(self._columns, kernel, plan, band, pointers, phase, start)
            )

    @cached_property
    def _lines(self) -> FlatLines:
        geometry, zero = self.geometry, self.problem.weights.input_zero_point
        channels, multiplier = geometry.out_channels, geometry.out_channels // geometry.channels
        return FlatLines(geometry.images, channels, geometry.down, geometry.across, zero, multiplier=multiplier)

    @cached_property
    def _window(self) -> WindowWords:
        return WindowWords(self.geometry.down.taps, self.geometry.across.taps)

    @cached_property
    def _weights(self) -> PhaseWeights:
        return PhaseWeights(self.problem, self._window)

    @property
    def _cores(self) -> int:
        return 1 if any(map(Transpose.if_plain, (self.entry["x"], self.entry.out))) else self.cores

    @property
    def _most_lines(self) -> int:
        groups = len(self._window.unrolled) * (3 if self.problem.weights.zero_point else 1)
        return min(_MOST_LINES, self.geometry.down.outputs, max(1, _MOST_TILE_GROUPS // max(1, groups)))

    def _starts(self, pixels: int) -> list[range]:
        """Return where in a line each phase's vectors start. One more ends the line, if those leave a rest."""
        period, last = pixels * self.geometry.out_channels, self._lines.last_column
        starts = [range(first, last + 1, period) for first in range(0, min(period, last + 1), VECTOR_BYTES)]
        return starts if any(last in each for each in starts) else [*starts, range(last, last + 1)]

    def _phases(self, pixels: int) -> int:
        return len(self._starts(pixels))

    def _phase_start(self, pixels: int, phase: Int) -> Int:
        starts = self._starts(pixels)
        if starts[-1].start == (len(starts) - 1) * VECTOR_BYTES:
            return phase * VECTOR_BYTES
        return select(phase < len(starts) - 1, phase * VECTOR_BYTES, starts[-1].start)

    def _has_whole_tiles(self, plan: DepthwiseTiling) -> bool:
        height = self.geometry.down.outputs
        fits = 1 <= plan.lines <= min(plan.band, self._most_lines) and 1 <= plan.pixels <= self.geometry.across.outputs
        return fits and (plan.band == height or (plan.band < height and plan.band % plan.lines == 0))

    def _tilings(self, lines: int, bands: Iterable[int]) -> Iterator[DepthwiseTiling]:
        for band in bands:
            for pixels in range(1, min(self.geometry.across.outputs, _MOST_PIXELS) + 1):
                yield DepthwiseTiling(lines, pixels, band)

    def estimate(self, plan: DepthwiseTiling) -> float:
        """Return the packets of the slowest part. Tiles of two lines were measured to fit the registers best."""
        starts, groups, down = self._starts(plan.pixels), self._window.count, self.geometry.down
        tile = (4 * groups + 3) * (1 + (down.stride - 1) / 2) * (1 if plan.lines == 2 else 1.2)
        column = plan.band * tile + 2 * groups * max(0, down.taps - down.stride) + 20
        band = sum(map(len, starts)) * column + 25 * len(starts)
        return len(starts) * (12 * groups + 25) + self._lines.estimate(self._cores, plan.band, band)

    def _columns(
        self,
        kernel: Kernel,
        plan: DepthwiseTiling,
        band: Band,
        pointers: Pointers,
        phase: Int,
        start: Int,
        guards: bool,
    ) -> None:
        starts, period = self._starts(plan.pixels), plan.pixels * self.geometry.out_channels
        name, most = "guarded_columns" if guards else "columns", len(starts[0])
        with kernel.subroutine(name, "Computes the vectors of one phase, in so many lines of results.") as f:
            out = f.take_output("results", pointers["results"], restrict=False)
            inputs = {name: f.take_input(name, pointer) for name, pointer in pointers.items() if name != "results"}
            column = DepthwiseColumn(f, self._weights, self._lines, inputs, guards)
            lines, request = f.take_integer("lines", band.lines), band.pace(f, phase * most, len(starts) * most)
            count = f.take_integer("count", bounded(self._lines.last_column - start, 0) // period + 1)
            with f.loop("column", count, pragma=AS_WRITTEN) as i:
                request(i)
                column.write(
                    out + i * period, inputs["band"] + i * self._lines.place(period), 1 if guards else plan.lines, lines
                )
