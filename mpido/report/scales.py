"""Colour scales for the views of a field."""

import math
from collections.abc import Sequence

import numpy as np

from mpido.arrays import Array
from mpido.randomness import generator
from mpido.report.fields import Views
from mpido.report.film import ColourScale

CLIPPED = 0.002  # the share of values that may lie beyond each end, so that one hot cell sets no scale
ROUND = np.array([1, 1.5, 2, 3, 5, 7, 10])


def _ends(arrays: Sequence[Array], most: int) -> Array:
    """Return the extremes that count, judged from so many values of each array at most."""
    size = arrays[0].size
    places = slice(None) if size <= most else generator(0, "colour scale").integers(size, size=most)
    some = np.concatenate([values.ravel()[places] for values in arrays])
    some = some[np.isfinite(some)]
    return np.quantile(some, [CLIPPED, 1 - CLIPPED]).astype(float) if len(some) else np.zeros(2)


def _rounded_up(size: float) -> float:
    if not size > 1e-30:
        return 1.0
    unit = 10.0 ** math.floor(math.log10(size))
    return float(ROUND[np.searchsorted(ROUND[:-1], size / unit)] * unit)


def _of_values(arrays: Sequence[Array], is_signed: bool) -> ColourScale:
    """A field that is about as often negative as positive gets colours that diverge from zero."""
    low, high = _ends(arrays, 100_000)
    if is_signed or (low < 0 < high and min(-low, high) > max(-low, high) / 2):
        return ColourScale("RdBu_r", -(size := _rounded_up(max(-low, high))), size)
    step = 10.0 ** math.floor(math.log10(_rounded_up(max(high - low, 1e-3 * abs(high))) / 5))
    return ColourScale("viridis", math.floor(low / step) * step, (math.floor(high / step) + 1) * step)


def scales_of(views: Views, is_signed: bool = False) -> dict[str, list[ColourScale]]:
    """Return a scale for each view and frame.

    Mean and truth share one for all time. Spread and error share a size, which follows them as they shrink.
    """
    steady = _of_values([views[view] for view in ("mean", "truth") if view in views], is_signed)
    doubts = [views[view] for view in ("spread", "error") if view in views]
    sizes = [_rounded_up(np.abs(_ends(frames, 5_000)).max()) for frames in zip(*doubts, strict=True)]
    return {
        "mean": [steady] * len(views["mean"]),
        "truth": [steady] * len(sizes),
        "spread": [ColourScale("magma_r", 0, size) for size in sizes],
        "error": [ColourScale("RdBu_r", -size, size) for size in sizes],
    }
