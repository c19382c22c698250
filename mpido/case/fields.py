"""What all sections of a case file are made of."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, ValidationInfo

from mpido.formulas import Formula


class Section(BaseModel):
    """A table of a case file. Each setting is declared once, and the reference is made from that."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def setting(default: Any, help: str, **bounds: Any) -> Any:
    """Declare a setting; a default of ... makes it required."""
    return Field(default, description=help, **bounds)


def beside_case(path: Path, info: ValidationInfo) -> Path:
    """Paths in a case file are relative to it."""
    return (info.context or {}).get("folder", Path()) / path.expanduser()


def _name(text: str) -> str:
    if not (text.isascii() and text.isidentifier()) or len(text) > 64:
        raise ValueError("a name is up to 64 letters, digits and underscores, and starts with a letter")
    if text in ("x", "y", "t", "pi"):
        raise ValueError(f"{text} already has a meaning in formulas")
    return text


def _label(text: str) -> str:
    if not text.strip() or len(text) > 100 or not text.isprintable() or "," in text:
        raise ValueError("a name is 1 to 100 printable characters, without commas")
    return text


Expression = Annotated[Formula, PlainValidator(Formula)]
File = Annotated[Path, AfterValidator(beside_case)]
Name = Annotated[str, AfterValidator(_name)]  # usable in a formula
Label = Annotated[str, AfterValidator(_label)]
ZERO = Formula(0)
