"""The settings of the method: the prior of the state, the expansion and the filter."""

from typing import Any, Literal, Self

from pydantic import PositiveFloat, model_validator

from mpido.settings.sections import File, Section, Span, setting

MAX_MODES = 100
MAX_LINEAR_MODES = 400  # an ocean without advection needs no third moments
LOCAL_MEMBERS, FEWEST_LOCAL_MEMBERS = 24, 4  # besides one for each parameter
LOCAL_SAMPLES = 1000
MAX_SAMPLES = 1_000_000
Method = Literal["do", "tangents", "members", "particles", "stored"]


class PriorSettings(Section):
    """The state before any reading. Times default to multiples of the time scale."""

    kind: Literal["spun_up", "given", "kl", "file"] = setting(
        "spun_up",
        "An ensemble run into the model's own variability, the initial values as they are, smooth modes "
        "around them, or a file. Without a grid and with no setting here, it is given, unless the model is "
        "chaotic. A column's is given.",
    )
    file: File | None = setting(None, "For the kind file: NetCDF with members or snapshots of the fields.")
    spread: PositiveFloat = setting(
        0.15, "The size of the modes, or of the kick that starts a spin-up, as a share of the fields' scales."
    )
    members: int = setting(10, "Members of the spin-up.", ge=1, le=1000)
    spin_up: Span | None = setting(
        None, "How long they run before the window; 80 time scales, or from 8 for a sea that files drive."
    )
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
        14,
        "The greatest rank. If it is not given, it is at least modes, and for tangents 19 more than the "
        "parameters. A local analysis has this many members: by default 24, and one for each uncertain "
        "parameter. A column has 32.",
        ge=1,
        le=MAX_LINEAR_MODES,
    )
    tolerance: float = setting(
        1e-3,
        "The share of the variance that makes a mode worth carrying. Zero fixes the rank at modes. "
        "A column's is 1e-4.",
        ge=0,
        lt=1,
    )
    samples: int = setting(
        10_000,
        "Samples of the coefficients. By default there are 1,000 members or tangents, or 4,000 particles, "
        "or 12,000 without process noise. A column has 160.",
        ge=20,
        le=MAX_SAMPLES,
    )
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

    method: Literal["auto", "do", "tangents", "members", "particles"] = setting(
        "auto",
        "What carries the uncertainty. A grid takes do, or tangents if it is a sea that gauges drive. "
        "Without one, a given start takes particles for up to 12 numbers and members "
        "for more, and so does a system's step.",
    )
    analysis: Literal["auto", "global", "local"] = setting(
        "auto",
        "Whether readings correct the whole state through a few modes, or only their surroundings. Local "
        "suits a large chaotic system, a user's own solver, and an ocean that is seen in maps.",
    )
    radius: PositiveFloat | Literal["auto"] = setting(
        "auto", "A local ensemble's half-width: a reading counts for nothing at twice this distance."
    )
    max_components: int = setting(
        60, "The largest mixture that BIC may choose. A column's is 1.", ge=1, le=200
    )
    mixture: Literal["mpido", "scikit-learn"] = setting(
        "mpido", "Who fits it. scikit-learn tries every size."
    )
    process_noise: bool = setting(
        True, "Learn a level of model error. Without it, the filter is overconfident."
    )
    noise_shapes: int = setting(
        60, "Smooth shapes that span the process noise, for each field.", ge=1, le=1000
    )
    outlier_rate: float = setting(1e-3, "The share of readings expected to be outliers.", ge=0, lt=0.5)
