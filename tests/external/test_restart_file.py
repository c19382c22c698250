"""Corrections reach the named variables' wet cells, within their bounds, and nothing else in the file."""

import math

import numpy as np
import pytest
import xarray as xr
from external.model_files import s_levels, z_levels
from hypothesis import given
from hypothesis import strategies as st

from mpido import Case
from mpido.models.external.restart_file import RestartFormat, VectorLayout
from mpido.models.external.solver_building import first_state, restart_format
from mpido.models.external.solver_dynamics import even_draws
from mpido.parallel.permission import commands_allowed

ENGINES = ["scipy", "h5netcdf"]


def model_of(path, variables, **settings):
    solver = {"command": ["true", "{state}"], "state": str(path), "variables": variables, **settings}
    return Case.from_tables({"solver": solver}).truth


def raw(path):
    return xr.load_dataset(path, decode_cf=False)


@pytest.mark.parametrize("engine", ENGINES)
def test_only_the_wet_cells_of_the_last_record_change(tmp_path, engine):
    s_levels().to_netcdf(path := tmp_path / "ocean_rst.nc", engine=engine, unlimited_dims=["ocean_time"])
    before, content = raw(path), np.fromfile(path, "u1")
    restart = restart_format(model_of(path, ["temp"], bounds={"temp": [-math.inf, 12.0]}))
    restart.write(path, restart.read(path) + 1)
    expected, wet = before.copy(deep=True), before.mask_rho.values > 0
    expected.temp.values[-1][:, wet] = np.minimum(before.temp.values[-1][:, wet] + 1, 12)
    assert raw(path).identical(expected) and 0 < (expected.temp == 12).sum() < 8 * wet.sum()
    assert np.count_nonzero(np.fromfile(path, "u1") != content) <= 8 * 8 * wet.sum()


@pytest.mark.parametrize("engine", ENGINES)
def test_packed_kelvins_are_corrected_in_their_own_terms_and_within_the_valid_range(tmp_path, engine):
    data = z_levels(days=[0]) + 273.15
    data.thetao.attrs = {"units": "K", "valid_max": np.int16(1300)}
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 273.15, "_FillValue": -32767}
    data.to_netcdf(path := tmp_path / "restart.nc", engine=engine, encoding={"thetao": packing})
    before, restart = raw(path).thetao.values, restart_format(model_of(path, ["thetao"]))
    assert np.sort(restart.read(path)) == pytest.approx(np.sort(before[before > 0]) / 100)
    restart.write(path, restart.read(path) + 0.5)
    assert np.array_equal(raw(path).thetao, np.where(before > 0, np.minimum(before + 50, 1300), -32767))


@pytest.mark.parametrize("engine", ENGINES)
@given(records=st.integers(0, 3), length=st.integers(0, 5), kind=st.sampled_from(["f4", "f8"]))
def test_vectors_read_back_as_they_were_written(tmp_path_factory, engine, records, length, kind):
    sizes = {name: size for name, size in {"time": records, "k": length}.items() if size}
    data = xr.Dataset({name: (tuple(sizes), np.ones(tuple(sizes.values()), kind)) for name in "ABC"})
    path = tmp_path_factory.getbasetemp() / "vectors.nc"
    data.to_netcdf(path, engine=engine, unlimited_dims=["time"] * bool(records))
    restart = RestartFormat(VectorLayout.of(path, ["C", "A"]), dict.fromkeys("CA", (-math.inf, math.inf)))
    restart.write(path, row := 2.0 + np.arange(2 * max(length, 1)))
    found = raw(path).isel(time=-1, missing_dims="ignore")
    assert np.array_equal(np.r_[found.C.values.ravel(), found.A.values.ravel()], row)
    assert np.array_equal(restart.read(path), row) and (raw(path).B == 1).all()


def test_a_few_even_draws_have_the_true_covariance_on_average_and_err_less_than_independent_ones():
    rng, count, size = np.random.default_rng(0), 24, 40
    draws = np.array([even_draws(count, size, rng) for _ in range(300)])
    misses = draws.mT @ draws / count - np.eye(size)
    assert np.abs(draws.mean(axis=1)).max() < 1e-12 and np.abs(misses.mean(axis=0)).max() < 0.05
    assert np.mean(misses**2) < 0.5 / count
    assert np.std([np.sum(even_draws(1, size, rng) ** 2) for _ in range(300)]) > 0.8 * np.sqrt(2 * size)


def test_a_reading_reaches_as_many_levels_in_the_deep_as_at_the_top(tmp_path):
    z_levels().to_netcdf(path := tmp_path / "restart.nc", engine="h5netcdf")
    depth = np.array([0, 2, 6, 10, 100, 150, 200])
    places = restart_format(model_of(path, ["thetao"])).layout.locate(
        {"x": depth, "y": depth, "depth": depth}
    )
    np.testing.assert_allclose(places[:, 2], [0, 0, 0.5, 1, 4, 4.5, 5])


def test_the_prior_of_a_stratified_sea_is_smooth_and_small_in_the_deep(tmp_path):
    data = z_levels(field=lambda lon, lat, depth, day: 4 + (10 + lat - 60) * np.exp(-depth / 20) + 0 * lon)
    data.to_netcdf(path := tmp_path / "restart.nc", engine="h5netcdf")
    with commands_allowed(True):
        dynamics = (model := model_of(path, ["thetao"])).build(None)
    errors = dynamics.perturb(0.1, 400, np.random.default_rng(0))
    shapes = 0.1 * dynamics.perturbations()
    np.testing.assert_allclose(errors.T @ errors / 400, shapes.T @ shapes, atol=1e-12)
    depth = dynamics.space.entries("temperature")[1]["depth"]
    assert errors.std() == pytest.approx(0.1 * first_state(model).std(), rel=0.2)
    assert errors[:, depth == 200].std() < 0.2 * errors[:, depth == 10].std()
    assert (
        np.corrcoef(errors[:, 1], errors[:, 2])[0, 1] > 0.9 > np.corrcoef(errors[:, 0], errors[:, 11])[0, 1]
    )
