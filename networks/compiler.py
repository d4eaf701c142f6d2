"""Compile an entry of `networks`: its kernels first, and its plan and weights once their workspaces are known."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from kernwright.generators.common.index import round_up
from kernwright.generators.kernel import generator_for
from kernwright.networks import refusals, samples
from kernwright.networks.calls import Constant, Options
from kernwright.networks.graph import Array, Graph, ModelError
from kernwright.networks.network import Network, compile_graph
from kernwright.networks.onnx import files, reading, reference, runtime
from kernwright.networks.passes import views
from kernwright.networks.passes.block_weights import ROUNDED_ROWS, rounds_rows
from kernwright.networks.placement import SPACINGS, content_name
from kernwright.operators.spec.dtypes import BYTES, is_float
from kernwright.operators.spec.entry import Entry
from kernwright.operators.spec.network import (
    WEIGHTS_HEADER_BYTES,
    Launch,
    Location,
    NetworkEntry,
    NetworkPlan,
    Port,
    Space,
)
from kernwright.targets import BACKENDS
from kernwright.targets.layouts.base import Layout

__all__ = ["CompiledNetwork", "ModelError", "compile_network"]

_TOLERANCES = {"bfloat16": 0.08, **dict.fromkeys(BYTES, 0.02), "float16": 0.01}
"""The default tolerance is that of the coarsest dtype which the network computes in."""
_FLOAT32_TOLERANCE = 1e-4
_OBSERVED_BYTES = 2**28
"""One run of onnxruntime is asked for inner tensors of at most this size."""


def compile_network(entry: NetworkEntry, root: Path) -> "CompiledNetwork":
    """Compile the entry's model, whose paths start at `root`, or raise a ModelError with every cause."""
    try:
        model = files.load(root / entry.model)
    except OSError as error:
        raise ModelError(f"cannot read {entry.model}: {error.strerror}") from None
    graph = reading.read(model, entry.dims)
    observer = _Observer(model, graph, samples.inputs_for(graph, [root / name for name in entry.samples]))
    network = compile_graph(graph, Options(entry.target, entry.precision, entry.cores), observe=observer)
    if network.skipped:
        raise ModelError(*refusals.causes(network.skipped, network.kinds))
    if observer.failure:
        raise observer.failure
    return CompiledNetwork(entry, network, graph, model, observer.input_sets, [root / it for it in entry.samples])


class _Observer:
    """Gives the precision pass onnxruntime's values. A failure waits, as a node's refusal may explain it better."""

    def __init__(self, model: files.Model, graph: Graph, input_sets: Sequence[Mapping[str, Array]]) -> None:
        self._model, self._graph, self.input_sets = model, graph, input_sets
        self.failure: ModelError | None = None

    def __call__(self, names: Sequence[str]) -> Iterator[tuple[str, Array]]:
        batches: dict[int, list[str]] = {}
        nbytes = 0
        for name in (name for name in names if name in self._graph.originals):
            nbytes += 4 * self._graph.values[name].size
            batches.setdefault(nbytes // _OBSERVED_BYTES, []).append(name)
        try:
            for inputs in self.input_sets:
                for batch in batches.values():
                    values = runtime.run(self._model, inputs, batch)
                    yield from ((name, values.pop(name)) for name in batch)
        except ModelError as error:
            self.failure = error


class CompiledNetwork:
    def __init__(
        self,
        entry: NetworkEntry,
        network: Network,
        graph: Graph,
        model: files.Model,
        input_sets: Sequence[Mapping[str, Array]],
        sample_files: Sequence[Path],
    ) -> None:
        self._entry, self.network, self._graph, self._model, self._input_sets = (
            entry,
            network,
            graph,
            model,
            input_sets,
        )
        self._spacing = SPACINGS[BACKENDS[entry.target]]
        self._outputs = [network.views.get(name, name) for name in graph.outputs]
        calls, self._parts = views.in_place(network.calls, {*graph.inputs, *self._outputs}, self._spacing.block)
        self._calls = [(replace(kernel, name=content_name(kernel, call)), call) for kernel, call in calls]
        self.files = [*model.files, *sample_files]
        self.kernels = list({kernel.name: kernel for kernel, _ in self._calls}.values())

    def plan(self, workspace_bytes: Mapping[str, int]) -> NetworkPlan:
        """Place every argument of every call. `workspace_bytes` has the size of each kernel's workspace, by name."""
        graph, network, spacing = self._graph, self.network, self._spacing
        buffers, arena_bytes = self._arena(workspace_bytes)
        spaces: dict[Space, Sequence[str]] = {"input": graph.inputs, "output": self._outputs}
        for space, names in spaces.items():
            buffers |= {it: Location(space, 0, self._buffer_bytes.get(it, 0), port) for port, it in enumerate(names)}
        for name, (whole, offset) in self._parts.items():
            buffers[name] = replace(
                buffers[whole], offset=buffers[whole].offset + offset, nbytes=self._buffer_bytes[name]
            )
        launches, last_writers = [], {call.out.name: index for index, (_, call) in enumerate(self._calls)}
        for index, (kernel, call) in enumerate(self._calls):
            operands = [
                buffers[call.operands[it.name].name] if it.name in call.inputs else self._constants[index, it.name]
                for it in kernel.operands
            ]
            arguments = [*operands, buffers[call.out.name], buffers.get(index, Location("arena", 0, 0))]
            counterpart = network.counterparts.get(call.out.name) if last_writers[call.out.name] == index else None
            launches.append(Launch(kernel.name, arguments, call.nodes, counterpart))
        inputs, outputs = ([Port(**vars(graph.values[it])) for it in names] for names in (graph.inputs, graph.outputs))
        end = max((it.offset + it.nbytes for it in self._constants.values()), default=WEIGHTS_HEADER_BYTES)
        weights_bytes = round_up(end, spacing.block) + spacing.overread
        tolerance = self._tolerance() if self._entry.tolerance is None else self._entry.tolerance
        decisions = [*network.decisions, *[ROUNDED_ROWS] * any(map(rounds_rows, self.kernels))]
        return NetworkPlan(self._entry, inputs, outputs, launches, arena_bytes, weights_bytes, tolerance, decisions)

    def weights(self) -> Iterator[tuple[int, Array]]:
        """Yield each constant's offset and packed form. Only one is converted and packed at a time."""
        written = set()
        for (index, key), location in self._constants.items():
            if location not in written:
                written.add(location)
                kernel, call = self._calls[index]
                yield location.offset, self._layouts[kernel.name][key].pack(call.constants[key].stored())

    @cached_property
    def _layouts(self) -> dict[str, Mapping[str, Layout]]:
        return {kernel.name: generator_for(kernel).layouts for kernel in self.kernels}

    @cached_property
    def _buffer_bytes(self) -> dict[str, int]:
        return {
            value.name: layouts[key].nbytes
            for kernel, call in self.network.calls
            for layouts in [generator_for(kernel).layouts]
            for key, value in (*call.inputs.items(), ("out", call.out))
        }

    @cached_property
    def _constants(self) -> dict[tuple[int, str], Location]:
        """The place of each constant, by the number of its call and its operand. Equal constants share one."""
        places: dict[tuple[int, str], Location] = {}
        known: dict[tuple[object, ...], Location] = {}
        end = WEIGHTS_HEADER_BYTES
        for index, (kernel, call) in enumerate(self._calls):
            for key, constant in call.constants.items():
                layout = self._layouts[kernel.name][key]
                identity = (layout.dtype if layout.name == "plain" else layout, *_content(constant))
                if identity not in known:
                    offset = round_up(end, self._spacing.alignment(layout.nbytes))
                    known[identity], end = Location("weights", offset, layout.nbytes), offset + layout.nbytes
                places[index, key] = known[identity]
        return places

    def _arena(self, workspace_bytes: Mapping[str, int]) -> tuple[dict[str | int, Location], int]:
        """Place the inner tensors, which go by name, and the workspaces, which go by the number of their call."""
        spans: dict[str | int, list[int]] = {}
        for index, (kernel, call) in enumerate(self._calls):
            for value in (*call.inputs.values(), call.out):
                name = self._parts[value.name].whole if value.name in self._parts else value.name
                if name not in self._graph.inputs and name not in self._outputs:
                    spans.setdefault(name, [self._buffer_bytes[name], index, index])[-1] = index
            if workspace_bytes[kernel.name]:
                spans[index] = [workspace_bytes[kernel.name], index, index]
        return self._spacing.arena(spans)

    def _tolerance(self) -> float:
        tensors = [tensor for kernel in self.kernels for tensor in kernel.tensors]
        is_quantised = any(kernel.out.dtype in BYTES and _rounds(kernel) for kernel in self.kernels)
        dtypes = {tensor.dtype for tensor in tensors if is_quantised or is_float(tensor.dtype)}
        tolerance = max(_TOLERANCES.get(dtype, _FLOAT32_TOLERANCE) for dtype in {*dtypes, "float32"})
        noise = reference.rounding_noise(self._model, self._input_sets) if is_quantised else 0
        if any(map(rounds_rows, self.kernels)):
            noise += reference.noise_of_rounded_rows(self._model, self._input_sets)
            tolerance = max(tolerance, _TOLERANCES["int8"])
        return float(f"{max(tolerance, 2 * noise):.2g}")


def _rounds(kernel: Entry) -> bool:
    if kernel.op in ("concat", "resize"):
        return bool(kernel.attrs.get("mode") == "linear" if kernel.op == "resize" else kernel.attrs["scales"])
    return "scale" in kernel or kernel.op in ("convert", "pool2d", "lookup") or kernel.op.startswith("quantized_")


def _content(constant: Constant) -> tuple[str, bytes]:
    array = np.ascontiguousarray(constant.array)
    return array.dtype.name, hashlib.sha256(array.reshape(-1).view(np.uint8).data).digest()
