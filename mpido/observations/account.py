"""What was read of a file, what was applied to it and what was left out, in words."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import get_close_matches

from mpido.errors import InputError
from mpido.observations.channel import Contents
from mpido.observations.packed import PackedReadings, merged
from mpido.observations.source import Source, matching

MAX_NAMED = 60  # in one sentence of `check` and `run`; `mpido observations` names all


def accounted(
    parts: list[PackedReadings], labels: Collection[str], contents: Contents, source: Source
) -> PackedReadings:
    """Join the readings of a file's variables, which have these `labels`, and say what became of the rest."""
    used = {part for label in labels for part in (label, *label.split(" and "))}
    used.update(name for part in parts for name in part.applied)
    unread = [name for name in names_in(contents) if name not in used]
    notes = [f"{source.path}: {contents.kind}", *(f"  {note}" for part in parts for note in part.notes)]
    if unread:
        notes.append(f"  not read: {', '.join(unread)}")
    return replace(merged(parts), notes=tuple(notes), unread=sentence(source, "left out", unread))


def names_in(contents: Contents) -> list[str]:
    """Return the file's columns or variables, other than its coordinates."""
    return list(dict.fromkeys([*(offer.label for offer in contents.offers), *contents.unoffered]))


def sentence(source: Source, fate: str, names: Sequence[str]) -> tuple[str, ...]:
    """Return the sentence that names these columns, if there are any."""
    more = f" and {len(names) - MAX_NAMED:,} more" * (len(names) > MAX_NAMED)
    return (f"{source.path}: {fate}: {', '.join(names[:MAX_NAMED])}{more}",) if names else ()


def check_patterns(source: Source, names: Collection[str]) -> None:
    """Refuse a name that matches nothing, since its setting would be lost. A wildcard need not match."""
    flags = source.good_flags if isinstance(source.good_flags, dict) else {}
    for key, patterns in (("ignore", source.ignore), ("good_flags", flags), ("quality", source.quality)):
        for pattern in patterns:
            if "*" not in pattern and not any(matching({pattern: True}, name) for name in names):
                close = get_close_matches(pattern, names, 1)
                hint = f"did you mean {close[0]!r}?" if close else f"it has {', '.join(list(names)[:30])}"
                raise InputError(f"{source.path}: {key} names {pattern!r}, which the file lacks; {hint}")
