"""Changing a finished run's list of candidates, or their prior probabilities."""

import json
import math
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mpi4py import MPI

from mpido.case.case import Case, merged, nested
from mpido.case.complaints import suggestion
from mpido.case.family import Family
from mpido.case.settings import Changes
from mpido.case.timetable import Timetable, plan_timetable
from mpido.errors import InputError
from mpido.observations.pools import Scales
from mpido.observations.readings import Readings
from mpido.session.accounts import Accounts
from mpido.session.fingerprint import fingerprint
from mpido.session.manifest import describe_run
from mpido.session.resume import readable, stored_readings
from mpido.session.rounds import Beginning
from mpido.storage.folder import Folder, read_json, write_json
from mpido.storage.ledger import Ledger
from mpido.storage.pieces import Manifest, stored_failure
from mpido.storage.results import assemble

# What an added case cannot set.
OF_THE_RUN = ("seed", "time", "observations", "forecast", "truth", "retire", "data_driven")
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


def taking_readings(given: Changes, old: Manifest, folder: Folder) -> Changes:
    """Return a case's tables, with a run's readings, times and seed in place of its own."""
    tables = {key: value for key, value in given.items() if key not in OF_THE_RUN}
    tables |= {key: old.case[key] for key in ("seed", "time", "forecast") if key in old.case}
    tables["observations"] = {k: v for k, v in old.case.get("observations", {}).items() if k in STILL_APPLY}
    if old.starts[-1]:
        source = {"path": str(folder.readings.absolute()), "geographic": bool(old.frame.get("chart"))}
        tables["observations"]["files"] = [source]
    return merged(tables, {"time": {"start": origin}}) if (origin := old.frame.get("origin")) else tables


def stored_case(
    folder: Folder, old: Manifest, like: str, names: Sequence[str], family: Family | None = None
) -> Case:
    """Return some candidates on a run's readings, as the case that brought `like` into it states them.

    `family` replaces the stored one that holds `like`.
    """
    tables = taking_readings(old.added.get(like, old.case), old, folder)
    home, kin = (
        Path(old.folders.get(like, old.case_folder)),
        (f for f in old.families.values() if like in f.members),
    )
    if family := family or next(kin, None):
        tables |= {"truth": {"model": names[0]}}
    families = [family.without(family.members.keys() - names)] if family else []
    case = Case.from_tables(tables, old.name, home, families).only(names)
    candidates = {name: case.candidates[name] for name in names}
    return replace(case, candidates=candidates, families={family.name: family} if family else {})


def on_stored_readings(given: Case, changes: Sequence[tuple[str, Any]], folder: Folder) -> Case:
    """Return a case of the candidates that a run lacks, with that run's readings, times and seed."""
    old = finished_run(folder)
    _check_changes(changes, old, folder)
    chosen = {*given.chosen}
    whole = [name for name, family in given.families.items() if family.members.keys() <= chosen]
    alone = [name for name in given.chosen if not any(name in given.families[f].members for f in whole)]
    tables = taking_readings(given.tables, old, folder)  # whose seed draws a family's members
    case = Case.from_tables(tables, given.name, given.folder).only([*alone, *whole])
    if not (lacking := [name for name in case.candidates if name in case.chosen and name not in old.weights]):
        raise InputError(f"{folder.path} already has {', '.join(alone + whole)}, so there is nothing to add")
    families = {name: f for name, f in case.families.items() if not f.members.keys().isdisjoint(lacking)}
    for name in (families.keys() & {*old.weights, *old.families}) | (old.families.keys() & lacking):
        raise InputError(f"{folder.path} already has another {name}: give this one a new name")
    return replace(case.only(lacking), candidates={n: case.candidates[n] for n in lacking}, families=families)


def same_readings(case: Case, old: Manifest, folder: Folder) -> Timetable:
    timetable = plan_timetable(case)
    if timetable.starts.tolist() != old.starts or not np.allclose(timetable.times, old.times, rtol=1e-12):
        lost = ", ".join(f"{count} {reason}" for reason, count in timetable.readings.rejected.items())
        raise InputError(
            f"{', '.join(case.chosen)} cannot see all the readings of {folder.path} ({lost}), so the "
            "evidences could not be compared: run all the candidates together"
        )
    if old.forecast:
        timetable = timetable.trained_as(old.starts, old.forecast["training"])
    return replace(timetable, times=np.array(old.times), scales=Scales(*old.error_scales))


def _with_members(weights: Mapping[str, float], families: Mapping[str, Family]) -> dict[str, float]:
    """New members, or a new weight for their family, change the weights of them all."""
    return {**weights, **{name: w for family in families.values() for name, w in family.weights().items()}}


def begin_addition(case: Case, folder: Folder) -> Beginning:
    """Make room for new candidates, keeping any work that an interrupted addition of the same ones left."""
    old = finished_run(folder)
    if taken := old.weights.keys() & case.chosen:
        raise InputError(f"{folder.path} has meanwhile been given {min(taken)}")
    new = describe_run(case, timetable := same_readings(case, old, folder))
    if (new.frame.get("chart") or [None])[0] != (old.frame.get("chart") or [None])[0]:
        raise InputError(
            f"{case.name}: mesh: it must lie on the map of {folder.path}, so give it the same box"
        )
    families = old.families | {
        name: replace(family, weight=old.families.get(name, family).weight)
        for name, family in case.families.items()
        if family.members.keys() <= {*old.weights, *case.chosen}
    }
    manifest = replace(
        old,
        weights=_with_members(old.weights | new.weights, families),
        families=families,
        folders=old.folders | dict.fromkeys(case.chosen, new.case_folder),
        blends=old.blends | new.blends,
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


def stored_outcome(folder: Folder) -> tuple[Ledger, Readings]:
    ledger = Ledger.read(folder)
    return ledger, stored_readings(folder, bool(ledger.manifest.frame.get("chart")))


def _reweighed(old: Manifest, weights: Mapping[str, float], folder: Folder) -> Manifest:
    members = {member: name for name, family in old.families.items() for member in family.members}
    known = [*(name for name in old.weights if name not in members), *old.families]
    for name in weights.keys() - known:
        advice = f"weigh its whole family, {members[name]}" if name in members else suggestion(name, known)
        raise InputError(f"{folder.path} has no candidate {name!r} to weigh; {advice}")
    families = {name: replace(f, weight=weights.get(name, f.weight)) for name, f in old.families.items()}
    own = {name: weights.get(name, weight) for name, weight in old.weights.items()}
    return replace(old, weights=_with_members(own, families), families=families)


def _check_retired(ledger: Ledger, folder: Folder) -> None:
    """A retired candidate counts for nothing, which new weights may no longer justify."""
    accounts, margin = Accounts(ledger, {}), float(ledger.manifest.case.get("retire", 0))
    for name, cycles in ledger.retired.items():
        if not accounts.is_far_behind(name, cycles, margin):
            raise InputError(
                f"{folder.path}: {name} was retired, and with these weights it would not have been; first "
                "catch it up, with mpido run --resume --set retire=0"
            )


def reweigh(folder: Folder, weights: Mapping[str, float]) -> tuple[Ledger, Readings]:
    """Give some candidates new prior weights, and return the ledger and the readings. No model runs."""
    manifest = _reweighed(finished_run(folder), weights, folder)
    ledger, readings = stored_outcome(folder)
    ledger = replace(ledger, manifest=manifest)
    if not ledger.alive:
        raise InputError(f"{folder.path}: every candidate failed, so there is nothing to weigh")
    _check_retired(ledger, folder)
    twin = assemble(MPI.COMM_SELF, folder, ledger, readings, folder.results)
    write_json(folder.summary, ledger.summary((read_json(folder.summary) or {}).get("seconds", {}), twin))
    ledger.manifest.write(folder)
    return ledger, readings
