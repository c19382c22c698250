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
from mpido.dynamics.stepping import Stepper
from mpido.learning.learner import cautiously, spin_up_plan
from mpido.learning.observer import Observer
from mpido.randomness import generator

THOROUGH = 4  # times the prior's adjustment that the truth spends on its own grid


def true_parameters(settings: Settings, model: Model) -> dict[str, float]:
    """Return the values that the case gives, and draws for the other uncertain parameters."""
    drawn = {
        name: float(prior.quantile(generator(settings.seed, f"true {name}").uniform(size=1))[0])
        for name, prior in distributions(model).items()
    }
    return drawn | settings.truth.parameters


def simulate(
    settings: Settings,
    model: Model,
    dynamics: Dynamics,
    timetable: Timetable,
    keep: Callable[[int, Array], None],
) -> Array:
    """Run the truth, hand each cycle's state to `keep`, and return the readings' values."""
    stepper = Stepper(dynamics, max_step=model.max_step or math.inf)
    observer, values = Observer(settings, model, dynamics, timetable), true_parameters(settings, model)
    parameters = np.array([[values[name] for name in dynamics.parameters]])
    plan, window = spin_up_plan(model, dynamics)

    def run() -> Array:
        rng, time = generator(settings.seed, "truth"), settings.time.start
        longer = plan.duration + model.prior.settle + window * rng.uniform()  # sets the phase
        truth = spin_up(
            stepper,
            parameters,
            plan._replace(duration=longer, adjustment=THOROUGH * plan.adjustment),
            time,
            rng,
        )
        readings = []
        for cycle, end in enumerate(timetable.times):
            _advance(stepper, truth, time, end, generator(settings.seed, "true forcing", cycle))
            keep(cycle, truth.fields)
            readings.append(_read(observer, truth, cycle, generator(settings.seed, "reading errors", cycle)))
            time = end
        return np.concatenate(readings)

    return cautiously(stepper, run)


def _advance(stepper: Stepper, truth: Batch, time: float, end: float, rng: np.random.Generator) -> None:
    """Random forcing joins in at the same times as it does for the candidates."""
    forcing = stepper.dynamics.random_forcing()
    legs = max(math.ceil((end - time) / stepper.dynamics.time_scale - 1e-6), 1) if len(forcing) else 1
    for stop in np.linspace(time, end, legs + 1)[1:]:
        stepper.advance(truth, time, stop)
        truth.fields[0] += np.sqrt(stop - time) * rng.standard_normal(len(forcing)) @ forcing
        time = stop


def _read(observer: Observer, truth: Batch, cycle: int, rng: np.random.Generator) -> Array:
    exact = observer.network(cycle).collect(lambda s: s.read(s.inputs(truth.fields, truth.parameters)), 1)[0]
    rows = observer.timetable.rows(cycle)
    noisy = exact + observer.timetable.columns["error"][rows] * rng.standard_normal(len(exact))
    return np.exp(noisy, out=noisy, where=observer.lognormal[rows])
