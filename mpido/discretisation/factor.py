"""A sparse factor L D L^T of one rank's equations, applied to a tile of right-hand sides at once.

Only the first unknowns, which no other rank shares, are eliminated. What that leaves of the matrix, for the
others, is their Schur complement.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.simd import TILE, load, prefetch_line, splat, store

AHEAD = 512  # entries, by which memory is asked for. Four short runs would defeat the processor's own guess.


class Triangle(NamedTuple):
    """The entries below a diagonal, by rows or by columns. Unsigned numbers spare a test for their sign."""

    starts: Array
    places: Array
    values: Array


class Factor(NamedTuple):
    columns: Triangle  # of L, for the unknowns that are eliminated
    scales: Array  # one over D
    blocks: Array  # where each starts, and the last ends: single columns, and fours that have the same rows


def dissection_order(i: Array, j: Array) -> Array:
    """Return an order of cells in which each half of the plane comes before the line that halves it.

    The lines are diagonals, which enclose twice as many cells as rows and columns do, and so halve the fill.
    """
    if not len(i):
        return np.zeros(0, int)
    along, across = (diagonal - diagonal.min() + 1 for diagonal in (i + j, i - j))
    across += (along[0] + across[0]) % 2  # lines of both kinds then meet in cells, which saves a tenth
    code = np.zeros(len(i), np.int64)  # their bits by turns, so that each part is a run of codes
    for bit in range(int(max(along.max(), across.max())).bit_length()):
        code |= (along >> bit & 1) << 2 * bit + 1 | (across >> bit & 1) << 2 * bit
    part = np.maximum(4 * (along & -along) ** 2, 2 * (across & -across) ** 2)  # the codes in what it halves
    return np.lexsort((code, part, code | part - 1))


@inlined
def _reach(rows: Triangle, row: int, parents: Array, seen: Array, found: Array) -> int:
    """List at the end of `found` the columns that L has in a row, each before its parent. Return their start.

    A column's parent is the first row that has it. One that has none yet is given this row.
    """
    start = eliminated = len(parents)
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        column, count = np.int64(rows.places[entry]), 0
        while column < min(row, eliminated) and seen[column] != row:
            found[count], seen[column], count = column, row, count + 1
            parents[column] = min(parents[column], row)
            column = parents[column]
        for k in range(count - 1, -1, -1):
            start -= 1
            found[start] = found[k]
    return start


@kernel
def _list_entries(rows: Triangle, tree: tuple, ends: Array, places: Array) -> None:
    """Move each column's end past its entries in L, and note their rows if there is room for them."""
    parents, seen, found = tree
    for row in range(len(rows.starts) - 1):
        for column in found[_reach(rows, row, parents, seen, found) :]:
            if len(places):
                places[ends[column]] = row
            ends[column] += 1


@kernel
def _fill(
    matrix: tuple, ground: Array, tree: tuple, nexts: Array, work: Array, out: Factor, rest: Array
) -> None:
    """Find each column of L from those before it, and pass their `ground` on."""
    (starts, places, values), eliminated = out.columns, len(out.scales)
    (rows, columns), (parents, seen, found) = matrix, tree
    for unknown in range(len(ground)):
        for entry in range(columns.starts[unknown], columns.starts[unknown + 1]):
            work[columns.places[entry]] = columns.values[entry]
        for column in found[_reach(rows, unknown, parents, seen, found) :]:
            own, nexts[column] = nexts[column], nexts[column] + 1
            ground[unknown] -= values[own] * ground[column]
            value = values[own] / out.scales[column]
            for entry in range(np.uint64(own + 1), starts[column + 1]):
                work[places[entry]] -= values[entry] * value
        if unknown >= eliminated:
            for other in range(unknown + 1, len(ground)):
                rest[unknown - eliminated, other - eliminated], work[other] = work[other], 0.0
            continue
        pivot = ground[unknown]
        for entry in range(starts[unknown], starts[unknown + 1]):
            pivot -= work[places[entry]]
        out.scales[unknown] = 1 / pivot
        for entry in range(starts[unknown], starts[unknown + 1]):
            values[entry], work[places[entry]] = work[places[entry]] / pivot, 0.0


def _blocks(starts: Array, places: Array) -> Array:
    """Return a factor's `blocks`. A column has the rows of the next if that is its parent, and no shorter."""
    counts, columns = np.diff(starts), np.arange(len(starts) - 1)
    follows = np.zeros(len(columns), bool)
    longer = np.flatnonzero(counts[:-1] == counts[1:] + 1)
    follows[longer + 1] = places[starts[longer]] == longer + 1
    firsts, run = np.flatnonzero(~follows), np.cumsum(~follows) - 1
    place, length = columns - firsts[run], np.diff(firsts, append=len(columns))[run]
    return np.r_[columns[(place % 4 == 0) | (place >= length // 4 * 4)], len(columns)]


def factorise(below: sparse.csr_array, ground: Array, eliminated: int) -> tuple[Factor, Array, Array]:
    """Return the factor of a network's first unknowns, the Schur complement, and what its rows sum to.

    The matrix is given by what lies below its diagonal, none of it positive, and by the sums of its rows. A
    pivot is found from those, with no cancellation. Otherwise its rounding would be a slight leak in each
    cell, and a closed sea's anchor would make up for them all.
    """
    rows, columns = (
        Triangle(own.indptr.astype(np.uint64), own.indices.astype(np.uint32), own.data.astype(float))
        for own in (below, below.tocsc())
    )
    size, counts, ground = len(ground), np.zeros(eliminated, np.int64), ground.astype(float)
    _, seen, _ = tree = np.full(eliminated, size), np.full(eliminated, -1), counts.copy()
    _list_entries(rows, tree, counts, np.zeros(0, np.uint32))
    starts, seen[:] = np.r_[0, counts.cumsum()], -1
    _list_entries(rows, tree, starts.copy(), places := np.zeros(starts[-1], np.uint32))
    lower = Triangle(starts.astype(np.uint64), places, np.zeros(len(places)))
    factor = Factor(lower, np.zeros(eliminated), _blocks(starts, places))
    seen[:], rest = -1, np.zeros((size - eliminated,) * 2)
    _fill((rows, columns), ground, tree, starts, np.zeros(size), factor, rest)
    rest, ground = rest + rest.T, ground[eliminated:].copy()
    return factor, rest + np.diag(ground - rest.sum(axis=1)), ground


def without_rim(factor: Factor, size: int) -> tuple[Factor, sparse.csc_array]:
    """Return a factor's rows for the unknowns that it eliminates, and L's other rows, up to `size`."""
    (starts, places, values), eliminated = factor.columns, len(factor.scales)
    rim = np.flatnonzero(places >= eliminated)
    before = np.searchsorted(rim, starts := starts.astype(int))
    rest = sparse.csc_array((values[rim], places[rim] - eliminated, before), (size - eliminated, eliminated))
    lower = Triangle((starts - before).astype(np.uint64), np.delete(places, rim), np.delete(values, rim))
    return Factor(lower, factor.scales, _blocks(starts - before, lower.places)), rest


@inlined
def _value(factor: Factor, entry: int) -> Any:
    return splat(factor.columns.values[np.uint64(entry)])


@inlined
def _place(factor: Factor, entry: int) -> Any:
    return np.int64(factor.columns.places[np.uint64(entry)]) * TILE


@inlined
def _start(factor: Factor, unknown: int) -> Any:
    return np.int64(factor.columns.starts[np.uint64(unknown)])


@inlined
def _below_four(factor: Factor, first: int) -> tuple[int, int, int, int]:
    """Return where each of four columns goes on below the four."""
    return (
        _start(factor, first) + 3,
        _start(factor, first + 1) + 2,
        _start(factor, first + 2) + 1,
        _start(factor, first + 3),
    )


@inlined
def _eliminate_one(factor: Factor, unknown: int, tiles: Array) -> None:
    known = load(tiles, unknown * TILE)
    for entry in range(_start(factor, unknown), _start(factor, unknown + 1)):
        at = _place(factor, entry)
        store(tiles, at, load(tiles, at) - _value(factor, entry) * known)


@inlined
def _eliminate_four(factor: Factor, first: int, tiles: Array) -> None:
    (i, j, k, m), own = _below_four(factor, first), first * TILE
    a = load(tiles, own)
    b = load(tiles, own + TILE) - _value(factor, i - 3) * a
    c = load(tiles, own + 2 * TILE) - _value(factor, i - 2) * a - _value(factor, j - 2) * b
    d = load(tiles, own + 3 * TILE) - _value(factor, i - 1) * a - _value(factor, j - 1) * b
    d -= _value(factor, k - 1) * c
    store(tiles, own + TILE, b)
    store(tiles, own + 2 * TILE, c)
    store(tiles, own + 3 * TILE, d)
    for n in range(_start(factor, first + 4) - m):
        prefetch_line(factor.columns.values, m + AHEAD + 4 * n)
        at = _place(factor, m + n)
        left = load(tiles, at) - _value(factor, i + n) * a - _value(factor, j + n) * b
        store(tiles, at, left - _value(factor, k + n) * c - _value(factor, m + n) * d)


@inlined
def eliminate(factor: Factor, tiles: Array) -> None:
    """Solve with L."""
    for block in range(len(factor.blocks) - 1):
        first = factor.blocks[block]
        if factor.blocks[block + 1] == first + 1:
            _eliminate_one(factor, first, tiles)
        else:
            _eliminate_four(factor, first, tiles)


@inlined
def _scaled(factor: Factor, unknown: int, tiles: Array) -> Any:
    return load(tiles, unknown * TILE) * splat(factor.scales[np.uint64(unknown)])


@inlined
def _substitute_one(factor: Factor, unknown: int, tiles: Array) -> None:
    first, end = _start(factor, unknown), _start(factor, unknown + 1)
    total, other = _scaled(factor, unknown, tiles), splat(0.0)
    for entry in range(end - 1, first, -2):  # two sums, so that neither waits; the newest unknowns last
        other -= _value(factor, entry) * load(tiles, _place(factor, entry))
        total -= _value(factor, entry - 1) * load(tiles, _place(factor, entry - 1))
    if (end - first) % 2:
        total -= _value(factor, first) * load(tiles, _place(factor, first))
    store(tiles, unknown * TILE, total + other)


@inlined
def _substitute_four(factor: Factor, first: int, tiles: Array) -> None:
    (i, j, k, m), own = _below_four(factor, first), first * TILE
    a, b = _scaled(factor, first, tiles), _scaled(factor, first + 1, tiles)
    c, d = _scaled(factor, first + 2, tiles), _scaled(factor, first + 3, tiles)
    count = _start(factor, first + 4) - m
    for n in range(count - 1, -1, -1):
        prefetch_line(factor.columns.values, i - AHEAD - 4 * (count - n))
        known = load(tiles, _place(factor, m + n))
        a, b = a - _value(factor, i + n) * known, b - _value(factor, j + n) * known
        c, d = c - _value(factor, k + n) * known, d - _value(factor, m + n) * known
    c -= _value(factor, k - 1) * d
    b = b - _value(factor, j - 1) * d - _value(factor, j - 2) * c
    store(tiles, own, a - _value(factor, i - 1) * d - _value(factor, i - 2) * c - _value(factor, i - 3) * b)
    store(tiles, own + TILE, b)
    store(tiles, own + 2 * TILE, c)
    store(tiles, own + 3 * TILE, d)


@inlined
def substitute(factor: Factor, tiles: Array) -> None:
    """Solve with D L^T."""
    for block in range(len(factor.blocks) - 2, -1, -1):
        first = factor.blocks[block]
        if factor.blocks[block + 1] == first + 1:
            _substitute_one(factor, first, tiles)
        else:
            _substitute_four(factor, first, tiles)
