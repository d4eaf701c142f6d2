"""Finds the vector registers that a stub need not save: those that are dead, and those whose saved copy is current.

It assumes no calling convention within the file. Wherever it is in doubt, a register is live and has no copy.
"""

import re
from collections.abc import Mapping, Sequence

from kernwright.runners.hexagon.assembly import VECTORS, Encoded, Label, Packet, Statement, registers

_ALL = frozenset(range(32))
_RETURNED = frozenset((0, 1))
_OVERWRITES = re.compile(r"(v[\d:]+)(\.\w+)? = (?!vinsert|vasrinto)(.*)")
_BRANCH = re.compile(r"\b(jump|call)(r?)(?::n?t)? #*(\S+)")
_COMPUTED_JUMP = re.compile(r"\bjumpr(?::n?t)? (?!r31)")
_LOOP = re.compile(r"loop([01])\(#*([^,]+),")
_CHECK = "__ubsan_handle_"
"""The harness's functions with this prefix take no vector."""


def live_vectors(statements: Sequence[Statement]) -> list[frozenset[int]]:
    """Return, for each packet, the registers that are live before it."""
    packets = [each for each in statements if isinstance(each, Packet)]
    if any(isinstance(each, Encoded) for each in statements):
        return [_ALL] * len(packets)
    effects, following = list(map(_effect, packets)), _successors(statements, packets)
    live = [frozenset[int]()] * len(packets) + [_RETURNED, _ALL]
    while True:
        before = live.copy()
        for at in reversed(range(len(packets))):
            read, overwritten = effects[at]
            live[at] = read | (frozenset[int]().union(*(live[each] for each in following[at])) - overwritten)
        if live == before:
            return live[:-2]


def saved_vectors(statements: Sequence[Statement], saves: Mapping[int, frozenset[int]]) -> list[frozenset[int]]:
    """Return, for each packet, the registers that are unchanged since they were saved, on every way to it.

    `saves` has the registers that are sure to be saved just before some of the packets.
    """
    packets = [each for each in statements if isinstance(each, Packet)]
    texts = list(map(str, packets))
    if any(isinstance(each, Encoded) for each in statements) or any(map(_COMPUTED_JUMP.search, texts)):
        return [frozenset()] * len(packets)
    entries = {0, *function_starts(statements), *(at + 1 for at, text in enumerate(texts) if "call" in text)}
    saved = [frozenset() if at in entries else _ALL for at in range(len(packets) + 2)]
    changed, following = list(map(_changed, packets)), _successors(statements, packets)
    while True:
        before = saved.copy()
        for at in range(len(packets)):
            after = (saved[at] | saves.get(at, frozenset())) - changed[at]
            for each in following[at]:
                saved[each] &= after
        if saved == before:
            return saved[:-2]


def function_starts(statements: Sequence[Statement]) -> list[int]:
    """Return the packets that have a label which code outside the file could name."""
    return sorted({at for name, at in _places(statements).items() if not name.startswith(".L")})


def _changed(packet: Packet) -> frozenset[int]:
    """Return the registers that a packet may write. An instruction with no `=` may write any that it names."""
    if "hist" in str(packet):
        return _ALL
    return frozenset(registers(VECTORS, " ".join(each.split("=")[0] for each in packet.instructions)))


def _places(statements: Sequence[Statement]) -> dict[str, int]:
    """Return the packet that each label names."""
    places, at = {}, 0
    for statement in statements:
        at += isinstance(statement, Packet)
        if isinstance(statement, Label):
            places[statement.name] = at
    return places


def _effect(packet: Packet) -> tuple[frozenset[int], frozenset[int]]:
    """Return the registers whose old values a packet may read, and those that it surely overwrites."""
    read, overwritten, forwarded = set[int](), set[int](), set[int]()
    for instruction in packet.instructions:
        if "hist" in instruction:
            return _ALL, frozenset()
        if found := _OVERWRITES.fullmatch(instruction):
            target = registers(VECTORS, found[1])
            overwritten |= set() if found[2] == ".tmp" else target
            forwarded |= target if found[2] in (".cur", ".tmp") and found[3].startswith("vmem") else set()
        read |= registers(VECTORS, re.sub(r"v\d+\.new", "", found[3] if found else instruction))
    return frozenset(read - forwarded), frozenset(overwritten)


def _successors(statements: Sequence[Statement], packets: Sequence[Packet]) -> list[set[int]]:
    """Return the packets that may follow each. The two places after the last stand for the caller and for anywhere."""
    caller, anywhere = len(packets), len(packets) + 1
    places, texts = _places(statements), list(map(str, packets))
    loops = [(f"endloop{level}", places.get(start, anywhere)) for text in texts for level, start in _LOOP.findall(text)]
    returns = {caller} | {at + 1 for at, text in enumerate(texts) if "call" in text and _CHECK not in text}
    successors = []
    for at, text in enumerate(texts):
        found = {at + 1} | {start for end, start in loops if end in text or "endloop01" in text}
        found |= returns if "dealloc_return" in text else set()
        for mnemonic, is_indirect, target in _BRANCH.findall(text.replace(";", " ")):
            if (mnemonic, is_indirect, target) == ("jump", "r", "r31"):
                found |= returns
            elif not target.startswith(_CHECK):
                found.add(anywhere if is_indirect else places.get(target.removesuffix("@PLT"), anywhere))
        successors.append(found)
    return successors
