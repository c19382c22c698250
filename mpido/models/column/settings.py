"""The settings of a water column."""

from typing import Any, Literal

from pydantic import PositiveFloat, field_validator

from mpido.formulas import Formula
from mpido.observations.source import Source
from mpido.settings.sections import ZERO, Duration, Expression, File, Name, Section, setting

MOST_LEVELS = 500
ONE = Formula(1)
FLUXES = ("heat_flux", "shortwave", "freshwater", "stress_u", "stress_v")
# Each scheme's usual value of `mixing.richardson`.
RICHARDSON = {"richardson": 0.2, "kpp": 0.3, "tke": 0.22, "none": 1.0}


class Surface(Section):
    """What enters the sea. A flux is by default the files' variable of its name, or else zero."""

    heat_flux: Expression | None = setting(
        None, "All heat but sunlight, in W/m². Files of weather give it through bulk formulae."
    )
    shortwave: Expression | None = setting(None, "The sunlight that is not reflected, in W/m².")
    freshwater: Expression | None = setting(None, "Rain less evaporation, in m/s.")
    stress_u: Expression | None = setting(None, "The eastward stress, in Pa.")
    stress_v: Expression | None = setting(None, "The northward stress, in Pa.")
    heat_bias: Expression = setting(ZERO, "What is added to the heat flux, in W/m².")
    stress_factor: Expression = setting(ONE, "What multiplies the stress.")
    air_height: PositiveFloat = setting(2.0, "The height of the air's temperature and humidity, in metres.")


class ColumnProcess(Section):
    """A number that wanders at random about zero. Formulas may use it, and the filter follows it."""

    size: PositiveFloat = setting(..., "Its standard deviation.")
    memory: Duration = setting(..., "The time in which it forgets its value.")
    units: str = setting("", "For the results and figures.", max_length=40)


class Mixing(Section):
    scheme: Literal["richardson", "kpp", "tke", "none"] = setting(
        "kpp",
        "Pacanowski and Philander's, the K-profile one, a turbulent-energy closure, or only backgrounds.",
    )
    richardson: Expression | None = setting(
        None, "The Richardson number at which mixing dies away; by default 0.2, 0.3 and 0.22 for the three."
    )
    strength: Expression = setting(
        ONE, "A factor on their neutral viscosity, turbulent velocity and surface energy, in that order."
    )
    viscosity: Expression = setting(Formula(1e-4), "The background viscosity, in m²/s.")
    diffusivity: Expression = setting(Formula(1e-5), "The background diffusivity, in m²/s.")


class Light(Section):
    """Sunlight fades in two bands. The defaults are for Jerlov's type IB."""

    red_share: Expression = setting(Formula(0.67), "The share in the band that is absorbed first.")
    red_length: Expression = setting(Formula(1.0), "The depth over which that fades by a factor e.")
    blue_length: Expression = setting(Formula(17.0), "The same for the rest, which reactions see as `light`.")


class Field(Section):
    initial: Expression | None = setting(
        None, "Its first profile: a formula of depth. By default it is the files' profile at the start."
    )
    source: Expression = setting(ZERO, "What is added in a second, such as a relaxation.")


class ColumnTracer(Field):
    """A concentration that mixes, sinks and reacts. It stays at or above zero."""

    sinking: Expression = setting(ZERO, "Its speed downwards, in m/s.")
    shading: Expression = setting(ZERO, "The light that a unit of it absorbs, per metre.")
    below: Expression | None = setting(
        None, "Its value under the column. Without one, none is mixed in or out."
    )
    scale: PositiveFloat = setting(1.0, "A typical size, which weighs it against the other fields.")
    units: str = setting("", "For the results and figures.", max_length=40)


class ColumnSettings(Section):
    position: tuple[float, float] = setting(..., "The longitude and the latitude.")
    depth: float = setting(..., "How deep the column goes, in metres.", ge=1, le=11_000)
    levels: int = setting(48, "The number of cells.", ge=3, le=MOST_LEVELS)
    top_cell: float = setting(
        1.0, "The thickness of the first, in metres. They thicken evenly with depth, and never thin.", ge=0.01
    )
    seabed: bool = setting(
        False, "Whether it ends on a bed, which drags on the current and stops light and sinking matter."
    )
    physics: bool = setting(True, "False leaves only the tracers, and mixes them by mixing.diffusivity.")
    folder: File | None = setting(None, "Where its files lie, if not beside the case.")
    files: list[Source] = setting(
        [], "Series and profiles for formulas to use, each entry as one of observations.files.", max_length=50
    )
    climatologies: dict[Name, str] = setting(
        {},
        "The same, from tables with a row for each depth, whose columns divide the year evenly.",
        max_length=50,
    )
    surface: Surface = setting(Surface(), "The fluxes.")
    random: dict[Name, ColumnProcess] = setting({}, "Random processes, by name.", max_length=10)
    mixing: Mixing = setting(Mixing(), "The turbulence.")
    light: Light = setting(Light(), "The fading of sunlight.")
    coriolis: Expression | None = setting(None, "The Coriolis parameter; by default that of the latitude.")
    damping: Expression = setting(ZERO, "The rate at which currents lose their momentum to waves, in 1/s.")
    slope_x: Expression = setting(ZERO, "The eastward slope of the surface, which drives a tide.")
    slope_y: Expression = setting(ZERO, "The northward slope.")
    temperature: Field = setting(Field(), "The potential temperature, in °C.")
    salinity: Field = setting(Field(), "The practical salinity.")
    tracers: dict[Name, ColumnTracer] = setting({}, "Tracers, by name.", max_length=30)

    @field_validator("files", mode="before")
    @classmethod
    def _from_paths(cls, files: Any) -> Any:
        files = [files] if isinstance(files, str) else files
        return [{"path": f} if isinstance(f, str) else f for f in files] if isinstance(files, list) else files

    @field_validator("position")
    @classmethod
    def _on_the_globe(cls, position: tuple[float, float]) -> tuple[float, float]:
        if not (-180 <= position[0] <= 360 and abs(position[1]) <= 90):
            raise ValueError("give the longitude and then the latitude, in degrees")
        return position

    @property
    def fields(self) -> dict[str, Field]:
        """Those that are carried like a concentration."""
        physical = {"temperature": self.temperature, "salinity": self.salinity} if self.physics else {}
        return {**physical, **self.tracers}
