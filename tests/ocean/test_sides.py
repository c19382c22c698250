"""A level that is given without its current is the level that a side has, and free waves still leave."""

import numpy as np
import pytest
from ocean.member import Sea

G, DEPTH, M2, K1 = 9.81, 20, 2 * np.pi / 44714.16, 2 * np.pi / 86164.09
SPEED = np.sqrt(G * DEPTH)
STILL = {"depth": DEPTH, "coriolis": 0, "advection": False}
TIDE = {"tides": {"M2": {"amplitude": 0.5}}}


def channel(west, east, length=1e5, **ocean):
    return Sea([length, 8e3], 2e3, STILL | {"boundaries": {"west": west, "east": east}} | ocean)


def gauge(folder, name, times, levels, place=None):
    header, where = ("time,x,y,eta", f"{place[0]},{place[1]},") if place else ("time,eta", "")
    rows = (f"{time},{where}{level}" for time, level in zip(times, levels, strict=True))
    (folder / name).write_text("\n".join([header, *rows]))
    return {"parent": str(folder / name)}


def levels(sea, times, x=0.0):
    """Return the level at an end, as the two cells nearest to it imply."""
    inward = np.array([1e3, 3e3]) * (1 if x == 0 else -1)
    return np.array([sea.run(time).at("eta", x + inward, 4e3) @ [1.5, -0.5] for time in times])


def phasors(times, values, *frequencies):
    waves = np.exp(1j * np.outer(times, frequencies))
    cosines, sines = np.linalg.lstsq(np.hstack([waves.real, waves.imag]), values)[0].reshape(2, -1)
    return cosines - 1j * sines


@pytest.mark.parametrize("source", ["table", "formula", "gauge"])
def test_a_tide_runs_through_a_channel_at_its_stated_height(source, tmp_path):
    hours = 1800.0 * np.arange(200)
    west = {"table": TIDE, "formula": {"eta": f"0.5 * cos({M2} * t)"}}.get(source)
    sea = channel(west or gauge(tmp_path, "a.csv", hours, 0.5 * np.cos(M2 * hours)), "open")
    times = hours[50:75]
    seen = phasors(times, np.array([sea.run(time).at("eta", [1e3, 5e4], 4e3) for time in times])[:, 0], M2)
    assert abs(seen[0] - 0.5 * np.exp(-1j * M2 * 1e3 / SPEED)) < 0.025
    np.testing.assert_allclose(sea["eta"], 0.5 * np.cos(M2 * (sea.time - sea.x / SPEED)), atol=0.025)


@pytest.mark.parametrize(("east", "length"), [("wall", 1e5), ("wall", 2e4), (TIDE | {"eta": 0.1}, 4e4)])
def test_two_constituents_keep_their_heights_whatever_the_basin_takes(east, length):
    west = {"tides": {"M2": {"amplitude": 0.5, "phase": 30}, "K1": {"amplitude": 0.2}}}
    sea, times = channel(west, east, length, drag={"rate": 5e-5}), 2e5 + 3600.0 * np.arange(50)
    wanted = np.array([0.5 * np.exp(-1j * np.radians(30)), 0.2])
    assert np.all(np.abs(phasors(times, levels(sea, times), M2, K1) / wanted - 1) < 0.05)


@pytest.mark.parametrize("layer", [{}, {"layer": "reduced_gravity", "reduced_gravity": "g"}])
def test_a_difference_of_level_reaches_a_strait_whole(layer):
    ocean = STILL | layer | {"boundaries": {"west": {"eta": "0.01 + datum"}, "east": {"eta": 0}}}
    priors = {"datum": {"normal": [0, 1]}, "g": {"uniform": [1, 3]}}
    sea = Sea([4e4, 8e3], 2e3, ocean | {"drag": {"rate": 2e-4}}, [0.02, 2], parameters=priors).run(1.5e5)
    np.testing.assert_allclose(sea["u"], G * 0.03 / 4e4 / 2e-4, rtol=0.01)


def test_a_short_pulse_leaves_through_a_side_that_holds_a_tide():
    pulse = "exp(-((x - 3e4) / 6e3)^2)"
    start = {"eta": pulse, "u": f"-{G / SPEED} * {pulse}"}
    sea = channel({"tides": {"M2": {"amplitude": 1e-6}}}, "open", initial=start)
    assert sea.run(1200)["eta"].max() > 0.9
    assert np.abs(sea.run(5500)["eta"]).max() < 0.1


def test_the_level_slopes_from_a_straits_gauges_as_the_current_asks(tmp_path):
    """Gauges on opposite banks differ by the drop along the strait and the geostrophic one across it."""
    times, f, rate, length, width = [0, 1e6], 1e-4, 1e-4, 6e4, 1.2e4
    sides = {"west": gauge(tmp_path, "w.csv", times, [0.1] * 2, (1, 0))}
    sides["east"] = gauge(tmp_path, "e.csv", times, [0, 0], (length, width))
    sea = Sea([length, width], 2e3, STILL | {"coriolis": f, "drag": {"rate": rate}, "boundaries": sides})
    np.testing.assert_allclose(sea.run(2e5)["u"], G * 0.1 / (rate * length + f * width), rtol=0.01)


def test_no_jet_grows_where_water_enters():
    ocean = {"depth": "30 - 20 * abs(y / 4e3 - 1)", "coriolis": 1.2e-4, "advection": True}
    sea = channel({"eta": 0.05}, {"eta": 0}, 4e4, **ocean, drag={"manning": 0.015})
    speeds = [sea.run(time)["u"].max() for time in (2e5, 3e5)]
    assert speeds[1] == pytest.approx(speeds[0], rel=0.02) and 0.4 < speeds[1] < 1.2
