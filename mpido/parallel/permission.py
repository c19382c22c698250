"""The user's permission to start the programs that a case names. No case file or run's folder can give it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mpido.errors import InputError

_IS_GIVEN = ContextVar("allow_commands", default=False)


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
