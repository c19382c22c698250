"""Times, places and flags in the columns of a table."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.observations import coordinates, flags
from mpido.observations.channel import Channel
from mpido.observations.coordinates import NAMES, setting_for
from mpido.observations.source import Source
from mpido.observations.write import unguarded
from mpido.tables import Table, plain_name
from mpido.tables.cells import MISSING, time_zone

CALENDAR = ("year", "month", "day", "hour", "minute", "second")
ROLES = {*NAMES, *CALENDAR, "date", "variable", "value", "error", "units", "flag"}


class Columns:
    """A table seen through a source's settings, which remembers the columns that were given a role."""

    def __init__(self, table: Table, source: Source) -> None:
        roles = {table.find(old) or old: new for old, new in source.rename.items() if new in ROLES}
        if clash := [
            new for old, new in roles.items() if new in table.names and new != old and old in table.names
        ]:
            raise InputError(f"{source.path}: rename gives two columns the name {clash[0]!r}")
        units = {name: setting_for(source.units, name, roles.get(name, name)) for name in table.names}
        units = {roles.get(name, name): unit or table.units.get(name) for name, unit in units.items()}
        stated = {name: unit for name, unit in units.items() if unit}
        self.table = replace(table, cells=table.cells.rename(columns=roles), units=stated)
        self.source = source
        self.taken: set[str] = set()

    def take(self, *names: str) -> str | None:
        """Return the first column with one of these names that has no role yet."""
        for name in names:
            if (found := self.table.find(name)) and found not in self.taken:
                self.taken.add(found)
                return found
        return None

    def others(self) -> list[str]:
        return [name for name in self.table.names if name not in self.taken]

    def units(self, name: str, role: str = "") -> str | None:
        return setting_for(self.source.units, role) or self.table.units.get(name)

    def times(self, usual_zone: str | None) -> Array:
        """Read the time from one column, from a date and a clock, or from year, month, day and so on."""
        table = self.table
        name = table.find(*NAMES["time"][:-1])
        if not name and all(map(table.find, CALENDAR[:3])):
            parts = [self.take(part) for part in CALENDAR]
            return calendar_dates(table, parts, self.source.time_zone or usual_zone)
        if not (name := self.take(*NAMES["time"])):
            raise InputError(
                f"{table.path}: no column 'time' among {', '.join(table.names[:30])}; "
                'add a header, or name it with rename, as in { "1" = "time" }'
            )
        units = self.units(name, "time")
        clocks = table.text(name).head(100).str.match(r"\d\d?:\d\d")
        if clocks.any() and (day := self.take("date")):
            whole = ~table.text(day).str.lower().isin(MISSING) & ~table.text(name).str.lower().isin(MISSING)
            both = (table.text(day) + " " + table.text(name)).where(whole, "")
            table, units = replace(table, cells=table.cells.assign(**{name: both})), units or self.units(day)
        elif table.is_numeric(name) and (units or plain_name(name) != "date"):
            return coordinates.as_times(table.numbers(name), name, units, self.source)
        elif table.is_numeric(name) and (serial := table.numbers(name) < 1e6).any():
            advice = 'is a count; for a spreadsheet\'s, set units.time = "days since 1899-12-30"'
            raise table.fault(int(serial.argmax()), name, advice)
        stated = units or ("UTC" if plain_name(name) == "time_utc" else None)
        zone = self.source.time_zone or (_zone_named(stated) if stated else usual_zone)
        return table.dates(name, zone, self.source.date_order)

    def frame(self, time: Array, instruments: tuple[str, ...]) -> Channel:
        """Return what all of the table's variables share, as a channel of zeros."""
        frame = self._placed(Channel(np.zeros(len(time)), None, time, line=self.table.lines))
        if frame.geographic and not frame.dated and self.source.geographic is None:
            raise InputError(
                f"{self.table.path}: the times are plain numbers beside longitudes and latitudes; set "
                'units.time, as in "days since 2020-01-01", or geographic = true to keep the numbers'
            )
        if name := self.take(*instruments):
            frame = replace(frame, instrument=unguarded(self.table.text(name)).to_numpy(object))
        return frame

    def _placed(self, frame: Channel) -> Channel:
        east, north = self.take(*NAMES["longitude"]), self.take(*NAMES["latitude"])
        if east and north:
            self.take("x"), self.take("y")
            x, y = (coordinates.as_degrees(self.table.numbers(n), self.units(n)) for n in (east, north))
            longitudes = np.where(coordinates.on_the_globe(x, y), coordinates.wrapped(x), x)
            return replace(frame, x=longitudes, y=y, geographic=True)
        if east or north:
            raise InputError(
                f"{self.table.path}: the column {east or north!r} needs both longitude and latitude"
            )
        names = self.take("x"), self.take("y")
        x, y = (self._lengths(name) for name in names)
        units = [self.units(name) for name in names if name]
        placed = np.isfinite(x) & np.isfinite(y)
        could_be = frame.dated and placed.any() and coordinates.on_the_globe(x, y)[placed].all()
        geographic = bool(could_be) and all(not unit or coordinates.in_degrees(unit) for unit in units)
        return replace(frame, x=x, y=y, geographic=geographic)

    def _lengths(self, name: str | None) -> Array:
        if name is None:
            return np.full(len(self.table), np.nan)
        return coordinates.as_lengths(self.table.numbers(name), name, self.units(name), self.source)

    def depths(self, names: tuple[str, ...], usual_units: str | None = None) -> Array | None:
        for name in filter(None, map(self.table.find, names)):
            units = self.units(name, "depth") or usual_units
            if coordinates.is_vertical(name, units) and not setting_for(self.source.rename, name):
                self.taken.add(name)
                return coordinates.as_depths(self.table.numbers(name), name, units, "", self.source)
        return None

    def unfit(self, names: list[str]) -> dict[str, Array]:
        """Return the fault that these columns of flags report."""
        found = [flags.unfit(self._flags(name), name, {}, self.source) for name in names]
        return {"flagged": np.any(found, axis=0)} if found else {}

    def _flags(self, name: str) -> Array:
        text = self.table.text(name)
        codes = text.str.lower().map({word: str(code) for word, code in flags.WORDS.items()}).fillna(text)
        return replace(self.table, cells=codes.to_frame(name)).numbers(name)


def _zone_named(units: str) -> str | None:
    """Return the time zone that a column's units state, if they do."""
    if re.search(r"\b(utc|gmt)\)?$", units, re.IGNORECASE):
        return "UTC"
    try:
        time_zone(units)
    except ValueError:
        return None
    return units if re.search(r"[/\d]|^z$", units, re.IGNORECASE) else None  # EST may be summer time too


def calendar_dates(table: Table, names: list[str | None], zone: str | None) -> Array:
    """Return the dates in columns of year, month, day, hour, minute and second. Absent ones are None."""
    parts = [table.numbers(name) if name else np.zeros(len(table)) for name in names]
    for name, part in zip(names[:5], parts, strict=False):
        if name and (bad := (part % 1 > 0) | (np.abs(part) > 9999)).any():
            raise table.fault(int(bad.argmax()), name, "is not a whole number of the calendar")
    parts[0] = parts[0] + np.select([parts[0] < 69, parts[0] < 100], [2000, 1900], 0)
    y, m, d, h, n, s = (pd.Series(np.nan_to_num(part).astype(int)).astype(str).str.zfill(2) for part in parts)
    text = (y + "-" + m + "-" + d + " " + h + ":" + n + ":" + s).where(np.isfinite(parts).all(axis=0), "")
    dates = replace(table, cells=pd.DataFrame({"date": text}).set_axis(table.lines)).dates("date", zone)
    return dates + np.round(np.nan_to_num(parts[5]) % 1 * 1e6).astype("timedelta64[us]")
