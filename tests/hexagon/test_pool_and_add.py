"""pool2d and quantized_add."""

from math import prod

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import kernwright
from kernwright.generators import kernel
from kernwright.operators.spec.dtypes import BYTES, integer_range
from kernwright.operators.spec.entry import Refusal
from kernwright.targets.hexagon import CHIPS
from support import make_entry, verify, write_kernel

V66 = "hexagon-v66"
targets = st.sampled_from(list(CHIPS))
threads = st.fixed_dictionaries(
    {"cores": st.sampled_from([0, 0, 2, 3]), "prefetch": st.sampled_from(["auto", True, False])}
)
channels = st.integers(1, 9) | st.sampled_from([16, 32, 63, 64, 65, 127, 128, 129, 256])
holdings = st.sampled_from(["native", "native", "plain"])


def refusal_of(*arguments, **attrs):
    with pytest.raises((Refusal, ExceptionGroup)) as caught:
        make_entry(*arguments, **attrs)
    return str(getattr(caught.value, "exceptions", [caught.value])[0])


@given(st.data(), targets, st.sampled_from(BYTES), st.sampled_from(["max", "avg"]), threads)
def test_any_pool(data, target, dtype, kind, attrs):
    window = data.draw(st.lists(st.integers(1, 4) | st.integers(1, 16), min_size=2, max_size=2))
    pad = [data.draw(st.integers(0, taps - 1)) for taps in window for _ in range(2)]
    least = [max(1, taps - sum(pad[2 * axis : 2 * axis + 2])) for axis, taps in enumerate(window)]
    shape = [data.draw(st.integers(1, 2)), data.draw(channels)]
    shape += [data.draw(st.integers(size, size + more)) for size, more in zip(least, (8, 70), strict=True)]
    stride = data.draw(st.lists(st.sampled_from([1, 2, 2, 3, 5]), min_size=2, max_size=2))
    attrs["layouts"] = {name: data.draw(holdings) for name in ("x", "out")}
    if kind == "avg" and data.draw(st.booleans()):
        dtype = {"x": dtype, "out": data.draw(st.sampled_from(BYTES))}
        attrs |= quantisation(data, dtype)
    entry = make_entry("pool2d", target, {"x": shape}, dtype, kind=kind, window=window, pad=pad, stride=stride, **attrs)
    assume(entry.out.size * prod(window) < 5_000_000)
    verify(entry, data.draw(st.sampled_from(kernel.candidates(entry))))


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize(
    ("shape", "attrs"),
    [
        ([1, 64, 9, 11], {"window": 3, "stride": 2, "pad": 1}),
        ([2, 3, 8, 100], {"window": 2, "stride": 3}),
        ([1, 129, 5, 4], {"window": [2, 7], "pad": [1, 3]}),
        ([1, 256, 9, 9], {"window": 9}),
        ([1, 129, 8, 29], {"window": [3, 6], "stride": [5, 2], "pad": [0, 1, 1, 0]}),  # unaligned rows to the very end
    ],
)
def test_each_way_to_pool(shape, attrs, kind):
    verify(make_entry("pool2d", V66, {"x": shape}, "int8", kind=kind, **attrs))


@pytest.mark.parametrize("window", [(2, 3), (8, 16), (3, 43), (257, 2)])
def test_a_mean_is_exact_for_sums_at_ties_and_extremes(window, tmp_path):
    """A channel for each sum: on either side of the largest size that sums in 16 bits, and of a band of rows."""
    area = prod(window)
    sums = np.array([mean * area + area // 2 + step for mean in range(255) for step in (-1, 0, 1)] + [0, 255 * area])
    x = ((sums[:, None] + np.arange(area)) // area).reshape(1, -1, *window).astype(np.uint8)
    entry = make_entry("pool2d", V66, {"x": x.shape}, "uint8", kind="avg", window=list(window))
    run = kernwright.load(write_kernel(entry, tmp_path)).run(x=x)
    assert run.findings == [] and run.output.ravel().tolist() == np.rint(sums / area).tolist()


@pytest.mark.parametrize("ratio", [1, 5, 0.75, 1 / 3, 1e-6, 37.3, 4096])
@pytest.mark.parametrize("window", [(1, 1), (2, 3), (4, 4), (300, 2)])
def test_a_mean_that_rescales_rounds_once(window, ratio, tmp_path):
    area = prod(window)
    sums = np.r_[np.linspace(0, 255 * area, 1531).astype(int), 100 * area + np.arange(-40, 40)]
    x = ((sums[:, None] + np.arange(area)) // area).reshape(1, -1, *window).astype(np.uint8)
    attrs = {"kind": "avg", "window": list(window), "x_scale": ratio, "x_zero_point": 100, "out_zero_point": -7}
    entry = make_entry("pool2d", V66, {"x": x.shape}, {"x": "uint8", "out": "int8"}, **attrs)
    run = kernwright.load(write_kernel(entry, tmp_path)).run(x=x)
    steps = (sums - 100 * area) * ratio / area
    distance, is_right = abs(steps % 1 - 0.5), run.output.ravel() == np.clip(np.rint(steps) - 7, -128, 127)
    assert run.findings == [] and is_right[(distance == 0) | (distance > 2.0**-11)].all()


def test_a_padded_mean_rescales():
    attrs = {"x_scale": 0.05, "x_zero_point": -9, "out_scale": 0.01, "out_zero_point": 128}
    dtypes = {"x": "int8", "out": "uint8"}
    verify(make_entry("pool2d", V66, {"x": [1, 20, 9, 9]}, dtypes, kind="avg", window=[3, 5], pad=[1, 2], **attrs))


def test_pooling_that_cannot_be_built_is_refused():
    image = {"x": [1, 4, 8, 8]}
    assert "would leave a window of 2 empty" in refusal_of("pool2d", V66, image, "uint8", window=2, pad=2)
    assert "pools take 8-bit inputs" in refusal_of("pool2d", V66, image, "float16", window=2)
    assert "x_scale needs `kind: avg`" in refusal_of("pool2d", V66, image, "uint8", window=2, x_scale=2)
    long = {"kind": "avg", "window": [1, 3000], "out_scale": 2}
    assert "at most 2,048 rows" in refusal_of("pool2d", V66, {"x": [1, 1, 1, 3000]}, "uint8", **long)
    assert "at most 2,097,152" in refusal_of("pool2d", V66, {"x": [1, 1, 2000, 2000]}, "int8", kind="avg", window=2000)


def quantisation(data, dtypes):
    scales = {"out_scale": 0.05}
    for name in sorted(dtypes.keys() - {"out"}):
        scales[f"{name}_scale"] = 0.05 * 2 ** data.draw(st.floats(-2, 1.5) | st.floats(-12, 11.9))
    zeros = {f"{name}_zero_point": data.draw(st.integers(*integer_range(dtype))) for name, dtype in dtypes.items()}
    return scales | zeros


@given(st.data(), targets, st.fixed_dictionaries(dict.fromkeys(["a", "b", "out"], st.sampled_from(BYTES))), threads)
def test_any_quantized_add(data, target, dtypes, attrs):
    shape = [data.draw(size) for size in (st.integers(1, 2), channels, st.integers(1, 9), st.integers(1, 20))]
    shapes = dict.fromkeys("ab", shape)
    if data.draw(st.booleans()):
        shapes = {name: [data.draw(st.sampled_from([size, size, 1])) for size in shape] for name in "ab"}
        attrs["layouts"] = {name: data.draw(holdings) for name in dtypes}
    attrs["activation"] = data.draw(st.sampled_from(["none", "relu"]))
    verify(make_entry("quantized_add", target, shapes, dtypes, **quantisation(data, dtypes), **attrs))


@pytest.mark.parametrize(("dtype", "zero", "a_scale"), [("uint8", 90, 0.4), ("int8", -20, 0.4), ("int8", 7, 9)])
def test_a_relu_stops_a_sum_at_the_zero_point(dtype, zero, a_scale, tmp_path):
    scales = {"a_scale": a_scale, "b_scale": 0.3, "out_scale": 1, "out_zero_point": zero, "activation": "relu"}
    entry = make_entry(
        "quantized_add", V66, {"a": [256], "b": [256]}, {"a": "int8", "b": "int8", "out": dtype}, **scales
    )
    a = np.arange(-128, 128)
    output = kernwright.load(write_kernel(entry, tmp_path)).run(a=a, b=a).output
    assert (output[:129] == zero).all() and (output[130:] > zero).all()
    verify(entry)


@pytest.mark.parametrize(("a_scale", "b_scale"), [(0.37, 0.81), (1.9, 0.002), (7.3, 7.1), (4096, 4095.5)])
def test_every_pair_of_values_adds_to_within_one_and_most_exactly(a_scale, b_scale, tmp_path):
    scales = {"a_scale": a_scale, "b_scale": b_scale, "out_scale": 1, "a_zero_point": 100, "out_zero_point": 128}
    entry = make_entry("quantized_add", V66, {"a": [256, 1], "b": [256]}, {"a": "uint8", "b": "int8"}, **scales)
    a, b = np.arange(256)[:, None], np.arange(-128, 128)
    run = kernwright.load(write_kernel(entry, tmp_path)).run(a=a, b=b)
    exact = np.clip((a - 100) * a_scale + b * b_scale + 128, 0, 255)
    assert run.findings == [] and abs(run.output - exact).max() < 0.6


@pytest.mark.parametrize(
    ("shapes", "attrs", "message"),
    [
        ({"a": [3], "b": [4]}, {}, "a[3] and b[4] do not broadcast"),
        ({"a": [3], "b": [3]}, {"b_zero_point": 256}, "b_zero_point must be 0 to 255"),
        ({"a": [3], "b": [3]}, {"a_scale": 5000}, "at most 4096 times out_scale"),
        ({"a": [3], "b": [3]}, {"b_scale": float("nan")}, "b_scale must be above 0, finite"),
        ({"a": [3], "b": [3]}, {"layouts": {"out": "native"}}, "must have the dimensions [N, C, H, W]"),
    ],
)
def test_an_addition_without_meaning_is_refused(shapes, attrs, message):
    scales = dict.fromkeys(["a_scale", "b_scale", "out_scale"], 1)
    assert message in refusal_of("quantized_add", V66, shapes, "uint8", **scales | attrs)
