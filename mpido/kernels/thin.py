"""Products of matrices that have few rows and many columns. Rows must be contiguous."""

from functools import cache

import numpy as np

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.simd import (
    LANES,
    PARTS,
    TILE,
    aligned_empty,
    aligned_zeros,
    load,
    load_parts,
    part_sums,
    prefetch_line,
    splat,
    splat_at,
    store,
)

BLOCK = 256  # columns whose operands stay in cache
MIXED_BLOCK = 128  # of rows that are combined, which may be many more


@cache
def _scratch(rows: int) -> Array:
    return aligned_zeros(rows, BLOCK + LANES)


@cache
def _tiles(rows: int) -> Array:
    return aligned_zeros(MIXED_BLOCK // TILE, rows, TILE)


def in_tiles(matrix: Array) -> Array:
    """Return (tile, row, column in the tile), so that `multiply_tile` reads the matrix in order."""
    padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % TILE)))
    return padded.reshape(len(matrix), padded.shape[1] // TILE, TILE).swapaxes(0, 1)


@inlined
def pitch(matrix: Array) -> int:
    return matrix.strides[0] // 8


@inlined
def _fetch(soon: tuple | None, turn: int) -> None:
    if soon is not None:
        array, first, stride, tiles = soon
        tile, line = divmod(np.uint64(turn), np.uint64(TILE // 8))
        if tile < np.uint64(tiles):  # mixed signs would be compared as floats
            prefetch_line(array, first + np.int64(tile) * stride + 8 * np.int64(line))


@inlined
def five_rows(first: int, rows: int, stride: int) -> tuple:
    """Return where five rows start. The last of all `rows` stands in for any beyond it."""
    at, last = first * stride, (rows - 1) * stride
    return (
        at,
        min(at + stride, last),
        min(at + 2 * stride, last),
        min(at + 3 * stride, last),
        min(at + 4 * stride, last),
    )


@inlined
def five_products(
    left: Array,
    rows: tuple,
    columns: tuple,
    right: Array,
    tiles: tuple,
    soon: tuple | None = None,
    turn: int = 0,
) -> tuple:
    """Return `columns` (first, count) of five `rows`, times as many `tiles` (first, stride) of `right`."""
    s0 = s1 = s2 = s3 = s4 = splat(0.0)
    for k in range(columns[1]):
        _fetch(soon, turn + k)
        x, at = load(right, tiles[0] + k * tiles[1]), columns[0] + k
        s0 += splat_at(left, rows[0] + at) * x
        s1 += splat_at(left, rows[1] + at) * x
        s2 += splat_at(left, rows[2] + at) * x
        s3 += splat_at(left, rows[3] + at) * x
        s4 += splat_at(left, rows[4] + at) * x
    return s0, s1, s2, s3, s4


@inlined
def multiply_tile(
    left: Array, right: Array, column: int, out: Array, out_column: int, soon: tuple | None = None
) -> None:
    """Set one tile of columns of `out` to `left` times one tile of columns of `right`.

    Memory is idle meanwhile, so it fetches some tiles that are `soon` needed: (array, first, stride, count).
    """
    (rows, count), turn = left.shape, 0
    for i in range(0, rows, 5):
        sources, targets = five_rows(i, rows, pitch(left)), five_rows(i, rows, pitch(out))
        if rows - i > 2:
            sums = five_products(left, sources, (0, count), right, (column, pitch(right)), soon, turn)
            for k in range(5):
                store(out, targets[k] + out_column, sums[k])
        else:
            s0 = s1 = splat(0.0)
            for k in range(count):
                _fetch(soon, turn + k)
                x = load(right, k * pitch(right) + column)
                s0 += splat_at(left, sources[0] + k) * x
                s1 += splat_at(left, sources[1] + k) * x
            store(out, targets[0] + out_column, s0)
            store(out, targets[1] + out_column, s1)
        turn += count


@inlined
def _add_sums(out: Array, row: int, column: int, sums: tuple[float, ...]) -> None:
    if row < out.shape[0]:
        for part in range(min(PARTS, out.shape[1] - column)):
            out[row, column + part] += sums[part]


@inlined
def add_dots(
    left: Array, start: int, right: Array, right_start: int, count: int, out: Array, ahead: int = 0
) -> None:
    """out += left @ right.T over `count` columns, a multiple of LANES. It fetches `right` so far `ahead`."""
    last = out.shape[0] - 1
    for k in range(0, out.shape[1], PARTS):
        for i in range(0, out.shape[0], 5):
            a0, a1 = i * pitch(left) + start, min(i + 1, last) * pitch(left) + start
            a2, a3 = min(i + 2, last) * pitch(left) + start, min(i + 3, last) * pitch(left) + start
            a4, b = min(i + 4, last) * pitch(left) + start, k * pitch(right) + right_start
            s0 = s1 = s2 = s3 = s4 = splat(0.0)
            for c in range(0, count, LANES):
                x = load_parts(right, b + c, pitch(right), out.shape[1] - 1 - k)
                for part in range(PARTS if ahead else 0):
                    prefetch_line(right, b + part * pitch(right) + c + ahead)
                s0 += load_parts(left, a0 + c, 0, 0) * x
                s1 += load_parts(left, a1 + c, 0, 0) * x
                s2 += load_parts(left, a2 + c, 0, 0) * x
                s3 += load_parts(left, a3 + c, 0, 0) * x
                s4 += load_parts(left, a4 + c, 0, 0) * x
            _add_sums(out, i, k, part_sums(s0))
            _add_sums(out, i + 1, k, part_sums(s1))
            _add_sums(out, i + 2, k, part_sums(s2))
            _add_sums(out, i + 3, k, part_sums(s3))
            _add_sums(out, i + 4, k, part_sums(s4))


@kernel
def _add_weighted_dots(left: Array, weights: Array, right: Array, scratch: Array, out: Array) -> None:
    whole = left.shape[1] // TILE * TILE
    for start in range(0, whole, BLOCK):
        count = min(BLOCK, whole - start)
        for i in range(len(left)):
            for c in range(0, count, TILE):
                weighted = load(left, i * pitch(left) + start + c) * load(weights, start + c)
                store(scratch, i * pitch(scratch) + c, weighted)
        add_dots(scratch, 0, right, start, count, out, BLOCK)
    for i in range(len(left)):
        for k in range(len(right)):
            for c in range(whole, left.shape[1]):
                out[i, k] += left[i, c] * weights[c] * right[k, c]


@kernel
def _multiply(left: Array, first: Array, second: Array, tiles: Array, out: Array) -> None:
    whole, larger = first.shape[1] // TILE * TILE, second if len(second) > len(first) else first
    rows = tiles.shape[1]
    for start in range(0, whole, MIXED_BLOCK):
        count = min(MIXED_BLOCK, whole - start)
        for k in range(rows):  # runs along a row keep the prefetcher busy, and let `out` be a factor
            row = first[k] if k < len(first) else second[k - len(first)]
            for c in range(0, count, TILE):
                store(tiles, c * rows + k * TILE, load(row, start + c))
        for c in range(0, count, TILE):
            soon = larger, start + MIXED_BLOCK + c, pitch(larger), len(larger)
            multiply_tile(left, tiles[c // TILE], 0, out, start + c, soon)


def multiply(left: Array, right: Array, out: Array | None = None, more: Array | None = None) -> Array:
    """Return left @ right, in `out` if given, which may be `right` itself. `more` are its further rows."""
    if out is None:
        out = aligned_empty(len(left), right.shape[1])
    more = right[:0] if more is None else more
    left, right, more = (np.ascontiguousarray(own, float) for own in (left, right, more))
    if len(left):
        _multiply(left, right, more, _tiles(len(right) + len(more)), out)
        if rest := right.shape[1] % TILE:
            out[:, -rest:] = left @ np.concatenate([right[:, -rest:], more[:, -rest:]])
    return out


@kernel
def _add_weighted_squares(rows: Array, weights: Array, out: Array) -> None:
    whole = rows.shape[1] // TILE * TILE
    for i in range(len(rows)):
        total = splat(0.0)
        for c in range(0, whole, TILE):
            values = load(rows[i], c)
            total += values * load(weights, c) * values
        out[i] += sum(part_sums(total))
        for c in range(whole, rows.shape[1]):
            out[i] += rows[i, c] * weights[c] * rows[i, c]


def weighted_squares(rows: Array, weights: Array) -> Array:
    """Return rows**2 @ weights."""
    _add_weighted_squares(np.ascontiguousarray(rows, float), weights, out := np.zeros(len(rows)))
    return out


def weighted_dots(left: Array, weights: Array, right: Array) -> Array:
    """Return (left * weights) @ right.T."""
    out = np.zeros((len(left), len(right)))
    left, right = np.ascontiguousarray(left, float), np.ascontiguousarray(right, float)
    _add_weighted_dots(left, weights, right, _scratch(len(left)), out)
    return out
