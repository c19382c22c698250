"""The numbers and dates in a table's cells, in the spellings that people and spreadsheets use."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta, timezone, tzinfo
from functools import cache, partial
from itertools import islice
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mpido.arrays import Array

MISSING = frozenset(
    ["", "nan", "-nan", "nat", "na", "n/a", "#n/a", "<na>", "null", "none", "missing", "mm", "-", "--", "?"]
)
MISSING_CELLS = pa.array(sorted(MISSING))
CHUNK = 2**16  # cells converted at a time, as each step of a conversion copies them
GAPS = "[ '\u2019\u00a0\u2009\u202f]"  # between groups of three digits
MINUS = "[\u2212\u2013]"
NUMBER = re.compile(
    rf"(?:[+-]|{MINUS})?(?:[0-9]+(?:(?:[.,]|{GAPS})[0-9]{{3}})*(?:[.,][0-9]*)?|[.,][0-9]+)"
    r"(?:[eEdD][+-]?[0-9]+)?"
)
EITHER_MARK = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234: one and a bit, or over a thousand

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DAY = r"\d{1,2}(?:st|nd|rd|th)?"
YEAR_LAST = r"^(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d{2})(?!\d)"
ENDS_WITH_YEAR = YEAR_LAST.removesuffix(r"(?!\d)") + r"(?:\D|$)"  # for Arrow, which cannot look ahead
CLOCK = r"\d{1,2}(?::?\d{2}){0,2}(?:[.,]\d+)?(?: ?[ap]m)?"
ZONE = r"(?:z|utc|gmt|(?:utc|gmt)?[+-]\d{1,2}(?::?\d{2})?)"
DATE = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|\d{{8}}[t ]\d{{4,6}}"
    rf"|\d{{1,2}}[-/.] ?\d{{1,2}}[-/.] ?\d{{2,4}}"
    rf"|{DAY}[-. ]*{MONTH}[-, ]*\d{{2,4}}|{MONTH} {DAY},? \d{{4}}|\d{{4}}[- ]{MONTH}[- ]\d{{1,2}})"
    rf"(?:(?:t|,? +| at ){CLOCK})? ?(?:{ZONE}|[a-z]{{3,4}})?",
    re.IGNORECASE,
)
Mark = Callable[[], str | None]  # finds a decimal mark, when it is needed


class BadCell(Exception):
    """A cell, counted from 0, cannot be read. The cause completes a sentence that starts with the cell."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row, self.cause = row, cause


def refuse(bad: pd.Series | Array, cause: str) -> None:
    if np.any(bad):
        raise BadCell(int(np.argmax(bad)), cause)


def is_number(cell: str) -> bool:
    return len(cell) < 400 and NUMBER.fullmatch(cell) is not None


def is_datum(cell: str) -> bool:
    return is_number(cell) or DATE.fullmatch(cell) is not None


def decimal_mark(cells: Iterable[str], lead: float = np.inf) -> str | None:
    """Return the decimal mark that most of these cells prove, if any does, or the first to gain this lead."""
    votes = {".": 0, ",": 0}
    for cell in filter(is_number, cells):
        marks = re.findall("[.,]", cell)
        if marks and marks.count(marks[-1]) == 1 and not re.fullmatch(EITHER_MARK, cell):
            votes[marks[-1]] += 1
        if abs(votes["."] - votes[","]) >= lead:
            break
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def mostly_numbers(cells: pa.ChunkedArray) -> bool:
    """Say whether most of the first cells that are not marked as missing are numbers."""
    if len(cells) and _plain_numbers(cells[:200]) is not None:
        return True
    blocks = (cells[start : start + 256].to_pylist() for start in range(0, len(cells), 256))
    first = list(islice((cell for block in blocks for cell in block if cell.lower() not in MISSING), 200))
    return 2 * sum(map(is_number, first)) > len(first)


def to_numbers(cells: pa.ChunkedArray, table_mark: Mark) -> Array:
    """Return finite floats, or NaN where missing. `table_mark` gives the other columns' decimal mark."""
    numbers = np.empty(len(cells))
    column_mark = cache(partial(_column_mark, cells))
    for start in range(0, len(cells), CHUNK):
        try:
            numbers[start : start + CHUNK] = _numbers(cells[start : start + CHUNK], column_mark, table_mark)
        except BadCell as bad:
            raise BadCell(start + bad.row, bad.cause) from None
    return numbers


def _column_mark(cells: pa.ChunkedArray) -> str | None:
    """Return the decimal mark that a column's own cells prove."""
    if not _holds(cells, ","):  # the usual case, which needs no patterns
        if not _holds(cells, "."):
            return None
        if decimal_mark(cells[:8].to_pylist(), lead=1):
            return "."
    either = pc.match_substring_regex(cells, f"^{MINUS}?{EITHER_MARK}$")
    telling = cells.filter(pc.and_not(pc.match_substring_regex(cells, "[.,]"), either))
    return decimal_mark(telling[:200].to_pylist(), lead=10)


def _holds(cells: pa.ChunkedArray, text: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, text)).as_py())


def _plain_numbers(cells: pa.ChunkedArray) -> Array | None:
    """Return the cells' numbers quickly, if all are finite or null, and spelt as programs do."""
    with suppress(pa.ArrowInvalid):
        numbers = cells.cast(pa.float64()).to_numpy()
        if np.count_nonzero(np.isfinite(numbers)) + cells.null_count == len(cells):
            return numbers
    return None


def _numbers(cells: pa.ChunkedArray, column_mark: Mark, table_mark: Mark) -> Array:
    has_points = (column_mark() or table_mark()) != ","
    if has_points and (numbers := _plain_numbers(cells)) is not None:
        return numbers
    missing = pc.is_in(pc.utf8_lower(cells), MISSING_CELLS)
    cells = pc.if_else(missing, pa.scalar(None, cells.type), cells)
    if has_points and (numbers := _plain_numbers(cells)) is not None:
        return numbers
    text = pd.Series(cells, dtype=str)
    refuse(text.notna() & ~text.str.fullmatch(NUMBER.pattern), "is not a number")
    respelt = pa.array(_with_points(text, column_mark(), table_mark))
    numbers = respelt.cast(pa.float64()).to_numpy(zero_copy_only=False)
    refuse(np.isinf(numbers), "is too large")
    return numbers


def _with_points(cells: pd.Series, mark: str | None, table_mark: Mark) -> pd.Series:
    """Respell numbers with a decimal point and nothing between the digits."""
    cells = cells.str.replace(GAPS, "", regex=True).str.replace(MINUS, "-", regex=True)
    cells = cells.str.replace("[dD]", "e", regex=True)
    if mark is None:
        mark = table_mark()
        grouping = cells.str.fullmatch(EITHER_MARK) & ~cells.str.contains(mark or "?", regex=False)
        refuse(grouping, "could have a decimal mark or a thousands separator; save it without separators")
    point, group = (",", r"\.") if mark == "," else (r"\.", ",")
    proper = rf"[+-]?(?:\d*|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)(?:{point}\d*)?(?:[eE][+-]?\d+)?"
    refuse(cells.notna() & ~cells.str.fullmatch(proper), f"does not use the column's decimal mark, {mark!r}")
    return cells.str.replace(group, "", regex=True).str.replace(",", ".", regex=False)


def time_zone(name: str) -> tzinfo:
    """Return the zone called UTC, +02:00, UTC-8 or Europe/Oslo. Raises ValueError for any other name."""
    if found := re.fullmatch(r"(?:utc|gmt|z)? ?(?:([+-])(\d{1,2})(?::?(\d\d))?)?", name.strip().lower()):
        offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone such as UTC, -08:00 or Europe/Oslo") from None


def to_dates(cells: pd.Series, zone: str | None = "UTC", order: str | None = None) -> Array:
    """Return datetime64[ns] in UTC, or NaT where missing.

    `zone` is that of dates that state none; with None they are refused. `order`, "day_first" or
    "month_first", settles dates such as 01/02/2024 when no other date in the column does.
    """
    order = order or _date_order(cells)
    dates = np.empty(len(cells), "datetime64[ns]")
    for start in range(0, len(cells), CHUNK):
        codes, distinct = pd.factorize(cells.iloc[start : start + CHUNK])
        try:
            dates[start : start + CHUNK] = _distinct_dates(pd.Series(distinct, dtype=str), zone, order)[codes]
        except BadCell as bad:
            raise BadCell(start + int(np.argmax(codes == bad.row)), bad.cause) from None
    return dates


def _date_order(cells: pd.Series) -> str | None:
    """Return the order of day and month that some date such as 31/01/2024 proves for the whole column."""
    year_last = cells[cells.str.match(ENDS_WITH_YEAR)]
    over_twelve = r"(?:1[3-9]|[2-9]\d)"
    if year_last.str.match(over_twelve).any() or year_last.str.match(r"\d+\.").all():
        return "day_first"
    return "month_first" if year_last.str.match(rf"\d+\D+{over_twelve}").any() else None


def _distinct_dates(cells: pd.Series, zone: str | None, order: str | None) -> Array:
    cells = cells.str.replace("[ \u00a0\u202f]+", " ", regex=True)
    present = ~cells.str.lower().isin(MISSING)
    known = cells.str.fullmatch(DATE.pattern, case=False) | cells.str.fullmatch(r"\d{8}(\d{4}|\d{6})?")
    refuse(present & ~known, "is not a date such as 2024-03-31T12:00:00Z")
    cells = _year_first(cells.where(present).str.upper(), order)
    # dateutil would read UTC+2 as two hours west.
    cells = cells.str.replace(r" ?(?:UTC|GMT)([+-])", r"\1", regex=True).str.replace(
        r" ?(UTC|GMT)$", "Z", regex=True
    )
    zoned = cells.str.contains(r"(?:Z|(?::\d\d|T\d+|M)(?:[.,]\d+)? ?[+-]\d{1,2}(?::?\d\d)?)$")
    refuse(cells.str.contains("[A-Z]{3}$"), "has an ambiguous time zone; write an offset such as -08:00")
    dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    others = present & dates.isna()
    dates = _in_range(dates)
    if others.any():
        spelt = cells[others & ~cells.str.match(r"\d{4}\D(1[3-9]|[2-9]\d)\D")]  # never year, day, month
        dates = dates.fillna(_in_range(pd.to_datetime(spelt, format="mixed", utc=True, errors="coerce")))
    refuse(present & dates.isna(), "is not a day and time that exist, between the years 1678 and 2261")
    if (local := present & ~zoned).any():
        refuse(local & (zone is None), 'has no time zone; set time_zone, such as "UTC" or "Europe/Oslo"')
        placed = dates.dt.tz_localize(time_zone(zone or "UTC"), ambiguous="NaT", nonexistent="NaT")
        refuse(
            local & placed.isna(), f"is skipped or repeated when the clocks change in {zone}; add its offset"
        )
        dates = dates.mask(local, placed.dt.tz_convert(None))
    return dates.to_numpy("datetime64[ns]")


def _in_range(dates: pd.Series) -> pd.Series:
    return dates.dt.tz_convert(None).where(dates.dt.year.between(1678, 2261)).dt.as_unit("ns")


def _year_first(cells: pd.Series, order: str | None) -> pd.Series:
    """Respell dates such as 31/01/2024 in the given order of day and month."""
    year_last = cells.str.match(ENDS_WITH_YEAR)
    if not year_last.any():
        return cells
    parts = cells[year_last].str.extract(YEAR_LAST + "(.*)")
    first, second, year = (parts[i].astype(int) for i in (0, 2, 3))
    unclear = (first != second).reindex(cells.index, fill_value=False) & (order is None)
    refuse(unclear, 'could start with the day or the month; set date_order to "day_first" or "month_first"')
    day, month = (parts[0], parts[2]) if order == "day_first" else (parts[2], parts[0])
    year = year.mask(year < 69, year + 2000).mask(year.between(69, 99), year + 1900)
    return cells.mask(
        year_last, year.astype(str) + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[4]
    )
