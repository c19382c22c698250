"""The tracer experiments of docs/plankton.md: python benchmarks/plankton.py [NAME...] [--set KEY=VALUE]..."""

import argparse

import xarray as xr
from runs import OUT, run

CASES = {"plankton": {}, "plankton-between": {"grid.spacing": 0.1}, "npz": {}}
AROUND = ["g+d0", "g+d-", "g0d0", "g0d-"]


def describe(name, results):
    final = results.isel(time=-1)
    print(f"{name}, {results.sizes['x']} x {results.sizes['y']} cells")
    print(final[["probability", "log_evidence", "adequate", "modes"]].to_dataframe().drop(columns="time"))
    print(final[["field_rmse", "field_spread"]].to_dataframe().drop(columns="time"))
    for parameter in final.parameter.values:
        own = final.sel(parameter=parameter)
        print(f"{parameter} = {own.parameter_mean:.4f} +- {own.parameter_std:.4f}")
    if name == "plankton-between":
        shares = results.probability.sel(model=AROUND)
        print(f"The four around the truth hold {shares.isel(time=-1).sum():.4f}")
        print(shares.isel(time=slice(9, None, 10)).to_pandas().round(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("-n", type=int, default=1, metavar="RANKS")
    arguments = parser.parse_args()
    for name in arguments.names or CASES:
        changes = CASES[name] | dict(change.split("=", 1) for change in arguments.set)
        seconds = run(name, name, changes=changes, ranks=arguments.n)["seconds"]
        with xr.open_dataset(OUT / name / "results.nc") as results:
            describe(name, results)
        print(f"{seconds['total']:.0f} s\n")
