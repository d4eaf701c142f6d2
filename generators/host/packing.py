"""Plain C that converts a tensor to and from a blocked layout."""

from contextlib import ExitStack
from math import prod

from kernwright.generators.common.text import C_TYPES, Lines
from kernwright.targets.layouts.base import Blocked


def blocked_packer(layout: Blocked, unpack: bool, value: str = "{}", padding: int = 0) -> list[str]:
    """Return a converter's body. It has a loop for each stored dimension, so that `packed` is walked in order.

    A packer stores `value`, with each element in place of its braces.
    """
    out, ctype = Lines(), C_TYPES[layout.dtype]
    dims = [dim for dim in layout.dims if dim.extent > 1]
    pointer = f"const {ctype}*" if unpack else f"{ctype}*"
    out.add(f"{pointer} stored = ({pointer})packed;")
    out.add(*["int is_second = 0;"] * (layout.dtype == "int4"))
    flipped = layout.flipped_bits - 2 * (layout.flipped_bits & 128)
    flip = f" ^ {flipped}" * bool(flipped)
    value, padding = value + flip, padding ^ flipped
    with ExitStack() as loops:
        for dim in dims:
            loops.enter_context(out.block(f"for (size_t {dim.label} = 0; {dim.label} < {dim.extent}; ++{dim.label})"))
        offsets, bounds = [], []
        for axis, (size, padded) in enumerate(zip(layout.view, layout.padded_view, strict=True)):
            steps = [(dim.label, dim.step) for dim in dims if dim.axis == axis and dim.step]
            offsets += [(label, step * prod(layout.view[axis + 1 :])) for label, step in steps]
            if padded > size:
                bounds.append(f"{_sum(steps)} < {size}")
        element, inside = f"plain[{_sum(offsets)}]", " && ".join(bounds)
        if layout.dtype == "int4":
            out.add(f"int bits = {f'{inside} ? {element} & 15 : 0' if bounds else f'{element} & 15'};")
            out.add("if (is_second) *stored++ ^= bits << 4;", f"else *stored = bits{flip};", "is_second = !is_second;")
        elif not bounds:
            out.add(f"{element} = *stored++;" if unpack else f"*stored++ = {value.format(element)};")
        elif unpack:
            out.add(f"if ({inside}) {element} = *stored;", "++stored;")
        else:
            out.add(f"*stored++ = {inside} ? {value.format(element)} : {padding};")
    return out.lines


def _sum(terms: list[tuple[str, int]]) -> str:
    return " + ".join(label if factor == 1 else f"{label} * {factor}" for label, factor in terms) or "0"
