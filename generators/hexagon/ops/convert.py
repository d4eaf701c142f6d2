"""convert: one pass over the elements. A change of layout transposes the narrower dtype, a band at a time."""

from collections.abc import Sequence
from functools import cached_property

from kernwright.generators.common.index import Int, ceil_div, equal, high, nonzero
from kernwright.generators.hexagon import helpers, isa
from kernwright.generators.hexagon.base import HexagonGenerator, OnlyPlan
from kernwright.generators.hexagon.builder import Function, Kernel, Pointer, Split, minimum, vectors
from kernwright.generators.hexagon.builder.function import UNROLL
from kernwright.generators.hexagon.builder.values import choose
from kernwright.generators.hexagon.conversions import BLOCK, convert_block
from kernwright.generators.hexagon.movement.transpose import Transpose
from kernwright.generators.hexagon.prefetching import in_pieces
from kernwright.operators.spec.dtypes import BYTES
from kernwright.operators.spec.entry import Tensor
from kernwright.targets.hexagon import VECTOR_BYTES

_FLOATS = ("float32", "float16")
_INTEGERS = (*BYTES, "bool", "int16", "int32")
_BAND_BYTES = 32 * 1024
"""The size that a band aims for in the workspace, so that it is still in the cache when it is read back."""
_LEAST_RUN = 8 * BLOCK
"""Shorter runs would spend much of their time filling the loop's pipeline."""


class Convert(HexagonGenerator[OnlyPlan]):
    dtype_rows = (
        {"x": _FLOATS, "out": (*BYTES, *_FLOATS)},
        {"x": _INTEGERS, "out": (*_FLOATS, "int32", "int64")},
        {"x": ("int64",), "out": ("int32",)},
    )

    def least_packets(self) -> int:
        return max(vectors(tensor.nbytes) for tensor in self.entry.tensors)

    def plans(self) -> Sequence[OnlyPlan]:
        return [OnlyPlan()]

    def write(self, kernel: Kernel, plan: OnlyPlan) -> None:
        x, out = self.entry.tensors
        kernel.notes.append(f"Integer instructions convert {BLOCK} elements at a time.")
        if x.layout != out.layout and Transpose.if_plain(x if x.layout == "plain" else out):
            self._convert_images(kernel)
            return
        part = kernel.share(Split.among(self.cores, out.size, BLOCK), "element")
        to, source = (kernel.bytes_of(end.name) + part.first * end.itemsize for end in (out, x))
        self._convert_run(kernel, "convert_run", to, source, part.size)

    @cached_property
    def _block(self) -> Function:
        return convert_block(self.entry)

    @property
    def _narrow(self) -> Tensor:
        """The tensor in whose dtype the layout changes."""
        return min(self.entry.tensors, key=lambda tensor: tensor.itemsize)

    @property
    def _matrix(self) -> tuple[int, int]:
        """The rows and the columns of one image of the narrow tensor. The wide one holds the transpose."""
        _, channels, height, width = self._narrow.shape
        return (height * width, channels) if self._narrow.layout == "native" else (channels, height * width)

    def _convert_images(self, kernel: Kernel) -> None:
        """A job is a band of the narrow tensor's rows. An image's last band also takes the rows that are left over."""
        (rows, columns), images = self._matrix, self._narrow.shape[0]
        cached = max(_LEAST_RUN, _BAND_BYTES // (columns * self._narrow.itemsize))
        parts = ceil_div(self.cores, images)
        band = max(BLOCK, rows // (parts * ceil_div(rows, parts * cached)) // BLOCK * BLOCK)
        band = band if 2 * band <= rows else rows
        bands, last = rows // band, band + rows % band
        staged = kernel.allocate("staged", last * columns * self._narrow.itemsize)
        jobs = kernel.share(Split.among(self.cores, images * bands), "band")
        with kernel.loop("job", jobs.end, jobs.first) as job:
            image, first = kernel.let("image", job // bands), kernel.let("row", job % bands * band)
            is_longer = last > band and equal(job % bands, bands - 1)
            if last > band:
                with kernel.when(is_longer):
                    self._convert_band(kernel, "last_band", staged, image, first, last)
            with kernel.otherwise(is_longer):
                self._convert_band(kernel, "band", staged, image, first, band)

    def _convert_band(self, kernel: Kernel, name: str, staged: Pointer, image: Int, first: Int, count: int) -> None:
        """`staged` holds the band in the narrow tensor's dtype and the wide tensor's order."""
        (rows, columns), narrow = self._matrix, self._narrow
        widens = narrow.name == "x"
        wide = self.entry.out if widens else self.entry["x"]
        band = kernel.bytes_of(narrow.name) + (image * rows + first) * columns * narrow.itemsize
        if widens:
            Transpose(f"transpose_{name}", 1, count, columns, narrow.itemsize).write(kernel, staged, band)
        runs, length = (1, rows * columns) if count == rows else (columns, count)
        with kernel.loop("run", runs) as run:
            near = staged + run * length * narrow.itemsize
            far = kernel.bytes_of(wide.name) + ((image * columns + run) * rows + first) * wide.itemsize
            self._convert_run(kernel, f"convert_{name}", *((far, near) if widens else (near, far)), length)
        if not widens:
            Transpose(f"transpose_{name}", 1, columns, count, narrow.itemsize).write(kernel, band, staged)

    def _convert_run(self, kernel: Kernel, name: str, to: Pointer, source: Pointer, count: Int) -> None:
        """Convert consecutive elements, and touch nothing beyond them."""
        reads, writes = (tensor.itemsize for tensor in self.entry.tensors)
        prefetches = kernel.prefetches(source, high(count) * reads)
        with kernel.subroutine(name) as f:
            to, source = f.take_output("to", to), f.take_input("from", source, restrict=True)
            count = f.take_integer("count", count)
            steps = (to, BLOCK * writes), (source, BLOCK * reads)
            pieces = in_pieces(f, [source] * prefetches, count // BLOCK, BLOCK * reads)
            with pieces as (_, blocks), f.count_down("blocks", blocks, 1, *steps):
                self._convert_block(f, to, source, BLOCK)
            with f.when(nonzero(count % BLOCK)):
                f.comment("The last block is partial.")
                self._convert_block(f, to, source, f.let("rest", count % BLOCK))

    def _convert_block(self, f: Function, to: Pointer, source: Pointer, count: Int) -> None:
        reads, writes = (tensor.itemsize for tensor in self.entry.tensors)
        given, results = f.array("given", reads), f.array("results", writes)
        with f.loop("i", reads, pragma=UNROLL) as i:
            left = count * reads - i * VECTOR_BYTES
            loaded = helpers.load(source + i * VECTOR_BYTES, minimum(left, VECTOR_BYTES))
            f.assign(given[i], choose(left > 0, loaded, isa.vzero()))
        f.do(self._block(results, given))
        with f.loop("i", writes, pragma=UNROLL) as i, f.when((left := count * writes - i * VECTOR_BYTES) > 0):
            f.do(helpers.store(to + i * VECTOR_BYTES, results[i], minimum(left, VECTOR_BYTES)))


GENERATOR = Convert
