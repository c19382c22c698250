"""One analysis: from a forecast and some readings to the posterior and the evidence."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.do.bounds import Marginal, confined
from mpido.do.expansion import Expansion
from mpido.do.parameters import Distribution
from mpido.do.rank import RankRule
from mpido.do.rebuild import Span, expand, move_parameters, reduce_span
from mpido.dynamics.interface import Dynamics
from mpido.dynamics.sensors import Network
from mpido.errors import Diverged
from mpido.learning.view import Noise, View, look
from mpido.mixture.fit import Fit, refit_halves
from mpido.mixture.ladder import Ladder
from mpido.mixture.mixture import Mixture, draw
from mpido.mixture.outliers import screen
from mpido.mixture.scores import Scores, score, whitened_innovations
from mpido.mixture.update import Prediction, log_sum

Readings = tuple[Network, Array, Array]  # with their values and errors
NO_READINGS: Readings = (Network([], 0, np.zeros((0, 0))), np.zeros(0), np.zeros(0))


class Verdict(NamedTuple):
    """What the readings say of the forecast. The defaults are for readings that are not assimilated."""

    log_likelihood: float = 0.0  # in the readings' own units
    numerical_noise: float = 0.0  # its standard error from sampling and fitting
    log_noise_factor: float = 0.0  # the log Bayes factor of the ladder against no process noise
    wild: Array = np.zeros(0, bool)
    white: Array = np.zeros(0)  # the other readings' whitened innovations


class Analysis(NamedTuple):
    state: Expansion
    lost: float  # the share of the variance that was cut off
    components: int
    ladder: Ladder
    scores: Scores  # in the readings' own units
    verdict: Verdict = Verdict()


class Analyst(NamedTuple):
    """The filter of one candidate."""

    dynamics: Dynamics
    noise: Noise
    priors: Sequence[Distribution]
    rule: RankRule
    fit: Callable[[Array, Array], Fit]  # takes samples, and how much each coordinate matters
    outlier_rate: float

    def assimilate(
        self, state: Expansion, elapsed: float, ladder: Ladder, readings: Readings, rng: np.random.Generator
    ) -> Analysis:
        """Weigh the readings against the forecast at every level of process noise, and update it."""
        view, gram, fit = self._survey(state, elapsed, readings)
        wild, log_factor, prediction = screen(fit.mixture, view.observed, *ladder, self.outlier_rate)
        joint = prediction.log_joint(ladder.levels)
        by_level = log_sum(joint, axis=1)
        after, evidence = ladder.given(by_level)
        verdict = Verdict(
            evidence + log_factor - float(np.log(view.errors).sum()),
            self._numerical_noise(state, view, fit, prediction, ladder, evidence),
            evidence - float(by_level[0]),
            wild,
            whitened_innovations(fit.mixture, prediction.condensed),
        )
        if not np.isfinite(verdict.log_likelihood):
            raise Diverged("its predictions of the readings are not finite")
        weights = np.exp(log_sum(ladder.log_weights[:, None] + joint, axis=0) - evidence)
        posterior = prediction.posterior(weights, after.level)
        size, shapes = posterior.means.shape[1], len(self.noise.rows)
        posterior = posterior.marginal(np.r_[: state.rank, size - shapes : size])
        new, lost = self._rebuild(state, gram, posterior, elapsed, after.level, rng)
        self._confine(new, state, fit.mixture, posterior)
        return Analysis(new, lost, len(weights), after, _scores(fit.mixture, view, ladder.level), verdict)

    def coast(
        self, state: Expansion, elapsed: float, ladder: Ladder, readings: Readings, rng: np.random.Generator
    ) -> Analysis:
        """Score the readings, if there are any, but only add the noise to the forecast."""
        view, gram, fit = self._survey(state, elapsed, readings)
        scores, new, lost = _scores(fit.mixture, view, ladder.level), state, 0.0
        if ladder.level or self.noise.forced:
            widened = fit.mixture.marginal(np.arange(state.rank)).with_normals(len(self.noise.rows))
            new, lost = self._rebuild(state, gram, widened, elapsed, ladder.level, rng)
            self._confine(new, state, widened, widened)
        return Analysis(new, lost, len(fit.mixture.weights), ladder, scores)

    def _survey(self, state: Expansion, elapsed: float, readings: Readings) -> tuple[View, Array, Fit]:
        """Return the readings' view, the Gram matrix of the modes, and the forecast's mixture."""
        view = look(state, self.noise, self.noise.sizes(elapsed, self.dynamics.time_scale), *readings)
        gram = self.dynamics.space.inner(state.fields[1:], state.fields[1:])
        sizes = np.zeros(len(view.samples))
        sizes[: state.rank] = np.sqrt(gram.diagonal())
        return view, gram, self.fit(view.samples, np.maximum(sizes / (sizes.max() or 1), 1e-3))

    def _numerical_noise(
        self, state: Expansion, view: View, fit: Fit, prediction: Prediction, ladder: Ladder, evidence: float
    ) -> float:
        """Compare the evidence between fits to each half of the samples, and with the rival size's."""

        def under(mixture: Mixture) -> float:
            return ladder.given(Prediction(mixture, prediction.condensed).log_likelihoods(ladder.levels))[1]

        team, size, sampling = self.dynamics.space.team, len(fit.mixture.weights), 0.0
        if size > 1:  # one Gaussian needs only the mean and covariance, which draws are made to match
            first = np.arange(state.samples)[team.share(state.samples)] % 2 == 0
            one, other = refit_halves(view.samples, first, fit.mixture, team.sum)
            sampling = under(one) - under(other)
        fitting = under(fit.rival) - evidence if len(fit.rival.weights) != size else 0.0
        return float(np.hypot(sampling, fitting) / 2)

    def _rebuild(
        self,
        state: Expansion,
        gram: Array,
        mixture: Mixture,
        elapsed: float,
        level: float,
        rng: np.random.Generator,
    ) -> tuple[Expansion, float]:
        """Return new samples of a mixture over the coefficients and the noise, and the share cut off."""
        space, noise = self.dynamics.space, self.noise
        sizes = noise.sizes(elapsed, self.dynamics.time_scale)
        sizes[noise.forced :] *= np.sqrt(level)
        across = space.inner(state.fields[1:], noise.rows)
        span = Span(
            state.fields[0],
            [state.fields[1:], noise.rows],
            np.block([[gram, across], [across.T, noise.gram]]),
            np.r_[np.ones(state.rank), sizes],
            state.parameters[: state.fixed],
        )
        reduced = reduce_span(self.dynamics, span, mixture.mean, mixture.covariance, self.rule)
        draws = draw(mixture.mapped(reduced.coordinates), state.samples, rng)
        return expand(reduced, draws, space.team), reduced.lost

    def _confine(self, new: Expansion, old: Expansion, forecast: Mixture, posterior: Mixture) -> None:
        """Move the new samples' parameters within their bounds. The mixtures are of the old coefficients."""

        def marginal(mixture: Mixture, k: int) -> Marginal:
            loadings, centre = old.parameters[None, 1 : old.fixed, k], old.parameters[0, k]
            weights, means, variances = mixture.marginal(np.arange(old.fixed - 1)).mapped(loadings, centre)
            return weights, means.ravel(), np.sqrt(variances.ravel())

        moves = new.parameter_samples()
        for k, (values, prior) in enumerate(zip(moves, self.priors, strict=True)):
            moves[k] = confined(values, marginal(forecast, k), marginal(posterior, k), prior.support) - values
        move_parameters(new, moves, self.dynamics.space.team)


def _scores(mixture: Mixture, view: View, level: float) -> Scores:
    innovation, spread, pit, crps = score(mixture, view.observed, level)
    return Scores(innovation * view.errors, spread * view.errors, pit, crps * view.errors)
