"""A cycle, with the scores of what it does not learn from: withheld readings, and those still to come."""

import copy
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mpido.arrays import Array
from mpido.case.phases import as_given
from mpido.case.timetable import Timetable
from mpido.dynamics.stepping import Keeper, Stepper
from mpido.errors import Diverged
from mpido.learning.learner import Belief, Learner
from mpido.learning.observer import Observer
from mpido.storage.records import SCORES, Details, Record


class Aside(Keeper):
    """A forecast stops when the run must, but is no place to go on from."""

    def __init__(self, keeper: Keeper) -> None:
        self.keeper = keeper

    def pulse(self) -> None:
        self.keeper.pulse()


def scored_cycle(
    learner: Learner, belief: Belief, observer: Observer, cycle: int
) -> tuple[Belief, Record, Details]:
    """As `Learner.cycle`. Withheld readings are scored after the analysis of the others."""
    timetable = observer.timetable
    rows = np.arange(*timetable.starts[cycle : cycle + 2])
    if timetable.withheld.any():
        withheld, kept = timetable.withheld[rows], timetable.assimilated
        belief, record, details = learner.cycle(belief, _observer(learner, kept), cycle)
        scores = np.empty((len(SCORES), len(rows)))
        scores[:, ~withheld] = details.scores
        if withheld.any():
            aside = timetable.only(rows[withheld], np.array([belief.time]))
            scores[:, withheld] = run_freely(learner, belief, aside)
        outliers = rows[~withheld][np.array(record.outliers, int) - kept.starts[cycle]]
        record, details = replace(record, outliers=outliers.tolist()), details._replace(scores=scores)
    else:
        belief, record, details = learner.cycle(belief, observer, cycle)
    if targets := timetable.targets(cycle):
        details = details._replace(forecasts=_forecasts(learner, belief, timetable, cycle, targets))
    if phases := learner.model.phases:
        samples = as_given(dict(zip(record.parameters, details.samples, strict=True)), phases)
        moments = {name: (float(values.mean()), float(values.std())) for name, values in samples.items()}
        record = replace(record, parameters=moments, circular=[phase.name for phase in phases])
        details = details._replace(samples=np.array(list(samples.values())))
    return belief, record, details


def _observer(learner: Learner, timetable: Timetable) -> Observer:
    return Observer(learner.settings, learner.model, learner.dynamics, timetable)


def run_freely(learner: Learner, belief: Belief, timetable: Timetable) -> Array:
    """Return the scores (score, reading) of a belief that goes through a timetable and learns nothing.

    They are NaN from where it blows up.
    """
    free, settings, stepper = copy.copy(learner), learner.settings, learner.stepper
    time = settings.time.model_copy(update={"start": belief.time})
    observations = settings.observations.model_copy(update={"assimilate": False})
    free.settings = settings.model_copy(update={"time": time, "observations": observations})
    free.stepper = Stepper(learner.dynamics, max_step=stepper.max_step, keeper=Aside(stepper.keeper))
    observer, scores = _observer(free, timetable), np.full((len(SCORES), len(timetable.readings)), np.nan)
    with suppress(Diverged):
        for cycle in range(len(timetable.times)):
            belief, _, details = free.cycle(belief, observer, cycle)
            scores[:, timetable.rows(cycle)] = details.scores
    return scores


def _forecasts(
    learner: Learner, belief: Belief, timetable: Timetable, cycle: int, targets: dict[int, int]
) -> Array:
    """Return a column for each reading that is forecast from here, as `Details.forecasts` has them."""
    full, baselines = timetable.verifying
    found = {lead: baselines.against(full.rows(cycle), full.rows(target)) for lead, target in targets.items()}
    wanted, misses = (np.concatenate(parts, axis=-1) for parts in zip(*found.values(), strict=True))
    rows, places = np.unique(wanted, return_inverse=True)
    scores = run_freely(learner, belief, full.only(rows, full.times[cycle + 1 : max(targets.values()) + 1]))
    leads = np.repeat(list(found), [len(own) for own, _ in found.values()])
    codes, kinds = full.kinds
    names = sorted({kind[0] for kind in timetable.kinds[1]})
    variables = np.array([names.index(kind[0]) for kind in kinds], int)[codes[wanted]]
    return np.vstack([leads, variables, misses, scores[:, places]])
