"""The fourth seam: a kind of model.

A kind is a subclass of `Model`. It declares its own settings, and answers all that only it can know. To add
one, write its package here and list it in `case/kinds.py`.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat, PrivateAttr, model_validator

from mpido.arrays import Array
from mpido.do.parameters import Distribution
from mpido.formulas.formula import Formula
from mpido.models.domain import GridSettings
from mpido.models.frame import Frame
from mpido.models.magnitudes import TimeScale
from mpido.models.method import (
    FEWEST_LOCAL_MEMBERS,
    LOCAL_MEMBERS,
    LOCAL_SAMPLES,
    MAX_MODES,
    DOSettings,
    FilterSettings,
    Method,
    PriorSettings,
)
from mpido.models.phases import PARTS, Phase
from mpido.settings.mistakes import Key, Mistake
from mpido.settings.sections import Duration, Expression, Name, Section, setting

if TYPE_CHECKING:
    from mpi4py import MPI

    from mpido.dynamics.interface import Dynamics
    from mpido.dynamics.state_space import OwnCells, Points
    from mpido.mesh.map_projection import MapProjection


class Prior(Section):
    """An uncertain parameter has one of these."""

    uniform: tuple[float, float] | None = setting(None, "The least and the greatest value.")
    normal: tuple[float, PositiveFloat] | None = setting(None, "The mean and the standard deviation.")
    lognormal: tuple[PositiveFloat, PositiveFloat] | None = setting(
        None, "The median, and the standard deviation of the logarithm."
    )

    @property
    def kind(self) -> str:
        return next(kind for kind, numbers in self if numbers)

    @property
    def distribution(self) -> Distribution:
        return Distribution(self.kind, *getattr(self, self.kind))

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(numbers is not None for _, numbers in self) != 1:
            raise ValueError("give a number, or one of uniform, normal and lognormal")
        if self.uniform and self.uniform[0] >= self.uniform[1]:
            raise ValueError("the first bound of uniform must be below the second")
        return self


class Listing(Section):
    """How a model enters the list of candidates."""

    weight: PositiveFloat = setting(1.0, "The prior probability, up to a common factor.")
    family: dict[Name, Prior] = setting(
        {},
        "Parameters that may stand in any setting, such as a size. They make this a family, whose members "
        "are drawn from these priors and by `mpido propose`.",
        max_length=6,
    )


class CaseContext(NamedTuple):
    """What a model takes from the case that states it."""

    folder: Path  # that paths start from
    origin: datetime | None  # the date at t = 0, in UTC
    start: float
    first: "Model | None"  # the case's first model, whose map the others share
    is_truth: bool  # of a twin, whose uncertain parameters are drawn as the user states them
    has_start: bool = True  # or else the origin is that of the first reading
    mapped: tuple[str, ...] = ()
    is_twin: bool = False  # whether the readings are simulated
    readers: tuple[Formula, ...] = ()  # the formulas of sensors, which may use its parameters too
    bin: float | None = None  # the time over which readings are averaged


class Workplace(NamedTuple):
    """What a run lends a model that starts programs."""

    folder: Path | None = None  # the model's own, which all its ranks see
    must_stop: Callable[[], bool] = lambda: False  # one rank's view


class Workload(NamedTuple):
    """Guesses at what a model's steps take, from which `session/cost.py` estimates time and memory."""

    step: float
    pressure_solves: int = 0  # in a step
    noisy_fields: int = 0  # that have smooth shapes of noise
    perturbations: int = 0  # such shapes in the prior, for each
    snapshots: int = 21  # of each member of a spin-up
    stages: int = 0  # more copies of the rows, which an implicit step keeps
    hidden_fields: int = 0  # that the method adds to the variables


class Model(Listing):
    """The settings of one candidate. A case states them once, and each candidate may change any.

    A kind must give `table`, `variables` and `build`. The other defaults suit a few plain numbers.
    """

    table: ClassVar[str]  # the key of a case that selects this kind, and is one of its settings
    in_si_units: ClassVar[bool] = False  # or else in units that only its author knows
    has_formulas: ClassVar[bool] = True  # so that candidates can be blended
    vectors_follow_map: ClassVar[bool] = True  # its u and v, which are otherwise read as east and north
    reads_means: ClassVar[bool] = False  # binned readings meet its own means over the bin that has just ended
    most_maps: ClassVar[int] = 1024  # times at which it keeps maps by default, if it has a grid of its own
    methods: ClassVar[tuple[Method, ...]] = ("do",)  # the others need `Dynamics.carry`

    parameters: dict[Name, Annotated[float | Prior, Field(union_mode="left_to_right")]] = setting(
        {}, "Names for formulas to use: each a number, or a prior if it is to be learned."
    )
    definitions: dict[Name, Expression] = setting({}, "Named formulas for other formulas to use.")
    time_scale: Duration | None = setting(None, "The time in which the state changes by about its scale.")
    max_step: Duration | None = setting(None, "A bound on the time step, for forcing that changes quickly.")
    prior: PriorSettings = setting(PriorSettings(), "The state before any reading.")
    do: DOSettings = setting(DOSettings(), "The expansion.")
    filter: FilterSettings = setting(FilterSettings(), "The filter.")

    # Found when the case is read.
    _sets_samples: bool = PrivateAttr(False)
    _sets_rank: bool = PrivateAttr(False)
    _origin: datetime | None = PrivateAttr(None)
    _map_projection: "MapProjection | None" = PrivateAttr(None)
    _mapped: tuple[str, ...] = PrivateAttr(())
    _phases: tuple[Phase, ...] = PrivateAttr(())
    _refinements: int | None = PrivateAttr(None)
    _whole_angles: tuple[Phase, ...] = PrivateAttr(())

    @property
    @abstractmethod
    def variables(self) -> tuple[str, ...]:
        """The names of the state's fields, which readings may measure."""

    @abstractmethod
    def build(self, comm: "MPI.Comm") -> "Dynamics":
        """Return the equations, spread over these ranks. Import what starts MPI in here."""

    def build_in(self, comm: "MPI.Comm", workplace: Workplace) -> "Dynamics":
        """As `build`, within a run."""
        return self.build(comm)

    @property
    def command(self) -> str:
        """The program that it starts, if any, as a shell would take it. The user must allow that."""
        return ""

    def try_command(self, start: float, end: float) -> float:
        """Run that program once, and return the seconds that it took. Raises InputError."""
        return 0.0

    @property
    def cores_per_rank(self) -> int:
        """The cores that each of its ranks keeps busy, with any program that it starts."""
        return 1

    def prepared(self, context: CaseContext) -> Self:
        """Return the model with whatever its formulas need, before they are filled in. Raises Mistake."""
        return self

    def names_allowed(self, key: Key) -> set[str]:
        """Return the names that the formula at a key may hold once it is filled in."""
        return {"t", *self.uncertain, *self.variables}

    def completed(self, context: CaseContext) -> Self:
        """Check the filled-in model, and return it with its files read. Raises Mistake."""
        return self

    def check_span(self, start: float, end: float) -> None:
        """Raise Mistake if it cannot run between these times, as when a file of forcing ends too soon."""

    def faults(self, start: float) -> list[str]:
        """Try any code of the user's, and return a sentence for each fault."""
        return []

    def derived_inputs(self, start: float, until: float) -> dict[str, Any]:
        """Return, by a name in words, what files or code give it up to a time. A run must keep them."""
        return {}

    @property
    def domain(self) -> GridSettings | None:
        return None

    @property
    def points(self) -> int:
        """The entries of each variable."""
        return 1

    @property
    def units(self) -> dict[str, str]:
        """By variable, where they are known."""
        return {}

    @property
    def aliases(self) -> dict[str, str]:
        """Its variables, by other names that a user may know them by."""
        return {}

    @property
    def counts_seconds(self) -> bool:
        """Whether its time is known to be in seconds, so that dated readings may set its start."""
        return self.in_si_units

    @property
    def is_gridded(self) -> bool:
        """Whether its variables are fields in space."""
        return self.domain is not None

    @property
    def map_values(self) -> int:
        """The numbers in one time's maps of the means."""
        return self.points * len(self.variables)

    @property
    def has_depth(self) -> bool:
        return False

    @property
    def own_cells(self) -> "OwnCells | None":
        """Where the cells lie, if it brings a grid of its own."""
        return None

    @property
    def calibrates_forecasts(self) -> bool:
        """Whether hindcasts at the `station` set the spreads of its forecasts."""
        return False

    @property
    def station_depths(self) -> Array:
        """Where sensors can go at the `station`."""
        return np.zeros(1)

    @property
    def station(self) -> tuple[float, float] | None:
        """The longitude and latitude of readings that give none, if it is of one place."""
        return None

    def unreadable(self, variable: str, points: "Points") -> dict[str, Array]:
        """Return, by the reason, the points (x, y, t, depth) at which its own grid lacks a variable."""
        return {}

    def is_land(self, x: Array, y: Array) -> Array:
        return np.zeros(len(x), bool)

    def spread_sensors(self, count: int) -> list[tuple[float, float]]:
        """Return so many places spread over the water, as readings give them, if it can choose any."""
        return []

    @property
    def error_shapes(self) -> int:
        """How many independent patterns of model error it can hold in a field."""
        return self.filter.noise_shapes

    @property
    def point_error(self) -> float:
        """The share of the speed by which u and v at a point may each differ from its own."""
        return 0.0

    @property
    def has_third_moments(self) -> bool:
        """Whether its rate may be curved, so that a step costs the square of the rank."""
        return True

    @property
    def prior_kind(self) -> str:
        return self.prior.kind

    @property
    def most_modes(self) -> int:
        """The greatest rank, where a tolerance chooses it."""
        return max(self.do.modes, self.do.max_modes)

    @property
    def usual_spin_up(self) -> float:
        """The time scales in which members reach its own variability."""
        return 80.0

    @property
    def method(self) -> Method:
        """What carries its uncertainty from one reading to the next."""
        return "do"

    @property
    def samples(self) -> int:
        return LOCAL_SAMPLES if self.is_local and not self._sets_samples else self.do.samples

    @property
    def is_local(self) -> bool:
        """Whether each reading corrects only its surroundings."""
        return (
            self.needs_local_analysis if self.filter.analysis == "auto" else self.filter.analysis == "local"
        )

    @property
    def mappable(self) -> tuple[str, ...]:
        """The variables of which its `Dynamics.plane_waves` can take dense maps."""
        return ()

    @property
    def mapped(self) -> tuple[str, ...]:
        """The variables of which its case has dense maps."""
        return self._mapped

    @property
    def takes_maps(self) -> bool:
        """Whether it takes the filter for maps. A stated rank asks for modes instead."""
        is_wanted = self.filter.analysis == "local" or (
            self.filter.analysis == "auto" and not self._sets_rank
        )
        is_wanted &= not self.phases and not any(prior.mixes for prior in self.distributions.values())
        return is_wanted and bool(self.mapped) and set(self.mapped) <= set(self.mappable)

    @property
    def needs_local_analysis(self) -> bool:
        """Whether a few global modes could not hold its uncertainty."""
        return False

    @property
    def ensemble_size(self) -> int:
        """The members of a local analysis, which are as many as the rows of its expansion."""
        stated = (
            max(self.do.modes, self.do.max_modes) if self._sets_rank else LOCAL_MEMBERS + len(self.uncertain)
        )
        return max(stated, FEWEST_LOCAL_MEMBERS + len(self.uncertain))

    @property
    def start_is_a_guess(self) -> bool:
        """Whether its initial values are plain numbers, which may be off."""
        return True

    @property
    def stated_scales(self) -> Array:
        """For particles: the size of each entry's variations, or NaN where the user gives none."""
        return np.full(self.points * len(self.variables), np.nan)

    @property
    def stated_time_scale(self) -> float | None:
        return self.time_scale

    def own_time_scale(self) -> TimeScale:
        return TimeScale(1.0, ("time_scale",), "time_scale")

    def step_bounds(self) -> Iterator[TimeScale]:
        """Yield times that a step cannot much exceed."""
        if self.max_step:
            yield TimeScale(self.max_step, ("max_step",), "max_step")

    @property
    def cells_across(self) -> float | None:
        """How many cells span its smallest feature, if it can tell. It says how far its grid may err."""
        return None

    def cells_across_state(self, dynamics: "Dynamics", row: Array) -> float | None:
        """Return the same for one state, if the settings alone do not tell. Collective."""
        return None

    def refined(self, times: int) -> Self:
        """Return the model on the first grid that "auto" tries, refined so many times, if its kind can."""
        raise NotImplementedError

    @property
    def refinements(self) -> int | None:
        """How often its grid has been refined, if its spacing is "auto"."""
        return self._refinements

    def workload(self) -> Workload:
        return Workload(self.typical_time.length / 5)

    # The rest is the same for every kind.

    @property
    def typical_time(self) -> TimeScale:
        """The time scale: that in which the state changes by about its own size."""
        if self.time_scale:
            return TimeScale(self.time_scale, ("time_scale",), "time_scale")
        return self.own_time_scale()

    @property
    def map_projection(self) -> "MapProjection | None":
        return self._map_projection

    @property
    def frame(self) -> Frame:
        return Frame(self._origin, self._map_projection, self.domain)

    @property
    def phases(self) -> tuple[Phase, ...]:
        """The parameters that are angles, and are learned as two components each."""
        return self._phases

    @property
    def angles(self) -> tuple[Phase, ...]:
        """All the parameters that are angles, however they are learned."""
        return self._phases + self._whole_angles

    @property
    def given_priors(self) -> dict[str, Distribution]:
        """The priors of the user's own parameters. The weights of a blend are not among them."""
        parts = {name for phase in self.phases for name in phase.components}
        own = {
            name: prior for name, prior in self.distributions.items() if not (prior.mixes or name in parts)
        }
        amplitudes = {phase.amplitude: phase.radius for phase in self.phases if phase.amplitude}
        return own | amplitudes | {phase.name: phase.prior for phase in self.phases}

    @property
    def uncertain(self) -> dict[str, Prior]:
        return {name: prior for name, prior in sorted(self.parameters.items()) if isinstance(prior, Prior)}

    @property
    def known(self) -> dict[str, float]:
        return {name: value for name, value in self.parameters.items() if not isinstance(value, Prior)}

    @property
    def distributions(self) -> dict[str, Distribution]:
        """The priors of what the filter learns."""
        parts = {f"{phase.name}_{part}": phase.part(part) for phase in self.phases for part in PARTS}
        return {name: parts.get(name) or prior.distribution for name, prior in self.uncertain.items()}

    @property
    def typical_parameters(self) -> dict[str, float]:
        """The known parameters, and the medians of the others."""
        medians = {name: prior.distribution.quantile(np.array(0.5)) for name, prior in self.uncertain.items()}
        return self.known | {name: float(value) for name, value in medians.items()}

    def typical(self, formula: Formula) -> float:
        """Return a formula's value at the typical parameters, with zero for all else."""
        return float(formula.evaluate(dict.fromkeys(formula.names, 0.0) | self.typical_parameters))

    def named_values(self) -> dict[str, Formula]:
        """Return the known parameters and the definitions, each in terms of neither."""
        values = {name: Formula(value) for name, value in self.known.items()}
        needs = {name: formula.names & self.definitions.keys() for name, formula in self.definitions.items()}
        try:
            for name in TopologicalSorter(needs).static_order():
                values[name] = self.definitions[name].substitute(values)
        except CycleError as error:
            raise Mistake(("definitions", error.args[1][0]), "it is defined in terms of itself") from None
        except ValueError as error:
            raise Mistake(("definitions", name), str(error)) from None
        return values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._sets_samples = "samples" in self.do.model_fields_set
        self._sets_rank = not self.do.model_fields_set.isdisjoint({"modes", "max_modes"})
        if max(self.do.modes, self.do.max_modes) > MAX_MODES and self.has_third_moments:
            raise ValueError(f"do: only an ocean without advection may have more than {MAX_MODES} modes")
        if self.filter.method not in ("auto", *self.methods):
            raise ValueError(f"filter.method: this kind of model takes only {', '.join(self.methods)}")
        names = [*self.variables, *self.parameters, *self.definitions]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"{twice[0]} names more than one variable, parameter or definition")
        if len(self.uncertain) >= min(MAX_MODES, self.do.samples / 5):
            raise ValueError(
                f"there must be under {MAX_MODES} uncertain parameters, and five samples for each"
            )
        return self
