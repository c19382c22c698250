"""The description of a run that is stored before it starts."""

import json

import mpido
from mpido.case.blend import blends_of
from mpido.case.case import Case
from mpido.case.model import Model
from mpido.case.quantities import measure
from mpido.case.timetable import Timetable
from mpido.learning.twin import true_parameters
from mpido.observations.quantities import QUANTITIES
from mpido.storage.geography import stored_frame
from mpido.storage.pieces import Manifest

PROCESS_UNITS = {"stress": "Pa", "current": "m/s", "sea_level": "m"}


def describe_run(case: Case, timetable: Timetable) -> Manifest:
    settings, readings = case.settings, timetable.readings
    models = {name: case.candidates[name] for name in case.chosen}
    variables = list(dict.fromkeys(name for model in models.values() for name in model.variables))
    formulas = [
        measure(settings, case.candidates[case.chosen[0]], kind, timetable.columns).formula
        for kind in timetable.kinds[1]
    ]
    truth = {
        "model": case.true_name,
        "parameters": {name: case.truth.known[name] for name in case.truth.family}
        | true_parameters(settings, case.truth),
        "changed": bool(settings.truth.changes),
    }
    units = {name: unit for model in models.values() for name, unit in _units(model).items()}
    withheld = int(timetable.withheld.sum())
    rejected = readings.rejected | ({"withheld": withheld} if withheld else {})
    forecast = {"leads": settings.forecast.leads, "training": timetable.training}
    shares = {name: share for family in case.families.values() for name, share in family.weights().items()}
    return Manifest(
        version=mpido.__version__,
        name=case.name,
        case=json.loads(json.dumps(case.tables, default=str)),
        case_folder=str(case.folder),
        weights={name: shares.get(name, model.weight) for name, model in models.items()},
        variables=variables,
        gridded=any(model.grid for model in models.values()),
        times=timetable.times.tolist(),
        starts=timetable.starts.tolist(),
        observations={"read": readings.read, "used": len(readings) - withheld, "rejected": rejected},
        observed=[name for name in variables if any(name in formula.names for formula in formulas)],
        truth=truth if case.is_twin else None,
        frame=stored_frame(timetable.frame, readings.geographic, units),
        error_scales=list(timetable.scales),
        forecast=forecast if settings.forecast.leads else None,
        families={name: f for name, f in case.families.items() if f.members.keys() <= models.keys()},
        blends={name: blends for name, model in models.items() if (blends := blends_of(model))},
    )


def _units(model: Model) -> dict[str, str]:
    """An ocean is in SI units, and its tracers in those that their readings come in."""
    if not model.ocean:
        return {}
    units = {name: QUANTITIES[name].units for name in model.variables if name in QUANTITIES}
    for name, process in model.ocean.random.items():
        units |= dict.fromkeys(process.variables(name), PROCESS_UNITS[process.kind])
    return {name: {"psu": "1"}.get(unit, unit) for name, unit in units.items()}
