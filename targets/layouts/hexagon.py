"""The layouts that Hexagon kernels read and write. docs/reference/packed-formats.md gives their exact formats."""

from abc import abstractmethod
from dataclasses import dataclass
from math import prod
from typing import ClassVar, NamedTuple

import numpy as np

from kernwright.targets.hexagon import VECTOR_BYTES
from kernwright.targets.layouts.base import Array, Blocked, Dim, Layout
from kernwright.targets.layouts.hexagon_floats import FloatStrips, GroupStrips

LANES = 32
WORD_BYTES = 4


@dataclass(frozen=True)
class NHWC(Blocked):
    name = "NHWC.v1"

    @property
    def dims(self) -> tuple[Dim, ...]:
        images, channels, height, width = self.shape
        return Dim("n", images, 0), Dim("h", height, 2), Dim("w", width, 3), Dim("c", channels, 1)


@dataclass(frozen=True)
class Strips(Layout):
    """Weights as matrices with a column for each output, cut into strips of 32 columns.

    A vector holds one word of each column of a strip. A column is `runs` runs, each padded with 0 to whole words.
    With an input zero point, a matrix opens with the int32 value that each column's sum starts from.
    """

    unsigned: ClassVar[bool] = True
    """Whether int8 weights are stored plus 128, as the fastest `vrmpy` needs."""
    zero_point: int = 0
    input_zero_point: int = 0

    @property
    @abstractmethod
    def extents(self) -> tuple[int, int, int, int]:
        """The number of matrices, of runs in a column, of weights in a run, and of columns in a matrix."""

    @abstractmethod
    def _arranged(self, centred: Array) -> Array:
        """The weights in the order of `extents`."""

    @property
    def stored_dtype(self) -> str:
        return "uint8" if self.unsigned and self.dtype == "int8" else self.dtype

    @property
    def stored_zero(self) -> int:
        """The stored value of a weight that stands for 0."""
        return self.zero_point + 128 * (self.stored_dtype != self.dtype)

    @property
    def columns(self) -> int:
        return self.extents[3]

    @property
    def strips(self) -> int:
        """The number of strips in one matrix."""
        return -(-self.columns // LANES)

    @property
    def run_words(self) -> int:
        return -(-self.extents[2] * self.itemsize // WORD_BYTES)

    @property
    def strip_vectors(self) -> int:
        return self.extents[1] * self.run_words

    @property
    def start_vectors(self) -> int:
        return self.strips if self.input_zero_point else 0

    @property
    def matrix_vectors(self) -> int:
        return self.start_vectors + self.strips * self.strip_vectors

    @property
    def nbytes(self) -> int:
        return self.extents[0] * self.matrix_vectors * VECTOR_BYTES

    @property
    def description(self) -> str:
        matrices, runs, _, _ = self.extents
        starts = f"[start {self.strips * LANES}] then " if self.start_vectors else ""
        strips = f"[strip {self.strips}][run {runs}][word {self.run_words}][column 32][k {WORD_BYTES // self.itemsize}]"
        return f"{matrices} x " * (matrices > 1) + starts + strips

    def pack(self, logical: Array) -> Array:
        matrices, runs, length, columns = self.extents
        centred = np.zeros((matrices, runs, length, self.strips * LANES), np.int16)
        centred[..., :columns] = self._arranged(logical.astype(np.int16) - self.zero_point).reshape(self.extents)
        per_word = WORD_BYTES // self.itemsize
        stored = np.zeros((matrices, runs, self.run_words * per_word, self.strips * LANES), f"<u{self.itemsize}")
        stored[:, :, :length] = centred + self.stored_zero
        strips = stored.reshape(matrices, -1, per_word, self.strips, LANES).transpose(0, 3, 1, 4, 2)
        pieces = [np.ascontiguousarray(strips).reshape(matrices, -1)]
        if self.start_vectors:
            pieces.insert(0, (centred.sum((1, 2), np.int64) * -self.input_zero_point).astype("<i4"))
        return np.concatenate([piece.view(np.uint8) for piece in pieces], axis=1)


@dataclass(frozen=True)
class MatmulStrips(Strips):
    name = "MATMUL_STRIPS.v1"
    transposed: bool = False

    @property
    def extents(self) -> tuple[int, int, int, int]:
        rows, columns = self.shape[-2:] if len(self.shape) > 1 else (*self.shape, 1)
        k, n = (columns, rows) if self.transposed else (rows, columns)
        return prod(self.shape[:-2]), 1, k, n

    def _arranged(self, centred: Array) -> Array:
        return centred.swapaxes(-1, -2) if self.transposed else centred


@dataclass(frozen=True)
class ConvStrips(Strips):
    """Convolution weights. Narrow groups share a block-diagonal matrix, so that they fill a strip."""

    name = "CONV_STRIPS.v1"
    groups: int = 1
    dilated: bool = False
    """Whether the convolution is dilated along the width."""

    @property
    def bundled(self) -> int:
        """The number of groups that share one matrix."""
        fitting = max(1, LANES // (self.shape[0] // self.groups))
        return max(count for count in range(1, fitting + 1) if self.groups % count == 0)

    @property
    def channels(self) -> int:
        """The number of input channels that one matrix covers."""
        return self.bundled * self.shape[1]

    @property
    def run_taps(self) -> int:
        """The taps in a run: a window's whole row if that is contiguous in the image, and otherwise one."""
        return 1 if self.dilated or self.bundled < self.groups else self.shape[3]

    @property
    def extents(self) -> tuple[int, int, int, int]:
        matrices, taps = self.groups // self.bundled, prod(self.shape[2:])
        return matrices, taps // self.run_taps, self.run_taps * self.channels, self.shape[0] // matrices

    def _arranged(self, centred: Array) -> Array:
        outputs, channels, height, width = self.shape
        blocks = centred.reshape(-1, self.bundled, outputs // self.groups, channels, height * width)
        diagonal = np.eye(self.bundled, dtype=centred.dtype)
        return np.asarray(np.einsum("mgoct,hg->mthcgo", blocks, diagonal))


@dataclass(frozen=True)
class DepthwiseStrips(Strips):
    """Depthwise weights. Each channel is a column, and each column of the window is a run, padded to whole words."""

    name = "DEPTHWISE_STRIPS.v1"
    unsigned = False

    @property
    def extents(self) -> tuple[int, int, int, int]:
        channels, _, height, width = self.shape
        return 1, width, height + -height % WORD_BYTES, channels

    def _arranged(self, centred: Array) -> Array:
        return np.pad(centred[:, 0].T, [(0, 0), (0, -self.shape[2] % WORD_BYTES), (0, 0)])


class PhaseAxis(NamedTuple):
    """One axis of a transposed convolution, as an ordinary one that gives `stride` results for each pixel."""

    size: int
    stride: int
    dilation: int

    @property
    def spacing(self) -> int:
        """The ordinary convolution's dilation."""
        return self.dilation if self.stride == 1 else 1

    @property
    def taps(self) -> int:
        return (self.size - 1) * self.dilation // (self.stride * self.spacing) + 1


@dataclass(frozen=True)
class PhaseStrips(Layout):
    """A transposed convolution's weights, as those of an ordinary one with a channel for each phase of the stride."""

    name = "PHASE_STRIPS.v1"
    zero_point: int = 0
    input_zero_point: int = 0
    groups: int = 1
    stride_down: int = 1
    stride_across: int = 1
    dilation_down: int = 1
    dilation_across: int = 1

    @property
    def axes(self) -> tuple[PhaseAxis, PhaseAxis]:
        down = PhaseAxis(self.shape[2], self.stride_down, self.dilation_down)
        return down, PhaseAxis(self.shape[3], self.stride_across, self.dilation_across)

    @property
    def convolution(self) -> Strips:
        (down, across), (channels, outputs) = self.axes, self.shape[:2]
        shape = (self.groups * down.stride * across.stride * outputs, channels // self.groups, down.taps, across.taps)
        common = shape, self.dtype, self.zero_point, self.input_zero_point
        if 1 < self.groups == channels == shape[0]:
            return DepthwiseStrips(*common)
        return ConvStrips(*common, self.groups, across.spacing > 1 and across.taps > 1)

    @property
    def nbytes(self) -> int:
        return self.convolution.nbytes

    @property
    def description(self) -> str:
        return self.convolution.description

    def pack(self, logical: Array) -> Array:
        (down, across), (channels, outputs) = self.axes, self.shape[:2]
        spread = np.full((channels, outputs, *(it.taps * it.stride for it in self.axes)), self.zero_point, self.dtype)
        steps = [it.dilation // it.spacing for it in self.axes]
        spread[:, :, :: steps[0], :: steps[1]][:, :, : down.size, : across.size] = logical
        split = spread.reshape(self.groups, -1, outputs, down.taps, down.stride, across.taps, across.stride)
        phases = np.flip(split, (3, 5)).transpose(0, 4, 6, 2, 1, 3, 5)
        return self.convolution.pack(phases.reshape(self.convolution.shape))


@dataclass(frozen=True)
class FixedScales(Layout):
    """Each scale as an int16 shift and an int16 multiplier: scale = multiplier / 2 ** (21 + shift)."""

    name = "FIXED_SCALES.v1"
    NO_SHIFT: ClassVar[int] = 120
    """The float32 exponent field of the scales whose shift is 0."""
    SHIFTS: ClassVar[tuple[int, int]] = (-15, 31)
    """The range of shifts. Below it every sum but 0 would saturate, and above it every sum would round to 0."""

    @property
    def count(self) -> int:
        return self.shape[0] + -self.shape[0] % LANES

    @property
    def nbytes(self) -> int:
        return self.count * WORD_BYTES

    @property
    def description(self) -> str:
        return f"[channel {self.count}][shift, multiplier] as int16"

    def pack(self, logical: Array) -> Array:
        bits = logical.astype(np.float32).view(np.uint32).astype(np.int64)
        bits = bits[np.minimum(np.arange(self.count), bits.size - 1)]
        shift = self.NO_SHIFT - (bits >> 23 & 255)
        multiplier = np.minimum(((bits & 0x7FFFFF) + 0x800100) >> 9, 32767) * (shift <= self.SHIFTS[1])
        return np.stack([shift.clip(*self.SHIFTS), np.where(bits >> 31, -multiplier, multiplier)], 1).astype("<i2")


LAYOUTS = (NHWC, MatmulStrips, ConvStrips, DepthwiseStrips, PhaseStrips, FixedScales, FloatStrips, GroupStrips)
