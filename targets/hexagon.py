"""Hexagon DSPs with 128-byte HVX vectors, as data."""

from dataclasses import dataclass

VECTOR_BYTES = 128
ADDRESSABLE_BYTES = 2**31
"""Addresses have 32 bits, and offsets are signed."""
MAX_PIECES = 11
"""The most pieces that one concat joins."""
VECTOR_UNITS = 4
"""The units that share a packet's vector instructions: two multiply, one shifts, one permutes, and all add."""
MAX_PREFETCH_BYTES = 8192
"""The most that Qualcomm advises for one `l2fetch`."""
MAX_PREFETCH_STRIDE = 0xFFFF
STACK_BYTES = 16 * 1024
"""The stack of a FastRPC thread, and of llama.cpp's workers."""
MAX_CODE_BYTES = 16 * 1024
"""The code size from which a kernel gets a warning that it crowds the instruction cache."""
FLOAT_NOTE = "HVX float was modelled, in integer code. No device has confirmed the model's rounding."


@dataclass(frozen=True)
class Chip:
    """One architecture. The `macs` are multiply-accumulates a packet, beside one vector load and one store."""

    version: int
    vtcm_bytes: int
    has_dma: bool
    halfword_macs: int
    byte_macs: int = 256

    @property
    def float_refusal(self) -> str | None:
        """Why no kernel for this architecture may hold HVX float, or None if one may."""
        if self.version < 68:
            return f"v{self.version} has no vector float, which starts at v68"
        if self.version > 75:
            return f"v{self.version} rounds vector float by rules that are not public, so float needs v68 to v75"
        return None

    @property
    def flags(self) -> tuple[str, ...]:
        """The flags that select this architecture, for both clang and the Hexagon SDK's compiler."""
        return f"-mv{self.version}", "-mhvx", f"-mhvx-length={VECTOR_BYTES}B"


CHIPS = {
    "hexagon-v66": Chip(66, vtcm_bytes=256 << 10, has_dma=False, halfword_macs=64),
    "hexagon-v68": Chip(68, vtcm_bytes=4 << 20, has_dma=True, halfword_macs=64),
    "hexagon-v69": Chip(69, vtcm_bytes=8 << 20, has_dma=True, halfword_macs=128),
    "hexagon-v73": Chip(73, vtcm_bytes=8 << 20, has_dma=True, halfword_macs=128),
    "hexagon-v75": Chip(75, vtcm_bytes=8 << 20, has_dma=True, halfword_macs=128),
    "hexagon-v79": Chip(79, vtcm_bytes=8 << 20, has_dma=True, halfword_macs=128),
}
