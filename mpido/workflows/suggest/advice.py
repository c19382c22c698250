"""Saying where to measure next, for the command line and for Python. Importing this module starts MPI."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from mpido.assimilation.analysis import FilterState
from mpido.assimilation.filter import Assimilator
from mpido.assimilation.settings import error_parameter
from mpido.assimilation.stopwatch import Stopwatch
from mpido.case.case import Case
from mpido.errors import Diverged, InputError, MpidoError, Stopped
from mpido.mixture.information import Rival
from mpido.observations.readings import ERROR_FORMULA, formula_number
from mpido.parallel.mpi import MPI
from mpido.parallel.stopping import StopSignal
from mpido.parallel.world import on_root
from mpido.session import checkpoint
from mpido.session.checkpointer import CheckpointPolicy, StopChecker, sound_header
from mpido.storage.folder import Folder, Mark, checkpoint_path
from mpido.storage.readings import stored_readings
from mpido.storage.suggestions import suggestions_of, write_suggestions
from mpido.storage.summary import RunPosterior
from mpido.workflows.finished_run import STOPPED, FinishedRun, final_probabilities
from mpido.workflows.run import petsc_options
from mpido.workflows.suggest.information_gain import best_readings, expectation, forecast_to
from mpido.workflows.suggest.question import Question, SensorOffer, make_offer
from mpido.workflows.suggest.subject import Subject, as_asked, find_subject, learned_as

USUAL_LEADS = 3
Expected = list[Rival] | MpidoError  # of one candidate: for each lead, or why there are none


class Plan(NamedTuple):
    question: Question  # with its subject and leads filled in
    subject: Subject
    offer: SensorOffer
    cycles: int
    start: float


def make_plan(
    posterior: RunPosterior, question: Question, cases: Mapping[str, Case], taken: pd.DataFrame
) -> Plan:
    """Settle a question's subject and leads, and the sensors on offer. `taken` are the readings so far."""
    for case in cases.values():
        case.check_equations("suggest")
    about, shares, _ = subject = find_subject(question, posterior)
    models, cycles = [cases[name] for name in shares], posterior.manifest.informed
    times = [models[0].settings.time.start, *posterior.manifest.times[:cycles]]
    usual = float(np.median(np.diff(times[cycles > 1 :]))) or models[0].settings.time.every
    leads = sorted({*question.leads}) or [usual * (k + 1) for k in range(USUAL_LEADS)]
    question = replace(question, about=about, leads=leads)
    others = [case for name, case in cases.items() if name not in shares and name not in posterior.failures]
    if any(case.truth.takes_maps and about in case.truth.uncertain for case in models):
        raise InputError(f"--about: {about} is fitted to whole maps, so no one sensor's worth to it is known")
    offer = make_offer(
        question, [*models, *others], _with_learned_errors(taken, posterior, next(iter(shares)))
    )
    if about in posterior.manifest.variables and offer.sensors == len(offer.readings):
        raise InputError(f"--about: not every candidate has {about}")
    return Plan(question, subject, offer, cycles, times[-1])


def _with_learned_errors(taken: pd.DataFrame, posterior: RunPosterior, leader: str) -> pd.DataFrame:
    """Return the readings, with the leader's estimate for each error that was left to be learned."""
    estimates = posterior.records[leader][-1].parameters
    for name in map(error_parameter, taken["variable"].unique() if ERROR_FORMULA in taken else ()):
        if name in estimates:
            is_own = taken[ERROR_FORMULA] == formula_number(name)
            errors = taken["error"].mask(is_own, taken["error"] * estimates[name][0])
            taken = taken.assign(error=errors, **{ERROR_FORMULA: taken[ERROR_FORMULA].mask(is_own)})
    return taken


def expectations(
    plan: Plan, stop: StopSignal, name: str, assimilator: Assimilator, estimate: FilterState, comm: MPI.Comm
) -> Expected:
    """Forecast one candidate to each lead, with no checkpoints, and return what it expects of the offer."""
    rivals, parameters = [], learned_as(assimilator.model, plan.subject.name)
    try:
        with assimilator.stepper.using(StopChecker(CheckpointPolicy(comm, stop, Stopwatch()))):
            for lead in plan.question.leads:
                estimate = forecast_to(assimilator, estimate, plan.offer, plan.start + lead)
                rivals.append(expectation(assimilator, estimate, plan.offer, parameters))
    except Diverged as error:
        return MpidoError(f"the forecast of {name} failed: {error}")
    except Stopped:
        return Stopped(STOPPED)
    share, answer = plan.subject.shares[name], plan.subject.answers.get(name)
    return [rival._replace(probability=share, answer=answer) for rival in rivals]


def _from_checkpoint(work: FinishedRun, plan: Plan, case: Case, comm: MPI.Comm) -> Expected:
    (name,) = case.chosen
    path = checkpoint_path(work.folder.checkpoints(name), Mark(plan.cycles, 0))
    workplace = CheckpointPolicy(comm, work.options.stop_signal, Stopwatch()).workplace(work.folder.of(name))
    with petsc_options(case.settings.petsc):
        assimilator = Assimilator(case.truth, case.truth.build_in(comm, workplace), case.settings.seed)
        if not (header := sound_header(comm, path, assimilator.dynamics)):
            return MpidoError(f"{path} is missing or damaged; mpido run --resume makes it again")
        estimate = checkpoint.load(path, header, assimilator.dynamics)
        assert isinstance(estimate, FilterState)
        return expectations(plan, work.options.stop_signal, name, assimilator, estimate, comm)


def advice(
    folder: Folder,
    posterior: RunPosterior,
    plan: Plan,
    cases: Mapping[str, Case],
    found: Mapping[str, Expected],
) -> xr.Dataset:
    """Rank the readings by what the candidates expect of them, and store the answer."""
    for failure in (own for own in found.values() if isinstance(own, MpidoError)):
        raise failure
    first, (about, *_) = cases[next(iter(found))], plan.subject
    by_lead = [as_asked(rivals, first.truth, about) for rivals in zip(*found.values(), strict=True)]
    choices = [best_readings(plan.question, plan.offer, rivals, first.settings.seed) for rivals in by_lead]
    schedules = [plan.offer.at(plan.start + lead, first.truth) for lead in plan.question.leads]
    both = len(by_lead[0][0].centres) - len(plan.offer.readings) == 2
    notes = {
        "about": f"the tide of {about}, in phase and amplitude" if both else about,
        "doubt": plan.subject.doubt,
        "cycles": plan.cycles,
        "basis": posterior.manifest.basis,
        "probabilities": json.dumps(final_probabilities(posterior)),
    }
    write_suggestions(dataset := suggestions_of(schedules, choices, notes), folder)
    return dataset


def suggest_readings(work: FinishedRun, question: Question, case: Case | None = None) -> xr.Dataset:
    """Rank the readings that could follow a finished run. Store the answer, and return it on every rank."""
    with work.locked():
        return ranked_readings(work, question, case)


def ranked_readings(work: FinishedRun, question: Question, case: Case | None = None) -> xr.Dataset:
    """As `suggest_readings`, in a folder that is locked."""
    folder, world = work.folder, work.world
    posterior = work.prepare(folder.suggestions, case)
    run = posterior.manifest
    cases = work.cases(run, [*posterior.alive, *posterior.retired], case)
    plan = on_root(world, lambda: make_plan(posterior, question, cases, stored_readings(folder, run).table))
    asked = {name: cases[name] for name in plan.subject.shares}
    found = work.share_out(asked, partial(_from_checkpoint, work, plan))
    dataset = on_root(world, lambda: advice(folder, posterior, plan, cases, found))
    on_root(world, lambda: work.renew_report(posterior))
    return dataset
