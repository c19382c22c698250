"""The local analysis's compiled loops over its regions. Each is handed its room, from `matrices.room`."""

import math

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.local.compiling import compiled
from mpido.assimilation.local.matrices import (
    inverse_root,
    multiply,
    plus_identity,
    scale_row,
    solve,
    tridiagonalise,
    whiten,
)
from mpido.assimilation.local.search import taper_at


@compiled
def _information(table: Array, readings: Array, taper: Array, size: int, rows: Array, out: Array) -> None:
    """Set out = [modes.T @ modes | modes.T @ misses], tapered, from some rows [modes | misses] of a table."""
    count = 0
    for j in range(len(readings)):
        if taper[j] > 0:
            scale_row(math.sqrt(taper[j]), table, readings[j], table.shape[1], rows, count)
            count += 1
    multiply(rows[:count, :size].T, rows, table.shape[1], out)


@compiled
def fill_information(table: Array, readings: Array, taper: Array, rows: Array, out: Array) -> None:
    """Set each place's `_information`."""
    for place in range(len(out)):
        _information(table, readings[place], taper[place], out.shape[1], rows, out[place])


@compiled
def predict_blocks(
    table: Array, members: Array, readings: Array, taper: Array, rows: Array, rooms: Array, out: Array
) -> None:
    """Set out (reading, [misses | deviation]) for each block's members, given its tapered readings.

    A member of -1 is none. Each of the three `rooms` has a row for each mode and each member.
    """
    (system, given, block), width = (rooms[0], rooms[1], rooms[2]), out.shape[1] - 1
    size = len(system) - members.shape[1]
    for number in range(len(members)):
        own, count = members[number], 0
        _information(table, readings[number], taper[number], size, rows, system)
        while count < len(own) and own[count] >= 0:
            for k in range(size):
                system[k, size + width + count] = table[own[count], k]
            count += 1
        for k in range(size):
            system[k, k] += 1
        whiten(system, size, size + width + count)
        for k in range(size):  # the members' modes, and then the pulls, as the earlier readings leave them
            for j in range(count):
                given[k, j] = system[k, size + width + j]
            for j in range(width):
                given[k, count + j] = system[k, size + j]
        multiply(given[:size, :count].T, given, count + width, block)
        for i in range(count):
            block[i, i] += 1
            for j in range(width):
                block[i, count + j] = table[own[i], size + j] - block[i, count + j]
        whiten(block, count, count + width)
        for i in range(count):
            out[own[i], width] = block[i, i]
            for j in range(width):
                out[own[i], j] = block[i, i] * block[i, count + j]


@compiled
def fill_fits(information: Array, factors: Array, system: Array, vectors: Array, out: Array) -> None:
    """Set out (place, factor) to twice the readings' log likelihood, if a factor multiplies the variance.

    That is factor * b @ inv(I + factor * A) @ b - log det(I + factor * A), for the information [A | b]. In
    tridiagonal form, one continued fraction gives both terms. It takes six rows of `vectors`.
    """
    size, diagonal, squares = information.shape[1], vectors[2], vectors[3]
    fractions, products = vectors[4], vectors[5]
    for place in range(len(out)):
        plus_identity(0.0, 1.0, information[place], size, size + 1, system)
        tridiagonalise(system, size, vectors, diagonal, squares)
        own, fits = factors[place], out[place]
        for j in range(len(own)):
            fractions[j], products[j], fits[j] = 0.0, 1.0, 0.0
        for k in range(size - 1, -1, -1):
            for j in range(len(own)):
                pivot = max(1 + own[j] * (diagonal[k] - fractions[j]), 1.0)
                fractions[j], products[j] = own[j] * squares[k] / pivot, products[j] * pivot
            if k == 0 or products[len(own) - 1] > 1e200:  # the last factor is the greatest
                for j in range(len(own)):
                    fits[j], products[j] = fits[j] - math.log(products[j]), 1.0
        for j in range(len(own)):
            fits[j] += fractions[j]


@compiled
def fill_transforms(information: Array, factors: Array, rooms: Array, shifts: Array, roots: Array) -> None:
    """Set each place's shifts and root, for modes whose variance its factor multiplies."""
    size = information.shape[1]
    for place in range(len(information)):
        plus_identity(1.0, factors[place], information[place], size, size + shifts.shape[1], rooms[0])
        solve(rooms[0], size, shifts[place])
        inverse_root(information[place], factors[place], rooms, roots[place])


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
            multiply(matrices[node, :count, :size], before, length, after)
            for k in range(count):
                for j in range(length):
                    out[k, np.uint64(own[j])] += after[k, j]
