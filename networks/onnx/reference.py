"""What the golden test of a network holds it to: its inputs, onnxruntime's values, and the error that is allowed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kernwright.networks import samples
from kernwright.networks.graph import Array
from kernwright.networks.onnx import files, nbits, reading, runtime
from kernwright.operators.spec.network import NetworkEntry

_NUDGE = 2.0**-12
_TRIALS = 3


class Search(NamedTuple):
    """An ArgMax, or an ArgMin if `sign` is -1."""

    scores: str
    axis: int
    sign: int


def golden_inputs(entry: NetworkEntry, root: Path) -> list[dict[str, Array]]:
    """Return the entry's samples, or else one set of seeded inputs."""
    graph = reading.read(files.load(root / entry.model), entry.dims)
    return samples.inputs_for(graph, [root / name for name in entry.samples])


def reference_values(
    entry: NetworkEntry, root: Path, inputs: Mapping[str, Array], tensors: Iterable[str] = ()
) -> dict[str, Array]:
    """Return onnxruntime's outputs, and its values of the inner `tensors`."""
    return runtime.run(files.load(root / entry.model), inputs, tensors)


def searches(model: files.Model) -> dict[str, Search]:
    """Return the model's ArgMax and ArgMin nodes, by the names of their results."""
    signs = {"ArgMax": 1, "ArgMin": -1}
    return {
        node.output[0]: Search(node.input[0], sum(it.i for it in node.attribute if it.name == "axis"), sign)
        for node in model.proto.graph.node
        if (sign := signs.get(node.op_type))
    }


def after_choices(
    entry: NetworkEntry, root: Path, inputs: Mapping[str, Array], chosen: Mapping[str, Array]
) -> tuple[dict[str, Array], dict[str, tuple[Array, Array]]]:
    """Run the model with the `chosen` results of some ArgMax and ArgMin nodes in place of its own.

    Return its outputs, and for each of those nodes its scores and how far each chosen one falls short of the best.
    """
    model = files.load(root / entry.model)
    found = {name: search for name, search in searches(model).items() if name in chosen}
    values = runtime.run(model, {**inputs, **chosen}, [search.scores for search in found.values()])
    shortfalls = {}
    for name, (source, axis, sign) in found.items():
        scores = values[source].astype(float) * sign
        best = scores.max(axis, keepdims=True)
        taken = np.take_along_axis(scores, chosen[name].reshape(best.shape), axis)
        shortfalls[name] = scores, np.subtract(best, taken, out=np.zeros(best.shape), where=best > taken)
    return values | dict(chosen), shortfalls


def rounding_noise(model: files.Model, input_sets: Sequence[Mapping[str, Array]]) -> float:
    """Return how far two right runs of an 8-bit model may lie apart, as a share of an output's spread.

    A value near a tie may round either way, and each such step makes more of them in the next layer. This measures that
    in onnxruntime alone, by moving every scale by up to one part in 4,096. The scores of an ArgMax or an ArgMin count
    as outputs, and its choices stay as they were.
    """
    rng, worst, found = np.random.default_rng(0), 0.0, searches(model)
    scores = [search.scores for search in found.values()]
    for inputs in input_sets:
        wanted = runtime.run(model, inputs, [*found, *scores])
        given = {**inputs, **{name: wanted[name] for name in found}}
        for _ in range(_TRIALS):
            scales = {
                name: array for name, array in model.weights.items() if array.size == 1 and array.dtype.kind == "f"
            }
            moved = {n: np.asarray(a * rng.uniform(1 - _NUDGE, 1 + _NUDGE), a.dtype) for n, a in scales.items()}
            values = runtime.run(replace(model, weights=model.weights | moved), given, scores)
            worst = max([worst, *(_drift(got, wanted[name]) for name, got in values.items() if name not in found)])
    return worst


def noise_of_rounded_rows(model: files.Model, input_sets: Sequence[Mapping[str, Array]]) -> float:
    """Return how far onnxruntime's own outputs move if it rounds the inputs of weights in blocks to 8 bits."""
    rounding = nbits.with_rounded_rows(model)
    runs = ((runtime.run(rounding, inputs), runtime.run(model, inputs)) for inputs in input_sets)
    return max(
        (_drift(got[it], want[it]) for got, want in runs for it in want if want[it].dtype.kind == "f"), default=0
    )


def _drift(got: Array, want: Array) -> float:
    want = want.astype(float)
    return float(np.sqrt(np.mean((got - want) ** 2)) / (want.std() or np.inf))
