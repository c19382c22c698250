"""The pieces' maps on one common grid, and their average over the models."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import h5py
import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.storage.folder import Folder
from mpido.storage.ledger import Ledger, averaged
from mpido.storage.pieces import open_piece

STRIP_CELLS = 250_000


class Axes(NamedTuple):
    x: Array
    y: Array

    def dimensions(self, gridded: bool) -> tuple[str, ...]:
        return ("y", "x") if gridded else ("x",) if len(self.x) > 1 else ()

    def strips(self) -> Iterator[slice]:
        """Yield runs of lines that are small enough for any rank to hold."""
        height = max(1, STRIP_CELLS // len(self.x))
        return (slice(start, min(start + height, len(self.y))) for start in range(0, len(self.y), height))


def finest_axes(folder: Folder, ledger: Ledger) -> Axes:
    """Return the common grid: that of the candidate with the most cells."""
    grids = []
    for name in (name for name, records in ledger.records.items() if records):
        with open_piece(folder.piece(name, 0)) as piece:
            grids.append(Axes(piece["x"][()], piece["y"][()]))
    return max(grids, key=lambda axes: len(axes.x) * len(axes.y))


def _linear(centres: Array, targets: Array) -> sparse.csr_array:
    """Return interpolation weights, which are zero beyond the cells."""
    spacing = centres[1] - centres[0] if len(centres) > 1 else 1.0
    place = (targets - centres[0]) / spacing
    inside = (place >= -0.5) & (place <= len(centres) - 0.5)
    place = np.clip(place, 0, len(centres) - 1)
    low, rows = place.astype(int), np.tile(np.arange(len(targets)), 2)
    weights = np.r_[1 - (place - low), place - low] * np.tile(inside, 2)
    columns = np.r_[low, np.minimum(low + 1, len(centres) - 1)]
    return sparse.csr_array((weights, (rows, columns)), shape=(len(targets), len(centres)))


def read_map(piece: h5py.File | None, name: str, axes: Axes, strip: slice) -> Array:
    """Return some lines of a map on the common grid, with NaN where it has no value."""
    if piece is None or name not in (maps := piece["maps"]):
        return np.full((strip.stop - strip.start, len(axes.x)), np.nan, "f4")
    x, y = piece["x"][()], piece["y"][()]
    if np.array_equal(x, axes.x) and np.array_equal(y, axes.y):
        return maps[name][strip]
    along_x, along_y = _linear(x, axes.x), _linear(y, axes.y[strip])
    lines = slice(along_y.indices.min(), along_y.indices.max() + 1)
    values = maps[name][lines]
    total, wet = (
        along_y[:, lines] @ part @ along_x.T for part in (np.nan_to_num(values), np.isfinite(values))
    )
    return np.divide(total, wet, out=np.full(wet.shape, np.nan), where=wet >= 0.5).astype("f4")


def squared_errors(mean: Array, deviation: Array, true: Array) -> Array:
    """Return the sums of squared errors and of variances over the truth's water, and its count of cells."""
    wet = np.isfinite(true)  # where the average has no water, it says zero
    errors, spreads = np.nan_to_num(mean[wet]) - true[wet], np.nan_to_num(deviation[wet])
    return np.array([np.square(errors, dtype=float).sum(), np.square(spreads, dtype=float).sum(), wet.sum()])


def average_maps(
    probabilities: Array, means: Sequence[Array], deviations: Sequence[Array]
) -> tuple[Array, Array]:
    """Average over the models that have water at each point, where water is more probable than not."""
    matter = np.flatnonzero(probabilities > 1e-12).tolist()
    weights, mean, deviation = (
        probabilities[matter, None, None].astype("f4"),
        *(np.array([maps[k] for k in matter]).reshape(-1, *means[0].shape) for maps in (means, deviations)),
    )
    dry = (weights * np.isfinite(mean)).sum(axis=0) < 0.5
    mean, deviation = averaged(weights, mean, deviation)
    mean[dry] = deviation[dry] = np.nan
    return mean, deviation
