"""Writes one step of a formula: its loads, its arithmetic and its stores, on up to 64 values."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from kernwright.generators.common.formula.graph import Node
from kernwright.generators.hexagon import isa, qfloat
from kernwright.generators.hexagon.builder import Function, Kernel, Pointer, Value
from kernwright.generators.hexagon.formula.elements import Elements
from kernwright.generators.hexagon.formula.lowering import ctype_of, evaluate, gives_qfloat, is_large, name_of
from kernwright.generators.hexagon.formula.passes import halves_multiplied

_ARITHMETIC = ("+", "-", "*", "/", "%", "quotient", "sum", "gelu")
"""An overflow in these has the bits of a NaN."""

Lanes = Sequence[Value]
"""A node's value in each vector of a step. One value stands for both if they are equal."""


class Step(NamedTuple):
    address: Callable[[str], Pointer]
    """This gives the step's first element of a tensor."""
    width: int
    known: dict[Node, Lanes]
    """The values that need no computing. What the step loads is added."""


class StepWriter:
    def __init__(
        self, kernel: Kernel, root: Node, elements: Elements, in_lanes: Collection[str], changing: Collection[Node]
    ) -> None:
        """The tensors `in_lanes` have an element for each lane. The nodes `changing` are new at each step."""
        self._k, self._nodes, self._elements = kernel, root.needed(), elements
        self._in_lanes, self._changing = in_lanes, changing
        self._functions: dict[tuple[Node, tuple[Node, ...], bool], Function] = {}

    def value(self, node: Node, name: str, step: Step, as_qfloat: bool = False) -> Lanes:
        known = step.known
        leaves = [each for each in self._nodes if self._is_leaf(each, known)]
        todo = node.needed(leaves)
        used = tuple(leaf for leaf in leaves if leaf is node or any(leaf in each.operands for each in todo))
        known |= {leaf: self._loaded(leaf, step) for leaf in used if leaf not in known}
        count = max(len(known[leaf]) for leaf in used)
        arguments = [{leaf: half_of(known[leaf], half) for leaf in used} for half in range(count)]
        if sum(each.op != "cast" for each in todo) <= 1:
            return [evaluate(self._k, node, each, as_qfloat) for each in arguments]
        return [self._function(node, name, used, as_qfloat)(*each.values()) for each in arguments]

    def store(self, name: str, dtype: str, node: Node, step: Step) -> None:
        is_qfloat = dtype == "float16" and gives_qfloat(node) and not self._is_leaf(node, step.known)
        lanes = self.value(node, "result", step, is_qfloat)
        values = [half_of(lanes, half) for half in range(self._elements.vectors(step.width))]
        if dtype in ("float32", "bfloat16") and any(each.op in _ARITHMETIC for each in node.needed()):
            values = list(map(qfloat.saturated, values))
        is_exact = dtype == "float16" and node.op in ("amax", "amin") and node.dtype != dtype
        if dtype == "float16" and not is_qfloat and not is_exact:
            values = [qfloat.qf_sum(value, isa.vzero()) for value in values]
        self._elements.store(self._k, step.address(name), values, dtype, step.width, is_exact)

    def named(self, name: str, lanes: Lanes) -> Lanes:
        names = [f"{name}{half}" for half in range(2)] if len(lanes) > 1 or name in self._k.arguments else [name]
        return [it if it.text.isidentifier() else self._k.constant(names[at], it) for at, it in enumerate(lanes)]

    def _is_leaf(self, node: Node, known: Mapping[Node, Lanes]) -> bool:
        return node in known or node.op == "input" or bool(self._factors(node))

    def _factors(self, node: Node) -> Sequence[Node]:
        """Return the float16 operands of a product that one instruction loads, widens and multiplies."""
        factors = halves_multiplied(node)
        return factors if all(it in self._changing and it.name in self._in_lanes for it in factors) else ()

    def _function(self, node: Node, name: str, leaves: tuple[Node, ...], as_qfloat: bool) -> Function:
        if (key := (node, leaves, as_qfloat)) not in self._functions:
            title = self._k.fresh_name(f"compute_{name}", everywhere=True)
            is_shared, names = is_large(node.needed(leaves)), Function("")
            f = Function(title, "Returns a qfloat." * as_qfloat, ctype_of(node), not is_shared, noinline=is_shared)
            parameters = {leaf: f.value(names.fresh_name(name_of(leaf)), ctype_of(leaf)) for leaf in leaves}
            self._functions[key] = f.returns(evaluate(f, node, parameters, as_qfloat))
        return self._functions[key]

    def _loaded(self, node: Node, step: Step) -> Lanes:
        k, elements, name = self._k, self._elements, name_of(node)
        if factors := self._factors(node):
            return elements.load_product(k, name, [step.address(factor.name) for factor in factors], step.width)
        source = step.address(node.name)
        if node.name in self._in_lanes:
            return self.named(name, elements.load(k, name, source, node.dtype, step.width))
        return [k.constant(f"{name}_splat", elements.splat(source, node.dtype))]


def half_of(lanes: Lanes, half: int) -> Value:
    return lanes[half % len(lanes)]
