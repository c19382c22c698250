"""The modelled efficiency of each ocean's cycle on 10,000 ranks, and a check of the model's counts.

    python benchmarks/scaling.py                     # the model, from one rank's CPU times
    python benchmarks/scaling.py RANKS [LAYER...]    # its counts, against those of a run on 4, 9, 16... ranks

The sea is a closed square of water over a sloping bottom, with 20 modes.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from mpido.assimilation.schedule import plan_schedule
from mpido.case.case import Case
from mpido.mixture.mixture import Mixture, draw_share
from mpido.parallel.launch import launcher_rank, local_launch
from mpido.workflows.scale.projection import CYCLE_STEPS, Speeds, modelled_counts, modelled_cycle, projection

LAYERS = {
    "rigid_lid": {},
    "free_surface": {},
    "reduced_gravity": {"reduced_gravity": 0.02, "thickness": 200},
    "slab": {"thickness": 30},
}
SIDE, LEAST_SIDE, SPACING, ROWS = 141, 8, 2000.0, 21  # a rank's square has 19,881 cells
SAMPLES = 300  # many ranks share the samples' work, and repeat only the drawing of one block of the 10,000
RANKS = (100, 1000, 10_000)
REPEATS = {"third moments": 1, "Gaussian": 7}  # the quicker cycle feels the machine's drift more
SENT = ("messages", "bytes", "entries", "products")


def square_sea(layer, side):
    length = side * SPACING
    ocean = {"layer": layer, "depth": f"500 + 2000 * x / {length}", "coriolis": 1e-4, "viscosity": 50}
    ocean |= {
        "drag": {"rate": 1e-6},
        "wind": {"u": f"stress * cos(3 * y / {length})"},
        "length": SIDE * SPACING / 5,
    }
    places = {axis: [0.3 * length, 0.5 * length, 0.8 * length] for axis in "xy"}
    return Case.from_tables(
        {
            "time": {"end": 3600, "every": 3600},
            "grid": {"size": [length, length], "spacing": SPACING},
            "parameters": {"stress": {"uniform": [0.02, 0.1]}},
            "ocean": ocean | LAYERS[layer],
            "prior": {"kind": "kl"},
            "do": {"modes": ROWS - 1, "max_modes": ROWS - 1, "samples": SAMPLES},
            "filter": {"noise_shapes": 15},
            "truth": {"sensors": [{"variables": ["u", "v"], **places, "error": 0.05}]},
        }
    )


def measured(case, comm, steps, gaussian):
    """Measure with the solver that many ranks take, and with third moments or without."""
    from mpido.discretisation.pressure import TRANSFORM_LIMITS
    from mpido.do import closure
    from mpido.workflows.scale.measuring import measure

    limit = math.inf if gaussian else 0
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.dict(TRANSFORM_LIMITS, ranks=0),
        mock.patch.multiple(closure, MOST_SKEW=math.inf, MOST_BEND=limit),
    ):
        return measure(case, plan_schedule(case), comm, comm.bcast(Path(scratch)), steps, time.process_time)


def seconds_of(job, times=20):
    job()
    began = time.process_time()
    for _ in range(times):
        job()
    return (time.process_time() - began) / times


def solver_speeds():
    """Return the `Speeds` of the pressure's shared cells: in a front, and in a rank's own factor."""
    from mpi4py import MPI

    from mpido.discretisation import dissection, panels, shared_cells
    from mpido.discretisation.grid import Grid, Stagger

    blocks = [panels.in_panels(np.ones((4 * SIDE, SIDE))) for _ in range(12)]  # more than any rank's fronts

    def by_entry(width):
        right, out = np.ones((width, 4 * SIDE)), np.ones((width, SIDE))
        seconds = seconds_of(lambda: [panels.multiply_panels(right, *block, out) for block in blocks])
        return seconds / (len(blocks) * 4 * SIDE**2)

    narrow = by_entry(1)
    product = (by_entry(ROWS) - narrow) / (ROWS - 1)
    small = shared_cells.lone_front(32)
    level = 2 * seconds_of(lambda: small.solve(2), 200)  # it has one route, and a real one has several

    grid = Grid(MPI.COMM_SELF, (SIDE + 1, SIDE + 1), 1.0)
    wet, ones, rows = grid.inside(Stagger.CENTRE), np.ones((2, grid.size)), np.ones((ROWS, 2 * grid.size))
    alone = dissection.DissectionSolver(grid, wet, ones, ones, ones[0])
    ranks = np.arange(3)[:, None] * np.isin(grid.index, (0, SIDE)).any(axis=0)
    room = np.zeros((ROWS, np.count_nonzero(ranks.any(axis=0) & wet)))
    elsewhere = SimpleNamespace(room=lambda _: room, solve=lambda _: None)  # whose levels are counted
    with mock.patch.multiple(dissection, _touching_ranks=lambda *_: ranks, SharedCells=lambda *_: elsewhere):
        among = dissection.DissectionSolver(grid, wet, ones, ones, ones[0])
    more = [
        seconds_of(lambda: among.project(rows), 3) - seconds_of(lambda: alone.project(rows), 3)
        for _ in range(25)
    ]
    return {
        "level": level,
        "entry": narrow - product,
        "product": product,
        "rim": float(np.median(more)) / (ROWS * SIDE**2),
    }


def one_model(layer, gaussian):
    """Return an ocean's modelled efficiencies, and on the most ranks the seconds of a cycle by cause."""
    from mpi4py import MPI

    normal = Mixture(np.ones(1), np.zeros((1, ROWS - 1)), np.eye(ROWS - 1)[None])
    drawing = partial(draw_share, normal, 10_000, np.random.default_rng(0), slice(0, 1))
    small, point = (
        measured(square_sea(layer, side), MPI.COMM_SELF, CYCLE_STEPS, gaussian) for side in (LEAST_SIDE, SIDE)
    )
    speeds = Speeds(small.cycle(CYCLE_STEPS) + seconds_of(drawing, 3), **solver_speeds())
    return {
        "efficiency": {n: projection(point, n * 20_000, n, speeds)[1] for n in RANKS},
        "seconds": modelled_cycle(point, RANKS[-1] * 20_000, RANKS[-1], speeds),
        "speeds": speeds._asdict(),
    }


def efficiencies():
    """Return each ocean's median measurement, with every one's efficiency on the most ranks."""
    out = {}
    with threadpool_limits(1):
        for layer, (closure, repeats) in product(LAYERS, REPEATS.items()):
            found = [one_model(layer, closure == "Gaussian") for _ in range(repeats)]
            found.sort(key=lambda own: own["efficiency"][RANKS[-1]])
            every = [own["efficiency"][RANKS[-1]] for own in found]
            out[f"{layer}, {closure}"] = found[repeats // 2] | {"every": every}
    return out


def solve_counts(world):
    """Return a full-size solve's counts, of each level's busiest rank, and the divergence that it leaves."""
    from mpido.discretisation.grid import Grid, Stagger, X, Y
    from mpido.discretisation.pressure import PressureProjection

    grid = Grid(world, (SIDE * math.isqrt(world.size),) * 2, 1.0)
    depth = grid.inside(Stagger.CENTRE) * (1 + 4 * grid.index[X] / grid.cells[X])
    depth = np.array([np.minimum(depth, grid.shifted(depth, axis, -1)) for axis in (X, Y)])
    projection = PressureProjection(grid, 1.0 * (depth > 0), depth)
    flows = np.random.default_rng(world.rank).uniform(size=(ROWS, 2, grid.size))
    projection.project(flows.reshape(ROWS, -1))
    counts = projection.solver.shared.longest_path(ROWS)
    grid.exchange(fluxes := flows * depth)
    gains = sum(grid.shifted(fluxes[:, axis], axis, 1) - fluxes[:, axis] for axis in (X, Y))
    return dict(counts) | {"divergence": grid.communicator.max(np.abs(grid.block(gains)).max())}


def check_counts(layers):
    """Print the busiest rank's counts and the model's: for a solve, and a small sea's step and analysis."""
    from mpi4py import MPI

    from mpido.parallel.world import on_root, together
    from mpido.session.warm_up import compile_once

    def show(what, counted, calls, cells):
        sent = modelled_counts(calls, cells, world.size)
        modelled = dict(calls) | {name: sent[name] + sent.get(f"ghost {name}", 0) for name in SENT}
        modelled = {name: count for name, count in modelled.items() if name in counted}
        if world.rank == 0:
            print(json.dumps({"what": what, "counted": counted, "modelled": modelled}), flush=True)

    with together(world := MPI.COMM_WORLD):
        compile_once(world)
        show("a solve", solve_counts(world), Counter(projections=1, solves=ROWS), SIDE**2 * world.size)
        for layer in layers:
            case = square_sea(layer, 2 * LEAST_SIDE * math.isqrt(world.size))
            alone = on_root(world, lambda case=case: measured(case, MPI.COMM_SELF, 2, False))
            counted, calls = (
                {name: point.traffic[name] + point.analysis[name] for name in point.COUNTS}
                for point in (measured(case, world, 2, False), alone)
            )
            show(layer, counted, calls, alone.cells)


if __name__ == "__main__":
    if launcher_rank() is not None:
        check_counts(sys.argv[2:] or LAYERS)
    elif sys.argv[1:]:
        launcher, variables = local_launch(int(sys.argv[1]))
        subprocess.run([*launcher, sys.executable, *sys.argv], env=variables, check=True)
    else:
        print(json.dumps(efficiencies(), indent=1))
