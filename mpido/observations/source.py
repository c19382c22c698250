"""One observation file of a case, and all that the file itself may not say."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    PositiveFloat,
    PrivateAttr,
    field_validator,
)

from mpido.formulas.formula import Formula

Setting = TypeVar("Setting")


def _number_or_formula(given: Any) -> float | str:
    formula = Formula(given)
    if formula.constant is not None and not formula.constant > 0:
        raise ValueError("Input should be greater than 0")
    return formula.text if formula.constant is None else formula.constant


Error = Annotated[float | str, BeforeValidator(_number_or_formula)]  # a standard deviation


def matching(settings: Mapping[str, Setting], name: str) -> Setting | None:
    """Return the entry for a name, in any case. Failing that, `*` in a key stands for any text."""
    key = _matching_key(tuple(settings), name)
    return None if key is None else settings[key]


def _matching_key(keys: tuple[str, ...], name: str) -> str | None:
    exact, patterns = _patterns(keys)
    plain = _plain(name)
    return exact.get(plain) or next((key for key, form in patterns.items() if fnmatchcase(plain, form)), None)


@lru_cache(maxsize=16)
def _patterns(keys: tuple[str, ...]) -> tuple[dict[str, str], dict[str, str]]:
    patterns = {key: re.sub(r"([\[?])", r"[\1]", _plain(key)) for key in keys if "*" in key}
    return {_plain(key): key for key in keys}, patterns


def _plain(name: str) -> str:
    from mpido.io.tables import plain_name  # brings in pandas

    return plain_name(name)


class Source(BaseModel):
    """One `[[observations.files]]` entry. What it states takes precedence over what the file says."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    path: Path = Field(
        description="The file: a table, a workbook, NetCDF, CODAR, NDBC, GOTM, PIV or OpenFOAM text. "
        "Wildcards, as in `buoy/2024-*.csv`, name several."
    )
    variables: tuple[str, ...] | None = Field(
        None, description="The variables to take, by the model's names. By default, all that the model has."
    )
    ignore: tuple[str, ...] = Field(
        (),
        description='Columns or variables to read as though absent. `*` stands for any text, as in `"*_qc"`.',
    )
    rename: dict[str, str] = Field(
        {},
        description='New names for columns or variables, as in `{ TEMP2 = "temperature", when = "time" }`.',
    )
    units: dict[str, str] = Field(
        {},
        description='The file\'s units, by either name of a variable, as in `{ u = "cm/s" }`. '
        '`time` takes units such as "days since 2020-01-01".',
    )
    error: Error | dict[str, Error] | None = Field(
        None,
        description="The standard deviation of the readings' errors in SI units: one, or one a variable. "
        "Each is a number, or a formula of the parameters.",
    )
    lognormal: tuple[str, ...] = Field(
        (),
        description="Variables with log-normal errors: `error` is then that of their logarithm.",
    )
    instrument: str = Field("", description="The name of the instrument that took these readings.")
    position: tuple[FiniteFloat, FiniteFloat] | None = Field(
        None,
        description="Where a fixed station is: longitude and latitude, or x and y.",
    )
    geographic: bool | None = Field(
        None,
        description="Whether x and y are longitude and latitude. By default, if the times are dates.",
    )
    time_zone: str | None = Field(
        None, description='The zone of dates that state none: "UTC", "-08:00" or "Europe/Oslo".'
    )
    date_order: Literal["day_first", "month_first"] | None = Field(
        None, description="How to read dates such as 01/02/2024."
    )
    depth: tuple[FiniteFloat, FiniteFloat] = Field(
        (0.0, 10.0),
        description="The top and bottom of the model's layer, in metres below the surface. "
        "A profile's readings within it are averaged, and the others are left out. For models that have "
        "depth none is averaged, and by default all are kept.",
    )
    missing: tuple[FiniteFloat, ...] = Field(
        (),
        description="Undeclared numbers that stand for a missing value, such as -999.",
    )
    limits: dict[str, tuple[FiniteFloat, FiniteFloat]] = Field(
        {},
        description="The least and greatest values to accept, by variable, as in `{ salinity = [2, 42] }`.",
    )
    good_flags: tuple[int, ...] | dict[str, tuple[float | str, ...]] | None = Field(
        None,
        description="The codes to accept: of every quality flag, or by the name of a flag or mask, as in "
        "`{ status = [0, 1] }`. By default, those that the file's convention accepts.",
    )
    quality: dict[str, Literal["error", "interval_95", "variance", "bias", "correction", "none"]] = Field(
        {},
        description='What other quality information is, as in `{ spread = "error" }`. A bias is taken off, '
        'a correction is added, and "none" marks ordinary data.',
    )
    drifter: bool | None = Field(
        None,
        description="Whether to turn the positions into a drifter's velocities. By default they are "
        "if the file holds nothing else, or calls itself a drifter's and has no velocities.",
    )
    drifter_hours: PositiveFloat = Field(
        1.0, description="The shortest time over which a drifter's velocity is taken."
    )
    height: PositiveFloat | None = Field(
        None,
        description="The height of the file's winds, in metres above the sea. They are brought to 10 m. "
        "By default, the height that the file gives, or else 10 m.",
    )
    select: dict[str, float | str] = Field(
        {},
        description="One value to take of a NetCDF coordinate that is no time or place, as in "
        "`{ member = 3 }`. A dimension without values counts from 0.",
    )
    vectors: Literal["east_north", "along_grid"] | None = Field(
        None,
        description="Whether a NetCDF grid's currents and winds point east and north, or along its own axes "
        "and must be turned. By default, what the file says.",
    )
    sheet: str | None = Field(None, description="The sheet to read, if several of a workbook's hold numbers.")
    frame_rate: PositiveFloat | None = Field(
        None, description="PIV frames a second. A frame's time is the number in its name over this rate."
    )
    downward: Literal["none", "y", "v", "both"] | None = Field(
        None, description="Which of a PIV frame's y and v count down the image. Their signs are reversed."
    )
    plane: Literal["xy", "xz", "yz"] = Field(
        "xy", description="The two axes of OpenFOAM's probes that become the model's x and y."
    )

    _in_seconds: bool = PrivateAttr(True)
    _expects_depths: bool = PrivateAttr(False)
    _keeps_depths: bool = PrivateAttr(False)

    @property
    def expects_depths(self) -> bool:
        """Whether any of the models that the file is read for has depth."""
        return self._expects_depths

    @property
    def keeps_depths(self) -> bool:
        """Whether they all have."""
        return self._keeps_depths

    def with_depths_kept(self, are_kept: bool = True) -> Self:
        source = self.model_copy()
        source._expects_depths, source._keeps_depths = True, are_kept
        return source

    @property
    def in_seconds(self) -> bool:
        """Whether the model that the file is read for is known to count its time in seconds."""
        return self._in_seconds

    def in_model_time(self) -> Self:
        """Return the source for a model whose unit of time only its author knows."""
        source = self.model_copy()
        source._in_seconds = False
        return source

    def takes(self, name: str) -> bool:
        chosen = self.variables is None or _plain(name) in _patterns(self.variables)[0]
        return chosen and not self.ignores(name)

    def ignores(self, name: str) -> bool:
        return bool(self.ignore) and _matching_key(self.ignore, name) is not None

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name is not None:
            from mpido.io.tables.cells import time_zone  # brings in pandas

            time_zone(name)
        return name

    @field_validator("depth")
    @classmethod
    def _top_first(cls, depth: tuple[float, float]) -> tuple[float, float]:
        if not 0 <= depth[0] <= depth[1]:
            raise ValueError("give the top and then the bottom, in metres below the surface, such as [0, 10]")
        return depth
