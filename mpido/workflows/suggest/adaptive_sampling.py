"""A twin experiment that measures where it is advised to. Importing this module starts MPI."""

import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from mpido.assimilation.schedule import Schedule
from mpido.case.case import Case
from mpido.errors import InputError, MpidoError, Stopped
from mpido.observations.packed import join
from mpido.observations.readings import Readings
from mpido.parallel.world import on_root
from mpido.session.resume import resume
from mpido.session.rounds import Session
from mpido.storage.manifest import Manifest
from mpido.storage.suggestions import chosen_readings
from mpido.workflows.finished_run import AGAIN, FinishedRun
from mpido.workflows.run import petsc_options
from mpido.workflows.stored_case import candidate_cases, stored_schedule, whole_case
from mpido.workflows.suggest.advice import advice, expectations, make_plan, ranked_readings
from mpido.workflows.suggest.question import Question

STRETCH = 20.0  # times as long as it took to take the run up


class Course(NamedTuple):
    """What holds for as long as advice is followed."""

    case: Case  # with all the run's candidates
    cases: Mapping[str, Case]  # of each alone
    question: Question  # with one lead
    last_start: float  # the latest time from which another cycle fits


def follow(work: FinishedRun, question: Question, end: float | datetime) -> None:
    """Carry a twin on to a time, reading its truth each cycle where `suggest` advises, and nowhere else."""
    folder = work.folder
    with work.locked(unfinished=True) as run:
        case, cases, schedule = on_root(work.world, lambda: _twin(work, run))
        origin, lead = schedule.frame.origin, (*question.leads, case.settings.time.every)[0]
        if isinstance(end, datetime) and not origin:
            raise InputError(f"--follow: {folder.path} counts time in plain numbers, and not in dates")
        until = (end - origin).total_seconds() if isinstance(end, datetime) else end  # type: ignore[operator]
        course = Course(case, cases, replace(question, leads=[lead]), until - (1 - 1e-9) * lead)
        if not run.finished:
            _carry_on(course, schedule, work)
        elif schedule.times[-1] <= course.last_start:
            unreported = replace(work, options=replace(work.options, report=False))
            _carry_on(course, _with_advised(schedule, ranked_readings(unreported, course.question)), work)
        else:
            work.say(f"{folder.path} is already at {schedule.frame.label(schedule.times[-1])}")
        on_root(work.world, lambda: work.conclude(work.posterior()))


def _twin(work: FinishedRun, run: Manifest) -> tuple[Case, Mapping[str, Case], Schedule]:
    folder = work.folder
    if not run.truth:
        raise InputError(f"--follow: {folder.path} is no twin experiment, so it has no truth to read")
    if not run.readings:
        raise InputError(f"--follow: {folder.path} cannot be carried on, as it has not finished")
    work.check_outputs(folder.summary, folder.results, folder.suggestions)
    case, cases = whole_case(folder, run), candidate_cases(folder, run, run.weights, None)
    schedule = stored_schedule(case, folder, run)
    return case, cases, _with_readings(schedule, schedule.readings)


def _with_readings(schedule: Schedule, readings: Readings) -> Schedule:
    return replace(schedule, readings=readings, times=np.unique(schedule.frame.seconds(readings)))


def _with_advised(schedule: Schedule, suggestions: xr.Dataset) -> Schedule:
    table = chosen_readings(suggestions, 0).filter(["time", "x", "y", "depth", "variable", "error"])
    table, earlier = table.assign(value=1.0, instrument="", lognormal=False), schedule.readings
    # A twin's readings are put in order before they have values, which would else come before their depths.
    blank = replace(earlier, table=earlier.table.assign(value=1.0))
    joined = join([blank, Readings(table, geographic=earlier.geographic)])
    values = np.r_[earlier.table["value"], table["value"]]
    return _with_readings(schedule, replace(joined, table=joined.table.assign(value=values)))


def _carry_on(course: Course, schedule: Schedule, work: FinishedRun) -> None:
    """Work in stretches, and then put the results together once, even if no more advice can be had.

    The lists of a run's times and readings grow with it, so they are stored only when a stretch ends.
    """
    work.check_launch(course.case, quiet=True)
    outcome: Schedule | MpidoError | None = schedule
    with petsc_options(course.case.settings.petsc):
        while isinstance(outcome, Schedule):
            began = time.monotonic()
            take_up = partial(resume, course.case, work.folder, outcome, as_recorded=True)
            beginning = on_root(work.world, take_up)
            session = work.silent_session(course.case, beginning)
            outcome = _stretch(course, session, due=began + STRETCH * (time.monotonic() - began))
            session.close()
            if session.total > len(beginning.schedule.times):
                on_root(work.world, session.store_twins_readings)
        stop = (str(outcome) or "early") if isinstance(outcome, Stopped) else ""
        work.complete(session, stop, AGAIN)
    if outcome:
        raise outcome


def _stretch(course: Course, session: Session, due: float) -> Schedule | MpidoError | None:
    """Add a cycle of advised readings whenever the session has reached its end.

    Return the schedule for the next stretch, or why it cannot go on, or None when it is done.
    """
    while not (stop := session.advance()) and (standing := session.standing).done:
        schedule, leader = session.schedule, max(standing.done, key=standing.probabilities.__getitem__)
        if session.world.rank == 0:
            now, share = schedule.frame.label(schedule.times[-1]), standing.probabilities[leader]
            print(f"{now}: P({leader}) = {share:.3f}", file=sys.stderr, flush=True)
        if schedule.times[-1] > course.last_start:
            return None
        try:
            advised = _with_advised(schedule, _advice(course, session))
        except MpidoError as error:
            return Stopped() if isinstance(error, Stopped) else error
        # Forecasts of the new readings start from earlier cycles, to which only a resume goes back.
        if session.world.bcast(time.monotonic() > due) or advised.settings.forecast.leads:
            return advised
        if failure := session.extend(advised):  # a failure to write may be one rank's alone, and is raised
            return failure
    return Stopped(stop) if stop else None


def _advice(course: Course, session: Session) -> xr.Dataset:
    world, taken = session.world, session.schedule.readings.table
    plan = on_root(world, lambda: make_plan(session.posterior, course.question, course.cases, taken))
    found = session.ask(plan.subject.shares, partial(expectations, plan, session.stop_signal))
    return on_root(world, lambda: advice(session.folder, session.posterior, plan, course.cases, found))
