"""A case, read and checked. Nothing here starts MPI."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from importlib import resources
from pathlib import Path
from typing import Any, Self

from mpido.assimilation.experiment import Changes, Experiment
from mpido.case.checker import Checker, merged
from mpido.case.kinds import model_keys
from mpido.case.settings import CaseSettings
from mpido.errors import InputError
from mpido.models.model import Model
from mpido.parallel.permission import check_permission, check_petsc_options
from mpido.selection.family import Family
from mpido.settings.mistakes import suggestion

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
BUILT_IN = resources.files("mpido.case") / "builtin"


def built_in_names() -> list[str]:
    files = (file.name for file in BUILT_IN.iterdir())
    return sorted(name.removesuffix(".toml") for name in files if name.endswith(".toml"))


def nested(key: str, value: Any) -> Changes:
    """Return the tables that set a dotted key."""
    parts = key.strip().split(".")
    if not all(parts) or len(parts) > MAX_DEPTH:
        raise InputError(f"{key!r:.80} is not a key such as grid.spacing")
    return reduce(lambda inner, part: {part.strip("\"'"): inner}, reversed(parts), value)


def with_changes(tables: Changes, changes: Iterable[tuple[str, Any]]) -> Changes:
    for key, value in changes:
        tables = merged(tables, nested(key, value))
    return tables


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
class Case(Experiment):
    """An experiment as a case file states it, with what is needed to run it."""

    settings: CaseSettings
    tables: Changes  # as written, with all changes made
    chosen: tuple[str, ...]  # the candidates to run
    true_name: str
    families: dict[str, Family]  # whose members are among the candidates
    changes: tuple[tuple[str, Any], ...] = ()  # those that were made to the case as written, by dotted key
    lent: tuple[str, ...] = ()  # candidates that the tables lack, and that a stored run was given later
    implied: Changes = field(default_factory=dict)  # the tables that its readings add

    @property
    def running(self) -> dict[str, Model]:
        """The chosen candidates' models."""
        return {name: self.candidates[name] for name in self.chosen}

    @property
    def solvers(self) -> dict[str, Model]:
        """Those of the chosen candidates, and of a twin's truth, that start programs."""
        models = self.running | ({"the truth": self.truth} if self.is_twin else {})
        return {name: model for name, model in models.items() if model.command}

    def check_commands(self) -> None:
        """Refuse to go on if it would start programs, and the user has not allowed that."""
        if commands := dict.fromkeys(model.command for model in self.solvers.values()):
            check_permission(*commands)
        check_petsc_options(self.settings.petsc)

    @classmethod
    def load(cls, source: str | Path, changes: Mapping[str, Any] | Iterable[tuple[str, Any]] = ()) -> Self:
        """Read a case file or a built-in case, and change some settings by their dotted keys."""
        tables, folder = read_tables(source)
        changes = tuple(changes.items() if isinstance(changes, Mapping) else changes)
        return replace(cls.from_tables(with_changes(tables, changes), str(source), folder), changes=changes)

    @classmethod
    def from_tables(
        cls, tables: Changes, name: str = "case", folder: Path | None = None, families: Iterable[Family] = ()
    ) -> Self:
        """Check a case given as nested dictionaries, laid out like a case file.

        `families` replace those of the same names, which would have their first round of members.
        """
        if _depth(tables) > MAX_DEPTH:
            raise InputError(f"{name}: tables and lists may nest {MAX_DEPTH} deep at most")
        case, implied = cls._checked(tables, name, folder, families := list(families)), {}
        if case.settings.observations.files:
            from mpido.assimilation.implied import implied_settings  # brings in pandas

            with suppress(InputError):  # which is raised when the readings are needed
                implied = implied_settings(case)
        if not implied:
            return case
        case = cls._checked(merged(tables, {"observations": implied}), name, folder, families)
        return replace(case, tables=tables, implied={"observations": implied})

    @classmethod
    def _checked(cls, tables: Changes, name: str, folder: Path | None, families: Iterable[Family]) -> Self:
        shared = {key: value for key, value in tables.items() if key in model_keys()}
        own = {key: value for key, value in tables.items() if key not in shared}
        checker = Checker(name, folder or Path.cwd(), shared, {family.name: family for family in families})
        checker.find_origin(own)
        settings = checker.validate(CaseSettings, [((), own)])
        recipes = checker.recipes(settings)
        candidates = checker.models(recipes, settings)
        true_name, truth = checker.truth(settings, recipes)
        is_twin = not settings.observations.files and bool(settings.truth.sensors)
        experiment = name, checker.folder, settings, candidates, truth, is_twin
        return cls(*experiment, tables, tuple(candidates), true_name, checker.families)

    def check_equations(self, command: str) -> None:
        """Refuse a command that must run the models, if one is only stored."""
        for name in (name for name, model in self.running.items() if model.method == "stored"):
            raise self.error(f"mpido {command} must run each model, and {name} is only stored")

    def only(self, names: Sequence[str]) -> Self:
        """Return the case with just these candidates to run. A family's name stands for its members."""
        if not names:
            raise InputError("--only: name at least one candidate")
        known = {name: list(family.members) for name, family in self.families.items()}
        known |= {name: [name] for name in self.candidates}
        for name in names:
            if name not in known:
                raise InputError(f"--only: {self.name} has no candidate {name!r}; {suggestion(name, known)}")
        return replace(self, chosen=tuple(dict.fromkeys(member for name in names for member in known[name])))
