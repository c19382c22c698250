"""The local analysis's compiled loops over its regions. They allocate nothing, and are handed their room."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.local.compiling import compiled
from mpido.assimilation.local.matrices import (
    Poles,
    apply,
    eliminate,
    entry,
    inverse_root,
    lower_products,
    reflect,
    room,
    scale_row,
    triangle,
    tridiagonalise,
)
from mpido.assimilation.local.search import MOST_NEIGHBOURS, taper_at
from mpido.kernels.simd import TILE
from mpido.kernels.thin import multiply_tile

FURTHER = np.geomspace(1, 30, 25)  # the factors on a region's variance that are tried
# Their prior is the inverse chi-squared of the finite-size filter (Bocquet 2011). This is for one mode.
LOG_PRIOR = -np.log(FURTHER) - 1 / FURTHER
SHARPNESS = 20  # a plain maximum would let rounding choose among them


class Table(NamedTuple):
    """Some readings as these loops take them: rows of so many modes and then misses, over their errors."""

    rows: Array
    modes: int
    misses: int

    @classmethod
    def of(cls, modes: Array, misses: Array, errors: Array) -> "Table":
        out = cls(room(len(modes), modes.shape[1] + misses.shape[1]), modes.shape[1], misses.shape[1])
        out.rows[:, : out.modes], out.rows[:, out.modes : out.modes + out.misses] = modes, misses
        np.multiply(out.rows, 1 / errors[:, None], out=out.rows)
        return out


class Room(NamedTuple):
    """For a tile of regions. Nothing in it is read before it is set."""

    rows: Array  # of a table, tapered for one region
    products: Array  # of their columns, below the diagonal
    matrix: Array
    copy: Array
    vectors: Array  # (vector, entry, lane)

    @classmethod
    def of(cls, table: Table, size: int, vectors: int) -> "Room":
        """The matrices and the vectors are of this `size`."""
        return _room(table.rows.shape[1], size, vectors)


@lru_cache(8)
def _room(columns: int, size: int, vectors: int) -> Room:
    plain = room(MOST_NEIGHBOURS, columns), room(columns, columns)
    return Room(*plain, triangle(size), triangle(size), room(vectors, size, TILE))


@compiled
def _inform(table: Table, readings: Array, taper: Array, own: Room, lane: int) -> None:
    """Set the products of the tapered rows. The modes' own, the information, go into a lane of the matrix.

    The misses' products with the modes are their pulls.
    """
    count, columns = 0, table.modes + table.misses
    for j in range(len(readings)):
        if taper[j] > 0:
            scale_row(math.sqrt(taper[j]), table.rows, readings[j], columns, own.rows, count)
            count += 1
    lower_products(own.rows, count, columns, own.products)
    for i in range(table.modes):
        for j in range(i + 1):
            own.matrix[np.uint64(entry(i, j)), lane] = own.products[i, j]


@compiled
def _border(table: Table, members: Array, own: Room, lane: int) -> None:
    """Put rows for a block's members and for the misses below the information. A member of -1 is none.

    The matrix is then [information], [members' modes, -I] and [pulls, members' misses].
    """
    matrix, size, last = own.matrix, table.modes, table.modes + len(members)
    for j in range(table.misses):
        for k in range(size):
            matrix[np.uint64(entry(last + j, k)), lane] = own.products[size + j, k]
    for i in range(len(members)):
        member, is_any = table.rows[max(members[i], 0)], members[i] >= 0
        for k in range(size):
            matrix[np.uint64(entry(size + i, k)), lane] = is_any * member[k]
        for j in range(i + 1):
            matrix[np.uint64(entry(size + i, size + j)), lane] = -1.0 * (i == j)
        for j in range(table.misses):
            matrix[np.uint64(entry(last + j, size + i)), lane] = member[size + j]


@compiled
def predict_blocks(
    table: Table, inflations: Array, members: Array, readings: Array, taper: Array, own: Room, out: Array
) -> None:
    """Set out (inflation, [misses | variance], reading) for each block's members, given its tapered readings.

    Eliminating the modes and then the members leaves each member's misses, and the negative of its variance,
    given all before it.
    """
    size, width, left = table.modes, table.misses, own.copy
    for first in range(0, len(members), TILE):
        count = 0
        for block in range(first, min(first + TILE, len(members))):
            while count < members.shape[1] and members[block, count] >= 0:
                count += 1
        for lane in range(TILE):
            block = min(first + lane, len(members) - 1)
            _inform(table, readings[block], taper[block], own, lane)
            _border(table, members[block, :count], own, lane)
        for turn in range(len(inflations)):
            eliminate(
                own.matrix,
                inflations[turn] ** -2,
                size,
                size + count,
                size + count + width,
                own.vectors,
                left,
            )
            for lane in range(min(TILE, len(members) - first)):
                for i in range(count):
                    reading = members[first + lane, i]
                    if reading >= 0:
                        out[turn, width, reading] = -left[entry(size + i, size + i), lane]
                        for j in range(width):
                            out[turn, j, reading] = left[entry(size + count + j, size + i), lane]


@compiled
def _further(diagonal: Array, beside: Array, factor: float, vectors: Array) -> float:
    """Return a region's likeliest further factor on the variance, given that so few modes estimate it.

    For the information [A | b] and a whole factor f, twice the readings' log likelihood is
    f * b @ inv(I + f * A) @ b - log det(I + f * A). In tridiagonal form, one continued fraction gives both
    terms. It takes three plain `vectors`.
    """
    fractions, products, fits, count = vectors[0], vectors[1], vectors[2], vectors.shape[1]
    for j in range(count):
        fractions[j], products[j], fits[j] = 0.0, 1.0, len(diagonal) * LOG_PRIOR[j]
    for k in range(len(diagonal) - 1, -1, -1):
        own, square = diagonal[k], beside[k] ** 2
        for j in range(count):
            pivot = max(1 + factor * FURTHER[j] * (own - fractions[j]), 1.0)
            fractions[j], products[j] = factor * FURTHER[j] * square / pivot, products[j] * pivot
        if k == 0 or products[count - 1] > 1e200:  # the last factor is the greatest
            for j in range(count):
                fits[j], products[j] = fits[j] - math.log(products[j]), 1.0
    best, total, mean = -1e300, 0.0, 0.0
    for j in range(count):
        best = max(best, fits[j] + fractions[j])
    for j in range(count):
        log_weight = SHARPNESS * (fits[j] + fractions[j] - best)
        if log_weight > -40:
            weight = math.exp(log_weight)
            total, mean = total + weight, mean + weight * FURTHER[j]
    return mean / total


@compiled
def fill_transforms(
    table: Table,
    readings: Array,
    taper: Array,
    poles: Poles,
    own: Room,
    tries: Array,
    factors: Array,
    out: Array,
) -> None:
    """Set out (place, [shift | root], mode), for modes whose variance each place's factor multiplies.

    Given room for `tries`, the factors are first raised further. The room's vectors are six, and one for each
    row of a place's result.
    """
    matrix, size, width = own.matrix, table.modes, table.misses
    bands, spare, whole = own.vectors[:2], own.vectors[2:5], own.vectors[5, 0]
    pulls, normals = own.vectors[6 : 6 + width], own.vectors[6 + width :]
    for first in range(0, len(out), TILE):
        for lane in range(TILE):
            place = min(first + lane, len(out) - 1)
            _inform(table, readings[place], taper[place], own, lane)
            whole[lane] = factors[place]
            for j in range(width):
                for k in range(size):
                    pulls[j, k, lane] = own.products[size + j, k]
        tridiagonalise(matrix, pulls[0], normals, bands, spare[0])
        for lane in range(TILE if len(tries) else 0):
            whole[lane] *= _further(bands[0, :, lane], bands[1, :, lane], whole[lane], tries)
        inverse_root(bands, whole, poles, spare, matrix)
        for k in range(size - 1, -1, -1):
            reflect(matrix, normals[k], k, 0, spare[0])
        for j in range(width):
            apply(matrix, pulls[j], 0, 0, spare[0])
            apply(matrix, spare[0], 0, 0, pulls[j])
        for lane in range(min(TILE, len(out) - first)):
            factors[first + lane], found = whole[lane], out[first + lane]
            for i in range(size):
                for j in range(width):
                    found[j, i] = pulls[j, i, lane]
                for j in range(i + 1):
                    found[width + i, j] = found[width + j, i] = matrix[np.uint64(entry(i, j)), lane]


@compiled
def add_taper_misfit(
    squares: Array, modes: int, offsets: Array, taper: Array, gains: Array, slopes: Array, curvature: Array
) -> None:
    """Add how the tapered correlations' squared error changes with the half-widths' logarithms.

    `squares` (place, neighbour) are those of the modes' correlations. `slopes` are (place, axis).
    """
    for place in range(len(squares)):
        for j in range(squares.shape[1]):
            square = squares[place, j]
            if taper[place, j] > 0 and square > 0:
                true, squared = (modes * square - 1) / (modes - 1), 1e-24
                for axis in range(len(gains)):
                    gains[axis] = offsets[place, j, axis] ** 2
                    squared += gains[axis]
                fall = (taper[place, j] - taper_at(1.001 * math.sqrt(squared))) / (0.001 * squared)
                for axis in range(len(gains)):
                    gains[axis] *= fall  # of the taper, as this half-width grows
                    slopes[place, axis] += (square * taper[place, j] - true) * gains[axis]
                for axis in range(len(gains)):
                    for other in range(len(gains)):
                        curvature[axis, other] += square * gains[axis] * gains[other]


@compiled
def add_transformed(
    matrices: Array, starts: Array, columns: Array, weights: Array, rows: Array, rooms: Array, out: Array
) -> None:
    """Add each node's matrix (row, last row) times the last rows, in its columns and by their weights."""
    (_, count, size), before, after = matrices.shape, rooms[0], rooms[1]
    for node in range(len(matrices)):
        for start in range(starts[node], starts[node + 1], before.shape[1]):
            length = min(before.shape[1], starts[node + 1] - start)
            own, shares = columns[start : start + length], weights[start : start + length]
            for k in range(size):
                for j in range(length):
                    before[k, j] = shares[j] * rows[count - size + k, np.uint64(own[j])]
            for first in range(0, length, TILE):
                multiply_tile(matrices[node], before, first, after, first)
            for k in range(count):
                for j in range(length):
                    out[k, np.uint64(own[j])] += after[k, j]
