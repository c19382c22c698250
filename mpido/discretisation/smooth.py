"""Smooth random fields that respect the boundaries."""

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.grid import Grid, Stagger, X, Y

MAX_SMOOTHING_SWEEPS = 400
Ends = tuple[tuple[bool, bool], ...]  # by axis, for its first and its last side


def _waves(length: float, periodic: bool, vanish: tuple[bool, bool], count: int) -> tuple[Array, Array]:
    """Return wavenumbers and phases of cosines with zero value, or else zero slope, at each end."""
    k = np.arange(count)
    if periodic:
        return 2 * np.pi / length * ((k + 1) // 2), np.pi / 2 * (k % 2)
    return np.pi / length * (k + sum(vanish) / 2), np.full(count, np.pi / 2 * vanish[0])


def _longest_waves(grid: Grid, count: int, vanish: Ends) -> tuple[Array, list[tuple[Array, Array]]]:
    """Return the wavenumbers of the longest products of cosines, and each axis's wavenumbers and phases."""
    axes = [
        _waves(n * grid.spacing, wraps, ends, min(count, n - 1))
        for n, wraps, ends in zip(grid.cells, grid.periodic, vanish, strict=True)
    ]
    wavenumbers = np.hypot.outer(axes[X][0], axes[Y][0])
    longest = np.unravel_index(np.argsort(wavenumbers, axis=None, kind="stable")[:count], wavenumbers.shape)
    chosen = [(numbers[k], phases[k]) for (numbers, phases), k in zip(axes, longest, strict=True)]
    return wavenumbers[longest], chosen


def smooth_fields(grid: Grid, stagger: Stagger, count: int, vanish: Ends, pinned: Array) -> Array:
    """Return the `count` longest waves, scaled so that their random sum has a Gaussian covariance.

    The length scale is the shortest that so many waves resolve. `vanish` says, for each axis and end, whether
    the fields are zero there; they also fade to zero, with their slopes, at the `pinned` points.
    """
    wavenumbers, axes = _longest_waves(grid, min(count, grid.cells[X] * grid.cells[Y] // 4), vanish)
    length = 2.2 / max(wavenumbers[-1], np.pi / (max(grid.cells) * grid.spacing))
    out = np.outer(np.exp(-((wavenumbers * length) ** 2) / 4), mollifier(grid, pinned, length))
    for (numbers, phases), position in zip(axes, grid.from_corner(stagger), strict=True):
        line, points = np.unique(position, return_inverse=True)
        for field, number, phase in zip(out, numbers, phases, strict=True):
            field *= np.cos(number * line - phase)[points]
    return out


def mollifier(grid: Grid, pinned: Array, length: float) -> Array:
    """Return a field that rises from 0 at the pinned points to 1 about `length` away, by diffusion."""
    field, is_free = np.where(pinned, 0.0, 1.0), (grid.owned & ~pinned)[grid.run]
    offsets = [side * grid.offset(axis) for axis in (X, Y) for side in (-1, 1)]
    around = [field[grid.run.start + by : grid.run.stop + by] for by in offsets]
    own = field[grid.run]
    for _ in range(min(int((length / grid.spacing) ** 2 / 2) + 1, MAX_SMOOTHING_SWEEPS)):
        np.copyto(own, (own + sum(around)) / 5, where=is_free)
        grid.exchange(field)
    return field**2


def red_fields(grid: Grid, stagger: Stagger, count: int, length: float) -> Array:
    """Return the `count` longest waves, with the spectrum of a Matérn field of smoothness 1.

    Their random sum has a correlation of about 0.6 at the distance `length`, and is free at the edges.
    """
    wavenumbers, axes = _longest_waves(grid, count, ((False, False), (False, False)))
    out = np.tile(1 / (1 + (wavenumbers[:, None] * length) ** 2), grid.size)
    for (numbers, phases), position in zip(axes, grid.from_corner(stagger), strict=True):
        line, points = np.unique(position, return_inverse=True)
        for field, number, phase in zip(out, numbers, phases, strict=True):
            field *= ((np.sqrt(2) if number > 0 else 1) * np.cos(number * line - phase))[points]
    return out
