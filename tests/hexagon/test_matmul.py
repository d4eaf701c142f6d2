"""matmul at the edges of its tiles, and in each way of running. test_gemm_properties.py tries the combinations."""

import json

import numpy as np
import pytest

import kernwright
from kernwright.generators import kernel
from kernwright.generators.hexagon.gemm import overflow
from kernwright.operators.spec.entry import Refusal
from kernwright.runners import hexagon
from kernwright.runners.launch import Buffer, Program
from kernwright.targets.hexagon import CHIPS
from kernwright.targets.layouts.hexagon import LANES, MatmulStrips
from support import make_entry, run_golden, verify, write_kernel

V66, V73 = "hexagon-v66", "hexagon-v73"
MIXED = {"a": "uint8", "b": "int8"}


def matmul(m, n, k, dtypes=MIXED, target=V66, more=None, **attrs):
    a, b = [m, k][:: -1 if attrs.get("trans_a") else 1], [k, n][:: -1 if attrs.get("trans_b") else 1]
    return make_entry("matmul", target, {"a": a, "b": b, **(more or {})}, dtypes, **attrs)


@pytest.mark.parametrize(("rows", "columns", "words"), [(-1, -1, -1), (0, 0, 0), (1, 1, 1), (1, -LANES, 4)])
def test_sizes_around_whole_tiles(rows, columns, words):
    plan = kernel.candidates(matmul(96, 768, 128))[0]
    verify(matmul(3 * plan["rows"] + rows, 2 * plan["strips"] * LANES + columns, 128 + words))


@pytest.mark.parametrize("k", [1, 2])
def test_one_row_that_is_shorter_than_a_word(k):
    verify(matmul(1, 32, k))


@pytest.mark.parametrize(
    ("n", "k", "zeros"), [(1, 300, {}), (3, 701, {"input_zero_point": 7, "weight_zero_point": -3})]
)
def test_a_few_columns_are_summed_along_their_length(n, k, zeros):
    entry = matmul(203, n, k, more={"bias": [n]} | ({"scale": [n]} if zeros else {}), **zeros)
    assert "gather_columns" in kernel.generate(entry)["subject.c"]
    verify(entry)


def test_every_candidate_is_right():
    entry = matmul(23, 170, 100, "int8", more={"bias": [170]}, activation="relu")
    plans = kernel.candidates(entry)
    assert len({json.dumps(plan) for plan in plans}) == len(plans) > 1
    for plan in plans:
        verify(entry, plan)


@pytest.mark.parametrize(("overflow", "result"), [("saturate", 2_147_483_647), ("wrap", -2_147_483_648)])
def test_one_pair_of_the_least_int16(overflow, result, tmp_path):
    built = kernwright.load(write_kernel(matmul(1, 32, 2, "int16", V73, overflow=overflow), tmp_path))
    assert set(built.run(a=np.full((1, 2), -32768), b=np.full((2, 32), -32768)).output.flat) == {result}


def test_a_relu_sees_the_sum_and_the_bias_before_they_wrap(tmp_path):
    bias = np.array([-(2**31), -(2**31) + 1, -7, 0, 2**31 - 1])
    built = kernwright.load(write_kernel(matmul(3, 5, 1, "int8", more={"bias": [5]}, activation="relu"), tmp_path))
    a = np.array([[-9], [0], [9]])
    want = np.maximum(a + bias, 0).astype(np.int32)
    np.testing.assert_array_equal(built.run(a=a, b=np.ones((1, 5)), bias=bias).output, want)


def test_unaligned_rows_read_both_as_vectors_and_as_words():
    """With `__builtin_align_down`, clang took the words from the wrong lanes of the vectors."""
    shapes = {"a": [3, 4, 8], "b": [8, 8], "bias": [4, 8]}
    entry = make_entry("matmul", V66, shapes, MIXED, layouts={"b": "plain"}, cores=4)
    for plan in kernel.candidates(entry):
        verify(entry, plan)


@pytest.mark.parametrize(("n", "attrs"), [(20, {}), (100, {"cores": 3}), (300, {"memory": "vtcm"})])
def test_bias_may_be_the_buffer_of_out(n, attrs, tmp_path):
    m, k, rng = 19, 40, np.random.default_rng(0)
    folder = write_kernel(matmul(m, n, k, more={"bias": [m, n]}, **attrs), tmp_path)
    facts = json.loads((folder / "subject.json").read_text())
    a, b = rng.integers(0, 256, (m, k), np.uint8), rng.integers(-128, 128, (k, n), np.int8)
    both = Buffer("out", rng.integers(-(2**30), 2**30, (m, n), np.int32), "inout")
    want = both.data + a.astype(int) @ b
    buffers = [Buffer("a", a, "input"), Buffer("b", MatmulStrips(b.shape, "int8").pack(b), "input"), both, both]
    for role in ("workspace", "vtcm"):
        if facts[f"{role}_bytes"] is not None:
            buffers.append(Buffer(role, np.zeros(facts[f"{role}_bytes"], np.uint8), role))
    program, binary = Program(folder / "subject.c", V66, "subject", facts["blocks"]), folder / "subject.zip"
    assert hexagon.build(program, binary) + hexagon.execute(program, binary, buffers).findings == []
    np.testing.assert_array_equal(both.data, want)


@pytest.mark.parametrize("dtypes", [MIXED, "int16"])
@pytest.mark.parametrize("trans_b", [False, True])
def test_unpacked_and_transposed_operands(dtypes, trans_b):
    verify(matmul(131, 150, 141, dtypes, trans_a=not trans_b, trans_b=trans_b, layouts={"b": "plain"}))


def test_a_large_unpacked_b_is_packed_a_slice_at_a_time(tmp_path):
    entry = matmul(2, 700, 1500, more={"scale": [700]}, layouts={"b": "plain"}, input_zero_point=9)
    folder = write_kernel(entry, tmp_path)
    assert run_golden(entry, folder).findings == []
    assert json.loads((folder / "subject.json").read_text())["workspace_bytes"] < entry["b"].nbytes / 2


@pytest.mark.parametrize(("a", "b"), [([2, 1, 5, 9], [3, 9, 7]), ([3, 5, 9], [9, 7]), ([9], [2, 9, 7]), ([9], [9])])
def test_batches_broadcast_and_vectors(a, b):
    verify(make_entry("matmul", V66, {"a": a, "b": b}, MIXED))


@pytest.mark.parametrize(
    ("target", "dtypes", "attrs"),
    [(V66, MIXED, {}), (V66, "int16", {"cores": 4}), (V73, "int16", {"cores": 40, "overflow": "saturate"})],
)
def test_a_sum_too_long_for_vtcm_is_streamed_in_pieces(target, dtypes, attrs, tmp_path):
    entry = matmul(40, 70, 9001, dtypes, target, {"bias": [70]}, memory="vtcm", **attrs)
    folder = write_kernel(entry, tmp_path)
    facts = json.loads((folder / "subject.json").read_text())
    assert facts["vtcm_bytes"] <= CHIPS[target].vtcm_bytes and "VTCM hold pieces" in " ".join(facts["tiling"])
    assert run_golden(entry, folder).findings == []


def test_requantisation_is_within_one_at_every_magnitude_of_scale(tmp_path):
    rng, scale = np.random.default_rng(0), np.geomspace(2e-10, 300, 96).astype(np.float32)
    steps = np.r_[np.linspace(-300, 300, 61), -60_000, 60_000]
    bias = np.clip((steps[:, None] + rng.random((63, 96))) / scale, -(2**31), 2**31 - 1).astype(np.int32)
    entry = matmul(63, 96, 1, "uint8", more={"bias": [63, 96], "scale": [96]}, out_zero_point=3)
    run = kernwright.load(write_kernel(entry, tmp_path)).run(
        a=np.zeros((63, 1)), b=np.ones((1, 96)), bias=bias, scale=scale
    )
    exact = np.clip(bias * scale.astype(float) + 3, 0, 255)
    assert np.abs(run.output - exact).max() < 0.55


@pytest.mark.parametrize("bias_shape", [[96], [5, 96]])
@pytest.mark.parametrize("activation", ["none", "relu"])
def test_a_sum_and_its_bias_may_outgrow_int32(bias_shape, activation, tmp_path):
    """Under the small scales, a total that only saturated at 2^31 would be out by several steps."""
    a, b = np.repeat([[0], [90], [128], [200], [255]], 8000, axis=1), np.tile([127, -128, 1], (8000, 32))
    bias = np.broadcast_to(np.resize([2**31 - 1, -(2**31), 2**31 - 10**6, 5], 96), bias_shape)
    scale = np.repeat(np.float32([1e-8, 5e-8, 1e-6, 0.01, 0.02, 1, 70, 1e9]), 12)
    attrs = {"input_zero_point": 128, "out_zero_point": 128, "activation": activation}
    entry = matmul(5, 96, 8000, more={"bias": bias_shape, "scale": [96]}, **attrs)
    run = kernwright.load(write_kernel(entry, tmp_path)).run(a=a, b=b, bias=bias, scale=scale)
    total = np.maximum((a - 128) @ b + bias, 0 if activation == "relu" else -np.inf)
    assert np.abs(run.output - np.clip(total * scale.astype(float) + 128, 0, 255)).max() < 0.55


@pytest.mark.parametrize("column", [0, 31, 32, 69])
@pytest.mark.parametrize(("bias", "scale"), [(2**31 - 255 * 127, 4e-8), (-(2**31), 4e-8), (2**26, 0.4), (40_000, 300)])
def test_one_extreme_column_is_noticed(column, bias, scale, tmp_path):
    a, b = np.array([[0], [255]]), np.full((1, 70), 127 if bias > 0 else -128)
    biases, scales = np.zeros(70, np.int32), np.full(70, 0.001, np.float32)
    biases[column], scales[column] = bias, scale
    entry = matmul(2, 70, 1, more={"bias": [70], "scale": [70]}, out_zero_point=128)
    run = kernwright.load(write_kernel(entry, tmp_path)).run(a=a, b=b, bias=biases, scale=scales)
    assert np.abs(run.output - np.clip((a @ b + biases) * scales.astype(float) + 128, 0, 255)).max() < 0.55


@pytest.mark.parametrize("more", [{"scale": [1]}, {"scale": [40]}, {"bias": [40], "scale": [1]}])
def test_the_golden_test_fails_a_kernel_that_wraps(more, tmp_path, monkeypatch):
    monkeypatch.setattr(overflow, "may_overflow", lambda kernel, problem: 0)
    entry = matmul(4, 40, 64, more=more)
    with pytest.raises(AssertionError):
        run_golden(entry, write_kernel(entry, tmp_path))


def test_cores_share_the_rows_or_else_the_columns():
    for shape in ((256, 128, 256), (1, 1024, 1024)):
        alone, shared = (verify(matmul(*shape, cores=cores)).cost for cores in (1, 4))
        assert shared < alone / 3.5


def test_the_limit_is_that_of_the_multipliers_or_of_the_loads():
    entries = (
        matmul(128, 768, 768),
        matmul(1, 1024, 1024),
        matmul(64, 256, 256, "int16"),
        matmul(64, 256, 256, "int16", V73),
    )
    limits = [json.loads(kernel.generate(entry)["subject.json"])["limit"] for entry in entries]
    assert limits == [294_912, 8192, 65_536, 32_768]


def test_floats_are_refused_with_the_reason():
    with pytest.raises(Refusal, match="v66 has no vector float"):
        matmul(4, 4, 4, "float16")
