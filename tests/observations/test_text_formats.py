import numpy as np
import pytest

from mpido.errors import InputError


def values(readings, name):
    return readings.table.loc[readings.table["variable"] == name, "value"].tolist()


def times(readings):
    return np.unique(readings.table["time"].to_numpy().astype("M8[m]")).astype(str).tolist()


ERDDAP = """station,time,latitude,longitude,depth,sea_water_temperature,sea_water_temperature_qc_agg,oxygen
,UTC,degrees_north,degrees_east,m,degree_F,,umol/l
A,2024-01-01T00:00:00,36,238,1,50,1,200
A,2024-01-01T00:00:00,36,238,50,41,1,100
A,2024-01-01T01:00:00,36,238,1,77,4,200
A,2024-01-01T02:00:00,36,238,1,-999,1,200
A,2024-01-01T03:00:00,36,238,1,NaN,9,200
"""


def test_an_erddap_table(read):
    readings = read(ERDDAP)
    assert readings.table.iloc[0, 1:].tolist() == [-122, 36, "temperature", 10, 0.5, "A", False]
    assert readings.rejected == {"missing": 1, "flagged": 1, "out_of_range": 1, "outside_layer": 1}
    assert readings.geographic
    assert values(read(ERDDAP, depth=(0, 60)), "temperature") == [pytest.approx((25.5 * 10 + 34.5 * 5) / 60)]
    assert values(read(ERDDAP, good_flags=[1, 4]), "temperature") == [10, 25]
    assert values(read(ERDDAP, good_flags=[1, 4], limits={"temperature": (20, 30)}), "temperature") == [25]


def test_the_model_chooses_and_names_the_variables(read):
    assert values(read(ERDDAP, wanted=["Oxygen"]), "Oxygen") == [0.2] * 4  # mol/m^3
    assert values(read(ERDDAP, wanted=["T"], rename={"temperature": "T"}), "T") == [10]
    with pytest.raises(InputError, match=r"none of its variables.*is u"):
        read(ERDDAP, wanted=["u"])


GAUGE = "Date Time, Water Level, Sigma, Quality\n2024-07-01 12:00,10,0.003,v\n"


def test_what_a_tide_gauge_does_not_say_is_asked_for(read):
    settings = {}
    for key, answer in [("time_zone", "America/New_York"), ("units", {"eta": "ft"}), ("position", (286, 41))]:
        with pytest.raises(InputError, match=f"set {key}"):
            read(GAUGE, **settings)
        settings[key] = answer
    readings = read(GAUGE, **settings)
    assert (values(readings, "eta"), times(readings)) == ([3.048], ["2024-07-01T16:00"])
    assert readings.table.loc[0, ["x", "y"]].tolist() == [-74, 41]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ('"Date","Time (GMT)","Predicted (m)","Verified (m)"\n"2024/03/01","06:00","9","1.25"\n', {}),
        ("year;month;day;hour;SEA LEVEL (CM)\n2024;3;1;7;125,0\n", {"time_zone": "+01:00"}),
        ("time,ssh\ndays since 2024-02-29,m\n1.25,1.25\n", {}),
        ("date,eta (m)\n45352.25,1.25\n", {"units": {"time": "days since 1899-12-30"}}),
        (
            "2024,3,1,6,1250\n2024,3,1,7,-32767\n",
            {
                "rename": {"1": "year", "2": "month", "3": "day", "4": "hour", "5": "eta"},
                "units": {"eta": "mm"},
                "time_zone": "UTC",
                "missing": [-32767],
            },
        ),
    ],
)
def test_tide_gauges_of_other_makers(read, text, settings):
    readings = read(text, position=(0, 0), **settings)
    assert (values(readings, "eta"), times(readings)) == ([1.25], ["2024-03-01T06:00"])


def test_a_laboratory_table_needs_no_units(read):
    table = read("t x y u u_error rho\n1 7 2 300 0.1 4\n", wanted=["u", "rho"]).table
    assert table[["variable", "value", "error"]].to_numpy().tolist() == [["rho", 4, 0.5], ["u", 300, 0.1]]


def test_currents_go_towards_their_direction_and_winds_come_from_it(read):
    text = "time,speed (knots),direction,wspd (m/s),wdir\n2024-01-01T00:00Z,1,90,5,90\n"
    readings = read(text, wanted=["u", "v", "wind_u"], position=(0, 0))
    assert readings.table["value"].tolist() == pytest.approx([1852 / 3600, 0, -5])


def test_lognormal_errors(read):
    text = "time,chl (ug/L),chl_error\n2024-01-01T00:00Z,2,0.5\n2024-01-02T00:00Z,0,0.5\n"
    readings = read(text, lognormal=["chlorophyll"], position=(0, 0))
    assert readings.table.loc[0, ["value", "error", "lognormal"]].tolist() == [2, 0.25, True]
    assert readings.rejected == {"not_positive": 1}


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("time,temp (degC),w", "most values of temp are impossible"),
        ("time,temp (m/s),w", "cannot be converted to degC"),
        ("time,temp (9**9**9**9),w", "not understood"),
        ("time,temp (K),temp_qc", "good_flags"),
        ("time,temp (K),lat", "both longitude and latitude"),
    ],
)
def test_doubtful_tables_are_refused(read, header, message):
    with pytest.raises(InputError, match=message):
        read(header + "\n" + "".join(f"2024-01-0{n}T00:00Z,28{n},{n % 2}\n" for n in (1, 2, 3)))


def test_ndbc_before_2007_has_no_units_and_nines_depend_on_the_column(read):
    text = "YY MM DD hh WD WSPD BAR WTMP\n98 01 02 03 99 2.0 999.0 999.0\n98 01 02 04 999 2.0 9999.0 9.9\n"
    readings = read(text, wanted=["wind_u", "air_pressure", "temperature"], position=(0, 0))
    assert values(readings, "wind_u") == [pytest.approx(-2 * np.sin(np.radians(99)))]
    assert (values(readings, "air_pressure"), values(readings, "temperature")) == ([99900], [9.9])
    assert (times(readings), readings.rejected) == (["1998-01-02T03:00", "1998-01-02T04:00"], {"missing": 3})
    with pytest.raises(InputError, match="set position"):
        read(text, wanted=["temperature"])


def test_ndbc_ocean_and_drifting_buoys(read):
    ocean = (
        "#YY MM DD hh mm DEPTH OTMP SAL O2%\n#yr mo dy hr mn m degC psu %\n2024 01 02 03 30 1.0 8.5 MM MM\n"
    )
    readings = read(ocean, position=(0, 0))
    assert (values(readings, "temperature"), readings.rejected) == ([8.5], {"missing": 1})
    drift = "#YY MM DD hhmm LAT LON WTMP\n#yr mo dy hrmn deg deg degC\n2024 01 02 0330 10.5 -20 25\n"
    assert read(drift).table.loc[0, ["x", "y", "value"]].tolist() == [-20, 10.5, 25]
    assert times(read(drift)) == times(readings) == ["2024-01-02T03:30"]


def test_a_profilers_column_is_not_one_depth(read):
    text = (
        "#YY MM DD hh mm DEP01 DIR01 SPD01 DEP02 DIR02 SPD02 DEP03 DIR03 SPD03\n"
        "2024 01 02 04 00 10 90 20 14 90 30\n2024 01 02 03 00 2 0 5 10 90 10 14 90 99\n"
    )
    assert values(read(text, position=(0, 0), depth=(9, 11)), "u") == [0.1, 0.2]
    with pytest.raises(InputError, match="line 2: the last bin"):
        read(text.replace(" 30\n", "\n"), position=(0, 0))


CODAR = """%CTF: 1.00
%FileType: LLUV
%Site: BEACH ""
%TimeStamp: 2024 07 01  05 00 00
%TimeZone: "PDT" -7.000 1
%TableType: LLUV TOT4
%TableColumnTypes: LOND LATD VELU VELV VFLG UQAL VQAL VELO HEAD
%TableRows: 3
%TableStart:
%% Longitude Latitude
  -122.0 36.0 -30.0 0.0   0   2.0   3.0 30.0 270.0
  -122.1 36.0 -30.0 0.0   0 999.0 999.0 30.0 270.0
  -122.2 36.0 -30.0 0.0 128   2.0   3.0 30.0 270.0
%TableEnd:
"""


def test_codar_totals(read):
    readings = read(CODAR, defaults={})
    assert readings.table[["value", "error"]].to_numpy().tolist() == [[-0.3, 0.02], [0, 0.03]]
    assert (times(readings), readings.rejected) == (["2024-07-01T12:00"], {"flagged": 2, "no_error": 2})
    assert readings.origin(0).endswith("line 11")
    assert len(read(CODAR)) == 4
    for damaged, message in [(CODAR[:-30], "whole"), (CODAR.replace("Rows: 3", "Rows: 4"), "has 3 rows")]:
        with pytest.raises(InputError, match=message):
            read(damaged)


def test_codar_radials_are_not_taken_for_vectors(read):
    row = read(CODAR.replace("TOT4", "RDL9"), wanted=["u", "radial"]).table.iloc[0]
    assert row[["variable", "value", "bearing", "instrument"]].tolist() == ["radial", -0.3, 90, "BEACH"]
