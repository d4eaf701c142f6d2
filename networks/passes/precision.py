"""Choose the dtype in which each float tensor is stored, and convert it where a kernel needs another.

Vector kernels compute in float32 and take any dtypes, so narrowing pays only around a product: the cube unit multiplies
16 bits, and its factors and results are most of the traffic. Under `mixed`, everything else stays float32.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import frexp

import numpy as np

from kernwright.networks.calls import Call, Constant, Lowering, Operand
from kernwright.networks.graph import Array, Value
from kernwright.networks.passes.hazards import CAST, MASK, Misfit, misfit
from kernwright.operators.spec.dtypes import SIZES, is_float
from kernwright.operators.spec.network import Decision

WIDE = "float32"
_FACTORS = {"matmul": ("a", "b"), "conv2d": ("x", "w"), "conv_transpose2d": ("x", "w"), "attention": ("q", "k", "v")}
_MOVES = ("transpose", "gather", "broadcast", "pool2d", "copy", "slice", "concat", "pad", "resize", "cache_update")
"""The result of these operators has their data's dtype."""
_LARGE_CONSTANT = 2**16
"""Narrowing a constant of this many elements saves enough memory to be worth it."""
_SCALED_PEAK_BITS = 10

Observer = Callable[[Sequence[str]], Iterator[tuple[str, Array]]]
"""An observer yields the values that the samples give the named tensors of the model."""


@dataclass(frozen=True)
class Evidence:
    hazards: Mapping[str, str]
    """Why a tensor needs float32, by its name."""
    cast: Collection[str]
    """The tensors that the model casts to float32, though they may be float32 already."""
    observe: Observer


def assign_precision(
    lowering: Lowering, calls: Sequence[Call], ports: Mapping[str, str], evidence: Evidence
) -> tuple[list[Call], list[Decision]]:
    """Return the calls with their dtypes. `ports` has the dtype of each buffer that the caller writes or reads."""
    policy = _Policy(lowering, calls, ports, evidence)
    writer = _Writer(lowering, policy, ports, calls)
    for call in calls:
        writer.add(call)
    return writer.calls, [Decision(list(names), *key) for key, names in writer.decisions.items()]


def _floats(call: Call) -> dict[str, Operand]:
    """Return the operands whose dtype is open. A quantised product's scale is not among them."""
    return {key: it for key, it in call.operands.items() if is_float(it.dtype) and key != "scale"}


def _factors(call: Call) -> dict[str, Operand]:
    return {key: call.operands[key] for key in _FACTORS[call.op] if key in call.operands}


def _is_product(call: Call) -> bool:
    return call.op in _FACTORS and is_float(call.out.dtype)


class _Policy:
    """The dtype that each tensor should have, and why. Tensors that a move joins form a group, and get one dtype."""

    def __init__(self, lowering: Lowering, calls: Sequence[Call], ports: Mapping[str, str], evidence: Evidence) -> None:
        self.narrow, self.is_mixed, self._ports = lowering.floats, lowering.options.precision == "mixed", ports
        self._groups: dict[str, list[str]] = {}
        for call in (call for call in calls if call.op in _MOVES and is_float(call.out.dtype)):
            self._join([call.out.name, *(operand.name for operand in _floats(call).values())])
        products = list(filter(_is_product, calls))
        self._factors = {factor.name for call in products for factor in _factors(call).values()}
        self._results = {call.out.name for call in products}
        self._cast = set(map(lowering.buffer, evidence.cast))
        self._sums = {
            it.name for call in calls if call.op in ("reduce", "formula") for it in (call.out, *call.inputs.values())
        }
        constants = {it.name: it for call in calls for it in _floats(call).values() if isinstance(it, Constant)}
        self._large = {name for name, it in constants.items() if it.size >= _LARGE_CONSTANT and products}
        hazards = {name: why for name, why in evidence.hazards.items() if self.is_mixed or why == MASK}
        self._hazards = {lowering.buffer(name): why for name, why in hazards.items()}
        self.misfits: dict[str, Misfit] = {}
        if self.narrow != WIDE:
            for name, constant in constants.items():
                self._examine(name, constant.array, varies=False)
        if self.is_mixed:
            named = {it.name: None for call in calls for it in (call.out, *call.inputs.values()) if is_float(it.dtype)}
            for name, values in evidence.observe([name for name in named if self.choice(name)[0] != WIDE]):
                self._examine(name, values, varies=True)

    def choice(self, name: str) -> tuple[str, str]:
        """Return the tensor's dtype and the reason for it."""
        group = self._groups.get(name, [name])
        if hazard := self.hazard(name):
            return WIDE, hazard
        if not self.is_mixed:
            return self.narrow, f"the entry has `precision: {self.narrow}`"
        if not self._factors.isdisjoint(group):
            return self.narrow, "it is a factor of a product"
        if held := [self._ports[each] for each in group if each in self._ports]:
            return max(held, key=SIZES.__getitem__) if len(set(held)) == 1 else WIDE, "the caller holds it so"
        if not self._cast.isdisjoint(group):
            return WIDE, CAST
        if not self._sums.isdisjoint(group) and self._results.isdisjoint(group):
            return WIDE, "it is a sum or the terms of one, as a norm's squares are"
        if not self._results.isdisjoint(group):
            return self.narrow, "it is a product's result, which is summed in float32 and rounded once"
        if not self._large.isdisjoint(group):
            return self.narrow, "it is a large constant, or is taken from one"
        return WIDE, "no product reads or writes it, so narrowing would save little"

    def hazard(self, name: str) -> str | None:
        return next((self._hazards[each] for each in self._groups.get(name, [name]) if each in self._hazards), None)

    def _join(self, names: Sequence[str]) -> None:
        group = list(dict.fromkeys(each for name in names for each in self._groups.get(name, [name])))
        self._groups |= dict.fromkeys(group, group)

    def _examine(self, name: str, values: Array, varies: bool) -> None:
        if found := misfit(values, self.narrow, varies):
            self.misfits[name] = max(found, self.misfits.get(name, found), key=lambda it: it.peak)
            self._hazards.setdefault(name, f"{'on the test inputs, ' * varies}its values are {found.words}")


class _Writer:
    """Rewrites the calls in order, and keeps track of the dtypes in which each tensor is held."""

    def __init__(self, lowering: Lowering, policy: _Policy, ports: Mapping[str, str], calls: Sequence[Call]) -> None:
        self.calls: list[Call] = []
        self.decisions: dict[tuple[str, str], dict[str, None]] = {}
        self._lowering, self._policy, self._ports = lowering, policy, ports
        self._read = {value.name for call in calls for value in call.inputs.values()}
        made = {call.out.name for call in calls}
        self._held = {name: {dtype: name} for name, dtype in ports.items() if name not in made}
        """The buffers of each tensor by dtype, the original first."""

    def add(self, call: Call) -> None:
        if _is_product(call):
            self._product(call)
        elif call.op in _MOVES and is_float(call.out.dtype):
            self._move(call)
        else:
            dtypes = {key: self._own_dtype(operand) for key, operand in _floats(call).items()}
            if call.op == "rope" and dtypes["cos"] != dtypes["sin"]:
                dtypes |= {"cos": WIDE, "sin": WIDE}
            self._emit(call, dtypes, self._result_dtype(call.out))

    def _move(self, call: Call) -> None:
        dtype = self._decided(call.out.name)
        if call.op == "copy":  # This gives an output a buffer of its own, and can convert it on the way.
            before, after = self._own_dtype(call.operands["x"]), self._ports[call.out.name]
            self._emit(replace(call, op="copy" if before == after else "convert"), {"x": before}, after)
        else:
            self._emit(call, dict.fromkeys(_floats(call), dtype), dtype)

    def _product(self, call: Call) -> None:
        policy, factors = self._policy, _factors(call).values()
        is_cast = policy.hazard(call.out.name) == CAST  # The cast of a factor is gone, and has marked what follows.
        if policy.narrow != WIDE and not is_cast and not any(policy.hazard(factor.name) for factor in factors):
            for factor in factors:
                self._decided(factor.name)
            self._product_in(call, policy.narrow, self._result_dtype(call.out))
        elif call.op not in ("matmul", "attention"):
            self._scaled_convolution(call)
        else:
            for factor in factors:
                self._record(factor.name, WIDE, policy.hazard(factor.name) or "it is a factor of a float32 product")
            if call.op == "attention":
                self._product_in(call, WIDE, WIDE)
            else:
                self._wide_matmul(call)

    def _product_in(self, call: Call, dtype: str, out: str) -> None:
        dtypes, out = dict.fromkeys(_FACTORS[call.op], dtype), out if out == dtype else WIDE
        if mask := _floats(call).get("mask"):
            dtypes["mask"] = self._own_dtype(mask)
        if bias := call.operands.get("bias"):
            own = out if isinstance(bias, Constant) else self._own_dtype(bias)
            dtypes["bias"] = dtype if own == dtype and bias.name not in self._policy.misfits else WIDE
        self._emit(call, dtypes, out)

    def _wide_matmul(self, call: Call) -> None:
        """Multiply in float32: on the cube unit if it can, and otherwise on the vector unit, which has no epilogue."""
        if self._lowering.multiplies(WIDE):
            self._record(call.out.name, WIDE, self._policy.hazard(call.out.name) or "a float32 product gives it")
            self._emit(call, dict.fromkeys(call.operands, WIDE), WIDE)
            return
        factors = {key: call.operands[key] for key in "ab"}
        text, slope = "a + b" if "bias" in call.operands else "a", call.attrs.get("negative_slope")
        if call.attrs.get("activation") == "relu":
            text = f"relu({text})" + (f" + min({text}, 0) * {slope}" if slope else "")
        sums = call.out if text == "a" else self._lowering.temporary(call.out)
        attrs = {key: call.attrs[key] for key in ("trans_a", "trans_b")}
        self._emit(Call("vector_matmul", call.nodes, factors, sums, attrs), dict.fromkeys(factors, WIDE), WIDE)
        if text != "a":
            operands = {"a": sums} | ({"b": call.operands["bias"]} if "bias" in call.operands else {})
            self.add(Call("elementwise", call.nodes, operands, call.out, {"expr": text}))

    def _scaled_convolution(self, call: Call) -> None:
        """Convolve in float16, for want of a float32 kernel, with powers of two that bring the factors into range."""
        operands, total = dict(call.operands), 1.0
        for key in _FACTORS[call.op]:
            factor, found = operands[key], self._policy.misfits.get(operands[key].name)
            gain = 2.0 ** (_SCALED_PEAK_BITS - frexp(found.peak)[1]) if found else 1
            operands[key], total = self._times(call, factor, gain, "float16"), total * gain
            how = "scaled into range and rounded" if gain != 1 else "rounded"
            self._record(factor.name, "float16", f"no kernel convolves float32, so it is {how} for the convolution")
        if "bias" in operands:
            operands["bias"] = self._times(call, operands["bias"], total, WIDE)
        sums = call.out if total == 1 else self._lowering.temporary(call.out)
        self._product_in(replace(call, operands=operands, out=sums), "float16", WIDE)
        if total != 1:
            self.add(Call("elementwise", call.nodes, {"a": sums}, call.out, {"expr": f"a * {1 / total!r}"}))

    def _times(self, call: Call, operand: Operand, gain: float, dtype: str) -> Operand:
        if gain == 1:
            return operand
        if isinstance(operand, Constant):
            return replace(operand, array=np.asarray(operand.array, np.float32) * np.float32(gain))
        scaled = self._lowering.temporary(operand)
        scaling = Call("elementwise", call.nodes, {"a": operand}, scaled, {"expr": f"a * {gain!r}"})
        self._emit(scaling, {"a": self._own_dtype(operand)}, dtype)
        return scaled

    def _own_dtype(self, operand: Operand) -> str:
        if isinstance(operand, Value):
            return next(iter(self._held[operand.name]))
        own = operand.array.dtype.name
        # Widening a float16 constant gains nothing on Hexagon, whose kernels widen it as they load it.
        is_kept = own == self._policy.narrow or (own == "float16" and self._lowering.is_hexagon)
        return own if is_kept else self._decided(operand.name)

    def _result_dtype(self, out: Value) -> str:
        """Return the dtype for a result whose kernel can write any. The caller's buffer is written directly."""
        if not is_float(out.dtype):
            return out.dtype
        if out.name in self._ports and not (out.name in self._read and self._policy.hazard(out.name)):
            return self._ports[out.name]
        return self._decided(out.name)

    def _decided(self, name: str) -> str:
        dtype, reason = self._policy.choice(name)
        self._record(name, dtype, reason)
        return dtype

    def _record(self, name: str, dtype: str, reason: str) -> None:
        self.decisions.setdefault((dtype, reason), {})[name.rstrip("'")] = None

    def _emit(self, call: Call, dtypes: Mapping[str, str], dtype: str) -> None:
        operands = {key: self._as(it, dtypes[key]) if key in dtypes else it for key, it in call.operands.items()}
        out, wanted = replace(call.out, dtype=dtype), self._ports.get(call.out.name, dtype)
        out = out if wanted == dtype else self._lowering.another(out, dtype)
        self._held[call.out.name] = {dtype: out.name}
        self.calls.append(replace(call, operands=operands, out=out))
        if wanted != dtype:
            self._held[call.out.name][wanted] = call.out.name
            self.calls.append(Call("convert", (), {"x": out}, replace(call.out, dtype=wanted)))

    def _as(self, operand: Operand, dtype: str) -> Operand:
        """Return the operand in that dtype, after a conversion if it is not held so yet."""
        if isinstance(operand, Constant):
            return replace(operand, dtype=dtype)
        held = self._held[operand.name]
        if dtype not in held:
            own, name = next(iter(held.items()))
            converted = self._lowering.another(replace(operand, dtype=dtype), dtype)
            self.calls.append(Call("convert", (), {"x": Value(name, operand.shape, own)}, converted))
            held[dtype] = converted.name
        return Value(held[dtype], operand.shape, dtype)
