"""The settings that make up one candidate. A case states them once, and each candidate may change any."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, InstanceOf, PositiveFloat, PrivateAttr, model_validator

from mpido.case.fields import ZERO, Duration, Expression, File, Name, Section, Span, setting
from mpido.case.ocean import OceanSettings, OceanSide
from mpido.case.phases import Phase
from mpido.do.parameters import Distribution
from mpido.dynamics.system import System
from mpido.mesh.settings import MeshSettings

if TYPE_CHECKING:
    from mpido.mesh.mesh import Mesh
    from mpido.physics.ocean.series import Series

MAX_CELLS = 2_000_000_000  # PETSc's usual indices have 32 bits
MAX_MODES = 100
MAX_LINEAR_MODES = 400  # an ocean without advection needs no third moments
MAX_SAMPLES = 1_000_000


class GridSettings(Section):
    """The domain is a rectangle with its south-west corner at the origin, in square cells."""

    size: tuple[PositiveFloat, PositiveFloat] = setting(..., "The domain's length in x and in y.")
    spacing: PositiveFloat = setting(
        ...,
        "The cells' width. It is adjusted to fit the shorter side, and the longer is rounded to whole cells.",
    )

    @property
    def width(self) -> float:
        """The spacing that is used."""
        return min(self.size) / round(min(self.size) / self.spacing)

    @property
    def cells(self) -> tuple[int, int]:
        return round(self.size[0] / self.width), round(self.size[1] / self.width)

    @model_validator(mode="after")
    def _sensible(self) -> Self:
        if min(self.size) / self.spacing < 3.5:
            raise ValueError(f"a spacing of {self.spacing:g} leaves fewer than 4 cells across the domain")
        if (self.size[0] / self.spacing) * (self.size[1] / self.spacing) > MAX_CELLS:
            raise ValueError(f"a spacing of {self.spacing:g} makes more than {MAX_CELLS:,} cells")
        return self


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


class Vector(Section):
    u: Expression = setting(ZERO, "The component along x.")
    v: Expression = setting(ZERO, "The component along y.")


class FlowSettings(Section):
    """Incompressible Navier-Stokes flow."""

    viscosity: Expression = setting(..., "The kinematic viscosity: a formula of the parameters and t.")
    speed: PositiveFloat = setting(1.0, "A typical speed.")
    length: PositiveFloat = setting(1.0, "The size of a typical eddy. Length over speed is the time scale.")
    initial: Vector = setting(Vector(), "A first guess of the velocity. It is made divergence-free.")
    forcing: Vector = setting(Vector(), "A force per unit mass: formulas that may use u, v and the tracers.")


class BoundarySettings(Section):
    """The condition on one side. The kind alone may stand for the table."""

    kind: Literal["inflow", "outflow", "free_slip", "no_slip", "moving_wall", "periodic"] = setting(
        ..., "An outflow has no pressure and no gradient across it."
    )
    u: Expression = setting(ZERO, "The velocity along x of an inflow or a moving wall.")
    v: Expression = setting(ZERO, "Its velocity along y.")
    tracers: dict[Name, Expression] = setting(
        {}, "Tracers' values here. The others have no gradient across it."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, given: Any) -> Any:
        return {"kind": given} if isinstance(given, str) else given


class Boundaries(Section):
    west: BoundarySettings = setting(BoundarySettings(kind="free_slip"), "The side x = 0.")
    east: BoundarySettings = setting(BoundarySettings(kind="free_slip"), "The side opposite it.")
    south: BoundarySettings = setting(BoundarySettings(kind="free_slip"), "The side y = 0.")
    north: BoundarySettings = setting(BoundarySettings(kind="free_slip"), "The side opposite it.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for one, other in (("west", "east"), ("south", "north")):
            if (getattr(self, one).kind == "periodic") != (getattr(self, other).kind == "periodic"):
                raise ValueError(f"{one} and {other} must be periodic together")
        kinds = {side.kind for _, side in self}
        if "inflow" in kinds and "outflow" not in kinds:
            raise ValueError("what flows in must leave: make another side an outflow")
        for name, side in self:
            across, along = (side.u, side.v) if name in ("west", "east") else (side.v, side.u)
            if side.kind != "inflow" and across.constant != 0:
                raise ValueError(f"{name} is {side.kind}, and only an inflow has a velocity across it")
            if side.kind not in ("inflow", "moving_wall") and along.constant != 0:
                raise ValueError(f"{name} is {side.kind}, and only an inflow or a moving_wall has a velocity")
            if side.kind == "periodic" and side.tracers:
                raise ValueError(f"{name} is periodic, so it takes no tracer values")
        return self


class Obstacle(Section):
    """A solid with no slip on it."""

    outline: str | list[tuple[float, float]] = setting(
        ..., "A built-in name, a file (GeoJSON, WKT or a table of x and y), or a list of vertices."
    )
    centre: tuple[float, float] = setting((0.0, 0.0), "Where the outline's origin goes.")
    size: PositiveFloat | tuple[PositiveFloat, PositiveFloat] = setting(1.0, "Factors on its x and y.")
    angle: float = setting(0.0, "Degrees to turn it anticlockwise, after sizing.")


class TracerSettings(Section):
    """A concentration that the flow carries."""

    diffusivity: Expression = setting(ZERO, "A formula of the parameters and t. Zero works.")
    reaction: Expression = setting(ZERO, "Its source: a formula that may use the tracers, u and v.")
    initial: Expression = setting(ZERO, "A first guess.")
    scale: PositiveFloat = setting(1.0, "A typical size, which weighs it against the other fields.")
    non_negative: bool = setting(True, "Whether formulas and results see values below zero as zero.")


class Equation(Section):
    """One variable of a model without a grid."""

    rate: Expression = setting(..., "Its rate of change: a formula of the variables, the parameters and t.")
    initial: float = setting(0.0, "A first guess.")
    scale: PositiveFloat = setting(1.0, "The typical size of its variations.")
    noise: float = setting(0.0, "Its own random forcing, per square root of time.", ge=0)


class PriorSettings(Section):
    """The state before any reading. Times default to multiples of the time scale."""

    kind: Literal["spun_up", "kl", "file"] = setting(
        "spun_up",
        "An ensemble run into the model's own variability, smooth modes around the first guess, or a file.",
    )
    file: File | None = setting(None, "For the kind file: NetCDF with members or snapshots of the fields.")
    spread: PositiveFloat = setting(
        0.15, "The size of the modes, or of the kick that starts a spin-up, as a share of the fields' scales."
    )
    members: int = setting(10, "Members of the spin-up.", ge=1, le=1000)
    spin_up: Span | None = setting(None, "How long they run before the window; 80 time scales.")
    window: Span | None = setting(
        None, "The time that snapshots cover, a period or more; 10 time scales, or 0 in an ocean."
    )
    settle: Span = setting(0.0, "A time to evolve the prior before the start, to catch up with forcing.")

    @model_validator(mode="after")
    def _file_with_its_kind(self) -> Self:
        if self.kind == "file" and self.file is None:
            raise ValueError('the kind "file" needs prior.file')
        if self.file and "kind" not in self.model_fields_set:
            raise ValueError('set prior.kind = "file" to use prior.file')
        return self


class DOSettings(Section):
    """The dynamically orthogonal expansion."""

    modes: int = setting(
        9, "The rank to start with, counting one for each uncertain parameter.", ge=1, le=MAX_LINEAR_MODES
    )
    max_modes: int = setting(
        14, "The greatest rank. If it is not given, it is at least modes.", ge=1, le=MAX_LINEAR_MODES
    )
    tolerance: float = setting(
        1e-3,
        "The share of the variance that makes a mode worth carrying. Zero fixes the rank at modes.",
        ge=0,
        lt=1,
    )
    samples: int = setting(10_000, "Samples of the coefficients.", ge=20, le=MAX_SAMPLES)
    reactions: Literal["quadratic", "linearised"] = setting(
        "quadratic", "Follow reactions across the spread, or take their tangent at the mean."
    )

    @model_validator(mode="before")
    @classmethod
    def _capped(cls, given: Any) -> Any:
        if isinstance(given, dict):
            modes, most = given.get("modes", cls.model_fields["modes"].default), given.get("max_modes")
            if isinstance(modes, int) and isinstance(most, int) and 0 < most < modes <= MAX_LINEAR_MODES:
                return {**given, "modes": most}
        return given

    @model_validator(mode="after")
    def _enough_samples(self) -> Self:
        if self.samples < (least := 5 * max(self.modes, self.max_modes)):
            raise ValueError(f"samples must be at least {least}, five for each mode")
        return self


class FilterSettings(Section):
    """The GMM-DO filter."""

    max_components: int = setting(60, "The largest mixture that BIC may choose.", ge=1, le=200)
    mixture: Literal["mpido", "scikit-learn"] = setting(
        "mpido", "Who fits it. scikit-learn tries every size."
    )
    process_noise: bool = setting(
        True, "Learn a level of model error. Without it, the filter is overconfident."
    )
    noise_shapes: int = setting(
        60, "Smooth shapes that span the process noise, for each field.", ge=1, le=1000
    )
    outlier_rate: float = setting(1e-3, "The share of readings expected to be wild.", ge=0, lt=0.5)


class Model(Section):
    weight: PositiveFloat = setting(1.0, "The prior probability, up to a common factor.")
    parameters: dict[Name, Annotated[float | Prior, Field(union_mode="left_to_right")]] = setting(
        {}, "Names for formulas to use: each a number, or a prior if it is to be learned."
    )
    definitions: dict[Name, Expression] = setting({}, "Named formulas for other formulas to use.")
    grid: GridSettings | None = setting(None, "The domain.")
    mesh: File | MeshSettings | None = setting(
        None, "An ocean's domain: a file from `mpido mesh`, or its options. grid.spacing is its resolution."
    )
    ocean: OceanSettings | None = setting(None, "An ocean, in place of a flow.")
    flow: FlowSettings | None = setting(None, "The flow.")
    boundaries: Boundaries = setting(Boundaries(), "The four sides.")
    obstacle: Obstacle | None = setting(None, "A solid in the flow. One outline may hold several polygons.")
    tracers: dict[Name, TracerSettings] = setting({}, "Tracers, by name.", max_length=100)
    equations: dict[Name, Equation] = setting({}, "Without a grid: the variables, by name.", max_length=1000)
    system: InstanceOf[System] | None = setting(None, "From Python, without a grid: a mpido.System.")
    time_scale: Duration | None = setting(None, "The time in which the state changes by about its scale.")
    max_step: Duration | None = setting(None, "A bound on the time step, for forcing that changes quickly.")
    prior: PriorSettings = setting(PriorSettings(), "The state before any reading.")
    do: DOSettings = setting(DOSettings(), "The expansion.")
    filter: FilterSettings = setting(FilterSettings(), "The filter.")

    # Found when the case is read.
    _origin: datetime | None = PrivateAttr(None)
    _chart: "Mesh | None" = PrivateAttr(None)
    _phases: tuple[Phase, ...] = PrivateAttr(())
    _series: "dict[str, dict[str, Series]]" = PrivateAttr({})

    @property
    def origin(self) -> datetime | None:
        """The date at t = 0, in UTC."""
        return self._origin

    @property
    def chart(self) -> "Mesh | None":
        return self._chart

    @property
    def phases(self) -> tuple[Phase, ...]:
        return self._phases

    @property
    def series(self) -> "dict[str, dict[str, Series]]":
        """What files give of the "wind", and of each side."""
        return self._series

    @property
    def sides(self) -> dict[str, OceanSide]:
        return self.ocean.sides(bool(self.mesh)) if self.ocean else {}

    @property
    def variables(self) -> tuple[str, ...]:
        if self.system:
            return tuple(self.system.variables)
        return tuple(self.equations) or (*(self.ocean.variables if self.ocean else "uv"), *self.tracers)

    @property
    def uncertain(self) -> dict[str, Prior]:
        return {name: prior for name, prior in sorted(self.parameters.items()) if isinstance(prior, Prior)}

    @property
    def known(self) -> dict[str, float]:
        return {name: value for name, value in self.parameters.items() if not isinstance(value, Prior)}

    @model_validator(mode="before")
    @classmethod
    def _spacing_of_mesh(cls, given: Any) -> Any:
        if (
            not isinstance(given, dict)
            or "mesh" not in given
            or not isinstance(grid := given.get("grid"), dict)
        ):
            return given
        if grid.keys() != {"spacing"} or not isinstance(given["mesh"], dict):
            raise ValueError(
                "with the options of a [mesh], [grid] takes only spacing; with its file, nothing"
            )
        return {**given, "grid": None, "mesh": {**given["mesh"], "resolution": grid["spacing"]}}

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.flow, self.ocean, self.equations, self.system))) != 1:
            raise ValueError("a model needs just one of [flow], [ocean] and [equations]")
        if self.ocean:
            if not (self.grid or self.mesh) or self.obstacle or "boundaries" in self.model_fields_set:
                raise ValueError("[ocean] needs [mesh] or [grid], and its sides are [ocean.boundaries]")
        elif self.mesh:
            raise ValueError("[mesh] needs [ocean]")
        elif bool(self.flow) != bool(self.grid) or (not self.grid and (self.tracers or self.obstacle)):
            raise ValueError("[flow], [tracers] and [obstacle] need [grid], and [grid] needs [flow]")
        if max(self.do.modes, self.do.max_modes) > MAX_MODES and (not self.ocean or self.ocean.advection):
            raise ValueError(f"do: only an ocean without advection may have more than {MAX_MODES} modes")
        names = [*self.variables, *self.parameters, *self.definitions]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"{twice[0]} names more than one variable, parameter or definition")
        if len(self.uncertain) >= min(MAX_MODES, self.do.samples / 5):
            raise ValueError(
                f"there must be under {MAX_MODES} uncertain parameters, and five samples for each"
            )
        return self
