"""The description of a run that is stored before it starts."""

import json

import mpido
from mpido.case.case import Case
from mpido.case.quantities import measure
from mpido.case.timetable import Timetable
from mpido.learning.twin import true_parameters
from mpido.storage.pieces import Manifest


def describe_run(case: Case, timetable: Timetable) -> Manifest:
    settings, readings = case.settings, timetable.readings
    models = {name: case.candidates[name] for name in case.chosen}
    variables = list(dict.fromkeys(name for model in models.values() for name in model.variables))
    formulas = [
        measure(settings, case.candidates[case.chosen[0]], kind, timetable.columns).formula
        for kind in timetable.kinds[1]
    ]
    truth = {
        "model": settings.truth.model or next(iter(case.candidates)),
        "parameters": true_parameters(settings, case.truth),
    }
    return Manifest(
        version=mpido.__version__,
        name=case.name,
        case=json.loads(json.dumps(case.tables, default=str)),
        case_folder=str(case.folder),
        weights={name: model.weight for name, model in models.items()},
        variables=variables,
        gridded=any(model.grid for model in models.values()),
        times=timetable.times.tolist(),
        starts=timetable.starts.tolist(),
        observations={"read": readings.read, "used": len(readings), "rejected": readings.rejected},
        observed=[name for name in variables if any(name in formula.names for formula in formulas)],
        truth=truth if case.is_twin else None,
    )
