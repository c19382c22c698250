"""A cycle, with the scores of what it does not learn from: withheld readings, and those still to come."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.assimilation.analysis import FilterState
from mpido.assimilation.filter import Assimilator
from mpido.assimilation.hindcasts import MEMORY, Calibration, horizon_due, stored_hindcasts, with_hindcasts
from mpido.assimilation.observation_model import ObservationModel
from mpido.assimilation.records import SCORES, CycleDetails, CycleRecord, moments_of
from mpido.assimilation.schedule import Schedule
from mpido.dynamics.stepping import Checkpointer
from mpido.errors import Diverged
from mpido.models.phases import as_given


class ForecastAside(Checkpointer):
    """A forecast stops when the run must, but is no place to go on from."""

    def __init__(self, checkpointer: Checkpointer) -> None:
        self.checkpointer = checkpointer

    def check_stop(self) -> None:
        self.checkpointer.check_stop()


def scored_cycle(
    assimilator: Assimilator, estimate: FilterState, observations: ObservationModel, cycle: int
) -> tuple[FilterState, CycleRecord, CycleDetails]:
    """As `Assimilator.cycle`. Withheld readings are scored after the analysis of the others."""
    schedule, before = observations.schedule, estimate
    rows = np.arange(*schedule.starts[cycle : cycle + 2])
    if schedule.withheld.any():
        withheld, kept = schedule.withheld[rows], schedule.assimilated
        estimate, record, details = assimilator.cycle(estimate, assimilator.observation_model(kept), cycle)
        scores = np.empty((len(SCORES), len(rows)))
        scores[:, ~withheld] = details.scores
        if withheld.any():
            aside = schedule.only(rows[withheld], np.array([estimate.time]))
            scores[:, withheld] = run_freely(assimilator, estimate, aside)
        outliers = rows[~withheld][np.array(record.outliers, int) - kept.starts[cycle]]
        record, details = replace(record, outliers=outliers.tolist()), details._replace(scores=scores)
    else:
        estimate, record, details = assimilator.cycle(estimate, observations, cycle)
    if _calibrates(assimilator, schedule):
        earlier = stored_hindcasts(before)
        earlier = earlier[~earlier["reading"].isin(record.outliers)]
        new = _hindcast(assimilator, estimate, observations, cycle)
        estimate = with_hindcasts(estimate, pd.concat([earlier, new]))
    if targets := schedule.targets(cycle):
        details = details._replace(forecasts=_forecasts(assimilator, estimate, schedule, cycle, targets))
    if phases := assimilator.model.angles:
        samples = as_given(dict(zip(record.parameters, details.samples, strict=True)), phases)
        record = replace(record, parameters=moments_of(samples), circular=[phase.name for phase in phases])
        details = details._replace(samples=np.array(list(samples.values())))
    return estimate, record, details


def calibrated_maps(
    assimilator: Assimilator, estimate: FilterState, schedule: Schedule, cycle: int, maps: dict[str, Array]
) -> dict[str, Array]:
    """Return a cycle's maps. Past the last reading, hindcasts may set their spreads."""
    if cycle < schedule.informed or not _calibrates(assimilator, schedule):
        return maps
    lead = estimate.time - schedule.times[schedule.informed - 1]
    return Calibration(assimilator.model, schedule, estimate, cycle).maps(maps, lead)


def _calibrates(assimilator: Assimilator, schedule: Schedule) -> bool:
    return bool(schedule.horizons) and assimilator.model.calibrates_forecasts


def _hindcast(
    assimilator: Assimilator, estimate: FilterState, observations: ObservationModel, cycle: int
) -> pd.DataFrame | None:
    """Forecast every reading within the horizon, if a hindcast is due. Withheld ones teach nothing."""
    schedule, start = observations.schedule, estimate.time
    horizon = horizon_due(schedule, cycle)
    end = min(int(np.searchsorted(schedule.times, start + horizon * (1 + 1e-6))), schedule.informed)
    if not horizon or end <= cycle + 1:
        return None
    times, starts = schedule.times[cycle + 1 : end], schedule.starts[cycle + 1 : end + 1]
    rows, leads = np.arange(starts[0], starts[-1]), np.repeat(times - start, np.diff(starts))
    innovations, spreads, *_ = run_freely(assimilator, estimate, schedule.only(rows, times))
    factors = [observations.error_factors(k, estimate.state.parameters[:1])[0] for k in range(cycle + 1, end)]
    table = {"start": start, "lead": leads, "expiry": start + (MEMORY + 1) * horizon, "reading": rows}
    table |= {"error": schedule.columns["error"][rows] * np.hstack(factors), "miss": innovations / spreads}
    return pd.DataFrame(table)[~schedule.withheld[rows]]


def run_freely(assimilator: Assimilator, estimate: FilterState, schedule: Schedule) -> Array:
    """Return the scores (score, reading) of a filter state that goes through a schedule and learns nothing.

    They are NaN from where it blows up.
    """
    observations = assimilator.observation_model(schedule.scored_from(estimate.time))
    scores = np.full((len(SCORES), len(schedule.readings)), np.nan)
    with suppress(Diverged), assimilator.stepper.using(ForecastAside(assimilator.stepper.checkpointer)):
        for cycle in range(len(schedule.times)):
            estimate, _, details = assimilator.cycle(estimate, observations, cycle)
            scores[:, schedule.rows(cycle)] = details.scores
    return scores


def _forecasts(
    assimilator: Assimilator, estimate: FilterState, schedule: Schedule, cycle: int, targets: dict[int, int]
) -> Array:
    """Return a column for each reading that is forecast from here, as `CycleDetails.forecasts` has them."""
    full, baselines = schedule.verifying
    found = {lead: baselines.against(full.rows(cycle), full.rows(target)) for lead, target in targets.items()}
    wanted, misses = (np.concatenate(parts, axis=-1) for parts in zip(*found.values(), strict=True))
    rows, places = np.unique(wanted, return_inverse=True)
    times = full.times[cycle + 1 : max(targets.values()) + 1]
    scores = run_freely(assimilator, estimate, full.only(rows, times))[:, places]
    leads = np.repeat(list(found), [len(own) for own, _ in found.values()])
    if _calibrates(assimilator, schedule):
        calibration = Calibration(assimilator.model, schedule, estimate, cycle)
        for number in found:
            own, lead = leads == number, schedule.settings.forecast.leads[number]
            scores[:, own] = calibration.scores(scores[:, own], full, wanted[own], lead)
    codes, kinds = full.kinds
    names = sorted({kind[0] for kind in schedule.kinds[1]})
    variables = np.array([names.index(kind[0]) for kind in kinds], int)[codes[wanted]]
    return np.vstack([leads, variables, misses, scores])
