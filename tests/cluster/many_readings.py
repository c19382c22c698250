"""Two cycles of thousands of readings, on all the ranks of a launch and on one. It fails if they differ."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from cases import SHAPES
from mpi4py import MPI

from mpido.assimilation import mixture_analysis
from mpido.assimilation.filter import Assimilator
from mpido.assimilation.schedule import plan_schedule
from mpido.case.case import Case

COUNT, WORLD = 4400, MPI.COMM_WORLD
FILE = Path(sys.argv[1], f"readings-{WORLD.rank}.csv")
ALONE = {"observations.correlation": 0}
TRIALS = [  # the settings, and what becomes of the readings
    (ALONE, lambda table: table),
    ({"observations.correlation_length": 5, "observations.patch": 0.5}, lambda table: table),
    (ALONE, lambda table: table.assign(lognormal=table["variable"].eq("u").astype(int))),
    ({}, lambda table: table.drop(columns="error")),
    (ALONE | {"filter.analysis": "local", "do.max_modes": 12}, lambda table: table),
]


def readings():
    """Return a stream's, with a few wild ones."""
    rng = np.random.default_rng(0)
    x, y = np.tile(rng.uniform([5, 0], [16, 6], (COUNT, 2)).T, 2)
    values = np.resize([1, 0], len(x)) + 0.1 * rng.normal(size=len(x)) + 9 * (rng.random(len(x)) < 2e-3)
    times, variables = np.repeat([0.01, 0.02], COUNT), np.resize(["u", "v"], len(x))
    return pd.DataFrame({"time": times, "x": x, "y": y, "variable": variables, "value": values, "error": 0.1})


def outcome(case, comm):
    model = case.candidates["circle"]
    assimilator = Assimilator(model, model.build(comm), 0)
    estimate, observations = assimilator.prior(0.0), assimilator.observation_model(plan_schedule(case))
    for cycle in range(2):
        estimate, record, details = assimilator.cycle(estimate, observations, cycle)
    assert record.outliers
    tests = np.ravel(list(record.chi_squares.values()))
    return np.r_[
        record.log_likelihood, record.parameters["Re"], tests, record.outliers, details.scores.ravel()
    ]


def score(prior, observed, level, usual=mixture_analysis.score):
    scored.append(len(observed.innovations))
    return usual(prior, observed, level)


mixture_analysis.score, scored = score, []
for settings, change in TRIALS:
    change(readings()).to_csv(FILE, index=False)
    scored.clear()
    case = Case.load("obstacle", SHAPES | settings | {"observations.files": str(FILE)})
    shared = outcome(case, WORLD)
    assert max(scored, default=0) <= COUNT / 2
    if WORLD.rank == 0:
        np.testing.assert_allclose(shared, outcome(case, MPI.COMM_SELF), atol=1e-6, err_msg=str(settings))
