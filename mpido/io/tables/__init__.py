"""Delimited text as people save it: the one reader of users' tables.

`read_table` finds the separator, the header and the units. The `Table` keeps each cell as text beside its
line number, and turns a column into numbers or dates on request.
"""

import csv
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io.tables.body import read_body
from mpido.io.tables.cells import BadCell, decimal_mark, mostly_numbers, to_dates, to_numbers
from mpido.io.tables.layout import HEAD_LINES, find_layout, plain_name
from mpido.io.tables.text import read_text

__all__ = ["Table", "parse_table", "plain_name", "read_table", "read_text"]

SAMPLE_CELLS = 50_000  # among which the decimal mark is sought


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
        return self.cells[self.column(name)].astype(str)

    def categories(self, name: str) -> tuple[Array, pd.Series]:
        """Return each row's index into a column's distinct texts, and those, in order of appearance."""
        encoded = self._arrow(name).dictionary_encode().combine_chunks()
        return encoded.indices.to_numpy(), pd.Series(encoded.dictionary, dtype=str)

    def is_numeric(self, name: str) -> bool:
        """Say whether most of a column's first filled cells are numbers."""
        return mostly_numbers(self._arrow(name))

    def numbers(self, name: str) -> Array:
        """Return a column as finite floats, with NaN where a cell is empty or marked as missing."""
        try:
            return to_numbers(self._arrow(name), lambda: self._decimal_mark)
        except BadCell as bad:
            raise self.fault(bad.row, name, bad.cause) from None

    def dates(self, name: str, zone: str | None = "UTC", date_order: str | None = None) -> Array:
        """Return a column as datetime64[ns] in UTC, with NaT where missing. See `cells.to_dates`."""
        try:
            return to_dates(self.cells[self.column(name)], zone, date_order)
        except BadCell as bad:
            raise self.fault(bad.row, name, bad.cause) from None

    def fault(self, row: int, name: str, cause: str) -> InputError:
        """Return the error for one cell, given its row counted from 0 and a cause such as "is negative"."""
        cell = self.cells[self.column(name)].iloc[row]
        return InputError(f"{self.path}, line {self.lines[row]}: {self.column(name)} {cell[:60]!r} {cause}")

    def _arrow(self, name: str) -> pa.ChunkedArray:
        return self._arrays[self.column(name)]

    @cached_property
    def _arrays(self) -> dict[str, pa.ChunkedArray]:
        return {str(name): column.array.__arrow_array__() for name, column in self.cells.items()}

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            spellings.setdefault(plain_name(name), []).append(name)
        return spellings

    @cached_property
    def _decimal_mark(self) -> str | None:
        usual = {";": ",", ",": "."}.get(self.separator)
        rows = min(HEAD_LINES, max(1, SAMPLE_CELLS // len(self.names)))
        sample = (cell for name in self.names for cell in self._arrow(name)[:rows].to_pylist())
        return decimal_mark(filter(None, sample)) or usual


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
    cells = read_body(text, layout, path, ragged)
    return Table(path, cells.set_axis(names, axis=1), units, bool(layout.header), layout.separator)
