"""mpido's own table, with one row a reading: time, x, y, variable, value, error."""

from collections.abc import Collection, Iterator
from dataclasses import fields, replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.observations.channel import Channel
from mpido.observations.coordinates import setting_for
from mpido.observations.formats.columns import Columns
from mpido.observations.write import unguarded
from mpido.tables import Table
from mpido.tables.cells import MISSING

MAX_VARIABLES = 5000
TRUTH = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


def is_long(table: Table) -> bool:
    return bool(table.find("variable") or table.find("value"))


def channels(columns: Columns, wanted: Collection[str] | None) -> Iterator[tuple[str, str, Channel]]:
    """Yield the file's name, the model's name and the rows of each variable."""
    table = columns.table
    whole = _whole(columns)
    labels = unguarded(table.text("variable"))
    blank = (labels == "").to_numpy()
    if (nameless := blank & np.isfinite(whole.value)).any():
        raise table.fault(int(nameless.argmax()), "variable", "is empty")
    unit_column = table.find("units", "unit")
    units = table.text(unit_column) if unit_column else ""
    keys = pd.DataFrame({"label": labels, "units": units}).reset_index(drop=True)
    groups = keys.groupby(["label", "units"], sort=False).indices
    if len(groups) > MAX_VARIABLES:
        raise InputError(f"{table.path}: a table may hold at most {MAX_VARIABLES} variables")
    for (label, unit), rows in sorted(groups.items(), key=lambda group: group[1][0]):
        name = _model_name(label, int(rows[0]), columns, wanted) if label else ""
        stated = None if unit.lower() in MISSING else unit
        yield label, name, replace(_rows(whole, rows), units=stated or whole.units)


def _whole(columns: Columns) -> Channel:
    table = columns.table
    for name in ("variable", "value"):
        columns.take(table.column(name))
    frame = columns.frame(columns.times(usual_zone="UTC"), instruments=("instrument",))
    error, lognormal, flag = columns.take("error"), columns.take("lognormal"), columns.take("flag", "qc")
    columns.take("units", "unit")
    value = table.numbers("value")
    errors = table.numbers(error) if error else np.full(len(table), np.nan)
    if error and (bad := (errors <= 0) & np.isfinite(value) & ~np.isin(value, columns.source.missing)).any():
        raise table.fault(int(bad.argmax()), error, "must be positive: it is a standard deviation")
    units = columns.units(table.column("value"))
    if error and columns.units(error) not in (None, units):
        raise InputError(f"{table.path}: value and error must have the same units")
    return replace(
        frame,
        value=value,
        units=units,
        error=errors,
        lognormal=_truths(table, lognormal) if lognormal else False,
        faults=columns.unfit([flag] if flag else []),
        depth=columns.depths(("depth",), usual_units="m") if frame.dated else None,
        extras={name.lower(): table.numbers(name) for name in columns.others() if _is_extra(table, name)},
    )


def _is_extra(table: Table, name: str) -> bool:
    """Say whether a column has numbers for sensor formulas. One without a name holds row numbers."""
    return not name.startswith("Unnamed:") and table.is_numeric(name)


def _truths(table: Table, name: str) -> Array:
    truths = table.text(name).str.lower().map(TRUTH)
    if truths.isna().any():
        raise table.fault(int(truths.isna().argmax()), name, "is neither 0 nor 1")
    return truths.to_numpy(bool)


def _model_name(label: str, row: int, columns: Columns, wanted: Collection[str] | None) -> str:
    source = columns.source
    name = setting_for(source.rename, label) or label
    if wanted is None or name in wanted or not source.takes(name):
        return name
    if found := [known for known in wanted if known.lower() == name.lower()]:
        return found[0]
    close = get_close_matches(name, wanted, 1)
    hint = f"did you mean {close[0]!r}?" if close else "map it with rename, or leave it out with variables"
    raise columns.table.fault(row, "variable", f"is not one of the model's ({', '.join(wanted)}); {hint}")


def _rows(whole: Channel, rows: Array) -> Channel:
    parts = {field.name: getattr(whole, field.name) for field in fields(whole)}
    for name, part in parts.items():
        if isinstance(part, np.ndarray):
            parts[name] = part[rows]
        elif isinstance(part, dict):
            parts[name] = {key: values[rows] for key, values in part.items()}
    return Channel(**parts)
