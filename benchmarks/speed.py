"""Measure mpido and its peers side by side, and write the tables and the plot of docs/performance.md.

    python3 run.py python benchmarks/speed.py [PART...] [--jax PYTHON] [--dapper PYTHON] [--released FOLDER]

Run nothing else meanwhile. Each part's figures are kept in benchmarks/out/speed, so parts can be run alone
while the machine and mpido's source stay the same. The public solvers are JAX-CFD, in the Python that --jax
names, DAPPER likewise, and icoFoam, if it is on PATH. The parts dapper, lid, lid_analysis and scaling
are only printed: their figures are in docs/large-domains.md and docs/cluster.md.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import large_domain
import local_speed
import mixture
import peer_icofoam
import roofline
import scaling
import speed_runs
import speed_steps
from runs import OUT, SHARED
from speed_report import machine, write_page
from threadpoolctl import threadpool_limits
from twins import SPACING, Bench, draw_twin

HERE = Path(__file__).parent
VORTEX = ([16, 6], [320, 120], 1 / 80, 4.0)  # size, cells, viscosity, end
SIZES = {
    "paper": {},
    "cells": {"grid.spacing": 6 / 380},
    "samples": {"do.samples": 100_000},
    "8 modes": {"do.modes": 8},
    "32 modes": {"do.modes": 32},
}


def printed(*words, **variables):
    done = subprocess.run(words, env=os.environ | variables, check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout)


def evolution(_):
    """Ours is timed before and after the yardstick, and the slower counts."""
    assimilator = speed_steps.circle()
    prior = (estimate := assimilator.prior(0.0)).state
    ours = partial(speed_steps.time_unit, assimilator, prior)
    before, script = ours(), SHARED / "yardstick" / "step_time.py"
    yardstick = (
        printed(sys.executable, script, NUMBA_CACHE_DIR=str(OUT / "numba")) if script.exists() else None
    )
    return {
        "do": max(before, ours()),
        "yardstick": yardstick,
        "members": speed_steps.against_members(estimate, 10),
        "ranks": speed_steps.gaussian_steps(8, 32),
        "roofline": roofline.measure(assimilator, prior),
    }


def against_jax(python, ours, error):
    """Return its trials, and then time its best in turns with ours."""
    words = [python, HERE / "peer_jax_cfd.py", json.dumps(VORTEX)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as jax:
        trials = json.loads(jax.stdout.readline())
        best = best_trial(trials, error)

        def theirs():
            print(trials.index(best), file=jax.stdin, flush=True)
            return float(jax.stdout.readline())

        seconds = speed_steps.in_turns(30, ours, theirs)
    return {"trials": trials, "ours": seconds[0], "best": best | {"seconds": seconds[1]}}


def peers(arguments):
    (ours, error), found = speed_steps.taylor_green(*VORTEX), {}
    if arguments.jax:
        found["JAX-CFD"] = against_jax(arguments.jax, ours, error)
    if shutil.which("icoFoam"):
        trials = [peer_icofoam.taylor_green(*VORTEX, steps) for steps in (100, 200)]
        found["icoFoam"] = {"trials": trials, "ours": ours(), "best": best_trial(trials, error)}
    return {"mpido": {"trials": [{"seconds": ours(), "error": error}]}, **found}


def best_trial(trials, error):
    """Return the fastest that is about as accurate as ours, or else the most accurate."""
    equal = [trial for trial in trials if trial["error"] < 1.5 * error]
    return min(equal, key=lambda t: t["seconds"]) if equal else min(trials, key=lambda t: t["error"])


def ensemble(_):
    """Return the CPU time of five cycles of the five candidates, ours and an ensemble Kalman filter's."""
    spacing, members, end = 0.05, 100, 5
    bench = Bench({"grid.spacing": spacing, "do.samples": 10_000})
    refinement = round(SPACING / spacing)
    next(bench.gmm_do("circle", draw_twin(0, refinement, end)[2], 0))  # loads the kernels
    twins = [bench.run(method, 0, refinement, end) for method in (bench.gmm_do, bench.ensemble(members))]
    assert all(len(twin[str(end)]["log_probability"]) == len(bench.assimilators) for twin in twins), (
        "diverged"
    )
    return {"members": members, "seconds": [twin["seconds"] for twin in twins]}


def folder_of_this_source():
    paths = sorted(path for path in (HERE.parent / "mpido").rglob("*") if path.suffix in (".py", ".toml"))
    source = b"".join(path.read_bytes() for path in paths)
    return OUT / "speed" / hashlib.sha256(machine().encode() + source).hexdigest()[:16]


PARTS = {
    "evolution": evolution,
    "sizes": lambda _: {
        k: printed(sys.executable, HERE / "speed_steps.py", json.dumps(v)) for k, v in SIZES.items()
    },
    "peers": peers,
    "ensemble": ensemble,
    "dapper": lambda arguments: arguments.dapper and local_speed.against_dapper(arguments.dapper),
    "lid": lambda arguments: (
        arguments.released and large_domain.against_released(arguments.released.resolve())
    ),
    "lid_analysis": lambda _: local_speed.share_of_a_cycle(),
    "scaling": lambda _: scaling.efficiencies(),
    "mixture": lambda _: mixture.measure(),
    "start": lambda _: sorted(speed_runs.start_up() for _ in range(5))[2],
    "memory": lambda _: speed_runs.memory_growth(),
    "split": lambda _: speed_runs.throughput(1, "--only", "square"),
    "split_fixed": lambda _: speed_runs.throughput(1, "--only", "square", "--set", "do.tolerance=0"),
    "lockstep": lambda _: printed("mpiexec", "-n", "2", sys.executable, HERE / "speed_lockstep.py"),
    "five": lambda _: speed_runs.throughput(1),
    "full": lambda arguments: speed_runs.full_run(arguments.released),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--jax", metavar="PYTHON", help="a Python that has jax and jax-cfd")
    parser.add_argument("--dapper", metavar="PYTHON", help="a Python that has dapper")
    parser.add_argument("--released", metavar="FOLDER", type=Path, help="a checkout of 0.1.0")
    arguments, folder = parser.parse_args(), folder_of_this_source()
    folder.mkdir(parents=True, exist_ok=True)
    threadpool_limits(1)
    for name in arguments.parts or PARTS:
        figures = json.dumps(PARTS[name](arguments))
        (folder / f"{name}.json").write_text(figures)
        print(name, figures, flush=True)
    if (folder / "evolution.json").exists():
        write_page({path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")})
    else:
        print("The page is written once the part `evolution` has run too.")


if __name__ == "__main__":
    main()
