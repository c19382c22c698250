"""Dates, coasts, units and forecast scores, on a mesh that straddles the date line."""

import re

import numpy as np
import pyproj
import pytest
from matplotlib import dates
from report.made_up import Candidate, made_up_run

from mpido.cli.main import main
from mpido.report.findings import Findings
from mpido.report.page import Page
from mpido.report.run import build_page
from mpido.storage.formats import write_json
from mpido.storage.holdings import read_posterior

PROJECTION = "+proj=tmerc +lat_0=-60 +lon_0=179.9 +x_0=40000 +y_0=20000 +datum=WGS84"
MAP = pyproj.Proj(PROJECTION)
SENSORS = [MAP(20_000, 10_000, inverse=True), MAP(70_000, 30_000, inverse=True)]
FORECAST = {
    "lead": [3600, 7200, 10800],
    "lead_hours": [1, 2, 3],
    "variables": ["u"],
    "count": [4, 2, 0],
    "rmse": [0.2, 0.3, None],
    "spread": [0.2, 0.25, None],
    "coverage": [0.75, 0.5, None],
    "persistence": [0.1, 0.4, None],
    "training_mean": [0.5, 0.5, None],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    manifest = {
        "frame": {
            "origin": "2024-02-28T23:00:00",
            "chart": [PROJECTION, 5000, [16, 8]],
            "units": dict.fromkeys(["u", "wind_u", "wind_u_lag"], "m/s"),
            "geographic": True,
        },
        "times": [3600.0, 7200.0, 10800.0],
        "starts": [0, 2, 4, 4],
        "observations": {"read": 4, "used": 3, "rejected": {"withheld": 1}},
    }
    folder = made_up_run(
        tmp_path_factory.mktemp("ocean"),
        {"a": Candidate(outliers=[3])},
        variables=list(manifest["frame"]["units"]),
        twin=False,
        sensors=SENSORS,
        unit=10_000,
        columns={"withheld": [1, 0, 0, 0, 0, 0]},
        manifest=manifest,
    )
    withheld = {"u": {"count": 1, "rmse": 0.125, "spread": 0.1, "coverage": 1}}
    write_json(folder.summary, {"format": 1, "forecast": FORECAST, "withheld": withheld})
    return folder


@pytest.fixture(scope="module")
def page(folder):
    return build_page(Findings(folder, read_posterior(folder)))


def blocks(page, heading):
    return next(section.blocks for section in page.sections if section.heading == heading)


def points(path):
    return np.array(re.findall(r"(-?\d+) (-?\d+)", path), int)


def test_times_are_dates(page):
    assert page.headline == "a is consistent with the 3 readings up to 2024-02-29 01:00 UTC."
    assert blocks(page, "Maps")[0].moments[1:] == ["2024-02-29 01:00 UTC", "2024-02-29 02:00 UTC (forecast)"]
    (axes,) = next(page.plots()).figure.axes
    assert dates.num2date(axes.lines[0].get_xdata()[0]).isoformat() == "2024-02-29T00:00:00+00:00"
    assert isinstance(axes.xaxis.get_major_locator(), dates.DateLocator)


def test_sensors_coast_and_ticks_are_where_the_projection_puts_them(page):
    (film,) = blocks(page, "Maps")
    assert points(film.sensors[0]).tolist() == [[250, 750], [875, 250]] and not film.sensors[2]
    assert points(film.coast).max(axis=0).tolist() == [250, 250]  # the land in the north-west
    across, up = ({label: share for share, label in ticks.items()} for ticks in (film.x_ticks, film.y_ticks))
    for label, longitude in {"179.5°E": 179.5, "180°": 180, "179.5°W": -179.5}.items():
        assert (MAP(80_000 * across[label], 0, inverse=True)[0] - longitude + 1) % 360 == pytest.approx(
            1, abs=1e-4
        )
    assert MAP(0, 40_000 * up["60°S"], inverse=True)[1] == pytest.approx(-60, abs=1e-4)
    assert list(film.fields) == ["u", "wind_u"] and film.fields["u"][0].title == "Mean of u (m/s)"


def test_forecasts_are_set_against_both_baselines_even_where_they_lose(page):
    assert "Forecasts beat persistence at 2 h only, and the training mean at every lead." in page.answer
    table, panels, withheld = blocks(page, "Skill")
    assert table.rows[0] == ["1 h", "0.2", 0.2, 0.1, 0.5, "75 %", "4"]
    curves = {
        line.get_label(): line.get_ydata()[:2].tolist() for line in panels.plots[0].figure.axes[0].lines
    }
    assert curves == {"forecast": [0.2, 0.3], "persistence": [0.1, 0.4], "training mean": [0.5, 0.5]}
    assert withheld.rows == [["u (m/s)", 0.125, 0.1, "100 %", "1"]]


def test_withheld_readings_are_no_forecasts_and_no_cause_for_caution(page):
    assert blocks(page, "Predictions")[1].rows[0][:3] == ["u (m/s)", "a", "2"]  # less one, and an outlier
    assert [caution[:20] for caution in page.cautions] == ["Under a, 1 outlier l"]
    assert re.search(r"59\.9\d+°S 179\.56\d+°W", page.html())


@pytest.mark.parametrize("time", ["2024-02-29 01:10", "2024-02-29T02:00+01:00", "2 h", "7200"])
def test_the_time_of_saved_maps_may_be_a_date(folder, monkeypatch, time):
    asked = []
    monkeypatch.setattr("mpido.report.run.build_page", lambda *_: Page("", "", []))
    monkeypatch.setattr("mpido.report.maps.stills", lambda fields, cycle: asked.append(cycle) or [])
    assert main(["report", str(folder.path), "--figures", str(folder.path), "--time", time]) == 0
    assert asked == [1]
