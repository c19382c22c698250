"""The simulated truth of a twin experiment, and its noisy readings."""

import math
from collections.abc import Callable

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.experiment import ExperimentSettings
from mpido.assimilation.filter import forcing_times
from mpido.assimilation.observation_model import ObservationModel
from mpido.assimilation.particles.kalman import forcing_legs
from mpido.assimilation.prior import spin_up_plan
from mpido.assimilation.schedule import Schedule
from mpido.do.priors import spin_up
from mpido.dynamics.interface import Batch, Dynamics
from mpido.dynamics.stepping import Checkpointer, Snapshot, Stepper
from mpido.models.model import Model
from mpido.randomness import generator

THOROUGH = 4  # times the prior's adjustment that the truth spends on its own grid


def true_parameters(settings: ExperimentSettings, model: Model) -> dict[str, float]:
    """Return the values that the case gives, and draws for the other uncertain parameters."""
    drawn = {
        name: float(prior.draw(name, lambda n: generator(settings.seed, f"true {n}").uniform(size=1))[0])
        for name, prior in model.distributions.items()
    }
    return drawn | settings.truth.parameters


def simulate(
    settings: ExperimentSettings,
    model: Model,
    dynamics: Dynamics,
    schedule: Schedule,
    keep: Callable[[int, Array], None],
    checkpointer: Checkpointer | None = None,
) -> Array:
    """Run the truth, hand each cycle's state to `keep`, and return the readings' values."""
    stepper = Stepper(dynamics, max_step=model.max_step or math.inf, checkpointer=checkpointer)
    observations, values = ObservationModel(model, dynamics, schedule), true_parameters(settings, model)
    parameters = np.array([[values[name] for name in dynamics.parameters]])
    plan, window = spin_up_plan(model, dynamics)

    def run() -> Array:
        rng, time = generator(settings.seed, "truth"), settings.time.start
        longer = plan.duration + model.prior.settle + window * rng.uniform()  # sets the phase
        readings = np.zeros(len(schedule.readings))
        if kept := stepper.checkpointer.recall(dynamics, stepper.step_divisor, since=time):
            truth, time = Batch(kept.blocks[0], parameters), kept.time
            readings[: len(kept.values)] = kept.values
        else:
            thorough = plan._replace(duration=longer, adjustment=THOROUGH * plan.adjustment)
            truth = spin_up(stepper, parameters, thorough, time, rng)
        first = np.searchsorted(schedule.times, time, "right") if kept else 0
        for cycle in range(first, len(schedule.times)):
            end, rows = float(schedule.times[cycle]), schedule.rows(cycle)
            dynamics.constrain(truth, time)
            _advance(stepper, truth, time, end, generator(settings.seed, "true forcing", cycle))
            keep(cycle, truth.fields)
            errors = generator(settings.seed, "reading errors", cycle)
            readings[rows] = _read(observations, truth, cycle, errors)
            place = Snapshot(time := end, stepper.step_divisor, [truth.fields.copy()], readings[: rows.stop])
            stepper.checkpointer.keep(dynamics, place)
        return readings

    return stepper.with_retries(run)


def _advance(stepper: Stepper, truth: Batch, time: float, end: float, rng: np.random.Generator) -> None:
    """Random forcing joins in as it does for the candidates."""
    dynamics = stepper.dynamics
    if dynamics.is_forced and dynamics.carries_members:
        for start, stop in forcing_legs(time, end, dynamics.forcing_interval(truth.parameters, time)):
            before, after = np.sqrt((stop - start) / 2) * dynamics.draw_forcing(2, rng)
            truth.fields[0] += before
            stepper.advance(truth, start, stop)
            truth.fields[0] += after
        return
    for stop in forcing_times(dynamics, time, end, dynamics.is_forced)[1:]:
        stepper.advance(truth, time, stop)
        truth.fields[0] += np.sqrt(stop - time) * dynamics.draw_forcing(1, rng).sum(axis=0)
        time = stop


def _read(observations: ObservationModel, truth: Batch, cycle: int, rng: np.random.Generator) -> Array:
    """Return a cycle's readings: the observation operator of the truth, plus drawn errors."""
    exact = observations.operator(cycle).apply(truth.fields, truth.parameters)[0]
    rows, (own, shared) = observations.schedule.rows(cycle), observations.errors(cycle)
    factors = observations.error_factors(cycle, truth.parameters)[0]
    own, shared = own * factors, shared * factors[:, None]
    noisy = exact + own * rng.standard_normal(len(own)) + shared @ rng.standard_normal(shared.shape[1])
    return np.exp(noisy, out=noisy, where=observations.lognormal[rows])
