"""summary.json, posterior.nc and predictions.nc."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from mpido.arrays import Array
from mpido.identify.fit import Fit
from mpido.identify.job import LEVEL, Job, TrialOutcome
from mpido.identify.model import LinearModel
from mpido.identify.reading import column_names
from mpido.identify.reading.clock import unit_of
from mpido.identify.simulator import Simulator
from mpido.identify.spectrum import Spectrum, eigenvalues
from mpido.io.files import atomically
from mpido.version import VERSION

FORMAT = 1


def summary(
    job: Job, fit: Fit, rivals: dict[str, LinearModel], outcomes: Sequence[TrialOutcome]
) -> dict[str, Any]:
    first, spectrum = job.training[0], fit.spectrum
    projection, simulator = fit.projection, fit.simulator
    return {
        "format": FORMAT,
        "states": len(fit.mode.A),
        "outputs": [variable.name for variable in first.outputs],
        "inputs": column_names(first.inputs),
        "samples": [len(record) for record in fit.records],
        "step": first.step,
        "time_unit": unit_of(first.time_units),
        "log_likelihood": fit.log_likelihood,
        "eigenvalues": _pairs(spectrum.mode),
        "interval": LEVEL,
        "spectrum": {name: _estimates(spectrum, name) for name in ("modulus", "frequency", "growth_rate")},
        "converged": fit.converged,
        "convergence": {name: mixing._asdict() for name, mixing in fit.convergence.items()},
        "divergent": fit.divergent,
        "cautions": job.cautions(fit),
        "mode": asdict(fit.mode) | {"x0": [state for state, _ in fit.mode.first_states(fit.records)]},
        "projection": projection and {"rank": len(projection.modes), "explained": projection.explained},
        "stationary": bool(fit.settings.priors.stationary),
        "steady_predictions": bool(fit.forecaster.settings.priors.stationary),
        "simulator": simulator and _simulator(simulator),
        "orders": [order._asdict() for order in fit.orders],
        "least_squares": {name: {"eigenvalues": _pairs(eigenvalues(one.A))} for name, one in rivals.items()},
        "predictions": {
            one.trial.name: {"rmse": one.errors(), "coverage": one.coverage()} for one in outcomes
        },
    }


def _estimates(spectrum: Spectrum, name: str) -> dict[str, Array]:
    lower, median, upper = spectrum.interval(name, LEVEL)
    return {"mode": spectrum.at_mode(name), "lower": lower, "median": median, "upper": upper}


def _simulator(simulator: Simulator) -> dict[str, Any]:
    return {
        "method": simulator.method,
        "cross_validated_errors": simulator.errors,
        "whole_record_errors": simulator.whole_record_errors,
        "model": simulator.model and asdict(simulator.model),
    }


def write_summary(contents: dict[str, Any], path: Path) -> None:
    with atomically(path) as draft:
        draft.write_text(json.dumps(_strict(contents), indent=1, allow_nan=False) + "\n", encoding="utf-8")


def predictions(outcomes: Sequence[TrialOutcome], fit: Fit) -> xr.DataTree:
    """Return a group for each trial, with NAME_median, NAME_lower and so on for each output variable."""
    groups = {outcome.trial.name: _dataset(outcome) for outcome in outcomes}
    if projection := fit.projection:
        centre = projection.expand(np.zeros(len(projection.modes)))
        modes = projection.expand(np.eye(len(projection.modes))) - centre
        groups["projection"] = xr.Dataset(
            {"centre": ("column", centre), "modes": (("output", "column"), modes)}
        )
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs={"interval": LEVEL}), **groups})


def write_tree(tree: xr.DataTree, path: Path) -> None:
    tree.attrs |= {"format": FORMAT, "source": f"mpido {VERSION}"}
    with atomically(path) as draft:
        draft.write_bytes(tree.to_netcdf(engine="h5netcdf"))


def _dataset(outcome: TrialOutcome) -> xr.Dataset:
    recording = outcome.trial.recording[outcome.trial.known :]
    parts = {"median" if name == "posterior" else name: values for name, values in outcome.estimates.items()}
    parts |= {"lower": outcome.lower, "upper": outcome.upper, "measured": outcome.measured}
    data = xr.Dataset(coords={"time": ("time", recording.times, {"units": recording.time_units})})
    for suffix, values in parts.items():
        for like, part in zip(recording.outputs, recording.by_variable(values), strict=True):
            name = f"{_legal(like.name)}_{suffix}"
            while name in data:
                name += "_"
            coordinates = {key: (one.dims, one.to_numpy(), _units(one)) for key, one in like.coords.items()}
            dimensions = ["time", *map(_legal, like.dims)]
            shaped = part.reshape(-1, *like.shape)
            data[name] = xr.DataArray(shaped, coordinates, dimensions, attrs=_units(like))
    return data


def _units(variable: xr.DataArray) -> dict[str, str]:
    units = str(variable.attrs.get("units", ""))
    return {"units": units} if units and " since " not in units else {}


def _legal(name: object) -> str:
    return re.sub(r"[/\x00-\x1f]", "_", str(name))


def _pairs(values: Array) -> Array:
    return np.column_stack([values.real, values.imag])


def _strict(value: Any) -> Any:
    """Return plain lists and numbers, with None for what JSON cannot hold."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
