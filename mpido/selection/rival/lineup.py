"""A schedule's readings as fixed sensors on an even grid of times, which is what a linear model needs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.assimilation.experiment import Experiment
from mpido.assimilation.schedule import Schedule
from mpido.errors import InputError
from mpido.observations.sensors import sensor_numbers
from mpido.selection.rival.settings import FEWEST_TIMES, DataDrivenSettings

FEWEST_READINGS = 4  # in training, for a sensor to join the model
MOST_FITTED, MOST_VALUES = 1000, 20_000_000  # the latest steps of training, and those times the sensors
MOST_STEPS = 10_000_000
JITTER, STRAGGLERS = 0.1, 0.1  # all but this share of the readings must lie within this much of a step
NEWCOMERS = 0.5  # the share of scored readings that may come from sensors outside the model


class Lineup(NamedTuple):
    schedule: Schedule  # without the withheld readings
    sensors: Array  # (reading,)
    steps: Array  # (cycle,) places on the grid, up to the last cycle with readings
    fitted: slice  # the readings that the model is fitted to
    first_scored: int  # a cycle
    modelled: Array  # the sensors with enough of those readings

    @property
    def reading_steps(self) -> Array:
        return np.repeat(self.steps, np.diff(self.schedule.starts)[: len(self.steps)])


def line_up(experiment: Experiment, schedule: Schedule, settings: DataDrivenSettings) -> Lineup:
    """Raises InputError for readings on which a data-driven rival could not compete."""
    try:
        if not (experiment.settings.observations.assimilate and len(schedule.assimilated.readings)):
            raise InputError("a free run has no evidence to compare with it")
        if len(schedule.formula_numbers):
            raise InputError(
                "it has no parameters to learn errors by, so give the readings' errors as numbers"
            )
        return _line_up(schedule.assimilated, settings.training)
    except InputError as error:
        raise InputError(f"{experiment.name}: data_driven: {error}") from None


def _line_up(schedule: Schedule, training: int | None) -> Lineup:
    starts, sensors = schedule.starts, _sensors(schedule)
    counts = np.trim_zeros(np.diff(starts), "b")
    read = np.flatnonzero(counts)
    steps = _steps(schedule.times[read], counts[read], sensors)[(np.cumsum(counts > 0) - 1).clip(0)]
    occupied = np.unique(steps)
    training = training or max(len(occupied) // 2, FEWEST_TIMES)
    if training >= len(occupied):
        raise InputError(
            f"it is fitted to {training} times with readings and scored on later ones, but there are only "
            f"{len(occupied)}"
        )
    first, split = np.searchsorted(steps, [occupied[training - 1] + 1 - MOST_FITTED, occupied[training]])
    fitted, scored = slice(starts[first], starts[split]), slice(starts[split], None)
    modelled = np.flatnonzero(np.bincount(sensors[fitted]) >= FEWEST_READINGS)
    lineup = Lineup(schedule, sensors, steps, fitted, int(split), modelled)

    if (share := 1 - np.isin(sensors[scored], modelled).mean()) > NEWCOMERS:
        raise InputError(
            f"it needs sensors that stay in one place, but {share:.0%} of the later readings are from places "
            f"with fewer than {FEWEST_READINGS} in training"
        )
    codes, kinds = schedule.kinds
    for code in np.setdiff1d(codes, codes[: fitted.stop]):
        raise InputError(
            f"{' of '.join(filter(None, kinds[code][:2]))} is first read after the {training} times of "
            "training: raise data_driven.training"
        )
    known = np.unique(lineup.reading_steps[fitted][np.isin(sensors[fitted], modelled)])
    if len(known) < FEWEST_TIMES:
        raise InputError(
            f"its sensors report only {len(known)} times in training, and {FEWEST_TIMES} are needed"
        )
    if (known[-1] - known[0] + 1) * len(modelled) > MOST_VALUES:
        raise InputError(f"the steps of training times the sensors may be {MOST_VALUES:,} at most")
    return lineup


def _sensors(schedule: Schedule) -> Array:
    """Number the readings by kind, place, and the further columns that their formulas use."""
    places = {name: schedule.columns[name][:] for name in "xy"}
    if cell := schedule.scales.cell:  # a mooring swings, and a cell's average moves with its coverage
        places = {name: values // cell for name, values in places.items()}
    return sensor_numbers(schedule.needs.masked(schedule.readings.table).assign(**places))


def _steps(times: Array, counts: Array, sensors: Array) -> Array:
    """Return each time's place on a grid, whose step is a sensor's usual gap or else a short one."""
    gaps = pd.Series(np.repeat(times, counts)).groupby(sensors).diff().to_numpy()
    gaps = gaps[gaps > 0] if (gaps > 0).any() else np.diff(times) if len(times) > 1 else np.ones(1)
    for step in np.quantile(gaps, [0.5, 0.1], method="lower"):
        steps, misses = np.zeros(len(times)), np.zeros(len(times))
        anchor = times[0]
        for k, time in enumerate(times[1:], 1):  # counted from the last step, so that no drift builds up
            whole = round(ahead := (time - anchor) / step)
            steps[k], misses[k], anchor = steps[k - 1] + whole, abs(ahead - whole), time if whole else anchor
        if counts[misses > JITTER].sum() <= STRAGGLERS * counts.sum() and steps[-1] <= MOST_STEPS:
            return steps.astype(int)
    raise InputError("it needs evenly spaced times, which may have gaps; observations.bin makes them even")
