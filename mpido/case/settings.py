"""The settings of a case that all its candidates share."""

from typing import Any, Self

from pydantic import PositiveFloat, field_validator, model_validator

from mpido.case.data_driven import DataDrivenSettings
from mpido.case.fields import ZERO, Duration, Expression, Label, Moment, Name, Section, setting
from mpido.case.observing import ForecastSettings, ObservationSettings

MAX_CANDIDATES = 1000
Changes = dict[str, Any]


class TimeSettings(Section):
    start: Moment = setting(
        0.0,
        "The time of the prior. A date becomes t = 0, in seconds. An ocean's default is its first reading.",
    )
    end: Moment | None = setting(None, "The end of a twin experiment. Later readings are left out.")
    every: Duration = setting(1.0, "The time between a twin's readings.")

    @model_validator(mode="after")
    def _forwards(self) -> Self:
        if self.end is not None and self.end <= self.start:
            raise ValueError(f"end must be after start, which is {self.start:g}")
        return self


class Quantity(Section):
    """Something that sensors measure, for use as a reading's variable."""

    formula: Expression = setting(
        ..., "A formula of the fields, the parameters, x, y, t and further columns of the table of readings."
    )
    footprint: float = setting(0.0, "The radius of a disc around the sensor to average over.", ge=0)
    section: tuple[float, float] | None = setting(
        None, "Integrate along a line from the sensor to the point this far from it in x and y."
    )

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if self.footprint and self.section:
            raise ValueError("give a footprint or a section, not both")
        return self


class Instrument(Section):
    """The faults of the instrument that a reading names: formulas of the parameters."""

    offset: Expression = setting(ZERO, "What it adds to each reading.")
    rotation: Expression = setting(ZERO, "Degrees by which its axes for u and v are turned anticlockwise.")


class SensorArray(Section):
    """A sensor at each combination of x and y."""

    variables: list[str] = setting(..., "What each measures.", min_length=1)
    error: PositiveFloat = setting(..., "The standard deviation of the noise.")
    x: list[float] = setting([], "Positions along x. Without a grid: entries of the variable, from 0.")
    y: list[float] = setting([], "Positions along y. On a mesh, x and y are longitudes and latitudes.")
    count: int | None = setting(None, "In place of x and y: so many, spread over an ocean.", ge=1, le=10_000)
    instrument: str = setting("", "The instrument's name.")
    columns: dict[Name, float] = setting({}, "Further columns of its readings, for formulas to use.")


class TruthSettings(Section):
    """The simulated truth of a twin experiment, which runs when there are no observation files."""

    model: str | None = setting(None, "The candidate that is true. By default, the first.")
    parameters: dict[Name, float] = setting({}, "True values. The others are drawn from their priors.")
    changes: Changes = setting({}, "Settings in which the truth differs from that candidate.")
    sensors: list[SensorArray] = setting([], "What is measured.")


class Settings(Section):
    title: str = setting("", "A line to head the report.", max_length=500)
    seed: int = setting(0, "Every random draw follows from it.", ge=0, lt=2**63)
    petsc: str = setting("", 'Options for PETSc, such as "-pc_type gamg".')
    retire: float = setting(
        0.0,
        "Set a candidate aside while its log odds against an adequate leader are below minus this, such as "
        "10. Zero runs them all to the end.",
        ge=0,
    )
    blend: bool | list[str] = setting(
        False,
        "Merge candidates that differ only in formulas into one, and learn their weights. A list names the "
        'sets of alternatives to merge, "candidates" being one.',
    )
    proposals: int = setting(
        8,
        "The members of each family that a run starts with, and that a round adds.",
        ge=1,
        le=MAX_CANDIDATES,
    )
    time: TimeSettings = setting(TimeSettings(), "The span of the run.")
    observations: ObservationSettings = setting(ObservationSettings(), "The data.")
    forecast: ForecastSettings = setting(ForecastSettings(), "Forecasts.")
    data_driven: DataDrivenSettings = setting(DataDrivenSettings(), "A rival with no physics.")
    quantities: dict[Name, Quantity] = setting({}, "What sensors measure, other than a field at a point.")
    instruments: dict[str, Instrument] = setting({}, "Instruments with faults, by name.")
    truth: TruthSettings = setting(TruthSettings(), "The twin experiment.")
    candidates: dict[Label, Changes] = setting({}, "Each candidate's changes to the model's settings.")
    alternatives: dict[str, dict[Label, Changes]] = setting(
        {}, "Sets of named changes. Each choice of one from every set is a candidate, named by joining them."
    )

    @field_validator("blend", mode="before")
    @classmethod
    def _names_as_text(cls, given: Any) -> Any:
        named = isinstance(given, str) and given.lower() not in ("true", "false", "yes", "no", "on", "off")
        return [name.strip() for name in given.split(",")] if named else given
