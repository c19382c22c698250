"""The simulated truth of a twin experiment, and its noisy readings."""

import math
from collections.abc import Callable

import numpy as np

from mpido.arrays import Array
from mpido.case.model import Model
from mpido.case.resolved import distributions
from mpido.case.settings import Settings
from mpido.case.timetable import Timetable
from mpido.do.priors import spin_up
from mpido.dynamics.interface import Batch, Dynamics
from mpido.dynamics.stepping import Keeper, Snapshot, Stepper
from mpido.learning.learner import cautiously, forcing_times, spin_up_plan
from mpido.learning.observer import Observer
from mpido.randomness import generator

THOROUGH = 4  # times the prior's adjustment that the truth spends on its own grid


def true_parameters(settings: Settings, model: Model) -> dict[str, float]:
    """Return the values that the case gives, and draws for the other uncertain parameters."""
    drawn = {
        name: float(prior.draw(name, lambda n: generator(settings.seed, f"true {n}").uniform(size=1))[0])
        for name, prior in distributions(model).items()
    }
    return drawn | settings.truth.parameters


def simulate(
    settings: Settings,
    model: Model,
    dynamics: Dynamics,
    timetable: Timetable,
    keep: Callable[[int, Array], None],
    keeper: Keeper | None = None,
) -> Array:
    """Run the truth, hand each cycle's state to `keep`, and return the readings' values."""
    stepper = Stepper(dynamics, max_step=model.max_step or math.inf, keeper=keeper)
    observer, values = Observer(settings, model, dynamics, timetable), true_parameters(settings, model)
    parameters = np.array([[values[name] for name in dynamics.parameters]])
    plan, window = spin_up_plan(model, dynamics)

    def run() -> Array:
        rng, time = generator(settings.seed, "truth"), settings.time.start
        longer = plan.duration + model.prior.settle + window * rng.uniform()  # sets the phase
        readings = np.zeros(len(timetable.readings))
        if kept := stepper.keeper.recall(dynamics, stepper.caution, since=time):
            truth, time = Batch(kept.blocks[0], parameters), kept.time
            readings[: len(kept.values)] = kept.values
        else:
            thorough = plan._replace(duration=longer, adjustment=THOROUGH * plan.adjustment)
            truth = spin_up(stepper, parameters, thorough, time, rng)
        for cycle in range(
            np.searchsorted(timetable.times, time, "right") if kept else 0, len(timetable.times)
        ):
            end, rows = float(timetable.times[cycle]), timetable.rows(cycle)
            dynamics.constrain(truth, time)
            _advance(stepper, truth, time, end, generator(settings.seed, "true forcing", cycle))
            keep(cycle, truth.fields)
            readings[rows] = _read(observer, truth, cycle, generator(settings.seed, "reading errors", cycle))
            place = Snapshot(time := end, stepper.caution, [truth.fields.copy()], readings[: rows.stop])
            stepper.keeper.keep(dynamics, place)
        return readings

    return cautiously(stepper, run)


def _advance(stepper: Stepper, truth: Batch, time: float, end: float, rng: np.random.Generator) -> None:
    """Random forcing joins in at the same times as it does for the candidates."""
    forcing = stepper.dynamics.random_forcing()
    for stop in forcing_times(stepper.dynamics, time, end, len(forcing) > 0)[1:]:
        stepper.advance(truth, time, stop)
        truth.fields[0] += np.sqrt(stop - time) * rng.standard_normal(len(forcing)) @ forcing
        time = stop


def _read(observer: Observer, truth: Batch, cycle: int, rng: np.random.Generator) -> Array:
    exact = observer.network(cycle).collect(lambda s: s.read(s.inputs(truth.fields, truth.parameters)), 1)[0]
    rows, (own, shared) = observer.timetable.rows(cycle), observer.timetable.errors(cycle)
    noisy = exact + own * rng.standard_normal(len(own)) + shared @ rng.standard_normal(shared.shape[1])
    return np.exp(noisy, out=noisy, where=observer.lognormal[rows])
