"""Compiling the kernels on one rank while the others wait, since numba's cache has no lock."""

import contextlib

import numpy as np
from mpi4py import MPI

from mpido.case.build import build_dynamics
from mpido.case.case import Case
from mpido.case.timetable import plan_timetable
from mpido.grid.factor import FactorSolver
from mpido.kernels.compiling import CACHE
from mpido.learning.learner import Learner
from mpido.learning.observer import Observer
from mpido.parallel.world import on_root

TINY = {"grid.spacing": 0.5, "time.end": 1, "do.samples": 100, "prior.spin_up": 1, "prior.window": 0}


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
        FactorSolver(np.arange(2), np.arange(2), np.ones(2), 2).solve(np.ones((2, 2)), np.ones((2, 2)))
        with contextlib.suppress(OSError):  # a site's installation may be read-only
            done.touch()

    if world.size > 1:
        on_root(world, rehearse)
