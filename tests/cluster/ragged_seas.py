"""On six ranks: project flows on ragged seas, split in the given ways, and check them against one rank's.

Each argument is a split, such as 2x3, which the first so many ranks take.
"""

import sys
from itertools import product

import numpy as np
from mpi4py import MPI

from mpido.discretisation import pressure
from mpido.discretisation.grid import Grid, Stagger, X, Y
from mpido.kernels.simd import TILE, aligned_zeros
from mpido.parallel.mpi_communicator import TRAFFIC, MpiCommunicator
from mpido.parallel.world import together, wait_for_all
from mpido.workflows.scale.projection import shared_counts

CELLS, ROWS = (31, 22), TILE + 2
SEAS = ("closed", "open", "periodic", "leaking")


def projected(comm, split, sea, water, cells):
    """Return a grid, and (row, field, x, y) on its own points: the projected flows, and any pressure."""
    rng, wraps = np.random.default_rng(0), sea == "periodic"
    grid = Grid(comm, cells, 1.0, (wraps, wraps), split)
    points = tuple(grid.index[axis] % grid.points[axis] for axis in (X, Y))
    depths = 10 ** rng.uniform(-2, 1, grid.points) * (rng.random(grid.points) < water)
    depths[:12, :12] *= water == 1  # some ranks have no water at all
    depth = depths[points] * grid.inside(Stagger.CENTRE)
    face_depth = np.array([np.minimum(depth, grid.shifted(depth, axis, -1)) for axis in (X, Y)])
    if sea == "open":
        face_depth[X] += (grid.index[X] == cells[X]) * grid.shifted(depth, X, -1)
    noise = rng.standard_normal((ROWS, 3, *grid.points))[:, :, *points] * grid.owned
    flows, inverse_mass = aligned_zeros(ROWS, 2 * grid.size), (face_depth > 0).astype(float)
    flows[:] = (noise[:, :2] * inverse_mass).reshape(flows.shape)
    level = np.zeros((ROWS, grid.size))
    if sea == "leaking":
        helmholtz = pressure.PressureProjection(grid, face_depth, leak=0.1 * (depth > 0))
        level = helmholtz.relax(flows, noise[:, 2].copy())
    else:
        pressure.PressureProjection(grid, inverse_mass, face_depth).project(flows)
    return grid, grid.block(np.hstack([flows, level]).reshape(ROWS, 3, -1))


def check_split(comm, split, sea, water, cells=CELLS):
    grid, mine = projected(comm, split, sea, water, cells)
    whole = projected(MPI.COMM_SELF, (1, 1), sea, water, cells)[1]
    expected = whole[:, :, slice(*grid.ranges[X]), slice(*grid.ranges[Y])]
    np.testing.assert_allclose(mine, expected, rtol=0, atol=1e-10, err_msg=f"{split} {sea} {water}")


def check_counts(world, side=40):
    """The model of scaling knows what a solve sends, and what it multiplies."""
    grid = Grid(world, (3 * side, 2 * side), 1.0, split=(3, 2))
    helmholtz = pressure.PressureProjection(grid, np.ones((2, grid.size)), leak=np.full(grid.size, 1e-3))
    before = TRAFFIC.copy()
    helmholtz.relax(aligned_zeros(ROWS, 2 * grid.size), aligned_zeros(ROWS, grid.size))
    assert not (TRAFFIC - before).keys() & {"reductions", "exchanges"}
    counted, modelled = helmholtz.solver.shared.longest_path(ROWS), shared_counts((3, 2), side, ROWS)
    for name in ("messages", "bytes", "products"):
        assert 0.5 < counted[name] / modelled[name] < 1.1, (counted, modelled)


def check_narrow_exchange(world):
    """Only the ghosts that are read need be sent."""
    grid = Grid(world, CELLS, 1.0, (True, False), (3, 2))
    whole = np.arange(1.0, 5).reshape(2, 2, 1) * (1 + grid.numbers) * grid.owned
    narrow, reads, before = whole.copy(), frozenset([(0, 1, 0), (1, -1, 1)]), TRAFFIC["bytes"]
    grid.exchange(narrow.reshape(2, -1), reads)
    sent = TRAFFIC["bytes"] - before
    grid.exchange(whole)
    assert 0 < sent < (TRAFFIC["bytes"] - before - sent) / 2
    for field, i, j in reads:
        points = np.flatnonzero(grid.owned) + i * grid.stride + j
        np.testing.assert_array_equal(narrow[:, field, points], whole[:, field, points])


def check_gather(ranks):
    """Parts may be uneven or empty, and an empty one may have another type."""
    parts = [np.arange(2.0 * rank).reshape(2, rank) + 0.5 for rank in range(ranks.size)]
    mine = parts[ranks.rank] if ranks.rank else np.zeros((2, 0), int)
    np.testing.assert_array_equal(ranks.gather(mine), np.hstack(parts))


def main(splits):
    world, pressure.TRANSFORM_LIMITS["faces"] = MPI.COMM_WORLD, -1
    for split in splits:
        comm = world.Split(world.rank < split[X] * split[Y])
        for sea, water in product(SEAS, (0.62, 1)) if world.rank < split[X] * split[Y] else ():
            check_split(comm, split, sea, water)
        wait_for_all(world)
    for sea, water in zip(SEAS, (1, 0.62, 0.9, 1), strict=True):  # with edges far longer than their skeletons
        check_split(world, (3, 2), sea, water, (150, 170))
    check_counts(world)
    check_narrow_exchange(world)
    check_gather(MpiCommunicator(world))


if __name__ == "__main__":
    with together(MPI.COMM_WORLD):
        main([tuple(map(int, word.split("x"))) for word in sys.argv[1:]])
