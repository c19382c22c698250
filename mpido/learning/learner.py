"""One candidate: its prior, and its cycle of forecast and analysis."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from mpido.arrays import Array
from mpido.case.ensemble_file import read_ensemble
from mpido.case.model import Model
from mpido.case.resolved import distributions
from mpido.case.settings import Settings
from mpido.do import priors
from mpido.do.bounds import Region
from mpido.do.evolution import evolve
from mpido.do.expansion import Expansion
from mpido.do.rank import RankRule
from mpido.dynamics.interface import Batch, Dynamics
from mpido.dynamics.stepping import Stepper
from mpido.errors import Diverged
from mpido.learning.adequacy import Tally, failed_tests
from mpido.learning.analysis import NO_READINGS, Analysis, Analyst, Readings
from mpido.learning.noise import Leftover, Noise
from mpido.learning.observer import Observer
from mpido.learning.pooled import Pools
from mpido.learning.stopwatch import Stopwatch
from mpido.mixture.fit import Fit, fit_mixture, fit_with_scikit_learn
from mpido.mixture.ladder import Ladder
from mpido.observations.readings import WITHHELD
from mpido.randomness import generator
from mpido.storage.records import Details, Record

T = TypeVar("T")
CAUTIONS = (1.0, 2.0, 4.0)  # by which the time step is cut, before a blow-up is believed
SPIN_UP, ADJUSTMENT, WINDOW = 80.0, 6.0, 10.0  # in time scales


@dataclass
class Belief:
    """All that a candidate carries from one cycle to the next."""

    state: Expansion
    time: float
    ladder: Ladder
    tally: Tally = field(default_factory=Tally)
    leftover: Leftover = field(default_factory=Leftover)


def cautiously(stepper: Stepper, job: Callable[[], T]) -> T:
    """Do a job that takes time steps, and again with shorter ones if it blows up."""
    for stepper.caution in CAUTIONS[:-1]:
        try:
            return job()
        except Diverged:
            continue
    stepper.caution = CAUTIONS[-1]
    return job()


def forcing_times(dynamics: Dynamics, begin: float, end: float, forced: bool) -> list[float]:
    """Return the ends of a forecast's legs: random forcing joins in at least once a time scale."""
    legs = max(math.ceil((end - begin) / dynamics.time_scale - 1e-6), 1) if forced else 1
    return np.linspace(begin, end, legs + 1).tolist()


def spin_up_plan(model: Model, dynamics: Dynamics) -> tuple[priors.SpinUp, float]:
    """Return the plan, and the window that follows it."""
    prior, scale = model.prior, dynamics.time_scale
    duration = SPIN_UP * scale if prior.spin_up is None else prior.spin_up
    window = WINDOW * scale if prior.window is None else prior.window
    return priors.SpinUp(duration, ADJUSTMENT * scale, prior.spread), window


class Learner:
    """Collective over the ranks that share the dynamics. It keeps nothing from cycle to cycle."""

    def __init__(
        self, settings: Settings, model: Model, dynamics: Dynamics, watch: Stopwatch | None = None
    ) -> None:
        self.settings, self.model, self.dynamics, self.watch = settings, model, dynamics, watch or Stopwatch()
        self.stepper = Stepper(dynamics, max_step=model.max_step or math.inf)
        self.priors, do = distributions(model), model.do
        fixed = RankRule(do.modes, do.modes)
        self.rule = RankRule(1, max(do.modes, do.max_modes), do.tolerance) if do.tolerance else fixed
        self.witness: Callable[[Expansion, Analysis], None] = lambda forecast, analysis: None

    @cached_property
    def analyst(self) -> Analyst:
        options = self.model.filter
        noise = Noise.of(self.dynamics, options.noise_shapes * options.process_noise)
        region, blended = Region.of(self.priors), any(prior.mixes for prior in self.priors.values())
        return Analyst(self.dynamics, noise, region, blended, self.rule, self._fit, options.outlier_rate)

    def _fit(self, samples: Array, sizes: Array) -> Fit:
        team, most = self.dynamics.space.team, self.model.filter.max_components
        if self.model.filter.mixture == "scikit-learn":
            return fit_with_scikit_learn(team.gather(samples), most, self.settings.seed % 2**32)
        return fit_mixture(samples, most, sizes, team.sum)

    def start(self) -> Belief:
        """Return the prior."""
        with self.watch("prior"):
            start, ladder = self.settings.time.start, Ladder.start(self.model.filter.process_noise)
            early = start - self.model.prior.settle
            belief = Belief(cautiously(self.stepper, lambda: self._prior(early)), early, ladder)
            return self._forecast(belief, start) if early < start else belief

    def _prior(self, time: float) -> Expansion:
        prior, rule = self.model.prior, self.rule._replace(least=self.model.do.modes)
        request = priors.Request(self.priors, self.model.do.samples, rule, self.settings.seed, time)
        if prior.kind == "kl":
            return priors.kl_prior(self.dynamics, request, prior.spread)
        if prior.kind == "file":
            return priors.ensemble_prior(
                self.dynamics, request, *read_ensemble(self.model, self.dynamics, time)
            )
        members = max(prior.members, 2 * len(self.priors))
        return priors.spun_up_prior(self.stepper, request, members, *spin_up_plan(self.model, self.dynamics))

    def _forecast(self, belief: Belief, end: float) -> Belief:
        """Carry a belief to `end` in stretches, after any of which a checkpoint may be taken."""

        def attempt() -> Belief:
            state, time = belief.state, belief.time
            fields = self.dynamics.zeros(len(state.fields))
            fields[:] = state.fields
            new = replace(state, fields=fields, coefficients=state.coefficients.copy())
            rows = Batch(fields, state.parameters, np.zeros(0))
            self.dynamics.constrain(rows, time)
            stop = self.stepper.stretch(rows, time, end)
            evolve(self.stepper, new, time, stop, self.rule)
            return replace(belief, state=new, time=stop)

        while (belief := cautiously(self.stepper, attempt)).time < end:
            self.stepper.keeper.keep(self.dynamics, belief)
        return belief

    def cycle(self, belief: Belief, observer: Observer, cycle: int) -> tuple[Belief, Record, Details]:
        """Forecast to a cycle's time and analyse its readings. Raises Diverged."""
        try:
            return self._cycle(belief, observer, cycle)
        except np.linalg.LinAlgError as error:
            raise Diverged(f"the filter broke down ({error})") from None

    def _cycle(self, belief: Belief, observer: Observer, cycle: int) -> tuple[Belief, Record, Details]:
        times = observer.timetable.times
        begin, end = float(times[cycle - 1]) if cycle else self.settings.time.start, float(times[cycle])
        if belief.time < begin:  # from a checkpoint of a prior that was still settling
            with self.watch("prior"):
                belief = self._forecast(belief, begin)
        with self.watch("filter"):
            forced = self.analyst.noise.forced
        stops = forcing_times(self.dynamics, begin, end, bool(forced))
        legs = len(stops) - 1
        for leg, (start, stop) in enumerate(pairwise(stops), 1):
            if leg < legs and stop <= belief.time:  # done before the checkpoint
                continue
            with self.watch("evolve"):
                belief, elapsed = self._forecast(belief, stop), stop - start
            if leg < legs:
                with self.watch("filter"):
                    rng = generator(self.settings.seed, f"forcing {leg}", cycle)
                    analysis = self._analyse(belief, elapsed, NO_READINGS, rng)
                    belief = replace(belief, state=analysis.state, leftover=analysis.leftover)
                self.stepper.keeper.keep(self.dynamics, belief)
        with self.watch("filter"):
            return self._conclude(belief, elapsed, observer, cycle)

    def _learns_from(self, readings: Readings) -> bool:
        return self.settings.observations.assimilate and readings[0].size > 0

    def _analyse(
        self,
        belief: Belief,
        elapsed: float,
        readings: Readings,
        rng: np.random.Generator,
        pools: Pools | None = None,
    ) -> Analysis:
        widening, ladder = self.analyst.noise.after(elapsed, belief.leftover), belief.ladder
        if belief.tally.count:
            ladder = ladder.later(1 - belief.leftover.share(elapsed))
        if self._learns_from(readings):
            analysis = self.analyst.assimilate(belief.state, widening, ladder, readings, rng, pools)
        else:  # until readings have set its level, process noise is only a guess
            ladder = ladder if belief.tally.count else Ladder.start(learned=False)
            analysis = self.analyst.coast(belief.state, widening, ladder, readings, rng)
        self.witness(belief.state, analysis)
        return analysis

    def _conclude(
        self, belief: Belief, elapsed: float, observer: Observer, cycle: int
    ) -> tuple[Belief, Record, Details]:
        values, errors, log_jacobian = observer.values(cycle)
        readings, rng = (
            (observer.network(cycle), values, errors),
            generator(self.settings.seed, "analysis", cycle),
        )
        pools = observer.pools(cycle) if (learned := self._learns_from(readings)) else None
        analysis = self._analyse(belief, elapsed, readings, rng, pools)
        wild = pools.members(analysis.verdict.wild) if pools else np.flatnonzero(analysis.verdict.wild)
        gaps = np.diff(observer.timetable.times[cycle : cycle + 2])
        # Checkpoints need not hold noise that will have faded, unless withheld readings are yet to meet it.
        faded = len(gaps) and not analysis.leftover.share(gaps[0])
        spent = faded and WITHHELD not in observer.timetable.columns
        belief = replace(belief, state=analysis.state, leftover=Leftover() if spent else analysis.leftover)
        if learned:
            verdict = analysis.verdict
            names, forecasts = observer.sensor_names(cycle), values - analysis.scores.innovation
            if pools:
                names, forecasts = names[pools.heads], pools.weights @ forecasts
            sensors, forecasts = names[~verdict.wild].tolist(), forecasts[~verdict.wild]
            tally = belief.tally.plus(
                verdict.white, forecasts, sensors, int(verdict.wild.sum()), verdict.log_noise_factor
            )
            belief = replace(belief, ladder=analysis.ladder, tally=tally)

        samples = self.dynamics.space.team.gather(belief.state.parameter_samples())
        samples = np.clip(samples, *self.analyst.region.box)
        p_values = belief.tally.p_values()
        record = Record(
            time=belief.time,
            log_likelihood=analysis.verdict.log_likelihood + learned * log_jacobian,
            evidence_noise=analysis.verdict.numerical_noise,
            modes=belief.state.rank,
            truncation=analysis.lost,
            components=len(analysis.forecast.weights),
            noise_level=analysis.ladder.level,
            parameters={
                name: (float(v.mean()), float(v.std())) for name, v in zip(self.priors, samples, strict=True)
            },
            p_values=p_values,
            failed_tests=failed_tests(p_values),
            outliers=(wild + observer.timetable.starts[cycle]).tolist(),
        )
        return belief, record, Details(samples, np.array(analysis.scores))
