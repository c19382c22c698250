"""Units as files spell them, converted by pint, and times counted from a date."""

import re
from datetime import timedelta

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.tables.cells import time_zone

# Spellings that pint lacks or would misread (ms-1 is not per millisecond), and the commonest that it knows.
SPELLINGS = {
    "degC": r"(deg(rees?)?|°|º)?[ _.]?(c|celsius|celcius|centigrade)",
    "degF": r"(deg(rees?)?|°|º)?[ _.]?(f|fahrenheit)",
    "K": r"(deg(rees?)?|°|º)?[ _.]?(k|kelvins?)",
    "m/s": r"(m|met(er|re)s?)( ?/ ?| per )(s|sec|second)|m[ .]?s(\^|\*\*)?-1",
    "cm/s": r"cm/s(ec)?|cm[ .]?s(\^|\*\*)?-1",
    "mm/s": r"mm[ .]?s(\^|\*\*)?-1",
    "knot": r"kts?|knots?",
    "m": r"m|met(er|re)s?",
    "cm": r"cm",
    "mm": r"(?-i:mm|MM|Mm)",
    "km": r"km",
    "ft": r"ft|feet",
    "s": r"s|secs?|seconds?",
    "hPa": r"mb|hpa",
    "dbar": r"db|dbars?|decibars?",
    "degree": r"°|deg(rees?)?[ _]?(t|true)?",
    "psu": r"psu|pss([-_ ]?78)?|ppt|1e-0?3|0?\.001|‰|g/kg|g kg-1",
    "mg/m^3": r"mg ?/ ?m\^?[3³]|mg[ .]m\^?-3|[uµμ]g/l",
}
SECONDS = {"d": 86400.0, "h": 3600.0, "min": 60.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
STEPS = {
    "d": "d|days?",
    "h": "h|hrs?|hours?",
    "min": "mins?|minutes?",
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|milliseconds?",
    "us": "us|microseconds?",
    "ns": "ns|nanoseconds?",
}


def _usual(units: str, spellings: dict[str, str] = SPELLINGS) -> str:
    units = units.strip()
    return next((name for name, form in spellings.items() if re.fullmatch(form, units, re.IGNORECASE)), units)


def is_pressure_depth(units: str) -> bool:
    return _usual(units) == "dbar"


def conversion(units: str, target: str | None) -> tuple[float, float, str]:
    """Return the scale and offset that turn `units` into `target`, or else into SI, and the result's units.

    Raises ValueError, which completes a sentence about the units.
    """
    units = _usual(units)
    if units == target or (units == "1" and target in (None, "psu")):
        return 1.0, 0.0, target or "1"
    if target is None and units in ("m", "s", "m/s", "degC", "psu", "degree"):
        return 1.0, 0.0, units
    # pint evaluates what it is given, so towers of powers must not reach it.
    if len(units) > 60 or re.search(r"\d\)*\s*(\*\*|\^)|(\*\*|\^|[a-zA-Z])[-+(]*\d{3}", units):
        raise ValueError("are not understood")
    from cf_xarray.units import units as registry

    try:
        step = registry.parse_expression(units)
        zero, million = (registry.Quantity(n * float(step.magnitude), step.units) for n in (0, 1e6))
        base = million.to_base_units().units
    except Exception:  # pint's parser raises errors of many kinds
        raise ValueError("are not understood") from None
    if target is None and million.check("[temperature]"):
        target = "degC"
    if target and (target == "psu" or not million.is_compatible_with(target)):
        raise ValueError(f"cannot be converted to {target}")
    offset, far = (float(number.to(target or base).magnitude) for number in (zero, million))
    return float(f"{(far - offset) / 1e6:.15g}"), offset, target or f"{base:~C}" or "1"


def converted(values: Array, units: str, target: str) -> Array:
    scale, offset, _ = conversion(units, target)
    return values if (scale, offset) == (1, 0) else tidy(values * scale + offset)


def error_scale(units: str, value_units: str) -> float:
    """Return the factor that turns an error in `units` into one in the units of its value."""
    scale, _, common = conversion(value_units, None)
    return conversion(units, common)[0] / scale


def tidy(values: Array) -> Array:
    """Return doubles without the digits that only binary arithmetic or single precision put there."""
    if values.dtype == np.float32:
        codes, distinct = pd.factorize(values.ravel(), use_na_sentinel=False)
        return distinct.astype(str).astype(float)[codes].reshape(values.shape)
    size = np.where(np.isfinite(values) & (values != 0), np.abs(values), 1.0)
    shift = 10.0 ** np.clip(11 - np.floor(np.log10(size)), 0, 300)
    return np.round(values * shift) / shift


def counts_from_date(units: str | None) -> bool:
    return " since " in (units or "").lower()


def dates_since(counts: Array, units: str, zone: str | None = None, calendar: str = "standard") -> Array:
    """Decode CF times such as "days since 1950-1-1". `zone` is that of a reference date that states none."""
    found = re.fullmatch(
        r"(\w+) +since +(\d{1,4})-(\d\d?)-(\d\d?)(?:[t ]+(\d\d?)(?::(\d\d?))?(?::(\d\d?(?:\.\d*)?))?)? *(.*)",
        units.strip(),
        re.IGNORECASE,
    )
    if not found or (step := SECONDS.get(_usual(found[1], STEPS))) is None:
        raise ValueError('are not like "days since 2020-01-01"')
    if calendar.lower() not in ("standard", "gregorian", "proleptic_gregorian"):
        raise ValueError(f"use the calendar {calendar!r}, whose days are not real dates")
    year, month, day = (int(found[i]) for i in (2, 3, 4))
    try:
        midnight = np.datetime64(f"{year:04}-{month:02}-{day:02}", "s")
        place = time_zone(re.sub(r"^(?=\d)", "+", found[8]) or zone or "UTC")
        east = (place.utcoffset(midnight.item()) or timedelta()).total_seconds()
    except ValueError:
        raise ValueError("have an impossible date or time zone") from None
    start = (
        midnight.astype(float)
        - east
        + 3600 * int(found[5] or 0)
        + 60 * int(found[6] or 0)
        + float(found[7] or 0)
    )
    if (year, month, day) < (1582, 10, 15) and calendar.lower() != "proleptic_gregorian":
        march_year = year - (month < 3)  # the reference is a date of the Julian calendar
        start += 86400 * (march_year // 100 - march_year // 400 - 2)
    seconds = start + counts.astype(float) * step
    present = np.isfinite(seconds)
    if (np.abs(seconds[present]) > 9e9).any():
        raise ValueError("give dates outside the years 1685 to 2255")
    ticks = 1 if step > 60 else 1000  # a fraction of a day or an hour stands for a whole second
    nanoseconds = np.round(np.where(present, seconds, 0) * ticks).astype(np.int64) * (10**9 // ticks)
    return np.where(present, nanoseconds.astype("datetime64[ns]"), np.datetime64("NaT", "ns"))
