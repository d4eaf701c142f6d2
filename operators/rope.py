"""Rotary position embedding, which can also put the keys and the values into their caches."""

from collections.abc import Collection
from dataclasses import dataclass

from kernwright.operators.spec import attrs as kinds
from kernwright.operators.spec.dtypes import FLOATS
from kernwright.operators.spec.entry import Entry, Refusal, Shape
from kernwright.operators.spec.golden import Update, turns_for
from kernwright.operators.spec.operator import Attrs, Golden, Operand, Operator, Tensors, require_dtype, require_rank
from kernwright.operators.testing import sequences

CACHES = ("k_cache", "v_cache")


@dataclass(frozen=True)
class Rotation:
    batch: int
    length: int
    heads: int
    kv_heads: int
    """The heads of keys, and of values, that follow the queries in `x` and go to the caches."""
    size: int
    pairs: int
    room: int
    """Positions lie below this: within the tables, and within the caches."""

    @classmethod
    def of(cls, entry: Entry) -> "Rotation":
        x, table = entry["x"].shape, entry["cos"].shape
        _, kv_heads, capacity, _ = entry["k_cache"].shape if "k_cache" in entry else (0, 0, table[0], 0)
        heads = x[1] if len(x) == 4 else entry.attrs["heads"]
        size = x[3] if len(x) == 4 else x[2] // (heads + 2 * kv_heads)
        return cls(x[0], x[-2], heads, kv_heads, size, table[-1], min(table[0], capacity))


class Rope(Operator):
    name = "rope"
    summary = (
        "ONNX's RotaryEmbedding. With caches, `x` holds each token's queries, keys and values side by side: the "
        "rotated queries are the result, and the rotated keys and the values go into the caches at their positions."
    )
    operands = (
        Operand("x", "[batch, heads, length, size], or [batch, length, heads * size]", FLOATS),
        Operand(
            "cos",
            "[positions, pairs], or [batch, length, pairs] with no `positions`. The rest of a head is only copied",
            FLOATS,
        ),
        Operand("sin", "As `cos`", FLOATS),
        Operand(
            "positions",
            "[batch, length], or [batch] for the first of consecutive ones. They are clamped to the tables and caches",
            ("int32", "int64"),
            optional=True,
            data=False,
        ),
        Operand("k_cache", "[batch, kv heads, capacity, size]", FLOATS, optional=True, data=False, updated=True),
        Operand("v_cache", "As `k_cache`", FLOATS, optional=True, data=False, updated=True),
    )
    out = Operand("out", "The result. The caches have its dtype", FLOATS)
    attrs = (
        kinds.integer("heads", "The heads of the result, if `x` has three dimensions", 0, minimum=0),
        kinds.flag("interleaved", "Whether a pair is two neighbours, rather than one element of each half"),
    )

    def implied_dtype(self, name: str, first: str, names: Collection[str]) -> str:
        return "int32" if name == "positions" else first

    def result_shape(self, tensors: Tensors, attrs: Attrs) -> Shape:
        x, cos, sin = (tensors[name] for name in ("x", "cos", "sin"))
        shape: Shape = x.shape
        if len(x.shape) == 4:
            attrs["heads"], size = 0, x.shape[3]
        else:
            require_rank(x, "batch, length, heads * size")
            heads = (
                attrs["heads"] + 2 * (tensors["k_cache"].shape[1:2] or (0,))[0]
                if "k_cache" in tensors
                else attrs["heads"]
            )
            if not attrs["heads"] or x.shape[2] % heads:
                fault = f"cannot hold {heads} heads of one size" if attrs["heads"] else "does not show its heads"
                raise Refusal(("attrs", "heads"), f"{x} {fault}; set `heads` to the number of heads of the result")
            size = x.shape[2] // heads
            shape = (*x.shape[:2], attrs["heads"] * size)
        batch, length = x.shape[0], x.shape[-2]
        require_dtype(sin, [cos.dtype], "unless cos is too")
        if sin.shape != cos.shape:
            raise Refusal(("shapes", "sin"), f"{sin} must have the shape of {cos}")
        if "positions" in tensors:
            require_rank(cos, "positions, pairs")
            _check_positions(tensors, batch, length)
        elif cos.shape[:-1] != (batch, length):
            raise Refusal(("shapes", "cos"), f"with no `positions`, {cos} must be [{batch}, {length}, pairs]")
        if 2 * cos.shape[-1] > size:
            raise Refusal(("shapes", "cos"), f"{cos} has {cos.shape[-1]} pairs, and a head has only {size} elements")
        if not tensors.keys().isdisjoint(CACHES):
            _check_caches(tensors, size)
        return shape

    def formula(self, entry: Entry) -> str:
        rotation, where = Rotation.of(entry), f" at {entry['positions']}" if "positions" in entry else ""
        cached = f"; its keys and values go to {entry['k_cache']} and v_cache" if rotation.kv_heads else ""
        pairs = f"{rotation.pairs} {'interleaved ' * entry.attrs['interleaved']}pairs in each head of {rotation.size}"
        return f"{entry.out} = {entry['x']} with {pairs} rotated{where}{cached}"

    def golden(self, entry: Entry) -> Golden:
        it, is_flat = Rotation.of(entry), len(entry["x"].shape) == 3
        inputs = {tensor.name: Golden.sample("terms", tensor) for tensor in entry.operands}
        lines, tables, turns = [f"x = sequences.by_head(x, {it.size})"] * is_flat, "cos, sin", 1
        if "positions" in entry:
            given = entry["positions"]
            is_start = len(given.shape) == 1
            last = it.room - (it.length if is_start else 1)
            inputs["positions"] = f'sequences.sample(rng, {given.shape}, "{given.dtype}", {last}, turn)'
            places = (
                f"sequences.from_start(positions, {it.length}, {it.room})" if is_start else f"positions.clip(0, {last})"
            )
            lines, tables = [*lines, f"places = {places}"], "cos[places], sin[places]"
            turns = turns_for(entry, sequences.CASES, given.size)
        tables += ", interleaved=True" * entry.attrs["interleaved"]

        def bodies(heads: str, result: str, error: str) -> tuple[list[str], list[str]]:
            rounding = f'compare.rounding(want, "{entry.out.dtype}")'
            terms = f"terms = sequences.rotated({heads}, {tables}, magnitude=True)"
            want = [*lines, f"return {result.format(f'sequences.rotated({heads}, {tables})')}"]
            return want, [*lines, terms, f"return {rounding} + {error.format('bounds.summation(terms, 2)')}"]

        form = "sequences.by_token({})" if is_flat else "{}"
        expected, tolerance = bodies(f"x[:, :{it.heads}]" if it.kv_heads else "x", form, form)
        updates = {}
        if it.kv_heads:
            keys, values = f"x[:, {it.heads}:{-it.kv_heads}]", f"x[:, {-it.kv_heads}:]"
            placed = "sequences.scattered(k_cache.astype(float), {}, places)"
            updates["k_cache"] = Update(*bodies(keys, placed, "sequences.scattered(np.zeros(want.shape), {}, places)"))
            updates["v_cache"] = Update([*lines, f"return sequences.scattered(v_cache, {values}, places)"])
        return Golden(inputs, expected, tolerance, turns=turns, updates=updates)


def _check_positions(tensors: Tensors, batch: int, length: int) -> None:
    given, cos = tensors["positions"], tensors["cos"]
    if given.shape not in ((batch,), (batch, length)):
        raise Refusal(("shapes", "positions"), f"{given} must be [{batch}, {length}] or [{batch}]")
    if given.shape == (batch,) and cos.shape[0] < length:
        raise Refusal(("shapes", "cos"), f"{cos} needs a row for each of {length} consecutive positions")


def _check_caches(tensors: Tensors, size: int) -> None:
    x = tensors["x"]
    if missing := [name for name in (*CACHES, "positions") if name not in tensors]:
        raise Refusal(("shapes",), f"with a cache, rope also needs the shape of {' and '.join(missing)}")
    require_rank(x, "batch, length, (heads + 2 * kv heads) * size")
    require_rank(tensors["positions"], "batch")
    for cache in map(tensors.__getitem__, CACHES):
        require_rank(cache, "batch, kv heads, capacity, size")
        require_dtype(cache, [tensors["out"].dtype], "unless out is too")
        if cache.shape != (x.shape[0], *tensors["k_cache"].shape[1:3], size) or cache.shape[2] < x.shape[1]:
            message = f"{cache} must be [{x.shape[0]}, kv heads, at least {x.shape[1]}, {size}], as both caches are"
            raise Refusal(("shapes", cache.name), message)


OPERATOR = Rope()
