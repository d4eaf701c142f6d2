"""Attention for golden tests: its meaning in float64, the error that a right kernel may have, and telling inputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from ml_dtypes import finfo
from numpy.typing import NDArray

from kernwright.operators.testing import bounds, samples
from kernwright.operators.testing.bounds import ROUNDINGS

Array = NDArray[Any]
_UNIT = 2.0**-24
"""The relative error of one rounding to float32."""
_SCORES_AT_ONCE = 2**20
_LEAST_TILE = 16
"""A kernel is taken to rescale its running sums at most once for this many keys."""


class _Piece(NamedTuple):
    """Some queries of one head, and the keys that count. Everything is float64."""

    place: tuple[int, int, slice]
    q: Array
    k: Array
    v: Array
    scores: Array
    """Scaled and capped, but not yet masked."""
    logits: Array
    weights: Array


@dataclass(frozen=True)
class Layer:
    """The attrs of an entry of `attention`."""

    heads: int
    kv_heads: int
    scale: float
    causal: bool = False
    window: int = 0
    past: int = 0
    softcap: float = 0

    def result(self, q: Array, k: Array | None = None, v: Array | None = None, **more: Array) -> Array:
        """Return the result. `more` may hold the `mask` and the `lengths`."""
        out, by_head = self._zeros(q, k, v)
        for piece in self._pieces(self._by_head(q, k, v), **more):
            by_head[piece.place] = piece.weights @ piece.v
        return out

    def error(self, q: Array, k: Array | None = None, v: Array | None = None, **more: Array) -> Array:
        """Bound the error before the result is rounded.

        An error e in a logit changes its weight w by w * e, and so the result by at most w * e * (|v| + |result|).
        Besides that, the weights may be rounded to the dtype of q for the second product, and both sums are float32.
        """
        out, by_head = self._zeros(q, k, v)
        narrow = finfo(q.dtype)
        for it in self._pieces(self._by_head(q, k, v), **more):
            (keys, size), sizes, is_seen = it.k.shape, np.abs(it.v), np.isfinite(it.logits)
            logits, peaks = np.where(is_seen, it.logits, 0), it.logits.max(-1, keepdims=True, initial=-1e300)
            roundings = (2 + bool(self.softcap) * (2 + bounds.roundings_of("tanh"))) * np.abs(it.scores) + np.abs(
                logits
            )
            roundings += 2 * is_seen * (peaks - logits) + (ROUNDINGS["exp"] + 1) * (2 + keys / _LEAST_TILE)
            slip = bounds.summation(abs(self.scale) * np.abs(it.q) @ np.abs(it.k).T, size) + roundings * _UNIT
            slip += bounds.residue(2 * np.abs(it.scores) + 2 * np.abs(logits) + is_seen * np.abs(peaks))
            moved, magnitude = it.weights * np.expm1(np.minimum(slip, 1)), it.weights @ sizes
            error = moved @ sizes + moved.sum(-1, keepdims=True) * np.abs(it.weights @ it.v)
            error += magnitude * (float(narrow.eps) / 2 + ROUNDINGS["/"] * _UNIT)
            error += it.weights.max(-1, keepdims=True, initial=0) * float(narrow.smallest_subnormal) * sizes.sum(0) / 2
            by_head[it.place] = error + 2 * bounds.summation(magnitude, keys)
        return out

    def aimed(self, rng: np.random.Generator, given: Mapping[str, Array], turn: int = 0) -> dict[str, Array]:
        """Turn most queries towards one key each, so that it matters among thousands, and put NaN beyond the lengths.

        Those keys lie on both sides of both edges of what the query sees, and anywhere.
        """
        given = {name: array.copy() for name, array in given.items()}
        q, k, v = self._by_head(given["q"], given.get("k"), given.get("v"))
        queries, keys = q.shape[2], k.shape[2]
        for batch, head in np.ndindex(q.shape[:2]):
            length, places = self._standing(batch, queries, keys, given.get("lengths"))
            last = np.minimum(places if self.causal else length, length - 1) + np.zeros(queries, int)
            first = (places - self.window + 1) * bool(self.window)
            choices = [last, first, rng.integers(0, max(length, 1), queries), last + 1, first - 1]
            kind = (np.arange(queries) + head + batch + turn) % (len(choices) + 1)
            chosen = np.choose(kind, choices, mode="wrap").clip(0, max(length - 1, 0))
            key = k[batch, head * self.kv_heads // self.heads, chosen].astype(float)
            pull = (np.log(length + 1) + 1) / self.scale / (np.square(key).sum(-1) + 1) * (kind < len(choices))
            q[batch, head] += (key * pull.clip(-100, 100)[:, None]).astype(q.dtype)
        for batch in range(len(q) * ("lengths" in given)):
            length = self._standing(batch, queries, keys, given["lengths"])[0]
            k[batch, :, length:] = v[batch, :, length:] = np.nan
        return given

    def _by_head(self, q: Array, k: Array | None, v: Array | None) -> tuple[Array, Array, Array]:
        """Return views of [batch, heads, length, size]."""
        if k is None or v is None:
            q, k, v = np.split(_view(q, self.heads + 2 * self.kv_heads), [self.heads, -self.kv_heads], axis=1)
        return _view(q, self.heads), _view(k, self.kv_heads), _view(v, self.kv_heads)

    def _zeros(self, q: Array, k: Array | None, v: Array | None) -> tuple[Array, Array]:
        """Return an array of the result's shape, and a view of it by head."""
        size = self._by_head(q, k, v)[2].shape[-1]
        out = np.zeros((*q.shape[:-1], size if q.ndim == 4 else self.heads * size))
        return out, _view(out, self.heads)

    def _standing(self, batch: int, queries: int, keys: int, lengths: Array | None) -> tuple[int, Array]:
        """Return how many keys count, and the key at which each query stands."""
        length = keys if lengths is None else min(max(int(lengths[batch]), 0), keys)
        return length, np.arange(queries) + (self.past if lengths is None else length - queries)

    def _pieces(
        self, by_head: tuple[Array, Array, Array], mask: Array | None = None, lengths: Array | None = None
    ) -> Iterator[_Piece]:
        q, k, v = by_head
        queries, keys = q.shape[2], k.shape[2]
        step = max(1, _SCORES_AT_ONCE // keys)
        for batch, head in np.ndindex(q.shape[:2]):
            length, places = self._standing(batch, queries, keys, lengths)
            own_k, own_v = (x[batch, head * self.kv_heads // self.heads, :length].astype(float) for x in (k, v))
            for rows in (slice(start, start + step) for start in range(0, queries, step)):
                own_q = q[batch, head, rows].astype(float)
                scores = self.scale * own_q @ own_k.T
                logits = scores = self.softcap * np.tanh(scores / self.softcap) if self.softcap else scores
                if mask is not None:
                    own = np.broadcast_to(mask, (*q.shape[:3], keys))[batch, head, rows, :length]
                    logits = np.where(own, logits, -np.inf) if own.dtype == bool else logits + own.astype(float)
                if self.causal or self.window:
                    before = places[rows, None] - np.arange(length)
                    is_hidden = (before < 0) & self.causal | (before >= self.window) & bool(self.window)
                    logits = np.where(is_hidden, -np.inf, logits)
                powers = np.exp(logits - logits.max(-1, keepdims=True, initial=-1e300))
                weights = powers / np.maximum(powers.sum(-1, keepdims=True), 1)
                yield _Piece((batch, head, rows), own_q, own_k, own_v, scores, logits, weights)


def mask(rng: np.random.Generator, shape: Sequence[int], dtype: str) -> Array:
    """A mask that hides a fifth of the keys. Of every 7 rows, one hides its first half, and one hides all."""
    is_seen = samples.between(rng, shape, "float16", 0, 1) > 0.2
    rows = is_seen.reshape(-1, shape[-1])
    rows[2::7, : shape[-1] // 2] = rows[5:-1:7] = False
    return is_seen if dtype == "bool" else np.where(is_seen, samples.floats(rng, shape, dtype), -np.inf).astype(dtype)


def lengths(rng: np.random.Generator, batch: int, dtype: str, keys: int, turn: int) -> Array:
    """At first all the keys. Then long, short, out of range only by their high bits, 1, and all but one."""
    beyond = 1 << (32 if dtype == "int64" else 30)
    cases = [rng.integers(keys // 2, keys + 1), rng.integers(1, min(keys, 40) + 1), 2 - beyond, beyond + 1, 1, keys - 1]
    return np.resize(np.roll(np.array(cases), (1 - turn) * batch) if turn else keys, batch).astype(dtype)


def _view(tensor: Array, heads: int) -> Array:
    return tensor if tensor.ndim == 4 else tensor.reshape(*tensor.shape[:2], heads, -1).swapaxes(1, 2)
