"""Weighing forecasts by their skill: stacking (Breiman 1996).

The model that explains the readings best need not forecast best, and the errors of several may cancel. Each
forecast is weighed by the earlier ones of its lead whose readings had come in by then.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from mpido.arrays import Array
from mpido.assimilation.records import SCORES
from mpido.selection.posterior import plain

MOST_MODELS = 8  # the likeliest
LEAST_VERIFIED = 5  # forecasts, before which the probabilities serve
WAYS = ("probability", "winner", "stacking")  # of weighing; the first of equals is taken


def best_weights(gram: Array) -> Array:
    """Return the shares of one that minimise the squared error, given the products of the models' errors."""
    variances, axes = np.linalg.eigh(gram / (np.trace(gram) or 1))
    factor = np.sqrt(np.maximum(variances, 1e-12))[:, None] * axes.T
    # Any weight on the sum gives the best shares, times some factor.
    weights = nnls(np.vstack([factor, np.ones(len(gram))]), np.r_[np.zeros(len(gram)), 1])[0]
    return weights / weights.sum()


class Stacking:
    """The products of the models' forecast errors, to which each rank adds its own cycles."""

    def __init__(
        self, table: pd.DataFrame, times: Sequence[float], leads: list[float], shares: Array
    ) -> None:
        """`shares` (model, cycle) are the probabilities. Only models that ran to the end take part."""
        self.leads, self.shares, self.times = leads, np.nan_to_num(shares), np.array(times[: shares.shape[1]])
        ranked = np.argsort(-self.shares[:, -1], kind="stable")
        self.models = ranked[np.isfinite(shares[ranked, -1])][:MOST_MODELS]
        self.grams = np.zeros((len(leads), len(self.times), len(self.models), len(self.models)))
        spreads = table.groupby("variable", observed=True)["value"].std().sort_index()
        spreads[spreads.index.isin(["u", "v"])] = spreads.reindex(["u", "v"]).mean()  # they make one vector
        self.scales = spreads.where(spreads > 0, 1.0).to_numpy()

    def add(self, cycles: range, forecasts: Sequence[Sequence[Array]]) -> None:
        """`forecasts` has each model's by cycle, as `CycleDetails` has them."""
        for cycle, *each in zip(cycles, *(forecasts[model] for model in self.models), strict=True):
            if len({own.shape for own in each}) == 1:  # or one joined later, and was scored on other readings
                leads, variables = each[0][:2].astype(int)
                errors = np.array([own[-len(SCORES)] for own in each]) / self.scales[variables]
                for lead in np.unique(leads):
                    known = errors[:, (leads == lead) & np.isfinite(errors).all(axis=0)]
                    self.grams[lead, cycle] = known @ known.T

    def _stacked(self, lead: int) -> Array:
        """Return the weights (cycle, model) of a lead's forecasts."""
        grams, shares = self.grams[lead], self.shares[self.models].T
        totals, counts = grams.cumsum(axis=0), grams.any(axis=(1, 2)).cumsum()
        verified = np.searchsorted(self.times + (1 - 1e-9) * self.leads[lead], self.times, "right") - 1
        out = shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
        for cycle in np.flatnonzero((verified >= 0) & (counts[verified] >= LEAST_VERIFIED)):
            out[cycle] = best_weights(totals[verified[cycle]])
        return out

    def choose(self) -> tuple[list[str], Array]:
        """Return each lead's way that did best over the record, and its weights (lead, model, cycle)."""
        ways, weights = [], np.tile(self.shares, (len(self.leads), 1, 1))
        shares = self.shares[self.models].T
        usual = shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
        for lead, grams in enumerate(self.grams):
            tried = [usual, np.eye(len(self.models))[[0] * len(usual)], self._stacked(lead)]
            errors = np.array([np.einsum("ci,cij,cj->", own, grams, own) for own in tried])
            ways.append(WAYS[best := int(np.argmax(errors <= errors.min() * (1 + 1e-9)))])
            if best:
                weights[lead] = 0
                weights[lead, self.models] = tried[best].T
        return ways, weights


def weighing_summary(ways: list[str], weights: Array, names: Sequence[str]) -> dict[str, Any]:
    """Return the entries of the forecast's summary. The weights are those after the last cycle."""
    return {"weighed_by": ways, "weights": {name: plain(weights[:, k, -1]) for k, name in enumerate(names)}}


def with_skill_ahead(shares: Array, times: Array, informed: int, forecast: Mapping[str, Any]) -> Array:
    """Return the probabilities (model, cycle), but past the last reading the weights of the nearest lead."""
    out = shares.copy()
    for cycle in range(informed, out.shape[1]) if informed and "weights" in forecast else ():
        lead = np.abs(np.array(forecast["lead"]) - (times[cycle] - times[informed - 1])).argmin()
        if forecast["weighed_by"][lead] != WAYS[0] and len(forecast["weights"]) == len(out):
            out[:, cycle] = [own[lead] for own in forecast["weights"].values()]
    return out
