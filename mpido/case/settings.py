"""The settings of a case that all its candidates share."""

from typing import Any, Self

from pydantic import PositiveFloat, field_validator, model_validator

from mpido.case.fields import ZERO, Duration, Expression, Label, Moment, Name, Section, setting
from mpido.observations.source import Source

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


class ObservationSettings(Section):
    files: list[Source] = setting([], "Files of readings. A path alone may stand for a table.")
    errors: dict[str, PositiveFloat] = setting(
        {}, "Standard deviations by variable, where a file gives none."
    )
    assimilate: bool = setting(True, "False makes a free run: readings are scored, but change nothing.")
    bin: Duration | None = setting(None, "Average each sensor's readings into bins of this length.")
    average_to_cells: bool = setting(False, "Average the readings of one time in each cell of the grid.")
    correlation: float = setting(
        0.5,
        "The correlation between the errors of readings that are averaged, or that lie together.",
        ge=0,
        lt=1,
    )
    correlation_length: PositiveFloat | None = setting(
        None,
        "The distance over which one instrument's errors at one time are alike. By default they are not.",
    )
    withhold: Expression = setting(
        ZERO,
        "Readings where this is true are only scored: a formula of x, y, t, lon, lat and further columns.",
    )
    withhold_share: float = setting(
        0.0, "A share of the sensors, chosen at random, that are only scored.", ge=0, lt=1
    )

    @field_validator("files", mode="before")
    @classmethod
    def _from_paths(cls, files: Any) -> Any:
        files = [files] if isinstance(files, str) else files
        return [{"path": f} if isinstance(f, str) else f for f in files] if isinstance(files, list) else files


class ForecastSettings(Section):
    """Forecasts beyond the readings, and of them."""

    beyond: Duration | None = setting(None, "How long to run on after the last reading.")
    every: Duration | None = setting(None, "The time between results then; by default, as between readings.")
    leads: list[Duration] = setting(
        [], "Leads at which to score forecasts of later readings.", max_length=100
    )
    training: int | None = setting(
        None, "How many times with readings come before those that are forecast; by default half.", ge=1
    )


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
    time: TimeSettings = setting(TimeSettings(), "The span of the run.")
    observations: ObservationSettings = setting(ObservationSettings(), "The data.")
    forecast: ForecastSettings = setting(ForecastSettings(), "Forecasts.")
    quantities: dict[Name, Quantity] = setting({}, "What sensors measure, other than a field at a point.")
    instruments: dict[str, Instrument] = setting({}, "Instruments with faults, by name.")
    truth: TruthSettings = setting(TruthSettings(), "The twin experiment.")
    candidates: dict[Label, Changes] = setting({}, "Each candidate's changes to the model's settings.")
    alternatives: dict[str, dict[Label, Changes]] = setting(
        {}, "Sets of named changes. Each choice of one from every set is a candidate, named by joining them."
    )
