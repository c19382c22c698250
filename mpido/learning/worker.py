"""What one group of ranks does: it carries its candidates through their cycles, and stores what they find."""

import time
from typing import NamedTuple

import numpy as np
from mpi4py import MPI

from mpido.arrays import Array
from mpido.case.build import build_dynamics
from mpido.case.case import Case
from mpido.case.timetable import Timetable
from mpido.dynamics.interface import Dynamics
from mpido.errors import Diverged, MpidoError
from mpido.learning.checkpoint import load_belief, save_belief
from mpido.learning.learner import Belief, Learner
from mpido.learning.observer import Observer
from mpido.learning.stopwatch import Stopwatch
from mpido.learning.twin import simulate
from mpido.parallel.schedule import Turn
from mpido.storage.folder import Folder
from mpido.storage.pieces import stored_failure, write_failure, write_piece
from mpido.storage.records import Failure, Record


class Outcome(NamedTuple):
    candidate: str
    result: Record | Failure
    seconds: float


def maps_of(dynamics: Dynamics, rows: Array) -> dict[str, Array]:
    """Return each variable's mean, and its standard deviation if there are modes."""
    maps = {}
    for name in dynamics.variables:
        painted = dynamics.paint(rows, name)
        maps[f"{name}_mean"] = np.maximum(painted[0], 0) if name in dynamics.non_negative else painted[0]
        if len(rows) > 1:
            maps[f"{name}_std"] = np.sqrt(np.einsum("ijk,ijk->jk", painted[1:], painted[1:]))
    return maps


class Worker:
    """Every method is collective over the group."""

    def __init__(self, case: Case, folder: Folder, comm: MPI.Comm, watch: Stopwatch) -> None:
        self.case, self.folder, self.comm, self.watch = case, folder, comm, watch
        self.learners: dict[str, Learner] = {}
        self.observers: dict[str, Observer] = {}
        self.beliefs: dict[str, Belief] = {}

    def learner(self, name: str) -> Learner:
        if name not in self.learners:
            model = self.case.candidates[name]
            with self.watch("prior"):
                self.learners[name] = Learner(
                    self.case.settings, model, build_dynamics(model, self.comm), self.watch
                )
        return self.learners[name]

    def simulate_truth(self, timetable: Timetable) -> Array:
        def keep(cycle: int, rows: Array) -> None:
            with self.watch("write"):
                write_piece(
                    self.comm, self.folder.piece(None, cycle), dynamics.canvas, maps_of(dynamics, rows)
                )

        with self.watch("truth"):
            dynamics = build_dynamics(self.case.truth, self.comm)
            try:
                values = simulate(self.case.settings, self.case.truth, dynamics, timetable, keep)
            except Diverged as error:
                raise MpidoError(f"the twin's truth diverged: {error}") from None
        if not np.isfinite(values).all():
            raise MpidoError("the twin's readings are not all finite: check the quantities' formulas")
        return values

    def start(self, name: str) -> list[Outcome]:
        try:
            self.beliefs[name] = self.learner(name).start()
        except Diverged as error:
            return [self._fail(name, Failure(self.case.settings.time.start, f"in its prior, {error}"))]
        return []

    def run(self, turn: Turn, timetable: Timetable) -> list[Outcome]:
        name = turn.candidate
        outcomes: list[Outcome] = []
        if name not in self.beliefs:  # it failed in another group's turn
            return []
        learner = self.learner(name)
        if name not in self.observers:
            self.observers[name] = Observer(self.case.settings, learner.model, learner.dynamics, timetable)
        for cycle in turn.cycles:
            began = time.perf_counter()
            try:
                self.beliefs[name], record, details = learner.cycle(
                    self.beliefs[name], self.observers[name], cycle
                )
            except Diverged as error:
                return [*outcomes, self._fail(name, Failure(float(timetable.times[cycle]), str(error)))]
            with self.watch("write"):
                maps = maps_of(learner.dynamics, self.beliefs[name].state.fields)
                write_piece(
                    self.comm,
                    self.folder.piece(name, cycle),
                    learner.dynamics.canvas,
                    maps,
                    (record, details),
                )
            outcomes.append(Outcome(name, record, time.perf_counter() - began))
        return outcomes

    def _fail(self, name: str, failure: Failure) -> Outcome:
        self.beliefs.pop(name, None)
        if self.comm.rank == 0:
            write_failure(self.folder, name, failure)
        return Outcome(name, failure, 0.0)

    def hand_over(self, name: str, cycles_done: int) -> None:
        """Leave a candidate on disk for another group."""
        if belief := self.beliefs.pop(name, None):
            with self.watch("write"):
                save_belief(
                    self.comm, self.folder.checkpoint(name, cycles_done), self.learner(name).dynamics, belief
                )

    def take_over(self, name: str, cycles_done: int) -> None:
        if not stored_failure(self.folder, name):
            path = self.folder.checkpoint(name, cycles_done)
            with self.watch("write"):
                self.beliefs[name] = load_belief(path, self.learner(name).dynamics)
            self.comm.Barrier()
            if self.comm.rank == 0:
                path.unlink()
