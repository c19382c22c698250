"""Saying where to measure next, for the command line and for Python. Importing this module starts MPI."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from mpi4py import MPI

from mpido.case.build import build_dynamics
from mpido.case.case import Case
from mpido.case.complaints import suggestion
from mpido.case.timetable import Timetable, plan_timetable
from mpido.errors import Diverged, InputError, MpidoError, Stopped
from mpido.learning import checkpoint
from mpido.learning.learner import Belief, Learner
from mpido.learning.outlook import best_readings, coasted, expectation
from mpido.learning.question import Offer, Question, make_offer
from mpido.learning.resume import stored_readings
from mpido.learning.revising import stored_outcome
from mpido.learning.revisiting import (
    final_probabilities,
    finished_ledger,
    informed_cycles,
    probable,
    share_out,
    stored_cases,
)
from mpido.mixture.information import Rival
from mpido.observations.readings import Readings, join
from mpido.parallel.stopping import Alarm
from mpido.parallel.world import on_root, together
from mpido.running import conclude, petsc_options, renew_report, run_case
from mpido.storage.folder import Folder, Mark, checkpoint_path
from mpido.storage.ledger import Ledger
from mpido.storage.pieces import Manifest
from mpido.storage.suggestions import chosen_readings, suggestions_of, write_suggestions

SETTLED = 0.99  # the probability of a model from which the default question is about the state
USUAL_LEADS = 3


class Plan(NamedTuple):
    question: Question  # with its subject and leads filled in
    shares: dict[str, float]
    offer: Offer
    cycles: int
    start: float


def _parameters(case: Case, about: str | None) -> list[str]:
    """Return what the filter learns for a parameter of the user's: for a tide's phase, two components."""
    for phase in case.truth.phases:
        if about in (phase.name, phase.amplitude):
            return [f"{phase.name}_cos", f"{phase.name}_sin"]
    return [name for name in case.truth.uncertain if name == about]


def _subject(question: Question, ledger: Ledger) -> tuple[str, dict[str, float]]:
    """Return what the question is about, and the candidates that have it."""
    shares, manifest = final_probabilities(ledger), ledger.manifest
    about = question.about or ("state" if question.region or max(shares.values()) >= SETTLED else "model")
    if about not in (known := ["model", "state", *manifest.variables, *ledger.parameters]):
        raise InputError(f"--about: the run has no field or parameter {about!r}; {suggestion(about, known)}")
    if about == "model" and len(probable(shares, 1e-9)) < 2:
        raise InputError("--about: the readings have settled the model; ask about a parameter, or the state")
    if about in ledger.parameters:
        shares = {
            name: share for name, share in shares.items() if about in ledger.records[name][0].parameters
        }
        if not any(shares.values()):
            raise InputError(f"--about: the readings have ruled out every candidate that has {about}")
    return about, probable(shares, 1e-9) if about == "model" else probable(shares)


def _plan(folder: Folder, ledger: Ledger, question: Question, cases: dict[str, Case]) -> Plan:
    about, shares = _subject(question, ledger)
    models, cycles = [cases[name] for name in shares], informed_cycles(ledger)
    times = [models[0].settings.time.start, *ledger.manifest.times[:cycles]]
    usual = float(np.median(np.diff(times[cycles > 1 :]))) or models[0].settings.time.every
    leads = sorted({*question.leads}) or [usual * (k + 1) for k in range(USUAL_LEADS)]
    question = replace(question, about=about, leads=leads)
    taken = stored_readings(folder, bool(ledger.manifest.frame.get("chart"))).table
    offer = make_offer(question, [*models, *(cases[name] for name in cases if name not in shares)], taken)
    if about in ledger.manifest.variables and offer.sensors == len(offer.readings):
        raise InputError(f"--about: not every candidate has {about}")
    return Plan(question, shares, offer, cycles, times[-1])


def _expectations(folder: Folder, plan: Plan, case: Case, comm: MPI.Comm) -> list[Rival] | str:
    """Return a candidate's for each lead, or why there are none."""
    (name,), rivals = case.chosen, []
    path = checkpoint_path(folder.checkpoints(name), Mark(plan.cycles, 0))
    if not (header := checkpoint.verified(comm, path)):
        return f"{path} is missing or damaged; mpido run --resume makes it again"
    with petsc_options(case.settings.petsc):
        learner = Learner(case.settings, case.truth, build_dynamics(case.truth, comm))
        belief = checkpoint.load(path, header, learner.dynamics)
        assert isinstance(belief, Belief)
        for lead in plan.question.leads:
            try:
                belief = coasted(learner, belief, plan.offer, plan.start + lead)
            except Diverged as error:
                return f"the forecast of {name} failed: {error}"
            rival = expectation(learner, belief, plan.offer, _parameters(case, plan.question.about))
            rivals.append(rival._replace(probability=plan.shares[name]))
    return rivals


def suggest_readings(
    folder: Folder, world: MPI.Comm, question: Question, case: Case | None, report: bool
) -> xr.Dataset:
    """Rank the readings that could follow a finished run. Store the answer, and return it on every rank."""
    with together(world), ExitStack() as lock:
        on_root(world, lambda: finished_ledger(folder).cycles)  # before a lock makes the folder
        on_root(world, lambda: lock.enter_context(folder.locked()))
        ledger = on_root(world, lambda: finished_ledger(folder))
        cases = stored_cases(world, folder, ledger, [*ledger.alive, *ledger.retired], case)
        plan = on_root(world, lambda: _plan(folder, ledger, question, cases))
        found = share_out(
            world, {name: cases[name] for name in plan.shares}, partial(_expectations, folder, plan)
        )

        def answer() -> xr.Dataset:
            for failure in (own for own in found.values() if isinstance(own, str)):
                raise MpidoError(failure)
            first = cases[next(iter(plan.shares))]
            by_lead = zip(*found.values(), strict=True)
            choices = [
                best_readings(plan.question, plan.offer, rivals, first.settings.seed) for rivals in by_lead
            ]
            timetables = [plan.offer.at(plan.start + lead, first.truth) for lead in plan.question.leads]
            dataset = suggestions_of(
                timetables, choices, plan.question.about or "", plan.cycles, final_probabilities(ledger)
            )
            write_suggestions(dataset, folder)
            if report:
                renew_report(folder, ledger)
            return dataset

        return on_root(world, answer)


def follow(
    folder: Folder, world: MPI.Comm, question: Question, until: float, alarm: Alarm, report: bool = True
) -> None:
    """Carry a twin on to a time, reading its truth each cycle where `suggest` advises, and nowhere else."""
    with together(world):
        case, planned = on_root(world, lambda: _twin(folder))
        question = replace(question, leads=question.leads[:1] or [case.settings.time.every])
        readings = on_root(world, lambda: stored_readings(folder, planned.readings.geographic))
        unfinished = on_root(world, lambda: not folder.finished.exists())
    while (
        unfinished
        or planned.frame.seconds(readings)[-1] + question.leads[0] <= until + 1e-9 * question.leads[0]
    ):
        if not unfinished:
            readings = join(
                [readings, _advised(suggest_readings(folder, world, question, None, report=False), readings)]
            )
        timetable = replace(planned, readings=readings, times=np.unique(planned.frame.seconds(readings)))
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
            raise Stopped("stopped early. To go on, give the same command again") from None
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
