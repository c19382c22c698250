"""The memory and time that tables of different shapes take to read.

    python benchmarks/table_memory.py [SHAPE...] [--ways observations read check]

Memory is the peak resident size above that of a process that has read a table of two rows in the same way.
`check` also schedules a run, which takes a model, and so at most 1,000 variables.
"""

import argparse
import gzip
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def wide(rows, variables, cells, places=False):
    """A column for each variable, whose cells are drawn from these."""
    header = ["time", *"xy" * places, *(f"a{n}" for n in range(variables))]
    drawn = np.random.default_rng(0).choice(np.array(cells, object), (min(rows, 997), variables))
    bodies = [",".join(row) for row in drawn]
    starts = (f"{n // 64},{n % 8},{n // 8 % 8}" if places else n for n in range(rows))
    return [",".join(header), *(f"{start},{bodies[n % len(bodies)]}" for n, start in enumerate(starts))]


def long(rows, body):
    header = "time,x,y,variable,value,error" if body.count(",") > 2 else "time,variable,value"
    lines = (body.format(t=n // 100, x=n % 5, y=n // 5 % 10, v=n // 50 % 2, d=n % 89) for n in range(rows))
    return [header, *lines]


def dated(rows):
    times = np.datetime_as_string(np.datetime64("2020-01-01T00:00:00") + 60 * np.arange(rows))
    return ["time,lon,lat,eta (m)", *(f"{when}Z,1,2,{n % 997 / 100}" for n, when in enumerate(times))]


def worded(rows):
    """Quoted names of instruments, and a remark that no two rows share."""
    lines = (f'{n // 50},{n % 50},1,"buoy, {n % 50}",{n % 997 / 100},seen {n}' for n in range(rows))
    return ["time,x,y,instrument,a0,remark", *lines]


DIGITS, THREE = list("0123456789"), [f"{n / 100:.2f}" for n in range(1000)]
SHAPES = {
    "long.csv": lambda: long(1_000_000, "{t},{x},{y},a{v},0.{d},0.1"),
    "long-shortest.csv": lambda: long(1_000_000, "{t},a{v},{d}"),
    "dated.csv": lambda: dated(500_000),
    "text.csv": lambda: worded(300_000),
    "three-digits.csv": lambda: wide(200_000, 10, THREE),
    "one-digit.csv": lambda: wide(300_000, 10, DIGITS),
    "one-digit.csv.gz": lambda: wide(300_000, 10, DIGITS),
    "gaps.csv": lambda: wide(300_000, 10, [*DIGITS, "", ""]),
    "placed.csv": lambda: wide(300_000, 10, DIGITS, places=True),
    "hundred.csv": lambda: wide(40_000, 100, DIGITS),
    "5000-columns.csv": lambda: wide(400, 5000, THREE),
    "5000-of-one-digit.csv": lambda: wide(1000, 5000, DIGITS),
}
WAYS = ("observations", "read", "check")


def write(path, lines):
    """Save a table, and return its unpacked size."""
    content = ("\n".join(lines) + "\n").encode()
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)
    return len(content)


def measure(way, path):
    """Return the bytes and CPU seconds that one way of reading takes, in a process of its own."""
    start = path.with_name("start.csv")
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        write(start, [",".join(next(file).strip().split(",")[:6]) for _ in range(3)])
    words = [sys.executable, __file__, "--inside", way, start, path]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    before, after = np.array(done.stdout.split(), float).reshape(2, 2)
    return after - before


def _inside(way, *paths):
    from mpido.cli.main import main
    from mpido.observations.read import read_observations
    from mpido.observations.source import Source

    report, sys.stdout = sys.stdout, Path(os.devnull).open("w")  # noqa: SIM115
    for path in paths:
        if way == "observations":
            assert main(["observations", path]) == 0
        elif way == "read":
            read_observations([Source(path=path, error=0.1)])
        else:
            assert main(["check", _case_for(Path(path)), "-n", "1"]) == 0
        peak = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
        print(1024 * int(peak[1]), time.process_time(), file=report)


def _case_for(path):
    """Write a case whose model has the table's variables."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        header = next(file)
    names = re.findall(r"a\d+|eta", header) or ["a0", "a1"]
    start = "time.start = 2020-01-01T00:00:00Z" if "lon" in header else ""
    equations = "".join(f'{name} = {{ rate = "-k", initial = 1 }}\n' for name in names)
    (case := path.with_suffix(".toml")).write_text(
        f'{start}\nobservations.files = [{{ path = "{path.name}", error = 0.1 }}]\n'
        f"parameters.k.uniform = [0, 1]\n[equations]\n{equations}"
    )
    return str(case)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS[:2])
    arguments = parser.parse_args()
    for shape in arguments.shapes:
        with tempfile.TemporaryDirectory() as folder:
            size = write(path := Path(folder, shape), SHAPES[shape]())
            print(f"{shape:22} {size / 1e6:5.1f} MB", end="")
            for way in arguments.ways:
                if way == "check" and shape.startswith("5000"):
                    continue  # no model without a grid has so many variables
                memory, seconds = measure(way, path)
                print(f" | {way} {memory / 1e6:4.0f} MB {memory / size:4.1f} x {seconds:4.1f} s", end="")
            print(flush=True)


if __name__ == "__main__":
    _inside(*sys.argv[2:]) if sys.argv[1:2] == ["--inside"] else main()
