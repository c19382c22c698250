"""What sampling and the mixture's fit add to the error of the log evidence.

A fit errs in this cycle's evidence, and also in the posterior that it passes on. If that is off by d standard
deviations, and later readings pull the state by g of them, their log evidence is off by d g. So a candidate
that is often surprised has the noisier evidence.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.analysis import FilterState
from mpido.do.expansion import Expansion, mean_products
from mpido.dynamics.interface import Dynamics
from mpido.mixture.fit import MixtureFit, refit_halves
from mpido.mixture.mixture import Mixture, square_root
from mpido.mixture.noise_levels import NoiseLevels
from mpido.mixture.update import PredictedReadings
from mpido.parallel.communicator import Communicator

WATCHED_MODES = 8  # a flow's largest free ones; readings seldom pull along the others
MEAN_NOISE = "noise of the mean"  # among what a filter state has learned


class NumericalNoise(NamedTuple):
    of_evidence: float  # the standard error that one cycle adds
    of_posterior: float  # the variance of its mean along a direction, as a share of its own variance


def inherited_noise(estimate: FilterState) -> float:
    """Return the `of_posterior` that the earlier analyses and forecasts have left."""
    return float(estimate.learned[MEAN_NOISE][0]) if MEAN_NOISE in estimate.learned else 0.0


def passed_on(forecast: FilterState, dynamics: Dynamics) -> FilterState:
    """Keep the chance in a forecast by members that met no readings, for the next analysis to count."""
    if forecast.departures is None:
        return forecast
    state, ranks = forecast.state, dynamics.space.communicator
    gram = dynamics.space.inner(state.fields[1:], state.fields[1:])
    watched = state.coefficients[1 : state.fixed + watched_modes(forecast, gram)]
    slopes = mean_products(watched, forecast.departures, state.samples, ranks)  # both are white
    by_chance = max(len(watched) - np.sum(slopes**2), 0.0) / len(watched) / state.samples
    learned = {**forecast.learned, MEAN_NOISE: np.array([inherited_noise(forecast) + by_chance])}
    return replace(forecast, learned=learned, departures=None)


def replicates(
    state: Expansion,
    samples: Array,
    fit: MixtureFit,
    fits: Sequence[Mixture],
    departures: Array | None,
    ranks: Communicator,
) -> list[Sequence[Mixture]]:
    """Return sets of mixtures, each of which differ by one source of chance: the samples, or the fit.

    The analysis used the average of the `fits`. Where there is only one, the fit that came second stands in.
    """
    sets: list[Sequence[Mixture]] = []
    if len(fit.mixture.weights) > 1:  # one Gaussian needs only the moments, which draws are made to match
        even = np.arange(state.samples)[ranks.share(state.samples)] % 2 == 0
        sets.append(refit_halves(samples, even, fit.mixture, ranks.sum))
    if sets or len(fit.rival.weights) > 1:
        sets.append(fits if len(fits) > 1 else [fit.mixture, fit.rival])
    if len(fit.mixture.weights) == 1 and departures is not None:
        sets.append(_halves_of_members(ranks.gather(departures), ranks.gather(samples)))
    return sets


def _halves_of_members(before: Array, after: Array) -> list[Mixture]:
    """Return the Gaussian that each half of the members would have given. Both are (coordinate, member).

    They set out with exact moments, so only what their forecast does not do linearly is left to chance.
    """
    before = before - before.mean(axis=1, keepdims=True)
    slopes = np.linalg.lstsq(before.T, after.T)[0].T
    rest, colour, halves = after - slopes @ before, square_root(before @ before.T / before.shape[1]), []
    for half in (np.s_[:, ::2], np.s_[:, 1::2]):
        axes, _, members = np.linalg.svd(before[half] - before[half].mean(axis=1, keepdims=True), False)
        own = slopes @ colour @ axes @ members * np.sqrt(members.shape[1]) + rest[half]
        halves.append(
            Mixture(np.ones(1), own.mean(axis=1)[None], np.atleast_2d(np.cov(own, bias=True))[None])
        )
    return halves


def watched_modes(forecast: FilterState, gram: Array) -> int:
    """Return how many of the free modes pass their errors on. Of members', all do that have any size."""
    sizes = gram.diagonal()[forecast.state.fixed - 1 :]
    with_size = int(np.sum(sizes > 1e-9 * gram.trace()))
    return WATCHED_MODES if forecast.departures is None else max(with_size, 1)


def numerical_noise(
    state: Expansion,
    sets: list[Sequence[Mixture]],
    prediction: PredictedReadings,
    levels: NoiseLevels,
    posterior: Mixture,
    inherited: float,
    modes: int,
) -> NumericalNoise:
    """Analyse with each of the `replicates`. `inherited` is the last analysis's `of_posterior`.

    The posterior is watched along the parameters, and so many free `modes`.
    """
    if not (sets or inherited):
        return NumericalNoise(0.0, 0.0)
    watched = np.arange(min(state.fixed - 1 + modes, state.rank))
    after = posterior.marginal(watched)  # of coefficients that were white
    covariance = after.covariance
    whitener = np.linalg.inv(np.linalg.cholesky(covariance))

    def outcome(mixture: Mixture) -> Array:
        _, evidence, own = levels.weigh(PredictedReadings(mixture, prediction.condensed))
        return np.r_[evidence, whitener @ own.mean[watched]]

    variances = np.zeros(1 + len(watched))
    for mixtures in sets:
        variances += np.var([outcome(mixture) for mixture in mixtures], axis=0, ddof=1) / len(mixtures)
    remaining = min(covariance.diagonal().mean(), 1.0)
    return NumericalNoise(
        float(np.sqrt(variances[0] + inherited * after.mean @ after.mean)),
        float(variances[1:].mean() + inherited * remaining),
    )
