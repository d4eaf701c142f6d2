"""matmul with a float `a`. A job is a band of rows times a slice of strips, whose sums pass through the workspace."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

from kernwright.generators.common.index import Int, bounded, broadcast_place, ceil_div, grouped, round_up, unravel
from kernwright.generators.common.text import counted
from kernwright.generators.generator import DtypeRow
from kernwright.generators.hexagon.base import MOST_WORKSPACE, HexagonGenerator, refuse_too_much_workspace
from kernwright.generators.hexagon.builder import Kernel, Pointer, Span, Split, minimum, vectors
from kernwright.generators.hexagon.builder.function import NO_UNROLL
from kernwright.generators.hexagon.float_gemm import epilogue
from kernwright.generators.hexagon.float_gemm.floats import FloatMicrokernel
from kernwright.generators.hexagon.float_gemm.groups import GroupMicrokernel, layouts_of
from kernwright.generators.hexagon.float_gemm.microkernel import Microkernel
from kernwright.generators.hexagon.float_gemm.tiles import Tiles
from kernwright.generators.hexagon.float_gemm.weights import PlainWeights, StreamedWeights, Weights
from kernwright.generators.hexagon.formula.base import refuse_reserved_names
from kernwright.generators.hexagon.prefetching import fetch_now, fetch_rows_now
from kernwright.operators.matmul import Sizes
from kernwright.operators.spec.block_weights import DTYPES
from kernwright.operators.spec.dtypes import FLOATS
from kernwright.operators.spec.entry import Refusal, Tensor
from kernwright.operators.spec.epilogue import further_operands, sum_names
from kernwright.targets.hexagon_timing import L2_BYTES, TIMING
from kernwright.targets.layouts.base import Layout, Plain
from kernwright.targets.layouts.hexagon import LANES
from kernwright.targets.layouts.hexagon_floats import STRIP, FloatStrips

_MULTIPLIED = ("float16", "float32")
DTYPE_ROWS: Sequence[DtypeRow] = (
    {"a": _MULTIPLIED, "b": _MULTIPLIED, "*": FLOATS},
    {"a": _MULTIPLIED, "b": DTYPES, "b_scales": _MULTIPLIED, "*": FLOATS},
)
_TILE_PACKETS = 30
"""An estimate for a tile's call, and for filling and draining its loop."""


@dataclass(frozen=True)
class FloatGemmTiling:
    tile_rows: int
    band: int
    """The rows of a job, which are whole tiles."""
    slices: int
    """The jobs among which the strips of a band are shared."""


class FloatMatmul(HexagonGenerator[FloatGemmTiling]):
    @cached_property
    def _sizes(self) -> Sizes:
        """Matrices of `a` that share one `b` count as one tall matrix."""
        sizes = Sizes.of(self.entry)
        if prod(sizes.b_batch) > 1 or self.entry.attrs["trans_a"]:
            return sizes
        return Sizes(sizes.batches * sizes.m, sizes.n, sizes.k, (), (), ())

    @cached_property
    def _microkernel(self) -> Microkernel:
        layouts, sizes = layouts_of(self.entry, "b", self.entry.attrs["trans_b"]), self._sizes
        strides = (1, sizes.m) if self.entry.attrs["trans_a"] else (sizes.k, 1)
        values = layouts["b"]
        if isinstance(values, FloatStrips):
            return FloatMicrokernel(values, *strides)
        return GroupMicrokernel(layouts, *strides)

    @property
    def _halves(self) -> int:
        return len(sum_names(self.entry.attrs))

    @property
    def _strips(self) -> int:
        """The strips of the result."""
        return ceil_div(self._sizes.n // self._halves, STRIP)

    @property
    def aliased(self) -> Collection[str]:
        return ("bias", "out") if "bias" in self.entry and len(self.entry["bias"].shape) == 2 else ()

    def native_layout(self, tensor: Tensor) -> Layout:
        return self._microkernel.layouts.get(tensor.name) or Plain(tensor.shape, tensor.dtype)

    def least_packets(self) -> int:
        """A packet holds one qfloat addition."""
        rate = self.chip.byte_macs if "b_scales" in self.entry else LANES
        weights = self.entry["b"].size * self.entry["b"].itemsize // (1 + (self.entry["b"].dtype == "int4"))
        return max(self._sizes.macs // rate, vectors(weights), vectors(self.entry.out.nbytes))

    def plans(self) -> Sequence[FloatGemmTiling]:
        refuse_reserved_names(further_operands(self.entry.tensors))
        tilings = sorted(dict.fromkeys(self._tilings()), key=self._cycles)
        kernel = self.build(tilings[0])
        refuse_too_much_workspace(kernel)
        if (nbytes := kernel.bytes_in("vtcm") // kernel.parts * self.cores) > self.chip.vtcm_bytes:
            message = f"its strips take {nbytes:,} bytes of VTCM, and {self.entry.target} has {self.chip.vtcm_bytes:,}"
            raise Refusal(("attrs", "memory"), f"{message}; use fewer cores, or `memory: ddr`")
        return tilings

    def is_legal(self, plan: FloatGemmTiling) -> bool:
        fits = 1 <= plan.tile_rows <= min(self._sizes.m, self._microkernel.most_rows, plan.band)
        if not (fits and plan.band % plan.tile_rows == 0 and 1 <= plan.slices <= self._strips):
            return False
        return self.build(plan).bytes_in("workspace") <= MOST_WORKSPACE

    def _tilings(self) -> Iterator[FloatGemmTiling]:
        """The bands of all parts fit in a third of L2."""
        m, microkernel = self._sizes.m, self._microkernel
        most = L2_BYTES // 3 // min(self.cores, TIMING.threads) // (microkernel.row_bytes + 4 * STRIP * self._halves)
        shares = [count for count in range(1, self.cores + 1) if self.cores % count == 0]
        for rows, sharing, slices in product(range(min(m, microkernel.most_rows), 0, -1), shares, shares):
            bands = round_up(ceil_div(m, max(most, rows)), sharing)
            yield FloatGemmTiling(rows, round_up(ceil_div(m, bands), rows), min(slices, self._strips))

    def _cycles(self, plan: FloatGemmTiling) -> float:
        sizes, microkernel = self._sizes, self._microkernel
        band, bands = min(plan.band, sizes.m), sizes.batches * ceil_div(sizes.m, plan.band)
        tiles = [plan.tile_rows] * (band // plan.tile_rows) + [band % plan.tile_rows] * bool(band % plan.tile_rows)
        strip = self._halves * sum(microkernel.packets(rows) + _TILE_PACKETS for rows in tiles)
        strip += band * self._epilogue_packets + 4 * sizes.k * (self.entry["b"].layout == "plain")
        job = band * microkernel.preparing_packets + ceil_div(self._strips, plan.slices) * strip
        split = Split.among(self.cores, bands * plan.slices)
        computing = split.share * job * TIMING.vector_interval
        nbytes = self._halves * self._strips * sum(layout.strip_bytes for layout in microkernel.layouts.values())
        reading = TIMING.cycles(bands * nbytes, TIMING.read_rate(split.parts, prefetched=True))
        return max(computing, reading) + min(computing, reading) / 8

    @cached_property
    def _epilogue_packets(self) -> int:
        return epilogue.estimate(self.entry)

    def cycles(self) -> float:
        return self._cycles(self.plans()[0])

    def write(self, kernel: Kernel, plan: FloatGemmTiling) -> None:
        sizes, microkernel = self._sizes, self._microkernel
        height, counts = min(plan.band, sizes.m), [*sizes.batch, ceil_div(sizes.m, plan.band), plan.slices]
        kernel.notes += [
            f"Tiles of {counted(plan.tile_rows, 'row')} by a strip of {STRIP} columns; "
            f"{counted(prod(counts), 'job')} of up to {counted(height, 'row')} by "
            f"{counted(ceil_div(self._strips, plan.slices), 'strip')}.",
            microkernel.description,
        ]
        jobs, weights = kernel.share(Split.among(self.cores, prod(counts)), "job"), self._weights(kernel)
        names, ending = sum_names(self.entry.attrs), epilogue.Epilogue(kernel, self.entry)
        sums = {name: kernel.allocate(f"{name}_sums", height * STRIP, "float") for name in names}
        with kernel.loop("job", jobs.end, jobs.first, pragma=NO_UNROLL) as job:
            *batch, band, share = unravel(job, counts)
            first_row = kernel.let("first_row", band * plan.band)
            rows = kernel.let("rows", minimum(bounded(sizes.m - first_row, 1), height) if sizes.m % height else height)
            first = kernel.let("first_strip", share * self._strips // plan.slices)
            end = kernel.let("end_strip", (share + 1) * self._strips // plan.slices)
            weights.start(broadcast_place(batch, sizes.b_batch), Span(first, end, grouped(bounded(end - first, 1))))
            a = microkernel.prepare(kernel, self._fetched(kernel, batch, first_row, rows), rows)
            tiles = Tiles(kernel, microkernel, weights, a, plan.tile_rows, sizes.m % plan.tile_rows)
            with weights.each_panel() as panel:
                for half, to in enumerate(sums.values()):
                    tiles.multiply(to, rows, weights.strip_of(panel, half))
                ending.write(sums, broadcast_place(batch, sizes.batch) * sizes.m + first_row, rows, panel.number)

    def _weights(self, kernel: Kernel) -> Weights:
        if self.entry["b"].layout == "plain":
            return PlainWeights(kernel, self._microkernel, "vtcm" if self.uses_vtcm else "workspace")
        if self.uses_vtcm:
            return StreamedWeights(kernel, self._microkernel, self.chip)
        return Weights(kernel, self._microkernel)

    def _fetched(self, kernel: Kernel, batch: Sequence[Int], first_row: Int, rows: Int) -> Pointer:
        """Bring a band of `a` into L2, and return its first element."""
        sizes, a = self._sizes, kernel.arguments["a"]
        a += broadcast_place(batch, sizes.a_batch) * sizes.m * sizes.k
        if self.entry.attrs["trans_a"]:
            fetch_rows_now(kernel, a + first_row, rows * a.itemsize, sizes.k, sizes.m * a.itemsize)
            return a + first_row
        fetch_now(kernel, a + first_row * sizes.k, rows * sizes.k * a.itemsize)
        return a + first_row * sizes.k
