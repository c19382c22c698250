"""Times, places and flags in the columns of a table."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io import coordinates
from mpido.io.coordinates import NAMES
from mpido.io.settings import setting_for
from mpido.io.tables import Table, plain_name
from mpido.io.tables.cells import CHUNK, MISSING, is_number
from mpido.io.tables.memory import release_memory
from mpido.observations.channel import Channel
from mpido.observations.coordinates import as_times
from mpido.observations.formats import zones
from mpido.observations.quality.catalogue import SPELT_OUT, Catalogue
from mpido.observations.quality.flags import as_code
from mpido.observations.quality.kinds import Attributes
from mpido.observations.quantities import ALIASES
from mpido.observations.source import Source, matching
from mpido.observations.write import unguarded

CALENDAR = ("year", "month", "day", "hour", "minute", "second")
ROLES = {*NAMES, *CALENDAR, "date", "variable", "value", "error", "units", "flag"}
SMALL_CODE = re.compile(r"-?(\d|99+)([.,]0+)?")
NO_FLAG = MISSING - {"missing", "?"}  # those two say something


class Columns:
    """A table seen through a source's settings, which remembers the columns that were given a role."""

    def __init__(self, table: Table, source: Source) -> None:
        self._ignored = list(filter(source.ignores, table.names))
        table = without_ignored(table, source)
        roles = {table.find(old) or old: new for old, new in source.rename.items() if new in ROLES}
        if clash := [
            new for old, new in roles.items() if new in table.names and new != old and old in table.names
        ]:
            raise InputError(f"{source.path}: rename gives two columns the name {clash[0]!r}")
        given = {plain_name(name): unit for name, unit in source.units.items()}
        self._own_units = {roles.get(name, name): unit for name, unit in table.units.items()}
        units = dict(self._own_units)
        for name in table.names:
            role = roles.get(name, name)
            if unit := given.get(plain_name(name)) or given.get(plain_name(role)):
                units[role] = unit
        self.table = replace(table, cells=table.cells.rename(columns=roles), units=units)
        self.source = source
        self.taken: set[str] = set()
        self.reserved: set[str] = set()  # columns that take no role, whatever their names
        self._spare: set[str] = set()  # x and y beside a longitude and a latitude
        self._names = self.table.names  # before any are merged
        self._recent_codes: dict[str, Array] = {}  # a shared flag is asked for by every variable

    def take(self, *names: str) -> str | None:
        """Return the first column with one of these names that has no role yet."""
        for name in names:
            if (found := self.table.find(name)) and found not in self.taken and found not in self.reserved:
                self.taken.add(found)
                return found
        return None

    def others(self) -> list[str]:
        return [name for name in self.table.names if name not in self.taken and name not in self._spare]

    def unoffered(self, offered: Collection[str]) -> tuple[str, ...]:
        """Return the columns that have no role and are not offered, unless they are nameless and empty."""
        known = {*offered, *self.taken}
        names = [name for name in self._names if name not in known]
        filled = [
            name for name in names if not name.startswith("Unnamed:") or (self.table.text(name) != "").any()
        ]
        return (*filled, *self._ignored)

    def keep_only(self, names: list[str]) -> None:
        """Free the other columns' cells, which take as much memory as the readings made of them."""
        self.table = replace(self.table, cells=self.table.cells[names])
        self._recent_codes = {}
        release_memory(len(self.table))

    def units(self, name: str, role: str = "") -> str | None:
        return (setting_for(self.source.units, role) if role else None) or self.table.units.get(name)

    def catalogue(self, data: Collection[str], attributes: Mapping[str, Attributes]) -> Catalogue:
        """Sort out the ancillary columns. `data` are none, and `attributes` are what a format implies.

        They may also name variables that have no column of their own.
        """
        names = list(dict.fromkeys([*self.table.names, *attributes]))
        owners = {"", *"0123456789", *map(plain_name, names), *ALIASES}
        argo = {"conventions": "Argo"} if self.table.find("data_mode", "platform_number") else {}
        variables = {
            name: ({"units": self._own_units[name]} if name in self._own_units else {})
            | (argo if name.lower().endswith("_qc") else {})
            | (self._as_flag(name, owners) if name not in attributes else {})
            | dict(attributes.get(name, {}))
            for name in names
        }
        return Catalogue(variables, [*data, *self.taken], self.source)

    def _as_flag(self, name: str, owners: Collection[str]) -> dict[str, str]:
        """Describe a column such as Q or Qtemp as a flag, if it has codes and not a discharge or a flux."""
        spelling = plain_name(name)
        stems = [
            stem.strip("_") for stem in {spelling.removeprefix("q"), spelling.removesuffix("q")} - {spelling}
        ]
        if not (found := sorted(filter(owners.__contains__, stems))):
            return {}
        cells = self.table.categories(name)[1]
        if len(cells) > 50 or any(is_number(cell) and not SMALL_CODE.fullmatch(cell) for cell in cells):
            return {}
        return {"long_name": "quality flag", SPELT_OUT: f"code_{found[0]}"}

    # These four make the columns an `Assessment`'s neighbours.

    def fits(self, name: str) -> bool:
        return True

    def numbers(self, name: str) -> Array:
        return self.table.numbers(name)

    def dates(self, name: str) -> Array:
        return self.table.dates(name, self.source.time_zone or "UTC", self.source.date_order)

    def codes(self, name: str) -> Array:
        codes = self._recent_codes.pop(name) if name in self._recent_codes else self._codes(name)
        self._recent_codes = dict([*self._recent_codes.items(), (name, codes)][-8:])
        return codes

    def _codes(self, name: str) -> Array:
        places, distinct = pd.factorize(self.table.text(name))
        codes = [
            np.nan if cell.lower() in NO_FLAG else as_code(re.sub(",0+$", "", cell)) for cell in distinct
        ]
        return np.array(codes, object if any(isinstance(code, str) for code in codes) else float)[places]

    def times(self, usual_zone: str | None) -> Array:
        """Return the rows' times. `usual_zone` is that of dates for which nothing states one."""
        by_row = None if self.source.time_zone else zones.column_of(self.table)
        if by_row is None:
            return self._times(self.source, usual_zone)
        before = set(self.taken)

        def dates_in(zone: str) -> Array:
            self.taken = {*before, by_row}
            return self._times(self.source.model_copy(update={"time_zone": zone}), None)

        if self._states_zone():
            return self._times(self.source, usual_zone)
        return zones.dates_by_row(self.table, by_row, dates_in)

    def _states_zone(self) -> bool:
        """Say whether the time column's header gives a zone. A column of zones is then the station's."""
        name = self.table.find(*NAMES["time"])
        units = self.units(name, "time") if name else None
        return plain_name(name or "").endswith("_utc") or bool(
            units and (zones.named_in(units) or " since " in units)
        )

    def _times(self, source: Source, usual_zone: str | None) -> Array:
        """Read the time from one column, from a date and a clock, or from year, month, day and so on."""
        table = self.table
        name = table.find(*NAMES["time"][:-1])
        if not name and all(map(table.find, CALENDAR[:3])):
            parts = [self.take(part) for part in CALENDAR]
            return calendar_dates(table, parts, source.time_zone or usual_zone)
        counts = list(filter(None, map(table.find, CALENDAR)))  # one alone, as in a yearly census, is a time
        if not (name := self.take(*NAMES["time"], *(counts if len(counts) == 1 else ()))):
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
            return as_times(table.numbers(name), name, units, source)
        elif table.is_numeric(name) and (serial := table.numbers(name) < 1e6).any():
            advice = 'is a count; for a spreadsheet\'s, set units.time = "days since 1899-12-30"'
            raise table.fault(int(serial.argmax()), name, advice)
        stated = units or ("UTC" if plain_name(name).endswith("_utc") else None)
        zone = source.time_zone or (zones.named_in(stated) if stated else usual_zone)
        return table.dates(name, zone, self.source.date_order)

    def frame(self, time: Array, instruments: tuple[str, ...]) -> Channel:
        """Return what all of the table's variables share, as a channel of zeros."""
        frame = self._placed(Channel(np.broadcast_to(0.0, len(time)), None, time, line=self.table.lines))
        if frame.geographic and not frame.dated and self.source.geographic is None:
            raise InputError(
                f"{self.table.path}: the times are plain numbers beside longitudes and latitudes; set "
                'units.time, as in "days since 2020-01-01", or geographic = true to keep the numbers'
            )
        if name := self.take(*instruments):
            places, names = pd.factorize(self.table.text(name))  # so that equal names share one string
            frame = replace(frame, instrument=unguarded(pd.Series(names)).to_numpy(object)[places])
        return frame

    def _placed(self, frame: Channel) -> Channel:
        east, north = self.take(*NAMES["longitude"]), self.take(*NAMES["latitude"])
        if east and north:
            self._spare = set(filter(None, map(self.table.find, "xy"))) - self.reserved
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
            return np.broadcast_to(np.nan, len(self.table))
        return coordinates.as_lengths(self.table.numbers(name), name, self.units(name), self.source)

    def depths(self, names: tuple[str, ...], usual_units: str | None = None) -> Array | None:
        for name in filter(None, map(self.table.find, names)):
            units = self.units(name, "depth") or usual_units
            is_data = setting_for(self.source.rename, name) or matching(self.source.quality, name) == "none"
            if coordinates.is_vertical(name, units) and not is_data:
                self.taken.add(name)
                return coordinates.as_depths(self.table.numbers(name), name, units, "", self.source)
        return None


def without_ignored(table: Table, source: Source) -> Table:
    if not source.ignore:
        return table
    return replace(table, cells=table.cells.drop(columns=list(filter(source.ignores, table.names))))


def calendar_dates(table: Table, names: list[str | None], zone: str | None) -> Array:
    """Return the dates in columns of year, month, day, hour, minute and second. Absent ones are None."""
    dates = np.empty(len(table), "datetime64[ns]")
    for start in range(0, len(table), CHUNK):  # the dates pass through text, which takes much memory
        rows = slice(start, start + CHUNK)
        dates[rows] = _calendar_dates(replace(table, cells=table.cells.iloc[rows]), names, zone)
    return dates


def _calendar_dates(table: Table, names: list[str | None], zone: str | None) -> Array:
    parts = [table.numbers(name) if name else np.zeros(len(table)) for name in names]
    for name, part in zip(names[:5], parts, strict=False):
        if name and (bad := (part % 1 > 0) | (np.abs(part) > 9999)).any():
            raise table.fault(int(bad.argmax()), name, "is not a whole number of the calendar")
    parts[0] = parts[0] + np.select([parts[0] < 69, parts[0] < 100], [2000, 1900], 0)
    y, m, d, h, n, s = (pd.Series(np.nan_to_num(part).astype(int)).astype(str).str.zfill(2) for part in parts)
    text = (y + "-" + m + "-" + d + " " + h + ":" + n + ":" + s).where(np.isfinite(parts).all(axis=0), "")
    dates = replace(table, cells=pd.DataFrame({"date": text}).set_axis(table.lines)).dates("date", zone)
    return dates + np.round(np.nan_to_num(parts[5]) % 1 * 1e6).astype("timedelta64[us]")
