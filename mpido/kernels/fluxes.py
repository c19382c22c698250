"""The linear and bilinear terms of a mean and its modes, in one pass over memory."""

from typing import Any, NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.pairs import PAIR_BLOCK, products_tile
from mpido.kernels.palette import Palette, pick
from mpido.kernels.simd import LANES, TILE, load, prefetch, splat, store
from mpido.kernels.taps import GROUP, Taps, add_stencil, apply_stencil, taps_of
from mpido.kernels.thin import add_dots, multiply_tile, pitch

CHUNK = 2048  # points of a field that are updated at once, at least
RUN = 256  # points whose factors are formed at once
BUSY_ROWS = 7  # with more, a flux takes long enough to fetch one of the arrays that the update needs
ANY, PLAIN, CONJUGATE = range(3)  # the last two are a b and (a - b)(a + b), with two uniform taps in each


class Program(NamedTuple):
    """rate of field f = inverse mass * (linear[f] of the state + divergence[f] of the fluxes)."""

    factors: Taps  # the left and the right factor of each flux in turn
    squares: Array  # (flux,) whether its factors are the same
    forms: Array  # (flux,) ANY, PLAIN or CONJUGATE
    linear: Taps
    divergence: Taps  # offsets point into the windows of fluxes
    adjoints: Taps  # for each flux, the transpose of its divergence
    inverse_mass: Palette
    size: int  # of a field
    first: int  # the points to update, a whole number of groups
    points: int
    reach: int  # how far a divergence looks behind
    window: int  # points kept of each flux, which stay in cache until they are differenced
    overlap: int  # those that the next window has too
    places: Array  # (group,) of its weights in `linear` and `divergence`, perhaps shared; negative on land
    needed: Array  # (tile,) from `reach` before the first point: whether any water feels its fluxes


def form_of(factors: Taps, flux: int) -> int:
    first, second, end = factors.starts[2 * flux : 2 * flux + 3]
    left, right = np.s_[first:second], np.s_[second:end]
    if list(factors.varying[2 * flux : 2 * flux + 2]) != [second, end] or second - first != end - second:
        return ANY
    if second - first == 4 and np.array_equal(factors.offsets[left], factors.offsets[right]):
        is_conjugate = np.array_equal(factors.weights[left] * [1, 1, -1, -1], factors.weights[right])
        return CONJUGATE if is_conjugate else ANY
    return PLAIN if second - first == 2 else ANY


class FluxScratch(NamedTuple):
    left: Array  # (row, RUN)
    right: Array
    tests: Array
    fluxes: Array  # (row, LANES + flux * window)


@inlined
def _factors(program: Program, flux: int, rows: Array, first: int, count: int, room: FluxScratch) -> None:
    apply_stencil(program.factors, 2 * flux, rows, first, count, room.left)
    if not program.squares[flux]:
        apply_stencil(program.factors, 2 * flux + 1, rows, first, count, room.right)


@inlined
def _two_taps(taps: Taps, tap: int) -> tuple:
    return splat(taps.weights[tap]), taps.offsets[tap], splat(taps.weights[tap + 1]), taps.offsets[tap + 1]


@inlined
def _weighed(two: tuple, rows: Array, point: int) -> Any:
    return two[0] * load(rows, point + two[1]) + two[2] * load(rows, point + two[3])


@inlined
def _uniform_taps(taps: Taps, flux: int, conjugate: bool) -> tuple:
    """Return the taps of a and b."""
    tap = taps.starts[2 * flux + conjugate]
    return _two_taps(taps, tap), _two_taps(taps, tap + 2)


@inlined
def _both_factors(uniform: tuple, rows: Array, point: int, conjugate: bool) -> tuple:
    a, b = _weighed(uniform[0], rows, point), _weighed(uniform[1], rows, point)
    return (a - b, a + b) if conjugate else (a, b)


@inlined
def _gaussian_fluxes(
    taps: Taps, flux: int, rows: Array, span: tuple, room: FluxScratch, at: int, conjugate: bool
) -> None:
    """As `_expanded_fluxes`, with no third moments, and for uniform taps."""
    uniform, out = _uniform_taps(taps, flux, conjugate), room.fluxes
    for done in range(0, span[1], RUN):
        first, count, mean = span[0] + done, min(RUN, span[1] - done), at + done
        for k in range(0, count, TILE):
            left, right = _both_factors(uniform, rows, first + k, conjugate)
            store(room.left, k, left)
            store(room.right, k, right)
            store(out, mean + k, left * right)
        for i in range(1, len(rows)):
            for k in range(0, count, TILE):
                a, b = _both_factors(uniform, rows, i * pitch(rows) + first + k, conjugate)
                store(out, i * pitch(out) + mean + k, load(room.left, k) * b + a * load(room.right, k))
                store(out, mean + k, load(out, mean + k) + a * b)


@inlined
def _expanded_fluxes(
    factors: tuple, column: int, moments: Array, skewed: bool, pairs: Array, out: Array, at: int, soon: tuple
) -> None:
    """Write a tile of each row's flux. The coefficients are white, so only pairs of modes need moments."""
    left, right, square = factors
    rows = len(left)
    if skewed:
        products_tile(left[1:], right[1:], column, pairs, 0, square)
        multiply_tile(moments[1:, rows:], pairs, 0, out[1:], at, soon)
    mean_left, mean_right = load(left, column), load(right, column)
    total = mean_left * mean_right
    for i in range(1, rows):
        a, b, own = (
            load(left, i * pitch(left) + column),
            load(right, i * pitch(right) + column),
            i * pitch(out),
        )
        of_pairs = load(out, own + at) if skewed else splat(0.0)
        store(out, own + at, of_pairs + mean_left * b + a * mean_right)
        total += a * b
    store(out, at, total)


@inlined
def _fill_window(
    program: Program,
    flux: int,
    rows: Array,
    first: int,
    span: tuple,
    moments: Array,
    room: FluxScratch,
    pairs: Array,
    need: tuple,
) -> None:
    """`need` is an array that the update will need, and how far ahead of these points."""
    left, right, fluxes = room.left, room.left if program.squares[flux] else room.right, room.fluxes
    start, factors = LANES + flux * program.window, program.factors
    points = first + span[0], span[1] - span[0]
    if not moments.size and program.forms[flux] == PLAIN:
        _gaussian_fluxes(factors, flux, rows, points, room, start + span[0], False)
        return
    if not moments.size and program.forms[flux] == CONJUGATE:
        _gaussian_fluxes(factors, flux, rows, points, room, start + span[0], True)
        return
    for done in range(span[0], span[1], RUN):
        count, at = min(RUN, span[1] - done), start + done
        _factors(program, flux, rows, first + done, count, room)
        for c in range(0, count, TILE):
            soon = need[0], first + done + c + need[1], program.size, rows.size // program.size
            skewed = (
                moments.size > 0
                and program.needed[(first + program.reach - program.first + done + c) // TILE]
            )
            _expanded_fluxes(
                (left, right, program.squares[flux]), c, moments, skewed, pairs, fluxes, at + c, soon
            )


@inlined
def _update(
    program: Program,
    start: Array,
    rows: Array,
    step: float,
    fluxes: Array,
    span: tuple,
    out: Array,
    fetched: int,
) -> None:
    """Update `count` points from `first` on, whose fluxes the windows hold.

    It fetches the next window's part of the rows, the start and the output, but for the first few of those
    three, which the fluxes have `fetched`.
    """
    first, count = span
    size, zero = program.size, splat(0.0)
    nothing = zero, zero, zero, zero
    for field in range(len(program.inverse_mass.starts)):
        linear, divergence = taps_of(program.linear, field), taps_of(program.divergence, field)
        for i in range(len(rows)):
            own = i * pitch(fluxes) + LANES + program.reach - first
            for point in range(first, first + count, GROUP):
                rates, place = nothing, program.places[np.uint64(point - program.first) // np.uint64(GROUP)]
                if place >= 0:
                    rates = add_stencil(program.linear, linear, rows, i * pitch(rows) + point, place, rates)
                    rates = add_stencil(program.divergence, divergence, fluxes, own + point, place, rates)
                for k in range(len(rates)):
                    at = field * size + point + k * TILE
                    if fetched < 1:
                        prefetch(rows, i * pitch(rows) + at + count + 2 * program.reach)
                    if fetched < 2:
                        prefetch(start, i * pitch(start) + at + count)
                    if fetched < 3:
                        prefetch(out, i * pitch(out) + at + count)
                    inverse_mass = pick(program.inverse_mass, field, point + k * TILE - program.first)
                    change = splat(step) * inverse_mass * rates[k]
                    store(out, i * pitch(out) + at, load(start, i * pitch(start) + at) + change)


@kernel
def euler_step(
    program: Program,
    start: Array,
    rows: Array,
    moments: Array,
    step: float,
    room: FluxScratch,
    pairs: Array,
    out: Array,
) -> None:
    """out = start + step * rate(rows), for an expansion's `moments` as in a `Batch`."""
    overlap, advance, fluxes = program.overlap, program.window - program.overlap, room.fluxes
    needs = (rows, advance + program.reach), (start, -program.reach), (out, -program.reach)
    fetched = len(program.squares) if moments.size and len(rows) > BUSY_ROWS else 0
    for done in range(0, program.points, advance):
        count, first = min(advance, program.points - done), program.first + done
        known = overlap if done else 0  # from the window before
        for flux in range(len(program.squares)):
            for i in range(len(rows)):
                at = i * pitch(fluxes) + LANES + flux * program.window
                for c in range(at, at + known, TILE):
                    store(fluxes, c, load(fluxes, c + advance))
            span, need = (known, overlap + count), needs[flux % len(needs)]
            _fill_window(program, flux, rows, first - program.reach, span, moments, room, pairs, need)
        _update(program, start, rows, step, room.fluxes, (first, count), out, fetched)


@kernel
def add_tested_fluxes(
    program: Program, rows: Array, tests: Array, room: FluxScratch, pairs: Array, out: Array
) -> None:
    """out[test, pair] += the dot product of each test with the divergence of each pair's fluxes."""
    first, total = program.first - program.reach, program.points + program.overlap
    for done in range(0, total, RUN):
        start, end = done, min(done + RUN, total)
        while start < end and not program.needed[start // TILE]:
            start += TILE
        while start < end and not program.needed[end // TILE - 1]:
            end -= TILE
        count = end - start
        for flux in range(len(program.squares)):
            right = room.left if program.squares[flux] else room.right
            _factors(program, flux, rows, first + start, count, room)
            apply_stencil(program.adjoints, flux, tests, first + start, count, room.tests)
            for block in range(0, count, PAIR_BLOCK):
                width = min(PAIR_BLOCK, count - block)
                for c in range(0, width, TILE):
                    products_tile(room.left, right, block + c, pairs, c, program.squares[flux])
                add_dots(room.tests, block, pairs, 0, width, out)
