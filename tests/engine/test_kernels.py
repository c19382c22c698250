"""The hand-vectorised kernels against plain NumPy, at awkward sizes."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mpido.kernels.pairs import dot_products, monomial_sums, pair_count, pair_indices, quadratic_forms
from mpido.kernels.thin import multiply, weighted_dots

rows, columns = st.integers(1, 18), st.integers(1, 700)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


@given(rows, rows, columns)
def test_thin_products(m, k, n):
    left, right, weights = normal(m, k), normal(k, n), normal(n)
    assert_allclose(multiply(left, right), left @ right, atol=1e-11)
    assert_allclose(weighted_dots(normal(m, n), weights, right), normal(m, n) * weights @ right.T, atol=1e-10)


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
