"""The kind of model whose runs were already made."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import PrivateAttr, field_validator

from mpido.arrays import Array
from mpido.models.external.file_model import FileModel
from mpido.models.magnitudes import TimeScale
from mpido.models.method import Method
from mpido.models.model import CaseContext
from mpido.parallel.communicator import communicator_of
from mpido.settings.mistakes import Mistake
from mpido.settings.sections import File, setting

if TYPE_CHECKING:
    from mpi4py import MPI

    from mpido.dynamics.state_space import Points
    from mpido.models.external.geometry import Geometry
    from mpido.models.external.playback import Playback
    from mpido.models.external.run_files import StoredRuns

USUAL_MEMORY = 5 * 86400.0  # seconds for which an ocean model's error lasts, before any reading says


class StoredModel(FileModel):
    table = "stored"
    methods = ("stored",)
    most_maps = 8

    stored: list[File] = setting(
        ...,
        "Runs that were already made, as CF NetCDF: one, or the members of an ensemble. A name with "
        "wildcards is one run in several files.",
        min_length=1,
    )
    fields: list[str] | None = setting(
        None,
        "The variables of the stored runs to use. By default: temperature, salinity, currents, sea level and "
        "chlorophyll.",
        min_length=1,
    )

    _runs: "StoredRuns | None" = PrivateAttr(None)

    @field_validator("stored", mode="before")
    @classmethod
    def _from_one_name(cls, names: Any) -> Any:
        return [names] if isinstance(names, str | Path) else names

    @property
    def runs(self) -> "StoredRuns":
        if self._runs is None:
            from mpido.models.external.run_files import read_runs  # brings in xarray

            self._runs = read_runs(self.stored, self.fields)
        return self._runs

    @property
    def geometry(self) -> "Geometry":
        return self.runs.geometry

    @property
    def method(self) -> Method:
        return "stored"

    @property
    def is_local(self) -> bool:
        return False

    @property
    def prior_kind(self) -> str:
        return "given"

    @property
    def samples(self) -> int:
        return self.do.samples if self._sets_samples else 1000

    @property
    def ensemble_size(self) -> int:
        return len(self.runs.members)

    @property
    def counts_seconds(self) -> bool:
        return self.runs.clock.is_dated or (self.runs.clock.in_seconds and self.geometry.geographic)

    def own_time_scale(self) -> TimeScale:
        steps = np.diff(self.runs.times)
        length = USUAL_MEMORY if self.counts_seconds else 5 * float(np.median(steps)) if len(steps) else 1.0
        return TimeScale(length, ("time_scale",), "time_scale")

    def prepared(self, context: CaseContext) -> Self:
        if self.runs.clock.is_dated and not context.origin:
            raise Mistake(
                ("stored",), "its times are dates, so time.start or the readings' times must be too"
            )
        if len(self.runs.times) and not self.runs.clock.is_dated and context.origin and not context.has_start:
            raise Mistake(
                ("stored",),
                'its times are no dates. Give them units such as "days since 2020-01-01", or set time.start '
                "to the date at which they are zero",
            )
        model = super().prepared(context)
        model._runs = self.runs.since(context.origin)
        return model

    def unreadable(self, variable: str, points: "Points") -> dict[str, Array]:
        return {
            "outside_run": ~self.runs.covers(variable, points["t"]),
            **super().unreadable(variable, points),
        }

    def check_span(self, start: float, end: float) -> None:
        if not any(self.runs.covers(name, np.array([end]))[0] for name in self.variables):
            raise Mistake(
                ("stored",), f"{self.stored[0].name} has no record as late as {self.frame.label(end)}"
            )

    def derived_inputs(self, start: float, until: float) -> dict[str, Any]:
        """The files may be too large to read through, and may grow."""
        from mpido.models.external.run_reader import RunReader

        return {"a stored run": RunReader(self.runs, self.map_projection).spot_checks(until)}

    def build(self, comm: "MPI.Comm") -> "Playback":
        from mpido.models.external.playback import Playback, PlaybackSpace
        from mpido.models.external.run_reader import RunReader

        space = PlaybackSpace(RunReader(self.runs, self.map_projection), communicator_of(comm))
        return Playback(space, tuple(self.uncertain), self.typical_time.length)
