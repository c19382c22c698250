"""Each outside file against its description, and against a reading that shares no code with ours."""

import h5py
import numpy as np
import pytest
from scipy.io import netcdf_file
from support import SHARED, needs_shared

from mpido.observations.read import read_as_given
from mpido.observations.source import Source

pytestmark = needs_shared
FOLDER = SHARED / "data/observations"


def read(name, **settings):
    return read_as_given([Source(path=FOLDER / name, **settings)])


def of(readings, variable):
    return readings.table[readings.table["variable"] == variable]


def period(table):
    times = np.unique(table["time"].to_numpy())
    return len(times), str(times[0])[:16], str(times[-1])[:16]


def classic(name):
    with netcdf_file(FOLDER / name, mmap=False) as file:
        return {key: variable.data for key, variable in file.variables.items()}


def assert_is_grid(table, values, present, lon, lat):
    """Compare with a (time, lat, lon) array, whose axes increase."""
    time, i, j = np.nonzero(present.transpose(0, 2, 1))
    expected = np.column_stack([lon[i], lat[j], values[time, j, i]])
    np.testing.assert_allclose(table[["x", "y", "value"]], expected, rtol=1e-6, atol=1e-9)


def test_monterey_radar():
    name = "Monterey_Small_2km_Hourly_2017_01.nc"
    readings, raw = read(name), classic(name)
    for part in "uv":
        assert_is_grid(of(readings, part), raw[part], np.isfinite(raw[part]), raw["lon"], raw["lat"])
    assert period(readings.table) == (136, "2017-01-20T06:00", "2017-01-25T21:00")
    assert of(readings, "u").groupby("time").size().agg(["min", "max"]).tolist() == [432, 568]
    assert readings.read == 2 * 136 * 28 * 28
    assert readings.table["error"].isna().all()  # dilutions of precision are no errors


def test_washington_model():
    readings, raw = read("wa_RTOFS_global.nc"), classic("wa_RTOFS_global.nc")
    assert_is_grid(of(readings, "v"), raw["water_v"], raw["water_v"] < 1e30, raw["lon"], raw["lat"])
    assert len(readings) == 2 * 64 * 841
    assert period(readings.table) == (64, "2024-10-28T03:00", "2024-11-05T00:00")


def test_mediterranean_altimetry():
    table = read("dt_med_allsat_phy_l4_2005T2.nc").table
    with h5py.File(FOLDER / "dt_med_allsat_phy_l4_2005T2.nc") as file:
        packed = file["adt"][:]
        assert_is_grid(table, packed * 1e-4, packed != -32767, file["longitude"][:], file["latitude"][:])
    assert period(table) == (91, "2005-04-01T00:00", "2005-06-30T00:00")
    assert table["variable"][0] == "eta"


def test_alboran_temperature():
    readings, raw = read("alboranSST_small.nc"), classic("alboranSST_small.nc")
    assert_is_grid(
        readings.table, raw["SST"], (raw["SST"] != 99999) & (raw["mask"] == 1), raw["lon"], raw["lat"]
    )
    assert readings.rejected["masked"] == 19
    assert period(readings.table) == (10, "2017-05-14T00:00", "2017-05-24T00:00")


def test_codar_totals():
    readings, raw = read("totals.txt"), np.loadtxt(FOLDER / "totals.txt", comments="%")
    raw = raw[np.lexsort((raw[:, 1], raw[:, 0]))]
    for part, column in [("u", 2), ("v", 3)]:
        error = np.where(raw[:, column + 3] == 999, np.nan, raw[:, column + 3])
        expected = np.column_stack([raw[:, :2], raw[:, column] / 100, error / 100])
        np.testing.assert_allclose(of(readings, part)[["x", "y", "value", "error"]], expected)
    assert (len(readings), readings.table["error"].isna().sum()) == (2 * 285, 2 * 13)
    assert period(readings.table)[:2] == (1, "2016-02-12T17:00")


@pytest.mark.parametrize(
    ("name", "count", "missing", "place", "first"),
    [
        ("buoy.csv", 10195, 5, [-121.664, 34.732], "2022-01-16T00:26"),
        ("sst.csv", 210, 0, [-121.675, 34.725], "2022-01-16T12:00"),
    ],
)
def test_erddap(name, count, missing, place, first):
    readings, raw = read(name), np.loadtxt(FOLDER / name, delimiter=",", skiprows=2, usecols=3)
    assert (readings.read, readings.rejected.get("missing", 0)) == (count, missing)
    assert of(readings, "temperature")["value"].tolist() == raw[np.isfinite(raw)].tolist()
    assert (readings.table.loc[0, ["x", "y"]].tolist(), period(readings.table)[1]) == (place, first)


def test_ndbc_weather():
    readings, raw = read("46097h201908qc.txt"), np.loadtxt(FOLDER / "46097h201908qc.txt")
    assert period(readings.table) == (4464, "2019-08-01T00:00", "2019-08-31T23:50")
    np.testing.assert_allclose(of(readings, "temperature")["value"], raw[:, 14])
    np.testing.assert_allclose(of(readings, "air_pressure")["value"], 100 * raw[:, 12])
    wind = of(readings, "wind_v")["value"]
    np.testing.assert_allclose(wind, -raw[:, 6] * np.cos(np.radians(raw[:, 5])), atol=1e-9)
    assert (len(of(readings, "wave_height")), len(of(readings, "eta"))) == (31 * 24, 0)


def test_ndbc_profiler():
    lines = (FOLDER / "44029.adcp").read_text().splitlines()[:1:-1]
    bins = np.concatenate([np.array(line.split()[5:], float).reshape(-1, 3) for line in lines])
    readings, at_50 = read("44029.adcp", depth=(49, 51)), bins[bins[:, 0] == 50]
    east = at_50[:, 2] / 100 * np.sin(np.radians(at_50[:, 1]))
    np.testing.assert_allclose(of(readings, "u")["value"], east, atol=1e-9)
    assert readings.read == 2 * len(bins)
    assert period(read("44029.adcp").table) == (1092, "2022-04-21T00:04", "2022-06-05T12:04")


def test_argo():
    readings, raw = read("2902696_prof.nc"), classic("2902696_prof.nc")
    assert period(readings.table) == (51, "2016-09-22T14:37", "2017-05-31T13:49")
    assert readings.read == 2 * np.sum(raw["PRES_ADJUSTED"] != 99999)
    for name, key in [("temperature", "TEMP_ADJUSTED"), ("salinity", "PSAL_ADJUSTED")]:
        near = np.ma.masked_where((raw["PRES_ADJUSTED"] > 10.07) | (raw[f"{key}_QC"] != b"1"), raw[key])
        value = of(readings, name)["value"].to_numpy()
        assert np.all((value > near.min(axis=1) - 1e-5) & (value < near.max(axis=1) + 1e-5))
    assert set(readings.table["instrument"]) == {"2902696"}


def test_glider():
    readings = read("nrt_SEA067_M37.nc", depth=(0, 200), variables=["temperature", "salinity"])
    with h5py.File(FOLDER / "nrt_SEA067_M37.nc") as file:
        temperature, seconds = file["temperature"][:], file["time"][:]
    table = of(readings, "temperature")
    np.testing.assert_allclose(table["value"], temperature)
    np.testing.assert_allclose(table["time"].to_numpy().astype(float) / 1e9, seconds, rtol=0, atol=1e-3)
    assert (readings.read, readings.rejected["out_of_range"]) == (2 * 7722, 6)  # salinities taken in air


def test_drifters():
    readings = read("barents.nc")
    assert readings.read == 2 * (1027 + 2287)
    stranded, free = (table for _, table in readings.table.groupby("instrument"))
    assert period(stranded)[2] < "2022-10-20"
    # The velocities must add up to the distance between the first and the last fix.
    with h5py.File(FOLDER / "barents.nc") as file:
        north, duration = 111_620 * (file["lat"][1, -1] - file["lat"][1, 0]), np.ptp(file["time"][1])
    assert free.loc[free["variable"] == "v", "value"].mean() * duration == pytest.approx(north, rel=0.01)
