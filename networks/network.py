"""The compiler's result, and the order of the passes that lead to it."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from kernwright.generators import kernel
from kernwright.networks.calls import Call, Lowering, Options
from kernwright.networks.graph import Graph, Unsupported, Value
from kernwright.networks.lowering import lower, sequences
from kernwright.networks.passes import (
    attention,
    block_weights,
    convolutions,
    epilogues,
    folding,
    fusion,
    hazards,
    layouts,
    leftovers,
    patterns,
    precision,
    quantisation,
    tables,
)
from kernwright.networks.refusals import Skipped
from kernwright.operators.spec.dtypes import BYTES, is_float
from kernwright.operators.spec.entry import Entry
from kernwright.operators.spec.network import Counterpart, Decision
from kernwright.schema import names
from kernwright.schema.entries import Check
from kernwright.targets import BACKENDS

_REWRITES = (
    attention.without_past,
    folding.drop_empty_pieces,
    folding.drop_cast,
    folding.bypass,
    folding.drop_expand,
    patterns.split_as_slices,
    patterns.gemm_in_steps,
    patterns.clip_as_relu,
    patterns.layer_norm,
    patterns.rms_norm,
    patterns.gelu,
    folding.drop_neutral_operand,
    folding.bypass,
    folding.drop_expand,
    attention.recognise,
    attention.heads_in_place,
    patterns.padded_convolution,
    quantisation.make_signed,
    quantisation.drop_inner_pair,
    quantisation.drop_implied_clamp,
    epilogues.fuse_epilogue,
    attention.merge_projections,
    epilogues.batch_norm_as_affine,
    leftovers.quantise_sooner,
    quantisation.move_integers,
    quantisation.quantise_before_views,
    leftovers.subtraction_as_sum,
    leftovers.slopes_as_sum,
    tables.tabulate,
    quantisation.absorb,
    leftovers.affine_as_convolution,
    leftovers.output_by_table,
    patterns.counted_padding,
    patterns.transposed_factor,
    convolutions.as_matmul,
)
"""Each rewrite is tried on every node. One that raises Unsupported has changed nothing."""
_NAME_LENGTH = 64


@dataclass(frozen=True)
class Network:
    target: str
    calls: Sequence[tuple[Entry, Call]]
    """The calls are in an order of execution. Like layers have the same entry."""
    skipped: Sequence[Skipped]
    kinds: Mapping[str, str]
    """The operator of each of the model's nodes, by name."""
    views: Mapping[str, str]
    """The tensors that are another's bytes in a new shape."""
    counterparts: Mapping[str, Counterpart]
    """The model's tensor that a buffer holds, by the buffer's name, if it holds one."""
    decisions: Sequence[Decision]
    notes: Sequence[str]

    @property
    def kernels(self) -> list[tuple[Entry, list[Call]]]:
        by_name: dict[str, tuple[Entry, list[Call]]] = {}
        for entry, call in self.calls:
            by_name.setdefault(entry.name, (entry, []))[1].append(call)
        return list(by_name.values())

    @property
    def served(self) -> set[str]:
        return {name for _, call in self.calls for name in call.nodes} - self.left_out

    @property
    def left_out(self) -> set[str]:
        return {name for skipped in self.skipped for name in skipped.nodes}

    @property
    def folded(self) -> set[str]:
        """The nodes that need no kernel: constants, shapes, views, absorbed quantisation, and what no output needs."""
        return self.kinds.keys() - self.served - self.left_out


def compile_graph(
    graph: Graph, options: Options, check: Check = kernel.check, observe: precision.Observer = lambda names: iter(())
) -> Network:
    """Return the graph's calls. `check` raises a Refusal for what the target cannot build."""
    casts = [node for node in graph.nodes if node.op == "Cast" and node.output in graph.values]
    cast = [node.inputs[0] for node in casts if graph.values[node.output].dtype == precision.WIDE]
    evidence = precision.Evidence(hazards.structural_hazards(graph), cast, observe)
    lowering, calls, skipped = _lowered(graph, options, check)
    graph = lowering.graph
    if skipped and not options.is_import:
        return Network(options.target, [], skipped, graph.kinds, {}, {}, [], [])
    handed_over = [*graph.outputs, *(name for each in skipped for name in each.inputs)]
    ports = _ports(lowering, calls, skipped, handed_over)
    for name in (name for name in ports if options.is_import and name in evidence.hazards):
        advice = "a network's entry would keep it in float32"
        lowering.notes[f"the caller holds {name} in {ports[name]}, although {evidence.hazards[name]}; {advice}"] = None
    calls, decisions = precision.assign_precision(lowering, tables.fused(lowering, calls, ports), ports, evidence)
    calls = [block_weights.with_integers(lowering, call) for call in calls]
    calls = fusion.fuse_epilogues(lowering, calls, ports)
    entries = []
    for call in sequences.with_copies(list(layouts.assign_layouts(lowering, calls, ports.keys()))):
        try:
            entries.append((lowering.entry(call), lowering.on_cores(call)))
        except Unsupported as reason:
            tensor = lowering.origins.get(call.out.name, call.out.name)
            skipped.append(
                Skipped(call.nodes, f"{reason}" if call.nodes else f"{tensor} needs a {call.op}, but {reason}")
            )
    views = {name: lowering.buffer(name) for name in sorted(handed_over) if lowering.buffer(name) != name}
    named, counterparts = list(_named(entries)), _counterparts(lowering, [call.out.name for _, call in entries])
    return Network(options.target, named, skipped, graph.kinds, views, counterparts, decisions, list(lowering.notes))


def _counterparts(lowering: Lowering, buffers: Sequence[str]) -> dict[str, Counterpart]:
    """A buffer that a rewrite has named may still be seen through a view that the model names."""
    graph = lowering.graph
    seen = {lowering.buffer(name): name for name in reversed(graph.values) if name in graph.originals}
    tensors = {name: lowering.origins.get(name, name) for name in buffers}
    tensors = {name: tensor if tensor in graph.originals else seen.get(tensor, "") for name, tensor in tensors.items()}
    return {name: Counterpart(it, zero_point=-128 * (it in graph.made_signed)) for name, it in tensors.items() if it}


def _ports(lowering: Lowering, calls: list[Call], skipped: list[Skipped], handed_over: Sequence[str]) -> dict[str, str]:
    """Return the dtype of each buffer that the caller writes or reads. An output that lacks its own gets a copy."""
    graph, is_import = lowering.graph, lowering.options.is_import

    def dtype(name: str) -> str:
        own = graph.values[name].dtype
        return lowering.floats if is_import and is_float(own) and lowering.floats != precision.WIDE else own

    given = [*graph.inputs, *(name for each in skipped for name in each.outputs)]
    ports = {name: dtype(name) for name in given if name in graph.values}
    for name in dict.fromkeys(name for name in handed_over if name in graph.values):
        buffer = lowering.buffer(name)
        is_taken = buffer in ports or buffer in graph.constants
        if is_taken and (not is_import or ports.get(buffer, dtype(name)) != dtype(name)):
            try:
                x = lowering.operand(name)
            except Unsupported as reason:
                skipped.append(Skipped((), str(reason)))
                continue
            buffer = lowering.another(Value(name, x.shape, x.dtype), "out").name if buffer == name else name
            lowering.view(name, buffer, follow=False)
            calls.append(Call("copy", (), {"x": x}, Value(buffer, x.shape, x.dtype)))
        ports[buffer] = dtype(name)
    return ports


def _lowered(graph: Graph, options: Options, check: Check) -> tuple[Lowering, list[Call], list[Skipped]]:
    """Rewrite and lower a copy of the graph. A chip with floats then computes in them what has no 8-bit kernel."""
    in_floats: set[str] = set()
    while True:
        lowering = Lowering(graph.copy(), options, check)
        lowering.graph.in_floats, values = set(in_floats), lowering.graph.values
        _rewrite(lowering)
        calls, skipped = lower(lowering)
        in_bytes = (it for it in skipped if any(values[name].dtype in BYTES for name in it.inputs if name in values))
        refused = {name for each in in_bytes for name in each.nodes}
        if refused <= in_floats or not lowering.multiplies("float16"):
            return lowering, calls, skipped
        in_floats |= refused


def _rewrite(lowering: Lowering) -> None:
    graph, is_signed = lowering.graph, not lowering.multiplies("uint8") and not lowering.options.is_import
    rewrites = [it for it in _REWRITES if is_signed or it is not quantisation.make_signed]
    if not kernel.supported_dtypes("attention", lowering.target):
        rewrites.remove(attention.recognise)
    if not lowering.is_hexagon or not lowering.multiplies("float16"):
        rewrites.remove(convolutions.as_matmul)
    for rewrite in (it for it in rewrites if lowering.is_hexagon or it not in leftovers.REWRITES):
        for result in [node.output for node in graph.nodes]:
            with suppress(Unsupported):
                if node := graph.producer(result):
                    rewrite(graph, node)
        graph.prune()


def _named(entries: list[tuple[Entry, Call]]) -> Iterator[tuple[Entry, Call]]:
    known: dict[str, Entry] = {}
    taken: set[str] = set()
    for entry, call in entries:
        key = repr(entry)
        if key not in known:
            name = stem = _name(entry, call)
            copies = 1
            while name in taken:
                name = f"{stem}_{(copies := copies + 1)}"
            taken.add(name)
            known[key] = replace(entry, name=name)
        yield known[key], call


def _name(entry: Entry, call: Call) -> str:
    """Name a kernel after its leading node, or the module that many nodes spell out. A number gets the operator too."""
    if not call.nodes:
        form = entry.out.dtype if entry.op == "convert" else entry.out.layout
        return f"to_{form}_{'x'.join(map(str, entry.out.shape))}"
    scope = posixpath.commonprefix(call.nodes).rpartition("/")[0]
    is_spelt_out = len(call.nodes) > 2 and entry.op in ("elementwise", "layer_norm", "rms_norm")
    path = scope if is_spelt_out and scope else call.nodes[0]
    name = names.identifier_like(path[-_NAME_LENGTH:], entry.op).lower()
    if len(name.rstrip("0123456789_")) < 2 or names.kernel_name_fault(name, BACKENDS[entry.target] == "hexagon"):
        return f"{entry.op}_{name}"
    return name
