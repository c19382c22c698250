"""From each file, whatever its format, to its readings."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain
from typing import NamedTuple

import pandas as pd

from mpido.errors import InputError
from mpido.io.coordinates import NAMES
from mpido.io.tables import Table, parse_table, plain_name, read_text
from mpido.io.tables.memory import one_allocator
from mpido.observations import drifters
from mpido.observations.account import accounted, check_patterns, names_in
from mpido.observations.channel import Contents
from mpido.observations.file_groups import FileGroup
from mpido.observations.formats import codar, gotm, long_table, ndbc, openfoam, piv, piv_headers, wide_table
from mpido.observations.formats.columns import ROLES, Columns
from mpido.observations.packed import PackedReadings, packed
from mpido.observations.prepare import prepare
from mpido.observations.quantities import ALIASES, QUANTITIES, choose, recognise
from mpido.observations.readings import COLUMNS, Readings, Stamp
from mpido.observations.source import Source
from mpido.observations.vectors import with_components

NETCDF_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
Wanted = Collection[str] | None


class Request(NamedTuple):
    """What the readings are for."""

    wanted: Wanted = None  # the model's variables
    at: Stamp = "centre"  # when in its leg a drifter's velocity is stamped
    for_run: bool = False  # and not only to be shown
    in_formulas: Collection[str] = ()  # the names that the case's formulas use


class FileVariables(NamedTuple):
    labels: list[str]  # the file's names for them
    names: list[str]  # the model's
    readings: list[PackedReadings]


class FileReadings(NamedTuple):
    readings: PackedReadings
    labels: list[str]  # the file's names for its columns or variables
    taken: list[str]  # the model's names for those that were read
    is_long_table: bool = False


def read_group(group: FileGroup, request: Request, check: bool = True) -> list[FileReadings]:
    """Read a group's files. With `check`, every name in their settings must be in one of them."""
    with one_allocator():
        files = [_read_file(source, group, request) for source in group.sources]
    labels = list(dict.fromkeys(label for file in files for label in file.labels))
    taken = list(dict.fromkeys(name for file in files for name in file.taken))
    if not taken:
        raise InputError(f"{group.paths[0]}: the table has a header but no readings")
    if check:
        _check_names(group.settings, labels, taken, request.wanted)
    return _said_once(files) if len(files) > 1 else files


def _said_once(files: list[FileReadings]) -> list[FileReadings]:
    """Leave what is said alike of many files, such as a column left out, to the first of them."""
    details: set[tuple[str, ...]] = set()
    unread = [[line.removeprefix(file.readings.files[0]) for line in file.readings.unread] for file in files]
    counts = Counter(chain(*unread))
    shortened = []
    for file, remarks in zip(files, unread, strict=True):
        path, notes = file.readings.files[0], file.readings.notes
        sentences = []
        for remark in filter(counts.__contains__, remarks):
            others = counts.pop(remark) - 1
            sentences.append(f"{path} and {others:,} more{remark}" if others else path + remark)
        readings = replace(
            file.readings, notes=notes[:1] if notes[1:] in details else notes, unread=tuple(sentences)
        )
        shortened.append(file._replace(readings=readings))
        details.add(notes[1:])
    return shortened


def _read_file(source: Source, group: FileGroup, request: Request) -> FileReadings:
    if _is_netcdf(source):
        from mpido.observations.formats import netcdf  # brings in xarray

        with netcdf.opened(source, request.wanted) as contents:
            return _joined(_variables(contents, source, request), contents, source)
    found: Contents | Table | Columns | FileReadings
    found = _parsed(read_text(source.path, source.sheet), source, group, request)
    if isinstance(found, Table):
        if not len(found):  # a day on which nothing was measured
            return FileReadings(_nothing(source), [], [])
        found = Columns(found, source)  # their only holder, so that it can free the cells
        found = _by_layout(found, request)
    if isinstance(found, FileReadings):
        return found
    variables = _variables(found, source, request)
    found = Contents(found.kind, [], unoffered=tuple(names_in(found)))  # frees the cells before the sorting
    return _joined(variables, found, source)


def _nothing(source: Source) -> PackedReadings:
    notes = (f"{source.path}: no readings",)
    return packed(Readings(pd.DataFrame(columns=COLUMNS), files=(str(source.path),), notes=notes))


def _by_layout(columns: Columns, request: Request) -> Contents | FileReadings:
    """Offer the variables of a table with a column for each, or read one with a row for each reading."""
    if not long_table.is_long(columns.table):
        return wide_table.contents(columns, request.wanted)
    return FileReadings(*long_table.read(columns, request.wanted, request.in_formulas), is_long_table=True)


def _is_netcdf(source: Source) -> bool:
    if source.path.is_dir():
        raise InputError(f"{source.path} is a folder; name its files with wildcards, as in {source.path}/*")
    try:
        if not source.path.is_file():  # a pipe can be read only once
            return False
        with source.path.open("rb") as file:
            return file.read(4) in NETCDF_SIGNATURES
    except OSError as error:
        raise InputError(f"{source.path}: {error.strerror}") from None


def _parsed(text: str, source: Source, group: FileGroup, request: Request) -> Contents | Table:
    """Return what an instrument's or a program's own format holds, or else the text as a table."""
    if codar.is_codar(text):
        return codar.contents(text, source)
    if ndbc.is_ndbc(text):
        return ndbc.contents(text, source)
    if gotm.is_gotm(text, source):
        return gotm.contents(text, source)
    if openfoam.is_probes(text):
        return openfoam.contents(text, source, group.restarted_at(source.path))
    if piv_headers.has_frame_header(text):
        table = piv_headers.frame_table(text, source.path)
    else:
        table = parse_table(text, source.path, expect=[*NAMES["time"][:-1], "variable"])
        if not len(table) or not piv.is_frame(table, source):
            if len(table) and source.downward not in (None, "none"):
                raise InputError(
                    f"{source.path}: downward is only for PIV frames; change the signs in the table"
                )
            return table
    return piv.contents(
        table, source, _frame_time(source, group, request), piv_headers.pulse_separation(text)
    )


def _frame_time(source: Source, group: FileGroup, request: Request) -> float:
    if source.frame_rate:
        return group.frame_number(source.path) / source.frame_rate
    if len(group.paths) == 1 and not request.for_run:
        return 0.0
    raise InputError(
        f"{source.path}: no column 'time'. For PIV frames, set frame_rate to the frames a second: each is "
        "then timed by the number in its name. For another table, name the time's column with rename"
    )


def _variables(contents: Contents, source: Source, request: Request) -> FileVariables:
    """Read those of a file's variables that are wanted."""
    offers = contents.offers
    wanted = request.wanted
    if contents.dated:
        offers = with_components(offers, source, keep=wanted is not None or source.variables is not None)
    currents = [offer for offer in offers if recognise(offer)[1] in (QUANTITIES["u"], QUANTITIES["v"])]
    if source.drifter or (source.drifter is None and contents.drifter and contents.track and not currents):
        if contents.track is None:
            raise InputError(f"{source.path}: drifter is set, but the file has no track")
        offers = [offer for offer in offers if offer not in currents] + drifters.velocities(
            contents.track, source, request.at
        )
    choices = choose(offers, source, wanted, every=not contents.dated)
    labels = names_in(contents)
    if not choices:
        _check_names(source, labels, [], wanted)  # a misspelt name is the likelier cause
        sought = ", ".join(source.variables or wanted or ["a variable that mpido knows"])
        raise InputError(
            f"{source.path}: none of its variables ({', '.join(labels[:30])}) is {sought}; "
            "name one with rename, or set drifter = true to turn its positions into velocities"
        )
    variables = FileVariables([], [], [])
    for name, offer, quantity in choices:
        readings = prepare(offer.load(), offer.label, name, quantity, source, trusted=not contents.dated)
        variables.labels.append(offer.label)
        variables.names.append(name)
        variables.readings.append(readings)
    return variables


def _joined(variables: FileVariables, contents: Contents, source: Source) -> FileReadings:
    labels, names, parts = variables
    in_file = [*names_in(contents), *contents.coordinates]
    return FileReadings(accounted(parts, labels, contents, source), in_file, names)


def _check_names(source: Source, labels: list[str], taken: list[str], wanted: Wanted) -> None:
    """Refuse names in the source's settings that match nothing, since their setting would be lost."""
    known = [*labels, *taken, *(wanted or ()), *source.rename, *ALIASES, *ROLES, *chain(*NAMES.values())]
    check_patterns(source, [*labels, *taken, *QUANTITIES])
    by_role = [old for old, new in source.rename.items() if new in ROLES]
    errors = source.error if isinstance(source.error, dict) else {}
    checks = [
        ("rename", source.rename, [*labels, *by_role, *QUANTITIES]),
        ("variables", source.variables or (), taken),
        ("variables", source.variables or (), taken if wanted is None else wanted),
        ("units", source.units, known),
        ("error", errors, known),
        ("limits", source.limits, known),
        ("lognormal", source.lognormal, known),
    ]
    for key, names, valid in checks:
        spellings = set(map(plain_name, valid)) if names else set()
        for name in names:
            if plain_name(name) not in spellings:
                close = get_close_matches(name, [*valid, *labels], 1)
                is_misspelt = close and close[0] != name
                hint = f"did you mean {close[0]!r}?" if is_misspelt else f"it has {', '.join(labels[:30])}"
                raise InputError(
                    f"{source.path}: {key} names {name!r}, which the file or the model lacks; {hint}"
                )
