"""Runs that were already made, as candidates."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from external.model_files import DAY, eastward, northward, s_levels, temperature, written, z_levels
from scipy.ndimage import map_coordinates
from scipy.stats import norm
from support import SHARED, mpido, needs_shared

from mpido.cli.main import main
from mpido.io.coordinates import from_sphere, on_sphere
from mpido.models.external.run_files import read_runs
from mpido.models.external.run_reader import RunReader
from mpido.parallel.stopping import StopSignal

START = pd.Timestamp("2020-01-01", tz="UTC")
READINGS = 'observations = { files = ["profiles.csv"], errors = { temperature = 0.1 } }\n'


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(StopSignal, "listen", lambda self: None)
    monkeypatch.chdir(tmp_path)

    def give(line, status=0):
        words = line.split()
        found = main(words + ["-n", "1", "--no-report"] * (words[0] in ("run", "add", "smooth", "suggest")))
        said = "".join(capsys.readouterr())
        assert found == status, said
        return said

    return give


def eddy(lon, lat, depth, day=0.0):
    return 0.8 * np.sin(4 * lon + 0.3 * day) * np.cos(5 * lat) * np.exp(-depth / 150)


def profiles(folder, days=(0.25, 1, 1.5), casts=6, box=((5.8, 7), (59, 61)), noise=0.1, field=temperature):
    rng = np.random.default_rng(0)
    places = [(day, *(rng.uniform(*ends) for ends in box)) for day in days for _ in range(casts)]
    table = pd.DataFrame(
        [(*at, z) for at in places for z in (5, 20, 60, 90)], columns=["day", "lon", "lat", "depth"]
    )
    table["exact"] = field(table.lon, table.lat, table.depth, table.day)
    table["time"] = START + pd.to_timedelta(table.day, "D")
    table["temperature (degC)"] = table.exact + noise * rng.standard_normal(len(table))
    table.drop(columns=["day", "exact"]).to_csv(folder / "profiles.csv", index=False)
    return table


def write_case(folder, candidates, head=READINGS):
    lines = [f"{name}.stored = {json.dumps(files)}" for name, files in candidates.items()]
    (folder / "case.toml").write_text(head + "\n[candidates]\n" + "\n".join(lines) + "\n")


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def evidences(folder):
    return {name: model["log_evidence"][-1] for name, model in summary(folder)["models"].items()}


def results(folder):
    return xr.load_dataset(folder / "results.nc", decode_times=False)


@pytest.fixture
def rivals(tmp_path):
    written(z_levels(), tmp_path / "true.nc")
    written(z_levels((17, 25), field=lambda *at: temperature(*at) + eddy(*at)), tmp_path / "eddy.nc")
    written(z_levels(field=lambda *at: temperature(*at) + 1), tmp_path / "warm.nc")
    write_case(tmp_path, {name: [f"{name}.nc"] for name in ("eddy", "true", "warm")})
    return profiles(tmp_path)


def test_the_true_run_wins_with_the_evidence_of_the_readings_errors(command, rivals, tmp_path):
    said = command("run case.toml --out out")
    assert all(
        row in said for row in ("bias.temperature (", "length.temperature (m)", "memory.temperature (s)")
    )
    models = summary(tmp_path / "out")["models"]
    exact = norm.logpdf(rivals["temperature (degC)"], rivals.exact, 0.1).sum()
    assert models["true"]["log_evidence"][-1] == pytest.approx(exact - np.log(2), abs=0.7)
    assert models["true"]["probability"][-1] > 0.99
    assert [own["adequate"] for own in models.values()] == [False, True, False]
    assert models["warm"]["learned"]["bias.temperature"]["mean"][-1] == pytest.approx(1, abs=0.04)
    found = results(tmp_path / "out")
    assert found.temperature_mean.dims == ("time", "depth", "y", "x")
    expected = temperature(found.lon, found.lat, found.depth, 1.5).transpose("depth", "y", "x")
    assert np.nanmax(np.abs(found.temperature_mean[-1] - expected)) < 0.01
    for words in ("smooth out", "suggest out"):
        assert "is only stored" in command(words, 2)


def test_readings_correct_the_maps_and_the_withheld_readings_honestly(command, rivals, tmp_path):
    profiles(tmp_path, casts=40)
    command("run case.toml --only eddy --out out --set observations.withhold_share=0.2")
    found = results(tmp_path / "out")
    seen = found.isel(time=-1, depth=slice(4), x=slice(16, None))
    error = seen.temperature_mean - temperature(seen.lon, seen.lat, seen.depth, 1.5)
    assert np.sqrt((error**2).mean()) < 0.5 * np.sqrt((eddy(seen.lon, seen.lat, seen.depth, 1.5) ** 2).mean())
    assert 0.5 < np.sqrt(((error / seen.temperature_std) ** 2).mean()) < 1.3
    unseen = found.temperature_std[-1, :4, :, :4].mean()
    assert unseen > 1.2 * seen.temperature_std.mean()
    assert 0.7 < (found.innovation / found.predicted_std)[0, found.reading_withheld > 0].std() < 1.3


def test_levels_follow_the_surface_and_currents_point_east(command, tmp_path):
    written(s_levels(), tmp_path / "roms.nc")
    table = profiles(tmp_path, box=((4.95, 5.15), (59.97, 60.06)), noise=0)
    table["u (m/s)"] = eastward(table.lon, table.lat, table.depth)
    table.drop(columns=["day", "exact"]).to_csv(tmp_path / "profiles.csv", index=False)
    write_case(tmp_path, {"roms": "roms.nc"}, READINGS.replace("0.1", "0.1, u = 0.01"))
    command("run case.toml --out out --set observations.assimilate=false")
    innovations = results(tmp_path / "out").innovation
    assert innovations.size == 2 * len(table) and np.abs(innovations).max() < 2e-4


def test_one_run_gives_one_evidence_however_its_files_are_laid_out(command, rivals, tmp_path):
    data = xr.load_dataset(tmp_path / "eddy.nc", decode_times=False)
    for k, days in enumerate([slice(2), slice(1, 3)], 9):  # a restart wrote the middle record again
        written(data.isel(time=days), tmp_path / f"his [a] {k}.nc")
    data.to_netcdf(tmp_path / "classic.nc", engine="scipy")
    turned = data.isel(depth=slice(None, None, -1)).transpose("time", "lon", "depth", "lat").drop_encoding()
    turned["time"] = ("time", 24.0 * np.arange(1, 4), {"units": "hours since 2019-12-31"})
    turned["thetao"] = (turned.thetao + 273.15).assign_attrs(units="K")
    turned.to_netcdf(tmp_path / "chunked.nc", encoding={"thetao": {"chunksizes": (2, 7, 4, 5), "zlib": True}})
    written(data.assign(thetao=data.thetao.fillna(0)), tmp_path / "zeros.nc")
    names = {
        "split": "his [a] *.nc",
        **{name: f"{name}.nc" for name in ("eddy", "classic", "chunked", "zeros")},
    }
    write_case(tmp_path, names)
    command("run case.toml --out out")
    assert np.ptp(list(evidences(tmp_path / "out").values())) < 1e-6
    maps = results(tmp_path / "out").model_temperature_mean[:, -1].values
    assert maps == pytest.approx(np.broadcast_to(maps[0], maps.shape), abs=1e-4, nan_ok=True)


def members(amplitudes):
    return [z_levels((17, 25), field=lambda *at, a=a: temperature(*at) + a * eddy(*at)) for a in amplitudes]


def test_an_ensemble_gains_by_a_spread_that_holds_its_error(command, rivals, tmp_path):
    runs = members([-0.5, 1, 2.5])
    files = [written(run, tmp_path / f"member{k}.nc").name for k, run in enumerate(runs)]
    written(xr.concat(runs, "member"), tmp_path / "all.nc")
    write_case(tmp_path, {"listed": files, "together": "all.nc", "mean": "eddy.nc"})
    command("run case.toml --out out")
    found = evidences(tmp_path / "out")
    assert found["listed"] == pytest.approx(found["together"]) and found["listed"] > found["mean"] + 5


def test_errors_and_offsets_are_learned_with_the_runs_error(command, rivals, tmp_path):
    table = profiles(tmp_path, casts=20, noise=0.3).drop(columns=["day", "exact"])
    table["instrument"] = np.where(np.arange(len(table)) % 2, "bad", "good")
    table.loc[1::2, "temperature (degC)"] += 0.5
    table.to_csv(tmp_path / "profiles.csv", index=False)
    head = READINGS.replace("0.1", '"noise"') + 'instruments.bad.offset = "drift"\n'
    head += "parameters = { noise.lognormal = [0.05, 1], drift.uniform = [-1, 1] }"
    write_case(tmp_path, {"true": "true.nc", "eddy": "eddy.nc"}, head)
    command("run case.toml --out out")
    models = summary(tmp_path / "out")["models"]
    for name, true in {"noise": 0.3, "drift": 0.5}.items():
        for own in (model["parameters"][name] for model in models.values()):
            assert abs(own["mean"][-1] - true) < 3 * own["std"][-1] < 0.15
    assert models["true"]["adequate"] and models["true"]["probability"][-1] > 0.9


def test_a_tank_without_dates_whose_dye_is_read_with_a_log_normal_error(command, tmp_path):
    axes = {"time": np.arange(4.0), "y": np.linspace(0, 1, 11), "x": np.linspace(0, 2, 21)}
    time, y, x = np.ix_(*axes.values())
    dye = np.exp(np.sin(x + 0.1 * time) + y)
    for name, values in {"true": dye, "faint": dye * np.exp(-0.4 * y)}.items():
        written(xr.Dataset({"dye": (tuple(axes), values)}, axes), tmp_path / f"{name}.nc")
    rng = np.random.default_rng(0)
    at = rng.integers(0, dye.shape, (120, 3)).T
    table = pd.DataFrame({name: axis[own] for (name, axis), own in zip(axes.items(), at, strict=True)})
    table = table.assign(variable="dye", value=dye[*at] * rng.lognormal(0, 0.05, 120), lognormal=True)
    table.assign(error=0.05).to_csv(tmp_path / "dye.csv", index=False)
    write_case(
        tmp_path,
        {"true": "true.nc", "faint": "faint.nc"},
        'fields = ["dye"]\nobservations.files = ["dye.csv"]',
    )
    command("run case.toml --out out")
    assert summary(tmp_path / "out")["models"]["true"]["probability"][-1] > 0.9
    corrected = results(tmp_path / "out").model_dye_mean.sel(model="faint")[-1]
    assert np.abs(corrected / dye[-1] - 1).mean() < 0.05


def test_an_error_that_nothing_gives_is_learned(command, rivals, tmp_path):
    write_case(tmp_path, {"true": "true.nc", "warm": "warm.nc"}, 'observations.files = ["profiles.csv"]')
    command("run case.toml --out out")
    true = summary(tmp_path / "out")["models"]["true"]
    (error,) = true["parameters"].values()
    assert true["probability"][-1] > 0.9 and error["mean"][-1] == pytest.approx(0.1, abs=0.025)
    assert "fine.temperature" not in summary(tmp_path / "out")["models"]["warm"]["learned"]


def test_beside_a_candidate_without_depth_the_top_of_each_profile_is_used(command, rivals, tmp_path):
    written(z_levels().isel(depth=0, drop=True), tmp_path / "surface.nc")
    write_case(tmp_path, {"true": "true.nc", "surface": "surface.nc"})
    assert "18 of 72 readings will be used" in command("check case.toml")


def test_a_run_goes_on_as_its_files_grow_and_not_if_they_change(command, rivals, tmp_path):
    data = xr.load_dataset(tmp_path / "eddy.nc", decode_times=False)
    written(data.isel(time=slice(2)), tmp_path / "day1.nc")
    write_case(tmp_path, {"eddy": "day*.nc", "warm": "warm.nc"})
    assert "24 left out as outside_run" in command("run case.toml --out out")
    written(data.isel(time=[2]), tmp_path / "day2.nc")
    command("run case.toml --out out --resume")
    command("run case.toml --out whole")
    assert evidences(tmp_path / "out") == evidences(tmp_path / "whole")
    written(z_levels(field=lambda *at: temperature(*at) + 1.1), tmp_path / "warm.nc")
    assert "a stored run has changed, in warm" in command("run case.toml --out out --resume", 2)


TWIN = """
time = { start = 2020-01-01, end = "2 d", every = "12 h" }
forecast.leads = ["12 h"]
[[truth.sensors]]
variables = ["temperature"]
x = [6, 6.6]
y = [59.5, 60.5]
depth = [5, 30, 80, 150]
error = 0.1
"""


@pytest.mark.slow
def test_a_twin_on_ranks_with_its_report(command, rivals, tmp_path):
    files = [written(run, tmp_path / f"member{k}.nc").name for k, run in enumerate(members([-1, 0, 2]))]
    write_case(tmp_path, {"eddy": "eddy.nc", "spread": files}, TWIN)
    command("run case.toml --out one")
    mpido("run", "case.toml", "--out", "four", "-n", 4, cwd=tmp_path)
    assert evidences(tmp_path / "four") == pytest.approx(evidences(tmp_path / "one"), abs=1e-9)
    xr.testing.assert_allclose(*(results(tmp_path / n).model_temperature_std for n in ("one", "four")))
    found = summary(tmp_path / "four")
    assert found["models"]["eddy"]["probability"][-1] > 0.9 and found["twin"]["rmse"][-1] < 0.05
    page = (tmp_path / "four" / "report.html").read_text()
    assert all(words in page for words in ("Maps of temperature", "Sections of", "A profile of"))


THREE_KINDS = """
observations = { files = ["currents.csv"], errors = { u = 0.02, v = 0.02 } }
[candidates.stored]
stored = "currents.nc"
[candidates.program]
do.max_modes = 4
solver = { command = ["touch", "{state}"], state = "restart.nc", variables = ["u", "v"] }
[candidates.slab]
mesh = { box = [4, 7, 59, 61], resolution = 20000 }
ocean = { layer = "slab", advection = false, random.drift = { kind = "current", size = 0.3, length = 5e4 } }
prior.kind = "kl"
do.samples = 200
"""


@pytest.mark.slow
def test_stored_external_and_built_in_candidates_meet_in_one_case(command, tmp_path):
    data = xr.merge(
        z_levels(field=lambda *at, own=own: own(*at[:3]), island=False).rename(thetao=name)
        for name, own in {"u": eastward, "v": northward}.items()
    )
    data.u.attrs = data.v.attrs = {"units": "m s-1"}
    written(data, tmp_path / "currents.nc")
    written(data.isel(time=[0]).map(lambda own: own.copy(data=1.5 * own)), tmp_path / "restart.nc")
    table = profiles(tmp_path, days=(0.25, 0.3, 0.35)).query("depth == 5")[["time", "lon", "lat"]]
    noise = 0.02 * np.random.default_rng(1).standard_normal((2, len(table)))
    table["u (m/s)"], table["v (m/s)"] = noise + [
        own(table.lon, table.lat, 0) for own in (eastward, northward)
    ]
    table.to_csv(tmp_path / "currents.csv", index=False)
    (tmp_path / "case.toml").write_text(THREE_KINDS)
    mpido("run", "case.toml", "--out", "out", "-n", 2, "--allow-commands", cwd=tmp_path)
    models, found = summary(tmp_path / "out")["models"], results(tmp_path / "out")
    assert not any(own["failed"] for own in models.values()) and models["stored"]["probability"][-1] > 0.9
    tops = found.model_u_mean.isel(time=-1, depth=0)
    assert (np.abs(tops.median(["x", "y"]) - 0.3) < 0.2).all()
    assert "Maps of u" in (tmp_path / "out" / "report.html").read_text()


def shifted_in_time(data):
    return data.assign_coords(time=data.time.copy(data=data.time + 9 * DAY))


@pytest.mark.parametrize(
    ("change", "stored", "cause"),
    [
        (None, ["absent.nc"], "there is no such file"),
        (None, ["profiles.csv"], "cannot be read as NetCDF"),
        (None, [], "stored"),
        (None, ["true.nc", "eddy.nc"], "on another grid"),
        (lambda data: data, ["[to][rt][uh]e*.nc"], "list them one by one"),
        (shifted_in_time, ["true.nc", "other.nc"], "no time in common"),
        (shifted_in_time, ["other.nc"], "72 outside_run"),
        (lambda data: data.rename(thetao="dye"), ["other.nc"], "name its variables in `fields`"),
        (lambda data: data.rename(thetao="so"), ["true.nc", "other.nc"], "it has no thetao"),
        (lambda data: data.drop_vars("time"), ["other.nc"], "which has no times"),
        (
            lambda data: data.assign_coords(time=("time", [0, 1, 2], {"units": "days"})),
            ["other.nc"],
            "no dates",
        ),
    ],
)
def test_bad_files_get_one_clear_error(command, rivals, tmp_path, change, stored, cause):
    if change:
        written(change(z_levels()), tmp_path / "other.nc")
    write_case(tmp_path, {"bad": stored})
    assert cause in command("run case.toml --out out", 2)


@pytest.mark.parametrize("lost", [np.s_[1], np.s_[1:], np.s_[1:, :, :, 9:]])
def test_missing_records_are_not_bridged_and_a_run_that_blew_up_fails(command, rivals, tmp_path, lost):
    written(z_levels(days=(0, 0.1, 0.2, 0.3, 1.4, 1.5, 1.6)), tmp_path / "gap.nc")
    data = z_levels()
    data.thetao[lost] = np.nan
    written(data, tmp_path / "blown.nc")
    write_case(tmp_path, {"gap": "gap.nc", "blown": "blown.nc"})
    assert "24 left out as outside_run" in command("run case.toml --out out")
    assert (
        "record 2 of thetao has missing values"
        in summary(tmp_path / "out")["models"]["blown"]["failed"]["reason"]
    )


@pytest.mark.slow
@needs_shared
def test_real_roms_runs_are_ranked_by_profiles_from_one_of_them(command, tmp_path):
    nordic, arctic = (SHARED / "data/ocean3d" / n for n in ("Nordic_subset.nc", "Arctic20_1to5Feb_2016.nc"))
    fine, coarse, rng, rows = (
        xr.load_dataset(nordic),
        xr.load_dataset(arctic)[["temperature"]],
        np.random.default_rng(0),
        [],
    )
    for day in (fine.isel(ocean_time=k) for k in range(3)):
        for j, i in rng.choice(np.argwhere(fine.mask_rho.values > 0.5), 15, replace=False):
            cast = day.isel(eta_rho=j, xi_rho=i)
            depths = -(
                (cast.zeta + cast.h) * (cast.hc * cast.s_rho + cast.h * cast.Cs_r) / (cast.hc + cast.h)
            ).values
            at = f"{cast.ocean_time.values}Z", float(cast.lon_rho), float(cast.lat_rho)
            wanted = [depth for depth in (5, 10, 25, 50, 75, 100, 150) if depth < depths[0]]
            rows += [(*at, depth, np.interp(depth, depths[::-1], cast.temp[::-1])) for depth in wanted]
    table = pd.DataFrame(rows, columns=["time", "lon", "lat", "depth", "temperature (degC)"])
    table.iloc[:, -1] += 0.1 * rng.standard_normal(len(table))
    table.to_csv(tmp_path / "profiles.csv", index=False)

    values, further = coarse.temperature.drop_encoding(), coarse.temperature.shift(Y=-5).values
    written(values.copy(data=np.where(np.isnan(further + values), values, further)), tmp_path / "shifted.nc")
    written(values.copy(data=values + 1), tmp_path / "warmer.nc")
    write_case(
        tmp_path,
        {"nordic": str(nordic), "arctic": str(arctic), "shifted": "shifted.nc", "warmer": "warmer.nc"},
    )
    command("run case.toml --out out --set maps=1")
    found, models = evidences(tmp_path / "out"), summary(tmp_path / "out")["models"]
    assert models["nordic"]["probability"][-1] > 0.999 and models["nordic"]["adequate"]
    assert models["arctic"]["learned"]["bias.temperature"]["mean"][-1] > 0
    assert found["arctic"] > max(found["shifted"], found["warmer"]) + 5


@needs_shared
@pytest.mark.parametrize("name", ["Nordic_subset.nc", "Arctic20_1to5Feb_2016.nc"])
def test_real_files_are_read_as_an_independent_interpolation_reads_them(name):
    """Places are drawn by their fractional indices, which the reader must find again."""
    data, rng = xr.load_dataset(path := SHARED / "data/ocean3d" / name), np.random.default_rng(0)
    if "temp" in data:
        share = (data.hc * data.s_rho + data.h * data.Cs_r) / (data.hc + data.h)
        values, lon, lat = data.temp.where(data.mask_rho > 0.5), data.lon_rho, data.lat_rho
        depths = (-(data.zeta + data.h) * share).transpose(*values.dims).values[:, ::-1]
        values, times = values.values[:, ::-1], data.ocean_time.values
    else:
        values, lon, lat, times = data.temperature.values, data.longitude, data.latitude, data.time.values
        depths = np.broadcast_to(data.depth.values[:, None, None], values.shape)
    index, depth = rng.uniform(0, np.array(lon.shape) - 1, (150, 2)).T, rng.uniform(3, 90, 150)
    place = from_sphere(
        [map_coordinates(part, index, order=1) for part in on_sphere(lon.values * 1.0, lat.values * 1.0)]
    )
    expected = np.zeros(150)
    for k, (j, i) in enumerate(index.T.astype(int)):
        columns = [np.s_[1, :, j + up, i + across] for up in (0, 1) for across in (0, 1)]
        around = [np.interp(depth[k], depths[own], values[own], right=np.nan) for own in columns]
        expected[k] = map_coordinates(np.reshape(around, (2, 2)), index[:, k : k + 1] % 1, order=1)[0]
    points = {"x": place[0], "y": place[1], "depth": depth}
    reader = RunReader(read_runs([path], None), None)
    found = reader.at("temperature", points, times[1].astype("datetime64[s]").astype(float), [0])[0]
    assert (is_water := np.isfinite(expected)).sum() > 50
    assert found[is_water] == pytest.approx(expected[is_water], abs=1e-3)
