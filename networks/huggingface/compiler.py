"""Compile a decoder: its kernels first, and its plan and weights once their workspaces are known.

Shapes are static, so a decoder has a pass for each of a few counts of tokens. A run's integers reach the kernels as
pointers into a table of all such numbers, which lies among the weights, so nothing is copied to a device between runs.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kernwright.generators import kernel
from kernwright.generators.common.index import round_up
from kernwright.networks.calls import Call, Constant, entry_or_refusal
from kernwright.networks.graph import Array, ModelError
from kernwright.networks.huggingface import tokens
from kernwright.networks.huggingface.calls import CallStage, PassCalls
from kernwright.networks.huggingface.checkpoint import Checkpoint
from kernwright.networks.huggingface.constants import SHARED, Constants
from kernwright.networks.huggingface.reference import Reference
from kernwright.networks.passes.block_weights import ROUNDED_ROWS, rounds_rows
from kernwright.networks.placement import SPACINGS, content_name
from kernwright.operators.spec.entry import Entry, Refusal
from kernwright.operators.spec.network import (
    WEIGHTS_HEADER_BYTES,
    Counterpart,
    Decision,
    DecoderPlan,
    Launch,
    Location,
    NetworkEntry,
    NetworkPlan,
    Pass,
    Port,
    Stage,
)
from kernwright.targets import BACKENDS
from kernwright.targets.hexagon import ADDRESSABLE_BYTES
from kernwright.targets.layouts.base import Layout

_USUAL_CONTEXT = 2048
_PROMPT_TOKENS = 128
"""The tokens of a prompt's pass. From about this many on, a product is bound by the cube and not by its weights."""
_WHOLE_PASSES = (16, 4, 1)
"""On Hexagon each token of a pass costs its share, so no pass runs unless it is full."""
_TOLERANCES = {"float16": 0.02, "bfloat16": 0.15}
"""The error allowed in the logits, by the dtype of the activations."""
_JUDGED = 8
"""The drift of so many last tokens stands for that of the two whose logits the test compares."""
_CACHES = ("k_cache", "v_cache")


class _Stored(NamedTuple):
    """A constant in one layout. Passes and calls that agree on that share one copy."""

    name: str
    layout: Layout


class CompiledDecoder:
    def __init__(self, entry: NetworkEntry, root: Path) -> None:
        _refuse_other_keys(entry)
        self._checkpoint = Checkpoint(root / entry.model)
        self._config = config = self._checkpoint.config
        context = entry.context or min(config.longest_context, _USUAL_CONTEXT)
        self._entry = entry = replace(entry, context=context, weights=entry.weights or "float16")
        self._activations = "bfloat16" if entry.weights == "bfloat16" else "float16"
        self._spacing, self._is_hexagon = SPACINGS[BACKENDS[entry.target]], BACKENDS[entry.target] == "hexagon"
        prompt = min(_PROMPT_TOKENS, round_up(context, 16))
        counts = [count for count in _WHOLE_PASSES if count <= context] if self._is_hexagon else [prompt, 1]
        self._capacity = context + prompt * (not self._is_hexagon)
        """A pass that is not full writes rows beyond its last token, so the cache has room for those."""
        self._passes = {
            count: list(PassCalls(config, str(entry.weights), self._activations, count, self._capacity).stages())
            for count in counts
        }
        self._entries = {id(call): self._checked(call) for stages in self._passes.values() for call in _calls(stages)}
        self.kernels = list({it.name: it for it in self._entries.values()}.values())
        self.files = [*self._checkpoint.files, *(root / name for name in entry.samples)]
        nbytes = self._constants[1] + self._cache_bytes * len(_CACHES) * len(config.windows)
        if self._is_hexagon and nbytes >= ADDRESSABLE_BYTES:
            message = (
                f"the weights and the cache take {nbytes:,} bytes; with 32-bit addresses they must stay under 2 GiB"
            )
            raise ModelError(f"{message}, so use narrower `weights` or a shorter `context`")
        self._tests = tokens.for_test(self._entry, root, config.vocabulary)

    def plan(self, workspace_bytes: Mapping[str, int]) -> NetworkPlan:
        passes, arenas = [], []
        for count, stages in self._passes.items():
            buffers, arena_bytes = self._spacing.arena(self._spans(stages, workspace_bytes))
            places = buffers | self._outer_places(count)
            planned = [
                Stage([self._launch(it, places) for it in calls], layers.start, len(layers), is_head)
                for calls, layers, is_head in stages
            ]
            passes.append(Pass(count, count if self._is_hexagon else min(count, 2), planned))
            arenas.append(arena_bytes)
        entry, layers = self._entry, len(self._config.windows)
        decoder = DecoderPlan(entry.context, self._cache_bytes * len(_CACHES) * layers + self._spacing.overread, passes)
        inputs, outputs = (
            [Port("input_ids", (entry.context,), "int32")],
            [Port("logits", (self._config.vocabulary,), "float32")],
        )
        tolerance = self._tolerance() if entry.tolerance is None else entry.tolerance
        decisions = [
            Decision(["the matrices and the embeddings"], str(entry.weights), "the entry's `weights` says so"),
            Decision(["the factors of products", "the cache"], self._activations, "the chip multiplies that dtype"),
            Decision(
                ["the residual stream", "the angles", "the logits"], "float32", "outliers and far positions need it"
            ),
        ]
        decisions += [ROUNDED_ROWS] * any(map(rounds_rows, self.kernels))
        weights_bytes = round_up(self._constants[1], self._spacing.block) + self._spacing.overread
        return NetworkPlan(
            entry, inputs, outputs, passes[-1].unrolled(), max(arenas), weights_bytes, tolerance, decisions, decoder
        )

    def weights(self) -> Iterator[tuple[int, Array]]:
        """Yield each constant's offset and packed form. Only one matrix is held at a time."""
        numbers = np.zeros((self._capacity + 1, self._spacing.block // 4), np.int32)
        numbers[:, 0] = np.arange(len(numbers))
        yield WEIGHTS_HEADER_BYTES, numbers
        constants = Constants(self._checkpoint, str(self._entry.weights), self._capacity)
        for layer in range(len(self._config.windows)):
            for (name, layout), place in self._constants[0].items():
                if place.stride or not layer:
                    values = constants.values(name, layer).astype(layout.dtype, copy=False)
                    yield place.offset + layer * place.stride, layout.pack(values)

    def _tolerance(self) -> float:
        """Where kernels round their rows, it is twice what that rounding does to the numpy decoder's worst token."""
        least, weights = _TOLERANCES[self._activations], self._entry.weights
        if not any(map(rounds_rows, self.kernels)):
            return least
        for ids in self._tests:
            run = ids[: tokens.simulated(self._entry, list(self._passes))]
            got, want = (Reference(self._checkpoint, weights, rounds).logits(run) for rounds in (True, False))
            least = max(least, 2 * float((np.sqrt(np.square(got - want).mean(1)) / want.std(1))[-_JUDGED:].max()))
        return float(f"{least:.2g}")

    def _checked(self, call: Call) -> Entry:
        entry = self._entry
        call = replace(call, attrs={**call.attrs, "cores": entry.cores})
        verdict = entry_or_refusal(call.fields(), entry.target, kernel.check)
        if isinstance(verdict, Refusal):
            subject = f"a decoder with `weights: {entry.weights}` and `context: {entry.context}`"
            raise ModelError(f"{subject} needs a kernel that cannot be built: {verdict}")
        return replace(verdict, name=content_name(verdict, call))

    @cached_property
    def _layouts(self) -> dict[str, Mapping[str, Layout]]:
        return {it.name: kernel.generator_for(it).layouts for it in self.kernels}

    def _layouts_of(self, call: Call) -> Mapping[str, Layout]:
        return self._layouts[self._entries[id(call)].name]

    @cached_property
    def _constants(self) -> tuple[dict[_Stored, Location], int]:
        """The place of each constant, and the end of the last. Those of a layer lie together, after all others."""
        is_layers: dict[_Stored, bool] = {}
        for stage in (stage for stages in self._passes.values() for stage in stages):
            for call in stage.calls:
                for key, constant in call.constants.items():
                    is_own = bool(stage.layers) and constant.name not in SHARED
                    is_layers[_Stored(constant.name, self._layouts_of(call)[key])] = is_own
        spacing, places = self._spacing, {}
        end = WEIGHTS_HEADER_BYTES + (self._capacity + 1) * spacing.block
        for wanted in (False, True):
            start = end = round_up(end, spacing.burst)
            for stored in (stored for stored, is_own in is_layers.items() if is_own == wanted):
                offset = round_up(end, spacing.alignment(stored.layout.nbytes))
                places[stored], end = Location("weights", offset, stored.layout.nbytes), offset + stored.layout.nbytes
        stride = round_up(end, spacing.burst) - start
        places |= {it: replace(places[it], index="layer", stride=stride) for it in places if is_layers[it]}
        return places, start + stride * len(self._config.windows)

    @property
    def _cache_bytes(self) -> int:
        """The bytes from one layer's keys to its values."""
        return round_up(self._config.kv_heads * self._capacity * self._config.head_size * 2, self._spacing.burst)

    def _outer_places(self, count: int) -> dict[str | int, Location]:
        """Return the places of the buffers that lie outside the arena. `_launch` gives each its size."""
        block, apart = self._spacing.block, self._cache_bytes
        numbers = {
            "count": ("count", 0),
            "last": ("count", -1),
            "position": ("position", 0),
            "length": ("position", count),
        }
        return {
            "input_ids": Location("input", 0, 0),
            "logits": Location("output", 0, 0),
            **{it: Location("cache", at * apart, 0, index="layer", stride=2 * apart) for at, it in enumerate(_CACHES)},
            **{
                name: Location("weights", WEIGHTS_HEADER_BYTES + more * block, 0, index=index, stride=block)
                for name, (index, more) in numbers.items()
            },
        }

    def _spans(self, stages: Sequence[CallStage], workspace_bytes: Mapping[str, int]) -> dict[str | int, list[int]]:
        """Return each arena buffer's bytes, and its first and last call. A workspace goes by its call's identity."""
        spans: dict[str | int, list[int]] = {}
        outside, calls = self._outer_places(1), _calls(stages)
        for index, call in enumerate(calls):
            for key, value in (*call.inputs.items(), ("out", call.out)):
                if value.name not in outside:
                    spans.setdefault(value.name, [self._layouts_of(call)[key].nbytes, index, index])[-1] = index
            if nbytes := workspace_bytes[self._entries[id(call)].name]:
                spans[id(call)] = [nbytes, index, index]
        return spans

    def _launch(self, call: Call, places: Mapping[str | int, Location]) -> Launch:
        entry, layouts, arguments = self._entries[id(call)], self._layouts_of(call), []
        for tensor in entry.tensors:
            operand, layout = call.operands.get(tensor.name, call.out), layouts[tensor.name]
            is_constant = isinstance(operand, Constant)
            place = self._constants[0][_Stored(operand.name, layout)] if is_constant else places[operand.name]
            arguments.append(replace(place, nbytes=layout.nbytes))
        workspace = places.get(id(call), Location("arena", 0, 0))
        return Launch(entry.name, [*arguments, workspace], call.nodes, Counterpart(call.nodes[0]))


def _calls(stages: Sequence[CallStage]) -> list[Call]:
    return [call for stage in stages for call in stage.calls]


def _refuse_other_keys(entry: NetworkEntry) -> None:
    if entry.dims or entry.precision != "mixed":
        key = "dims" if entry.dims else "precision"
        raise ModelError(f"`{key}` is for ONNX models; a Hugging Face folder takes `context` and `weights`")
