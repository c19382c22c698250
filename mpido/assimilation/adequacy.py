"""Does a candidate explain the data? Probabilities sum to one even when none does.

Five tests compare it with its own predictions, and share a false-alarm rate of 1 %.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, chdtrc

from mpido.arrays import Array

FALSE_ALARMS = {"scatter": 0.002, "bias": 0.002, "pattern": 0.003, "process_noise": 0.002, "outliers": 0.001}
TOLERATED_OUTLIERS = 0.02  # a share of outliers that may be the instruments' fault
MAX_SENSORS = 10_000


class Sums(NamedTuple):
    """One sensor's sums, e being its whitened innovation.

    a is its forecast less the mean of the earlier ones, and b its forecast less the last one. A wrong
    amplitude makes e follow a, and a wrong timing makes it follow b.
    """

    readings: float = 0.0
    e: float = 0.0
    forecasts: float = 0.0
    last: float = 0.0
    aa: float = 0.0
    ab: float = 0.0
    bb: float = 0.0
    ae: float = 0.0
    be: float = 0.0

    def plus(self, e: float, forecast: float) -> "Sums":
        a = forecast - self.forecasts / self.readings if self.readings else 0.0
        b = forecast - self.last if self.readings else 0.0
        products = (self.aa + a * a, self.ab + a * b, self.bb + b * b, self.ae + a * e, self.be + b * e)
        return Sums(self.readings + 1, self.e + e, self.forecasts + forecast, forecast, *products)


def _explained(sums: Array) -> tuple[int, float]:
    """Return the degrees of freedom, and the sum of squares, of each sensor's regression of e on a and b."""
    aa, ab, bb, ae, be = sums[4:, sums[4] > 0]
    rest = bb - ab**2 / aa
    both = rest > 1e-9 * bb
    squares = (ae**2 / aa).sum() + ((be - ab * ae / aa)[both] ** 2 / rest[both]).sum()
    return len(aa) + int(both.sum()), float(squares)


def _beyond(freedom: int, squares: float) -> float:
    return float(chdtrc(freedom, squares)) if freedom else 1.0


@dataclass(frozen=True)
class InnovationSums:
    """Running sums over all the readings so far."""

    count: int = 0
    outliers: int = 0
    squares: float = 0.0  # of the whitened innovations
    log_noise_factor: float = 0.0
    sensors: dict[str, Sums] = field(default_factory=dict)

    def plus(
        self, white: Array, forecasts: Array, sensors: Sequence[str], outliers: int, log_noise_factor: float
    ) -> "InnovationSums":
        """Return the sums with one more cycle's whitened innovations and forecasts, from these sensors."""
        sums = dict(self.sensors)
        for sensor, e, forecast in zip(sensors, white.tolist(), forecasts.tolist(), strict=True):
            if sensor in sums or len(sums) < MAX_SENSORS:
                sums[sensor] = sums.get(sensor, Sums()).plus(e, forecast)
        squares, factor = self.squares + float(white @ white), self.log_noise_factor + log_noise_factor
        return InnovationSums(self.count + len(white), self.outliers + outliers, squares, factor, sums)

    def chi_squares(self) -> dict[str, tuple[int, float]]:
        """Return the tests' degrees of freedom and sums of squares, or twice the log of a Bayes factor."""
        sums = np.reshape(list(self.sensors.values()), (-1, len(Sums()))).T
        return {
            "scatter": (self.count, self.squares),
            "bias": (len(self.sensors), float((sums[1] ** 2 / sums[0]).sum())),
            "pattern": _explained(sums),
            "process_noise": (0, 2 * self.log_noise_factor),
        }

    def p_values(self, chi_squares: dict[str, tuple[int, float]] | None = None) -> dict[str, float]:
        """Return how often a true model would do as badly in each test."""
        chi_squares = chi_squares or self.chi_squares()
        readings = self.count + self.outliers
        as_many = float(bdtrc(self.outliers - 1, readings, TOLERATED_OUTLIERS)) if self.outliers else 1.0
        return {
            **{test: _beyond(*chi_squares[test]) for test in ("scatter", "bias", "pattern")},
            # Under a true model a Bayes factor exceeds 1 / p with probability p at most (Ville's inequality).
            "process_noise": float(np.exp(-max(self.log_noise_factor, 0))),
            "outliers": as_many,
        }


def failed_tests(p_values: dict[str, float]) -> list[str]:
    return [name for name, p in p_values.items() if p < FALSE_ALARMS[name]]
