"""The model distribution: Bayes' rule over the candidates' records, (7) of Lu and Lermusiaux (2021)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mpido.arrays import Array, near
from mpido.assimilation.records import CycleRecord, Failure


def model_probabilities(log_evidence: Array, weights: Array) -> Array:
    """Bayes' rule: P(model | readings) = p(readings | model) P(model), over the sum of that for all models.

    `log_evidence` is log p(readings | model), as (model,) or (model, cycle), and `weights` are P(model) up to
    a factor. A failed candidate, whose evidence is NaN, takes no part.
    """
    logs = (log_evidence.T + np.log(weights)).T
    top = np.nanmax(logs, axis=0, initial=-np.inf)
    with np.errstate(invalid="ignore"):
        shares = np.exp(logs - top)
        return shares / np.nansum(shares, axis=0)


def averaged(probabilities: Array, means: Array, deviations: Array) -> tuple[Array, Array]:
    """Return the mean and standard deviation over the models that have them: equation (5)."""
    weights = np.where(np.isnan(means), 0, np.nan_to_num(probabilities))
    with np.errstate(invalid="ignore"):
        weights = weights / weights.sum(axis=0)
    mean = (weights * np.nan_to_num(means)).sum(axis=0)
    return mean, np.sqrt((weights * np.nan_to_num(deviations**2 + (means - mean) ** 2)).sum(axis=0))


def plain(values: Any, kind: type = float) -> list[Any]:
    """Return a list for strict JSON."""
    return [kind(value) if math.isfinite(value) else None for value in values]


@dataclass(kw_only=True)
class ModelPosterior(ABC):
    """The candidates' records, cycle by cycle, and what Bayes' rule makes of them."""

    records: dict[str, list[CycleRecord]] = field(default_factory=dict)  # in the order of `weights`
    failures: dict[str, Failure] = field(default_factory=dict)
    retired: dict[str, int] = field(default_factory=dict)  # with the cycles that each had finished

    @property
    @abstractmethod
    def weights(self) -> dict[str, float]:
        """Each candidate's prior probability, up to a common factor."""

    @property
    def alive(self) -> list[str]:
        return [name for name in self.records if name not in self.failures and name not in self.retired]

    @property
    def cycles(self) -> int:
        """How many cycles every living candidate has finished."""
        counts = [len(self.records[name]) for name in self.alive]
        return min(counts) if counts else max(map(len, self.records.values()))

    def series(self, value: Callable[[CycleRecord], float]) -> Array:
        """Return (model, cycle), with NaN after a failure."""
        out = np.full((len(self.records), self.cycles), np.nan)
        for row, records in zip(out, self.records.values(), strict=True):
            row[: len(records)] = [value(record) for record in records[: len(row)]]
        return out

    def log_evidence(self) -> Array:
        """Return (model, cycle): the log marginal likelihood of all the readings up to each cycle.

        Each cycle's record has that of its own readings given the earlier ones, so they add.
        """
        return self.series(lambda record: record.log_likelihood).cumsum(axis=1)

    def evidence_noise(self) -> Array:
        """Return (model, cycle): the standard error of `log_evidence` from sampling and fitting."""
        return np.sqrt(self.series(lambda record: record.evidence_noise**2).cumsum(axis=1))

    def probabilities(self) -> Array:
        """Return (model, cycle): P(model | the readings up to each cycle)."""
        return model_probabilities(self.log_evidence(), np.array(list(self.weights.values())))

    @property
    def parameters(self) -> list[str]:
        return sorted({name for own in self.records.values() if own for name in own[0].parameters})

    def parameter(self, name: str) -> tuple[Array, Array]:
        """Return the means and standard deviations (model, cycle), NaN where a model lacks the parameter."""
        missing = (np.nan, np.nan)
        means = self.series(lambda r: r.parameters.get(name, missing)[0])
        if any(name in records[0].circular for records in self.records.values() if records):
            best = np.where(np.isnan(means), -1, np.nan_to_num(self.probabilities())).argmax(axis=0)
            means = near(means, means[best, np.arange(self.cycles)])  # so that they can be averaged
        return means, self.series(lambda r: r.parameters.get(name, missing)[1])

    def learned(self) -> dict[str, tuple[Array, Array]]:
        """Return likewise what the filters have learned of their own settings, by name."""

        def part(name: str, which: int) -> Array:
            return self.series(lambda record: record.learned.get(name, (np.nan, np.nan))[which])

        records = (record for own in self.records.values() for record in own[: self.cycles])
        names = dict.fromkeys(name for record in records for name in record.learned)
        return {name: (part(name, 0), part(name, 1)) for name in names}

    def latest(self, name: str) -> CycleRecord | None:
        return self.records[name][self.cycles - 1] if name in self.alive and self.cycles else None

    def adequate(self, name: str) -> bool | None:
        """Say whether a candidate explains the readings, or return None if it has assimilated none."""
        latest = self.latest(name)
        if latest and not any(record.log_likelihood for record in self.records[name][: self.cycles]):
            return None
        return bool(latest and not latest.failed_tests)
