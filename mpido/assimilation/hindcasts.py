"""Hindcasts, whose misses set the width of later forecasts.

A filter learns its noise from one cycle's innovations. How the errors add up over many cycles rests on the
sizes and memories that the case states, and at a new site those are guesses. So the run forecasts its own
readings as it goes, and scales each later spread by how far those forecasts missed at that depth and lead.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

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
LOG_FACTORS = np.linspace(-7, 7, 141)  # finer than the misses of so many horizons can tell
FACTORS = np.exp(LOG_FACTORS)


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


def factor_weights(count: Array, mean_square: Array) -> Array:
    """Return the posterior (place, factor) of a log-normal factor on the spread, after independent misses."""
    log_likelihood = -count[:, None] * (LOG_FACTORS + mean_square[:, None] / FACTORS**2 / 2)
    return softmax(log_likelihood - (LOG_FACTORS / DOUBT) ** 2 / 2, axis=1)


def scaled_scores(innovations: Array, spreads: Array, weights: Array) -> Array:
    """Return the scores (score, reading) of Gaussians whose spreads are in doubt by these factors."""
    innovation, scaled = innovations[:, None], spreads[:, None] * FACTORS
    apart = spreads * np.vecdot(weights @ np.hypot.outer(FACTORS, FACTORS), weights) / np.sqrt(2 * np.pi)
    crps = np.vecdot(weights, mean_magnitude(innovation, scaled**2)) - apart
    pit = np.vecdot(weights, ndtr(innovation / scaled))
    return np.array([innovations, np.sqrt(np.vecdot(weights, scaled**2)), pit, crps])


def misses_by_level(hindcasts: pd.DataFrame, lead: float) -> pd.DataFrame:
    """Return by level the `count` and the mean `square` of the misses at a lead, and the readings' `error`.

    Forecasts that overlap miss alike, so only one counts for each lead that passes.
    """
    near = hindcasts[hindcasts["lead"].between(lead / LIKE_LEADS, lead * LIKE_LEADS)]
    levels = near.assign(square=near["miss"].clip(-FACTORS[-1], FACTORS[-1]) ** 2).groupby("level")
    starts = levels["start"]
    count = np.minimum(starts.nunique(), 1 + (starts.max() - starts.min()) / lead)
    return pd.DataFrame({"count": count, "square": levels["square"].mean(), "error": levels["error"].min()})


def between_sensors(misses: pd.DataFrame, depths: Array) -> tuple[Array, Array]:
    """Return each level's weights of the factors, and its readings' error. The prior holds below them all."""
    prior = factor_weights(np.zeros(1), np.zeros(1))
    if misses.empty:
        return prior.repeat(len(depths), axis=0), np.zeros(len(depths))
    sensors, found = depths[misses.index], factor_weights(*misses[["count", "square"]].to_numpy(float).T)
    weights = [
        np.interp(depths, sensors, own, right=unknown) for own, unknown in zip(found.T, *prior, strict=True)
    ]
    return np.transpose(weights), np.interp(depths, sensors, misses["error"])


class Calibration:
    """What the hindcasts say whose readings have come in by a cycle."""

    def __init__(self, model: Model, schedule: Schedule, estimate: FilterState, cycle: int) -> None:
        self.model, self.depths = model, model.station_depths
        self.measured = set(self._formulas(schedule))
        known = stored_hindcasts(estimate)
        known = known[known["reading"] < schedule.starts[cycle + 1]]
        formulas, levels = self._places(schedule, known["reading"].to_numpy(int))
        self.hindcasts = known.assign(formula=formulas, level=levels)

    def _formulas(self, schedule: Schedule) -> Array:
        """Return what each kind of reading measures."""
        columns = schedule.columns.keys()
        measures = (measure(schedule.settings, self.model, kind, columns) for kind in schedule.kinds[1])
        return np.array([str(own.formula) for own in measures])

    def _places(self, schedule: Schedule, rows: Array) -> tuple[Array, Array]:
        """Return what each reading measures, and the level that is nearest to it."""
        faces = (self.depths[1:] + self.depths[:-1]) / 2
        levels = np.searchsorted(faces, schedule.columns["depth"][rows])
        return self._formulas(schedule)[schedule.kinds[0][rows]], levels

    def _profiles(self, formula: str, lead: float) -> tuple[Array, Array]:
        """Return the factors' weights and the readings' errors on every level."""
        misses = misses_by_level(self.hindcasts[self.hindcasts["formula"] == formula], lead)
        return between_sensors(misses, self.depths)

    def scores(self, scores: Array, schedule: Schedule, rows: Array, lead: float) -> Array:
        """Return the scores (score, reading) of these readings' forecasts, with their new spreads."""
        (formulas, levels), weights = self._places(schedule, rows), np.zeros((len(rows), len(FACTORS)))
        for formula in np.unique(formulas):
            weights[formulas == formula] = self._profiles(formula, lead)[0][levels[formulas == formula]]
        return scaled_scores(scores[0], scores[1], weights)

    def maps(self, maps: dict[str, Array], lead: float) -> dict[str, Array]:
        """Return a forecast's maps with new spreads. No sensor can vouch for one below its own error."""
        out = dict(maps)
        for name in self.measured.intersection(self.model.variables):
            if np.ndim(spread := maps.get(f"{name}_std", 0.0)) == 3:
                weights, errors = self._profiles(name, lead)
                factors = np.sqrt(weights @ FACTORS**2)
                out[f"{name}_std"] = np.maximum(factors * spread, np.minimum(spread, errors))
        return out
