"""One sweep of expectation-maximisation, as two thin products around a soft maximum."""

import math
from typing import NamedTuple

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.pairs import PAIR_BLOCK, monomials_tile
from mpido.kernels.simd import TILE, larger, load, splat, store
from mpido.kernels.thin import add_dots, multiply_tile, pitch

MAX_COMPONENTS = 200  # a block's product of sums must not overflow
UNFELT = -40.0  # the logarithm of a share that is lost in rounding
FAR = -100.0  # and of one that a few more sweeps will not lift out of it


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


@kernel
def density_forms(weights: Array, means: Array, covariances: Array, room: Array, forms: Array) -> None:
    """Write log(weight * density) of each component as a quadratic form in (1, x). `room` is as a covariance.

    LAPACK takes several times as long over matrices this small.
    """
    size = len(room)
    for k in range(len(forms)):
        constant = math.log(weights[k]) - size * math.log(2 * math.pi) / 2
        for i in range(size):
            for j in range(size):
                room[i, j] = covariances[k, i, j]
        for i in range(size):  # Gauss and Jordan's inverse, in place
            constant -= math.log(room[i, i]) / 2
            reciprocal, room[i, i] = 1 / room[i, i], 1.0
            for j in range(size):
                room[i, j] *= reciprocal
            for other in range(size):
                if other != i:
                    share, room[other, i] = room[other, i], 0.0
                    for j in range(size):
                        room[other, j] -= share * room[i, j]
        pair = 1 + size
        for i in range(size):
            slope = 0.0
            for j in range(size):
                slope += room[i, j] * means[k, j]
            forms[k, 1 + i], constant = slope, constant - slope * means[k, i] / 2
            for j in range(i, size):
                forms[k, pair] = -room[i, j] / (2 if i == j else 1)
                pair += 1
        forms[k, 0] = constant


class SweepScratch(NamedTuple):
    pairs: Array  # (pair, column of a block)
    shares: Array  # (component + 2, column of a block)
    present: Array  # (component,) the numbers of those that a block works with
    rows: Array  # (component, pair) their forms, and then their sums


@inlined
def _soft_maximum(room: SweepScratch, tried: int, count: int, likeliest: Array, is_far: Array) -> int:
    """Turn a block's logarithms into shares, of the components that have any, and return how many do.

    The last two rows are left with each column's greatest logarithm, and with the sum of the rest over it.
    """
    shares, components, present = room.shares, len(room.present), 0
    top, norm = shares[components], shares[components + 1]
    for c in range(0, count, TILE):
        greatest = load(shares, c)
        for k in range(1, tried):
            greatest = larger(greatest, load(shares, k * pitch(shares) + c))
        store(top, c, greatest)
        store(norm, c, splat(0.0))
    for k in range(tried):
        felt = near = 0
        for c in range(count):
            felt += shares[k, c] - top[c] > UNFELT
            near += shares[k, c] - top[c] > FAR
        is_far[room.present[k]] = not near
        if felt:
            logarithms, own, number = shares[k], shares[present], room.present[k]
            for c in range(0, count, TILE):
                store(own, c, load(logarithms, c) - load(top, c))
            for c in range(count):
                likeliest[c] += (number - likeliest[c]) * (own[c] == 0)
            for c in range(count):
                own[c] = _exp(own[c])
                norm[c] += own[c]
            room.present[present] = number
            present += 1
    return present


@inlined
def _gather(table: Array, count: int, room: SweepScratch) -> None:
    for k in range(count):
        source, target = table[room.present[k]], room.rows[k]
        for pair in range(len(source)):
            target[pair] = source[pair]


@kernel
def em_sweep(
    forms: Array, rows: Array, room: SweepScratch, likeliest: Array, is_far: Array, sums: Array
) -> float:
    """Add each component's share of each sample's monomials to `sums`, and return the log-likelihood.

    forms[component, pair] give the log of weight times density. The rows are 1 and then the coordinates, or
    all 0 in columns of padding. It is quickest with the samples sorted by their `likeliest` component.
    It passes over what is_far[block, component] marks, and marks more.
    """
    pairs, shares, total = room.pairs, room.shares, 0.0
    top, norm = shares[len(forms)], shares[len(forms) + 1]
    for block in range(len(is_far)):
        start, tried = block * PAIR_BLOCK, 0
        count, real = min(PAIR_BLOCK, rows.shape[1] - start), rows[0, start:]
        for k in range(len(forms)):
            room.present[tried] = k
            tried += not is_far[block, k]
        _gather(forms, tried, room)
        for c in range(0, count, TILE):
            monomials_tile(rows, start + c, pairs, c)
            multiply_tile(room.rows[:tried], pairs, c, shares, c)
        present, product = _soft_maximum(room, tried, count, likeliest[start:], is_far[block]), 1.0
        for c in range(count):
            total += top[c]
            product *= 1 + real[c] * (norm[c] - 1)
        total += math.log(product)
        for c in range(count):
            norm[c] = 1 / norm[c]
        for k in range(present):
            for c in range(count):
                shares[k, c] *= norm[c]
        _gather(sums, present, room)
        add_dots(shares, 0, pairs, 0, count, room.rows[:present])
        for k in range(present):
            source, target = room.rows[k], sums[room.present[k]]
            for pair in range(len(source)):
                target[pair] = source[pair]
    return total
