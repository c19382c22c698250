"""Many obstacle twins in one process, sharing their priors."""

import time
from copy import copy
from functools import cache

import numpy as np
from ensemble_filter import ensemble_filter
from mpi4py import MPI

from mpido.assimilation.filter import Assimilator
from mpido.assimilation.schedule import plan_schedule
from mpido.assimilation.twin import simulate
from mpido.case.case import Case
from mpido.dynamics.output_maps import output_maps
from mpido.errors import Diverged
from mpido.randomness import generator
from mpido.selection.posterior import model_probabilities
from mpido.storage.maps import average_maps

SPACING = 0.2
COARSE = {"grid.spacing": SPACING, "do.samples": 2000, "time.end": 30}
MARKS = (5, 10, 30)


def velocity(dynamics, rows, suffix):
    maps = output_maps(dynamics, rows)
    return np.hstack(
        [np.where(dynamics.space.output_grid.wet, maps[f"{name}_{suffix}"], np.nan) for name in "uv"]
    )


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
    dynamics, schedule, fields = case.truth.build(MPI.COMM_SELF), plan_schedule(case), {}

    def keep(cycle, rows):
        if cycle + 1 in MARKS:
            fields[cycle + 1] = velocity(dynamics, rows, "mean")

    values = simulate(case.settings, case.truth, dynamics, schedule, keep)
    return shape, reynolds, schedule.with_values(values), fields


class Bench:
    """The five candidates with their priors."""

    def __init__(self, changes=()):
        self.case = Case.load("obstacle", {**COARSE, **dict(changes)})
        self.assimilators = {
            name: Assimilator(model, model.build(MPI.COMM_SELF), self.case.settings.seed)
            for name, model in self.case.candidates.items()
        }
        began = time.process_time()
        self.priors = {name: assimilator.prior(0.0) for name, assimilator in self.assimilators.items()}
        self.prior_seconds = time.process_time() - began
        for assimilator in self.assimilators.values():
            assert assimilator.analysis.noise  # set-up is not part of a twin's time

    def _cycles(self, assimilator, name, schedule):
        """Yield each cycle's log likelihood, rows, samples of Re and failed tests."""
        estimate, observations = self.priors[name], assimilator.observation_model(schedule)
        for cycle in range(len(schedule.times)):
            estimate, record, details = assimilator.cycle(estimate, observations, cycle)
            yield record.log_likelihood, estimate.state.fields, details.samples[0], record.failed_tests

    def gmm_do(self, name, schedule, seed):
        assimilator = copy(self.assimilators[name])
        assimilator.seed = seed
        return self._cycles(assimilator, name, schedule)

    def ensemble(self, members, inflation=1.0):
        """Return the ensemble Kalman filter as a method like `gmm_do`."""

        def method(name, schedule, seed):
            own = self.assimilators[name]
            assimilator = ensemble_filter(own.model, own.dynamics, seed, members, inflation)
            for likelihood, rows, samples, _ in self._cycles(assimilator, name, schedule):
                rows = np.vstack([rows[0], rows[1:] * np.sqrt(members / (members - 1))])  # its own spread
                yield likelihood, rows, samples, []

        return method

    def run(self, method, seed, refinement=1, end=30):
        """Run all candidates on one twin, and return what calibration needs at each mark."""
        shape, reynolds, schedule, fields = draw_twin(seed, refinement, end)
        began, kept = time.process_time(), {mark: {} for mark in MARKS if mark <= end}
        for name, assimilator in self.assimilators.items():
            evidence = 0.0
            try:
                for now, (likelihood, rows, samples, failed) in enumerate(method(name, schedule, seed), 1):
                    evidence += likelihood
                    if now in kept:
                        maps = [velocity(assimilator.dynamics, rows, suffix) for suffix in ("mean", "std")]
                        kept[now][name] = evidence, np.mean(samples < reynolds), failed, *maps
            except Diverged:
                continue
        out = {"seed": seed, "shape": shape, "Re": reynolds, "seconds": time.process_time() - began}
        return out | {
            str(now): _judge(found, fields[now] if refinement == 1 else None) for now, found in kept.items()
        }


def _judge(found, truth):
    evidence, below, failed, means, deviations = zip(*found.values(), strict=True)
    shares = model_probabilities(np.array(evidence), np.ones(len(found)))
    out = {
        "log_probability": dict(zip(found, (evidence - np.logaddexp.reduce(evidence)).tolist(), strict=True)),
        "failed_tests": dict(zip(found, failed, strict=True)),
        "Re_quantile": float(shares @ below),
    }
    if truth is not None:
        mean, deviation = (
            np.nan_to_num(part[0])[np.isfinite(truth)]
            for part in average_maps(shares[:, None], [m[None] for m in means], [d[None] for d in deviations])
        )
        out["squared_error"] = float(np.mean((mean - truth[np.isfinite(truth)]) ** 2))
        out["variance"] = float(np.mean(deviation**2))
    return out
