"""The settings that a case's readings imply: which errors are to be learned, and what is seen in maps."""

from typing import Any

import numpy as np
import pandas as pd

from mpido.assimilation.experiment import Experiment
from mpido.assimilation.gathering import binned, file_readings
from mpido.assimilation.measures import fields_read
from mpido.assimilation.screening import averaged_to_cells, screened
from mpido.assimilation.settings import error_parameter
from mpido.observations.readings import ERROR_FORMULA, WITHHELD, Readings, formula_number, gaussian_values

FIRST_READINGS, FIRST_MAPS = 100, 8  # that are looked at, so that later ones change nothing
MAP_SENSORS = 100


def implied_settings(experiment: Experiment) -> dict[str, Any]:
    """Return those that `[observations]` does not state, by their keys there."""
    settings, models = experiment.settings, list(experiment.candidates.values())
    stated, readings = settings.observations, file_readings(settings, models, experiment.folder)
    guesses = {
        name: _error_guess(_first_of(readings, name))
        for name in _learned(readings)
        if name not in stated.error_guesses
    }
    mapped = []
    model = None if "mapped" in stated.model_fields_set else next((m for m in models if m.mappable), None)
    # Screening only takes readings away, so stations are spared it.
    if model and _is_dense(readings := binned(settings, models, readings)):
        table = _assimilated(experiment, readings)
        names = table["variable"].unique().tolist()
        if all(set(fields_read(settings, model, name)) <= {*model.mappable} for name in names):
            mapped = [
                name
                for name in model.mappable
                if name in names and _is_mapped(table.loc[table["variable"] == name, ["time", "x", "y"]])
            ]
            mapped = [name for name in mapped if name not in "uv" or {"u", "v"} <= {*mapped}]
    return {key: value for key, value in {"error_guesses": guesses, "mapped": mapped}.items() if value}


def _learned(readings: Readings) -> list[str]:
    """Return the variables of which some readings have an error that is to be learned."""
    pairs: set[tuple[str, float]] = set()
    for block in readings.blocks() if ERROR_FORMULA in readings.table else ():
        pairs.update(block.table[["variable", ERROR_FORMULA]].dropna().drop_duplicates().itertuples(False))
    return sorted(name for name, number in pairs if number == formula_number(error_parameter(name)))


def _first_of(readings: Readings, variable: str) -> pd.DataFrame:
    """Return a variable's first readings, and any others of the same time as the last of those."""
    rows = np.flatnonzero(readings.table["variable"] == variable)
    times = readings.table["time"].iloc[rows].to_numpy()
    return readings.table.iloc[rows[times <= times[:FIRST_READINGS][-1]]]


def _error_guess(table: pd.DataFrame) -> float:
    """Return the power of ten nearest to a tenth of these readings' scatter."""
    values = gaussian_values(table)
    size = abs(values.mean()) or 1.0
    return float(10 ** np.round(np.log10((values.std() if values.std() > 1e-9 * size else size) / 10)))


def _is_dense(readings: Readings) -> bool:
    """Say whether any time has as many readings as a map. They are in order of time."""
    times = readings.table["time"].to_numpy()
    return bool((times[MAP_SENSORS - 1 :] == times[: 1 - MAP_SENSORS]).any())


def _assimilated(experiment: Experiment, readings: Readings) -> pd.DataFrame:
    models, frame = list(experiment.candidates.values()), experiment.truth.frame
    readings = screened(experiment, models, readings, frame)
    if experiment.settings.observations.average_to_cells:
        readings = averaged_to_cells(experiment, models, readings, frame)
    return readings.table[readings.table[WITHHELD] == 0] if WITHHELD in readings.table else readings.table


def _is_mapped(table: pd.DataFrame) -> bool:
    """Say whether one variable's readings come many at a time, mostly from the same places each time."""
    counts = table["time"].value_counts(sort=False).sort_index()
    times = counts.index[counts >= MAP_SENSORS][:FIRST_MAPS]
    first = table.loc[table["time"].isin(times), ["time", "x", "y"]].drop_duplicates()
    if len(first) < max(MAP_SENSORS * len(times), 1):
        return False
    return len(times) == 1 or bool(first.duplicated(["x", "y"], keep=False).mean() > 0.5)
