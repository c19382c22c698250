"""The settings of an ocean model. Units are metres, seconds and pascals, and angles are in degrees."""

import math
from itertools import accumulate
from typing import Annotated, Any, Final, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    PositiveFloat,
    PrivateAttr,
    field_validator,
    model_validator,
)

from mpido.formulas import Formula
from mpido.models.ocean.tides import ALIASES, TideSource, constituent_names
from mpido.observations.source import Source
from mpido.settings.mistakes import suggestion
from mpido.settings.sections import ZERO, Duration, Expression, Name, Section, setting

GRAVITY, DAY = 9.81, 86_400.0
AUTO: Final = "auto"
EARTH_ROTATION = 7.292115e-5  # radians a second


def _constituent(name: str) -> str:
    if name.upper() not in (known := constituent_names()):
        raise ValueError(f"there is no tidal constituent {name:.20}; {suggestion(name, known)}")
    return name.upper()


Constituent = Annotated[str, AfterValidator(_constituent)]
SourceFile = Annotated[
    Source, BeforeValidator(lambda given: {"path": given} if isinstance(given, str) else given)
]


class Harmonic(Section):
    amplitude: Expression = setting(ZERO, "A formula of the parameters and the place.")
    phase: Expression = setting(
        ZERO, "The lag in degrees: behind Greenwich with dates, and else behind t = 0."
    )


class Tide(Harmonic):
    """One constituent of the sea level, and of the current if that is known."""

    u: Harmonic = setting(Harmonic(), "The eastward current.")
    v: Harmonic = setting(Harmonic(), "The northward current.")

    @property
    def parts(self) -> dict[str, Harmonic]:
        return {"eta": self, "u": self.u, "v": self.v}


class OceanSide(Section):
    """What lies beyond one side. Formulas, tides and parent add. The kind alone may stand for the table."""

    kind: Literal["open", "wall", "periodic"] = setting("open", "Waves leave through an open side.")
    u: Expression = setting(ZERO, "The eastward current outside. Only its part across the side matters.")
    v: Expression = setting(ZERO, "The northward current outside.")
    eta: Expression = setting(ZERO, "The sea level. Without a current, the side keeps to it.")
    tides: dict[Constituent, Tide] = setting(
        {}, "Constituents by name, such as M2, as NOAA, TPXO, FES or UTide spell it."
    )
    parent: SourceFile | None = setting(None, "A file with a series of u, v or eta from a larger model.")
    tracers: dict[Name, Expression] = setting({}, "Tracers' values in the water that enters.")

    _states_level: bool = PrivateAttr(False)

    def model_post_init(self, _: Any) -> None:
        self._states_level = "eta" in self.model_fields_set

    @property
    def states_level(self) -> bool:
        """Whether the user wrote `eta`, even as zero."""
        return self._states_level

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, given: Any) -> Any:
        return {"kind": given} if isinstance(given, str) else given

    @field_validator("tides", mode="before")
    @classmethod
    def _each_once(cls, given: Any) -> Any:
        seen: dict[str, str] = {}
        for name in map(str, given) if isinstance(given, dict) else ():
            first = seen.setdefault(ALIASES.get(name.upper(), name.upper()), name)
            if first != name:
                raise ValueError(f"{first:.20} and {name:.20} are the same constituent")
        return given

    @property
    def given(self) -> list[str]:
        """The settings that say something of the outside."""
        return [name for name, value in self if name != "kind" and value not in (ZERO, {}, None)]

    @model_validator(mode="after")
    def _only_if_open(self) -> Self:
        if self.kind != "open" and self.given:
            raise ValueError(f"only an open side takes {self.given[0]}")
        return self


class OceanSides(Section):
    default: OceanSide | None = setting(None, "For the sides not named: open on a mesh, and else a wall.")
    west: OceanSide | None = setting(None, "The side of least x.")
    east: OceanSide | None = setting(None, "The side opposite it.")
    south: OceanSide | None = setting(None, "The side of least y.")
    north: OceanSide | None = setting(None, "The side opposite it.")


class Drag(Section):
    """The laws add. H is the layer's thickness at rest."""

    rate: Expression = setting(ZERO, "Slows the flow by rate * u, in 1/s.")
    linear: Expression = setting(ZERO, "By linear * u / H, in m/s.")
    quadratic: Expression = setting(ZERO, "By quadratic * |u| u / H.")
    manning: Expression = setting(ZERO, "By g * manning^2 * |u| u / H^(4/3).")


class Wind(Section):
    """The stress on the surface. The formulas and the file add."""

    u: Expression = setting(ZERO, "The eastward stress.")
    v: Expression = setting(ZERO, "The northward stress.")
    file: SourceFile | None = setting(None, "A file of stresses, or of winds, on a grid or at stations.")
    factor: Expression = setting(Formula(1), "Multiplies the file's stress.")
    drag_coefficient: PositiveFloat = setting(1.3e-3, "Turns the file's winds into stresses.")


class RandomProcess(Section):
    """Something unknown that wanders in time. It is learned as a field."""

    kind: Literal["stress", "current", "sea_level", "roughness"] = setting(
        ...,
        "A stress on the surface, a current that adds to the flow, the level beyond the open sides, or the "
        "share by which the bottom's roughness departs from that of the quadratic and Manning laws.",
    )
    size: PositiveFloat | Literal["auto"] = setting(AUTO, "The standard deviation of each component.")
    memory: Duration | Literal["auto"] | None = setting(
        None, "The time over which it forgets. By default it never does."
    )
    period: Duration | None = setting(None, "Makes it an oscillation whose amplitude and phase wander.")
    length: PositiveFloat | Literal["auto"] = setting(AUTO, "The distance over which it is alike.")
    shapes: int = setting(20, "Without maps: smooth shapes that span each component.", ge=1, le=1000)

    def variables(self, name: str) -> list[str]:
        names = [name] if self.kind in ("sea_level", "roughness") else [f"{name}_u", f"{name}_v"]
        return [own + suffix for own in names for suffix in (("", "_lag") if self.period else ("",))]


class OceanStart(Section):
    u: Expression = setting(ZERO, "The current along x.")
    v: Expression = setting(ZERO, "The current along y.")
    eta: Expression = setting(ZERO, "The sea level.")
    file: SourceFile | None = setting(
        None,
        "An analysis of u and v, eta or all three, which adds to these. The prior is then kl by default.",
    )


class LayerStart(Section):
    u: Expression = setting(ZERO, "The current along x.")
    v: Expression = setting(ZERO, "The current along y.")
    rise: Expression = setting(ZERO, "How far the layer's top is above its place at rest.")


class LowerLayer(Section):
    """A layer of denser water. Its fields are NAME_u, NAME_v and NAME_rise."""

    reduced_gravity: Expression = setting(..., "g' across its top: a formula of the parameters.")
    thickness: PositiveFloat | None = setting(None, "Its greatest thickness. The last may reach the bottom.")
    coupling: Expression = setting(ZERO, "The stress across its top, over density and slip, in m/s.")
    initial: LayerStart = setting(LayerStart(), "A first guess.")


class OceanSettings(Section):
    """Rotating layers, or one. Its formulas may use x, y and depth, and on a mesh lon, lat and f."""

    layer: Literal["free_surface", "reduced_gravity", "rigid_lid", "slab"] = setting(
        "free_surface", "What holds the pressure. A slab has none, so each point moves alone."
    )
    depth: Expression | None = setting(None, "Without a mesh: a formula of x and y, not above 0 on land.")
    thickness: PositiveFloat | None = setting(
        None, "The layer's greatest thickness. Deeper water is cut to it."
    )
    reduced_gravity: Expression | None = setting(None, "g', for that layer: a formula of the parameters.")
    below: dict[Name, LowerLayer] = setting(
        {}, "Layers under that of a free surface, by name, from the top down.", max_length=10
    )
    density: PositiveFloat = setting(1025.0, "Of the water.")
    coriolis: Expression = setting(Formula("f"), "The Coriolis parameter. On a mesh, f is the true one.")
    drag: Drag = setting(Drag(), "Friction at the bottom.")
    viscosity: Expression = setting(ZERO, "The eddy viscosity: a formula of the parameters and t.")
    coasts: Literal["free_slip", "no_slip"] = setting("free_slip", "How the viscosity feels the land.")
    advection: bool = setting(True, "False makes the flow's equations linear, but for the drag.")
    wind: Wind = setting(Wind(), "The wind.")
    boundaries: OceanSides = setting(OceanSides(), "The four sides.")
    tide_source: TideSource | None = setting(
        None, "Whose tables the tidal constants come from. S1 and M1 need it, since sources differ."
    )
    random: dict[Name, RandomProcess] = setting({}, "Unknown forcing, by name.", max_length=20)
    point_error: float | None = setting(
        None,
        "The share of the speed by which a current at a point is taken to differ from its cell's mean. "
        "By default it is 0.2 in a real sea that gauges drive, and else 0.",
        ge=0,
        le=1,
    )
    initial: OceanStart = setting(OceanStart(), "A first guess.")
    speed: PositiveFloat = setting(0.2, "A typical speed.")
    length: PositiveFloat | None = setting(
        None, "The distance over which model errors are alike; by default a fifth of the shorter side."
    )

    @property
    def has_surface(self) -> bool:
        return self.layer in ("free_surface", "reduced_gravity")

    @property
    def has_surge(self) -> bool:
        """Whether the level beyond the open sides wanders at random."""
        return any(process.kind == "sea_level" for process in self.random.values())

    @property
    def variables(self) -> tuple[str, ...]:
        unknown = [own for name, process in self.random.items() for own in process.variables(name)]
        lower = [f"{name}_{part}" for name in self.below for part in ("u", "v", "rise")]
        return ("u", "v", *["eta"] * self.has_surface, *lower, *unknown)

    @property
    def floors(self) -> list[float]:
        """The greatest depth of each layer's floor."""
        thicknesses = [self.thickness, *(layer.thickness for layer in self.below.values())]
        return list(accumulate(thickness or math.inf for thickness in thicknesses))

    @property
    def given_formulas(self) -> list[Formula]:
        """The formulas of the wind and of the sides."""
        of_sides = [getattr(side, name) for _, side in self.boundaries if side for name in ("u", "v", "eta")]
        return list(dict.fromkeys([self.wind.u, self.wind.v, self.wind.factor, *of_sides]))

    @property
    def currents(self) -> list[str]:
        """The random processes that add to u and v wherever those are read."""
        return [name for name, process in self.random.items() if process.kind == "current"]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        is_sized = self.reduced_gravity is not None and (self.thickness or self.depth)
        if self.layer == "reduced_gravity" and not is_sized:
            raise ValueError("that layer needs ocean.reduced_gravity and ocean.thickness")
        if self.below and self.layer != "free_surface":
            raise ValueError('only ocean.layer = "free_surface" can have layers below it')
        if math.inf in self.floors[:-1]:
            raise ValueError("each layer but the last needs a thickness: the top one's is ocean.thickness")
        if shared := sorted(self.below.keys() & self.random.keys()):
            raise ValueError(f"{shared[0]} names both a layer and a random process")
        if self.reduced_gravity is not None and "layer" not in self.model_fields_set:
            raise ValueError('set ocean.layer = "reduced_gravity" to use ocean.reduced_gravity')
        return self
