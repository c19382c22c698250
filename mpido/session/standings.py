"""What the root makes of the groups' outcomes: the model distribution, costs, and who retires."""

from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.records import Failure
from mpido.selection.certainty import Misfit, block_ends, cells_of, gap_errors
from mpido.selection.posterior import model_probabilities, with_failures
from mpido.session.worker import Outcome
from mpido.storage.summary import RunPosterior

SURPRISE = 4.0  # the most by which a measured cost may overrule its estimate


class Standings:
    """Keeps the model posterior up to date, at a cost a cycle that does not grow with its length."""

    def __init__(self, posterior: RunPosterior, estimates: Mapping[str, float]) -> None:
        self.posterior, self.estimates = posterior, estimates
        self.done = {name: 0 for name in posterior.alive if name in estimates}  # cycles, of those running
        self.measured: dict[str, float] = {}
        self.totals = {name: [(0.0, 0.0, 0.0)] for name in posterior.weights}

    def enter(self, outcomes: Iterable[Outcome]) -> None:
        """Add a round's records and failures to the model posterior."""
        in_order = sorted(outcomes, key=lambda outcome: (outcome.cycles, isinstance(outcome.result, Failure)))
        times: dict[str, list[float]] = {}
        for name, cycles, result, seconds in in_order:
            records, self.done[name] = self.posterior.records[name], cycles
            if isinstance(result, Failure):
                self.posterior.failures[name] = result
                del records[cycles:], self.done[name]
            elif result is not None:  # it replaces any record from before a restart
                records[cycles - 1 : cycles] = [result]
                times.setdefault(name, []).append(seconds)
                del self.totals[name][cycles:]
        self.measured |= {name: float(np.median(own)) for name, own in times.items()}

    def costs(self) -> dict[str, float]:
        """Return each candidate's seconds a cycle. One round can mislead, so it is bounded."""
        ratios = [seconds / self.estimates[name] for name, seconds in self.measured.items()]
        usual = float(np.median(ratios or 1))
        expected = {name: usual * cost for name, cost in self.estimates.items()}
        return {
            name: min(max(self.measured.get(name, cost), cost / SURPRISE), cost * SURPRISE)
            for name, cost in expected.items()
        }

    def _totals(self, name: str, cycles: int) -> list[tuple[float, float, float]]:
        """Return the sums of log evidence, its variance and the grid's error over 0 to so many cycles."""
        totals = self.totals[name]
        for record in self.posterior.records[name][len(totals) - 1 : cycles]:
            (evidence, variance, grid), error = totals[-1], self.posterior.grid_error(name, record)
            totals.append(
                (evidence + record.log_likelihood, variance + record.evidence_noise**2, grid + error)
            )
        return totals

    def scores(self, cycles: int) -> dict[str, float]:
        """Return the log probabilities up to a constant, or NaN for those that have not got there.

        They are those of `ModelPosterior.shares`, for one cycle.
        """
        posterior, names = self.posterior, list(self.totals)
        ends = block_ends(np.array([min(cycles, posterior.informed)]))
        found = np.full((len(names), len(ends), 3), np.nan)
        for row, name in zip(found, names, strict=True):
            if cycles < len(totals := self._totals(name, cycles)):
                row[:] = [totals[end] for end in (*ends[:-1, 0], cycles)]
        evidence, logs = found[:, :, 0].T[:, :, None], found[:, -1, 0]
        if cycles and np.isfinite(logs).any():
            leader = np.nanargmax(logs, keepdims=True)
            misfit = Misfit.of([posterior.records[names[leader[0]]][cycles - 1]])
            noise, cells = np.sqrt(found[:, -1:, 1]), cells_of(found[:, -1:, 2], cycles)
            errors = gap_errors(list(evidence), ends, noise, cells, leader, misfit)
            logs = errors.log_evidence[:, 0]
        return dict(zip(names, (logs + np.log(list(posterior.weights.values()))).tolist(), strict=True))

    def probabilities(self, cycles: int) -> dict[str, float]:
        """Return the running candidates' probabilities after so many cycles, and NaN for the others."""

        def shares(cycles: int) -> Array:
            return model_probabilities(
                np.array(list(self.scores(cycles).values())), np.ones(len(self.totals))
            )

        records, failures = self.posterior.records, self.posterior.failures
        failed = {k: len(records[name]) for k, name in enumerate(self.totals) if name in failures}
        found = shares(cycles)
        if failed:
            kept = with_failures(shares, {k: done for k, done in failed.items() if done < cycles})[0]
            found *= 1 - kept.sum()
            found[list(failed)] = np.nan
        return dict(zip(self.totals, found.tolist(), strict=True))

    def is_far_behind(self, name: str, scores: Mapping[str, float], margin: float) -> bool:
        """A family's member counts only against the others, so that the family's posterior stays whole."""
        families, failures = self.posterior.manifest.families.values(), self.posterior.failures
        rivals = next((family.members for family in families if name in family.members), self.totals)
        return any(scores[other] > scores[name] + margin for other in rivals if other not in failures)

    def reconsider(self, cycles: int, margin: float) -> None:
        """Retire those far behind an adequate leader, and bring all back if no running one is adequate.

        It acts only where every running candidate's records end, so a restart makes the same decisions.
        """
        posterior, records = self.posterior, self.posterior.records
        if any(len(records[name]) != cycles or done != cycles for name, done in self.done.items()):
            return
        adequate = [name for name in self.done if not records[name][-1].failed_tests]
        scores = cache(self.scores)
        for name, when in list(posterior.retired.items()):
            if when <= cycles and not (adequate and self.is_far_behind(name, scores(when), margin)):
                del posterior.retired[name]
                self.done[name] = 0
        if not adequate or min(self.done.values()) < cycles or cycles == len(posterior.manifest.times):
            return
        if max(self.done, key=scores(cycles).__getitem__) in adequate:
            for name in [name for name in self.done if self.is_far_behind(name, scores(cycles), margin)]:
                posterior.retired[name] = self.done.pop(name)
