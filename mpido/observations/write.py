"""Readings as the plain table that mpido also reads."""

import re
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.io.files import atomically
from mpido.observations.packed import PackedReadings, packed
from mpido.observations.readings import Readings

# A spreadsheet would run text that starts like a formula, and a leading apostrophe prevents that.
FORMULA = re.compile(r"['=+@\t\r-]")
NEEDS_QUOTES = re.compile('[,"\r\n]')
ROWS_AT_A_TIME = 10_000  # as text, a row takes many times its memory


def write_table(readings: Readings | PackedReadings, target: Path | str | TextIO) -> None:
    """Write the table, so that reading it gives back exactly these readings."""
    if isinstance(target, Path | str):
        with atomically(Path(target)) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
            write_table(readings, stream)
        return
    readings = readings if isinstance(readings, PackedReadings) else packed(readings)
    table, names = readings.table, readings.names
    for name in ("instrument", "lognormal"):
        column = table.columns[name]
        if not (table.length and column.standing_for(column.values.astype(bool)).at(slice(None)).any()):
            names.remove(name)
    target.write(",".join(map(_cell, names)) + "\n")
    for start in range(0, table.length, ROWS_AT_A_TIME):
        rows = table.take(np.arange(start, min(start + ROWS_AT_A_TIME, table.length)))
        cells = zip(*(_spelt(rows[name]) for name in names), strict=True)
        target.write("\n".join(map(",".join, cells)) + "\n")


def _spelt(column: Array) -> list[str]:
    """Return a column's cells. Most values repeat, and are spelt once."""
    codes, distinct = pd.factorize(column.astype(int) if column.dtype == bool else column)
    if column.dtype.kind == "M":
        words = _iso(distinct)
    elif column.dtype.kind == "O":
        words = list(map(_cell, distinct))
    else:  # the shortest text that reads back exactly
        words = [repr(number).removesuffix(".0") for number in distinct.tolist()]
    return np.array([*words, ""], object)[codes].tolist()  # the last is for NaN


def _cell(text: str) -> str:
    text = "'" + text if FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text


def _iso(times: Array) -> list[str]:
    whole = times == times.astype("datetime64[s]")
    text = np.where(whole, np.datetime_as_string(times, "s"), np.datetime_as_string(times, "auto"))
    return np.char.add(text, "Z").tolist()


def unguarded(text: pd.Series) -> pd.Series:
    """Take off the apostrophe that keeps text from being a formula."""
    return text.str.replace(f"^'({FORMULA.pattern})", r"\1", regex=True)
