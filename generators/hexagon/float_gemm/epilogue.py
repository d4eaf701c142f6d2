"""Turns float32 sums into results: the bias, the entry's formula and the activation, as one formula graph."""

from collections.abc import Mapping

from kernwright.generators.common.formula.graph import Graph, Node
from kernwright.generators.common.formula.translation import translated
from kernwright.generators.common.index import Int, broadcast_place, high, unravel
from kernwright.generators.hexagon.builder import Kernel, Pointer
from kernwright.generators.hexagon.builder.function import NO_UNROLL
from kernwright.generators.hexagon.formula.elements import IN_ORDER
from kernwright.generators.hexagon.formula.lowering import packets
from kernwright.generators.hexagon.formula.steps import Step, StepWriter
from kernwright.generators.hexagon.prefetching import fetch_rows_now
from kernwright.operators.matmul import Sizes
from kernwright.operators.spec.entry import Entry, Shape, Tensor
from kernwright.operators.spec.epilogue import further_operands, sum_names, tree_of
from kernwright.targets.layouts.hexagon_floats import STRIP


def graph_of(entry: Entry, sums: str = "float32") -> Node:
    """Return a product's float result, given its sums in the dtype `sums`."""
    graph, names = Graph(adds_exactly=False), sum_names(entry.attrs)
    inputs = {name: graph.input(name, sums).cast("float32") for name in names}
    if "bias" in entry:
        inputs[names[0]] += graph.input("bias", entry["bias"].dtype).cast("float32")
    if "scale" in entry:
        inputs[names[0]] *= graph.input("scale", "float32")
    inputs |= {it.name: graph.input(it.name, it.dtype) for it in further_operands(entry.tensors)}
    return translated(tree_of(entry), inputs)


def operands_of(entry: Entry) -> list[Tensor]:
    return [entry[name] for name in ("bias", "scale") if name in entry] + further_operands(entry.tensors)


def estimate(entry: Entry) -> int:
    """Return the packets for one row of a strip."""
    return 6 + 2 * sum(map(packets, graph_of(entry).needed()))


class Epilogue:
    def __init__(self, kernel: Kernel, entry: Entry) -> None:
        self._k, self._out, self._root = kernel, entry.out, graph_of(entry)
        self._shapes = {it.name: _as_matrices(entry, it.shape) for it in (*operands_of(entry), entry.out)}
        *self._rows, self._columns = self._shapes["out"]
        in_lanes = [*sum_names(entry.attrs), *(it for it, shape in self._shapes.items() if shape[-1] == self._columns)]
        self._writer = StepWriter(kernel, self._root, IN_ORDER, in_lanes, self._root.needed())

    def write(self, sums: Mapping[str, Pointer], first_row: Int, rows: Int, strip: Int) -> None:
        """Finish some rows of a strip. Rows are counted through all of the result's matrices."""
        whole, rest = divmod(self._columns, STRIP)
        with self._k.when(strip < whole):
            self._write(sums, first_row, rows, strip, STRIP)
        if rest:
            with self._k.otherwise(strip < whole):
                self._k.comment(f"The last {rest} of {self._columns:,} columns.")
                self._write(sums, first_row, rows, whole, rest)

    def _write(self, sums: Mapping[str, Pointer], first_row: Int, rows: Int, strip: Int, width: int) -> None:
        k = self._k
        for name, shape in self._shapes.items():
            if name != "out" and shape == self._shapes["out"] and high(rows) > 1:
                start = self._address(name, first_row, strip)
                fetch_rows_now(k, start, width * start.itemsize, rows, self._columns * start.itemsize)
        with k.loop("row", rows, pragma=NO_UNROLL) as row:

            def address(name: str) -> Pointer:
                return sums[name] + row * STRIP if name in sums else self._address(name, first_row + row, strip)

            self._writer.store("out", self._out.dtype, self._root, Step(address, width, {}))

    def _address(self, name: str, row: Int, strip: Int) -> Pointer:
        *rows, columns = self._shapes[name]
        if rows != self._rows:
            row = broadcast_place(unravel(row, self._rows), rows)
        return self._k.arguments[name] + row * columns + strip * STRIP * (columns > 1)


def _as_matrices(entry: Entry, shape: Shape) -> Shape:
    """Return a shape that broadcasts to the result as [*batch, m, n], with the axes that a vector factor takes away."""
    padded, batch = (1,) * (len(entry.out.shape) - len(shape)) + shape, len(Sizes.of(entry).batch)
    own = iter(padded[batch:])
    return (*padded[:batch], *(next(own) if len(entry[factor].shape) > 1 else 1 for factor in "ab"))
