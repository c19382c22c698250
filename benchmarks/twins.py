"""Many obstacle twins in one process, sharing their priors."""

import time
from copy import copy
from functools import cache

import numpy as np
from ensemble_filter import ensemble_filter
from mpi4py import MPI

from mpido.case.build import build_dynamics
from mpido.case.case import Case
from mpido.case.timetable import plan_timetable
from mpido.errors import Diverged
from mpido.learning.learner import Learner
from mpido.learning.observer import Observer
from mpido.learning.twin import simulate
from mpido.randomness import generator
from mpido.session.worker import maps_of
from mpido.storage.ledger import posterior
from mpido.storage.maps import average_maps

SPACING = 0.2
COARSE = {"grid.spacing": SPACING, "do.samples": 2000, "time.end": 30}
MARKS = (5, 10, 30)


def velocity(dynamics, rows, suffix):
    maps = maps_of(dynamics, rows)
    return np.hstack([np.where(dynamics.canvas.wet, maps[f"{name}_{suffix}"], np.nan) for name in "uv"])


def drawn_truth(seed):
    """Return the settings of a truth drawn from the prior."""
    rng = generator(seed, "calibration")
    shape = str(rng.choice(list(Case.load("obstacle").candidates)))
    return {"truth.model": shape, "truth.parameters.Re": rng.uniform(50, 100)}


@cache
def draw_twin(seed, refinement=1, end=30):
    """Return the shape, Re, readings and true fields of a twin drawn from the prior."""
    truth = drawn_truth(seed) | {"grid.spacing": SPACING / refinement}
    shape, reynolds = truth["truth.model"], truth["truth.parameters.Re"]
    case = Case.load("obstacle", {**COARSE, **truth, "seed": seed, "time.end": end})
    dynamics, timetable, fields = build_dynamics(case.truth, MPI.COMM_SELF), plan_timetable(case), {}

    def keep(cycle, rows):
        if cycle + 1 in MARKS:
            fields[cycle + 1] = velocity(dynamics, rows, "mean")

    values = simulate(case.settings, case.truth, dynamics, timetable, keep)
    return shape, reynolds, timetable.with_values(values), fields


class Bench:
    """The five candidates with their priors."""

    def __init__(self, changes=()):
        self.case = Case.load("obstacle", {**COARSE, **dict(changes)})
        self.learners = {
            name: Learner(self.case.settings, model, build_dynamics(model, MPI.COMM_SELF))
            for name, model in self.case.candidates.items()
        }
        self.priors = {name: learner.start() for name, learner in self.learners.items()}
        for learner in self.learners.values():
            assert learner.analyst  # set-up is not part of a twin's time

    def gmm_do(self, name, timetable, seed):
        """Yield each cycle's log likelihood, rows, samples of Re and failed tests."""
        learner, belief = copy(self.learners[name]), self.priors[name]
        learner.settings = learner.settings.model_copy(update={"seed": seed})
        observer = Observer(learner.settings, learner.model, learner.dynamics, timetable)
        for cycle in range(len(timetable.times)):
            belief, record, details = learner.cycle(belief, observer, cycle)
            yield record.log_likelihood, belief.state.fields, details.samples[0], record.failed_tests

    def ensemble(self, members, inflation=1.0):
        """Return the ensemble Kalman filter as a method like `gmm_do`."""
        return lambda name, timetable, seed: ensemble_filter(
            self.learners[name], self.priors[name], timetable, seed, members, inflation
        )

    def run(self, method, seed, refinement=1, end=30):
        """Run all candidates on one twin, and return what calibration needs at each mark."""
        shape, reynolds, timetable, fields = draw_twin(seed, refinement, end)
        began, kept = time.process_time(), {mark: {} for mark in MARKS if mark <= end}
        for name, learner in self.learners.items():
            evidence = 0.0
            try:
                for now, (likelihood, rows, samples, failed) in enumerate(method(name, timetable, seed), 1):
                    evidence += likelihood
                    if now in kept:
                        maps = [velocity(learner.dynamics, rows, suffix) for suffix in ("mean", "std")]
                        kept[now][name] = evidence, np.mean(samples < reynolds), failed, *maps
            except Diverged:
                continue
        out = {"seed": seed, "shape": shape, "Re": reynolds, "seconds": time.process_time() - began}
        return out | {
            str(now): _judge(found, fields[now] if refinement == 1 else None) for now, found in kept.items()
        }


def _judge(found, truth):
    evidence, below, failed, means, deviations = zip(*found.values(), strict=True)
    shares = posterior(np.array(evidence), np.ones(len(found)))
    out = {
        "log_probability": dict(zip(found, (evidence - np.logaddexp.reduce(evidence)).tolist(), strict=True)),
        "failed_tests": dict(zip(found, failed, strict=True)),
        "Re_quantile": float(shares @ below),
    }
    if truth is not None:
        mean, deviation = (
            np.nan_to_num(part)[np.isfinite(truth)] for part in average_maps(shares, means, deviations)
        )
        out["squared_error"] = float(np.mean((mean - truth[np.isfinite(truth)]) ** 2))
        out["variance"] = float(np.mean(deviation**2))
    return out
