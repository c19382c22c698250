"""The forecast and the analysis of runs that were already made. Readings correct their error, not them."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, ndtri

from mpido.arrays import Array
from mpido.assimilation.analysis import Analysis, CycleReadings, Evidence, FilterState, Update
from mpido.assimilation.forecast import Forecast
from mpido.assimilation.local.observed import gaussian_scores
from mpido.assimilation.misfit.explanation import Explanation
from mpido.assimilation.misfit.maps import corrected_map
from mpido.assimilation.misfit.observed import Seen, seen_by
from mpido.assimilation.misfit.series import Hypothesis
from mpido.assimilation.misfit.settings import ErrorSettings
from mpido.do.expansion import Expansion
from mpido.dynamics.interface import Dynamics
from mpido.dynamics.stepping import Stepper
from mpido.mixture.noise_levels import NoiseLevels
from mpido.mixture.scores import Scores
from mpido.models.external.playback import Playback
from mpido.models.model import Model
from mpido.randomness import generator

HOPELESS = 100.0  # nats behind, at which the run is no longer taken as possibly exact
RAW = "raw/"


class MisfitAnalysis(Forecast, Analysis):
    """The evidence is the mean of two: that of the run as exact, and that of the run with an error."""

    def __init__(self, model: Model, playback: Dynamics, seed: int) -> None:
        assert isinstance(playback, Playback) and playback.space.output_grid.own
        self.model, self.playback, self.seed = model, playback, seed
        self.settings = ErrorSettings(model, playback.space.output_grid.own)
        options = model.filter
        self.hypotheses = {
            name: Hypothesis(has_error, self.settings.effects, options.outlier_rate, self.settings.longest)
            for name, has_error in (("erring/", True), ("exact/", False))[not options.process_noise :]
        }

    def prior(self, model: Model, stepper: Stepper, seed: int, time: float) -> FilterState:
        first = {
            name: Explanation(own, -np.log(len(self.hypotheses))) for name, own in self.hypotheses.items()
        }
        state = self._state(_likeliest(first), time)
        return FilterState(state, time, NoiseLevels.start(False), learned=_stored(first))

    def advance(self, stepper: Stepper, estimate: FilterState, end: float) -> FilterState:
        stepper.checkpointer.check_stop()
        return replace(estimate, time=end)

    def _state(self, explanation: Explanation, time: float) -> Expansion:
        """Return an expansion that holds the samples of the parameters, and nothing else."""
        count, samples = len(self.settings.priors), self.model.samples
        mean, precision = explanation.parameters(count)
        shares = [
            (generator(self.seed, f"sample {name}").permutation(samples) + 0.5) / samples
            for name in self.settings.priors
        ]
        scores = np.linalg.solve(np.linalg.cholesky(precision).T, ndtri(np.reshape(shares, (count, samples))))
        values = self.settings.parameters(mean[:, None] + scores)
        centres, deviations = values.mean(axis=1), np.maximum(values.std(axis=1), 1e-300)
        coefficients = np.vstack([np.ones(samples), (values - centres[:, None]) / deviations[:, None]])
        own = self.playback.space.communicator.share(samples)
        parameters = np.vstack([centres, np.diag(deviations)])
        return Expansion(self.playback.zeros(1 + count), parameters, coefficients[:, own], samples)

    def _explanations(self, estimate: FilterState) -> dict[str, Explanation]:
        stored = {name: _under(estimate, name) for name in self.hypotheses}
        return {name: Explanation.restored(self.hypotheses[name], own) for name, own in stored.items() if own}

    def _ready(self, explanation: Explanation, seen: Seen) -> Explanation:
        for key, rows in _by_series(seen).items():
            own = seen.misfits.take(rows)
            explanation = explanation.ready_for(key, own, self.settings.prior(key, own.errors))
        return explanation

    def _scores(self, explanation: Explanation, seen: Seen) -> Scores:
        """Score each reading by its forecast from earlier times."""
        misses, variances = np.empty((2, len(seen.keys)))
        explanation = self._ready(explanation, seen)
        for key, rows in _by_series(seen).items():
            misses[rows], variances[rows], *_ = explanation.series[key].predict(seen.misfits.take(rows))
        return gaussian_scores(misses, variances)

    def forecast_only(
        self, forecast: FilterState, elapsed: float, readings: CycleReadings, rng: np.random.Generator
    ) -> Update:
        best = _likeliest(self._explanations(forecast))
        each, _ = seen_by(self.playback, self.settings, readings, forecast.time)
        return Update(forecast, self._scores(best, each), learned=self._learned(best, _under(forecast, RAW)))

    def assimilate(
        self, forecast: FilterState, elapsed: float, readings: CycleReadings, rng: np.random.Generator
    ) -> Update:
        before = self._explanations(forecast)
        each, means = seen_by(self.playback, self.settings, readings, forecast.time)
        # In a random order, the first few readings stand for them all.
        series = {key: rng.permutation(rows) for key, rows in _by_series(means).items()}
        after, marks = {}, {}
        for name, explanation in before.items():
            explanation, marks[name] = self._ready(explanation, means), np.zeros((3, len(means.keys)))
            for key, rows in series.items():
                explanation, scored = explanation.given(key, means.misfits.take(rows))
                marks[name][:, rows] = scored.white, scored.is_outlier, scored.noise_variances
            after[name] = explanation
        total = float(logsumexp([own.log_weight for own in after.values()]))
        against = after["exact/"].log_weight - before["exact/"].log_weight if "exact/" in after else total
        after = {
            name: replace(own, log_weight=own.log_weight - total)
            for name, own in after.items()
            if own.hypothesis.has_error or own.log_weight - total > -HOPELESS
        }
        best = max(after, key=lambda name: after[name].log_weight)
        white, outliers = marks[best][0], marks[best][1] > 0
        raw = dict(_under(forecast, RAW))
        for key, rows in series.items():
            values = means.misfits.values[rows[~outliers[rows]]]
            raw[key] = raw.get(key, 0) + np.array([len(values), values.sum(), values @ values])
        posterior = replace(
            forecast,
            state=self._state(after[best], forecast.time),
            learned=_stored(after) | {RAW + key: sums for key, sums in raw.items()},
        )
        evidence = Evidence(
            total, float(np.sqrt(marks[best][2].sum())), total - against, outliers, white[~outliers]
        )
        scores = self._scores(_likeliest(before), each)
        return Update(posterior, scores, evidence=evidence, learned=self._learned(after[best], raw))

    def _learned(self, explanation: Explanation, raw: dict[str, Array]) -> dict[str, tuple[float, float]]:
        """Return the error's settings, beside the uncorrected run's bias and root mean square misfit."""
        learned: dict[str, tuple[float, float]] = {}
        for key, series in explanation.series.items():
            count, total, squares = raw[key]
            bias, misfit = -total / max(count, 1), np.sqrt(squares / max(count, 1))
            plain = {"bias": (float(bias), 0.0), "misfit": (float(misfit), 0.0)}
            learned |= {
                f"{name}.{key}": own for name, own in {**plain, **self.settings.by_name(series)}.items()
            }
        return learned

    def maps(self, estimate: FilterState) -> dict[str, Array]:
        space, series, out = self.playback.space, _likeliest(self._explanations(estimate)).series, {}
        for name, field in space.geometry.fields.items():
            levels = len(space.geometry.centres.wet) if field.has_depth else 1
            nothing = np.zeros((2, levels, len(space.output_grid.y), 0))
            moments = corrected_map(space, name, series, estimate.time) if space.counts else nothing
            for suffix, values in zip(("mean", "std"), moments, strict=True):
                out[f"{name}_{suffix}"] = values.T if field.has_depth else values[0].T
        return out


def _likeliest(explanations: dict[str, Explanation]) -> Explanation:
    return max(explanations.values(), key=lambda own: own.log_weight)


def _by_series(seen: Seen) -> dict[str, Array]:
    return {key: np.flatnonzero(seen.keys == key) for key in sorted(set(seen.keys))}


def _stored(explanations: dict[str, Explanation]) -> dict[str, Array]:
    return {
        name + part: values for name, own in explanations.items() for part, values in own.stored().items()
    }


def _under(estimate: FilterState, prefix: str) -> dict[str, Array]:
    return {
        name.removeprefix(prefix): own for name, own in estimate.learned.items() if name.startswith(prefix)
    }
