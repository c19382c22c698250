"""A table takes at most ten times its unpacked size in memory."""

import runpy
from pathlib import Path

import pytest
from support import ROOT

pytestmark = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs Linux's account")


@pytest.mark.parametrize(
    ("shape", "way"),
    [
        ("long-shortest.csv", "read"),
        ("one-digit.csv.gz", "observations"),
        ("placed.csv", "check"),
        pytest.param("5000-of-one-digit.csv", "read", marks=pytest.mark.slow),
    ],
)
def test_reading_takes_at_most_ten_times_the_size(tmp_path, shape, way):
    benchmark = runpy.run_path(ROOT / "benchmarks" / "table_memory.py")
    size = benchmark["write"](tmp_path / shape, benchmark["SHAPES"][shape]())
    memory, _ = benchmark["measure"](way, tmp_path / shape)
    assert size < memory < 10 * size
