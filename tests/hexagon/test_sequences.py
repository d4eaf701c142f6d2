"""`attention`, `rope` and `cache_update`, whose lengths and positions arrive at run time."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from language_entries import any_attention, ropes, shapes_of, updates

import kernwright
from kernwright import operators
from kernwright.generators import kernel
from support import load_golden, make_entry, verify, write_kernel

V73 = "hexagon-v73"
targets = st.sampled_from(["hexagon-v68", "hexagon-v69", V73, "hexagon-v75"])


@given(st.data(), targets)
def test_any_attention_is_right_under_any_plan(data, target):
    entry = any_attention(lambda *options: data.draw(st.sampled_from(options)), target)
    assume(operators.named("attention").work(entry) < 2**20)
    verify(entry, data.draw(st.sampled_from(kernel.candidates(entry))))


def test_parts_that_start_within_a_head_pack_only_the_keys_in_their_window():
    attrs = {"causal": True, "window": 70, "past": 150, "cores": 3}
    verify(make_entry("attention", V73, shapes_of(2, 2, 50, 200, 8, mask=[50, 200]), "float16", **attrs))


def test_the_cost_of_attention_follows_the_length_and_not_the_capacity(tmp_path):
    def cost(capacity, length):
        entry = make_entry("attention", V73, shapes_of(4, 2, 1, capacity, 64, lengths=[1]), "float16")
        given = load_golden(entry, folder := write_kernel(entry, tmp_path / f"{capacity}_{length}"))["inputs"]()
        return kernwright.load(folder).run(**given | {"lengths": np.int32([length])}).cost

    assert cost(1024, 20) < min(1.05 * cost(128, 20), cost(1024, 1024) / 8)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_least_finite_mask_hides_a_key_unless_it_hides_them_all(dtype, tmp_path):
    entry = make_entry("attention", V73, shapes_of(1, 1, 2, 3, 4, mask=[2, 3]), dtype)
    mask, v = (
        np.finfo(dtype).min * np.array([[1, 0, 1], [1, 1, 1]], dtype),
        np.arange(12, dtype=dtype).reshape(1, 1, 3, 4) ** 2,
    )
    given = {"q": np.ones((1, 1, 2, 4), dtype), "k": np.ones((1, 1, 3, 4), dtype), "v": v, "mask": mask}
    got = kernwright.load(write_kernel(entry, tmp_path)).run(**given).output
    np.testing.assert_allclose(got[0, 0], [v[0, 0, 1], v[0, 0].mean(0)], rtol=2e-3)


@given(ropes(targets))
def test_any_rope(entry):
    verify(entry)


def test_rope_takes_long_heads_and_bfloat16():
    verify(make_entry("rope", V73, {"x": [1, 2, 3, 330], "cos": [1, 3, 160], "sin": [1, 3, 160]}, "bfloat16"))


@given(updates(targets | st.sampled_from(["hexagon-v66", "hexagon-v79"])))
def test_any_cache_update(entry):
    verify(entry)
