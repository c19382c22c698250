"""The variables of results.nc that need no maps, and writing any variables as CF has them."""

from typing import Any

import h5netcdf
import h5py
import numpy as np

from mpido.arrays import Array
from mpido.models.frame import Frame
from mpido.observations.readings import ERROR_FORMULA, Readings
from mpido.selection.blend_weights import FIGURES, BlendWeights
from mpido.selection.posterior import averaged
from mpido.selection.skill import BASELINES, Skill
from mpido.storage.summary import RunPosterior

# By name: the dimensions, the values or else a type, and a description.
Variables = dict[str, tuple[tuple[str, ...], Any, str]]
BY_MODEL = ("model", "time")


def of_series(posterior: RunPosterior) -> Variables:
    """Return the model probabilities, and all else that the candidates' records hold."""
    names, series = list(posterior.records), posterior.series
    probabilities, weights = posterior.probabilities(), np.array(list(posterior.weights.values()))
    by_parameter = [posterior.parameter(name) for name in posterior.parameters]
    moments: Array = np.reshape(by_parameter, (-1, 2, *probabilities.shape))
    means, deviations = np.moveaxis(moments, 0, -1)
    overall = np.reshape([averaged(probabilities, *pair) for pair in moments], (-1, 2, posterior.cycles))
    tests = list(next(records[0] for records in posterior.records.values() if records).p_values)
    p_values = np.stack([series(lambda r, test=test: r.p_values[test]) for test in tests], axis=-1)  # type: ignore[misc]
    by_cycle = {
        "probability": (probabilities, "probability given the readings so far"),
        "nominal_probability": (posterior.nominal_probabilities(), "Bayes' rule on the log evidences alone"),
        "log_likelihood": (series(lambda r: r.log_likelihood), "this cycle's log marginal likelihood"),
        "log_evidence": (posterior.log_evidence(), "log marginal likelihood of the readings so far"),
        "log_evidence_noise": (posterior.evidence_noise(), "its standard error from sampling and fitting"),
        "modes": (series(lambda r: r.modes), "rank after the analysis"),
        "truncation": (series(lambda r: r.truncation), "share of the variance cut off"),
        "components": (series(lambda r: r.components), "size of the mixture"),
        "noise_level": (series(lambda r: r.noise_level), "level of process noise"),
    }
    return {
        "model": (("model",), names, "candidate"),
        "time": (("time",), np.array(posterior.manifest.times[: posterior.cycles]), "time of the analysis"),
        "parameter": (("parameter",), posterior.parameters, "uncertain parameter"),
        "test": (("test",), tests, "test of adequacy"),
        "prior_probability": (("model",), weights / weights.sum(), "probability before any reading"),
        **{name: (BY_MODEL, values, text) for name, (values, text) in by_cycle.items()},
        "p_value": ((*BY_MODEL, "test"), p_values, "how often a true model would do as badly"),
        "adequate": (("model",), np.array(list(map(posterior.adequate, names)), bool), "explains the data"),
        "failed": (("model",), np.array([name in posterior.failures for name in names]), "diverged"),
        "retired": (("model",), np.array([name in posterior.retired for name in names]), "set aside"),
        "model_parameter_mean": ((*BY_MODEL, "parameter"), means, "posterior mean"),
        "model_parameter_std": ((*BY_MODEL, "parameter"), deviations, "posterior spread"),
        "parameter_mean": (("time", "parameter"), overall[:, 0].T, "posterior mean over the models"),
        "parameter_std": (("time", "parameter"), overall[:, 1].T, "posterior spread over the models"),
    }


def of_learned(posterior: RunPosterior) -> Variables:
    if not (learned := posterior.learned()):
        return {}
    values, errors = np.moveaxis(np.array(list(learned.values())), 0, -1)
    return {
        "setting": (("setting",), list(learned), "setting that a filter learns"),
        "learned_value": ((*BY_MODEL, "setting"), values, "its value given the readings so far"),
        "learned_error": ((*BY_MODEL, "setting"), errors, "its standard deviation"),
    }


def of_readings(posterior: RunPosterior, readings: Readings, frame: Frame) -> Variables:
    """Return the readings so far, and room for each candidate's scores of them."""
    starts = posterior.manifest.starts[: posterior.cycles + 1]
    table = readings.table[: starts[-1]]
    outlier = np.zeros((len(posterior.records), len(table)), bool)
    for row, records in zip(outlier, posterior.records.values(), strict=True):
        row[[reading for record in records[: posterior.cycles] for reading in record.outliers]] = True
    placed = zip(("time", "x", "y"), (frame.seconds(readings), *frame.positions(readings)), strict=True)
    numbers = {name: values[: len(table)] for name, values in placed}
    numbers |= {name: table[name].to_numpy(float) for name in ("value", "error", "depth") if name in table}
    if ERROR_FORMULA in table:  # these errors are parameters
        numbers["error"] = np.where(table[ERROR_FORMULA].isna(), numbers["error"], np.nan)
    numbers |= {"withheld": table["withheld"].to_numpy() > 0} if "withheld" in table else {}
    columns = {**numbers, **{name: table[name].tolist() for name in ("variable", "instrument")}}
    columns["cycle"] = np.repeat(np.arange(posterior.cycles), np.diff(starts))
    return {
        **{f"reading_{name}": (("reading",), own, f"{name} of the reading") for name, own in columns.items()},
        "innovation": (("model", "reading"), "f8", "reading less its forecast"),
        "predicted_std": (("model", "reading"), "f8", "forecast's spread, with the error"),
        "pit": (("model", "reading"), "f8", "probability of a lower reading"),
        "crps": (("model", "reading"), "f8", "CRPS"),
        "outlier": (("model", "reading"), outlier, "taken as wild"),
    }


def of_skill(skill: Skill) -> Variables:
    """Without readings to forecast there are no such variables."""
    if not (skill.leads and skill.variables):
        return {}
    by_lead, found = ("lead", "variable"), skill.forecast_figures()
    texts = {"rmse": "error", "spread": "predicted error", "coverage": "share inside the 90 % interval"}
    out: Variables = {
        "lead": (("lead",), np.array(skill.leads, float), "lead of the forecast"),
        "variable": (("variable",), skill.variables, "variable of the readings"),
        "forecast_count": (by_lead, found["count"], "readings that were scored"),
    }
    for key, text in texts.items():
        by_model = found[key].swapaxes(0, 1)  # the last is their average
        out[f"forecast_{key}"] = (by_lead, by_model[-1], f"{text} of the forecast over the models")
        out[f"model_forecast_{key}"] = (("model", *by_lead), by_model[:-1], f"{text} of the forecast")
    return out | {f"forecast_{key}": (by_lead, found[key], f"error of the {key}") for key in BASELINES}


def of_blends(blend_weights: BlendWeights) -> Variables:
    if not blend_weights.choices:
        return {}
    return {
        "choice": (("choice",), [choice for _, choice in blend_weights.choices], "choice that is blended"),
        "choice_set": (("choice",), [name for name, _ in blend_weights.choices], "its set of alternatives"),
        **{
            f"weight_{key}": (("time", "choice"), values, f"{text} of its weight in the blend")
            for (key, text), values in zip(FIGURES.items(), blend_weights.figures, strict=True)
        },
    }


def of_families(posterior: RunPosterior) -> Variables:
    """Return each member's parameters, with NaN for the other candidates."""
    by_parameter: dict[str, dict[str, float]] = {}
    for family in posterior.manifest.families.values():
        for name, values in family.values(family.scores).items():
            by_parameter.setdefault(name, {}).update(zip(family.members, values, strict=True))
    out: Variables = {}
    for name, by_member in by_parameter.items():
        values = np.array([by_member.get(candidate, np.nan) for candidate in posterior.records])
        out[f"family_{name}"] = (("model",), values, f"{name} of a family's member")
    return out


def put(file: h5netcdf.File, variables: Variables, **sizes: int) -> None:
    """Create variables as CF has them: NaN marks what is missing, and labels are rows of characters.

    A variable that is named as its dimension makes that dimension, and `sizes` make any others.
    """
    labelled = {name: len(values) for name, (shape, values, _) in variables.items() if shape == (name,)}
    file.dimensions.update(labelled | sizes)
    for name, (dimensions, values, description) in variables.items():
        if isinstance(values, list) and values and dimensions == (name,):
            variable = _put_labels(file, name, values)
        elif isinstance(values, list):
            variable = file.create_variable(name, dimensions, h5py.string_dtype(), np.array(values, object))
        else:
            kind, data = (np.dtype(values), None) if isinstance(values, str) else (values.dtype, values)
            stored = {"b": "i1", "i": "i4"}.get(kind.kind, kind)
            variable = file.create_variable(name, dimensions, stored, data)
            if kind.kind == "b":
                variable.attrs["dtype"] = "bool"  # as xarray writes it
            if kind.kind == "f" and dimensions != (name,):
                # As HDF5's own fill value, it would have every map written twice.
                variable.attrs["_FillValue"] = np.full(1, np.nan, kind)
        variable.attrs["long_name"] = description


def _put_labels(file: h5netcdf.File, name: str, labels: list[str]) -> h5netcdf.Variable:
    """CF's coordinate variables are numbers. xarray and netCDF4 read these as text all the same."""
    encoded = np.array([label.encode() for label in labels], bytes)
    file.dimensions[length := f"{name}_characters"] = encoded.itemsize
    characters = encoded.view("S1").reshape(len(labels), encoded.itemsize)
    variable = file.create_variable(name, (name, length), "S1", characters)
    variable.attrs["_Encoding"] = "utf-8"
    return variable
