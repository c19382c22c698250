"""Compiling the kernels on one rank while the others wait, since numba's cache has no lock."""

import contextlib

import numpy as np
from mpi4py import MPI

from mpido.case.build import build_dynamics
from mpido.case.case import Case
from mpido.case.timetable import plan_timetable
from mpido.dynamics.interface import Dynamics
from mpido.grid.factor import FactorSolver
from mpido.grid.pressure import Projection
from mpido.grid.transform import Rectangle, TransformSolver
from mpido.kernels.compiling import CACHE
from mpido.kernels.differences import convergence, subtract_gradient
from mpido.learning.learner import Learner
from mpido.learning.observer import Observer
from mpido.parallel.world import on_root
from mpido.physics.gridded import GridDynamics

TINY = {"grid.spacing": 0.5, "time.end": 1, "do.samples": 100, "prior.spin_up": 1, "prior.window": 0}


def _solve_in_other_ways(dynamics: Dynamics) -> None:
    """Reach the pressure's kernels that other coasts, sizes and splits take."""
    assert isinstance(dynamics, GridDynamics) and isinstance(dynamics.projection, Projection)
    grid, faces, flows = dynamics.grid, dynamics.projection.faces, dynamics.zeros(2)
    convergence(faces, flows, right := np.zeros((2, *grid.points)))
    subtract_gradient(faces, np.zeros((2, grid.size)), flows)
    box, unaltered = Rectangle(grid.cells, dynamics.projection.open_ends, grid.periodic), np.zeros(0)
    (solver := TransformSolver(box, (unaltered,) * 3)).solve(right, right)
    solver.project_slab(flows, faces, grid.team)
    FactorSolver(np.arange(2), np.arange(2), np.ones(2), 2).solve(np.ones((2, 2)), np.ones((2, 2)))


def compile_once(world: MPI.Comm) -> None:
    """Take a tiny case through one cycle, unless that has been done for these kernels."""

    def rehearse() -> None:
        if (done := CACHE / "complete").exists():
            return
        case = Case.load("obstacle", TINY)
        model = case.candidates["circle"]
        learner = Learner(case.settings, model, build_dynamics(model, MPI.COMM_SELF))
        learner.cycle(
            learner.start(), Observer(case.settings, model, learner.dynamics, plan_timetable(case)), 0
        )
        _solve_in_other_ways(learner.dynamics)
        with contextlib.suppress(OSError):  # a site's installation may be read-only
            done.touch()

    if world.size > 1:
        on_root(world, rehearse)
