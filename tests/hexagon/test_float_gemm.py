"""Products with a float result: float weights, weights in blocks, and 8-bit products with an epilogue."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from language_entries import block_sizes, embedding, product, products, sizes, weights

import kernwright
from kernwright.generators import kernel
from kernwright.operators.spec.entry import Refusal
from kernwright.operators.testing import reference
from support import load_golden, make_entry, run_golden, verify, write_kernel

V73 = "hexagon-v73"
targets = st.sampled_from(["hexagon-v68", "hexagon-v69", V73, "hexagon-v75"])
floats = st.sampled_from(["float16", "float32"])
short = st.integers(1, 9) | st.sampled_from([31, 32, 33, 63, 64, 65, 130])
fewer = settings(max_examples=settings().max_examples // 2)


def verify_a_plan(data, entry):
    verify(entry, data.draw(st.sampled_from(kernel.candidates(entry))))


def threads(draw):
    options = {"cores": [0, 0, 2, 3, 4], "memory": ["ddr", "ddr", "vtcm"], "prefetch": ["auto", "auto", True, False]}
    return {name: draw(st.sampled_from(values)) for name, values in options.items()}


@fewer
@given(
    st.booleans().flatmap(lambda gated: products(st.integers(1, 11), targets, ["int4", "int8", "float16"], gated)),
    st.data(),
)
def test_any_product_of_a_language_model(entry, data):
    verify_a_plan(data, entry)


@fewer
@given(st.data(), targets, st.sampled_from(["int4", "int8"]), block_sizes, st.booleans(), st.booleans())
def test_weights_in_blocks_take_any_rows(data, target, dtype, block_size, has_zero_points, trans_a):
    draw = data.draw
    m, k, n = draw(st.integers(1, 9)), draw(sizes), draw(short)
    a = draw(st.sampled_from([[k], [[m, k], [k, m]][trans_a], [2, *[[m, k], [k, m]][trans_a]]]))
    shapes = {"a": a, **weights("b", k, n, dtype, block_size, has_zero_points, False)}
    dtypes = dict.fromkeys(shapes, draw(floats)) | {"a": draw(floats), "b": dtype}
    verify_a_plan(
        data, make_entry("matmul", target, shapes, dtypes, block_size=block_size, trans_a=trans_a, **threads(draw))
    )


@given(st.data(), targets, floats, st.booleans(), st.booleans())
def test_any_float_matmul(data, target, dtype, trans_a, trans_b):
    draw = data.draw
    m, k, n = draw(st.integers(1, 11)), draw(short), draw(short)
    batches = draw(st.sampled_from([([], []), ([], []), ([2], []), ([], [3]), ([2, 1], [1, 2])]))
    a, b = [*batches[0], *[[m, k], [k, m]][trans_a]], [*batches[1], *[[k, n], [n, k]][trans_b]]
    shapes = draw(st.sampled_from([{"a": a, "b": b}] * 4 + [{"a": [k], "b": b}, {"a": a, "b": [k]}]))
    attrs = {"trans_a": trans_a, "trans_b": trans_b, "layouts": {"b": draw(st.sampled_from(["native", "plain"]))}}
    dtypes = {"a": dtype, "b": dtype, "out": draw(st.sampled_from([dtype, "float32"]))}
    out = make_entry("matmul", target, shapes, dtypes, **attrs).out.shape
    if len(shapes["a"]) > 1 < len(shapes["b"]) and draw(st.booleans()):
        shapes["bias"] = draw(st.sampled_from([[n], [m, n]]))
    if draw(st.booleans()):
        shapes["y"] = [draw(st.sampled_from([size, 1])) for size in out][draw(st.integers(0, 1)) :] or [1]
        dtypes["y"] = draw(floats | st.just("bfloat16"))
        attrs["epilogue"] = draw(st.sampled_from(["acc + y", "gelu(acc) * y", "where(y > 0, acc, 1)"]))
    attrs |= draw(st.sampled_from([{}, {"activation": "relu"}, {"activation": "relu", "negative_slope": 0.1}]))
    verify_a_plan(data, make_entry("matmul", target, shapes, dtypes, **attrs, **threads(draw)))


@fewer
@given(st.data(), targets, floats)
def test_any_8_bit_product_with_a_float_result(data, target, out):
    draw = data.draw
    m, k, n = draw(st.integers(1, 9)), draw(short), draw(short)
    if draw(st.booleans()):
        op, shapes, attrs = "matmul", {"a": [m, k], "b": [k, n], "y": draw(st.sampled_from([[m, n], [m, 1]]))}, {}
    else:
        groups, layout = draw(st.sampled_from([1, n])), draw(st.sampled_from(["plain", "native"]))
        op, shapes = "conv2d", {"x": [1, n, m, 5], "w": [n, n // groups, 3, 3], "y": [1, n, m, 5]}
        attrs = {"pad": 1, "groups": groups, "layouts": {"out": layout, "y": layout}}
    dtypes = dict(zip(shapes, ("uint8", "int8", out), strict=True)) | {"out": out}
    shapes |= {"scale": [draw(st.sampled_from([1, n]))]} | ({"bias": [n]} if draw(st.booleans()) else {})
    attrs |= {"input_zero_point": draw(st.sampled_from([0, 120])), "weight_zero_point": draw(st.sampled_from([0, -3]))}
    verify_a_plan(data, make_entry(op, target, shapes, dtypes, epilogue="silu(acc) + y", **attrs, **threads(draw)))


@fewer
@given(st.data(), targets, st.sampled_from(["int4", "float16", "int8", "float32"]), block_sizes, st.booleans())
def test_any_embedding(data, target, dtype, block_size, has_zero_points):
    draw = data.draw
    form = draw(floats | st.just("bfloat16")), draw(st.booleans())
    attrs = {"trans_table": draw(st.booleans()), "cores": draw(st.sampled_from([0, 3]))}
    shape = draw(st.integers(1, 9)), draw(sizes), draw(sizes)
    verify(embedding(*shape, dtype, target, block_size, has_zero_points, *form, **attrs))


def test_an_epilogue_may_have_as_many_operands_as_any_entry():
    further = {f"y{number}": [70] for number in range(29)}
    attrs = {"epilogue": " + ".join(["acc", *further]), "cores": 2, "memory": "vtcm"}
    verify(product(1, 32, 70, target=V73, shapes=further, **attrs))


def test_a_group_of_one_value_is_rounded_by_its_step():
    verify(product(1, 1, 60, target=V73, out="float32"))


def test_a_tall_matrix_is_taken_in_bands_with_a_short_last_tile():
    entry, plan = product(23, 40, 70, target=V73, cores=2), {"tile_rows": 4, "band": 8, "slices": 2}
    assert json.loads(kernel.generate(entry, plan)["subject.json"])["plan"] == plan
    verify(entry, plan)


def test_a_strip_that_does_not_stay_in_l2_is_requested_for_each_tile():
    timing = verify(product(5, 20_000, 64, "int8", V73))._details["timing"]
    assert timing["loaded_bytes"] < timing["prefetched_bytes"] / 8


@pytest.mark.parametrize("dtype", ["float16", "int4", "int8"])
def test_a_tied_table_has_the_bytes_of_the_projections_weights(dtype):
    b = kernel.generator_for(product(1, 100, 50, dtype, V73)).layouts
    table = kernel.generator_for(embedding(1, 100, 50, dtype, V73)).layouts
    assert (table["table"], table.get("table_scales")) == (b["b"], b.get("b_scales"))


@pytest.mark.parametrize(
    ("dtype", "name", "places"),
    [
        ("int4", "GROUP_STRIPS.v1", {0: 0x87, 1: 0x8B, 4: 0x81, 128: 0xA8, 2048: 0x8D}),
        ("int8", "GROUP_STRIPS.v1", {0: 0x7F, 1: 0x83, 4: 0x79, 384: 0x82, 4096: 0x85}),
        ("float16", "FLOAT_STRIPS.v1", {1: 0xBC, 129: 0x42, 5: 0xC7, 515: 0x40, 8193: 0x45}),
    ],
)
def test_the_packed_bytes_stay(dtype, name, places):
    layout, b = kernel.generator_for(product(1, 64, 70, dtype, V73)).layouts["b"], np.zeros((64, 70), dtype)
    b[0, 0], b[1, 0], b[0, 1], b[4, 32], b[0, 64] = -1, 3, -7, 2, 5
    packed = layout.pack(b).ravel().view(np.uint8)
    assert layout.name == name and {at: packed[at] for at in np.flatnonzero(packed != packed[-1])} == places


@pytest.mark.parametrize("size", [2.0**-100, 1e-6, 1, 1e30])
def test_each_group_of_a_row_is_rounded_at_its_own_size(size, tmp_path):
    shapes, dtypes = {"a": [2, 96], **weights("b", 96, 64, "int8", 32, False, False)}, {"a": "float32", "b": "int8"}
    entry = make_entry("matmul", V73, shapes, dtypes, block_size=32)
    given = load_golden(entry, folder := write_kernel(entry, tmp_path))["inexact_inputs"]()
    given["a"] *= np.float32(size)
    given["a"][0, :32] *= 1e4  # These outliers meet weights of 0, and must not swamp their row.
    given["a"][1, 32:64] = given["b"][:32] = 0
    want = given["a"].astype(float) @ reference.dequantised(32, given["b"], given["b_scales"])
    assert np.abs(kernwright.load(folder).run(**given).output - want).max() < 0.03 * want.std()


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("a0_6 >> 32)", "a0_6 >> 40)"), ("49152.5f", "49152.0f"), ("weight_bits - 1 + shift", "weight_bits + shift")],
)
def test_the_allowance_for_rounded_rows_hides_no_fault(right, wrong, tmp_path):
    entry = product(1, 2048, 64, target=V73, out="float32")
    source = write_kernel(entry, tmp_path) / "subject.c"
    assert right in source.read_text()
    source.write_text(source.read_text().replace(right, wrong))
    with pytest.raises(AssertionError, match="values are wrong"):
        run_golden(entry, source.parent)


@pytest.mark.parametrize(
    ("target", "shapes", "attrs", "message"),
    [
        ("hexagon-v66", {}, {}, "v66 has no vector float"),
        ("hexagon-v79", {}, {}, "not public"),
        (V73, {"load": [8]}, {"epilogue": "acc + load"}, "their own use for the name load"),
        ("hexagon-v68", {"a": [1, 20_000], "b": [20_000, 8]}, {"memory": "vtcm"}, "bytes of VTCM"),
    ],
)
def test_refusals_name_their_cause(target, shapes, attrs, message):
    with pytest.raises(Refusal, match=message):
        make_entry("matmul", target, {"a": [2, 8], "b": [8, 8]} | shapes, "float16", **attrs)
