"""The part of a product's golden test that follows from the text of its epilogue."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kernwright.operators.spec.entry import Entry
from kernwright.operators.spec.epilogue import ACC, further_operands, sum_names, tree_of
from kernwright.operators.spec.expression import spell, steps
from kernwright.operators.spec.formula_golden import IN_BOUNDS, IN_NUMPY, sample_within, tracked
from kernwright.operators.testing import domains

_USUAL_SPREAD = 3
"""Sums of this size reach the bends and the tails of the usual activations."""
_SPREADS_IN_A_RANGE = 7


class Sampling(NamedTuple):
    centre: float
    spread: float
    """The sums should be normal with this centre and spread, to stay where the epilogue is defined."""
    is_wide: bool
    """Whether much larger sums are fine too."""
    inputs: dict[str, str]
    """The samples of the further operands."""


def sampling(entry: Entry) -> Sampling:
    further = further_operands(entry.tensors)
    sums = [replace(entry.out, name=name, dtype="float32") for name in sum_names(entry.attrs)]
    ranges = domains.ranges(tree_of(entry), [*sums, *further], entry.out)
    inputs = {tensor.name: sample_within(tensor, ranges[tensor.name]) for tensor in further}
    low, high = max(ranges[it.name][0] for it in sums), min(ranges[it.name][1] for it in sums)
    if (low, high) == domains.WIDE:
        return Sampling(0, _USUAL_SPREAD, True, inputs)
    return Sampling((low + high) / 2, (high - low) / _SPREADS_IN_A_RANGE, False, inputs)


def bodies(
    entry: Entry, before: Sequence[str], acc: str, magnitude: str, terms: int, slack: Sequence[str] = ()
) -> tuple[list[str], list[str]]:
    """Return the bodies of `expected` and `tolerance`.

    After `before`, `acc` is a sum of `terms` float32 values, whose own errors the statements `slack` add up.
    """
    tree, names = tree_of(entry), [tensor.name for tensor in further_operands(entry.tensors)]
    expected = [f"{ACC} = {acc}", *(f"{name} = {name}.astype(float)" for name in names)]
    tolerance = [*slack, f"{ACC} = bounds.summed({acc}, {magnitude}, {terms}{', slack' * bool(slack)})"]
    tolerance += [f"{name} = bounds.exact({name})" for name in names]
    if entry.attrs.get("gated"):
        expected.append(f"gate, up = np.split({ACC}, 2, axis=-1)")
        tolerance.append(f"gate, up = bounds.halves({ACC})")
    computing = [*steps(tree, IN_NUMPY), f"return {spell(tree, IN_NUMPY)}"]
    expected += ['with np.errstate(all="ignore"):', *(f"    {line}" for line in computing)]
    tolerance += [*steps(tree, IN_BOUNDS), f'return {tracked(tree)}.error(want, "{entry.out.dtype}")']
    return [*before, *expected], [*before, *tolerance]
