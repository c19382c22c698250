"""Small cases whose model is the Lorenz-96 program."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import tomli_w
from external.lorenz96_program import SIZE, advance
from scipy.io import netcdf_file

from mpido.case.case import with_changes

PROGRAM = [sys.executable, "-S", "-I", str(Path(__file__).with_name("lorenz96_program.py"))]
ARGUMENTS = ["{state}", "{parameters}", "{start}", "{end}", "{member}"]
FIRST = np.array(advance(list(8 + np.sin(np.arange(SIZE) ** 2.0)), 8.0, 5.0))
MEMBERS = 6
VEROS = Path(__file__).resolve().parents[2] / "examples" / "veros"


def veros_python():
    """Return the Python that has Veros, which may be in an environment of its own."""
    return (found := shutil.which("veros")) and Path(found).with_name("python")


def write_state(path, values=FIRST):
    with netcdf_file(path, "w") as file:
        file.createDimension("k", SIZE)
        file.createVariable("X", "d", ("k",))[:] = values
        file.createVariable("memory", "d", ("k",))[:] = -1.0
    assert np.array_equal(np.frombuffer(path.read_bytes()[-16 * SIZE :], ">f8")[:SIZE], values)


def tables(folder, changes=(), **constants):
    """Return a twin of three cycles, with one candidate that learns F, whose solver gets these constants."""
    write_state(folder / "restart.nc")
    solver = {"command": PROGRAM + ARGUMENTS, "state": str(folder / "restart.nc"), "variables": ["X"]}
    case = {
        "seed": 3,
        "time": {"end": 0.3, "every": 0.1},
        "time_scale": 0.2,
        "parameters": {"F": {"normal": [8.0, 0.5]}},
        "prior": {"spin_up": 0.2, "window": 0},
        "do": {"max_modes": MEMBERS},
        "solver": solver,
        "candidates": {"mine": {"solver": {"constants": constants}}},
        "truth": {
            "sensors": [{"variables": ["X"], "x": list(range(0, SIZE, 2)), "error": 0.5}],
            "changes": {"solver": {"constants": {"victims": [], "diary": "/dev/null"}}},
        },
    }
    return with_changes(case, dict(changes).items())


def write_case(folder, changes=(), **constants):
    (path := folder / "case.toml").write_text(tomli_w.dumps(tables(folder, changes, **constants)))
    return path


def summary_of(out, name="mine"):
    return json.loads((out / "summary.json").read_text())["models"][name]


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
