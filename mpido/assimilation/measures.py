"""What each reading measures, as a formula of one model's fields and parameters."""

from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.experiment import ExperimentSettings, QuantitySettings
from mpido.assimilation.observation_operator import Measure
from mpido.assimilation.settings import error_parameter
from mpido.do.parameters import stratified
from mpido.formulas import Formula
from mpido.models.model import Model
from mpido.models.resolving import fill
from mpido.observations.readings import formula_number
from mpido.observations.sensors import Needs, folded
from mpido.settings.mistakes import Key, Mistake

SECTION_POINTS, DISC_POINTS = 64, 36
NORTH = "grid_north_angle"  # the column of degrees anticlockwise from the y axis to north


def measure(
    settings: ExperimentSettings, model: Model, kind: tuple[str, str, bool], columns: Collection[str]
) -> Measure:
    """Return the measure for a variable, an instrument, and whether the error is log-normal.

    Raises Mistake if the model cannot give it.
    """
    variable, name, lognormal = kind
    allowed = {*model.variables, *model.uncertain, "x", "y", "t", *columns}
    quantity = settings.quantities.get(variable) or QuantitySettings(formula=Formula(variable))
    # Tables give their further columns in lower case.
    values = {n: Formula(n.lower()) for n in quantity.formula.names - allowed if n.lower() in columns}
    values |= model.definitions
    formula = fill(quantity.formula, ("quantities", variable, "formula"), values, allowed)
    if name not in settings.instruments:
        name = next((own for own in settings.instruments if folded(own) == folded(name)), name)
    if instrument := settings.instruments.get(name):
        angle = fill(instrument.rotation, ("instruments", name, "rotation"), values, allowed)
        offset = fill(instrument.offset, ("instruments", name, "offset"), values, allowed)
        formula = _turned(formula, angle) if angle.constant != 0 else formula
    else:
        offset = Formula(0)
    if model.map_projection and model.vectors_follow_map:
        formula = _turned(formula, Formula(NORTH))
    return Measure(formula, *_footprint(quantity), offset, lognormal, variable, name)


def representation_error(read: Measure, model: Model) -> Measure | None:
    """Return the measure of what a reading of the current at a point has that no cell's mean does."""
    is_at_a_point = read.offsets.shape[1] == 1 and not read.lognormal
    if not (model.point_error and is_at_a_point and read.formula.names & {"u", "v"}):
        return None
    parts = {"a": read.formula.derivative("u"), "b": read.formula.derivative("v")}
    error = Formula(f"{model.point_error} * hypot(u, v) * hypot(a, b)").substitute(parts)
    return read._replace(formula=error, offset=Formula(0))


def fields_read(settings: ExperimentSettings, model: Model, variable: str) -> list[str]:
    """Return the model's variables that a reading's variable depends on."""
    names = settings.quantities[variable].formula.names if variable in settings.quantities else {variable}
    defined = [model.definitions[name].names for name in names if name in model.definitions]
    return [name for name in model.variables if name in set(names).union(*defined)]


def error_formulas(settings: ExperimentSettings, model: Model, numbers: Array) -> dict[float, Formula]:
    """Return the formulas for some readings' errors, by the numbers that stand for them. Raises Mistake."""
    stated: dict[Key, object] = {
        ("observations", "errors", v): e for v, e in settings.observations.errors.items()
    }
    stated |= {
        ("truth", "sensors", k, "error"): array.error for k, array in enumerate(settings.truth.sensors)
    }
    stated |= {
        ("observations", "error_formulas", k): e for k, e in enumerate(settings.observations.error_formulas)
    }
    stated |= {
        ("observations", "error_guesses", v): error_parameter(v) for v in settings.observations.error_guesses
    }
    for k, source in enumerate(settings.observations.files):
        errors = source.error if isinstance(source.error, dict) else {"": source.error}
        stated |= {("observations", "files", k, "error", *filter(None, [v])): e for v, e in errors.items()}
    texts = {formula_number(text): (key, text) for key, text in stated.items() if isinstance(text, str)}
    found = {}
    for number in numbers.tolist():
        if number not in texts:
            raise Mistake(
                ("observations", "error_formulas"),
                "it lacks the formula that gave some readings their errors",
            )
        key, text = texts[number]
        found[number] = formula = fill(Formula(text), key, model.definitions, model.uncertain)
        drawn = dict(zip(model.uncertain, stratified(model.distributions, 100, 0, "trial"), strict=True))
        if not np.all(formula.evaluate(drawn) > 0):
            raise Mistake(key, f"{text} must be above zero; give its parameters a log-normal prior, say")
    return found


def needs_of(settings: ExperimentSettings, models: Sequence[Model]) -> Needs:
    """Return the names on which the measures depend, in the lower case of a table's further columns."""
    definitions = [pair for model in models for pair in model.definitions.items()]

    def used(*formulas: Formula) -> set[str]:
        names = {name for formula in formulas for name in formula.names}
        names.update(*(formula.names for name, formula in definitions if name in names))
        return {name.lower() for name in names}

    return Needs(
        {name: used(quantity.formula) for name, quantity in settings.quantities.items()},
        {folded(name): used(one.offset, one.rotation) for name, one in settings.instruments.items()},
        frozenset(["depth"] if any(model.has_depth for model in models) else []),
    )


@lru_cache(maxsize=256)
def _turned(formula: Formula, degrees: Formula) -> Formula:
    """Return the formula with u and v taken along axes that are turned anticlockwise."""
    u = Formula("u * cos(radians(a)) + v * sin(radians(a))").substitute({"a": degrees})
    v = Formula("v * cos(radians(a)) - u * sin(radians(a))").substitute({"a": degrees})
    return formula.substitute({"u": u, "v": v})


def _footprint(quantity: QuantitySettings) -> tuple[np.ndarray, float | None]:
    """Return equally weighted offsets (2, point), and the length to integrate over if it is a section."""
    if quantity.section:
        along = (np.arange(SECTION_POINTS) + 0.5) / SECTION_POINTS
        return np.outer(quantity.section, along), float(np.hypot(*quantity.section))
    if not quantity.footprint:
        return np.zeros((2, 1)), None
    rings = 3
    radii = quantity.footprint * np.sqrt((np.arange(DISC_POINTS) % rings + 0.5) / rings)
    angles = 2 * np.pi * np.arange(DISC_POINTS) / DISC_POINTS
    return radii * np.array([np.cos(angles), np.sin(angles)]), None
