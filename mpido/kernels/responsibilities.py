"""One sweep of expectation-maximisation, as two thin products around a soft maximum."""

import math
from typing import NamedTuple

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.pairs import PAIR_BLOCK, monomials_tile
from mpido.kernels.simd import TILE
from mpido.kernels.thin import add_dots, multiply_tile

MAX_COMPONENTS = 200  # a block's product of sums must not overflow
UNFELT = -40.0  # the logarithm of a share that is lost in rounding


@inlined
def _exp(x: float) -> float:
    """exp of x <= 0 to about 1e-9 of exp(0), in a form that vectorises."""
    y = max(x, UNFELT) / 64
    y = 1 + y * (
        1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y * (1 / 720 + y * (1 / 5040))))))
    )
    for _ in range(6):
        y *= y
    return y


class SweepScratch(NamedTuple):
    pairs: Array  # (pair, column of a block)
    shares: Array  # (component + 2, column of a block)
    present: Array  # (component,) the numbers of those with a share of a block
    sums: Array  # (component, pair) theirs, of the block


@inlined
def _soft_maximum(room: SweepScratch, count: int, likeliest: Array) -> int:
    """Turn a block's logarithms into shares, of the components that have any, and return how many do.

    The last two rows are left with each column's greatest logarithm, and with the sum of the rest over it.
    """
    shares, components, present = room.shares, len(room.present), 0
    top, norm = shares[components], shares[components + 1]
    for c in range(count):
        top[c], norm[c], likeliest[c] = shares[0, c], 0.0, 0
    for k in range(1, components):
        for c in range(count):
            likeliest[c] = k if shares[k, c] > top[c] else likeliest[c]
            top[c] = max(top[c], shares[k, c])
    for k in range(components):
        felt = 0
        for c in range(count):
            felt += shares[k, c] - top[c] > UNFELT
        if felt:
            logarithms, own = shares[k], shares[present]
            for c in range(count):
                own[c] = logarithms[c] - top[c]
            for c in range(count):
                own[c] = _exp(own[c])
                norm[c] += own[c]
            room.present[present] = k
            present += 1
    return present


@kernel
def em_sweep(forms: Array, rows: Array, room: SweepScratch, likeliest: Array, sums: Array) -> float:
    """Add each component's share of each sample's monomials to `sums`, and return the log-likelihood.

    forms[component, pair] give the log of weight times density. The rows are 1 and then the coordinates, or
    all 0 in columns of padding. It is quickest with the samples sorted by their `likeliest` component.
    """
    pairs, shares, total = room.pairs, room.shares, 0.0
    top, norm = shares[len(forms)], shares[len(forms) + 1]
    for start in range(0, rows.shape[1], PAIR_BLOCK):
        count, real = min(PAIR_BLOCK, rows.shape[1] - start), rows[0, start:]
        for c in range(0, count, TILE):
            monomials_tile(rows, start + c, pairs, c)
            multiply_tile(forms, pairs, c, shares, c)
        present, product = _soft_maximum(room, count, likeliest[start:]), 1.0
        for c in range(count):
            total += top[c]
            product *= 1 + real[c] * (norm[c] - 1)
        total += math.log(product)
        for c in range(count):
            norm[c] = 1 / norm[c]
        for k in range(present):
            for c in range(count):
                shares[k, c] *= norm[c]
            for pair in range(sums.shape[1]):
                room.sums[k, pair] = sums[room.present[k], pair]
        add_dots(shares, 0, pairs, 0, count, room.sums[:present])
        for k in range(present):
            for pair in range(sums.shape[1]):
                sums[room.present[k], pair] = room.sums[k, pair]
    return total
