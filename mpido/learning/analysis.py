"""One analysis: from a forecast and some readings to the posterior and the evidence."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.do.bounds import Region
from mpido.do.expansion import Expansion
from mpido.do.rank import RankRule
from mpido.do.rebuild import Span, expand, move_parameters, reduce_span
from mpido.dynamics.interface import Dynamics
from mpido.dynamics.sensors import Network
from mpido.errors import Diverged
from mpido.learning.noise import Leftover, Noise, Widening
from mpido.learning.pooled import Pools
from mpido.learning.precision import numerical_noise
from mpido.learning.view import View, look
from mpido.mixture.curvature import Curvature
from mpido.mixture.fit import Fit
from mpido.mixture.ladder import Ladder
from mpido.mixture.mixture import Mixture, draw
from mpido.mixture.outliers import screen
from mpido.mixture.scores import Scores, score, whitened_innovations
from mpido.mixture.update import Prediction

SLIGHT_GAIN = 0.01  # in log-likelihood a sample
Readings = tuple[Network, Array, Array]  # with their values and errors
NO_READINGS: Readings = (Network([], 0, np.zeros((0, 0))), np.zeros(0), np.zeros(0))


class Verdict(NamedTuple):
    """What the readings say of the forecast. The defaults are for readings that are not assimilated."""

    log_likelihood: float = 0.0  # in the readings' own units
    numerical_noise: float = 0.0  # its standard error from sampling and fitting
    log_noise_factor: float = 0.0  # the log Bayes factor of the ladder against no process noise
    wild: Array = np.zeros(0, bool)  # of the readings, or of their pools
    white: Array = np.zeros(0)  # the other readings' whitened innovations


class Analysis(NamedTuple):
    state: Expansion
    lost: float  # the share of the variance that was cut off
    leftover: Leftover
    descent: Callable[[], Mixture] | None  # of the new coefficients and then the forecast's, if they differ
    forecast: Mixture  # of its coefficients
    ladder: Ladder
    scores: Scores  # in the readings' own units
    verdict: Verdict = Verdict()


class Analyst(NamedTuple):
    """The filter of one candidate."""

    dynamics: Dynamics
    noise: Noise
    region: Region
    blended: bool  # if so, the mixture is not fitted to the forecast's `Curvature`
    rule: RankRule
    fit: Callable[[Array, Array], Fit]  # takes samples, and how much each coordinate matters
    outlier_rate: float

    def assimilate(
        self,
        state: Expansion,
        widening: Widening,
        ladder: Ladder,
        readings: Readings,
        rng: np.random.Generator,
        pools: Pools | None = None,
    ) -> Analysis:
        """Weigh the readings against the forecast at every level of process noise, and update it."""
        view, gram, fit = self.survey(state, widening, readings)
        scores, view = _scores(fit.mixture, view, ladder.level), pools.seen(view) if pools else view
        wild, log_factor, prediction = screen(fit.mixture, view.observed, *ladder, self.outlier_rate)
        if not np.isfinite(log_factor):
            raise Diverged("its predictions of the readings are not finite")
        after, evidence, posterior = ladder.weigh(prediction)
        verdict = Verdict(
            evidence + log_factor - float(np.log(view.errors).sum()),
            numerical_noise(state, view, fit, prediction, ladder, posterior, self.dynamics.space.team),
            evidence - float(prediction.log_likelihoods(ladder.levels[:1])[0]),
            wild,
            whitened_innovations(fit.mixture, prediction.condensed),
        )
        if self.blended:
            wider = Prediction(self._curvature(state, view).widened(fit.mixture), prediction.condensed)
            posterior = ladder.weigh(wider)[2]
        size, shapes = posterior.means.shape[1], len(self.noise.rows)
        posterior = posterior.marginal(np.r_[: state.rank, size - shapes : size])
        forecast = fit.mixture.marginal(np.arange(state.rank))
        renewed = self._rebuild(state, gram, forecast, posterior, widening, after.level, rng)
        return Analysis(*renewed, forecast, after, scores, verdict)

    def coast(
        self,
        state: Expansion,
        widening: Widening,
        ladder: Ladder,
        readings: Readings,
        rng: np.random.Generator,
    ) -> Analysis:
        """Score the readings, if there are any, but only add the noise to the forecast."""
        view, gram, fit = self.survey(state, widening, readings)
        forecast, scores = (
            fit.mixture.marginal(np.arange(state.rank)),
            _scores(fit.mixture, view, ladder.level),
        )
        if not (ladder.level or self.noise.forced):
            leftover = Leftover(widening.factor @ widening.factor.T, widening.life)
            return Analysis(state, 0.0, leftover, None, forecast, ladder, scores)
        widened = forecast.with_normals(len(self.noise.rows))
        renewed = self._rebuild(state, gram, forecast, widened, widening, ladder.level, rng)
        return Analysis(*renewed, forecast, ladder, scores)

    def survey(self, state: Expansion, widening: Widening, readings: Readings) -> tuple[View, Array, Fit]:
        """Return the readings' view, the Gram matrix of the modes, and the forecast's mixture."""
        view = look(state, self.noise, widening.factor, *readings)
        gram = self.dynamics.space.inner(state.fields[1:], state.fields[1:])
        sizes = np.zeros(len(view.samples))
        sizes[: state.rank] = np.sqrt(gram.diagonal())
        sizes = np.maximum(sizes / (sizes.max() or 1), 1e-3)
        if self.blended:
            curvature = self._curvature(state, view)
            return view, gram, curvature.fit(lambda rest: self.fit(rest, sizes[curvature.parameters :]))
        fit = self.fit(view.samples, sizes)
        if len(fit.mixture.weights) > 1:
            # Components that only imitate a parameter's bound do worse than one Gaussian that is cut there.
            gaussian = fit.mixture.collapsed()
            if self._cut_gain(state, gaussian) > fit.gain + self._cut_gain(state, fit.mixture) - SLIGHT_GAIN:
                fit = Fit(gaussian, fit.mixture, 0.0)
        return view, gram, fit

    def _curvature(self, state: Expansion, view: View) -> Curvature:
        return Curvature.of(view.samples, state.fixed - 1, self.dynamics.space.team.sum)

    def _cut_gain(self, state: Expansion, mixture: Mixture) -> float:
        return self.region.gain_from_cutting(_of_parameters(state, mixture))

    def _rebuild(
        self,
        state: Expansion,
        gram: Array,
        forecast: Mixture,
        mixture: Mixture,
        widening: Widening,
        level: float,
        rng: np.random.Generator,
    ) -> tuple[Expansion, float, Leftover, Callable[[], Mixture]]:
        """Return new samples of a mixture over the coefficients and the noise, and what was cut off."""
        space, noise, covariance = self.dynamics.space, self.noise, mixture.covariance
        across = space.inner(state.fields[1:], noise.rows)
        factor = np.eye(len(covariance))
        factor[state.rank :, state.rank :] = noise.at_level(widening, level)
        grams = np.block([[gram, across], [across.T, noise.gram]])
        span = Span(
            state.fields[0], [state.fields[1:], noise.rows], grams, factor, state.parameters[: state.fixed]
        )
        reduced = reduce_span(self.dynamics, span, mixture.mean, covariance, self.rule)
        kept, own = covariance @ reduced.coordinates.T, np.s_[state.rank :, state.rank :]
        rest = covariance - kept @ kept.T
        sized = factor @ rest @ factor.T
        # What the noise shares with the modes cancels in the state, so only the rest of it was cut off.
        whole, apparent = np.sum(sized * grams), np.sum(sized[own] * noise.gram)
        cut = widening.factor @ rest[own] @ widening.factor.T
        cut *= np.clip(whole / apparent, 0, 1) if apparent > 0 else 1
        draws = draw(mixture.mapped(reduced.coordinates), state.samples, rng)
        moved = self._confine(new := expand(reduced, draws, space.team), state, forecast, mixture)

        def descent() -> Mixture:
            to_new = moved[1:, 1:] @ reduced.coordinates
            shift = np.pad(moved[1:, 0] - to_new @ mixture.mean, (0, state.rank))
            return mixture.mapped(np.vstack([to_new, np.eye(state.rank, len(covariance))]), shift)

        return new, reduced.lost, Leftover(cut, widening.life), descent

    def _confine(self, new: Expansion, old: Expansion, forecast: Mixture, posterior: Mixture) -> Array:
        """Move the new samples' parameters within their bounds. The mixtures are of the old coefficients."""
        team, values = self.dynamics.space.team, new.parameter_samples()
        moved = self.region.confine(
            team.gather(values), _of_parameters(old, forecast), _of_parameters(old, posterior)
        )
        return move_parameters(new, moved[:, team.share(new.samples)] - values, team)


def _of_parameters(state: Expansion, mixture: Mixture) -> Mixture:
    """Return the parameters' distribution under a mixture of the state's coefficients."""
    own = mixture.marginal(np.arange(state.fixed - 1))
    return own.mapped(state.parameters[1 : state.fixed].T, state.parameters[0])


def _scores(mixture: Mixture, view: View, level: float) -> Scores:
    innovation, spread, pit, crps = score(mixture, view.observed, level)
    return Scores(innovation * view.errors, spread * view.errors, pit, crps * view.errors)
