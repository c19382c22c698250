"""Two layers and more, layers that run dry, and a start from an analysis."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from ocean.member import Sea
from ocean.test_learning import run

from mpido.errors import InputError

G = 9.81
AROUND = {"west": "periodic", "east": "periodic"}


@pytest.mark.slow
def test_two_layers_in_shear_grow_as_phillips_found():
    f, depth, reduced, speed, width = 1e-4, 500, 0.02, 0.02, 3e5
    deformation = f * np.sqrt(2 / (reduced * depth))
    across = np.pi / width
    along = np.sqrt((0.644 * deformation) ** 2 - across**2)
    length, y = 2 * np.pi / along, f"(y - {width / 2})"
    spacing = length / 28
    width = round(width / spacing) * spacing
    wave = f"1e-3 * cos({along} * x) * sin(pi * y / {width})"
    deep = {"thickness": depth, "reduced_gravity": reduced}
    deep["initial"] = {"u": -speed, "rise": f"{2 * f * speed / reduced} * {y} + {wave}"}
    ocean = {"thickness": depth, "below": {"deep": deep}, "coriolis": f, "boundaries": AROUND, "speed": 1e-3}
    ocean["initial"] = {"u": speed, "eta": f"-{f * speed / G} * {y}"}
    sea, sizes = Sea([length, width], spacing, ocean, time_scale=4e4), []
    for time in (9e6, 1.2e7):
        sizes.append(np.abs(np.fft.rfft(sea.run(time)["eta"], axis=0)[1]).mean())
    growth = 0.4142 * speed * deformation * along / (0.644 * deformation)  # less for the channel's walls
    assert np.log(sizes[1] / sizes[0]) / 3e6 == pytest.approx(growth, rel=0.03)


def test_an_internal_pulse_has_its_speed_and_leaves():
    speed, pulse = np.sqrt(0.02 * 20 * 80 / 100), "exp(-((x - 3e4) / 5e3)^2)"
    deep = {"reduced_gravity": 0.02, "initial": {"rise": pulse, "u": f"{speed / 80} * {pulse}"}}
    ocean = {"depth": 100, "thickness": 20, "below": {"deep": deep}, "coriolis": 0, "advection": False}
    ocean |= {"initial": {"u": f"-{speed / 20} * {pulse}"}, "boundaries": {"west": "open", "east": "open"}}
    sea = Sea([6e4, 2e3], 500, ocean).run(1.5e4 / speed)
    np.testing.assert_allclose(sea["deep_rise"], np.exp(-(((sea.x - 4.5e4) / 5e3) ** 2)), atol=0.02)
    assert np.abs(sea.run(5e4 / speed)["deep_rise"]).max() < 0.02


def test_a_wind_driven_layer_rides_on_one_that_feels_the_bottom():
    ocean = {"depth": 60, "thickness": 10, "coriolis": 0, "density": 1000, "wind": {"u": 0.1}}
    ocean["below"] = {"deep": {"reduced_gravity": 0.01, "coupling": 5e-4}}
    ocean |= {"drag": {"linear": 2e-3}, "boundaries": {"default": "periodic"}}
    sea = Sea([4e4, 4e4], 1e4, ocean).run(4e5)
    np.testing.assert_allclose([sea["u"].mean(), sea["deep_u"].mean()], [0.25, 0.05], rtol=1e-3)


def test_three_layers_over_a_shelf_keep_their_volumes_and_carry_a_tide():
    below = {"middle": {"reduced_gravity": 0.02, "thickness": 30}, "deep": {"reduced_gravity": 0.01}}
    ocean = {"depth": "150 - x / 300 + 10 * sin(y / 3e3)", "thickness": 20, "below": below, "coriolis": 1e-4}
    sea = Sea([4e4, 1.6e4], 2e3, ocean | {"wind": {"v": 0.1}}).run(4e4)
    for name in ("eta", "middle_rise", "deep_rise"):
        assert abs(sea[name].sum()) < 1e-9 and np.abs(sea[name]).max() > 1e-3
    assert not sea["deep_u"][-3:].any()
    sides = {"west": {"tides": {"M2": {"amplitude": 0.5, "phase": 90}}}}
    sea = Sea([4e4, 1.6e4], 2e3, ocean | {"boundaries": sides}).run(1.25 * 44714)
    assert sea.dynamics.split and sea["eta"][0] == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"thickness": 200}, "nowhere deep enough"),
        ({"layer": "slab"}, "only ocean.layer"),
        (
            {"below": {"a": {"reduced_gravity": 1}, "b": {"reduced_gravity": 1}}},
            "but the last needs a thickness",
        ),
        ({"below": {"a": {"reduced_gravity": -1}}}, "must be positive"),
    ],
)
def test_layers_that_cannot_be_are_refused(changes, cause):
    ocean = {"depth": 100, "thickness": 20, "coriolis": 0, "below": {"deep": {"reduced_gravity": 0.02}}}
    with pytest.raises(InputError, match=cause):
        Sea([4e3, 4e3], 1e3, ocean | changes)


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_layer_that_thins_to_nothing_is_named(tmp_path, ranks):
    ocean = {"layer": "reduced_gravity", "reduced_gravity": 0.01, "thickness": 10, "coriolis": 0}
    ocean |= {"advection": False, "wind": {"u": "0.3 * (1 + y / 1e4)"}, "drag": {"rate": 1e-4}}
    (tmp_path / "a.csv").write_text("time,x,y,u\n600,4e3,2e3,0\n4e4,4e3,2e3,0\n")
    case = {"grid": {"size": [1e4, 4e3], "spacing": 1e3}, "ocean": ocean, "prior": {"kind": "given"}}
    case |= {"observations": {"files": "a.csv", "errors": {"u": 1}}, "do": {"modes": 2, "samples": 100}}
    found = run(tmp_path, case | {"filter": {"process_noise": False}}, ranks=ranks)[0]["models"]["model"]
    assert found["breaches"]["times"] == [4e4]
    assert "thick at (500, 3500), where it has 10 m at rest" in found["breaches"]["first"]


def test_a_run_starts_from_an_analysis_on_longitudes_and_latitudes(tmp_path):
    lon, lat = np.linspace(-161, -139, 45), np.linspace(42, 50, 33)
    places = {"time": pd.to_datetime(["2024-03-01", "2024-03-03"]), "lat": lat, "lon": lon}
    east = (0.01 * (lon + 150) + 0 * lat[:, None]) * np.array([1, 3])[:, None, None]
    fields = {"uo": (east, "m/s"), "vo": (0.1 + 0 * east, "m/s"), "zos": (0 * east + lat[:, None] / 100, "m")}
    variables = {name: (tuple(places), values, {"units": unit}) for name, (values, unit) in fields.items()}
    xr.Dataset(variables, places).to_netcdf(tmp_path / "analysis.nc")
    mesh, ocean = (
        {"box": [-158, -142, 43.5, 48], "depth": 50},
        {"initial": {"file": str(tmp_path / "analysis.nc")}},
    )
    sea = Sea(None, 5e4, ocean, mesh=mesh, time={"start": "2024-03-02T00:00Z"})
    lon, lat = sea.model.map_projection.to_lonlat(sea.x, sea.y)
    assert sea.model.prior_kind == "kl"
    np.testing.assert_allclose(sea["u"] + 1j * sea["v"], 0.02 * (lon + 150) + 0.1j, atol=1e-3)
    np.testing.assert_allclose(sea["eta"], lat / 100, atol=1e-4)
