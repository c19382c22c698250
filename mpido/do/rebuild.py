"""From a distribution over many directions to an expansion over the few that matter."""

from typing import NamedTuple

import numpy as np

from mpido.arrays import Array, release_heap_for
from mpido.do.expansion import Expansion, cholesky, mean_products
from mpido.do.rank import RankRule, truncate
from mpido.dynamics.interface import Dynamics
from mpido.kernels.thin import multiply
from mpido.parallel.communicator import Communicator


class Span(NamedTuple):
    """States `origin + (factor @ z) @ directions`. The first z, one a parameter, carry them all."""

    origin: Array  # (entry,)
    directions: Array
    gram: Array  # of the directions
    factor: Array
    parameters: Array  # (1 + parameter, parameter): at the origin, and for a unit of each of the first z
    more: Array | None = None  # further directions, which are too large to be copied below the others


class Reduced(NamedTuple):
    fields: Array
    parameters: Array
    coordinates: Array  # (mode, z): the coefficients are coordinates @ (z - mean)
    lost: float  # the share of the variance that was left out


def reduce_span(dynamics: Dynamics, span: Span, mean: Array, covariance: Array, rule: RankRule) -> Reduced:
    """Return the rows that keep the mean, the parameters and the most variance, for z of given moments.

    This is the Karhunen-Loeve truncation of the `span`, in the state space's inner product, to the rank that
    the `rule` allows. `expand` then joins the rows to samples of their coefficients.
    """
    count = span.parameters.shape[1]
    factor, whitener = cholesky(covariance + 1e-14 * np.diag(covariance.diagonal()))
    sized = span.factor @ factor
    kept, lost = truncate(sized.T @ span.gram @ sized, count, rule, dynamics.space)
    mixing = np.vstack([span.factor @ mean, kept @ sized.T])
    release_heap_for(span.directions.nbytes)
    fields = multiply(mixing, span.directions, more=span.more)
    fields[0] += span.origin
    parameters = np.zeros((len(fields), count))
    parameters[: 1 + count] = np.vstack([mean[:count], factor[:count, :count].T]) @ span.parameters[1:]
    parameters[0] += span.parameters[0]
    return Reduced(fields, parameters, kept @ whitener, lost)


def expand(reduced: Reduced, draws: Array, samples: int, ranks: Communicator) -> Expansion:
    """Return the expansion with this rank's draws (mode, sample) of so many, made exactly white."""
    a = np.vstack([np.ones(draws.shape[1]), draws])
    a[1:] = multiply(cholesky(mean_products(a, a, samples, ranks))[1][1:], a)
    return Expansion(reduced.fields, reduced.parameters, a, samples)


def expansion_in(
    dynamics: Dynamics, origin: Array, directions: Array, parameters: Array, z: Array, rule: RankRule
) -> Expansion:
    """Return the expansion of the states `origin + z.T @ directions`. `parameters` are as in a `Span`."""
    gram = dynamics.space.inner(directions, directions)
    span, mean = Span(origin, directions, gram, np.eye(len(z)), parameters), z.mean(axis=1)
    reduced = reduce_span(dynamics, span, mean, np.atleast_2d(np.cov(z, bias=True)), rule)
    ranks, samples = dynamics.space.communicator, z.shape[1]
    return expand(reduced, reduced.coordinates @ (z[:, ranks.share(samples)] - mean[:, None]), samples, ranks)


def move_parameters(state: Expansion, moves: Array, ranks: Communicator) -> Array:
    """Add moves (parameter, sample) to the parameters. Each state follows its regression on them.

    Return the matrix that takes a state's coefficients on the old rows to those on the new.
    """
    a, fixed, samples = state.coefficients, state.fixed, state.samples
    if not ranks.max(float(moves.any())):
        return np.eye(len(a))
    a[1:fixed] += np.linalg.solve(state.parameters[1:fixed].T, moves)
    factor, whitener = cholesky(mean_products(a, a, samples, ranks))
    a[1:] = multiply(whitener[1:], a)
    multiply(factor.T, state.fields, out=state.fields)
    state.parameters = factor.T @ state.parameters
    return whitener
