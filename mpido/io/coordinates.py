"""The names under which files give time, place and instrument, and their values in mpido's units."""

import re

import numpy as np

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io.settings import FileSettings, blaming_units
from mpido.io.tables import plain_name
from mpido.io.units import converted, is_convertible, usual_spelling

NAMES = {
    "time": ("time", "datetime", "date_time", "date/time", "timestamp", "time_utc", "datetime_utc",
             "date_time_utc", "timestamp_utc", "juld", "date", "t"),
    "longitude": ("longitude", "lon", "long", "lng", "nav_lon"),
    "latitude": ("latitude", "lat", "nav_lat"),
    "x": ("x",),
    "y": ("y",),
    "depth": ("depth", "deph", "zlev", "altitude", "z", "pres", "pressure", "sea_water_pressure"),
    "instrument": ("instrument", "sensor", "station", "station_id", "platform_number", "platform", "drifter",
                   "trajectory", "buoy", "wmo", "id"),
}  # fmt: skip
MEMBERS = "realization|member|ens(emble)?(_member)?|number|forecast_reference_time|forecast_period"
NOT_A_SENSORS_DEPTH = "bathy|bottom|floor|water depth|mixed"
LENGTHS = ("m", "cm", "km", "ft")
ABOVE_WATER = 2.0  # metres that waves and a pressure sensor's offset may put a reading above the surface
METRES_PER_DECIBAR = 0.993  # within 1 % down to 2000 m


def as_lengths(values: Array, label: str, units: str | None, source: FileSettings) -> Array:
    with blaming_units(source, label, units):
        return (
            values if units in (None, "", "1") or in_degrees(units) else converted(values, units or "", "m")
        )


def in_degrees(units: str | None) -> bool:
    return bool(re.match("deg|°", units or "", re.IGNORECASE))


def as_degrees(values: Array, units: str | None) -> Array:
    """Return degrees east or north."""
    if re.fullmatch("rad(ians?)?", units or "", re.IGNORECASE):
        return np.degrees(values)
    if re.fullmatch(r"d{2,3}mm(\.m+)?", units or "", re.IGNORECASE):  # as GPS receivers write them
        return np.trunc(values / 100) + np.fmod(values, 100) / 60
    is_reversed = re.fullmatch(r"(deg\w*?|°)?[ _]?(w|west|south|(?<![a-z])s)", units or "", re.IGNORECASE)
    return -values if is_reversed else values


def is_pressure(units: str | None) -> bool:
    """Say whether units are those of a pressure. Most are ruled out at once, since pint is slow to import."""
    might_be = re.search(r"pa|bar|[dm]b|psi|atm|torr|hg|n[ ./]", units or "", re.IGNORECASE)
    return bool(might_be) and is_convertible(units, "dbar")


def is_vertical(label: str, units: str | None) -> bool:
    """Say whether a variable with one of the names for depth is one. A barometer's pressure is not."""
    if "pres" not in label.lower() or usual_spelling(units or "") in ("dbar", "bar"):
        return True
    return "water" in label.lower() and is_pressure(units)


def as_depths(values: Array, label: str, units: str | None, positive: str, source: FileSettings) -> Array:
    """Return metres below the surface, from lengths or from the water's pressure."""
    if not units:
        raise InputError(f'{source.path}: {label} has no units; set units."{label}", such as "m" or "dbar"')
    if is_pressure(units):
        return converted(values, units, "dbar") * METRES_PER_DECIBAR
    depths = as_lengths(values, label, units, source)
    if positive:
        return -depths if positive.lower() == "up" else depths
    # Water is below the surface, whichever sign a file gives it.
    upward = plain_name(label) in ("altitude", "height") or np.sum(depths < 0) > np.sum(depths > 0)
    return -depths if upward else depths


def wrapped(longitudes: Array) -> Array:
    """Return longitudes in [-180, 180)."""
    inside = (longitudes >= -180) & (longitudes < 180)
    return np.where(inside, longitudes, np.round((longitudes + 180) % 360 - 180, 10))


def on_the_globe(x: Array | float, y: Array | float) -> Array:
    return (np.abs(y) <= 90) & (np.abs(x) <= 720)


def on_sphere(longitude: Array, latitude: Array) -> list[Array]:
    """Return points as unit vectors, in which neither the date line nor a pole is special."""
    east, north = np.broadcast_arrays(np.radians(longitude), np.radians(latitude))
    return [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]


def from_sphere(vector: list[Array]) -> tuple[Array, Array]:
    x, y, z = vector
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))
