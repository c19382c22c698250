"""The local filter's speed: against DAPPER's LETKF, and as a share of an ocean's cycle.

    python benchmarks/local_speed.py [--dapper PYTHON] [--spacing METRES --readings COUNT --steps COUNT]

`speed.py` calls `against_dapper` and `share_of_a_cycle`. Times are CPU seconds.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from large_systems import lorenz96, lorenz96_twin, readings, runge_kutta
from mpi4py import MPI
from scipy.ndimage import map_coordinates
from threadpoolctl import threadpool_limits

import mpido
from mpido.assimilation.analysis import FilterState
from mpido.assimilation.filter import Assimilator
from mpido.assimilation.local.forecast import around_first_guess
from mpido.assimilation.schedule import plan_schedule
from mpido.assimilation.stopwatch import Stopwatch
from mpido.case.case import Case
from mpido.mixture.noise_levels import NoiseLevels

VARIABLES, CYCLES, BURN_IN, TURNS = 1000, 300, 100, 3
EQUAL = 1.02  # DAPPER's RMSE counts as equal up to this times ours
# Members, the variables that share an analysis, the radius and the inflation: the best of a search on 200
# variables, where larger batches lost track or accuracy. The last has the batch of DAPPER's own Lorenz-96.
TRIALS = [(24, 25, 12, 1.02), (24, 20, 12, 1.02), (20, 25, 11, 1.025), (12, 2, 7, 1.025)]


def assimilator_of(case, communicator=MPI.COMM_SELF):
    model, watch = case.candidates["model"], Stopwatch(time.process_time)
    return Assimilator(model, model.build(communicator), case.settings.seed, watch)


def lorenz96_step(states, parameters, start, end):
    """One step of Runge and Kutta, as DAPPER takes."""
    return runge_kutta(lambda x: lorenz96(x, {"F": 8.0}, start), states, end - start)


def on_lorenz96(folder):
    """Store a twin for DAPPER, and return a job that gives our time for a cycle and our RMSE on it."""
    truth, usual = lorenz96_twin(VARIABLES, CYCLES, rng := np.random.default_rng([0, VARIABLES]))
    table = readings(truth, 0.05, np.tile(np.arange(VARIABLES), (CYCLES, 1)), 1.0, rng)
    table.to_csv(folder / "readings.csv", index=False)
    values = table.value.to_numpy().reshape(CYCLES, -1)
    np.savez(folder / "twin.npz", truth=truth, guess=usual.initial, readings=values, burn_in=BURN_IN)
    system = mpido.System(
        variables=["X"],
        initial=usual.initial,
        step=lorenz96_step,
        scale=3.6,
        time_scale=0.2,
        periods=[VARIABLES],
    )
    case = Case.from_tables({"system": system, "observations": {"files": "readings.csv"}}, folder=folder)
    assimilator = assimilator_of(case)
    prior, observations = assimilator.prior(0.0), assimilator.observation_model(plan_schedule(case))
    assimilator.cycle(prior, observations, 0)  # loads the kernels

    def run():
        estimate, means, began = prior, [], time.process_time()
        for cycle in range(CYCLES):
            estimate = assimilator.cycle(estimate, observations, cycle)[0]
            means.append(estimate.state.fields[0].copy())
        seconds = (time.process_time() - began) / CYCLES
        errors = np.sqrt(np.mean((means - truth[1:]) ** 2, axis=1))
        return {"seconds": seconds, "error": float(errors[BURN_IN:].mean())}

    return run


def against_dapper(python):
    """Return our cycle and DAPPER's fastest of equal RMSE, or else its most accurate, timed in turns."""
    words, pipes = [python, Path(__file__).with_name("peer_dapper.py")], subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(words, stdin=pipes, stdout=pipes, text=True) as dapper,
    ):

        def theirs(settings):
            print(json.dumps([f"{scratch}/twin.npz", *settings]), file=dapper.stdin, flush=True)
            answer = next(line for line in dapper.stdout if line.startswith("{"))
            return json.loads(answer) | {"settings": settings}

        ours = on_lorenz96(Path(scratch))
        error, tried = ours()["error"], [theirs(settings) for settings in TRIALS]
        equal = [trial for trial in tried if trial["error"] <= EQUAL * error]
        best = min(equal or tried, key=lambda trial: trial["seconds" if equal else "error"])
        turns = [[ours()["seconds"], theirs(best["settings"])["seconds"]] for _ in range(TURNS)]
    own, other = np.median(turns, axis=0).tolist()
    return {"ours": {"seconds": own, "error": error}, "best": best | {"seconds": other}, "trials": tried}


def eddies(dynamics, rng):
    """Return random currents of 0.1 m/s, which change over 20 cells."""
    row, width = dynamics.zeros(1)[0], 20 * dynamics.grid.spacing
    for variable in "uv":
        columns, points = dynamics.space.entries(variable)
        coarse = rng.normal(0, 0.15, np.add(dynamics.grid.cells, 40) // 20)
        row[columns] = map_coordinates(
            coarse, [points[axis] / width for axis in "xy"], order=1, mode="mirror"
        )
    return row


def rigid_lid(spacing, count, steps, communicator=MPI.COMM_SELF):
    """Return the Mediterranean's filter, a prior of 20 modes, and readings of another draw from it.

    The readings' errors are independent, or they would be pooled into a few dozen means. They come
    after one step and, at other places, after so many more. A short step is as much work as a long one.
    """
    rng, start = np.random.default_rng(0), pd.Timestamp("2024-06-01T00:00:00Z")
    lon, lat = rng.uniform([-6, 30], [36.5, 46], (8 * count, 2)).T  # most of which lie on land
    table = pd.DataFrame({"lon": lon, "lat": lat, "variable": np.resize(["u", "v"], len(lon)), "value": 0.1})
    tables = {
        "time": {"start": start.isoformat()},
        "max_step": 1,
        "mesh": {"box": [-6, 36.5, 30, 46]},
        "grid": {"spacing": spacing},
        "parameters": {"stress": {"uniform": [0.02, 0.1]}},
        "ocean": {"layer": "rigid_lid", "viscosity": 50, "drag": {"rate": 1e-6}, "wind": {"u": "stress"}},
        "do": {"max_modes": 21},
        "filter": {"analysis": "local"},
        "observations": {"files": "readings.csv", "mapped": [], "correlation": 0},
    }
    with tempfile.TemporaryDirectory() as scratch:
        dates = [(start + pd.Timedelta(seconds=second)).isoformat() for second in (1, 1 + steps)]
        table.assign(time=np.repeat(dates, 4 * count), error=0.05).to_csv(
            Path(scratch) / "readings.csv", index=False
        )
        schedule = plan_schedule(case := Case.from_tables(tables, folder=Path(scratch)))
    schedule = schedule.only((schedule.starts[:2, None] + np.arange(count)).ravel())
    assimilator = assimilator_of(case, communicator)
    state = around_first_guess(assimilator.model, dynamics := assimilator.dynamics, 19, 0, 0.0)
    for mode in state.fields[state.fixed :]:
        mode[:] = eddies(dynamics, rng) / np.sqrt(19)
    truth, prior = state.fields[:1] + eddies(dynamics, rng), FilterState(state, 0.0, NoiseLevels.start(False))
    operators = map(assimilator.observation_model(schedule).operator, range(2))
    exact = [operator.apply(truth, state.parameters[:1])[0] for operator in operators]
    values = np.concatenate(exact) + 0.05 * rng.standard_normal(2 * count)
    return assimilator, prior, assimilator.observation_model(schedule.with_values(values))


def share_of_a_cycle(spacing=1900, count=100_000, steps=20):
    """Return the times of two analyses and of the forecast between them, and the slower one's share."""
    small, *first_cycle = rigid_lid(40_000, 100, 1)
    small.cycle(*first_cycle, 0)  # loads the kernels
    assimilator, estimate, observations = rigid_lid(spacing, count, steps)
    seconds, stepper, taken = [assimilator.watch.read()], assimilator.stepper, []

    def counted(batch, start, end, step=stepper.step):
        taken.append(end)
        step(batch, start, end)

    stepper.step = counted
    for cycle in range(2):
        estimate = assimilator.cycle(estimate, observations, cycle)[0]
        seconds.append(assimilator.watch.read())
    assert len(taken) == 1 + steps
    analyses, (_, forecast) = (
        np.diff([own[phase] for own in seconds]).tolist() for phase in ("filter", "evolve")
    )
    return {
        "unknowns": assimilator.dynamics.space.dimension,
        "readings": count,
        "analyses": analyses,
        "steps": steps,
        "forecast": forecast,
        "share": max(analyses) / (max(analyses) + forecast),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dapper", metavar="PYTHON", help="a Python that has dapper")
    parser.add_argument("--spacing", type=float, default=1900)
    parser.add_argument("--readings", type=int, default=100_000)
    parser.add_argument("--steps", type=int, default=20)
    arguments = parser.parse_args()
    threadpool_limits(1)
    if arguments.dapper:
        print(json.dumps(against_dapper(arguments.dapper)), flush=True)
    print(json.dumps(share_of_a_cycle(arguments.spacing, arguments.readings, arguments.steps)))
