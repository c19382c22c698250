"""What a few trials tell of a system: whether it is chaotic, how large it gets, and what stays positive."""

from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.models.equations.solver import Solver
from mpido.randomness import generator

LEGS, LEG, ATTEMPTS = 16, 5.0, 1000  # a leg is so many time scales, and may take so many steps
NUDGE = 1e-6  # of the scale
CHAOS = 6.0  # the growth of a small difference over the later half of the legs, as a logarithm
TRIALS = 200


class Trial(NamedTuple):
    is_chaotic: bool
    peaks: Array  # (entry,) the greatest magnitudes in the first legs
    is_unstable: bool  # small differences still grew at the end, if too slowly to be sure of chaos


def run_trial(solver: Solver, parameters: Array, start: float) -> Trial:
    """Follow two states that lie close together. `parameters` are one row of typical values."""
    system, rng = solver.system, generator(0, "trial run")
    scale = system.scales
    state = system.first_guess(solver.columns(parameters), 1)[0]
    states, growths, apart = [state], [], rng.standard_normal(system.size)
    state = state + 1e-3 * scale * np.abs(rng.standard_normal(system.size))  # off any point of rest
    for time in start + LEG * system.time_scale * np.arange(LEGS):
        pair = np.column_stack([state, state + NUDGE * scale * apart / np.linalg.norm(apart)])
        try:
            end = time + LEG * system.time_scale
            state, other = solver.carry(pair[:, :, None], parameters, time, end, most_attempts=ATTEMPTS).T[0]
        except Exception:  # the user's code may know nothing of these times; the run itself will tell
            break
        apart = (other - state) / scale
        if not 0 < np.linalg.norm(apart) < np.inf:
            break
        states.append(state)
        growths.append(np.log(np.linalg.norm(apart) / NUDGE))
    peaks, (early, late) = np.abs(states[:3]).max(axis=0), np.split(states / scale, [LEGS // 2])
    is_unstable = sum(growths[len(growths) // 2 :]) > 1
    if len(growths) < LEGS or sum(growths[LEGS // 2 :]) < CHAOS:
        return Trial(False, peaks, is_unstable)
    # Plain growth parts states too, and so does the chatter of a state that rests on a jump in its rate.
    is_bounded, keeps_moving = (
        abs(late).max() < 10 * abs(early).max(),
        np.ptp(late, axis=0) > 0.05 * peaks / scale,
    )
    return Trial(bool(is_bounded and keeps_moving.any()), peaks, is_unstable)


def positive_variables(solver: Solver, parameters: Array, sizes: Array, start: float) -> tuple[str, ...]:
    """Return the variables that the equations keep from below zero: at zero, their rates are not negative.

    `parameters` are rows drawn from the prior, and `sizes` the typical size of each entry.
    """
    system, rng, count = solver.system, generator(0, "trial signs"), len(solver.system.variables)
    if system.step or system.size > 1000:
        return ()
    columns, owner = solver.columns(parameters), np.repeat(np.arange(count), system.size // count)
    initial, rows = system.first_guess(columns, len(parameters)), np.arange(len(parameters))
    may_fall = (np.quantile(initial, 0.01, axis=0) < 0) | (np.asarray(system.noise) > 0)
    is_positive = np.bincount(owner, may_fall) == 0
    # The run's span is not known here, and the time scale may be a mere default.
    later = np.zeros(0) if solver.is_autonomous else np.geomspace(1e-2, 1e9, 150)
    times = start + system.time_scale * np.r_[0, later]
    while is_positive.any():
        stays = is_positive.copy()
        for variable in np.flatnonzero(is_positive):
            states = sizes * np.exp(1.5 * rng.standard_normal(initial.shape))
            states *= np.where(is_positive[owner], 1, rng.choice([-1, 1], states.shape))
            entries = rng.choice(np.flatnonzero(owner == variable), len(rows))
            states[rows, entries] = 0
            try:
                with np.errstate(all="ignore"):
                    rates = np.array([system.total_rate(states, columns, t)[rows, entries] for t in times])
            except Exception:
                return ()
            ever_leaves_zero = (rates > 0).any() or initial[:, owner == variable].any()
            stays[variable] = ever_leaves_zero and not (rates < 0).any()
        if (stays == is_positive).all():
            break
        is_positive = stays
    return tuple(name for name, positive in zip(system.variables, is_positive, strict=True) if positive)
