"""matmul: rows of `a`, read as scalar words, are multiplied by strips of `b`."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

from kernwright.generators.common.index import Int, broadcast_place, round_up, select
from kernwright.generators.generator import DtypeRow, Generator
from kernwright.generators.hexagon.base import float_rows
from kernwright.generators.hexagon.builder import VECTOR, Pointer, vectors
from kernwright.generators.hexagon.float_gemm.driver import DTYPE_ROWS, FloatMatmul
from kernwright.generators.hexagon.gemm import pack_input, pack_weights, zero_points
from kernwright.generators.hexagon.gemm.dequantising import Dequantising, dequantises
from kernwright.generators.hexagon.gemm.driver import GemmGenerator
from kernwright.generators.hexagon.gemm.problem import GemmProblem, ReductionLoop
from kernwright.generators.hexagon.gemm.schedule import Job, View
from kernwright.generators.hexagon.prefetching import fetch_now, fetch_rows_now
from kernwright.operators.matmul import Sizes
from kernwright.operators.spec.dtypes import BYTES, is_float
from kernwright.operators.spec.entry import Entry, Tensor
from kernwright.targets.layouts.base import Layout, Plain
from kernwright.targets.layouts.hexagon import LANES, WORD_BYTES, MatmulStrips


class Matmul(GemmGenerator):
    dtype_rows = {"a": BYTES, "b": BYTES}, {"a": ("int16",), "b": ("int16",)}

    @classmethod
    def dtypes(cls, target: str) -> Sequence[DtypeRow]:
        return *cls.dtype_rows, *float_rows(target, *DTYPE_ROWS)

    @classmethod
    def for_entry(cls, entry: Entry) -> Generator[Any]:
        if dequantises(entry):
            return Dequantising(entry, cls)
        return FloatMatmul(entry) if is_float(entry["a"].dtype) else cls(entry)

    @cached_property
    def sizes(self) -> Sizes:
        """Matrices of `a` that share one `b` count as one tall matrix."""
        sizes, entry = Sizes.of(self.entry), self.entry
        if prod(sizes.b_batch) > 1 or entry.attrs["trans_a"] or ("bias" in entry and len(entry["bias"].shape) == 2):
            return sizes
        return Sizes(sizes.batches * sizes.m, sizes.n, sizes.k, (), (), ())

    @cached_property
    def strips(self) -> MatmulStrips:
        b, attrs = self.entry["b"], self.entry.attrs
        return MatmulStrips(b.shape, b.dtype, attrs["weight_zero_point"], attrs["input_zero_point"], attrs["trans_b"])

    @property
    def row_bytes(self) -> int:
        return self.sizes.k * self.entry["a"].itemsize

    @property
    def row_pitch(self) -> int:
        if self.entry.attrs["trans_a"]:
            return pack_input.staged_pitch(self.row_bytes)
        one_row = self.entry["a"].size == self.sizes.k
        return self.row_bytes if one_row else pack_input.readable_pitch(self.row_bytes)

    @cached_property
    def problem(self) -> GemmProblem:
        sizes, pitch = self.sizes, self.row_pitch
        return GemmProblem(
            self.entry,
            self.strips,
            height=sizes.m,
            width=None,
            batch={f"batch{axis if sizes.batch[1:] else ''}": count for axis, count in enumerate(sizes.batch)},
            row_pitch=pitch,
            row_footprint=pitch,
            k_loops=(ReductionLoop("k", self.strips.run_words, WORD_BYTES),),
            out_pitch=sizes.n,
            cores=self.cores,
            repacked=self.entry["b"].layout == "plain",
        )

    def native_layout(self, tensor: Tensor) -> Layout:
        return Plain(tensor.shape, tensor.dtype) if tensor.name in ("a", "out") else super().native_layout(tensor)

    def least_packets(self) -> int:
        return max(self.floor(self.sizes.macs, self.entry["b"].size), vectors(self.entry["a"].nbytes))

    def matrix_of(self, job: Job) -> Int:
        return broadcast_place(job.batch, self.sizes.b_batch)

    def prepare_weights(self, job: Job, given: Pointer) -> dict[str, View]:
        matrix = self.matrix_of(job)
        if not self.problem.repacked:
            return self.packed_weights(given, matrix)
        kernel, schedule, layout, sizes = job.kernel, job.schedule, self.strips, self.sizes
        slice_strips, last = schedule.plan.panels * schedule.plan.strips, schedule.slices - 1
        first, most = job.slice * slice_strips, slice_strips - schedule.plan.strips + schedule.most_strips
        usual = slice_strips * LANES
        columns = kernel.let("columns", select(job.slice < last, usual, sizes.n - last * usual))
        element = matrix * sizes.k * sizes.n + first * LANES * (sizes.k if layout.transposed else 1)
        strips = kernel.allocate("strips", round_up(most, pack_weights.STRIPS_AT_ONCE) * layout.strip_vectors, VECTOR)
        source, size = given + element * layout.itemsize, layout.itemsize
        if layout.transposed:
            fetch_now(kernel, source, columns * sizes.k * size)
        else:
            fetch_rows_now(kernel, source, columns * size, sizes.k, sizes.n * size)
        pack_weights.pack_matrix(kernel, layout, strips, source, columns)
        views = {"w": View(strips - first * layout.strip_vectors, strip=layout.strip_vectors)}
        if layout.start_vectors:
            starts = kernel.allocate("starts", most, VECTOR)
            zero_points.find_starts(kernel, layout, starts, strips, columns)
            views["starts"] = View(starts - first, strip=1)
        return views

    def prepare_input(self, job: Job, source: Pointer) -> dict[str, View]:
        source += broadcast_place(job.batch, self.sizes.a_batch) * self.sizes.m * self.row_bytes
        if self.entry.attrs["trans_a"]:
            return pack_input.prepare_transposed(job, source, self.sizes.m, self.sizes.k, self.entry["a"].itemsize)
        return pack_input.prepare_matrix(job, source, self.row_bytes)

    def locate_results(self, job: Job) -> tuple[View, Int]:
        row = broadcast_place(job.batch, self.sizes.batch) * self.sizes.m + job.first_row
        return View(job.kernel.arguments["out"] + row * self.sizes.n, row=self.sizes.n, strip=LANES), 0


GENERATOR = Matmul
