"""Finding the uncertain parameters that are angles: those that go round a whole turn and change nothing."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from mpido.do.parameters import Distribution
from mpido.formulas.formula import Formula
from mpido.models.model import Model, Prior
from mpido.models.phases import PARTS, WHOLE, Phase
from mpido.randomness import generator
from mpido.settings.mistakes import Mistake
from mpido.settings.sections import Section

Kind = TypeVar("Kind", bound=Model)
TURNS = (360.0, 2 * math.pi)
TRIALS = 50
RADIUS = Distribution("normal", 1, 0.01)  # of a lone angle's components, which would else be degenerate


def find_angles(model: Model, others: Sequence[Formula]) -> dict[str, float]:
    """Return the length of each angle's turn. The model is filled in, and the `others` read its names."""
    priors = {name: prior.distribution for name, prior in model.uncertain.items()}
    turns = {name: own for name, prior in priors.items() if (own := _possible_turns(prior))}
    if not turns:
        return {}
    formulas = [
        *_formulas(dict(model) | {"definitions": {}}),
        *(f.substitute(model.definitions) for f in others),
    ]
    uses = {name: [formula for formula in formulas if name in formula.names] for name in turns}
    return {
        name: turn
        for name, own in turns.items()
        for turn in reversed(own)  # so that the first one stands
        if uses[name] and all(_is_periodic(formula, name, turn) for formula in uses[name])
    }


def _possible_turns(prior: Distribution) -> list[float]:
    """Besides degrees and radians, a uniform prior may span a turn of its own, as of 24 hours or 365 days."""
    turns = [turn for turn in TURNS if _goes_round(prior, turn)]
    return [*turns, prior.second - prior.first] if prior.kind == "uniform" else turns


def _goes_round(prior: Distribution, turn: float) -> bool:
    if prior.kind == "uniform":
        return math.isclose(prior.second - prior.first, turn, rel_tol=1 - WHOLE)
    return prior.kind == "normal" and turn / 6 < prior.second < turn


def _formulas(value: Any) -> Iterator[Formula]:
    if isinstance(value, Formula):
        yield value
    elif isinstance(value, Section | dict):
        for inner in dict(value).values():
            yield from _formulas(inner)


def _is_periodic(formula: Formula, name: str, turn: float) -> bool:
    values = {other: generator(0, other).uniform(0.1, 3, TRIALS) for other in formula.names}
    values[name] = values[name] * turn / 3
    here, there, between = (formula.evaluate(values | {name: values[name] + k * turn}) for k in (0, 1, 0.37))
    # Half a degree is forgiven, as in a formula that has 3.14 for pi.
    return bool(np.nansum(np.abs(there - here)) < 0.01 * np.nansum(np.abs(between - here)))


def with_components(model: Kind, phases: Sequence[Phase]) -> Kind:
    """Return a model, not yet filled in, with each phase and its amplitude defined by two components."""
    parameters, definitions = dict(model.parameters), dict(model.definitions)
    for phase in phases:
        for function in PARTS:
            if (name := f"{phase.name}_{function}") in parameters or name in definitions:
                raise Mistake(("parameters", phase.name), f"this angle needs the name {name} for itself")
            parameters[name] = Prior(normal=phase.part(function)[1:])
        components = f"{phase.name}_sin, {phase.name}_cos"
        unit = {360: "degrees", 2 * math.pi: ""}.get(phase.turn, f"{phase.turn / (2 * math.pi)!r} * ")
        angle = f"{unit}(atan2({components}))"
        formulas = {phase.name: angle, phase.amplitude: f"hypot({components})"}
        for name in filter(None, formulas):
            del parameters[name]
            definitions[name] = Formula(formulas[name])
    changed = model.model_copy(update={"parameters": parameters, "definitions": definitions})
    changed._phases = (*model.phases, *phases)
    return changed
