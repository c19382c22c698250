"""What one group of ranks does: it carries its candidates through their cycles, and stores what they find."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.analysis import FilterState
from mpido.assimilation.filter import Assimilator
from mpido.assimilation.observation_model import ObservationModel
from mpido.assimilation.records import CycleRecord, Failure
from mpido.assimilation.schedule import Schedule
from mpido.assimilation.twin import simulate
from mpido.assimilation.verification import calibrated_maps, scored_cycle
from mpido.case.case import Case
from mpido.dynamics.interface import Dynamics
from mpido.dynamics.output_maps import output_maps
from mpido.errors import Diverged, MpidoError, Stopped
from mpido.session.checkpointer import CheckpointPolicy, DiskCheckpointer
from mpido.session.mapped_cycles import is_mapped
from mpido.storage.folder import Folder
from mpido.storage.history import History
from mpido.storage.history_writer import HistoryWriter
from mpido.storage.holdings import stored_failure, write_failure


class Outcome(NamedTuple):
    candidate: str
    cycles: int  # that it has now finished
    result: CycleRecord | Failure | None  # None: it stands at its prior or at a checkpoint
    seconds: float = 0.0


class Worker:
    """Every method is collective over the group. Once it has been told to stop, it starts no more work."""

    def __init__(self, case: Case, folder: Folder, policy: CheckpointPolicy) -> None:
        self.case, self.folder, self.policy = case, folder, policy
        self.comm, self.watch = policy.comm, policy.watch
        self.assimilators: dict[str, Assimilator] = {}
        self.observation_models: dict[str, ObservationModel] = {}
        self.estimates: dict[str, FilterState] = {}
        self.checkpointers: dict[str, DiskCheckpointer] = {}
        self.stopped = False

    def assimilator(self, name: str) -> Assimilator:
        if name not in self.assimilators:
            model = self.case.candidates[name]
            with self.watch("prior"):
                dynamics = model.build_in(self.comm, self.policy.workplace(self.folder.of(name)))
            self.assimilators[name] = Assimilator(model, dynamics, self.case.settings.seed, self.watch)
        return self.assimilators[name]

    def _checkpointer(self, name: str | None, dynamics: Dynamics) -> DiskCheckpointer:
        history = HistoryWriter(self.comm, self.folder.of(name), dynamics.space.output_grid)
        return DiskCheckpointer(self.policy, self.folder.checkpoints(name), history)

    def simulate_truth(self, schedule: Schedule) -> Array | MpidoError:
        """Return the values of a twin's readings, or what kept the whole group from them."""
        if self.stopped:
            return Stopped()
        stored = self.comm.bcast(len(History(self.folder.of(None))) if self.comm.rank == 0 else None)

        def store(cycle: int, rows: Array) -> None:
            nonlocal stored
            with self.watch("write"):
                if cycle < stored:  # it has gone back to a checkpoint, or is trying shorter steps
                    checkpointer.history.go_back(cycle)
                is_kept = is_mapped(truth, schedule, cycle, settings.maps)
                checkpointer.history.add(cycle, output_maps(dynamics, rows) if is_kept else {})
            stored = cycle + 1

        with self.watch("truth"):
            settings, truth = self.case.settings, self.case.truth
            dynamics = truth.build_in(self.comm, self.policy.workplace(self.folder.of(None)))
            checkpointer = self._checkpointer(None, dynamics)
            checkpointer.restore(dynamics)
            snapshot = checkpointer.snapshot
            if snapshot and np.searchsorted(schedule.times, snapshot[1].time, "right") > stored:
                checkpointer.snapshot = None  # some of the cycles before it are lost
            try:
                values = simulate(settings, truth, dynamics, schedule, store, checkpointer)
            except Diverged as error:
                return MpidoError(f"the twin's truth diverged: {error}")
            except Stopped:
                self.stopped = True
        checkpointer.close()
        if self.stopped:
            return Stopped()
        if not np.isfinite(values).all():
            return MpidoError("the twin's readings are not all finite: check the quantities' formulas")
        return values

    def take_up(self, name: str) -> list[Outcome]:
        """Load a candidate from its checkpoint, or else make its prior."""
        if self.stopped or self.comm.bcast(self.comm.rank == 0 and stored_failure(self.folder, name)):
            return []
        assimilator = self.assimilator(name)
        checkpointer = self._checkpointer(name, assimilator.dynamics)
        assimilator.stepper.checkpointer = self.checkpointers[name] = checkpointer
        estimate = checkpointer.restore(assimilator.dynamics)
        checkpointer.history.go_back(checkpointer.mark.cycles)
        try:
            if estimate is None:
                estimate = assimilator.prior(self.case.settings.time.start)
                checkpointer.keep(assimilator.dynamics, estimate)
            self.estimates[name] = estimate
        except Diverged as error:
            return [self._fail(name, Failure(self.case.settings.time.start, f"in its prior, {error}"))]
        except Stopped:
            self.stopped = True
        return [Outcome(name, checkpointer.mark.cycles, None)]

    def run(self, name: str, cycles: int, schedule: Schedule) -> list[Outcome]:
        """Carry a candidate on until it has finished so many cycles."""
        outcomes = []
        while not self.stopped and name in self.estimates:
            if (cycle := self.checkpointers[name].mark.cycles) >= cycles:
                break
            began = time.perf_counter()
            try:
                record = self._cycle(name, cycle, schedule)
                outcomes.append(Outcome(name, cycle + 1, record, time.perf_counter() - began))
            except Diverged as error:
                outcomes.append(self._fail(name, Failure(float(schedule.times[cycle]), str(error))))
            except Stopped:
                self.stopped = True
        return outcomes

    def _cycle(self, name: str, cycle: int, schedule: Schedule) -> CycleRecord:
        assimilator, checkpointer = self.assimilators[name], self.checkpointers[name]
        if name not in self.observation_models:
            self.observation_models[name] = assimilator.observation_model(schedule)
        observations = self.observation_models[name]
        estimate, record, details = scored_cycle(assimilator, self.estimates[name], observations, cycle)
        mean = estimate.state.fields[0], estimate.state.parameters[0]
        cells = assimilator.model.cells_across_state(assimilator.dynamics, mean[0])
        record = replace(record, breach=assimilator.dynamics.breach(*mean), cells_across=cells)
        if files := assimilator.dynamics.member_files:
            record = replace(record, solver_failures=files.failures_until(estimate.time))
        with self.watch("write"):
            is_kept = is_mapped(assimilator.model, schedule, cycle, self.case.settings.maps)
            maps = assimilator.analysis.maps(estimate) if is_kept else {}
            maps = output_maps(assimilator.dynamics, estimate.state.fields) if maps is None else maps
            maps = calibrated_maps(assimilator, estimate, schedule, cycle, maps)
            checkpointer.history.add(cycle, maps, record, details)
        self.estimates[name] = estimate
        checkpointer.keep_analysis(assimilator.dynamics, estimate)
        return record

    def _fail(self, name: str, failure: Failure) -> Outcome:
        checkpointer = self.checkpointers[name]
        checkpointer.forget()
        self.release(name)
        if self.comm.rank == 0:
            write_failure(self.folder, name, failure)
        return Outcome(name, checkpointer.mark.cycles, failure)

    def put_down(self, name: str) -> None:
        """Leave a candidate on disk, for another group or another run."""
        self.estimates.pop(name, None)
        if checkpointer := self.checkpointers.pop(name, None):
            checkpointer.close()

    def release(self, name: str) -> None:
        """Put a candidate down, and free its memory."""
        self.put_down(name)
        self.assimilators.pop(name, None)
        self.observation_models.pop(name, None)

    def close(self) -> None:
        for name in list(self.assimilators):
            self.release(name)
