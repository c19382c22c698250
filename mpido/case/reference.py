"""The settings reference, made from the sections that declare them.

`python -m mpido.case.reference > docs/settings.md` brings the page up to date.
"""

import json
import re
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from mpido.case.kinds import KINDS
from mpido.case.settings import CaseSettings
from mpido.formulas import Formula
from mpido.settings.mistakes import sections_in

Fields = dict[str, FieldInfo]
OPENING = """\
# Settings

Every key that a case file, `--set` or `mpido.run` takes. [Writing a case](cases.md) shows them in use. This
page is made by `python -m mpido.case.reference > docs/settings.md`.

`NAME` stands for a name of your own, and `[[...]]` for a table that can be repeated. `SIDE` is `west`,
`east`, `south` or `north`, and in an ocean also `default`. A key marked *needed* must be given if its table
is, except that a model has just one of `flow`, `ocean`, `column`, `equations`, `system`, `solver` and
`stored`. Paths are relative to the case file.
"""
PARTS: dict[str, list[type[BaseModel]]] = {
    "Settings of the whole case": [CaseSettings],
    "Settings that each candidate may change": [*KINDS],
}
WORDS: dict[Any, str] = {
    bool: "true or false",
    int: "whole number",
    float: "number",
    str: "text",
    Path: "path",
    date: "date",
    datetime: "date and time",
    Formula: "[formula](formulas.md)",
    Any: "setting",
}
BOUNDS = {"gt": "> {}", "ge": "≥ {}", "lt": "< {}", "le": "≤ {}", "max_length": "at most {} long"}


def _bounded(words: str, rules: Any) -> str:
    limits = [
        text.format(f"{limit:,}")
        for rule in rules
        for name, text in BOUNDS.items()
        if (limit := getattr(rule, name, None)) is not None
    ]
    return f"{words} ({', '.join(limits)})" if limits else words


def _kind(annotation: Any) -> str:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _bounded(_kind(inner[0]), inner[1:])
    if origin is Literal:
        return ", ".join(f"`{json.dumps(choice)}`" for choice in inner)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(_kind(member) for member in inner if member is not NoneType))
    if origin is dict:
        return f"names, each with {_kind(inner[1])}" if inner[1] is not Any else "settings"
    if origin is list or inner[-1:] == (...,):
        return f"[{_kind(inner[0])}, ...]"
    if origin is tuple:
        return f"[{', '.join(map(_kind, inner))}]"
    return "a table" if any(sections_in(annotation)) else WORDS.get(annotation) or f"`{annotation.__name__}`"


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "*needed*"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, BaseModel):
        value = value.model_dump(include=value.model_fields_set)
    if value is None or value in ("", {}, [], ()):
        return ""
    return f"`{value}`" if isinstance(value, Formula) else f"`{json.dumps(value, default=str)}`"


def _table(fields: Fields) -> Iterator[str]:
    yield "| Key | Takes | Default | Meaning |\n|---|---|---|---|"
    for name, field in fields.items():
        takes, meaning = _bounded(_kind(field.annotation), field.metadata), field.description or ""
        yield f"| `{name}` | {takes} | {_default(field)} | {meaning.replace('|', '&#124;')} |"
    yield ""


def _places(fields: Fields, key: str = "") -> Iterator[tuple[type[BaseModel], str]]:
    """Yield each section within this one, with the heading that it has in a case file."""
    for name, field in fields.items():
        origin = get_origin(field.annotation)
        inner_key = f"{key}{name}{'.NAME' * (origin is dict)}"
        for inner in sections_in(field.annotation):
            yield inner, f"`[[{inner_key}]]`" if origin is list else f"`[{inner_key}]`"
            yield from _places(inner.model_fields, f"{inner_key}.")


def reference() -> str:
    """Return the page, in Markdown."""
    lines = [OPENING]
    shown: dict[type[BaseModel], str] = {}
    for title, sections in PARTS.items():
        part = {name: field for section in sections for name, field in section.model_fields.items()}
        lines += [f"## {title}\n", *_table(part)]
        headings: dict[type[BaseModel], list[str]] = {}
        for section, heading in _places(part):
            headings.setdefault(section, []).append(re.sub(r"(?<=boundaries\.)\w+", "SIDE", heading))
        for section, names in headings.items():
            lines.append(f"### {', '.join(dict.fromkeys(names))}\n")
            if shown.setdefault(section, names[0]) != names[0]:
                lines.append(f"The keys are those of {shown[section]}.\n")
                continue
            lines += [f"{' '.join(section.__doc__.split())}\n"] if section.__doc__ else []
            lines += _table(section.model_fields)
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference(), end="")
