"""Opening a NetCDF file, and taking numbers and attributes from its variables."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io.files import has_locks
from mpido.io.settings import FileSettings, setting_for
from mpido.io.times import counts_from_date
from mpido.io.units import tidy

UNMARKED_FILL = 1e30  # models write larger values on land without declaring them
UNWRITTEN_SHORT = -32767  # NetCDF's default fill value, which looks like any other once unpacked
FILLS = ("_FillValue", "missing_value")
PACKING = {"scale_factor", "add_offset"}
OTHER_PACKING = {"slope": 1, "scale": 1, "scalefactor": 1, "scalingfactor": 1, "intercept": 0, "offset": 0}
LIMITS = ("valid_range", "valid_min", "valid_max")
NO_STANDARD_NAME = ("", "unknown", "none", "n/a", "na", "-", "~", "missing")


@contextmanager
def open_netcdf(path: Path) -> Iterator[xr.Dataset]:
    """Yield a file whose values are unpacked when they are first used. Times stay numbers."""
    with reading_netcdf(path), lazy_dataset(path) as data:
        yield data


@contextmanager
def reading_netcdf(path: Path | str) -> Iterator[None]:
    """Turn the failures of the libraries that read a file into one message."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", xr.SerializationWarning)
            yield
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file") from None
    except (OSError, ValueError, TypeError, IndexError, KeyError, RuntimeError) as error:
        cause = str(error).strip().split("\n")[0]
        raise InputError(f"{path}: cannot be read as NetCDF-3 or NetCDF-4; is it whole? ({cause})") from None


def lazy_dataset(path: Path) -> xr.Dataset:
    """Open a file, for a caller that closes it and that reads it within `reading_netcdf`."""
    path, options = path.resolve(strict=True), {}
    if not has_locks(path) and xr.backends.H5netcdfBackendEntrypoint().guess_can_open(path):
        options = {"engine": "h5netcdf", "driver_kwds": {"locking": False}}
    raw = xr.open_dataset(path, decode_cf=False, cache=False, **options)  # type: ignore[arg-type]
    try:
        for name, variable in raw.variables.items():
            _mend_attributes(str(name), variable)
        return xr.decode_cf(raw, decode_times=False, decode_timedelta=False)
    except BaseException:
        raw.close()
        raise


def _mend_attributes(name: str, variable: xr.Variable) -> None:
    attributes = variable.attrs
    if str(attributes.get("standard_name")).strip().lower() in NO_STANDARD_NAME:
        attributes.pop("standard_name", None)
    if variable.dtype.kind in "fiu":
        _mend_numbers(attributes)
    is_packed_short = variable.dtype == np.int16 and "scale_factor" in attributes
    if is_packed_short and not {*FILLS, "_Unsigned"} & set(attributes):
        attributes["_FillValue"] = np.int16(UNWRITTEN_SHORT)
    if "_Unsigned" in attributes:
        attributes["_Unsigned"] = str(attributes["_Unsigned"]).lower()
    if attributes.get("_Unsigned") == "true" and variable.dtype.kind == "i":
        for key in (*LIMITS, "missing_value"):  # they are stored with a sign, as the values are
            if key in attributes and np.asarray(attributes[key]).dtype.kind == "i":
                attributes[key] = (np.asarray(attributes[key], np.int64) % 256**variable.dtype.itemsize)[()]
    is_time = "time" in (name.lower(), attributes.get("standard_name")) or attributes.get("axis") == "T"
    if variable.dims == (name,) or is_time or counts_from_date(str(attributes.get("units"))):
        zero_fills = [key for key in FILLS if key in attributes and np.all(attributes[key] == 0)]
        may_be_value = zero_fills and variable.dtype.kind in "fiu"
        if may_be_value and _zero_is_a_value(variable.values.ravel().astype(float)):
            for key in zero_fills:
                del attributes[key]


def _mend_numbers(attributes: dict) -> None:
    """Honour fill values and limits that are misspelt, or written as text."""
    for key in ("FillValue", "fill_value", "missing"):
        if key in attributes:
            attributes.setdefault("missing_value", attributes[key])
    for key in ("missing_value", *LIMITS):
        if isinstance(text := attributes.get(key), str):
            parts = text.replace(",", " ").split()
            try:
                found = [int(part) if part.lstrip("-").isdigit() else float(part) for part in parts]
                attributes[key] = np.array(found if len(found) > 1 else found[0])[()]
            except (ValueError, IndexError):
                del attributes[key]


def _zero_is_a_value(values: Array) -> bool:
    """Say whether the zeros of a coordinate continue its other values, and so mark no gap."""
    others = np.unique(values[np.isfinite(values) & (values != 0)])
    if len(others) < 2:
        return True
    before, after = values[:-2], values[2:]
    interrupts = (values[1:-1] == 0) & (before > 0) & (after > before)
    return not interrupts.any() and np.abs(others).min() <= 10 * np.diff(others).max()


def attribute(variable: xr.DataArray | xr.Dataset, key: str) -> str:
    """Return an attribute as text, also one that xarray has moved to the encoding."""
    return str(variable.attrs.get(key, variable.encoding.get(key) or "")).strip()


def description(variable: xr.DataArray) -> str:
    """Return what a variable's name and its attributes for people say, in lower case."""
    words = [str(variable.name), attribute(variable, "long_name"), attribute(variable, "description")]
    return " ".join(words).lower()


def units_of(variable: xr.DataArray, source: FileSettings, role: str = "") -> str | None:
    """Return a variable's units: the source's, its own, or those in brackets at the end of its long name."""
    own = setting_for({key: str(text).strip() for key, text in variable.attrs.items()}, "units", "unit")
    named = re.search(r"[(\[]([^()\[\]]+)[)\]]\s*$", attribute(variable, "long_name"))
    return (
        setting_for(source.units, str(variable.name), role)
        or own
        or (named[1] if named and not role else None)
    )


def fits(part: xr.DataArray | xr.Variable, like: xr.DataArray) -> bool:
    """Say whether a variable has a value for each of another's."""
    return all(dim in like.dims or size == 1 for dim, size in part.sizes.items())


def aligned(part: xr.DataArray, like: xr.DataArray) -> Array:
    """Return values in a shape that broadcasts against another variable's."""
    variable = part.variable.squeeze([dim for dim in part.dims if dim not in like.dims])
    return variable.set_dims(like.dims).values


def numbers(variable: xr.DataArray, like: xr.DataArray) -> Array:
    """Return aligned doubles, with NaN for NetCDF's own fill value too."""
    _check_packing(variable)
    values = aligned(variable, like)
    values = tidy(values) if values.dtype == np.float32 else values.astype(float)
    return np.where(np.abs(values) < UNMARKED_FILL, values, np.nan)


def _check_packing(variable: xr.DataArray) -> None:
    """Refuse whole numbers that are packed under other names than CF's, since their formulas differ."""
    if np.dtype(variable.encoding.get("dtype", float)).kind not in "iu" or PACKING & set(variable.encoding):
        return
    for key, value in variable.attrs.items():
        neutral = OTHER_PACKING.get(key.lower().replace("_", ""))
        if neutral is not None and isinstance(value, np.number) and value != neutral:
            raise InputError(
                f"{variable.encoding.get('source')}: {variable.name} has the attribute {key}, and may be "
                "packed; state value = stored * scale_factor + add_offset with those two attributes"
            )


def texts(values: Array) -> Array:
    """Return names or numbers as strings."""
    codes, distinct = pd.factorize(values.ravel(), use_na_sentinel=False)
    words = [
        word.decode(errors="replace") if isinstance(word, bytes) else "" if pd.isna(word) else str(word)
        for word in distinct
    ]
    return np.array([word.strip().removesuffix(".0") for word in words], object)[codes].reshape(values.shape)
