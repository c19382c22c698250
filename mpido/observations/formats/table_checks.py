"""Refusals of a table's columns that have no role, and may give a reading's depth, height or member."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io.coordinates import LENGTHS, MEMBERS, NOT_A_SENSORS_DEPTH, is_pressure
from mpido.io.units import converted, usual_spelling
from mpido.observations.channel import Channel
from mpido.observations.formats.columns import Columns
from mpido.observations.quality.meanings import words
from mpido.observations.quantities import is_under_water

# Sea-Bird's software writes DepSM and prDM.
DEPTH_NAME = r"((bin|cell|ctd|obs|probe|sonde) )?(depth|dep|dep ?[sf]?m)( (m|ft|met\w+|feet|below .*))?"
DECIBAR_NAME = r"pr ?[ds]m|.*\b(dbar|decibars?)"
LEVEL_NAME = r"(z|level|lev|layer|bin|cell|height)( (m|no|number|index))?"


def check_for_unmarked_depth(columns: Columns, spare: Collection[str]) -> None:
    """Refuse a column that looks like the depth, in a table that has no other."""
    for name in spare:
        spelling, units = " ".join(words(name)), columns.units(name)
        if re.search(NOT_A_SENSORS_DEPTH, spelling):
            continue
        is_named = re.fullmatch(f"{DEPTH_NAME}|{DECIBAR_NAME}", spelling)
        is_bare = not units and spelling in ("pres", "pressure")
        if not (is_named or is_bare or (re.match(r"(water )?(p\b|pres)", spelling) and is_pressure(units))):
            continue
        if not columns.table.is_numeric(name):
            continue
        if (
            is_named
            or usual_spelling(units or "") == "dbar"
            or (is_bare and not _could_be_barometers(columns.numbers(name)))
            or (units and is_under_water(converted(columns.numbers(name), units, "Pa")))
        ):
            usual = "dbar" if is_bare or re.fullmatch(DECIBAR_NAME, spelling) else "m"
            advice = "" if units else f' and its units, as in units = {{ "{name}" = "{usual}" }}'
            raise InputError(
                f"{columns.table.path}: {name} may be the depth of the readings; if so, set "
                f'rename = {{ "{name}" = "depth" }}{advice}, and otherwise ignore = ["{name}"]'
            )


def _could_be_barometers(pressures: Array) -> bool:
    """Say whether most of these numbers are the air's pressure at sea, in hPa or in Pa."""
    usual = [(pressures > 900 * unit) & (pressures < 1100 * unit) for unit in (1, 100)]
    return bool(2 * np.count_nonzero(usual) >= np.isfinite(pressures).sum())


def check_other_coordinates(
    columns: Columns, frame: Channel, spare: Collection[str], variables: Array | None = None
) -> None:
    """Refuse rows that only a length, a level or a member tells apart, since they would be merged."""
    suspects = [name for name in spare if _may_be_coordinate(name, columns.units(name))]
    if not suspects:
        return
    parts = (frame.time, frame.x, frame.y, frame.depth, frame.instrument, variables)
    rows = pd.DataFrame(dict(enumerate(part for part in parts if isinstance(part, np.ndarray) and part.ndim)))
    repeated = rows.duplicated().to_numpy() & ~pd.isna(frame.time)
    if repeated.mean() < 0.25:  # a logger may repeat a time now and then
        return
    for name in suspects:
        if _tells_apart(columns.table.categories(name)[0], rows, repeated):
            raise InputError(
                f"{columns.table.path}: rows of one time and place differ in {name}; for a depth or a "
                f'wind\'s height set rename = {{ "{name}" = "depth" }}, and likewise for "x", "y" or '
                f'"instrument"; or to take all as readings of one thing, set ignore = ["{name}"]'
            )


def _may_be_coordinate(name: str, units: str | None) -> bool:
    spelling = " ".join(words(name))
    is_named = re.fullmatch(LEVEL_NAME, spelling) or re.fullmatch(MEMBERS, spelling.replace(" ", "_"))
    return bool(is_named) or usual_spelling(units or "") in (*LENGTHS, "dbar")


def _tells_apart(codes: Array, rows: pd.DataFrame, repeated: Array) -> bool:
    still_repeated = rows.assign(codes=codes).duplicated().to_numpy() & repeated
    return bool(still_repeated.sum() < repeated.sum() / 2)
