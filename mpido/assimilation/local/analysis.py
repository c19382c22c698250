"""The local ensemble analysis, for a chaotic state with many independent features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array, LastResult
from mpido.assimilation.analysis import Analysis, CycleReadings, EarlierState, Evidence, FilterState, Update
from mpido.assimilation.local import spreads
from mpido.assimilation.local.entries import Entries
from mpido.assimilation.local.evidence import Conditionals
from mpido.assimilation.local.forecast import within_bounds
from mpido.assimilation.local.nearby import Nearby, PlacedReadings
from mpido.assimilation.local.neighbourhoods import tapered_factor
from mpido.assimilation.local.noise import NumericalNoise
from mpido.assimilation.local.observed import Seen, errors_given, errors_of_means, gaussian_scores, places_of
from mpido.assimilation.local.outliers import find_outliers
from mpido.assimilation.local.parameters import GlobalParameters, log_density
from mpido.assimilation.local.radius import Radius
from mpido.assimilation.local.regions import Table
from mpido.assimilation.local.spreads import ERRORS, INFLATION
from mpido.assimilation.local.transform import local_transforms
from mpido.assimilation.local.tuning import Tuning
from mpido.assimilation.observation_operator import SensorGroup
from mpido.do.designs import Simplex
from mpido.do.expansion import Expansion
from mpido.dynamics.interface import Dynamics
from mpido.errors import Diverged
from mpido.mixture.information import Rival
from mpido.mixture.mixture import Mixture
from mpido.mixture.scores import Scores
from mpido.models.model import Model
from mpido.parallel.portion import Portion
from mpido.randomness import generator

# So few members get their spread right to a quarter at best, and the tests of adequacy allow for that.
SPREAD_DOUBT = 1.25
LEAST_ERROR = 1e-5  # of a reading's spread; rounding would swamp a smaller one
BLOWN_UP = 1e50  # a larger forecast's fourth power would overflow in the tests of adequacy
SMOOTHED_TURNOVERS = 3.0  # of the spread, after which readings tell a past state little but noise


class Learned(NamedTuple):
    """What the filter knows of itself."""

    spreads: Tuning
    widths: Tuning
    noise: NumericalNoise
    turnover: float = 0.0  # the share of the variance that the last analysis took

    @classmethod
    def of(cls, estimate: FilterState) -> "Learned":
        sizes, widths, noise, turnover = (estimate.learned[name] for name in cls._fields)
        return cls(
            Tuning(sizes[0], sizes[1:]), Tuning(widths[0], widths[1:]), NumericalNoise(*noise), turnover[0]
        )

    def as_arrays(self) -> dict[str, Array]:
        arrays = (
            np.vstack(self.spreads),
            np.vstack(self.widths),
            np.array(self.noise),
            np.array([self.turnover]),
        )
        return dict(zip(self._fields, arrays, strict=True))


def _scores(readings: CycleReadings, seen: Seen, inflation: float, parameters: Array) -> Scores:
    portion = readings.operator.portion
    variances = seen.variances(inflation) + errors_given(readings, parameters)[portion.items] ** 2
    return Scores(*portion.whole(np.transpose(gaussian_scores(seen.misses[:, 0], variances))).T)


class LocalAnalysis(Analysis):
    """Transforms the modes region by region, updates the parameters globally, and tunes itself."""

    def __init__(self, model: Model, dynamics: Dynamics) -> None:
        self.model, self.dynamics, self.options = model, dynamics, model.filter
        self.space, self.ranks = dynamics.space, dynamics.space.communicator
        self.parameters, self.entries = GlobalParameters(model, self.ranks), Entries(dynamics)
        self.radius, self._last_nearby = Radius(self.options, self.entries), LastResult[Nearby]()

    def forecast_only(
        self, forecast: FilterState, elapsed: float, readings: CycleReadings, rng: np.random.Generator
    ) -> Update:
        state = forecast.state
        scores = _scores(readings, self._seen(state, readings), 1.0, state.parameters[0])
        learned = self._by_name(Learned.of(forecast)) if forecast.learned else {}
        return Update(forecast, scores, learned=learned)

    def assimilate(
        self, forecast: FilterState, elapsed: float, readings: CycleReadings, rng: np.random.Generator
    ) -> Update:
        """Score the readings with the settings that the earlier ones taught, and then learn from them."""
        state = forecast.state
        seen, positions = self._seen(state, readings), places_of(readings, self.space)
        fitted = self.parameters.positive(readings.error_parameters)
        before, widths, noise, _ = self._prior(forecast, elapsed, positions, fitted)
        inflation = np.exp(before.mean[INFLATION])

        def parameters_at(settings: Array) -> Array:
            values = state.parameters[0].copy()
            values[fitted] = np.exp(settings[ERRORS])
            return values

        scores = _scores(readings, seen, inflation, parameters_at(before.mean))
        placed = self._placed(readings, seen, positions)
        innovations, variances = placed.portion.whole(
            np.column_stack([placed.seen.misses[:, 0], placed.seen.variances(inflation)])
        ).T
        spread = np.sqrt(variances)

        def errors_at(settings: Array) -> Array:
            return np.maximum(errors_of_means(readings, parameters_at(settings)), LEAST_ERROR * spread)

        errors = errors_at(before.mean)
        widths = self.radius.fitted(widths, state.fields[state.fixed :], placed, rng)
        widths, nearby, seen = self.radius.within_rank(widths, placed, errors)
        spent = self.radius.spent(nearby, seen, errors) if state.fixed > 1 else 0.0
        judged, rate = nearby.numbers[nearby.is_own], self.options.outlier_rate
        outliers, log_outliers = find_outliers(
            nearby.nearest, innovations, np.hypot(spread, errors), rate, judged
        )
        outliers[self.ranks.gather(np.flatnonzero(outliers))] = True
        log_outliers = float(self.ranks.sum(np.array([log_outliers]))[0])
        if outliers.all():
            unchanged = self.forecast_only(forecast, 0, CycleReadings(), rng)
            return unchanged._replace(scores=scores, evidence=Evidence(log_outliers, outliers=outliers))
        if outliers.any():
            nearby, seen = nearby.without(outliers), seen.only(~outliers[nearby.numbers])
        numbers, blocks, mixture = nearby.numbers, nearby.blocks, self.parameters.mixture(state)

        stated = Table.of(seen.modes, seen.misses, errors[numbers]), errors[numbers]

        def table_at(settings: Array) -> tuple[Table, Array]:
            """Return the errors of its readings too."""
            if not fitted:
                return stated
            return Table.of(seen.modes, seen.misses, own := errors_at(settings)[numbers]), own

        def predict(settings: Array, steps: list[float]) -> list[Conditionals]:
            return blocks.conditionals(*table_at(settings), np.exp(settings[INFLATION] + np.array(steps)))

        trial = spreads.Trial.of(before, predict, before.mean)
        first, each = trial.seen, np.empty((2, len(errors)))
        each[:, self.ranks.gather(numbers[blocks.own])] = self.ranks.gather(
            np.array([first.unexplained, first.variances])
        )
        white, variances = each.compress(~outliers, axis=1)
        of_state = np.clip(1 - errors[~outliers] ** 2 / variances, 0, 1)
        evidence = self._evidence(first, white, of_state, mixture, before)

        after = spreads.taught(before, predict, trial)
        inflation, (nodes, weights) = np.exp(after.mean[INFLATION]), nearby.lattice
        table, guards = table_at(after.mean)[0], self.options.process_noise
        transforms = local_transforms(nearby.around_nodes(), len(nodes), table, inflation, guards)
        fields = self.entries.transformed(state.fields, transforms, weights)
        new = Expansion(fields, state.parameters.copy(), state.coefficients.copy(), state.samples)
        left, mixing = self._variance(new), np.eye(1)
        turnover, noise = (
            1 - left / (self._variance(state) * inflation**2 or 1),
            noise.after(white, of_state, left),
        )
        evidence = evidence._replace(
            log_likelihood=evidence.log_likelihood + log_outliers,
            numerical_noise=noise.of_cycle(white, of_state, len(state.fields)),
            outliers=outliers,
        )
        if new.fixed > 1:
            pairs = zip(after.mean[ERRORS], after.deviations[ERRORS], strict=True)
            logs = dict(zip(fitted, pairs, strict=True))
            mixing = self.parameters.update(new, mixture, predict(after.mean, [0])[0], spent, logs, rng)

        def revise(earlier: EarlierState) -> EarlierState | None:
            widened, turnovers = earlier.ties if len(earlier.ties) else (1.0, 0.0)
            if turnovers > SMOOTHED_TURNOVERS:
                return None
            rows = self.entries.transformed(earlier.fields, transforms.of_past(widened), weights)
            rows[: new.fixed] = mixing @ rows[: new.fixed]
            return EarlierState(rows, np.array([widened * inflation, turnovers + turnover]))

        learned = Learned(after, widths, noise, turnover)
        posterior = replace(forecast, state=new, learned=learned.as_arrays())
        return Update(posterior, scores, evidence=evidence, revise=revise, learned=self._by_name(learned))

    def expect(self, forecast: FilterState, readings: CycleReadings, parameters: Sequence[int]) -> Rival:
        """The covariances are tapered, or chance ones would make far readings look useful."""
        state, positions = forecast.state, places_of(readings, self.space)
        seen = Seen(*map(readings.operator.portion.whole, self._seen(state, readings)))
        prior, placed = (
            self._prior(forecast, 0, positions, []).widths,
            PlacedReadings(self.entries, positions, seen, Portion(), LastResult()),
        )
        widths = self.radius.fitted(prior, state.fields[state.fixed :], placed, generator(0, "radius"))
        factor, rest = tapered_factor(seen.modes, self.entries.scaled(positions, np.exp(widths.mean)))
        slopes = np.pad(state.parameters[1 : state.fixed, parameters].T, ((0, 0), (0, factor.shape[1])))
        loadings, size = np.vstack([np.hstack([-seen.misses[:, 1:], factor]), slopes]), slopes.shape[1]
        errors = np.sqrt(errors_given(readings, state.parameters[0]) ** 2 + rest)
        centres = np.r_[readings.values - seen.misses[:, 0], state.parameters[0, parameters]]
        white = Mixture(np.ones(1), np.zeros((1, size)), np.eye(size)[None])
        return Rival(1.0, white, centres, loadings, np.pad(errors, (0, len(parameters))))

    def _evidence(
        self, seen: Conditionals, white: Array, of_state: Array, parameters: Mixture, tuning: Tuning
    ) -> Evidence:
        """`of_state` is the share of each reading's variance that the members set."""
        of_errors = tuning.deviations[ERRORS].max(initial=0)
        doubt = np.hypot(of_state.mean() * tuning.deviations[INFLATION], (1 - of_state.mean()) * of_errors)
        allowance = 1 + self.options.process_noise * (SPREAD_DOUBT**2 - 1) * of_state
        return Evidence(log_density(parameters, seen, doubt), white=white / np.sqrt(allowance))

    def _variance(self, state: Expansion) -> float:
        return float(self.space.squares(state.fields[state.fixed :]).sum())

    def _seen(self, state: Expansion, readings: CycleReadings) -> Seen:
        """Return what the rows read of this rank's portion of the readings."""
        design, portion = Simplex.of(state), readings.operator.portion

        def read(sensors: SensorGroup) -> Array:
            inputs = sensors.inputs(state.fields, state.parameters)
            if sensors.is_linear:  # a mode then needs no members
                rows = sensors.read(np.vstack([inputs, 0 * inputs[0]]))
                rows[1:-1] -= rows[-1]
                return rows[:-1]
            members, first = design.spread @ inputs, inputs.shape[1] - state.parameters.shape[1]
            members[:, first:] = within_bounds(self.model, members[:, first:])
            return design.collect @ sensors.read(members)

        rows = readings.operator.collect(read, len(state.fields))
        if portion.ranks.max(float(not (np.abs(rows) < BLOWN_UP).all())):
            raise Diverged("its predictions of the readings are not finite")
        return Seen.of(readings.values[portion.items], rows, state.fixed)

    def _placed(self, readings: CycleReadings, seen: Seen, positions: Array) -> PlacedReadings:
        """Return the readings, or their superobservations if they have any."""
        portion = readings.operator.portion
        if not (superobs := readings.superobs):
            return PlacedReadings(self.entries, positions, seen, portion, self._last_nearby)
        weights = superobs.weights[:, portion.items]
        means = Seen(*(portion.ranks.sum(weights @ part) for part in seen))
        return PlacedReadings(self.entries, positions[superobs.heads], means, Portion(), self._last_nearby)

    def _prior(self, forecast: FilterState, elapsed: float, positions: Array, fitted: list[int]) -> Learned:
        state, errors = forecast.state, self.parameters.logarithms(forecast.state, fitted)
        if not forecast.learned:
            widths = self.radius.first(positions, len(state.fields) - state.fixed)
            climate = self._variance(state) if self.model.prior_kind == "spun_up" else 0
            return Learned(
                spreads.first(self.options.process_noise, errors), widths, NumericalNoise(climate or np.inf)
            )
        last = Learned.of(forecast)
        # A spread that has collapsed is never renewed, so time counts too.
        turnovers = max(last.turnover, min(elapsed / self.dynamics.time_scale, 1) / 8)
        widths = self.radius.later(last.widths, turnovers)
        return Learned(spreads.later(last.spreads, turnovers, errors), widths, last.noise)

    def _by_name(self, learned: Learned) -> dict[str, tuple[float, float]]:
        return {**learned.spreads.by_name(["inflation"]), **self.radius.by_name(learned.widths)}
