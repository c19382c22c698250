"""Papa's case in lakes: python benchmarks/column_lakes.py [SITE ...]

The truths are runs of the General Lake Model (Hipsey et al. 2019), from the examples of the package glm-py,
which must be installed. They have real weather, and rivers, sloping beds and a mixing that no candidate has.
The path of rLakeAnalyzer's Sparkling.daily.wtr, as a SITE, takes that lake's measured temperatures instead.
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
WEATHER = {
    "ShortWave": "daylight (W/m^2)",
    "LongWave": "longwave (W/m^2)",
    "AirTemp": "air_temperature (degC)",
    "RelHum": "relative_humidity (percent)",
    "WindSpeed": "wind_u (m/s)",
}
UTC = "%Y-%m-%dT%H:%MZ"
GLM = Path(find_spec("glmpy").origin).parent


def unpack(name, folder):
    """Write an example's files, and return its settings."""
    zipfile.ZipFile(GLM / "data" / "example_sims" / f"{name}.glmpy").extractall(folder / "bcs")
    return json.loads((folder / "bcs" / "glm_sim.json").read_text())["nml"]["glm"]


def run_lake(name, folder):
    """Run an example without its water quality, and return its settings."""
    blocks = unpack(name, folder)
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
    subprocess.run([GLM / "bin" / "glm"], cwd=folder, check=True, capture_output=True)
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


def simulated_case(name, folder):
    settings, year = run_lake(name, folder), SITES[name]
    depth = write_chain(folder, slice(f"{year}-05-01", f"{year}-11-01T00:00"))
    write_fluxes(folder, settings["meteorology"])
    return lake_case(settings, folder, f"{year}-05-01", depth)


def sparkling_case(path, folder):
    """The buoy's first day is the start. The weather is daily, and goes through the bulk formulae."""
    settings = unpack("sparkling_lake", folder)
    depth, zone = int(settings["init_profiles"]["lake_depth"]), settings["time"]["timezone"]
    chain = pd.read_csv(path, sep="\t", index_col=0, parse_dates=True).shift(-zone, "h")
    chain = chain.rename(columns=lambda name: float(name.removeprefix("wtr_")))
    chain = chain[[own for own in SENSORS if own < depth]].rename_axis(index="time", columns="depth (m)")
    for name, rows in {"first.csv": chain[:1], "chain.csv": chain[1:]}.items():
        rows.stack().rename("temperature (degC)").to_csv(folder / name, date_format=UTC)
    weather = pd.read_csv(folder / "bcs" / "nldas_driver.csv", index_col=0, parse_dates=True)
    weather = weather.loc[str(chain.index[0].year)].shift(12 - zone, "h")
    weather = weather[list(WEATHER)].rename(columns=WEATHER).assign(**{"wind_v (m/s)": 0.0})
    weather.to_csv(folder / "weather.csv", index_label="time", date_format=UTC)
    files = ["first.csv", {"path": "weather.csv", "rename": {"daylight": "daylight"}}]
    surface = {"heat_bias": "bias + flux_error", "shortwave": "0.92 * daylight * sun / daily_sun"}
    return lake_case(settings, folder, chain.index[0].isoformat(), depth, files=files, surface=surface)


def lake_case(settings, folder, start, depth, **changes):
    """Return FLEX's case, which is Papa's on a seabed, with only its place, files and light changed."""
    case = tomllib.loads((Path(__file__).parents[1] / "examples" / "column" / "flex.toml").read_text())
    case |= {"time": {"start": start}, "forecast": {"leads": ["10 d"], "training": 1}}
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
        **changes,
    }
    return mpido.Case.from_tables(case, folder=folder)


if __name__ == "__main__":
    for site in sys.argv[1:] or SITES:
        case = (simulated_case if site in SITES else sparkling_case)(site, runs.OUT / Path(site).stem)
        results = mpido.run(case, report=False, quiet=True)
        names = [name for name in results if name.startswith("forecast_")]
        print(site, results[names].to_dataframe().round(3).to_string(), sep="\n")
        for name in ("probability", "parameter_mean"):
            print(results[name].isel(time=-1).to_pandas().round(2).to_string(), flush=True)
