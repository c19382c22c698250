import io
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import call

from mpido.errors import InputError
from mpido.observations.read import read_observations, write_table
from mpido.observations.readings import Readings
from mpido.observations.source import Source

HEADER = "time,x,y,variable,value,error\n"
ROWS = ["2,7,2,u,1.5,0.1\n", "1,8,2,v,0.5,0.2\n", "1,7,3,u,,0.1\n", "1,7,2,u,1.25,0.1\n"]


def test_rows_are_sorted_counted_and_traced(read):
    readings = read(HEADER + "".join(ROWS))
    assert readings.table.to_numpy().tolist() == [
        [1, 7, 2, "u", 1.25, 0.1, "", False],
        [1, 8, 2, "v", 0.5, 0.2, "", False],
        [2, 7, 2, "u", 1.5, 0.1, "", False],
    ]
    assert (readings.read, readings.rejected, readings.geographic) == (4, {"missing": 1}, False)
    fewer = readings.without(readings.table["x"] == 8, "on_land")
    assert (fewer.read, fewer.rejected) == (4, {"missing": 1, "on_land": 1})
    assert fewer.origin(0).endswith("file, line 5")
    assert fewer.origin(1).endswith("file, line 2")
    pd.testing.assert_frame_equal(read(HEADER + "".join(reversed(ROWS))).table, readings.table)


def test_a_reading_given_twice_counts_once(read):
    readings = read(HEADER + ROWS[0] * 2 + "2,7,2,u,1.6,0.1\n")
    assert (readings.table["value"].tolist(), readings.rejected) == ([1.5, 1.6], {"duplicate": 1})


def test_further_columns_and_no_positions(read):
    table = read("Time,Variable,Value,Bearing,Instrument,Note\n1,RHO,2,45,radar,fine\n", wanted=["rho"]).table
    assert list(table)[6:] == ["instrument", "lognormal", "bearing"]
    assert table.loc[0, ["variable", "instrument", "bearing"]].tolist() == ["rho", "radar", 45]
    assert table[["x", "y"]].isna().all(axis=None)


def test_the_source_comes_before_the_file_and_the_file_before_the_default(read):
    text = HEADER + "1,0,0,u,1,0.1\n2,0,0,u,1,\n3,0,0,v,1,0.1\n"
    assert read(text).table["error"].tolist() == [0.1, 0.5, 0.1]
    assert read(text, error={"V": 0.3}).table["error"].tolist() == [0.1, 0.5, 0.3]


def test_units_names_and_selection(read):
    text = "time (min),x (cm),y (cm),variable,value,error,units\n1,50,0,east,20,5,cm/s\n1,50,0,pH,8,1,\n"
    readings = read(text, wanted=["u"], rename={"east": "u"}, variables=["u"])
    assert readings.table.iloc[0, :6].tolist() == [60, 0.5, 0, "u", 0.2, 0.05]
    assert readings.rejected == {"not_selected": 1}


def test_dated_positions_are_geographic_unless_said_otherwise(read):
    text = HEADER + "2024-01-01 12:00,-122,36,u,1,0.1\n"
    assert read(text).geographic
    assert read(text).table["time"].to_numpy()[0] == np.datetime64("2024-01-01T12:00")
    assert not read(text, geographic=False).geographic
    assert not read(text.replace(",x,", ",x (m),")).geographic


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (HEADER + ROWS[0] + "1,7,2,rhoo,1,1\n", {"wanted": ["u", "rho"]}, "line 3.*'rhoo'.*mean 'rho'"),
        (HEADER + "1,7,2,u,1,0\n", {}, "line 2: error '0' must be positive"),
        (HEADER + "1,7,2,,1,1\n", {}, "line 2: variable '' is empty"),
        (HEADER + "1,7,2,u,,1\n", {}, "no reading can be used .1 missing"),
        (HEADER, {}, "no readings"),
        ("time,x,y,variable,error\n1,7,2,u,1\n", {}, "no column 'value'"),
        (HEADER + ROWS[0], {"error": {"uu": 1}}, "error names 'uu'"),
        (HEADER + ROWS[0], {"variables": ["v"]}, "variables names 'v'"),
    ],
)
def test_faults(read, text, settings, message):
    with pytest.raises(InputError, match=message):
        read(text, **settings)


def test_files_must_agree_on_the_kind_of_time(tmp_path):
    (tmp_path / "a").write_text(HEADER + ROWS[0])
    (tmp_path / "b").write_text(HEADER + "2024-01-01,7,2,u,1,1\n")
    with pytest.raises(InputError, match="one has dates"):
        read_observations([Source(path=tmp_path / name) for name in "ab"])


numbers = st.floats(allow_nan=False, allow_infinity=False)
positive = st.floats(1e-300, 1e300)
words = st.text("ab1=+-@'\",;# ", max_size=6).map(str.strip)
dates = st.integers(0, 4 * 10**18).map(lambda n: np.datetime64(n, "ns")) | st.integers(0, 10**5).map(
    lambda n: np.datetime64(n * 3600 * 10**9, "ns")
)


@given(st.sampled_from([numbers, dates]), st.data())
def test_a_written_table_reads_back_exactly(tmp_path_factory, times, data):
    row = st.tuples(
        times, numbers, numbers, words.filter(bool), positive, positive, words, st.booleans(), numbers
    )
    rows = data.draw(st.lists(row, min_size=1, max_size=4, unique=True))
    names = ["time", "x", "y", "variable", "value", "error", "instrument", "lognormal", "bearing"]
    written = Readings(pd.DataFrame(rows, columns=names)).in_order()
    path = tmp_path_factory.mktemp("table") / "observations.csv"
    write_table(written, path)
    assert read_observations([Source(path=path)]).equals(written)


def test_text_is_no_formula_in_a_spreadsheet(read):
    stream = io.StringIO()
    write_table(read(HEADER + "1,-7,2,=SUM(A1),-1,0.1\n", instrument="@cmd"), stream)
    assert stream.getvalue().splitlines()[1] == "1,-7,2,'=SUM(A1),-1,0.1,'@cmd"


def test_plain_tables_need_no_heavy_library(tmp_path):
    (tmp_path / "a").write_text(HEADER + ROWS[0])
    script = (
        "import sys; from mpido.observations.source import Source; assert 'pandas' not in sys.modules\n"
        "from mpido.observations.read import read_observations; read_observations([Source(path='a')])\n"
        "print({'xarray', 'pint', 'pyproj', 'mpi4py'} & set(sys.modules))"
    )
    assert call(sys.executable, "-c", script, cwd=tmp_path).stdout == "set()\n"
