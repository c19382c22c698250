"""The cycle of a sea that is seen in maps.

The model carries the best estimate. The errors' covariance is carried wavelength by wavelength, by its linear
physics, and is the same wherever the maps reach. Each sensor keeps what the grid cannot hold. From time to
time the errors' statistics are fitted to the earlier maps, and those are then analysed again.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.analysis import Analysis, CycleReadings, EarlierState, FilterState, Update
from mpido.assimilation.forecast import Forecast
from mpido.assimilation.local.forecast import around_first_guess
from mpido.assimilation.local.neighbourhoods import pivoted_factor
from mpido.assimilation.local.parameters import replace_parameters
from mpido.assimilation.maps.errors import ErrorModel, ErrorSpace, Sampling
from mpido.assimilation.maps.fitting import Likelihood
from mpido.assimilation.maps.knowledge import Knowledge
from mpido.assimilation.maps.on_grid import OnGrid
from mpido.assimilation.maps.prediction import Correction, Prediction
from mpido.assimilation.maps.record import Record
from mpido.assimilation.maps.seen import Seen
from mpido.assimilation.maps.uncertainty import covariance_of, variances_at
from mpido.assimilation.prior import spin_up_plan
from mpido.do.expansion import Expansion
from mpido.do.parameters import Distribution, stratified
from mpido.dynamics.interface import Batch
from mpido.dynamics.output_maps import output_maps
from mpido.dynamics.plane_waves import PlaneWaves
from mpido.dynamics.stepping import Stepper
from mpido.mixture.information import Rival
from mpido.mixture.mixture import Mixture
from mpido.mixture.noise_levels import NoiseLevels
from mpido.models.model import Model

REFITS = {0, *(math.ceil(1.5**power) for power in range(40))}  # the numbers of maps after which it fits
PARAMETER_STEP = 0.1  # of a parameter's normal score
Earlier = Sequence[tuple[float, CycleReadings]]
LOST = 4.0  # times the squared misses that were expected


class Trial(NamedTuple):
    """One fit, and how the earlier readings fare under it."""

    log_density: float
    known: Knowledge
    forecast: Array
    covariance: Array  # of its scores


class MapFilter(Forecast, Analysis):
    """An expansion holds the mean, and samples of the parameters that move no field."""

    def __init__(self, model: Model, stepper: Stepper, waves: PlaneWaves, seed: int) -> None:
        assert model.domain
        self.model, self.stepper, self.waves, self.seed = model, stepper, waves, seed
        self.dynamics, self.ranks = stepper.dynamics, stepper.dynamics.space.communicator
        self.space = ErrorSpace(waves, model.distributions)
        # Coasts and slopes may make a layer with pressure answer a push quite unlike its plane waves.
        pushing = {bool(process.push.any()) for process in waves.processes}
        self.may_not_push = len(pushing) == 2 and (len(waves.flow) > 2 or not waves.flow_turns)
        self.grid = OnGrid(self.dynamics, self.space, model.domain)
        self._errors = lru_cache(maxsize=2)(
            lambda scores, *rest: ErrorModel(self.space, np.array(scores), *rest)
        )

    def errors(self, known: Knowledge) -> ErrorModel:
        return self._errors(tuple(known.scores), Sampling(*known.sampling), bool(known.pushes))

    def prior(self, model: Model, stepper: Stepper, seed: int, time: float) -> FilterState:
        state = around_first_guess(model, self.dynamics, 0, seed, time)
        sampling = Sampling(self.grid.cell, self.dynamics.time_scale)
        known = Knowledge.blank(
            time, np.zeros(len(self.space.priors)), sampling, True, len(self.space.fields)
        )
        state.fields[:1], state.fields[1:] = self._start(self.errors(known).parameters[None], time).fields, 0
        return FilterState(state, time, NoiseLevels.start(False), learned=known._asdict())

    def _start(self, parameters: Array, time: float) -> Batch:
        """Return the state before any reading, for each row of parameters."""
        early = time
        if self.waves.is_forced and self.model.prior_kind == "spun_up":
            early -= spin_up_plan(self.model, self.dynamics)[0].duration
        rows = Batch(self.dynamics.first_guess(parameters, early), parameters)
        if self.model.prior_kind == "file":
            from mpido.models.ensemble_file import read_ensemble  # brings in xarray

            members = read_ensemble(self.model, self.dynamics, time)[0]
            rows.fields[:] = members.reshape(-1, self.dynamics.space.size).mean(axis=0)
        self._carry(rows, early, time)
        return rows

    def _carry(self, rows: Batch, time: float, end: float) -> None:
        before = rows.fields.copy()

        def carry() -> None:
            rows.fields[:] = before
            self.dynamics.constrain(rows, time)
            self.stepper.advance(rows, time, end)

        self.stepper.with_retries(carry)

    def advance(self, stepper: Stepper, estimate: FilterState, end: float) -> FilterState:
        errors, fields = (
            self.errors(Knowledge(**estimate.learned)),
            self.dynamics.copy_of(estimate.state.fields),
        )
        self.waves.couplings = errors.couplings
        mean = Batch(fields[:1], errors.parameters[None])
        self.dynamics.constrain(mean, estimate.time)
        stepper.advance(mean, estimate.time, end := stepper.stretch(mean, estimate.time, end))
        return replace(estimate, state=replace(estimate.state, fields=fields), time=end)

    def _seen(self, known: Knowledge, readings: CycleReadings, mean: Array) -> Seen:
        return Seen(readings, self.waves.flow, mean[None], self.errors(known).parameters[None])

    def _predicted(self, known: Knowledge, readings: CycleReadings, mean: Array, time: float) -> Prediction:
        return Prediction(self.errors(known), self.grid, known, self._seen(known, readings, mean), mean, time)

    def _corrected(self, prediction: Prediction) -> Correction:
        """Correct the prediction's mean in place."""
        correction = prediction.corrected(self.model.filter.outlier_rate)
        prediction.mean[:] += correction.change
        return correction

    def forecast_only(
        self, forecast: FilterState, elapsed: float, readings: CycleReadings, rng: np.random.Generator
    ) -> Update:
        known = Knowledge(**forecast.learned)
        scores = self._predicted(known, readings, forecast.state.fields[0], forecast.time).scores
        revise = partial(self._revised, known, elapsed, None)
        return Update(forecast, scores, revise=revise, learned=self._learned(known))

    def assimilate(
        self, forecast: FilterState, elapsed: float, readings: CycleReadings, rng: np.random.Generator
    ) -> Update:
        known, time, old = Knowledge(**forecast.learned), forecast.time, forecast.state
        fields = self.dynamics.copy_of(old.fields)
        state = Expansion(fields, old.parameters.copy(), old.coefficients.copy(), old.samples)
        seen, is_due = (
            self._seen(known, readings, fields[0]),
            int(known.maps) in REFITS or self._is_lost(known),
        )
        if is_refitted := bool(seen.networks) and is_due:
            known, covariance = self._refitted(known, seen, fields[:1], time)
            replace_parameters(state, self._parameter_samples(known.scores, covariance), self.ranks)
            seen = self._seen(known, readings, fields[0])
        prediction = Prediction(self.errors(known), self.grid, known, seen, fields[0], time)
        correction = self._corrected(prediction)
        return Update(
            replace(forecast, state=state, learned=correction.known._asdict()),
            prediction.scores,
            evidence=correction.evidence,
            # The earlier states' ties are of the old statistics.
            revise=(lambda _: None) if is_refitted else partial(self._revised, known, elapsed, correction),
            learned=self._learned(known),
        )

    def _refitted(self, old: Knowledge, seen: Seen, mean: Array, time: float) -> tuple[Knowledge, Array]:
        """Return what earlier readings tell, and the covariance of its scores. Set `mean` to its forecast.

        Only the places and the time of the present readings are used, so their density is still a forecast's.
        """
        earlier = seen.readings.earlier(old.map_times[0] if len(old.map_times) else -np.inf)
        count, start = len(self.space.parameters), float(old.start)
        tried = self.space.values((old.scores[:count] + PARAMETER_STEP * np.eye(1 + count, count, -1)).T).T
        record = Record(self._free_run(earlier, tried, start), np.diag(tried[1:] - tried[0]))
        sampling = record.sampling(seen, time, old.sampling[1])
        spectra = cache(lambda: list(record.spectra(sampling)))  # on the rank that fits

        def fitted(pushes: bool) -> Trial:
            def fit() -> tuple[Array, Array] | None:
                with suppress(np.linalg.LinAlgError):  # which one rank must not raise alone
                    if spectra():
                        return Likelihood(self.space, sampling, pushes, spectra(), tried[0]).maximised()
                return None

            scores, covariance = self.ranks.once(fit) or (old.scores, np.diag(old.doubt**2))
            known = Knowledge.blank(start, scores, sampling, pushes, len(self.space.fields))
            return Trial(*self._analysed_again(known, earlier, time), covariance)

        trials = [fitted(False), fitted(True)] if self.may_not_push else [fitted(True)]
        _, known, mean[:], covariance = max(trials, key=lambda trial: trial.log_density)
        return known._replace(maps=old.maps, doubt=np.sqrt(np.diag(covariance))), covariance

    def _is_lost(self, known: Knowledge) -> bool:
        """Say whether pushes may be feeding the very errors that they are to correct."""
        return bool(self.may_not_push and known.pushes and known.scale > LOST)

    def _analysed_again(
        self, known: Knowledge, earlier: Earlier, time: float
    ) -> tuple[float, Knowledge, Array]:
        """Return the earlier readings' log density, what they tell, and the forecast for a time."""
        errors, now, log_density = self.errors(known), float(known.start), 0.0
        self.waves.couplings = errors.couplings
        rows = self._start(errors.parameters[None], now)
        for then, readings in earlier:
            self._carry(rows, now, then)
            correction = self._corrected(self._predicted(known, readings, rows.fields[0], then))
            known, now, log_density = correction.known, then, log_density + correction.evidence.log_likelihood
            if self._is_lost(known):
                return -np.inf, known, rows.fields
        self._carry(rows, now, time)
        return log_density, known, rows.fields

    def _free_run(self, earlier: Earlier, parameters: Array, time: float) -> Iterator[tuple[float, Seen]]:
        rows = self._start(parameters, time)
        for then, readings in earlier:
            if self.waves.is_forced:
                self._carry(rows, time, then)
            yield (time := then), Seen(readings, self.waves.flow, rows.fields, parameters)

    def _parameter_samples(self, scores: Array, covariance: Array) -> Array:
        count, normal = len(self.space.parameters), Distribution("normal", 0.0, 1.0)
        draws = stratified(
            dict.fromkeys(self.space.parameters, normal), self.model.samples, self.seed, "sample"
        )
        return self.space.values(
            scores[:count, None] + np.linalg.cholesky(covariance[:count, :count]) @ draws
        )

    def _learned(self, known: Knowledge) -> dict[str, tuple[float, float]]:
        values = self.space.values(known.scores[:, None] + np.outer(known.doubt, [-1, 0, 1]))
        low, middle, high = values.T * self.space.units(Sampling(*known.sampling))
        both = zip(self.space.priors, middle.tolist(), ((high - low) / 2).tolist(), strict=True)
        used = tuple(f"{own.name}." for own in self.waves.processes if known.pushes or not own.push.any())
        return {name: (value, doubt) for name, value, doubt in both if name.startswith(used)}

    def maps(self, estimate: FilterState) -> dict[str, Array]:
        known = Knowledge(**estimate.learned)
        explained = known.explained_at(self.errors(known), estimate.time)
        return self._maps(known, estimate.state.fields, explained)

    def _maps(self, known: Knowledge, fields: Array, explained: Array) -> dict[str, Array]:
        x, y, (across, up), *_ = self.dynamics.space.output_grid
        cells = np.stack(np.meshgrid(x[across], y[up], indexing="ij"), axis=-1)
        variances = variances_at(self.errors(known), known, explained, cells.reshape(-1, 2))
        spreads = dict(zip(self.space.fields, np.sqrt(variances.T), strict=True))
        own = {f"{name}_std": spreads[name].reshape(cells.shape[:2]) for name in self.dynamics.variables}
        return output_maps(self.dynamics, fields[:1]) | own

    def to_revise(self, estimate: FilterState) -> EarlierState:
        """Its ties are its covariance with the latest state, and what is explained of it, by band."""
        known = Knowledge(**estimate.learned)
        explained = known.explained_at(self.errors(known), estimate.time)
        ties = np.array([self.errors(known).climate - explained, explained])
        return EarlierState(estimate.state.fields, ties, partial(self.maps, estimate))

    def _revised(
        self, known: Knowledge, elapsed: float, correction: Correction | None, earlier: EarlierState
    ) -> EarlierState:
        errors, fields = self.errors(known), earlier.fields
        ties, explained = earlier.ties[0] @ errors.propagator(elapsed).mT, earlier.ties[1]
        if correction:
            fields, with_flow = fields.copy(), ties @ self.space.shown.T
            fields[0] += self.grid.correction(correction.kriging, with_flow, errors.sampling.spacing)
            explained = explained + ties @ correction.narrowing @ ties.mT
            ties = ties - ties @ correction.narrowing @ correction.covariance
        return EarlierState(
            fields, np.array([ties, explained]), partial(self._maps, known, fields, explained)
        )

    def expect(self, forecast: FilterState, readings: CycleReadings, parameters: Sequence[int]) -> Rival:
        known, mean = Knowledge(**forecast.learned), forecast.state.fields[:1]
        errors = self.errors(known)
        seen = Seen(readings, self.space.fields, mean, errors.parameters[None])
        covariance = covariance_of(
            errors, known.carried(errors, forecast.time), seen.positions[seen.site], seen.slopes
        )
        factor, rest = pivoted_factor(*covariance)
        white = Mixture(np.ones(1), np.zeros((1, factor.shape[1])), np.eye(factor.shape[1])[None])
        return Rival(1.0, white, seen.predicted[0], factor, np.sqrt(seen.noise(errors.parameters) + rest))
