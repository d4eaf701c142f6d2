"""Weights of 4 or 8 bits that stand for floats. Each column has a scale for each block of rows, or one for all."""

from dataclasses import dataclass
from math import gcd

from kernwright.operators.spec import attrs as kinds
from kernwright.operators.spec.dtypes import FLOATS, integer_range
from kernwright.operators.spec.entry import Entry, Refusal, Tensor
from kernwright.operators.spec.golden import Golden
from kernwright.operators.spec.operator import Attrs, Operand, Tensors, require_dtype

DTYPES = ("int4", "int8")
SMALLEST_BLOCK = 16
BLOCK_SIZE = kinds.integer(
    "block_size", "With scales: the weights along k that share one, a multiple of 16; 0 is a whole column", 0, minimum=0
)
_LARGEST_GROUP = 32
_EXACT_SCALE_BITS = 3
"""A scale with this many significant bits, times a difference of two int8 values, is exact in float16."""


@dataclass(frozen=True)
class Groups:
    """Kernels take the `k` rows in groups. A group is a block, or an equal share of a larger one."""

    k: int
    block_size: int

    @property
    def size(self) -> int:
        return gcd(self.block_size, _LARGEST_GROUP)

    @property
    def count(self) -> int:
        return -(-self.k // self.size)

    @property
    def copies(self) -> int:
        """The groups in a block."""
        return min(self.block_size // self.size or self.count, self.count)

    @property
    def blocks(self) -> int:
        return -(-self.count // self.copies)


def operands(weights: str) -> tuple[Operand, Operand]:
    """Return the declarations of the scales and the zero points of the operand `weights`."""
    scales = f"For an int4 or int8 `{weights}` that stands for floats: its shape with blocks in place of k, or [n]"
    zeros = "Subtracted from the weights before they are scaled; the shape and dtype of the scales"
    return (
        Operand(f"{weights}_scales", scales, FLOATS, optional=True, data=False, layouts=("native",)),
        Operand(f"{weights}_zero_points", zeros, FLOATS, optional=True, data=False, layouts=("native",)),
    )


def companions(entry: Entry, weights: str) -> list[Tensor]:
    """Return the scales and then the zero points of `weights`, as far as the entry has them."""
    return [entry[operand.name] for operand in operands(weights) if operand.name in entry]


def check(tensors: Tensors, attrs: Attrs, weights: str, transposed: bool) -> None:
    """Check a matrix of weights [k, n], or [n, k] if it is `transposed`, against its scales and zero points."""
    matrix, size = tensors[weights], attrs["block_size"]
    scales, zeros = (tensors.get(operand.name) for operand in operands(weights))
    if not scales:
        if zeros or size:
            path = ("shapes", zeros.name) if zeros else ("attrs", "block_size")
            raise Refusal(path, f"{path[1]} needs the operand {weights}_scales")
        if matrix.dtype == "int4":
            raise Refusal(("shapes",), f"an int4 {weights} needs the shape of {weights}_scales")
        return
    require_dtype(matrix, DTYPES, f"with {scales.name}")
    if len(matrix.shape) != 2:
        raise Refusal(("shapes", weights), f"{matrix} must be one matrix, since it has scales")
    if matrix.layout != "native":
        raise Refusal(("attrs", "layouts", weights), f"{weights} has scales, so it must be native")
    if size % SMALLEST_BLOCK:
        raise Refusal(("attrs", "block_size"), f"block_size must be a multiple of {SMALLEST_BLOCK}, not {size}")
    order = -1 if transposed else 1
    k, n = matrix.shape[::order]
    shape = (-(-k // size), n)[::order] if size else (n,)
    for tensor in filter(None, (scales, zeros)):
        if tensor.shape != shape:
            each = f"each block of {size} along k" if size else "each column, unless a block_size is given"
            raise Refusal(("shapes", tensor.name), f"{tensor} must be {list(shape)}: one for {each}")
        require_dtype(tensor, [scales.dtype], f"when {scales.name} is {scales.dtype}")


def in_words(entry: Entry, weights: str) -> str:
    """Return the weights as an entry's formula shows them."""
    names = [tensor.name for tensor in companions(entry, weights)]
    return f"dequantise({entry[weights]}, {', '.join(names)})" if names else str(entry[weights])


def dequantising(entry: Entry, weights: str, transposed: bool) -> list[str]:
    """Return the golden test's statements that turn `weights` into the floats that they stand for, as [k, n]."""
    names = [tensor.name + ".T" * transposed for tensor in (entry[weights], *companions(entry, weights))]
    return [f"{weights} = reference.dequantised({entry.attrs['block_size']}, {', '.join(names)})"]


def slack(entry: Entry, x: str, weights: str) -> list[str]:
    """Return statements for `slack`, the error that a product may have because it rounds its weights or its input."""
    given, half = companions(entry, weights), -integer_range(entry[weights].dtype)[0]
    factors = ", ".join(it.name + ".T" * entry.attrs["trans_b"] for it in given)
    in_groups = f"bounds.of_groups({x}, {weights}, {half}, {entry.attrs['block_size']}, {factors})"
    return [f'slack = abs({x}) @ abs({weights} - {weights}.astype("{given[0].dtype}"))', f"slack += {in_groups}"]


def in_steps(entry: Entry, drawn: str) -> str:
    """Return a sample of a product's input that rounding to 8 bits leaves as it is."""
    size = Groups(1, entry.attrs["block_size"]).size
    return f"samples.in_steps({drawn}, {size}, axis={-1 - entry.attrs['trans_a']})"


def samples(entry: Entry, weights: str, spread: float = 1, mean: float = 0, exact: bool = True) -> dict[str, str]:
    """Return inputs that stand for floats of about this `spread` and `mean`. `exact` ones need no rounding."""
    scales, *zeros = companions(entry, weights)
    low, high = integer_range(entry[weights].dtype)
    sizes = [f"spread={2 * spread / high:.3g}"]
    if mean:  # The weights lie on one side of their zero points.
        sizes = [f"spread={abs(mean) / high / 2:.3g}", f"mean={2 * mean / high:.3g}"]
    drawn = Golden.sample("terms", scales, *sizes)
    inputs = {
        weights: Golden.sample("between", entry[weights], 0 if mean else low, high),
        scales.name: f"samples.shortened({drawn}, {_EXACT_SCALE_BITS})" if exact else drawn,
    }
    return inputs | {
        it.name: Golden.sample("between", it, *((-1, 1) if mean else (low, high))) + ".round()" for it in zeros
    }
