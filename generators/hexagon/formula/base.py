"""The generator of an operator that is a formula."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import ClassVar

from kernwright import operators
from kernwright.generators.common.formula.graph import REDUCTIONS, Node
from kernwright.generators.common.formula.translation import graph_of
from kernwright.generators.common.index import ceil_div
from kernwright.generators.generator import DtypeRow
from kernwright.generators.hexagon.base import HexagonGenerator, float_rows
from kernwright.generators.hexagon.builder import Kernel, Pointer, vectors
from kernwright.generators.hexagon.builder.definitions import fixed_names
from kernwright.generators.hexagon.formula.grid import STEP, Axis, merged_axes, shapes_of
from kernwright.generators.hexagon.formula.kernel import FormulaKernel
from kernwright.generators.hexagon.formula.lowering import packets
from kernwright.generators.hexagon.movement.patterns import stored_axes
from kernwright.generators.hexagon.movement.reordering import Reordering
from kernwright.operators.spec.dtypes import FLOATS
from kernwright.operators.spec.entry import Entry, Refusal, Shape, Tensor
from kernwright.operators.spec.formula_operator import FormulaOperator
from kernwright.targets.hexagon_timing import TIMING

_RESERVED = re.compile(r"part$|(?:Q\d|HVX|sf|compute)_")
"""Besides the helpers' names, these belong to the calling convention, the intrinsics and the generated functions."""
_ROW_PACKETS, _REDUCTION_PACKETS = 15, 20
"""Estimates for a row's unaligned ends, and for combining its lanes."""


@dataclass(frozen=True)
class FormulaMethod:
    lanes: str
    """The lanes run along the `innermost` axis, or along the longest, once it is `transposed`."""


class FormulaGenerator(HexagonGenerator[FormulaMethod]):
    operand_dtypes: ClassVar[Sequence[str]] = FLOATS
    result_dtypes: ClassVar[Sequence[str]] = FLOATS

    def __init__(self, entry: Entry, root: Node, tensors: Sequence[Tensor], reduced: Sequence[int]) -> None:
        """`tensors` are the operands and the result, in the shapes in which they broadcast."""
        super().__init__(entry)
        self.root, self._tensors, self._reduced = root, tensors, reduced
        self.updates: Mapping[str, Node] = {}
        """The new value of each operand that is changed in place. The result needs these values too."""

    @classmethod
    def dtypes(cls, target: str) -> Sequence[DtypeRow]:
        operands, results = cls.operand_dtypes, cls.result_dtypes
        row = {"*": operands} if operands == results else {"*": operands, "out": results}
        return float_rows(target, row)

    def least_packets(self) -> int:
        return max(sum(vectors(tensor.nbytes) for tensor in self.entry.operands), vectors(self.entry.out.nbytes))

    def plans(self) -> Sequence[FormulaMethod]:
        refuse_reserved_names(self.entry.operands)
        costs = {"innermost": self._packets(self._axes) / self.cores}
        if self._axes[-1].size < STEP and self._longest is not self._axes[-1] and not self.updates:
            moves = sum(it.packets for it in map(self._transposition, self._tensors) if it)
            costs["transposed"] = self._packets(self._transposed) + moves
        return [FormulaMethod(lanes) for lanes in sorted(costs, key=costs.__getitem__)]

    def cycles(self) -> float:
        reading = TIMING.cycles(sum(it.nbytes for it in self.entry.operands), TIMING.read_rate(self.cores, True))
        return TIMING.latency + reading + TIMING.vector_interval * self._packets(self._axes) / self.cores

    def write(self, kernel: Kernel, plan: FormulaMethod) -> None:
        out, axes, pointers = self._tensors[-1], self._axes, dict[str, Pointer]()
        for tensor in self._tensors:
            pointers[tensor.name] = _moved(kernel, self._into_order(tensor), kernel.arguments[tensor.name], tensor.name)
        back = self._transposition(out) if plan.lanes == "transposed" else None
        if plan.lanes == "transposed":
            kernel.notes.append(f"Rows of {axes[-1].size} would leave lanes idle, so the tensors are transposed.")
            axes = self._transposed
            for it in self._tensors[:-1]:
                pointers[it.name] = _moved(kernel, self._transposition(it), pointers[it.name], f"{it.name}_rows")
        if back:
            pointers["out"] = kernel.allocate("out_transposed", out.size, pointers["out"].element)
        cores = 1 if kernel.bytes_in("workspace") else self.cores
        results = {**self.updates, "out": self.root}
        FormulaKernel(kernel, results, axes, pointers, {it.name: it.dtype for it in self._tensors}, cores).write()
        if back:
            back.write(kernel, "compute_out", kernel.bytes_of("out"), pointers["out"].cast("uint8_t"))

    @cached_property
    def _order(self) -> Sequence[int]:
        """The work is done in the order in which the result is stored."""
        out = self._tensors[-1]
        return stored_axes(out) if out.layout == "native" else range(len(self._padded(out)))

    @cached_property
    def _axes(self) -> list[Axis]:
        shapes = {it.name: tuple(self._padded(it)[axis] for axis in self._order) for it in self._tensors}
        return merged_axes(shapes, self._reduced)

    @cached_property
    def _longest(self) -> Axis:
        return max(reversed(self._axes), key=lambda axis: axis.size)

    @cached_property
    def _rotation(self) -> list[int]:
        """The order of the axes in which the longest comes last."""
        return sorted(range(len(self._axes)), key=lambda at: self._axes[at] is self._longest)

    @cached_property
    def _transposed(self) -> list[Axis]:
        axes = [self._axes[at] for at in self._rotation]
        return merged_axes(shapes_of(axes), [at for at, axis in enumerate(axes, -len(axes)) if axis.is_reduced])

    def _packets(self, axes: Sequence[Axis]) -> int:
        nodes, (*outer, inner) = self.root.needed(), axes
        ends = _ROW_PACKETS + _REDUCTION_PACKETS * inner.is_reduced * sum(node.op in REDUCTIONS for node in nodes)
        return prod(axis.size for axis in outer) * (ceil_div(inner.size, STEP // 2) * sum(map(packets, nodes)) + ends)

    def _padded(self, tensor: Tensor) -> Shape:
        return (1,) * (max(len(it.shape) for it in self._tensors) - len(tensor.shape)) + tensor.shape

    def _into_order(self, tensor: Tensor) -> Reordering | None:
        added = len(self._order) - len(tensor.shape)
        stored = [*range(added), *(added + axis for axis in stored_axes(tensor))]
        return _reordering(tensor.name, self._padded(tensor), stored, self._order, tensor.itemsize)

    def _transposition(self, tensor: Tensor) -> Reordering | None:
        """Return the move of an operand into the transposed order, or that of the result out of it."""
        orders = [range(len(self._axes)), self._rotation][:: -1 if tensor.name == "out" else 1]
        return _reordering(
            f"{tensor.name}_rows", shapes_of(self._axes)[tensor.name], orders[0], orders[1], tensor.itemsize
        )


def refuse_reserved_names(operands: Sequence[Tensor], taken: Collection[str] = ()) -> None:
    for name in (tensor.name for tensor in operands):
        if name in fixed_names() or name in taken or _RESERVED.match(name):
            raise Refusal(("shapes", name), f"Hexagon's kernels have their own use for the name {name}; rename it")


def _reordering(name: str, shape: Shape, given: Sequence[int], wanted: Sequence[int], size: int) -> Reordering | None:
    """Return the move between two orders of a tensor's axes, or None if they hold it alike."""
    if [axis for axis in given if shape[axis] > 1] == [axis for axis in wanted if shape[axis] > 1]:
        return None
    return Reordering.of(f"compute_{name}", [shape[axis] for axis in given], list(map(given.index, wanted)), size)


def _moved(kernel: Kernel, reordering: Reordering | None, source: Pointer, name: str) -> Pointer:
    if reordering is None:
        return source
    element = source.element.removeprefix("const ")
    buffer = kernel.allocate(f"{name}_transposed", reordering.nbytes // source.itemsize, element)
    reordering.write(kernel, f"compute_{name}", buffer.cast("uint8_t"), source.cast("uint8_t"))
    return buffer


class SpeltFormulaGenerator(FormulaGenerator):
    """The generator of an operator that says in the expression language what it means."""

    def __init__(self, entry: Entry) -> None:
        operator = operators.named(entry.op)
        assert isinstance(operator, FormulaOperator)
        formula = operator.meaning(entry)
        super().__init__(entry, graph_of(formula, adds_exactly=False), formula.tensors, formula.axes)
