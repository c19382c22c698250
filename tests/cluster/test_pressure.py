"""Every pressure solver gives the same projection, on any coast."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpi4py import MPI
from support import on_ranks

from mpido.discretisation import pressure
from mpido.discretisation.dissection import DissectionSolver
from mpido.discretisation.grid import Grid, Stagger, X, Y
from mpido.kernels.simd import TILE, aligned_zeros
from mpido.workflows.run import petsc_options


def random_sea(seed, periodic, rows):
    """Return a grid, mobilities with islands and ponds, and rows of flows."""
    rng, grid = np.random.default_rng(seed), Grid(MPI.COMM_SELF, (13, 9), 1.0, (periodic, False))
    grid.exchange(
        depth := rng.uniform(0.1, 2, grid.size) * (rng.random(grid.size) < 0.7) * grid.inside(Stagger.CENTRE)
    )
    inverse_mass = np.array([np.minimum(depth, grid.shifted(depth, axis, -1)) for axis in (X, Y)])
    flows = aligned_zeros(rows, 2 * grid.size)
    flows[:] = inverse_mass.ravel() * rng.standard_normal(flows.shape) * np.logspace(-6, 3, rows)[:, None]
    grid.exchange(flows)
    return grid, inverse_mass, flows


def divergence(grid, flows):
    u, v = flows.reshape(len(flows), 2, -1).swapaxes(0, 1)
    return (grid.shifted(u, X, 1) - u + grid.shifted(v, Y, 1) - v)[:, grid.owned]


@settings(max_examples=10)
@given(st.integers(0, 1000), st.booleans(), st.sampled_from([1, 5, TILE + 3]))
def test_nested_dissection_leaves_no_divergence(seed, periodic, rows):
    grid, inverse_mass, flows = random_sea(seed, periodic, rows)
    before = flows.copy()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(pressure.TRANSFORM_LIMITS, "faces", 0)
        pressure.PressureProjection(grid, inverse_mass).project(flows)
    grid.exchange(flows)
    assert np.all(np.abs(divergence(grid, flows)) < 1e-11 * np.abs(before).max(axis=1, keepdims=True))
    # The projection is orthogonal in the inner product weighted by one over the mobility.
    weights = (grid.owned / np.where(inverse_mass > 0, inverse_mass, np.inf)).ravel()
    np.testing.assert_allclose((flows * before) @ weights, flows**2 @ weights, rtol=1e-9)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.booleans(), st.sampled_from([1, 2, 7]))
def test_a_ragged_coast_takes_all_rows_at_once_and_changes_no_digit(seed, periodic, rows):
    grid, inverse_mass, together = random_sea(seed, periodic, rows)
    one_by_one, sizes = aligned_zeros(*together.shape), np.abs(together).max(axis=1, keepdims=True)
    one_by_one[:] = together
    (usual := pressure.PressureProjection(grid, inverse_mass)).project(one_by_one)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pressure, "CACHED_POINTS", 0)
        (ragged := pressure.PressureProjection(grid, inverse_mass)).project(together)
    assert usual.at_once and not ragged.at_once
    np.testing.assert_array_equal(together, one_by_one)
    grid.exchange(together)
    assert np.all(np.abs(divergence(grid, together)) < 1e-9 * sizes)


@pytest.mark.parametrize(
    ("options", "solver"),
    [
        (f"-pc_type {pressure.MULTIGRID}", ("cg", pressure.MULTIGRID)),
        ("-ksp_type cg", ("cg", "python")),
        ("-ksp_converged_reason", ("preonly", "python")),
    ],
)
def test_a_users_own_solver_is_used_and_treats_small_rows_as_large_ones(monkeypatch, options, solver):
    grid, depth, exact = random_sea(0, False, 4)
    iterated, inverse_mass = aligned_zeros(*exact.shape), (depth > 0).astype(float)
    iterated[:] = exact
    monkeypatch.setitem(pressure.TRANSFORM_LIMITS, "faces", 0)
    pressure.PressureProjection(grid, inverse_mass, depth).project(exact)
    with petsc_options(options):
        (projection := pressure.PressureProjection(grid, inverse_mass, depth)).project(iterated)
    assert (projection.ksp.getType(), projection.ksp.getPC().getType()) == solver
    assert np.all(np.abs(iterated - exact) < 1e-7 * np.abs(exact).max(axis=1, keepdims=True))


def test_a_closed_seas_anchor_does_not_gather_every_cells_rounding(monkeypatch):
    """A flow against a coast takes a pressure that is as many times its size as the sea is long."""
    grid = Grid(MPI.COMM_SELF, (200, 200), 1.0)
    depth = grid.inside(Stagger.CENTRE) * (1 + grid.index[X] / 70)
    depth = np.array([np.minimum(depth, grid.shifted(depth, axis, -1)) for axis in (X, Y)])
    monkeypatch.setitem(pressure.TRANSFORM_LIMITS, "faces", 0)
    pressure.PressureProjection(grid, 1.0 * (depth > 0), depth).project(flows := np.ones((1, 2 * grid.size)))
    assert np.abs(divergence(grid, flows * depth.ravel())).max() < 1e-11


def test_any_split_of_a_ragged_sea_gives_the_flows_of_one_rank():
    on_ranks(6, Path(__file__).parent / "ragged_seas.py", "2x1", "1x3", "2x2", "3x2", "5x1")


def test_the_factor_of_a_square_sea_grows_as_n_log_n():
    """George's straight lines give 7.75 log2(side) - 24 entries a cell, or 38 here, and a band 256."""
    grid = Grid(MPI.COMM_SELF, (256, 256), 1.0)
    wet, ones = grid.inside(Stagger.CENTRE), np.ones((2, grid.size))
    assert len(DissectionSolver(grid, wet, ones, ones, ones[0]).factor.columns.values) < 26 * 256**2
