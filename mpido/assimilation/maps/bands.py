"""Covariances that are alike in all places and directions, as sums over bands of wavenumber.

Distances here are in spacings of the sensors. Fields are in the order: vectors' first components, their
second components, scalars. In a band those components lie along and across the wave vector, and in a table
along and across the line between two points.
"""

from functools import cache

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up

from mpido.arrays import Array

NYQUIST = np.sqrt(4 * np.pi)  # a disc of this radius holds one wave for each sensor
WAVENUMBERS = 0.8 * NYQUIST / 1.55 ** np.arange(8.0, -1, -1)
RADIAL_STEP = 1 / 32
RADII = np.arange(0, 48, RADIAL_STEP)
NEIGHBOURS = 40  # over which the spacing is measured

_EDGES = np.linspace(0, 1, 601) ** 1.5 * np.sqrt(1.5) * NYQUIST
_NODES = (_EDGES[1:] + _EDGES[:-1]) / 2
# Hats in the wavenumber's logarithm. They fade about the Nyquist limit so that aliases fill its corners.
_HATS = np.array([np.interp(np.log(_NODES), np.log(WAVENUMBERS), own) for own in np.eye(len(WAVENUMBERS))])
_HATS *= (1 - np.sin(np.pi * np.clip((_NODES / NYQUIST) ** 2 - 1, -0.5, 0.5))) / 2
_AREAS = _HATS * np.diff(_EDGES**2)
WHITE = _AREAS.sum(axis=1) / _AREAS.sum()  # the bands' shares of noise that no two sensors share


def spacing_of(positions: Array) -> float:
    """Return the side of the square that a sensor has to itself, away from the map's edges."""
    count, some = min(NEIGHBOURS, len(positions) - 1), positions[:: len(positions) // 300 + 1]
    distances = scipy.spatial.KDTree(positions).query(some, count + 1)[0][:, count // 2 :]
    areas = np.pi * (distances**2).sum(axis=1) / np.arange(count // 2, count + 1).sum()
    return float(np.sqrt(np.quantile(areas, 0.25)))


def resolved_by(fineness: float) -> Array:
    """Mark the bands that sensors resolve whose spacing is the unit's over `fineness`."""
    return fineness * NYQUIST > WAVENUMBERS


def matern_shares(length: float, smoothness: float) -> Array:
    """Return the bands' shares of a Matern field's variance. Waves too short for the sensors look white."""
    shares = _HATS @ -np.diff((1 + (_EDGES * length) ** 2) ** -smoothness)
    return shares + max(1 - shares.sum(), 1e-15) * WHITE


def bessel(phases: Array) -> Array:
    """Return the Bessel functions of the orders 0, 1 and 2."""
    first, second = scipy.special.j0(phases), scipy.special.j1(phases)
    return np.array([first, second, np.where(phases > 0, 2 * second / np.fmax(phases, 1e-300) - first, 0)])


@cache
def correlations() -> Array:
    """Return (order, radius, band): each band's mean Bessel functions."""
    return bessel(np.outer(RADII, _NODES)) @ (_AREAS / _AREAS.sum(axis=1, keepdims=True)).T


def _turned(count: int, vectors: int) -> tuple[Array, Array]:
    """Return the places and the signs that turn each vector by a right angle, and drop the scalars."""
    places, signs = np.arange(count), np.zeros(count)
    places[: 2 * vectors] = np.roll(places[: 2 * vectors], vectors)
    signs[:vectors], signs[vectors : 2 * vectors] = -1, 1
    return places, signs


def by_order(matrices: Array, vectors: tuple[int, int]) -> Array:
    """Split matrices, whose rows and columns have so many vectors, by how they vary as the wave turns.

    The first part does not. The second links vectors with scalars. The third tells along from across.
    """
    (rows, row_signs), (columns, column_signs) = map(_turned, matrices.shape[-2:], vectors)
    both, neither = np.outer(row_signs, column_signs), np.outer(row_signs == 0, column_signs == 0)
    uneven = (matrices * abs(both) - matrices[..., rows[:, None], columns] * both) / 2
    mixed = matrices * ((both == 0) & ~neither)
    return np.array([matrices - uneven - mixed, mixed, uneven])


def at_one_place(covariances: Array, vectors: tuple[int, int]) -> Array:
    """Return the mean over all the waves' directions."""
    return by_order(covariances, vectors)[0]


def radial_table(covariances: Array, vectors: tuple[int, int]) -> Array:
    """Return (radius, row, column) from (band, row, column). The line runs from the column's point."""
    parts = by_order(covariances, vectors)
    parts[1, :, 2 * vectors[0] :] *= -1
    parts[2] *= -1
    return np.tensordot(correlations(), parts, ([0, 2], [0, 1]))
