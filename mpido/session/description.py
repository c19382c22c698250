"""The description of a run that is stored before it starts, and whether a case still matches it."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from mpido.assimilation.measures import measure
from mpido.assimilation.schedule import Schedule
from mpido.assimilation.twin import true_parameters
from mpido.case.blending import blends_of
from mpido.case.case import Case
from mpido.case.checker import merged
from mpido.errors import InputError
from mpido.models.equations.system import System
from mpido.selection.rival.lineup import line_up
from mpido.selection.traits import Traits
from mpido.session.cost import check_gaps
from mpido.session.fingerprint import case_changes, fingerprint
from mpido.storage.folder import Folder
from mpido.storage.geography import stored_frame
from mpido.storage.manifest import CaseRecord, Manifest
from mpido.storage.results import check_names
from mpido.version import VERSION

# Raise it with any change to a case's evidences. Stored runs are then recomputed, and not extended.
METHOD = 3


def record_of(case: Case) -> CaseRecord:
    tables = merged(case.implied, case.tables)
    return CaseRecord(case.name, as_json(tables), str(case.folder.absolute()), as_json(case.changes))


def as_json(value: Any) -> Any:
    """Return settings as they read back from a file."""
    return json.loads(json.dumps(value, default=_as_text))


def _as_text(value: object) -> object:
    if isinstance(value, System):
        return "a Python System"
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def describe_run(case: Case, schedule: Schedule) -> Manifest:
    """Return the manifest of a run of a case's chosen candidates, before it has stored anything."""
    settings, readings, models = case.settings, schedule.readings, case.running
    variables = list(dict.fromkeys(name for model in models.values() for name in model.variables))
    first = models[case.chosen[0]]
    formulas = [measure(settings, first, kind, schedule.columns).formula for kind in schedule.kinds[1]]
    truth = {
        "model": case.true_name,
        "parameters": {name: case.truth.known[name] for name in case.truth.family}
        | true_parameters(settings, case.truth),
        "changed": bool(settings.truth.changes),
    }
    units = {name: unit for model in models.values() for name, unit in model.units.items()}
    withheld = int(schedule.withheld.sum())
    rejected = readings.rejected | ({"withheld": withheld} if withheld else {})
    forecast = {"leads": settings.forecast.leads, "training": schedule.training}
    shares = {name: share for family in case.families.values() for name, share in family.weights().items()}
    return Manifest(
        version=VERSION,
        method=METHOD,
        case=record_of(case),
        weights={name: shares.get(name, model.weight) for name, model in models.items()},
        variables=variables,
        gridded=any(model.is_gridded for model in models.values()),
        times=schedule.times.tolist(),
        starts=schedule.starts.tolist(),
        observations={"read": readings.read, "used": len(readings) - withheld, "rejected": rejected},
        observed=[name for name in variables if any(name in formula.names for formula in formulas)],
        truth=truth if case.is_twin else None,
        frame=stored_frame(schedule.frame, readings.geographic, units),
        error_scales=list(schedule.scales),
        forecast=forecast if settings.forecast.leads else None,
        families={name: f for name, f in case.families.items() if f.members.keys() <= models.keys()},
        blends={name: blends for name, model in models.items() if (blends := blends_of(model))},
        traits={name: Traits.of(model) for name, model in models.items()},
        fingerprint=fingerprint(case, float(schedule.times[schedule.informed - 1])),
    )


def check_plan(case: Case, schedule: Schedule) -> Manifest:
    """Refuse what could not be run to the end, and return the description of the run."""
    check_gaps(case, schedule)
    if case.settings.data_driven.enabled:
        line_up(case, schedule, case.settings.data_driven)
    check_names(manifest := describe_run(case, schedule))
    return manifest


def refuse(folder: Folder, changes: Iterator[str]) -> None:
    if change := next(changes, None):
        raise InputError(f"{folder.path}: cannot resume, since {change}. Undo that, or choose another --out")


def check_unchanged(case: Case, folder: Folder, old: Manifest) -> None:
    """Refuse to resume a stored run with a case that would have given it other results."""
    if old.fingerprint:
        refuse(folder, case_changes(old.fingerprint, case, old.method == METHOD))
    elif any(folder.pieces.glob("model-*")):
        raise InputError(
            f"{folder.path}: cannot resume, since pieces/settings.json is missing or damaged, and without it "
            "a changed case would pass unnoticed. The results stand; to run again, choose another --out"
        )
