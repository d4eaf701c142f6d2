"""Requests to L2 ahead of a kernel's reads. Loads that miss read DDR at a fifth of the rate of `l2fetch`.

A thread has room for only three unfinished requests, so they are spread over the work that they serve.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from kernwright.generators.common.index import Int, bounded, high, uses_of
from kernwright.generators.hexagon import helpers
from kernwright.generators.hexagon.builder import Function, Kernel, Pointer, Value, minimum
from kernwright.generators.hexagon.builder.function import NO_UNROLL
from kernwright.generators.hexagon.builder.values import expression, text_of
from kernwright.targets.hexagon import MAX_PREFETCH_BYTES, MAX_PREFETCH_STRIDE

LEAD = MAX_PREFETCH_BYTES
"""Requests stay so many bytes ahead of a stream's reads, which is a little more than arrive during one latency."""


@dataclass(frozen=True)
class Prefetcher:
    """A C variable that records how much of a range has been requested."""

    address: Value

    @classmethod
    def over(cls, f: Function, name: str, start: Pointer, nbytes: Int) -> "Prefetcher":
        """Declare a range of which nothing has been requested. A range that no request uses leaves no trace."""
        start = start.cast("uint8_t")
        fields = Value(
            f"{{{start}, {text_of(nbytes)}, 0}}", "Prefetcher", uses_of(start, nbytes, helpers.prefetch_until)
        )
        return cls(expression("Prefetcher*", "&{}", f.variable(name, fields)))

    def until(self, f: Function, nbytes: Int) -> None:
        """Request whichever of the range's first `nbytes` have not been requested."""
        f.do(helpers.prefetch_until(self.address, nbytes))

    def rewind(self, f: Function, nbytes: Int) -> None:
        """Forget the requests from that byte on, so that they are made again."""
        f.line(f"{str(self.address).removeprefix('&')}.requested = {text_of(nbytes)};", self.address, nbytes)

    def passed_to(self, f: Function, name: str) -> "Prefetcher":
        return Prefetcher(f.take_value(name, self.address))


def fetch_now(kernel: Kernel, start: Pointer, nbytes: Int) -> None:
    """Bring a range into L2 before going on, for a reader that has no order or no work to hide the wait behind."""
    if kernel.prefetches(start, high(nbytes)):
        kernel.do(helpers.fetch_now(start, nbytes))


def fetch_rows_now(kernel: Kernel, start: Pointer, width: Int, rows: Int, stride: int) -> None:
    """Do as `fetch_now` for a block of a matrix. Its width and the matrix's stride are in bytes."""
    if width == stride:
        fetch_now(kernel, start, rows * stride)
    elif not kernel.prefetches(start, high(width) * high(rows)):
        return
    elif high(width) > MAX_PREFETCH_BYTES:
        with kernel.loop("row", rows, pragma=NO_UNROLL) as row:
            kernel.do(helpers.fetch_now(start.cast("uint8_t") + row * stride, width))
    elif stride <= MAX_PREFETCH_STRIDE:
        kernel.do(helpers.fetch_rows_now(start, width, rows, stride, MAX_PREFETCH_BYTES // high(width)))


@contextmanager
def in_pieces(f: Function, sources: Sequence[Pointer], count: Int, size: int) -> Iterator[tuple[Int, Int]]:
    """Yield the first item and the number of items in each piece of a pass over `count` items of `size` bytes.

    The requests lie between the pieces, where they leave the inner loop's packets as they are. With no `sources` to
    prefetch, there is one piece. Several sources take turns, so that the queue never holds two requests of each.
    """
    if not sources:
        yield 0, count
        return
    step = max(1, (2 * MAX_PREFETCH_BYTES if len(sources) == 1 else MAX_PREFETCH_BYTES // len(sources)) // size)
    ranges = [Prefetcher.over(f, f"{_name(source)}_ahead", source, count * size) for source in sources]
    with f.loop("done", count, step=step, pragma=NO_UNROLL) as done:
        for place, each in enumerate(ranges):
            each.until(f, (done + step) * size + LEAD * (len(ranges) - place) // len(ranges))
        yield done, minimum(bounded(count - done, 1), step)


def _name(pointer: Pointer) -> str:
    return pointer.base.text if pointer.base.text.isidentifier() else "from"
