"""The cells of a table's rows. Text is split a block at a time, so that little is held besides the cells."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io.tables.layout import BLANKS, COMMENT, MARKS, Layout, line_matches
from mpido.io.tables.memory import release_memory

BLOCK = 2**19  # characters. A wide table's have up to 1,000 a column, as each column costs time.


class UnclosedQuote(InputError):
    """A quoted cell runs to the end of the text that was split."""


class SplitText(NamedTuple):
    cells: pa.Array  # row by row, in one array, so that many columns take no longer than few
    width: int
    lines: Array  # where each row starts, counted from 0


def read_body(text: str, layout: Layout, path: Path, ragged: bool) -> pd.DataFrame:
    """Return the trimmed cells, indexed by line number, without comments, empty rows and repeated headers."""
    blocks, numbers = zip(*_blocks(text, layout, path), strict=True)
    cells, lines = pa.concat_tables(blocks), np.concatenate(numbers)
    if layout.starts_with_names and (comments := _commented_out(cells.column(0), lines, path)).any():
        cells, lines = cells.filter(pa.array(~comments)), lines[~comments]
    if not ragged and (line := _short_line(text, cells, lines, layout.separator)):
        raise InputError(
            f"{path}, line {line}: fewer than the table's {layout.width} columns; mark a gap with NaN"
        )
    return cells.to_pandas(types_mapper=pd.ArrowDtype, use_threads=False).set_axis(lines)


def _blocks(text: str, layout: Layout, path: Path) -> Iterator[tuple[pa.Table, Array]]:
    """Yield the rows of one stretch of whole lines after another, with their line numbers."""
    first = next(islice(line_matches(text), layout.start - 1, None), None)
    begin, line = first.start() if first else len(text), layout.start
    size = usual_size = max(BLOCK, min(1000 * layout.width, len(text) // 4))
    while True:
        end = text.find("\n", begin + size) + 1 or len(text)
        try:
            yield _block(text[begin:end], line, layout, path)
        except UnclosedQuote:
            if end == len(text):
                raise
            size *= 2
            continue
        release_memory(end - begin)
        if end == len(text):
            return
        line += text.count("\n", begin, end)
        begin, size = end, usual_size


def _block(text: str, first_line: int, layout: Layout, path: Path) -> tuple[pa.Table, Array]:
    if any(mark in text for mark in MARKS):
        text = COMMENT.sub(partial(_unless_record, layout), text)
    cells, width, lines = _split(text, first_line, layout, path)
    cells, lines = pc.utf8_trim_whitespace(cells), (first_line + lines).astype(np.int32)
    filled = _filled(cells).reshape(len(lines), width)
    if (beyond := filled[:, layout.width :].any(axis=1)).any():
        raise _too_many(lines[beyond.argmax()], layout, path)
    wanted = filled.any(axis=1)
    for row in (layout.header, layout.units):  # files joined end to end repeat them
        wanted[_rows_equal_to(row, cells, width)] = False
    starts = np.flatnonzero(wanted) * width
    return pa.table({str(n): cells.take(starts + n) for n in range(layout.width)}), lines[wanted]


def _unless_record(layout: Layout, comment: re.Match[str]) -> str:
    return comment[0] if layout.is_marked_record(comment[0]) else ""


def _commented_out(names: pa.ChunkedArray, lines: Array, path: Path) -> Array:
    """Tell a row that was commented out, such as #B beside other rows of B, from one that is named #1."""
    bare = pc.replace_substring_regex(names, r"^(#|%|//)+\s*", "")
    marked = pc.not_equal(bare, names).to_numpy()
    if not marked.any():
        return marked
    comments = marked & pc.is_in(bare, pc.unique(names)).to_numpy()
    numbered = pc.match_substring_regex(names, r"^#(\s*\d|N/A)").to_numpy()
    if (unclear := marked & ~comments & ~numbered).any():
        row = int(unclear.argmax())
        raise InputError(
            f"{path}, line {lines[row]}: {names[row].as_py()[:60]!r} could be a name or start a comment. "
            "For a comment, put a space after the mark; for a name, put another column first"
        )
    return comments


def _split(text: str, first_line: int, layout: Layout, path: Path) -> SplitText:
    separator, width = layout.separator, layout.width
    if separator != BLANKS and '"' not in text and (even := _split_plainly(text, separator, width)):
        return even
    with suppress(pd.errors.ParserError):
        return _split_carefully(text, separator, width)
    unpadded = re.sub(f"(?m)(?<![ {separator}])[ {separator}]+$", "", text)
    try:
        return _split_carefully(unpadded, separator, width)
    except pd.errors.ParserError as error:
        if found := re.search(r"fields in line (\d+)", str(error)):
            raise _too_many(first_line + int(found[1]) - 2, layout, path) from None
        if found := re.search(r"starting at row (\d+)", str(error)):
            line = first_line + int(found[1]) - 1
            raise UnclosedQuote(f"{path}, line {line}: a quotation mark is never closed") from None
        raise InputError(f"{path}: not a table ({str(error).strip()})") from None


def _split_plainly(text: str, separator: str, width: int) -> SplitText | None:
    """Split text without quotes, if its rows are all of this width. That is ten times as fast."""
    lines = pc.split_pattern(pa.array([text], pa.string()), "\n").flatten()
    filled = _filled(lines)
    rows = pc.split_pattern(lines.filter(filled), separator)
    if (rows.value_lengths().to_numpy() != width).any():
        return None
    return SplitText(rows.flatten(), width, np.flatnonzero(filled))


def _split_carefully(text: str, separator: str, width: int) -> SplitText:
    """Split into one column more than the table has, which catches a trailing separator."""
    frame = pd.read_csv(
        io.StringIO(separator.join(["-"] * (width + 1)) + "\n" + text),  # this row fixes the width
        sep=r"\s+" if separator == BLANKS else separator,
        header=None,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
    )
    cells, lines = pa.array(frame.to_numpy()[1:].ravel(), pa.string()), np.arange(len(frame) - 1)
    if '"' in text and len(lines) <= text.count("\n", 0, -1):  # quoted cells may span lines
        extra = pc.count_substring(cells, "\n").to_numpy().reshape(-1, width + 1).sum(axis=1)
        lines += np.cumsum(extra) - extra
    return SplitText(cells, width + 1, lines)


def _too_many(line: int, layout: Layout, path: Path) -> InputError:
    return InputError(
        f"{path}, line {line}: more than the table's {layout.width} columns; "
        "a cell that holds the separator needs quotes"
    )


def _filled(column: pa.Array | pa.ChunkedArray) -> Array:
    return pc.binary_length(column).to_numpy() > 0


def _rows_equal_to(row: list[str], cells: pa.Array, width: int) -> Array:
    rows = np.arange(len(cells) // width if row else 0)
    for column, cell in enumerate(row[:width]):
        if len(rows):
            rows = rows[pc.equal(cells.take(rows * width + column), cell).to_numpy(zero_copy_only=False)]
    return rows


def _short_line(text: str, cells: pa.Table, lines: Array, separator: str) -> int | None:
    """Return the first line that lacks a cell. A last column that is mostly empty may be left off."""
    if separator == BLANKS:
        short = lines[~_filled(cells.columns[-1])]
        return int(short[0]) if len(short) else None
    suspect = np.ones(len(lines), bool)
    for last in reversed(range(cells.num_columns)):
        filled = _filled(cells.column(last))
        suspect &= ~filled
        if 2 * filled.sum() >= len(lines):
            break
    if not suspect.any():
        return None
    to_check = np.zeros(lines[-1], bool)
    to_check[lines[suspect] - 1] = True
    for number, (found, check) in enumerate(zip(line_matches(text), to_check, strict=False), start=1):
        if check and found[0].count(separator) < last and '"' not in found[0]:
            return number
    return None
