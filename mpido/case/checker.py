"""From a case's tables to its candidates' models. A mistake is blamed on the place where it was written."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from mpido.assimilation.experiment import Changes
from mpido.assimilation.settings import error_parameter
from mpido.case.blending import Choices, blended, check_products
from mpido.case.kinds import KINDS, kind_of, model_keys
from mpido.case.settings import MAX_CANDIDATES, CaseSettings
from mpido.errors import InputError
from mpido.formulas.formula import Formula
from mpido.models.magnitudes import check_magnitudes
from mpido.models.model import CaseContext, Listing, Model, Prior
from mpido.models.resolving import check_pace, resolve
from mpido.randomness import generator
from mpido.selection.family import Family
from mpido.settings.mistakes import Key, Mistake, complaint, dotted, suggestion
from mpido.settings.sections import YEARS, as_date

ERROR_DOUBT = 1.5  # in the logarithm of the guess at a learned error
TRUE_REFINEMENTS = 3  # of a twin's truth whose spacing is "auto"
Checked = TypeVar("Checked", bound=BaseModel)
Layer = tuple[Key, Changes]  # changes, and where in the case they stand


def merged(base: Changes, changes: Changes) -> Changes:
    """Return tables merged key by key. A prior, or a boundary with its kind, replaces the old one whole."""
    out = dict(base)
    for key, value in changes.items():
        old = out.get(key)
        tables = isinstance(value, dict) and isinstance(old, dict)
        whole = tables and any(k in value for k in ("uniform", "normal", "lognormal"))
        whole |= tables and key in ("west", "east", "south", "north", "default") and "kind" in value
        out[key] = merged(old, value) if isinstance(old, dict) and tables and not whole else value
    return out


def _merged_for_own_kind(stack: Sequence[Layer]) -> Changes:
    """Merge a candidate's layers. One that states its own kind takes only that kind's shared settings."""
    shared, *own = (changes for _, changes in stack)
    kinds = [kind for kind in KINDS if any(changes.get(kind.table) is not None for changes in own)]
    if len(kinds) == 1 and kinds[0].table not in shared:
        shared = {key: value for key, value in shared.items() if key in kinds[0].model_fields}
    return reduce(merged, own, shared)


def _model_tables(tables: Changes) -> tuple[type[Model], Changes]:
    """Return a candidate's kind, and its tables as that kind takes them."""
    for key in sorted(tables.keys() - model_keys()):
        raise Mistake((key,), f"there is no such setting; {suggestion(key, model_keys())}")
    if isinstance(known_values := tables.get("parameters"), dict):
        tables = with_numbers(tables, tables.get("family") or (), known_values)
    kind = kind_of(tables)
    return kind, {key: value for key, value in tables.items() if key in kind.model_fields}


def _with_learned_errors(model: Model, guesses: Mapping[str, float]) -> Model:
    priors = {error_parameter(name): Prior(lognormal=(guess, ERROR_DOUBT)) for name, guess in guesses.items()}
    priors = {name: prior for name, prior in priors.items() if name not in model.definitions}
    return model.model_copy(update={"parameters": priors | model.parameters}) if priors else model


def _with_true_values(model: Model, values: Mapping[str, float]) -> Model:
    for name in values.keys() - model.parameters.keys():
        cause = f"the true model has no such parameter; {suggestion(name, model.parameters)}"
        raise Mistake(("truth", "parameters", name), cause)
    return model.model_copy(update={"parameters": {**model.parameters, **values}})


class Recipe(NamedTuple):
    """The layers of one candidate, or of each of those that a blend merges."""

    stacks: dict[Choices, list[Layer]]
    sets: Sequence[str] = ()  # that are blended

    def plus(self, layer: Layer) -> "Recipe":
        return self._replace(stacks={choices: [*stack, layer] for choices, stack in self.stacks.items()})


@dataclass
class Checker:
    """Makes a case's models from its tables.

    A candidate is a stack of layers: the shared settings, then its choice from each set of alternatives. The
    layers are merged and validated, and a mistake is traced back to the last layer that touches its key.
    """

    name: str
    folder: Path
    shared: Changes  # the settings of the model that candidates change
    families: dict[str, Family] = field(default_factory=dict)  # by default, each has its first round
    origin: datetime | None = None  # the date at t = 0
    first: Model | None = None

    def find_origin(self, own: Changes) -> None:
        """t = 0 is the start if that is a date, or else an ocean's first dated reading."""
        start = time.get("start") if isinstance(time := own.get("time"), dict) else None
        try:
            if origin := as_date(start):
                self.origin = origin
                return
        except ValueError as error:
            raise self.error(("time", "start"), str(error)) from None
        self.origin = datetime(YEARS[0], 1, 1)  # so that other dates pass, for now
        settings = self.validate(CaseSettings, [((), own)])
        self.origin = None
        if settings.observations.files:
            models = [self._as_written(recipe) for recipe in self.recipes(settings).values()]
            if any(model.counts_seconds for model in models):
                from mpido.assimilation.gathering import binned, file_readings  # brings in pandas

                readings = binned(settings, models, file_readings(settings, models, self.folder))
                if readings.dated:
                    self.origin = readings.table["time"].min().floor("s").to_pydatetime()

    def error(self, key: Key, cause: str) -> InputError:
        return InputError(": ".join(filter(None, [self.name, dotted(key), cause])))

    def blame(self, stack: Sequence[Layer], key: Key, cause: str) -> InputError:
        """Name the key where the user wrote it: in the last layer that touches it."""
        for place, changes in reversed(stack):
            for part in key:
                if isinstance(part, int):
                    return self.error(place + key, cause)
                if not isinstance(changes, dict) or part not in changes:
                    break
                changes = changes[part]
            else:
                return self.error(place + key if key else (), cause)
        return self.error(key, cause)

    def validate(
        self, section: type[Checked], stack: Sequence[Layer], tables: Changes | None = None
    ) -> Checked:
        # A case file's own keys stand among those of its models.
        known: list[type[BaseModel]] = [section, *KINDS] if section is CaseSettings else [section]
        tables = tables or reduce(merged, (changes for _, changes in stack))
        try:
            return section.model_validate(tables, context={"folder": self.folder, "origin": self.origin})
        except ValidationError as error:
            raise self.blame(stack, *complaint(error, tables, known)) from None

    def _model(self, stack: Sequence[Layer]) -> Model:
        try:
            kind, tables = _model_tables(_merged_for_own_kind(stack))
        except Mistake as mistake:
            raise self.blame(stack, *mistake.args) from None
        if not (isinstance(grid := tables.get("grid"), dict) and grid.get("spacing") == "auto"):
            return self.validate(kind, stack, tables)
        if kind.refined is Model.refined:
            raise self.blame(stack, ("grid", "spacing"), 'only a [flow] can take "auto": give a number')
        spacing = 1.0  # any that passes will do, until the model is resolved
        with suppress(TypeError, ValueError, KeyError):
            spacing = abs(float(min(grid["size"]))) / 10 or spacing
        model = self.validate(kind, stack, merged(tables, {"grid": {"spacing": spacing}}))
        model._refinements = 0
        return model

    def _as_written(self, recipe: Recipe) -> Model:
        models = {choices: self._model(stack) for choices, stack in recipe.stacks.items()}
        try:
            return blended(models, recipe.sets) if recipe.sets else models[()]
        except Mistake as mistake:
            raise self.error(*mistake.args) from None

    def model(
        self, recipe: Recipe, settings: CaseSettings, true: bool = False, refinements: int = 0
    ) -> Model:
        """Return a candidate's model, or the `true` one, checked and with its formulas filled in."""
        for stack in recipe.stacks.values() if recipe.sets else ():  # each must be sound by itself
            self.model(Recipe({(): stack}), settings)
        try:
            check_magnitudes(settings)
            time, model = settings.time, self._as_written(recipe)
            model = _with_learned_errors(model, settings.observations.error_guesses)
            mapped = () if true else tuple(settings.observations.mapped)  # a truth draws its own processes
            model = _with_true_values(model, settings.truth.parameters) if true else model
            if model.refinements is not None:
                model._refinements = TRUE_REFINEMENTS if true else refinements
            has_start, is_twin = "start" in time.model_fields_set, not settings.observations.files
            place = self.folder, self.origin, time.start, self.first
            context = CaseContext(*place, true, has_start, mapped, is_twin, settings.formulas)
            model = resolve(model, context._replace(bin=settings.observations.bin))
            check_pace(model, None if time.end is None else time.end - time.start)
            if recipe.sets and not true and model.method != "particles":
                check_products(model)
        except Mistake as mistake:
            key, cause = mistake.args
            if recipe.sets and key[0] != "truth":
                cause = "it cannot depend on an uncertain parameter" if "no value here" in cause else cause
                raise self.error(("blend",), f"{dotted(key)} cannot be blended: {cause}") from None
            raise self.blame(next(iter(recipe.stacks.values())), key, cause) from None
        self.first = self.first or model
        return model

    def models(self, recipes: Mapping[str, Recipe], settings: CaseSettings) -> dict[str, Model]:
        """Return the candidates' models. Any with a mesh come first, since the others take its map."""

        def lacks_mesh(name: str) -> bool:
            return not any("mesh" in _merged_for_own_kind(stack) for stack in recipes[name].stacks.values())

        done = settings.refinement.done  # a candidate that joins later starts on the finest grid so far
        models = {
            name: self.model(recipes[name], settings, False, done.get(name, max(done.values(), default=0)))
            for name in sorted(recipes, key=lacks_mesh)
        }
        return {name: models[name] for name in recipes}

    def _sets(self, settings: CaseSettings) -> dict[Key, dict[str, Changes]]:
        sets: dict[Key, dict] = {("candidates",): settings.candidates} if settings.candidates else {}
        sets |= {("alternatives", name): choices for name, choices in settings.alternatives.items()}
        for place, choices in sets.items():
            if not choices:
                raise self.error(place, "it has no choices")
        self.check_count(math.prod(map(len, sets.values())))
        return sets

    def check_count(self, count: int) -> None:
        if count > MAX_CANDIDATES:
            raise self.error((), f"there are {count:,} candidates, and at most {MAX_CANDIDATES:,} may be")

    def listed(self, settings: CaseSettings, blend: bool | list[str] = False) -> dict[str, Recipe]:
        """Return each product of choices, with those of the sets to blend merged."""
        sets = self._sets(settings)
        names = [str(place[-1]) for place in sets]
        for name in set(blend).difference(names) if isinstance(blend, list) else ():
            raise self.error(("blend",), f"there is no set {name}; {suggestion(name, names)}")
        mixed = [k for k, name in enumerate(names) if blend is True or (blend and name in blend)]
        out: dict[str, Recipe] = {}
        for labels in product(*sets.values()):
            name = "".join(label for k, label in enumerate(labels) if k not in mixed)
            name = "/".join(filter(None, [name, "blend" if mixed else ""])) or "model"
            stack = [((*place, label), sets[place][label]) for place, label in zip(sets, labels, strict=True)]
            stacks = out.setdefault(name, Recipe({}, [names[k] for k in mixed])).stacks
            if (choices := tuple(labels[k] for k in mixed)) in stacks:
                raise self.error(("alternatives",), "two choices join to the same name")
            stacks[choices] = [((), self.shared), *stack]
        if blend and all(len(recipe.stacks) == 1 for recipe in out.values()):
            raise self.error(("blend",), "there must be two or more candidates to blend")
        return out

    def _family(self, name: str, recipe: Recipe) -> Family:
        """Return a family without members. An ordinary candidate's has no priors."""
        listings = []
        for stack in recipe.stacks.values():
            layers = [(place, {k: own[k] for k in Listing.model_fields if k in own}) for place, own in stack]
            listings.append(self.validate(Listing, layers))
        priors = {key: prior.distribution for each in listings for key, prior in sorted(each.family.items())}
        return Family(name, sum(listing.weight for listing in listings), priors)

    def recipes(self, settings: CaseSettings) -> dict[str, Recipe]:
        """Return the candidates, with each family's members in its place."""
        listed, out = self.listed(settings, settings.blend), {}
        for name, recipe in listed.items():
            if not (family := self._family(name, recipe)).priors:
                out[name] = recipe
                continue
            first_round = family.drawn(family.prior(settings.proposals), settings.seed)
            family = self.families.setdefault(name, first_round)
            for member, scores in family.members.items():
                if member in listed:
                    raise self.error((), f"{member} names both a candidate and a member of {name}")
                out[member] = recipe.plus(((), {"parameters": family.values(scores)}))
            self.check_count(len(out))
        return out

    def truth(self, settings: CaseSettings, recipes: Mapping[str, Recipe]) -> tuple[str, Model]:
        """Return the name and the model of a twin's truth. It may be a family, or one that a blend merges."""
        truth = settings.truth
        choices = {**self.listed(settings), **self.listed(settings, settings.blend), **recipes}
        if (name := truth.model or next(iter(choices))) not in choices:
            raise self.error(("truth", "model"), f"there is no candidate {name}; {suggestion(name, choices)}")
        recipe = choices[name].plus((("truth", "changes"), truth.changes))
        priors = self._family(name, recipe).priors
        values = {
            key: float(prior.quantile(np.array(generator(settings.seed, f"true {key}").uniform())))
            for key, prior in priors.items()
            if not any(name in family.members for family in self.families.values())
        }
        values |= {key: value for key, value in truth.parameters.items() if key in priors}
        if values:
            recipe = recipe.plus((("truth",), {"parameters": values}))
        return name, self.model(recipe, settings, true=True)


def with_numbers(value: Any, family: Collection[str], known: Mapping[str, Any]) -> Any:
    """Return tables in which each formula of a family's parameters, and of known ones, is worked out."""
    if isinstance(value, dict):
        return {key: with_numbers(inner, family, known) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [with_numbers(inner, family, known) for inner in value]
    if isinstance(value, str) and any(name in value for name in family):
        try:
            formula = Formula(value)
        except ValueError:
            return value
        numbers = {name: known[name] for name in formula.names if isinstance(known.get(name), int | float)}
        if formula.names == numbers.keys() and not formula.names.isdisjoint(family):
            return float(formula.evaluate(numbers))
    return value
