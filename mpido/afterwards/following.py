"""A twin experiment that measures where it is advised to. Importing this module starts MPI."""

import sys
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from mpi4py import MPI

from mpido.afterwards.question import Question
from mpido.afterwards.revising import stored_outcome
from mpido.afterwards.revisiting import (
    STOPPED,
    final_probabilities,
)
from mpido.afterwards.suggesting import suggest_readings
from mpido.case.case import Case, merged
from mpido.case.timetable import Timetable, plan_timetable
from mpido.errors import InputError, Stopped
from mpido.observations.readings import Readings, join
from mpido.parallel.stopping import Alarm
from mpido.parallel.world import on_root, together
from mpido.running import conclude, run_case
from mpido.session.resume import stored_readings
from mpido.storage.folder import Folder
from mpido.storage.ledger import Ledger
from mpido.storage.pieces import Manifest
from mpido.storage.suggestions import chosen_readings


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
