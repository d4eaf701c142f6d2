"""attention: each part takes some tiles of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from kernwright.generators.common.index import ceil_div
from kernwright.generators.common.text import counted
from kernwright.generators.hexagon.attention.kernel import AttentionKernel
from kernwright.generators.hexagon.base import FloatGenerator, refuse_too_much_workspace
from kernwright.generators.hexagon.builder import Kernel, Split, vectors
from kernwright.generators.hexagon.float_gemm.floats import MOST_ROWS
from kernwright.operators.attention import Problem
from kernwright.operators.spec.dtypes import FLOATS
from kernwright.targets.layouts.hexagon import LANES


@dataclass(frozen=True)
class AttentionTiling:
    tile_rows: int


class Attention(FloatGenerator[AttentionTiling]):
    dtype_rows = ({"mask": (*FLOATS, "bool"), "lengths": ("int32", "int64"), "*": ("float16", "float32")},)

    def least_packets(self) -> int:
        """A packet holds one qfloat addition. How many keys `lengths` or a mask leaves is not known."""
        it, attrs = Problem.of(self.entry), self.entry.attrs
        if "lengths" in self.entry or "mask" in self.entry:
            return vectors(self.entry.out.nbytes)
        ends = range(attrs["past"] + 1, attrs["past"] + 1 + it.queries)
        firsts = (max(end - attrs["window"], 0) * bool(attrs["window"]) for end in ends)
        lasts = (min(end, it.keys) if attrs["causal"] else it.keys for end in ends)
        seen = sum(max(last - first, 0) for first, last in zip(firsts, lasts, strict=True))
        return max(it.batch * it.heads * seen * (it.size + it.value_size) // LANES, vectors(self.entry.out.nbytes))

    def plans(self) -> Sequence[AttentionTiling]:
        it = Problem.of(self.entry)
        rows = it.queries * it.group

        def work(height: int) -> int:
            """A tile has about the overhead of one more row."""
            return Split.among(self.cores, it.batch * it.kv_heads * ceil_div(rows, height)).share * (height + 1)

        tilings = [AttentionTiling(height) for height in sorted(range(min(rows, MOST_ROWS), 0, -1), key=work)]
        refuse_too_much_workspace(self.build(tilings[0]))
        return tilings

    def write(self, kernel: Kernel, plan: AttentionTiling) -> None:
        kernel.notes += [
            f"A tile is {counted(plan.tile_rows, 'row')}, each one query of one head, that share keys and values.",
            "Those are packed into strips of 64 when a tile first needs them.",
        ]
        AttentionKernel(kernel, self.entry, plan.tile_rows).write(self.cores)


GENERATOR = Attention
