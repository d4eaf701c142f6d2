"""The interface that a back end implements for each operator."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic

from kernwright import operators
from kernwright.generators.host.packing import blocked_packer
from kernwright.generators.plans import Plan
from kernwright.operators.spec.entry import Entry, Refusal, Tensor
from kernwright.targets.layouts.base import Blocked, Layout, Plain

DtypeRow = Mapping[str, Sequence[str]]
"""The dtypes that operands may have together. `*` stands for every operand that is not named."""


@dataclass(frozen=True)
class Code:
    source: str
    tiling: Sequence[str] = ()
    """The plan in words, as the source's opening comment has it."""
    blocks: int = 1
    """This is blockDim on CCE, and the number of parts on Hexagon."""
    workspace_bytes: int = 0
    vtcm_bytes: int | None = None
    """This is None if the kernel has no `vtcm` argument."""
    memory: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """The bytes used and the bytes available, for each on-chip memory in use."""


class Generator(ABC, Generic[Plan]):
    """A back end's subclass gives what its kernels share. An operator's gives `dtypes`, `plans`, `emit` and `limit`."""

    dtype_advice = ""
    """This advice is added to the refusal of a dtype, where there is a reason or another way."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.operator = operators.named(entry.op)

    @classmethod
    def for_entry(cls, entry: Entry) -> "Generator[Any]":
        """Return the entry's generator. An operator overrides this if some of its entries take another one."""
        return cls(entry)

    @classmethod
    @abstractmethod
    def dtypes(cls, target: str) -> Sequence[DtypeRow]:
        """Return the rows of dtypes that `target` supports. There are none if it lacks the operator."""

    @abstractmethod
    def plans(self) -> Sequence[Plan]:
        """Return the plans that the search finds legal, best first by estimate, or raise a Refusal if it finds none."""

    def is_legal(self, plan: Plan) -> bool:
        """Tell whether `emit` can follow a stored plan. A generator whose search skips legal plans overrides this."""
        return plan in self.plans()

    def migrated(self, stored: Mapping[str, Any]) -> Plan | None:
        """Return today's plan for one that a release stored for a kernel of another design, if `stored` is one."""
        return None

    @abstractmethod
    def emit(self, plan: Plan) -> Code: ...

    @abstractmethod
    def limit(self) -> int:
        """Return the least that any kernel could cost for this work on this hardware, which is at least 1."""

    def cycles(self) -> float:
        """Estimate the best plan's cycles, with a charge for its launch. Networks weigh fusions by this."""
        return self.limit()

    def native_layout(self, tensor: Tensor) -> Layout:
        """Return the layout of a tensor that the caller holds as `native`. It may not depend on a plan."""
        raise Refusal(("attrs", "layouts", tensor.name), f"{tensor.name} has no native layout on {self.entry.target}")

    @abstractmethod
    def alignment(self, itemsize: int) -> int:
        """Return the alignment in bytes of an argument whose elements have this size."""

    def alignment_of(self, tensor: Tensor) -> int:
        return self.alignment(tensor.itemsize)

    @abstractmethod
    def declarations(self, code: Code) -> list[str]:
        """Return the header's lines that tell how to call the kernel."""

    @abstractmethod
    def launch_facts(self, code: Code) -> dict[str, Any]:
        """Return the JSON's keys that tell how to call the kernel. `symbol`, the entry point's name, is among them."""

    def packer(self, layout: Layout, unpack: bool) -> list[str]:
        """Return the body of the C function that converts between `plain` and `packed`."""
        assert isinstance(layout, Blocked), "a back end writes the packers of its other layouts"
        return blocked_packer(layout, unpack)

    @cached_property
    def layouts(self) -> dict[str, Layout]:
        return {
            tensor.name: self.native_layout(tensor) if tensor.layout == "native" else Plain(tensor.shape, tensor.dtype)
            for tensor in self.entry.tensors
        }

    @property
    def headline(self) -> str:
        """The first line of the source and of the header."""
        entry = self.entry
        dtypes = list(dict.fromkeys(tensor.dtype for tensor in entry.tensors))
        types = dtypes[0] if len(dtypes) == 1 else ", ".join(f"{t.name} {t.dtype}" for t in entry.tensors)
        return f"{entry.name}: {self.operator.formula(entry)}; {types}; {entry.target}"
