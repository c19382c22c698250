"""Stencils on flat rows. A tap adds weight * row[point + offset], and a stencil is a run of taps."""

from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.simd import TILE, load, splat, store
from mpido.kernels.thin import pitch

GROUP = 4 * TILE  # points summed together, enough that no sum waits for the one before


class Taps(NamedTuple):
    """A list of stencils. In each, the taps of uniform weight come first, in pairs."""

    starts: Array  # (stencil + 1,) the first tap of each
    varying: Array  # (stencil,) the first tap whose weight varies from point to point
    offsets: Array  # (tap,)
    weights: Array  # (tap,) those that are uniform
    tables: Array  # (tap,) for the others, where their weights start in `coefficients`
    coefficients: Array


@inlined
def _put(out: Array, at: int, value: object, add: bool) -> None:
    store(out, at, load(out, at) + value if add else value)


@inlined
def run_stencil(
    taps: Taps,
    stencil: int,
    values: Array,
    source: int,
    point: int,
    count: int,
    out: Array,
    at: int,
    add: bool,
) -> None:
    """Write or add to `out` a stencil's values at `count` points, whose own values start at `source`.

    Taps are taken a few at a time, so that their weights stay in registers along the run.
    """
    tap, varying, end = taps.starts[stencil], taps.varying[stencil], taps.starts[stencil + 1]
    while tap < varying:
        a, b = source + taps.offsets[tap], source + taps.offsets[tap + 1]
        wa, wb = splat(taps.weights[tap]), splat(taps.weights[tap + 1])
        if tap + 2 < varying:
            c, d = source + taps.offsets[tap + 2], source + taps.offsets[tap + 3]
            wc, wd = splat(taps.weights[tap + 2]), splat(taps.weights[tap + 3])
            for k in range(0, count, TILE):
                total = wa * load(values, a + k) + wb * load(values, b + k)
                _put(out, at + k, total + wc * load(values, c + k) + wd * load(values, d + k), add)
            tap += 4
        else:
            for k in range(0, count, TILE):
                _put(out, at + k, wa * load(values, a + k) + wb * load(values, b + k), add)
            tap += 2
        add = True
    table = taps.coefficients
    while tap < end:
        a, ta = source + taps.offsets[tap], point + taps.tables[tap]
        if tap + 2 < end:
            b, tb = source + taps.offsets[tap + 1], point + taps.tables[tap + 1]
            c, tc = source + taps.offsets[tap + 2], point + taps.tables[tap + 2]
            for k in range(0, count, TILE):
                total = load(table, ta + k) * load(values, a + k) + load(table, tb + k) * load(values, b + k)
                _put(out, at + k, total + load(table, tc + k) * load(values, c + k), add)
            tap += 3
        else:
            for k in range(0, count, TILE):
                _put(out, at + k, load(table, ta + k) * load(values, a + k), add)
            tap += 1
        add = True
    if not add:
        for k in range(0, count, TILE):
            store(out, at + k, splat(0.0))


@inlined
def _load_group(values: Array, at: int) -> tuple:
    return load(values, at), load(values, at + TILE), load(values, at + 2 * TILE), load(values, at + 3 * TILE)


@inlined
def _add_products(sums: tuple, a: tuple, b: tuple) -> tuple:
    return sums[0] + a[0] * b[0], sums[1] + a[1] * b[1], sums[2] + a[2] * b[2], sums[3] + a[3] * b[3]


@inlined
def taps_of(taps: Taps, stencil: int) -> tuple:
    """Return the start and the end of a stencil's uniform taps, and of its varying ones."""
    start, varying = taps.starts[stencil], taps.varying[stencil]
    filler = varying > start and taps.weights[varying - 1] == 0  # one that only completes a pair
    return start, varying - filler, varying, taps.starts[stencil + 1]


@inlined
def add_stencil(taps: Taps, which: tuple, values: Array, source: int, point: int, sums: tuple) -> tuple:
    """Return a group of sums, plus a stencil's values at points whose own values start at `source`."""
    for tap in range(which[0], which[1]):
        at, weight = source + taps.offsets[np.uint64(tap)], splat(taps.weights[np.uint64(tap)])
        sums = _add_products(sums, (weight, weight, weight, weight), _load_group(values, at))
    for tap in range(which[2], which[3]):
        at, table = source + taps.offsets[np.uint64(tap)], point + taps.tables[np.uint64(tap)]
        sums = _add_products(sums, _load_group(taps.coefficients, table), _load_group(values, at))
    return sums


@kernel
def copy_points(fields: Array, targets: Array, sources: Array) -> None:
    for field in fields:
        for k in range(len(targets)):
            field[np.uint64(targets[k])] = field[np.uint64(sources[k])]


@kernel
def apply_stencil(taps: Taps, stencil: int, rows: Array, first: int, count: int, out: Array) -> None:
    """Write each row's values at `count` points, a whole number of tiles, from point `first` on."""
    for i in range(len(rows)):
        run_stencil(taps, stencil, rows, i * pitch(rows) + first, first, count, out, i * pitch(out), False)
