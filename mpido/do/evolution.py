"""The DO equations, (14)-(16) of Lu and Lermusiaux (2021), in the gauge where the coefficients are white.

With a the coefficients, K the rows and f the rate of a sample:

    dK_i/dt = E[a_i f]                                   the mean (14) and the modes (15)
    da/dt   = <K, K>^-1 <K, f - sum_i a_i E[a_i f]>      the free coefficients (16)

Only what is not linear in a moves the coefficients, so they change slowly, and the two equations alternate
(Strang splitting). The coefficients of the parameters never change.
"""

import numpy as np

from mpido.arrays import Array
from mpido.do.expansion import Expansion, cholesky, mean_products, principal_axes
from mpido.do.rank import RankRule, add_mode
from mpido.dynamics.interface import Batch, Dynamics
from mpido.dynamics.stepping import Stepper
from mpido.kernels.pairs import quadratic_forms
from mpido.kernels.thin import multiply

VARIANCE_FLOOR = 1e-12  # as a share of the largest mode's: below it a mode's direction is rounding error


def evolve(stepper: Stepper, state: Expansion, time: float, end: float, rule: RankRule) -> None:
    """Carry the state from `time` to `end` in place, adding modes as the rule asks.

    The stepper moves the mean and the modes by (14) and (15) for a few steps, with the coefficients' third
    moments frozen. Between those groups of steps, `step_coefficients` moves the samples by (16).
    """
    dynamics = stepper.dynamics
    if dynamics.linear:
        stepper.advance(Batch(state.fields, state.parameters, is_expansion=True), time, end)
        return
    ranks = dynamics.space.communicator
    batch, coefficients_time = state.batch(ranks), time
    with np.errstate(all="ignore"):
        while time < end:
            dynamics.review(batch, time)
            steps = list(stepper.plan(batch, time, end))
            together = max(1, int(min(dynamics.slow_step, stepper.max_step) / (steps[0][1] - steps[0][0])))
            for group in (steps[k : k + together] for k in range(0, len(steps), together)):
                middle = (time + group[-1][1]) / 2
                step_coefficients(dynamics, state, batch, time, middle - coefficients_time)
                batch, coefficients_time = state.batch(ranks), middle
                time = stepper.take(batch, group)
            if time < end and rule.is_short(state, dynamics.space):
                add_mode(state, dynamics)
                batch = state.batch(ranks)
        step_coefficients(dynamics, state, batch, end, end - coefficients_time)


def step_coefficients(dynamics: Dynamics, state: Expansion, batch: Batch, time: float, step: float) -> None:
    """Move the free coefficients by the midpoint rule with the rows frozen, and restore the gauge."""
    space, fixed, rows = dynamics.space, state.fixed, len(state.fields)
    free = state.fields[fixed:]
    both = space.communicator.sum(
        np.hstack([space.local_inner(free, free), dynamics.galerkin_projection(batch, free, time)])
    )
    gram, tested = both[:, : len(free)], both[:, len(free) :]
    variances, axes = principal_axes(gram)
    if variances[0] == 0:
        return
    forms = (axes / (variances + VARIANCE_FLOOR * variances[0])) @ axes.T @ tested
    forms[:, :rows] -= forms @ batch.moments.T  # what is linear in a moves the rows instead

    a = state.coefficients
    middle = a.copy()
    middle[fixed:] += quadratic_forms(step / 2 * forms, a)
    change = quadratic_forms(step * forms, middle)
    products = mean_products(np.vstack([middle, change]), middle, state.samples, space.communicator)
    whitener = cholesky(products[:rows])[1]
    a[fixed:] += change - multiply(products[rows:] @ whitener.T @ whitener, middle)
    restore_gauge(dynamics, state, gram)


def restore_gauge(dynamics: Dynamics, state: Expansion, gram: Array) -> None:
    """Make the free coefficients white and the free modes, whose Gram matrix is given, orthogonal."""
    fixed, a = state.fixed, state.coefficients
    products = mean_products(a[fixed:], a, state.samples, dynamics.space.communicator)
    regression = products[:, :fixed]
    factor, whitener = cholesky(products[:, fixed:] - regression @ regression.T)
    axes = principal_axes(factor.T @ gram @ factor)[1]
    a[fixed:] = multiply(axes.T @ whitener @ np.hstack([-regression, np.eye(len(gram))]), a)
    mixing = np.eye(len(a))
    mixing[:, fixed:] = np.vstack([regression.T, axes.T @ factor.T])
    multiply(mixing, state.fields, out=state.fields)
