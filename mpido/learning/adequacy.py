"""Does a candidate explain the data? Probabilities sum to one even when none does.

Four tests compare it with its own predictions, and share a false-alarm rate of 1 %.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import bdtrc, chdtrc

from mpido.arrays import Array

FALSE_ALARMS = {"scatter": 0.003, "bias": 0.003, "process_noise": 0.003, "outliers": 0.001}
TOLERATED_WILD = 0.02  # a share of wild readings that may be the instruments' fault
MAX_SENSORS = 10_000


@dataclass(frozen=True)
class Tally:
    """Running sums over all the readings so far."""

    count: int = 0
    wild: int = 0
    squares: float = 0.0  # of the whitened innovations
    log_noise_factor: float = 0.0
    sensors: dict[str, tuple[int, float]] = field(default_factory=dict)  # the count and sum of each one's

    def plus(self, white: Array, sensors: list[str], wild: int, log_noise_factor: float) -> "Tally":
        """Return the sums with one more cycle's whitened innovations, which these sensors gave."""
        sums = dict(self.sensors)
        for sensor, value in zip(sensors, white.tolist(), strict=True):
            if sensor in sums or len(sums) < MAX_SENSORS:
                count, total = sums.get(sensor, (0, 0.0))
                sums[sensor] = count + 1, total + value
        squares, factor = self.squares + float(white @ white), self.log_noise_factor + log_noise_factor
        return Tally(self.count + len(white), self.wild + wild, squares, factor, sums)

    def p_values(self) -> dict[str, float]:
        """Return how often a true model would do as badly in each test."""
        means = [total**2 / count for count, total in self.sensors.values()]
        return {
            "scatter": float(chdtrc(self.count, self.squares)) if self.count else 1.0,
            "bias": float(chdtrc(len(means), sum(means))) if means else 1.0,
            # Under a true model a Bayes factor exceeds 1 / p with probability p at most (Ville's inequality).
            "process_noise": float(np.exp(-max(self.log_noise_factor, 0))),
            "outliers": float(bdtrc(self.wild - 1, self.count + self.wild, TOLERATED_WILD))
            if self.wild
            else 1.0,
        }


def failed_tests(p_values: dict[str, float]) -> list[str]:
    return [name for name, p in p_values.items() if p < FALSE_ALARMS[name]]
