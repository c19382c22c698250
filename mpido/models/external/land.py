"""Which of a model file's cells are water, and how deep the sea is."""

import re

import xarray as xr

from mpido.io.netcdf import attribute, fits
from mpido.io.staggering import at_centres

# What ROMS, NEMO, MITgcm, MOM and Veros call the masks that are above zero in water.
WATER_MASKS = {
    "": "mask(_rho|[tc])?|tmask|hfacc|wet|sea_binary_mask|(sea|ocean|water)_?mask",
    "u": "mask_u|umask|masku|hfacw|wet_u",
    "v": "mask_v|vmask|maskv|hfacs|wet_v",
}
LAND_MASKS = "land_binary_mask|land_?mask"
FLOORS = "sea_floor_depth.*|h|bathy(metry)?|deptho"


def _named(data: xr.Dataset, like: xr.DataArray, pattern: str) -> xr.DataArray | None:
    """Return a variable on another's points that has such a name or standard name."""
    for name, variable in data.variables.items():
        names = str(name).lower(), str(variable.attrs.get("standard_name", ""))
        is_map = variable.ndim >= 2 and variable.dtype.kind in "fiub" and name != like.name
        if is_map and fits(variable, like) and any(re.fullmatch(pattern, one) for one in names):
            return data[name]
    return None


def water_mask(data: xr.Dataset, like: xr.DataArray, component: str) -> tuple[xr.DataArray, bool] | None:
    """Return the mask for a variable, or else for the centres of its cells, and whether it marks land."""
    for points, key in ((like, component), (at_centres(data, like), "")):
        if (mask := _named(data, points, WATER_MASKS.get(key, WATER_MASKS[""]))) is not None:
            return mask, False
    mask = _named(data, at_centres(data, like), LAND_MASKS)
    return None if mask is None else (mask, True)


def sea_floor(data: xr.Dataset, like: xr.DataArray) -> xr.DataArray | None:
    """Return the variable for the sea's depth at the centres of a variable's cells."""
    floor = _named(data, at_centres(data, like), FLOORS)
    if floor is None or floor.ndim != 2:  # MOM's h is a layer's thickness
        return None
    return floor if re.fullmatch("(sea_floor_depth.*|depth)?", attribute(floor, "standard_name")) else None
