"""Everything in a case that results depend on, in a form that can be stored and compared."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from mpido.case.case import Case
from mpido.case.kinds import model_keys
from mpido.formulas import Formula
from mpido.models.model import Model
from mpido.observations.source import Source

# These may change, or show in the models, the mesh's depth or the readings, which are compared by themselves.
FREE = (
    *("title", "petsc", "time.end", "forecast.beyond", "forecast.every", "retire", "maps", "data_driven"),
    *("observations.files", "observations.error_formulas", "candidates", "alternatives", "truth.changes"),
    *("mesh.relief", "mesh.depth", "mesh.mask", "mesh.coasts", "stored", "refinement", "column.folder"),
    *("solver.command", "solver.constants", "solver.timeout", "solver.ranks", "solver.launcher"),
)
Flat = dict[str, Any]


@dataclass
class Description:
    """Values that JSON holds, by dotted key. A file stands for its content."""

    values: Flat = field(default_factory=dict)
    defaults: dict[str, str] = field(default_factory=dict)  # the table of each key left at its default
    derived: Flat = field(default_factory=dict)  # what files and Python code gave
    foreign: set[str] = field(default_factory=set)  # other kinds' tables, which older runs list too

    def add(self, value: Any, key: str = "") -> "Description":
        if key in FREE:
            return self
        if is_dataclass(value) and not isinstance(value, Formula):
            value = {field.name: getattr(value, field.name) for field in fields(value)}
        if isinstance(value, Source):  # a file of forcing: its past is compared, and its future may change
            value = value.model_copy(update={"path": None})
        if isinstance(value, BaseModel | dict):
            for name, inner in dict(value).items():
                self._add_setting(value, key, name, inner)
        elif isinstance(value, list | tuple) and any(isinstance(inner, BaseModel) for inner in value):
            for number, inner in enumerate(value, 1):
                self.add(inner, f"{key}[{number}]")
        else:
            self.values[key] = _spelt(value)
        return self

    def _add_setting(self, table: BaseModel | dict, place: str, name: str, value: Any) -> None:
        own = Description().add(value, key := f"{place}.{name}" if place else name)
        self.values |= own.values
        self.defaults |= own.defaults
        default = type(table).model_fields[name].default if isinstance(table, BaseModel) else ...
        if own.values == Description().add(default, key).values:
            self.defaults |= dict.fromkeys(own.values, place)

    @property
    def stored(self) -> Flat:
        return self.values | self.derived

    def changes_from(self, old: Flat, same_method: bool) -> Iterator[str]:
        """Yield the differences in words.

        A setting that a run is too old to know is none while it has its default. With another method the
        run is recomputed anyway, so only what the user chose counts.
        """
        for key in dict.fromkeys([*self.values, *old]):
            was, now = old.get(key), self.values.get(key)
            if was == now or key in FREE or " " in (top := key.split(".")[0]) or top in self.foreign:
                continue
            if (table := self.defaults.get(key)) is not None:
                is_new = key not in old and (not table or any(k.startswith(f"{table}.") for k in old))
                if is_new or not same_method:
                    continue
            was, now = (f"{'not set' if v is None else v!s:.80}" for v in (was, now))
            yield f"{key} was {was} and is now {now}"
        for key, now in self.derived.items() if same_method else ():
            if key in old and not _is_alike(old[key], now):
                yield f"{key} has changed"


def _spelt(value: Any) -> Any:
    if isinstance(value, Path | str) and str(value).startswith("/"):
        with suppress(OSError), Path(value).open("rb") as file:
            return f"a file with the checksum {hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"
    if isinstance(value, list | tuple):
        return [_spelt(inner) for inner in value]
    if isinstance(value, Formula):
        return value.text if value.constant is None else value.constant
    if isinstance(value, np.ndarray):
        return f"an array with the checksum {hashlib.sha256(value.tobytes()).hexdigest()[:16]}"
    if value is None or isinstance(value, int | float):
        return value
    return getattr(value, "__qualname__", type(value).__qualname__) if callable(value) else str(value)


def describe_model(model: Model, start: float, until: float) -> Description:
    """The keys of what is derived are in words, and no setting's name has a space."""
    description = Description().add(model)
    derived = {"the date at the start": model.frame.origin, **model.derived_inputs(start, until)}
    description.derived = {key: _spelt(value) for key, value in derived.items()}
    description.foreign = model_keys() - type(model).model_fields.keys()
    return description


def fingerprint(case: Case, until: float) -> dict[str, Any]:
    """Return every setting that results depend on, however it is spelt, and the forcing up to a time."""
    start = case.settings.time.start
    return {
        "until": until,
        "settings": Description().add(case.settings).stored,
        "truth": describe_model(case.truth, start, until).stored if case.is_twin else None,
        "candidates": {name: describe_model(own, start, until).stored for name, own in case.running.items()},
    }


def model_changes(old: dict[str, Any], name: str, model: Model, same_method: bool = True) -> Iterator[str]:
    """Yield, in words, how one candidate differs from a stored fingerprint."""
    description = describe_model(model, old["settings"]["time.start"], old["until"])
    changes = description.changes_from(old["candidates"][name], same_method)
    return (f"{change}, in {name}" for change in changes)


def case_changes(old: dict[str, Any], case: Case, same_method: bool = True) -> Iterator[str]:
    """Yield, in words, how a case differs from a stored fingerprint. Only the first is to be relied on."""
    yield from Description().add(case.settings).changes_from(old["settings"], same_method)
    if old["candidates"].keys() != set(case.chosen):
        yield f"the candidates were {', '.join(old['candidates'])} and are now {', '.join(case.chosen)}"
    for name in old["candidates"]:
        yield from model_changes(old, name, case.candidates[name], same_method)
    if bool(old["truth"]) != case.is_twin:
        yield "the readings came from " + ("a twin's truth" if old["truth"] else "observations.files")
    if old["truth"]:
        truth = describe_model(case.truth, case.settings.time.start, old["until"])
        yield from (f"{change}, in the truth" for change in truth.changes_from(old["truth"], same_method))


def _is_alike(old: Any, new: Any) -> bool:
    """Lists of numbers that were worked out may differ by rounding."""
    if not isinstance(new, list):
        return old == new
    return bool(np.allclose(old, new, rtol=0, atol=1e-9 * np.abs(old).max()))
