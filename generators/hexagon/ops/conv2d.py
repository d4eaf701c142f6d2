"""8-bit convolution of NHWC images. The microkernel reads each window where it lies in a padded band, with no im2col.

A plain operand is rearranged as a whole, through the workspace.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from kernwright.generators.common.index import Int
from kernwright.generators.generator import Generator
from kernwright.generators.hexagon.builder import VECTOR, Kernel, Pointer
from kernwright.generators.hexagon.builder.function import AS_WRITTEN
from kernwright.generators.hexagon.gemm import pack_input, pack_weights, planner, zero_points
from kernwright.generators.hexagon.gemm.dequantising import Dequantising, dequantises
from kernwright.generators.hexagon.gemm.driver import GemmGenerator
from kernwright.generators.hexagon.gemm.problem import GemmProblem, GemmTiling, ReductionLoop
from kernwright.generators.hexagon.gemm.schedule import Job, View
from kernwright.generators.hexagon.movement.transpose import Transpose, in_native_layout
from kernwright.generators.hexagon.window.conv_bands import ConvBand
from kernwright.generators.hexagon.window.depthwise import Depthwise, DepthwiseTiling, packed_filters
from kernwright.generators.hexagon.window.pixel_lanes import PixelLanes, PixelTiling
from kernwright.operators.conv2d import Geometry
from kernwright.operators.spec.dtypes import BYTES
from kernwright.operators.spec.entry import Entry
from kernwright.targets.hexagon_timing import TIMING
from kernwright.targets.layouts.hexagon import LANES, WORD_BYTES, ConvStrips, DepthwiseStrips

_Tiling = GemmTiling | PixelTiling | DepthwiseTiling


class Conv2d(GemmGenerator):
    dtype_rows = ({"x": BYTES, "w": BYTES},)

    @classmethod
    def for_entry(cls, entry: Entry) -> Generator[Any]:
        if dequantises(entry):
            return Dequantising(entry, cls.for_entry)
        return Depthwise(entry) if isinstance(packed_filters(entry), DepthwiseStrips) else cls(entry)

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry.of(self.entry)

    @cached_property
    def band(self) -> ConvBand:
        weights = packed_filters(self.entry)
        assert isinstance(weights, ConvStrips)
        return ConvBand(self.geometry, weights)

    @property
    def pointwise(self) -> bool:
        """Whether every pixel is a window, which makes all the images one matrix."""
        axes = self.geometry.down, self.geometry.across
        return self._bundles == 1 and all(axis.taps == axis.stride == 1 and axis.outputs == axis.size for axis in axes)

    @property
    def _bundles(self) -> int:
        """A bundle is the groups that share a matrix of weights."""
        return self.band.weights.extents[0]

    @cached_property
    def problem(self) -> GemmProblem:
        geometry, band, x = self.geometry, self.band, self.entry["x"]
        rearranges = self.entry["w"].layout == "plain" or any(map(Transpose.if_plain, (x, self.entry.out)))
        windows = GemmProblem(
            self.entry,
            band.weights,
            height=geometry.down.outputs,
            width=geometry.across.outputs,
            batch={"image": 1 if self.pointwise else geometry.images, "bundle": self._bundles},
            row_pitch=band.row_pitch,
            row_footprint=band.line_pitch // geometry.across.outputs,
            k_loops=band.k_loops,
            out_pitch=geometry.out_channels,
            cores=1 if rearranges else self.cores,
        )
        if not self.pointwise:
            return windows
        pixels, pitch = x.size // geometry.channels, pack_input.readable_pitch(geometry.channels)
        k_loops = (ReductionLoop("k", band.weights.run_words, WORD_BYTES),)
        return replace(windows, height=pixels, width=None, row_pitch=pitch, row_footprint=pitch, k_loops=k_loops)

    def least_packets(self) -> int:
        return self.floor(self.geometry.least_macs, self.geometry.least_weights)

    def plans(self) -> Sequence[Any]:
        """All kinds of plan, by their estimates. That of a GEMM leaves out the staging of its band."""
        staging = TIMING.vector_interval * self.band.staging_packets / self.problem.cores
        costs: dict[object, float] = {plan: planner.estimate(self.problem, plan) + staging for plan in super().plans()}
        costs |= {plan: self._pixel_lanes.estimate(plan) for plan in self._pixel_lanes.tilings()}
        for plan in filter(self.is_legal, self._depthwise.tilings() if self._is_depthwise else ()):
            costs[plan] = TIMING.vector_interval * self._depthwise.estimate(plan)
        return sorted(costs, key=costs.__getitem__)

    def is_legal(self, plan: _Tiling) -> bool:
        if isinstance(plan, DepthwiseTiling):
            return self._is_depthwise and self._depthwise.is_legal(plan)
        return self._pixel_lanes.is_legal(plan) if isinstance(plan, PixelTiling) else super().is_legal(plan)

    def write(self, kernel: Kernel, plan: _Tiling) -> None:
        if isinstance(plan, DepthwiseTiling):
            self._depthwise.write(kernel, plan)
            return
        if isinstance(plan, GemmTiling):
            super().write(kernel, plan)
            return
        weights = kernel.arguments["w"].cast(VECTOR)
        if self.entry["w"].layout == "plain":
            weights = self._pack_weights(kernel, kernel.bytes_of("w"))
        with in_native_layout(kernel, self.entry["x"], self.entry.out) as (x, out):
            self._pixel_lanes.write(kernel, plan, out, x, weights)

    @property
    def _is_depthwise(self) -> bool:
        """Whether each channel is a group, here with several filters."""
        return 1 < self.geometry.groups == self.geometry.channels

    @cached_property
    def _depthwise(self) -> Depthwise:
        return Depthwise(self.entry)

    @cached_property
    def _pixel_lanes(self) -> PixelLanes:
        return PixelLanes(self.geometry, self.problem, self.problem.cores)

    def matrix_of(self, job: Job) -> Int:
        return job.batch[1]

    def prepare_weights(self, job: Job, given: Pointer) -> dict[str, View]:
        if self.entry["w"].layout == "plain":
            with job.kernel.into(job.before):
                given = self._pack_weights(job.kernel, given)
        return self.packed_weights(given, self.matrix_of(job))

    def prepare_input(self, job: Job, source: Pointer) -> dict[str, View]:
        geometry, (image, bundle) = self.geometry, job.batch
        if transpose := Transpose.if_plain(self.entry["x"]):
            with job.kernel.into(job.before):
                source = transpose.into_workspace(job.kernel, "x_nhwc", source)
        if self.pointwise:
            return pack_input.prepare_matrix(job, source, geometry.channels)
        source += image * geometry.down.size * self.band.source_line
        ahead = self.band.lines_ahead(job, source)
        return self.band.prepare(job, source + bundle * (geometry.channels // self._bundles), ahead)

    def locate_results(self, job: Job) -> tuple[View, Int]:
        kernel, geometry, (image, bundle), out = job.kernel, self.geometry, job.batch, self.entry.out
        start, line = kernel.arguments["out"], (self.problem.width or 1) * geometry.out_channels
        if transpose := Transpose.if_plain(out):
            start = kernel.allocate("out_nhwc", out.size, start.element)
            with kernel.into(job.after):
                transpose.write(kernel, kernel.arguments["out"], start)
        column = bundle * self.band.weights.columns
        start += (image * geometry.down.outputs + job.first_row) * line + column
        return View(start, line, geometry.out_channels, LANES), column

    def _pack_weights(self, kernel: Kernel, source: Pointer) -> Pointer:
        """Pack all the weights at once, since every band of every image uses them."""
        w, layout = self.entry["w"], self.band.weights
        if transpose := Transpose.of_images("w", (1, w.shape[0], 1, w.size // w.shape[0]), 1, to_native=True):
            source = transpose.into_workspace(kernel, "w_ihwo", source)
        slack = -layout.strips % pack_weights.STRIPS_AT_ONCE * layout.strip_vectors
        packed = kernel.allocate("w_packed", self._bundles * layout.matrix_vectors + slack, VECTOR)
        with kernel.loop("bundle", self._bundles, pragma=AS_WRITTEN) as bundle:
            starts = packed + bundle * layout.matrix_vectors
            pack_weights.pack_filters(kernel, layout, starts + layout.start_vectors, source + bundle * layout.columns)
            if layout.start_vectors:
                zero_points.find_starts(kernel, layout, starts, starts + layout.start_vectors, layout.columns)
        return packed


GENERATOR = Conv2d
