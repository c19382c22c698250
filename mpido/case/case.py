"""A case, read and checked. Nothing here starts MPI."""

import math
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce
from importlib import resources
from itertools import product
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError

from mpido.case.complaints import Key, Mistake, complaint, dotted, suggestion
from mpido.case.fields import YEARS, as_date
from mpido.case.model import Model
from mpido.case.resolved import resolve
from mpido.case.settings import MAX_CANDIDATES, Changes, Settings
from mpido.errors import InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
BUILT_IN = resources.files("mpido.case") / "builtin"
Checked = TypeVar("Checked", bound=BaseModel)
Layer = tuple[Key, Changes]  # changes, and where in the case they stand


def built_in_names() -> list[str]:
    return sorted(
        file.name.removesuffix(".toml") for file in BUILT_IN.iterdir() if file.name.endswith(".toml")
    )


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


def nested(key: str, value: Any) -> Changes:
    """Return the tables that set a dotted key."""
    parts = key.strip().split(".")
    if not all(parts) or len(parts) > MAX_DEPTH:
        raise InputError(f"{key!r:.80} is not a key such as grid.spacing")
    return reduce(lambda inner, part: {part.strip("\"'"): inner}, reversed(parts), value)


def parse_change(text: str) -> tuple[str, Any]:
    """Read KEY=VALUE, the value being TOML or else plain text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text[:80]}: write KEY=VALUE, as in grid.spacing=0.1")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except (ValueError, RecursionError):
        return key, value.strip()


def _depth(value: Any) -> int:
    level, depth = [value], 0
    while level and depth <= MAX_DEPTH:
        inner = (v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list))
        level, depth = [item for items in inner for item in items], depth + 1
    return depth


def read_tables(source: str | Path) -> tuple[Changes, Path]:
    """Return the tables of a case file or a built-in case, and the folder that its paths start from."""
    path = Path(source)
    if str(source) in built_in_names() and not path.is_file():
        return tomllib.loads((BUILT_IN / f"{source}.toml").read_text("utf-8")), Path.cwd()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{source}: a case file may hold at most {MAX_BYTES:,} bytes")
        return tomllib.loads(path.read_text("utf-8-sig")), path.resolve().parent
    except OSError as error:
        advice = suggestion(str(source), built_in_names())
        raise InputError(f"{source}: {error.strerror}, and it is no built-in case; {advice}") from None
    except UnicodeDecodeError:
        raise InputError(f"{source}: this is not UTF-8 text; save it as that") from None
    except RecursionError:
        raise InputError(f"{source}: tables and lists may nest {MAX_DEPTH} deep at most") from None
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None


@dataclass(frozen=True)
class Case:
    """Settings, and the models that follow from them, with definitions and known parameters filled in."""

    name: str
    tables: Changes  # as written, with all changes made
    folder: Path
    settings: Settings
    candidates: dict[str, Model]  # all of them, which together decide which readings are used
    truth: Model
    chosen: tuple[str, ...]  # those to run

    @classmethod
    def load(cls, source: str | Path, changes: Mapping[str, Any] | Iterable[tuple[str, Any]] = ()) -> Self:
        """Read a case file or a built-in case, and change some settings by their dotted keys."""
        tables, folder = read_tables(source)
        for key, value in changes.items() if isinstance(changes, Mapping) else changes:
            tables = merged(tables, nested(key, value))
        return cls.from_tables(tables, str(source), folder)

    @classmethod
    def from_tables(cls, tables: Changes, name: str = "case", folder: Path | None = None) -> Self:
        """Check a case given as nested dictionaries, laid out like a case file."""
        if _depth(tables) > MAX_DEPTH:
            raise InputError(f"{name}: tables and lists may nest {MAX_DEPTH} deep at most")
        checker = _Checker(name, folder or Path.cwd())
        shared = {key: value for key, value in tables.items() if key in Model.model_fields}
        own = {key: value for key, value in tables.items() if key not in shared}
        checker.find_origin(shared, own)
        settings = checker.validate(Settings, [((), own)], (Settings, Model))
        layers = {label: [((), shared), *more] for label, more in checker.layers(settings).items()}
        candidates = {label: checker.model(stack, settings) for label, stack in layers.items()}
        true = settings.truth.model or next(iter(layers))
        if true not in layers:
            raise checker.error(
                ("truth", "model"), f"there is no candidate {true}; {suggestion(true, layers)}"
            )
        truth = checker.model(
            [*layers[true], (("truth", "changes"), settings.truth.changes)], settings, true=True
        )
        return cls(name, tables, checker.folder, settings, candidates, truth, tuple(candidates))

    def only(self, names: Sequence[str]) -> Self:
        """Return the case with just these candidates to run."""
        if not names:
            raise InputError("--only: name at least one candidate")
        for name in names:
            if name not in self.candidates:
                raise InputError(
                    f"--only: {self.name} has no candidate {name!r}; {suggestion(name, self.candidates)}"
                )
        return replace(self, chosen=tuple(dict.fromkeys(names)))

    @property
    def is_twin(self) -> bool:
        return not self.settings.observations.files and bool(self.settings.truth.sensors)


@dataclass
class _Checker:
    name: str
    folder: Path
    origin: datetime | None = None  # the date at t = 0
    first: Model | None = None

    def find_origin(self, shared: Changes, own: Changes) -> None:
        """t = 0 is the start if that is a date, or else an ocean's first dated reading."""
        start = time.get("start") if isinstance(time := own.get("time"), dict) else None
        try:
            if origin := as_date(start):
                self.origin = origin
                return
        except ValueError as error:
            raise self.error(("time", "start"), str(error)) from None
        self.origin = datetime(YEARS[0], 1, 1)  # so that other dates pass, for now
        settings = self.validate(Settings, [((), own)], (Settings, Model))
        self.origin = None
        if settings.observations.files:
            models = [
                self.validate(Model, [((), shared), *more], [Model])
                for more in self.layers(settings).values()
            ]
            if any(model.ocean for model in models):
                from mpido.case.gathering import file_readings  # brings in pandas

                readings = file_readings(settings, models, self.folder)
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
        self, section: type[Checked], stack: Sequence[Layer], known: Sequence[type[BaseModel]]
    ) -> Checked:
        tables = reduce(merged, (changes for _, changes in stack))
        try:
            return section.model_validate(tables, context={"folder": self.folder, "origin": self.origin})
        except ValidationError as error:
            raise self.blame(stack, *complaint(error, tables, known)) from None

    def model(self, stack: Sequence[Layer], settings: Settings, true: bool = False) -> Model:
        try:
            model = resolve(
                self.validate(Model, stack, [Model]), settings, self.folder, true, self.origin, self.first
            )
        except Mistake as mistake:
            raise self.blame(stack, *mistake.args) from None
        self.first = self.first or model
        return model

    def layers(self, settings: Settings) -> dict[str, list[Layer]]:
        """Return each candidate's changes."""
        factors: dict[Key, dict[str, Changes]] = (
            {("candidates",): settings.candidates} if settings.candidates else {}
        )
        factors |= {("alternatives", name): choices for name, choices in settings.alternatives.items()}
        for place, choices in factors.items():
            if not choices:
                raise self.error(place, "it has no choices")
        if (count := math.prod(map(len, factors.values()))) > MAX_CANDIDATES:
            raise self.error((), f"there are {count:,} candidates, and at most {MAX_CANDIDATES:,} may be")
        out = {
            "".join(labels) or "model": [
                ((*place, label), choices[label])
                for (place, choices), label in zip(factors.items(), labels, strict=True)
            ]
            for labels in product(*factors.values())
        }
        if len(out) < count:
            raise self.error(("alternatives",), "two choices join to the same name")
        return out
