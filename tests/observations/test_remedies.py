"""What a message about a whole file advises gives the right readings."""

import numpy as np
import pytest
from observations.test_quality import CELSIUS, dataset
from support import mpido

from mpido.errors import InputError
from mpido.io.tables import text as table_text
from mpido.observations.read import read_observations
from mpido.observations.source import Source

GAUGE = "time,eta (cm)\n2024-03-01T00:00Z,50\n"
PLAIN = "time,level\n1,0.5\n"
DEEP = "time,lon,lat,depth (m),temp (degC)\n2024-03-01T00:00Z,3,56,30,0.5\n"
TRACK = "time,lon,lat,battery\n2024-03-01T00:00Z,0,0,12\n2024-03-01T01:00Z,0.01616967,0,12\n"  # 1,800 m


@pytest.mark.parametrize(
    ("text", "wanted", "settings", "advice", "remedy", "found"),
    [
        (GAUGE, "eta", {"error": 1}, "set position", {"position": (3, 56)}, {"x": 3, "y": 56}),
        (PLAIN, "a", {"error": 1}, "name one with rename", {"rename": {"level": "a"}}, {"variable": "a"}),
        (PLAIN, "a", {"error": 1, "rename": {"levl": "a"}}, "mean 'level'", {"rename": {"level": "a"}}, {}),
        (DEEP, "temperature", {"error": 1}, "set depth", {"depth": (20, 40)}, {}),
        (TRACK, "u", {"error": 1}, "set drifter = true", {"drifter": True}, {}),
    ],
    ids=["position", "rename", "spelling", "depth", "drifter"],
)
def test_a_setting_that_a_message_advises(tmp_path, text, wanted, settings, advice, remedy, found):
    (path := tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=advice):
        read_observations([Source(path=path, **settings)], wanted=[wanted])
    table = read_observations([Source(path=path, **settings | remedy)], wanted=[wanted]).table
    assert table["value"].item() == pytest.approx(0.5, abs=1e-5)
    assert {name: table[name].item() for name in found} == found


WARM = dataset({"temp": ([7.0], CELSIUS)})
SEA = CELSIUS | {"standard_name": "sea_water_temperature"}
RIVALS = dataset({"t1": ([7.0], SEA), "t2": ([8.0], SEA)})
BINS = WARM.assign(temp=(("time", "bin"), [[7.0, 3.0]], CELSIUS), k=("bin", [2.0, 90.0], {"units": "m"}))
ROW = "time,lon,lat,{}\n2024-01-01T00:00Z,10,50,{}\n"


@pytest.mark.parametrize(
    ("content", "advice", "remedy"),
    [
        (dataset({"temp": [280.15]}), 'set units."temp"', {"units": {"temp": "K"}}),
        (RIVALS, "choose with rename", {"rename": {"t1": "temperature"}}),
        (BINS, "varies along bin.*rename", {"rename": {"k": "depth"}}),
        (WARM.assign(time=[0.0]), "set units.time", {"units": {"time": "days since 2024-01-01"}}),
        (WARM.rename(time="n").assign(n=[0], day=("n", ["2024-01-01T00:00Z"])), "has no time.*rename",
         {"rename": {"day": "time"}}),
        (WARM.drop_vars(["lon", "lat"]), "set position", {"position": (10, 50)}),
        (ROW.format("depth,temp (degC)", "30,7"), 'set units."depth"', {"units": {"depth": "ft"}}),
        (ROW.format("speed,direction (deg)", "700,90"), 'set units."speed"', {"units": {"speed": "cm/s"}}),
    ],
    ids=["units", "rivals", "bins", "plain times", "no time", "position", "depth's units", "speed's units"],
)  # fmt: skip
def test_a_setting_that_completes_a_file(read, content, advice, remedy):
    with pytest.raises(InputError, match=advice):
        read(content, wanted=["temperature", "u"])
    table = read(content, wanted=["temperature", "u"], **remedy).table
    assert table[["time", "x", "y", "value"]].values.tolist() == [[np.datetime64("2024-01-01"), 10, 50, 7]]


def test_a_file_that_is_too_large_is_read_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(table_text, "MAX_BYTES", len(PLAIN))
    (tmp_path / "whole.csv").write_text(PLAIN + "2,0.7\n")
    with pytest.raises(InputError, match=r"split it, and name the parts with \*"):
        read_observations([Source(path=tmp_path / "whole.csv", error=1)])
    (tmp_path / "part1.csv").write_text(PLAIN)
    (tmp_path / "part2.csv").write_text("time,level\n2,0.7\n")
    readings = read_observations([Source(path=tmp_path / "part*.csv", error=1)])
    assert readings.table["value"].tolist() == [0.5, 0.7]


def test_the_table_is_printed_in_any_locale(tmp_path):
    (path := tmp_path / "a.csv").write_text("time,a,station\n1,2,Tromsø\n", "cp1252")
    assert "Tromsø" in mpido("observations", path, env={"PYTHONIOENCODING": "ascii"}).stdout
