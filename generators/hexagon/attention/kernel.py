"""Writes the loop over tiles. A tile is a few rows, each one query of one head, that share their keys and values.

Keys and values are packed into strips when a tile first needs them, so the cost follows the keys that are seen.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from kernwright.generators.common.index import Int, bounded, ceil_div, either, equal, round_up, unravel, variable
from kernwright.generators.hexagon import helpers, positions, qfloat
from kernwright.generators.hexagon.attention.softmax import RowSoftmax
from kernwright.generators.hexagon.builder import VECTOR, Function, Kernel, Pointer, Split, minimum
from kernwright.generators.hexagon.builder.function import NO_UNROLL
from kernwright.generators.hexagon.builder.values import maximum
from kernwright.generators.hexagon.float_gemm import packing
from kernwright.generators.hexagon.float_gemm.floats import accumulate, sides_of, unrolling
from kernwright.generators.hexagon.float_gemm.microkernel import store_sums, zeroed_sums
from kernwright.generators.hexagon.formula.elements import IN_ORDER, each_step
from kernwright.generators.hexagon.prefetching import fetch_rows_now
from kernwright.operators.attention import Heads, Problem
from kernwright.operators.spec.entry import Entry
from kernwright.targets.hexagon import VECTOR_BYTES
from kernwright.targets.layouts.hexagon import LANES
from kernwright.targets.layouts.hexagon_floats import STRIP

_FETCHED_KEYS = 4 * STRIP


class _Tile(NamedTuple):
    batch: Int
    kv_head: Int
    first_row: Int
    rows: Int
    length: Int
    """How many of the batch's keys count."""


class AttentionKernel:
    def __init__(self, kernel: Kernel, entry: Entry, tile_rows: int) -> None:
        self._k, self._entry, self._height = kernel, entry, tile_rows
        self._problem = it = Problem.of(entry)
        element, size = kernel.arguments["q"].element.removeprefix("const "), entry["q"].itemsize
        self._padded_keys, self._query_pitch = round_up(it.keys, STRIP), round_up(it.size, STRIP)
        self._key_strip, self._value_row = packing.strip_vectors(it.size, size), size // 2
        self._queries = kernel.allocate("queries", tile_rows * self._query_pitch, element)
        self._keys = kernel.allocate("keys", self._padded_keys // STRIP * self._key_strip, VECTOR)
        self._values = kernel.allocate("values", ceil_div(it.value_size, STRIP) * it.keys * self._value_row, VECTOR)
        self._scores = kernel.allocate("scores", tile_rows * self._padded_keys, "float")
        self._weights = kernel.allocate("weights", tile_rows * self._padded_keys, element)
        self._inverses = kernel.allocate("inverses", tile_rows, VECTOR)
        self._sums = kernel.allocate("sums", tile_rows * STRIP, "float")

    def write(self, cores: int) -> None:
        k, it, attrs = self._k, self._problem, self._entry.attrs
        rows = it.queries * it.group
        counts = it.batch, it.kv_heads, ceil_div(rows, self._height)
        span = k.share(Split.among(cores, counts[0] * counts[1] * counts[2]), "tile")
        packed = k.mutable_integer("packed", 0)
        with k.loop("tile", span.end, span.first, pragma=NO_UNROLL) as number:
            batch, kv_head, place = map(k.let, ("batch", "kv_head", "place"), unravel(number, counts))
            first_row, length = k.let("first_row", place * self._height), self._length(batch)
            height = minimum(bounded(rows - first_row, 1), self._height) if rows % self._height else self._height
            tile = _Tile(batch, kv_head, first_row, k.let("rows", height), length)
            first = maximum(self._seen(tile, 0)[0], 0) & -STRIP if attrs["window"] else 0
            first = k.let("first_key", bounded(first, 0))
            end = k.let("end_key", maximum(self._seen(tile, tile.rows - 1)[1], 0))
            with k.when(either(equal(number, span.first), equal(place, 0))):
                k.assign(packed, first)
            self._pack(tile, packed, end)
            self._score(tile, first, end)
            self._weigh(tile, first, end)
            each_step(k, "column", it.value_size, partial(self._mix, tile, first, end, self._mixing()))

    def _length(self, batch: Int) -> Int:
        if "lengths" not in self._entry:
            return self._problem.keys
        return positions.clamped(self._k, "length", self._k.arguments["lengths"][batch], self._problem.keys)

    def _seen(self, tile: _Tile, row: Int) -> tuple[Int, Int]:
        """Return the first key that a row sees, and the end. Either may be negative."""
        it, attrs = self._problem, self._entry.attrs
        before = tile.length - it.queries if "lengths" in self._entry else attrs["past"]
        after = before + bounded((tile.first_row + row) // it.group, 0, it.queries - 1) + 1
        return after - attrs["window"], minimum(after, tile.length) if attrs["causal"] else tile.length

    def _row_of(self, heads: Heads, tile: _Tile, row: Int) -> Pointer:
        query, member = unravel(tile.first_row + row, (self._problem.queries, self._problem.group))
        return self._address(heads, tile.batch, tile.kv_head * self._problem.group + member, query)

    def _address(self, heads: Heads, batch: Int, head: Int, row: Int) -> Pointer:
        return self._k.arguments[heads.name] + (heads.start + batch * heads.batch + head * heads.head + row * heads.row)

    def _pack(self, tile: _Tile, packed: Int, end: Int) -> None:
        """Pack the strips from `packed` on that hold keys before `end`."""
        k, it = self._k, self._problem
        key = variable(str(packed), 0, self._padded_keys, STRIP)
        keys, values = (self._address(heads, tile.batch, tile.kv_head, key) for heads in (it.k, it.v))
        with k.loop_while(packed < end, (packed, STRIP), pragma=NO_UNROLL):
            with k.when(equal(key % _FETCHED_KEYS, 0)):
                ahead = minimum(bounded(tile.length - key, 1), _FETCHED_KEYS)
                for start, size, heads in ((keys, it.size, it.k), (values, it.value_size, it.v)):
                    fetch_rows_now(k, start, size * start.itemsize, ahead, heads.row * start.itemsize)
            count = k.let("count", minimum(bounded(tile.length - key, 1), STRIP))
            strip = self._keys + key // STRIP * self._key_strip
            packing.from_columns(k, "pack_keys", strip, keys, it.k.row, it.size, count)

            def pack_values(column: Int, width: int) -> None:
                to = self._values + (column // STRIP * it.keys + key) * self._value_row
                packing.from_rows(k, "pack_values", to, values + column, it.v.row, count, width)

            each_step(k, "column", it.value_size, pack_values)

    def _score(self, tile: _Tile, first: Int, end: Int) -> None:
        k, it = self._k, self._problem
        with self._each_row(tile) as row:
            source = self._row_of(it.q, tile, row)
            k.do(helpers.copy_bytes(self._queries + row * self._query_pitch, source, it.size * source.itemsize))
        purpose = "Multiplies a tile's queries by a strip of keys."
        multiply = self._product("multiply_keys", purpose, self._query_pitch, self._padded_keys, it.keys)
        with k.loop("key", end, first, STRIP, pragma=NO_UNROLL) as key:
            k.do(multiply(self._scores + key, self._queries, self._keys + key // STRIP * self._key_strip, it.size))

    def _weigh(self, tile: _Tile, first: Int, end: Int) -> None:
        it = self._problem
        with self._each_row(tile) as row:
            rows = self._scores + row * self._padded_keys, self._weights + row * self._padded_keys
            mask = self._row_of(it.mask, tile, row) if it.mask else None
            softmax = RowSoftmax(self._entry, it.keys, *rows, mask).function
            self._k.assign(
                self._inverses[row], softmax(*rows, *filter(None, [mask]), first, end, *self._seen(tile, row))
            )

    def _mixing(self) -> Function:
        purpose = "Multiplies a tile's weights by a strip of values."
        return self._product("multiply_values", purpose, self._padded_keys, STRIP, self._problem.value_size)

    def _mix(self, tile: _Tile, first: Int, end: Int, multiply: Function, column: Int, width: int) -> None:
        k, it = self._k, self._problem
        values = self._values + (column // STRIP * it.keys + first) * self._value_row
        k.do(multiply(self._sums, self._weights + first, values, end - first))
        with self._each_row(tile) as row:
            sums = (helpers.load(self._sums + row * STRIP + at) for at in range(0, width, LANES))
            results, to = (
                [qfloat.qf_product(total, self._inverses[row]) for total in sums],
                self._row_of(it.out, tile, row),
            )
            IN_ORDER.store_qfloat(k, to + column, results, self._entry.out.dtype, width)

    def _product(self, name: str, purpose: str, pitch: int, sums_pitch: int, columns: int) -> Function:
        f = Function(name, purpose, noinline=True)
        to, a = f.pointer("sums", "float", True, VECTOR_BYTES), f.pointer("a", self._queries.readonly.element)
        strip, terms = f.pointer("strip", f"const {VECTOR}", align=VECTOR_BYTES), f.integer("terms", -(2**30))
        sums = zeroed_sums(f, self._height, sides_of(columns))
        with f.when(terms > 0), f.repeat("left", terms, unrolling(sums)):
            accumulate(f, sums, a, pitch, 1, strip)
        store_sums(f, to, sums_pitch, sums)
        return f

    @contextmanager
    def _each_row(self, tile: _Tile) -> Iterator[Int]:
        with self._k.loop("row", tile.rows, pragma=NO_UNROLL) as row:
            yield row
