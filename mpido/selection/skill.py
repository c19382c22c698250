"""How well the models predicted what they had not seen: later readings, and withheld ones."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.selection.posterior import averaged, plain

INTERVAL = 0.9
BASELINES = ("persistence", "damped_persistence", "training_mean")
BINS, BATCHES = (
    256,
    6,
)  # of the forecasts' starts. The batches are long, so that their errors are independent.


def with_average(probabilities: Array, scores: Array) -> Array:
    """Return (model + 1, sum, reading) from scores (model, score, reading). The last is the models' average.

    `probabilities` are (model, reading).
    The sums are the count, the squared error, the predicted variance, and the count inside the interval.
    """
    errors, spreads, below = scores[:, 0], scores[:, 1], scores[:, 2]
    error, spread = averaged(probabilities, errors, spreads)
    pit = averaged(probabilities, below, below)[0]
    errors, spreads, below = np.vstack([errors, error]), np.vstack([spreads, spread]), np.vstack([below, pit])
    sums = [np.isfinite(errors), errors**2, spreads**2, np.abs(below - 0.5) <= INTERVAL / 2]
    return np.nan_to_num(np.stack(sums, axis=1))


def figures(sums: Array) -> dict[str, Array]:
    """Return the figures from sums (..., sum, variable)."""
    with np.errstate(invalid="ignore"):
        _, squares, variances, inside = np.moveaxis(sums / sums[..., :1, :], -2, 0)  # per reading
    return {"rmse": np.sqrt(squares), "spread": np.sqrt(variances), "coverage": inside}


def baseline_errors(sums: Array) -> Array:
    """Return (baseline, ...) from the count, and the products of persistence's errors p and the mean's m.

    Those are (count, p p, p m, m m). The damping is the best for these very readings, which flatters it.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        pp, pm, mm = sums[1:] / sums[0]
        kept = np.clip(np.nan_to_num((mm - pm) / (pp - 2 * pm + mm)), 0, 1)
    return np.sqrt([pp, np.maximum(kept**2 * pp + 2 * kept * (1 - kept) * pm + (1 - kept) ** 2 * mm, 0), mm])


def standard_error(binned: Array) -> float:
    """Return that of an error's size, from the counts and squares (2, variable, bin) of its components."""
    binned = binned[:, :, binned[0].any(axis=0)]
    if (batches := min(BATCHES, binned.shape[2])) < 2 or not binned[1].any():
        return np.nan
    counts, squares = np.add.reduceat(binned, np.arange(batches) * binned.shape[2] // batches, axis=2)
    totals = np.maximum(counts.sum(axis=1, keepdims=True), 1)
    means = squares.sum(axis=1, keepdims=True) / totals
    departures = ((squares - counts * means) / totals).sum(axis=0)
    return float(np.sqrt(departures @ departures * batches / (batches - 1) / means.sum()) / 2)


class Skill:
    """Sums over the readings, to which each rank adds its own cycles."""

    def __init__(self, table: pd.DataFrame, starts: Sequence[int], models: int, leads: list[float]) -> None:
        self.leads, self.starts = leads, starts
        self.codes, names = pd.factorize(table["variable"], sort=True)
        self.variables = list(names)
        self.is_withheld = np.asarray(table.get("withheld", np.zeros(len(table)))) > 0
        self.forecasts = np.zeros((len(leads), models + 1, 4, len(names)))
        self.baselines = np.zeros((len(leads), 4, len(names)))  # as `baseline_errors` takes them
        self.binned = np.zeros((len(leads), 2, len(names), BINS))  # as `standard_error` does
        self.withheld = np.zeros((models + 1, 4, len(names)))
        self.sums = (
            self.forecasts,
            self.baselines,
            self.binned,
            self.withheld,
        )  # all that the ranks must add up

    def _by_variable(self, values: Array, codes: Array) -> Array:
        return values @ np.equal.outer(codes, np.arange(len(self.variables))).astype(float)

    def add_withheld(self, cycles: range, probabilities: Array, scores: Array) -> None:
        """`probabilities` are (model, cycle), and `scores` (model, score, reading), of these cycles."""
        starts = self.starts[cycles.start : cycles.stop + 1]
        rows = slice(starts[0], starts[-1])
        if (chosen := self.is_withheld[rows]).any():
            weights = np.repeat(probabilities, np.diff(starts), axis=1)
            sums = with_average(weights[:, chosen], scores[:, :, chosen])
            self.withheld += self._by_variable(sums, self.codes[rows][chosen])

    def add_forecasts(
        self, cycles: range, probabilities: Array, forecasts: Sequence[Sequence[Array]]
    ) -> None:
        """Add each model's forecasts from some cycles, weighed by the probabilities (model, cycle) then.

        A model that has failed, or that joined later and was scored on other readings, takes no part.
        """
        by_cycle = []
        for each in zip_longest(*forecasts):
            made = next(one for one in each if one is not None)
            alike = [one if np.shape(one) == made.shape else np.nan * made for one in each]
            by_cycle.append(np.array([made, *alike]))
        first, *others = np.concatenate(by_cycle, axis=2)
        scores = np.array(others)[:, 4:]
        weights = np.repeat(probabilities, [own.shape[2] for own in by_cycle], axis=1)
        bins = np.array(cycles[: len(by_cycle)]) * BINS // len(self.starts)
        bins = np.repeat(bins, [own.shape[2] for own in by_cycle])
        for lead in np.unique(first[0]).astype(int):
            chosen = first[0] == lead
            codes, misses = first[1, chosen], first[2:4, chosen]
            sums = with_average(weights[:, chosen], scores[:, :, chosen])
            self.forecasts[lead] += self._by_variable(sums, codes)
            np.add.at(self.binned[lead].T, (bins[chosen], codes.astype(int)), sums[-1, :2].T)
            products = [np.isfinite(misses[0]), *(misses[[0, 0, 1]] * misses[[0, 1, 1]])]
            self.baselines[lead] += self._by_variable(np.nan_to_num(products), codes)

    def forecast_figures(self) -> dict[str, Array]:
        """Return (lead, model + 1, variable) for the models' figures, and (lead, variable) for the others."""
        baselines = dict(zip(BASELINES, baseline_errors(self.baselines.swapaxes(0, 1)), strict=True))
        return {**figures(self.forecasts), **baselines, "count": self.forecasts[:, -1, 0]}

    def summary(self, models: Sequence[str], in_seconds: bool) -> dict[str, Any]:
        """Return the entries of summary.json. A current's error is that of the vector."""
        out: dict[str, Any] = {}
        if self.withheld.any():
            found = {"count": self.withheld[:, 0], **figures(self.withheld)}
            out["withheld"] = {
                name: dict(zip(found, plain([values[-1, k] for values in found.values()]), strict=True))
                for k, name in enumerate(self.variables)
                if found["count"][-1, k]
            }
        if self.forecasts.any():
            out["forecast"] = self._forecast_summary(models, in_seconds)
        return out

    def _forecast_summary(self, models: Sequence[str], in_seconds: bool) -> dict[str, Any]:
        found = self.forecast_figures()
        counts = dict(zip(self.variables, found["count"].sum(axis=0), strict=True))
        names = ["u", "v"] if counts.get("u") and counts.get("v") else [max(counts, key=counts.__getitem__)]
        chosen = [self.variables.index(name) for name in names]
        lengths = ("rmse", "spread", *BASELINES)
        joint = {key: np.linalg.norm(found[key][..., chosen], axis=-1) for key in lengths}
        joint["coverage"] = found["coverage"][..., chosen].mean(axis=-1)

        def of_model(k: int) -> dict[str, list]:
            return {key: plain(joint[key][:, k]) for key in ("rmse", "spread", "coverage")}

        return {
            "lead": self.leads,
            "lead_hours": [lead / 3600 if in_seconds else None for lead in self.leads],
            "variables": names,
            "count": plain(found["count"][:, chosen].sum(axis=1), int),
            **of_model(-1),
            "rmse_error": plain([standard_error(own[:, chosen]) for own in self.binned]),
            **{key: plain(joint[key]) for key in BASELINES},
            "models": {name: of_model(k) for k, name in enumerate(models)},
        }
