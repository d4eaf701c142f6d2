"""An 8-bit product with a float result: its int32 sums go to the workspace, and its epilogue is a formula of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from kernwright.generators.generator import Generator
from kernwright.generators.hexagon.base import HexagonGenerator, refuse_too_much_workspace
from kernwright.generators.hexagon.builder import Kernel, vectors
from kernwright.generators.hexagon.float_gemm import epilogue
from kernwright.generators.hexagon.formula.base import FormulaGenerator, refuse_reserved_names
from kernwright.operators.spec.dtypes import is_float
from kernwright.operators.spec.entry import Entry, Refusal, Tensor
from kernwright.operators.spec.epilogue import ACC, further_operands
from kernwright.targets.layouts.base import Layout, Plain


def dequantises(entry: Entry) -> bool:
    return "scale" in entry and is_float(entry.out.dtype)


class Dequantising(HexagonGenerator[Any]):
    """It is one part, since the formula needs all of the sums."""

    def __init__(self, entry: Entry, generator_for: Callable[[Entry], Generator[Any]]) -> None:
        super().__init__(entry)
        attrs, is_image = {**entry.attrs, "activation": "none", "epilogue": "", "cores": 1}, entry.op != "matmul"
        sums = replace(entry.out, dtype="int32")
        product = generator_for(replace(entry, tensors=(*entry.operands[:2], sums), attrs=attrs))
        assert isinstance(product, HexagonGenerator)
        self._product = product

        def lined_up(tensor: Tensor) -> Tensor:
            if tensor.name in ("bias", "scale"):
                return replace(tensor, shape=tensor.shape + (1, 1) * is_image, layout="plain")
            return tensor if is_image else replace(tensor, layout="plain")

        tensors = list(map(lined_up, (replace(sums, name=ACC), *epilogue.operands_of(entry), entry.out)))
        self._formula = FormulaGenerator(
            replace(entry, tensors=(entry.out,), attrs=attrs), epilogue.graph_of(entry, "int32"), tensors, ()
        )

    def native_layout(self, tensor: Tensor) -> Layout:
        return Plain(tensor.shape, tensor.dtype) if tensor.name == "scale" else self._product.native_layout(tensor)

    def packer(self, layout: Layout, unpack: bool) -> list[str]:
        return self._product.packer(layout, unpack)

    def least_packets(self) -> int:
        """The stores of the sums do not count, since a kernel could do without them."""
        least = self._product.least_packets()
        return least if least > vectors(self._product.entry.out.nbytes) else vectors(self.entry.out.nbytes)

    def plans(self) -> Sequence[Any]:
        if refusal := self.chip.float_refusal:
            raise Refusal(("dtypes", "out"), f"{refusal}; requantise to 8 bits, and add a `convert`")
        plans = self._product.plans()
        kernel = self.build(plans[0])
        refuse_reserved_names(further_operands(self.entry.tensors), kernel.defined_names())
        refuse_too_much_workspace(kernel)
        return plans

    def write(self, kernel: Kernel, plan: Any) -> None:
        kernel.keeps_calls = True
        sums = kernel.allocate("all_sums", self.entry.out.size, "int32_t")
        with kernel.with_arguments({"out": sums}), kernel.block():
            self._product.write(kernel, plan)
        with kernel.with_arguments({ACC: sums}):
            self._formula.write(kernel, self._formula.plans()[0])
