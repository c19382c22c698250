"""A model file as a state space: its entries, its interpolation and its output."""

import numpy as np
import pytest
import xarray as xr
from external.model_files import DEPTHS, eastward, northward, s_levels, temperature, written, z_levels

from mpido.errors import InputError
from mpido.models.external.geometry import read_geometry
from mpido.models.external.nodes import Nodes
from mpido.models.external.space import FileSpace


def space_of(data, path, labels=None):
    geometry = read_geometry([written(data, path / "model.nc")], labels)
    space = FileSpace(geometry, geometry.own_map, dict.fromkeys(geometry.fields, 1.0))
    return space, space.pack({field.label: data[field.label].values for field in geometry.fields.values()})


def read(space, row, name, lon, lat, depth):
    lon, lat, depth = np.broadcast_arrays(*map(np.atleast_1d, (lon, lat, depth)))
    x, y = space.projection.to_xy(lon, lat) if space.projection else (lon, lat)
    matrix = space.interpolation(name, {"x": x, "y": y, "depth": depth})
    return np.where(abs(matrix).sum(axis=1) > 0, matrix @ row, np.nan)


def scattered(*bounds):
    rng = np.random.default_rng(1)
    return [rng.uniform(low, high, 200) for low, high in bounds]


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data,
        lambda data: data.transpose("lon", "time", "lat", "depth"),
        lambda data: data.isel(depth=slice(None, None, -1), lat=slice(None, None, -1)),
        lambda data: data.assign_coords(depth=("depth", -DEPTHS, {"units": "m", "positive": "up"})),
        lambda data: data.assign(thetao=(data.thetao + 273.15).assign_attrs(units="K")),
    ],
)
def test_z_levels_in_any_order_and_units(tmp_path, change):
    space, row = space_of(change(z_levels()), tmp_path)
    lon, lat, depth = scattered((5.7, 7), (59, 61), (2, 200))
    assert read(space, row, "temperature", lon, lat, depth) == pytest.approx(temperature(lon, lat, depth, 2))
    entries, points = space.entries("temperature")
    lon, lat = space.projection.to_lonlat(points["x"], points["y"])
    assert row[entries] == pytest.approx(temperature(lon, lat, points["depth"], 2))


def test_s_levels_and_vectors_on_a_turned_staggered_grid(tmp_path):
    data = s_levels()
    space, row = space_of(data, tmp_path, ["temp", "u", "v", "zeta"])
    places = scattered((4.95, 5.15), (59.97, 60.06), (3, 100))
    assert read(space, row, "temperature", *places) == pytest.approx(temperature(*places, 2), abs=1e-4)
    assert read(space, row, "u", *places) == pytest.approx(eastward(*places), abs=1e-5)
    assert read(space, row, "v", *places) == pytest.approx(northward(*places), abs=1e-5)
    assert read(space, row, "eta", *places[:2], 0) == pytest.approx(2)
    assert np.isnan(read(space, row, "temperature", data.lon_rho[1, 1], data.lat_rho[1, 1], 5))

    cells, shown = space.output_grid.own, space.to_output(row[None], "u")[0].T
    inner = np.s_[:, 4:-1, 4:-1]
    assert shown[inner] == pytest.approx(eastward(cells.x, cells.y, cells.depth)[inner], abs=1e-5)
    assert np.array_equal(np.isfinite(shown[0]), data.mask_rho > 0)
    assert space.to_output(row[None], "eta").shape == (1, 12, 10)


def test_nothing_is_read_on_land_below_the_floor_or_outside(tmp_path):
    data = z_levels()
    space, row = space_of(data, tmp_path)
    lon, lat = data.lon.values, data.lat.values
    places = np.array([(lon[5] + 0.1, lat[4], 5), (4.1, 59.1, 60), (6, 60, 300), (7.2, 60, 5), (6, 58.8, 5)])
    assert np.isnan(read(space, row, "temperature", *places.T)).all()
    beside_the_island = read(space, row, "temperature", lon[6] - 0.1, lat[4], 10)
    assert beside_the_island == pytest.approx(temperature(lon[6], lat[4], 10, 2))


def test_zeros_on_land_are_no_sea_level(tmp_path):
    data = z_levels().fillna(0)
    data["zos"] = (0.5 * (data.thetao.isel(depth=0, drop=True) != 0)).assign_attrs(units="m")
    space, row = space_of(data, tmp_path)
    lon, lat = data.lon.values, data.lat.values
    assert read(space, row, "eta", [lon[6] - 0.1, lon[5]], lat[4], 0) == pytest.approx(
        [0.5, np.nan], nan_ok=True
    )


def test_currents_along_a_curved_channel_in_metres_are_turned_to_x_and_y(tmp_path):
    radius, angle = np.meshgrid(np.linspace(2000, 1000, 9), np.linspace(0, 1, 41), indexing="ij")
    dims, metres, speed = ("eta_rho", "xi_rho"), {"units": "m"}, {"units": "m s-1"}
    data = xr.Dataset(
        {
            "u": (dims, -np.sin(angle), speed | {"standard_name": "sea_water_x_velocity"}),
            "v": (dims, -np.cos(angle), speed | {"standard_name": "sea_water_y_velocity"}),
        },
        {"x": (dims, radius * np.cos(angle), metres), "y": (dims, radius * np.sin(angle), metres)},
    )
    space, row = space_of(data, tmp_path)
    places = scattered((1100, 1500), (200, 1000), (0, 0))
    assert read(space, row, "u", *places) == pytest.approx(1, abs=1e-3)
    assert read(space, row, "v", *places) == pytest.approx(0, abs=1e-3)


def test_water_that_only_touches_at_a_corner_is_another_sea(tmp_path):
    data = z_levels(island=False)
    data.thetao[:, :, 4, 5] = data.thetao[:, :, 5, 4] = np.nan
    data.thetao[:, :, 5, 5] = 30
    space, row = space_of(data, tmp_path)
    lon, lat = data.lon.values[4], data.lat.values[4]
    assert read(space, row, "temperature", lon + 0.1, lat + 0.1, 10) == pytest.approx(
        temperature(lon, lat, 10, 2)
    )


def test_unpacking_changes_only_the_water_of_the_last_record(tmp_path):
    data = s_levels()
    space, row = space_of(data, tmp_path, ["temp"])
    arrays = {"temp": data.temp.values.copy()}
    space.unpack(row + 1, arrays)
    expected = np.zeros(data.temp.shape)
    expected[-1] = data.mask_rho
    assert arrays["temp"] - data.temp.values == pytest.approx(expected)


def test_a_water_column_has_a_geometry_and_a_list_of_numbers_has_none(tmp_path):
    column = xr.Dataset({"temp": ("z", 10 - DEPTHS / 50)}, {"z": ("z", -DEPTHS, {"units": "m"})})
    space, row = space_of(column, tmp_path, ["temp"])
    assert read(space, row, "temperature", np.nan, np.nan, 75) == pytest.approx(8.5)
    plain = written(xr.Dataset({"X": ("x", np.ones(40))}, {"x": np.arange(40)}), tmp_path / "plain.nc")
    assert read_geometry([plain], ["X"]) is None
    with pytest.raises(InputError, match="no variable Y"):
        read_geometry([plain], ["Y"])


def test_cells_are_found_across_the_date_line_and_around_a_pole():
    ring = Nodes(np.arange(5.0, 360, 10)[None], np.array([[0.0], [10.0]]), True)
    columns, weights = ring.corners(np.array([-2.0]), np.array([0.0]))
    assert dict(zip(columns[0, :2], weights[0, :2], strict=True)) == pytest.approx({35: 0.7, 0: 0.3})

    def polar(x, y):
        return np.degrees(np.arctan2(y, x)), 90 - np.hypot(x, y) / 5

    j, i = np.indices((20, 20)) - 9.5
    x, y = scattered((-9.5, 9.5), (-9.5, 9.5))
    columns, weights = Nodes(*polar(i, j), True).corners(*polar(x, y))
    assert (i.ravel()[columns] * weights).sum(axis=1) == pytest.approx(x, abs=1e-4)
    assert (j.ravel()[columns] * weights).sum(axis=1) == pytest.approx(y, abs=1e-4)
