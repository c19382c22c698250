"""Earlier maps, as time series of waves: all that the fit of the errors' statistics needs of them.

A patch of sensors is tapered and transformed. A wave then holds a share of every band, which follows from the
distances between the sensors, so that edges, coasts and aliases bias nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # which loads each part on first use, and so shortens the start-up

from mpido.arrays import Array
from mpido.assimilation.maps.bands import (
    RADIAL_STEP,
    RADII,
    WAVENUMBERS,
    WHITE,
    bessel,
    correlations,
    resolved_by,
)
from mpido.assimilation.maps.errors import Sampling

LAGS = 48  # times between maps that one series spans
PATCH, MOST_PATCHES, PATCH_SITES, FEWEST_SITES = 32, 16, 1500, 12  # the first in spacings
TAPER = 2.0  # spacings, over which a patch fades towards its edges
MOST_DIRECTIONS = 40
WILD = 5.0  # times the change from map to map that one sensor in ten exceeds
COVERAGE = 0.8  # of a series' maps, that a sensor must be in


class Map(NamedTuple):
    time: float
    places: Array  # x + iy
    misses: Array  # (row, place, field): the readings less a free run, then its change with each parameter


class Spectra(NamedTuple):
    """One network's waves, on rings of wavenumber, over one stretch of time."""

    flow: slice
    lags: Array  # of its maps
    waves: Sequence[Array]  # for each ring: (row, sample, map and field)
    freedom: Array  # (ring,) how many independent samples those are worth
    leaks: Array  # (order, ring, band)
    noise: Callable[[tuple[float, ...]], float]  # the variance of a reading's own error, given the parameters


def spectra_of(
    maps: Sequence[Map],
    flow: slice,
    spacing: float,
    sampling: Sampling,
    noise: Callable[[tuple[float, ...]], float],
) -> Iterator[Spectra]:
    """Yield stretches that cover the maps. `spacing` is this network's, which may not be the finest."""
    times = np.array([each.time for each in maps])
    lags, lag_of = np.unique(
        np.round((times - times[0]) / sampling.interval).astype(int), return_inverse=True
    )
    stretches = lags * -(-(lags[-1] + 1) // LAGS) // (lags[-1] + 1)
    rings = np.flatnonzero(resolved_by(sampling.spacing / spacing))
    for own in (stretches == number for number in np.unique(stretches)):
        places, values = _steady_sensors(
            [
                _joined([maps[k] for k in np.flatnonzero(lag_of == lag).tolist()])
                for lag in np.flatnonzero(own)
            ]
        )
        patches = [
            (places[sites] / sampling.spacing, values[:, :, sites], taper)
            for sites, taper in _patches(places / sampling.spacing, spacing / sampling.spacing)
        ]
        if patches:
            waves, freedom, leaks = _transformed(patches, rings)
            freedom *= (spacing / sampling.spacing) ** 2
            yield Spectra(flow, lags[own] - lags[own][0], waves, freedom, leaks, noise)


def _joined(pieces: Sequence[Map]) -> Map:
    places, first = np.unique(np.concatenate([own.places for own in pieces]), return_index=True)
    return Map(pieces[0].time, places, np.concatenate([own.misses for own in pieces], axis=1)[:, first])


def _steady_sensors(maps: Sequence[Map]) -> tuple[Array, Array]:
    """Return the places that most of the maps have, and (row, map, place, field) with their gaps bridged."""
    places, counts = np.unique(np.concatenate([each.places for each in maps]), return_counts=True)
    if len(places):  # there are none if u and v are read at different places
        places = places[counts >= max(min(COVERAGE * len(maps), np.quantile(counts, 0.75)), len(maps) / 3)]
    rows, _, fields = maps[0].misses.shape
    values = np.full((len(maps), len(places), rows, fields), np.nan)
    for out, each in zip(values, maps, strict=True):
        _, here, there = np.intersect1d(places, each.places, assume_unique=True, return_indices=True)
        out[here] = each.misses[:, there].swapaxes(0, 1)
    flat = values.reshape(len(maps), -1)
    if (gappy := np.isnan(flat).any(axis=0)).any():
        flat[:, gappy] = pd.DataFrame(flat[:, gappy]).interpolate(limit_direction="both").to_numpy()
    values = values.transpose(2, 0, 1, 3)
    if len(maps) > 2 and len(places):  # one wild value would pass for noise in them all
        usual = scipy.ndimage.median_filter(values[0], (5, 1, 1), mode="mirror")
        is_wild = np.abs(values[0] - usual) > WILD * np.quantile(np.abs(np.diff(values[0], axis=0)), 0.9)
        values[0, is_wild] = usual[is_wild]
    return places, values


def _patches(places: Array, spacing: float) -> Iterator[tuple[Array, Array]]:
    """Yield the sensors of the fullest patches, with weights that fall off towards their edges."""
    if len(places) < FEWEST_SITES:
        return
    positions = np.c_[places.real, places.imag]
    extent = np.ptp(positions, axis=0) + 1e-6
    cells = (positions - positions.min(axis=0)) / extent * np.ceil(extent / PATCH) // 1
    _, labels, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    full = np.flatnonzero(counts >= max(FEWEST_SITES, counts.max() / 4))
    for label in full[:: -(-len(full) // MOST_PATCHES) or 1]:
        sites = np.flatnonzero(labels == label)[:PATCH_SITES]
        distances = scipy.spatial.distance.cdist(*[positions[sites] / spacing] * 2)
        company = np.exp(-((distances / TAPER) ** 2)).sum(axis=1)
        yield sites, np.clip(company / np.quantile(company, 0.9), 0, 1) ** 3


def _transformed(patches: Sequence[tuple[Array, Array, Array]], rings: Array) -> tuple[list, Array, Array]:
    """Return the waves, their freedom and their leaks, from each patch's places, values and taper."""
    squares = [taper @ taper for *_, taper in patches]
    sensors = sum(own**2 / (taper**4).sum() for own, (*_, taper) in zip(squares, patches, strict=True))
    pairs, waves = np.zeros(len(RADII)), []
    for places, _, taper in patches:
        steps = np.abs(places[:, None] - places).ravel() / RADIAL_STEP
        weights, below = np.outer(taper, taper).ravel() / sum(squares), steps.astype(int)
        pairs += np.bincount(below, weights * (1 - steps % 1), len(RADII))
        pairs += np.bincount(below + 1, weights * (steps % 1), len(RADII))
    for ring in rings:
        count = int(np.clip(WHITE[ring] * sensors / len(patches), 4, MOST_DIRECTIONS))
        turns, samples = np.exp(-1j * np.pi * (np.arange(count) + 0.5) / count), []
        for places, values, taper in patches:
            phases = WAVENUMBERS[ring] * np.outer(turns, places).real
            cosine, sine = (taper * part(phases) @ values for part in (np.cos, np.sin))
            if values.shape[-1] == 2:
                turned = [(part @ [1, 1j]) * turns for part in (cosine, sine)]
                cosine, sine = (np.stack([part.real, part.imag], axis=-1) for part in turned)
            samples += [part.swapaxes(1, 2).reshape(len(values), count, -1) for part in (cosine, sine)]
        waves.append(np.concatenate(samples, axis=1) / np.sqrt(count * sum(squares)))
    leaks = (bessel(np.outer(WAVENUMBERS[rings], RADII)) * pairs) @ correlations()
    return waves, WHITE[rings] * sensors, leaks
