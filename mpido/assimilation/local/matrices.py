"""Compiled algebra for one region's matrices, which are so small that LAPACK would mostly be getting ready.

A matrix lies in the first rows and columns of an array from `room`, whose other numbers are any finite ones.
"""

import math

from mpido.arrays import Array
from mpido.assimilation.local.compiling import compiled
from mpido.kernels.compiling import inlined
from mpido.kernels.simd import TILE, aligned_zeros, load, splat, store, whole_tiles
from mpido.kernels.thin import multiply_tile, pitch

CONVERGED, MOST_STEPS = 1e-12, 60


def room(*shape: int) -> Array:
    """Return zeros whose rows are at least this long, and are whole tiles."""
    return aligned_zeros(*shape[:-1], whole_tiles(shape[-1]))


@inlined
def scale_row(factor: float, source: Array, row: int, columns: int, out: Array, out_row: int) -> None:
    for column in range(0, columns, TILE):
        scaled = splat(factor) * load(source, row * pitch(source) + column)
        store(out, out_row * pitch(out) + column, scaled)


@compiled
def multiply(left: Array, right: Array, columns: int, out: Array) -> None:
    """Set out = left @ right. `left` is a view of just the matrix."""
    for column in range(0, columns, TILE):
        multiply_tile(left, right, column, out, column)


@compiled
def plus_identity(unit: float, factor: float, matrix: Array, size: int, columns: int, out: Array) -> None:
    """Set out = unit * I + factor * matrix."""
    for i in range(size):
        scale_row(factor, matrix, i, columns, out, i)
    for i in range(size):
        out[i, i] += unit


@compiled
def whiten(system: Array, size: int, columns: int) -> None:
    """Turn [A | B] into [U | inv(U.T) @ B], where U.T @ U = A is the identity plus a covariance.

    What lies below U's diagonal is left over.
    """
    for k in range(size):
        root = math.sqrt(max(system[k, k], 1.0))  # only rounding could make it less
        scale_row(1 / root, system, k, columns, system, k)
        for column in range(k // TILE * TILE, columns, TILE):
            above = load(system, k * pitch(system) + column)
            for i in range(k + 1, min(size, column + TILE)):
                at = i * pitch(system) + column
                store(system, at, load(system, at) - splat(system[k, i]) * above)
        system[k, k] = root


@compiled
def solve(system: Array, size: int, out: Array) -> None:
    """Set out (column, row) to inv(A) @ B, for a system [A | B] that `whiten` can take, and spoils."""
    whiten(system, size, size + len(out))
    for column in range(len(out)):
        for i in range(size - 1, -1, -1):
            rest = system[i, size + column]
            for j in range(size - 1, i, -1):
                rest -= system[i, j] * out[column, j]
            out[column, i] = rest / system[i, i]


@compiled
def inverse_root(covariance: Array, factor: float, rooms: Array, out: Array) -> None:
    """Set out to the symmetric root of factor * inv(I + factor * covariance). It takes four `rooms`.

    It is the coupled iteration of Newton and Schulz, in which y @ z tends to the identity. Each step is
    scaled to suit the bounds on that product's eigenvalues, which are `least` squared and 1.
    """
    size, squares = len(out), 0.0
    for i in range(size):
        own = covariance[i, i] ** 2 / 2
        for j in range(i):
            own += covariance[i, j] ** 2
        squares += 2 * own
    greatest = 1 + factor * math.sqrt(squares)
    y, z, step, spare, least = rooms[0], rooms[1], rooms[2], rooms[3], 1 / math.sqrt(greatest)
    plus_identity(1 / greatest, factor / greatest, covariance, size, size, y)
    for turn in range(MOST_STEPS):
        scale = math.sqrt(3 / (1 + least + least**2))
        least = scale * least * (3 - (scale * least) ** 2) / 2
        if turn:
            multiply(z[:size, :size], y, size, step)
            plus_identity(1.5 * scale, -(scale**3) / 2, step, size, size, step)
            multiply(step[:size, :size], z, size, spare)
            z, spare = spare, z
        else:  # z is the identity
            plus_identity(1.5 * scale, -(scale**3) / 2, y, size, size, step)
            plus_identity(0.0, 1.0, step, size, size, z)
        if 1 - least < CONVERGED:
            break
        multiply(y[:size, :size], step, size, spare)
        y, spare = spare, y
    for i in range(size):
        for j in range(size):
            out[i, j] = math.sqrt(factor / greatest) * z[i, j]


@compiled
def tridiagonalise(system: Array, size: int, vectors: Array, diagonal: Array, squares: Array) -> None:
    """Take [A | b] by Householder's reflections to a tridiagonal matrix, and a b that has one entry.

    Set the `diagonal`, and the `squares` of that entry and then of those beside the diagonal. It spoils the
    system, and takes two rows of `vectors`.
    """
    normal, image = vectors[0], vectors[1]
    for i in range(size):
        normal[i] = system[i, size]
    for k in range(size):
        square, first = 0.0, k // TILE * TILE
        for i in range(k, size):
            square += normal[i] ** 2
        if square > 1e-200:
            length = math.copysign(math.sqrt(square), normal[k])
            normal[k] += length
            weight, along = 1 / (length * normal[k]), 0.0
            for column in range(first, size, TILE):
                total = splat(0.0)
                for i in range(k, size):
                    total += splat(normal[i]) * load(system, i * pitch(system) + column)
                store(image, column, splat(weight) * total)
            for i in range(k, size):
                along += normal[i] * image[i]
            for column in range(first, size, TILE):
                store(image, column, load(image, column) - splat(along * weight / 2) * load(normal, column))
            for column in range(first, size, TILE):
                a, b = load(normal, column), load(image, column)
                for i in range(k, size):
                    at = i * pitch(system) + column
                    store(system, at, load(system, at) - splat(image[i]) * a - splat(normal[i]) * b)
        diagonal[k], squares[k], normal[k] = system[k, k], square, 0.0
        for i in range(k + 1, size):
            normal[i] = system[k, i]
