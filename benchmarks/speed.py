"""Measure mpido and its peers side by side, and write the tables and the plot of docs/performance.md.

    python3 run.py python benchmarks/speed.py [PART...] [--jax PYTHON]

Run nothing else meanwhile. Each part's figures are kept in benchmarks/out/speed, so parts can be run again
alone. The peers are JAX-CFD, in the Python that --jax names, and icoFoam, if it is on PATH.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import mixture
import peer_icofoam
import roofline
import speed_runs
import speed_steps
from runs import OUT, SHARED
from speed_report import write_page
from threadpoolctl import threadpool_limits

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
    learner = speed_steps.circle()
    prior = learner.start().state
    before = speed_steps.time_unit(learner, prior)
    script = SHARED / "yardstick" / "step_time.py"
    yardstick = (
        printed(sys.executable, script, NUMBA_CACHE_DIR=str(OUT / "numba")) if script.exists() else None
    )
    return {
        "do": max(before, speed_steps.time_unit(learner, prior)),
        "yardstick": yardstick,
        "members": speed_steps.members_time_unit(learner, prior, 10),
        "roofline": roofline.measure(learner, prior),
    }


def peers(arguments):
    found = {"mpido": [{"settings": "defaults", **speed_steps.taylor_green(*VORTEX)}]}
    if arguments.jax:
        found["JAX-CFD"] = printed(arguments.jax, HERE / "peer_jax_cfd.py", json.dumps(VORTEX))
    if shutil.which("icoFoam"):
        found["icoFoam"] = [peer_icofoam.taylor_green(*VORTEX, steps) for steps in (100, 200)]
    return found


PARTS = {
    "evolution": evolution,
    "sizes": lambda _: {
        k: printed(sys.executable, HERE / "speed_steps.py", json.dumps(v)) for k, v in SIZES.items()
    },
    "peers": peers,
    "mixture": lambda _: mixture.measure(),
    "start": lambda _: sorted(speed_runs.start_up() for _ in range(5))[2],
    "memory": lambda _: speed_runs.memory_growth(),
    "split": lambda _: speed_runs.throughput("--only", "square"),
    "five": lambda _: speed_runs.throughput(),
    "full": lambda _: speed_runs.full_run(),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--jax", metavar="PYTHON", help="a Python that has jax and jax-cfd")
    arguments, folder = parser.parse_args(), OUT / "speed"
    folder.mkdir(parents=True, exist_ok=True)
    threadpool_limits(1)
    for name in arguments.parts or PARTS:
        figures = json.dumps(PARTS[name](arguments))
        (folder / f"{name}.json").write_text(figures)
        print(name, figures, flush=True)
    if (folder / "evolution.json").exists():
        write_page({path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")})


if __name__ == "__main__":
    main()
