"""The vectors of some tokens, from a table that is packed as a matmul's weights are."""

from collections.abc import Collection

from kernwright.operators.spec import attrs as kinds
from kernwright.operators.spec import block_weights
from kernwright.operators.spec.dtypes import FLOATS, is_float
from kernwright.operators.spec.entry import Entry, Refusal, Shape
from kernwright.operators.spec.golden import FurtherInputs
from kernwright.operators.spec.operator import Attrs, Golden, Operand, Operator, Tensors, require_rank
from kernwright.operators.testing import samples

_MOST_TURNS = 3


class Embedding(Operator):
    name = "embedding"
    summary = "The columns `ids` of `table`, as rows. It is packed as `matmul`'s `b`, so tied weights are stored once."
    operands = (
        Operand("table", "[k, vocabulary]", (*FLOATS, *block_weights.DTYPES), layouts=("native",)),
        *block_weights.operands("table"),
        Operand("ids", "[tokens]; they wrap and are clamped as in `gather`", ("int32",), data=False),
        Operand(
            "count", "[1]: only this many ids are read, and the other rows are 0", ("int32",), optional=True, data=False
        ),
    )
    out = Operand("out", "[tokens, k]", FLOATS)
    attrs = (kinds.flag("trans_table", "`table` is given as [vocabulary, k]"), block_weights.BLOCK_SIZE)

    def implied_dtype(self, name: str, first: str, names: Collection[str]) -> str:
        return "int32" if name in ("ids", "count") else first if is_float(first) else "float16"

    def result_shape(self, tensors: Tensors, attrs: Attrs) -> Shape:
        table, transposed = tensors["table"], attrs["trans_table"]
        require_rank(table, "vocabulary, k" if transposed else "k, vocabulary")
        require_rank(tensors["ids"], "tokens")
        block_weights.check(tensors, attrs, "table", transposed)
        if not is_float(table.dtype) and "table_scales" not in tensors:
            raise Refusal(("shapes",), f"an {table.dtype} table needs the shape of table_scales")
        if "count" in tensors and tensors["count"].shape != (1,):
            raise Refusal(("shapes", "count"), f"{tensors['count']} must be [1]")
        return tensors["ids"].size, table.shape[transposed]

    def formula(self, entry: Entry) -> str:
        table = block_weights.in_words(entry, "table") + ".T" * (not entry.attrs["trans_table"])
        return f"{entry.out} = {table}[{entry['ids']}]" + ", with 0 from row count on" * ("count" in entry)

    def golden(self, entry: Entry) -> Golden:
        table, ids, transposed = entry["table"], entry["ids"], entry.attrs["trans_table"]
        rows, has_scales = table.shape[not transposed], "table_scales" in entry
        inputs = {"table": Golden.sample("terms", table)}
        if has_scales:
            inputs = block_weights.samples(entry, "table", exact=False)
        inputs["ids"] = Golden.sample("indices", ids, f"rows={rows}", "turn=turn")
        names = [tensor.name for tensor in (table, *block_weights.companions(entry, "table"))]
        picked = ", ".join(f"{name}[ids].T" if transposed else f"{name}[..., ids]" for name in names)
        columns = f"reference.dequantised({entry.attrs['block_size']}, {picked})" if has_scales else picked
        expected = [
            f"ids = np.where(ids < 0, ids.astype(np.int64) + {rows}, ids).clip(0, {rows - 1})",
            f"out = {columns}.T.astype(float)",
            *["out[max(count[0], 0) :] = 0"] * ("count" in entry),
            "return out",
        ]
        further = []
        if "count" in entry:
            inputs["count"] = f"np.int32([{ids.size}])"
            counts = {"count": f"np.int32([{(ids.size // 2, -1, 2**31 - 1)}[turn]])"}
            further.append(FurtherInputs("other_counts", "A count is clamped to the ids that there are.", counts, 3))
        narrowings = [entry["table_scales"].dtype] if has_scales else []
        narrowings += [entry.out.dtype] * (entry.out.dtype not in ("float32", table.dtype, *narrowings))
        tolerance = " + ".join(f'compare.rounding(want, "{dtype}")' for dtype in narrowings) or "0 * want"
        tolerance += " + bounds.residue(abs(want))" * has_scales
        turns = min(_MOST_TURNS, -(-len(samples.index_cases("int32", rows)) // ids.size))
        return Golden(inputs, expected, [f"return {tolerance}"], turns, further)


OPERATOR = Embedding()
