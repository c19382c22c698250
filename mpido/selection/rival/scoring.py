"""Scoring a rival with no physics on the very readings that give the candidates their evidence.

The rival is a mixture of a linear model and of persistence, from even odds at the end of training. The first
learns patterns, and the second follows readings that drift away from all that training saw.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, log_softmax

from mpido.arrays import Array
from mpido.assimilation.experiment import Experiment
from mpido.assimilation.linearisation import Linearisation
from mpido.assimilation.observation_model import ScheduledReadings
from mpido.assimilation.schedule import Schedule
from mpido.assimilation.superobservations import Superobservations
from mpido.errors import InputError
from mpido.identify.candidate import Filters, Learnt, learn, without_spikes
from mpido.identify.persistence import Levels
from mpido.mixture.mixture import Mixture
from mpido.mixture.outliers import screen
from mpido.mixture.update import Observed
from mpido.selection.rival.contest import RivalScores
from mpido.selection.rival.lineup import Lineup, line_up
from mpido.selection.rival.settings import DataDrivenSettings

TRUST = 50  # how many readings the errors that training found are worth, against later ones
CERTAIN = Mixture(np.ones(1), np.zeros((1, 1)), np.ones((1, 1, 1)))  # for readings that depend on no state


class RivalCycle(NamedTuple):
    """One time's readings, as both models see them."""

    step: int
    scored: bool
    sensors: Array
    values: Array  # whose errors are Gaussian
    stated: Array  # those errors
    errors: Array  # their independent part
    shapes: Array  # (reading, shape) and their shared part
    superobs: Superobservations | None
    log_jacobian: float  # back to the readings' own units


def cycles_of(lineup: Lineup) -> Iterator[tuple[int, RivalCycle]]:
    """Yield the cycles that have readings, with their numbers, from the first that is fitted."""
    schedule, readout = lineup.schedule, ScheduledReadings(lineup.schedule)
    first = int(np.searchsorted(schedule.starts, lineup.fitted.start, side="right")) - 1
    for k in range(first, len(lineup.steps)):
        if len(sensors := lineup.sensors[rows := schedule.rows(k)]):
            (values, errors, log_jacobian), stated = readout.values(k), schedule.columns["error"][rows]
            readings = values, stated, errors, schedule.errors(k)[1], readout.superobs(k), log_jacobian
            yield k, RivalCycle(int(lineup.steps[k]), k >= lineup.first_scored, sensors, *readings)


def score_rival(
    experiment: Experiment,
    schedule: Schedule,
    settings: DataDrivenSettings,
    check_stop: Callable[[], None] = lambda: None,
) -> RivalScores:
    """Fit the first stretch, and return the log density of each later cycle given all before it.

    `check_stop` is called often, and may raise an exception to stop the work.
    """
    lineup = line_up(experiment, schedule, settings)
    rate = max(model.filter.outlier_rate for model in experiment.candidates.values())
    try:
        linear = LinearRival(lineup, rate, settings.states, experiment.settings.seed, check_stop)
        persistence, densities = Persistence(lineup, rate), np.zeros((len(schedule.times), 2))
        for number, cycle in cycles_of(lineup):
            check_stop()
            densities[number] = linear.cycle(cycle), persistence.cycle(cycle)
        if not np.isfinite(densities).all():
            raise InputError("its predictions of the readings are not finite")
    except (InputError, np.linalg.LinAlgError) as error:  # the candidates' results stand without it
        return RivalScores(lineup.first_scored, failed=str(error))
    evidence = densities[lineup.first_scored :].cumsum(axis=0).T
    mixed = np.diff(np.logaddexp(*evidence), prepend=np.log(2)).tolist()
    readings = len(lineup.sensors) - int(lineup.fitted.stop)
    share = float(expit(evidence[1, -1] - evidence[0, -1]))
    return RivalScores(lineup.first_scored, linear.states, readings, mixed, share)


class Persistence:
    """Each sensor's level, walking or still, at work on one cycle after another. It never stops learning.

    The noise's strength may be one sensor's, one kind's or everyone's. Evidence so far weighs all these ways.
    """

    def __init__(self, lineup: Lineup, rate: float) -> None:
        self.rate = rate
        one = np.unique(lineup.sensors, return_index=True)[1]  # reading of each sensor
        kinds, early = lineup.schedule.kinds[0], slice(lineup.fitted.stop)
        errors = pd.Series(lineup.schedule.columns["error"][early]).groupby(kinds[early]).median().to_numpy()
        centres, variances, units = *(part[one] for part in _by_kind(lineup)), errors[kinds[one]] ** 2
        groupings = np.arange(len(one)), kinds[one].astype(int), np.zeros(len(one), int)
        self.levels = [
            Levels(centres, variances + units, units, groupings, walk, rate) for walk in (True, False)
        ]
        self.log_evidence = np.zeros(len(self.levels) * len(groupings))

    def cycle(self, cycle: RivalCycle) -> float:
        """Absorb a cycle's readings, and return their log density in their own units."""
        step, _, sensors, values, stated, errors, shapes, superobs, log_jacobian = cycle
        densities = np.zeros(len(self.log_evidence))
        forecasts = (forecast for levels in self.levels for forecast in levels.forecasts(sensors, step))
        for number, (mean, variance) in enumerate(forecasts):
            linear = _scaled(values - mean, np.sqrt(errors**2 + variance), np.zeros((len(values), 1)), shapes)
            if superobs:  # readings so close that they are pooled also move together
                together = (superobs.weights @ np.sqrt(variance)) ** 2 - superobs.weights.power(2) @ variance
                linear = superobs._replace(extra=superobs.extra + together).seen(linear)
            _, log_factor, inliers = screen(CERTAIN, linear.observed, np.zeros(1), np.zeros(1), self.rate)
            log_likelihood = inliers.log_likelihoods(np.zeros(1))[0]
            densities[number] = log_likelihood + log_factor - np.log(linear.errors).sum()
        log_density = np.logaddexp.reduce(log_softmax(self.log_evidence) + densities)
        self.log_evidence += densities
        for levels in self.levels:
            levels.absorb(sensors, step, values, stated)
        return float(log_density) + log_jacobian


class LinearRival:
    """The linear model, at work on one cycle after another.

    A sensor outside the model is predicted by its running mean, which starts at its kind's. As the candidates
    learn their level of process noise, the model widens its errors if it misses by more than it expects.
    """

    def __init__(
        self, lineup: Lineup, rate: float, states: int | None, seed: int, check_stop: Callable[[], None]
    ) -> None:
        self.rate, (y, errors) = rate, _training_table(lineup)
        y = without_spikes(y, errors) if rate else y
        varying = np.fmax.reduce(y) > np.fmin.reduce(y)
        if not varying.any():
            raise InputError("the readings of its training are constant")
        learnt = learn(y[:, varying], errors[:, varying], states, seed, check_stop)
        self.filters, self.states = Filters(learnt.models), len(learnt.models[0].A)
        self.step = lineup.reading_steps[lineup.fitted.start]

        count, modelled = lineup.sensors.max() + 1, lineup.modelled[varying]
        self.learnt = Learnt(learnt.models, *(np.zeros((count, *part.shape[1:])) for part in learnt[1:]))
        self.learnt.centre[lineup.sensors], self.learnt.extra[lineup.sensors] = _by_kind(lineup)
        for whole, part in zip(self.learnt[1:], learnt[1:], strict=True):
            whole[modelled] = part
        self.counts = np.ones(count)  # of the readings behind each centre
        self.counts[modelled] = np.inf
        self.misfit, self.tested = float(TRUST), TRUST

    def cycle(self, cycle: RivalCycle) -> float:
        """Absorb a cycle's readings, and return their log density in their own units."""
        step, scored, sensors, values, _, errors, shapes, superobs, log_jacobian = cycle
        learnt = self.learnt
        self.filters.advance(int(step - self.step))
        self.step = step

        errors = np.sqrt(errors**2 + learnt.extra[sensors] * (1 + 1 / self.counts[sensors]))
        surprises = values - learnt.centre[sensors]
        linear = _scaled(surprises, errors, learnt.loadings[sensors], np.c_[learnt.shapes[sensors], shapes])
        log_density = self._absorb(superobs.seen(linear) if superobs else linear, scored)
        np.add.at(self.counts, sensors, 1)
        np.add.at(learnt.centre, sensors, surprises.clip(-4 * errors, 4 * errors) / self.counts[sensors])
        return log_density + log_jacobian

    def _absorb(self, linear: Linearisation, unseen: bool) -> float:
        width = max(1.0, self.misfit / self.tested) ** 0.5
        observed = Observed(*(part / width for part in linear.observed))
        means, covariances = self.filters.outputs()
        forecast = Mixture(np.full(len(means), 1 / len(means)), means, covariances).collapsed()
        outliers, log_factor, inliers = screen(forecast, observed, np.zeros(1), np.zeros(1), self.rate)
        if unseen:
            self.misfit += width**2 * (
                np.sum(inliers.white_errors**2) + np.sum(inliers.condensed.residual**2)
            )
            self.tested += int(np.count_nonzero(~outliers))
        log_density = self.filters.absorb(*observed.only(~outliers)[:3])
        return log_density + log_factor - float(np.log(width * linear.errors).sum())


def _scaled(surprises: Array, errors: Array, loadings: Array, shapes: Array) -> Linearisation:
    """Return readings as an analysis takes them: in units of their errors, and with no process noise."""
    parts = (part / errors[:, None] for part in (loadings, shapes, np.zeros((len(errors), 0))))
    return Linearisation(Observed(surprises / errors, *parts), np.zeros(0), errors)


def _training_table(lineup: Lineup) -> tuple[Array, Array]:
    """Return the values and errors (step, modelled sensor). Readings that share both are averaged."""
    columns = {"value": lineup.schedule.gaussian, "error": lineup.schedule.columns["error"][:]}
    table = pd.DataFrame({"step": lineup.reading_steps, "sensor": lineup.sensors, **columns})[lineup.fitted]
    steps = np.arange(table["step"].min(), table["step"].max() + 1)
    means = table[table["sensor"].isin(lineup.modelled)].groupby(["step", "sensor"]).mean()
    y, errors = (means[name].unstack().reindex(steps).to_numpy() for name in columns)
    return y, errors


def _by_kind(lineup: Lineup) -> tuple[Array, Array]:
    """Return for each reading the centre and variance of its kind in training, as quartiles give them."""
    codes, early = lineup.schedule.kinds[0], slice(lineup.fitted.stop)
    by_kind = pd.Series(lineup.schedule.gaussian[early]).groupby(codes[early])
    lower, centre, upper = by_kind.quantile(np.array([0.25, 0.5, 0.75])).unstack().to_numpy()[codes].T
    return centre, (0.75 * (upper - lower)) ** 2
