"""The Python interface. MPI starts with the first run. docs/python.md describes it."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd
import xarray as xr

from mpido.case.case import Case, read_tables, with_changes
from mpido.case.observation_files import entries_for
from mpido.errors import InputError
from mpido.parallel.permission import commands_allowed
from mpido.parallel.stopping import StopSignal
from mpido.storage.folder import Folder
from mpido.storage.hdf5 import open_netcdf

if TYPE_CHECKING:
    from mpi4py import MPI

File = str | os.PathLike[str]
Observations: TypeAlias = pd.DataFrame | File | Sequence[File]
CaseSource = Case | Mapping[str, Any] | File


def run(
    case: CaseSource,
    changes: Mapping[str, Any] | None = None,
    *,
    observations: Observations | None = None,
    only: str | Sequence[str] | None = None,
    out: File | None = None,
    overwrite: bool = False,
    resume: bool = False,
    stop_after: float | None = None,
    report: bool = True,
    quiet: bool = False,
    allow_commands: bool = False,
    comm: "MPI.Comm | None" = None,
) -> xr.Dataset:
    """Run a case, as `mpido run` does, and return its results on every rank.

    `case` is a Case, a case file, a built-in name, or dictionaries laid out like a case file. `changes` maps
    dotted keys to values. `observations` are files, or a table with the columns of one. Every rank of `comm`,
    by default all, must make the same call. After `stop_after` seconds, it leaves a checkpoint for `resume`
    and raises Stopped. Bad input raises InputError, as does a case with a `[solver]` unless `allow_commands`.
    """
    if overwrite and resume:
        raise InputError("give overwrite or resume, not both")

    from mpido.parallel.world import on_root, together
    from mpido.workflows.run import Options, run_case

    world, changes = _world(comm), dict(changes or {})
    with tempfile.TemporaryDirectory() as scratch, commands_allowed(allow_commands):
        with together(world):
            if observations is not None:
                entries = on_root(world, lambda: _entries(observations, Path(scratch), case, changes))
                changes["observations.files"] = entries
            ready = _changed(case, changes)
            if only is not None:
                ready = ready.only([only] if isinstance(only, str) else only)
            _check_systems(ready)
        path, options = None if out is None else Path(out), Options(StopSignal(stop_after), quiet, report)
        folder = run_case(ready, world, path, options, overwrite=overwrite, resume=resume)
    return open_results(folder.path)


def smooth(
    folder: File,
    case: Case | Mapping[str, Any] | None = None,
    *,
    stop_after: float | None = None,
    report: bool = True,
    quiet: bool = False,
    allow_commands: bool = False,
    comm: "MPI.Comm | None" = None,
) -> xr.Dataset:
    """Return a finished run's past given all its readings, as `mpido smooth` stores it.

    A run of a Python System needs its `case` again.
    """
    from mpido.workflows.finished_run import FinishedRun
    from mpido.workflows.run import Options
    from mpido.workflows.smooth import smooth_run

    work = FinishedRun(Folder(Path(folder)), _world(comm), Options(StopSignal(stop_after), quiet, report))
    with commands_allowed(allow_commands):
        smooth_run(work, None if case is None else _changed(case, {}))
    return open_netcdf(work.folder.smoothed)


def suggest(
    folder: File,
    case: Case | Mapping[str, Any] | None = None,
    *,
    report: bool = True,
    allow_commands: bool = False,
    comm: "MPI.Comm | None" = None,
    **question: Any,
) -> xr.Dataset:
    """Return what the readings that could follow a finished run would tell, as `mpido suggest` stores it.

    The question's keys are that command's options, with `errors` for --variables. `case` is as in `smooth`.
    """
    from mpido.workflows.finished_run import FinishedRun
    from mpido.workflows.run import Options
    from mpido.workflows.suggest.advice import suggest_readings
    from mpido.workflows.suggest.question import Question

    work = FinishedRun(Folder(Path(folder)), _world(comm), Options(report=report))
    with commands_allowed(allow_commands):
        return suggest_readings(work, Question(**question), None if case is None else _changed(case, {}))


def open_results(folder: File) -> xr.Dataset:
    """Return the results that a run left in a folder. Maps are read when they are first used."""
    path = Folder(Path(folder)).results
    if not path.is_file():
        raise InputError(f"{folder}: it holds no {path.name}, which a run writes when it ends")
    return open_netcdf(path)


def _world(comm: "MPI.Comm | None") -> "MPI.Comm":
    from mpido.parallel.mpi import MPI

    return MPI.COMM_WORLD if comm is None else comm


def _entries(observations: Observations, scratch: Path, case: CaseSource, changes: Mapping[str, Any]) -> list:
    """Return the case's `observations.files`, with these readings in place of its own."""
    if isinstance(observations, pd.DataFrame):
        files = [scratch / "observations.csv"]  # read like any file, so that it meets the same checks
        observations.to_csv(files[0], index=any(observations.index.names))
    else:
        paths = [observations] if isinstance(observations, str | os.PathLike) else observations
        files = [Path(path).expanduser().absolute() for path in paths]
    tables, _, folder = _changed_tables(case, changes)
    return entries_for(files, tables, folder)


def _changed(case: CaseSource, changes: Mapping[str, Any]) -> Case:
    if isinstance(case, Case) and not changes:
        return case
    made = (*(case.changes if isinstance(case, Case) else ()), *changes.items())
    new = replace(Case.from_tables(*_changed_tables(case, changes)), changes=made)
    return new.only(case.chosen) if isinstance(case, Case) and case.chosen != tuple(case.candidates) else new


def _changed_tables(case: CaseSource, changes: Mapping[str, Any]) -> tuple[dict[str, Any], str, Path]:
    """Return a case's tables with the changes made, its name and its folder."""
    if isinstance(case, Case):
        tables, name, folder = case.tables, case.name, case.folder
    elif isinstance(case, Mapping):
        tables, name, folder = dict(case), "case", Path.cwd()
    else:
        name = os.fspath(case)
        tables, folder = read_tables(name)
    return with_changes(tables, changes.items()), name, folder


def _check_systems(case: Case) -> None:
    models = {f"candidate {name}": case.candidates[name] for name in case.chosen}
    for name, model in (models | ({"the truth": case.truth} if case.is_twin else {})).items():
        if faults := model.faults(case.settings.time.start):
            raise InputError(f"{case.name}: the system of {name}: {'; '.join(faults)}")
