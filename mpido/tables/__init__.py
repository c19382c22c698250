"""Delimited text as people save it: the one reader of users' tables.

`read_table` finds the separator, the header and the units. The `Table` keeps each cell as text beside its
line number, and turns a column into numbers or dates on request.
"""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.tables.cells import MISSING, BadCell, decimal_mark, is_number, to_dates, to_numbers
from mpido.tables.layout import BLANKS, COMMENT, HEAD_LINES, find_layout, plain_name

__all__ = ["Table", "parse_table", "plain_name", "read_table", "read_text"]

MAX_BYTES = 2**30


@dataclass(frozen=True)
class Table:
    """Named columns of text. Without a header, the columns are named "1", "2" and so on."""

    path: Path
    cells: pd.DataFrame  # trimmed text, indexed by line number
    units: dict[str, str]  # by column, from a units row or a name such as "speed (cm/s)"
    has_header: bool = True
    separator: str = ","

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    @property
    def lines(self) -> Array:
        return self.cells.index.to_numpy()

    def find(self, *names: str) -> str | None:
        """Return the column with the first of these names, ignoring case and punctuation between words."""
        for name in names:
            if name in self.cells.columns:
                return name
            found = self._spellings.get(plain_name(name), [])
            if len(found) > 1:
                raise InputError(f"{self.path}: the columns {found[0]!r} and {found[1]!r} share one name")
            if found:
                return found[0]
        return None

    def column(self, name: str) -> str:
        """Return the column of this name, which must exist."""
        found = self.find(name)
        if found is None:
            raise InputError(f"{self.path}: no column {name!r}; its columns are {', '.join(self.names[:30])}")
        return found

    def text(self, name: str) -> pd.Series:
        return self.cells[self.column(name)]

    def is_numeric(self, name: str) -> bool:
        """Say whether most of a column's first filled cells are numbers."""
        cells = self.text(name)
        first = cells[~cells.str.lower().isin(MISSING)].head(200)
        return 2 * sum(map(is_number, first)) > len(first)

    def numbers(self, name: str) -> Array:
        """Return a column as finite floats, with NaN where a cell is empty or marked as missing."""
        try:
            return to_numbers(self.text(name), lambda: self._decimal_mark)
        except BadCell as bad:
            raise self.fault(bad.row, name, bad.cause) from None

    def dates(self, name: str, zone: str | None = "UTC", date_order: str | None = None) -> Array:
        """Return a column as datetime64[ns] in UTC, with NaT where missing. See `cells.to_dates`."""
        try:
            return to_dates(self.text(name), zone, date_order)
        except BadCell as bad:
            raise self.fault(bad.row, name, bad.cause) from None

    def fault(self, row: int, name: str, cause: str) -> InputError:
        """Return the error for one cell, given its row counted from 0 and a cause such as "is negative"."""
        cell = self.text(name).iloc[row]
        return InputError(f"{self.path}, line {self.lines[row]}: {self.column(name)} {cell[:60]!r} {cause}")

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            spellings.setdefault(plain_name(name), []).append(name)
        return spellings

    @cached_property
    def _decimal_mark(self) -> str | None:
        usual = {";": ",", ",": "."}.get(self.separator)
        return decimal_mark(self.cells.head(HEAD_LINES).to_numpy().ravel()) or usual


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, which is unpacked if its name ends in .gz."""
    too_large = InputError(f"{path}: a text file may hold at most {MAX_BYTES // 2**30} GiB")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            text = "".join(islice(iter(lambda: file.read(2**20), ""), MAX_BYTES // 2**20))
            if file.read(1):
                raise too_large
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text; save the file as CSV UTF-8")
    return text.replace("\u00a0", " ")  # no-break spaces come with text copied from a web page


def read_table(path: Path | str, expect: Collection[str] = ()) -> Table:
    """Read a table. `expect` may list names, one of which marks a line as the header."""
    return parse_table(read_text(Path(path)), Path(path), expect)


def parse_table(text: str, path: Path, expect: Collection[str] = (), ragged: bool = False) -> Table:
    """Parse a table's text. `ragged` lets rows be shorter than the header."""
    try:
        layout = find_layout(text, expect)
        names, units = layout.names_and_units()
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    cells = _body(text, layout.start, layout.separator, layout.width, path)
    cells = _without(_without(cells, layout.header), layout.units)  # as files joined end to end repeat them
    if not ragged and (line := _short_line(text, cells, layout.separator)):
        raise InputError(
            f"{path}, line {line}: fewer than the table's {layout.width} columns; mark a gap with NaN"
        )
    return Table(path, cells.set_axis(names, axis=1), units, bool(layout.header), layout.separator)


def _short_line(text: str, cells: pd.DataFrame, separator: str) -> int | None:
    """Return the first line that lacks a cell. A last column that is mostly empty may be left off."""
    filled = cells != ""
    if separator == BLANKS:
        return None if filled.all(axis=None) else filled.all(axis=1).idxmin()
    last = max(np.flatnonzero(filled.mean() >= 0.5), default=0)
    suspects = cells.index[~filled.iloc[:, last:].any(axis=1)]
    lines = text.split("\n") if len(suspects) else []
    return next(
        (n for n in suspects if lines[n - 1].count(separator) < last and '"' not in lines[n - 1]), None
    )


def _body(text: str, start: int, separator: str, width: int, path: Path) -> pd.DataFrame:
    """Return the cells from line `start` on, without comments and empty rows."""
    body = "".join(text.split("\n", start - 1)[start - 1 :])
    if any(mark in body for mark in ("#", "%", "//")):
        body = COMMENT.sub("", body)
    try:
        cells = _cells(body, separator, width)
    except pd.errors.ParserError:
        try:
            cells = _cells(re.sub(f"(?m)(?<![ {separator}])[ {separator}]+$", "", body), separator, width)
        except pd.errors.ParserError as error:
            raise _parser_fault(str(error), start, width, path) from None
    lines = start + np.arange(len(cells))
    if '"' in body and len(cells) < body.count("\n"):  # quoted cells may span lines
        extra = sum(cells[column].str.count("\n").to_numpy() for column in cells)
        lines += np.cumsum(extra) - extra
    cells = cells.apply(lambda column: column.str.strip()).set_axis(lines)
    if (beyond := cells.pop(width) != "").any():
        raise InputError(f"{path}, line {beyond.idxmax()}: {_too_many(width)}")
    return cells[(cells != "").any(axis=1)]


def _cells(body: str, separator: str, width: int) -> pd.DataFrame:
    """Split into one column more than the table has, which catches a trailing separator."""
    if separator != BLANKS and '"' not in body:
        with suppress(pa.ArrowInvalid):  # Arrow is ten times as fast, but takes only rows of one length
            return _even_cells(body, separator, width)
    frame = pd.read_csv(
        io.StringIO(separator.join(["-"] * (width + 1)) + "\n" + body),  # this row fixes the width
        sep=r"\s+" if separator == BLANKS else separator,
        header=None,
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
    )
    return frame.iloc[1:]


def _even_cells(body: str, separator: str, width: int) -> pd.DataFrame:
    names = [str(column) for column in range(width)]
    table = pa.csv.read_csv(
        pa.py_buffer(body.encode()),
        pa.csv.ReadOptions(column_names=names, use_threads=False),
        pa.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    return table.to_pandas(use_threads=False).assign(beyond="").set_axis(range(width + 1), axis=1)


def _too_many(width: int) -> str:
    return f"more than the table's {width} columns; a cell that holds the separator needs quotes"


def _parser_fault(message: str, start: int, width: int, path: Path) -> InputError:
    if found := re.search(r"fields in line (\d+)", message):
        return InputError(f"{path}, line {start + int(found[1]) - 2}: {_too_many(width)}")
    if found := re.search(r"starting at row (\d+)", message):
        return InputError(f"{path}, line {start + int(found[1]) - 1}: a quotation mark is never closed")
    return InputError(f"{path}: not a table ({message.strip()})")


def _without(cells: pd.DataFrame, row: list[str]) -> pd.DataFrame:
    same = cells
    for column, cell in enumerate(row):
        same = same[same[column] == cell]
        if same.empty:
            return cells
    return cells.drop(same.index) if row else cells
