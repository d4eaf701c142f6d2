"""A decoder in numpy, which takes all of its tokens at once and holds one matrix at a time."""

from collections.abc import Callable

import numpy as np

from kernwright.networks.graph import Array
from kernwright.networks.huggingface.checkpoint import EMBEDDING, FINAL_NORM, Checkpoint, norm, projection
from kernwright.networks.huggingface.rounding import BLOCK, Rounded, rounded
from kernwright.operators.testing import sequences
from kernwright.operators.testing.reference import group_peaks

_ROWS_AT_ONCE = 4096


class Reference:
    """With no `dtype`, the matrices are the checkpoint's own. Otherwise they are rounded as a build rounds them.

    With `rounds_rows`, each product's input is rounded to 8 bits in blocks, as Hexagon's kernels round it.
    """

    def __init__(self, checkpoint: Checkpoint, dtype: str | None, rounds_rows: bool = False) -> None:
        self._rounds_rows = rounds_rows
        self._checkpoint, self._config, self._dtype = checkpoint, checkpoint.config, dtype

    def logits(self, ids: Array, note: Callable[[str, Array], None] = lambda name, values: None) -> Array:
        """Return [tokens, vocabulary]. `note` is given each step's result, under the name that its launch has."""
        layers, embedding = len(self._config.windows), self._matrix(EMBEDDING)
        residual = embedding.widened(ids)
        head = embedding if self._config.is_tied else None
        note("embedded", residual)
        note("normed", x := self._norm(residual, norm(0, "input")))
        for layer in range(layers):

            def noted(name: str, values: Array, layer: int = layer) -> Array:
                note(f"layers.{layer}.{name}", values)
                return values

            mixed = noted("mixed", self._attention(layer, x, noted))
            residual = residual + noted("attended", self._projected(mixed, layer, "o"))
            x = noted("normed_again", self._norm(residual, norm(layer, "post_attention")))
            gate, up = (self._projected(x, layer, name) for name in ("gate", "up"))
            gated = noted("gated", gate * np.exp(-np.logaddexp(0, -gate)) * up)
            residual = residual + noted("fed", self._projected(gated, layer, "down"))
            x = noted("normed", self._norm(residual, norm(layer + 1, "input") if layer + 1 < layers else FINAL_NORM))
        return self._product(x, head or self._matrix(self._checkpoint.head))

    def _attention(self, layer: int, x: Array, noted: Callable[[str, Array], Array]) -> Array:
        config, places = self._config, np.arange(len(x))
        parts = [self._projected(x, layer, name) for name in "qkv"]
        noted("qkv", np.hstack(parts))
        q, k, v = (sequences.by_head(part[None], config.head_size) for part in parts)
        if config.has_head_norms:
            q, k = self._norm(q, norm(layer, "q")), self._norm(k, norm(layer, "k"))
        angles = np.outer(places, config.rates)[None]
        q, k = (sequences.rotated(heads, np.cos(angles), np.sin(angles)) for heads in (q, k))
        noted("queries", sequences.by_token(q)[0])
        k, v = (heads.repeat(config.heads // config.kv_heads, axis=1) for heads in (k, v))
        age = places[:, None] - places
        is_seen = (age >= 0) & (age < (config.windows[layer] or len(x)))
        scores = np.where(is_seen, q @ k.swapaxes(2, 3) * config.head_size**-0.5, -np.inf)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return np.asarray(sequences.by_token(weights @ v / weights.sum(-1, keepdims=True))[0], np.float32)

    def _norm(self, x: Array, name: str) -> Array:
        scaled = x / np.sqrt(np.square(x).mean(-1, keepdims=True) + self._config.epsilon)
        return np.asarray(scaled * self._checkpoint.read(name).astype(np.float32))

    def _projected(self, x: Array, layer: int, name: str) -> Array:
        result = self._product(x, self._matrix(projection(layer, name)))
        if name in self._config.biased:
            result += self._checkpoint.read(projection(layer, name, "bias")).astype(np.float32)
        return result

    def _matrix(self, name: str) -> Rounded:
        matrix = self._checkpoint.read(name)
        return rounded(name, matrix, self._dtype) if self._dtype else Rounded(matrix)

    def _product(self, x: Array, matrix: Rounded) -> Array:
        if self._rounds_rows:
            steps = np.maximum(group_peaks(x, BLOCK) / 127, np.finfo(np.float32).tiny)
            x = np.rint(x / steps) * steps
        starts = range(0, len(matrix.values), _ROWS_AT_ONCE)
        return np.hstack([x @ matrix.widened(slice(start, start + _ROWS_AT_ONCE)).T for start in starts])
