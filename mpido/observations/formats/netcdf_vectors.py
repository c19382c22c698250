"""The currents, winds and stresses of model output, turned from the grid's axes to east and north."""

import re
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial

import numpy as np
import xarray as xr

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io import directions
from mpido.io.coordinates import from_sphere, on_sphere
from mpido.io.directions import GridAxes
from mpido.io.netcdf import attribute, description
from mpido.io.settings import blaming_units, setting_for
from mpido.io.staggering import along_axis, at_centres, resampled
from mpido.io.units import conversion, tidy
from mpido.io.vertical import sensor_height
from mpido.observations.channel import Channel, Offer, Use
from mpido.observations.formats.netcdf_axes import find_axes, frame_of
from mpido.observations.heights import STANDARD_HEIGHT
from mpido.observations.quantities import REVERSED, Quantity, quantity_of, recognise
from mpido.observations.source import Source

PARTNERS = {"u": "v", "wind_u": "wind_v", "stress_u": "stress_v"}
PARTNERS |= {north: east for east, north in PARTNERS.items()}
# The standard or usual names of x components, and the aliases under which they are offered once turned.
GRID_NAMES = {
    "(sea_water_{x}|{x}_sea_water)_velocity(_at_._location)?|{u}vel|{u}oce|{nemo}": "turned_{u}",
    "(sea_water_surface_{x}|surface_sea_water_{x})_velocity|{u}_sur": "turned_surface_{u}",
    "barotropic_sea_water_{x}_velocity(_at_._location)?|{u}bar": "turned_mean_{u}",
    "{x}_wind|grid_{east}ward_wind|{u}wind": "turned_wind_{u}",
    "surface_downward_{x}_stress|s{u}str": "turned_stress_{u}",
}
SPELLINGS = [
    {"x": "x", "u": "u", "east": "east", "nemo": "vozocrtx"},
    {"x": "y", "u": "v", "east": "north", "nemo": "vomecrty"},
]
TOWARDS = r"towards?\b|oceanographic|(blow|flow)\w* to\b|\(to\)|\bto.direction|dir\w*.to$"
FROM = r"from which|(com|blow|flow)\w* from|meteorological conv|\(from\)|\bfrom.direction"
NEGLIGIBLE = np.radians(1.0)  # the turn that is forgone where it cannot be made


def eastward_and_northward(offers: list[Offer], data: xr.Dataset, source: Source) -> list[Offer]:
    """Offer each vector's components as eastward and northward, wherever the file's point."""
    offers = [offer._replace(standard_name=_alias(offer, data)) for offer in offers]
    quantities = [quantity_of(offer.label, offer.standard_name, source) for offer in offers]
    names = [quantity.name if quantity else "" for quantity in quantities]
    turned = []
    for offer, quantity in zip(offers, quantities, strict=True):
        if quantity and quantity.name in PARTNERS:
            others = [
                other for other, name in zip(offers, names, strict=True) if name == PARTNERS[quantity.name]
            ]
            partner = max(others, key=partial(_likeness, offer), default=None)
            offer = offer._replace(load=partial(_load, data, offer, partner, quantity, source))
        turned.append(offer)
    return turned


def _alias(offer: Offer, data: xr.Dataset) -> str:
    """Return the name by which a component or a direction is to be recognised."""
    variable, alias = data[offer.label], offer.standard_name
    words = description(variable)
    if not alias and offer.label.lower() in ("u", "v") and "wind" in words:
        alias = f"turned_wind_{offer.label.lower()}"
    if not alias and offer.label.lower() in ("dir", "direction") and "wind" in words:
        return "wind_to_direction" if re.search(TOWARDS, words) else "wind_direction"
    alias = grid_alias(alias or offer.label.lower()) or alias
    quantity = recognise(offer._replace(standard_name=alias))[1]
    name = quantity.name if quantity else ""
    if name in ("wind_u", "wind_v") and sensor_height(data, variable, None) == STANDARD_HEIGHT:
        return name  # it is preferred to the same file's winds at other heights
    if not alias and name in REVERSED:
        usual, reverse = (FROM, TOWARDS) if name == "wind_direction" else (TOWARDS, FROM)
        comment = attribute(variable, "comment").lower()
        if re.search(reverse, words) or (
            re.search(reverse, comment) and not re.search(usual, f"{words} {comment}")
        ):
            return REVERSED[name]
    return alias


def grid_alias(name: str) -> str | None:
    """Return the alias of a component along a grid, if this is the standard or usual name of one."""
    for spelling in SPELLINGS:
        for pattern, alias in GRID_NAMES.items():
            if re.fullmatch(pattern.format(**spelling), name):
                return alias.format(**spelling)
    return None


def _likeness(offer: Offer, other: Offer) -> float:
    one, two = (f"{part.label} {part.standard_name}" for part in (offer, other))
    return SequenceMatcher(None, one, two).ratio()


def _load(
    data: xr.Dataset, offer: Offer, partner: Offer | None, quantity: Quantity, source: Source
) -> Channel:
    variable, own = data[offer.label], offer.load()
    along_grid = (
        source.vectors == "along_grid" if source.vectors else directions.is_along_grid(data, variable)
    )
    is_planar = not own.dated or (not own.geographic and np.isfinite(own.x).any())
    if along_grid is False or is_planar:
        return own
    axes = find_axes(data, variable, source)
    grid = directions.grid_axes(variable, axes, np.asarray(own.x), np.asarray(own.y))
    centres, frame = _centres(data, variable, own, source)
    angle = _angle(data, centres, frame, grid, source)
    if along_grid is None and directions.stated_angle(data, centres, source) is not None:
        along_grid = True
    if angle is None and along_grid:
        raise _unturnable(offer, "and the file does not say where those point", source)
    largest = 0.0 if angle is None else np.nanmax(np.abs(np.sin(angle / 2))) * 2
    if angle is None or largest < (1e-6 if along_grid and partner else NEGLIGIBLE):
        return own
    if along_grid is None and np.nanmax(np.abs(np.sin(2 * angle))) < 2 * NEGLIGIBLE:
        return own  # meridians and parallels, in some order
    if along_grid is None:
        raise InputError(
            f"{source.path}: {offer.label} lies on a rotated grid, and the file does not say which way it "
            'points; set vectors = "along_grid" or vectors = "east_north"'
        )
    if partner is None:
        raise _unturnable(offer, "and turning it needs the other component in the same file", source)
    own = _checked(own, offer.label, quantity, None, source)
    other = _checked(partner.load(), partner.label, quantity, own.units, source)
    is_eastward = quantity.name.endswith("u")
    u, v = (own, other) if is_eastward else (other, own)
    if u.value.ndim != v.value.ndim or (not grid and u.value.shape != v.value.shape):
        raise InputError(f"{source.path}: {offer.label} and {partner.label} differ in shape")
    if grid and not _coincide(u, v):
        if centres is variable:
            frame = _between_faces(u, grid)
            angle = directions.grid_line_angle(np.asarray(frame.x), np.asarray(frame.y), grid.x)
        u, v = (_moved(part, frame, grid, offer.label, source) for part in (u, v))
    weights = (np.cos(angle), -np.sin(angle)) if is_eastward else (np.sin(angle), np.cos(angle))
    labels = (offer.label, partner.label) if is_eastward else (partner.label, offer.label)
    use = Use(True, "to turn {} and {} to east and north".format(*labels))
    return _combined(u, v, *weights, {"the grid's angle": use})


def _unturnable(offer: Offer, cause: str, source: Source) -> InputError:
    return InputError(
        f"{source.path}: {offer.label} points along the axes of a grid or an instrument, {cause}; "
        'if it is eastward or northward after all, set vectors = "east_north"'
    )


def _centres(
    data: xr.Dataset, variable: xr.DataArray, own: Channel, source: Source
) -> tuple[xr.DataArray, Channel]:
    """Return the centres of a component's cells and their coordinates, or else its own."""
    centres = at_centres(data, variable)
    if centres.dims != variable.dims:
        axes = find_axes(data, centres, source)
        if {"longitude", "latitude"} <= set(axes) or {"x", "y"} <= set(axes):
            return centres, frame_of(data, centres, axes, source)
    return variable, own


def _angle(
    data: xr.Dataset, centres: xr.DataArray, frame: Channel, grid: GridAxes | None, source: Source
) -> Array | None:
    """Return the angle from east to the grid's x axis: the file's, its projection's or its grid lines'."""
    axes = find_axes(data, centres, source)
    if (angle := directions.stated_angle(data, centres, source)) is not None:
        return angle
    if "longitude" in axes and "latitude" in axes and _is_regular(axes["longitude"], axes["latitude"]):
        return np.array(0.0)
    if "longitude" not in axes or not grid:
        return directions.projection_angle(data, centres, axes, source)
    angle = directions.grid_line_angle(np.asarray(frame.x), np.asarray(frame.y), grid.x)
    x = axes.get("x")
    runs_backwards = x is not None and x.ndim == 1 and x.values[0] > x.values[-1]
    return angle + np.pi * runs_backwards


def _is_regular(longitude: xr.DataArray, latitude: xr.DataArray) -> bool:
    return longitude.ndim == latitude.ndim == 1 and longitude.dims != latitude.dims


def _checked(part: Channel, label: str, quantity: Quantity, units: str | None, source: Source) -> Channel:
    """Find a component's gaps and impossible values before they are mixed, and give it these units."""
    own = setting_for(source.units, label) or part.units or setting_for(source.units, quantity.name)
    value = np.where(np.isin(part.value, source.missing), np.nan, part.value)
    if own is None:
        return replace(part, value=value)
    with blaming_units(source, label, own):
        to_si = conversion(own, quantity.units)[0]
        scale = to_si / conversion(units or own, quantity.units)[0]
    impossible = (np.abs(value) * to_si > quantity.possible[1]) & (not source.limits)
    faults = part.faults | {"out_of_range": part.faults.get("out_of_range", False) | impossible}
    return replace(part, value=value * scale, error=part.error * scale, units=units or own, faults=faults)


def _coincide(u: Channel, v: Channel) -> bool:
    return u.value.shape == v.value.shape and all(
        np.array_equal(one, other, equal_nan=True) for one, other in ((u.x, v.x), (u.y, v.y))
    )


def _between_faces(u: Channel, grid: GridAxes) -> Channel:
    """Return the cells' centres, for a file that has only their faces."""
    halfway = partial(resampled, axis=grid.x, places=np.arange(u.value.shape[grid.x] - 1) + 0.5)
    x, y = from_sphere([halfway(part) for part in on_sphere(np.asarray(u.x), np.asarray(u.y))])
    depth = halfway(u.depth) if u.depth is not None and u.depth.ndim else u.depth
    return replace(u, value=halfway(u.value), x=x, y=y, depth=depth)


def _moved(part: Channel, frame: Channel, grid: GridAxes, label: str, source: Source) -> Channel:
    """Average a component from the faces to the centres. A centre needs both of its faces."""
    points, centres = (on_sphere(np.asarray(one.x), np.asarray(one.y)) for one in (part, frame))
    places, exists = {}, np.array(True)
    for axis in grid:
        shift = directions.shift_between(points, centres, axis)
        if not abs(2 * shift - np.round(2 * shift)) < 0.4:
            raise InputError(f"{source.path}: {label} and its other component lie on unrelated grids")
        places[axis] = np.arange(frame.value.shape[axis]) - round(2 * shift) / 2
        inside = (places[axis] >= 0) & (places[axis] <= part.value.shape[axis] - 1)
        exists = exists & along_axis(inside, axis, part.value.ndim)

    def move(values: Array | float) -> Array:
        values = np.asarray(values, float)
        for axis in grid if values.ndim else ():
            values = resampled(values, axis, places[axis])
        return values

    faults = {reason: move(where) > 0 for reason, where in part.faults.items()}
    return replace(
        part, value=move(part.value), error=move(part.error), x=frame.x, y=frame.y, depth=frame.depth,
        faults=faults, exists=exists,
    )  # fmt: skip


def _combined(u: Channel, v: Channel, of_u: Array, of_v: Array, uses: dict[str, Use]) -> Channel:
    reasons, none = {**u.faults, **v.faults}, np.array(False)
    return replace(
        u,
        value=tidy(of_u * u.value + of_v * v.value).round(12) + 0.0,
        error=np.hypot(of_u * u.error, of_v * v.error),
        faults={why: u.faults.get(why, none) | v.faults.get(why, none) for why in reasons},
        exists=u.exists & v.exists,
        ancillaries=u.ancillaries | v.ancillaries | uses,
    )
