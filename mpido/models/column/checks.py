"""What is checked of a column once its files are read and its formulas filled in."""

from typing import TYPE_CHECKING

import numpy as np

from mpido.models.column import bulk
from mpido.models.column.forcing import Forcing
from mpido.settings.mistakes import Key, Mistake

if TYPE_CHECKING:
    from mpido.models.column.model import ColumnModel

DAY = 86400.0
# What a setting may be at the typical parameters. Beyond, its units are the likely cause.
RANGES = {
    "temperature": (-3, 45),
    "salinity": (0, 70),
    "initial": (0, np.inf),
    "below": (0, np.inf),
    "shading": (0, np.inf),
    "sinking": (-0.1, 0.1),
    "viscosity": (0, 100),
    "diffusivity": (0, 100),
    "richardson": (0.01, 0.95),
    "strength": (0, 1000),
    "damping": (0, 0.01),
    "coriolis": (-0.01, 0.01),
    "red_share": (0, 1),
    "red_length": (1e-3, np.inf),
    "blue_length": (1e-3, np.inf),
    "freshwater": (-1e-3, 1e-3),
}
FASTEST_SOURCE = 3.0  # times the step, for the rate at which a source undoes a change


def check_column(model: "ColumnModel", start: float) -> None:
    column = model.column
    if not model.profiles:
        raise Mistake(("column", "physics"), "without physics, a column needs tracers")
    if model.prior.kind != "given":
        raise Mistake(("prior", "kind"), 'a column starts as "given"; prior.settle lets it spin up')
    if model.filter.analysis == "local":
        raise Mistake(("filter", "analysis"), "a column is analysed as a whole")
    for name, field in column.fields.items():
        if field.initial is None and f"given_{name}" not in model.inputs:
            raise Mistake(_key(model, name), f"give initial, or a file of {name} in column.files")
    if column.physics:
        _check_fluxes(model)
    _check_ranges(model, start - model.prior.settle)
    _check_sources(model, start - model.prior.settle)


def _key(model: "ColumnModel", field: str) -> Key:
    return ("column", *["tracers"] * (field in model.column.tracers), field)


def _check_fluxes(model: "ColumnModel") -> None:
    """Half of a set of files is likelier a slip than a wish for zeros."""
    for pair in (("stress_u", "stress_v"), bulk.WINDS):
        if len(missing := set(pair).difference(model.inputs, model.fluxes)) == 1 and set(pair) & {
            *model.inputs
        }:
            raise Mistake(("column", "files"), f"they lack {missing.pop()}; name it with rename")
    has_weather = not model.inputs.keys().isdisjoint(bulk.WEATHER)
    if has_weather and "heat_flux" not in model.fluxes and (missing_weather := bulk.lacking(model.inputs)):
        cause = f"bulk formulae also need {', and '.join(missing_weather)}; or set surface.heat_flux"
        raise Mistake(("column", "files"), cause)
    if (has_weather or "heat_flux" in model.inputs) and "shortwave" not in model.fluxes:
        cause = 'no file gives it; set it to a formula such as "0.5 * sun", or to 0 if the heat flux holds it'
        raise Mistake(("column", "surface", "shortwave"), cause)


def _typical(model: "ColumnModel", times: np.ndarray) -> Forcing:
    return Forcing(
        model, times, {name: np.array([model.typical_parameters[name]]) for name in model.uncertain}
    )


def _check_ranges(model: "ColumnModel", start: float) -> None:
    at_start, over_a_year = (
        _typical(model, np.array([start])),
        _typical(model, start + 1.01 * DAY * np.arange(365)),
    )
    for key, formula in model.formulas():
        if key[-1] == "source":
            continue
        values = (at_start if key[-1] == "initial" or "t" in formula.names else over_a_year)(
            formula, slice(None)
        )
        low, high = RANGES.get(
            str(key[-2] if key[-2] in RANGES and key[-1] == "initial" else key[-1]), (-np.inf, np.inf)
        )
        for value in values[~((values >= low) & (values <= high))][:1]:
            bounds = (
                f"from {low:g} to {high:g}"
                if high < np.inf
                else f"{low:g} or more"
                if low > -np.inf
                else "a number"
            )
            raise Mistake(
                key, f"{formula.text:.60} is {value:.3g} somewhere, but must be {bounds}, in SI units"
            )


def _check_sources(model: "ColumnModel", start: float) -> None:
    """Refuse rates that a step cannot follow, as those per day are when read per second."""
    forcing, profiles = _typical(model, np.array([start])), model.typical_profiles()
    state = dict(zip(model.profiles, profiles[:, None, :, None], strict=True)) | {"light": np.array(50.0)}
    for name, field in model.column.fields.items():
        given = {own: forcing.value(own, slice(1, None, 2)) for own in field.source.names - state.keys()}
        nudge = 1e-3 * model.scales[name]
        rates = [field.source.evaluate(given | state | {name: state[name] + k * nudge}) for k in (0, 1)]
        if not np.isfinite(rates).all():
            raise Mistake((*_key(model, name), "source"), "it is not a number at the start")
        if (fastest := float(np.abs(rates[1] - rates[0]).max()) / nudge) * model.step > FASTEST_SOURCE:
            cause = (
                f"it acts within {1 / fastest:.3g} s, but a step is {model.step:g} s. Rates are per second"
            )
            raise Mistake((*_key(model, name), "source"), f"{cause}; if this one is right, lower max_step")
