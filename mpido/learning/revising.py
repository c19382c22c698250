"""Changing a finished run's list of candidates, or their prior probabilities."""

import json
import math
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from mpi4py import MPI

from mpido.case.case import Case, merged, nested
from mpido.case.complaints import suggestion
from mpido.case.timetable import Timetable, plan_timetable
from mpido.errors import InputError
from mpido.learning.fingerprint import fingerprint
from mpido.learning.manifest import describe_run
from mpido.learning.resume import readable, stored_readings
from mpido.learning.session import Beginning
from mpido.observations.readings import Readings
from mpido.storage.folder import Folder, read_json, write_json
from mpido.storage.ledger import Ledger
from mpido.storage.pieces import Manifest, stored_failure
from mpido.storage.results import assemble

OF_THE_RUN = ("seed", "time", "observations", "forecast", "truth", "retire")  # which an added case cannot set
STILL_APPLY = ("assimilate", "correlation", "correlation_length")  # to readings that have been sifted


def finished_run(folder: Folder) -> Manifest:
    manifest = Manifest.read(folder)
    if not folder.finished.exists():
        raise InputError(f"{folder.path}: this run has not finished; finish it first with mpido run --resume")
    return manifest


def _check_changes(changes: Sequence[tuple[str, Any]], old: Manifest, folder: Folder) -> None:
    settings = (read_json(folder.settings) or {}).get("settings", {})
    for key, value in changes:
        change = json.loads(json.dumps(nested(key, value), default=str))
        same = merged(old.case, change) == old.case or settings.get(key.strip(), math.nan) == value
        if change.keys() & OF_THE_RUN and not same:
            raise InputError(f"{key}: added candidates take this from {folder.path}, like its readings")


def on_stored_readings(given: Case, changes: Sequence[tuple[str, Any]], folder: Folder) -> Case:
    """Return a case of the candidates that a run lacks, with that run's readings, times and seed."""
    old = finished_run(folder)
    _check_changes(changes, old, folder)
    if not (lacking := [name for name in given.chosen if name not in old.weights]):
        raise InputError(f"{folder.path} already has {', '.join(given.chosen)}, so there is nothing to add")
    tables = {key: value for key, value in given.tables.items() if key not in OF_THE_RUN}
    tables |= {key: old.case[key] for key in ("seed", "time", "forecast") if key in old.case}
    tables["observations"] = {k: v for k, v in old.case.get("observations", {}).items() if k in STILL_APPLY}
    if old.starts[-1]:
        source = {"path": str(folder.readings.absolute()), "geographic": bool(old.frame.get("chart"))}
        tables["observations"]["files"] = [source]
    if origin := old.frame.get("origin"):
        tables = merged(tables, {"time": {"start": origin}})
    case = Case.from_tables(tables, given.name, given.folder).only(lacking)
    return replace(case, candidates={name: case.candidates[name] for name in lacking})


def _same_readings(case: Case, old: Manifest, folder: Folder) -> Timetable:
    timetable = plan_timetable(case)
    if timetable.starts.tolist() != old.starts or not np.allclose(timetable.times, old.times, rtol=1e-12):
        lost = ", ".join(f"{count} {reason}" for reason, count in timetable.readings.rejected.items())
        raise InputError(
            f"{', '.join(case.chosen)} cannot see all the readings of {folder.path} ({lost}), so the "
            "evidences could not be compared: run all the candidates together"
        )
    return replace(timetable, times=np.array(old.times))


def begin_addition(case: Case, folder: Folder) -> Beginning:
    """Make room for new candidates, keeping any work that an interrupted addition of the same ones left."""
    old = finished_run(folder)
    if taken := old.weights.keys() & case.chosen:
        raise InputError(f"{folder.path} has meanwhile been given {min(taken)}")
    new = describe_run(case, timetable := _same_readings(case, old, folder))
    if (new.frame.get("chart") or [None])[0] != (old.frame.get("chart") or [None])[0]:
        raise InputError(
            f"{case.name}: mesh: it must lie on the map of {folder.path}, so give it the same box"
        )
    manifest = replace(
        old,
        weights=old.weights | new.weights,
        variables=list(dict.fromkeys(old.variables + new.variables)),
        gridded=old.gridded or new.gridded,
        frame=old.frame | {"units": new.frame["units"] | old.frame["units"]},
        added=old.added | dict.fromkeys(case.chosen, new.case),
    )
    ledger, settings = replace(Ledger.read(folder), manifest=manifest), read_json(folder.settings) or {}
    for name in case.chosen:
        own, note = fingerprint(case.only([name]), settings["until"]), folder.of(name) / folder.settings.name
        if read_json(note) != own:
            shutil.rmtree(folder.of(name), ignore_errors=True)
            folder.of(name).mkdir()
            write_json(note, own)
        ledger.records[name], settings["candidates"][name] = (
            list(readable(folder, name)),
            own["candidates"][name],
        )
        folder.drop_checkpoints(name, after=len(ledger.records[name]))
        ledger.failures |= {name: failure} if (failure := stored_failure(folder, name)) else {}
    return Beginning(ledger, timetable, addition=settings)


def reweigh(folder: Folder, weights: Mapping[str, float]) -> tuple[Ledger, Readings]:
    """Give some candidates new prior weights, and return the ledger and the readings. No model runs."""
    old = finished_run(folder)
    for name in weights.keys() - old.weights.keys():
        raise InputError(f"{folder.path} has no candidate {name!r}; {suggestion(name, old.weights)}")
    ledger = replace(Ledger.read(folder), manifest=replace(old, weights=old.weights | dict(weights)))
    if not ledger.alive:
        raise InputError(f"{folder.path}: every candidate failed, so there is nothing to weigh")
    readings = stored_readings(folder, bool(old.frame.get("chart")))
    twin = assemble(MPI.COMM_SELF, folder, ledger, readings, folder.results)
    write_json(folder.summary, ledger.summary((read_json(folder.summary) or {}).get("seconds", {}), twin))
    ledger.manifest.write(folder)
    return ledger, readings
