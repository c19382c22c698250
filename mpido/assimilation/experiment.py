"""The models of a case, and what says which readings they meet."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import NonNegativeFloat, model_validator

from mpido.assimilation.settings import ForecastSettings, ObservationSettings
from mpido.errors import InputError
from mpido.formulas.formula import Formula
from mpido.models.model import Model
from mpido.observations.source import Error
from mpido.settings.sections import ZERO, Duration, Expression, Moment, Name, Section, setting

Changes = dict[str, Any]  # tables, laid out like a case file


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


class QuantitySettings(Section):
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
    """A sensor at each combination of x, y and depth."""

    variables: list[str] = setting(..., "What each measures.", min_length=1)
    error: Error = setting(
        ..., "The standard deviation of the noise: a number, or a formula of the parameters."
    )
    x: list[float] = setting([], "Positions along x. Without a grid: entries of the variable, from 0.")
    y: list[float] = setting([], "Positions along y. On a mesh, x and y are longitudes and latitudes.")
    depth: list[NonNegativeFloat] = setting([], "Metres below the surface, for a model that has depth.")
    count: int | None = setting(None, "In place of x and y: so many, spread over an ocean.", ge=1, le=10_000)
    instrument: str = setting("", "The instrument's name.")
    columns: dict[Name, float] = setting({}, "Further columns of its readings, for formulas to use.")


class TruthSettings(Section):
    """The simulated truth of a twin experiment, which runs when there are no observation files."""

    model: str | None = setting(None, "The candidate that is true. By default, the first.")
    parameters: dict[Name, float] = setting({}, "True values. The others are drawn from their priors.")
    changes: Changes = setting({}, "Settings in which the truth differs from that candidate.")
    sensors: list[SensorArray] = setting([], "What is measured.")


class ExperimentSettings(Section):
    seed: int = setting(0, "Every random draw follows from it.", ge=0, lt=2**63)
    time: TimeSettings = setting(TimeSettings(), "The span of the run.")
    observations: ObservationSettings = setting(ObservationSettings(), "The data.")
    forecast: ForecastSettings = setting(ForecastSettings(), "Forecasts.")
    quantities: dict[Name, QuantitySettings] = setting(
        {}, "What sensors measure, other than a field at a point."
    )
    instruments: dict[str, Instrument] = setting({}, "Instruments with faults, by name.")
    truth: TruthSettings = setting(TruthSettings(), "The twin experiment.")

    @property
    def formulas(self) -> tuple[Formula, ...]:
        """Those through which sensors may read a model's parameters."""
        turned = Formula("cos(radians(angle))")
        return (
            *(quantity.formula for quantity in self.quantities.values()),
            *(instrument.offset for instrument in self.instruments.values()),
            *(turned.substitute({"angle": instrument.rotation}) for instrument in self.instruments.values()),
        )

    def without_models(self) -> "ExperimentSettings":
        """Return what can be sent to other ranks. Changes to a model may hold Python functions."""
        names = ExperimentSettings.model_fields.keys() - {"truth"}
        truth = TruthSettings.model_construct(sensors=self.truth.sensors)
        return ExperimentSettings.model_construct(
            **{name: getattr(self, name) for name in names}, truth=truth
        )


@dataclass(frozen=True)
class Experiment:
    """The models have their definitions and known parameters filled in."""

    name: str
    folder: Path  # that paths start from
    settings: ExperimentSettings
    candidates: dict[str, Model]  # all of them, which together decide which readings are used
    truth: Model
    is_twin: bool  # its readings are simulated from its truth

    @property
    def models(self) -> list[Model]:
        """All that must be able to give the readings: the candidates, and a twin's truth."""
        return [*self.candidates.values(), *([self.truth] if self.is_twin else [])]

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.name}: {cause}")
