"""A product with few columns, such as a matrix times a vector. Its lanes run along K, and not across columns."""

from itertools import chain

from kernwright.generators.common.index import ceil_div
from kernwright.generators.hexagon import isa
from kernwright.generators.hexagon.builder import VECTOR, Function, Kernel, Pointer, Value, minimum
from kernwright.generators.hexagon.builder.function import AS_WRITTEN, NO_UNROLL, UNROLL
from kernwright.generators.hexagon.gemm.problem import GemmProblem
from kernwright.generators.hexagon.gemm.zero_points import reduce_lanes
from kernwright.generators.hexagon.helpers import load
from kernwright.targets.hexagon import VECTOR_BYTES
from kernwright.targets.layouts.hexagon import LANES, WORD_BYTES

_UNROLLED_PRODUCTS = 64


def gather_columns(kernel: Kernel, problem: GemmProblem, strip: Pointer) -> Pointer:
    """Copy each column of a strip into vectors of its own, and return the copy."""
    columns, length = problem.weights.columns, problem.weights.extents[2]
    gathered = kernel.allocate("gathered", columns * problem.column_vectors, VECTOR)
    kernel.notes.append("With so few columns, lanes run along each sum and are added up at its end.")
    purpose = f"Puts each column of a strip in vectors of its own: {length} weights, and then zeros."
    with kernel.subroutine("gather_columns", purpose) as f:
        to, strip = f.take_output("to", gathered), f.take_input("strip", strip, restrict=True)
        with f.loop("column", columns, pragma=AS_WRITTEN) as column:
            w = f.point("w", strip)
            with f.count_down("left", length, VECTOR_BYTES) as left:
                nbytes = f.let("bytes", minimum(left, VECTOR_BYTES))
                words, x = f.let("words", ceil_div(nbytes, WORD_BYTES)), f.variable("x", isa.vzero())
                with f.loop("i", words, pragma=NO_UNROLL):
                    word = isa.vror(w.next, column * WORD_BYTES) if columns > 1 else w.next
                    f.assign(x, isa.valign_immediate(word, x, WORD_BYTES))
                if problem.restores_signs:
                    f.assign(x, isa.flip_signs(x))
                at_front = isa.vror(x, VECTOR_BYTES - words * WORD_BYTES)
                f.assign(to.next, isa.vand_predicate(isa.vsetq2(nbytes), at_front))
    return gathered


def multiply_rows(f: Function, problem: GemmProblem, rows: int, a: Pointer, w: Pointer) -> list[Value]:
    """Multiply rows by the gathered columns, and return each row's sums in the first lanes of a vector."""
    layout, columns = problem.weights, range(problem.weights.columns)
    dtype = layout.dtype if problem.restores_signs else layout.stored_dtype
    a = a.strided(problem.row_pitch * (rows > 1))
    whole, ragged = divmod(layout.extents[2], VECTOR_BYTES)
    sums = [[f.variable(f"s{row}_{column}", isa.vzero()) for column in columns] for row in range(rows)]
    *inputs, b = f.variables(VECTOR, [*(f"a{row}" for row in range(rows)), "b"])

    def add(nbytes: int, overlap: int = 0) -> None:
        for row, x in enumerate(inputs):
            f.assign(x, load(a + row * problem.row_pitch - overlap, nbytes + overlap))
        for column in columns:
            weights = w[column * problem.column_vectors]
            f.assign(b, isa.vlalign(weights, isa.vzero(), overlap) if overlap else weights)
            for cells, x in zip(sums, inputs, strict=True):
                f.assign(cells[column], isa.vrmpy_acc(cells[column], (problem.input_dtype, x), (dtype, b)))

    if whole:
        unrolled = a.is_aligned and whole * rows * len(columns) <= _UNROLLED_PRODUCTS
        with f.repeat("k", whole, UNROLL if unrolled else NO_UNROLL):
            add(VECTOR_BYTES)
            f.advance((a, VECTOR_BYTES), (w, 1))
    if ragged:
        f.comment("The rest of each row follows. The other bytes of its vector meet weights of 0.")
        add(ragged, VECTOR_BYTES - ragged if whole and not a.is_aligned else 0)
    total = reduce_lanes(f, list(chain(*sums)), LANES)
    return [isa.vror(total, row * len(columns) * WORD_BYTES) if row else total for row in range(rows)]
