"""From a case's observation files to one table of readings."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from mpido.errors import InputError
from mpido.observations.readings import COLUMNS, Readings, join
from mpido.observations.source import Source
from mpido.observations.write import unguarded, write_table
from mpido.tables import read_table

__all__ = ["read_observations", "write_table"]


def read_observations(
    sources: Sequence[Source],
    default_errors: Mapping[str, float] | None = None,
    wanted: Collection[str] | None = None,
) -> Readings:
    """Read files into one table. `wanted` are the model's variables."""
    return join([_read(source, default_errors or {}, wanted) for source in sources])


def _read(source: Source, default_errors: Mapping[str, float], wanted: Collection[str] | None) -> Readings:
    file = read_table(source.path, expect=["time"])
    table = pd.DataFrame({"time": file.numbers("time") if file.is_numeric("time") else file.dates("time")})
    for name in ("x", "y", "error"):
        table[name] = file.numbers(name) if file.find(name) else np.nan
    table["value"] = file.numbers("value")
    table["variable"] = unguarded(file.text("variable")).array
    if wanted is not None:
        table["variable"] = table["variable"].str.lower().map({name.lower(): name for name in wanted})
        if (unknown := table["variable"].isna()).any():
            raise file.fault(unknown.idxmax(), "variable", f"is not one of {', '.join(wanted)}")
    table["instrument"] = unguarded(file.text("instrument")).array if file.find("instrument") else ""
    table["lognormal"] = False
    for name in file.names:
        if name.lower() not in COLUMNS and file.is_numeric(name):
            table[name.lower()] = file.numbers(name)
    table["error"] = table["error"].fillna(table["variable"].map(default_errors).astype(float))
    origins = np.column_stack([np.zeros(len(file), int), file.lines])
    readings = Readings(table, files=(str(source.path),), origins=origins)
    readings = readings.without(table["value"].isna() | table["time"].isna(), "missing")
    if (bad := ~(readings.table["error"] > 0)).any():
        raise InputError(
            f"{readings.origin(bad.idxmax())}: no positive error; set error in [[observations.files]]"
        )
    return readings
