"""The parameters of a locally analysed state, which stay global.

Each has a mode of its own: the state's regression on it. Given the parameters, the readings' local densities
are Gaussian with a mean that is linear in them, so their mixture is updated in closed form.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up
from scipy.special import gammaln, ndtr, ndtri

from mpido.arrays import Array
from mpido.assimilation.bounds import Region
from mpido.assimilation.local.evidence import Conditionals
from mpido.assimilation.local.tuning import Tuning
from mpido.do.expansion import Expansion
from mpido.do.rebuild import move_parameters
from mpido.mixture.fit import fit_mixture
from mpido.mixture.mixture import Mixture, draw
from mpido.mixture.update import Observed, PredictedReadings, condense
from mpido.models.model import Model
from mpido.parallel.communicator import Communicator

# The modes are tangents, which a wide prior outruns. So one cycle narrows a parameter only so far: this is
# the most that it may tell, in units of the spread that there is.
MOST_SIGNAL = 1.5
# Beyond so many readings and cycles, the filter's own small bias would outgrow a parameter's spread.
MEMORY_READINGS, MEMORY_CYCLES = 15_000, 10
NO_NOISE = np.zeros(1)


class GlobalParameters:
    def __init__(self, model: Model, ranks: Communicator) -> None:
        self.ranks, self.most = ranks, model.filter.max_components
        self.region, self.is_exact = Region.of(model.distributions), not model.filter.process_noise

    def mixture(self, state: Expansion) -> Mixture:
        """Return the mixture of the parameters' coefficients."""
        if state.fixed == 1:
            return Mixture(np.ones(1), np.zeros((1, 0)), np.zeros((1, 0, 0)))
        sizes = np.ones(state.fixed - 1)
        fit = fit_mixture(state.coefficients[1 : state.fixed], self.most, sizes, self.ranks.sum)
        gaussian = fit.mixture.collapsed()
        # Components that only imitate a bound do worse than one Gaussian that is cut there.
        gains = [self.region.gain_from_cutting(_values(state, own)) for own in (gaussian, fit.mixture)]
        return gaussian if gains[0] > fit.gain + gains[1] - 0.01 else fit.mixture

    def positive(self, numbers: Sequence[int]) -> list[int]:
        """Return those of some parameters that have logarithms."""
        return [number for number in numbers if self.region.box[0, number, 0] >= 0]

    def logarithms(self, state: Expansion, numbers: list[int]) -> Tuning:
        """Return the means and the variances of some parameters' logarithms."""
        if not numbers:
            return Tuning(np.zeros(0), np.zeros((0, 0)))
        logs = np.log(np.maximum(self.ranks.gather(state.parameter_samples())[numbers], 1e-300))
        return Tuning(logs.mean(axis=1), np.diag(logs.var(axis=1)))

    def update(
        self,
        state: Expansion,
        prior: Mixture,
        seen: Conditionals,
        spent: float,
        fitted: Mapping[int, tuple[float, float]],
        rng: np.random.Generator,
    ) -> Array:
        """Draw the parameters anew given the readings, in place. Return the matrix that moved the first rows.

        The members explain their own departures better than the truth's, by the share of their modes that a
        region's readings have `spent`. So the misses count as that much less precise, as in generalised
        cross-validation (Golub, Heath and Wahba 1979).

        Some parameters set the size of the misses and not their mean. They are `fitted` with the filter's
        settings: by number, the mean and the standard deviation of each one's logarithm.
        """
        told = seen.condensed(1 if self.is_exact else 1 - spent)
        axes, signals, turns = np.linalg.svd(told.observed.modes, full_matrices=False)
        damping = np.ones(len(signals)) if self.is_exact else MOST_SIGNAL / np.maximum(signals, MOST_SIGNAL)
        prediction = _predicted(
            prior, damping * (told.observed.innovations @ axes), (damping * signals)[:, None] * turns
        )
        weights = np.exp((joint := prediction.log_joint(NO_NOISE)[0]) - np.logaddexp.reduce(joint))
        posterior = prediction.posterior(weights, 0.0)
        if not self.is_exact:
            posterior = _faded(posterior, min(told.size / MEMORY_READINGS, 1 / MEMORY_CYCLES))
        before, after = _values(state, prior), _values(state, posterior)
        values = self.region.confine(_exact_draws(after, state.samples, rng), before, after)
        for number, (mean, deviation) in fitted.items():
            scores = _unrelated(np.delete(values, number, axis=0), rng)
            values[number] = _within(mean, deviation, ndtr(scores), self.region.box[:, number, 0])
        return replace_parameters(state, values, self.ranks)


def log_density(prior: Mixture, seen: Conditionals, doubt: float) -> float:
    """Return the readings' log density, with the parameters integrated out.

    So is a common factor on all the misses, whose logarithm has the standard deviation `doubt`. That gives
    Student's distribution, under which a poor first guess at the settings costs little.
    """
    white = seen.white[:, 0]
    own = np.array([np.log(seen.variances).sum(), white @ white, len(white)])
    volume, squares, count = seen.ranks.sum(own)
    logs = -np.array([squares + count * np.log(2 * np.pi)]) / 2
    if prior.means.size:
        prediction = PredictedReadings(prior, told := seen.condensed())
        logs = prediction.log_joint(NO_NOISE)[0]
        squares = np.vecdot(prediction.white_errors, prediction.white_errors) + told.squares
    if doubt > 1e-4:
        logs += log_student_factor(squares, count, doubt)
    return float(np.logaddexp.reduce(logs) - volume / 2)


def log_student_factor(squares: Array, count: int, doubt: float) -> Array:
    """Return what such a factor adds to the log density of standard normals with this sum of squares."""
    half = 1 / (4 * doubt**2)  # of the degrees of freedom
    constant = gammaln(half + count / 2) - gammaln(half) - count / 2 * np.log(half)
    return constant + squares / 2 - (half + count / 2) * np.log1p(squares / (2 * half))


def replace_parameters(state: Expansion, values: Array, ranks: Communicator) -> Array:
    """Give the state these samples (parameter, sample) in place. Return what multiplied its first rows."""
    first = slice(state.fixed)
    head = Expansion(state.fields[first], state.parameters[first], state.coefficients[first], state.samples)
    whitener = move_parameters(head, values[:, ranks.share(state.samples)] - head.parameter_samples(), ranks)
    state.parameters[first] = head.parameters
    return np.linalg.inv(whitener).T


def _predicted(prior: Mixture, innovations: Array, modes: Array) -> PredictedReadings:
    nothing = np.zeros((len(innovations), 0))
    return PredictedReadings(prior, condense(Observed(innovations, modes, nothing, nothing)))


def _values(state: Expansion, coefficients: Mixture) -> Mixture:
    return coefficients.mapped(state.parameters[1 : state.fixed].T, state.parameters[0])


def _faded(posterior: Mixture, share: float) -> Mixture:
    """Widen each direction by a share of its variance, but never past the unit variance that it had."""
    variances, axes = np.linalg.eigh(posterior.covariance)
    widening = (axes * np.sqrt(np.clip(1 / variances, 1, 1 + share))) @ axes.T
    return posterior.mapped(widening, posterior.mean - widening @ posterior.mean)


def _unrelated(samples: Array, rng: np.random.Generator) -> Array:
    """Return standard normal draws that are uncorrelated with these samples (coordinate, sample)."""
    count = samples.shape[1]
    basis, triangle = np.linalg.qr(np.vstack([np.ones(count), samples, rng.standard_normal(count)]).T)
    return np.sqrt(count) * basis[:, -1] * np.sign(triangle[-1, -1])


def _within(mean: float, deviation: float, shares: Array, support: Array) -> Array:
    """Return quantiles of a log-normal distribution that is cut to a support."""
    low, high = (np.log(np.maximum(support, 1e-300)) - mean) / deviation
    if low < -6 and high > 6:
        return np.exp(mean + deviation * ndtri(shares))
    return np.exp(scipy.stats.truncnorm.ppf(shares, low, high, mean, deviation))


def _exact_draws(mixture: Mixture, count: int, rng: np.random.Generator) -> Array:
    """Return draws that have the mixture's very mean and covariance, so that no error builds up."""
    draws = draw(mixture, count, rng)
    draws -= draws.mean(axis=1, keepdims=True)
    white = np.linalg.solve(np.linalg.cholesky(draws @ draws.T / count), draws)
    return np.linalg.cholesky(mixture.covariance) @ white + mixture.mean[:, None]
