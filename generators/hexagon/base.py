"""The base of Hexagon's generators, which holds the calling convention."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from kernwright.generators.common.index import ceil_div
from kernwright.generators.common.text import C_TYPES, call
from kernwright.generators.generator import Code, DtypeRow, Generator
from kernwright.generators.hexagon.builder import Kernel
from kernwright.generators.plans import Plan
from kernwright.operators.spec.entry import Entry, Refusal, Tensor
from kernwright.targets.hexagon import ADDRESSABLE_BYTES, CHIPS, VECTOR_BYTES, Chip
from kernwright.targets.layouts.base import Layout, Plain
from kernwright.targets.layouts.hexagon import NHWC

MOST_WORKSPACE = 1 << 30
_ONLY_IN_BYTES = ("conv2d", "conv_transpose2d", "pool2d")
_PACKED_TYPES = "KERNWRIGHT_PACKED_TYPES"


@dataclass(frozen=True)
class OnlyPlan:
    """The plan of a generator that has nothing to choose."""


def too_much_workspace(nbytes: int) -> Refusal:
    advice = "use fewer cores, less padding or native operands"
    return Refusal(("shapes",), f"its workspace would take {nbytes:,} bytes, and the limit is 1 GiB; {advice}")


def refuse_too_much_workspace(kernel: Kernel) -> None:
    if (nbytes := kernel.bytes_in("workspace")) > MOST_WORKSPACE:
        raise too_much_workspace(nbytes)


def float_rows(target: str, *rows: DtypeRow) -> Sequence[DtypeRow]:
    """Return rows of dtypes that need HVX float, if the target may have that."""
    return () if CHIPS[target].float_refusal else rows


class HexagonGenerator(Generator[Plan]):
    """An operator's subclass gives `dtype_rows`, `plans`, `least_packets` and `write`."""

    dtype_rows: ClassVar[Sequence[DtypeRow]]
    """The dtypes that the operator supports on every Hexagon chip."""

    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        if self.operator.family in _ONLY_IN_BYTES:
            self.dtype_advice = "On Hexagon, convolutions and pools take 8-bit inputs, so quantise them."
        if (total := sum(tensor.nbytes for tensor in entry.tensors)) >= ADDRESSABLE_BYTES:
            message = f"the tensors take {total:,} bytes together; with 32-bit addresses they must stay under 2 GiB"
            raise Refusal(("shapes",), message)

    @classmethod
    def dtypes(cls, target: str) -> Sequence[DtypeRow]:
        return cls.dtype_rows

    @property
    def chip(self) -> Chip:
        return CHIPS[self.entry.target]

    @property
    def cores(self) -> int:
        """The most parts that the work may be split into."""
        return max(1, int(self.entry.attrs["cores"]))

    @property
    def aliased(self) -> Collection[str]:
        """The arguments that may overlap, and so are not `restrict`."""
        return ()

    @property
    def uses_vtcm(self) -> bool:
        return self.entry.attrs.get("memory") == "vtcm"

    @abstractmethod
    def least_packets(self) -> int:
        """Return the hardware's floor for the whole work on one thread."""

    def limit(self) -> int:
        threads = self.entry.source.block_dim if self.entry.source else self.cores
        return max(1, ceil_div(self.least_packets(), threads))

    def native_layout(self, tensor: Tensor) -> Layout:
        return NHWC(tensor.shape, tensor.dtype) if len(tensor.shape) == 4 else super().native_layout(tensor)

    def alignment(self, itemsize: int) -> int:
        return VECTOR_BYTES

    def launch_facts(self, code: Code) -> dict[str, Any]:
        name = self.entry.name
        return {"symbol": name, "part_symbol": f"{name}_part" if self._has_parts(code.blocks) else None}

    def declarations(self, code: Code) -> list[str]:
        name, lines = self.entry.name, self._prototypes(code, self._elements)
        packed = {key: it for key, it in self.layouts.items() if not isinstance(it, Plain | NHWC)}
        if packed:
            tags = {key: f"struct {name}_packed_{key}" for key in packed}
            aligned = f"__attribute__((aligned({VECTOR_BYTES})))"
            lines = [
                f"// With {_PACKED_TYPES}, a packed operand has a type of its own, so raw data does not compile.",
                f"#ifdef {_PACKED_TYPES}",
                *(f"{tags[key]} {{ uint8_t opaque[{layout.nbytes}]; }} {aligned};" for key, layout in packed.items()),
                *self._prototypes(code, self._elements | {key: f"const {tag}" for key, tag in tags.items()}),
                "#else",
                *lines,
                "#endif",
            ]
        if self._has_parts(code.blocks):
            lines += [
                "",
                f"// {name}_part does the same work in parts, for a thread pool. With the same arguments, call each",
                f"// part once, from 0 to {name.upper()}_PARTS - 1, in any order or all at once.",
                *(f"#define {prefix}_PARTS {code.blocks}" for prefix in dict.fromkeys((name.upper(), name))),
            ]
        return ["#ifdef __cplusplus", 'extern "C" {', "#endif", "", *lines, "", "#ifdef __cplusplus", "}", "#endif"]

    def _prototypes(self, code: Code, elements: Mapping[str, str]) -> list[str]:
        name, parameters = self.entry.name, [f"{element}* {key}" for key, element in elements.items()]
        one_part = call(f"void {name}_part", [*parameters, "int part"], ";") if self._has_parts(code.blocks) else []
        return [*call(f"void {name}", parameters, ";"), *one_part]

    @abstractmethod
    def write(self, kernel: Kernel, plan: Plan) -> None:
        """Write the body of the kernel."""

    def build(self, plan: Plan) -> Kernel:
        kernel = Kernel(self.entry.name, self._elements, self.aliased, self.entry.attrs["prefetch"])
        self.write(kernel, plan)
        return kernel

    def emit(self, plan: Plan) -> Code:
        kernel = self.build(plan)
        source, notes = kernel.source(self.headline, self._has_parts(kernel.parts))
        vtcm = kernel.bytes_in("vtcm")
        memory = {"VTCM": (vtcm, self.chip.vtcm_bytes)} if vtcm else {}
        return Code(source, notes, kernel.parts, kernel.bytes_in("workspace"), vtcm if self.uses_vtcm else None, memory)

    def _has_parts(self, parts: int) -> bool:
        return parts > 1 or (self.cores > 1 and not self.entry.source)

    @property
    def _elements(self) -> dict[str, str]:
        """The C type that each argument points to."""
        updated = self.operator.updated(self.entry)
        operands = {it.name: "const " * (it.name not in updated) + C_TYPES[it.dtype] for it in self.entry.operands}
        scratch = dict.fromkeys(("workspace", "vtcm") if self.uses_vtcm else ("workspace",), "void")
        return operands | {"out": C_TYPES[self.entry.out.dtype]} | scratch


class FloatGenerator(HexagonGenerator[Plan]):
    """An operator that always computes in qfloat."""

    @classmethod
    def dtypes(cls, target: str) -> Sequence[DtypeRow]:
        return float_rows(target, *cls.dtype_rows)
