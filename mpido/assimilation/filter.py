"""One candidate's filter: its prior, and its cycle of forecast and analysis."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from mpido.assimilation.adequacy import failed_tests
from mpido.assimilation.analysis import Analysis, CycleReadings, FilterState, Update
from mpido.assimilation.bounds import Region
from mpido.assimilation.evidence_noise import passed_on
from mpido.assimilation.failure import growth_of_modes, where_it_blows_up
from mpido.assimilation.forecast import Forecast
from mpido.assimilation.methods import method_of
from mpido.assimilation.mixture_analysis import MixtureAnalysis
from mpido.assimilation.observation_model import ObservationModel
from mpido.assimilation.prior import rank_rule, spin_up_plan
from mpido.assimilation.process_noise import TruncatedNoise
from mpido.assimilation.records import CycleDetails, CycleRecord, moments_of
from mpido.assimilation.schedule import Schedule
from mpido.assimilation.stopwatch import Stopwatch
from mpido.do.expansion import Expansion
from mpido.do.parameters import stratified
from mpido.dynamics.interface import Batch, Dynamics
from mpido.dynamics.stepping import Stepper
from mpido.errors import Diverged
from mpido.models.model import Model
from mpido.observations.readings import WITHHELD
from mpido.randomness import generator


def forcing_times(dynamics: Dynamics, begin: float, end: float, forced: bool) -> list[float]:
    """Return the ends of a forecast's legs: random forcing joins in at least once a time scale."""
    legs = max(math.ceil((end - begin) / dynamics.time_scale - 1e-6), 1) if forced else 1
    return np.linspace(begin, end, legs + 1).tolist()


Witness = Callable[[Expansion, Update], None]  # sees each forecast, with what the analysis made of it


class Assimilator:
    """A `Forecast` and an `Analysis`, taken in turns. By default they are those of the model's method.

    It is collective over the ranks that share the dynamics, and keeps nothing from cycle to cycle:

        estimate, observations = assimilator.prior(start), assimilator.observation_model(schedule)
        for cycle in range(len(schedule.times)):
            estimate, record, details = assimilator.cycle(estimate, observations, cycle)
    """

    def __init__(
        self,
        model: Model,
        dynamics: Dynamics,
        seed: int,
        watch: Stopwatch | None = None,
        forecast: Forecast | None = None,
        analysis: Analysis | None = None,
    ) -> None:
        self.model, self.dynamics, self.seed, self.watch = model, dynamics, seed, watch or Stopwatch()
        self.stepper = Stepper(dynamics, max_step=model.max_step or math.inf)
        usual_forecast, usual_analysis = method_of(model, self.stepper, seed)
        self.forecast, self.analysis = forecast or usual_forecast, analysis or usual_analysis
        self.bounds = Region.of(model.distributions).box

    def observation_model(self, schedule: Schedule) -> ObservationModel:
        return ObservationModel(self.model, self.dynamics, schedule)

    def prior(self, start: float) -> FilterState:
        """Return the state at the start, before any reading."""
        with self.watch("prior"):
            early = start - self.model.prior.settle
            make = partial(self.forecast.prior, self.model, self.stepper, self.seed, early)
            try:
                estimate = self.stepper.with_retries(make)
            except Diverged as error:
                plan, window = spin_up_plan(self.model, self.dynamics)
                typical = stratified(self.model.distributions, 1, self.seed, "member").T
                guess = Batch(
                    self.dynamics.first_guess(typical, begin := early - plan.duration - window), typical
                )
                raise self._explained(str(error), guess, begin, early) from None
            return passed_on(self._forecast(estimate, start), self.dynamics) if early < start else estimate

    def _explained(self, cause: str, mean: Batch, time: float, end: float) -> Diverged:
        """Add to a cause where the state blows up. A user's program is not run again to find that out."""
        if self.dynamics.member_files or end <= time:
            return Diverged(cause)
        return Diverged(f"{cause}; {where_it_blows_up(self.stepper, mean, time, end)}")

    def _forecast(self, estimate: FilterState, end: float) -> FilterState:
        """Carry the state to `end`, and again by a sturdier forecast if it diverges."""
        try:
            return self._carry(self.forecast, estimate, end)
        except Diverged:
            if sturdier := self.forecast.sturdier():
                self.stepper.checkpointer.keep(self.dynamics, estimate)  # any later state is a lost one
                with suppress(Diverged):
                    return replace(self._carry(sturdier, estimate, end), is_rough=True)
            raise

    def _carry(self, forecast: Forecast, estimate: FilterState, end: float) -> FilterState:
        """Go in stretches, after any of which a checkpoint may be taken."""
        while True:
            estimate = self.stepper.with_retries(partial(forecast.advance, self.stepper, estimate, end))
            if estimate.time >= end:
                return estimate
            self.stepper.checkpointer.keep(self.dynamics, estimate)

    def cycle(
        self,
        estimate: FilterState,
        observations: ObservationModel,
        cycle: int,
        witness: Witness = lambda forecast, update: None,
    ) -> tuple[FilterState, CycleRecord, CycleDetails]:
        """Forecast to a cycle's time and analyse its readings. Raises Diverged.

        The record's `log_likelihood` is the cycle's marginal likelihood, from which the candidates get their
        probabilities.
        """
        mean, begin = Batch(estimate.state.fields[:1], estimate.state.parameters[:1]), estimate.time
        try:
            forecast, elapsed, growth = self._approach(estimate, observations.schedule, cycle, witness)
            with self.watch("filter"):
                readings = observations.against(forecast.state, cycle)
                rng = generator(self.seed, "analysis", cycle)
                learns = observations.schedule.settings.observations.assimilate and readings.operator.size > 0
                analyse = self.analysis.assimilate if learns else self.analysis.forecast_only
                witness(forecast.state, update := analyse(forecast, elapsed, readings, rng))
                estimate, record, details = self._conclude(
                    update, readings if learns else None, observations, cycle
                )
                record = replace(record, growth=growth, is_rough=forecast.is_rough)
                return replace(estimate, is_rough=False), record, details
        except (Diverged, np.linalg.LinAlgError) as error:
            cause = str(error) if isinstance(error, Diverged) else f"the filter broke down ({error})"
            raise self._explained(cause, mean, begin, float(observations.schedule.times[cycle])) from None

    def _approach(
        self, estimate: FilterState, schedule: Schedule, cycle: int, witness: Witness
    ) -> tuple[FilterState, float, float | None]:
        """Return the forecast at a cycle's time, the length of the last leg to it, and the modes' growth."""
        begin = float(schedule.times[cycle - 1]) if cycle else schedule.settings.time.start
        if estimate.time < begin:  # from a checkpoint of a prior that was still settling
            with self.watch("prior"):
                estimate = passed_on(self._forecast(estimate, begin), self.dynamics)
        with self.watch("filter"):
            end = float(schedule.times[cycle])
            *legs, last = pairwise(forcing_times(self.dynamics, begin, end, self.analysis.adds_forcing))
            self.analysis.make_room()
        for leg, (start, stop) in enumerate(legs, 1):
            if stop > estimate.time:  # or it was done before the checkpoint
                with self.watch("evolve"):
                    estimate = self._forecast(estimate, stop)
                with self.watch("filter"):
                    rng = generator(self.seed, f"forcing {leg}", cycle)
                    update = self.analysis.forecast_only(estimate, stop - start, CycleReadings(), rng)
                    witness(estimate.state, update)
                    self.analysis.make_room()
                self.stepper.checkpointer.keep(self.dynamics, estimate := update.posterior)
        with self.watch("evolve"):
            forecast = self._forecast(estimate, last[1])
            has_modes = isinstance(self.analysis, MixtureAnalysis)
            growth = (
                growth_of_modes(self.dynamics, rank_rule(self.model), estimate, forecast)
                if has_modes
                else None
            )
            return forecast, last[1] - last[0], growth

    def _conclude(
        self, update: Update, assimilated: CycleReadings | None, observations: ObservationModel, cycle: int
    ) -> tuple[FilterState, CycleRecord, CycleDetails]:
        """Add an analysis to the tests of adequacy, and record it."""
        estimate, evidence, schedule = update.posterior, update.evidence, observations.schedule
        superobs = assimilated.superobs if assimilated else None
        outliers = superobs.members(evidence.outliers) if superobs else np.flatnonzero(evidence.outliers)
        # Checkpoints need not hold noise that will have faded, unless withheld readings are yet to meet it.
        gaps = np.diff(schedule.times[cycle : cycle + 2])
        if len(gaps) and not estimate.truncated.share(gaps[0]) and WITHHELD not in schedule.columns:
            estimate = replace(estimate, truncated=TruncatedNoise())
        if assimilated:
            sensors, forecasts = observations.sensors(cycle), assimilated.values - update.scores.innovation
            if superobs:
                sensors, forecasts = sensors[superobs.heads], superobs.weights @ forecasts
            kept, count = ~evidence.outliers, int(evidence.outliers.sum())
            sums = estimate.sums.plus(
                evidence.white,
                forecasts[kept],
                sensors[kept],
                count,
                evidence.log_noise_factor,
                observations.ranks,
            )
            estimate = replace(estimate, sums=sums)

        samples = self.dynamics.space.communicator.gather(estimate.state.parameter_samples())
        samples = np.clip(samples, *self.bounds)
        p_values = estimate.sums.p_values(chi_squares := estimate.sums.chi_squares())
        record = CycleRecord(
            time=estimate.time,
            log_likelihood=evidence.log_likelihood + (observations.values(cycle)[2] if assimilated else 0.0),
            evidence_noise=evidence.numerical_noise,
            modes=estimate.state.rank,
            truncation=update.truncation,
            components=len(update.forecast.weights) if update.forecast else 1,
            noise_level=update.noise_level,
            parameters=moments_of(dict(zip(self.dynamics.parameters, samples, strict=True))),
            p_values=p_values,
            failed_tests=failed_tests(p_values),
            chi_squares=chi_squares,
            outliers=(outliers + schedule.starts[cycle]).tolist(),
            learned=dict(update.learned),
            is_fitted=self.model.takes_maps,
        )
        return estimate, record, CycleDetails(samples, np.array(update.scores))
