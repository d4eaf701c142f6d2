"""Calls a kernel once under qemu, through the harness in native/."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from kernwright.runners.hexagon import qemu
from kernwright.runners.launch import Failure, Role, Unavailable
from kernwright.targets.hexagon import STACK_BYTES

Bytes = NDArray[np.uint8]

SECONDS = 20
"""The processor time that one call may take. It gets as much again for each 2 MiB of its arguments."""
_FLOAT_SLOWDOWN = 10
"""A kernel that holds float gets so many times as long."""
_MAX_ARGUMENTS = _MAX_BUFFERS = 36
"""An entry may have 32 operands. `out`, the workspace and VTCM follow, and then `part` or the stack."""
_PATH_BYTES = 4096
_GUARD_BYTES = 16 << 20
_TRACE_UNWRITTEN = 2
_DESCRIPTOR_FAULTS = (
    "is not aligned to 16 bytes",
    "is 2-D, so it must be aligned to 32 bytes",
    "is neither 1-D nor 2-D",
    "is marked done already",
    "has rows that are wider than one of its strides",
    "is linked to one that is not the last in the queue, so the engine would lose copies",
    "asks for compression, padding, offsets or a kind of transfer that the runner does not model",
)
"""These are in the order of `DescriptorFault` in native/dma_model.c."""


class _Ending(IntEnum):
    RETURNED = 0
    NO_MEMORY = 1
    FAULT = 2
    MISALIGNED = 3
    DMA_UNFINISHED = 4
    DMA_BUSY = 5
    DMA_DESCRIPTOR = 6


@dataclass(frozen=True)
class Region:
    """A buffer's `size` bytes, then garbage up to a whole vector."""

    name: str
    role: Role
    size: int
    data: Bytes


@dataclass(frozen=True)
class CallSetup:
    """The memory and the arguments before a call. The last region is the kernel's stack."""

    regions: Sequence[Region]
    arguments: Sequence[tuple[bool, int]]
    """Each argument is (True, the index of its region) for a pointer, or (False, its value) for a scalar."""
    against_upper_guard: bool
    uses_float: bool


@dataclass(frozen=True)
class Call:
    packets: int
    code_bytes: int
    global_bytes: int
    dma_instructions: int
    half_aligned: int
    """How many 1-D descriptors were aligned to 16 bytes and not to 32."""
    after: dict[int, Bytes]
    """The contents of each writable region after the call, by the region's index."""
    addresses: Sequence[int]
    trace: Path | None
    """The file that the call's probes wrote, if it has any."""


def call(executable: bytes, setup: CallSetup, trace: Path, part: int | None = None) -> Call:
    """Run the whole entry point, or one part, on fresh memory. An executable with probes writes the file `trace`."""
    seconds = SECONDS * (1 + sum(region.size for region in setup.regions) // (2 << 20))
    seconds *= _FLOAT_SLOWDOWN if setup.uses_float else 1
    with qemu.running(executable) as process, process.limited(seconds):
        with suppress(BrokenPipeError):  # The reply, or the lack of one, says why.
            _write_request(process.requests, setup, trace, part)
        with suppress(EOFError):
            done = _read_reply(process.replies, setup.regions, trace)
            process.is_reusable = not done.global_bytes  # Globals must start afresh.
            return done
        status, log = process.ending()
    if status == -signal.SIGXCPU:
        raise Failure("deadlock", f"the kernel has not returned after {seconds} s")
    if status == _TRACE_UNWRITTEN:
        raise Unavailable(f"the kernel's trace cannot be written in {trace.parent}: is the disk full?")
    cause = log[:300] or f"exit status {status}"
    raise Failure("operand", f"the kernel crashed, or has an instruction that qemu cannot execute: {cause}")


def _write_request(file: IO[bytes], setup: CallSetup, trace: Path, part: int | None) -> None:
    arguments = [*setup.arguments, *([] if part is None else [(False, part)])]
    if len(arguments) > _MAX_ARGUMENTS:
        raise ValueError(f"a Hexagon kernel takes at most {_MAX_ARGUMENTS} arguments, not {len(arguments)}")
    buffers = [(region.data.size, region.role != "input") for region in setup.regions]
    words: list[int] = [part is not None, setup.against_upper_guard, len(arguments), len(buffers)]
    for pairs, room in ((buffers, _MAX_BUFFERS), (arguments, _MAX_ARGUMENTS)):
        words += [word for pair in pairs for word in pair] + [0, 0] * (room - len(pairs))
    file.write(np.array(words, "<u4").tobytes() + os.fsencode(trace).ljust(_PATH_BYTES, b"\0"))
    for region in setup.regions:
        file.write(region.data.data)
    file.flush()


def _read(file: IO[bytes], nbytes: int) -> Bytes:
    if len(data := file.read(nbytes)) < nbytes:
        raise EOFError
    return np.frombuffer(data, np.uint8)


def _read_reply(file: IO[bytes], regions: Sequence[Region], trace: Path) -> Call:
    report = _read(file, 4 * (7 + _MAX_BUFFERS)).view("<u4").tolist()
    ending, address, line, packets, code_bytes, global_bytes, dma_instructions, *starts = report
    if ending >= len(_Ending):  # qemu prints its own complaints here too.
        raise EOFError
    if ending != _Ending.RETURNED:
        raise _failure(_Ending(ending), address, line, list(zip(regions, starts, strict=False)))
    after = {index: _read(file, region.data.size) for index, region in enumerate(regions) if region.role != "input"}
    return Call(
        packets, code_bytes, global_bytes, dma_instructions, address, after, starts, trace if trace.exists() else None
    )


def _failure(ending: _Ending, address: int, line: int, placed: Sequence[tuple[Region, int]]) -> Failure:
    region, start = min(placed, key=lambda item: max(item[1] - address, address - item[1] - item[0].size))
    offset = address - start
    near = -_GUARD_BYTES <= offset < region.size + _GUARD_BYTES
    place = f"byte {offset:,} of {region.name}" if near else f"address {address:#x}"
    match ending:
        case _Ending.FAULT if region.role == "input" and 0 <= offset < region.data.size:
            return Failure("bounds", f"the kernel writes {place}, which is an input")
        case _Ending.FAULT if region is placed[-1][0] and near and offset < 0:
            used = region.size - offset
            return Failure("bounds", f"the kernel uses {used:,} bytes of stack, and a thread has {STACK_BYTES:,}")
        case _Ending.FAULT:
            reason = f"which has {region.size:,} bytes" if near else "which is in none of its arguments"
            return Failure("bounds", f"the kernel accesses {place}, {reason}")
        case _Ending.MISALIGNED:
            return Failure("operand", f"a misaligned access to {place}, on which a device faults", line)
        case _Ending.DMA_UNFINISHED:
            return Failure("race", "the kernel returns while a DMA copy is under way: it must wait for it")
        case _Ending.DMA_BUSY:
            return Failure(
                "race", "dmstart or dmresume while a DMA copy is under way: wait for it, or queue with dmlink"
            )
        case _Ending.DMA_DESCRIPTOR:
            return Failure("operand", f"the DMA descriptor at {place} {_DESCRIPTOR_FAULTS[line]}")
    return Failure("bounds", "the arguments do not fit in Hexagon's 32-bit address space")
