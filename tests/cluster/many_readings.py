"""Two cycles of thousands of readings and samples, on four ranks and on one.

It fails if they differ, or if some step is not shared out.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from cases import SHAPES
from mpi4py import MPI

from mpido import System
from mpido.assimilation import mixture_analysis, observation_model
from mpido.assimilation.filter import Assimilator
from mpido.assimilation.local import neighbourhoods
from mpido.assimilation.local.evidence import Blocks
from mpido.assimilation.schedule import plan_schedule
from mpido.case.case import Case
from mpido.discretisation import grid
from mpido.discretisation.grid_space import GridSpace
from mpido.mixture import mixture

COUNT, WORLD = 6000, MPI.COMM_WORLD
FILE = Path(sys.argv[1], f"readings-{WORLD.rank}.csv")
ALONE, LOCAL = {"observations.correlation": 0}, {"filter.analysis": "local", "do.max_modes": 12}
PERIODIC = {"boundaries.south": "periodic", "boundaries.north": "periodic"}
STEPS = [  # where each is, and how many readings or samples it is given
    (GridSpace, "interpolation", lambda space, variable, points: len(points["x"])),
    (observation_model, "averaging_weights", lambda sites, *_: len(sites.labels)),
    (observation_model, "sensor_keys", lambda variables, codes, _: len(codes)),
    (mixture_analysis, "score", lambda prior, observed, level: len(observed.innovations)),
    (mixture, "_draw", lambda _, ends, rng: ends[-1] * (ends[-1] > 1000)),  # fewer are not shared out
    (neighbourhoods.Cells, "of", lambda positions, periods: len(positions)),
    (Blocks, "conditionals", lambda blocks, table, errors, _: len(errors)),
]


def readings():
    """Return a stream's, with a few wild ones. Many are equally far apart, and the second's have moved."""
    rng = np.random.default_rng(0)
    x, y = np.tile(rng.uniform([0.1, 0.1], [15.9, 5.9], (COUNT, 2)).T.round(1), 2)
    x[-1] = 8
    values = np.resize([1, 0], len(x)) + 0.1 * rng.normal(size=len(x)) + 9 * (rng.random(len(x)) < 2e-3)
    times, variables = np.repeat([0.01, 0.02], COUNT), np.resize(["u", "v"], len(x))
    return pd.DataFrame({"time": times, "x": x, "y": y, "variable": variables, "value": values, "error": 0.1})


def flow(settings, table):
    table.to_csv(FILE, index=False)
    return Case.load("obstacle", SHAPES | settings | {"observations.files": str(FILE)}).only(["circle"])


def ring(table):
    """Every rank holds all of its state."""
    table.assign(x=np.arange(len(table)) % 3000, y=0, variable="X").to_csv(FILE, index=False)
    system = System(
        variables=["X"], initial=np.zeros(3000), step=lambda x, p, a, b: x + p["push"], periods=[3000]
    )
    tables = {"system": system, "parameters": {"push": {"normal": [0, 1]}}, "filter": {"radius": 5}}
    return Case.from_tables(tables | {"observations": {"files": str(FILE)}})


def cases(table):
    """Yield each with the steps that it need not share out."""
    yield flow(ALONE | {"do.samples": 16_000}, table), ()
    yield flow({"observations.correlation_length": 5, "observations.patch": 0.5}, table), ()
    yield flow(ALONE, table.assign(lognormal=table["variable"].eq("u").astype(int))), ("interpolation",)
    yield flow({}, table.drop(columns="error")), ()
    yield flow(ALONE | {"filter.process_noise": False}, table), ()
    yield flow(ALONE | LOCAL | PERIODIC | {"filter.radius": 0.3}, table), ()
    yield (
        flow(ALONE | LOCAL, table.assign(error=0.5, x=8 + table["x"] / 4)),
        ("interpolation", "of", "conditionals"),
    )
    yield flow(LOCAL, table), ("of", "conditionals")
    yield ring(table), ()


def outcome(case, comm):
    model = case.candidates[case.chosen[0]]
    assimilator = Assimilator(model, model.build(comm), 0)
    estimate, observations = assimilator.prior(0.0), assimilator.observation_model(plan_schedule(case))
    given.clear()
    for cycle in range(2):
        estimate, record, details = assimilator.cycle(estimate, observations, cycle)
    assert record.outliers
    found = record.parameters.values(), record.chi_squares.values(), record.learned.values()
    figures = np.concatenate([np.ravel(list(own)) for own in found])
    return np.r_[record.log_likelihood, figures, record.outliers, details.scores.ravel()], given.copy()


def count(owner, name, size):
    def counted(*arguments):
        given[name] += size(*arguments)
        return usual(*arguments)

    usual = getattr(owner, name)
    setattr(owner, name, counted)


given, grid.choose_split = Counter(), lambda cells, ranks, asked: (2, 2) if ranks == 4 else (ranks, 1)
for step in STEPS:
    count(*step)
for number, (case, repeated) in enumerate(cases(readings())):
    shared, own = outcome(case, WORLD)
    each = WORLD.gather(own)
    if WORLD.rank == 0:
        alone, whole = outcome(case, MPI.COMM_SELF)
        np.testing.assert_allclose(shared, alone, atol=1e-6, err_msg=f"case {number}")
        shares = {name: max(own[name] for own in each) / size for name, size in whole.items() if size}
        print(number, shares, flush=True)
        assert all(share < 0.5 for name, share in shares.items() if name not in repeated)
