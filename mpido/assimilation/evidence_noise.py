"""What sampling and the mixture's fit add to the error of the log evidence.

A fit errs in this cycle's evidence, and also in the posterior that it passes on. If that is off by d standard
deviations, and later readings pull the state by g of them, their log evidence is off by d g. So a candidate
that is often surprised has the noisier evidence.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.do.expansion import Expansion
from mpido.mixture.fit import MixtureFit, refit_halves
from mpido.mixture.mixture import Mixture
from mpido.mixture.noise_levels import NoiseLevels
from mpido.mixture.update import PredictedReadings
from mpido.parallel.communicator import Communicator

WATCHED_MODES = 8  # the largest free ones; readings seldom pull along the others


class NumericalNoise(NamedTuple):
    of_evidence: float  # the standard error that one cycle adds
    of_posterior: float  # the variance of its mean along a direction, as a share of its own variance


def replicates(
    state: Expansion, samples: Array, fit: MixtureFit, fits: Sequence[Mixture], ranks: Communicator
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
    return sets


def numerical_noise(
    state: Expansion,
    sets: list[Sequence[Mixture]],
    prediction: PredictedReadings,
    levels: NoiseLevels,
    posterior: Mixture,
    inherited: float,
) -> NumericalNoise:
    """Analyse with each of the `replicates`. `inherited` is the last analysis's `of_posterior`."""
    if not (sets or inherited):
        return NumericalNoise(0.0, 0.0)
    watched = np.arange(min(state.fixed - 1 + WATCHED_MODES, state.rank))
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
