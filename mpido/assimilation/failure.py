"""Telling why a candidate fails: where its state blows up, and whether its filter is too small."""

from contextlib import suppress

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.analysis import FilterState
from mpido.do.rank import RankRule
from mpido.dynamics.interface import Batch, Dynamics
from mpido.dynamics.stepping import Stepper
from mpido.errors import Diverged

HALVINGS = 10  # of the time in which a state blows up, to find the last state before it does


def where_it_blows_up(stepper: Stepper, mean: Batch, time: float, end: float) -> str:
    """Follow one state from `time` towards `end`, and say in words what becomes of it. Collective."""
    dynamics, last, span = stepper.dynamics, mean.fields, end - time
    stepper = Stepper(dynamics, max_step=stepper.max_step)
    for _ in range(HALVINGS):
        member = Batch(dynamics.copy_of(last), mean.parameters)
        with suppress(Diverged):
            stepper.advance(member, time, stop := min(time + span, end))
            if stop == end:
                return "its mean state alone stays finite"
            last, time = member.fields, stop
        span /= 2
    if last is mean.fields:
        return "its mean blows up at once"
    return f"{_largest(dynamics, (last - mean.fields)[0])} runs away first, from t = {time:.6g}"


def _largest(dynamics: Dynamics, row: Array) -> str:
    """Name the variable and the place of the largest entry, for its scale."""
    space, found = dynamics.space, [(-1.0, "")]
    is_row = not space.coordinates
    for variable in dynamics.variables:
        entries, points = space.entries(variable)
        if len(entries):
            sizes = np.abs(row[entries]) * np.sqrt(space.weights[entries])
            place = ", ".join(f"{name} = {own[sizes.argmax()]:.4g}" for name, own in points.items())
            is_alone = is_row and len(entries) == 1
            found.append((float(sizes.max()), variable if is_alone else f"{variable} at {place}"))
    return max(space.communicator.each(max(found)))[1]


def growth_of_modes(
    dynamics: Dynamics, rule: RankRule, before: FilterState, after: FilterState
) -> float | None:
    """Return the free modes' mean rate of growth in a time scale, if the rule allows no more of them.

    It is the mean of as many Lyapunov exponents. Unless it is negative, errors grow in directions that the
    modes cannot hold, and no reading corrects them.
    """
    space, fixed, elapsed = dynamics.space, before.state.fixed, after.time - before.time
    free = len(before.state.fields) - fixed
    if elapsed <= 0 or not rule.bounds(fixed - 1, space)[1] <= free < space.dimension:
        return None
    rows = (estimate.state.fields[fixed : fixed + free] for estimate in (before, after))
    # Modes that follow tangents all turn towards the fastest, so their volume counts, and not their lengths.
    old, new = (np.linalg.slogdet(space.inner(own, own)) for own in rows)
    if len(after.state.fields) < fixed + free or min(old.sign, new.sign) <= 0:
        return None
    return float((new.logabsdet - old.logabsdet) / free / 2 * dynamics.time_scale / elapsed)
