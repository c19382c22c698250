"""Delimited text as people save it: the one reader of users' tables.

`read_table` finds the separator, the header and the units. The `Table` keeps each cell as text beside its
line number, and turns a column into numbers or dates on request.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.cells import MISSING, BadCell, decimal_mark, is_datum, is_number, to_dates, to_numbers
from mpido.errors import InputError

MAX_BYTES = 2 * 2**30
MAX_COLUMNS = 20_000
HEAD_LINES = 500  # the header is among this many first lines, not counting blanks and comments

BLANKS = " "  # as a separator: any run of spaces and tabs
SEPARATORS = ("\t", ";", ",", "|", BLANKS)
COMMENT = re.compile(r'^[ \t]*"?(?:#(?!N/A|DIV/0|VALUE!|NUM!|REF!)|%|//)(.*)', re.MULTILINE)
NAME_AND_UNIT = re.compile(r"(.+?)\s*[(\[]([^()\[\]]*)[)\]]")
UNIT = re.compile(
    r"|-|1|%|[(\[].*[)\]]|.*(/|-[123]|\^|°| since ).*|(deg|met(er|re)|sec|hour|day|year|yy).*"
    r"|[cmk]?m|s|h|min|yr|mo|dy|hr|mn|ft|k|utc|gmt|psu|pp[tm]|dbar|[hk]?pa|kts?|knots?|celsius|kelvin|none",
    re.IGNORECASE,
)
Row = tuple[int, list[str]]  # a line's number and its cells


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
            found = [column for column in self.names if plain_name(column) == plain_name(name)]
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
    def _decimal_mark(self) -> str | None:
        usual = {";": ",", ",": "."}.get(self.separator)
        return decimal_mark(self.cells.head(HEAD_LINES).to_numpy().ravel()) or usual


def plain_name(name: str) -> str:
    """Return a name in lower case, with one underscore between its words."""
    return re.sub(r"[\s_.-]+", "_", name.strip().lower())


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a text file may hold at most {MAX_BYTES // 2**30} GiB")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save the file as CSV UTF-8") from None
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text; save the file as CSV UTF-8")
    return text


def read_table(path: Path | str, expect: Collection[str] = ()) -> Table:
    """Read a table. `expect` may list names, one of which marks a line as the header."""
    return parse_table(read_text(Path(path)), Path(path), expect)


def parse_table(text: str, path: Path, expect: Collection[str] = (), ragged: bool = False) -> Table:
    """Parse a table's text. `ragged` lets rows separated by blanks be shorter than the header."""
    lines, comments = _head(text)
    if not lines:
        raise InputError(f"{path}: the file holds no data")
    try:
        separator = max(SEPARATORS, key=lambda separator: _fitness(lines, separator))
        rows, remarks = _split(lines, separator), _split(comments, separator)
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error})") from None
    if not rows:
        raise InputError(f"{path}: the file holds no data")
    header, units, start = _heading(rows, remarks, {plain_name(name) for name in expect})
    widest = max(len(cells) for line, cells in rows if line >= start) if rows[-1][0] >= start else 0
    if max(widest, len(header)) > MAX_COLUMNS:
        raise InputError(f"{path}: a table may have at most {MAX_COLUMNS} columns")
    width = len(header) or _usual_width([row for row in rows if row[0] >= start])
    if not header and start > rows[0][0] and (separator, width) == (",", 2):
        raise InputError(
            f"{path}, line {start}: two columns under one name; if the commas are decimal, use points"
        )
    names, unit_of = _names(header or [""] * width, units, path)
    cells = _body(text, start, separator, width, path)
    if header:  # files joined end to end repeat their heading
        cells = _without(_without(cells, header), units)
    if separator == BLANKS and not ragged and (short := cells[width - 1] == "").any():
        raise InputError(
            f"{path}, line {short.idxmax()}: fewer than {width} values; write NaN for a missing one"
        )
    return Table(path, cells.set_axis(names, axis=1), unit_of, bool(header), separator)


def _head(text: str) -> tuple[list[tuple[int, str]], list[tuple[int, str]]]:
    """Return the first lines that hold anything, and the comments among them, with their numbers."""
    lines: list[tuple[int, str]] = []
    comments, size = [], 0
    for match in zip(range(1, len(text) + 2), re.finditer("^.*$", text, re.MULTILINE), strict=False):
        number, line = match[0], match[1][0]
        if comment := COMMENT.match(line):
            comments.append((number, comment[1].lstrip("#% ")))
        elif line.strip(' \t,;|"'):
            lines.append((number, line))
            size += len(line)
        if len(lines) == HEAD_LINES or (size > 200_000 and len(lines) > 10):
            break
    return lines, comments[-HEAD_LINES:]


def _split(lines: list[tuple[int, str]], separator: str) -> list[Row]:
    rows = []
    for number, line in lines:
        spaced = line.replace("\t", " ").strip() if separator == BLANKS else line
        cells = [
            cell.strip()
            for cell in next(csv.reader([spaced], delimiter=separator, skipinitialspace=True), [])
        ]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append((number, cells))
    return rows


def _fitness(lines: list[tuple[int, str]], separator: str) -> tuple[float, int]:
    """Rate a separator by how much text it turns into numbers and dates, then by how many cells it makes."""
    rows = [cells for _, cells in _split(lines[-50:], separator) if len(cells) > 1 or separator == BLANKS]
    length = sum(len(cell) for cells in rows for cell in cells if is_datum(cell))
    if separator == BLANKS:  # blanks also occur inside the cells of other tables
        return 0.4 * length, 0
    return length, sum(map(len, rows))


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(cells) for _, cells in rows).most_common(1)[0][0]


def _is_words(cells: list[str]) -> bool:
    return not any(map(is_datum, cells)) and not all(cell.lower() in MISSING for cell in cells)


def _is_units(cells: list[str], header: list[str]) -> bool:
    likely = sum(bool(UNIT.fullmatch(cell)) for cell in cells)
    wordy = _is_words([cell for cell in cells if cell not in ("1", "1e-3") and " since " not in cell])
    return wordy and len(cells) <= len(header) and 2 * likely >= len(cells)


def _first_record(rows: list[Row]) -> int:
    """Return the index of the first row that has data in most of the columns that usually hold data."""
    places = [{i for i, cell in enumerate(cells) if is_datum(cell)} for _, cells in rows]
    counts = Counter(i for found in places for i in found)
    usual = {i for i, count in counts.items() if 2 * count > max(counts.values())}
    return next((n for n, found in enumerate(places) if 2 * len(found & usual) > len(usual)), len(rows))


def _heading(rows: list[Row], remarks: list[Row], expect: set[str]) -> tuple[list[str], list[str], int]:
    """Return the header's cells, the units' cells (either may be empty) and the line where the data begin."""
    first = _first_record(rows)
    above = rows[:first]
    if first == len(rows):
        named = [n for n, (_, cells) in enumerate(rows) if len(cells) == _usual_width(rows)]
        return rows[named[0]][1], [], rows[named[0]][0] + 1
    width, start = _usual_width(rows[first:]), rows[first][0]
    for lines in (above, [row for row in remarks if row[0] < start]):
        expected = [n for n, (_, cells) in enumerate(lines) if _names_any(cells, expect)]
        wordy = [n for n, (_, cells) in enumerate(lines) if _is_words(cells) and len(cells) > width / 2]
        if lines is not above:  # a comment is the header only if it fits exactly
            wordy = [n for n in wordy if len(lines[n][1]) == width]
        if not (found := expected or wordy):
            continue
        n = found[-1]
        if not expected and n - 1 in wordy and _is_units(lines[n][1], lines[n - 1][1]):
            n -= 1
        header = lines[n][1]
        if n + 1 < len(lines) and _is_units(lines[n + 1][1], header):
            return header, lines[n + 1][1], lines[n + 1][0] + 1
        return header, [], lines[n][0] + 1
    cells = rows[first][1]
    if first + 1 < len(rows) and _is_words(cells[:1]) and is_datum(rows[first + 1][1][0]):
        return cells, [], start + 1  # names such as time,10,20,30
    return [], [], min([line for line, cells in above if not _is_words(cells[:1])], default=start)


def _names_any(cells: list[str], expect: set[str]) -> bool:
    return (
        len(cells) > 1 and _is_words(cells) and any(plain_name(_name_and_unit(c)[0]) in expect for c in cells)
    )


def _name_and_unit(cell: str) -> tuple[str, str]:
    match = NAME_AND_UNIT.fullmatch(cell)
    return (match[1], match[2].strip()) if match else (cell, "")


def _names(header: list[str], units: list[str], path: Path) -> tuple[list[str], dict[str, str]]:
    pairs = [_name_and_unit(cell) for cell in header]
    counts = Counter(name for name, _ in pairs)
    # Brackets that tell columns apart, as in y(1) and y(2), are no units.
    pairs = [(cell, "") if counts[pair[0]] > 1 else pair for cell, pair in zip(header, pairs, strict=True)]
    names = [name or str(i + 1) for i, (name, _) in enumerate(pairs)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}: {count} columns are named {name!r}")
    unit_of = {name: unit for name, (_, unit) in zip(names, pairs, strict=True) if unit}
    stated = {name: unit.strip("()[] ") for name, unit in zip(names, units, strict=False)}
    return names, unit_of | {name: unit for name, unit in stated.items() if unit not in ("", "-")}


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
