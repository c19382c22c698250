"""What only large tables go through, here with blocks of a few rows: nothing may depend on their size."""

import operator
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import mpido
from mpido.assimilation.schedule import plan_schedule
from mpido.case.case import Case
from mpido.io.tables import body, cells
from mpido.observations import coded_numbers, compact
from mpido.observations.coded_numbers import CodedNumbers, without_codes
from mpido.observations.read import read_observations
from mpido.observations.source import Source


def as_if_large(patch):
    for module, name, size in [(body, "BLOCK", 40), (cells, "CHUNK", 7), (compact, "CHUNK", 16)]:
        patch.setattr(module, name, size)
    patch.setattr(coded_numbers, "MANY_ROWS", 0)


def write_file(random, path):
    """Write a long or a wide table with gaps and repeats, and return its readings, with their lines."""
    is_long, separator = random.random() < 0.5, random.choice(list(",;\t"))
    header = ["time", "x", "y", "instrument", *(["variable", "value"] if is_long else "abc")]
    lines, readings = [separator.join(header)], []
    for _ in range(random.integers(20, 80)):
        if random.random() < 0.1:
            lines.append(random.choice(["", "# a remark", lines[0]]))
        where = [float(random.integers(top)) / 4 for top in (6, 2, 2)]
        instrument = random.choice(["buoy", "pier; east, 2", "two\nlines"])
        names = [random.choice(list("abc"))] if is_long else "abc"
        values = random.choice([np.nan, -0.1, 0.0, 1.0, 12.5], len(names))
        spelt = [f"{number:g}".replace(".", "," if separator == ";" else ".") for number in (*where, *values)]
        quoted = instrument if instrument == "buoy" else f'"{instrument}"'
        line = 1 + sum(1 + text.count("\n") for text in lines)
        lines.append(separator.join([*spelt[:3], quoted, *(names if is_long else ()), *spelt[3:]]))
        readings += [((*where, *pair, instrument), line) for pair in zip(names, values, strict=True)]
    path.write_text("\n".join(lines))
    return [(reading, f"{path}, line {line}") for reading, line in readings]


@given(st.integers(0, 2**32))
def test_every_reading_comes_back_once_in_order_with_its_line(tmp_path_factory, seed):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("large")
    paths = [folder / f"{n}.csv" for n in range(random.integers(1, 4))]
    written = [pair for path in paths for pair in write_file(random, path)]
    present = [pair for pair in written if not np.isnan(pair[0][4])]
    first = dict(reversed(present))
    with pytest.MonkeyPatch.context() as patch:
        as_if_large(patch)
        readings = read_observations([Source(path=path, error=0.1) for path in paths])
    found = list(
        readings.table[["time", "x", "y", "variable", "value", "instrument"]].itertuples(False, None)
    )
    assert found == sorted(first)
    assert [readings.origin(row) for row in range(len(found))] == [first[reading] for reading in found]
    assert readings.rejected == +Counter(
        missing=len(written) - len(present), duplicate=len(present) - len(first)
    )


@pytest.mark.parametrize(
    "use",
    [
        lambda t: t.assign(c=t["a"] / 3 - np.sqrt(t["b"]) + t["a"] * t["b"], d=1 - t["a"], e=t["a"] // 0.2),
        lambda t: t.assign(c=t["a"] <= 0.1, d=operator.ne(t["a"], t["b"]), e=t["a"].isin([0.1])),
        lambda t: t.assign(c=t["a"].fillna(7.0), d=t["b"].where(t["a"].notna()), e=t["a"].shift()),
        lambda t: t.assign(c=t["a"].min(), d=t["a"].std(), e=t["b"].median(), f=t["b"].iloc[-1]),
        lambda t: t.assign(c=t.groupby(["a", "b"], dropna=False, sort=False).ngroup()),
        lambda t: t.sort_values(["a", "b"]).drop_duplicates(),
        lambda t: pd.concat([t[t["b"] > 1], t[:2], without_codes(t)]),
        lambda t: t.select_dtypes(float),
    ],
)
def test_coded_floats_give_what_plain_ones_do(use):
    numbers, codes = np.array([0.1, np.nan, 1e300, 0.1, 2.0]), np.array([2, 0, 1, 3, 4, 4, 1], np.uint8)
    table = pd.DataFrame({"a": CodedNumbers(numbers, codes), "b": CodedNumbers(np.arange(5.0) % 3, codes)})
    plain = pd.DataFrame({"a": numbers[codes], "b": codes % 3.0})
    with np.errstate(over="ignore"):
        pd.testing.assert_frame_equal(without_codes(use(table)), use(plain), check_exact=True)
    pd.testing.assert_frame_equal(without_codes(table), plain)


def test_a_run_is_the_same_with_coded_readings(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    rows = [f"{n // 16},{n % 4},{n // 4 % 4},{random.integers(3)},{random.integers(3)}" for n in range(96)]
    found = []
    for name in ("plain", "coded"):
        (tmp_path / f"{name}.csv").write_text("\n".join(["time,x,y,a,b", *rows]))
        (case := tmp_path / f"{name}.toml").write_text(
            f'time.start = 1\nobservations = {{ files = ["{name}.csv"], withhold = "x > 2" }}\n'
            "parameters.k.uniform = [0, 0.1]\n[equations]\n"
            'a = { rate = "-k", initial = 1 }\nb = { rate = "k", initial = 1 }\n'
        )
        table = plan_schedule(Case.load(case)).readings.table
        kept = [isinstance(table[column].array, CodedNumbers) for column in ("x", "value", "error_formula")]
        assert kept == [name == "coded"] * 3
        mpido.run(case, out=tmp_path / name, report=False, quiet=True)
        results = xr.load_dataset(tmp_path / name / "results.nc")
        found.append(results[["log_evidence", "innovation", "reading_x", "reading_withheld"]])
        as_if_large(monkeypatch)
    xr.testing.assert_equal(*found)
