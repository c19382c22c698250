"""Products of a few rows with a dense block. BLAS would repack the block each time."""

import numpy as np

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.simd import TILE, aligned_zeros, load, prefetch, splat, splat_at, store_first

AHEAD = 256  # entries, by which memory is asked for


def in_panels(block: Array) -> tuple[Array, Array]:
    """Return a tile of columns after another, so that a product reads them in order, and the rows of each.

    Those are a first and an end, which leave out the zeros above and below.
    """
    parts = [block[:, first : first + TILE] for first in range(0, block.shape[1], TILE)]
    filled = (np.flatnonzero(part.any(axis=1)) for part in parts)
    spans = np.array([(own[0], own[-1] + 1) if len(own) else (0, 0) for own in filled], int).reshape(-1, 2)
    values, at = aligned_zeros(np.diff(spans).sum(), TILE), 0
    for part, (first, end) in zip(parts, spans, strict=True):
        values[at : (at := at + end - first), : part.shape[1]] = part[first:end]
    return values, spans


@inlined
def _start(rows: Array, row: int) -> int:
    """Return where a row starts. The last stands in for any beyond it."""
    return min(row, len(rows) - 1) * rows.shape[1]


@inlined
def _six_rows(rows: Array, first: int, span: Array, values: Array, at: int) -> tuple:
    a, b, c = _start(rows, first), _start(rows, first + 1), _start(rows, first + 2)
    d, e, f = _start(rows, first + 3), _start(rows, first + 4), _start(rows, first + 5)
    s0 = s1 = s2 = s3 = s4 = s5 = splat(0.0)
    for k in range(span[0], span[1]):
        prefetch(values, at + k * TILE + AHEAD)
        x = load(values, at + k * TILE)
        s0, s1 = s0 + splat_at(rows, a + k) * x, s1 + splat_at(rows, b + k) * x
        s2, s3 = s2 + splat_at(rows, c + k) * x, s3 + splat_at(rows, d + k) * x
        s4, s5 = s4 + splat_at(rows, e + k) * x, s5 + splat_at(rows, f + k) * x
    return s0, s1, s2, s3, s4, s5


@inlined
def _three_rows(rows: Array, first: int, span: Array, values: Array, at: int) -> tuple:
    a, b, c = _start(rows, first), _start(rows, first + 1), _start(rows, first + 2)
    s0 = s1 = s2 = splat(0.0)
    for k in range(span[0], span[1]):
        prefetch(values, at + k * TILE + AHEAD)
        x = load(values, at + k * TILE)
        s0, s1 = s0 + splat_at(rows, a + k) * x, s1 + splat_at(rows, b + k) * x
        s2 += splat_at(rows, c + k) * x
    return s0, s1, s2


@inlined
def _put(sums: tuple, out: Array, first: int, column: int) -> None:
    for k in range(min(len(sums), len(out) - first)):
        store_first(out, (first + k) * out.shape[1] + column, sums[k], out.shape[1] - column)


@kernel
def multiply_panels(rows: Array, values: Array, spans: Array, out: Array) -> None:
    """Set out = rows @ block, given `in_panels(block)`. The rows and `out` are contiguous."""
    done = 0
    for panel in range(len(spans)):
        span = spans[panel]
        at, done = (done - span[0]) * TILE, done + span[1] - span[0]
        for first in range(0, len(rows), 6):  # whose sums fill the registers
            if len(rows) - first > 3:
                _put(_six_rows(rows, first, span, values, at), out, first, panel * TILE)
            else:
                _put(_three_rows(rows, first, span, values, at), out, first, panel * TILE)
