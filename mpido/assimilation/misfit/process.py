"""A run's error as a Gaussian process, and each reading's misfit given its neighbours' (Vecchia 1988).

The misfits of two readings have the covariance

    (size(z) size(z') + spread^2 a.a') exp(-distance)

where a holds the members' departures from their mean, and the distance is in units of the length, the
thickness and the memory. Each also has its reading's own error, and a fine error that no other shares.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array

# The settings are logarithms, but for DECAY and BULGE. The parameters' normal scores follow them.
SIZE, FINE, DECAY, BULGE, SPREAD, LENGTH, THICKNESS, MEMORY, SETTINGS = range(9)
REACHES = slice(LENGTH, SETTINGS)
DEPTH = 3  # among the places
UPPER_OCEAN = 50.0  # metres, below which thicknesses grow in proportion to the depth
AT_ONCE = 32  # readings, whose matrices stay in cache
NUDGE = 1e-4


def stretched(depth: Array) -> Array:
    return np.log1p(np.maximum(depth, 0) / UPPER_OCEAN)


def as_departures(anomalies: Array) -> Array:
    """Scale the members (last axis) less their mean for `Misfits`. A lone member has no departures."""
    count = anomalies.shape[-1]
    return anomalies / np.sqrt(count - 1) if count > 1 else anomalies[..., :0]


def _shapes(depths: Array) -> Array:
    """Return (..., 2): what DECAY and BULGE add to the size's logarithm. The second peaks at 86 m."""
    return np.stack([-depths, depths * np.exp(1 - depths)], axis=-1)


class Misfits(NamedTuple):
    """Readings less the runs' mean, in the order in which they are scored."""

    places: Array  # (reading, 5): three horizontal coordinates, the stretched depth and the time
    values: Array
    errors: Array
    departures: Array  # (reading, member), whose squares sum to the members' variance
    slopes: Array  # (reading, parameter): of the values, in the terms of `Settings.effects`
    error_slopes: Array  # (reading, parameter): of the errors' logarithms
    tiers: Array
    is_outlier: Array

    def take(self, rows: Array | slice) -> "Misfits":
        return Misfits(*(part[rows] for part in self))

    def plus(self, later: "Misfits") -> "Misfits":
        return Misfits(*map(np.concatenate, zip(self, later, strict=True)))


class Conditionals(NamedTuple):
    misses: Array  # what the neighbours leave of each misfit
    variances: Array
    miss_slopes: Array  # (reading, setting)
    log_variance_slopes: Array


class Process(NamedTuple):
    """`effects` turns the parameters' scores into what multiplies the two kinds of slope."""

    settings: Array
    longest: Array  # the bounds that the length, the thickness and the memory approach
    effects: Callable[[Array], Array]
    has_error: bool = True  # or else the runs' spread and the readings' errors are all there is

    @property
    def reaches(self) -> Array:
        """The length, the thickness and the memory."""
        return 1 / np.hypot(np.exp(-self.settings[REACHES]), 1 / self.longest)

    @property
    def reach_slopes(self) -> Array:
        """Those of their logarithms, in their settings."""
        return 1 - (self.reaches / self.longest) ** 2

    def scaled(self, places: Array) -> Array:
        return places / self.reaches[[0, 0, 0, 1, 2]]

    def sizes(self, depths: Array) -> Array:
        """Return the smooth error's standard deviation at stretched depths."""
        return self.has_error * np.exp(self.settings[SIZE] + _shapes(depths) @ self.settings[[DECAY, BULGE]])

    def conditionals(
        self, known: Misfits, targets: Misfits, neighbours: Array, slopes: bool = True
    ) -> Conditionals:
        """Predict each target from its neighbours (target, neighbour) among the `known`, less outliers."""
        count, scores = len(targets.values), self.settings[SETTINGS:]
        out = Conditionals(*np.zeros((2, count)), *np.zeros((2, count, len(self.settings))))
        effects = self.effects(scores)
        rates = (self.effects(scores + NUDGE) - effects) / NUDGE if slopes else None
        for first in range(0, count, AT_ONCE):
            rows = slice(first, first + AT_ONCE)
            around, own = known.take(neighbours[rows]), targets.take(rows)
            sets = Misfits(
                *(np.concatenate([a, b[:, None]], axis=1) for a, b in zip(around, own, strict=True))
            )
            sets.is_outlier[:, :-1] |= neighbours[rows] < 0
            self._solve(sets, effects, rates, Conditionals(*(part[rows] for part in out)))
        return out

    def _solve(self, sets: Misfits, effects: Array, rates: Array | None, out: Conditionals) -> None:
        """Fill in `out`. The last of each set is the target."""
        settings, places = self.settings, self.scaled(sets.places - sets.places[:, -1:])
        is_used = ~sets.is_outlier
        is_used[:, -1] = True
        values = (sets.values + sets.slopes @ effects[0]) * is_used
        sizes = self.sizes(sets.places[..., DEPTH]) * is_used
        loadings = np.concatenate(
            [sizes[..., None], np.exp(settings[SPREAD]) * sets.departures * is_used[..., None]], 2
        )
        stated = (sets.errors * np.exp(sets.error_slopes @ effects[1])) ** 2
        # An error that is learned already stands for what is too fine for the run.
        fine = (sizes * np.exp(settings[FINE] - settings[SIZE])) ** 2 * ~sets.error_slopes.any(axis=2)

        across, down, later = places[..., :DEPTH], places[..., DEPTH], places[..., DEPTH + 1]
        norms = np.einsum("ijk,ijk->ij", across, across)
        squares = [np.abs(norms[..., None] + norms[:, None] - 2 * across @ across.mT.copy())]
        squares[0] *= squares[0] > 1e-14 * norms[..., None]  # which is rounding
        squares += [np.square(own[..., None] - own[:, None]) for own in (down, later)]
        distances = np.sqrt(squares[0] + squares[1] + squares[2] + 1e-100)
        correlations = np.exp(-distances)
        smooth = (loadings @ loadings.mT) * correlations
        diagonal = np.arange(values.shape[1])
        noise = stated + fine + 1e-10 * smooth[:, diagonal, diagonal]
        matrix = smooth[:, :-1, :-1].copy()
        matrix[:, diagonal[:-1], diagonal[:-1]] += noise[:, :-1]
        solved = np.linalg.solve(matrix, np.stack([smooth[:, :-1, -1], values[:, :-1]], axis=2))
        # The miss is u.values. A change dK of the covariance moves it by -u.dK.a, and its variance by
        # u.dK.u, where `both` holds u and a.
        both = np.zeros((*values.shape, 2))
        both[:, :-1], both[:, -1, 0] = solved * [-1, 1], 1
        u = both[..., 0]
        out.misses[:] = np.vecdot(u, values)
        out.variances[:] = np.vecdot(u, smooth[:, -1]) + noise[:, -1]
        if rates is None:
            return

        def form(changes: Array) -> Array:
            return (u[:, None] @ changes @ both)[:, 0]

        forms = np.zeros((len(values), len(settings), 2))
        sized, shapes = sizes[..., None] * both, _shapes(sets.places[..., DEPTH])
        spread_out = correlations @ sized
        # How each reading's own size bears on both forms.
        of_sizes = sized[..., :1] * spread_out + spread_out[..., :1] * sized
        of_fine = 2 * (u * fine)[..., None] * both
        forms[:, SIZE], forms[:, FINE] = of_sizes.sum(axis=1), of_fine.sum(axis=1)
        forms[:, [DECAY, BULGE]] = shapes.mT @ (of_sizes + of_fine)
        if sets.departures.shape[2]:
            forms[:, SPREAD] = 2 * form(smooth) - forms[:, SIZE]
        steepness = smooth / distances
        for setting, (own, slope) in enumerate(zip(squares, self.reach_slopes, strict=True), LENGTH):
            forms[:, setting] = slope * form(steepness * own)
        of_errors = 2 * (u * stated)[..., None] * sets.error_slopes * rates[1]
        forms[:, SETTINGS:] = of_errors.mT @ both
        out.log_variance_slopes[:] = forms[..., 0] / out.variances[:, None]
        out.miss_slopes[:] = -forms[..., 1]
        out.miss_slopes[:, SETTINGS:] += (u[:, None] @ sets.slopes)[:, 0] * rates[0]
