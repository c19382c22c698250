"""The text files of the General Ocean Turbulence Model: series, and profiles.

A series has lines of a date, a time and values. A profile opens with a date, a time, its number of rows and
their order, and each row has a height and values. Neither names its columns, so they are "1", "2" and so on.
"""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from mpido.errors import InputError
from mpido.io.tables import Table
from mpido.observations.channel import Channel, Contents, Offer
from mpido.observations.quantities import quantity_of
from mpido.observations.source import Source

DATE = r"\d{4}[-/]\d\d?[-/]\d\d?"
OPENING = re.compile(
    rf"(?:[ \t]*(?:[#!].*)?\n)*[ \t]*{DATE}[ \tT]+\d\d?:\d\d(:\d\d)?[ \t]+[-+.\d][^,;\n]*$", re.M
)
MOST_COLUMNS = 100
# What the files of GOTM's own cases hold, by their names without underscores.
USUAL_COLUMNS = {
    "tprof": ["temperature"],
    "sst": ["temperature"],
    "sprof": ["salinity"],
    "sss": ["salinity"],
    "velprof": ["u", "v"],
    "momentumflux": ["stress_u", "stress_v"],
    "heatflux": ["heat_flux"],
    "swr": ["shortwave"],
    "lwr": ["net_longwave"],
    "pme": ["freshwater"],
    "u10": ["wind_u", "wind_v"],
    "airt": ["air_temperature"],
    "airp": ["air_pressure"],
}


def is_gotm(text: str, source: Source) -> bool:
    """A table without a header looks alike, but its user must say which column is the time."""
    names_time = not {"time", "date"}.isdisjoint(source.rename.values())
    return not names_time and OPENING.match(text, 0, 10_000) is not None


def contents(text: str, source: Source) -> Contents:
    lines = pd.Series(text.split("\n"), range(1, text.count("\n") + 2), dtype=str)
    lines = lines.str.replace(r"[#!].*", "", regex=True).str.strip()
    lines = lines[lines != ""]
    is_dated = lines.str.match(DATE)
    stamped = lines[is_dated].str.replace(rf"^({DATE})T", r"\1 ", regex=True)
    table = _table(stamped, source, ["date", "clock"])
    table = replace(table, cells=table.cells.assign(time=table.text("date") + " " + table.text("clock")))
    frame = Channel(np.zeros(0), None, table.dates("time", source.time_zone or "UTC"), geographic=True)
    if not is_dated.all():
        counts = np.diff(np.flatnonzero(is_dated), append=len(lines)) - 1
        for row in np.flatnonzero(counts != table.numbers("1"))[:1]:
            raise InputError(
                f"{source.path}, line {table.lines[row]}: this profile is to have "
                f"{table.text('1').iloc[row]:.20} rows, but {counts[row]} follow"
            )
        table = _table(lines[~is_dated], source, ["height"])
        for row in np.flatnonzero((heights := table.numbers("height")) > 0)[:1]:
            raise table.fault(row, "height", "is above the surface; GOTM counts depths as negative")
        frame = replace(frame, time=np.repeat(frame.time, counts), depth=0.0 - heights)
    labels = [name for name in table.names if name.isdigit()]
    usual = USUAL_COLUMNS.get(re.sub(r"\..*|_file|_", "", source.path.name.lower()), [])
    names = dict(zip(labels, usual, strict=False))
    frame = replace(frame, line=table.lines)
    offers = [
        Offer(label, names.get(label, ""), partial(_load, table, frame, label, names.get(label, ""), source))
        for label in labels
    ]
    return Contents("GOTM text", offers)


def _table(lines: pd.Series, source: Source, first: list[str]) -> Table:
    """Return lines that must all have as many cells: these first ones, and then the values."""
    cells = lines.str.split(n=MOST_COLUMNS, expand=True)
    widths = cells.notna().sum(axis=1)
    usual = max(int(widths.median()), len(first) + 1)
    for line in widths.index[widths != usual][:1]:
        raise InputError(f"{source.path}, line {line}: it has {widths[line]} cells, where {usual} are needed")
    names = [*first, *map(str, range(1, usual - len(first) + 1))]
    return Table(source.path, cells.set_axis(names, axis=1).astype(str), {}, False, " ")


def _load(table: Table, frame: Channel, label: str, name: str, source: Source) -> Channel:
    """GOTM's units are mpido's own."""
    quantity = quantity_of(label, name, source)
    return replace(frame, value=table.numbers(label), units=quantity.units if quantity else "1")
