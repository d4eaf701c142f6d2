"""The layouts of a matrix of weights, and the loads of one that is packed in blocks."""

from kernwright.generators.cce.builder import BLOCK, Builder, Pointer
from kernwright.generators.cce.isa.copies import copy
from kernwright.generators.common.index import Int
from kernwright.operators.spec import block_weights
from kernwright.operators.spec.entry import Entry, Tensor
from kernwright.targets.ascend import CHIPS
from kernwright.targets.layouts.base import Layout
from kernwright.targets.layouts.cce_blocks import STRIP, BlockStrips, PairedBlockStrips, ScaleStrips


class PackedWeights:
    """An entry's operand `name`, which is [k, n] unless it is `transposed`, with its scales and zero points.

    A group is the rows of a strip that have one stored scale. It is a block, or an equal share of a larger one.
    """

    def __init__(self, entry: Entry, name: str, transposed: bool) -> None:
        self.tensor, self.chip, size = entry[name], CHIPS[entry.target], entry.attrs["block_size"]
        self.scales, *self.zero_points = (tensor.name for tensor in block_weights.companions(entry, name))
        self.k, n = self.tensor.shape[:: -1 if transposed else 1]
        groups = block_weights.Groups(self.k, size)
        self.group, self.groups = groups.size, groups.count
        self.is_paired = self.tensor.dtype == "int4" and self.chip.support("vconv_s42f16") != "yes"
        form = transposed, entry.attrs.get("gated", False)
        kind = PairedBlockStrips if self.is_paired else BlockStrips
        self._layout = kind(self.tensor.shape, self.tensor.dtype, self.k, n, *form, self.group)
        scales = entry[self.scales]
        self._scale_layout = ScaleStrips(scales.shape, scales.dtype, groups.blocks, n, *form, groups.copies)
        self.part = self._layout.part
        self.parts = self.group // self.part
        self.part_bytes = self.part * STRIP // (1 + (self.tensor.dtype == "int4"))
        """The bytes of one part of one group."""

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes + self._scale_layout.nbytes * (1 + len(self.zero_points))

    @property
    def group_bytes(self) -> int:
        """The bytes of one group, with its scales and zero points."""
        return self.parts * self.part_bytes + BLOCK * (1 + len(self.zero_points))

    @property
    def widening(self) -> str:
        """The intrinsic that turns the stored integers into float16."""
        return "vconv_s42f16" if self.tensor.dtype == "int4" and not self.is_paired else "vconv_s82f16"

    def layout(self, tensor: Tensor) -> Layout:
        return self._layout if tensor.name == self.tensor.name else self._scale_layout

    def load_parts(
        self, k: Builder, dst: Pointer, pitch: int, strip: Int, parts: tuple[Int, Int], groups: tuple[Int, Int]
    ) -> None:
        """Load some `parts` of some `groups` of a strip, each (first, count). Parts lie `pitch` bytes apart in UB."""
        first = ((strip * self.parts + parts[0]) * self.groups + groups[0]) * self.part_bytes
        blocks, source = groups[1] * (self.part_bytes // BLOCK), k.gm[self.tensor.name] + first
        copy(k, dst, source, blocks, parts[1], pitch, self.groups * self.part_bytes)

    def load_scales(
        self, k: Builder, name: str, dst: Pointer, pitch: int, strips: tuple[Int, Int], groups: tuple[Int, Int]
    ) -> None:
        """Load the scales or zero points of some `groups` of some `strips`, which lie `pitch` groups apart in UB."""
        stored = self._scale_layout.rows * self._scale_layout.copies
        source = k.gm[name] + (strips[0] * stored + groups[0]) * STRIP
        copy(k, dst, source, groups[1], strips[1], pitch * STRIP, stored * STRIP)
