"""Turns a row of scores into weights that are not yet divided by their sum."""

import math
from functools import partial

import numpy as np

from kernwright.generators.common.formula.graph import Graph, apply
from kernwright.generators.common.index import Int, ceil_div
from kernwright.generators.hexagon import isa, qfloat
from kernwright.generators.hexagon.builder import VECTOR, Function, Pointer, Value
from kernwright.generators.hexagon.builder.function import NO_UNROLL
from kernwright.generators.hexagon.builder.values import integer_table
from kernwright.generators.hexagon.formula import functions, reductions
from kernwright.generators.hexagon.formula.elements import IN_ORDER
from kernwright.generators.hexagon.formula.grid import STEP
from kernwright.generators.hexagon.helpers import load, store
from kernwright.operators.spec.entry import Entry
from kernwright.targets.layouts.hexagon import LANES

_HIDDEN = qfloat.splat(-math.inf)
_PEAK, _TOTAL = (apply(op, Graph().input("x", "float32")) for op in ("amax", "sum"))


class RowSoftmax:
    """A C function of a row's scores, its weights, any mask, the tile's keys, and the keys that the row sees."""

    def __init__(self, entry: Entry, keys: int, scores: Pointer, weights: Pointer, mask: Pointer | None) -> None:
        """The pointers show the type and the alignment of those that will be passed."""
        purpose = "Writes the weights of the keys from `first` to `end`, and returns the inverse of their sum, or 0."
        self._entry, self._keys, self._width = entry, keys, min(keys, STEP)
        self.function = f = Function("softmax_row", purpose, VECTOR)
        self._scores = f.pointer("scores", scores.element, True, scores.alignment)
        weights = f.pointer("weights", weights.element, True, weights.alignment)
        self._mask = mask and f.pointer("mask", mask.element, align=mask.alignment)
        first, end = f.integer("first", 0, keys, STEP), f.integer("end", 0, keys)
        self._seen = f.integer("first_seen", -(2**30), 2**30), f.integer("end_seen", -(2**30), 2**30)
        f.comment("A row that sees no key keeps this peak, so all of its weights are 0.")
        peak = f.variable("peak", qfloat.splat(float(np.finfo(np.float32).min)))
        with f.loop("key", end, first, STEP, pragma=NO_UNROLL) as key:
            is_whole = key < keys - keys % STEP if mask and keys % STEP else True
            logits = partial(self._write_logits, peak, key)
            with f.when(is_whole):
                logits(self._width)
            with f.otherwise(is_whole):
                logits(keys % STEP or STEP)
        reductions.across_lanes(f, _PEAK, [peak])
        total = f.variable("total", isa.vzero())
        with f.loop("key", end, first, STEP, pragma=NO_UNROLL) as key:
            places = (self._scores + key + at for at in range(0, self._width, LANES))
            powers = [f.constant(f"power{at}", qfloat.exp(qfloat.sub(load(it), peak))) for at, it in enumerate(places)]
            for power in powers:
                f.assign(total, qfloat.qf_add_sf(total, power))
            if entry["q"].dtype == "float16":
                powers = [qfloat.qf_sum(power, isa.vzero()) for power in powers]
            IN_ORDER.store(f, weights + key, powers, entry["q"].dtype, LANES * len(powers), is_exact=False)
        reductions.across_lanes(f, _TOTAL, [total])
        f.assign(total, qfloat.qf_to_sf(total))
        f.returns(isa.vand_predicate(qfloat.greater(total, qfloat.splat(0.5)), qfloat.divide(qfloat.splat(1), total)))

    def _write_logits(self, peak: Value, key: Int, count: int) -> None:
        """Scale, cap and mask one step of the scores in place. The mask has only `count` values there."""
        f, attrs = self.function, self._entry.attrs
        dtype = self._entry["mask"].dtype if self._mask else ""
        masks = IN_ORDER.load(f, "added", self._mask + key, dtype, count) if self._mask else []
        lanes = f.constant("lanes", load(integer_table("lane_numbers", range(LANES), "int32_t", is_aligned=True)))
        for half in range(ceil_div(self._width, LANES)):
            start = key + half * LANES
            logit = qfloat.mul(load(self._scores + start), qfloat.splat(attrs["scale"] / (attrs["softcap"] or 1)))
            if attrs["softcap"]:
                logit = qfloat.mul(functions.tanh(logit), qfloat.splat(attrs["softcap"]))
            is_seen = isa.vcmp_gt_w(isa.vsplat_w(self._seen[1] - start), lanes)
            if attrs["window"]:
                is_seen = isa.and_not(is_seen, isa.vcmp_gt_w(isa.vsplat_w(self._seen[0] - start), lanes))
            if masks[half:] and dtype == "bool":
                is_seen = isa.and_q(is_seen, masks[half])
            elif masks[half:]:
                added = f.constant(f"added{half}", masks[half])
                infinity = qfloat.splat(-65536) if dtype == "float16" else _HIDDEN  # as `hf_widen` gives it
                is_seen, logit = isa.and_q(is_seen, qfloat.greater(added, infinity)), qfloat.add(logit, added)
            logit = f.constant(f"logit{half}", isa.vmux(f.constant(f"is_seen{half}", is_seen), logit, _HIDDEN))
            f.assign(peak, qfloat.maximum(peak, logit))
            f.do(store(self._scores + start, logit))
