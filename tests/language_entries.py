"""Entries of a language model's operators, for the tests of both back ends."""

from hypothesis import strategies as st

import strategies
from support import make_entry

A2 = "ascend910b"
block_sizes = st.sampled_from([32, 32, 0, 16, 48, 128])
sizes = st.integers(1, 70) | st.sampled_from([64, 128, 576]) | st.integers(1, 700)
FLOATS = st.sampled_from(["float16", "float32"])
INDICES = st.sampled_from(["int32", "int64"])


def shapes_of(heads, kv_heads, queries, keys, size, **more):
    return {"q": [1, heads, queries, size], "k": [1, kv_heads, keys, size], "v": [1, kv_heads, keys, size], **more}


def any_attention(pick, target):
    floats = ("float16", "float16", "float32", *["bfloat16"] * ("910b" in target))
    batch, kv_heads, group = pick(1, 1, 2), pick(1, 2), pick(1, 2, 3)
    heads, queries, keys = kv_heads * group, pick(1, 1, 3, 17, 45, 140), pick(1, 6, 64, 77, 200, 530)
    size = pick(1, 8, 16, 40, 64, 72, 145)
    value_size, dtype = pick(size, size, 10, 136), pick(*floats)

    def form(heads, length, size):
        return pick([batch, heads, length, size], [batch, length, heads * size])

    if pick(False, False, False, True):
        shapes, keys = {"q": [batch, queries, (heads + 2 * kv_heads) * size]}, queries
    else:
        shapes = {
            "q": form(heads, queries, size),
            "k": form(kv_heads, keys, size),
            "v": form(kv_heads, keys, value_size),
        }
    dtypes = dict.fromkeys(shapes, dtype) | {"out": pick(dtype, "float32")}
    attrs = {"causal": pick(False, True), "window": pick(0, 0, 1, 20, 100), "softcap": pick(0, 0, 0, 5)}
    attrs |= {"heads": heads, "kv_heads": kv_heads, "scale": pick(0, 0, -0.3, 1), "cores": pick(0, 0, 1, 3)}
    if pick(False, True):
        shapes["mask"] = [pick(1, batch), pick(1, heads), pick(1, queries), keys][pick(0, 0, 1, 2, 3) :]
        dtypes["mask"] = pick("bool", *floats)
    if pick(False, True):
        shapes["lengths"], dtypes["lengths"] = [batch], pick("int32", "int64")
    else:
        attrs["past"] = pick(0, max(0, keys - queries), keys)
    return make_entry("attention", target, shapes, dtypes, **attrs)


@st.composite
def ropes(draw, targets):
    batch, length, heads = draw(st.integers(1, 3)), draw(st.sampled_from([1, 2, 7, 40])), draw(st.integers(1, 9))
    pairs = draw(st.sampled_from([1, 3, 4, 8, 20, 32, 64]))
    size, form = 2 * pairs + draw(st.sampled_from([0, 0, 1, 16])), draw(st.sampled_from(["heads", "tokens", "caches"]))
    kv_heads = draw(st.integers(1, 3)) * (form == "caches")
    positions = [batch] if kv_heads else draw(st.sampled_from([None, [batch], [batch, length]]))
    table, result = [length + 9, pairs] if positions else [batch, length, pairs], draw(FLOATS)
    x = [batch, heads, length, size] if form == "heads" else [batch, length, (heads + 2 * kv_heads) * size]
    shapes = {"x": x, "cos": table, "sin": table} | ({"positions": positions} if positions else {})
    dtypes = {"x": draw(FLOATS), **dict.fromkeys(("cos", "sin"), draw(FLOATS)), "out": result}
    dtypes |= {"positions": draw(INDICES)} if positions else {}
    for name in ("k_cache", "v_cache") if kv_heads else ():
        shapes[name], dtypes[name] = [batch, kv_heads, length + 5, size], result
    attrs = {"heads": heads, "interleaved": draw(st.booleans()), "cores": draw(st.sampled_from([0, 2]))}
    return make_entry("rope", draw(targets), shapes, dtypes, **attrs)


@st.composite
def updates(draw, targets):
    before = draw(st.lists(st.integers(1, 3), min_size=1, max_size=2))
    after, rows = draw(st.sampled_from([[], [3], [2, 20], [64]])), draw(st.sampled_from([1, 2, 30]))
    shapes = {"update": [*before, rows, *after], "out": [*before, rows + draw(st.integers(0, 9)), *after]}
    dtypes = {"update": draw(st.sampled_from(["int8", "float16", "float32"]))}
    if draw(st.integers(0, 4)):
        shapes["positions"], dtypes["positions"] = before[:1], draw(INDICES)
    attrs = {"axis": len(before), "mode": draw(st.sampled_from(["linear", "circular"]))}
    return make_entry("cache_update", draw(targets), shapes, dtypes, **attrs)


def weights(name, k, n, dtype, block_size, zero_points, transposed):
    order = -1 if transposed else 1
    scales = [-(-k // block_size), n][::order] if block_size else [n]
    companions = ["scales", "zero_points"][: ("int" in dtype) * (1 + zero_points)]
    return {name: [k, n][::order]} | {f"{name}_{it}": scales for it in companions}


def product(m, k, n, dtype="int4", target=A2, block_size=32, zero_points=False, out=None, shapes=None, **attrs):
    a = "float16" if "int" in dtype else dtype
    block_size *= "int" in dtype
    b = weights("b", k, n, dtype, block_size, zero_points, attrs.get("trans_b"))
    shapes, dtypes = {"a": [m, k], **b, **(shapes or {})}, {"a": a, "b": dtype, "out": out or a}
    return make_entry("matmul", target, shapes, dtypes, block_size=block_size, **attrs)


def embedding(tokens, k, n, dtype, target=A2, block_size=32, zero_points=False, out="float32", count=True, **attrs):
    block_size *= "int" in dtype
    table = weights("table", k, n, dtype, block_size, zero_points, attrs.get("trans_table"))
    shapes = {**table, "ids": [tokens], **({"count": [1]} if count else {})}
    return make_entry("embedding", target, shapes, {"table": dtype, "out": out}, block_size=block_size, **attrs)


@st.composite
def products(draw, rows, targets, dtypes, gated):
    m, k, n = draw(rows), draw(sizes), draw(sizes)
    endings = [
        {},
        {"shapes": {"residual": [m, n]}, "epilogue": f"{'gate * relu(up)' if gated else 'acc'} + residual"},
        *[{"shapes": {"bias": [n]}}, {"shapes": {"bias": [m, n]}, "activation": "relu"}] * (not gated),
        *[{"shapes": {"gain": [1]}, "epilogue": "log(acc) * gain"}] * (not gated),
    ]
    return product(
        *(m, k, n * (1 + gated), draw(st.sampled_from(dtypes)), draw(targets), draw(block_sizes), draw(st.booleans())),
        out=draw(st.sampled_from([None, "float32"])),
        trans_b=draw(st.booleans()),
        cores=draw(strategies.cores),
        gated=gated,
        **draw(st.sampled_from(endings)),
    )
