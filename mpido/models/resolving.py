"""Filling in a model's formulas, and the checks that every kind needs."""

from collections.abc import Collection, Mapping
from typing import Any

from mpido.errors import InputError
from mpido.formulas.formula import Formula
from mpido.models.angles import RADIUS, find_angles, with_components
from mpido.models.magnitudes import TimeScale, check_magnitudes
from mpido.models.model import CaseContext, Model
from mpido.models.phases import Phase
from mpido.settings.mistakes import Key, Mistake, suggestion
from mpido.settings.sections import Section

MOST_STEPS_A_TIME_SCALE = 1e7
MOST_STEPS = 1e9  # in a run or a spin-up


def resolve(model: Model, context: CaseContext) -> Model:
    """Return the model with its definitions and known parameters written into its formulas."""
    check_magnitudes(model)
    model._origin, model._mapped = context.origin, context.mapped
    model = model.prepared(context)
    if model.refinements is not None:
        model = model.refined(model.refinements)
    if context.first and context.first.map_projection and not model.map_projection:
        raise Mistake(("mesh",), "all candidates must share one map")
    model = _filled_with_angles(model, context)
    if model.prior.kind == "file":
        from mpido.models.ensemble_file import check_ensemble  # brings in xarray

        try:
            check_ensemble(model)
        except InputError as error:
            raise Mistake(("prior", "file"), str(error)) from None
    return model


def _filled_with_angles(written: Model, context: CaseContext) -> Model:
    """A mixture cannot wrap round, so it learns an angle's two components. Other methods take it whole."""
    model = _filled(written, (), written.named_values(), written).completed(context)
    turns = {} if context.is_truth else find_angles(model, context.readers)
    angles = [Phase(name, model.distributions[name], None, RADIUS, turn) for name, turn in turns.items()]
    if angles and model.method != "particles" and model.has_formulas and model.prior.kind != "file":
        written = with_components(written, angles)
        return _filled(written, (), written.named_values(), written).completed(context)
    model._whole_angles = tuple(angles)
    return model


def fill(
    formula: Formula, key: Key, values: Mapping[str, Formula | float], allowed: Collection[str]
) -> Formula:
    """Return the formula with the values written in, if all that is left is allowed."""
    try:
        formula = formula.substitute(values)
    except ValueError as error:
        raise Mistake(key, str(error)) from None
    for name in sorted(formula.names.difference(allowed)):
        raise Mistake(key, f"{name} has no value here; {suggestion(name, [*sorted(allowed), *values])}")
    return formula


def _filled(value: Any, key: Key, values: Mapping[str, Formula], model: Model) -> Any:
    if key == ("definitions",):
        return dict(values)
    if isinstance(value, Formula):
        return fill(value, key, values, model.names_allowed(key))
    if isinstance(value, Section):
        return value.model_copy(update=_filled(dict(value), key, values, model))
    if isinstance(value, dict):
        return {name: _filled(inner, (*key, name), values, model) for name, inner in value.items()}
    return value


def check_pace(model: Model, duration: float | None) -> None:
    """Refuse a model whose steps are far too short for its time scale, its spin-up or the run's duration."""
    scale = model.typical_time
    step = min([scale, *model.step_bounds()])
    _check_ratio(scale, step, MOST_STEPS_A_TIME_SCALE)
    for name in ("spin_up", "window", "settle"):
        span = TimeScale(getattr(model.prior, name) or 0.0, ("prior", name), f"prior.{name}")
        _check_ratio(span, step, MOST_STEPS)
    if duration:
        run = TimeScale(duration, ("time", "end"), "the time from time.start to the end")
        _check_ratio(run, step, MOST_STEPS, run.key)
        if model.prior_kind == "spun_up" and model.prior.spin_up is None:
            _check_ratio(scale, run, MOST_STEPS_A_TIME_SCALE)


def _check_ratio(long: TimeScale, short: TimeScale, most: float, key: Key = ()) -> None:
    if long.length > most * short.length:
        cause = f"{short}, and {long}, over {most:.0e} times longer; check these settings and their units"
        raise Mistake(key or short.key, cause)
