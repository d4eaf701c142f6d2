"""Epilogues and requantisation on the cube."""

import json
import re

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import kernwright
import strategies
from kernwright.generators import kernel
from kernwright.generators.cce.generator import available
from kernwright.generators.golden import golden_test
from kernwright.operators.spec.dtypes import BYTES, FLOATS, integer_range
from kernwright.operators.spec.entry import Refusal
from support import make_entry, run_golden, verify, write_kernel

GATED = {"a": [45, 200], "b": [200, 77], "bias": [77], "up": [45, 77]}
sizes = st.one_of(st.integers(1, 9), st.integers(1, 80), st.sampled_from([16, 32, 33, 64, 130]))
holdings = st.sampled_from(["native", "native", "plain"])


@st.composite
def products(draw, weights=holdings):
    """The operator, its factors' names, its shapes and attrs, the result's shape and its channels."""
    if draw(st.booleans()):
        m, k, n = draw(sizes), draw(sizes), draw(sizes)
        batch = draw(st.sampled_from([[], [], [3], [2, 2]]))
        shapes = {"a": [*batch, m, k], "b": [*draw(st.sampled_from([[], batch, batch[1:]])), k, n]}
        layouts = {"a": draw(holdings), "b": draw(weights), "out": draw(st.sampled_from(["plain"] * 3 + ["native"]))}
        return "matmul", shapes, {"layouts": layouts}, [*batch, m, n], n
    groups, taps, pad = (draw(st.sampled_from(options)) for options in ([1, 1, 2, 32], [1, 3], [0, 1]))
    images, height, width = draw(st.integers(1, 2)), draw(st.integers(3, 12)), draw(st.integers(3, 12))
    channels, filters = (groups * (draw(sizes) if groups < 32 else 1) for _ in range(2))
    shapes = {"x": [images, channels, height, width], "w": [filters, channels // groups, taps, taps]}
    attrs = {"groups": groups, "pad": pad, "layouts": {"x": draw(holdings), "w": draw(weights), "out": draw(holdings)}}
    return "conv2d", shapes, attrs, [images, filters, *(it + 2 * pad - taps + 1 for it in (height, width))], filters


def add_epilogue(draw, chip, op, shapes, dtypes, attrs, result):
    names = ["acc", *list("pqr")[: draw(st.integers(0, 3))]]
    for name in names[1:]:
        kept = [draw(st.sampled_from([True, True, False])) for _ in result]
        kept[-1] = kept[-2] if op == "conv2d" else kept[-1]
        own = [size if keeps else 1 for size, keeps in zip(result, kept, strict=True)]
        shapes[name] = own[draw(st.sampled_from([0, 0, 0, 1, 2])) :]
        dtypes[name] = draw(st.sampled_from(available(chip, FLOATS)))
        attrs["layouts"][name] = draw(holdings) if op == "conv2d" else "plain"
    text = draw(strategies.expressions(names))
    attrs["epilogue"] = text + "".join(f" - {name}" for name in names if not re.search(rf"\b{name}\b", text))


def is_mostly_defined(entry):
    """Random expressions include such as log(-abs(acc)), which no input can test."""
    test = {}
    exec(golden_test(entry), test)
    return (abs(test["expected"](**test["inputs"]())) <= 65504).mean() > 0.9


def entry_or_reject(op, chip, shapes, dtypes, attrs):
    try:
        entry = make_entry(op, chip, shapes, dtypes, **attrs)
    except ExceptionGroup as group:
        assume(not re.search("finite float32|by zero", str(group.exceptions[0])))
        raise
    assume(not attrs.get("epilogue") or is_mostly_defined(entry))
    return entry


@given(st.data(), strategies.chips, products(), strategies.cores)
def test_any_epilogue(data, chip, product, cores):
    op, shapes, attrs, result, channels = product
    dtypes = dict.fromkeys(shapes, "float16") | {"out": data.draw(st.sampled_from(["float16", "float32"]))}
    if data.draw(st.booleans()):
        shapes["bias"], dtypes["bias"] = [channels], data.draw(st.sampled_from(["float16", "float32"]))
    add_epilogue(data.draw, chip, op, shapes, dtypes, attrs, result)
    attrs |= {"cores": cores, "activation": data.draw(st.sampled_from(["none", "none", "relu"]))}
    strategies.verify_a_plan(data, entry_or_reject(op, chip, shapes, dtypes, attrs))


@given(st.data(), strategies.chips, products(st.just("native")), strategies.cores)
def test_any_requantised_product(data, chip, product, cores):
    op, shapes, attrs, result, channels = product
    x, w = shapes
    row = next(row for row in kernel.supported_dtypes(op, chip) if "int8" in row["out"])
    dtypes = {name: data.draw(st.sampled_from(row[name])) for name in (x, w, "out")}
    for name, attr in zip(dtypes, ("input", "weight", "out"), strict=True):
        if dtypes[name] in BYTES:
            low, high = integer_range(dtypes[name])
            attrs[f"{attr}_zero_point"] = data.draw(st.sampled_from([0, low, high]) | st.integers(low, high))
    shapes |= {"scale": data.draw(st.sampled_from([[1], [channels]]))}
    shapes |= {"bias": [channels]} if data.draw(st.booleans()) else {}
    if dtypes["out"] not in BYTES and data.draw(st.booleans()):
        add_epilogue(data.draw, chip, op, shapes, dtypes, attrs, result)
    elif op == "matmul":
        attrs["layouts"]["out"] = "plain"
    attrs |= {"cores": cores, "activation": data.draw(st.sampled_from(["none", "relu"]))}
    strategies.verify_a_plan(data, entry_or_reject(op, chip, shapes, dtypes, attrs))


@given(st.data(), products(st.just("native")), strategies.cores, st.booleans())
def test_any_product_with_the_help_of_the_vector_cores(data, product, cores, has_residual):
    op, shapes, attrs, result, channels = product
    shapes |= {"bias": [channels]} if data.draw(st.booleans()) else {}
    attrs |= {"cores": cores, "vector_prefetch": True, "activation": data.draw(st.sampled_from(["none", "relu"]))}
    if op == "conv2d" and has_residual:
        shapes["shortcut"], attrs["epilogue"], attrs["layouts"]["out"] = result, "acc + shortcut", "native"
    dtype = data.draw(st.sampled_from(["float16", "bfloat16"]))
    entry = make_entry(op, "ascend910b", shapes, dtype, **attrs)
    plan = data.draw(st.sampled_from(kernel.candidates(entry)))
    verify(entry, plan | {"prefetched": True} if "prefetched" in plan else plan)


@pytest.mark.parametrize(
    ("epilogue", "on_cube"),
    [("acc + r", True), ("relu(r + acc)", True), ("relu(acc) + r", False), ("acc + r + 1", False), ("acc - r", False)],
)
def test_the_cube_adds_a_residual_only_where_that_is_all(epilogue, on_cube):
    shapes = {"x": [1, 24, 9, 9], "w": [40, 24, 1, 1], "r": [1, 40, 9, 9]}
    entry = make_entry("conv2d", "ascend910b", shapes, "float16", epilogue=epilogue)
    assert ("identity" in kernel.generate(entry)["subject.cce"]) == on_cube
    verify(entry)


def test_a_cube_kernel_becomes_a_mixed_one_only_on_request():
    shapes = {"x": [1, 1024, 14, 14], "w": [256, 1024, 1, 1]}
    for asked in (False, True):
        entry = make_entry("conv2d", "ascend910b", shapes, "float16", vector_prefetch=asked)
        facts = json.loads(kernel.generate(entry)["subject.json"])
        assert (facts.get("coreType") == "MIX", facts["workspace_bytes"]) == (asked, 0)


@pytest.mark.parametrize("chip", ["ascend310", "ascend910b"])
def test_requantising_saturates_and_rounds_ties_to_even(chip, tmp_path):
    shapes = {"a": [1, 32], "b": [32, 6], "bias": [6], "scale": [1]}
    entry = make_entry("matmul", chip, shapes, "int8", input_zero_point=-128, weight_zero_point=-128, out_zero_point=1)
    total = 32 * 255 * 255
    bias = np.array([2**31 - 1, -(2**31), 1 - total, 3 - total, -5 - total, 600 - total], np.int32)
    given = {"a": np.full((1, 32), 127, np.int8), "b": np.full((32, 6), 127, np.int8), "scale": np.float32([0.5])}
    run = kernwright.load(write_kernel(entry, tmp_path)).run(**given, bias=bias)
    assert run.output.tolist() == [[127, -128, 1, 3, -1, 127]]


def test_further_operands_follow_the_named_ones_in_alphabetical_order():
    shapes = {"z": [8], "b": [8, 8], "Gate": [8, 1], "a": [8, 8], "bias": [8]}
    entry = make_entry("matmul", "ascend910", shapes, "float16", epilogue="z*acc+Gate")
    arguments = json.loads(kernel.generate(entry)["subject.json"])["arguments"]
    assert [argument["name"] for argument in arguments] == ["a", "b", "bias", "Gate", "z", "out"]


def test_a_depthwise_epilogue_leaves_the_padding_channels_at_zero():
    shapes = {"x": [1, 24, 9, 9], "w": [24, 1, 3, 3], "bias": [24]}
    verify(make_entry("conv2d", "ascend310p", shapes, "float16", groups=24, epilogue="sigmoid(acc)"))


@pytest.mark.parametrize("wrong", ["acc * sigmoid(acc) * up * 1.004", "min(acc * sigmoid(acc), 40) * up"])
def test_the_golden_test_tells_a_slightly_different_epilogue(wrong, tmp_path):
    entry = make_entry("matmul", "ascend910", GATED, "float16", epilogue="acc * sigmoid(acc) * up")
    folder = write_kernel(entry, tmp_path)
    other = kernel.generate(make_entry("matmul", "ascend910", GATED, "float16", epilogue=wrong))
    (folder / "subject.cce").write_text(other["subject.cce"])
    with pytest.raises(AssertionError, match="values are wrong"):
        run_golden(entry, folder)


@pytest.mark.parametrize(
    ("changes", "epilogue", "message"),
    [
        ({}, "acc * upp", "epilogue, column 7: upp has no shape; did you mean up?"),
        ({}, "up", "the epilogue does not use acc"),
        ({}, "acc", "the epilogue does not use up"),
        ({}, "", "there is no epilogue to use up"),
        ({"up": [45]}, "acc * up", "up[45] does not broadcast to out[45, 77]"),
        ({"acc": [1]}, "acc * up", "the operand name acc has another use"),
        ({"scale": [1]}, "acc * up * scale", "scale is an operand of 8-bit products"),
    ],
)
def test_a_faulty_epilogue_is_refused(changes, epilogue, message):
    with pytest.raises(ExceptionGroup) as caught:
        make_entry("matmul", "ascend910", GATED | changes, "float16", epilogue=epilogue)
    assert message in str(caught.value.exceptions[0])


def test_what_a_chip_cannot_do_is_refused():
    shapes, dtypes = {"a": [4, 32], "b": [32, 16], "scale": [1]}, {"a": "int8", "b": "int8", "out": "float32"}
    with pytest.raises(Refusal, match="v66 has no vector float, which starts at v68; requantise to 8 bits"):
        make_entry("matmul", "hexagon-v66", shapes, dtypes, epilogue="gelu(acc)")
    with pytest.raises(Refusal, match="b must be native"):
        make_entry("matmul", "ascend910", shapes, dtypes, input_zero_point=3, layouts={"b": "plain"})
    with pytest.raises(Refusal, match="all of the result's rows and columns"):
        make_entry("conv2d", "ascend910", {"x": [1, 4, 5, 5], "w": [4, 4, 1, 1], "r": [5]}, "float16", epilogue="acc+r")
