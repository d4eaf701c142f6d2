"""Calls a kernel in several ways, and compares what the calls leave in memory.

Each entry point runs twice: once with every buffer against the guard pages above it, and once against those below.
The two runs start from garbage that differs in every byte, so a byte was written if it changed in either, and is a
true result only if both agree on it. The second run has probes, and its trace gives the time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from kernwright.runners.hexagon import emulator, qemu, timing
from kernwright.runners.hexagon.compiler import FLOAT_MODELLED, SANITISED, SHIPPED, TRACED
from kernwright.runners.hexagon.emulator import Bytes, Call, CallSetup, Region
from kernwright.runners.launch import Buffer, Failure, Finding, FindingKind, Outcome, Program, distinct_buffers
from kernwright.targets.hexagon import FLOAT_NOTE, MAX_CODE_BYTES, STACK_BYTES, VECTOR_BYTES

Mask = NDArray[np.uint8]
"""A bit for each byte of a region."""
_STACK_ROOM = 8 * STACK_BYTES
"""The harness gives more stack than a device does, so that a finding can say how much a kernel needs."""
_RESULTS = ("output", "inout")


@dataclass(frozen=True)
class _Effect:
    """What an entry point did to one region in its two runs. A byte is unstable if the runs disagree on it."""

    region: Region
    values: Bytes
    written: Mask
    unstable: Mask


@dataclass(frozen=True)
class _Run:
    """The two calls of an entry point. The first gives its packets, and the second may leave a trace."""

    first: Call
    second: Call
    stack_bytes: int
    effects: dict[int, _Effect]


def execute(program: Program, binary: Path, arguments: Sequence[Buffer | np.generic]) -> Outcome:
    qemu.command()
    buffers = distinct_buffers(arguments)
    with TemporaryDirectory(prefix="kernwright-") as name, ZipFile(binary) as archive:
        uses_float = archive.comment == FLOAT_MODELLED
        setups = _setups(buffers, arguments, uses_float)
        shipped, traced, sanitised = map(archive.read, (SHIPPED, TRACED, SANITISED))
        folder = Path(name)
        traced = traced if program.is_timed else shipped
        try:
            whole = _run((shipped, traced if program.blocks == 1 else shipped), setups, folder)
            for index, effect in whole.effects.items():
                buffers[index].bytes[:] = effect.values[: effect.region.size]
            runs, findings = [whole], list(_memory_findings(whole.effects))
            emulator.call(sanitised, setups[0], folder / "unused")
            if program.blocks > 1 and not findings:
                runs, findings = _run_parts((shipped, traced), setups, folder, program.blocks, whole.effects)
        except Failure as failure:
            return Outcome(0, [failure.finding])
        totals = None if findings else _replay(runs, setups[1])
    cost, details = max((run.first.packets for run in runs), default=0), _details(program, whole, totals)
    details["notes"] += [FLOAT_NOTE] * uses_float
    return Outcome(cost, [*findings, *_warnings(whole)], details, totals.time_us if totals else None)


def _setups(
    buffers: Sequence[Buffer], arguments: Sequence[Buffer | np.generic], uses_float: bool
) -> tuple[CallSetup, CallSetup]:
    rng = np.random.default_rng(0)
    upper, lower = list[Region](), list[Region]()
    for buffer in (*buffers, Buffer("the stack", np.empty(_STACK_ROOM, np.uint8), "workspace")):
        size = buffer.data.nbytes
        kept = buffer.bytes[: size if buffer.role in ("input", "inout") else 0]
        # Neighbours differ, so one array gives both runs their garbage.
        garbage = rng.integers(1, 256, size + -size % VECTOR_BYTES - kept.size + 1, np.uint8).cumsum(dtype=np.uint8)
        for regions, rest in ((upper, garbage[:-1]), (lower, garbage[1:])):
            is_borrowed = buffer.role == "input" and not rest.size
            data = kept if is_borrowed else np.concatenate([kept, rest]) if kept.size else rest
            regions.append(Region(buffer.name, buffer.role, size, data))
    indices = {id(buffer): index for index, buffer in enumerate(buffers)}
    words = [(True, indices[id(item)]) if isinstance(item, Buffer) else (False, _word(item)) for item in arguments]
    return CallSetup(upper, words, True, uses_float), CallSetup(lower, words, False, uses_float)


def _word(scalar: np.generic) -> int:
    if scalar.itemsize > 4:
        raise ValueError(f"a Hexagon kernel's scalar arguments have at most 32 bits, and {scalar.dtype} has more")
    return int(np.asarray(scalar, "f4").view("u4") if scalar.dtype.kind == "f" else scalar.item()) % 2**32


def _run(executables: Sequence[bytes], setups: Sequence[CallSetup], folder: Path, part: int | None = None) -> _Run:
    first, second = (
        emulator.call(*each, folder / f"trace.{part}", part) for each in zip(executables, setups, strict=True)
    )
    touched = np.flatnonzero(first.after[len(setups[0].regions) - 1] != setups[0].regions[-1].data)
    if (stack_bytes := _STACK_ROOM - int(touched[0]) if touched.size else 0) > STACK_BYTES:
        raise Failure("bounds", f"the kernel uses {stack_bytes:,} bytes of stack, and a thread has {STACK_BYTES:,}")
    effects = {}
    for index in list(first.after)[:-1]:
        region, other = (setup.regions[index] for setup in setups)
        written = _differ(first.after[index], region.data) | _differ(second.after[index], other.data)
        effects[index] = _Effect(region, first.after[index], written, _differ(first.after[index], second.after[index]))
    return _Run(replace(first, after={}), replace(second, after={}), stack_bytes, effects)


def _differ(one: Bytes, other: Bytes) -> Mask:
    return np.packbits(one != other)


def _found(kind: FindingKind, wrong: Mask, region: Region, message: str, beyond: bool = False) -> Iterator[Finding]:
    """A finding if any byte within the region, or else `beyond` it, is `wrong`. `{}` becomes those bytes."""
    start, stop = (region.size, None) if beyond else (0, region.size)
    if wrong[start // 8 :].any() and (flags := np.unpackbits(wrong)[start:stop]).any():
        count, first = np.count_nonzero(flags), start + flags.argmax()
        which = f"byte {first:,}" if count == 1 else f"{count:,} bytes (the first is byte {first:,})"
        yield Finding(kind, "error", 0, message.format(f"{which} of {region.name}"))


def _memory_findings(effects: dict[int, _Effect]) -> Iterator[Finding]:
    for effect in effects.values():
        region = effect.region
        yield from _overruns(effect)
        if region.role == "output":
            yield from _found("uninitialised", ~effect.written, region, "the kernel never writes {}")
        if region.role in _RESULTS:
            spoilt = effect.written & effect.unstable
            yield from _found("uninitialised", spoilt, region, "garbage that the kernel never wrote reaches {}")


def _overruns(effect: _Effect) -> Iterator[Finding]:
    message = f"the kernel changes {{}}, which has {effect.region.size:,}"
    yield from _found("bounds", effect.written, effect.region, message, beyond=True)


def _run_parts(
    executables: Sequence[bytes], setups: Sequence[CallSetup], folder: Path, parts: int, whole: dict[int, _Effect]
) -> tuple[list[_Run], list[Finding]]:
    """Each part runs alone on fresh memory, so it cannot rely on another."""
    runs = []
    taken = {index: np.zeros_like(effect.written) for index, effect in whole.items()}
    for part in range(parts):
        try:
            run = _run(executables, setups, folder, part)
            effects = run.effects
            runs.append(replace(run, effects={}))
            findings = [item for at, effect in effects.items() for item in _clashes(effect, taken[at], whole[at])]
        except Failure as failure:
            findings = [failure.finding]
        if findings:
            return runs, [replace(finding, message=f"part {part}: {finding.message}") for finding in findings]
        taken |= {index: taken[index] | effect.written for index, effect in effects.items()}
        del run, effects  # The next part needs their memory.
    return runs, [
        finding
        for index, effect in whole.items()
        if effect.region.role in _RESULTS
        for finding in _found("uninitialised", effect.written & ~taken[index], effect.region, "no part writes {}")
    ]


def _clashes(effect: _Effect, taken: Mask, whole: _Effect) -> Iterator[Finding]:
    region = effect.region
    yield from _overruns(effect)
    yield from _found("race", effect.written & taken, region, "another part also writes {}")
    if region.role in _RESULTS:
        differs = effect.written & (effect.unstable | _differ(effect.values, whole.values))
        yield from _found("race", differs, region, "run alone, it gives other values than the whole kernel for {}")


def _replay(runs: Sequence[_Run], setup: CallSetup) -> timing.Totals | None:
    assert all(run.second.addresses == runs[0].second.addresses for run in runs), "the parts share no L2"
    traces = [run.second.trace for run in runs if run.second.trace]
    placed = zip(setup.regions, runs[0].second.addresses, strict=False)
    near = [(at, region.size) for region, at in placed if region.role == "vtcm" or region is setup.regions[-1]]
    return timing.replay(traces, near) if traces else None


def _warnings(run: _Run) -> Iterator[Finding]:
    call = run.first
    if run.stack_bytes > STACK_BYTES // 2:
        message = f"{run.stack_bytes:,} bytes of stack leave the caller less than half of a thread's {STACK_BYTES:,}"
        yield Finding("bounds", "warning", 0, message)
    if call.code_bytes >= MAX_CODE_BYTES:
        message = f"{call.code_bytes:,} bytes of code crowd the instruction cache; stay under {MAX_CODE_BYTES:,}"
        yield Finding("operand", "warning", 0, message)
    if call.half_aligned:
        message = "a DMA descriptor is aligned to only 16 bytes, which does for a 1-D copy but would fault in a 2-D one"
        yield Finding("operand", "warning", 0, f"{message}; align every descriptor to 32")
    if call.global_bytes:
        message = f"{call.global_bytes:,} bytes of mutable globals make it unsafe to call from two threads"
        yield Finding("race", "warning", 0, message)


def _details(program: Program, whole: _Run, totals: timing.Totals | None) -> dict[str, Any]:
    notes, call = [], whole.first
    if program.blocks > 1:
        notes.append(f"The cost is that of the slowest of {program.blocks} parts; the whole takes {call.packets:,}.")
    if call.dma_instructions:
        notes.append("DMA was modelled: its descriptors were read and obeyed. Its time is in time_us, not in the cost.")
    details = {"code_bytes": call.code_bytes, "stack_bytes": whole.stack_bytes, "uses_dma": call.dma_instructions > 0}
    return details | {"notes": notes} | ({"timing": totals._asdict()} if totals else {})
