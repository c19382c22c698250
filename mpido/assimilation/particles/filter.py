"""The particle filter, as a forecast and an analysis. Every rank of a group carries all the particles."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from mpido.arrays import Array
from mpido.assimilation.analysis import Analysis, CycleReadings, Evidence, FilterState, Update
from mpido.assimilation.forecast import Forecast
from mpido.assimilation.particles import kalman
from mpido.assimilation.particles.kalman import Prediction, Weighing
from mpido.assimilation.particles.paths import PROCESS_NOISE, PathModel, Paths, Progress
from mpido.assimilation.particles.tempering import Moved, Population, effective_size, resampled, reweighed
from mpido.do.expansion import Expansion
from mpido.do.members import expansion_of
from mpido.do.rank import RankRule
from mpido.dynamics.stepping import Stepper
from mpido.errors import Diverged
from mpido.mixture.mixture import square_root
from mpido.mixture.noise_levels import NoiseLevels
from mpido.mixture.scores import Scores, mean_magnitude
from mpido.models.model import Model
from mpido.randomness import generator

FEW = 30  # effective particles, which cannot tell a reading's tail probability


class ParticleFilter(Forecast, Analysis):
    """`FilterState.particles` is what it goes on from. Each analysis makes an expansion for output."""

    def __init__(self, model: Model, stepper: Stepper, seed: int) -> None:
        self.model, self.stepper, self.dynamics, self.seed = model, stepper, stepper.dynamics, seed
        self.paths = PathModel(model, stepper.dynamics)

    def prior(self, model: Model, stepper: Stepper, seed: int, time: float) -> FilterState:
        count = self.model.samples
        shares = [generator(self.seed, f"particle {name}").permutation(count) for name in self.paths.names]
        scores = ndtri((np.reshape(shares, (-1, count)) + 0.5) / count)
        paths = self.paths.begin(scores, time)
        paths.log_likelihood[~np.isfinite(paths.mean).all(axis=0)] = -np.inf
        population = Population(paths, np.full(count, -np.log(count)))
        state = self._expansion(population, generator(self.seed, "prior"))
        particles = _packed(population, Progress(time, time), 0.0)
        return FilterState(state, time, NoiseLevels.start(False), particles=particles)

    def advance(self, stepper: Stepper, estimate: FilterState, end: float) -> FilterState:
        population, progress, stated = self.unpacked(estimate)
        paths = population.paths
        self.stepper.checkpointer.check_stop()
        with np.errstate(all="ignore"):
            parameters = self.paths.parameters(paths.scores)
            state = self.paths.forecast(paths, parameters, estimate.time, end)[0]
        population = replace(population, paths=paths.with_state(state))
        return replace(estimate, time=end, particles=_packed(population, progress, stated))

    def forecast_only(
        self, forecast: FilterState, elapsed: float, readings: CycleReadings, rng: np.random.Generator
    ) -> Update:
        old, progress, stated = self.unpacked(forecast)
        with np.errstate(all="ignore"):
            old, _, scores = self._predicted(old, progress, forecast.time, readings, learns=False)
        particles = _packed(old, progress.after(forecast.time, False), stated)
        state = self._expansion(old, rng)
        return Update(replace(forecast, state=state, particles=particles), scores, self._noise_level(old))

    def assimilate(
        self, forecast: FilterState, elapsed: float, readings: CycleReadings, rng: np.random.Generator
    ) -> Update:
        """Weigh each particle by its likelihood. Their weighted mean is the marginal likelihood."""
        old, progress, stated = self.unpacked(forecast)
        record: list[tuple[float, CycleReadings]] = []

        def rerun(scores: Array) -> Moved:
            self.stepper.checkpointer.check_stop()
            if not record:
                record.extend([*readings.earlier(-np.inf), (forecast.time, readings)])
            return Moved(*self.paths.rerun(scores, progress.start, record)[:2])

        with np.errstate(all="ignore"):
            old, prediction, scores = self._predicted(old, progress, forecast.time, readings, learns=True)
            paths, weighing = self.paths.weigh(old.paths, prediction, readings)
            new = reweighed(old, paths, rerun, rng)
            if record:  # the particles are no longer those that were weighed
                few = new.paths.scores[:, resampled(new.log_weights, rng)[:200]]
                outlying = np.nanmean(self.paths.rerun(few, progress.start, record)[2].outlying, axis=1)
            else:
                outlying = np.nan_to_num(weighing.outlying) @ np.exp(new.log_weights)
            white = _whitened(old.log_weights, weighing, outlying > 0.5)
        # The cycles' errors are summed as squares, so each states what it adds to the greatest so far.
        evidence = Evidence(
            new.log_evidence - old.log_evidence,
            np.sqrt(max(new.variance - stated, 0)),
            np.log(self._chance_of_no_noise(old) / self._chance_of_no_noise(new)),
            outlying > 0.5,
            white,
        )
        particles = _packed(new, progress.after(forecast.time, True), max(stated, new.variance))
        posterior = replace(forecast, state=self._expansion(new, rng), particles=particles)
        return Update(posterior, scores, self._noise_level(new), evidence)

    def _predicted(
        self, population: Population, progress: Progress, time: float, readings: CycleReadings, learns: bool
    ) -> tuple[Population, Prediction, Scores]:
        paths = self.paths.with_noise(population.paths, progress, time, learns)
        prediction = kalman.predict(paths.state, self.paths.parameters(paths.scores), readings)
        shared = np.square(readings.operator.shared).sum(axis=1) / readings.errors**2
        variances = prediction.variances(paths.state) + shared[:, None] * prediction.errors**2
        scores = _scores(population.log_weights, readings.values[:, None] - prediction.mean, variances)
        return replace(population, paths=paths), prediction, scores

    def _noise_level(self, population: Population) -> float:
        return float(np.exp(population.log_weights) @ self.paths.noise_size(population.paths.scores)) ** 2

    def _chance_of_no_noise(self, population: Population) -> float:
        chance = np.exp(population.log_weights) @ (self.paths.noise_size(population.paths.scores) == 0)
        return max(float(chance), PROCESS_NOISE.chance_of_none / len(population.log_weights))

    def _expansion(self, population: Population, rng: np.random.Generator) -> Expansion:
        paths = population.paths
        log_weights = np.where(paths.state.is_finite, population.log_weights, -np.inf)
        if not np.isfinite(log_weights).any():
            raise Diverged("it blew up for all values of its parameters")
        paths = paths.take(resampled(log_weights, rng))
        states = self.drawn(paths.state, rng)
        rank = len(paths.mean) + len(self.dynamics.parameters)
        return expansion_of(self.dynamics, states, self.paths.parameters(paths.scores), RankRule(rank, rank))

    def drawn(self, state: kalman.Gaussians, rng: np.random.Generator) -> Array:
        """Return a state (particle, entry) for each particle."""
        states = state.mean.T
        if state.covariance.any():
            sizes, correlations = state.standardised()
            states = states + sizes.T * np.matvec(
                square_root(correlations), rng.standard_normal(states.shape)
            )
        return np.where(self.paths.is_positive.T, np.maximum(states, 0), states)

    def unpacked(self, estimate: FilterState) -> tuple[Population, Progress, float]:
        """Return the population, its progress, and the variance of the evidence that has been stated."""
        log_evidence, variance, stated, start, time, cycles, has_learned = estimate.particles[:7].tolist()
        rows, size = estimate.particles[7:].reshape(-1, estimate.state.samples), self.dynamics.space.size
        ends = np.cumsum([len(self.paths.names), size, size**2, size])
        scores, mean, covariance, peak, (log_likelihood, log_weights) = np.split(rows, ends)
        paths = Paths(scores, mean, covariance.reshape(size, size, -1), peak, log_likelihood)
        progress = Progress(start, time, int(cycles), bool(has_learned))
        return Population(paths, log_weights, log_evidence, variance), progress, stated


def _packed(population: Population, progress: Progress, stated: float) -> Array:
    totals = [population.log_evidence, population.variance, stated, *progress]
    return np.concatenate([np.ravel(part) for part in (totals, *population.paths, population.log_weights)])


def _scores(log_weights: Array, misses: Array, variances: Array) -> Scores:
    """Score each reading alone, under the mixture of the particles' Gaussians."""
    is_sound = np.isfinite(misses + variances).all(axis=0) & np.isfinite(log_weights)
    if not is_sound.any():
        raise Diverged("its predictions of the readings are not finite")
    weights, misses, variances = softmax(log_weights[is_sound]), misses[:, is_sound], variances[:, is_sound]
    innovation, pairs = misses @ weights, weights * np.roll(weights, 1)  # neighbours are independent draws
    between = mean_magnitude(misses - np.roll(misses, 1, axis=1), variances + np.roll(variances, 1, axis=1))
    return Scores(
        innovation,
        np.sqrt((variances + (misses - innovation[:, None]) ** 2) @ weights),
        ndtr(misses / np.sqrt(variances)) @ weights,
        mean_magnitude(misses, variances) @ weights - between @ pairs / (2 * pairs.sum() or 1),
    )


def _whitened(log_weights: Array, weighing: Weighing, outliers: Array) -> Array:
    """Return the normal score of each reading under its prediction from all before it (Rosenblatt 1952)."""
    white = []
    for log_likelihoods, innovations in zip(weighing.log_likelihoods, weighing.innovations, strict=True):
        log_weights = np.where(np.isfinite(innovations), log_weights, -np.inf)
        limit = 8.0 if effective_size(log_weights) > FEW else 1.0
        white.append(np.clip(ndtri(softmax(log_weights) @ ndtr(np.nan_to_num(innovations))), -limit, limit))
        log_weights = log_weights + np.nan_to_num(log_likelihoods, nan=-np.inf)
    return np.nan_to_num(white)[~outliers]
