"""Inputs for golden tests, chosen so that a faulty kernel cannot give the right answer.

Where one tensor is too small for all the cases, `turn` counts the input sets, and each set takes the next cases.
"""

from collections.abc import Callable, Sequence
from math import gcd, prod

import numpy as np
from ml_dtypes import finfo

from kernwright.operators.testing import reference
from kernwright.operators.testing.compare import Array

_RUN = 4
"""Extremes come in runs as long as the widest dot-product instruction, so that one instruction sees only them."""
_CHUNK = 2**18
LEAST_FAR_SHARE = 0.8
"""`far_from` keeps its values at least this share of the way to the end."""


def distinct_rows(rng: np.random.Generator, shape: Sequence[int], dtype: str, row: int) -> Array:
    """Random bit patterns, NaNs included. The rows, of `row` elements each, all differ if they are wide enough."""
    if dtype == "bool":
        return rng.integers(0, 2, shape, np.bool_)
    rows, width = prod(shape) // row, row * np.dtype(dtype).itemsize
    data = rng.integers(0, 2**64, -(-rows * width // 8), np.uint64).view(np.uint8)[: rows * width].reshape(rows, width)
    if rows <= 256 ** min(width, 4):  # More labels would repeat with a period, and hide a slip by that many rows.
        labels = np.arange(rows, dtype="<u4")
        labels *= np.uint32(0x9E3779B1)  # Multiplying by an odd number permutes the integers of every width.
        labels += np.uint32(rng.integers(2**32))
        data[:, :4] = labels.view(np.uint8).reshape(rows, 4)[:, :width]
    return data.view(dtype).reshape(shape)


def index_cases(dtype: str, rows: int) -> list[int]:
    """An inner row from either end, the first and last row, and indices out of range, some only in their high bits."""
    limits = np.iinfo(dtype)
    inside = [rows * 5 // 7, -1 - rows * 3 // 5, -1, 0]
    outside = [rows, -rows - 1, limits.max, limits.min, 2**30 + 1, 2**32 + 1, -(2**32) - 2]
    return [case for case in inside + outside if limits.min <= case <= limits.max]


def indices(rng: np.random.Generator, shape: Sequence[int], dtype: str, rows: int, turn: int = 0) -> Array:
    """Indices, half of them negative, with the edge cases among them."""
    values = rng.integers(-rows, rows, prod(shape), np.int64)
    edges = [*index_cases(dtype, rows), rows - 1, -rows][turn * values.size :][: values.size]
    values[rng.choice(values.size, len(edges), replace=False)] = edges
    return values.astype(dtype).reshape(shape)


def floats(rng: np.random.Generator, shape: Sequence[int], dtype: str, spread: float = 1) -> Array:
    """Values that are normally distributed about 0, with the standard deviation `spread`."""
    return _drawn(shape, dtype, lambda count: rng.standard_normal(count, np.float32) * np.float32(spread))


def terms(rng: np.random.Generator, shape: Sequence[int], dtype: str, spread: float = 1, mean: float = 0) -> Array:
    """As `floats`, but none is near the `mean`, so that none can be lost from a sum unnoticed."""

    def draw(count: int) -> Array:
        values = rng.standard_normal(count, np.float32)
        return np.asarray((values + np.copysign(np.float32(1), values)) * np.float32(spread / 2) + np.float32(mean))

    return _drawn(shape, dtype, draw)


def shortened(values: Array, bits: int) -> Array:
    """The floats, each rounded to this many significant bits."""
    fraction, exponent = np.frexp(values.astype(np.float32))
    return np.asarray(np.ldexp(np.rint(fraction * 2**bits), exponent - bits).astype(values.dtype))


def in_steps(values: Array, group: int, axis: int) -> Array:
    """The floats, each moved to a whole step. A `group` along `axis` shares a step, and its largest is 127 of them."""
    x = values.astype(np.float32)
    peaks = reference.group_peaks(x, group, axis)
    return np.asarray(np.rint(x / peaks * 127) * shortened(peaks / 127, 3)).astype(values.dtype)


def between(rng: np.random.Generator, shape: Sequence[int], dtype: str, low: float, high: float) -> Array:
    if "float" not in dtype:
        return _drawn(shape, dtype, lambda count: rng.integers(int(low), int(high), count, endpoint=True))
    return _drawn(shape, dtype, lambda count: rng.uniform(low, high, count))


def with_outliers(rng: np.random.Generator, shape: Sequence[int], dtype: str, most: float) -> Array:
    """Values that mostly lie near 0, where functions bend. A tenth reach out to `most`, and a tenth are tiny."""
    sizes = np.array([0.001, most / 2, *[1.5] * 8], np.float32)
    return _drawn(shape, dtype, lambda n: np.clip(rng.choice(sizes, n) * floats(rng, [n], "float32"), -most, most))


def planted(values: Array, points: Sequence[float], along: Sequence[int], turn: int = 0) -> Array:
    """Fill places `along` some axes with one of `points` each, so that all operands' points meet.

    Where there is room, the run of points recurs from the first place to the last.
    """
    moved = np.moveaxis(values, along, range(len(along)))
    places = moved.shape[: len(along)]
    run = points[turn * prod(places) :][: prod(places)]
    starts = np.linspace(0, prod(places) - len(run), min(256, 1 + prod(places) // (8 * len(run))), dtype=int)
    for place, point in enumerate(run):
        moved[np.unravel_index(starts + place, places) if places else ...] = point
    return values


def marked(values: Array, axes: Sequence[int], low: float, high: float, turn: int = 0) -> Array:
    """Shrink each line along the neighbouring `axes` towards the value in the range that is nearest to 0.

    One place in each line gets an end of the range instead: `high` in two lines, `low` in the next two, and so on.
    """
    shape, anchor = values.shape, min(max(0, low), high)
    merged = values.reshape(prod(shape[: axes[0]]), -1, prod(shape[axes[-1] :][1:]))
    given = np.moveaxis(merged, 1, -1).reshape(-1, merged.shape[1])

    def draw(numbers: Array, length: int) -> Array:
        shares = np.array([2.0**-6, 2.0**-6, 2.0**-6, 2.0**-6, 2.0**-11, 0.5])[numbers % 6, None]
        lines = anchor + (given[numbers % len(given)].astype(float) - anchor) * shares
        ends = np.where(numbers % 4 < 2, high, low) * (numbers % 6 != 4) + anchor * (numbers % 6 == 4)
        lines[np.arange(numbers.size), _places(numbers // 6 * 2 + numbers % 2, length)] = ends
        return np.asarray(lines)

    return _lines(merged.shape, values.dtype.name, 1, turn, draw).reshape(shape)


def integers(rng: np.random.Generator, shape: Sequence[int], dtype: str, summed: int = -1) -> Array:
    """Integers over the whole range, with runs of extremes along the axis `summed` that meet the other operand's."""
    limits = np.iinfo(dtype)
    values: Array = rng.integers(limits.min, limits.max, shape, np.dtype(dtype).type, endpoint=True)
    lines = np.moveaxis(np.atleast_1d(values), summed, -1)
    length = lines.shape[-1]
    run = _RUN if lines.size > 2 * length else min(_RUN, length // 3)  # always leave some random values
    for corner, (first, second) in ((-1, (limits.min, limits.max)), (0, (limits.max, limits.min))):
        line = lines[(corner,) * (lines.ndim - 1)]
        line[:run], line[run : 2 * run] = first, second
    return values


def mixed(rng: np.random.Generator, values: Array, share: float, low: int, high: int) -> Array:
    """Replace a `share` of the integers, at random, by ones from `low` to `high`."""
    others = rng.integers(low, high, values.shape, values.dtype.type, endpoint=True)
    return np.where(_drawn(values.shape, "bool", lambda count: rng.random(count, np.float32) < share), others, values)


def far_from(rng: np.random.Generator, shape: Sequence[int], dtype: str, zero: int, end: int) -> Array:
    """Integers that lie most of the way from `zero` to `end`, so that their products have one sign and one size."""
    low, high = sorted((end - int((end - zero) * (1 - LEAST_FAR_SHARE)), end))
    return np.asarray(rng.integers(low, high, shape, np.dtype(dtype).type, endpoint=True))


def thinned(weights: Array, zero: int, summed: Sequence[int], period: int, shift: int = 0) -> Array:
    """Keep one term in `period` along the axes `summed`, and make the rest `zero`. Each line keeps the next term."""
    terms = [size if axis in summed else 1 for axis, size in enumerate(weights.shape, -weights.ndim)]
    lines = [size // term for size, term in zip(weights.shape, terms, strict=True)]
    kept = np.arange(prod(terms)).reshape(terms) % period == (np.arange(prod(lines)).reshape(lines) + shift) % period
    return np.where(kept, weights, weights.dtype.type(zero))


def with_extremes(values: Array) -> Array:
    """Replace the last two integers by their dtype's least and greatest, unless there are no others."""
    if values.size > 2:
        values.flat[-2:] = np.iinfo(values.dtype).min, np.iinfo(values.dtype).max
    return values


def extreme_biases(bias: Array, turn: int = 0) -> Array:
    """Move four channels in six to the ends of int32, where adding a sum of products can wrap."""
    channel, limits = (np.arange(bias.shape[-1]) + turn) % 6, np.iinfo(np.int32)
    return np.where(channel < 4, np.where(channel % 2, limits.min, limits.max).astype(np.int32), bias)


def extreme_scales(scale: Array) -> Array:
    """Scales that meet `extreme_biases`: large ones, and ones so small that a bias near 2^31 is within range."""
    chosen = np.resize([300, 0.3, 90 / 2**31, 50 / 2**31, 700, 0], scale.shape)
    return np.where(chosen, chosen, scale).astype(np.float32)


def to_quantise(rng: np.random.Generator, shape: Sequence[int], dtype: str, scale: float, zero_point: int) -> Array:
    """Values over all 256 steps of either sign of 8-bit dtype. Some lie at or near a tie, and some far out of range."""
    largest = float(finfo(dtype).max)

    def draw(count: int) -> Array:
        steps, kinds = rng.uniform(-140, 270, count) - zero_point, rng.random(count)
        steps = np.where(kinds < 0.3, np.floor(steps) + rng.choice([0.499, 0.5, 0.501], count), steps)
        steps *= np.where(kinds > 0.85, 2.0 ** rng.integers(-40, 60, count), 1)
        return np.asarray(np.clip(steps * scale, -largest, largest))

    return _drawn(shape, dtype, draw)


def to_cast(rng: np.random.Generator, shape: Sequence[int], dtype: str, result: str) -> Array:
    """Values of every size and sign that both `dtype` and `result` can hold. Some are ties for a narrower float."""
    if dtype == "bool":
        return rng.integers(0, 2, shape, np.bool_)
    limits = [finfo(name) if "float" in name else np.iinfo(name) for name in (dtype, result)]
    low, high = max(float(limit.min) for limit in limits), min(float(limit.max) for limit in limits)
    if np.dtype(dtype).itemsize == 1:
        return _drawn(shape, dtype, lambda count: rng.integers(int(low), int(high), count, endpoint=True))

    def draw(count: int) -> Array:
        sizes = 2.0 ** rng.uniform(-10 if "float" in dtype else 0, np.log2(0.99 * min(high, 2.0**63)), count)
        values = np.maximum(sizes * rng.uniform(-1, 1, count), low)
        if "float" in dtype and "float" in result:
            step = np.ldexp(float(finfo(result).eps) / 2, np.frexp(values[1::4])[1])
            values[1::4] = (np.floor(values[1::4] / step) + 0.5) * step
        return np.asarray(values)

    return _drawn(shape, dtype, draw)


def summing_exactly(rng: np.random.Generator, shape: Sequence[int], dtype: str, axis: int = -1, turn: int = 0) -> Array:
    """Odd multiples of 1/64 between -2 and 2, which add up exactly in float32, but not in float16.

    Every other line all but cancels, so that rounding its sum hides no lost term.
    """

    def draw(numbers: Array, length: int) -> Array:
        lines, half = (rng.integers(-64, 64, (numbers.size, length), np.int16) * 2 + 1) / np.float32(64), length // 2
        lines[numbers % 2 == 0, half : 2 * half - 1] = -lines[numbers % 2 == 0, 1:half]
        return np.asarray(lines)

    return _lines(shape, dtype, axis, turn, draw)


def peaks(
    rng: np.random.Generator, shape: Sequence[int], dtype: str, axis: int, turn: int = 0, result: str = ""
) -> Array:
    """Lines with one clear maximum, at another place in each.

    Two in three are negative, and one of those nearly as large as both `dtype` and `result` can hold.
    """
    largest = min(float(finfo(name).max) for name in (dtype, result or dtype))

    def draw(numbers: Array, length: int) -> Array:
        lines = floats(rng, (numbers.size, length), "float32").clip(-3, 3) - 8
        lines[np.arange(numbers.size), _places(numbers, length)] = rng.uniform(-4, -2, numbers.size)
        lines[numbers % 3 == 1] *= largest / 12
        lines[numbers % 3 == 2] += 8
        return np.asarray(lines)

    return _lines(shape, dtype, axis, turn, draw)


def logits(rng: np.random.Generator, shape: Sequence[int], dtype: str, axis: int, turn: int = 0) -> Array:
    """Softmax inputs that are large at both ends and at one other place.

    Lines lie in turn about 100, about -100, about 0 with masked values, and about 0 with one value of 200.
    """

    def draw(numbers: Array, length: int) -> Array:
        lines, every, kinds = floats(rng, (numbers.size, length), "float32"), np.arange(numbers.size), numbers % 4
        lines[:, [0, -1]] += np.log(length) / 1.5
        lines[every, _places(numbers + 2, length)] += np.log(length) / 1.5
        lines[kinds == 0] += 100
        lines[kinds == 1] -= 100
        lines[kinds == 2, 1::3] = finfo(dtype).min
        lines[every[kinds == 3], _places(numbers[kinds == 3] // 4, length)] = 200
        return lines

    return _lines(shape, dtype, axis, turn, draw)


def contests(rng: np.random.Generator, shape: Sequence[int], dtype: str, axis: int, sign: int, turn: int = 0) -> Array:
    """Lines whose greatest value, or least if `sign` is -1, lies at another place in each. In half, it recurs later.

    It leads by the least step of its dtype. The lines lie in turn about 0, and at each end of the dtype's range.
    """
    is_bytes = np.dtype(dtype).itemsize == 1
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if is_bytes else (finfo(dtype).min, finfo(dtype).max)
    least, most = (float(low), float(high))[::sign]

    def draw(numbers: Array, length: int) -> Array:
        winners = np.array([(least + most) / 2 + sign, most, least * 0.9 + most * 0.1])[numbers % 3].astype(dtype)
        step = 1 if is_bytes else abs(winners.astype(float)) * float(finfo(dtype).eps)
        seconds, places = (winners.astype(float) - sign * step)[:, None], _places(numbers, length)
        shares = rng.random((numbers.size, length)) ** 4 * rng.integers(0, 2, (numbers.size, length))
        lines = (seconds * (1 - shares) + least * shares).round(0 if is_bytes else 60)
        recurs = (numbers % 2 == 1)[:, None] & (rng.random(lines.shape) < 0.3) & (np.arange(length) > places[:, None])
        wins = recurs | (np.arange(length) == places[:, None])
        return np.asarray(np.where(wins, winners.astype(float)[:, None], lines))

    return _lines(shape, dtype, axis, turn, draw)


def byte_logits(
    rng: np.random.Generator, shape: Sequence[int], dtype: str, axis: int, lead: int, turn: int = 0
) -> Array:
    """8-bit softmax inputs whose two ends and one other place stand about `lead` steps above the rest."""
    limits = np.iinfo(dtype)

    def draw(numbers: Array, length: int) -> Array:
        tops = rng.integers(min(limits.max, limits.min + 2 * lead), limits.max, (numbers.size, 1), endpoint=True)
        lines = tops - rng.integers(lead, 2 * lead, (numbers.size, length), endpoint=True)
        for places in (0, -1, _places(numbers + 2, length)):
            lines[np.arange(numbers.size), places] = tops[:, 0] - rng.integers(
                0, lead // 4, numbers.size, endpoint=True
            )
        return np.asarray(lines.clip(limits.min))

    return _lines(shape, dtype, axis, turn, draw)


def varied_rows(
    rng: np.random.Generator, shape: Sequence[int], dtype: str, epsilon: float = 1e-5, turn: int = 0
) -> Array:
    """Rows that are in turn off centre with large ends, of variance `epsilon`, and too large to square in float16.

    The fourth row is 0.
    """

    def draw(numbers: Array, length: int) -> Array:
        rows = floats(rng, (numbers.size, length), "float32")
        rows[numbers % 3 == 0] += 3
        rows[:, [0, -1]] *= length**0.25
        spreads = np.array([1, min(epsilon**0.5, float(finfo(dtype).max) / 8 / length**0.25), 300], np.float32)
        rows *= np.where(numbers == 3, 0, spreads[numbers % 3])[:, None]
        return np.asarray(rows.clip(float(finfo(dtype).min), float(finfo(dtype).max)))

    return _lines(shape, dtype, -1, turn, draw)


def to_pool(rng: np.random.Generator, shape: Sequence[int], dtype: str, area: int) -> Array:
    """Integers so skewed that the maxima of windows of `area` values spread over the whole range."""
    least = np.iinfo(dtype).min
    return _drawn(shape, dtype, lambda count: np.floor(256 * rng.random(count) ** area) + least)


def levels(rng: np.random.Generator, shape: Sequence[int], dtype: str, low: int, high: int, turn: int = 0) -> Array:
    """Integers from `low` to `high`, skewed to another mean in each plane. Two of the means are all but the ends."""

    def draw(numbers: Array, length: int) -> Array:
        powers = np.select([numbers == 1, numbers == 2], [0.01, 100], 2 ** rng.uniform(-2, 2, numbers.size))
        shares = rng.random((numbers.size, length), np.float32) ** powers[:, None].astype(np.float32)
        return np.asarray(np.rint(shares * (high - low) + low))

    return _lines((*shape[:2], prod(shape[2:])), dtype, -1, turn, draw).reshape(shape)


def _drawn(shape: Sequence[int], dtype: str, draw: Callable[[int], Array]) -> Array:
    """Fill a tensor from `draw` in chunks, since values are drawn in a wider dtype."""
    values = np.empty(prod(shape), dtype)
    for start in range(0, values.size, _CHUNK):
        values[start : start + _CHUNK] = draw(min(_CHUNK, values.size - start))
    return values.reshape(shape)


def _lines(shape: Sequence[int], dtype: str, axis: int, turn: int, draw: Callable[[Array, int], Array]) -> Array:
    """The tensor whose lines along `axis` come from `draw`, which takes their numbers, counted through the turns."""
    length, others = shape[axis], [size for at, size in enumerate(shape) if at != axis % len(shape)]
    lines, step = np.empty((prod(others), length), dtype), max(1, _CHUNK // length)
    for start in range(0, len(lines), step):
        lines[start : start + step] = draw(np.arange(start, min(start + step, len(lines))) + turn * len(lines), length)
    return np.ascontiguousarray(np.moveaxis(lines.reshape(*others, -1), -1, axis))


def _places(numbers: Array, length: int) -> Array:
    """A place in each line: the last, the first, and then all the others, spread out by the golden ratio."""
    others = max(1, length - 1)
    step = next(step for step in range(round(others * 0.618), others + 1) if gcd(step, others) == 1)
    places = (numbers % length - 1) * step % others
    return np.asarray(np.where(numbers % length == 0, length - 1, places))
