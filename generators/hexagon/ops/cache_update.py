"""cache_update: each plane's new rows are one run of bytes, or two where they wrap around."""

from collections.abc import Sequence

from kernwright.generators.common.index import Int, bounded, unravel
from kernwright.generators.hexagon import helpers, positions
from kernwright.generators.hexagon.base import HexagonGenerator, OnlyPlan
from kernwright.generators.hexagon.builder import Kernel, Split, minimum, vectors
from kernwright.generators.hexagon.builder.function import NO_UNROLL
from kernwright.generators.hexagon.prefetching import fetch_now
from kernwright.operators.cache_update import Scatter
from kernwright.operators.spec.dtypes import ALL


class CacheUpdate(HexagonGenerator[OnlyPlan]):
    dtype_rows = ({"*": ALL},)

    def least_packets(self) -> int:
        return vectors(self.entry["update"].nbytes)

    def plans(self) -> Sequence[OnlyPlan]:
        return [OnlyPlan()]

    def write(self, kernel: Kernel, plan: OnlyPlan) -> None:
        it, is_circular = Scatter.of(self.entry), self.entry.attrs["mode"] == "circular"
        width, update = it.width * self.entry.out.itemsize, kernel.bytes_of("update")
        kernel.notes.append(f"Each plane's new rows are copied as a run of {it.rows * width:,} B.")
        planes = kernel.share(Split.among(self.cores, it.batch * it.planes), "plane")
        with kernel.loop("plane", planes.end, planes.first, pragma=NO_UNROLL) as plane:
            start = self._start(kernel, it, unravel(plane, (it.batch, it.planes))[0])
            rows = kernel.let("rows", minimum(it.capacity - start, it.rows)) if is_circular else it.rows
            source, cache = update + plane * it.rows * width, kernel.bytes_of("out") + plane * it.capacity * width
            fetch_now(kernel, source, it.rows * width)
            kernel.do(helpers.copy_bytes(cache + start * width, source, rows * width))
            with kernel.when(rows < it.rows):
                kernel.do(helpers.copy_bytes(cache, source + rows * width, bounded(it.rows - rows, 1) * width))

    def _start(self, kernel: Kernel, it: Scatter, batch: Int) -> Int:
        if "positions" not in self.entry:
            return 0
        given = kernel.arguments["positions"][batch]
        if self.entry.attrs["mode"] == "circular":
            return positions.modulo(kernel, "start", given, it.capacity)
        return positions.clamped(kernel, "start", given, it.capacity - it.rows)


GENERATOR = CacheUpdate
