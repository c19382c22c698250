"""The model distribution: Bayes' rule over the candidates' records, (7) of Lu and Lermusiaux (2021)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mpido.arrays import Array, near
from mpido.assimilation.records import CycleRecord, Failure
from mpido.selection.certainty import GapErrors, Misfit, block_ends, cells_of, gap_errors, widening
from mpido.selection.traits import Traits

NEGLIGIBLE = 0.001  # a probability
MATTERS = 2.0  # a variance of a gap that shortens it by a quarter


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


def with_failures(shares: Callable[[int], Array], failures: Mapping[int, int]) -> tuple[Array, Array]:
    """Return what each model keeps for having failed, and after how many cycles. A failure is no evidence.

    `shares` gives the probabilities among those running after so many cycles, and `failures` the cycles that
    each failed model finished, by its number.
    """
    kept = np.zeros(len(shares(0)))
    since = np.full(len(kept), np.inf)
    for cycles in sorted(set(failures.values())):
        models = [model for model, done in failures.items() if done == cycles]
        kept[models], since[models] = (1 - kept.sum()) * np.nan_to_num(shares(cycles))[models], cycles
    return kept, since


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

    def traits(self, name: str) -> Traits:
        return Traits()

    def kin(self, name: str) -> list[str]:
        """Return the members of a model's family, or the model alone."""
        return [name]

    @property
    def informed(self) -> int:
        """The number of cycles up to the last that has readings."""
        return self.cycles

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

    def cells_across(self) -> Array:
        """Return (model, cycle): the cells across its features, or infinity where no grid is to blame."""
        out = np.full((len(self.records), self.cycles), np.inf)
        for row, name in zip(out, self.records, strict=True):
            row[: len(self.records[name])] = self._cells_across(name, self.cycles)
        return out

    def grid_error(self, name: str, record: CycleRecord) -> float:
        """Return one over the square of a cycle's cells across, as which the error of its grid grows."""
        return (record.cells_across or self.traits(name).cells_across or np.inf) ** -2

    def _cells_across(self, name: str, cycles: int) -> Array:
        records = self.records[name][:cycles]
        if not (records and records[0].cells_across):
            return np.full(len(records), self.traits(name).cells_across or np.inf)
        errors = [self.grid_error(name, record) for record in records]
        return cells_of(np.cumsum(errors), np.arange(1, len(errors) + 1))

    def gap_errors(self) -> GapErrors:
        """Return how far each model is behind the leader after each cycle, and how unsure that is."""
        evidence, records = self.log_evidence(), list(self.records.values())
        leaders = np.nan_to_num(evidence, nan=-np.inf).argmax(axis=0)
        misfit = Misfit.of([records[leader][cycle] for cycle, leader in enumerate(leaders)])
        ends = block_ends(np.minimum(np.arange(1, self.cycles + 1), self.informed))
        totals = np.c_[np.zeros(len(records)), evidence]
        at_ends = [totals[:, end] for end in ends[:-1]] + [evidence]
        return gap_errors(at_ends, ends, self.evidence_noise(), self.cells_across(), leaders, misfit)

    def nominal_probabilities(self) -> Array:
        """Return (model, cycle): Bayes' rule on the log evidences up to each cycle, as if they were exact."""
        return model_probabilities(self.log_evidence(), np.array(list(self.weights.values())))

    def shares(self) -> Array:
        """Return (model, cycle): the probabilities given that it is one of those running, for averages."""
        return model_probabilities(self.gap_errors().log_evidence, np.array(list(self.weights.values())))

    def probabilities(self) -> Array:
        """Return (model, cycle): the chance that a model, solved exactly, is the nearest to the truth."""
        shares, weights = self.shares(), np.array(list(self.weights.values()))
        failures = {
            k: len(own) for k, (name, own) in enumerate(self.records.items()) if name in self.failures
        }
        since_start = np.c_[weights / weights.sum(), shares]
        kept, since = with_failures(lambda cycles: since_start[:, min(cycles, self.cycles)], failures)
        has_failed = np.arange(self.cycles) >= since[:, None]
        return np.where(has_failed, kept[:, None], shares * (1 - kept @ has_failed))

    @property
    def parameters(self) -> list[str]:
        return sorted({name for own in self.records.values() if own for name in own[0].parameters})

    def parameter(self, name: str) -> tuple[Array, Array]:
        """Return the means and standard deviations (model, cycle), NaN where a model lacks the parameter.

        The deviations allow for each model's misfit, and for its grid.
        """
        means = self.series(lambda record: record.parameters.get(name, (np.nan,))[0])
        if turn := self.turn(name):
            best = np.where(np.isnan(means), -1, np.nan_to_num(self.shares())).argmax(axis=0)
            means = near(means, means[best, np.arange(self.cycles)], turn)  # so that they can be averaged
        deviations = self.nominal_deviations(name)
        for row, model in zip(deviations, self.records, strict=True):
            cycles = range(min(len(self.records[model]), self.cycles))
            row[: len(cycles)] *= self.widenings(model, cycles).get(name, 1.0)
        return means, deviations

    def nominal_deviations(self, name: str) -> Array:
        """Return (model, cycle): a parameter's standard deviations, were each model true."""
        return self.series(lambda record: record.parameters.get(name, (np.nan, np.nan))[1])

    def widenings(self, model: str, cycles: range) -> dict[str, Array]:
        """Return by cycle the factors on the standard deviation of each of a model's parameters."""
        if not (records := self.records[model][cycles.start : cycles.stop]):
            return {}
        traits, names = self.traits(model), list(records[0].parameters)
        moments = np.reshape([list(record.parameters.values()) for record in records], (len(records), -1, 2))
        cells = self._cells_across(model, cycles.stop)[cycles.start :]
        wanted, (means, deviations) = widening(Misfit.of(records), cells), moments.T
        return {
            name: traits.widening(name, means[k], deviations[k], wanted, cells)
            for k, name in enumerate(names)
        }

    def widened(self, model: str, cycles: range, samples: Array) -> Array:
        """Return a model's samples (cycle, parameter, sample), spread as its standard deviations are."""
        out, traits = samples.copy(), self.traits(model)
        for k, (name, factors) in enumerate(self.widenings(model, cycles).items()):
            out[:, k] = traits.widened(name, samples[:, k], factors)
        return out

    def turn(self, name: str) -> float | None:
        """Return the length of a whole turn, if the parameter is an angle."""
        holders = (model for model, own in self.records.items() if own and name in own[0].circular)
        return next((self.traits(model).turns.get(name, 360.0) for model in holders), None)

    def bounds_met(self, model: str) -> dict[str, float]:
        """Return the bounds against which a living model's parameters have piled up."""
        moments = latest.parameters if (latest := self.latest(model)) else {}
        met = {name: self.traits(model).bound_met(name, *own) for name, own in moments.items()}
        return {name: bound for name, bound in met.items() if bound is not None}

    def learned(self) -> dict[str, tuple[Array, Array]]:
        """Return likewise what the filters have learned of their own settings, by name."""

        def part(name: str, which: int) -> Array:
            return self.series(lambda record: record.learned.get(name, (np.nan, np.nan))[which])

        records = (record for own in self.records.values() for record in own[: self.cycles])
        names = dict.fromkeys(name for record in records for name in record.learned)
        return {name: (part(name, 0), part(name, 1)) for name in names}

    def limit(self) -> str | None:
        """Name what most limits the leader's probability: failure, noise, grid, misfit or else readings.

        A family's members count as one, unless they have no other rival.
        """
        if not (self.cycles and self.alive) or len(self.records) - len(self.retired) < 2:
            return None
        errors, stated = self.gap_errors(), np.nan_to_num(self.probabilities()[:, -1])
        logs = errors.log_evidence[:, -1] + np.log(list(self.weights.values()))
        kept = stated[[name in self.failures for name in self.records]].sum()
        if len(self.alive) < 2:
            return "failure" if kept > NEGLIGIBLE else None
        names, order = list(self.records), np.argsort(-np.nan_to_num(logs, nan=-np.inf), kind="stable")
        is_kin = np.isin(names, self.kin(names[first := order[0]])) & np.isfinite(logs)
        second = next((k for k in order if np.isfinite(logs[k]) and not is_kin[k]), order[1])
        if kept > max(1 - kept - stated[is_kin].sum(), NEGLIGIBLE):
            return "failure"
        behind = first if errors.gaps[first, -1] > errors.gaps[second, -1] else second
        sizes = {source: getattr(errors, source)[behind, -1] for source in ("noise", "grid", "misfit")}
        sizes["readings"] = MATTERS
        return max(sizes, key=sizes.__getitem__)

    def has_lost_track(self, name: str) -> bool:
        """Say whether a living candidate's misfit comes from a filter with too few modes."""
        growths = [r.growth for r in self.records[name][: self.cycles] if r.growth is not None]
        is_short = self.adequate(name) is False and name in self.alive and len(growths) > self.cycles / 2
        return is_short and float(np.mean(growths)) > 0

    def latest(self, name: str) -> CycleRecord | None:
        return self.records[name][self.cycles - 1] if name in self.alive and self.cycles else None

    def adequate(self, name: str) -> bool | None:
        """Say whether a candidate explains the readings, or return None if it has assimilated none."""
        latest = self.latest(name)
        if latest and not any(record.log_likelihood for record in self.records[name][: self.cycles]):
            return None
        return bool(latest and not latest.failed_tests)
