"""Hexagon's layouts of the weights of a float product: floats, and integers that have scales."""

from dataclasses import dataclass
from math import prod

from kernwright.targets.layouts.base import ColumnStrips, Dim

STRIP = 64
"""The columns of a strip. Its sums take two vectors, one for the left 32 columns and one for the right."""


@dataclass(frozen=True)
class _WideStrips(ColumnStrips):
    @property
    def _across(self) -> tuple[tuple[Dim, ...], Dim, Dim]:
        """The dimensions that choose a strip, its left or right side, and a column of that."""
        strips, column = self.strips_of(STRIP)
        return strips, Dim("side", 2, column.axis, STRIP // 2), Dim("n0", STRIP // 2, column.axis)

    @property
    def strip_bytes(self) -> int:
        strips = len(self._across[0])
        return self.nbytes // prod(self.stored_shape[:strips])


@dataclass(frozen=True)
class FloatStrips(_WideStrips):
    """Weights, scales or zero points. A word holds a float16 of each side, so a widening product parts the sides."""

    name = "FLOAT_STRIPS.v1"
    copies: int = 1
    """A row of scales is stored once for each group of its block."""

    @property
    def dims(self) -> tuple[Dim, ...]:
        (strips, side, column), copies = self._across, [Dim("copy", self.copies, self.down, 0)] * (self.copies > 1)
        within = (column, side) if self.itemsize == 2 else (side, column)
        return *strips, Dim("k", self.rows, self.down), *copies, *within


@dataclass(frozen=True)
class GroupStrips(_WideStrips):
    """Integers, made unsigned for `vrmpy`. A word has four rows of a column, and for int4 of both sides' columns."""

    name = "GROUP_STRIPS.v1"
    group: int
    """The rows that have one scale."""

    @property
    def flipped_bits(self) -> int:
        return 0x88 if self.dtype == "int4" else 0x80

    @property
    def groups(self) -> int:
        return -(-self.rows // self.group)

    @property
    def dims(self) -> tuple[Dim, ...]:
        (strips, side, column), row = self._across, Dim("k0", 4, self.down)
        words = Dim("group", self.groups, self.down, self.group), Dim("word", self.group // 4, self.down, 4)
        return *strips, *words, *((column, row, side) if self.dtype == "int4" else (side, column, row))
