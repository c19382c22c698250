"""One sweep of expectation-maximisation, as two thin products around a soft maximum."""

import math

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.pairs import PAIR_BLOCK, monomials_tile
from mpido.kernels.simd import TILE
from mpido.kernels.thin import add_dots, multiply_tile

MAX_COMPONENTS = 200  # a block's product of sums must not overflow


@inlined
def _exp(x: float) -> float:
    """exp of x <= 0 to about 1e-9 of exp(0), in a form that vectorises."""
    y = max(x, -40.0) / 64
    y = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y * (1 / 720 + y / 5040))))))
    for _ in range(6):
        y *= y
    return y


@kernel
def em_sweep(forms: Array, rows: Array, pairs: Array, shares: Array, sums: Array) -> float:
    """Add each component's share of each sample's monomials to `sums`, and return the log-likelihood.

    forms[component, pair] give the log of weight times density. The rows are 1 and then the coordinates, or
    all 0 in columns of padding. `shares` has room for a block for each component, and for two more rows.
    """
    components, total = len(forms), 0.0
    top, norm = shares[components], shares[components + 1]
    for start in range(0, rows.shape[1], PAIR_BLOCK):
        count, real = min(PAIR_BLOCK, rows.shape[1] - start), rows[0, start:]
        for c in range(0, count, TILE):
            monomials_tile(rows, start + c, pairs, c)
            multiply_tile(forms, pairs, c, shares, c)
        for c in range(count):
            top[c], norm[c] = shares[0, c], 0.0
        for k in range(1, components):
            for c in range(count):
                top[c] = max(top[c], shares[k, c])
        for k in range(components):
            for c in range(count):
                shares[k, c] = _exp(shares[k, c] - top[c])
                norm[c] += shares[k, c]
        product = 1.0
        for c in range(count):
            total += top[c]
            product *= 1 + real[c] * (norm[c] - 1)
        total += math.log(product)
        for c in range(count):
            norm[c] = 1 / norm[c]
        for k in range(components):
            for c in range(count):
                shares[k, c] *= norm[c]
        add_dots(shares, 0, pairs, 0, count, sums)
    return total
