"""Sums over the products of pairs of rows, which are formed a block at a time and never stored.

Pairs (j, k) with j <= k are numbered row by row. The product of `left` and `right` for a pair is
left[j] * right[k] + left[k] * right[j], or left[j] * right[j] when j = k: the coefficient of a_j a_k
in (a . left) * (a . right).
"""

from functools import cache

import numpy as np

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.simd import LANES, TILE, aligned_zeros, load, splat, store, whole_tiles
from mpido.kernels.thin import add_dots, multiply_tile, pitch

PAIR_BLOCK = 128


def pair_count(rows: int) -> int:
    return rows * (rows + 1) // 2


@cache
def pair_indices(rows: int) -> tuple[Array, Array]:
    """Return j and k for each pair."""
    first, second = np.triu_indices(rows)
    return first, second


@cache
def pair_numbers(rows: int) -> Array:
    """Return the pair for each j and k."""
    numbers, (first, second) = np.empty((rows, rows), int), pair_indices(rows)
    numbers[first, second] = numbers[second, first] = np.arange(len(first))
    return numbers


@cache
def pair_scratch(rows: int, columns: int = PAIR_BLOCK) -> Array:
    """Return room for the products of a block, with a pitch that spreads it over the cache."""
    return aligned_zeros(pair_count(rows), columns + (LANES if columns > TILE else 0))


@inlined
def monomials_tile(rows: Array, column: int, out: Array, out_column: int) -> None:
    """Write a_j a_k for one tile of columns."""
    at = out_column
    for j in range(len(rows)):
        a = load(rows, j * pitch(rows) + column)
        for k in range(j, len(rows)):
            store(out, at, a * load(rows, k * pitch(rows) + column))
            at += pitch(out)


@inlined
def products_tile(left: Array, right: Array, column: int, out: Array, out_column: int, square: bool) -> None:
    """Write the pair products for one tile of columns; `square` says that left and right are equal."""
    at = out_column
    for j in range(len(left)):
        a, b = load(left, j * pitch(left) + column), load(right, j * pitch(right) + column)
        store(out, at, a * b)
        at += pitch(out)
        twice = a * splat(2.0)
        for k in range(j + 1, len(left)):
            other = load(right, k * pitch(right) + column)
            if square:
                store(out, at, twice * other)
            else:
                store(out, at, a * other + b * load(left, k * pitch(left) + column))
            at += pitch(out)


@kernel
def _quadratic_forms(forms: Array, rows: Array, scratch: Array, out: Array) -> None:
    for column in range(0, rows.shape[1], TILE):
        monomials_tile(rows, column, scratch, 0)
        multiply_tile(forms, scratch, 0, out, column)


@kernel
def _monomial_sums(weights: Array, rows: Array, scratch: Array, out: Array) -> None:
    for start in range(0, rows.shape[1], PAIR_BLOCK):
        count = min(PAIR_BLOCK, rows.shape[1] - start)
        for c in range(0, count, TILE):
            monomials_tile(rows, start + c, scratch, c)
        add_dots(weights, start, scratch, 0, count, out)


@kernel
def _test(tests: Array, left: Array, right: Array, scratch: Array, out: Array) -> None:
    for start in range(0, left.shape[1], PAIR_BLOCK):
        count = min(PAIR_BLOCK, left.shape[1] - start)
        for c in range(0, count, TILE):
            products_tile(left, right, start + c, scratch, c, False)
        add_dots(tests, start, scratch, 0, count, out)


def padded(rows: Array) -> Array:
    """Return the rows, contiguous, with columns of zeros added to fill the last tile."""
    if rows.shape[1] % TILE == 0:
        return np.ascontiguousarray(rows, float)
    out = aligned_zeros(len(rows), whole_tiles(rows.shape[1]))
    out[:, : rows.shape[1]] = rows
    return out


def quadratic_forms(forms: Array, rows: Array) -> Array:
    """Return sum over pairs of forms[i, pair] * a_j a_k, for each column a of the rows."""
    whole = padded(rows)
    out = np.empty((len(forms), whole.shape[1]))
    _quadratic_forms(np.ascontiguousarray(forms), whole, pair_scratch(len(rows), TILE), out)
    return out[:, : rows.shape[1]]


def monomial_sums(weights: Array, rows: Array) -> Array:
    """Return the sum over columns of weights[i] * a_j a_k, as (i, pair)."""
    out = np.zeros((len(weights), pair_count(len(rows))))
    _monomial_sums(padded(weights), padded(rows), pair_scratch(len(rows)), out)
    return out


def dot_products(tests: Array, left: Array, right: Array) -> Array:
    """Return tests @ (pair products of left and right).T."""
    out = np.zeros((len(tests), pair_count(len(left))))
    _test(padded(tests), padded(left), padded(right), pair_scratch(len(left)), out)
    return out
