"""Relief, depths and masks in NetCDF and .npz files: which variable, which coordinates, which sign."""

import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import numpy as np
import xarray as xr

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.mesh.averaging import CurvedGrid, Raster
from mpido.mesh.settings import SAMPLE_RELIEF

Role = Literal["relief", "depth", "mask"]

MAX_VALUES_READ_WHOLE = 100_000_000
MAX_RELIEF = 12_000

_HEIGHTS = ("elevation", "z", "topo", "altitude", "rose", "band1", "height")
_DEPTHS = ("depth", "h", "deptho", "bathymetry", "bathy")
_USUAL_NAMES = {"relief": _HEIGHTS, "depth": _DEPTHS, "mask": ("mask", "mask_rho", "tmask", "sea_mask")}
_COORDINATES = {"longitude": ("lon", "east", "x"), "latitude": ("lat", "north", "y")}
_UNREADABLE = (OSError, ValueError, TypeError, IndexError, EOFError, zipfile.BadZipFile, zlib.error)


@contextmanager
def open_gridded(
    source: str, role: Role, variable: str | None, mask_sea: int | None = None
) -> Iterator[Raster | CurvedGrid]:
    """Yield a file's values as depths in metres, or for a mask as 1 at sea. Missing values are NaN or 0."""
    with _reading(source):
        dataset = _open(source)
    with dataset:
        field = _choose(dataset, source, role, variable)
        label = f"{source}, variable {field.name!r}"
        lon, lat = (_coordinate(dataset, field, kind, label) for kind in _COORDINATES)
        convert = (
            _to_sea(field, mask_sea, label) if role == "mask" else _to_depth(field, role, variable, label)
        )

        def load(part: xr.DataArray) -> Array:
            with _reading(source):
                return convert(part.to_numpy().astype(float))

        if lon.ndim == lat.ndim == 1 and lon.dims != lat.dims:
            field = field.transpose(*lon.dims, *lat.dims)
            yield Raster(
                label, _degrees(lon), _degrees(lat), lambda columns, rows: load(field[columns, rows])
            )
        elif lon.ndim == lat.ndim == 2 and field.size <= MAX_VALUES_READ_WHOLE:
            lon, lat = lon.transpose(*field.dims), lat.transpose(*field.dims)
            yield CurvedGrid(label, _degrees(lon), _degrees(lat), load(field))
        else:
            raise InputError(
                f"{label}: longitude and latitude must be its two axes, or two-dimensional with at most "
                f"{MAX_VALUES_READ_WHOLE:,} points"
            )


@contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or is not a NetCDF or .npz file"
        raise InputError(f"{source}: {cause}") from None


def _open(source: str) -> xr.Dataset:
    if source == SAMPLE_RELIEF:
        import matplotlib

        return _from_npz(Path(matplotlib.get_data_path(), "sample_data", "topobathy.npz"))
    path = Path(source).expanduser().resolve(strict=True)
    if path.suffix.lower() == ".npz":
        return _from_npz(path)
    return xr.open_dataset(path, decode_times=False, decode_timedelta=False, cache=False).squeeze()


def _from_npz(path: Path) -> xr.Dataset:
    """Name the arrays' axes. A square array is taken as [latitude, longitude], like a map."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > 8 * MAX_VALUES_READ_WHOLE:
            raise InputError(
                f"{path}: it unpacks to more than {8 * MAX_VALUES_READ_WHOLE // 10**6} MB; use NetCDF"
            )
    with np.load(path) as stored:
        arrays = {name: stored[name] for name in stored.files}
    axes = {
        kind: name
        for kind, (short, _, letter) in _COORDINATES.items()
        for name, array in arrays.items()
        if array.ndim == 1 and (name.lower().startswith(short) or name.lower() == letter)
    }
    dims = (axes.get("latitude", "rows"), axes.get("longitude", "columns"))
    shape = tuple(len(arrays[name]) for name in dims if name in arrays)
    return xr.Dataset(
        {name: (name, arrays[name]) for name in axes.values()}
        | {
            name: (dims[::-1] if array.shape == shape[::-1] != shape else dims, array)
            for name, array in arrays.items()
            if array.ndim == 2
        }
    )


def _choose(dataset: xr.Dataset, source: str, role: Role, variable: str | None) -> xr.DataArray:
    maps = [
        str(name)
        for name, field in dataset.variables.items()
        if field.ndim == 2 and min(field.shape) > 1 and field.dtype.kind in "biuf"
        if not any(_is_coordinate(dataset[name], kind) for kind in _COORDINATES)
        if not str(name).endswith(("bnds", "bounds"))
    ]
    if not maps:
        raise InputError(f"{source}: it has no two-dimensional variable")
    usual = [name for name in maps if name.lower() in _USUAL_NAMES[role]]
    chosen = [name for name in maps if name == variable] if variable else usual or maps
    if len(chosen) != 1:
        cause = f"it has no two-dimensional variable {variable!r}" if variable else "it has several variables"
        raise InputError(f"{source}: {cause}; set {role}_variable to one of {', '.join(maps[:20])}")
    return dataset[chosen[0]]


def _is_coordinate(candidate: xr.DataArray, kind: str) -> bool:
    short, direction, letter = _COORDINATES[kind]
    name, units = str(candidate.name).lower(), str(candidate.attrs.get("units", "")).lower()
    if units and not units.startswith("deg"):
        return False
    return (
        candidate.attrs.get("standard_name") == kind
        or units.endswith((direction, f"_{direction[0]}"))
        or not {short, f"{short}s", kind, f"{kind}s"}.isdisjoint(name.split("_"))
        or (name == letter and candidate.dtype.kind == "f" and not candidate.attrs.get("standard_name"))
    )


def _coordinate(dataset: xr.Dataset, field: xr.DataArray, kind: str, label: str) -> xr.DataArray:
    found = [
        dataset[name]
        for name, candidate in dataset.variables.items()
        if candidate.dims and set(candidate.dims) <= set(field.dims) and candidate.dtype.kind in "iuf"
        if _is_coordinate(dataset[name], kind)
    ]
    if not found:
        raise InputError(f"{label}: it has no {kind} in degrees")
    coordinate = min(found, key=lambda one: (len(str(one.name)) == 1, one.name not in field.coords))
    values = _degrees(coordinate)
    if not (np.abs(values) <= (90.001 if kind == "latitude" else 720)).all() or not np.ptp(values):
        raise InputError(f"{label}: {coordinate.name!r} has missing values, or is not a {kind} in degrees")
    return coordinate


def _degrees(coordinate: xr.DataArray) -> Array:
    return coordinate.to_numpy().astype(float)


def _to_depth(field: xr.DataArray, role: Role, variable: str | None, label: str) -> Callable[[Array], Array]:
    """The file's `positive` attribute decides the sign, then its standard name, then the role it is given."""
    standard_name = str(field.attrs.get("standard_name", ""))
    implied = "down" if "depth" in standard_name else "up" if "height" in standard_name else ""
    positive = str(field.attrs.get("positive", implied)).lower()
    if (
        not positive
        and not variable
        and str(field.name).lower() in (_DEPTHS if role == "relief" else _HEIGHTS)
    ):
        raise InputError(
            f"{label}: it does not say which way is positive; give the file as the relief if up, or as the "
            f"depth if down (to insist, set {role}_variable)"
        )
    is_down = positive == "down" if positive else role == "depth"
    factor = _metres_in(str(field.attrs.get("units", "")).strip(), label) * (1 if is_down else -1)

    def convert(values: Array) -> Array:
        depths = values * factor
        if (beyond := np.abs(depths) > MAX_RELIEF).any():
            raise InputError(
                f"{label}: it holds {values[beyond][0]:g}; if that means missing, set _FillValue"
            )
        return depths

    return convert


def _metres_in(units: str, label: str) -> float:
    if units.lower().partition(" ")[0] in ("", "m", "meter", "meters", "metre", "metres"):
        return 1.0
    import pint

    if units.isalpha():
        with suppress(pint.PintError, ValueError):
            return float(pint.Quantity(1.0, units.lower()).m_as("m"))
    raise InputError(f"{label}: its units, {units!r}, are not a length")


def _to_sea(field: xr.DataArray, sea: int | None, label: str) -> Callable[[Array], Array]:
    standard_name = str(field.attrs.get("standard_name", ""))
    if sea is None:
        if not standard_name and ("land" in str(field.name).lower() or field.name in ("lsm", "lsmask")):
            raise InputError(f"{label}: it does not say which value is the sea; set mask_sea")
        sea = 0 if standard_name.startswith("land_") else 1
    return lambda values: np.abs(values - sea) < 0.5
