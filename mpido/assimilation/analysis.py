"""The third seam: from a forecast and some readings to a posterior and a marginal likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.adequacy import InnovationSums
from mpido.assimilation.observation_operator import ObservationOperator
from mpido.assimilation.process_noise import TruncatedNoise
from mpido.assimilation.superobservations import Superobservations
from mpido.do.expansion import Expansion
from mpido.mixture.information import Rival
from mpido.mixture.mixture import Mixture
from mpido.mixture.noise_levels import NoiseLevels
from mpido.mixture.scores import Scores


@dataclass
class FilterState:
    """All that a candidate carries from one cycle to the next, and so all that a checkpoint holds."""

    state: Expansion
    time: float
    levels: NoiseLevels
    sums: InnovationSums = field(default_factory=InnovationSums)
    truncated: TruncatedNoise = field(default_factory=TruncatedNoise)
    particles: Array = field(default_factory=lambda: np.zeros(0))  # the particle filter's, on every rank
    learned: Mapping[str, Array] = field(default_factory=dict)  # an analysis's own, on every rank
    is_rough: bool = False  # a sturdier forecast stood in, since the last cycle; no checkpoint holds this
    departures: Array | None = None  # the coefficients with which members last set out; nor this


class CycleReadings(NamedTuple):
    """The readings of one time. By default there are none."""

    operator: ObservationOperator = ObservationOperator(lambda divided: [], 0, np.zeros((0, 0)))
    values: Array = np.zeros(0)
    errors: Array = np.zeros(0)  # the standard deviations of their independent part
    superobs: Superobservations | None = None  # the means that stand in for them, where they are dense
    error_formulas: Callable[[Array], Array] | None = None  # see `factors`
    # Those that were assimilated from some time on, with their times.
    earlier: "Callable[[float], list[tuple[float, CycleReadings]]]" = lambda since: []
    error_parameters: tuple[int, ...] = ()  # the numbers of those that any error's formula holds

    def factors(self, parameters: Array) -> Array:
        """Return (row, reading) for rows of parameters: what multiplies errors that are formulas of them."""
        if self.error_formulas is None:
            return np.ones((len(parameters), len(self.values)))
        return self.error_formulas(parameters)

    def with_errors_times(self, factors: Array) -> "CycleReadings":
        operator, superobs = (
            self.operator._replace(shared=self.operator.shared * factors[:, None]),
            self.superobs,
        )
        if superobs:
            superobs = superobs._replace(extra=superobs.extra * (superobs.weights @ factors) ** 2)
        return CycleReadings(operator, self.values, self.errors * factors, superobs)


class Evidence(NamedTuple):
    """What the readings say of the forecast. The defaults are for readings that are not assimilated."""

    log_likelihood: float = 0.0  # log p(these readings | the earlier ones, the model), in their own units
    numerical_noise: float = 0.0  # its standard error from sampling and fitting
    log_noise_factor: float = 0.0  # the log Bayes factor of process noise against none
    outliers: Array = np.zeros(0, bool)  # of the readings, or of their superobservations
    white: Array = np.zeros(0)  # the others' whitened innovations, for the tests of adequacy


class EarlierState(NamedTuple):
    """An earlier analysis, as the readings since then have revised it."""

    fields: Array  # its rows
    ties: Array = np.zeros(0)  # what the analysis keeps of its errors' covariance with the present ones
    maps: Callable[[], dict[str, Array]] | None = None  # as `Analysis.maps` gives them


class Update(NamedTuple):
    """What an analysis gives."""

    posterior: FilterState
    scores: Scores  # of the forecast, in the readings' own units
    noise_level: float = 0.0  # of the process noise that it added
    evidence: Evidence = Evidence()
    truncation: float = 0.0  # the share of the variance that was cut off
    # For smoothing: the forecast's mixture of the old coefficients and, if the coefficients are new, the
    # joint mixture of the new and then the old.
    forecast: Mixture | None = None
    descent: Callable[[], Mixture] | None = None
    # Or, for smoothing over a lag: what these readings make of an earlier state. None if it is too old.
    revise: "Callable[[EarlierState], EarlierState | None] | None" = None
    learned: Mapping[str, tuple[float, float]] = {}  # the filter's own settings, with standard deviations


class Analysis(ABC):
    """A way to weigh readings against a forecast. `elapsed` is the time since it last met this state.

    Every method is collective, and leaves the forecast as it is.
    """

    @property
    def adds_forcing(self) -> bool:
        """Whether it adds the model's random forcing, and so must meet the state once a time scale."""
        return False

    def make_room(self) -> None:  # noqa: B027
        """Give up what memory it can, since a forecast is about to need it."""

    def maps(self, estimate: FilterState) -> dict[str, Array] | None:
        """Return the variables' means and standard deviations, if they are not the expansion's."""
        return None

    def to_revise(self, estimate: FilterState) -> EarlierState:
        """Return an analysis in the form in which `Update.revise` takes it."""
        return EarlierState(estimate.state.fields)

    @abstractmethod
    def assimilate(
        self, forecast: FilterState, elapsed: float, readings: CycleReadings, rng: np.random.Generator
    ) -> Update:
        """Return the state given the readings too, and their marginal likelihood."""

    def forecast_only(
        self, forecast: FilterState, elapsed: float, readings: CycleReadings, rng: np.random.Generator
    ) -> Update:
        """Score the readings, if there are any, and learn nothing from them."""
        return Update(forecast, self.assimilate(forecast, elapsed, readings, rng).scores)

    def expect(
        self, forecast: FilterState, readings: CycleReadings, parameters: Sequence[int]
    ) -> Rival | None:
        """Return the distribution of some readings, and then of exact ones of some parameters, by number.

        None leaves that to the mixture of the expansion's coefficients.
        """
        return None
