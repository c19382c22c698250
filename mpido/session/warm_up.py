"""Compiling the kernels on one rank for each kind of processor while the others wait.

numba's cache has no lock.
"""

import contextlib

import numpy as np

from mpido.assimilation.filter import Assimilator
from mpido.assimilation.schedule import plan_schedule
from mpido.case.case import Case
from mpido.dynamics.interface import Dynamics
from mpido.kernels.compiling import CACHE
from mpido.kernels.differences import convergence, subtract_gradient
from mpido.kernels.simd import TILE
from mpido.parallel.installed import HAS_PETSC
from mpido.parallel.mpi import MPI
from mpido.parallel.world import on_root

if HAS_PETSC:  # not on first use, since all the ranks must start it together
    from mpido.discretisation.dissection import DissectionSolver
    from mpido.discretisation.grid_dynamics import GridDynamics
    from mpido.discretisation.pressure_equation import PressureEquation
    from mpido.discretisation.rim_coupling import coupling_of, from_rim, to_rim
    from mpido.discretisation.shared_cells import lone_front
    from mpido.discretisation.transform import Rectangle, TransformSolver

TINY = {"grid.spacing": 0.5, "time.end": 1, "do.samples": 100, "prior.spin_up": 1, "prior.window": 0}


def _solve_in_other_ways(dynamics: Dynamics) -> None:
    """Reach the pressure's kernels that other coasts, sizes and splits take."""
    assert isinstance(dynamics, GridDynamics)
    equation = PressureEquation(dynamics.grid, dynamics.layout.inverse_mass[:2])
    grid, faces, flows = dynamics.grid, equation.faces(), dynamics.zeros(2)
    convergence(faces, flows, right := np.zeros((2, *grid.points)))
    subtract_gradient(faces, np.zeros((2, grid.size)), flows)
    box, unaltered = Rectangle(grid.cells, equation.open_ends, grid.periodic), np.zeros(0)
    (solver := TransformSolver(box, (unaltered,) * 3)).solve(right, right)
    solver.project_slab(flows, faces, grid.communicator)
    ones = np.ones((2, grid.size))
    DissectionSolver(grid, equation.wet, ones, ones, ones[0]).project(flows)
    coupling, tiles, shared = coupling_of(np.eye(1), 0, 0, 0), np.zeros((1, 2, TILE)), lone_front(2)
    to_rim(coupling, tiles, 0, shared.room(2))
    shared.solve(2)
    from_rim(coupling, shared.room(2), 0, tiles)


def compile_once(world: MPI.Comm) -> None:
    """Take a tiny case through one cycle, unless that has been done for these kernels."""

    def rehearse() -> None:
        if (done := CACHE / "complete").exists():
            return
        case = Case.load("obstacle", TINY)
        model = case.candidates["circle"]
        assimilator = Assimilator(model, model.build(MPI.COMM_SELF), case.settings.seed)
        prior = assimilator.prior(case.settings.time.start)
        assimilator.cycle(prior, assimilator.observation_model(plan_schedule(case)), 0)
        _solve_in_other_ways(assimilator.dynamics)
        with contextlib.suppress(OSError):  # a site's installation may be read-only
            done.touch()

    if world.size > 1 and HAS_PETSC:
        alike = world.Split(world.allgather(CACHE).index(CACHE))  # nodes may differ in their processors
        on_root(alike, rehearse)
        alike.Free()
