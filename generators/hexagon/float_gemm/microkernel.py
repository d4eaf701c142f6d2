"""What the float GEMM needs of a kind of weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager

from kernwright.generators.common.index import Int
from kernwright.generators.hexagon import helpers, isa, qfloat
from kernwright.generators.hexagon.builder import Function, Kernel, Pointer, Value
from kernwright.targets.layouts.hexagon import LANES
from kernwright.targets.layouts.hexagon_floats import FloatStrips, GroupStrips

KLoop = Callable[[str], AbstractContextManager[None]]
"""Given a pragma, this opens the loop along the sum. Its body moves its own pointers."""


class Microkernel(ABC):
    """Multiplies a tile of a few rows by a strip of 64 columns."""

    layouts: Mapping[str, FloatStrips | GroupStrips]
    """The operands that make up the weights, the values first."""
    trips: int
    """The passes of the loop along the sum."""
    most_rows: int
    row_pitch: int
    """From one prepared row to the next, in its elements."""
    row_bytes: int
    preparing_packets: int
    """An estimate for one row."""
    description: str

    @abstractmethod
    def packets(self, rows: int) -> float:
        """Estimate one tile."""

    @abstractmethod
    def prepare(self, kernel: Kernel, a: Pointer, rows: Int) -> Pointer:
        """Return where tiles read a band of rows, whose first element is at `a`."""

    @abstractmethod
    def multiply(
        self, f: Function, rows: int, a: Pointer, strip: Mapping[str, Pointer], along_k: KLoop
    ) -> list[list[Value]]:
        """Return the qfloat sums of each row, for the strip's left side and, if there is one, its right."""


def zeroed_sums(f: Function, rows: int, sides: int = 2) -> list[list[Value]]:
    return [[f.variable(f"{side}{row}", isa.vzero()) for side in ("left", "right")[:sides]] for row in range(rows)]


def store_sums(f: Function, to: Pointer, pitch: int, sums: Sequence[Sequence[Value]]) -> None:
    """Store the sums as float32."""
    for row, sides in enumerate(sums):
        for side, total in enumerate(sides):
            f.do(helpers.store(to + row * pitch + side * LANES, qfloat.qf_to_sf(total)))
