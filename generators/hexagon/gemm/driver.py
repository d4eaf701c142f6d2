"""The GEMM that both matmul and conv2d are. Each says where its operands lie, and prepares a band of its input."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import dropwhile

from kernwright.generators.common.index import Int, ceil_div, high
from kernwright.generators.common.statements import Group
from kernwright.generators.hexagon import tables
from kernwright.generators.hexagon.base import MOST_WORKSPACE, HexagonGenerator, too_much_workspace
from kernwright.generators.hexagon.builder import VECTOR, Kernel, Pointer, minimum, vectors
from kernwright.generators.hexagon.gemm import epilogue, gemv, host_packers, overflow, planner, prefetching
from kernwright.generators.hexagon.gemm.macrokernel import Macrokernel
from kernwright.generators.hexagon.gemm.problem import Arithmetic, GemmProblem, GemmTiling
from kernwright.generators.hexagon.gemm.schedule import GemmSchedule, Job, View
from kernwright.generators.hexagon.gemm.streaming import WeightStream
from kernwright.generators.hexagon.prefetching import fetch_rows_now
from kernwright.generators.plans import Plan
from kernwright.operators.spec.entry import Tensor
from kernwright.targets.hexagon_timing import L2_BYTES
from kernwright.targets.layouts.base import Layout
from kernwright.targets.layouts.hexagon import LANES, WORD_BYTES, FixedScales, Strips


class Contraction(HexagonGenerator[Plan]):
    """A kernel that multiplies by packed weights."""

    @cached_property
    @abstractmethod
    def problem(self) -> Arithmetic: ...

    def native_layout(self, tensor: Tensor) -> Layout:
        if tensor.name == "scale":
            return FixedScales(tensor.shape, tensor.dtype)
        return self.problem.weights if tensor == self.entry.operands[1] else super().native_layout(tensor)

    def packer(self, layout: Layout, unpack: bool) -> list[str]:
        if isinstance(layout, Strips):
            return host_packers.strips_packer(layout)
        return host_packers.scales_packer(layout) if isinstance(layout, FixedScales) else super().packer(layout, unpack)

    def floor(self, macs: int, weights: int) -> int:
        """Return the packets of the multiplies, of loading each weight once or of the results, whichever are most."""
        rate = self.chip.halfword_macs if self.problem.input_dtype == "int16" else self.chip.byte_macs
        loaded = weights * self.entry.operands[1].itemsize
        per_vector = tables.PACKETS if "table" in self.entry else 1
        scaling = vectors(self.entry.out.size) * self.problem.quantised
        return max(ceil_div(macs, rate) + scaling, vectors(loaded), per_vector * vectors(self.entry.out.nbytes))


class GemmGenerator(Contraction[GemmTiling]):
    @cached_property
    @abstractmethod
    def problem(self) -> GemmProblem: ...

    @abstractmethod
    def matrix_of(self, job: Job) -> Int:
        """Return which matrix of weights the job uses."""

    @abstractmethod
    def prepare_weights(self, job: Job, given: Pointer) -> dict[str, View]:
        """Return the view of `w`, and that of `starts` if the layout has them. `given` is the caller's tensor."""

    @abstractmethod
    def prepare_input(self, job: Job, source: Pointer) -> dict[str, View]:
        """Return the view of `a`, and that of `sums` if the microkernel uses them. `source` is the whole input."""

    @abstractmethod
    def locate_results(self, job: Job) -> tuple[View, Int]:
        """Return the view of the job's band of `out`, and the number of its first column."""

    def plans(self) -> Sequence[GemmTiling]:
        tilings = planner.best_tilings(self.problem)
        if fitting := list(dropwhile(lambda tiling: not self.is_legal(tiling), tilings)):
            return fitting
        raise too_much_workspace(min(self.build(tiling).bytes_in("workspace") for tiling in tilings))

    def is_legal(self, plan: GemmTiling) -> bool:
        return planner.is_feasible(self.problem, plan) and self.build(plan).bytes_in("workspace") <= MOST_WORKSPACE

    @property
    def aliased(self) -> Collection[str]:
        return ("bias", "out") if self.problem.bias_rank == 2 else ()

    def packed_weights(self, packed: Pointer, matrix: Int) -> dict[str, View]:
        """Return the views of one matrix of weights that are all packed already."""
        layout = self.problem.weights
        start = packed + matrix * layout.matrix_vectors
        strips = {"w": View(start + layout.start_vectors, strip=layout.strip_vectors)}
        return strips | {"starts": View(start, strip=1)} if layout.start_vectors else strips

    def write(self, kernel: Kernel, plan: GemmTiling) -> None:
        problem, schedule = self.problem, GemmSchedule(self.problem, plan)
        kernel.notes.append(schedule.description)
        x, w = self.entry.operands[:2]
        source = kernel.point("input", kernel.bytes_of(x.name))
        given = kernel.point("weights", kernel.arguments[w.name].cast(VECTOR if w.layout == "native" else "uint8_t"))
        prefetching.request_columns(kernel, problem)
        is_extreme = overflow.may_overflow(kernel, problem)
        kernel.add(before := Group(uses=()))
        stream = WeightStream(kernel, schedule) if problem.streamed else None
        with schedule.each_job(kernel, before) as job:
            weights = self.prepare_weights(job, given)
            strips = weights["w"].start + job.panel_range[0] * plan.strips * weights["w"].strip
            if stream:
                # The first weights are on their way while the input is staged.
                stream.start(job, strips, None if problem.repacked else strips + self._distance_to_next(job))
            elif not problem.repacked:
                starts = weights["starts"].start if "starts" in weights else None
                weights["w"] = replace(weights["w"], paces=prefetching.weight_paces(job, strips, starts))
            if problem.is_gemv:
                weights["w"] = View(gemv.gather_columns(kernel, problem, strips))
            rows = self.prepare_input(job, source)
            views = {"a": rows["a"]} | weights | rows | self._epilogue_views(job)
            Macrokernel(job, views, is_extreme).write(stream)

    def _distance_to_next(self, job: Job) -> Int:
        """Return the vectors from a job's first panel to that of the next job."""
        layout, panels = self.problem.weights, job.next.panel_range[0] - job.panel_range[0]
        matrices = self.matrix_of(job.next) - self.matrix_of(job)
        return matrices * layout.matrix_vectors + panels * job.schedule.plan.strips * layout.strip_vectors

    def _epilogue_views(self, job: Job) -> dict[str, View]:
        problem, schedule, arguments, views = self.problem, job.schedule, job.kernel.arguments, {}
        out, column = self.locate_results(job)
        if problem.bias_rank == 2:
            views["bias"] = View(arguments["bias"] + job.first_row * out.row, row=out.row, strip=LANES)
            first = job.panel_range[0] * schedule.plan.strips * LANES
            width = minimum(job.strips * LANES, out.row - first) * WORD_BYTES
            if high(width) * schedule.plan.band * schedule.split.parts <= L2_BYTES // 2:
                fetch_rows_now(job.kernel, views["bias"].start + first, width, job.height, out.row * WORD_BYTES)
        elif problem.bias_rank:
            views["bias"] = View(arguments["bias"] + column, strip=LANES)
        if problem.quantised:
            varies = problem.scale_per_column
            views["scale"] = View(arguments["scale"].cast("int32_t") + column * varies, strip=LANES * varies)
        if "table" in problem.entry:
            with job.kernel.into(job.before):
                views["table"] = View(epilogue.stage_table(job.kernel, problem))
        views["out"] = out
        if schedule.piece_words:
            line = schedule.most_strips * (problem.width or 1)
            partial = job.kernel.allocate("partial", schedule.plan.band * line, VECTOR)
            views["partial"] = View(partial, line, schedule.most_strips)
        return views
