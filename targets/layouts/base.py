"""The base class of all layouts, and that of the blocked layouts, which only tile, reorder and pad."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from math import prod
from typing import Any, ClassVar, NamedTuple

import ml_dtypes  # noqa: F401  # teaches numpy the name bfloat16
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Layout(ABC):
    """A storage format. A subclass's fields are its options: JSON scalars that follow from the entry alone."""

    name: ClassVar[str]
    shape: tuple[int, ...]
    dtype: str

    @property
    def options(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key not in ("shape", "dtype")}

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @property
    @abstractmethod
    def description(self) -> str:
        """The header's description of how the stored elements are arranged."""

    @abstractmethod
    def pack(self, logical: Array) -> Array:
        """Return `logical` in this layout, as a contiguous array of `nbytes` bytes."""


class Dim(NamedTuple):
    """A stored dimension. One step along it is `step` along the logical axis `axis`."""

    label: str
    extent: int
    axis: int
    step: int = 1


@dataclass(frozen=True)
class Blocked(Layout):
    """A layout in which every stored element is one logical element, or is padding and holds 0.

    Values of int4 lie two to a byte, the first in its low half.
    """

    @property
    def flipped_bits(self) -> int:
        """The bits that are inverted in each byte of int4 or int8 weights."""
        return 0

    @property
    def view(self) -> tuple[int, ...]:
        """The logical shape that `dims` refer to, which may merge or split the tensor's own axes."""
        return self.shape

    @property
    @abstractmethod
    def dims(self) -> tuple[Dim, ...]:
        """The stored dimensions, outermost first."""

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return tuple(dim.extent for dim in self.dims)

    @property
    def padded_view(self) -> tuple[int, ...]:
        reach = [1] * len(self.view)
        for dim in self.dims:
            reach[dim.axis] += (dim.extent - 1) * dim.step
        return tuple(reach)

    @property
    def nbytes(self) -> int:
        return prod(self.stored_shape) * self.itemsize // (1 + (self.dtype == "int4"))

    @property
    def description(self) -> str:
        return "".join(f"[{dim.label} {dim.extent}]" for dim in self.dims) + ", two to a byte" * (self.dtype == "int4")

    def pack(self, logical: Array) -> Array:
        padded = np.zeros(self.padded_view, self.dtype)
        self._unpadded(padded)[...] = logical.reshape(self.view)
        stored = self._stored(padded).copy()
        if self.dtype == "int4":
            stored = stored.ravel().view(np.uint8)
            stored = (stored[::2] & 15 | stored[1::2] << 4).view(np.int8)
        return stored ^ np.uint8(self.flipped_bits).view(np.int8) if self.flipped_bits else stored

    def unpack(self, stored: Array) -> Array:
        return self._unpadded(self._scattered(stored)).reshape(self.shape)

    def padding_is_zero(self, stored: Array) -> bool:
        padded = self._scattered(stored)
        self._unpadded(padded)[...] = 0
        return not padded.any()

    def _scattered(self, stored: Array) -> Array:
        padded = np.zeros(self.padded_view, self.dtype)
        self._stored(padded)[...] = stored.view(self.dtype).reshape(self.stored_shape)
        return padded

    def _stored(self, padded: Array) -> Array:
        return as_strided(padded, self.stored_shape, [padded.strides[dim.axis] * dim.step for dim in self.dims])

    def _unpadded(self, padded: Array) -> Array:
        return padded[tuple(slice(size) for size in self.view)]


@dataclass(frozen=True)
class Plain(Blocked):
    name = "plain"

    @property
    def view(self) -> tuple[int, ...]:
        return (prod(self.shape),)

    @property
    def dims(self) -> tuple[Dim, ...]:
        return (Dim("i", prod(self.shape), 0),)

    @property
    def description(self) -> str:
        return "row-major"

    def pack(self, logical: Array) -> Array:
        return logical.flatten()

    def unpack(self, stored: Array) -> Array:
        return stored.view(self.dtype).reshape(self.shape)

    def padding_is_zero(self, stored: Array) -> bool:
        return True


@dataclass(frozen=True)
class ColumnStrips(Blocked):
    """Matrices of `rows` by `columns`, in strips of columns. With `gated`, the strips of the two halves take turns."""

    rows: int
    columns: int
    transposed: bool
    gated: bool

    @property
    def view(self) -> tuple[int, ...]:
        across, matrices = (1 + self.gated, self.columns // (1 + self.gated)), prod(self.shape[:-2])
        return (matrices, *across, self.rows) if self.transposed else (matrices, self.rows, *across)

    @property
    def down(self) -> int:
        """The axis of the view along which the rows are counted."""
        return 1 + 2 * self.transposed

    def strips_of(self, width: int) -> tuple[tuple[Dim, ...], Dim]:
        """Return the dimensions that choose a strip, and the one within it."""
        axis, matrices = 3 - self.transposed, self.view[0]
        strip, column = tiled("n", self.view[axis], axis, width)
        return (*[Dim("matrix", matrices, 0)] * (matrices > 1), strip, *[Dim("half", 2, axis - 1)] * self.gated), column


def tiled(label: str, size: int, axis: int, tile: int) -> tuple[Dim, Dim]:
    """Split an axis into two stored dimensions: the tile, and the position within the tile."""
    return Dim(f"{label}1", -(-size // tile), axis, tile), Dim(f"{label}0", tile, axis)
