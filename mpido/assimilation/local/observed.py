"""One time's readings as a local analysis takes them: each with its place, its miss and its error."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from mpido.arrays import Array
from mpido.assimilation.analysis import CycleReadings
from mpido.dynamics.state_space import StateSpace
from mpido.mixture.scores import Scores, mean_magnitude


def places_of(readings: CycleReadings, space: StateSpace) -> Array:
    """Return (reading, axis). A footprint or a section lies at its centre."""
    own = readings.operator.collect(lambda sensors: space.locate(sensors.centres).T, len(space.periods)).T
    return readings.operator.portion.whole(np.where(np.isnan(own), 0, own))


def errors_given(readings: CycleReadings, parameters: Array) -> Array:
    """Return the standard deviation of each reading's error, for these values of the parameters."""
    shared = readings.operator.shared
    return np.sqrt(readings.errors**2 + np.vecdot(shared, shared)) * readings.factors(parameters[None])[0]


def errors_of_means(readings: CycleReadings, parameters: Array) -> Array:
    """Return independent errors for the readings, or for their superobservations if they have any.

    Errors that readings share count as so much larger that they tell as little of a smooth field.
    """
    own = (
        readings.with_errors_times(readings.factors(parameters[None])[0])
        if readings.error_formulas
        else readings
    )
    shared = own.operator.shared
    variances = own.errors**2 + np.maximum(shared @ shared.sum(axis=0), np.vecdot(shared, shared))
    return np.sqrt(
        own.superobs.weights.power(2) @ variances + own.superobs.extra if own.superobs else variances
    )


def gaussian_scores(innovations: Array, variances: Array) -> Scores:
    crps = mean_magnitude(innovations, variances) - np.sqrt(variances / np.pi)
    return Scores(innovations, np.sqrt(variances), ndtr(innovations / np.sqrt(variances)), crps)


class Seen(NamedTuple):
    """What a forecast's rows read, of some of the readings."""

    misses: Array  # (reading, first row): the innovations, and what each parameter's mode adds to them
    modes: Array  # (reading, free mode)

    @classmethod
    def of(cls, values: Array, rows: Array, fixed: int) -> "Seen":
        """Take the readings (row, reading) of the mean and of each mode."""
        return cls(
            np.column_stack([values - rows[0], -rows[1:fixed].T]), np.ascontiguousarray(rows[fixed:].T)
        )

    def only(self, chosen: Array) -> "Seen":
        return Seen(self.misses[chosen], self.modes[chosen])

    def variances(self, inflation: float = 1.0) -> Array:
        effects = self.misses[:, 1:]
        return np.vecdot(effects, effects) + inflation**2 * np.vecdot(self.modes, self.modes)
