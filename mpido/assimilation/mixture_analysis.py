"""The GMM-DO analysis: Sondergaard and Lermusiaux (2013), with process noise of a learned level."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.analysis import Analysis, CycleReadings, Evidence, FilterState, Update
from mpido.assimilation.bounds import Region
from mpido.assimilation.evidence_noise import (
    MEAN_NOISE,
    inherited_noise,
    numerical_noise,
    passed_on,
    replicates,
    watched_modes,
)
from mpido.assimilation.gaussian_draws import MARK, are_as_drawn, mark_of
from mpido.assimilation.linearisation import Linearisation, linearise_readings
from mpido.assimilation.prior import rank_rule
from mpido.assimilation.process_noise import AdditiveInflation, NoiseDirections, TruncatedNoise
from mpido.assimilation.unknown_errors import ErrorFit, fit_errors
from mpido.do.expansion import Expansion
from mpido.do.rebuild import Span, expand, move_parameters, reduce_span
from mpido.dynamics.interface import Dynamics
from mpido.errors import Diverged
from mpido.mixture.curvature import Curvature
from mpido.mixture.fit import MixtureFit, fit_mixture, fit_with_scikit_learn
from mpido.mixture.mixture import Mixture, draw, draw_share, pooled
from mpido.mixture.noise_levels import NoiseLevels
from mpido.mixture.outliers import screen
from mpido.mixture.scores import Scores, score, whitened_innovations
from mpido.mixture.update import Observed, PredictedReadings
from mpido.models.model import Model
from mpido.parallel.communicator import Communicator
from mpido.randomness import generator

SLIGHT_GAIN = 0.01  # in log-likelihood a sample
PRIOR_FITS = 4  # that are averaged at the first analysis


class ForecastFit(NamedTuple):
    """The forecast, as the readings see it."""

    linear: Linearisation
    gram: Array  # of the modes
    fit: MixtureFit  # of the linearisation's coordinates
    for_update: Mixture | None = None  # a wider mixture to update in its place


class Rebuilt(NamedTuple):
    state: Expansion
    lost: float  # the share of the variance that was left out
    truncated: TruncatedNoise
    descent: Callable[[], Mixture]  # as in an `Update`
    marks: dict[str, Array]  # by which to know Gaussian samples again


class MixtureAnalysis(Analysis):
    """Fit a Gaussian mixture to the coefficients' samples, update each component, and draw new samples."""

    def __init__(self, model: Model, dynamics: Dynamics, seed: int) -> None:
        self.dynamics, self.options, self.seed = dynamics, model.filter, seed
        self.ranks = dynamics.space.communicator
        self.region, self.rule = Region.of(priors := model.distributions), rank_rule(model)
        self.priors = list(priors.values())
        # Among opposite pairs of members, a model's curvature cannot pass for the effect of a coefficient.
        self.draws_pairs = model.method == "members" and model.filter.max_components == 1
        self.has_ridge = any(prior.mixes for prior in priors.values())

    @cached_property
    def noise(self) -> NoiseDirections:
        """It is made only when the prior, which needs the memory, is done."""
        return NoiseDirections.of(self.dynamics, self.options.noise_shapes * self.options.process_noise)

    @property
    def adds_forcing(self) -> bool:
        return self.noise.forced > 0

    def make_room(self) -> None:
        self.noise.store.pack()

    def inflation(self, forecast: FilterState, elapsed: float) -> AdditiveInflation:
        """Turn the noise's directions to suit a forecast, and return what has built up along them."""
        shapes = self.options.noise_shapes * self.options.process_noise
        self.noise = self.noise.around(self.dynamics, forecast.state.fields[0], shapes)
        return self.noise.after(elapsed, forecast.truncated)

    def assimilate(
        self, forecast: FilterState, elapsed: float, readings: CycleReadings, rng: np.random.Generator
    ) -> Update:
        """Weigh the readings against the forecast at every level of process noise, and update it.

        The marginal likelihood is the density of the readings under the forecast's mixture, averaged over
        those levels (`NoiseLevels.weigh`), times a factor for the outliers that were set aside.
        """
        state, levels = forecast.state, _drifted(forecast, elapsed)
        inflation = self.inflation(forecast, elapsed)
        errors = scores = None
        if readings.error_formulas:
            errors, scores = self._fit_errors(forecast, inflation, levels, readings)
            readings = readings.with_errors_times(errors.factors)
        linear, gram, fit, wider = self.fit_forecast(forecast, inflation, readings)
        scores = scores or _scores(fit.mixture, linear, levels.level)
        fits = [fit.mixture, *([] if forecast.sums.count or wider else self._refits(linear, gram, fit))]
        linear = readings.superobs.seen(linear) if readings.superobs else linear
        outliers, log_factor, prediction = screen(
            pooled(fits), linear.observed, *levels, self.options.outlier_rate, linear.portion.ranks
        )
        if not np.isfinite(log_factor):
            raise Diverged("its predictions of the readings are not finite")
        after, log_likelihood, posterior = levels.weigh(prediction)
        sets = replicates(state, linear.samples, fit, fits, forecast.departures, self.ranks)
        inherited, watched = inherited_noise(forecast), watched_modes(forecast, gram)
        noise = numerical_noise(state, sets, prediction, levels, posterior, inherited, watched)
        white = np.zeros(len(outliers))
        white[~outliers] = whitened_innovations(fit.mixture, prediction.condensed)
        outliers, white = linear.portion.whole(outliers), linear.portion.whole(white)
        evidence = Evidence(
            log_likelihood
            + log_factor
            - float(np.log(linear.errors).sum())
            + (errors.log_factor if errors else 0),
            noise.of_evidence,
            log_likelihood - float(prediction.log_likelihoods(levels.values[:1])[0]),
            outliers,
            white[~outliers],
        )
        if wider:
            posterior = levels.weigh(PredictedReadings(wider, prediction.condensed))[2]
        size, shapes = posterior.means.shape[1], len(self.noise.rows)
        posterior = posterior.marginal(np.r_[: state.rank, size - shapes : size])
        prior = fit.mixture.marginal(np.arange(state.rank))
        new, lost, truncated, descent, marks = self._rebuild(
            state, gram, prior, posterior, inflation, after.level, rng
        )
        if errors:
            mixtures = (_of_parameters(state, own) for own in (pooled(fits), posterior))
            moved = errors.moved(self.ranks.gather(new.parameter_samples()), *mixtures)
            descent = _with_parameters_moved(new, moved, descent, self.ranks)
        learned = {MEAN_NOISE: np.array([noise.of_posterior]), **marks}
        renewed = replace(
            forecast, state=new, levels=after, truncated=truncated, learned=learned, departures=None
        )
        return Update(renewed, scores, after.level, evidence, lost, prior, descent)

    def forecast_only(
        self, forecast: FilterState, elapsed: float, readings: CycleReadings, rng: np.random.Generator
    ) -> Update:
        """Add the noise to the forecast. Until readings have set its level, process noise is only a guess."""
        forecast = passed_on(forecast, self.dynamics)
        state, level = forecast.state, _drifted(forecast, elapsed).level if forecast.sums.count else 0.0
        inflation = self.inflation(forecast, elapsed)
        if readings.error_formulas:
            readings = readings.with_errors_times(readings.factors(state.parameters[:1])[0])
        linear, gram, fit, _ = self.fit_forecast(forecast, inflation, readings)
        prior, scores = fit.mixture.marginal(np.arange(state.rank)), _scores(fit.mixture, linear, level)
        if not elapsed or not (level or self.noise.forced):
            truncated = TruncatedNoise(inflation.factor @ inflation.factor.T, inflation.life)
            return Update(replace(forecast, truncated=truncated), scores, level, forecast=prior)
        inflated = prior.with_normals(len(self.noise.rows))
        new, lost, truncated, descent, marks = self._rebuild(
            state, gram, prior, inflated, inflation, level, rng
        )
        renewed = replace(forecast, state=new, truncated=truncated, learned={**forecast.learned, **marks})
        return Update(renewed, scores, level, Evidence(), lost, prior, descent)

    def _fit_errors(
        self,
        forecast: FilterState,
        inflation: AdditiveInflation,
        levels: NoiseLevels,
        readings: CycleReadings,
    ) -> tuple[ErrorFit, Scores]:
        """Return the fit, and the forecast's scores with the errors that were expected of it."""
        state, level = forecast.state, levels.level if forecast.sums.count else 0.0
        usual = readings.factors(state.parameters[:1])[0]
        typical = readings.with_errors_times(usual)
        linear, _, fit, _ = self.fit_forecast(forecast, inflation, typical)
        gaussian, shared = fit.mixture.collapsed(), readings.operator.shared.shape[1]

        def log_likelihood(factors: Array) -> float:
            ratio, own = factors / usual, readings.with_errors_times(factors)
            observed = Observed(*((part.T / ratio[linear.portion.items]).T for part in linear.observed))
            observed.forcing[:, :shared] *= ratio[linear.portion.items, None]
            seen = linear._replace(observed=observed, errors=linear.errors * ratio)
            seen = own.superobs.seen(seen) if own.superobs else seen
            _, log_factor, prediction = screen(
                gaussian, seen.observed, *levels, self.options.outlier_rate, seen.portion.ranks
            )
            return levels.weigh(prediction)[1] + log_factor - float(np.log(seen.errors).sum())

        samples = self.ranks.gather(state.parameter_samples())
        errors = fit_errors(readings, samples, self.priors, log_likelihood)
        return errors, _scores(fit.mixture, linear, level)

    def fit_forecast(
        self, forecast: FilterState, inflation: AdditiveInflation, readings: CycleReadings
    ) -> ForecastFit:
        """Linearise the readings about a forecast, and fit a mixture to the samples of their coordinates."""
        state = forecast.state
        linear = linearise_readings(
            state, self.noise, inflation.factor, readings.operator, readings.values, readings.errors
        )
        gram = self.dynamics.space.inner(state.fields[1:], state.fields[1:])
        if not self.has_ridge and are_as_drawn(linear.samples, forecast.learned, self.ranks):
            return ForecastFit(linear, gram, fit_mixture(linear.samples, 1, total=self.ranks.sum))
        fit = self._fit_ridge if self.has_ridge else self._fit_plainly
        return ForecastFit(linear, gram, *fit(state, linear.samples, _sizes(linear, gram)))

    def _refits(self, linear: Linearisation, gram: Array, fit: MixtureFit) -> list[Mixture]:
        """Return other fits to a prior, which cut it elsewhere. Where one fit cuts a ring is mere chance."""
        if len(fit.mixture.weights) <= 2 or self.options.mixture == "scikit-learn":
            return []
        tilts = generator(self.seed, "refits").lognormal(0, 0.5, (PRIOR_FITS - 1, len(linear.samples)))
        return [self._fit(linear.samples, _sizes(linear, gram) * tilt).mixture for tilt in tilts]

    def _fit(self, samples: Array, sizes: Array) -> MixtureFit:
        """`sizes` say how much each coordinate matters."""
        ranks, most = self.ranks, self.options.max_components
        if self.options.mixture == "scikit-learn":
            return fit_with_scikit_learn(ranks.gather(samples), most, self.seed % 2**32)
        return fit_mixture(samples, most, sizes, ranks.sum)

    def _fit_plainly(
        self, state: Expansion, samples: Array, sizes: Array
    ) -> tuple[MixtureFit, Mixture | None]:
        fit = self._fit(samples, sizes)
        if len(fit.mixture.weights) > 1:
            # Components that only imitate a parameter's bound do worse than one Gaussian that is cut there.
            gaussian = fit.mixture.collapsed()
            if self._cut_gain(state, gaussian) > fit.gain + self._cut_gain(state, fit.mixture) - SLIGHT_GAIN:
                fit = MixtureFit(gaussian, fit.mixture, 0.0)
        return fit, None

    def _fit_ridge(self, state: Expansion, samples: Array, sizes: Array) -> tuple[MixtureFit, Mixture | None]:
        """For parameters that the readings leave along a thin ridge, as a blend's."""
        curvature = Curvature.of(samples, state.fixed - 1, self.ranks.sum)
        fit = curvature.fit(lambda rest: self._fit(rest, sizes[curvature.parameters :]))
        return fit, curvature.inflated(fit.mixture)

    def _cut_gain(self, state: Expansion, mixture: Mixture) -> float:
        return self.region.gain_from_cutting(_of_parameters(state, mixture))

    def _rebuild(
        self,
        state: Expansion,
        gram: Array,
        forecast: Mixture,
        mixture: Mixture,
        inflation: AdditiveInflation,
        level: float,
        rng: np.random.Generator,
    ) -> Rebuilt:
        """Return new samples of a mixture over the coefficients and the noise, and what was cut off."""
        space, noise, covariance = self.dynamics.space, self.noise, mixture.covariance
        across = space.inner(state.fields[1:], noise.rows)
        factor = np.eye(len(covariance))
        factor[state.rank :, state.rank :] = noise.at_level(inflation, level)
        grams = np.block([[gram, across], [across.T, noise.gram]])
        mean, modes = state.fields[0], state.fields[1:]
        span = Span(mean, modes, grams, factor, state.parameters[: state.fixed], noise.rows)
        reduced = reduce_span(self.dynamics, span, mixture.mean, covariance, self.rule)
        kept, own = covariance @ reduced.coordinates.T, np.s_[state.rank :, state.rank :]
        rest = covariance - kept @ kept.T
        sized = factor @ rest @ factor.T
        # What the noise shares with the modes cancels in the state, so only the rest of it was cut off.
        whole, apparent = np.sum(sized * grams), np.sum(sized[own] * noise.gram)
        cut = inflation.factor @ rest[own] @ inflation.factor.T
        cut *= np.clip(whole / apparent, 0, 1) if apparent > 0 else 1
        draws = self._draws(mixture.mapped(reduced.coordinates), state.samples, rng)
        new = expand(reduced, draws, state.samples, self.ranks)
        marks = {MARK: mark_of(new.coefficients[1:], self.ranks)} if len(mixture.weights) == 1 else {}
        moved = self._confine(new, state, forecast, mixture)

        def descent() -> Mixture:
            to_new = moved[1:, 1:] @ reduced.coordinates
            shift = np.pad(moved[1:, 0] - to_new @ mixture.mean, (0, state.rank))
            return mixture.mapped(np.vstack([to_new, np.eye(state.rank, len(covariance))]), shift)

        return Rebuilt(new, reduced.lost, TruncatedNoise(cut, inflation.life), descent, marks)

    def _draws(self, mixture: Mixture, count: int, rng: np.random.Generator) -> Array:
        """Return this rank's share of so many samples."""
        if not self.draws_pairs:
            return draw_share(mixture, count, rng, self.ranks.share(count))
        draws, half = draw(mixture, count, rng), count // 2
        draws[:, half : 2 * half] = 2 * mixture.mean[:, None] - draws[:, :half]
        return draws[:, self.ranks.share(count)]

    def _confine(self, new: Expansion, old: Expansion, forecast: Mixture, posterior: Mixture) -> Array:
        """Move the new samples' parameters within their bounds. The mixtures are of the old coefficients."""
        ranks, values = self.ranks, new.parameter_samples()
        before, after = _of_parameters(old, forecast), _of_parameters(old, posterior)
        return move_parameters(new, self.region.confine(values, before, after, ranks) - values, ranks)


def _sizes(linear: Linearisation, gram: Array) -> Array:
    """Return how much each coordinate matters to the state."""
    sizes = np.zeros(len(linear.samples))
    sizes[: len(gram)] = np.sqrt(gram.diagonal())
    return np.maximum(sizes / (sizes.max() or 1), 1e-3)


def _with_parameters_moved(
    state: Expansion, samples: Array, descent: Callable[[], Mixture], ranks: Communicator
) -> Callable[[], Mixture]:
    """Give the parameters these samples in place, and return the descent of the new coefficients."""
    moved = move_parameters(state, samples[:, ranks.share(state.samples)] - state.parameter_samples(), ranks)

    def later() -> Mixture:
        joint = descent()
        matrix, shift = np.eye(joint.means.shape[1]), np.zeros(joint.means.shape[1])
        matrix[: state.rank, : state.rank], shift[: state.rank] = moved[1:, 1:], moved[1:, 0]
        return joint.mapped(matrix, shift)

    return later


def _drifted(forecast: FilterState, elapsed: float) -> NoiseLevels:
    levels = forecast.levels
    return levels.later(1 - forecast.truncated.share(elapsed)) if forecast.sums.count else levels


def _of_parameters(state: Expansion, mixture: Mixture) -> Mixture:
    """Return the parameters' distribution under a mixture of the state's coefficients."""
    own = mixture.marginal(np.arange(state.fixed - 1))
    return own.mapped(state.parameters[1 : state.fixed].T, state.parameters[0])


def _scores(mixture: Mixture, linear: Linearisation, level: float) -> Scores:
    innovation, spread, pit, crps = linear.portion.whole(
        np.transpose(score(mixture, linear.observed, level))
    ).T
    return Scores(innovation * linear.errors, spread * linear.errors, pit, crps * linear.errors)
