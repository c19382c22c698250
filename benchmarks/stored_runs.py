"""Ranking runs that were already made.

python benchmarks/stored_runs.py real     two ROMS runs and two spoilt copies, against profiles from one
python benchmarks/stored_runs.py growth   ten times the members, the cells and the readings
python benchmarks/stored_runs.py large    10 GB of runs, which it writes and then removes
"""

import os
import subprocess
import sys
import tempfile
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w
import xarray as xr
from runs import OUT, SHARED, command, summary

NORDIC, ARCTIC = (SHARED / "data/ocean3d" / n for n in ("Nordic_subset.nc", "Arctic20_1to5Feb_2016.nc"))
DESIGNS = [  # profiles a day, and their depths
    (8, (5, 10, 20, 30, 50, 75, 100, 150, 200)),
    (15, range(5, 200, 15)),
    (12, (3, 10, 25, 50)),
    (40, (5, 20, 50, 100)),
]
COLUMNS = ["time", "lon", "lat", "depth", "temperature (degC)"]
START = pd.Timestamp("2020-01-01", tz="UTC")


def rank(folder, candidates, *words):
    """Return the summary, the CPU seconds and the peak megabytes of a run on one rank."""
    observations = {"files": ["profiles.csv"], "errors": {"temperature": 0.1}}
    stored = {name: {"stored": files} for name, files in candidates.items()}
    (case := folder / "case.toml").write_text(
        tomli_w.dumps({"observations": observations, "candidates": stored})
    )
    process = subprocess.Popen(command("stored", case, *words, ranks=1), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return summary("stored"), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def nordic_profiles(casts, wanted, rng):
    data, rows = xr.load_dataset(NORDIC), []
    for day in (data.isel(ocean_time=k) for k in range(3)):
        for j, i in rng.choice(np.argwhere(data.mask_rho.values > 0.5), casts, replace=False):
            cast = day.isel(eta_rho=j, xi_rho=i)
            share = (cast.hc * cast.s_rho + cast.h * cast.Cs_r) / (cast.hc + cast.h)
            depths = -((cast.zeta + cast.h) * share).values[::-1]
            at = f"{cast.ocean_time.values}Z", float(cast.lon_rho), float(cast.lat_rho)
            rows += [
                (*at, z, np.interp(z, depths, cast.temp[::-1]) + rng.normal(0, 0.1))
                for z in wanted
                if z < depths[-1]
            ]
    return pd.DataFrame(rows, columns=COLUMNS)


def real(folder):
    values = xr.load_dataset(ARCTIC).temperature.drop_encoding()
    further = values.shift(Y=-5).values
    values.copy(data=np.where(np.isnan(further + values), values, further)).to_netcdf(folder / "shifted.nc")
    values.copy(data=values + 1).to_netcdf(folder / "warmer.nc")
    candidates = {
        "nordic": str(NORDIC),
        "arctic": str(ARCTIC),
        "shifted": "shifted.nc",
        "warmer": "warmer.nc",
    }
    for seed, design in enumerate(DESIGNS, 100):
        nordic_profiles(*design, np.random.default_rng(seed)).to_csv(folder / "profiles.csv", index=False)
        found = rank(folder, candidates, "--no-report", "--set", "maps=1")[0]
        print(f"{3 * design[0]} profiles, {found['observations']['used']} readings")
        for name, own in found["models"].items():
            evidence, noise = own["log_evidence"][-1], own["log_evidence_noise"][-1]
            bias, misfit = (own["learned"][f"{key}.temperature"]["mean"][-1] for key in ("bias", "misfit"))
            print(
                f"  {name:8} evidence {evidence:7.1f} +- {noise:.1f}, bias {bias:+.2f}, misfit {misfit:.2f}"
            )


def field(lon, lat, depth, day, error):
    smooth = 12 - 0.8 * (lat - 60) + 0.05 * day + error * np.sin(4 * lon + 0.3 * day) * np.cos(5 * lat)
    return smooth.astype("f4") * np.exp(-depth / 400).astype("f4")


def write_run(path, side, levels, days, error, engine="h5netcdf"):
    axes = {
        "time": (np.array(days, float), {"units": "days since 2020-01-01"}),
        "depth": (np.linspace(0, 500, levels), {"units": "m", "positive": "down"}),
        "lat": (np.linspace(58, 62, side), {"units": "degrees_north"}),
        "lon": (np.linspace(0, 8, side), {"units": "degrees_east"}),
    }
    values = field(*np.ix_(*(values for values, _ in axes.values()))[::-1], error)
    data = xr.Dataset(
        {"temp": (tuple(axes), values, {"units": "degC"})}, {k: (k, *own) for k, own in axes.items()}
    )
    data.to_netcdf(path, engine=engine)


def write_profiles(folder, days, casts):
    rng = np.random.default_rng(0)
    day, depth = np.repeat(days, casts * 10), np.tile(np.linspace(5, 450, 10), len(days) * casts)
    lon, lat = (rng.uniform(*ends, len(days) * casts).repeat(10) for ends in ((0, 8), (58, 62)))
    values = field(lon, lat, depth, day, 0) + rng.normal(0, 0.1, len(day))
    columns = START + pd.to_timedelta(day, "D"), lon, lat, depth, values
    pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))).to_csv(folder / "profiles.csv", index=False)


def growth(folder):
    """The seconds are those of the cycles and the results, without starting Python or reading the case."""

    def seconds(members=4, side=100, casts=50):
        files = [f"member{k}.nc" for k in range(members)]
        for name, error in zip(files, np.linspace(0.5, 1.5, members), strict=True):
            write_run(folder / name, side, 20, range(5), error)
        write_profiles(folder, np.arange(4) + 0.5, casts)
        return rank(folder, {"runs": files}, "--no-report")[1] - idle

    write_run(folder / "tiny.nc", 3, 3, range(2), 0)
    write_profiles(folder, [0.5], 1)
    idle = rank(folder, {"tiny": "tiny.nc"}, "--no-report")[1]
    print(f"4 members, 200,000 cells, 2,000 readings: {(base := seconds()):.1f} s, and {idle:.1f} to start")
    for name, change in {
        "members": {"members": 40},
        "cells": {"side": 316},
        "readings": {"casts": 500},
    }.items():
        print(f"ten times the {name}: {seconds(**change) / base:.1f} times as long")


def large(folder):
    """One run is NetCDF-4 and the other NetCDF-3. Each has 125 days of 10 million cells."""
    runs = {"near": (0.2, "h5netcdf"), "far": (0.6, "scipy")}
    jobs = [
        (folder / f"{name}{k}.nc", 500, 40, range(k, k + 5), *own)
        for name, own in runs.items()
        for k in range(0, 125, 5)
    ]
    with get_context("spawn").Pool(1) as pool:  # a child would inherit this process's peak of memory
        pool.starmap(write_run, jobs)
    write_profiles(folder, np.arange(124) + 0.5, 20)
    found, seconds, peak = rank(folder, {name: f"{name}*.nc" for name in runs})
    size, evidences = (
        sum(job[0].stat().st_size for job in jobs),
        {n: m["log_evidence"][-1] for n, m in found["models"].items()},
    )
    print(
        f"{size / 1e9:.1f} GB, {found['observations']['used']:,} readings: {seconds:.0f} CPU s, {peak:.0f} MB"
    )
    print(evidences)


if __name__ == "__main__":
    OUT.mkdir(exist_ok=True)
    for name in sys.argv[1:] or ["real", "growth"]:
        with tempfile.TemporaryDirectory(dir=OUT) as folder:
            {"real": real, "growth": growth, "large": large}[name](Path(folder))
