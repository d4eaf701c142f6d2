"""A language model's products: weights in blocks, gated products, and embeddings from the same packed weights."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from language_entries import block_sizes, embedding, product, products, sizes

import kernwright
import strategies
from kernwright.generators import kernel, plans
from kernwright.generators.cce.weights.gemv import GemvTiling
from kernwright.operators.spec.entry import Refusal
from kernwright.operators.testing import reference
from support import load_golden, verify, write_kernel

A2 = "ascend910b"
chips = st.sampled_from([A2, "ascend910b4", "ascend910", "ascend310p", "ascend310"])


def verify_any_plan(data, entry):
    found = kernel.generator_for(entry).plans()
    verify(entry, plans.to_json(data.draw(st.sampled_from(found[:6]) | st.sampled_from(found))))


fewer = settings(max_examples=settings().max_examples // 2)


@fewer
@given(st.booleans().flatmap(lambda gated: products(st.just(1), st.just(A2), ["int4", "int8"], gated)), st.data())
def test_any_gemv(entry, data):
    verify_any_plan(data, entry)


@fewer
@given(
    st.booleans().flatmap(lambda gated: products(st.just(1), st.just(A2), ["float16", "bfloat16"], gated)), st.data()
)
def test_any_float_gemv(entry, data):
    verify_any_plan(data, entry)


def test_a_stored_plan_or_a_hint_keeps_one_row_on_the_cube():
    entry, stored = (
        product(1, 64, 32, "float16"),
        {"rows": 1, "columns": 16, "line": 1, "chunk": 4, "step": 4, "held": None},
    )
    assert "mad(" not in kernel.generate(entry)["subject.cce"]
    assert "mad(" in kernel.generate(entry, stored)["subject.cce"]
    assert "mad(" in kernel.generate(product(1, 64, 32, "float16", tile_nn=16))["subject.cce"]
    assert "mad(" not in kernel.generate(product(1, 64, 32, vector_prefetch=True))["subject.cce"]  # as in a network


@fewer
@given(products(st.integers(1, 70), chips, ["int4", "int8"], gated=False), st.data())
def test_any_gemm(entry, data):
    verify_any_plan(data, entry)


@fewer
@given(products(st.integers(1, 70), chips, ["int4", "float16", "int8"], gated=True), st.data())
def test_any_gated_product(entry, data):
    verify_any_plan(data, entry)


@fewer
@given(st.data())
def test_any_embedding(data):
    draw = data.draw
    entry = embedding(
        *(draw(st.integers(1, 20)), draw(sizes | st.just(2100)), draw(sizes)),
        *(draw(st.sampled_from(["int4", "float16", "int8"])), draw(chips), draw(block_sizes), draw(st.booleans())),
        *(draw(st.sampled_from(["float16", "float32"])), draw(st.booleans())),
        trans_table=draw(st.booleans()),
        cores=draw(strategies.cores),
    )
    verify_any_plan(data, entry)


@pytest.mark.parametrize("dtype", ["int4", "float16"])
def test_a_gemv_with_no_epilogue_stores_its_float32_sums(dtype):
    verify(product(1, 100, 300, dtype, out="float32", cores=1))


def test_bfloat16_is_gated_and_looked_up():
    verify(product(1, 64, 96, "bfloat16", gated=True))
    verify(embedding(3, 64, 40, "bfloat16", out="float16"))


def test_a_gemv_whose_last_k_tile_is_moved_back_sums_each_weight_once():
    verify(product(1, 300, 70, zero_points=True, cores=2), plans.to_json(GemvTiling(strips=2, groups=4, parts=2)))


@pytest.mark.parametrize("target", [A2, "ascend910"])
@pytest.mark.parametrize("dtype", ["float16", "int4", "int8"])
def test_a_tied_table_has_the_bytes_of_the_projections_weights(target, dtype):
    b = kernel.generator_for(product(1, 100, 50, dtype, target)).layouts
    table = kernel.generator_for(embedding(1, 100, 50, dtype, target)).layouts
    assert (table["table"], table.get("table_scales")) == (b["b"], b.get("b_scales"))


@pytest.mark.parametrize(
    ("target", "name", "first"),
    [(A2, "BLOCK_STRIPS.v1", [0x9F, 0x03]), ("ascend910", "BLOCK_STRIPS_PAIRED.v1", [0x57, 0x01])],
)
def test_the_packed_bytes_stay(target, name, first):
    layouts = kernel.generator_for(product(1, 64, 32, target=target, block_size=64)).layouts
    b = np.zeros((64, 32), "int4")
    b[0, :3], b[1, 0], b[36, 16] = (-1, -7, 3), 5, 2
    packed = layouts["b"].pack(b).view(np.uint8)
    assert (layouts["b"].name, packed.size, list(packed[:2])) == (name, 1024, first)
    assert packed[512 + 64 + 32] ^ layouts["b"].flipped_bits == 2  # the second strip, part and group
    scales = layouts["b_scales"].pack(np.arange(32, dtype=np.float16).reshape(1, 32))
    assert list(scales.ravel()) == [*range(16)] * 2 + [*range(16, 32)] * 2


def test_only_the_counted_ids_are_read(tmp_path):
    entry = embedding(64, 32, 16, "float16")
    table = kernel.generator_for(entry).layouts["table"].pack(np.ones((32, 16), np.float16))
    source, out = write_kernel(entry, tmp_path) / "subject.cce", np.full((64, 32), np.nan, np.float32)
    arguments = [table, np.int32([3, 4]), np.int32([2]), out, np.zeros(0, np.uint8)]
    blocks = kernel.generator_for(entry).emit(kernel.generator_for(entry).plans()[0]).blocks
    assert kernwright.simulate(source, arguments, A2, blocks).findings == []
    assert (out[:2] == 1).all() and not out[2:].any()


FAULTS = {
    "a lost row": lambda given: {"a": np.where(np.arange(2048) == 777, 0, given["a"])},
    "unsigned scales": lambda given: {"b_scales": abs(given["b_scales"])},
    "the next block's scales": lambda given: {"b_scales": np.roll(given["b_scales"], 1, 0)},
    "no zero points": lambda given: {"b_zero_points": 0 * given["b_zero_points"]},
    "swapped halves": lambda given: {it: np.roll(given[it], 20, 1) for it in given if it != "a"},
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("gated", [False, True])
def test_the_golden_test_fails_a_wrong_product(tmp_path, fault, gated):
    entry = product(1, 2048, 40, "int8", zero_points=True, gated=gated)
    golden = load_golden(entry, write_kernel(entry, tmp_path))
    given = golden["inputs"]()

    def run(a, b, b_scales, b_zero_points):
        out = a @ reference.dequantised(32, b, b_scales, b_zero_points)
        out = out[:, :20] / (1 + np.exp(-out[:, :20])) * out[:, 20:] if gated else out
        return kernwright.api.Run(out.astype(np.float16), 1, [])

    golden["check"](given, run(**given))
    with pytest.raises(AssertionError):
        golden["check"](given, run(**given | FAULTS[fault](given)))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"block_size": 24}, "multiple of 16"),
        ({"shapes": {"b_scales": [3, 32]}}, r"must be \[2, 32\]: one for each block of 32"),
        ({"layouts": {"b": "plain"}}, "must be native"),
        ({"gated": True, "shapes": {"bias": [32]}}, "has no bias"),
        ({"gated": True, "epilogue": "2 * gate"}, "does not use up"),
        ({"bypass_l1": True}, "without scales"),
        ({"dtype": "float16", "shapes": {"b_scales": [32]}}, "use int4 or int8"),
    ],
)
def test_refusals(changes, words):
    with pytest.raises((Refusal, ExceptionGroup)) as caught:
        product(4, 64, 32, **changes)
    with pytest.raises(Refusal, match=words):
        raise getattr(caught.value, "exceptions", [caught.value])[0]
