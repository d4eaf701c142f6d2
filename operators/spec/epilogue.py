"""The `epilogue` of a matmul or a convolution: an expression of the sums, `acc`, and of further operands."""

from collections.abc import Mapping, Sequence
from typing import Any

from kernwright.operators.spec import expression
from kernwright.operators.spec.attrs import Attr
from kernwright.operators.spec.dtypes import is_float
from kernwright.operators.spec.entry import Entry, Refusal, Shape, Tensor
from kernwright.operators.spec.expression import Apply, Node
from kernwright.operators.spec.expression_types import FLOAT, typed
from kernwright.operators.spec.operator import Attrs, Tensors, check_operand_names

ACC = "acc"
OFFSETS = "zero_point_offsets"
"""What a kernel calls the corrections for its input's zero point."""
EPILOGUE = Attr(
    "epilogue",
    "An expression of `acc`, which is the sum with its bias and scale, and of further operands",
    "",
    {"type": "string"},
)
_NAMED = ("bias", "scale", "table", "b_scales", "b_zero_points", "out")


def sum_names(attrs: Mapping[str, Any]) -> tuple[str, ...]:
    """Return what an epilogue calls the sums. A gated product has two for each element of its result."""
    return ("gate", "up") if attrs.get("gated") else (ACC,)


def further_operands(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Return those of a product's tensors that its entry names itself."""
    return [tensor for tensor in tensors[2:] if tensor.name not in _NAMED]


def tree_of(entry: Entry) -> Node:
    """Return the typed tree that makes a float result, with the activation last."""
    dtypes = dict.fromkeys(sum_names(entry.attrs), "float32")
    dtypes |= {tensor.name: tensor.dtype for tensor in further_operands(entry.tensors)}
    tree, types = typed(expression.parse(entry.attrs.get("epilogue") or ACC, dtypes, "epilogue"), dtypes)
    tree = tree if types[tree] == FLOAT else Apply("float", (tree,))
    if entry.attrs["activation"] != "relu":
        return tree
    positive, slope = Apply("relu", (tree,)), entry.attrs["negative_slope"]
    return Apply("+", (positive, Apply("*", (Apply("min", (tree, 0.0)), slope)))) if slope else positive


def check_epilogue(tensors: Tensors, attrs: Attrs, shape: Shape) -> None:
    """Check the epilogue of a product whose result has `shape`, and normalise its text."""
    further = further_operands(list(tensors.values()))
    names, text = [tensor.name for tensor in further], attrs.get("epilogue", "")
    if not text:
        for name in names:
            raise Refusal(("shapes", name), f"there is no epilogue to use {name}; add one, or remove its shape")
        return
    if not is_float(tensors["out"].dtype):
        message = f"an epilogue gives floats, not {tensors['out'].dtype}; 8-bit factors need a scale and a float out"
        raise Refusal(("attrs", "epilogue"), message)
    check_operand_names([name for name in tensors if name != "out"])
    for name in {*sum_names(attrs), OFFSETS}.intersection(names):
        raise Refusal(("shapes", name), f"the operand name {name} has another use in an epilogue; use my_{name}")
    tree = expression.parse(text, [*sum_names(attrs), *names], "epilogue")
    attrs["epilogue"], used = expression.text_of(tree), set(expression.walk(tree))
    for name in (name for name in sum_names(attrs) if name not in used):
        share = "half of the product" if attrs.get("gated") else "the product"
        raise Refusal(("attrs", "epilogue"), f"the epilogue does not use {name}, which is {share}")
    for tensor in further:
        if tensor.name not in used:
            raise Refusal(("shapes", tensor.name), f"the epilogue does not use {tensor.name}; remove its shape")
        sizes = zip(tensor.shape[::-1], shape[::-1], strict=False)
        if len(tensor.shape) > len(shape) or any(own not in (1, whole) for own, whole in sizes):
            rule = "counted from the last, each size must be the result's or 1"
            raise Refusal(("shapes", tensor.name), f"{tensor} does not broadcast to out{list(shape)}: {rule}")
