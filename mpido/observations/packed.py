"""Readings on their way from the files, in a few bytes each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.io.tables.memory import release_memory, sparse_zeros
from mpido.observations.coded_numbers import column_of, table_column
from mpido.observations.compact import (
    CodedColumn,
    CodedTable,
    chunks,
    concatenated,
    ranked,
    sort_order,
)
from mpido.observations.readings import Provenance, Readings, column_names

FILE, LINE = "FILE", "LINE"  # the columns of a reading's origin. Its own have names in lower case.
TEXT = ("variable", "instrument")


@dataclass(frozen=True, eq=False)
class PackedReadings(Provenance):
    """`Readings` whose columns are coded, and whose origins are the further columns `FILE` and `LINE`."""

    table: CodedTable

    def __len__(self) -> int:
        return self.table.length

    @property
    def names(self) -> list[str]:
        return column_names(self.table.columns.keys() - {FILE, LINE})

    @property
    def dated(self) -> bool:
        return self.table.columns["time"].values.dtype.kind == "M"

    def origin(self, row: int) -> str:
        """Name the file and line of a row, counted from 0."""
        return self.rows(np.array([row])).origin(0)

    def lacking(self, name: str) -> Array:
        """Return the rows in which a numeric column is NaN."""
        column = self.table.columns[name]
        return np.broadcast_to(column.standing_for(pd.isna(column.values)).at(slice(None)), len(self))

    def without(self, mask: Array, reason: str) -> Self:
        """Leave out the rows where `mask` is true, and count them under `reason`."""
        if not mask.any():
            return self
        counts = zip(self.files, np.bincount(self.table[FILE][mask]).tolist(), strict=False)
        lost = Counter({(file, reason): count for file, count in counts})
        rows = np.arange(len(self), dtype=np.min_scalar_type(len(self)))[~mask]
        return replace(self, table=self.table.take(rows), left_out=self.left_out + lost)

    def rows(self, rows: Array) -> Readings:
        return replace(self, table=self.table.take(rows)).unpacked()

    def blocks(self) -> Iterator[Readings]:
        """Yield the readings a part at a time, for what need not have them all at once."""
        return (self.rows(np.arange(rows.start, rows.stop)) for rows in chunks(len(self)))

    def unpacked(self, keep_codes: bool = False) -> Readings:
        """Return the readings. This uses up the packed ones, whose memory is freed column by column.

        `keep_codes` is for readings that are held for long: a large table's floats may then stay coded.
        """
        release_memory(len(self))
        names, length, packed = self.names, len(self), self.table.columns
        largest = max(packed[name].values.max(initial=0) for name in (FILE, LINE))
        origins = sparse_zeros(2 * length, np.uint16 if largest < 2**16 else np.int32).reshape(2, length).T
        for origin, name in zip(origins.T, (FILE, LINE), strict=True):
            if packed[name].values.any():
                for rows in chunks(length):
                    origin[rows] = packed[name].at(rows)
            del packed[name]
        columns, numbers = {}, table_column if keep_codes else _numbers
        for name in names:
            columns[name] = (_text if name in TEXT else numbers)(packed.pop(name), length)
            release_memory(length)
        return Readings(pd.DataFrame(columns, copy=False), origins=origins, **_provenance(self))


def _numbers(column: CodedColumn, length: int) -> Array:
    return np.broadcast_to(column.values, length) if column.is_constant else column.at(slice(None))


def _text(column: CodedColumn, length: int) -> pd.Categorical:
    if len(column.values) > max(length, 1):
        column = CodedColumn(column.at(slice(None)))
    ranks, names = ranked(column.values.astype(object))
    ranks = ranks.astype(np.min_scalar_type(-len(names) - 2))  # as pandas would, but before they are many
    codes = column.standing_for(ranks).at(slice(None)) if len(names) > 1 else sparse_zeros(length, np.int8)
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype=str), validate=False)


def _provenance(readings: Provenance) -> dict[str, Any]:
    return {field.name: getattr(readings, field.name) for field in fields(Provenance)}


def packed(readings: Readings) -> PackedReadings:
    files, lines = (0, 0) if readings.origins is None else readings.origins.T
    columns = {str(name): column_of(column) for name, column in readings.table.items()}
    table = CodedTable(columns, len(readings)).assign(**{FILE: files, LINE: lines})
    return replace(PackedReadings(table, **_provenance(readings)), files=readings.files or ("readings",))


def merged(parts: list[PackedReadings]) -> PackedReadings:
    """Put readings together, in order. The list is emptied, so that they are freed before the sorting."""
    readings = _end_to_end(parts)
    parts.clear()
    order = sort_order(readings.table, readings.names)
    return replace(readings, table=readings.table.reduced_to(order).trimmed())


def join(parts: Sequence[Readings]) -> Readings:
    """Put readings together, in order."""
    return merged(list(map(packed, parts))).unpacked()


def _end_to_end(parts: list[PackedReadings]) -> PackedReadings:
    release_memory(sum(map(len, parts)))
    numbers = {file: n for n, file in enumerate(dict.fromkeys(file for part in parts for file in part.files))}
    tables = [part.table for part in parts if len(part)] or [parts[0].table]
    if len(parts) > 1 and any(part.files != parts[0].files for part in parts):
        tables = [_renumbered(part, numbers) for part in parts if len(part)] or tables
    left_out: Counter[tuple[str, str]] = Counter()
    for part in parts:
        left_out.update(part.left_out)
    return PackedReadings(
        concatenated(tables, list({name: None for table in tables for name in table.columns})),
        left_out=+left_out,
        geographic=any(part.geographic for part in parts),
        files=tuple(numbers),
        notes=tuple(note for part in parts for note in part.notes),
        unread=tuple(sentence for part in parts for sentence in part.unread),
    )


def _renumbered(part: PackedReadings, numbers: dict[str, int]) -> CodedTable:
    own, column = np.array([numbers[file] for file in part.files]), part.table.columns[FILE]
    return part.table.assign(**{FILE: column.standing_for(own[column.values])})
