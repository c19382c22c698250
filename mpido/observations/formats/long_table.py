"""mpido's own table, with one row a reading: time, x, y, variable, value, error."""

import re
from collections.abc import Collection, Iterator
from dataclasses import fields, replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io.coordinates import NAMES
from mpido.io.settings import setting_for
from mpido.io.tables import Table, plain_name
from mpido.io.tables.cells import MISSING
from mpido.observations.account import sentence
from mpido.observations.channel import Channel
from mpido.observations.formats import table_checks
from mpido.observations.formats.columns import Columns
from mpido.observations.formats.wide_table import SENSOR_DEPTHS
from mpido.observations.packed import PackedReadings, merged
from mpido.observations.prepare import prepare
from mpido.observations.quality.assessment import CURRENTS, Assessment
from mpido.observations.quality.catalogue import Catalogue
from mpido.observations.quantities import QUANTITIES, quantity_of
from mpido.observations.readings import ERROR_FORMULA, WITHHELD, picked
from mpido.observations.source import matching
from mpido.observations.write import unguarded

MAX_VARIABLES = 5000
FURTHER = "used only by a formula that names them"
TRUTH = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


def is_long(table: Table) -> bool:
    return bool(table.find("variable") or table.find("value"))


def read(
    columns: Columns, wanted: Collection[str] | None, in_formulas: Collection[str]
) -> tuple[PackedReadings, list[str], list[str]]:
    """Return the readings, the file's names for its variables and columns, and the model's names."""
    source, whole = columns.source, _whole(columns, in_formulas)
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
        part = prepare(channel, label, name, quantity, source, trusted=True)
        parts.append(replace(part, table=part.table.recoded()))
        labels.append(label)
        taken.append(name)

    extras = list(whole.extras)
    del whole, channel, part  # frees its columns before the sorting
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
    return replace(merged(parts), notes=tuple(notes), unread=sentences), [*labels, *names, *unoffered], taken


def _channels(
    columns: Columns, whole: Channel, wanted: Collection[str] | None
) -> Iterator[tuple[str, str, Channel]]:
    """Yield the file's name, the model's name and the rows of each variable."""
    table = columns.table
    codes, labels = _variables(table)
    if (nameless := np.array([not label for label in labels])[codes] & np.isfinite(whole.value)).any():
        raise table.fault(int(nameless.argmax()), "variable", "is empty")
    unit_column = table.find("units", "unit")
    unit_codes, units = table.categories(unit_column) if unit_column else (0, pd.Series([""]))
    codes = codes * len(units) + unit_codes
    keys = pd.unique(codes)
    if max(len(units), len(keys)) > MAX_VARIABLES:
        raise InputError(f"{table.path}: a table may hold at most {MAX_VARIABLES} variables")
    groups = dict(zip(np.sort(keys), _rows_by_code(codes), strict=True))
    for key in keys:
        label, unit, rows = labels[key // len(units)], units[key % len(units)], groups.pop(key)
        name = _model_name(label, int(rows[0]), columns, wanted) if label else ""
        channel = whole if len(keys) == 1 else _rows(whole, rows)
        yield label, name, replace(channel, units=whole.units if unit.lower() in MISSING else unit)


def _rows_by_code(codes: Array) -> list[Array]:
    order = np.argsort(codes, kind="stable").astype(np.int32)
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def _whole(columns: Columns, in_formulas: Collection[str]) -> Channel:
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
    whole = replace(
        frame,
        value=value,
        units=units,
        error=errors,
        lognormal=_truths(table, lognormal) if lognormal else False,
    )
    whole = _assessed(columns, _with_depth(columns, whole, in_formulas), in_formulas, with_error=not error)
    applied = {name for name, use in whole.ancillaries.items() if use.applied}
    further = [name for name in columns.others() if name not in applied and _is_extra(table, name)]
    return replace(whole, extras={name.lower(): table.numbers(name) for name in further})


def _variables(table: Table) -> tuple[Array, list[str]]:
    """Return each row's index into the file's names for its variables, and those."""
    codes, labels = table.categories("variable")
    if len(labels) > MAX_VARIABLES:
        raise InputError(f"{table.path}: a table may hold at most {MAX_VARIABLES} variables")
    return codes, unguarded(labels).tolist()


def _with_depth(columns: Columns, whole: Channel, in_formulas: Collection[str]) -> Channel:
    """Take the depth from its column, and refuse one that may hold it, unless it is meant for a formula."""
    source, table = columns.source, columns.table
    if has_depths := whole.dated or source.expects_depths:
        whole = replace(whole, depth=columns.depths(("depth",), usual_units="m"))
    spare = [
        name
        for name in columns.others()
        if name.lower() not in ("depth", *in_formulas) and matching(source.quality, name) != "none"
    ]
    if not spare:
        return whole
    codes, labels = _variables(table)
    in_air = np.array(
        [bool(one and not one.in_water) for one in (quantity_of(n, "", source) for n in labels)]
    )
    if has_depths and whole.depth is None:
        offered = set(map(plain_name, spare))
        depth = columns.depths(tuple(filter(offered.__contains__, (*NAMES["depth"], *SENSOR_DEPTHS))))
        if depth is not None and not re.search(
            "dep|pres", " ".join(columns.taken.intersection(spare)).lower()
        ):
            depth = _signed(depth, in_air[codes])
        elif depth is None and not in_air.all():
            table_checks.check_for_unmarked_depth(columns, spare)
        whole = replace(whole, depth=depth)
    table_checks.check_other_coordinates(columns, whole, [n for n in spare if n not in columns.taken], codes)
    return whole


def _signed(z: Array, in_air: Array) -> Array:
    """Return depths. The water is below the surface and the air above, whichever sign a file gives them."""
    upward = np.sum(z[~in_air] < 0) > np.sum(z[~in_air] > 0)
    return np.where(in_air, -np.abs(z), -z if upward else z)


def _assessed(columns: Columns, whole: Channel, in_formulas: Collection[str], with_error: bool) -> Channel:
    """Apply the flags and errors that go with all rows, and then those named for a variable to its own."""
    table, value = columns.table, columns.table.column("value")
    if not columns.others():
        return whole
    codes, labels = _variables(table)
    spellings = set(map(plain_name, table.names))
    named = [label for label in labels if label and plain_name(label) not in spellings]
    data = [WITHHELD, ERROR_FORMULA, *in_formulas, *named]
    catalogue = columns.catalogue(data, {label: {} for label in named})
    whole = Assessment(catalogue, columns, value, "").applied_to(whole, columns.taken - {value}, with_error)
    unused = {name: own for name, own in catalogue.variables.items() if name not in whole.ancillaries}
    rest = Catalogue(unused, [*data, *columns.taken], columns.source)
    for code, label in enumerate(labels):
        quantity = quantity_of(label, "", columns.source)
        name = quantity.name if quantity else ""
        if any(not ancillary.shared for ancillary in rest.of_variable(label, name)):
            assessment = Assessment(rest, columns, label, name)
            own = codes == code
            alone = replace(whole, value=np.where(own, whole.value, np.nan))
            whole = _with_rows(whole, assessment.applied_to(alone, (), with_error), own)
    return whole


def _with_rows(whole: Channel, assessed: Channel, rows: Array) -> Channel:
    return replace(
        assessed,
        value=np.where(rows, assessed.value, whole.value),
        error=np.where(rows, assessed.error, whole.error),
        faults={why: np.where(rows, at, whole.faults.get(why, False)) for why, at in assessed.faults.items()},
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
