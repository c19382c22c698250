"""Depths below the surface, from any of CF's vertical coordinates."""

import re
from collections.abc import Callable
from inspect import signature
from typing import NamedTuple

import numpy as np
import xarray as xr

from mpido.arrays import Array
from mpido.io.axes import linked_names
from mpido.io.coordinates import ABOVE_WATER, NAMES, as_depths, as_lengths, is_pressure, is_vertical
from mpido.io.netcdf import attribute, description, fits, numbers, units_of
from mpido.io.parametric import FORMULAS
from mpido.io.settings import FileSettings, setting_for
from mpido.io.staggering import at_centres, on_faces
from mpido.io.tables import plain_name
from mpido.io.units import is_convertible

NUMBER, METRES = r"\d+(?:\.\d*)?", "m|met(?:er|re)s?"
LENGTH_TERMS = ("eta", "depth", "depth_c", "zlev")


class UnknownLevels(Exception):
    """A vertical coordinate cannot be turned into metres. The message completes a sentence about it."""


class LevelFormula(NamedTuple):
    heights: Callable[..., Array]  # of the levels, from the terms
    terms: dict[str, Array]  # aligned with a variable
    surface: str | None  # the file's name for the term eta, if it has one


def depths_of(
    data: xr.Dataset, like: xr.DataArray, axis: xr.DataArray, source: FileSettings, in_air: bool = False
) -> Array:
    """Return metres below the sea's surface, aligned with a variable. Heights in the air are negative."""
    name, standard_name = str(axis.name), attribute(axis, "standard_name")
    units = units_of(axis, source, "depth")
    is_stated = bool(setting_for(source.rename, name) or setting_for(source.units, name, "depth"))
    if not is_stated and (formula := _formula(data, axis)):
        levels = _at_centres(data, like, *formula, source)
        with np.errstate(divide="ignore", invalid="ignore"):  # land has no depth
            return on_faces(data, levels.terms["eta"] - levels.heights(**levels.terms), like)
    if in_air and is_pressure(units) and not is_vertical(f"pressure {standard_name}", units):
        raise UnknownLevels("gives pressures, and not heights")
    is_named_depth = plain_name(name) in NAMES["depth"] or standard_name == "depth"
    if not is_pressure(units) and not is_convertible(units, "m") and not is_named_depth and not is_stated:
        raise UnknownLevels("is neither a length nor a pressure")
    if not in_air and not setting_for(source.rename, name) and _is_above_floor(axis):
        return _floor_depths(data, like, source) - as_lengths(numbers(axis, like), name, units, source)
    is_height = bool(re.search("height|altitude", standard_name or name.lower()))
    positive = attribute(axis, "positive") or attribute(axis, "_CoordinateZisPositive")
    if not positive and in_air:
        positive = "down" if "dep" in (standard_name or name.lower()) else "up"
    elif not positive and is_height and not setting_for(source.rename, name):
        positive = "up"
    depths = as_depths(numbers(axis, like), name, units, positive, source)
    if not in_air and not is_height and (depths < -ABOVE_WATER).any() and not (depths > 0).any():
        return -depths  # no water lies wholly above its surface, so `positive` is wrong
    return depths


def sensor_height(data: xr.Dataset, wind: xr.DataArray, axis: xr.DataArray | None) -> float | None:
    """Return the metres in a wind's attributes or name, unless its vertical `axis` knows better."""
    if axis is not None and not set(axis.dims).isdisjoint(wind.dims):
        is_profile = axis.size > 1 and (axis.ndim > 1 or axis.name in axis.dims)
        if is_profile or not re.search("dep|pres", description(axis)):  # as a thermometer's would be
            return None
    stated = [attribute(wind, key) for key in ("sensor_height", "anemometer_height", "height")]
    stated += re.findall("^-(.+)", attribute(wind, "sensor_depth"))  # OceanSITES counts it downwards
    if height := next(filter(None, map(_metres, stated)), None):
        return height
    found = [(re.search(rf"(?<![\d.])({NUMBER})[ -]?(?:{METRES})\b(?! ?/| s-)", description(wind)))]
    if axis is None or axis.name not in linked_names(wind):
        found.append(re.fullmatch(r"[a-z_]+(10|50|80|100|200)n?", str(wind.name).lower()))
    heights = [float(match[1]) for match in found if match]
    of_file = _metres(attribute(data, "anemometer_height")) if axis is None else None
    return next(filter(None, [*heights, of_file]), None)


def sensor_depth(data: xr.Dataset, variable: xr.DataArray) -> float | None:
    """Return the depth in a variable's attributes or the file's, where OceanSITES and IMOS may give it."""
    stated = [attribute(variable, key) for key in ("sensor_depth", "nominal_depth", "instrument_depth")]
    stated += re.findall(rf"\bat ({NUMBER}) ?(?:{METRES})(?: depth)?$", attribute(variable, "long_name"))
    stated.append(attribute(data, "instrument_nominal_depth"))
    top, bottom, way = (attribute(data, f"geospatial_vertical_{key}") for key in ("min", "max", "positive"))
    stated += [top] * (top == bottom and way == "down")
    return next((depth for depth in map(_metres, stated) if depth is not None), None)


def _metres(text: str) -> float | None:
    """Read a length such as "4", "13 ft" or "4.1 meters above the sea"."""
    found = re.fullmatch(f"({NUMBER}) *(?:{METRES}|(ft|feet))?(?: (?:above|below) .*)?", text)
    return float(found[1]) * (0.3048 if found[2] else 1) if found else None


def _is_above_floor(axis: xr.DataArray) -> bool:
    words = f"{attribute(axis, 'standard_name')} {description(axis)}".replace("_", " ")
    return bool(re.search("(above|from) (the )?(sea ?)?(floor|bed|bottom)", words))


def _floor_depths(data: xr.Dataset, like: xr.DataArray, source: FileSettings) -> Array:
    for name, variable in data.variables.items():
        if attribute(data[name], "standard_name").startswith("sea_floor_depth") and fits(variable, like):
            return as_lengths(numbers(data[name], like), str(name), units_of(data[name], source), source)
    raise UnknownLevels("counts from the sea floor, whose depth the file lacks")


def _formula(data: xr.Dataset, axis: xr.DataArray) -> tuple[str, dict[str, str]] | None:
    """Return the standard name of a parametric coordinate, and the variable for each of its terms."""
    terms = dict(re.findall(r"(\w+) *: *(\S+)", attribute(axis, "formula_terms")))
    if terms:
        return attribute(axis, "standard_name"), {term.lower(): name for term, name in terms.items()}
    if axis.name in ("s_rho", "s_w") and "Vtransform" in data:  # ROMS, where the attributes were lost
        stretching = "Cs_r" if axis.name == "s_rho" else "Cs_w"
        terms = {"s": str(axis.name), "c": stretching, "eta": "zeta", "depth": "h", "depth_c": "hc"}
        return f"ocean_s_coordinate_g{int(data['Vtransform'].values.flat[0])}", terms
    return None


def level_formula(
    data: xr.Dataset, like: xr.DataArray, axis: xr.DataArray, source: FileSettings
) -> LevelFormula | None:
    """Return what places s or sigma levels, with its terms at the variable's own points."""
    if not (formula := _formula(data, axis)):
        return None
    levels = _at_centres(data, like, *formula, source)
    moved = {term: on_faces(data, part, like) if part.ndim else part for term, part in levels.terms.items()}
    return levels._replace(terms=moved)


def _at_centres(
    data: xr.Dataset, like: xr.DataArray, kind: str, names: dict[str, str], source: FileSettings
) -> LevelFormula:
    if kind not in FORMULAS:
        raise UnknownLevels(f"is a coordinate that mpido cannot turn into metres ({kind or 'of no kind'})")
    centres = at_centres(data, like)
    terms = {"eta": np.array(0.0)}  # the surface's own height changes a depth below it very little
    for term in signature(FORMULAS[kind]).parameters:
        if (name := names.get(term, term)) in data.variables and fits(data[name], centres):
            terms[term] = numbers(data[name], centres)
            if term in LENGTH_TERMS:
                terms[term] = as_lengths(terms[term], name, attribute(data[name], "units"), source)
        elif term != "eta":
            raise UnknownLevels(f"needs {name} at the same points to give depths, and the file lacks it")
    if "zlev" in terms and not np.isnan(terms["sigma"]).any():
        raise UnknownLevels("does not leave sigma missing at its z levels")
    return LevelFormula(FORMULAS[kind], terms, names.get("eta", "eta") if terms["eta"].ndim else None)


def formula_constants(data: xr.Dataset) -> set[str]:
    """Return the variables that only serve to place a file's levels."""
    formulas = filter(None, (_formula(data, data[name]) for name in data.variables))
    return {name for _, names in formulas for term, name in names.items() if term != "eta"}
