"""Readings in one table, with an account of those left out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from mpido.arrays import Array

COLUMNS = ["time", "x", "y", "variable", "value", "error", "instrument", "lognormal"]


@dataclass(frozen=True, eq=False)
class Readings:
    """One row a reading, in an order that does not depend on the order in the files.

    `table` has `COLUMNS`, then any further numeric columns. `time` is float, or datetime64[ns] in UTC.
    `x` and `y` are NaN without positions. Where `lognormal` is true, `error` is that of log(value).
    """

    table: pd.DataFrame
    rejected: dict[str, int] = field(default_factory=dict)  # reason -> count
    geographic: bool = False  # x is longitude in [-180, 180), and y latitude
    files: tuple[str, ...] = ()
    origins: Array | None = None  # (row, 2): an index into files, and the line there or else 0
    notes: tuple[str, ...] = ()  # what was understood, for people

    def __len__(self) -> int:
        return len(self.table)

    @property
    def read(self) -> int:
        return len(self.table) + sum(self.rejected.values())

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
        rejected = Counter(self.rejected) + Counter({reason: int(mask.sum())})
        return replace(self.take(np.flatnonzero(~mask)), rejected=dict(rejected))

    def take(self, rows: Array) -> Self:
        """Return these rows, without counting the others."""
        origins = None if self.origins is None else self.origins[rows]
        return replace(self, table=self.table.take(rows).reset_index(drop=True), origins=origins)

    def in_order(self) -> Self:
        """Sort by time, place, variable and then every other column."""
        ordered = replace(self, table=self.table[COLUMNS + sorted(set(self.table) - set(COLUMNS))])
        table = ordered.table.reset_index(drop=True)
        return ordered.take(table.sort_values(list(table)).index.to_numpy())


def join(parts: Sequence[Readings]) -> Readings:
    """Put readings together, in order."""
    filled = [part for part in parts if len(part)] or parts[:1]
    files: list[str] = []
    origins = []
    for part in filled:
        own = np.zeros((len(part), 2), int) if part.origins is None else part.origins
        origins.append(own + np.array([len(files), 0]))
        files += part.files or ["readings"]
    return Readings(
        table=pd.concat([part.table for part in filled], ignore_index=True),
        rejected=dict(sum((Counter(part.rejected) for part in parts), Counter())),
        geographic=any(part.geographic for part in parts),
        files=tuple(files),
        origins=np.concatenate(origins),
        notes=tuple(note for part in parts for note in part.notes),
    ).in_order()
