"""A sparse factor L D L^T of one rank's equations, applied to a tile of right-hand sides at once.

Only the first unknowns, which no other rank shares, are eliminated. What that leaves of the matrix, for the
others, is their Schur complement.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.simd import TILE, load, splat, store


class Triangle(NamedTuple):
    """The entries below a diagonal, by rows or by columns. Unsigned numbers spare a test for their sign."""

    starts: Array
    places: Array
    values: Array


class Factor(NamedTuple):
    columns: Triangle  # of L, for the unknowns that are eliminated
    scales: Array  # one over D


def dissection_order(i: Array, j: Array) -> Array:
    """Return an order of cells in which each half of the plane comes before the line that halves it.

    The lines are diagonals, which enclose twice as many cells as rows and columns do, and so halve the fill.
    """
    if not len(i):
        return np.zeros(0, int)
    along, across = (diagonal - diagonal.min() + 1 for diagonal in (i + j, i - j))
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
def _count(rows: Triangle, parents: Array, seen: Array, found: Array, counts: Array) -> None:
    for row in range(len(rows.starts) - 1):
        for column in found[_reach(rows, row, parents, seen, found) :]:
            counts[column] += 1


@kernel
def _fill(
    rows: Triangle, diagonal: Array, tree: tuple, ends: Array, work: Array, out: Factor, rest: Array
) -> None:
    """Find each row of L by a solve with those above it."""
    (starts, places, values), eliminated = out.columns, len(out.scales)
    parents, seen, found = tree
    for row in range(len(diagonal)):
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            work[rows.places[entry]] = rows.values[entry]
        pivot = diagonal[row]
        for column in found[_reach(rows, row, parents, seen, found) :]:
            value, work[column], end = work[column], 0.0, ends[column]
            for entry in range(starts[column], end):
                work[places[entry]] -= values[entry] * value
            places[end], values[end] = row, value * out.scales[column]
            pivot -= values[end] * value
            ends[column] += np.uint64(1)
        if row < eliminated:
            out.scales[row] = 1 / pivot
            continue
        work[row] = pivot
        for other in range(row - eliminated + 1):
            rest[row - eliminated, other] = rest[other, row - eliminated] = work[eliminated + other]
            work[eliminated + other] = 0.0


def factorise(below: sparse.csr_array, diagonal: Array, eliminated: int) -> tuple[Factor, Array]:
    """Return the factor of a positive definite matrix's first unknowns, and the Schur complement."""
    rows = Triangle(below.indptr.astype(np.uint64), below.indices.astype(np.uint32), below.data.astype(float))
    size, counts = len(diagonal), np.zeros(eliminated, np.int64)
    parents, seen, found = tree = np.full(eliminated, size), np.full(eliminated, -1), counts.copy()
    _count(rows, parents, seen, found, counts)
    starts, entries = np.r_[0, counts.cumsum()].astype(np.uint64), int(counts.sum())
    factor = Factor(Triangle(starts, np.zeros(entries, np.uint32), np.zeros(entries)), np.zeros(eliminated))
    seen[:], rest = -1, np.zeros((size - eliminated,) * 2)
    _fill(rows, diagonal, tree, starts.copy(), np.zeros(size), factor, rest)
    return factor, rest


@inlined
def eliminate(factor: Factor, tiles: Array) -> None:
    """Solve with L, which leaves the right-hand sides of the Schur complement in the last unknowns."""
    starts, places, values = factor.columns
    for unknown in range(len(factor.scales)):
        known = load(tiles, unknown * TILE)
        for entry in range(starts[unknown], starts[unknown + 1]):
            at = np.int64(places[entry]) * TILE
            store(tiles, at, load(tiles, at) - splat(values[entry]) * known)


@inlined
def substitute(factor: Factor, tiles: Array) -> None:
    """Solve with D L^T, once the last unknowns hold their solution."""
    starts, places, values = factor.columns
    for unknown in range(len(factor.scales) - 1, -1, -1):
        first, end = np.int64(starts[unknown]), np.int64(starts[unknown + 1])
        total, other = load(tiles, unknown * TILE) * splat(factor.scales[unknown]), splat(0.0)
        for entry in range(end - 1, first, -2):  # two sums, so that neither waits; the newest unknowns last
            a, b = np.uint64(entry), np.uint64(entry - 1)
            other -= splat(values[a]) * load(tiles, np.int64(places[a]) * TILE)
            total -= splat(values[b]) * load(tiles, np.int64(places[b]) * TILE)
        if (end - first) % 2:
            total -= splat(values[first]) * load(tiles, np.int64(places[first]) * TILE)
        store(tiles, unknown * TILE, total + other)
