"""The local ensemble analysis, for a chaotic state with many independent features."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.analysis import Analysis, CycleReadings, Evidence, FilterState, Update
from mpido.assimilation.local.evidence import Blocks, Conditionals
from mpido.assimilation.local.forecast import within_bounds
from mpido.assimilation.local.members import Simplex
from mpido.assimilation.local.neighbourhoods import ReadingPlaces, lattice
from mpido.assimilation.local.observed import Seen, errors_given, errors_of_means, gaussian_scores, places_of
from mpido.assimilation.local.outliers import find_outliers
from mpido.assimilation.local.parameters import GlobalParameters, log_density
from mpido.assimilation.local.settings import INFLATION, RATE, FilterTuning
from mpido.assimilation.local.transform import local_transforms
from mpido.assimilation.local.tuning import Tuning, unexplained
from mpido.assimilation.observation_operator import SensorGroup
from mpido.do.expansion import Expansion
from mpido.dynamics.interface import Dynamics
from mpido.errors import Diverged
from mpido.mixture.mixture import Mixture
from mpido.models.model import Model

# So few members get their spread right to a quarter at best, and the tests of adequacy allow for that.
SPREAD_DOUBT = 1.25
LEAST_ERROR = 1e-5  # of a reading's spread; rounding would swamp a smaller one


class LocalAnalysis(Analysis):
    """Transforms the modes region by region, updates the parameters globally, and tunes itself."""

    def __init__(self, model: Model, dynamics: Dynamics) -> None:
        self.model, self.dynamics, self.options = model, dynamics, model.filter
        self.space, self.ranks = dynamics.space, dynamics.space.communicator
        self.parameters = GlobalParameters(model, self.ranks)
        entries, points = zip(*map(self.space.entries, dynamics.variables), strict=True)
        self.entries = np.concatenate(entries)
        self.places = np.vstack([self.space.locate(own) for own in points])
        self.is_shared = self.ranks.sum(np.array([len(self.entries)]))[0] > self.space.dimension
        self.tuning = FilterTuning(self.options, self.space, self.places)

    @cached_property
    def adds_forcing(self) -> bool:
        return len(self.dynamics.draw_forcing(1, np.random.default_rng(0))) > 0

    def forecast_only(
        self, forecast: FilterState, elapsed: float, readings: CycleReadings, rng: np.random.Generator
    ) -> Update:
        state = self._forced(forecast.state, elapsed, rng)
        seen, errors = self._seen(state, readings), errors_given(readings, state.parameters[0])
        scores = gaussian_scores(seen.misses[:, 0], seen.variances() + errors**2)
        learned = self.tuning.by_name(_stored_tuning(forecast)) if forecast.learned else {}
        return Update(replace(forecast, state=state), scores, learned=learned)

    def assimilate(
        self, forecast: FilterState, elapsed: float, readings: CycleReadings, rng: np.random.Generator
    ) -> Update:
        """Score the readings with the settings that the earlier ones taught, and then learn from them."""
        state, fitted = (
            self._forced(forecast.state, elapsed, rng),
            self.parameters.positive(readings.error_parameters),
        )
        seen, positions = self._seen(state, readings), places_of(readings, self.space)
        before = self._prior_tuning(forecast, elapsed, positions, fitted)
        inflation, widths = np.exp(before.mean[INFLATION]), np.exp(before.mean[self.tuning.widths])

        def parameters_at(settings: Array) -> Array:
            values = state.parameters[0].copy()
            values[fitted] = np.exp(settings[self.tuning.errors])
            return values

        variances = seen.variances(inflation) + errors_given(readings, parameters_at(before.mean)) ** 2
        scores = gaussian_scores(seen.misses[:, 0], variances)
        if superobs := readings.superobs:
            seen, positions = Seen(*(superobs.weights @ part for part in seen)), positions[superobs.heads]
        spreads = np.sqrt(seen.variances(inflation))

        def errors_at(settings: Array) -> Array:
            return np.maximum(errors_of_means(readings, parameters_at(settings)), LEAST_ERROR * spreads)

        misses, rate = (
            (seen.misses[:, 0], np.hypot(spreads, errors_at(before.mean))),
            self.options.outlier_rate,
        )
        outliers, log_outliers = find_outliers(self._scaled(positions, widths), *misses, rate)
        if not (kept := ~outliers).any():
            return Update(
                replace(forecast, state=state), scores, evidence=Evidence(log_outliers, outliers=outliers)
            )
        seen, positions = Seen(*(part[kept] for part in seen)), positions[kept]
        blocks = Blocks(self._scaled(positions, widths), self.ranks)

        def predict(settings: Array) -> Conditionals:
            modes, stretch = (
                np.exp(settings[INFLATION]) * seen.modes,
                np.exp(settings[self.tuning.widths]) / widths,
            )
            return blocks.conditionals(modes, seen.misses, errors_at(settings)[kept], stretch)

        first, mixture = predict(before.mean), self.parameters.mixture(state)
        evidence = self._evidence(first, errors_at(before.mean)[kept], mixture, before)
        evidence = evidence._replace(log_likelihood=evidence.log_likelihood + log_outliers, outliers=outliers)

        after = before.given(predict, first, RATE)
        after.mean[INFLATION] = max(after.mean[INFLATION], 0)
        transform = self._transform(seen, positions, errors_at(after.mean)[kept], after.mean)
        new = Expansion(
            transform(state.fields), state.parameters.copy(), state.coefficients.copy(), state.samples
        )
        turnover = 1 - self._variance(new) / (self._variance(state) * np.exp(2 * after.mean[INFLATION]) or 1)
        if new.fixed > 1:
            logs = zip(after.mean[self.tuning.errors], after.deviations[self.tuning.errors], strict=True)
            self.parameters.update(
                new, mixture, predict(after.mean), dict(zip(fitted, logs, strict=True)), rng
            )
        posterior = replace(
            forecast, state=new, learned={**after._asdict(), "turnover": np.array([turnover])}
        )
        return Update(posterior, scores, evidence=evidence, learned=self.tuning.by_name(after))

    def _evidence(self, seen: Conditionals, errors: Array, parameters: Mixture, tuning: Tuning) -> Evidence:
        of_state = np.clip(1 - errors**2 / seen.variances, 0, 1)
        of_errors = tuning.deviations[self.tuning.errors].max(initial=0)
        doubt = np.hypot(of_state.mean() * tuning.deviations[INFLATION], (1 - of_state.mean()) * of_errors)
        # Other members would move the forecast by about its spread over the root of their number.
        noise = np.sqrt(of_state.sum() / self.model.ensemble_size)
        allowance = 1 + self.options.process_noise * (SPREAD_DOUBT**2 - 1) * of_state
        white = unexplained(seen) / np.sqrt(allowance)
        return Evidence(log_density(parameters, seen, doubt), float(noise), white=white)

    def _variance(self, state: Expansion) -> float:
        free = state.fields[state.fixed :]
        return float(self.ranks.sum(np.array([np.einsum("ij,ij,j->", free, free, self.space.weights)]))[0])

    def _forced(self, state: Expansion, elapsed: float, rng: np.random.Generator) -> Expansion:
        """Return the state with draws of the model's own random forcing added to its free modes."""
        if not (self.adds_forcing and elapsed):
            return state
        fields, free = self.dynamics.copy_of(state.fields), len(state.fields) - state.fixed
        fields[state.fixed :] += np.sqrt(elapsed / free) * self.dynamics.draw_forcing(free, rng)
        return replace(state, fields=fields)

    def _seen(self, state: Expansion, readings: CycleReadings) -> Seen:
        design = Simplex.of(state)
        parameters = within_bounds(self.model, design.spread @ state.parameters)

        def read(sensors: SensorGroup) -> Array:
            fields = sensors.inputs(state.fields, state.parameters[:, :0])
            return sensors.read(np.hstack([design.spread @ fields, parameters]))

        rows = design.collect @ readings.operator.collect(read, len(parameters))
        if not np.isfinite(rows).all():
            raise Diverged("its predictions of the readings are not finite")
        return Seen.of(readings.values, rows, state.fixed)

    def _prior_tuning(
        self, forecast: FilterState, elapsed: float, positions: Array, fitted: list[int]
    ) -> Tuning:
        state, errors = forecast.state, self.parameters.logarithms(forecast.state, fitted)
        if not forecast.learned:
            return self.tuning.first(positions, len(state.fields) - state.fixed, errors)
        # A spread that has collapsed is never renewed, so time counts too.
        turnovers = max(forecast.learned["turnover"][0], min(elapsed / self.dynamics.time_scale, 1) / 8)
        return self.tuning.later(_stored_tuning(forecast), turnovers, errors)

    def _scaled(self, positions: Array, widths: Array) -> ReadingPlaces:
        return ReadingPlaces(positions / widths, self.space.periods / widths)

    def _transform(
        self, seen: Seen, positions: Array, errors: Array, settings: Array
    ) -> Callable[..., Array]:
        """Return what gives the rows, given the parameters. A rank works only around its own entries."""
        widths, fixed = np.exp(settings[self.tuning.widths]), seen.misses.shape[1]
        nodes, weights = lattice(self.places / widths, self.space.periods / widths)
        if self.is_shared:
            nodes, weights = (part[self.ranks.share(len(nodes))] for part in (nodes, weights))
        modes, misses = (part / errors[:, None] for part in (seen.modes, seen.misses))
        inflation, guards = float(np.exp(settings[INFLATION])), self.options.process_noise
        transforms = local_transforms(
            nodes, self._scaled(positions, widths), modes, misses, inflation, guards
        )

        def transform(rows: Array) -> Array:
            changed = transforms.apply(rows[:, self.entries], weights)
            changed = self.ranks.sum(changed) if self.is_shared else changed
            changed[:fixed] += rows[:fixed, self.entries]
            out = self.dynamics.copy_of(rows)
            out[:, self.entries] = changed
            return out

        return transform


def _stored_tuning(estimate: FilterState) -> Tuning:
    return Tuning(estimate.learned["mean"], estimate.learned["covariance"])
