"""Packs up to 64 columns of a plain matrix into a strip, as `FLOAT_STRIPS.v1` holds it. Spare columns get garbage."""

from kernwright.generators.common.index import Int, bounded, ceil_div, round_up
from kernwright.generators.hexagon import helpers, isa
from kernwright.generators.hexagon.builder import VECTOR, Function, Kernel, Pointer, minimum
from kernwright.generators.hexagon.builder.function import NO_UNROLL, UNROLL
from kernwright.generators.hexagon.formula.elements import each_step
from kernwright.targets.hexagon import VECTOR_BYTES
from kernwright.targets.layouts.hexagon import LANES

_RADIX = 8
"""A transposition takes so many vectors through three rounds of shuffles in registers."""


def strip_vectors(rows: int, itemsize: int) -> int:
    """Return the room that a strip needs, since a transposition writes whole runs of rows."""
    return round_up(rows, _RADIX) * itemsize // 2


def from_rows(kernel: Kernel, name: str, to: Pointer, source: Pointer, pitch: int, rows: Int, columns: Int) -> None:
    """The strip's rows lie `pitch` elements apart."""
    with kernel.subroutine(kernel.fresh_name(name, everywhere=True), "Copies rows into a strip.") as f:
        to, source, size = f.take_output("to", to), f.take_input("from", source), source.itemsize
        rows, columns = f.take_integer("rows", rows), f.take_integer("columns", columns)
        with f.loop("row", rows, pragma=NO_UNROLL) as row:
            start = source + row * pitch
            if size == 2:
                f.assign(to[row], isa.vshuff_h(helpers.load(start, 2 * columns)))
                return
            f.assign(to[2 * row], helpers.load(start, 4 * minimum(columns, LANES)))
            with f.when(columns > LANES):
                f.assign(to[2 * row + 1], helpers.load(start + LANES, 4 * bounded(columns - LANES, 1)))


def from_columns(kernel: Kernel, name: str, to: Pointer, source: Pointer, pitch: int, rows: int, columns: Int) -> None:
    """The strip's columns lie `pitch` elements apart, and each is `rows` elements in a run."""
    size, square = source.itemsize, VECTOR_BYTES // source.itemsize
    spare = kernel.allocate("half_transposed", square, VECTOR)
    with kernel.subroutine(kernel.fresh_name(name, everywhere=True), "Transposes rows into a strip's columns.") as f:
        to, source, spare = f.take_output("to", to), f.take_input("from", source), f.take_output("spare", spare)
        columns = f.take_integer("columns", columns)
        with f.loop("side", ceil_div(columns, square), pragma=NO_UNROLL) as side:

            def visit(row: Int, count: int) -> None:
                _transpose(f, to + (row * (size // 2) + side), source + row, spare, pitch, count, columns, side)

            each_step(f, "row", rows, visit, square)


def _transpose(
    f: Function, to: Pointer, source: Pointer, spare: Pointer, pitch: int, rows: int, columns: Int, side: Int
) -> None:
    """Transpose a vector of each column in two passes. The last column stands in for those that are missing."""
    size = source.itemsize
    runs = VECTOR_BYTES // size // _RADIX
    with f.loop("run", runs, pragma=NO_UNROLL) as run:
        vectors = f.array("v", _RADIX)
        first = f.let("first", run % 2 * LANES + run // 2 if size == 2 else side * LANES + run)
        with f.loop("i", _RADIX, pragma=UNROLL) as i:
            column = minimum(first + i * (LANES // _RADIX), columns - 1)
            f.assign(vectors[i], helpers.load(source + column * pitch, rows * size))
        f.do(helpers.zip_planes(vectors, _RADIX, size))
        with f.loop("i", _RADIX, pragma=UNROLL) as i:
            f.assign(spare[run * _RADIX + i], vectors[i])
    with f.loop("run", ceil_div(rows, runs), pragma=NO_UNROLL) as run:
        vectors = f.array("v", runs)
        with f.loop("i", runs, pragma=UNROLL) as i:
            f.assign(vectors[i], spare[run + i * _RADIX])
        f.do(helpers.zip_planes(vectors, runs, size))
        with f.loop("i", runs, pragma=UNROLL) as i:
            f.assign(to[(run * runs + i) * (size // 2)], vectors[i])
