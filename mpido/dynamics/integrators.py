"""Ordinary differential equations for many members at once, each with time steps of its own.

Members start with the explicit method of Dormand and Prince (1980). Those that prove stiff go on with the
Rosenbrock method RODAS3 of Sandu and others (1997). SciPy's solvers would hold all to the worst one's steps.

Arrays of states are (entry, copy, member). A member's copies share its steps, so that their differences are
smooth enough to serve as derivatives.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array

Rate = Callable[[Array, Array], Array]  # of states, and a time for each member

TOLERANCE = 5e-5  # of an entry's size, in one step
FLOOR = 1e-3  # of an entry's scale, or of its member's largest entry if that is less: the least size
BLOWN_UP = 1e100
MAX_ATTEMPTS = 100_000
STRAGGLERS, PATIENCE = 0.002, 10  # so small a share is given up, after so many times the others' attempts
STIFF_SIGNS, FEW_STEPS = 4, 20
ROUGH, ROUGH_STEPS = 20, 200  # after so many refusals, a span may be crossed in so many steps
EXCUSED = 0.1  # the excess that such a step counts for, so that the next is a little longer
LARGEST_JACOBIANS = 2e8  # numbers, for all members together

NODES = (0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1)
STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)


class Equations(NamedTuple):
    """What to integrate."""

    rate_of: Callable[[Array], Rate]  # for the members with these numbers
    scales: Array  # (entry,) typical sizes
    longest_step: float = math.inf
    one_clock: bool = False  # the rate takes only one time, so all members step together
    most_attempts: int = MAX_ATTEMPTS
    floor: float = FLOOR


class Attempt(NamedTuple):
    states: Array
    rates: Array  # at the new states
    error: Array
    order: int  # of that error
    looks_stiff: Array | bool = False


def integrate(equations: Equations, states: Array, start: float, end: float) -> Array:
    """Return the states at `end`, with NaN for the members that blow up."""
    states, clocks = states.copy(), np.full(states.shape[-1], start)
    with np.errstate(all="ignore"):
        for method in (_dormand_prince, _rodas):
            members = np.flatnonzero((clocks < end) & np.isfinite(states).all(axis=(0, 1)))
            _march(method, equations, states, clocks, members, end)
    return states


def _march(
    method: Callable[..., Attempt],
    equations: Equations,
    out: Array,
    clocks: Array,
    members: Array,
    end: float,
) -> None:
    """Carry some members on in place, until each has arrived, blown up or proved stiff."""
    if not len(members):
        return
    rate, states, time = equations.rate_of(members), out[..., members], clocks[members]
    rates, step = rate(states, time), end - time
    signs, refusals = np.zeros((2, len(members)), int)
    is_rough = np.zeros(len(members), bool)
    may_hand_over = len(states) * states.size <= LARGEST_JACOBIANS
    few, most_attempts = STRAGGLERS * len(clocks), equations.most_attempts
    shortest, rough_step = max(1e-12 * step.max(), 4 * np.spacing(abs(end))), step.max() / ROUGH_STEPS
    for attempts in range(1, equations.most_attempts + 1):
        left = end - time
        step = left / np.maximum(np.ceil(left / np.minimum(step, equations.longest_step) - 1e-9), 1)
        tried = method(rate, states, rates, time, step)
        own_excess = _excess(states, tried, equations.scales, equations.floor)
        # No step is short enough for a jump in the rate. One jump is crossed by the shortest step, and a
        # state that keeps meeting them, as a thermostat's does, by small moves.
        is_rough |= (refusals >= ROUGH) & (4 * refusals >= attempts)
        is_excused = (step <= shortest) & np.isfinite(own_excess)
        if is_rough.any():
            is_excused |= is_rough & (step <= rough_step) & _moves_little(states, tried, equations.scales)
        own_excess = np.where(is_excused, np.minimum(own_excess, EXCUSED), own_excess)
        own_excess[left == 0] = np.nan  # those that have arrived take no step, and are not lost
        excess = np.full(len(members), np.nanmax(own_excess)) if equations.one_clock else own_excess
        taken = excess <= 1
        states, rates = np.where(taken, tried.states, states), np.where(taken, tried.rates, rates)
        time = np.where(taken, np.where(step < left, time + step, end), time)
        signs += taken & tried.looks_stiff & ~is_excused
        refusals += own_excess > 1
        is_lost = (own_excess > 1) & (step <= shortest) | (np.abs(states[:, 0]).max(axis=0) > BLOWN_UP)
        step = np.maximum(step * np.fmin(np.fmax(0.9 * excess ** (-1 / tried.order), 0.1), 5), shortest / 2)
        is_stiff = may_hand_over & (signs >= STIFF_SIGNS) & (end - time > FEW_STEPS * step)
        is_stiff |= equations.one_clock and is_stiff.any()
        is_busy = (time < end) & ~is_lost & ~is_stiff
        if (busy := int(is_busy.sum())) <= few:
            most_attempts = min(most_attempts, PATIENCE * attempts)
        if attempts >= most_attempts:
            is_lost, is_busy, busy = is_lost | is_busy, np.zeros_like(is_busy), 0
        if busy <= 0.75 * len(members) or is_lost.any() or is_stiff.any():
            states[..., is_lost] = np.nan
            out[..., members], clocks[members] = states, time
            if not busy:
                return
            members, time, step = members[is_busy], time[is_busy], step[is_busy]
            signs, refusals, is_rough = signs[is_busy], refusals[is_busy], is_rough[is_busy]
            rate, states, rates = equations.rate_of(members), states[..., is_busy], rates[..., is_busy]


def _moves_little(states: Array, tried: Attempt, scales: Array) -> Array:
    reach = np.maximum(np.abs(states), scales[:, None, None])
    return (np.abs(tried.states - states) <= 0.05 * reach).all(axis=(0, 1))


def _excess(states: Array, tried: Attempt, scales: Array, floor: float) -> Array:
    """Return each member's error over what is allowed."""
    sizes = np.maximum(np.abs(states), np.abs(tried.states)).max(axis=1)
    sizes = np.maximum(sizes, floor * np.minimum(scales[:, None], sizes.max(axis=0)) + 1e-300)
    excess = (np.abs(tried.error).max(axis=1) / sizes).max(axis=0) / TOLERANCE
    return np.where(np.isfinite(excess), excess, np.inf)


def _dormand_prince(rate: Rate, states: Array, rates: Array, time: Array, step: Array) -> Attempt:
    slopes, new = np.empty((len(NODES), *states.shape)), states
    slopes[0] = rates
    for k, weights in enumerate(STAGES, 1):
        last, new = new, (weights @ slopes[:k].reshape(k, -1)).reshape(states.shape)
        new *= step
        new += states
        slopes[k] = rate(new, time + NODES[k] * step)
    # The last two stages are at one time, and so give the fastest rate of decay (Hairer and Wanner 1996).
    change, distance = np.abs(slopes[6, :, 0] - slopes[5, :, 0]), np.abs(new[:, 0] - last[:, 0])
    looks_stiff = step * change.sum(axis=0) > 2.5 * distance.sum(axis=0)
    return Attempt(new, slopes[6], step * np.tensordot(ERROR, slopes, 1), 5, looks_stiff)


def _rodas(rate: Rate, states: Array, rates: Array, time: Array, step: Array) -> Attempt:
    matrices = 2 / step[:, None, None] * np.eye(len(states)) - _jacobians(rate, states, rates, time)
    matrices[~np.isfinite(matrices).all(axis=(2, 3))] = np.eye(len(states))
    inverses = np.linalg.inv(matrices).transpose(2, 3, 0, 1).copy()

    def solved(right: Array) -> Array:
        return np.einsum("ijcm,jcm->icm", inverses, right)

    drift = (rate(states, time + 1e-4 * step) - rates) / 1e-4
    first = solved(rates + drift / 2)
    second = solved(rates + 4 * first / step + 1.5 * drift)
    third = solved(rate(states + 2 * first, time + step) + (first - second) / step)
    rough = states + 2 * first + third
    fourth = solved(rate(rough, time + step) + (first - second - 8 / 3 * third) / step)
    # The last stage is the rougher solution's error. That of the one taken is far smaller.
    return Attempt(rough + fourth, rate(rough + fourth, time + step), fourth / 10, 3)


def _jacobians(rate: Rate, states: Array, rates: Array, time: Array) -> Array:
    """Return (copy, member, rate, entry), by finite differences."""
    nudges = 1e-7 * np.maximum(np.abs(states), 1e-6 * np.abs(states).max(axis=0) + 1e-100)
    columns = []
    for entry, nudge in enumerate(nudges):
        nudged = states.copy()
        nudged[entry] += nudge
        columns.append((rate(nudged, time) - rates) / nudge)
    return np.transpose(columns, (2, 3, 1, 0))
