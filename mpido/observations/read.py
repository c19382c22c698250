"""From observation files to one table of readings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mpido.errors import InputError
from mpido.observations.compact import chunks, coded, either, repeats
from mpido.observations.file_groups import file_groups
from mpido.observations.packed import PackedReadings, merged
from mpido.observations.read_files import Request, Wanted, read_group
from mpido.observations.readings import AUTO, Readings, Stamp, error_columns
from mpido.observations.source import Source
from mpido.observations.write import write_table

__all__ = ["read_as_given", "read_observations", "read_packed", "write_table"]


def read_observations(
    sources: Sequence[Source],
    default_errors: Mapping[str, float | str] | None = None,
    wanted: Wanted = None,
    at: Stamp = "centre",
    in_formulas: Collection[str] = (),
    station: tuple[float, float] | None = None,
) -> Readings:
    """Read files into one table that is ready to assimilate: every reading has an error.

    `wanted` are the model's variables. `default_errors` apply where neither file nor source gives one,
    and else it is to be learned.
    `at` says when in its leg a drifter's velocity is stamped. A further column whose name is
    `in_formulas` is theirs, though it be named like a depth or a flag. A file that gives no position
    is of the `station`.
    """
    request = Request(wanted, at, for_run=True, in_formulas=in_formulas)
    readings = _joined(
        [
            _with_default_errors(_placed(file.readings, station), default_errors or {}, file.is_long_table)
            for group in file_groups(sources)
            for file in read_group(group, request)
        ]
    )
    if not len(readings):
        counts = ", ".join(f"{count} {reason}" for reason, count in readings.rejected.items())
        advice = "; set depth = [top, bottom]" * ("outside_layer" in readings.rejected)
        raise InputError(f"{', '.join(readings.files)}: no reading can be used ({counts}){advice}")
    return readings.unpacked(keep_codes=True)


def read_as_given(sources: Sequence[Source]) -> Readings:
    """Read every known variable, and leave errors and positions as NaN where nothing gives them."""
    return read_packed(sources).unpacked()


def read_packed(sources: Sequence[Source]) -> PackedReadings:
    """As `read_as_given`, for what takes the readings a block at a time."""
    groups = file_groups(sources)
    check = len(groups) == 1
    return _joined([file.readings for group in groups for file in read_group(group, Request(), check)])


def _joined(parts: list[PackedReadings]) -> PackedReadings:
    if not parts:
        raise InputError("no observation file is given")
    _check_alike([part for part in parts if len(part)])
    readings = merged(parts) if len(parts) > 1 else parts.pop()
    return readings.without(repeats(readings.table, readings.names), "duplicate")


def _check_alike(parts: list[PackedReadings]) -> None:
    for part in parts[1:]:
        both = f"of {parts[0].files[0]} and {part.files[0]}"
        if part.dated != parts[0].dated:
            raise InputError(f"{both}, one has dates and the other plain times")
        differ = part.geographic != parts[0].geographic
        if differ and not any(one.lacking("x").all() for one in (parts[0], part)):
            raise InputError(f"{both}, only one has longitudes and latitudes")


def _placed(readings: PackedReadings, station: tuple[float, float] | None) -> PackedReadings:
    if station and readings.lacking("x").all():
        return replace(readings, table=readings.table.assign(x=station[0], y=station[1]), geographic=True)
    if readings.geographic and (lost := readings.lacking("x")).any():
        raise InputError(
            f"{readings.origin(int(lost.argmax()))}: the file gives no position; "
            "set position = [longitude, latitude] in its [[observations.files]] entry"
        )
    return readings


def _with_default_errors(
    readings: PackedReadings, defaults: Mapping[str, float | str], typed: bool
) -> PackedReadings:
    readings = _with_errors_where_lacking(readings, defaults)
    table, unknown = readings.table, readings.lacking("error")
    variable = table.columns["variable"]
    if unknown.any() and not unknown.all() and not typed:  # an instrument that reports errors lacked these
        names: set[str] = set()
        for rows in chunks(table.length):
            names.update(np.broadcast_to(variable.at(rows), unknown[rows].shape)[~unknown[rows]])
        reporting = np.isin(variable.values, list(names))
        readings = readings.without(unknown & variable.standing_for(reporting).at(slice(None)), "no_error")
    return _with_errors_where_lacking(readings, dict.fromkeys(variable.values, AUTO))


def _with_errors_where_lacking(readings: PackedReadings, errors: Mapping[str, float | str]) -> PackedReadings:
    table, lacking = readings.table, readings.lacking("error")
    if not lacking.any():
        return readings
    variable = table.columns["variable"]
    by_variable = {name: error_columns(error) for name, error in errors.items()}
    for column in {column for own in by_variable.values() for column in own}:
        usual = np.array([by_variable.get(name, {}).get(column, np.nan) for name in variable.values], float)
        default = coded(usual[0]) if len(np.unique(usual)) == 1 else variable.standing_for(usual)
        table = table.assign(**{column: either(lacking, default, table.columns.get(column, coded(np.nan)))})
    return replace(readings, table=table)
