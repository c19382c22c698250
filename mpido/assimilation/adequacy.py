"""Does a candidate explain the data? Probabilities sum to one even when none does.

Five tests compare it with its own predictions, and share a false-alarm rate of 1 %.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import bdtrc, chdtrc

from mpido.arrays import Array
from mpido.kernels.compiling import cache_for, kernel
from mpido.parallel.communicator import SOLO, Communicator
from mpido.parallel.portion import Portion

FALSE_ALARMS = {"scatter": 0.002, "bias": 0.002, "pattern": 0.003, "process_noise": 0.002, "outliers": 0.001}
TOLERATED_OUTLIERS = 0.02  # a share of outliers that may be the instruments' fault
MAX_SENSORS = 10_000
MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses nothing
# Each sensor's sums, e being its whitened innovation. a is its forecast less the mean of the earlier ones,
# and b its forecast less the last one. A wrong amplitude makes e follow a, and a wrong timing b.
SUMS = ("readings", "e", "forecasts", "last", "aa", "ab", "bb", "ae", "be")


@partial(kernel, cache=cache_for([Path(__file__)]))
def _add_readings(rows: Array, white: Array, forecasts: Array, sums: Array) -> None:
    """Add each to its row of sums, in turn, since a sensor may report twice in a cycle."""
    for reading in range(len(rows)):
        own, e, forecast = sums[rows[reading]], white[reading], forecasts[reading]
        a, b = (forecast - own[2] / own[0], forecast - own[3]) if own[0] else (0.0, 0.0)
        own[3] = 0.0
        for k, term in enumerate((1.0, e, forecast, forecast, a * a, a * b, b * b, a * e, b * e)):
            own[k] += term


def _find(known: Array, sensors: Array, ranks: Communicator) -> tuple[Array, Array]:
    """Return where sensors belong among some sorted ones, and whether they are there."""
    portion = Portion.of(ranks, len(sensors))
    rows = portion.whole(np.searchsorted(known, sensors[portion.items]))
    return rows, known.take(rows, mode="clip") == sensors if len(known) else np.zeros(len(rows), bool)


def sensor_keys(variables: Sequence[str], codes: Array, coordinates: Iterable[Array]) -> Array:
    """Return a number for each reading, from its variable (by a code) and nine digits of its coordinates."""
    keys = np.array([zlib.crc32(name.encode()) for name in variables], np.uint64)[codes]
    for values in coordinates:
        values = np.where(np.isfinite(values), values, 1e100)
        unit = 10.0 ** (8 - np.floor(np.log10(np.maximum(np.abs(values), 1e-100))))
        keys = (keys ^ (np.rint(values * unit) / unit + 0.0).view(np.uint64)) * MIXER
        keys ^= keys >> 32
        keys *= MIXER
    return keys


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
    sensors: Array = field(default_factory=lambda: np.zeros(0, np.uint64))  # their `sensor_keys`, in order
    by_sensor: Array = field(default_factory=lambda: np.zeros((0, len(SUMS))))

    def plus(
        self,
        white: Array,
        forecasts: Array,
        sensors: Array,
        outliers: int,
        log_noise_factor: float,
        ranks: Communicator = SOLO,
    ) -> "InnovationSums":
        """Return the sums with one more cycle's whitened innovations and forecasts, from these sensors."""
        known, sums, (rows, is_known) = (
            self.sensors,
            self.by_sensor.copy(),
            _find(self.sensors, sensors, ranks),
        )
        if len(known) < MAX_SENSORS and not is_known.all():
            new, first = np.unique(sensors[~is_known], return_index=True)
            new = np.sort(new[np.argsort(first)[: MAX_SENSORS - len(known)]])
            places = np.searchsorted(known, new)
            known, sums = np.insert(known, places, new), np.insert(sums, places, 0, axis=0)
            rows, is_known = _find(known, sensors, ranks)
        _add_readings(rows[is_known], white[is_known], forecasts[is_known], sums)
        squares, factor = self.squares + float(white @ white), self.log_noise_factor + log_noise_factor
        return InnovationSums(self.count + len(white), self.outliers + outliers, squares, factor, known, sums)

    def chi_squares(self) -> dict[str, tuple[int, float]]:
        """Return the tests' degrees of freedom and sums of squares, or twice the log of a Bayes factor."""
        sums = self.by_sensor.T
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
