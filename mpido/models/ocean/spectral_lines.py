"""The few sinusoids of a file's level, where it is a prediction and not a measurement."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mpido.arrays import Array
from mpido.models.ocean.rhythms import PROBES
from mpido.models.ocean.series import ForcingSeries
from mpido.models.ocean.settings import DAY

MOST_LINES = 6
LONGEST_STRETCH = 8 * DAY  # enough to part M2 from S2, in a file that is rounded
FEWEST_VALUES, MOST_VALUES = 16, 200  # of the stretch in which lines are looked for
TOLERANCE = 0.01  # of the level's deviation. No gauge repeats itself so well.


def spectral_lines(series: ForcingSeries) -> list[float]:
    """Return the fewest frequencies by which each stretch of the file foretells the next, or else none.

    They come from its first stretch by ESPRIT (Roy and Kailath 1989).
    """
    times, values = series.times, series.values[:, :: 1 + series.values.shape[1] // PROBES]
    stretch = min(LONGEST_STRETCH, np.ptp(times) / 2)
    if (count := int(np.searchsorted(times, times[0] + stretch))) < FEWEST_VALUES:
        return []
    interval = float(np.median(np.diff(times[:count]))) * (1 + count // MOST_VALUES)
    even = times[0] + np.arange(0, stretch, interval)
    first = np.array([np.interp(even, times, station) for station in values.T])
    delayed = sliding_window_view(first, len(even) // 2, axis=1).reshape(-1, len(even) // 2)
    axes = np.linalg.svd(delayed, full_matrices=False)[2].T
    for rank in range(1, min(2 * MOST_LINES + 2, len(axes) - 1)):
        turns = np.linalg.eigvals(np.linalg.lstsq(axes[:-1, :rank], axes[1:, :rank])[0])
        frequencies = np.unique(np.abs(np.angle(turns))) / interval
        pairs = (slice(start, start + 2 * count) for start in range(0, len(times) - count, count))
        if all(_foretell(frequencies, times[pair], values[pair], count) for pair in pairs):
            return frequencies.tolist()
    return []


def _foretell(frequencies: Array, times: Array, values: Array, count: int) -> bool:
    """Say whether sinusoids that are fitted to the first `count` values give them all."""
    phases = np.outer(times - times[0], frequencies)
    waves = np.hstack([np.cos(phases), np.sin(phases)])
    misfit = waves @ np.linalg.lstsq(waves[:count], values[:count])[0] - values
    swing = np.linalg.norm(values - values.mean(axis=0)) + 1e-6 * np.linalg.norm(values)  # even if steady
    return bool(np.linalg.norm(misfit) <= TOLERANCE * swing)
