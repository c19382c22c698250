"""Hindcasts, whose misses set the width of later forecasts.

A filter learns its noise from one cycle's innovations. How the errors add up over many cycles rests on the
sizes and memories that the case states, and at a new site those are guesses. So the run forecasts its own
readings as it goes, and scales each later spread by how far those forecasts missed at that depth and lead.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, wrightomega

from mpido.arrays import Array
from mpido.assimilation.analysis import FilterState
from mpido.assimilation.measures import measure
from mpido.assimilation.schedule import Schedule
from mpido.mixture.scores import mean_magnitude
from mpido.models.model import Model

KEY = "hindcasts"  # in `FilterState.learned`
# A row for each reading of each hindcast. `reading` is its row in the schedule; `miss` is in spreads.
COLUMNS = ["start", "lead", "expiry", "reading", "error", "miss"]
OVERLAP = 2  # hindcasts that set out within one horizon; more would share most of their errors
MEMORY = 20  # horizons, whose misses fix a spread to a sixth
LIKE_LEADS = 1.2  # within this factor
DOUBT = np.log(2)  # of the logarithm of the model's own spread, before any hindcast


def horizon_due(schedule: Schedule, cycle: int) -> float:
    """Return how far a hindcast from this cycle goes, or zero if none sets out."""
    before, now = schedule.times[cycle - 1] if cycle else -np.inf, schedule.times[cycle]
    due = [h for h in schedule.horizons if np.diff(np.floor(np.r_[before, now] * OVERLAP / h + 1e-6))[0]]
    return max(due, default=0.0)


def stored_hindcasts(estimate: FilterState) -> pd.DataFrame:
    return pd.DataFrame(estimate.learned.get(KEY, np.zeros((0, len(COLUMNS)))), columns=COLUMNS)


def with_hindcasts(estimate: FilterState, hindcasts: pd.DataFrame) -> FilterState:
    """Keep those that have not expired."""
    kept = hindcasts[COLUMNS][hindcasts["expiry"] > estimate.time].dropna()
    return replace(estimate, learned={**estimate.learned, KEY: kept.to_numpy(float)})


def likeliest_factor(count: Array, mean_square: Array) -> Array:
    """Return the mode of a log-normal factor on the spread, given so many independent Gaussian misses.

    Its logarithm u solves u / DOUBT^2 + count = count * mean_square * exp(-2 u).
    """
    weight = 2 * DOUBT**2 * count
    return np.exp((wrightomega(weight + np.log(np.maximum(weight * mean_square, 1e-300))) - weight) / 2)


def spread_factors(hindcasts: pd.DataFrame, lead: float) -> pd.DataFrame:
    """Return by level the `factor` on the spread at a lead, and the readings' own `error`.

    Forecasts that overlap miss alike, so only one counts for each lead that passes.
    """
    near = hindcasts[hindcasts["lead"].between(lead / LIKE_LEADS, lead * LIKE_LEADS)]
    levels = near.assign(square=near["miss"] ** 2).groupby("level")
    starts = levels["start"]
    count = np.minimum(starts.nunique(), 1 + (starts.max() - starts.min()) / lead)
    factors = likeliest_factor(count.to_numpy(), levels["square"].mean().to_numpy())
    return pd.DataFrame({"factor": factors, "error": levels["error"].min()})


class Calibration:
    """What the hindcasts say whose readings have come in by a cycle."""

    def __init__(self, model: Model, schedule: Schedule, estimate: FilterState, cycle: int) -> None:
        self.model, self.depths = model, model.station_depths
        known = stored_hindcasts(estimate)
        known = known[known["reading"] < schedule.starts[cycle + 1]]
        formulas, levels = self._places(schedule, known["reading"].to_numpy(int))
        self.hindcasts = known.assign(formula=formulas, level=levels)

    def _places(self, schedule: Schedule, rows: Array) -> tuple[Array, Array]:
        """Return what each reading measures, and the level that is nearest to it."""
        (codes, kinds), columns = schedule.kinds, schedule.columns
        formulas = [
            str(measure(schedule.settings, self.model, kind, columns.keys()).formula) for kind in kinds
        ]
        faces = (self.depths[1:] + self.depths[:-1]) / 2
        return np.array(formulas)[codes[rows]], np.searchsorted(faces, columns["depth"][rows])

    def _profiles(self, formula: str, lead: float) -> tuple[Array, Array]:
        """Return the factors and the readings' errors on every level. Below the deepest, nothing is known."""
        found = spread_factors(self.hindcasts[self.hindcasts["formula"] == formula], lead)
        if found.empty:
            return np.ones(len(self.depths)), np.zeros(len(self.depths))
        depths = self.depths[found.index]
        factors = np.interp(self.depths, depths, found["factor"], right=1.0)
        return factors, np.interp(self.depths, depths, found["error"])

    def scores(self, scores: Array, schedule: Schedule, rows: Array, lead: float) -> Array:
        """Return the scores (score, reading) of these readings' forecasts, as Gaussians of the new spread."""
        (formulas, levels), innovations, spreads = self._places(schedule, rows), scores[0], scores[1].copy()
        for formula in np.unique(formulas):
            own = formulas == formula
            spreads[own] *= self._profiles(formula, lead)[0][levels[own]]
        crps = mean_magnitude(innovations, spreads**2) - spreads / np.sqrt(np.pi)
        return np.array([innovations, spreads, ndtr(innovations / spreads), crps])

    def maps(self, maps: dict[str, Array], lead: float) -> dict[str, Array]:
        """Return a forecast's maps with new spreads. No sensor can vouch for one below its own error."""
        out = dict(maps)
        for name in self.model.variables:
            if np.ndim(spread := maps.get(f"{name}_std", 0.0)) == 3:
                factors, errors = self._profiles(name, lead)
                out[f"{name}_std"] = np.maximum(factors * spread, np.minimum(spread, errors))
        return out
