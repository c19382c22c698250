"""The water column's figures: python benchmarks/column.py papa|flex|bats|twins [OPTIONS OF mpido run]

`--set forecast.leads='["10 d"]' --set forecast.training=1` scores forecasts from every day at Papa and FLEX.
"""

import resource
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import runs
import xarray as xr

EXAMPLES = Path(__file__).resolve().parents[1] / "examples" / "column"
SITES = {
    "papa": ("papa", ["t_prof.dat.gz", "s_prof.dat.gz"]),
    "flex": (EXAMPLES / "flex.toml", ["tprof.dat.gz"]),
    "bats": ("bats", ["bats_NO3.csv.gz", "bats_pigments.csv.gz"]),
}
TWINS = {"mixing": ["richardson", "kpp", "tke"], "grazing": ["ivlev", "holling_2", "holling_3"]}


def site(name, options):
    (case, files), folder = SITES[name], runs.SHARED / "data" / "column" / name
    words = [f"--observations={folder / file}" for file in files]
    runs.run(name, case, *words, *options, changes={"column.folder": folder}, ranks=1)
    print(f"{sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]):.0f} s of CPU time")
    with xr.open_dataset(runs.OUT / name / "results.nc") as results:
        print(results["log_evidence"].isel(time=-1).to_series().round(1))
        (against_climatology if name == "bats" else forecasts)(results)


def forecasts(results):
    if "forecast_rmse" in results:
        names = [name for name in results if name.startswith("forecast_")]
        print(results[names].to_dataframe().round(3).to_string())
    bias = results["parameter_mean"].sel(parameter="bias").values
    total = bias + results["flux_error_mean"].values.ravel()
    print(f"bias {bias[-1]:.1f} W/m2; with the flux error, {total.mean():.1f} W/m2 over the record")


def against_climatology(results):
    """Score each cruise's first day. The climatology is the other years' mean, by month and by 20 m."""
    names = ["time", "variable", "value", "depth", "cycle"]
    table = pd.DataFrame({name: results[f"reading_{name}"].values for name in names})
    before = np.c_[results["prior_probability"], results["probability"]][:, table["cycle"]]
    table["forecast"] = (before * results["innovation"].values).sum(axis=0)
    table["inside"] = np.abs((before * results["pit"].values).sum(axis=0) - 0.5) < 0.45
    is_log = table["variable"] == "chlorophyll"
    table.loc[is_log, "value"] = np.log10(table.loc[is_log, "value"])
    table.loc[is_log, "forecast"] /= np.log(10)
    keys = [table["variable"], table["time"].dt.month, (table["depth"] + 9.5) // 20]
    every, own = (table["value"].groupby(keys + year) for year in ([], [table["time"].dt.year]))
    total, count = (every.transform(how) - own.transform(how) for how in ("sum", "count"))
    table["climatology"] = table["value"] - total / count.where(count > 0)
    gaps = np.diff(results["time"].values, prepend=results["time"].values[:1]) / np.timedelta64(1, "D")
    table = table[gaps[table["cycle"]] >= 10].dropna()
    for label, rows in {"0-10 m": table[table["depth"] <= 10.5], "all depths": table}.items():
        groups = rows.groupby("variable")
        errors = groups[["forecast", "climatology"]].agg(lambda misses: np.sqrt(np.mean(misses**2)))
        print(label, errors.assign(inside=groups["inside"].mean(), count=groups.size()).round(3), sep="\n")


def twins(options):
    """Each candidate is the truth in turn, with its parameters drawn from their priors."""
    for name, truths in TWINS.items():
        for seed, truth in enumerate(truths):
            changes = {"truth.model": truth, "seed": seed}
            found = runs.run("twin", EXAMPLES / f"{name}.toml", *options, changes=changes, ranks=1)["models"]
            logs = {model: own["log_evidence"][-1] for model, own in found.items()}
            lead = logs.pop(truth) - max(logs.values())
            print(f"{truth} leads by {lead:.1f}; adequate: {found[truth]['adequate']}", flush=True)


if __name__ == "__main__":
    twins(sys.argv[2:]) if sys.argv[1] == "twins" else site(sys.argv[1], sys.argv[2:])
