import json
import math

import numpy as np
import pytest
import shapely

from mpido.errors import InputError
from mpido.mesh.outlines import read_outline

VERTICES = [(0, 0), (2.5, 0), (2.5, 1)]
POLYGON = {"type": "Polygon", "coordinates": [[*VERTICES, VERTICES[0]]]}
FEATURES = [{"type": "Feature", "geometry": geometry} for geometry in (None, POLYGON)]


@pytest.mark.parametrize(
    ("name", "area", "centre"),
    [
        ("circle", 32 * math.sin(math.pi / 128), 0),
        ("square", 1, 0),
        ("diamond", 0.5, 0),
        ("triangle_up", 0.5, 1 / 6),
        ("triangle_down", 0.5, -1 / 6),
    ],
)
def test_built_in_outlines(name, area, centre):
    outline = read_outline(name)
    assert outline.bounds == (-0.5, -0.5, 0.5, 0.5)
    assert (outline.area, outline.centroid.x) == pytest.approx((area, centre))
    assert set(outline.exterior.coords) == {(x, -y) for x, y in outline.exterior.coords}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.geojson", json.dumps(POLYGON)),
        ("a.JSON", "\ufeff" + json.dumps({"type": "FeatureCollection", "features": FEATURES})),
        ("a.wkt", "POLYGON Z ((0 0 1, 2.5 0 1, 2.5 1 1, 0 0 1))\r\n"),
        ("a.wkt", "SRID=0;linestring (0 0, 2.5 0, 2.5 1, 0 0)"),
        ("a.csv", "My wedge\n\nY;X\n0;0\n0;2,5\n1;2,5\n"),
        ("a.dat", "wedge\n 0 0\n 2.5 0\n 2.5 1\n 0 0\n"),
    ],
)
def test_each_format_gives_the_same_shape(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_outline(tmp_path / name).equals(read_outline(VERTICES))


def test_holes_and_overlapping_parts(tmp_path):
    ring = shapely.box(0, 0, 3, 3) - shapely.box(1, 1, 2, 2)
    (tmp_path / "a.wkt").write_text(shapely.MultiPolygon([ring, shapely.box(2, 0, 4, 1)]).wkt)
    assert read_outline(tmp_path / "a.wkt").area == 9


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ([(0, 0), (1, 1), (1, 0), (0, 1)], r"crosses itself at \(0.5, 0.5\)"),
        ([(0, 0), (1, 1), (0, 0)], "at least 3"),
        ([], "at least 3"),
        ([(0, 0), (1, 1), (2, 2)], "one line"),
        ([(0, 0), (1, math.nan), (2, 0)], "not a number"),
        ([(0, 0), (1,), (2, 0)], "pair of numbers"),
        (np.zeros((100_001, 2)), "limit is 100,000"),
        ("cirlce", "built-in outlines are circle, diamond"),
    ],
)
def test_bad_vertices(source, cause):
    with pytest.raises(InputError, match=cause):
        read_outline(source)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.geojson", "", "line 1"),
        ("a.geojson", '{"type": "Polygon"}', "not valid GeoJSON|polygons"),
        ("a.geojson", "[" * 100_000, "nested too deeply"),
        ("a.wkt", "GEOMETRYCOLLECTION (" * 100_000, "nested too deeply"),
        ("a.wkt", "LINESTRING (0 0, 1 0, 1 1)", "closed lines"),
        ("a.csv", "x,y\n0,0\n1,\n1,1\n", "line 3"),
        ("a.csv", "a,b,c\n0,0,0\n1,0,0\n1,1,0\n", "name two columns"),
    ],
    ids=lambda value: value[:16],
)
def test_bad_files(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_outline(tmp_path / name)
