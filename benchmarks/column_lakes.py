"""Papa's case at sites that it was not designed on: python benchmarks/column_lakes.py [SITE ...]

The truths are runs of the General Lake Model (Hipsey et al. 2019), from the examples of the package glm-py,
which must be installed. They have real weather, and rivers, sloping beds and a mixing that no candidate has.
"""

import json
import subprocess
import sys
import tomllib
import zipfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import runs
import xarray as xr

import mpido

SITES = {"warm_lake": 1998, "grosse_dhuenn": 1997}  # the deep ones with hourly weather, in their second year
SENSORS, ERROR = [1, 3, 5, 8, 11, 15, 20, 25, 30], 0.03
UTC = "%Y-%m-%dT%H:%MZ"


def run_lake(name, folder):
    """Run an example without its water quality, and return its settings."""
    package = Path(find_spec("glmpy").origin).parent
    zipfile.ZipFile(package / "data" / "example_sims" / f"{name}.glmpy").extractall(folder / "bcs")
    blocks = json.loads((folder / "bcs" / "glm_sim.json").read_text())["nml"]["glm"]
    blocks.pop("wq_setup", None)
    blocks["output"] = {"out_dir": ".", "out_fn": "output", "nsave": 3, "csv_lake_fname": "lake"}
    blocks["inflow"] |= {"inflow_varnum": 3, "inflow_vars": ["FLOW", "TEMP", "SALT"]}

    def text(value):
        if isinstance(value, list):
            return ", ".join(map(text, value))
        return f".{value}.".lower() if isinstance(value, bool) else repr(value)

    lines = []
    for block, own in blocks.items():
        if given := [f"{key} = {text(value)}" for key, value in (own or {}).items() if value is not None]:
            lines += [f"&{block}", *given, "/"]
    (folder / "glm3.nml").write_text("\n".join(lines) + "\n")
    subprocess.run([package / "bin" / "glm"], cwd=folder, check=True, capture_output=True)
    return blocks


def write_chain(folder, span):
    """Write a thermistor chain's daily means with noise, and the first profile. Return the depth."""
    with xr.open_dataset(folder / "output.nc") as lake:
        lake = lake.sel(time=span).squeeze()
        times, rows = lake["time"].values, []
        for count, tops, values in zip(*(lake[name].values for name in ("NS", "z", "temp")), strict=True):
            tops, values = tops[: int(count)], values[: int(count)]
            depths = tops[-1] - (tops + np.r_[0, tops[:-1]]) / 2
            rows.append(np.interp(SENSORS, depths[::-1], values[::-1]))
            if len(rows) == 1:
                first = {"time": times[0], "depth (m)": depths[::-1], "temperature (degC)": values[::-1]}
                depth = int(tops[-1])
    pd.DataFrame(first).to_csv(folder / "first.csv", index=False, date_format=UTC)
    chain = pd.DataFrame(rows, pd.Index(times, name="time"), pd.Index(SENSORS, name="depth (m)"))
    chain = chain.resample("D", closed="right").mean().shift(12, "h")[1:]
    chain += np.random.default_rng(0).normal(0, ERROR, chain.shape)
    chain = chain.stack().rename("temperature (degC)").reset_index()
    chain.to_csv(folder / "chain.csv", index=False, date_format=UTC)
    return depth


def write_fluxes(folder, weather_settings):
    """Write the lake's own daily fluxes by the hour, with the sunlight shaped as the weather has it."""
    daily = pd.read_csv(folder / "lake.csv")
    daily.index = pd.to_datetime(daily["time"].str[:10])
    weather = pd.read_csv(folder / "bcs" / "met.csv", index_col=0, parse_dates=True)
    weather = weather[weather.index.normalize().isin(daily.index)]
    daily, sun = daily.loc[days := weather.index.normalize()], weather["ShortWave"].clip(lower=0)
    wind = weather_settings["wind_factor"] * weather["WindSpeed"]
    fluxes = {
        "heat_flux (W/m^2)": daily[["Daily Qe", "Daily Qh", "Daily Qlw"]].sum(axis=1).to_numpy(),
        "shortwave (W/m^2)": daily["Daily Qsw"].to_numpy() * sun / sun.groupby(days).transform("mean"),
        "stress_u (Pa)": 1.2 * weather_settings["cd"] * wind**2,
        "stress_v (Pa)": 0.0,
    }
    pd.DataFrame(fluxes).fillna(0).to_csv(folder / "fluxes.csv", index_label="time", date_format=UTC)


def lake_case(name, folder):
    """Return FLEX's case, which is Papa's on a seabed, with only its place, files and light changed."""
    settings, year = run_lake(name, folder), SITES[name]
    depth = write_chain(folder, slice(f"{year}-05-01", f"{year}-11-01T00:00"))
    write_fluxes(folder, settings["meteorology"])
    case = tomllib.loads((Path(__file__).parents[1] / "examples" / "column" / "flex.toml").read_text())
    case |= {"time": {"start": f"{year}-05-01"}, "forecast": {"leads": ["10 d"], "training": 1}}
    chain = {"path": "chain.csv", "error": ERROR}
    case["observations"]["files"] = [
        chain | {"depth": [0, 2], "rename": {"temperature": "surface_temperature"}},
        chain | {"depth": [2.01, depth]},
    ]
    del case["column"]["slope_x"], case["column"]["slope_y"]
    case["column"] |= {
        "position": [settings["morphometry"][key] for key in ("longitude", "latitude")],
        "depth": depth,
        "levels": 24,
        "files": ["first.csv", "fluxes.csv"],
        "salinity": {"initial": settings["init_profiles"]["the_sals"][0]},
        "light": {"red_share": 0.55, "red_length": 0.1, "blue_length": 1 / settings["light"]["kw"]},
    }
    return mpido.Case.from_tables(case, folder=folder)


if __name__ == "__main__":
    for site in sys.argv[1:] or SITES:
        folder = runs.OUT / site
        results = mpido.run(lake_case(site, folder), report=False, quiet=True)
        names = [name for name in results if name.startswith("forecast_")]
        print(site, results[names].to_dataframe().round(3).to_string(), sep="\n")
        for name in ("probability", "parameter_mean"):
            print(results[name].isel(time=-1).to_pandas().round(2).to_string(), flush=True)
