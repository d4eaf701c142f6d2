"""The golden test of a matmul or a convolution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product as combinations
from math import hypot, sqrt

from kernwright.operators.spec import block_weights, epilogue_golden
from kernwright.operators.spec.contraction import ZERO_POINTS
from kernwright.operators.spec.dtypes import integer_range, is_float
from kernwright.operators.spec.entry import Entry, Tensor
from kernwright.operators.spec.golden import FurtherInputs, Golden, turns_for
from kernwright.operators.spec.quantisation import plus, table_sample
from kernwright.operators.testing.bounds import QFLOAT_SUM
from kernwright.operators.testing.samples import LEAST_FAR_SHARE

_LONGEST_FLOAT_SUM = 32_768
"""The tolerance of a longer sum would hide a lost term, unless most terms are 0."""
_FLOAT_TERMS_BY_ROOT = 5 * 10**6
"""With this over the root of a sum's length as the number of terms that are 1, the tolerance is 0.3."""
_HALF_OVERFLOWS_RARELY = 25_000
"""Sums of this usual size overflow float16 once in a hundred."""
_STEPS_FOR_A_TERM = 3.5
"""A sparse sum has this much of the result's range for each term. Its least term is then worth over 2 steps."""
_MOST_SPARSE_TURNS = 16
_POSITIONS_FOR_A_TERM = 16
"""The input of a sparse sum is thinned at random only so far that each term is left at this many positions."""


@dataclass(frozen=True)
class Product:
    """The sum of products alone."""

    terms: int
    lines: int
    """How many lines of weights meet the same input values."""
    positions: int
    """How many lines of the input meet the same weights."""
    summed_axes: tuple[tuple[int, ...], tuple[int, ...]]
    """The axes of each factor along which the terms lie, counted from the end."""
    prepare: Sequence[str]
    """Statements that bring the two factors into the form that `expression` takes."""
    expression: str
    """The numpy expression of the product, with `{0}` and `{1}` in place of the factors."""
    split: str
    per_channel: str = ""
    """The subscript that lines a vector up with the result's channels."""


def golden(entry: Entry, product: Product) -> Golden:
    if is_float(entry.operands[0].dtype):
        return _float_golden(entry, product)
    return _requantised_golden(entry, product) if "scale" in entry else _integer_golden(entry, product)


def _float_golden(entry: Entry, product: Product) -> Golden:
    x, w = (tensor.name for tensor in entry.operands[:2])
    widen = f"{x}, {w} = {x}.astype(float), {w}.astype(float)"
    total = product.expression.format(x, w)
    magnitude = product.expression.format(f"abs({x})", f"abs({w})")
    if "bias" in entry:
        total += f" + bias{product.per_channel}"
        magnitude += f" + abs(bias{product.per_channel})"
    scales = block_weights.companions(entry, w)[:1]
    slack = block_weights.slack(entry, x, w) if scales else []
    if entry.attrs.get("epilogue"):
        bodies = epilogue_golden.bodies(entry, [*product.prepare, widen], total, magnitude, product.terms, slack)
        inputs, wider = _epilogue_samples(entry, product)
        return Golden(inputs, *bodies, turns_for(entry, 32, entry.out.size), wider, product.split)
    slope = entry.attrs.get("negative_slope", 0)
    ending, further = [f"return {total}"], []
    if entry.attrs.get("activation") == "relu":
        activated = f"np.where(out > 0, out, out * {slope})" if slope else "np.maximum(out, 0)"
        ending = [f"out = {total}", f"return {activated}"]
        if product.positions < _POSITIONS_FOR_A_TERM:
            signs = (scales[0].name if scales else w, "bias")
            negated = {tensor.name: f'-given["{tensor.name}"]' for tensor in entry.operands if tensor.name in signs}
            further.append(FurtherInputs("negated_inputs", "The results that the ReLU hid are now positive.", negated))
    if scales:
        doc = "The input and the scales have all their bits, so the input and the weights may be rounded."
        inexact = {x: Golden.sample("terms", entry[x])} | block_weights.samples(entry, w, exact=False)
        further.append(FurtherInputs("inexact_inputs", doc, inexact))
    else:
        further += _sparse_float_inputs(entry, product)
    gain = f" * {abs(slope)}" if abs(slope) > 1 else ""
    errors = [f"bounds.summation(magnitude, {product.terms})", *["slack"] * bool(slack)]
    bound = " + ".join([*(error + gain for error in errors), f'compare.rounding(want, "{entry.out.dtype}")'])
    tolerance = [*product.prepare, widen, f"magnitude = {magnitude}", *slack, f"return {bound}"]
    expected, turns = [*product.prepare, widen, *ending], turns_for(entry, 4, entry.out.size)
    return Golden(_float_samples(entry, product), expected, tolerance, turns, further, product.split)


def _sparse_float_inputs(entry: Entry, product: Product) -> list[FurtherInputs]:
    """The error allowed in qfloat is wider, so that needs a sparser set, and needs it for shorter sums."""
    (x, w), sets = (tensor.name for tensor in entry.operands[:2]), []
    for name, arithmetic, width in (("sparse_inputs", "", 1), ("sparser_inputs", " in qfloat", QFLOAT_SUM)):
        if width * product.terms**1.5 > _LONGEST_FLOAT_SUM**1.5:
            period = -(-width * product.terms * round(sqrt(product.terms)) // _FLOAT_TERMS_BY_ROOT)
            thinned = {x: f'np.sign(given["{x}"])', w: _thinned(f'np.sign(given["{w}"])', 0, product, period)}
            doc = f"Most terms are 0, so that the error allowed{arithmetic} is less than one of the others, "
            doc += "which are 1 or -1."
            sets.append(FurtherInputs(name, doc, thinned, turns_for(entry, period, product.lines)))
    return sets


def _float_samples(entry: Entry, product: Product) -> dict[str, str]:
    """The input is about as large as `pre_add`, so that neither is lost when their sum is rounded."""
    added = abs(entry.attrs.get("pre_add", 0))
    if not added or 0.1 <= added <= 4:
        inputs, w_name = {it.name: Golden.sample("terms", it) for it in entry.operands}, entry.operands[1].name
        if block_weights.companions(entry, w_name):
            inputs |= block_weights.samples(entry, w_name) | {"a": block_weights.in_steps(entry, inputs["a"])}
        return inputs
    x = min(max(added, 1e-3), max(1, (65504 - added) / 8))
    typical = hypot(x, added) * sqrt(product.terms)
    w = min(1, _HALF_OVERFLOWS_RARELY / typical)
    spreads = zip(entry.operands, (x, w, typical * w / 8), strict=False)
    return {tensor.name: Golden.sample("terms", tensor, f"spread={spread:.3g}") for tensor, spread in spreads}


def _epilogue_samples(entry: Entry, product: Product) -> tuple[dict[str, str], list[FurtherInputs]]:
    """Weights that bring the sums into the epilogue's domain. To move their centre, both factors get a mean."""
    (x, w, *_), wanted, added = entry.operands, epilogue_golden.sampling(entry), entry.attrs.get("pre_add", 0)
    mean, inputs = 1 if wanted.centre else added, {x.name: Golden.sample("terms", x)}
    spread = wanted.spread / sqrt(product.terms) / hypot(1, mean)
    inputs[w.name] = Golden.sample("terms", w, f"spread={spread:.3g}")
    if wanted.centre:
        inputs[x.name] = Golden.sample("terms", x, f"mean={1 - added:g}")
        inputs[w.name] = Golden.sample("terms", w, f"spread={spread:.3g}", f"mean={wanted.centre / product.terms:.3g}")
    if "bias" in entry:
        inputs["bias"] = Golden.sample("terms", entry["bias"], f"spread={wanted.spread / 4:.3g}")
    wider = {w.name: Golden.sample("terms", w, f"spread={10 * spread:.3g}")}
    if block_weights.companions(entry, w.name):
        inputs |= block_weights.samples(entry, w.name, spread, wanted.centre / product.terms)
        wider = {x.name: inputs[x.name]} | block_weights.samples(entry, w.name, 10 * spread, exact=False)
        inputs[x.name] = block_weights.in_steps(entry, inputs[x.name])
    further = [FurtherInputs("wide_inputs", "Larger sums reach the epilogue's far clamps and tails.", wider)]
    return inputs | wanted.inputs, further * wanted.is_wide


def _integer_golden(entry: Entry, product: Product) -> Golden:
    x, w = entry.operands[:2]
    inputs, further = _factor_samples(entry, product), []
    lines = [*product.prepare, f"out = {product.expression.format(x.name, w.name)}"]
    is_rectified = entry.attrs["activation"] == "relu"
    if "bias" in entry and is_rectified:
        inputs["bias"] = _bias_sample(entry, *_sum_statistics([_Factor.uniform(x), _Factor.uniform(w)], product.terms))
        lines += [_biased(product), "return np.maximum(out, 0).astype(np.int32)"]
        extremes = {"bias": 'samples.with_extremes(given["bias"])'}
        further.append(FurtherInputs("extreme_inputs", "Two biases lie at the ends of int32.", extremes))
    else:
        if "bias" in entry:
            inputs["bias"] = Golden.sample("integers", entry["bias"])
            lines.append(f"out = out + bias{product.per_channel}")
        lines += ["out = out.astype(np.int32)  # wraps", f"return {_activated(entry)}"]
    if entry.attrs.get("overflow") == "saturate":
        reach = round(sqrt(2**29 / sqrt(product.terms)))
        small = {tensor.name: Golden.sample("between", tensor, -reach, reach) for tensor in (x, w)}
        further.append(FurtherInputs("small_inputs", "These sums do not saturate, so their first terms show.", small))
    turns = turns_for(entry, 16 if is_rectified else 2, entry.out.size)
    if is_rectified:
        turns = max(turns, turns_for(entry, 8, product.positions))
    return Golden(inputs, lines, turns=turns, further=further, split=product.split)


@dataclass(frozen=True)
class _Factor:
    """The mean and the mean square of a factor's distance from its zero point."""

    mean: float
    square: float

    @classmethod
    def uniform(cls, tensor: Tensor, zero: int = 0) -> "_Factor":
        low, high = integer_range(tensor.dtype)
        mean = (low + high) / 2 - zero
        return cls(mean, mean**2 + (high - low) ** 2 / 12)


def _sum_statistics(factors: Sequence[_Factor], terms: int) -> tuple[int, int]:
    """The mean of a sum of products, and the usual size of such a sum."""
    mean = terms * factors[0].mean * factors[1].mean
    return round(mean), round(abs(mean) + sqrt(terms * factors[0].square * factors[1].square))


def _factor_samples(entry: Entry, product: Product) -> dict[str, str]:
    factors = zip(entry.operands, product.summed_axes, strict=False)
    return {tensor.name: Golden.sample("integers", tensor, f"summed={axes[0]}") for tensor, axes in factors}


def _bias_sample(entry: Entry, mean: int, typical: int) -> str:
    """Biases as large as the sums. Over their whole range, they would leave little that is not clamped."""
    low, high = (max(-(2**31), min(end - mean, 2**31 - 1)) for end in (-typical, typical))
    return Golden.sample("between", entry["bias"], low, high)


def _biased(product: Product) -> str:
    return f"out = out.astype(np.int32) + bias{product.per_channel}.astype(np.int64)  # the sum wraps"


def _activated(entry: Entry) -> str:
    return "np.maximum(out, 0)" if entry.attrs["activation"] == "relu" else "out"


def _requantised_golden(entry: Entry, product: Product) -> Golden:
    tensors, zeros = entry.operands[:2], [entry.attrs[attr.name] for attr in ZERO_POINTS]
    centred = [
        f"{t.name}.astype(int){plus(-zero)}" if zero else t.name for t, zero in zip(tensors, zeros, strict=False)
    ]
    lines = [*product.prepare, f"out = {product.expression.format(*centred)}"]
    inputs = _factor_samples(entry, product)
    factors = [_Factor.uniform(tensor, zero) for tensor, zero in zip(tensors, zeros, strict=False)]
    mean, typical = _sum_statistics(factors, product.terms)
    place = min((0, 1), key=lambda place: abs(factors[place].mean))
    if 2 * abs(mean) > typical and abs(factors[place].mean) < 96:
        # The sums would all have one sign. So many values move to one end that this factor averages its zero point.
        (name, factor), zero = (tensors[place].name, factors[place]), zeros[place]
        end = integer_range(tensors[place].dtype)[factor.mean < 0]
        share = round(abs(factor.mean) / 127.5, 4)
        inputs[name] = f"samples.mixed(rng, {inputs[name]}, {share}, {end}, {end})"
        factors[place] = replace(factor, mean=0, square=(1 - share) * factor.square + share * (end - zero) ** 2)
        mean, typical = _sum_statistics(factors, product.terms)
    if is_float(entry.out.dtype):
        return _dequantised_golden(entry, product, inputs, lines, (mean, typical))
    scaled = f"{_activated(entry)} * scale{product.per_channel}.astype(float){plus(zeros[2])}"
    lines.append(_biased(product) if "bias" in entry else "out = out.astype(np.int32)  # wraps")
    lines.append(f"return np.clip({scaled}, *{integer_range(entry.out.dtype)})")
    inputs["scale"] = _scale_sample(entry, mean, typical)
    extremes, extreme_turns = {}, turns_for(entry, 8, entry.out.size)
    if "bias" in entry:
        inputs["bias"] = _bias_sample(entry, mean, typical)
        extremes["bias"] = 'samples.extreme_biases(given["bias"], turn)'
        extreme_turns = turns_for(entry, 2, entry["bias"].shape[-1])
    extremes["scale"] = 'samples.extreme_scales(given["scale"])'
    doc = "Huge and tiny values reach both clamps, and overflow what is too narrow."
    further = [*_sparse_inputs(entry, product), FurtherInputs("extreme_inputs", doc, extremes, extreme_turns)]
    turns = turns_for(entry, 32, entry.out.size)
    requantised = Golden(inputs, lines, turns=turns, further=further, split=product.split, zero_point=zeros[2])
    if "table" not in entry:
        return requantised
    return replace(requantised, inputs=inputs | {"table": table_sample(entry["table"])}, has_table=True)


def _dequantised_golden(
    entry: Entry, product: Product, inputs: dict[str, str], lines: Sequence[str], statistics: tuple[int, int]
) -> Golden:
    """`lines` make `out`, the exact sums. They, the bias and the scaled total are each rounded to float32."""
    wanted, scale = epilogue_golden.sampling(entry), f"scale{product.per_channel}"
    total, magnitude = "out", "abs(out)"
    if "bias" in entry:
        inputs["bias"], bias = _bias_sample(entry, *statistics), f"bias{product.per_channel}.astype(float)"
        total, magnitude = f"(out + {bias})", f"(abs(out) + abs({bias}))"
    step = wanted.spread / max(statistics[1], 1)
    inputs["scale"] = Golden.sample("between", entry["scale"], f"{step / 2:.3g}", f"{step:.3g}")
    lines = [*lines, "out = out.astype(np.int32).astype(float)  # wraps"]
    bodies = epilogue_golden.bodies(entry, lines, f"{total} * {scale}", f"{magnitude} * abs({scale})", 4)
    return Golden(inputs | wanted.inputs, *bodies, turns_for(entry, 32, entry.out.size), split=product.split)


def _scale_sample(entry: Entry, mean: int, typical: int) -> str:
    """Scales that take some of the results to the farther clamp."""
    (low, high), zero = integer_range(entry.out.dtype), entry.attrs["out_zero_point"]
    spread = typical - abs(mean)
    if "bias" in entry:
        mean, spread = 0, round(hypot(spread, typical / sqrt(3)))
    above, below = high - zero, (zero - low) * (entry.attrs["activation"] != "relu")
    room = max(above, below) if abs(mean) <= spread else above if mean > 0 else below
    scale = max(room, 16) / min(abs(mean) + 1.5 * spread, 2**31)
    factors = (0.5, 1.25) if entry["scale"].size > 2 else (0.999, 1.001)
    return Golden.sample("between", entry["scale"], *(f"{factor * scale:.4g}" for factor in factors))


def _sparse_inputs(entry: Entry, product: Product) -> list[FurtherInputs]:
    """Make each sum of a few terms of one sign, so that none is clamped and every term is worth over 2 steps.

    Neighbouring lines of weights keep different terms, and further turns keep those that the lines are too few for.
    """
    (x, w, *_), (x_zero, w_zero, zero) = entry.operands, (entry.attrs[attr.name] for attr in ZERO_POINTS)
    low, high = integer_range(entry.out.dtype)

    def room(x_end: int, w_end: int) -> int:
        if (x_end - x_zero) * (w_end - w_zero) > 0:
            return int(high - zero)
        return 0 if entry.attrs["activation"] == "relu" else int(zero - low)

    def merit(ends: tuple[int, int]) -> int:
        return int(room(*ends) * min(16, abs(ends[0] - x_zero)) * min(16, abs(ends[1] - w_zero)))

    x_end, w_end = max(combinations(integer_range(x.dtype), integer_range(w.dtype)), key=merit)
    if not merit((x_end, w_end)):
        return []
    period = -(-product.terms // max(1, int(room(x_end, w_end) / _STEPS_FOR_A_TERM)))
    x_period = max(1, min(-(-period // product.lines), product.positions // _POSITIONS_FOR_A_TERM))
    period = min(-(-period // x_period), product.lines * _MOST_SPARSE_TURNS)
    changes = {x.name: Golden.sample("far_from", x, x_zero, x_end), w.name: Golden.sample("far_from", w, w_zero, w_end)}
    if x_period > 1:
        changes[x.name] = f"samples.mixed(rng, {changes[x.name]}, 1 - 1 / {x_period}, {x_zero}, {x_zero})"
    if period > 1:
        changes[w.name] = _thinned(changes[w.name], w_zero, product, period)
    least_term = round(abs((x_end - x_zero) * (w_end - w_zero)) * LEAST_FAR_SHARE**2) + 1
    terms = -(-product.terms // (period * x_period))
    scale = 2.05 * room(x_end, w_end) / _STEPS_FOR_A_TERM / terms / least_term
    if "bias" in entry:
        changes["bias"] = Golden.sample("between", entry["bias"], -least_term // 2, least_term // 2)
    changes["scale"] = Golden.sample("between", entry["scale"], f"{scale:.3g}", f"{1.1 * scale:.3g}")
    doc = "Each sum has few terms, all of one sign, so that a lost term shows."
    return [FurtherInputs("sparse_inputs", doc, changes, -(-period // product.lines))]


def _thinned(weights: str, zero: int, product: Product, period: int) -> str:
    shift = f", shift=turn * {product.lines}" * (period > product.lines)
    return f"samples.thinned({weights}, {zero}, {list(product.summed_axes[1])}, period={period}{shift})"
