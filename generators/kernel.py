"""Turn an entry into the files of its folder, by way of the back end's generator for its operator."""

import json
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, cast

from kernwright import operators
from kernwright.generators import plans
from kernwright.generators.generator import Code, DtypeRow, Generator
from kernwright.generators.golden import golden_test
from kernwright.generators.host.header import converter_name, header
from kernwright.operators.spec.contraction import TABLE
from kernwright.operators.spec.dtypes import ALL
from kernwright.operators.spec.entry import Entry, Refusal
from kernwright.operators.spec.operator import MAX_TENSOR_BYTES
from kernwright.targets import BACKENDS, COST_UNITS, SOURCE_SUFFIXES
from kernwright.targets.hexagon import CHIPS

FORMAT = 1
"""The version of a kernel's JSON."""
_CANDIDATES = 6
"""How many of an entry's plans `doit tune` measures."""


def generator_module(op: str, target: str) -> str:
    """Name a generator's module. It is imported by name, so that no kernel depends on other generators."""
    return f"kernwright.generators.{BACKENDS[target]}.ops.{operators.named(op).family}"


def supported_dtypes(op: str, target: str) -> Sequence[DtypeRow]:
    """Return the rows of dtypes that the target supports. There are none if it lacks the operator."""
    return _generator_class(op, target).dtypes(target) if find_spec(generator_module(op, target)) else ()


def generator_for(entry: Entry) -> Generator[Any]:
    return _generator_class(entry.op, entry.target).for_entry(entry)


def describe(row: DtypeRow) -> str:
    """Put a row of dtypes in words, as in "a: uint8 or int8, b: int8"."""
    labels = (f"{name}: " if name != "*" else "others: " * (place > 0) for place, name in enumerate(row))
    return ", ".join(label + _options(dtypes) for label, dtypes in zip(labels, row.values(), strict=True))


def check(entry: Entry) -> None:
    """Raise a Refusal if the target cannot have this kernel."""
    rows = supported_dtypes(entry.op, entry.target)
    if not rows:
        others = ", ".join(target for target in BACKENDS if supported_dtypes(entry.op, target))
        is_generated = BACKENDS[entry.target] == "hexagon" and find_spec(generator_module(entry.op, entry.target))
        cause = f", since {CHIPS[entry.target].float_refusal}" if is_generated else ""
        raise Refusal(("targets",), f"{entry.target} has no {entry.op}{cause}; these targets do: {others}")
    generator = generator_for(entry)
    if TABLE in generator.operator.operands and "table" in entry and BACKENDS[entry.target] != "hexagon":
        raise Refusal(("shapes", "table"), f"{entry.target} fuses no table; give it an entry without one")
    if not _is_supported(entry, entry.target):
        given = ", ".join(f"{tensor.name}: {tensor.dtype}" for tensor in entry.tensors)
        options = "; ".join(map(describe, rows))
        message = f"{entry.target} has no {entry.op} for {given}. It supports {options}. {generator.dtype_advice}"
        raise Refusal(("dtypes",), message.strip() + _why_no_floats(entry))
    if entry.attrs.get("memory") == "vtcm" and BACKENDS[entry.target] != "hexagon":
        raise Refusal(("attrs", "memory"), f"{entry.target} has no VTCM; give it an entry without `memory: vtcm`")
    for name, layout in generator.layouts.items():
        if layout.nbytes > MAX_TENSOR_BYTES:
            raise Refusal(
                ("shapes", name), f"{name} takes {layout.nbytes:,} bytes as {layout.name}; the limit is 2 GiB"
            )
    if entry.source is None:
        generator.plans()


def candidates(entry: Entry) -> list[dict[str, Any]]:
    """Return the plans worth measuring, the estimated best first. `generate` takes any of them."""
    return [] if entry.source else [plans.to_json(plan) for plan in generator_for(entry).plans()[:_CANDIDATES]]


def stored_plan(generator: Generator[Any], stored: Mapping[str, Any]) -> Any:
    """Return the plan that `stored` holds, or None if it is damaged or not legal for the generator's entry."""
    readings = [plans.from_json(kind, stored) for kind in dict.fromkeys(map(type, generator.plans()))]
    readings.append(generator.migrated(stored))
    return next((plan for plan in readings if plan is not None and generator.is_legal(plan)), None)


def generate(
    entry: Entry, plan: Mapping[str, Any] | None = None, user_text: str = "", user_headers: Mapping[str, str] = {}
) -> dict[str, str]:
    """Return the text of each file, by name. `user_text` is a user's source, which includes `user_headers`.

    A `plan` that is not legal for the entry is passed over; the JSON says which was used.
    """
    generator = generator_for(entry)
    if entry.source:
        vtcm = entry.source.workspace if entry.attrs.get("memory") == "vtcm" else None
        chosen = None
        whole = "\n".join([user_text, *user_headers.values()])  # A header may hold what decides how it is launched.
        code = Code(whole, ["The user's own source."], entry.source.block_dim, entry.source.workspace, vtcm)
    else:
        best = (plan is not None and stored_plan(generator, plan)) or generator.plans()[0]
        chosen, code = plans.to_json(best), generator.emit(best)
    source_name = entry.name + SOURCE_SUFFIXES[BACKENDS[entry.target]]
    metadata = _metadata(generator, code, source_name, chosen) | {"headers": list(user_headers)}
    return {
        source_name: user_text if entry.source else code.source,
        **user_headers,
        f"{entry.name}.h": header(generator, code),
        f"{entry.name}.json": json.dumps(metadata, indent=2) + "\n",
        golden_name(entry): golden_test(entry),
    }


def golden_name(entry: Entry) -> str:
    return f"test_{entry.name}_{entry.target}.py"


def _why_no_floats(entry: Entry) -> str:
    """Return a further sentence for the refusal of dtypes that a Hexagon with float would take."""
    refusal = BACKENDS[entry.target] == "hexagon" and CHIPS[entry.target].float_refusal
    return f" Note that {refusal}." if refusal and any(_is_supported(entry, target) for target in CHIPS) else ""


def _is_supported(entry: Entry, target: str) -> bool:
    rows = supported_dtypes(entry.op, target)
    return any(all(it.dtype in row.get(it.name, row.get("*", ALL)) for it in entry.tensors) for row in rows)


def _options(dtypes: Sequence[str]) -> str:
    missing = [dtype for dtype in ALL if dtype not in dtypes]
    return " or ".join(dtypes) if len(missing) > 1 else " but ".join(["any", *missing])


def _generator_class(op: str, target: str) -> type[Generator[Any]]:
    return cast(type[Generator[Any]], import_module(generator_module(op, target)).GENERATOR)


def _metadata(generator: Generator[Any], code: Code, source_name: str, plan: object) -> dict[str, Any]:
    entry = generator.entry
    arguments = [
        {
            "name": tensor.name,
            "shape": tensor.shape,
            "dtype": tensor.dtype,
            "layout": layout.name,
            "layout_options": layout.options,
            "converter": converter_name(generator, tensor),
            "bytes": layout.nbytes,
            "alignment": generator.alignment_of(tensor),
            **({"updated": True} if tensor.name in generator.operator.updated(entry) else {}),
        }
        for tensor, layout in zip(entry.tensors, generator.layouts.values(), strict=True)
    ]
    return {
        "format": FORMAT,
        "name": entry.name,
        "op": entry.op,
        "target": entry.target,
        "formula": generator.operator.formula(entry),
        "attrs": entry.attrs,
        "source": source_name,
        **generator.launch_facts(code),
        "blocks": code.blocks,
        "arguments": arguments,
        "workspace_bytes": code.workspace_bytes,
        "vtcm_bytes": code.vtcm_bytes,
        "tiling": code.tiling,
        "plan": plan,
        "memory": {space: {"used": used, "available": size} for space, (used, size) in code.memory.items()},
        "limit": generator.limit(),
        "unit": COST_UNITS[BACKENDS[entry.target]],
    }
