"""Replaces each packet that holds float by a jump to a stub, which has the same effect through the model.

A stub calls the routine of each float instruction, and keeps the results in registers that the packet does not name. It
then runs the packet with moves from those in place of the float instructions, so that `.new` values and parallel reads
keep their meaning. The packet's branches wait until the borrowed registers are restored. The stub adds all its packets
to a total that the harness subtracts, so the jump to it counts as the packet that it replaced.
"""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from kernwright.runners.hexagon.assembly import VECTORS, Packet, Statement, registers
from kernwright.runners.hexagon.floats.liveness import function_starts, live_vectors, saved_vectors
from kernwright.runners.hexagon.floats.routines import Operation, Routine, is_float, operation
from kernwright.runners.launch import Failure
from kernwright.targets.hexagon import VECTOR_BYTES

_BRANCH = re.compile(r"(if \(.*\) )?(jumpr?|callr?|(?:r31:30 = )?dealloc_return(?:\(r30\))?)(:n?t)?(?::raw)?(?: (.*))?")
_LOOP_SETUP = re.compile(r"(p3 = sp\d)?loop[01]\(.*")
_FORWARDED = re.compile(r"(if \(.*\) )?(v[\d:]+)\.(?:cur|tmp) = (.*)")
_LOAD = re.compile(r"vmem\((r\d+)(?:\+(#-?\d+)|\+\+.*)\)(?::nt)?")
_END_OF_LOOP = re.compile(r" ?:endloop\d+")

_KEPT, _TARGET, _TOTAL = "##.Lfloat_kept", "##.Lfloat_target", "##__kernwright_model_packets"
_VARIABLES = f"""\
.section .float_model.bss,"aw",@nobits
.p2align 7
.Lfloat_vectors: .space {32 * VECTOR_BYTES}
.Lfloat_scalars: .space 128
.Lfloat_kept: .space 4
.Lfloat_target: .space 4
.weak __kernwright_model_packets
__kernwright_model_packets: .space 4"""
"""The harness has a total of its own, which takes the place of this one."""


def diverted(statements: Sequence[Statement]) -> list[Statement]:
    """Return assembly that holds no float, and needs nothing more to be linked with it."""
    packets = [each for each in statements if isinstance(each, Packet)]
    operations = {at: found for at, packet in enumerate(packets) if (found := _operations(packet))}
    if not operations:
        return list(statements)
    live, starts = live_vectors(statements), function_starts(statements)
    at_best = saved_vectors(statements, {at: live[at] for at in operations})
    stubs: dict[int, _Stub] = {}
    added: list[str] = []
    for function, run in groupby(operations, lambda at: bisect(starts, at)):
        places, prefix = list(run), f".Lfloat_{function}_"
        routines = {each.routine.name: each.routine for at in places for each in operations[at].values()}
        work = _work_registers((live[at] - at_best[at] for at in places), routines.values())
        added += [line for routine in routines.values() for line in _subroutine(prefix, routine, work)]
        stubs |= {at: _Stub(prefix, at, packets[at], operations[at], live[at], work) for at in places}
    saved = saved_vectors(statements, {at: stub.saves for at, stub in stubs.items()})
    code: list[Statement] = []
    at = 0
    for statement in statements:
        if isinstance(statement, Packet) and at in stubs:
            code += stubs[at].entry()
            added += stubs[at].lines(saved[at])
        else:
            code.append(statement)
        at += isinstance(statement, Packet)
    return [*code, '.section .float_model.text,"ax"', ".p2align 2", *added, _VARIABLES]


def _operations(packet: Packet) -> dict[str, Operation]:
    found = {each: operation(each) for each in packet.instructions if is_float(each)}
    if None in found.values():
        raise _unmodelled(packet)
    return {instruction: each for instruction, each in found.items() if each}


def _unmodelled(packet: Packet) -> Failure:
    return Failure("operand", f"the model of HVX float cannot run the packet `{packet}`")


def _work_registers(unsaved: Iterable[frozenset[int]], routines: Iterable[Routine]) -> list[int]:
    """Choose the routines' registers, in pairs, from those that least often need saving. qemu is slow to store one."""
    uses = Counter(register for each in unsaved for register in each)
    evens = sorted(range(0, 32, 2), key=lambda even: uses[even] + uses[even + 1])
    return [even + half for even in evens for half in (0, 1)][: max(len(each.vectors) for each in routines)]


def _subroutine(prefix: str, routine: Routine, work: Sequence[int]) -> list[str]:
    """Return a label and then packets. The caller has kept its r31."""
    saves = [f"{{ memw(##.Lfloat_scalars+{4 * each}) = r{each} }}" for each in routine.scalars]
    loads = [f"{{ r{each} = memw(##.Lfloat_scalars+{4 * each}) }}" for each in routine.scalars]
    return [f"{prefix}{routine.name}:", *saves, *routine.on(work), *loads, f"{{ jumpr r31; r31 = memw({_KEPT}) }}"]


def _subroutine_packets(routine: Routine) -> int:
    return 2 * len(routine.scalars) + len(routine.packets) + 1


def _with_slot(register: int, access: str) -> list[str]:
    """Return the packets of an access in which r28 points to the place where a vector register is saved."""
    address = f"##.Lfloat_vectors+{register * VECTOR_BYTES}"
    return [f"{{ memw({_KEPT}) = r28; r28 = {address} }}", f"{{ {access}; r28 = memw({_KEPT}) }}"]


def _saved(vectors: Iterable[int]) -> list[str]:
    return [line for each in sorted(vectors) for line in _with_slot(each, f"vmem(r28+#0) = v{each}")]


def _restored(vectors: Iterable[int]) -> list[str]:
    return [line for each in sorted(vectors) for line in _with_slot(each, f"v{each} = vmem(r28+#0)")]


def _counted(packets: Sequence[str], elsewhere: int = 0) -> list[str]:
    """Precede packets that all run by code that adds them, itself, and so many `elsewhere` to the total."""
    return [
        f"{{ memw({_KEPT}) = r28; r28 = memw({_TOTAL}) }}",
        f"{{ r28 = add(r28,#{4 + len(packets) + elsewhere}) }}",
        f"{{ memw({_TOTAL}) = r28 }}",
        f"{{ r28 = memw({_KEPT}) }}",
        *packets,
    ]


class _Stub:
    def __init__(
        self,
        prefix: str,
        at: int,
        packet: Packet,
        operations: dict[str, Operation],
        live: frozenset[int],
        work: Sequence[int],
    ) -> None:
        self._prefix, self._label = prefix, f"{prefix}{at}"
        self._packet, self._operations, self._work = packet, operations, work
        self._clobbered = set(work[: max(len(each.routine.vectors) for each in operations.values())])
        unnamed = sorted(set(range(32)) - registers(VECTORS, str(packet)))
        unnamed.sort(key=lambda each: (each in live, each not in work))
        self._holders: dict[str, list[int]] = {}
        for later, (instruction, each) in zip(reversed(range(len(operations))), operations.items(), strict=True):
            # A later routine would overwrite a result in a work register, as would the move of a second result.
            barred = self._clobbered if later else set(work[:2])
            self._holders[instruction] = [register for register in unnamed if register not in barred][: each.results]
            if len(self._holders[instruction]) < each.results:
                raise _unmodelled(packet)
            unnamed = [register for register in unnamed if register not in self._holders[instruction]]
        self._borrowed = {register for holders in self._holders.values() for register in holders} & live
        self._kept = self._clobbered & live
        self.saves = frozenset(self._kept | self._borrowed)
        self._setups = list(filter(_LOOP_SETUP.fullmatch, packet.instructions))
        if "p3" in str(self._setups) and str(packet).count("p3") > 1:
            raise _unmodelled(packet)

    def entry(self) -> list[str]:
        """Return what takes the packet's place. A loop is set up here, since it must be near its first packet."""
        return [*(f"{{ {each} }}" for each in self._setups), f"{{ jump {self._label} }}", f"{self._label}_done:"]

    def lines(self, saved: frozenset[int]) -> Iterator[str]:
        """The registers `saved` are in their slots already."""
        ahead, instructions, exits = self._without_branches()
        calls = [line for instruction in self._operations for line in self._call(instruction)]
        packet = Packet(tuple(instructions), _END_OF_LOOP.sub("", self._packet.suffix))
        model = [*_saved(self.saves - saved), *calls, *_restored(self._kept - self._borrowed)]
        called = sum(_subroutine_packets(each.routine) for each in self._operations.values())
        yield f"{self._label}:"
        yield from _counted([*model, *ahead, str(packet)], called + len(self._setups))
        for label, leave in exits.items():
            yield f"{label}:"
            yield from _counted([*_restored(self._borrowed), *leave])
            if label.endswith("_next") and (ends := "".join(_END_OF_LOOP.findall(self._packet.suffix))):
                yield from [*_counted([f"{{ nop; nop }}{ends}"]), *_counted([self._back])]

    @property
    def _back(self) -> str:
        return f"{{ jump {self._label}_done }}"

    def _call(self, instruction: str) -> Iterator[str]:
        each = self._operations[instruction]
        for place, register in zip(self._work, each.operands, strict=False):
            yield from self._operand(place, register)
        yield f"{{ memw({_KEPT}) = r31; call {self._prefix}{each.routine.name} }}"
        for holder, place in zip(self._holders[instruction], self._work, strict=False):
            yield f"{{ v{holder} = v{place} }}"

    def _operand(self, place: int, register: int) -> Iterator[str]:
        """Fetch the value that the packet sees in `register`, which may be one that it loads itself."""
        if register in self._kept:
            yield from _with_slot(register, f"v{place} = vmem(r28+#0)")
        else:
            yield f"{{ v{place} = v{register} }}"
        for found in filter(None, map(_FORWARDED.fullmatch, self._packet.instructions)):
            if register in registers(VECTORS, found[2]):
                if (load := _LOAD.fullmatch(found[3])) is None:
                    raise _unmodelled(self._packet)
                yield f"{{ {found[1] or ''}v{place} = vmem({load[1]}+{load[2] or '#0'}) }}"

    def _without_branches(self) -> tuple[list[str], list[str], dict[str, list[str]]]:
        """Return packets to run first, the packet's new instructions, and the last packets of each way out of it."""
        ahead: list[str] = []
        instructions: list[str] = []
        exits = {f"{self._label}_next": [] if _END_OF_LOOP.search(self._packet.suffix) else [self._back]}
        for at, instruction in enumerate(self._packet.instructions):
            if each := self._operations.get(instruction):
                instructions.append(each.stand_in.format(*self._holders[instruction]))
            elif branch := _BRANCH.fullmatch(instruction):
                condition, mnemonic, hint, target = branch.groups("")
                label = f"{self._label}_{at if condition else 'next'}"
                instructions += [f"{condition}jump{hint} {label}"] if condition else []
                exits[label] = [f"{{ {mnemonic} {target} }}" if target else "{ dealloc_return }"]
                if mnemonic in ("jumpr", "callr"):  # The packet may overwrite the register that holds the target.
                    ahead.append(f"{{ memw({_TARGET}) = {target} }}")
                    fetch = f"{{ memw({_KEPT}) = r28; r28 = memw({_TARGET}) }}"
                    exits[label] = [fetch, f"{{ {mnemonic} r28; r28 = memw({_KEPT}) }}"]
                exits[label] += [self._back] if mnemonic.startswith("call") else []
            elif instruction not in self._setups:
                instructions.append(instruction)
        return ahead, instructions, exits
