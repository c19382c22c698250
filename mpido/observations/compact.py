"""Tables of millions of rows, kept, joined and sorted in little memory.

A reading may take two bytes in a file, and has eight columns here. But most of them repeat: a row's variables
share its time and place, and short cells have few distinct values. So a column is kept as codes into a list
of values, and columns share their lists and their codes wherever they can.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.io.tables.memory import release_memory

CHUNK = 2**16  # rows worked on at a time
PILES = 32  # that are sorted one after another


class CodedColumn(NamedTuple):
    """The column `values[codes]`. Without codes, `values` is the column itself, or its only value."""

    values: Array  # numbers, dates, or objects that are text
    codes: Array | None = None

    @property
    def is_constant(self) -> bool:
        return self.codes is None and len(self.values) == 1

    def at(self, rows: Array | slice) -> Array:
        """Return the values in these rows. A constant gives its one value, which broadcasts."""
        if self.codes is None:
            return self.values if self.is_constant else self.values[rows]
        return self.values[self.codes[rows]]

    def standing_for(self, values: Array) -> "CodedColumn":
        """Return the column with another value in the place of each."""
        return CodedColumn(values, self.codes)


def coded(column: Any) -> CodedColumn:
    """Return one value, an array or a series, with codes if they save memory. No bit of a number changes."""
    if np.isscalar(column):
        return CodedColumn(np.array([column], object if isinstance(column, str) else None))
    if isinstance(column, pd.Series) and column.dtype.kind != "O":
        column = column.to_numpy()
    if not isinstance(column, pd.Series):
        column = np.atleast_1d(column)
        if len(column) < 2 or column.strides == (0,):
            return CodedColumn(column[:1].copy())
    if column.dtype.kind == "O":
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        values = np.asarray(distinct, object)
        return CodedColumn(values, None if len(values) < 2 else codes.astype(_index_type(len(values))))
    bits = column.view(f"u{column.itemsize}")
    ordered = np.sort(bits)
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    if (count := np.count_nonzero(is_new)) > min(2**16, len(column) / 2):
        return CodedColumn(column)
    distinct = ordered[is_new]
    return CodedColumn(distinct.view(column.dtype), None if count == 1 else _places(bits, distinct))


@dataclass(frozen=True)
class CodedTable:
    columns: dict[str, CodedColumn]
    length: int

    @classmethod
    def selected(cls, parts: Mapping[str, Any], keep: Array) -> Self:
        """Return a row for each true cell of `keep`, from values or arrays that broadcast to its shape.

        The arrays are not copied, so tables that are selected from the same ones share them.
        """
        length = int(np.count_nonzero(keep))
        cells = None if length == keep.size else np.flatnonzero(keep).astype(_index_type(keep.size))
        columns = {}
        for name, part in parts.items():
            is_array = isinstance(part, np.ndarray)
            if not is_array or part.size == 1 or (part.size and not any(part.strides)):
                columns[name] = coded(part.flat[0] if is_array else part)
                continue
            values = part if part.ndim == 1 else part.ravel()
            values = values.astype(object) if values.dtype.kind == "U" else values
            if part.shape == keep.shape:
                columns[name] = CodedColumn(values, cells)
            else:
                places = np.arange(part.size, dtype=_index_type(part.size)).reshape(part.shape)
                columns[name] = CodedColumn(values, np.broadcast_to(places, keep.shape)[keep])
        return cls(columns, length)

    def __getitem__(self, name: str) -> Array:
        """Return a column as an array that cannot be changed. A constant one takes no memory."""
        return np.broadcast_to(self.columns[name].at(slice(None)), self.length)

    def assign(self, **columns: Any) -> "CodedTable":
        """Return the table with these columns, which are coded unless they are already."""
        new = {name: own if isinstance(own, CodedColumn) else coded(own) for name, own in columns.items()}
        return CodedTable(self.columns | new, self.length)

    def drop(self, name: str) -> "CodedTable":
        return CodedTable({other: own for other, own in self.columns.items() if other != name}, self.length)

    def recoded(self, *names: str) -> "CodedTable":
        """Code these columns, or all, by their own distinct values."""
        varying = [name for name in names or self.columns if not self.columns[name].is_constant]
        return self.assign(**{name: coded(self[name]) for name in varying})

    def take(self, rows: Array) -> "CodedTable":
        """Return these rows. Columns that shared their codes still do."""
        return CodedTable(dict(self.columns), self.length).reduced_to(rows)

    def reduced_to(self, rows: Array) -> "CodedTable":
        """As `take`, but use this table up, so that each column is freed as soon as it has been copied."""
        columns, rows = self.columns, rows.astype(_index_type(self.length), copy=False)
        sharing: dict[int, list[str]] = {}
        for name in (name for name in columns if not columns[name].is_constant):
            sharing.setdefault(id(columns[name].codes), []).append(name)
        for names in sharing.values():
            codes = columns[names[0]].codes
            codes = rows if codes is None else codes[rows]
            columns.update({name: CodedColumn(columns[name].values, codes) for name in names})
            release_memory(len(rows))
        return CodedTable(columns, len(rows))

    def trimmed(self) -> "CodedTable":
        """Let go of lists that are longer than the table, as after most of a file has been left out."""
        long = [name for name, own in self.columns.items() if len(own.values) > max(self.length, 1)]
        return self.assign(**{name: CodedColumn(self[name]) for name in long})


def concatenated(tables: Sequence[CodedTable], names: Sequence[str]) -> CodedTable:
    """Put tables end to end. A column that one of them lacks is NaN there."""
    lengths, lacking = [table.length for table in tables], coded(np.nan)
    shared: dict[tuple, Array] = {}
    columns = {
        name: _end_to_end([table.columns.get(name, lacking) for table in tables], lengths, shared)
        for name in names
    }
    return CodedTable(columns, sum(lengths))


def _end_to_end(parts: list[CodedColumn], lengths: list[int], shared: dict[tuple, Array]) -> CodedColumn:
    """Join the parts' lists, each once. `shared` has the codes of the earlier columns, by what made them."""
    if len(parts) == 1:
        return parts[0]
    keys = [part.values.tobytes() if part.is_constant else id(part.values) for part in parts]
    lists = {key: part.values for key, part in zip(keys, parts, strict=True)}
    values = np.concatenate(list(lists.values()))
    is_plain = len(values) == sum(lengths) and len(lists) == len(parts)
    if all(part.codes is None for part in parts) and (is_plain or len(values) == 1):
        return CodedColumn(values)
    starts = dict(zip(lists, np.cumsum([0, *map(len, lists.values())]).tolist(), strict=False))
    recipe = tuple(
        (starts[key], id(part.codes), part.is_constant) for key, part in zip(keys, parts, strict=True)
    )
    if recipe not in shared:
        shared[recipe] = codes = np.empty(sum(lengths), _index_type(len(values)))
        for key, part, own in zip(keys, parts, np.split(codes, np.cumsum(lengths[:-1])), strict=True):
            if part.codes is None:
                own[:] = 0 if part.is_constant else np.arange(len(own), dtype=own.dtype)
            else:
                own[:] = part.codes
            own += starts[key]
    return CodedColumn(values, shared[recipe])


def either(choice: Array, chosen: CodedColumn, other: CodedColumn) -> CodedColumn:
    """Return the column that is `chosen` in the rows where `choice` is true, and else `other`."""
    if choice.all():
        return chosen
    values = np.concatenate([chosen.values, other.values])
    places = np.arange(len(values), dtype=_index_type(len(values)))
    halves = np.split(places, [len(chosen.values)])
    codes = [
        own.standing_for(half).at(slice(None)) for own, half in zip((chosen, other), halves, strict=True)
    ]
    return CodedColumn(values, np.where(choice, *codes))


def sort_order(table: CodedTable, names: Sequence[str]) -> Array:
    """Return the rows in the order of these columns. NaN comes last, and equal rows keep their order.

    Rows are dealt into piles by the first column, so that only one pile's keys are held. Each pile gets a
    radix sort, from the last column to the first, by as many at a time as fit one integer.
    """
    release_memory(table.length)
    columns = [(column, *ranked(column.values)) for column in (table.columns[name] for name in names)]
    varying = [
        (own.standing_for(ranks), len(distinct)) for own, ranks, distinct in columns if len(distinct) > 1
    ]
    order = np.arange(table.length, dtype=_index_type(table.length))
    for pile in _dealt(order, *varying[0]) if varying and table.length > CHUNK else [order]:
        room = 2 ** (63 - len(pile).bit_length())
        digits: list[tuple[CodedColumn, int]] = []  # each column's ranks, and their weight in the integer
        weight = 1
        for ranks, count in reversed(varying):
            if weight * count > room:
                _sort_by(digits, pile)
                digits, weight = [], 1
            digits.append((ranks, weight))
            weight *= count
        _sort_by(digits, pile)
    release_memory(table.length)
    return order


def _dealt(order: Array, ranks: CodedColumn, count: int) -> list[Array]:
    """Fill `order` with the rows of one range of ranks after another, and return those parts of it."""
    pile_of = ranks.standing_for((ranks.values // np.int64(-(-count // PILES))).astype(np.uint8))
    sizes = np.sum([np.bincount(pile_of.at(rows), minlength=PILES) for rows in chunks(len(order))], axis=0)
    piles, filled = np.split(order, np.cumsum(sizes)[:-1]), [0] * PILES
    for rows in chunks(len(order)):
        own = pile_of.at(rows)
        for number, pile in enumerate(piles):
            found = rows.start + np.flatnonzero(own == number)
            pile[filled[number] : filled[number] + len(found)] = found
            filled[number] += len(found)
    return piles


def _sort_by(digits: list[tuple[CodedColumn, int]], order: Array) -> None:
    """Rearrange `order`. A key ends with its row's present place, so keys can be sorted where they lie."""
    bits, keys = len(order).bit_length(), np.zeros(len(order), np.int64)
    for rows in chunks(len(order)):
        for ranks, weight in digits:
            keys[rows] += ranks.at(order[rows]).astype(np.int64) * weight
        keys[rows] = keys[rows] << bits | np.arange(rows.start, rows.stop)
    keys.sort()
    for rows in chunks(len(order)):
        keys[rows] = order[keys[rows] & (2**bits - 1)]
    order[:] = keys


def ranked(values: Array) -> tuple[Array, Array]:
    """Return each value's place among the distinct ones, and those in order."""
    if values.dtype.kind == "O":
        ranks, distinct = pd.factorize(values, sort=True, use_na_sentinel=False)
        return ranks.astype(_index_type(len(distinct))), distinct
    distinct = np.unique(values)
    return _places(values, distinct), distinct


def repeats(table: CodedTable, names: Sequence[str]) -> Array:
    """Return which rows equal the one before them in these columns."""
    repeated = np.zeros(table.length, bool)
    for chunk in chunks(table.length):
        rows = np.arange(max(chunk.start, 1), chunk.stop)
        for column in (table.columns[name] for name in names):
            if not column.is_constant:
                own, before = column.at(rows), column.at(rows - 1)
                rows = rows[(own == before) | ((own != own) & (before != before))]
        repeated[rows] = True
    return repeated


def chunks(length: int) -> Iterator[slice]:
    return (slice(start, min(start + CHUNK, length)) for start in range(0, length, CHUNK))


def _places(values: Array, distinct: Array) -> Array:
    places = np.empty(len(values), _index_type(len(distinct)))
    for rows in chunks(len(values)):
        places[rows] = np.searchsorted(distinct, values[rows])
    return places


def _index_type(count: int) -> np.dtype:
    """Return the smallest type that can number so many things."""
    return np.min_scalar_type(max(count - 1, 0)) if count <= 2**32 else np.dtype(np.int64)
