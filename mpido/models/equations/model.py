"""The kinds of model that `[equations]` and `system` select, and the method that suits each."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import InstanceOf, PositiveFloat, PrivateAttr, model_validator

from mpido.arrays import Array
from mpido.do.parameters import stratified
from mpido.dynamics.integrators import FLOOR
from mpido.models.equations.conformance import check_system
from mpido.models.equations.recognition import describe_system
from mpido.models.equations.solver import Solver
from mpido.models.equations.system import System
from mpido.models.equations.traits import TRIALS, positive_variables, run_trial
from mpido.models.magnitudes import TimeScale
from mpido.models.method import Method
from mpido.models.model import CaseContext, Model
from mpido.parallel.communicator import communicator_of
from mpido.settings.mistakes import Key, Mistake
from mpido.settings.sections import ZERO, Expression, Name, Section, setting

if TYPE_CHECKING:
    from mpi4py import MPI

    from mpido.dynamics.interface import Dynamics

FEW_ENTRIES, MOST_FOR_PARTICLES = 12, 50  # a particle's work grows as the cube of its entries
ENTRIES_A_MODE = 1.5  # that a global analysis can follow, where the state is chaotic
LARGE = 100  # entries; a larger state's `step` is taken to be too dear for a thousand members
WANDERING_FLOOR = 1.0  # among many wandering entries one is always near zero, and needs no more digits
MOST_FORCED = 10_000  # entries, each of which takes a row in a global analysis
MEMBERS = 1000
PARTICLES = {True: 4000, False: 12_000}  # by whether there is process noise, which makes each dearer
MOST_NUMBERS = 5e7  # in all members together, unless the user asks for more


class Equation(Section):
    """One variable of a model without a grid."""

    rate: Expression = setting(..., "Its rate of change: a formula of the variables, the parameters and t.")
    initial: Expression = setting(ZERO, "Its value at the start: a number, or a formula of the parameters.")
    scale: PositiveFloat = setting(
        1.0, "The typical size of its variations. With a given start, the default is its own size."
    )
    noise: float = setting(0.0, "Its own random forcing, per square root of time.", ge=0)


class GridlessModel(Model):
    """Any model that can state itself as a `System`. It chooses its prior and its method by trying that."""

    methods = ("do", "members", "particles")
    rate_is_formulas: ClassVar[bool] = False

    _sets_prior: bool = PrivateAttr(False)
    _sets_modes: bool = PrivateAttr(False)
    _is_given: bool = PrivateAttr(False)
    _is_unstable: bool = PrivateAttr(False)
    _peaks: tuple[float, ...] = PrivateAttr(())  # of each variable, in a trial run
    _positive: tuple[str, ...] = PrivateAttr(())

    @abstractmethod
    def as_system(self) -> System:
        """Return the equations, with the known parameters and the definitions filled in or left to name."""

    @property
    def states_its_start(self) -> bool:
        return True

    @model_validator(mode="after")
    def _note_what_is_stated(self) -> Self:
        self._sets_prior = bool(self.prior.model_fields_set - {"settle"})
        self._sets_modes = bool(self.do.model_fields_set - {"samples"})
        return self

    def completed(self, context: CaseContext) -> Self:
        system = self.as_system()
        self._is_given = self.prior.kind == "given"
        if self.faults(context.start):  # they are reported before the run
            return self
        if self.filter.method == "do" and system.step:
            raise Mistake(("filter", "method"), "the DO equations need a rate, and this system has a step")
        if self.filter.method == "particles" and self.is_local:
            raise Mistake(("filter", "analysis"), "particles are always weighed globally")
        if self.filter.method == "particles" and system.size > MOST_FOR_PARTICLES:
            raise Mistake(("filter", "method"), f"particles carry {MOST_FOR_PARTICLES} numbers at most")
        if self._is_given or (self.states_its_start and not self._sets_prior):
            self._try_out(context.start)
        if self.method == "particles" and self.prior_kind not in ("given", "kl"):
            raise Mistake(("filter", "method"), 'particles need prior.kind = "given" or "kl"')
        if not self.is_local and system.forced > MOST_FORCED:
            raise Mistake(("filter", "analysis"), f'noise in over {MOST_FORCED:,} entries needs "local"')
        return self

    def _try_out(self, start: float) -> None:
        is_large, typical = self.as_system().size > LARGE, self.typical_parameters
        solver = self._solver(self.as_system(), WANDERING_FLOOR if is_large else FLOOR)
        trial = run_trial(solver, np.array([[typical[name] for name in self.uncertain]]), start)
        self._is_unstable = trial.is_chaotic or (is_large and trial.is_unstable)
        self._is_given |= not (trial.is_chaotic and self.start_is_a_guess)
        if self._is_given:
            peaks = trial.peaks.reshape(len(self.variables), -1).max(axis=1)
            self._peaks = tuple(np.where(peaks > 0, peaks, 1.0).tolist())
            drawn = stratified(self.distributions, TRIALS, 0, "trial").T
            self._positive = positive_variables(solver, drawn, self._scales(), start)

    @property
    def prior_kind(self) -> str:
        return "given" if self._is_given else self.prior.kind

    @property
    def method(self) -> Method:
        system = self.as_system()
        if self.filter.method != "auto":
            return self.filter.method
        if self.is_local:
            return "members"
        if self._is_given:
            return "particles" if system.size <= FEW_ENTRIES else "members"
        if self.prior.kind == "kl" and self.uncertain and system.size <= FEW_ENTRIES and not self._sets_modes:
            return "particles"
        return "members" if system.step else "do"

    @property
    def needs_local_analysis(self) -> bool:
        """A system that settles by itself keeps few uncertain directions, but for those that noise stirs."""
        system, rank = self.as_system(), max(self.do.modes, self.do.max_modes)
        if self.points == 1 or self.filter.method == "particles":
            return False
        free = system.size if self._is_unstable or not self._is_given else system.forced
        if system.step:
            return free > FEW_ENTRIES or system.size > LARGE
        return free > ENTRIES_A_MODE * rank

    @property
    def samples(self) -> int:
        if self._sets_samples or self.method == "do" or self.is_local:
            return super().samples
        usual = MEMBERS if self.method == "members" else PARTICLES[self.filter.process_noise]
        affordable = min(usual, int(MOST_NUMBERS / self.as_system().size))
        return max(affordable, 5 * max(self.do.modes, self.do.max_modes, len(self.uncertain) + 1))

    @property
    def start_is_a_guess(self) -> bool:
        names = [formula.names for formula in self.as_system().initial_formulas.values()]
        return self.uncertain.keys().isdisjoint(frozenset().union(*names))

    def _scales(self) -> Array:
        system = self.as_system()
        if not self._peaks:
            return system.scales
        return np.where(np.isnan(self.stated_scales), np.repeat(self._peaks, self.points), self.stated_scales)

    def _solver(self, system: System, floor: float = FLOOR) -> Solver:
        system = replace(system, time_scale=self.typical_time.length)
        options = self.max_step, self.rate_is_formulas, self._positive, floor
        return Solver(system, self.known, list(self.uncertain), *options)

    def build(self, comm: "MPI.Comm") -> "Dynamics":
        from mpido.models.equations.dynamics import MemberDynamics, SystemDynamics  # brings in numba

        floor = WANDERING_FLOOR if self.is_local and not self._is_given else FLOOR
        solver = self._solver(replace(self.as_system(), scale=self._scales()), floor)
        kind = SystemDynamics if self.method == "do" and not self.is_local else MemberDynamics
        return kind(solver, communicator_of(comm))

    def derived_inputs(self, start: float, until: float) -> dict[str, Any]:
        has_scale = np.isfinite(self.stated_scales).sum()
        return {
            "the choice of method": f"{self.method} {self.prior_kind} {self.samples} {has_scale}"
            + " local" * self.is_local
        }


class EquationsModel(GridlessModel):
    table = "equations"
    rate_is_formulas = True

    equations: dict[Name, Equation] = setting(..., "Without a grid: the variables, by name.", max_length=1000)

    _has_initial: bool = PrivateAttr(False)
    _has_scale: frozenset[str] = PrivateAttr(frozenset())

    @model_validator(mode="after")
    def _note_the_equations(self) -> Self:
        self._has_initial = any("initial" in one.model_fields_set for one in self.equations.values())
        self._has_scale = frozenset(n for n, one in self.equations.items() if "scale" in one.model_fields_set)
        return self

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self.equations)

    @property
    def states_its_start(self) -> bool:
        return self._has_initial

    @property
    def stated_scales(self) -> Array:
        return np.array([one.scale if n in self._has_scale else np.nan for n, one in self.equations.items()])

    def names_allowed(self, key: Key) -> set[str]:
        return set(self.uncertain) if key[-1] == "initial" else super().names_allowed(key)

    def as_system(self) -> System:
        initial, scale, noise = zip(
            *((e.initial, e.scale, e.noise) for e in self.equations.values()), strict=True
        )
        return System(initial=initial, variables=self.variables, rate=self._rate, scale=scale, noise=noise)

    def _rate(self, states: Array, parameters: Mapping[str, Array], time: float) -> Array:
        values = {**parameters, **dict(zip(self.equations, states.T[:, :, None], strict=True)), "t": time}
        out = np.empty_like(states)
        for k, equation in enumerate(self.equations.values()):
            out[:, k : k + 1] = equation.rate.evaluate(values)
        return out


class SystemModel(GridlessModel):
    table = "system"
    has_formulas = False

    system: InstanceOf[System] = setting(..., "From Python, without a grid: a mpido.System.")

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self.system.variables)

    @property
    def points(self) -> int:
        return self.system.size // len(self.variables)

    @property
    def stated_scales(self) -> Array:
        is_default = np.array_equal(self.system.scale, System.scale)
        return np.broadcast_to(
            np.nan if is_default else np.asarray(self.system.scale, float), self.system.size
        )

    @property
    def stated_time_scale(self) -> float | None:
        return self.time_scale or (
            None if self.system.time_scale == System.time_scale else self.system.time_scale
        )

    def as_system(self) -> System:
        return self.system

    def faults(self, start: float) -> list[str]:
        return check_system(self.system, self.typical_parameters, start)

    def derived_inputs(self, start: float, until: float) -> dict[str, Any]:
        rows = self.ensemble_size if self.is_local else self.samples
        described = describe_system(self.system, self.typical_parameters, start, until, rows)
        return described | super().derived_inputs(start, until)

    def own_time_scale(self) -> TimeScale:
        return TimeScale(self.system.time_scale, ("system",), "the system's time_scale")
