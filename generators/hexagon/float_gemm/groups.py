"""The microkernel for int4 and int8 weights. A row is rounded to int8 in groups, whose sums are exact in `vrmpy`.

A group's sum, shifted up and given an exponent, is a qfloat as it stands. So it needs no conversion, on any chip.
"""

from collections.abc import Mapping, Sequence

from kernwright.generators.common.index import Int, ceil_div, high, round_up
from kernwright.generators.hexagon import helpers, isa, qfloat
from kernwright.generators.hexagon.builder import VECTOR, Function, Kernel, Pointer, Value
from kernwright.generators.hexagon.builder.function import NO_UNROLL
from kernwright.generators.hexagon.builder.values import INT, binary, hexadecimal
from kernwright.generators.hexagon.float_gemm.microkernel import KLoop, Microkernel, zeroed_sums
from kernwright.generators.hexagon.formula.elements import each_step
from kernwright.operators.spec import block_weights
from kernwright.operators.spec.entry import Entry
from kernwright.targets.hexagon import VECTOR_BYTES
from kernwright.targets.layouts.hexagon import WORD_BYTES
from kernwright.targets.layouts.hexagon_floats import FloatStrips, GroupStrips

_AT_ONCE = 128
"""The values that `sf_quantise` takes."""
_SHIFTS = {"int4": 16, "int8": 12}
"""These bring the largest sum of a group to the top of a word."""
_QUANTISING_PACKETS = 60
_INT4_REMARK = "The low nibbles give the left side's sum, and whole bytes give that plus 16 times the right side's."
_VRMPY = isa.dot_product("uint8", "int8", by_scalar=True).instruction


def layouts_of(entry: Entry, weights: str, transposed: bool) -> dict[str, FloatStrips | GroupStrips]:
    """Return the layouts of a float product's weights, and of any scales and zero points that they have."""
    matrix, companions = entry[weights], block_weights.companions(entry, weights)
    k, n = (*matrix.shape, 1)[:2] if len(matrix.shape) == 1 else matrix.shape[-2:][:: -1 if transposed else 1]
    form = transposed, entry.attrs.get("gated", False)
    if not companions:
        return {weights: FloatStrips(matrix.shape, matrix.dtype, k, n, *form)}
    groups = block_weights.Groups(k, entry.attrs["block_size"])
    scales = {it.name: FloatStrips(it.shape, it.dtype, groups.blocks, n, *form, groups.copies) for it in companions}
    return {weights: GroupStrips(matrix.shape, matrix.dtype, k, n, *form, groups.size), **scales}


class GroupMicrokernel(Microkernel):
    def __init__(self, layouts: Mapping[str, FloatStrips | GroupStrips], pitch: int, step: int) -> None:
        """The rows of `a` lie `pitch` elements apart, and their elements `step`."""
        values = layouts["b"]
        assert isinstance(values, GroupStrips)
        self.layouts, self._values, self._pitch, self._step = layouts, values, pitch, step
        self._is_int4, self._is_half = values.dtype == "int4", layouts["b_scales"].itemsize == 2
        self.trips, self.most_rows = values.groups, 4 - ("b_zero_points" in layouts)
        self.row_pitch = self.row_bytes = 2 * round_up(values.rows, _AT_ONCE)
        self.preparing_packets = ceil_div(values.rows, _AT_ONCE) * _QUANTISING_PACKETS + values.rows * (step > 1)
        self.description = (
            f"Rows are rounded to int8 in groups of {values.group}, each followed by its step and its sum."
        )

    def packets(self, rows: int) -> float:
        words = self._values.group // WORD_BYTES
        return self.trips * max(rows * (words + 6), words * (2 - self._is_int4) + 2)

    def prepare(self, kernel: Kernel, a: Pointer, rows: Int) -> Pointer:
        rounded, k = kernel.allocate("rounded", high(rows) * self.row_pitch), self._values.rows
        with kernel.loop("row", rows, pragma=NO_UNROLL) as row:
            source = a + row * self._pitch
            if self._step > 1:
                line, size = kernel.allocate("line", k, a.element.removeprefix("const ")), a.itemsize
                with kernel.loop("k", k, pragma=NO_UNROLL) as at:
                    kernel.assign(helpers.as_scalars(line, size)[at], helpers.as_scalars(source, size)[at * self._step])
                source = line
            name = kernel.fresh_name("quantise_row", everywhere=True)
            with kernel.subroutine(name, "Rounds a row to int8, as the tiles read it.") as f:
                to, x = f.take_output("to", (rounded + row * self.row_pitch).cast(VECTOR)), f.take_input("x", source)
                each_step(
                    f, "k", k, lambda at, count: self._quantise(f, to + at // _AT_ONCE * 2, x + at, count), _AT_ONCE
                )
        return rounded

    def _quantise(self, f: Function, to: Pointer, x: Pointer, count: int) -> None:
        loaded = []
        for at in range(0, _AT_ONCE, VECTOR_BYTES // x.itemsize):
            nbytes = (count - at) * x.itemsize
            vector = helpers.load(x + at, min(nbytes, VECTOR_BYTES)) if nbytes > 0 else isa.vzero()
            loaded.append(isa.vand_predicate(isa.vsetq(nbytes), vector) if 0 < nbytes < VECTOR_BYTES else vector)
        dealt = (isa.vdeal(second, first, -4) for first, second in zip(loaded[::2], loaded[1::2], strict=True))
        first, second = map(f.constant, ("first", "second"), map(qfloat.widen, loaded) if x.itemsize == 2 else dealt)
        form = {"group": self._values.group, "weight_bits": 4 if self._is_int4 else 8}
        form |= {"shift": _SHIFTS[self._values.dtype], "is_half": int(self._is_half)}
        groups = f.constant(
            "groups", qfloat.quantise(first, second, *(Value(f"/*{k}*/ {v}", INT) for k, v in form.items()))
        )
        f.assign(to[0], isa.lo(groups))
        f.assign(to[1], isa.hi(groups))

    def multiply(
        self, f: Function, rows: int, a: Pointer, strip: Mapping[str, Pointer], along_k: KLoop
    ) -> list[list[Value]]:
        sums, group, sides = zeroed_sums(f, rows), self._values.group, 1 if self._is_half else 2
        with along_k(NO_UNROLL):
            f.comment(_INT4_REMARK if self._is_int4 else "The exact sums of a group, for the left side and the right.")
            exact = self._exact_sums(f, rows, helpers.as_scalars(a, 8), strip["b"])
            f.comment(
                "Shifted and added to its start, a sum is a qfloat. The scales and the rest of the step multiply it."
            )
            scales = [f.constant(f"scales{side}", strip["b_scales"][side]) for side in range(sides)]
            offsets: Sequence[Value] = ()
            if zeros := strip.get("b_zero_points"):
                offsets = self._products(f, "offsets", scales, [zeros[side] for side in range(sides)])
            for row, totals in enumerate(sums):
                words = helpers.as_scalars(a + (row * self.row_pitch + group), WORD_BYTES)
                start, rest = (
                    f.constant(f"{it}{row}", isa.vsplat_w(words[at])) for at, it in enumerate(("start", "rest"))
                )
                steps = self._products(f, f"steps{row}", scales, [rest] * sides)
                for side, total in enumerate(totals):
                    term = qfloat.qf_mul(isa.vasl_acc_w(start, *exact[row][side]), steps[side])
                    f.assign(total, qfloat.qf_add(total, term))
                for total, offset in zip(totals, offsets, strict=False):
                    f.assign(total, qfloat.qf_add(total, qfloat.qf_mul(offset, isa.vsplat_w(words[2]))))
            vectors = group // WORD_BYTES * (2 - self._is_int4)
            f.advance((a, 2 * group), *((it, vectors if name == "b" else sides) for name, it in strip.items()))
        return sums

    def _exact_sums(self, f: Function, rows: int, a: Pointer, w: Pointer) -> list[list[tuple[Value, int]]]:
        """Return each row's sums over a group, with the shift that each needs."""
        names = ("low", "both") if self._is_int4 else ("first", "second")
        sums, shift = list[list[Value]](), _SHIFTS[self._values.dtype]
        for word in range(self._values.group // WORD_BYTES):
            if word % 2 == 0:
                places = ((row * self.row_pitch + word * WORD_BYTES) // 8 for row in range(rows))
                pairs = [f.constant(f"a{row}_{word}", a[at]) for row, at in enumerate(places)]
            if self._is_int4:
                whole = f.constant(f"w{word}", w[word])
                vectors = [f.constant(f"nibbles{word}", isa.vand(whole, isa.vsplat_b(hexadecimal(15)))), whole]
            else:
                vectors = [f.constant(f"w{at}", w[at]) for at in (2 * word, 2 * word + 1)]
            for row, pair in enumerate(pairs):
                factor = binary(pair, ">>", 32) if word % 2 else pair
                if not word:
                    products = (isa.vrmpy_by_scalar(vector, factor) for vector in vectors)
                    sums.append([f.variable(f"{name}{row}", it) for name, it in zip(names, products, strict=True)])
                for total, vector in zip(sums[row], vectors if word else (), strict=False):
                    f.assign(total, _VRMPY(total, vector, factor))
        if self._is_int4:
            return [[(low, shift), (isa.vsub_w(both, low), shift - 4)] for low, both in sums]
        return [[(total, shift) for total in row] for row in sums]

    def _products(self, f: Function, name: str, scales: Sequence[Value], by: Sequence[Value]) -> Sequence[Value]:
        """Return the scales of each side, multiplied by floats of their own dtype, in qfloat."""
        if not self._is_half:
            return [f.constant(f"{name}_{side}", qfloat.qf_product(it, by[side])) for side, it in enumerate(scales)]
        pair = f.constant(name, qfloat.qf_product_of_halves(scales[0], by[0]))
        return isa.lo(pair), isa.hi(pair)
