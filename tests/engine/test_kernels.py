"""The hand-vectorised kernels against plain NumPy, at awkward sizes."""

import numba
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mpido.discretisation.panels import in_panels, multiply_panels
from mpido.discretisation.transform import Rectangle, TransformSolver
from mpido.kernels.compiling import OPTIONS, Frequent
from mpido.kernels.pairs import dot_products, monomial_sums, pair_count, pair_indices, quadratic_forms
from mpido.kernels.speeds import fastest
from mpido.kernels.thin import multiply, weighted_dots, weighted_squares

rows, columns = st.integers(1, 18), st.integers(1, 700)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


@given(rows, rows, columns)
def test_thin_products(m, k, n):
    left, right, weights = normal(m, k), normal(k, n), normal(n)
    assert_allclose(multiply(left, right), left @ right, atol=1e-11)
    assert_allclose(multiply(left, right[: k // 2 + 1], more=right[k // 2 + 1 :]), left @ right, atol=1e-11)
    assert_allclose(weighted_squares(right, weights), right**2 @ weights, atol=1e-10)
    assert_allclose(weighted_dots(normal(m, n), weights, right), normal(m, n) * weights @ right.T, atol=1e-10)


@given(st.integers(0, 20), st.integers(0, 20), st.integers(1, 40))
def test_a_product_in_panels_writes_its_own_rows_alone(m, k, n):
    out, block = np.ones((m + 1, n)), np.triu(np.tril(normal(k, n), 20), -3)  # zeros are left out
    multiply_panels(normal(m, k), *in_panels(block), out[:m])
    assert_allclose(out, np.vstack([normal(m, k) @ block, np.ones(n)]), atol=1e-12)


@given(rows, columns)
def test_a_product_may_overwrite_its_operand(m, n):
    right = normal(m, n)
    multiply(normal(m, m), right, out=right)
    assert_allclose(right, normal(m, m) @ normal(m, n), atol=1e-11)


@given(rows, rows, columns)
def test_sums_over_pairs(m, k, n):
    a, b, tests, forms = normal(m, n), normal(m + 1, n)[1:], normal(k, n), normal(k, pair_count(m))
    i, j = pair_indices(m)
    assert_allclose(quadratic_forms(forms, a), forms @ (a[i] * a[j]), atol=1e-10)
    assert_allclose(monomial_sums(tests, a), tests @ (a[i] * a[j]).T, atol=1e-10)
    products = (a[i] * b[j] + a[j] * b[i]) * np.where(i == j, 0.5, 1)[:, None]
    assert_allclose(dot_products(tests, a, b), tests @ products.T, atol=1e-10)


@given(
    st.integers(3, 45),
    st.integers(3, 140)
    | st.integers(1, 70).map(lambda quarter: 4 * quarter)
    | st.integers(1, 40).map(lambda eighth: 8 * eighth),
    st.lists(st.booleans(), min_size=4, max_size=4),
    st.tuples(st.booleans(), st.booleans()),
)
@example(21, 264, [False] * 4, (False, False))  # three folds, over several tiles
@example(21, 264, [False] * 4, (False, True))
@example(21, 132, [False] * 4, (False, False))  # two
@example(21, 132, [False] * 4, (False, True))
def test_the_transform_solves_poissons_equation_however_its_lines_fold(nx, ny, ends, periodic):
    open_ends = tuple((False, False) if periodic[k] else tuple(ends[2 * k : 2 * k + 2]) for k in (0, 1))
    exact, right = normal(nx, ny), np.zeros((nx, ny))
    for axis in (0, 1):
        width = [(1, 1) if k == axis else (0, 0) for k in (0, 1)]
        padded = np.pad(exact, width, "wrap" if periodic[axis] else "edge")
        np.moveaxis(padded, axis, 0)[[0, -1]] *= np.logical_not(open_ends[axis])[:, None]
        right -= np.diff(padded, 2, axis)
    framed = np.pad(right, 40)[None]
    found, none = framed[:, 40:-40, 40:-40], np.zeros(0, int)
    TransformSolver(Rectangle((nx, ny), open_ends, periodic), (none, none, none)).solve(found, found)
    error = found[0] - exact
    assert_allclose(error, 0 if np.any(open_ends) else error[0, 0], atol=1e-8)
    assert np.count_nonzero(framed) == np.count_nonzero(found)


@given(st.integers(1, 6), st.integers(1, 5), st.integers(1, 30), st.sampled_from([0.0, 1.0, 2.0]))
def test_the_greatest_speed_is_of_the_block_alone_and_shows_a_blow_up(rows, lines, count, reach):
    flows = normal(rows, 2, lines + 2, count + 3)
    inside, stride = flows[:, :, 1:-1, 2:-1], count + 3
    sizes = np.abs(inside[:1]) + reach * np.linalg.norm(inside[1:], axis=0) if reach else np.abs(inside)
    arguments = flows.reshape(rows, -1), (stride + 2, flows[0, 0].size, lines, stride, count), reach
    flows[..., -1] = flows[:, :, 0] = np.inf
    assert fastest(*arguments, np.empty((2, count))) == pytest.approx(sizes.sum(axis=1).max())
    inside[-1, 1, 0, 0] = -np.nan
    assert np.isnan(fastest(*arguments, np.empty((2, count))))


def test_kernels_add_in_the_order_written():
    """Otherwise a kernel just compiled and one loaded from the cache can round differently."""

    def total(values):
        found = 0.0
        for i in range(len(values)):
            found += values[i]
        return found

    values = normal(1000)
    assert numba.njit(**OPTIONS)(total)(values) == total(values)


def test_a_frequent_kernel_refuses_rows_that_it_would_misread():
    @numba.njit
    def double(rows):
        rows *= 2

    frequent, rows = Frequent(double), np.ones((4, 3))
    frequent(rows)
    for unfit in (rows[::2], rows.T, rows.astype("f4")):
        with pytest.raises(TypeError, match="contiguous doubles"):
            frequent(unfit)
    assert (rows == 2).all()
