"""Saying where to measure next, for the command line and for Python. Importing this module starts MPI."""

import json
import sys
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from mpi4py import MPI

from mpido.afterwards.outlook import best_readings, coasted, expectation
from mpido.afterwards.question import Offer, Question, make_offer
from mpido.afterwards.revising import stored_outcome
from mpido.afterwards.revisiting import (
    final_probabilities,
    finished_ledger,
    informed_cycles,
    share_out,
    stored_cases,
)
from mpido.afterwards.subject import Subject, as_asked, find_subject, learned_as
from mpido.case.build import build_dynamics
from mpido.case.case import Case, merged
from mpido.case.timetable import Timetable, plan_timetable
from mpido.errors import Diverged, InputError, MpidoError, Stopped
from mpido.learning.learner import Belief, Learner
from mpido.learning.stopwatch import Stopwatch
from mpido.mixture.information import Rival
from mpido.observations.readings import Readings, join
from mpido.parallel.stopping import Alarm
from mpido.parallel.world import on_root, together
from mpido.running import conclude, petsc_options, renew_report, run_case
from mpido.session import checkpoint
from mpido.session.keeper import Listener, Pace
from mpido.session.resume import stored_readings
from mpido.storage.folder import Folder, Mark, checkpoint_path
from mpido.storage.ledger import Ledger
from mpido.storage.pieces import Manifest
from mpido.storage.suggestions import chosen_readings, suggestions_of, write_suggestions

USUAL_LEADS = 3
STOPPED = "stopped early. To go on, give the same command again"


class Plan(NamedTuple):
    question: Question  # with its subject and leads filled in
    subject: Subject
    offer: Offer
    cycles: int
    start: float


def _plan(folder: Folder, ledger: Ledger, question: Question, cases: dict[str, Case]) -> Plan:
    about, shares, _ = subject = find_subject(question, ledger)
    models, cycles = [cases[name] for name in shares], informed_cycles(ledger)
    times = [models[0].settings.time.start, *ledger.manifest.times[:cycles]]
    usual = float(np.median(np.diff(times[cycles > 1 :]))) or models[0].settings.time.every
    leads = sorted({*question.leads}) or [usual * (k + 1) for k in range(USUAL_LEADS)]
    question = replace(question, about=about, leads=leads)
    taken = stored_readings(folder, bool(ledger.manifest.frame.get("chart"))).table
    offer = make_offer(question, [*models, *(cases[name] for name in cases if name not in shares)], taken)
    if about in ledger.manifest.variables and offer.sensors == len(offer.readings):
        raise InputError(f"--about: not every candidate has {about}")
    return Plan(question, subject, offer, cycles, times[-1])


def _expectations(
    folder: Folder, plan: Plan, alarm: Alarm, case: Case, comm: MPI.Comm
) -> list[Rival] | MpidoError:
    """Return a candidate's for each lead, or why there are none."""
    (name,), rivals = case.chosen, []
    path = checkpoint_path(folder.checkpoints(name), Mark(plan.cycles, 0))
    if not (header := checkpoint.verified(comm, path)):
        return MpidoError(f"{path} is missing or damaged; mpido run --resume makes it again")
    with petsc_options(case.settings.petsc):
        learner = Learner(case.settings, case.truth, build_dynamics(case.truth, comm))
        learner.stepper.keeper = Listener(Pace(comm, alarm, Stopwatch()))
        belief = checkpoint.load(path, header, learner.dynamics)
        assert isinstance(belief, Belief)
        for lead in plan.question.leads:
            try:
                belief = coasted(learner, belief, plan.offer, plan.start + lead)
            except Diverged as error:
                return MpidoError(f"the forecast of {name} failed: {error}")
            except Stopped:
                return Stopped(STOPPED)
            rival = expectation(learner, belief, plan.offer, learned_as(case.truth, plan.subject.name))
            rivals.append(
                rival._replace(probability=plan.subject.shares[name], answer=plan.subject.answers.get(name))
            )
    return rivals


def suggest_readings(
    folder: Folder, world: MPI.Comm, question: Question, alarm: Alarm, case: Case | None, report: bool
) -> xr.Dataset:
    """Rank the readings that could follow a finished run. Store the answer, and return it on every rank."""
    with together(world), ExitStack() as lock, alarm.listening():
        on_root(world, lambda: finished_ledger(folder).cycles)  # before a lock makes the folder
        on_root(world, lambda: lock.enter_context(folder.locked()))
        ledger = on_root(world, lambda: finished_ledger(folder))
        cases = stored_cases(world, folder, ledger, [*ledger.alive, *ledger.retired], case)
        plan = on_root(world, lambda: _plan(folder, ledger, question, cases))
        found = share_out(
            world,
            {name: cases[name] for name in plan.subject.shares},
            partial(_expectations, folder, plan, alarm),
        )

        def answer() -> xr.Dataset:
            for failure in (own for own in found.values() if isinstance(own, MpidoError)):
                raise failure
            first, (about, *_) = cases[next(iter(found))], plan.subject
            by_lead = [as_asked(rivals, first.truth, about) for rivals in zip(*found.values(), strict=True)]
            choices = [
                best_readings(plan.question, plan.offer, rivals, first.settings.seed) for rivals in by_lead
            ]
            timetables = [plan.offer.at(plan.start + lead, first.truth) for lead in plan.question.leads]
            both = len(by_lead[0][0].centres) - len(plan.offer.readings) == 2
            notes = {
                "about": f"the tide of {about}, in phase and amplitude" if both else about,
                "doubt": plan.subject.doubt,
                "cycles": plan.cycles,
                "probabilities": json.dumps(final_probabilities(ledger)),
            }
            dataset = suggestions_of(timetables, choices, notes)
            write_suggestions(dataset, folder)
            if report:
                renew_report(folder, ledger)
            return dataset

        return on_root(world, answer)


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
        case, planned = on_root(world, lambda: _twin(folder))
        question = replace(question, leads=question.leads[:1] or [case.settings.time.every])
        readings = on_root(world, lambda: stored_readings(folder, planned.readings.geographic))
        unfinished = on_root(world, lambda: not folder.finished.exists())
    if isinstance(end, datetime) and not planned.frame.origin:
        raise InputError(f"--follow: {folder.path} counts time in plain numbers, and not in dates")
    until = (end - planned.frame.origin).total_seconds() if isinstance(end, datetime) else end  # type: ignore[operator]
    last_start = until - (1 - 1e-9) * question.leads[0]
    if not unfinished and (now := planned.frame.seconds(readings)[-1]) > last_start and world.rank == 0:
        print(f"{folder.path} is already at {planned.frame.label(now)}", file=sys.stderr, flush=True)
    while unfinished or planned.frame.seconds(readings)[-1] <= last_start:
        if not unfinished:
            readings = join(
                [
                    readings,
                    _advised(suggest_readings(folder, world, question, alarm, None, report=False), readings),
                ]
            )
        timetable = replace(planned, readings=readings, times=np.unique(planned.frame.seconds(readings)))
        case = replace(case, tables=merged(case.tables, {"time": {"end": float(timetable.times[-1])}}))
        try:
            run_case(
                case,
                world,
                folder.path,
                quiet=True,
                timetable=timetable,
                resume=True,
                report=False,
                alarm=alarm,
            )
        except Stopped:
            raise Stopped(STOPPED) from None
        unfinished = False
        on_root(world, partial(_say, folder, timetable))
    with together(world):
        on_root(world, lambda: conclude(folder, *stored_outcome(folder), shown=True, report=report))


def _twin(folder: Folder) -> tuple[Case, Timetable]:
    manifest = Manifest.read(folder)
    if not manifest.truth:
        raise InputError(f"--follow: {folder.path} is no twin experiment, so it has no truth to read")
    if manifest.added or not folder.readings.exists():
        cause = "candidates were added to it" if manifest.added else "it has not finished"
        raise InputError(f"--follow: {folder.path} cannot be carried on, as {cause}")
    case = Case.from_tables(manifest.case, manifest.name, Path(manifest.case_folder))
    return case.only(list(manifest.weights)), plan_timetable(case)


def _advised(suggestions: xr.Dataset, earlier: Readings) -> Readings:
    table = chosen_readings(suggestions, 0)[["time", "x", "y", "variable", "error"]]
    return Readings(table.assign(value=1.0, instrument="", lognormal=False), geographic=earlier.geographic)


def _say(folder: Folder, timetable: Timetable) -> None:
    name, share = next(iter(final_probabilities(Ledger.read(folder)).items()))
    print(
        f"{timetable.frame.label(timetable.times[-1])}: P({name}) = {share:.3f}", file=sys.stderr, flush=True
    )
