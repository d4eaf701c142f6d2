"""Attention on Ascend: any entry under any plan is right, and the cost and the workspace follow what is used."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from language_entries import any_attention, shapes_of

import kernwright
from kernwright.generators import kernel, plans
from kernwright.generators.cce.attention.scheduler import AttentionTiling
from kernwright.operators.spec.entry import Refusal
from support import load_golden, make_entry, verify, write_kernel


def any_plan(entry, pick):
    """A legal plan, or None for the planner's own."""
    generator = kernel.generator_for(entry)
    tilings = [it for it in generator.planner.candidates() if it.method == "cube" or entry.out.size < 20_000]
    tiling = pick(*tilings, None)
    return plans.to_json(tiling) if tiling and generator.is_legal(tiling) else None


@given(st.data())
def test_any_entry_is_right_under_any_plan(data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    entry = any_attention(pick, pick("ascend910b", "ascend910b", "ascend910b4", "ascend910", "ascend310p"))
    verify(entry, any_plan(entry, pick))


@pytest.mark.parametrize(
    ("target", "shapes", "tiling", "attrs"),
    [
        # Several tiles for each core, which the stages meet at different times.
        ("ascend910b", shapes_of(4, 2, 70, 200, 40, lengths=[1]), ("cube", 2, 32, 64, 2), {"window": 90, "cores": 2}),
        ("ascend910b", shapes_of(6, 2, 3, 400, 64, mask=[6, 3, 400], lengths=[1]), ("cube", 3, 3, 64, 1, 12), {}),
        ("ascend910b", shapes_of(3, 1, 1, 200, 72, lengths=[1]), ("vector", 1, 1, 64, 1, 7), {"softcap": 4}),
        ("ascend910", shapes_of(2, 1, 50, 150, 40, mask=[50, 150]), ("cube", 2, 16, 64), {"window": 70, "past": 100}),
    ],
)
def test_each_way_of_scheduling(target, shapes, tiling, attrs):
    entry, tiling = make_entry("attention", target, shapes, "float16", causal=True, **attrs), AttentionTiling(*tiling)
    assert kernel.generator_for(entry).is_legal(tiling)
    verify(entry, plans.to_json(tiling))


def test_the_cost_follows_the_length_and_not_the_capacity(tmp_path):
    def cost(capacity, length):
        entry = make_entry("attention", "ascend910b", shapes_of(4, 2, 1, capacity, 64, lengths=[1]), "float16")
        folder = write_kernel(entry, tmp_path / f"{capacity}_{length}", plans.to_json(tiling))
        return (
            kernwright.load(folder).run(**load_golden(entry, folder)["inputs"]() | {"lengths": np.int32([length])}).cost
        )

    tiling = AttentionTiling("vector", 1, 1, 64, 1, 12)
    assert cost(2048, 20) < min(1.05 * cost(512, 20), cost(2048, 2048) / 3)


def test_the_workspace_stops_growing_with_the_length(tmp_path):
    def workspace(length):
        entry = make_entry("attention", "ascend910b", shapes_of(8, 8, length, length, 64), "float16")
        folder = write_kernel(entry, tmp_path / str(length), plans.to_json(AttentionTiling("cube", 1, 128, 256, 2)))
        return json.loads((folder / "subject.json").read_text())["workspace_bytes"]

    assert workspace(1536) == workspace(24_576)


@pytest.mark.parametrize(
    ("shapes", "attrs", "message"),
    [
        ({"q": [1, 4, 96]}, {}, "give the attr heads"),
        ({"q": [1, 4, 100]}, {"heads": 2}, "cannot be divided among 6 heads"),
        ({"q": [1, 2, 4, 8], "k": [1, 2, 4, 8]}, {}, "give both k and v"),
        (shapes_of(4, 3, 2, 5, 8), {}, "4 heads cannot share 3"),
        (shapes_of(2, 2, 2, 5, 8) | {"v": [1, 2, 6, 8]}, {}, "has the length 6"),
        (shapes_of(2, 2, 2, 5, 8, mask=[2, 1]), {}, "a column for each key"),
        (shapes_of(2, 2, 2, 5, 8, lengths=[1]), {"past": 3}, "leave past out"),
        (shapes_of(1, 1, 2, 5, 60_000), {}, "the limit is 1,536"),
    ],
)
def test_refusals_name_their_cause(shapes, attrs, message):
    with pytest.raises((Refusal, ExceptionGroup)) as caught:
        make_entry("attention", "ascend910b", shapes, "float16", **attrs)
    assert message in str(getattr(caught.value, "exceptions", [caught.value])[0])
