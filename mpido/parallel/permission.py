"""The user's permission to start the programs that a case names. No case file or run's folder can give it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mpido.errors import InputError

_IS_GIVEN = ContextVar("allow_commands", default=False)
# PETSc's options that load or start code, name a file to write, or could hide one of those.
_PETSC_ACTS = re.compile(r"python|dll|debug|draw|file|yaml|prefix|(?<![^\s\"'])[\w-]*:[^:\s]", re.IGNORECASE)


@contextmanager
def commands_allowed(is_given: bool) -> Iterator[None]:
    """Give or withhold the permission within a block."""
    token = _IS_GIVEN.set(is_given)
    try:
        yield
    finally:
        _IS_GIVEN.reset(token)


def check_permission(*commands: str) -> None:
    """Raise InputError unless programs may be started. The commands are shown, for the user to judge."""
    if not _IS_GIVEN.get():
        shown = "".join(f"\n    {text if text.isprintable() else repr(text)}" for text in commands)
        raise InputError(
            f"the case would run this, with all your rights:{shown}\n"
            "If you trust it, add --allow-commands, or in Python allow_commands=True"
        )


def check_petsc_options(text: str) -> None:
    """A case's options for PETSc may choose a solver freely, but need the permission for more than that."""
    if _PETSC_ACTS.search(text):
        check_permission(f"PETSc, with options that can load code or write files: {text}")
