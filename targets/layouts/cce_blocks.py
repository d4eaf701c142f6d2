"""Ascend's layouts of a language model's weights: those in blocks with scales, and the halves of a gated product."""

from dataclasses import dataclass

from kernwright.targets.layouts.base import ColumnStrips, Dim, tiled

STRIP = 16
"""The columns of a strip."""


@dataclass(frozen=True)
class _Strips(ColumnStrips):
    @property
    def _across(self) -> tuple[tuple[Dim, ...], Dim]:
        return self.strips_of(STRIP)


@dataclass(frozen=True)
class GatedRightFractals(_Strips):
    name = "nZ_GATED.v1"

    @property
    def dims(self) -> tuple[Dim, ...]:
        (strips, column), (k1, k0) = self._across, tiled("k", self.rows, self.down, 32 // self.itemsize)
        return k1, *strips, column, k0


@dataclass(frozen=True)
class BlockStrips(_Strips):
    """A strip's rows are cut into groups that have one scale, and those into parts. Like parts lie together."""

    name = "BLOCK_STRIPS.v1"
    group: int

    @property
    def part(self) -> int:
        """The rows of a part."""
        return 4 if self.dtype == "int4" else 8

    @property
    def dims(self) -> tuple[Dim, ...]:
        (strips, column), axis = self._across, self.down
        groups = Dim("group", -(-self.rows // self.group), axis, self.group)
        parts = Dim("part", self.group // self.part, axis, self.part)
        return *strips, parts, groups, *self._part(column)

    def _part(self, column: Dim) -> tuple[Dim, ...]:
        return Dim("k0", self.part, self.down), column


@dataclass(frozen=True)
class PairedBlockStrips(BlockStrips):
    """int4 weights for chips that widen only bytes. A byte holds two rows, and the first is stored plus 8."""

    name = "BLOCK_STRIPS_PAIRED.v1"

    @property
    def flipped_bits(self) -> int:
        return 8

    def _part(self, column: Dim) -> tuple[Dim, ...]:
        return Dim("pair", self.part // 2, self.down, 2), column, Dim("k0", 2, self.down)


@dataclass(frozen=True)
class ScaleStrips(_Strips):
    """Scales or zero points, with a row for each block. Each row is stored once for each group of its block."""

    name = "SCALE_STRIPS.v1"
    copies: int

    @property
    def dims(self) -> tuple[Dim, ...]:
        strips, column = self._across
        return *strips, Dim("block", self.rows, self.down), Dim("copy", self.copies, self.down, 0), column
