"""Where a table's header and data are, judged from its first lines."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from mpido.io.tables.cells import MISSING, is_datum, is_number

HEAD_LINES = 500  # the header is among this many first lines, not counting blanks and comments
MAX_COLUMNS = 20_000
MAX_LINE = 4_000_000  # characters

BLANKS = " "  # as a separator: any run of spaces and tabs
SEPARATORS = ("\t", ";", ",", "|", BLANKS)
MARKS = ("#", "%", "//")  # that start a comment
NUMBERED = re.compile(r'[ \t]*"?# ?\d')  # as a station may be named
COMMENT = re.compile(r'^[ \t]*"?(?:#(?!N/A|DIV/0|VALUE!|NUM!|REF!)|%|//)(.*)', re.MULTILINE)
NAME_AND_UNIT = re.compile(r"(.+?)\s*[(\[\uff08]([^()\[\]]*)[)\]\uff09]")
UNIT = re.compile(
    r"|-|1|%|[(\[].*[)\]]|.*(/|-[123]|\^|°| since ).*|(deg|met(er|re)|yy).*"
    r"|(second|minute|hour|day|year)s|sec"
    r"|[cmk]?m|s|h|min|yr|mo|dy|hr|mn|ft|k|utc|gmt|psu|pp[tm]|dbar|[hk]?pa|kts?|knots?|celsius|kelvin|none",
    re.IGNORECASE,
)
Line = tuple[int, str]  # a line's number and its text
Row = tuple[int, list[str]]  # a line's number and its cells


class Layout(NamedTuple):
    separator: str
    header: list[str]  # empty if there is none
    units: list[str]  # the units row, likewise
    width: int
    start: int  # the first line of data
    data_columns: frozenset[int]  # those that usually hold numbers or dates

    @property
    def starts_with_names(self) -> bool:
        return bool(self.data_columns) and 0 not in self.data_columns

    def is_marked_record(self, line: str) -> bool:
        """Say whether a line that starts like a comment would also fit as a row whose name has that mark."""
        if not self.starts_with_names or not (NUMBERED.match(line) or re.match(r'[ \t]*"?[#%/]+\w', line)):
            return False
        cells = [cell for _, cells in _split([(0, line)], self.separator) for cell in cells]
        fitting = sum(is_datum(cells[i]) for i in self.data_columns if i < len(cells))
        return len(cells) <= self.width and 2 * fitting > len(self.data_columns)

    def names_and_units(self) -> tuple[list[str], dict[str, str]]:
        header = self.header or [""] * self.width
        pairs = [_name_and_unit(cell) for cell in header]
        counts = Counter(name for name, _ in pairs)
        # Brackets that tell columns apart, as in y(1) and y(2), are no units.
        pairs = [
            (cell, "") if counts[pair[0]] > 1 else pair for cell, pair in zip(header, pairs, strict=True)
        ]
        names = [
            name or (f"Unnamed: {i}" if self.header else str(i + 1)) for i, (name, _) in enumerate(pairs)
        ]
        # A repeated name is left to its column of numbers, as where a direction is also given as SSW.
        numeric = {name for i, name in enumerate(names) if i in self.data_columns}
        names = [
            f"{name}.1" if name in numeric and i not in self.data_columns else name
            for i, name in enumerate(names)
        ]
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} columns are named {name!r}")
        units = {name: unit for name, (_, unit) in zip(names, pairs, strict=True)}
        in_row = {name: unit.strip("()[] ") for name, unit in zip(names, self.units, strict=False)}
        units |= {name: unit for name, unit in in_row.items() if unit not in ("", "-")}
        return names, {name: unit for name, unit in units.items() if unit not in ("", "-")}


@lru_cache(maxsize=256)
def plain_name(name: str) -> str:
    """Return a name in lower case, with one underscore between its words."""
    return re.sub(r"[\s_.-]+", "_", name.strip().lower())


def find_layout(text: str, expect: Collection[str]) -> Layout:
    """Return the layout, or raise ValueError or csv.Error with the reason why there is none."""
    layout = _layout(*_head(text, numbered_rows=False), expect)
    return layout if layout.data_columns else _layout(*_head(text, numbered_rows=True), expect)


def line_matches(text: str) -> Iterator[re.Match[str]]:
    """Yield the lines one by one: a list of them all would take several times the memory of the text."""
    return re.finditer("(?m)^.*$", text)


def _layout(lines: list[Line], comments: list[Line], expect: Collection[str]) -> Layout:
    separator = max(SEPARATORS, key=lambda separator: _fitness(lines, separator))
    if not (rows := _split(lines, separator)):
        raise ValueError("the file holds no data")
    if max(len(cells) for _, cells in rows) > MAX_COLUMNS:
        raise ValueError(f"a table may have at most {MAX_COLUMNS:,} columns")
    header, units, start = _heading(rows, _split(comments, separator), {plain_name(name) for name in expect})
    width = len(header) or _usual_width([row for row in rows if row[0] >= start])
    if not header and start > rows[0][0] and (separator, width) == (",", 2):
        raise ValueError(f"line {start} has two columns under one name; if its comma is decimal, use a point")
    data_columns = _usual_places(_data_places([row for row in rows if row[0] >= start]))
    return Layout(separator, header, units, width, start, frozenset(data_columns))


def _head(text: str, numbered_rows: bool) -> tuple[list[Line], list[Line]]:
    """Return the first lines that hold anything, and the comments among them, with their numbers.

    With `numbered_rows`, a line such as #1 is no comment.
    """
    lines: list[Line] = []
    comments: deque[Line] = deque(maxlen=HEAD_LINES)
    size = 0
    for number, line in enumerate((found[0] for found in line_matches(text)), start=1):
        if len(line) > MAX_LINE:
            raise ValueError(f"line {number} is too long: a line may have at most {MAX_LINE:,} characters")
        if (comment := COMMENT.match(line)) and not (numbered_rows and NUMBERED.match(line)):
            comments.append((number, comment[1].lstrip("#% ")))
        elif line.strip(' \t,;|"'):
            lines.append((number, line))
            size += len(line)
        if len(lines) == HEAD_LINES or (size > 200_000 and len(lines) > 10):
            break
    return lines, list(comments)


def _split(lines: list[Line], separator: str) -> list[Row]:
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


def _fitness(lines: list[Line], separator: str) -> tuple[float, int]:
    """Rate a separator by how much text it turns into numbers and dates, then by how many cells it makes."""
    parted = [(n, line) for n, line in lines[-50:] if separator in line or separator == BLANKS]
    rows = [cells for _, cells in _split(parted, separator)]
    length = sum(len(cell) for cells in rows for cell in cells if is_datum(cell))
    if separator == BLANKS:  # blanks also occur inside the cells of other tables
        last = rows[-1] if rows else []
        only_numbers = len(last) > 1 and all(is_number(cell) and not cell.endswith(",") for cell in last)
        return (0.9 if only_numbers else 0.4) * length, 0
    return length, sum(map(len, rows))


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(cells) for _, cells in rows).most_common(1)[0][0]


def _is_words(cells: list[str]) -> bool:
    return not any(map(is_datum, cells)) and not all(cell.lower() in MISSING for cell in cells)


def _is_units(cells: list[str], header: list[str]) -> bool:
    likely = sum(bool(UNIT.fullmatch(cell)) for cell in cells)
    wordy = not any(is_datum(cell) for cell in cells if cell not in ("1", "1e-3"))
    wordy &= not all(cell in ("", "1") for cell in cells)
    return wordy and len(cells) <= len(header) and 2 * likely >= len(cells)


def _data_places(rows: list[Row]) -> list[set[int]]:
    return [{i for i, cell in enumerate(cells) if is_datum(cell)} for _, cells in rows]


def _usual_places(places: list[set[int]]) -> set[int]:
    counts = Counter(i for found in places for i in found)
    most = max(counts.values(), default=0)
    return {i for i, count in counts.items() if 2 * count > most}


def _first_record(rows: list[Row]) -> int:
    """Return the index of the first row that has data in most of the columns that usually hold data."""
    places = _data_places(rows)
    usual = _usual_places(places)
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
    counted = cells == ["", *map(str, range(width - 1))]  # as pandas names columns by default
    if counted or plain_name(_name_and_unit(cells[0])[0]) in {"time", "t", "date", *expect}:
        return cells, [], start + 1  # numbers as names, as in time,10,20,30
    return [], [], min([line for line, cells in above if not _is_words(cells[:1])], default=start)


def _names_any(cells: list[str], expect: set[str]) -> bool:
    return (
        len(cells) > 1 and _is_words(cells) and any(plain_name(_name_and_unit(c)[0]) in expect for c in cells)
    )


def _name_and_unit(cell: str) -> tuple[str, str]:
    match = NAME_AND_UNIT.fullmatch(cell) if len(cell) < 500 else None
    return (match[1], match[2].strip()) if match else (cell, "")
