"""A call of one kernel, and the state that is shared while a graph is lowered to calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

import numpy as np

from kernwright import operators
from kernwright.generators.kernel import generator_for, supported_dtypes
from kernwright.networks import refusals
from kernwright.networks.graph import Array, Graph, ModelError, Node, Unsupported, Value
from kernwright.operators.spec.dtypes import ALL, is_float
from kernwright.operators.spec.entry import Entry, Holding, Refusal, Shape
from kernwright.operators.spec.network import Precision
from kernwright.schema.entries import Check
from kernwright.schema.validation import validator_for
from kernwright.targets import BACKENDS


@dataclass(frozen=True)
class Options:
    target: str
    precision: Precision = "mixed"
    cores: int = 0
    is_import: bool = False
    """In an import, the caller converts: it holds floats in the cube unit's dtype, and quantises and casts."""


@dataclass(frozen=True, eq=False)
class Constant:
    """An operand that is known ahead of time. Its array gets the kernel's dtype only when it is stored."""

    name: str
    array: Array
    dtype: str

    @classmethod
    def of(cls, name: str, array: Array) -> "Constant":
        return cls(name, array, array.dtype.name)

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def size(self) -> int:
        return self.array.size

    def reshape(self, shape: Sequence[int]) -> "Constant":
        return replace(self, array=self.array.reshape(shape))

    def broadcast(self, shape: Sequence[int]) -> "Constant":
        return replace(self, array=np.broadcast_to(self.array, tuple(shape)))

    def stored(self) -> Array:
        return self.array.astype(self.dtype, copy=False)


Operand = Value | Constant


@dataclass(frozen=True)
class Call:
    op: str
    nodes: tuple[str, ...]
    """The model's nodes that the call serves, the leading one first. A conversion may serve none."""
    operands: Mapping[str, Operand]
    out: Value
    attrs: Mapping[str, Any] = field(default_factory=dict)
    layouts: Mapping[str, Holding] = field(default_factory=dict)

    @property
    def constants(self) -> dict[str, Constant]:
        return {name: operand for name, operand in self.operands.items() if isinstance(operand, Constant)}

    @property
    def inputs(self) -> dict[str, Value]:
        return {name: operand for name, operand in self.operands.items() if isinstance(operand, Value)}

    def with_layout(self, layout: Holding, *keys: str) -> "Call":
        return replace(self, layouts={**self.layouts, **dict.fromkeys(keys, layout)})

    def fields(self) -> dict[str, Any]:
        """Return the call's entry as a manifest would hold it, without the name and what defaults would give."""
        operator = operators.named(self.op)
        shapes = {name: list(operand.shape) for name, operand in self.operands.items()}
        declared = {operand.name: operand for operand in (*operator.operands_among(shapes), operator.out)}
        dtypes = {name: operand.dtype for name, operand in (*self.operands.items(), ("out", self.out))}
        first = next(iter(dtypes.values()))
        implied = {n: operator.implied_dtype(n, first, shapes) for n in dtypes if n == "out" or not declared[n].data}
        dtypes = {name: dtype for name, dtype in dtypes.items() if implied.get(name) != dtype}
        usual = {attr.name: attr.default for attr in operator.all_attrs}
        attrs = {name: value for name, value in self.attrs.items() if name == "kind" or value != usual[name]}
        if layouts := {name: held for name, held in self.layouts.items() if held != declared[name].layouts[0]}:
            attrs["layouts"] = layouts
        return {
            "op": self.op,
            "shapes": shapes | ({"out": list(self.out.shape)} if operator.needs_out_shape else {}),
            "dtypes": first if set(dtypes.values()) == {first} and not implied.keys() & dtypes.keys() else dtypes,
            **({"attrs": attrs} if attrs else {}),
        }


def entry_or_refusal(fields: dict[str, Any], target: str, check: Check) -> Entry | Refusal:
    """Build an entry through its operator's declaration. Of several refusals, that of the first field is returned."""
    operator = operators.named(fields["op"])
    if not (found := validator_for(operator.name, "epilogue" in fields.get("attrs", ())).refusals(fields)):
        try:
            check(entry := operator.entry("unnamed", target, fields["shapes"], fields["dtypes"], fields.get("attrs")))
            return entry
        except* Refusal as group:
            found = [error for error in group.exceptions if isinstance(error, Refusal)]
    return min(found, key=lambda refusal: _position(fields, refusal.path))


def _position(value: Any, path: Sequence[str | int]) -> list[int]:
    """Return the index of each key of `path` within its mapping, as far as `value` has those keys."""
    if not (path and isinstance(value, dict) and path[0] in value):
        return []
    return [list(value).index(path[0]), *_position(value[path[0]], path[1:])]


class Lowering:
    """The graph as one target sees it."""

    def __init__(self, graph: Graph, options: Options, check: Check) -> None:
        self.graph, self.options, self.target, self._check = graph, options, options.target, check
        self.is_hexagon = BACKENDS[self.target] == "hexagon"
        self.floats = self._narrow_dtype()
        """The dtype that floats are narrowed to. They all have it until the precision pass has chosen theirs."""
        self.notes: dict[str, None] = {}
        """The notes tell the caller of an import what it has to do or know."""
        self.origins: dict[str, str] = {}
        """The tensor that a buffer holds in another dtype or layout, by the buffer's name."""
        self._views: dict[str, str] = {}
        self._verdicts: dict[str, Entry | Refusal] = {}
        self._cycles: dict[str, float] = {}

    def multiplies(self, dtype: str) -> bool:
        return any(dtype in row["a"] for row in supported_dtypes("matmul", self.target))

    def _narrow_dtype(self) -> str:
        """Choose the type that products take. A bfloat16 model keeps its range where the chip allows.

        HVX multiplies float32 as fast as float16, so there it serves for an import, and in place of bfloat16.
        """
        precision = self.options.precision
        if not self.multiplies("float16") or precision == "float32":
            return "float32"
        if self.is_hexagon and (self.options.is_import or precision == "bfloat16"):
            return "float32"
        if precision == "mixed":
            uses_bfloat16 = any(value.dtype == "bfloat16" for value in self.graph.values.values())
            return "bfloat16" if uses_bfloat16 and self.multiplies("bfloat16") else "float16"
        if not self.multiplies(precision):
            raise ModelError(f"{self.target} has no {precision}; use `precision: mixed`")
        return precision

    def dtype(self, name: str) -> str:
        dtype = self.graph.value(name).dtype
        if dtype not in ALL:
            raise Unsupported(f"{name} is {dtype}, which no kernel takes")
        return self.floats if is_float(dtype) else dtype

    def view(self, name: str, of: str, follow: bool = True) -> None:
        """Say that `name` lies in the buffer of the tensor `of`, or without `follow` in the buffer of that name."""
        self._views[name] = self.buffer(of) if follow else of

    def buffer(self, name: str) -> str:
        """Return the tensor that holds the bytes of `name`, which may be a view."""
        return self._views.get(name, name)

    def value(self, name: str, shape: Sequence[int] | None = None) -> Value:
        if not self.graph.value(name).size:
            raise Unsupported(f"{name} is {list(self.graph.shape(name))}, and a kernel cannot take an empty tensor")
        return Value(self.buffer(name), self.graph.shape(name) if shape is None else tuple(shape), self.dtype(name))

    def operand(self, name: str, shape: Sequence[int] | None = None) -> Operand:
        value = self.value(name, shape)
        if name not in self.graph.constants:
            return value
        return Constant(name, self.graph.constants[name].reshape(value.shape), value.dtype)

    def temporary(self, like: Value) -> Value:
        """Return a new buffer, for a step that the model does not name."""
        return replace(like, name=self.graph.fresh(like.name, like.shape, like.dtype))

    def another(self, value: Value, form: str) -> Value:
        """Return a new buffer that holds the same tensor in another form, which is a dtype or a layout."""
        name = f"{value.name}:{form}"
        while name in self.graph.values:
            name += "'"
        self.graph.values[name] = replace(value, name=name)
        self.origins[name] = self.origins.get(value.name, value.name)
        return self.graph.values[name]

    def call(self, op: str, node: Node, operands: Mapping[str, Operand], **attrs: Any) -> Call:
        """Return a call of `op` that gives the node's result."""
        return Call(op, node.names, operands, self.value(node.output), attrs)

    def entry(self, call: Call) -> Entry:
        """Return the call's entry, or raise Unsupported with the reason that a build of that entry would give."""
        if isinstance(verdict := self._verdict(call), Refusal):
            tensors = (*call.operands.items(), ("out", call.out))
            raise Unsupported(refusals.reworded(verdict, self.target, {k: self._as_told(v) for k, v in tensors}))
        return verdict

    def accepts(self, call: Call) -> bool:
        return isinstance(self._verdict(call), Entry)

    def cycles(self, call: Call) -> float:
        """Return the estimate by which the call's kernel is planned. It is infinite if there is no such kernel."""
        if (key := repr(entry := self.entry(call))) not in self._cycles:
            try:
                self._cycles[key] = generator_for(entry).cycles()
            except Refusal:
                self._cycles[key] = inf
        return self._cycles[key]

    def checked(self, call: Call) -> Call:
        """Return the call with its result in the kernel's own shape, or raise Unsupported."""
        out = self.entry(call).out
        if out.size != call.out.size:
            raise Unsupported(f"{call.op} would give {list(out.shape)}, and the model has {list(call.out.shape)}")
        return replace(call, out=call.out.reshape(out.shape))

    def _as_told(self, operand: Operand) -> tuple[str, str]:
        """Return an operand's name and dtype as the model has them."""
        name = self.origins.get(operand.name, operand.name)
        return name.rstrip("'"), self.graph.values.get(name, operand).dtype

    def _verdict(self, call: Call) -> Entry | Refusal:
        """No kernel convolves float32. The precision pass will round such factors, so they are judged as float16."""
        is_convolution = call.op in ("conv2d", "conv_transpose2d") and self.multiplies("float16")
        if is_convolution and call.operands["x"].dtype == "float32":
            rounded = {key: replace(call.operands[key], dtype="float16") for key in "xw"}
            call = replace(call, operands={**call.operands, **rounded})
        fields = self.on_cores(call).fields()
        if (key := repr(fields)) not in self._verdicts:
            self._verdicts[key] = entry_or_refusal(fields, self.target, self._check)
        return self._verdicts[key]

    def on_cores(self, call: Call) -> Call:
        return replace(call, attrs={**call.attrs, "cores": self.options.cores}) if self.options.cores else call
