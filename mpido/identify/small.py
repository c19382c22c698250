"""Compiled algebra for matrices so small that a call to BLAS would cost more than the arithmetic."""

import numba
import numpy as np

from mpido.arrays import Array

compiled = numba.njit(cache=True, error_model="numpy", fastmath={"contract"})
# Without reference counting, which would cost as much as a small product. These cannot allocate.
compiled_in_place = numba.njit(cache=True, error_model="numpy", fastmath={"contract"}, _nrt=False)

SETTLED = 1e-14


@compiled_in_place
def multiply(a: Array, b: Array, out: Array) -> None:
    """Set out = a b, two rows by two columns at a time so that four sums advance together."""
    rows, columns = out.shape
    for i in range(0, rows, 2):
        i1 = min(i + 1, rows - 1)
        for j in range(0, columns, 2):
            j1 = min(j + 1, columns - 1)
            s00 = s01 = s10 = s11 = 0.0
            for k in range(b.shape[0]):
                s00 += a[i, k] * b[k, j]
                s01 += a[i, k] * b[k, j1]
                s10 += a[i1, k] * b[k, j]
                s11 += a[i1, k] * b[k, j1]
            out[i, j], out[i, j1], out[i1, j], out[i1, j1] = s00, s01, s10, s11


@compiled_in_place
def combine(a: Array, weight: float, b: Array, out: Array) -> None:
    """Set out = a + weight b."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = a[i, j] + weight * b[i, j]


@compiled_in_place
def advance(old: Array, new: Array, out: Array) -> bool:
    """Set out to the symmetric part of `new`, and say whether that equals `old` to rounding."""
    settled = True
    for i in range(len(new)):
        for j in range(i + 1):
            value = 0.5 * (new[i, j] + new[j, i])
            settled &= (value - old[i, j]) ** 2 <= SETTLED**2 * new[i, i] * new[j, j]
            out[i, j] = out[j, i] = value
    return settled


@compiled_in_place
def whiten(matrix: Array, out: Array) -> float:
    """Set out to the inverse of the Cholesky factor, which overwrites `matrix`; return log det(matrix) / 2.

    The result is not finite if the matrix is not positive definite.
    """
    half_log_det = 0.0
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = rest * out[j, j] if j < i else np.sqrt(rest)
        half_log_det += np.log(matrix[i, i])
        out[i, i] = 1.0 / matrix[i, i]
        for j in range(i):
            rest = 0.0
            for k in range(j, i):
                rest -= matrix[i, k] * out[k, j]
            out[i, j], out[j, i] = rest * out[i, i], 0.0
    return half_log_det
