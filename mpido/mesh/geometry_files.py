"""Shapes from GeoJSON and WKT files."""

import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import shapely
from shapely.errors import ShapelyError
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry

from mpido.errors import InputError

SUFFIXES = (".geojson", ".json", ".wkt")
MAX_COLLECTIONS_IN_WKT = 32


def read_shapes(path: Path, max_megabytes: int) -> list[BaseGeometry]:
    """Return the single polygons, lines and points in a file, in two dimensions."""
    try:
        if path.stat().st_size > max_megabytes * 1e6:
            raise InputError(f"{path}: it is larger than {max_megabytes} MB")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    is_wkt = path.suffix.lower() == ".wkt"
    try:
        with warnings.catch_warnings(action="ignore"):
            shapes = _from_wkt(content.decode("utf-8-sig")) if is_wkt else _from_geojson(json.loads(content))
            return [shapely.force_2d(part) for whole in shapes for part in _parts(whole)]
    except RecursionError:
        cause = "it is nested too deeply"
    except KeyError as error:
        cause = f"an object has no {error} member"
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, ShapelyError) as error:
        cause = str(error).strip()[:200]
    raise InputError(f"{path}: not valid {'WKT' if is_wkt else 'GeoJSON'}: {cause}")


def _from_wkt(text: str) -> Iterator[BaseGeometry]:
    if text.upper().count("GEOMETRYCOLLECTION") > MAX_COLLECTIONS_IN_WKT:  # GEOS would exhaust its stack
        raise RecursionError
    yield shapely.from_wkt(text.rpartition(";")[2] if text.upper().startswith("SRID=") else text)


def _from_geojson(item: Any) -> Iterator[BaseGeometry]:
    if not isinstance(item, dict):
        raise ValueError("expected a geometry, a Feature or a FeatureCollection")
    if item["type"] == "FeatureCollection":
        for feature in item["features"]:
            yield from _from_geojson(feature)
    elif item["type"] != "Feature":
        yield shape(item)
    elif item["geometry"] is not None:
        yield shape(item["geometry"])


def _parts(geometry: Any) -> Iterator[BaseGeometry]:
    if hasattr(geometry, "geoms"):
        for part in geometry.geoms:
            yield from _parts(part)
    elif not geometry.is_empty:
        yield geometry
