"""What one candidate reports of one cycle."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array

SCORES = ("innovation", "predicted_std", "pit", "crps")


@dataclass(frozen=True)
class CycleRecord:
    time: float
    log_likelihood: float  # of this cycle's readings, given the earlier ones
    evidence_noise: float  # its standard error from sampling and mixture fitting
    modes: int
    truncation: float  # the share of the posterior's variance that was cut off
    components: int
    noise_level: float
    parameters: dict[str, tuple[float, float]]  # mean and standard deviation
    p_values: dict[str, float]  # of the tests of adequacy, over all readings so far
    failed_tests: list[str]
    outliers: list[int]  # places among all the run's readings
    circular: list[str] = field(default_factory=list)  # the parameters that are angles
    learned: dict[str, tuple[float, float]] = field(default_factory=dict)  # a local filter's own settings
    solver_failures: dict[str, int] = field(default_factory=dict)  # members retried and replaced, so far
    chi_squares: dict[str, tuple[int, float]] = field(default_factory=dict)  # behind `p_values`
    growth: float | None = None  # of the modes in the forecast, where there could be no more of them
    is_rough: bool = False  # the usual forecast diverged, and a sturdier one stood in
    breach: str = ""  # where the mean is a state that its equations do not hold for
    is_fitted: bool = False  # the likelihood rests on the errors' spectra, as fitted so far
    cells_across: float | None = None  # the mean's features, where the model's settings do not tell


class CycleDetails(NamedTuple):
    """What is stored with a record, but not sent to the root."""

    samples: Array  # (parameter, sample)
    scores: Array  # (score, reading), in the order of SCORES
    # For each reading forecast from this cycle: the numbers of its lead and its variable (by the alphabet),
    # the errors of persistence and of the training mean, and the scores.
    forecasts: Array = np.zeros((4 + len(SCORES), 0))


@dataclass(frozen=True)
class Failure:
    time: float  # of the cycle that could not be reached
    reason: str


def moments_of(samples: Mapping[str, Array]) -> dict[str, tuple[float, float]]:
    """Return each parameter's mean and standard deviation."""
    return {name: (float(values.mean()), float(values.std())) for name, values in samples.items()}
