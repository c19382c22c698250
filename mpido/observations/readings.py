"""Readings in one table, with an account of those left out."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.observations.coded_numbers import column_of, without_codes
from mpido.observations.compact import CodedTable, chunks, sort_order

COLUMNS = ["time", "x", "y", "variable", "value", "error", "instrument", "lognormal"]
WITHHELD = "withheld"  # the column that is 1 for readings that are only scored
AUTO = "auto"  # the formula of an error that is to be learned
ERROR_FORMULA = "error_formula"  # the column with the number of a formula that multiplies a reading's error
Stamp = Literal["centre", "end"]  # the time that a mean over some span is given


@dataclass(frozen=True, eq=False, kw_only=True)
class Provenance:
    """Where readings came from, and what became of the rest of their files."""

    left_out: Counter[tuple[str, str]] = field(default_factory=Counter)  # by file and reason
    geographic: bool = False  # x is longitude, in any convention, and y is latitude
    files: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what was understood, for people
    unread: tuple[str, ...] = ()  # a sentence for each file with columns or variables that were left out
    applied: tuple[str, ...] = ()  # the flags, masks, errors and biases that went into one variable

    @property
    def rejected(self) -> dict[str, int]:
        """The counts of those left out, by reason."""
        counts: Counter[str] = Counter()
        for (_, reason), count in self.left_out.items():
            counts[reason] += count
        return dict(counts)


@dataclass(frozen=True, eq=False)
class Readings(Provenance):
    """One row a reading, in an order that does not depend on the order in the files.

    `table` has `COLUMNS`, then any further numeric columns. `time` is float, or datetime64[ns] in UTC.
    `x` and `y` are NaN without positions. Where `lognormal` is true, `error` is that of log(value).
    Text may be categorical, floats may be `CodedNumbers`, and a column with one value may hold it once.
    So none is changed in place, and `to_numpy` may make a copy.
    """

    table: pd.DataFrame
    origins: Array | None = None  # (row, 2): an index into files, and the line there or else 0

    def __len__(self) -> int:
        return len(self.table)

    @property
    def read(self) -> int:
        return len(self.table) + self.left_out.total()

    @property
    def dated(self) -> bool:
        return self.table["time"].dtype.kind == "M"

    def origin(self, row: int) -> str:
        """Name the file and line of the table's row, counted from 0."""
        if self.origins is None:
            return f"reading {row + 1}"
        file, line = self.origins[row]
        return f"{self.files[file]}, line {line}" if line else self.files[file]

    def without(self, mask: Array | pd.Series, reason: str) -> Self:
        """Leave out the rows where `mask` is true, and count them under `reason`."""
        mask = np.asarray(mask, dtype=bool)
        if not mask.any():
            return self
        return self._counting(np.arange(len(self), dtype=np.min_scalar_type(len(self)))[~mask], mask, reason)

    def only(self, rows: Array, reason: str) -> Self:
        """Return these rows, and count the others under `reason`."""
        others = np.ones(len(self), bool)
        others[rows] = False
        return self._counting(rows, others, reason)

    def _counting(self, rows: Array, others: Array, reason: str) -> Self:
        files = np.zeros(len(self), int) if self.origins is None else self.origins[:, 0]
        counts = zip(self.files or [""], np.bincount(files[others]).tolist(), strict=False)
        lost = Counter({(file, reason): count for file, count in counts})
        return replace(self.take(rows), left_out=self.left_out + lost)

    def take(self, rows: Array) -> Self:
        """Return these rows, without counting the others."""
        origins = None if self.origins is None else self.origins[rows]
        columns = {
            name: picked(column.to_numpy(), rows) if _is_plain(column) else column.array[rows]
            for name, column in self.table.items()
        }
        return replace(self, table=pd.DataFrame(columns, copy=False), origins=origins)

    def blocks(self) -> Iterator[Self]:
        """Yield the readings a part at a time, so that what is calculated of them takes little memory."""
        parts = list(chunks(len(self)))
        yield from (self.take(np.arange(rows.start, rows.stop)) for rows in parts) if parts[1:] else [self]

    def in_order(self) -> Self:
        """Sort by time, place, variable and then every other column."""
        names = column_names(self.table)
        order = sort_order(
            CodedTable({name: column_of(self.table[name]) for name in names}, len(self)), names
        )
        return replace(self, table=self.table[names]).take(order)

    def equals(self, other: "Readings") -> bool:
        """Say whether the tables are the same, however they hold their text and their floats."""
        text = {"variable": str, "instrument": str}
        return without_codes(self.table).astype(text).equals(without_codes(other.table).astype(text))


def _is_plain(column: pd.Series) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind != "O"


def column_names(names: Iterable[str]) -> list[str]:
    return COLUMNS + sorted(set(names) - set(COLUMNS))


def picked(column: Array, rows: Array) -> Array:
    """Return these rows of a column. One that holds its value once still does."""
    return np.broadcast_to(column[0], len(rows)) if len(column) and column.strides == (0,) else column[rows]


def formula_number(text: str) -> float:
    """Return what stands for an error's formula in a table, whatever other formulas a case has."""
    return float(zlib.crc32("".join(text.split()).encode()) % 10**6 + 1)


def error_columns(error: float | str) -> dict[str, float]:
    return (
        {"error": 1.0, ERROR_FORMULA: formula_number(error)} if isinstance(error, str) else {"error": error}
    )


def gaussian_values(table: pd.DataFrame) -> Array:
    """Return what has a Gaussian error: each value, or its logarithm if it is log-normal."""
    values = table["value"].to_numpy(float, copy=True)
    return np.log(values, out=values, where=table["lognormal"].to_numpy(bool))
