"""When the DO equations can do without their third moments.

Gaussian coefficients have none, and they stay Gaussian while the products of modes are small. The modes then
follow the tangent at the mean, and the mean feels their covariance. That costs about a member for each mode,
where the third moments grow with the cube of the rank.
"""

from dataclasses import replace

import numpy as np

from mpido.arrays import Array
from mpido.do.designs import NarrowSimplex
from mpido.do.expansion import Expansion
from mpido.dynamics.interface import Batch
from mpido.dynamics.stepping import Stepper
from mpido.kernels.pairs import pair_indices
from mpido.kernels.thin import multiply
from mpido.parallel.communicator import Communicator

MOST_SKEW = 0.05  # a variance; a ring of phases has about one half
MOST_BEND = 0.2  # of the spread
SLIGHT_BEND = 0.06  # under which the modes hardly feel what their own products do to the mean
PROBES = 2
GROWN = 4.0  # times a mode's variance, from which a bend that was measured before says too little
LARGE = 0.05  # of the whole variance


def gaussian_rows(state: Expansion) -> Batch:
    """Return the rows, with no third moments."""
    return Batch(state.fields, state.parameters, True, np.zeros((len(state.fields), 0)))


def advance_gaussian(
    stepper: Stepper, state: Expansion, time: float, end: float
) -> tuple[Expansion, float] | None:
    """Return the state a stretch on, and the time there, or None if third moments are needed. Collective."""
    space = stepper.dynamics.space
    with np.errstate(all="ignore"):
        before = space.squares(state.fields[1:])
        if not skew(state, before, space.communicator) < MOST_SKEW:
            return None
        if not (bent := bend(stepper, state, time, end)) < MOST_BEND:
            return None
        carry = _by_members if stepper.dynamics.prefers_members and bent < SLIGHT_BEND else _by_rows
        fields, stop = carry(stepper, state, time, end)
        new = replace(state, fields=fields, coefficients=state.coefficients.copy())
        # A spread that starts from nothing, as under an uncertain forcing, shows its bend once it has grown.
        after = space.squares(fields[1:])
        has_grown = (after > GROWN * before + LARGE * after.sum()).any()
        return None if has_grown and not bend(stepper, new, time, end) < MOST_BEND else (new, stop)


def _by_rows(stepper: Stepper, state: Expansion, time: float, end: float) -> tuple[Array, float]:
    """Return the rows a stretch on, and its end."""
    rows = gaussian_rows(state)._replace(fields=stepper.dynamics.copy_of(state.fields))
    stepper.dynamics.constrain(rows, time)
    stepper.advance(rows, time, stop := stepper.stretch(rows, time, end))
    return rows.fields, stop


def _by_members(stepper: Stepper, state: Expansion, time: float, end: float) -> tuple[Array, float]:
    """As `_by_rows`. Members can go one at a time, in cache, where rows go together."""
    design = NarrowSimplex.of(state)
    members = Batch(multiply(design.spread, state.fields), design.spread @ state.parameters)
    stepper.dynamics.constrain_combinations(members, time)
    stepper.advance(members, time, stop := stepper.stretch(members, time, end))
    return multiply(design.collect, members.fields, members.fields[:-1]), stop


def skew(state: Expansion, variances: Array, ranks: Communicator) -> float:
    """Return how much the coefficients follow products of the larger modes, beyond sampling's chance."""
    shares, (first, second) = np.r_[0, variances / variances.sum()], pair_indices(len(state.fields))
    weights = shares[first] * shares[second] * np.where(first == second, 1, 2)
    moments = state.batch(ranks).moments[1:]
    return float((moments**2 @ weights).sum()) - 2 * (state.rank + 2) / state.samples


def bend(stepper: Stepper, state: Expansion, time: float, end: float) -> float:
    """Return the share of the spread by which products would move samples by `end`, or in a time scale.

    A trial step measures it, of the mean and of opposite samples that are one deviation out on every mode.
    """
    dynamics = stepper.dynamics
    signs = np.sign(np.cos(np.outer(np.arange(1, 1 + PROBES), np.arange(1, 1 + state.rank) ** 2)))
    samples = np.c_[np.ones(1 + 2 * PROBES), np.vstack([0 * signs[0], signs, -signs])]
    members = Batch(multiply(samples, state.fields), samples @ state.parameters)
    dynamics.constrain_combinations(members, time)
    start, stop = next(stepper.plan(gaussian_rows(state), time, end))
    ahead, behind = np.split(np.eye(len(samples))[1:], 2)
    contrasts = np.vstack([ahead + behind - 2 * np.eye(1, len(samples)), ahead - behind])
    moved = stepper.trial_step(members, start, stop)
    bent, spread = dynamics.space.squares(multiply(contrasts, moved, moved[1:])).reshape(2, -1).sum(axis=1)
    return float(np.sqrt(bent / spread) * max(end - time, dynamics.time_scale) / (stop - start))
