"""Programs as models: python benchmarks/solvers.py overhead | scaling | veros [SEED...]

overhead  The time that mpido adds to a solver that takes a second a call.
scaling   mpido's own time for ten times the members, and for ten times the cells.
veros     The twin of examples/veros on two ranks, by default with seeds 6 to 10. `veros` must be on PATH.
"""

import json
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import tomli_w
import xarray as xr
from runs import OUT, run

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "veros"
DAY, DEEP = 86400, 200.0  # metres, below which the error counts as at depth


def sea(name, columns, members, cycles, command):
    """Write the case of a sea with 20 levels and 36 profiles, and return its path."""
    (folder := OUT / f"{name}-case").mkdir(parents=True, exist_ok=True)
    depth, side = np.geomspace(5, 1000, 20), np.linspace(0, 5, round(columns**0.5))
    axes = {
        "depth": ("depth", depth, {"units": "m", "positive": "down"}),
        "lat": ("lat", 40 + side, {"units": "degrees_north"}),
        "lon": ("lon", side, {"units": "degrees_east"}),
    }
    values = 4 + (10 + np.sin(side) + side[:, None]) * np.exp(-depth[:, None, None] / 300)
    xr.Dataset({"temp": (tuple(axes), values, {"units": "degC"})}, axes).to_netcdf(folder / "restart.nc")
    spots = np.linspace(0.4, 4.6, 6)
    profiles = {"x": spots.tolist(), "y": (40 + spots).tolist(), "depth": [10, 30, 100, 300, 900]}
    case = {
        "time": {"start": "2024-01-01T00:00Z", "end": f"2024-01-{1 + cycles:02d}T00:00Z", "every": DAY},
        "solver": {"command": command, "state": "restart.nc", "variables": ["temp"]},
        "do": {"max_modes": members},
        "truth": {"sensors": [{"variables": ["temperature"], "error": 0.1, **profiles}]},
    }
    (folder / "case.toml").write_text(tomli_w.dumps(case))
    return folder / "case.toml"


def timed(name, case, ranks=1):
    """Return the wall and the CPU seconds of a whole command."""

    def clocks():
        return np.array([time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])])

    began = clocks()
    run(name, case, "--allow-commands", "--no-report", ranks=ranks)
    return clocks() - began


def overhead(members=24, cycles=5):
    command = ["sh", "-c", 'sleep 1; touch "$0"', "{state}"]
    for ranks in (1, 2):
        wall, cpu = timed("overhead", sea("overhead", 2500, members, cycles, command), ranks)
        calls = cycles * (members // ranks + 1)  # in a row, with the truth's
        added = f"{wall / calls - 1:+.1%} of wall time; {cpu / ranks:.1f} CPU s a rank"
        print(f"{ranks} rank(s), 50,000 cells: {wall:.1f} s for {calls} s of calls, {added}")


def scaling():
    """The solver does nothing, so that it hides none of mpido's time."""
    first = None
    for columns, members in ((2500, 24), (2500, 240), (25_000, 24)):
        _, seconds = timed("scaling", sea("scaling", columns, members, 3, ["touch", "{state}"]))
        first = first or seconds
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
        cost = f"{seconds:.1f} CPU s, {seconds / first:.1f} times; {peak:.1f} GB at most so far"
        print(f"{20 * columns:,} cells, {members} members: {cost}")


def veros(*seeds):
    shutil.copytree(EXAMPLE, folder := OUT / "veros-case", dirs_exist_ok=True)
    advance = [str(Path(shutil.which("veros")).with_name("python")), str(folder / "advance.py")]
    subprocess.run([*advance, folder / "restart.nc"], check=True, stdout=subprocess.DEVNULL)
    command = json.dumps([*advance, "{state}", "{parameters}", "{start}", "{end}"])
    for seed in seeds or range(6, 11):
        began, name = time.monotonic(), f"veros-{seed}"
        found = run(
            name, folder / "case.toml", "--allow-commands", changes={"seed": seed, "solver.command": command}
        )
        seconds, true = time.monotonic() - began, found["twin"]["model"]
        last = xr.load_dataset(OUT / name / "results.nc").isel(time=-1)
        low, high = np.quantile(last.parameter_samples.sel(model=true), [0.05, 0.95])
        own = found["models"][true]
        print(
            f"seed {seed}, {seconds:.0f} s: P({true}) = {own['probability'][-1]:.4f},",
            f"nominally {own['nominal_probability'][-1]:.4f}, adequate: {own['adequate']};",
            f"diffusivity {found['twin']['parameters']['diffusivity']:.0f}, 90 % in {low:.0f} to {high:.0f};",
            *errors_at_depth(last, free_run(advance, folder, true, found["times"][-1])),
            flush=True,
        )


def free_run(advance, folder, closure, end):
    """Return the state that the true closure reaches with no readings and the prior's median."""
    shutil.copyfile(folder / "restart.nc", state := folder / "free.nc")
    (choices := folder / "free.json").write_text(json.dumps({"closure": closure, "diffusivity": 1000}))
    subprocess.run([*advance, state, choices, "0", str(end)], check=True, stdout=subprocess.DEVNULL)
    return xr.load_dataset(state)


def errors_at_depth(last, free):
    for name, label in (("temperature", "temp"), ("salinity", "salt")):
        truth, is_deep = last[f"{name}_truth"].values, last.depth.values > DEEP
        ours, theirs = (
            np.sqrt(np.nanmean((values - truth)[is_deep] ** 2))
            for values in (last[f"{name}_mean"].values, free[label].values[::-1])
        )
        yield f"{name} {ours:.3f} / {theirs:.3f} = {ours / theirs:.2f}"


if __name__ == "__main__":
    {"overhead": overhead, "scaling": scaling, "veros": veros}[sys.argv[1]](*sys.argv[2:])
