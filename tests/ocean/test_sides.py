"""A level that is given without its current is the level that a side has, and free waves still leave."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from ocean.member import Sea
from support import SHARED, needs_shared

from mpido.models.ocean.holding import Hold
from mpido.models.ocean.series import ForcingSeries
from mpido.models.ocean.spectral_lines import spectral_lines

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


def left_of_a_pulse(west, width, length):
    """Return its height before and after it meets the west side. A crest less a trough has no tide."""
    shape, seas = f"exp(-(x / {width} - 5)^2)", []
    for height in (1, -1):
        start = {"eta": f"{height} * {shape}", "u": f"{-height * G / SPEED} * {shape}"}
        ocean = STILL | {"boundaries": {"west": west, "east": "open"}, "initial": start}
        seas.append(Sea([length, 4 * width / 3], width / 3, ocean, time_scale="3 h"))
    times = np.array([3, 13]) * width / SPEED
    return [np.abs(seas[0].run(time)["eta"] - seas[1].run(time)["eta"]).max() / 2 for time in times]


@pytest.mark.parametrize("source", ["table", "gauge"])
def test_a_short_pulse_leaves_through_a_side_that_holds_a_tide(source, tmp_path):
    hours = 3600.0 * np.arange(100)
    west = TIDE if source == "table" else gauge(tmp_path, "a.csv", hours, (0.5 * np.cos(M2 * hours)).round(3))
    before, after = left_of_a_pulse(west, 6e3, 1e5)
    assert before > 0.9 and after < 0.1


def lines_of(times, levels):
    return spectral_lines(ForcingSeries(times, np.zeros((1, 2)), levels.round(3)[:, None]))


@pytest.mark.parametrize(("interval", "days"), [(3600, 5), (360, 30), (600, 2)])
def test_a_files_sinusoids_are_found_unless_it_has_more_to_it(interval, days):
    times = np.delete(np.arange(0.0, days * 86400, interval), [-7, -20])
    tide = 0.3 + 0.5 * np.cos(M2 * times - 1) + 0.2 * np.sin(K1 * times)
    np.testing.assert_allclose(lines_of(times, tide), [0, K1, M2], rtol=0.01)
    assert not lines_of(times, tide + 0.1 * np.exp(-(((times - 0.9 * times[-1]) / 2e4) ** 2)))


def test_a_files_slow_sinusoid_is_delivered_within_its_first_period(tmp_path):
    hours = 3600.0 * np.arange(120)
    west = gauge(tmp_path, "a.csv", hours, given := np.cos(2 * np.pi * hours / 2e5))
    np.testing.assert_allclose(levels(channel(west, "open"), hours[6:30]), given[6:30], atol=0.05)


def surges(times):
    """Return a level like a gauge's, with a tide and with weather of all periods from half a day."""
    frequencies, phases = np.random.default_rng(0).uniform(0, [[M2], [2 * np.pi]], (2, 60))
    return 0.1 * np.cos(M2 * times) + np.cos(np.outer(times, frequencies) + phases) @ (
        0.05 / (1 + frequencies / 2e-5)
    )


def noisy_gauge(interval):
    times = np.arange(0, 4 * 86400.0, interval)
    return times, (surges(times) + np.random.default_rng(1).normal(0, 0.01, len(times))).round(2)


def real_gauge(name, start):
    """Return four days of a gauge's record, which is hourly or half-hourly."""
    record = pd.read_csv(SHARED / f"data/sealevel/oresund/{name}_wl.csv.gz", index_col=0, parse_dates=True)
    days = record.iloc[:, 0][start : pd.Timestamp(start) + pd.Timedelta(days=4)]
    return (days.index - days.index[0]).total_seconds().to_numpy(), days.to_numpy() - days.mean()


GAUGES = [
    pytest.param(partial(noisy_gauge, 1800), id="half-hourly"),
    pytest.param(partial(real_gauge, "Helsingborg", "2022-10-01"), id="Helsingborg", marks=needs_shared),
]


@pytest.mark.parametrize("record", GAUGES)
@pytest.mark.parametrize(
    ("east", "length", "drag"), [("open", 1e5, 0), ("open", 4e4, 1e-3), ("wall", 4e4, 1e-4)]
)
def test_a_measured_level_is_delivered_whatever_the_basin_takes(tmp_path, record, east, length, drag):
    times, given = record()
    sea = channel(gauge(tmp_path, "a.csv", times, given), east, length, drag={"rate": drag})
    times, given = times[times > 2e4], given[times > 2e4]
    missed = levels(sea, times) - given
    size, error = (np.abs(np.fft.rfft(np.hanning(len(own)) * own)) for own in (given - given.mean(), missed))
    frequencies = 2 * np.pi * np.fft.rfftfreq(len(times), times[1] - times[0])
    for band in (frequencies < K1 / 2, abs(frequencies / K1 - 1) < 0.5, abs(frequencies / M2 - 1) < 0.2):
        assert np.linalg.norm(error[band]) < 0.05 * np.linalg.norm(size[band])
    assert np.linalg.norm(error) < 0.05 * np.linalg.norm(size)


@pytest.mark.parametrize("record", GAUGES)
def test_a_pulse_of_three_minutes_leaves_through_a_gauges_side(tmp_path, record):
    width = 180 * SPEED / np.sqrt(np.pi)  # so that its area over its height is that
    before, after = left_of_a_pulse(gauge(tmp_path, "a.csv", *record()), width, 51 * width / 3)
    assert before > 0.9 and after < 0.1


@pytest.mark.parametrize("frequency", [0, M2])
def test_a_held_side_takes_energy_from_waves_of_any_frequency(frequency):
    hold, waves = Hold(frequency, 1e-3), 1j * np.geomspace(1e-6, 1, 200)[:, None, None]
    taken_up = np.linalg.solve(waves * np.eye(2) - hold.turning, hold.intake)[:, 0]
    assert ((1 / (1 + taken_up)).real > -1e-12).all()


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
