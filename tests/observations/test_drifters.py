from types import SimpleNamespace

import numpy as np
import pytest

from mpido.assimilation.gathering import file_readings
from mpido.case.settings import CaseSettings

METRES_PER_DEGREE = 6378137 * np.pi / 180  # along the equator


def track(hours, east, name="A"):
    """Return the rows of a drifter on the equator that starts just west of the date line."""
    times = np.datetime64("2024-01-01", "s") + np.round(3600 * np.asarray(hours)).astype(int)
    longitudes = (359.99 + np.asarray(east) / METRES_PER_DEGREE) % 360 - 180
    return "".join(f"{name},{time}Z,{x},0\n" for time, x in zip(times, longitudes, strict=True))


HEADER = "id,time,lon,lat\n"


def test_velocities_across_the_date_line_for_each_drifter(read):
    hours = np.arange(0, 6.1, 0.5)
    readings = read(HEADER + track(hours[::-1], 1800 * hours[::-1]) + track(hours, -900 * hours, "B"))
    for name, speed in [("A", 0.5), ("B", -0.25)]:
        own = readings.table[readings.table["instrument"] == name]
        np.testing.assert_allclose(own["value"], [speed, 0] * 6, atol=1e-6)
    assert readings.table["time"][0] == np.datetime64("2024-01-01T00:30")
    assert (readings.table["x"].abs() > 179.8).all()
    assert readings.read == 4 * len(hours)


def test_the_velocity_is_second_order_in_the_leg(read):
    hours = np.arange(0, 24.1, 0.25)
    text, errors = HEADER + track(hours, 4000 * np.sin(hours / 2)), []
    for leg in (1, 0.5):
        table = read(text, wanted=["u"], drifter_hours=leg).table
        middle = (table["time"].to_numpy() - np.datetime64("2024-01-01")) / np.timedelta64(1, "h")
        errors.append(np.abs(table["value"] - 2000 / 3600 * np.cos(middle / 2)).max())
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize(("leads", "minutes"), [([], [30, 90]), ([3600], [60, 120])])
def test_a_forecast_never_starts_from_a_later_fix(tmp_path, leads, minutes):
    (tmp_path / "track.csv").write_text(HEADER + track([0, 1, 2], [0, 1800, 5400]))
    observations = {"files": "track.csv", "errors": {"u": 0.1}}
    settings = CaseSettings.model_validate({"observations": observations, "forecast": {"leads": leads}})
    table = file_readings(
        settings,
        [
            SimpleNamespace(
                variables=["u"],
                counts_seconds=True,
                definitions={},
                aliases={},
                has_depth=False,
                station=None,
            )
        ],
        tmp_path,
    ).table
    assert (60 * table["time"].dt.hour + table["time"].dt.minute).tolist() == minutes
    np.testing.assert_allclose(table["value"], [0.5, 1], atol=1e-6)


def test_gaps_wrong_fixes_and_beaches_give_no_velocity(read):
    hours = np.r_[0:10, 30:70]
    east = 1800.0 * np.minimum(hours, 40)
    east[4] += 50_000
    readings = read(HEADER + track(hours, east), wanted=["u"])
    np.testing.assert_allclose(readings.table["value"], 0.5, atol=1e-6)
    assert readings.rejected == {"too_fast": 2, "gap": 1, "stranded": 31}


def test_a_moving_thermometer_is_a_drifter_only_if_said_to_be(read):
    text = "id,time,lon,lat,sst (degC)\n" + track([0, 1], [0, 360]).replace("\n", ",20\n")
    assert set(read(text).table["variable"]) == {"temperature"}
    assert set(read(text, drifter=True).table["variable"]) == {"temperature", "u", "v"}
