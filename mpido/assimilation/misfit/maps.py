"""Stored runs' maps, corrected by what the readings have shown of their error."""

import math
from collections.abc import Mapping

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up

from mpido.arrays import Array
from mpido.assimilation.misfit.observed import LOGARITHM
from mpido.assimilation.misfit.process import FINE, SIZE, SPREAD, Misfits, as_departures, stretched
from mpido.assimilation.misfit.series import Series
from mpido.assimilation.misfit.settings import places_at
from mpido.models.external.playback import PlaybackSpace

MOST_NODES, WIDEST_STRIDE = 20_000, 6  # the error is estimated on every few lines and columns
NODES_AT_ONCE = 50_000
LEAST_POSITIVE = 1e-30


def corrected_map(
    space: PlaybackSpace, name: str, series: Mapping[str, Series], time: float
) -> tuple[Array, Array]:
    """Return a variable's mean and standard deviation, as (level, y, x)."""
    is_log = LOGARITHM + name in series and name not in series
    own, cells = series.get(LOGARITHM * is_log + name), space.output_grid.own
    assert cells
    depth = cells.depth if space.geometry.fields[name].has_depth else np.zeros(1)
    depth = np.nan_to_num(depth if depth.ndim > 1 else depth[:, None, None])
    stride = min(math.ceil(math.sqrt(len(depth) * cells.x.size / MOST_NODES)), WIDEST_STRIDE)
    lines, columns = (np.unique(np.r_[0:count:stride, count - 1]) for count in cells.x.shape)
    nodes = np.ix_(range(len(depth)), lines, columns)
    mean, variance, departures = _moments(space, name, time, is_log, nodes)
    if own and (own.hypothesis.has_error or departures.shape[-1]):
        cell = 1, 2 * stride - 1, 2 * stride - 1
        is_used = scipy.ndimage.maximum_filter(np.isfinite(mean), cell)[nodes]  # near any water
        x, y, deep = (np.broadcast_to(part, mean.shape)[nodes][is_used] for part in (cells.x, cells.y, depth))
        places = places_at(x, y, deep, time, cells.geographic)
        correction, left = np.zeros((2, *is_used.shape), "f4")
        correction[is_used], left[is_used] = _estimate(own, places, departures[is_used])
        settings = own.settings
        sizes = own.process.sizes(stretched(depth)) ** 2 * (1 + np.exp(2 * (settings[FINE] - settings[SIZE])))
        variance = (sizes + np.exp(2 * settings[SPREAD]) * variance).astype("f4")
        left /= np.fmax(variance[nodes], np.broadcast_to(sizes + LEAST_POSITIVE, mean.shape)[nodes])
        mean += _between(correction, lines, columns)
        variance *= _between(np.minimum(left, 1).astype("f4"), lines, columns)
    if is_log:
        mean = np.exp(mean + variance / 2)
        variance = np.expm1(variance) * mean**2
    return mean, np.sqrt(variance)


def _moments(
    space: PlaybackSpace, name: str, time: float, is_log: bool, nodes: tuple
) -> tuple[Array, Array, Array]:
    """Return the members' mean and variance, and their departures at the nodes. One is held at a time."""
    count, at_nodes = len(space.reader.runs.members), []
    for member in range(count):
        values = space.reader.map_of(name, time, member)
        values = np.log(np.maximum(values, LEAST_POSITIVE)) if is_log else values
        if not member:
            mean, squares = values, 0 * values
        step = values - mean
        mean = mean + step / (member + 1)
        squares += step * (values - mean)
        at_nodes.append(values[nodes])
    anomalies = np.nan_to_num(np.stack(at_nodes, axis=-1) - mean[nodes][..., None])
    return mean, squares / max(count - 1, 1), as_departures(anomalies)


def _estimate(series: Series, places: Array, departures: Array) -> Array:
    """Return the error's mean and variance at some places."""
    out = np.empty((2, len(places)))
    for first in range(0, len(places), NODES_AT_ONCE):
        rows = slice(first, first + NODES_AT_ONCE)
        zeros = np.zeros(len(places[rows]))
        slopes = np.zeros((len(zeros), series.misfits.slopes.shape[1]))
        found = series.predict(
            Misfits(places[rows], zeros, zeros, departures[rows], slopes, slopes, zeros, zeros > 0)
        )
        out[:, rows] = -found.misses, np.maximum(found.variances, 0)
    return out


def _between(values: Array, lines: Array, columns: Array) -> Array:
    """Interpolate (level, line, column) linearly from some lines and columns to all."""
    for axis, known in ((2, columns), (1, lines)):
        index = np.interp(np.arange(known[-1] + 1), known, np.arange(len(known)))
        low, share = index.astype(int), np.expand_dims(index % 1, (0, 3 - axis)).astype("f4")
        values = (1 - share) * values.take(low, axis) + share * values.take(low + 1, axis, mode="clip")
    return values
