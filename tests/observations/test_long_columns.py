"""Depths and flags in a table with a row for each reading, and flags that are only called Q."""

import pytest

from mpido.cli.main import main
from mpido.errors import InputError

WHEN = "2024-06-01T00:00Z"


def long(columns, *rows):
    return f"time,lon,lat,variable,value,{columns}\n" + "".join(f"{WHEN},1,2,{row}\n" for row in rows)


def values(readings):
    return readings.table["value"].tolist()


@pytest.mark.parametrize(
    ("column", "near", "deep"),
    [("z (m)", -1, -80), ("Z (m)", 1, 80), ("pres (dbar)", 1, 80), ("sensor_depth (ft)", 20, 200)],
)
def test_a_depth_is_honoured_under_any_of_its_names(read, column, near, deep):
    readings = read(long(column, f"temperature,15,{near}", f"temperature,4,{deep}"))
    assert values(readings) == [15] and readings.rejected == {"outside_layer": 1} and not readings.unread


def test_z_is_a_height_for_winds_and_a_depth_for_the_rest(read):
    text = long("z (m)", "temperature,15,-5", "wind_u,8,10", "wind_u,6,2", "wind_u,9,40")
    assert values(read(text, error=1)) == [15, 8]


@pytest.mark.parametrize(
    ("column", "advice", "remedy"),
    [
        ("z", 'set units."z"', {"units": {"z": "m"}}),
        ("pres", 'units = { "pres" = "dbar" }', {"rename": {"pres": "depth"}, "units": {"pres": "dbar"}}),
        ("prDM", 'rename = { "prDM" = "depth" }', {"rename": {"prDM": "depth"}, "units": {"prDM": "dbar"}}),
        ("bin", "differ in bin", {"rename": {"bin": "depth"}}),
    ],
)
def test_a_depth_in_doubt_stops_the_reading(read, column, advice, remedy):
    text = long(column, "temperature,15,1", "temperature,4,80")
    with pytest.raises(InputError, match=advice):
        read(text)
    assert values(read(text, **remedy)) == [15]
    assert values(read(text, ignore=[column])) == [4, 15]
    assert read(text, quality={column: "none"}).table[column.lower()].tolist() == [80, 1]


def test_a_barometer_is_no_depth(read):
    assert values(read(long("pres", "temperature,15,1013"))) == [15]


def test_a_column_that_a_formula_names_is_left_to_it(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("time,variable,value,error,z\n1,seen,1,1,2\n1,seen,3,1,5\n")
    case = 'observations.files = "a.csv"\nparameters.k.uniform = [0, 1]\n'
    case += 'equations.T = { rate = "-k * T", initial = 1 }\nquantities.seen.formula = "%s"\n'
    for formula, status in (("T * z", 0), ("2 * T", 2)):
        (tmp_path / "case.toml").write_text(case % formula)
        assert main(["check", str(tmp_path / "case.toml"), "-n", "1"]) == status
    assert "differ in z" in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["Q", "Qtemp", "QTEMP", "tempq", "Q_temperature"])
@pytest.mark.parametrize("is_long", [False, True])
def test_a_flag_called_q_is_asked_about(read, flag, is_long):
    wide = f"time,lon,lat,temp (degC),{flag}\n{WHEN},1,2,15,1\n{WHEN},1,2,30,4\n"
    text = long(flag, "temperature,15,1", "temperature,30,4") if is_long else wide
    with pytest.raises(InputError, match=f'good_flags = {{ "{flag}" = .1. }}'):
        read(text)
    assert values(read(text, good_flags={flag: [1]})) == [15]
    assert values(read(text, ignore=[flag])) == [15, 30]


def test_a_flag_named_for_one_variable_spares_the_others(read):
    wide = f"time,lon,lat,temp (degC),sal,Qtemp\n{WHEN},1,2,30,35,4\n"
    assert values(read(wide, good_flags={"Qtemp": [1]})) == [35]
    rows = ("temperature,30,4,1", "salinity,35,4,1", "salinity,20,1,4", "temperature,15,1,4")
    assert values(read(long("temp_qc,salinity_qc", *rows))) == [35, 15]
    assert values(read(long("Qtemp,Qsal", *rows), good_flags=[1])) == [35, 15]


@pytest.mark.parametrize("discharge", ["Q", "Q (m3/s)"])
def test_a_discharge_is_no_flag(read, discharge):
    cell = 3 if "(" in discharge else 41.5
    assert values(read(f"time,lon,lat,temp (degC),{discharge}\n{WHEN},1,2,15,{cell}\n")) == [15]
