"""A twin experiment that measures where it is advised to. Importing this module starts MPI."""

import math
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from mpi4py import MPI

from mpido.afterwards.question import Question
from mpido.afterwards.revising import stored_outcome
from mpido.afterwards.revisiting import STOPPED, stored_cases
from mpido.afterwards.suggesting import advice, expectations, make_plan, suggest_readings
from mpido.case.case import Case, merged
from mpido.case.timetable import Timetable, plan_timetable
from mpido.errors import InputError, MpidoError, Stopped
from mpido.observations.readings import Readings, join
from mpido.observations.write import write_table
from mpido.parallel.stopping import Alarm
from mpido.parallel.world import on_root, together
from mpido.running import check_launch, conclude, petsc_options, run_case
from mpido.session.resume import resume, stored_readings
from mpido.session.rounds import Session
from mpido.session.worker import Outcome
from mpido.storage.folder import Folder
from mpido.storage.ledger import Ledger
from mpido.storage.shared import writing
from mpido.storage.suggestions import chosen_readings

STRETCH = 20.0  # times as long as it took to take the run up


class Course(NamedTuple):
    """What holds for as long as advice is followed."""

    case: Case  # with all the run's candidates
    cases: Mapping[str, Case]  # of each alone
    question: Question  # with one lead
    last_start: float  # the latest time from which another cycle fits

    def case_for(self, timetable: Timetable) -> Case:
        end = {"time": {"end": float(timetable.times[-1])}}
        return replace(self.case, tables=merged(self.case.tables, end))


def follow(
    folder: Folder,
    world: MPI.Comm,
    question: Question,
    end: float | datetime,
    alarm: Alarm,
    report: bool = True,
) -> None:
    """Carry a twin on to a time, reading its truth each cycle where `suggest` advises, and nowhere else."""
    with together(world):
        case, cases, timetable = on_root(world, lambda: _twin(folder))
        finished = on_root(world, folder.finished.exists)
    origin, lead = timetable.frame.origin, (*question.leads, case.settings.time.every)[0]
    if isinstance(end, datetime) and not origin:
        raise InputError(f"--follow: {folder.path} counts time in plain numbers, and not in dates")
    until = (end - origin).total_seconds() if isinstance(end, datetime) else end  # type: ignore[operator]
    course = Course(case, cases, replace(question, leads=[lead]), until - (1 - 1e-9) * lead)
    if not finished:
        _carry_on(course, timetable, folder, world, alarm)
    elif timetable.times[-1] <= course.last_start:
        first = suggest_readings(folder, world, course.question, alarm, None, report=False)
        _carry_on(course, _with_advised(timetable, first), folder, world, alarm)
    elif world.rank == 0:
        now = timetable.frame.label(timetable.times[-1])
        print(f"{folder.path} is already at {now}", file=sys.stderr, flush=True)
    with together(world):
        on_root(world, lambda: conclude(folder, *stored_outcome(folder), shown=True, report=report))


def _twin(folder: Folder) -> tuple[Case, Mapping[str, Case], Timetable]:
    manifest = (ledger := Ledger.read(folder)).manifest
    if not manifest.truth:
        raise InputError(f"--follow: {folder.path} is no twin experiment, so it has no truth to read")
    if not folder.readings.exists():
        raise InputError(f"--follow: {folder.path} cannot be carried on, as it has not finished")
    case = Case.from_tables(manifest.case, manifest.name, Path(manifest.case_folder))
    planned, cases = plan_timetable(case), stored_cases(MPI.COMM_SELF, folder, ledger, manifest.weights, None)
    models = {name: own.candidates[name] for name, own in cases.items()}
    case = replace(case, candidates=models, chosen=tuple(models), families=manifest.families)
    return case, cases, _with(planned, stored_readings(folder, planned.readings.geographic))


def _with(timetable: Timetable, readings: Readings) -> Timetable:
    return replace(timetable, readings=readings, times=np.unique(timetable.frame.seconds(readings)))


def _with_advised(timetable: Timetable, suggestions: xr.Dataset) -> Timetable:
    table = chosen_readings(suggestions, 0)[["time", "x", "y", "variable", "error"]]
    table, earlier = table.assign(value=1.0, instrument="", lognormal=False), timetable.readings
    return _with(timetable, join([earlier, Readings(table, geographic=earlier.geographic)]))


def _carry_on(course: Course, timetable: Timetable, folder: Folder, world: MPI.Comm, alarm: Alarm) -> None:
    """Work in stretches, and then put the results together once, even if no more advice can be had."""
    with together(world), petsc_options(course.case.settings.petsc), ExitStack() as lock, alarm.listening():
        check_launch(course.case, world, memory=True, warn=False)
        on_root(world, lambda: lock.enter_context(folder.locked()))
        stretch = Stretch(course, timetable, folder, world, alarm)
        while not (stop := stretch.run()) and stretch.advised:
            stretch = Stretch(course, stretch.advised, folder, world, alarm)
    try:
        if stop or isinstance(stretch.failure, Stopped):
            raise Stopped
        case, options = course.case_for(stretch.timetable), {"resume": True, "report": False, "quiet": True}
        run_case(case, world, folder.path, timetable=stretch.timetable, alarm=alarm, **options)
    except Stopped:
        raise Stopped(STOPPED) from None
    if stretch.failure:
        raise stretch.failure


class Stretch(Session):
    """A session that adds a cycle of advised readings whenever it has reached its end.

    The lists of a run's times and readings grow with it, so they are stored only when a stretch ends.
    """

    def __init__(
        self, course: Course, timetable: Timetable, folder: Folder, world: MPI.Comm, alarm: Alarm
    ) -> None:
        began, case = time.monotonic(), course.case_for(timetable)
        beginning = on_root(world, lambda: resume(case, timetable, folder))
        super().__init__(case, beginning, folder, world, lambda *progress: None, alarm)
        self.course, self.began, self.due, self.recorded = course, began, math.inf, self.total
        self.advised: Timetable | None = None  # for the next stretch
        self.failure: MpidoError | None = None  # why there was no advice, or no readings to follow it

    def meet(self, outcomes: list[Outcome]) -> None:
        if self.due == math.inf:
            self.due = self.began + STRETCH * (time.monotonic() - self.began)
        super().meet(outcomes)
        standing = self.standing
        if self.done < self.total or not standing.done or set(standing.members) != set(self.homes):
            return
        if self.world.rank == 0:
            name, now = max(standing.done, key=standing.probabilities.__getitem__), self.timetable.times[-1]
            share = standing.probabilities[name]
            print(f"{self.timetable.frame.label(now)}: P({name}) = {share:.3f}", file=sys.stderr, flush=True)
        if self.timetable.times[-1] <= self.course.last_start:
            try:
                advised = _with_advised(self.timetable, self._advice())
            except MpidoError as error:
                self.failure = error
            else:  # a failure to write may be one rank's alone, and must end the job
                self._go_on(advised)

    def _advice(self) -> xr.Dataset:
        cases, worker, taken = self.course.cases, self.worker, self.timetable.readings.table
        plan = on_root(self.world, lambda: make_plan(self.ledger, self.course.question, cases, taken))
        own = {
            name: expectations(
                worker.learners[name], worker.beliefs[name], name, plan, self.alarm, worker.comm
            )
            for name in plan.subject.shares
            if self.homes[name] == self.groups.mine
        }
        self._wait()
        parts = self.world.gather(own if self.groups.comm.rank == 0 else {}) or []
        found = {name: part[name] for name in plan.subject.shares for part in parts if name in part}
        return on_root(self.world, partial(advice, self.folder, self.ledger, plan, cases, found))

    def _go_on(self, advised: Timetable) -> None:
        # Forecasts of the new readings start from earlier cycles, to which only a resume goes back.
        if self.world.bcast(time.monotonic() > self.due) or advised.settings.forecast.leads:
            self.advised = advised
            return
        if isinstance(values := self._simulate(advised, self.timetable.columns["value"]), MpidoError):
            self.failure = values
            return
        self.timetable, self.total = advised.with_values(values), self.total + 1
        times, starts = advised.times.tolist(), advised.starts.tolist()
        self.ledger.manifest = replace(self.ledger.manifest, times=times, starts=starts)
        self.worker.observers.clear()

    def finish(self, stop: str) -> None:
        def store() -> None:
            self.ledger.manifest.write(self.folder)
            with writing(self.folder.readings):
                write_table(self.timetable.readings, self.folder.readings)

        if self.total > self.recorded:
            on_root(self.world, store)
        super().finish(stop or "early")
