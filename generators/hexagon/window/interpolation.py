"""Linear resizing of 8-bit images. The two source lines in use are kept, interpolated across, as halfwords."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kernwright.generators.common.index import Int, ceil_div, nonzero
from kernwright.generators.hexagon import helpers, isa, rescaling
from kernwright.generators.hexagon.base import HexagonGenerator, OnlyPlan
from kernwright.generators.hexagon.builder import VECTOR, Function, Kernel, Pointer, Split, Value, vectors
from kernwright.generators.hexagon.builder.function import NO_UNROLL
from kernwright.generators.hexagon.builder.values import hexadecimal, integer_table
from kernwright.generators.hexagon.movement.patterns import Run, strided, strides, taken
from kernwright.generators.hexagon.movement.strided import Source, StridedCopy
from kernwright.generators.hexagon.movement.transpose import Transpose
from kernwright.generators.hexagon.prefetching import LEAD, Prefetcher
from kernwright.operators.resize import places, rescales
from kernwright.operators.spec.dtypes import BYTES, integer_range
from kernwright.operators.spec.entry import Refusal
from kernwright.targets.hexagon import VECTOR_BYTES

_FRACTION_BITS = 7
_LINE_PACKETS, _TRANSPOSING_PACKETS = 35, 10
"""These are the estimates for the start of a line, and for bringing a vector to NHWC and back."""


class LinearResize(HexagonGenerator[OnlyPlan]):
    def least_packets(self) -> int:
        """Along an axis with results between pixels, a vector takes a multiply that fills a packet."""
        x, out = self.entry.tensors
        down, across = (int(np.count_nonzero(places(self.entry, axis) % 1)) for axis in (0, 1))
        rows = min(x.shape[2], out.shape[2])
        return vectors(max(out.size, out.shape[0] * out.shape[1] * (down * out.shape[3] + across * rows)))

    def plans(self) -> Sequence[OnlyPlan]:
        if (dtype := self.entry["x"].dtype) not in BYTES:
            message = f"{self.entry.target} has no linear resize for {dtype}. It supports uint8 or int8."
            raise Refusal(("dtypes",), message)
        return [OnlyPlan()]

    def write(self, kernel: Kernel, plan: OnlyPlan) -> None:
        """Plain images with many short lines go by way of NHWC, whose lines hold all the channels."""
        (x, out), (before, after) = self.entry.tensors, map(Transpose.if_plain, self.entry.tensors)
        saved = (out.shape[1] - 1) * _LINE_PACKETS
        if not after or saved <= vectors(out.shape[1] * out.shape[3]) * _TRANSPOSING_PACKETS * self.cores:
            self._interpolate(kernel, self.cores)
            return
        source = before.into_workspace(kernel, "x_nhwc", kernel.arguments["x"]) if before else kernel.arguments["x"]
        native = replace(self.entry, tensors=tuple(replace(it, layout="native") for it in (x, out)))
        with kernel.with_arguments({"x": source, "out": (results := kernel.allocate("out_nhwc", out.nbytes))}):
            LinearResize(native)._interpolate(kernel, cores=1)
        after.write(kernel, kernel.arguments["out"], results)

    def _interpolate(self, kernel: Kernel, cores: int) -> None:
        (x, out), down = self.entry.tensors, places(self.entry, 0)
        kernel.notes.append(f"Two lines are kept, interpolated across, with {_FRACTION_BITS} bits of fraction.")
        source_line, line_bytes = strides(x)[2], strides(out)[2]
        halves = 2 * vectors(line_bytes)
        kept, weights = kernel.allocate("kept", 2 * halves, VECTOR), self._column_weights(kernel)
        tops, fractions = integer_table("tops", down.astype(int).tolist()), integer_table("fractions", _weights(down))
        part = kernel.share(Split.among(cores, out.nbytes // line_bytes), "line")

        def top_of(line: Int) -> Int:
            return line // len(down) * x.shape[2] + tops[line % len(down)].as_index(0, x.shape[2] - 1)

        ready, ahead = kernel.mutable_integer("ready", 0), None
        base = kernel.let("base", top_of(part.first))
        if kernel.prefetches(kernel.arguments["x"], x.nbytes) and x.shape[2] <= 4 * len(down):
            start = kernel.bytes_of("x") + base * source_line
            ahead = Prefetcher.over(kernel, "x_ahead", start, x.nbytes - base * source_line)
        with kernel.loop("line", part.end, part.first, pragma=NO_UNROLL) as line:
            top = kernel.let("top", top_of(line))
            fraction = kernel.let("fraction", fractions[line % len(down)].as_index(0, 32767))
            bottom = kernel.let("bottom", top + ceil_div(fraction, 32768))
            with kernel.loop("y", bottom + 1, top, pragma=NO_UNROLL) as y, kernel.when(y >= ready):
                if ahead:
                    ahead.until(kernel, (y + 1 - base) * source_line + LEAD)
                self._across(kernel, kept + y % 2 * halves, kernel.bytes_of("x") + y * source_line, weights)
                kernel.assign(ready, y + 1)
            to = kernel.bytes_of("out") + line * line_bytes
            self._between(kernel, to, kept + top % 2 * halves, kept + bottom % 2 * halves, fraction)

    def _column_weights(self, kernel: Kernel) -> Pointer:
        """Write out the weight of the right-hand pixel for each byte of a line."""
        across, pixel = places(self.entry, 1), strides(self.entry.out)[3]
        weights = kernel.allocate("weights", 2 * vectors(len(across) * pixel) + 1, VECTOR)
        table = Source("from", integer_table("column_fractions", _weights(across), "uint16_t", is_aligned=True))
        pattern = strided(len(across), [2], strided(pixel, [0], Run(0, 0, 2)))
        StridedCopy(kernel, "spread", [table], prefetches=False).write(weights, pattern, has_room=True)
        return weights

    def _across(self, kernel: Kernel, to: Pointer, line: Pointer, weights: Pointer) -> None:
        across, pixel, sides = places(self.entry, 1), strides(self.entry.out)[3], {}
        count = vectors(len(across) * pixel)
        for name, columns in (("left", np.floor(across)), ("right", np.ceil(across))):
            sides[name] = kernel.allocate(name, count + 1, VECTOR)
            copy = StridedCopy(kernel, f"take_{name}", [Source("from", line)], prefetches=False)
            copy.write(sides[name], taken(columns.astype(int).tolist(), pixel, Run(0, 0, pixel)), has_room=True)
        with kernel.subroutine("interpolate_across", "Writes the even and then the odd lanes of each vector.") as f:
            to, weights = f.take_output("to", to), f.take_input("weights", weights)
            given = [f.take_input(name, side) for name, side in sides.items()]
            with f.loop("i", count, pragma=NO_UNROLL) as i:
                left, right = (f.constant(f"{it}s", self._widened(it[i])) for it in given)
                dealt = f.constant("dealt", isa.vdeal(weights[2 * i + 1], weights[2 * i], -2))
                for at, half in enumerate((isa.lo, isa.hi)):
                    f.assign(to[2 * i + at], _mix()(half(left), half(right), half(dealt)))

    def _between(self, kernel: Kernel, to: Pointer, top: Pointer, bottom: Pointer, fraction: Int) -> None:
        (whole, rest), narrow = divmod(strides(self.entry.out)[2], VECTOR_BYTES), self._narrow()
        with kernel.subroutine("interpolate_down") as f:
            to, top, bottom = f.take_output("to", to), f.take_input("top", top), f.take_input("bottom", bottom)
            weight = f.constant("weight", isa.vsplat_h(f.take_integer("fraction", fraction)))

            def store(i: Int, nbytes: int) -> None:
                even, odd = (_mix()(top[2 * i + at], bottom[2 * i + at], weight) for at in (0, 1))
                f.do(helpers.store(to + i * VECTOR_BYTES, narrow(even, odd), nbytes))

            with f.loop("i", whole, pragma=NO_UNROLL) as i:
                store(i, VECTOR_BYTES)
            with f.when(nonzero(rest)):
                store(whole, rest)

    def _narrow(self) -> Function:
        attrs, dtype = self.entry.attrs, self.entry.out.dtype
        f = Function("narrow", "Rounds two vectors of halfwords to the result's bytes.", VECTOR)
        evens, odds = f.value("evens"), f.value("odds")
        if not rescales(self.entry):
            return f.returns(self._flipped(isa.vasr_ub_rnd_sat(odds, evens, _FRACTION_BITS)))
        zero = f.constant("zero", isa.vsplat_h(attrs["x_zero_point"] - integer_range(dtype)[0] << _FRACTION_BITS))
        centred = [isa.vsub_h(half, zero) for half in (evens, odds)]
        ratio = attrs["x_scale"] / attrs["out_scale"] / 2**_FRACTION_BITS
        return f.returns(rescaling.requantised(f, centred, ratio, dtype, attrs["out_zero_point"]))

    def _widened(self, vector: Value) -> Value:
        return isa.vmpy_ub(self._flipped(vector), hexadecimal(0x01010101 << _FRACTION_BITS))

    def _flipped(self, vector: Value) -> Value:
        return isa.flip_signs(vector) if self.entry.out.dtype == "int8" else vector


def _weights(along: np.ndarray) -> list[int]:
    """Return how far each place lies past its pixel, with 15 bits of fraction."""
    return [min(32767, round(place % 1 * 32768)) for place in along.tolist()]


def _mix() -> Function:
    f = Function("mix", "Returns a + (b - a) * weight, where the weight has 15 bits of fraction.", VECTOR)
    a, b, weight = map(f.value, ("a", "b", "weight"))
    return f.returns(isa.vadd_h(a, isa.vmpy_h_rnd_sat(isa.vsub_h(b, a), weight)))
