"""`rope` and `cache_update`, whose positions arrive at run time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from language_entries import ropes, updates

from kernwright.operators.spec.entry import Refusal
from kernwright.operators.testing import sequences
from support import make_entry, verify

TARGETS = st.sampled_from(["ascend910b", "ascend910", "ascend310p", "ascend310"])


@settings(max_examples=12)
@given(ropes(TARGETS))
def test_any_rope(entry):
    verify(entry)


@settings(max_examples=10)
@given(updates(TARGETS))
def test_any_cache_update(entry):
    verify(entry)


def test_positions_that_are_too_many_to_keep_are_read_one_by_one():
    verify(
        make_entry(
            "rope",
            "ascend910",
            {"x": [1, 1, 1100, 16], "cos": [50, 8], "sin": [50, 8], "positions": [1, 1100]},
            "float16",
        )
    )


def test_an_update_costs_the_rows_written_and_not_the_capacity():
    def cost(capacity):
        shapes = {"update": [1, 2, 1, 64], "positions": [1], "out": [1, 2, capacity, 64]}
        return verify(make_entry("cache_update", "ascend910b", shapes, "float16")).cost

    assert cost(4096) < 1.05 * cost(8)


def test_a_quarter_turn_takes_each_pair_where_its_layout_says():
    x, cos, sin = np.arange(1.0, 6).reshape(1, 1, 1, 5), np.zeros((1, 1, 2)), np.ones((1, 1, 2))
    assert sequences.rotated(x, cos, sin).ravel().tolist() == [-3, -4, 1, 2, 5]
    assert sequences.rotated(x, cos, sin, interleaved=True).ravel().tolist() == [-2, 1, -4, 3, 5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [1, 4, 50]}, "cannot hold 3 heads"),
        ({"cos": [9, 9], "sin": [9, 9]}, "has 9 pairs, and a head has only 16"),
        ({"positions": [4]}, r"must be \[1, 4\] or \[1\]"),
        ({"x": [1, 4, 80], "k_cache": [1, 1, 9, 16]}, "also needs the shape of v_cache"),
    ],
)
def test_shapes_that_do_not_agree_are_refused(change, message):
    shapes = {"x": [1, 4, 48], "cos": [9, 8], "sin": [9, 8], "positions": [1]} | change
    with pytest.raises(ExceptionGroup) as caught:
        make_entry("rope", "ascend910", shapes, "float16", heads=3)
    assert caught.group_contains(Refusal, match=message)
