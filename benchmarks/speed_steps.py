"""The cost of time steps, in one process. `speed.py` runs this; alone, it prints one size's figures."""

import json
import re
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from mpi4py import MPI
from threadpoolctl import threadpool_limits

from mpido.assimilation.filter import Assimilator
from mpido.assimilation.schedule import plan_schedule
from mpido.assimilation.twin import simulate
from mpido.case.case import Case
from mpido.do.closure import advance_gaussian
from mpido.do.evolution import evolve
from mpido.dynamics.interface import Batch


def circle(changes=()):
    case = Case.load("obstacle", {"do.tolerance": 0, **dict(changes)})
    model = case.candidates["circle"]
    return Assimilator(model, model.build(MPI.COMM_SELF), case.settings.seed)


def best_of(repeats, job):
    """Return the least CPU time of a job."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        job()
        times.append(time.process_time() - began)
    return min(times)


def in_turns(rounds, *timers):
    """Return each timer's median. They take turns, since the speed of a shared machine drifts."""
    return np.median([[timer() for timer in timers] for _ in range(rounds)], axis=0).tolist()


def aligned_copy(assimilator, state):
    copy = state.copy()
    copy.fields = assimilator.dynamics.zeros(len(state.fields))
    copy.fields[:] = state.fields
    return copy


def time_unit(assimilator, prior):
    """Return the CPU time to evolve the prior, whose spread makes the steps shortest, for one time unit."""
    return best_of(
        3,
        lambda: evolve(
            assimilator.stepper, aligned_copy(assimilator, prior), 0.0, 1.0, assimilator.forecast.rule
        ),
    )


def against_members(prior, count, runs=5):
    """Return each run's CPU time for a twin's cycles, and for so many of each cycle's samples as members."""
    schedule = plan_schedule(case := Case.load("obstacle"))
    values = simulate(case.settings, case.truth, case.truth.build(MPI.COMM_SELF), schedule, lambda *_: None)
    return [_run_beside_members(circle(), prior, schedule.with_values(values), count) for _ in range(runs)]


def _run_beside_members(assimilator, estimate, schedule, count):
    dynamics, seconds = assimilator.dynamics, np.zeros(2)
    observations = assimilator.observation_model(schedule)
    first = Batch(dynamics.copy_of(estimate.state.fields[:1]), estimate.state.parameters[:1])
    assimilator.stepper.step(first, 0.0, 0.01)  # so that the members do not pay for writing their loop
    for cycle, end in enumerate(schedule.times):
        state, chosen = estimate.state, estimate.state.coefficients[:, :count].T
        members = Batch(dynamics.copy_of(chosen @ state.fields), chosen @ state.parameters)
        seconds[1] += best_of(1, partial(assimilator.stepper.advance, members, estimate.time, end))
        began = time.process_time()
        estimate = assimilator.cycle(estimate, observations, cycle)[0]
        seconds[0] += time.process_time() - began
    return seconds.tolist()


def gaussian_steps(*ranks):
    """Return the CPU time of a step at each rank, for a spread that is as small as after some analyses."""

    def timer(rank):
        assimilator = circle({"prior.kind": "kl", "prior.spread": 0.01, "do.modes": rank, "max_step": 0.05})
        estimate, stepper = assimilator.prior(0.0), assimilator.stepper
        estimate.state.fields[1] /= 50  # Re is known to 0.3
        estimate.state.parameters[1] /= 50
        assert advance_gaussian(stepper, estimate.state, 0.0, 1.0)
        return lambda: best_of(1, partial(assimilator.forecast.advance, stepper, estimate, 1.0)) / 20

    return in_turns(3, *map(timer, ranks))


def taylor_green(size, cells, viscosity, end):
    """Return a timer and the greatest error, for a vortex carried by a stream. See peer_jax_cfd.py."""
    k = 2 * np.pi / 2
    tables = {
        "grid": {"size": size, "spacing": size[0] / cells[0]},
        "flow": {
            "viscosity": viscosity,
            "initial": {
                "u": f"1 + sin({k} * x) * cos({k} * y) / 2",
                "v": f"-cos({k} * x) * sin({k} * y) / 2",
            },
        },
        "boundaries": dict.fromkeys(("west", "east", "south", "north"), "periodic"),
    }
    case = Case.from_tables(tables)
    assimilator = Assimilator(case.truth, case.truth.build(MPI.COMM_SELF), case.settings.seed)
    start = assimilator.dynamics.first_guess(np.zeros((1, 0)), 0.0)
    member = Batch(assimilator.dynamics.zeros(1), np.zeros((1, 0)))

    def run():
        member.fields[:] = start
        assimilator.stepper.advance(member, 0.0, end)

    run()
    entries, points = assimilator.dynamics.space.entries("u")
    x, y = points["x"], points["y"]
    exact = 1 + np.exp(-2 * k**2 * viscosity * end) * np.sin(k * (x - end)) * np.cos(k * y) / 2
    return lambda: best_of(3, run), float(np.abs(member.fields[0, entries] - exact).max())


def megabytes():
    """Return this process's peak memory. getrusage would count that of the process that started it."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def one_step(changes):
    """Return the CPU time of a step, and the peak memory of the steps and of the prior before them."""
    steps, assimilator = 5, circle({"prior.kind": "kl", "max_step": 1e-3, **changes})
    state, prior = assimilator.prior(0.0).state, megabytes()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    seconds = (
        best_of(3, lambda: evolve(assimilator.stepper, state, 0.0, steps * 1e-3, assimilator.forecast.rule))
        / steps
    )
    return seconds, megabytes(), prior


if __name__ == "__main__":
    threadpool_limits(1)
    start_up = one_step({"grid.spacing": 0.5, "do.samples": 100})[1]
    seconds, peak, prior = one_step(json.loads(sys.argv[1]))
    print(json.dumps({"seconds": seconds, "megabytes": peak - start_up, "prior": prior - start_up}))
