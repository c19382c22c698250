"""mpido's own table, with one row a reading: time, x, y, variable, value, error."""

from collections.abc import Collection, Iterator
from dataclasses import fields, replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io.settings import setting_for
from mpido.io.tables import Table
from mpido.io.tables.cells import MISSING
from mpido.observations.account import sentence
from mpido.observations.channel import Channel
from mpido.observations.compact import picked
from mpido.observations.formats.columns import Columns
from mpido.observations.prepare import prepare
from mpido.observations.quality.assessment import CURRENTS, Assessment
from mpido.observations.quantities import QUANTITIES
from mpido.observations.readings import ERROR_FORMULA, WITHHELD, Readings, join
from mpido.observations.write import unguarded

MAX_VARIABLES = 5000
FURTHER = "used only by a formula that names them"
TRUTH = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


def is_long(table: Table) -> bool:
    return bool(table.find("variable") or table.find("value"))


def read(columns: Columns, wanted: Collection[str] | None) -> tuple[Readings, list[str], list[str]]:
    """Return the readings, the file's names for its variables and columns, and the model's names."""
    source, whole = columns.source, _whole(columns)
    names, unoffered = columns.table.names, columns.unoffered(())
    columns.keep_only(
        list(filter(None, [columns.table.find("variable"), columns.table.find("units", "unit")]))
    )
    parts, labels, taken, unselected = [], [], [], []
    for label, name, channel in _channels(columns, whole, wanted):
        quantity = QUANTITIES.get(name.lower())
        if name.lower() not in CURRENTS and quantity:  # a drogue bears only on currents
            channel = replace(
                channel, faults={why: at for why, at in channel.faults.items() if why != "undrogued"}
            )
        if source.ignores(label) or not source.takes(name):
            channel = replace(channel, units=None, faults={"not_selected": np.array(True)}, ancillaries={})
            unselected.append(label)
        parts.append(prepare(channel, label, name, quantity, source, trusted=True))
        labels.append(label)
        taken.append(name)

    extras = list(whole.extras)
    del whole  # frees its columns before the sorting
    columns.keep_only([])
    applied = {name for part in parts for name in part.applied}
    unread = [name for name in unoffered if name not in applied and name.lower() not in extras]
    unread += [f"the rows of {label}" for label in dict.fromkeys(unselected) if label]
    further = [name for name in extras if name not in (WITHHELD, ERROR_FORMULA)]
    notes = [
        f"{source.path}: a table of readings",
        *dict.fromkeys(note for part in parts for note in part.notes[1:]),
    ]
    notes += [
        f"  {fate}: {', '.join(names)}" for fate, names in ((FURTHER, further), ("not read", unread)) if names
    ]
    sentences = sentence(source, "left out", unread) + sentence(source, FURTHER, further)
    return replace(join(parts), notes=tuple(notes), unread=sentences), [*labels, *names, *unoffered], taken


def _channels(
    columns: Columns, whole: Channel, wanted: Collection[str] | None
) -> Iterator[tuple[str, str, Channel]]:
    """Yield the file's name, the model's name and the rows of each variable."""
    table = columns.table
    codes, labels = table.categories("variable")
    labels = unguarded(labels)
    if (nameless := (labels == "").to_numpy()[codes] & np.isfinite(whole.value)).any():
        raise table.fault(int(nameless.argmax()), "variable", "is empty")
    unit_column = table.find("units", "unit")
    unit_codes, units = table.categories(unit_column) if unit_column else (0, pd.Series([""]))
    codes = codes * len(units) + unit_codes
    keys = pd.unique(codes)
    if max(len(labels), len(units), len(keys)) > MAX_VARIABLES:
        raise InputError(f"{table.path}: a table may hold at most {MAX_VARIABLES} variables")
    for key in keys:
        label, unit = labels[key // len(units)], units[key % len(units)]
        chosen = codes == key
        name = _model_name(label, int(chosen.argmax()), columns, wanted) if label else ""
        stated = None if unit.lower() in MISSING else unit
        yield (
            label,
            name,
            replace(
                whole if len(keys) == 1 else _rows(whole, np.flatnonzero(chosen)), units=stated or whole.units
            ),
        )


def _whole(columns: Columns) -> Channel:
    table = columns.table
    for name in ("variable", "value"):
        columns.take(table.column(name))
    frame = columns.frame(columns.times(usual_zone="UTC"), instruments=("instrument",))
    error, lognormal = columns.take("error"), columns.take("lognormal")
    columns.take("units", "unit")
    value = table.numbers("value")
    errors = table.numbers(error) if error else np.broadcast_to(np.nan, len(table))
    if error and (bad := (errors <= 0) & np.isfinite(value) & ~np.isin(value, columns.source.missing)).any():
        raise table.fault(int(bad.argmax()), error, "must be positive: it is a standard deviation")
    units = columns.units(table.column("value"))
    if error and columns.units(error) not in (None, units):
        raise InputError(f"{table.path}: value and error must have the same units")
    has_depths = frame.dated or columns.source.keeps_depths
    whole = replace(
        frame,
        value=value,
        units=units,
        error=errors,
        lognormal=_truths(table, lognormal) if lognormal else False,
        depth=columns.depths(("depth",), usual_units="m") if has_depths else None,
    )
    label = table.column("value")
    assessment = Assessment(columns.catalogue([WITHHELD, ERROR_FORMULA], {}), columns, label, "")
    whole = assessment.applied_to(whole, columns.taken - {label}, with_error=not error)
    applied = {name for name, use in whole.ancillaries.items() if use.applied}
    further = [name for name in columns.others() if name not in applied and _is_extra(table, name)]
    return replace(whole, extras={name.lower(): table.numbers(name) for name in further})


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
    if wanted is None or name in wanted or not source.takes(name) or source.ignores(label):
        return name
    if found := [known for known in wanted if known.lower() == name.lower()]:
        return found[0]
    close = get_close_matches(name, wanted, 1)
    hint = f"did you mean {close[0]!r}?" if close else "map it with rename, or leave it out with ignore"
    raise columns.table.fault(row, "variable", f"is not one of the model's ({', '.join(wanted)}); {hint}")


def _rows(whole: Channel, rows: Array) -> Channel:
    parts = {field.name: getattr(whole, field.name) for field in fields(whole)}
    for name, part in parts.items():
        if isinstance(part, np.ndarray):
            parts[name] = picked(part, rows)
        elif name in ("extras", "faults"):
            parts[name] = {key: values[rows] for key, values in part.items()}
    return Channel(**parts)
