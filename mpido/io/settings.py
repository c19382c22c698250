"""What a user states about a file, which takes precedence over what the file says."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

from mpido.errors import InputError
from mpido.io.tables import plain_name

Value = TypeVar("Value")


class FileSettings(Protocol):
    @property
    def path(self) -> Path | str: ...

    @property
    def rename(self) -> Mapping[str, str]: ...

    @property
    def units(self) -> Mapping[str, str]: ...


@dataclass(frozen=True)
class AsWritten:
    """The settings of a file about which the user states nothing."""

    path: Path | str
    rename: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)


def setting_for(settings: Mapping[str, Value], *names: str) -> Value | None:
    """Return the entry for the first of these names, ignoring case."""
    if not settings:
        return None
    plain = {plain_name(key): value for key, value in settings.items()}
    return next((plain[key] for key in map(plain_name, names) if key in plain), None)


@contextmanager
def blaming_units(source: FileSettings, label: str, units: str | None) -> Iterator[None]:
    """Turn a failed conversion into a message that says what to set."""
    try:
        yield
    except ValueError as error:
        remedy = "correct them in the file" if isinstance(source, AsWritten) else f'set units."{label}"'
        raise InputError(f"{source.path}: the units {units!r} of {label} {error}; {remedy}") from None
