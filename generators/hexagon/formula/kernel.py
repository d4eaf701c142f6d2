"""Writes a formula's passes over each line. The lanes run along the innermost axis.

If that axis is reduced, they run along one line, and a reduction ends by combining them. If another is, each lane has a
line of its own. Without reductions, a row counts as a line, so that what is constant along it is computed once.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod

from kernwright.generators.common.formula.graph import REDUCTIONS, Node
from kernwright.generators.common.index import Int, ceil_div
from kernwright.generators.hexagon import isa
from kernwright.generators.hexagon.builder import VECTOR, Kernel, Pointer
from kernwright.generators.hexagon.builder.function import NO_UNROLL, UNROLL
from kernwright.generators.hexagon.formula import reductions
from kernwright.generators.hexagon.formula.elements import Elements
from kernwright.generators.hexagon.formula.grid import STEP, Axis
from kernwright.generators.hexagon.formula.loops import Loops, Place
from kernwright.generators.hexagon.formula.lowering import name_of
from kernwright.generators.hexagon.formula.passes import Pass, operand_of, passes_of, regrouped, varying
from kernwright.generators.hexagon.formula.steps import Lanes, Step, StepWriter, half_of

_DEAREST_UNROLLED, _MOST_UNROLLED = 12, 12
"""A pass of at most so many packets for a vector is unrolled, and wholly so if a row has at most so many steps."""


class FormulaKernel:
    def __init__(
        self,
        kernel: Kernel,
        results: Mapping[str, Node],
        axes: Sequence[Axis],
        pointers: Mapping[str, Pointer],
        dtypes: Mapping[str, str],
        cores: int,
    ) -> None:
        """`results` has the value of `out`, and of any operand that the last pass changes in place."""
        self._k, self._axes, self._dtypes, self._inner, root = kernel, axes, dtypes, axes[-1], results["out"]
        reduces = any(node.op in REDUCTIONS for node in root.needed())
        self._line = [axis for axis in axes if axis.is_reduced] if reduces else [self._inner]
        self._is_along = self._inner in self._line
        inputs = [name for name in pointers if any(axis.strides[name] for axis in self._line)]
        self._root = regrouped(root, varying(root, inputs))
        self._nodes, self._changing = self._root.needed(), varying(self._root, inputs)
        self._passes = passes_of(self._root, self._changing)
        self._results = {**results, "out": self._root}
        self._elements = Elements(all(it == "float16" for name, it in dtypes.items() if self._inner.strides[name]))
        self._loops = Loops(kernel, axes, pointers, cores)
        self._buffers = {
            node: kernel.allocate(f"{name_of(node)}_kept", 2 * prod(map(self._steps, self._line)), VECTOR)
            for each in self._passes
            for node in each.kept
        }
        self._kept: dict[Node, int] = {}
        """What the passes so far have left in those buffers, and how many vectors of each step it takes."""
        in_lanes = [name for name in pointers if self._inner.strides[name]]
        self._writer = StepWriter(kernel, self._root, self._elements, in_lanes, self._changing)

    def write(self) -> None:
        if passes := len(self._passes) > 1 and len(self._passes) - (self._root not in self._changing):
            lanes = "The lanes run along each line" if self._is_along else "Each lane has its own line"
            self._k.notes.append(f"{lanes}, which is read {'once' if passes == 1 else f'in {passes} passes'}.")
        self._k.notes.append(f"A step takes {STEP} values, {self._elements} in two vectors of words.")
        with self._loops.over([axis for axis in self._axes if not axis.is_reduced], Place()) as place:
            if self._is_along:
                self._write_line(place)
            else:
                self._loops.each_step(place, self._write_line, NO_UNROLL)

    def _write_line(self, place: Place) -> None:
        """`held` has what is constant along the line."""
        held: dict[Node, Lanes] = {}
        self._kept = {}
        if self._line and not self._is_along:
            self._loops.fetch_columns(place, self._line[-1])
        for each in self._passes[:-1]:
            self._reduce(each, place, held)
        self._hold([self._root], place, held)
        if self._root in self._changing:
            self._along_line(place, lambda at: self._store(self._step(at, held)), self._passes[-1])
        else:
            self._store(self._step(place, held))

    def _along_line(self, place: Place, visit: Callable[[Place], None], each: Pass) -> None:
        with self._loops.over(self._line, place) as row:
            if self._is_along:
                unrolling = UNROLL if self._inner.size <= _MOST_UNROLLED * STEP else "unroll 2"
                pragma = unrolling if each.packets <= _DEAREST_UNROLLED else NO_UNROLL
                self._loops.each_step(row, visit, pragma, is_cold=each is self._passes[0])
            else:
                visit(row)

    def _reduce(self, each: Pass, place: Place, held: dict[Node, Lanes]) -> None:
        k, elements, writer = self._k, self._elements, self._writer
        self._hold(list(map(operand_of, each.reductions)), place, held)
        halves = range(elements.vectors(min(STEP, self._inner.size) if self._is_along else place.count))
        totals = {
            node: [k.variable(f"{name_of(node)}{half}", reductions.identity(node)) for half in halves]
            for node in each.reductions
        }
        stored: dict[Node, int] = {}

        def visit(at: Place) -> None:
            step = self._step(at, held)
            for node in each.kept:
                lanes = step.known[node] = writer.named(name_of(node), writer.value(node, name_of(node), step))
                stored[node] = max(stored.get(node, 0), len(lanes))
                for half, value in enumerate(lanes):
                    k.assign(self._kept_at(node, at)[half], value)
            for node, variables in totals.items():
                terms = writer.value(operand_of(node), f"{name_of(node)}_term", step)
                for half, total in enumerate(variables[: elements.vectors(at.count)]):
                    term, used = half_of(terms, half), elements.lanes(at.count, half)
                    if self._is_along and used < STEP // 2:
                        term = isa.vmux(isa.vsetq(4 * used), term, reductions.identity(node))
                    k.assign(total, reductions.accumulated(node, total, term))

        self._along_line(place, visit, each)
        self._kept |= stored
        for node, variables in totals.items():
            ends = [reductions.across_lanes(k, node, variables)] if self._is_along else variables
            held[node] = writer.named(name_of(node), [reductions.finished(node, it) for it in ends])

    def _hold(self, ends: Sequence[Node], place: Place, held: dict[Node, Lanes]) -> None:
        """Compute, ahead of a pass, what its `ends` need that is constant along the line."""
        inside = [node for end in ends for node in end.needed([*held, *self._kept]) if node in self._changing]
        wanted = {*ends, *(operand for node in inside for operand in node.operands)}
        for node in self._nodes:
            if node in wanted and node not in self._changing and node not in held:
                name, step = (
                    name_of(node, "constant"),
                    Step(partial(self._loops.address, place=place), place.count, held),
                )
                held[node] = self._writer.named(name, self._writer.value(node, name, step))

    def _store(self, step: Step) -> None:
        for name, node in self._results.items():
            self._writer.store(name, self._dtypes[name], node, step)

    def _step(self, place: Place, held: Mapping[Node, Lanes]) -> Step:
        """Within a pass, a step also knows what the earlier passes have kept."""
        known, vectors = dict(held), self._elements.vectors(place.count)
        for node, count in self._kept.items() if all(axis in place.counters for axis in self._line) else ():
            known[node] = [self._kept_at(node, place)[at] for at in range(min(count, vectors))]
        return Step(partial(self._loops.address, place=place), place.count, known)

    def _steps(self, axis: Axis) -> int:
        return ceil_div(axis.size, STEP) if axis is self._inner else axis.size

    def _kept_at(self, node: Node, place: Place) -> Pointer:
        step: Int = 0
        for axis in self._line:
            step = step * self._steps(axis) + place.counters[axis]
        return self._buffers[node] + 2 * step
