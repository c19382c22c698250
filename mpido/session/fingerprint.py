"""Everything in a case that results depend on, in a form that can be stored and compared."""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from mpido.case.case import Case, merged
from mpido.case.model import Model
from mpido.errors import InputError
from mpido.formulas import Formula
from mpido.observations.source import Source
from mpido.storage.folder import Folder, read_json
from mpido.storage.pieces import Manifest
from mpido.storage.shared import FORMAT

# These may change, or show in the models or in the readings, which are compared by themselves.
FREE: tuple[str, ...] = (
    "title",
    "petsc",
    "time.end",
    "observations.files",
    "candidates",
    "alternatives",
    "truth.changes",
)
FREE += ("forecast.beyond", "forecast.every", "retire", "data_driven")
Flat = dict[str, Any]


def _flat(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield dotted keys with values that JSON holds. A file stands for its content."""
    if key in FREE:
        return
    if is_dataclass(value) and not isinstance(value, Formula):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Source):  # a file of forcing, whose past is compared, and whose future may change
        value = dict(value) | {"path": None}
    if isinstance(value, BaseModel | dict):
        for name, inner in dict(value).items():
            yield from _flat(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list | tuple) and any(isinstance(inner, BaseModel) for inner in value):
        for number, inner in enumerate(value, 1):
            yield from _flat(inner, f"{key}[{number}]")
    else:
        yield key, _spelt(value)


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
    return getattr(value, "__qualname__", None) or str(value)


def _model(model: Model, until: float) -> Flat:
    flat = dict(_flat(model)) | {"the date at the start": _spelt(model.origin)}
    if model.chart:
        flat["the mesh's depth"] = _spelt(model.chart.depth)
    for place, variables in model.series.items():
        for name, series in variables.items():
            past = (series.times >= 0) & (series.times <= until)
            checksum = zlib.crc32(series.times[past].tobytes() + series.values[past].tobytes())
            flat[f"the checksum of {name} in the {place} file, up to the last reading,"] = checksum
    return flat


def fingerprint(case: Case, until: float) -> dict[str, Any]:
    """Return every setting that results depend on, however it is spelt, and the forcing up to a time."""
    return {
        "format": FORMAT,
        "until": until,
        "settings": dict(_flat(case.settings)),
        "truth": _model(case.truth, until) if case.is_twin else None,
        "candidates": {name: _model(case.candidates[name], until) for name in case.chosen},
    }


def _changes(old: Flat, new: Flat) -> Iterator[str]:
    for key in dict.fromkeys([*new, *old]):
        if old.get(key) != new.get(key):
            was, now = (f"{'not set' if v is None else v!s:.80}" for v in (old.get(key), new.get(key)))
            yield f"{key} was {was} and is now {now}"


def model_changes(old: dict[str, Any], name: str, model: Model) -> Iterator[str]:
    """Yield, in words, how one candidate differs from a stored fingerprint."""
    yield from (
        f"{change}, in {name}" for change in _changes(old["candidates"][name], _model(model, old["until"]))
    )


def case_changes(old: dict[str, Any], case: Case) -> Iterator[str]:
    """Yield, in words, how a case differs from a stored fingerprint. Only the first is to be relied on."""
    new = fingerprint(case, old["until"])
    yield from _changes(old["settings"], new["settings"])
    if old["candidates"].keys() != new["candidates"].keys():
        yield f"the candidates were {', '.join(old['candidates'])} and are now {', '.join(new['candidates'])}"
    for name in old["candidates"]:
        yield from model_changes(old, name, case.candidates[name])
    if bool(old["truth"]) != bool(new["truth"]):
        yield "the readings came from " + ("a twin's truth" if old["truth"] else "observations.files")
    yield from (f"{change}, in the truth" for change in _changes(old["truth"] or {}, new["truth"] or {}))


def stored_origin(folder: Folder) -> datetime | None:
    origin = folder.manifest.exists() and Manifest.read(folder).frame.get("origin")
    return datetime.fromisoformat(origin) if origin else None


def starting_at(case: Case, origin: datetime | None) -> Case:
    """Return the case with a stored run's date for t = 0, if it would take that from its first reading."""
    if origin in (None, case.truth.origin) or "start" in case.tables.get("time", {}):
        return case
    tables = merged(case.tables, {"time": {"start": origin}})
    return Case.from_tables(tables, case.name, case.folder).only(case.chosen)


def refuse(folder: Folder, changes: Iterator[str]) -> None:
    if change := next(changes, None):
        raise InputError(f"{folder.path}: cannot resume, since {change}. Undo that, or choose another --out")


def check_unchanged(case: Case, folder: Folder) -> Case:
    """Return the case as it would be resumed, or refuse it."""
    case = starting_at(case, stored_origin(folder))
    if stored := read_json(folder.settings):
        refuse(folder, case_changes(stored, case))
    return case
