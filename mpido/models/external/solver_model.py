"""The kind of model that `[solver]` selects: any program that carries a restart file through time."""

import hashlib
import json
import math
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import PrivateAttr, field_validator, model_validator

from mpido.errors import InputError
from mpido.models.equations.model import FEW_ENTRIES
from mpido.models.external.file_model import FileModel
from mpido.models.external.solver_settings import SolverSettings
from mpido.models.magnitudes import TimeScale
from mpido.models.method import Method
from mpido.models.model import CaseContext, Workplace
from mpido.settings.mistakes import Mistake
from mpido.settings.sections import setting

if TYPE_CHECKING:
    from mpi4py import MPI

    from mpido.dynamics.interface import Dynamics
    from mpido.models.external.geometry import Geometry
    from mpido.models.external.restart_file import VectorLayout

OCEAN_TIME_SCALE = 10 * 86400.0
GLOBAL_MEMBERS = 100
SCRIPTS = (".py", ".sh", ".jl", ".m", ".R", ".pl")
NEVER_NEGATIVE = ("salinity", "chlorophyll")


class SolverModel(FileModel):
    """A file of plain vectors is treated as a `System` with a step, and so gives the same evidences."""

    table = "solver"
    methods = ("members",)

    solver: SolverSettings = setting(..., "A program of your own, as the model.")

    _folder: Path = PrivateAttr(Path())  # the case's, in which the command runs
    _vectors: "VectorLayout | None" = PrivateAttr(None)
    _start: float = PrivateAttr(0.0)
    _states_prior: bool = PrivateAttr(False)
    _is_given: bool = PrivateAttr(False)

    @model_validator(mode="before")
    @classmethod
    def _text_is_a_constant(cls, tables: Any) -> Any:
        """Formulas cannot use text, but a solver can."""
        if not all(isinstance(tables.get(key), dict) for key in ("parameters", "solver")):
            return tables
        given, solver = tables["parameters"], tables["solver"]
        texts = {name: value for name, value in given.items() if isinstance(value, str)}
        numbers = {name: value for name, value in given.items() if name not in texts}
        if isinstance(constants := solver.get("constants", {}), dict):
            solver = solver | {"constants": constants | texts}
        return tables | {"parameters": numbers, "solver": solver}

    @field_validator("solver")
    @classmethod
    def _state_is_readable(cls, solver: SolverSettings) -> SolverSettings:
        from mpido.models.external.geometry import read_geometry  # these bring in xarray
        from mpido.models.external.restart_file import VectorLayout

        try:
            if not read_geometry([solver.state], solver.variables):
                VectorLayout.of(solver.state, solver.variables)
        except InputError as error:
            raise ValueError(str(error)) from None
        return solver

    @model_validator(mode="after")
    def _note_what_is_stated(self) -> Self:
        self._states_prior = bool(self.prior.model_fields_set - {"settle"})
        self._is_given = self.prior.kind == "given"
        return self

    @property
    def geometry(self) -> "Geometry | None":
        from mpido.models.external.geometry import read_geometry

        return read_geometry([self.solver.state], self.solver.variables)

    @property
    def vectors(self) -> "VectorLayout":
        """The layout of a file that has no geometry."""
        from mpido.models.external.restart_file import VectorLayout

        self._vectors = self._vectors or VectorLayout.of(self.solver.state, self.solver.variables)
        return self._vectors

    @property
    def variables(self) -> tuple[str, ...]:
        return super().variables or tuple(self.solver.variables)

    @property
    def points(self) -> int:
        return super().points if self.geometry else self.vectors.length

    @property
    def bounds(self) -> Mapping[str, tuple[float, float]]:
        """By the file's names."""
        names = {label: self.aliases.get(label, label) for label in self.solver.variables}
        usual = {
            label: (0 if name in NEVER_NEGATIVE else -math.inf, math.inf) for label, name in names.items()
        }
        return usual | self.solver.bounds

    @property
    def command(self) -> str:
        return shlex.join([*self.solver.launcher, *self.solver.command])

    @property
    def cores_per_rank(self) -> int:
        return self.solver.ranks

    @property
    def method(self) -> Method:
        return "members"

    @property
    def has_third_moments(self) -> bool:
        return False

    @property
    def needs_local_analysis(self) -> bool:
        """The global one calls the solver for every sample. A few numbers take it if those are stated."""
        is_small = not self.geometry and self.points * len(self.variables) <= FEW_ENTRIES
        return not (is_small and self._sets_samples)

    @property
    def samples(self) -> int:
        if self._sets_samples or self.is_local:
            return super().samples
        return max(GLOBAL_MEMBERS, 5 * max(self.do.modes, self.do.max_modes, len(self.uncertain) + 1))

    @property
    def ensemble_size(self) -> int:
        return super().ensemble_size if self.is_local else self.samples

    @property
    def prior_kind(self) -> str:
        return "given" if self._is_given else self.prior.kind

    def own_time_scale(self) -> TimeScale:
        if self.counts_seconds or self.has_depth:
            return TimeScale(OCEAN_TIME_SCALE, ("time_scale",), "time_scale")
        return super().own_time_scale()

    def completed(self, context: CaseContext) -> Self:
        from mpido.models.external.solver_building import first_state

        self._folder, self._start = context.folder.absolute(), context.start
        if self.prior.kind == "file":
            raise Mistake(("prior", "kind"), "a solver's members all start from solver.state")
        first_state(self)
        if not self.geometry:
            return self
        # A restart file is already spun up, and its forcing may not reach into the past.
        spans = {"spin_up": self.prior.spin_up or 0.0, "window": self.prior.window or 0.0}
        return self.model_copy(update={"prior": self.prior.model_copy(update=spans)})

    def build(self, comm: "MPI.Comm") -> "Dynamics":
        return self.build_in(comm, Workplace())

    def build_in(self, comm: "MPI.Comm", workplace: Workplace) -> "Dynamics":
        from mpido.models.external.solver_building import build_dynamics

        return build_dynamics(self, comm, workplace)

    def try_command(self, start: float, end: float) -> float:
        from mpido.models.external.solver_building import try_once

        return try_once(self, start, end)

    def derived_inputs(self, start: float, until: float) -> dict[str, Any]:
        """Of the files that the command names, only code counts: others may be logs or forcing."""
        found = {
            "the solver's command": json.dumps(self.solver.command),
            "the table solver.constants": json.dumps(self.solver.constants, sort_keys=True, default=str),
        }
        for word in self.solver.command:
            path = self._folder / word
            if os.path.isfile(path) and (os.access(path, os.X_OK) or path.suffix in SCRIPTS):  # noqa: PTH113
                with path.open("rb") as file:
                    found[f"the program {word}"] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        return found
