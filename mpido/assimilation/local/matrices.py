"""Compiled algebra for the regions' symmetric matrices, which are too small for LAPACK to be quick.

A tile of regions is worked on at once, each in its own lane. So a vector is (entry, lane), and a matrix is
(entry, lane) too, with its lower triangle row by row.
"""

from functools import cache
from math import copysign, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ellipj, ellipkm1

from mpido.arrays import Array
from mpido.assimilation.local.compiling import compiled
from mpido.kernels.compiling import inlined
from mpido.kernels.simd import TILE, aligned_zeros, load, splat, splat_at, store, whole_tiles
from mpido.kernels.thin import pitch

ROOT_ERROR, RANGES = 1e-13, 26


def room(*shape: int) -> Array:
    """Return zeros whose rows are at least this long, and are whole tiles."""
    return aligned_zeros(*shape[:-1], whole_tiles(shape[-1]))


def triangle(size: int) -> Array:
    """Return room for a tile of matrices."""
    return room(size * (size + 1) // 2, TILE)


@inlined
def entry(row: int, column: int) -> int:
    return (row * (row + 1) >> 1) + column


@inlined
def lanes(array: Array, at: int) -> Any:
    return load(array, at * TILE)


@inlined
def set_lanes(array: Array, at: int, values: Any) -> None:
    store(array, at * TILE, values)


@inlined
def scale_row(factor: float, source: Array, row: int, columns: int, out: Array, out_row: int) -> None:
    for column in range(0, columns, TILE):
        scaled = splat(factor) * load(source, row * pitch(source) + column)
        store(out, out_row * pitch(out) + column, scaled)


@inlined
def lower_products(rows: Array, count: int, columns: int, out: Array) -> None:
    """Set the lower triangle of out = rows.T @ rows, for plain matrices whose sides are whole tiles."""
    for first in range(0, columns, TILE):
        for i in range(first, columns, 4):
            a = b = c = d = splat(0.0)
            for row in range(count):
                at = row * pitch(rows)
                tile = load(rows, at + first)
                a += splat_at(rows, at + i) * tile
                b += splat_at(rows, at + i + 1) * tile
                c += splat_at(rows, at + i + 2) * tile
                d += splat_at(rows, at + i + 3) * tile
            for k, sums in enumerate((a, b, c, d)):
                store(out, (i + k) * pitch(out) + first, sums)


@compiled
def eliminate(
    matrix: Array, ridge: float, positive: int, pivots: int, size: int, vectors: Array, out: Array
) -> None:
    """Take Gauss's steps on the first `pivots` columns, and set out to each as its own step found it.

    The first pivots are `positive`: they gain a `ridge`, and only rounding could make them less than that.
    The rest are -1 or less. It takes two `vectors`.
    """
    inverses, ratios = vectors[0], vectors[1]
    for j in range(pivots):
        for k in range(j):
            set_lanes(ratios, k, lanes(out, entry(j, k)) * lanes(inverses, k))
        for i in range(j, size, 2):
            first, second = entry(i, 0), entry(min(i + 1, size - 1), 0)
            a, b = lanes(matrix, first + j), lanes(matrix, second + j)
            for k in range(j):
                a -= lanes(out, first + k) * lanes(ratios, k)
                b -= lanes(out, second + k) * lanes(ratios, k)
            set_lanes(out, first + j, a)
            set_lanes(out, second + j, b)
        for lane in range(TILE):
            own = out[entry(j, j), lane]
            pivot = max(own + ridge, ridge) if j < positive else min(own, -1.0)
            out[entry(j, j), lane], inverses[j, lane] = pivot, 1 / pivot


@compiled
def apply(matrix: Array, vector: Array, top: int, left: int, out: Array) -> None:
    """Set out = matrix @ vector from row `left` on, for a vector that is zero above row `top`."""
    for j in range(left, top):
        set_lanes(out, j, splat(0.0))
    for i in range(top, len(vector)):
        own, row = lanes(vector, i), entry(i, 0)
        total = lanes(matrix, row + i) * own
        for j in range(left, top):
            set_lanes(out, j, lanes(out, j) + lanes(matrix, row + j) * own)
        for j in range(top, i):
            total += lanes(matrix, row + j) * lanes(vector, j)
            set_lanes(out, j, lanes(out, j) + lanes(matrix, row + j) * own)
        set_lanes(out, i, total)


@compiled
def reflect(matrix: Array, normal: Array, top: int, left: int, image: Array) -> None:
    """Multiply both sides by I - normal @ normal.T, from column `left` on. It is zero above row `top`."""
    apply(matrix, normal, top, left, image)
    along = splat(0.0)
    for i in range(top, len(normal)):
        along += lanes(normal, i) * lanes(image, i)
    for i in range(top, len(normal)):
        a, row = lanes(normal, i), entry(i, 0)
        b = lanes(image, i) - splat(0.5) * along * a
        set_lanes(image, i, b)
        for j in range(left, top):
            set_lanes(matrix, row + j, lanes(matrix, row + j) - a * lanes(image, j))
        for j in range(top, i + 1):
            set_lanes(matrix, row + j, lanes(matrix, row + j) - a * lanes(image, j) - b * lanes(normal, j))


@compiled
def tridiagonalise(matrix: Array, vector: Array, normals: Array, bands: Array, spare: Array) -> None:
    """Find Householder's `normals`, which make the matrix tridiagonal and leave the vector only one entry.

    Set `bands` to the diagonal, and to that entry and then those beside the diagonal. It spoils the matrix.
    """
    size = len(vector)
    for k in range(size):
        normal, square = normals[k], splat(0.0)
        for i in range(k, size):
            x = lanes(matrix, entry(i, k - 1)) if k else lanes(vector, i)
            set_lanes(normal, i, x)
            square += x * x
        set_lanes(spare, 0, square)
        for lane in range(TILE):
            length = copysign(sqrt(spare[0, lane]), normal[k, lane])
            bands[1, k, lane], normal[k, lane] = -length, normal[k, lane] + length
            spare[0, lane] = 1 / sqrt(length * normal[k, lane]) if spare[0, lane] > 1e-200 else 0.0
        for i in range(k, size):
            set_lanes(normal, i, lanes(normal, i) * lanes(spare, 0))
        reflect(matrix, normal, k, k, spare)
        set_lanes(bands[0], k, lanes(matrix, entry(k, k)))


class Poles(NamedTuple):
    """1 / sqrt(x) is the sum of weights / (shifts + x), in row r for x from 1 to 4 ** (r + 1)."""

    counts: Array
    shifts: Array
    weights: Array


@cache
def poles() -> Poles:
    """They are Zolotarev's: a midpoint rule in elliptic functions (Hale, Higham and Trefethen 2008)."""
    ends = 4.0 ** np.arange(1, RANGES + 1)
    halves = np.ceil(np.log(4 / ROOT_ERROR) * np.log(16 * ends) / (2 * np.pi) ** 2).astype(int)
    out = Poles(2 * halves, *np.zeros((2, RANGES, 2 * halves[-1])))
    for row, (end, half) in enumerate(zip(ends, halves, strict=True)):
        step = ellipkm1(1 / end) / (2 * half)
        sn, cn, dn, _ = ellipj(step * (np.arange(half) + 0.5), 1 - 1 / end)
        shifts, weights = (sn / cn) ** 2, 2 / np.pi * step * dn / cn**2
        # The other half follow by symmetry, with less rounding.
        out.shifts[row, : 2 * half] = np.r_[shifts, end / shifts]
        out.weights[row, : 2 * half] = np.r_[weights, weights * np.sqrt(end) / shifts]
    return out


@compiled
def inverse_root(bands: Array, factors: Array, poles: Poles, vectors: Array, out: Array) -> None:
    """Set out to the root of factor * inv(I + factor * T), for the `bands` of T and each lane's factor.

    It is a sum of inverses of tridiagonal matrices, in which each row is a multiple of the one above. It
    takes three `vectors`.
    """
    (diagonal, beside), size, greatest, row = (bands[0], bands[1]), bands.shape[1], 0.0, 0
    for k in range(size):
        for lane in range(TILE):  # Gershgorin's bound
            others = abs(beside[k, lane]) * (k > 0) + (abs(beside[k + 1, lane]) if k + 1 < size else 0.0)
            greatest = max(greatest, 1 + factors[lane] * (diagonal[k, lane] + others))
    while row + 1 < RANGES and greatest > 4.0 ** (row + 1):
        row += 1
    for at in range(entry(size, 0)):
        set_lanes(out, at, splat(0.0))
    inverses, ratios, inverse = vectors[0], vectors[1], vectors[2]
    for pole in range(poles.counts[row]):
        least = 1 + poles.shifts[row, pole]
        for k in range(size - 1, -1, -1):
            for lane in range(TILE):
                below = beside[k + 1, lane] * ratios[k + 1, lane] if k + 1 < size else 0.0
                inverses[k, lane] = 1 / (least + factors[lane] * max(diagonal[k, lane] + below, 0.0))
                ratios[k, lane] = -factors[lane] * beside[k, lane] * inverses[k, lane]
        for lane in range(TILE):
            inverse[0, lane] = poles.weights[row, pole] * sqrt(factors[lane])
        weight, corner = lanes(inverse, 0), splat(0.0)
        for i in range(size):
            ratio = lanes(ratios, i)
            for j in range(i):
                own = ratio * lanes(inverse, j)
                set_lanes(inverse, j, own)
                set_lanes(out, entry(i, j), lanes(out, entry(i, j)) + own)
            corner = weight * lanes(inverses, i) + ratio * ratio * corner
            set_lanes(inverse, i, corner)
            set_lanes(out, entry(i, i), lanes(out, entry(i, i)) + corner)
