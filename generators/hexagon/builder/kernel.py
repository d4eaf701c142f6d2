"""A kernel's entry points, its scratch memory, and the source file around them."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from kernwright.generators.common.index import Int, bounded, equal, grouped, round_up, select, variable
from kernwright.generators.common.statements import recorded_uses
from kernwright.generators.common.text import call, comment, counted, wrapped
from kernwright.generators.hexagon.builder.definitions import header, needed_by
from kernwright.generators.hexagon.builder.function import Function
from kernwright.generators.hexagon.builder.parts import Span, Split
from kernwright.generators.hexagon.builder.values import Pointer
from kernwright.targets.hexagon import VECTOR_BYTES
from kernwright.targets.hexagon_timing import L2_BYTES

_LEAST_PREFETCHED_BYTES = 2048
"""Loads miss 1 KB in the time that a request takes to bring its first bytes."""


class Kernel(Function):
    """The body of one part of the work. `elements` gives the type that each argument points to."""

    def __init__(self, name: str, elements: Mapping[str, str], aliased: Collection[str], prefetch: bool | str) -> None:
        super().__init__(name)
        self.arguments = {x: self.pointer(x, kind, x not in aliased, VECTOR_BYTES) for x, kind in elements.items()}
        self._prefetch = prefetch
        self.notes: list[str] = []
        """The sentences of the file's opening comment that describe the method."""
        self.parts = 1
        self._buffers: dict[str, list[tuple[Pointer, int]]] = {"workspace": [], "vtcm": []}
        self.fresh_name("part")

    def bytes_of(self, argument: str) -> Pointer:
        return self.arguments[argument].cast("uint8_t")

    @contextmanager
    def with_arguments(self, buffers: Mapping[str, Pointer]) -> Iterator[None]:
        """Put buffers in place of some arguments, so that another operator's generator can write a step."""
        own, self.arguments = self.arguments, {**self.arguments, **buffers}
        yield
        self.arguments = own

    def prefetches(self, source: Pointer, nbytes: int) -> bool:
        """Tell whether to prefetch so many bytes from `source`. What the kernel has just written is in L2 already."""
        sizes = {str(buffer): size for buffers in self._buffers.values() for buffer, size in buffers}
        if any(sizes[name] <= L2_BYTES // 2 for name in source.base.uses if name in sizes):
            return False
        return nbytes >= _LEAST_PREFETCHED_BYTES if self._prefetch == "auto" else bool(self._prefetch)

    def split_into(self, parts: int) -> Int:
        """Split the kernel into parts, and return the number of the running one."""
        assert self.parts == 1, "a kernel is split along one axis only"
        self.parts = parts
        return self._part

    def share(self, split: Split, noun: str, suffix: str = "") -> Span:
        """Split the kernel into parts, and return the range of the running one. `noun` names an item."""
        if split.parts == 1:
            return Span.whole(split.total)
        self.split_into(split.parts)
        self.notes.append(f"{split.parts} parts of up to {counted(max(split.share, split.last_share), noun)}")
        first = self.let(f"first{suffix}", self._part * split.share)
        end = first + split.share
        if split.last_share != split.share:
            end = select(equal(self._part, split.parts - 1), split.total, end)
        if split.share > 1:
            end = self.let(f"end{suffix}", bounded(end, most=split.total))
        return Span(first, end, grouped(bounded(end - first, *sorted((split.last_share, split.share)))))

    def allocate(self, name: str, count: int, element: str = "uint8_t", memory: str = "workspace") -> Pointer:
        """Reserve an aligned buffer of `count` elements, of which each part has its own."""
        buffer = Pointer.named(self.fresh_name(name, everywhere=True), element, VECTOR_BYTES)
        self._buffers[memory].append((buffer, round_up(count * buffer.itemsize, VECTOR_BYTES)))
        return buffer

    def bytes_in(self, memory: str) -> int:
        """Return the size of the workspace or of VTCM, for all parts together."""
        return self.parts * sum(nbytes for _, nbytes in self._buffers[memory])

    def defined_names(self) -> list[str]:
        """Return the names of the functions, tables and helpers that the kernel reaches so far."""
        return [name for definition in needed_by(recorded_uses(self.body)) for name in definition.names]

    def source(self, headline: str, has_parts: bool) -> tuple[str, list[str]]:
        """Return the source file and its notes, which end with the memory map. This completes the kernel."""
        prologue = Function(self.name)
        notes = self.notes + [self._place(memory, prologue) for memory, buffers in self._buffers.items() if buffers]
        self.body[:0] = prologue.body
        includes, *definitions = needed_by((header("hvx"), *recorded_uses(self.body)))
        names = self.defined_names()
        assert len(set(names)) == len(names), f"two definitions share a name among {names}"
        clashes = [name for name in (self.name, f"{self.name}_part") if name in names]
        opening = comment([headline, *notes, "Generated by Kernwright: change kernels.yaml, not this file."])
        rename = [f"#define {name} {name}_  // the kernel has this name" for name in clashes]
        restore = [f"#undef {name}" for name in clashes]
        sections = ["\n".join([*opening, includes.text, *rename]), *(definition.text for definition in definitions)]
        return "\n\n".join([*sections, "\n".join(self._entry_points(has_parts, rename, restore))]) + "\n", notes

    @property
    def _part(self) -> Int:
        return variable("part", 0, self.parts - 1)

    def _place(self, memory: str, prologue: Function) -> str:
        """Declare the buffers in one memory, and return a sentence that maps it."""
        offset, places = 0, []
        for buffer, nbytes in self._buffers[memory]:
            elements = (self._part * (self.bytes_in(memory) // self.parts) + offset) // buffer.itemsize
            prologue.point(str(buffer), self.arguments[memory].cast(buffer.element) + elements)
            places.append(f"{buffer} {nbytes:,} B at {offset:,}")
            offset += nbytes
        return f"{'VTCM' if memory == 'vtcm' else 'Workspace'} of a part: {', '.join(places)}"

    def _entry_points(self, has_parts: bool, rename: list[str], restore: list[str]) -> list[str]:
        """A helper that has the kernel's name is renamed by a macro, which is lifted wherever the kernel is meant."""
        parameters, used = [text for text, _ in self._parameters.values()], recorded_uses(self.body)
        names = [*self.arguments, *["part"] * has_parts]
        body = [*rename, *(f"  (void){name};" for name in names if name not in used), *self.lines(), "}"]
        whole = call(f"void {self.name}", parameters, " {")
        if not has_parts:
            return [*restore, *whole, *body]
        one_part = ["__attribute__((noinline))", *call(f"void {self.name}_part", [*parameters, "int part"], " {")]
        each_part = f"  for (int part = 0; part < {self.parts}; ++part) {self.name}_part({', '.join(names)});"
        return [*restore, *one_part, *body, "", *restore, *whole, *wrapped(each_part), "}"]
