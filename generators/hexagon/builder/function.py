"""A C function, built with Python's control flow on the shared statement tree."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

from kernwright.generators.common.builder import CodeBuilder
from kernwright.generators.common.index import Int, Test, high, is_name, low, multiple, uses_of, variable
from kernwright.generators.common.statements import Group, Line, Loop, recorded_uses, render
from kernwright.generators.common.text import call, comment, wrapped
from kernwright.generators.hexagon.builder import values
from kernwright.generators.hexagon.builder.definitions import Definition
from kernwright.generators.hexagon.builder.values import INT_MAX, VECTOR, VOID, Callee, Operand, Pointer, Value
from kernwright.targets.hexagon import VECTOR_BYTES

UNROLL = "unroll"
NO_UNROLL = "nounroll"
"""clang may still pipeline a loop with this pragma."""
AS_WRITTEN = "clang loop unroll(disable) pipeline(disable)"
"""This suits a large loop. Unrolling it would outgrow the instruction cache, and pipelining only lengthens it."""

Step = tuple[Int | Pointer, Int]
"""A variable, and how far each pass of a loop moves it."""


class Function(CodeBuilder):
    """A static function. Calling the object gives a C call, which brings the definition into the source file.

    A parameter that the body never uses is left out of the definition and of every call.
    """

    integer_type, compact, records_uses = "int", True, True
    keeps_calls = False
    """Whether subroutines stay out of line. Inlined ones each keep their own room on the stack for spills."""

    def __init__(
        self, name: str, purpose: str = "", result: str = VOID, always_inline: bool = False, noinline: bool = False
    ) -> None:
        super().__init__()
        self.name, self._purpose, self._result = name, purpose, result
        self._attributes = ["always_inline"] * always_inline + ["noinline"] * noinline
        self._parameters: dict[str, tuple[str, Operand]] = {}
        """The declaration of each parameter, and the operand that stands for it in the body."""
        self._arguments: list[Operand] = []

    def __call__(self, *arguments: Operand) -> Value:
        passed = []
        for (name, (_, parameter)), argument in zip(self._parameters.items(), arguments, strict=True):
            if isinstance(parameter, Pointer) and isinstance(argument, Pointer):
                assert argument.alignment >= parameter.alignment, f"{argument} is misaligned for {self.name}"
            passed += [argument] if name in self._used_parameters else []
        return self._callee(*passed)

    # Parameters

    def value(self, name: str, ctype: str = VECTOR) -> Value:
        self._parameter(name, ctype, value := Value(name, ctype, (name,)))
        return value

    def integer(self, name: str, least: int = 0, most: int = INT_MAX, factor: int = 1) -> Int:
        self._parameter(name, "int", value := variable(name, least, most, factor))
        return value

    def pointer(self, name: str, element: str = "const uint8_t", restrict: bool = False, align: int = 1) -> Pointer:
        self._parameter(name, f"{element}*{' restrict' * restrict}", value := Pointer.named(name, element, align))
        return value

    @contextmanager
    def subroutine(self, name: str, purpose: str = "", always_inline: bool = False) -> Iterator[Function]:
        """Build a function and call it here. Its `take_` methods declare a parameter and pass its argument at once."""
        yield (function := Function(name, purpose, VOID, always_inline, self.keeps_calls and not always_inline))
        self.do(function(*function._arguments))

    def take_input(self, name: str, argument: Pointer, restrict: bool = False) -> Pointer:
        return self.take_output(name, argument.readonly, restrict)

    def take_output(self, name: str, argument: Pointer, restrict: bool = True) -> Pointer:
        self._arguments.append(argument)
        return self.pointer(name, argument.element, restrict, argument.alignment)

    def take_value(self, name: str, argument: Value) -> Value:
        self._arguments.append(argument)
        return self.value(name, argument.ctype)

    def take_integer(self, name: str, argument: Int, any_range: bool = False) -> Int:
        """The parameter has the argument's range, so a constant needs none. `any_range` allows it to change."""
        self._arguments.append(argument)
        known = () if any_range else (low(argument), high(argument), multiple(argument))
        return self.integer(name, *known)

    # Declarations. One whose variable is never used is dropped.

    def let(self, name: str, value: Int) -> Int:
        """Name an index. An equal one that has a name is not reused, since its counters may have moved since."""
        if is_name(value):
            return value
        name = self._declare(f"const {self.integer_type}", name, value)
        return variable(name, low(value), high(value), multiple(value))

    def mutable_integer(self, name: str, value: Int) -> Int:
        return variable(self.counter(name, value), 0, INT_MAX)

    def constant(self, name: str, value: Value) -> Value:
        return self.variable(name, value, "const ")

    def variable(self, name: str, value: Value, qualifier: str = "") -> Value:
        name = self._declare(qualifier + value.ctype, name, value)
        return Value(name, value.ctype, (name,))

    def variables(self, ctype: str, names: Iterable[str]) -> list[Value]:
        """Declare variables that have no value yet."""
        names = [self.fresh_name(name) for name in names]
        self.line(f"{ctype} {', '.join(names)};")
        return [Value(name, ctype, (name,)) for name in names]

    def point(self, name: str, pointer: Pointer) -> Pointer:
        return Pointer.named(self._declare(pointer.ctype, name, pointer), pointer.element, pointer.alignment)

    def array(self, name: str, count: int, ctype: str = VECTOR) -> Pointer:
        name = self.fresh_name(name)
        self.line(f"{ctype} {name}[{count}];")
        return Pointer.named(name, ctype, VECTOR_BYTES if ctype == VECTOR else 1)

    # Statements

    def line(self, text: str, *operands: Operand) -> None:
        """Add a statement that has no method of its own. `operands` must include all that `text` refers to."""
        self.add(Line(text, uses=uses_of(*operands)))

    def do(self, *effects: Value) -> None:
        self.line(f"{', '.join(map(str, effects))};", *effects)

    def assign(self, target: Operand, value: Operand) -> None:
        self.do(values.assignment(target, value))

    def advance(self, *steps: Step) -> None:
        self.do(*(values.increment(*step) for step in steps))

    def conceal(self, *variables: Pointer) -> None:
        """Make clang forget what it knows of these pointers. That costs no instruction."""
        operands = ", ".join(f'"+r"({pointer})' for pointer in variables)
        self.line(f'__asm__("" : {operands});', *variables)

    def returns(self, value: Operand | None = None) -> Function:
        """Add a `return`, and give back the function, which is often complete with that."""
        self.line("return;") if value is None else self.line(f"return {values.text_of(value)};", value)
        return self

    @contextmanager
    def into(self, group: Group) -> Iterator[None]:
        """Add statements to a group that lies elsewhere in the outermost block. What they declare stays there."""
        suspended = self._open, self._names
        self._open, self._names = [group], self._names[:1]
        yield
        self._open, self._names = suspended

    # Loops

    @contextmanager
    def loop_while(
        self, test: Test, *steps: Step, pragma: str = "", start: tuple[str, Int] | None = None
    ) -> Iterator[None]:
        """Open a `for` loop that moves variables after each pass. `start` declares one of them."""
        assert test is not True, "the loop would never end"
        increments = [values.increment(*step) for step in steps]
        declaration = f"int {start[0]} = {values.text_of(start[1])}" if start else ""
        opening = f"for ({declaration}; {test}; {', '.join(map(str, increments))})"
        loop = Loop(opening, pragma=pragma, compact=True, uses=uses_of(*start or (), test, *increments))
        with self.when(test is not False), self.inside(loop, *[start[0]] if start else []):
            yield

    @contextmanager
    def count_down(self, name: str, total: Int, step: int, *steps: Step) -> Iterator[Int]:
        """Yield what is left of `total`, in a rolled loop that takes `step` of it a pass and also moves pointers."""
        left = variable(name := self._unused(name), 0, INT_MAX)
        test = high(total) > 0 and left > 0
        with self.loop_while(test, (left, -step), *steps, pragma=NO_UNROLL, start=(name, total)):
            yield variable(name, 1, max(1, high(total)))

    @contextmanager
    def repeat(self, name: str, count: Int, pragma: str) -> Iterator[None]:
        """Open a do-while loop, since clang makes no hardware loop of a `for` with many accumulators."""
        if count == 1:
            yield
            return
        left = self.mutable_integer(name, count)
        with self.inside(Loop("do", pragma=pragma, closing=f" while (--{left});", uses=uses_of(left))):
            yield

    # The result

    def lines(self, indent: str = "  ") -> list[str]:
        """Return the body as C."""
        return [piece for line in render(self.body, indent) for piece in wrapped(line)]

    @cached_property
    def _used_parameters(self) -> dict[str, tuple[str, Operand]]:
        used = recorded_uses(self.body)
        return {name: parameter for name, parameter in self._parameters.items() if name in used}

    @cached_property
    def _callee(self) -> Callee:
        parameters = self._used_parameters.values()
        lines = comment(self._purpose.splitlines()) + [f"__attribute__(({each}))" for each in self._attributes]
        lines += call(f"static inline {self._result} {self.name}", [text for text, _ in parameters], " {")
        definition = Definition((self.name,), "\n".join([*lines, *self.lines(), "}"]), recorded_uses(self.body))
        return Callee(self.name, self._result, tuple(values.kind_of(each) for _, each in parameters), (definition,))

    def _parameter(self, name: str, ctype: str, operand: Operand) -> None:
        assert self.fresh_name(name, everywhere=True) == name, f"{self.name} already has a variable called {name}"
        self._parameters[name] = f"{ctype} {name}", operand

    def _declare(self, ctype: str, name: str, value: Operand) -> str:
        name = self.fresh_name(name)
        self.add(Line(f"{ctype} {name} = {values.text_of(value)};", declares=name, uses=uses_of(value)))
        return name
