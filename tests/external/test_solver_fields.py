"""Programs whose state is fields with depth: a ROMS file that stands still, and Veros."""

import json

import numpy as np
import pytest
import xarray as xr
from external.model_files import DAY, s_levels, z_levels
from external.solver_cases import VEROS, veros_python
from support import call

import mpido
from mpido.models.external.solver_building import restart_format

needs_veros = pytest.mark.skipif(not veros_python(), reason="Veros is not on PATH")


def last_members(out):
    return sorted(max(out.glob("pieces/model-*/checkpoints/*.members")).glob("member-*.nc"))


@pytest.mark.parametrize("analysis", ["local", pytest.param("global", marks=pytest.mark.slow)])
def test_profiles_correct_a_roms_file_at_depth_and_nothing_else_in_it(tmp_path, analysis):
    s_levels(days=[0]).to_netcdf(state := tmp_path / "ocean_rst.nc", engine="scipy")
    places = {"x": [4.9, 5.0, 5.15], "y": [59.95, 60.0, 60.08], "depth": [5, 30, 60, 100]}
    case = {
        "time": {"start": "2020-01-01T00:00Z", "end": "2020-01-03T00:00Z", "every": DAY},
        "solver": {"command": ["touch", "{state}"], "state": str(state), "variables": ["temp"]},
        "filter": {"analysis": analysis},
        "truth": {"sensors": [{"variables": ["temperature"], "error": 0.01, **places}]},
    }
    found = mpido.run(case, out=tmp_path / "out", allow_commands=True, quiet=True, report=False).isel(time=-1)
    first, members = (
        xr.load_dataset(state),
        [xr.load_dataset(path) for path in last_members(tmp_path / "out")],
    )
    truth = found.temperature_truth.values[::-1]
    in_files = np.mean([member.temp.values[0] for member in members], axis=0)
    misses = [(own - truth)[:, 4:7, 5:8] for own in (first.temp.values[0], in_files)]  # among the profiles
    assert misses[1].std() < {"local": 0.5, "global": 1.0}[analysis] * misses[0].std()
    for member in members:
        assert member.drop_vars("temp").identical(first.drop_vars("temp"))
        assert not member.temp.values[..., :3, :3].any()  # land


def test_readings_are_suggested_in_the_water_of_a_files_own_grid_and_at_the_depth_that_is_in_doubt(tmp_path):
    def lens(lon, lat, depth, day):
        return 10 + np.sin(3 * lon + lat) * (depth == 50)

    z_levels(days=[0], field=lens).to_netcdf(state := tmp_path / "restart.nc", engine="scipy")
    case = {
        "time": {"start": "2020-01-01T00:00Z", "end": "2020-01-02T00:00Z", "every": DAY},
        "solver": {"command": ["touch", "{state}"], "state": str(state), "variables": ["thetao"]},
        "truth": {
            "sensors": [{"variables": ["temperature"], "error": 0.1, "x": [4.5], "y": [60], "depth": [2]}]
        },
    }
    options = {"allow_commands": True, "report": False}
    mpido.run(case, out=tmp_path / "out", quiet=True, **options)
    found = mpido.suggest(tmp_path / "out", region=[6, 7, 60.4, 61], leads=[DAY], count=1, **options)
    offered = found[["x", "y", "depth"]].to_dataframe().set_index(["x", "y", "depth"]).index
    assert set(found.depth.values) == {0, 10, 50, 100}
    assert (found.x.min(), found.x.max(), found.y.min(), found.y.max()) == (4, 7, 59, 61)
    assert (4, 59, 10) in offered and (4, 59, 100) not in offered  # a shallow bank
    best = found.isel(sensor=found.chosen.item())
    assert best.x > 5.9 and best.y > 60.2 and best.depth == 50


@pytest.mark.slow
@needs_veros
def test_veros_carries_on_from_its_file_and_takes_up_a_correction(tmp_path):
    def advance(name, *days):
        for start, end in days:
            call(veros_python(), VEROS / "advance.py", tmp_path / name, choices, start * DAY, end * DAY)
        return xr.load_dataset(tmp_path / name).temp

    (choices := tmp_path / "choices.json").write_text(json.dumps({"closure": "redi", "diffusivity": 900}))
    call(veros_python(), VEROS / "advance.py", first := tmp_path / "restart.nc")
    deep = xr.load_dataset(first).salt[0]
    assert abs(deep - 35).max() < 0.06  # as it was set, since nothing makes salt
    for name in ("whole", "halves", "warmed"):
        (tmp_path / name).write_bytes(first.read_bytes())
    solver = {"command": ["true", "{state}"], "state": str(first), "variables": ["temp"]}
    restart = restart_format(mpido.Case.from_tables({"solver": solver}).truth)
    restart.write(tmp_path / "warmed", restart.read(first) + 1)
    whole = advance("whole", (0, 4))
    assert abs(advance("halves", (0, 2), (2, 4)) - whole).max() < 1e-6
    assert abs(whole - xr.load_dataset(first).temp).max() > 0.05
    assert abs(advance("warmed", (0, 4)) - whole - 1).max() < 1e-3
