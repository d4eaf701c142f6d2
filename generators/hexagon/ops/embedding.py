"""embedding: scalar loads gather a token's column from its strip, and vectors turn that into floats."""

from collections.abc import Sequence
from functools import cached_property, partial

from kernwright.generators.common.index import Int, ceil_div, round_up
from kernwright.generators.hexagon import helpers, isa, positions, qfloat
from kernwright.generators.hexagon.base import FloatGenerator, OnlyPlan
from kernwright.generators.hexagon.builder import Kernel, Pointer, Split, Value, vectors
from kernwright.generators.hexagon.builder.function import NO_UNROLL
from kernwright.generators.hexagon.builder.values import binary, hexadecimal
from kernwright.generators.hexagon.float_gemm.groups import layouts_of
from kernwright.generators.hexagon.formula import functions
from kernwright.generators.hexagon.formula.elements import IN_ORDER, each_step
from kernwright.generators.hexagon.formula.grid import STEP
from kernwright.generators.hexagon.prefetching import fetch_now
from kernwright.operators.spec.block_weights import DTYPES
from kernwright.operators.spec.dtypes import FLOATS
from kernwright.operators.spec.entry import Tensor
from kernwright.targets.hexagon import VECTOR_BYTES
from kernwright.targets.layouts.base import Layout
from kernwright.targets.layouts.hexagon import LANES, WORD_BYTES
from kernwright.targets.layouts.hexagon_floats import STRIP, FloatStrips, GroupStrips

_PACKED = ("float16", "float32")


class Embedding(FloatGenerator[OnlyPlan]):
    dtype_rows = ({"table": (*_PACKED, *DTYPES), "ids": ("int32",), "count": ("int32",), "out": FLOATS, "*": _PACKED},)

    @cached_property
    def _layouts(self) -> dict[str, FloatStrips | GroupStrips]:
        return layouts_of(self.entry, "table", self.entry.attrs["trans_table"])

    def native_layout(self, tensor: Tensor) -> Layout:
        return self._layouts[tensor.name]

    def alignment_of(self, tensor: Tensor) -> int:
        """The ids are read one by one, so a decoder may start anywhere among its tokens."""
        return tensor.itemsize if tensor.name == "ids" else VECTOR_BYTES

    def least_packets(self) -> int:
        return vectors(self.entry.out.nbytes)

    def plans(self) -> Sequence[OnlyPlan]:
        return [OnlyPlan()]

    def write(self, kernel: Kernel, plan: OnlyPlan) -> None:
        (tokens, k), table = self.entry.out.shape, self._layouts["table"]
        kernel.notes.append(f"A token's column is gathered from its strip of {table.strip_bytes:,} B by scalar loads.")
        span = kernel.share(Split.among(self.cores, tokens), "token")
        count: Int = tokens
        if "count" in self.entry:
            count = positions.clamped(kernel, "taken", kernel.arguments["count"][0], tokens)
        with kernel.loop("token", span.end, span.first, pragma=NO_UNROLL) as token:
            row = kernel.arguments["out"] + token * k
            with kernel.when(token < count):
                column = positions.clamped(kernel, "id", kernel.arguments["ids"][token], table.columns - 1, wraps=True)
                columns = {name: self._gathered(kernel, name, column) for name in self._layouts}
                each_step(kernel, "k", k, partial(self._convert, kernel, row, columns))
            with kernel.otherwise(token < count):
                zeros = [isa.vzero()] * 2
                each_step(
                    kernel,
                    "k",
                    k,
                    lambda at, n: IN_ORDER.store(kernel, row + at, zeros, self.entry.out.dtype, n, True),
                )

    def _gathered(self, k: Kernel, name: str, column: Int) -> Pointer:
        """Copy a column to the workspace. Integers stay unsigned, and each takes a byte."""
        layout = self._layouts[name]
        strip = k.bytes_of(name) + column // STRIP * layout.strip_bytes
        fetch_now(k, strip, layout.strip_bytes)
        side, is_int4 = column // LANES % 2, layout.dtype == "int4"
        size = WORD_BYTES if isinstance(layout, GroupStrips) else layout.itemsize
        pitch = VECTOR_BYTES * (1 if is_int4 or size == 2 else 2)
        within = column % LANES * WORD_BYTES + side * (0 if is_int4 else 2 if size == 2 else VECTOR_BYTES)
        source, count = k.point(f"{name}_column", helpers.as_scalars(strip + within, size)), layout.strip_bytes // pitch
        to = k.allocate(f"{name}_gathered", round_up(count + 1, STEP) * size)
        with k.loop("i", count, pragma=NO_UNROLL) as i:
            bits = source[i * (pitch // size)]
            nibbles = binary(binary(bits, ">>", side * 4), "&", hexadecimal(0x0F0F0F0F))
            k.assign(helpers.as_scalars(to, size)[i], nibbles if is_int4 else bits)
        return to if isinstance(layout, GroupStrips) else helpers.as_scalars(to, size)

    def _convert(self, k: Kernel, row: Pointer, columns: dict[str, Pointer], at: Int, count: int) -> None:
        table, dtype = self._layouts["table"], self.entry.out.dtype
        if not isinstance(table, GroupStrips):
            values = IN_ORDER.load(k, "values", columns["table"] + at, table.dtype, count)
            IN_ORDER.store(k, row + at, values, dtype, count, is_exact=True)
            return

        def of_groups(name: str, half: int) -> Value:
            first = columns[name] + (at + half * LANES) // table.group
            splats = [IN_ORDER.splat(first + i, self.entry[name].dtype) for i in range(ceil_div(LANES, table.group))]
            return isa.vmux(isa.vsetq(WORD_BYTES * table.group), *splats) if splats[1:] else splats[0]

        middle, products = isa.vsplat_w(8 if table.dtype == "int4" else 128), []
        for half, stored in enumerate(IN_ORDER.load(k, "stored", columns["table"] + at, "uint8", count)):
            value = k.constant(
                f"value{half}", functions.to_float(k.constant(f"whole{half}", isa.vsub_w(stored, middle)))
            )
            if "table_zero_points" in columns:
                value = qfloat.sub(value, of_groups("table_zero_points", half))
            products.append(k.constant(f"scaled{half}", qfloat.qf_product(value, of_groups("table_scales", half))))
        IN_ORDER.store_qfloat(k, row + at, products, dtype, count)


GENERATOR = Embedding
