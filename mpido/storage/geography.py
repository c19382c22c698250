"""What makes results CF: dates, longitudes and latitudes, the map, and units."""

from datetime import datetime
from typing import Any

import h5netcdf
import numpy as np

from mpido.arrays import Array
from mpido.models.frame import Frame

MAP_SUFFIXES = ("_mean", "_std", "_truth")
STANDARD_NAMES = {
    "u": "eastward_sea_water_velocity",
    "v": "northward_sea_water_velocity",
    "eta": "sea_surface_height_above_mean_sea_level",
}
CALENDAR = "proleptic_gregorian"
LONGITUDE = {"standard_name": "longitude", "units": "degrees_east"}
LATITUDE = {"standard_name": "latitude", "units": "degrees_north"}


def stored_frame(frame: Frame, geographic: bool, units: dict[str, str]) -> dict[str, Any]:
    """Return a frame for the manifest. Not every model knows its units."""
    own = frame.map_projection
    map_projection = own and [own.projection, own.spacing, list(own.shape)]
    origin = frame.origin and frame.origin.isoformat()
    return {"origin": origin, "chart": map_projection, "geographic": geographic, "units": units}


def read_frame(stored: dict[str, Any]) -> Frame:
    origin = datetime.fromisoformat(stored["origin"]) if stored.get("origin") else None
    if not stored.get("chart"):
        return Frame(origin)
    from mpido.mesh.map_projection import MapProjection  # brings in PROJ

    return Frame(origin, MapProjection(*stored["chart"]))


def describe(file: h5netcdf.File, stored: dict[str, Any], on_own_grid: bool = False) -> None:
    """Add coordinates and attributes to results whose variables are all defined."""
    frame, units = read_frame(stored), stored.get("units", {})
    file.attrs["Conventions"] = "CF-1.8"
    dated = {"standard_name": "time", "calendar": CALENDAR, "units": f"seconds since {frame.origin}"}
    for name in file.variables.keys() & {"time", "reading_time"} if frame.origin or units else ():
        file[name].attrs.update(dated if frame.origin else {"units": "s"})
    if "lead" in file.variables and (frame.origin or units):
        file["lead"].attrs.update(standard_name="forecast_period", units="s")
    lengths = {"reading_depth"}
    if frame.map_projection or (units and not on_own_grid):
        lengths |= {"reading_x", "reading_y"} if on_own_grid else {"x", "y", "reading_x", "reading_y"}
    for name in file.variables.keys() & lengths:
        file[name].attrs["units"] = "m"
    for name, unit in units.items():
        for key in (f"{prefix}{name}{suffix}" for prefix in ("", "model_") for suffix in MAP_SUFFIXES):
            if key in file.variables:
                file[key].attrs["units"] = unit
                if name in STANDARD_NAMES:
                    modifier = " standard_error" if key.endswith("_std") else ""
                    file[key].attrs["standard_name"] = STANDARD_NAMES[name] + modifier
    if frame.map_projection and not on_own_grid:
        _add_map(file, frame)
    if frame.map_projection and "reading_x" in file.variables:
        lon, lat = frame.map_projection.to_lonlat(file["reading_x"][:], file["reading_y"][:])
        _add_degrees(file, "reading_", ("reading",), lon, lat)


def _add_map(file: h5netcdf.File, frame: Frame) -> None:
    import pyproj

    assert frame.map_projection
    for variable in file.variables.values():
        if variable.dimensions[-2:] == ("y", "x"):
            variable.attrs.update(coordinates="lon lat", grid_mapping="crs")
    projection = frame.map_projection.projection
    file.create_variable("crs", (), "i4").attrs.update(pyproj.CRS(projection).to_cf(), proj_string=projection)
    for axis in "xy":
        file[axis].attrs.update(standard_name=f"projection_{axis}_coordinate", axis=axis.upper())
    lon, lat = frame.map_projection.to_lonlat(file["x"][:], np.asarray(file["y"][:])[:, None])
    _add_degrees(file, "", ("y", "x"), lon, lat)


def _add_degrees(
    file: h5netcdf.File, prefix: str, dimensions: tuple[str, ...], lon: Array, lat: Array
) -> None:
    file.create_variable(f"{prefix}lon", dimensions, data=lon).attrs.update(LONGITUDE)
    file.create_variable(f"{prefix}lat", dimensions, data=lat).attrs.update(LATITUDE)
