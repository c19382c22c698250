"""From one channel of a file to readings: units, faults, position, depth and errors."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io.coordinates import ABOVE_WATER, on_the_globe, wrapped
from mpido.io.settings import blaming_units, setting_for
from mpido.io.units import conversion, tidy
from mpido.observations.channel import Channel, Use
from mpido.observations.compact import CodedTable
from mpido.observations.heights import at_standard_height
from mpido.observations.merge import average_over_depth
from mpido.observations.packed import FILE, LINE, PackedReadings, packed
from mpido.observations.quantities import Quantity
from mpido.observations.readings import ERROR_FORMULA, error_columns
from mpido.observations.source import Source


def prepare(
    channel: Channel, label: str, name: str, quantity: Quantity | None, source: Source, trusted: bool
) -> PackedReadings:
    """Return the readings of the file's `label` under the model's `name`.

    A `trusted` channel, from mpido's own table or with plain times, needs no units and may hold any value.
    """
    names = (label, name, quantity.name if quantity else name)
    units = setting_for(source.units, *names) or channel.units
    scale, offset, target = _conversion(units, label, quantity, source, trusted)
    if not trusted and np.isnan(channel.x).all():  # a station somewhere on Earth
        channel = replace(channel, geographic=True)
    channel = _placed(channel, source)
    keep, rejected = _screened(channel, source)
    table = _table(channel, keep, name, source)
    if (scale, offset) != (1, 0):
        value = table["value"] * scale + offset
        error = np.where(table["lognormal"], table["error"], tidy(table["error"] * scale))
        table = table.assign(value=value.round(10) if offset else tidy(value), error=error)
    has_error = _set_error(source, names) is not None
    uses = {
        other: _settled(other, use, name, has_error, source) for other, use in channel.ancillaries.items()
    }
    remarks = [
        f"  {'applied' if use.applied else 'not applied'}: {other}, {use.how}" for other, use in uses.items()
    ]
    applied = tuple(other for other, use in uses.items() if use.applied)
    note = f"{name} from {label}" + (f", {units} as {target}" if units else "")
    left_out = Counter({(str(source.path), reason): count for reason, count in rejected.items()})
    readings = PackedReadings(
        table,
        left_out=left_out,
        geographic=channel.geographic,
        files=(str(source.path),),
        notes=(note, *remarks),
        applied=applied,
    )
    if limits := setting_for(source.limits, *names):
        readings = readings.without(_beyond(table["value"], *limits), "out_of_range")
    elif quantity and not trusted:
        readings = _within(readings, quantity, label, units, source)
    readings = _with_errors(readings, names, source, trusted)
    if quantity and not quantity.in_water:
        if channel.depth is not None or source.height:
            return packed(at_standard_height(readings.unpacked(), quantity, source))
    elif channel.depth is not None and source.keeps_depths:
        top, bottom = source.depth if "depth" in source.model_fields_set else (0.0, np.inf)
        depth = np.nan_to_num(readings.table["depth"])
        readings = readings.without(_beyond(depth, top or -ABOVE_WATER, bottom), "outside_layer")
    elif channel.depth is not None:
        return _in_layer(readings, *source.depth)
    return replace(readings, table=readings.table.recoded("value", "error"))


def _set_error(source: Source, names: tuple[str, ...]) -> float | str | None:
    return setting_for(source.error, *names) if isinstance(source.error, dict) else source.error


def _settled(other: str, use: Use, name: str, has_error: bool, source: Source) -> Use:
    """Let an error in the settings overrule the file's. Without one, a doubt about the file's is fatal."""
    if use.of_error and has_error:
        return Use(False, "the error is set")
    if use.of_error and not use.applied:
        raise InputError(
            f'{source.path}: {other} {use.how}, or else error = {{ "{name}" = 0.1 }} or ignore = ["{other}"]'
        )
    return use


def _conversion(
    units: str | None, label: str, quantity: Quantity | None, source: Source, trusted: bool
) -> tuple[float, float, str]:
    target = quantity.units if quantity else None
    if (trusted and units in (None, "1")) or (units is None and target == "psu"):
        return 1.0, 0.0, target or "1"
    if units is None:
        raise InputError(f'{source.path}: {label} has no units; set units."{label}", such as "{target or 1}"')
    with blaming_units(source, label, units):
        return conversion(units, target)


def _placed(channel: Channel, source: Source) -> Channel:
    geographic = source.geographic
    if source.position is None:
        return channel if geographic is None else replace(channel, geographic=geographic)
    x, y = source.position
    geographic = channel.dated if geographic is None else geographic
    if geographic and not on_the_globe(x, y):
        raise InputError(
            f"{source.path}: position is longitude and then latitude, which cannot be {x:g}, {y:g}"
        )
    return replace(channel, x=wrapped(np.array(x)) if geographic else x, y=y, geographic=geographic)


def _screened(channel: Channel, source: Source) -> tuple[Array, dict[str, int]]:
    """Return which cells are fit to use, and count the others under the first reason that applies."""
    missing = np.isnan(channel.value) | np.isin(channel.value, source.missing) | pd.isna(channel.time)
    for part in (channel.x, channel.y, channel.depth):
        if part is not None and np.isfinite(part).any():
            missing = missing | np.isnan(part)
    faults = [("missing", missing), *channel.faults.items()]
    if channel.geographic:
        faults.append(("bad_position", ~on_the_globe(channel.x, channel.y) & np.isfinite(channel.x)))
    keep = np.broadcast_to(channel.exists, channel.value.shape).copy()
    rejected: Counter[str] = Counter()
    for reason, where in faults:
        rejected[reason] += int(np.count_nonzero(keep & where))
        keep &= ~where
    return keep, dict(+rejected)


def _table(channel: Channel, keep: Array, name: str, source: Source) -> CodedTable:
    parts = {key: getattr(channel, key) for key in ("time", "x", "y", "value", "error", "lognormal")}
    parts |= channel.extras | ({} if channel.depth is None else {"depth": channel.depth})
    parts |= {"variable": name, "instrument": source.instrument or channel.instrument}
    return CodedTable.selected(parts | {FILE: 0, LINE: channel.line}, keep)


def _beyond(values: Array, low: float, high: float) -> Array:
    return ~((values >= low) & (values <= high))


def _within(
    readings: PackedReadings, quantity: Quantity, label: str, units: str | None, source: Source
) -> PackedReadings:
    """Leave out impossible values. If most are, and they vary, the units are wrong."""
    value = readings.table["value"]
    impossible = _beyond(value, *quantity.possible)
    if 2 * impossible.sum() > len(value) and len(np.unique(value[impossible])) > 2:
        raise InputError(
            f"{source.path}: most values of {label} are impossible for {quantity.name}, such as "
            f'{value[impossible][0]:g} {quantity.units}; if they are not in {units}, set units."{label}"'
        )
    return readings.without(impossible, "out_of_range")


def _with_errors(
    readings: PackedReadings, names: tuple[str, ...], source: Source, trusted: bool
) -> PackedReadings:
    lognormal = bool(setting_for(dict.fromkeys(source.lognormal, True), *names))
    if (logarithmic := readings.table["lognormal"] | lognormal).any():
        readings = readings.without(logarithmic & (readings.table["value"] <= 0), "not_positive")
    table = readings.table
    if lognormal:  # to first order, the relative error is that of the logarithm
        table = table.assign(lognormal=True, error=table["error"] / (1 if trusted else table["value"]))
    error = _set_error(source, names)
    if error is not None:
        table = table.drop(ERROR_FORMULA).assign(**error_columns(error))
    return replace(readings, table=table)


def _in_layer(readings: PackedReadings, top: float, bottom: float) -> PackedReadings:
    if readings.lacking("depth").all():
        return replace(readings, table=readings.table.drop("depth").recoded("value", "error"))
    readings = readings.without(
        _beyond(readings.table["depth"], top or -ABOVE_WATER, bottom), "outside_layer"
    )
    first, *others = readings.notes
    notes = (f"{first}, averaged between {top:g} and {bottom:g} m deep", *others)
    return replace(packed(average_over_depth(readings.unpacked(), top, bottom)), notes=notes)
