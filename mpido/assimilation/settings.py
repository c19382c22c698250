"""The settings for readings, and for forecasts of them."""

from typing import Any

from pydantic import PositiveFloat, field_validator

from mpido.observations.source import Error, Source
from mpido.settings.sections import ZERO, Duration, Expression, Section, setting


def error_parameter(variable: str) -> str:
    """Return the name of the parameter that is a variable's learned error."""
    return f"{variable}_error"


class ObservationSettings(Section):
    files: list[Source] = setting([], "Files of readings. A path alone may stand for a table.")
    errors: dict[str, Error] = setting(
        {},
        "Standard deviations by variable, where a file gives none: numbers, formulas of the parameters, or "
        '"auto", the default, which learns each as a parameter such as u_error.',
    )
    error_guesses: dict[str, PositiveFloat] = setting(
        {},
        "The median of each learned error's prior. By default, about a tenth of its first readings' scatter.",
    )
    mapped: list[str] = setting(
        [],
        "An ocean's variables that come in dense maps, among u, v and eta. By default, as the files have it.",
    )
    error_formulas: list[str] = setting(
        [],
        "Further formulas for errors, where a run's observations.csv is read by a case that lacks its own.",
    )
    assimilate: bool = setting(True, "False makes a free run: readings are scored, but change nothing.")
    bin: Duration | None = setting(None, "Average each sensor's readings into bins of this length.")
    average_to_cells: bool = setting(
        False, "Keep only the average of the readings of one time in each cell, which saves time and memory."
    )
    correlation: float = setting(
        0.5,
        "The correlation between the errors of readings that lie together. Zero takes each one by itself.",
        ge=0,
        lt=1,
    )
    patch: PositiveFloat | None = setting(
        None, "The squares over which a global analysis averages maps; by default, what models resolve."
    )
    correlation_time: Duration | None = setting(
        None, "How long an error lasts; by default a quarter of the time scale, or no time without a grid."
    )
    correlation_length: PositiveFloat | None = setting(
        None,
        "The distance over which one instrument's errors at one time are alike, beyond a cell or a patch.",
    )
    withhold: Expression = setting(
        ZERO,
        "Readings where this is true are only scored: a formula of x, y, t, lon, lat and further columns.",
    )
    withhold_share: float = setting(0.0, "The chance that a position's readings are only scored.", ge=0, lt=1)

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
