"""What a decoder's golden test calls: its tokens, and its runs beside a numpy decoder's."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kernwright.networks.comparison import Measured, Trial, close, difference
from kernwright.networks.graph import Array
from kernwright.networks.huggingface import tokens
from kernwright.networks.huggingface.checkpoint import Checkpoint
from kernwright.networks.huggingface.reference import Reference
from kernwright.operators.spec.network import NetworkPlan
from kernwright.runners.network.decoder import Decoder
from kernwright.runners.network.device import Launched

__all__ = ["close", "example", "inputs", "trials"]

_REFERENCE = "numpy"


def inputs(decoder: Decoder, root: Path) -> list[Array]:
    plan = NetworkPlan.from_json(decoder._facts["plan"])
    return tokens.for_test(plan.entry, root, plan.outputs[0].shape[0])


def trials(decoder: Decoder, root: Path, ids: Array) -> Iterator[Trial]:
    """Give each entry point all tokens but the last as a prompt, and then the last one alone."""
    plan = NetworkPlan.from_json(decoder._facts["plan"])
    checkpoint, steps = Checkpoint(root / plan.entry.model), dict[str, Array]()
    logits = Reference(checkpoint, plan.entry.weights).logits(ids, steps.__setitem__)
    rounding = _cost_of_rounding(logits, Reference(checkpoint, None).logits(ids))
    assert plan.decoder
    ids = ids[: tokens.simulated(plan.entry, [each.tokens for each in plan.decoder.passes])]
    logits = logits[: len(ids)]
    for entry_point in decoder._entry_points:
        if len(ids) > 1:
            trial = _trial(decoder, plan, entry_point, ids[:-1], 0, steps, logits[-2])
            yield replace(trial, entry_point=f"{entry_point}, with a prompt of {len(ids) - 1:,} tokens")
        trial = _trial(decoder, plan, entry_point, ids[-1:], len(ids) - 1, steps, logits[-1])
        yield replace(trial, facts={"rounding": rounding})


def example(plan: NetworkPlan, root: Path) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return the inputs and the outputs of one run from position 0, for a test on a board."""
    ids = tokens.for_test(plan.entry, root, plan.outputs[0].shape[0])[0]
    logits = Reference(Checkpoint(root / plan.entry.model), plan.entry.weights).logits(ids)
    return {"input_ids": ids}, {"logits": logits[-1]}


def _trial(
    decoder: Decoder,
    plan: NetworkPlan,
    entry_point: str,
    ids: Array,
    position: int,
    steps: Mapping[str, Array],
    want: Array,
) -> Trial:
    assert plan.decoder
    calls, planned = list[Measured](), plan.decoder.launches_for(len(ids))

    def measure(launched: Launched) -> None:
        launch, taken = planned[min(len(calls), len(planned) - 1)]
        found, out = None, launched.kernel.facts["arguments"][-1]
        if launch.kernel == launched.kernel.name and launch.nodes[0] in steps:  # The C may be edited.
            rows = steps[launch.nodes[0]][position + taken.start : position + taken.stop]
            found = difference(launched.out.data.view(out["dtype"])[: rows.size], rows, out["dtype"])._replace(
                source=_REFERENCE
            )
        calls.append(Measured(launch, launched.outcome, launched.kernel.facts["limit"], found))

    run = decoder._run({"input_ids": ids, "position": position}, entry_point, measure)
    outputs = {"logits": difference(run.outputs["logits"], want, "float32")._replace(source=_REFERENCE)}
    return Trial(entry_point, run, calls, outputs)


def _cost_of_rounding(rounded: Array, original: Array) -> dict[str, Any]:
    """Compare the two models' predictions after each token. The divergence is Kullback and Leibler's, in nats."""
    divergences = []
    for rows in zip(original, rounded, strict=True):
        theirs, ours = (row - np.logaddexp.reduce(row) for row in (row.astype(float) for row in rows))
        divergences.append(np.exp(theirs) @ (theirs - ours))
    figures = {
        "error": np.sqrt(np.mean(np.square(rounded - original), dtype=float)) / original.std(dtype=float),
        "divergence": max(0, np.mean(divergences)),
        "same_choice": np.mean(rounded.argmax(1) == original.argmax(1)),
    }
    return {"tokens": len(original), **{name: float(f"{value:.3g}") for name, value in figures.items()}}
