"""The steps of a golden test's expected value that numpy has no one call for."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kernwright.operators.testing.compare import Array


def dequantised(block_size: int, weights: Array, scales: Array, zero_points: Array | None = None) -> Array:
    """The floats for which `weights` [k, n] stand. Each `block_size` rows, or all for 0, have a row of scales."""
    blocks = np.arange(len(weights)) // (block_size or len(weights))
    zeros = 0 if zero_points is None else np.atleast_2d(zero_points).astype(float)[blocks]
    return np.asarray((weights.astype(float) - zeros) * np.atleast_2d(scales).astype(float)[blocks])


def group_peaks(x: Array, group: int, axis: int = -1) -> Array:
    """The largest size in each run of `group` values along `axis`, in the place of each of them."""
    length = x.shape[axis]
    return np.take(np.maximum.reduceat(np.abs(x), range(0, length, group), axis), np.arange(length) // group, axis)


def windows(
    x: Array,
    size: Sequence[int],
    pad: Sequence[int] = (0, 0, 0, 0),
    stride: Sequence[int] = (1, 1),
    dilation: Sequence[int] = (1, 1),
    fill: float = 0,
) -> Array:
    """The windows of an NCHW image, as [N, C, out rows, out columns, window rows, window columns]."""
    padded = np.pad(x, [(0, 0), (0, 0), tuple(pad[:2]), tuple(pad[2:])], constant_values=fill)
    span = tuple((taps - 1) * step + 1 for taps, step in zip(size, dilation, strict=True))
    every = sliding_window_view(padded, (1, 1, *span))[..., 0, 0, :, :]
    return every[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def convolve(x: Array, w: Array, groups: int = 1, **geometry: Any) -> Array:
    """Convolve an NCHW image with OIHW weights. `geometry` holds keyword arguments for `windows`."""
    patches = windows(x, w.shape[2:], **geometry)
    images, channels, *rest = patches.shape
    grouped = patches.reshape(images, groups, channels // groups, *rest), w.reshape(groups, -1, *w.shape[1:])
    return np.asarray(np.einsum("ngchwyx,gocyx->ngohw", *grouped, optimize=True).reshape(images, -1, *rest[:2]))


def convolve_transposed(
    x: Array,
    w: Array,
    groups: int = 1,
    pad: Sequence[int] = (0, 0, 0, 0),
    stride: Sequence[int] = (1, 1),
    dilation: Sequence[int] = (1, 1),
    output_padding: Sequence[int] = (0, 0),
) -> Array:
    """Add each pixel of an NCHW image, times the weights [C, O / groups, h, w], to its window of the result."""
    images, _, height, width = x.shape
    reach = [(size - 1) * step + 1 for size, step in zip((height, width), stride, strict=True)]
    rows, columns = (reach[at] + (w.shape[2 + at] - 1) * dilation[at] + output_padding[at] for at in (0, 1))
    x, w = x.reshape(images, groups, -1, height, width), w.reshape(groups, -1, *w.shape[1:])
    out = np.zeros((images, groups, w.shape[2], rows, columns))
    for down, across in np.ndindex(w.shape[3:]):
        top, left = down * dilation[0], across * dilation[1]
        terms = np.einsum("ngchw,gco->ngohw", x, w[..., down, across], optimize=True)
        out[..., top : top + reach[0] : stride[0], left : left + reach[1] : stride[1]] += terms
    return out.reshape(images, -1, rows, columns)[..., pad[0] : rows - pad[1], pad[2] : columns - pad[3]]


def integer_matmul(a: Array, b: Array) -> Array:
    """`a @ b` exactly, in int64. It sums in float64, which is fast, in pieces too short to be rounded."""
    piece = 2**20
    summed = 0 if b.ndim == 1 else b.ndim - 2
    cuts = range(piece, a.shape[-1], piece)
    parts = zip(np.split(a, cuts, axis=-1), np.split(b, cuts, axis=summed), strict=True)
    return np.asarray(sum((x.astype(float) @ y.astype(float)).astype(np.int64) for x, y in parts))


def saturating_matmul(a: Array, b: Array) -> Array:
    """`a @ b` in int64, clamped to int32's range after each pair of products."""
    limits, total = np.iinfo(np.int32), np.zeros((), np.int64)
    for k in range(0, a.shape[-1], 2):
        pair = b[k : k + 2] if b.ndim == 1 else b[..., k : k + 2, :]
        total = np.clip(total + a[..., k : k + 2].astype(np.int64) @ pair.astype(np.int64), limits.min, limits.max)
    return np.asarray(total)


def rsqrt(x: Array) -> Array:
    return np.asarray(1 / np.sqrt(x))


def sigmoid(x: Array) -> Array:
    return np.asarray(np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))))


def silu(x: Array) -> Array:
    return np.asarray(x * sigmoid(x))


def erf(x: Array) -> Array:
    return np.asarray(np.vectorize(math.erf, [float])(x))


def gelu(x: Array) -> Array:
    """GELU in its exact form, with erf, and not the approximation with tanh."""
    return np.asarray(x * np.vectorize(math.erfc, [float])(-x / math.sqrt(2)) / 2)
