"""One analysis: from a forecast and some readings to the posterior and the evidence."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.do.expansion import Expansion, mean_products, principal_axes
from mpido.do.parameters import Distribution
from mpido.do.rank import RankRule
from mpido.do.rebuild import Span, expand, reduce_span
from mpido.dynamics.interface import Dynamics
from mpido.dynamics.sensors import Network, Sensors
from mpido.mixture.fit import Fit, refit_halves
from mpido.mixture.ladder import Ladder
from mpido.mixture.mixture import Mixture, draw
from mpido.mixture.outliers import screen
from mpido.mixture.scores import Scores, score, whitened_innovations
from mpido.mixture.update import Condensed, Observed, Prediction, condense, log_sum

MAX_CURVED = 8  # extra coordinates for what is not linear in the readings
LEAST_CURVED = 1e-3  # the variance, in squared errors, that earns one
BLOCK_VALUES = 2_000_000


class Noise(NamedTuple):
    """The directions in which the state is widened: the model's own forcing, then the process noise."""

    rows: Array
    gram: Array
    forced: int  # how many are the model's own

    @classmethod
    def of(cls, dynamics: Dynamics, shapes: int) -> "Noise":
        forcing = dynamics.random_forcing()
        rows = dynamics.noise_basis(shapes) if shapes else dynamics.zeros(0)
        rows = np.vstack([forcing, rows]) if len(forcing) else rows
        return cls(rows, dynamics.space.inner(rows, rows), len(forcing))

    def sizes(self, elapsed: float, time_scale: float) -> Array:
        """Return each direction's standard deviation after some time, at a level of one."""
        return np.sqrt(elapsed / np.where(np.arange(len(self.rows)) < self.forced, 1.0, time_scale))


class View(NamedTuple):
    """The readings as linear functions of some white coordinates, of which the coefficients come first."""

    observed: Observed
    samples: Array  # (coordinate, sample)
    errors: Array  # (reading,) the units of `observed`


def look(
    state: Expansion, noise: Noise, sizes: Array, network: Network, values: Array, errors: Array
) -> View:
    """Linearise the readings. What is not linear in the coefficients becomes a few more coordinates."""

    def linearise(sensors: Sensors) -> Array:
        quiet = np.zeros((len(noise.rows), state.fixed - 1))
        inputs = np.vstack(
            [sensors.inputs(state.fields, state.parameters), sensors.inputs(noise.rows, quiet)]
        )
        step = 1.0 if sensors.is_linear else 1e-5
        centre = sensors.read(inputs[:1])
        return np.vstack([centre, (sensors.read(inputs[0] + step * inputs[1:]) - centre) / step])

    rows = len(state.fields)
    linear = network.collect(linearise, rows + len(noise.rows))
    expected, pushed, samples = linear[:rows], linear[rows:].T * sizes, state.coefficients[1:]
    if curved := [(places, sensors) for places, sensors in network.groups if not sensors.is_linear]:
        expected, samples, errors = _with_curvature(state, curved, expected, errors)
    # Errors that readings share act like forcing, but never enter the state.
    modes, pushed = expected[1:].T / errors[:, None], np.hstack([network.shared, pushed]) / errors[:, None]
    known = network.shared.shape[1] + noise.forced
    observed = Observed((values - expected[0]) / errors, modes, *np.split(pushed, [known], axis=1))
    return View(observed, samples, errors)


def _with_curvature(
    state: Expansion, groups: Sequence[tuple[Array, Sensors]], expected: Array, errors: Array
) -> tuple[Array, Array, Array]:
    a, team = state.coefficients, groups[0][1].dynamics.space.team
    places, parts = np.concatenate([places for places, _ in groups]), []
    for _, sensors in groups:
        inputs = sensors.inputs(state.fields, state.parameters)
        blocks = np.array_split(a, 1 + a.shape[1] * inputs.shape[1] // BLOCK_VALUES, axis=1)
        parts.append(np.vstack([sensors.read(block.T @ inputs) for block in blocks]).T)
    readings = np.vstack(parts)
    regression = team.sum(readings @ a.T) / state.samples
    rest = (readings - regression @ a) / errors[places, None]
    # A few random combinations of the readings span the leading part of the rest.
    sketch = np.random.default_rng(0).standard_normal((min(2 * MAX_CURVED, len(rest)), len(rest))) @ rest
    variances, axes = principal_axes(mean_products(sketch, sketch, state.samples, team))
    real = variances > 1e-12 * max(variances[0], 1)
    white = (axes[:, real] / np.sqrt(variances[real])).T @ sketch
    loadings = team.sum(rest @ white.T) / state.samples
    variances, axes = principal_axes(loadings.T @ loadings)
    axes = axes[:, variances > LEAST_CURVED][:, :MAX_CURVED]
    loadings = loadings @ axes
    unexplained = team.sum((rest**2).sum(axis=1)) / state.samples - (loadings**2).sum(axis=1)
    expected, widened = np.pad(expected, ((0, axes.shape[1]), (0, 0))), errors.copy()
    expected[:, places] = np.hstack([regression, loadings * errors[places, None]]).T
    widened[places] *= np.sqrt(1 + np.maximum(unexplained, 0))
    return expected, np.vstack([a[1:], axes.T @ white]), widened


class Verdict(NamedTuple):
    """What the readings say of the forecast."""

    log_likelihood: float  # in the readings' own units
    numerical_noise: float  # its standard error from sampling and fitting
    log_noise_factor: float  # the log Bayes factor of the ladder against no process noise
    wild: Array
    scores: Scores  # in the readings' own units
    white: Array  # the tame readings' whitened innovations
    ladder: Ladder  # given the readings
    posterior: Mixture  # of the view's coordinates, then the noise's


def judge(view: View, fit: Fit, halves: Sequence[Mixture], ladder: Ladder, outlier_rate: float) -> Verdict:
    """Weigh the readings against the forecast's mixture, at every level of process noise."""
    wild, log_factor = screen(fit.mixture, view.observed, *ladder, outlier_rate)
    condensed = condense(view.observed.only(~wild))
    prediction = Prediction(fit.mixture, condensed)
    joint = prediction.log_joint(ladder.levels)
    by_level = log_sum(joint, axis=1)
    after, evidence = ladder.given(by_level)
    weights = np.exp(log_sum(ladder.log_weights[:, None] + joint, axis=0) - evidence)
    first, second, rival = (_evidence(mixture, condensed, ladder) for mixture in (*halves, fit.rival))
    innovation, spread, pit, crps = score(fit.mixture, view.observed, ladder.level)
    return Verdict(
        evidence + log_factor - float(np.log(view.errors).sum()),
        float(np.hypot(first - second, rival - evidence) / 2),
        evidence - float(by_level[0]),
        wild,
        Scores(innovation * view.errors, spread * view.errors, pit, crps * view.errors),
        whitened_innovations(fit.mixture, condensed),
        after,
        prediction.posterior(weights, after.level),
    )


def _evidence(mixture: Mixture, condensed: Condensed, ladder: Ladder) -> float:
    return ladder.given(Prediction(mixture, condensed).log_likelihoods(ladder.levels))[1]


class Analyst(NamedTuple):
    """The filter of one candidate."""

    dynamics: Dynamics
    noise: Noise
    priors: Sequence[Distribution]
    rule: RankRule
    fit: Callable[[Array, Array], Fit]  # takes samples, and how much each coordinate matters
    outlier_rate: float

    def assess(self, state: Expansion, view: View, ladder: Ladder) -> tuple[Verdict, Array, int]:
        """Return the verdict, the Gram matrix of the modes, and the number of components."""
        space = self.dynamics.space
        gram = space.inner(state.fields[1:], state.fields[1:])
        sizes = np.zeros(len(view.samples))
        sizes[: state.rank] = np.sqrt(gram.diagonal())
        fit = self.fit(view.samples, np.maximum(sizes / (sizes.max() or 1), 1e-3))
        first = np.arange(state.samples)[space.team.share(state.samples)] % 2 == 0
        halves = refit_halves(view.samples, first, fit.mixture, space.team.sum)
        return judge(view, fit, halves, ladder, self.outlier_rate), gram, len(fit.mixture.weights)

    def update(
        self, state: Expansion, gram: Array, posterior: Mixture, sizes: Array, rng: np.random.Generator
    ) -> tuple[Expansion, float]:
        """Return new samples of the posterior, cut back to few modes, and the share of variance cut off.

        The posterior is over the coefficients, any extra coordinates, and the noise's directions at `sizes`.
        """
        space, noise, total = self.dynamics.space, self.noise, posterior.means.shape[1]
        posterior = posterior.mapped(np.eye(total)[np.r_[: state.rank, total - len(sizes) : total]])
        across = space.inner(state.fields[1:], noise.rows)
        span = Span(
            state.fields[0],
            [state.fields[1:], noise.rows],
            np.block([[gram, across], [across.T, noise.gram]]),
            np.r_[np.ones(state.rank), sizes],
            state.parameters[: state.fixed],
        )
        reduced = reduce_span(self.dynamics, span, posterior.mean, posterior.covariance, self.rule)
        draws = draw(posterior.mapped(reduced.coordinates), state.samples, rng)
        return expand(reduced, draws, self.priors, space.team), reduced.lost
