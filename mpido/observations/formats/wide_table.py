"""Tables with one column a variable: ERDDAP's, tide gauges', loggers'."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from mpido.io.coordinates import NAMES
from mpido.io.settings import setting_for
from mpido.io.tables import Table, plain_name
from mpido.observations.channel import Channel, Contents, Offer, Use
from mpido.observations.formats import coops, table_checks
from mpido.observations.formats.columns import Columns
from mpido.observations.heights import HEIGHT_COLUMNS, with_height_column
from mpido.observations.quality import adjusted
from mpido.observations.quality.assessment import Assessment
from mpido.observations.quality.catalogue import Catalogue
from mpido.observations.quantities import quantity_of

SENSOR_DEPTHS = tuple(
    f"{word}_depth" for word in ("sensor", "instrument", "measurement", "sample", "nominal")
)
WIND_COLUMNS = {
    "wind_speed": "speed spd",
    "wind_from_direction": "direction dir",
    "wind_speed_of_gust": "gust gusts gst",
}


def contents(columns: Columns, wanted: Collection[str] | None = None) -> Contents:
    """Offer the table's columns. Those that are `wanted` are readings, whatever their names suggest."""
    source, every = columns.source, columns.table.names
    columns.table, attributes = coops.explained(columns.table, source)
    attributes |= _as_winds(columns.table)
    columns.table, verified = coops.with_preliminary(columns.table, source)
    columns.table, calibrated = adjusted.in_table(columns.table, source)
    uses, table = verified | calibrated, columns.table

    columns.reserved |= {*attributes, *(wanted or ())}  # a flag or a variable X is no position
    frame = columns.frame(columns.times(usual_zone=None), NAMES["instrument"])
    if source.expects_depths:
        frame = replace(frame, depth=columns.depths(("depth",), usual_units="m"))
    if frame.dated and frame.depth is None:
        frame = replace(frame, depth=columns.depths((*NAMES["depth"], *SENSOR_DEPTHS)))
    for name in columns.taken & set(uses):  # an adjusted pressure
        frame = replace(frame, ancillaries=frame.ancillaries | uses[name])

    catalogue = columns.catalogue(wanted or (), attributes)
    named = [name for name in columns.others() if not name.startswith("Unnamed:")]
    labels = list(filter(catalogue.holds_readings, named))
    if not frame.dated:  # any name may be a variable's, so columns of text are told apart by their cells
        labels = list(filter(table.is_numeric, labels))
    else:
        frame = _checked(columns, frame, labels, attributes, wanted)
    offers = []
    for label in labels:
        standard_name = attributes.get(label, {}).get("standard_name", "")
        load = partial(_load, columns, catalogue, frame, label, uses.get(label, {}))
        offers.append(Offer(label, standard_name, load))
    if frame.dated:
        offers = with_height_column(offers, source)
    drifter = "drifter" in map(plain_name, every) or not any(map(table.is_numeric, labels))
    track = partial(
        Assessment(catalogue, columns, "the positions", "u").applied_to, frame, columns.taken, False
    )
    return Contents("a table", offers, frame.dated, track, drifter, columns.unoffered(labels))


def _as_winds(table: Table) -> dict[str, dict[str, str]]:
    """Return the standard names of a bare speed and direction beside gusts, which only winds have."""
    if not table.find("gust", "gusts", "gst") or table.find("wspd", "wind_speed"):
        return {}
    found = {table.find(*names.split()): standard_name for standard_name, names in WIND_COLUMNS.items()}
    return {name: {"standard_name": standard_name} for name, standard_name in found.items() if name}


def _checked(
    columns: Columns, frame: Channel, labels: list[str], attributes: dict, wanted: Collection[str] | None
) -> Channel:
    """Refuse a coordinate that would be dropped. Beside nothing but the air's quantities, z is a height."""
    source = columns.source
    asked = set(map(plain_name, [*(wanted or ()), *(source.variables or ())]))
    found = {
        name: quantity_of(name, attributes.get(name, {}).get("standard_name", ""), source) for name in labels
    }
    spare = [
        name
        for name, quantity in found.items()
        if not quantity and plain_name(name) not in asked and not setting_for(source.rename, name)
    ]
    in_water = [quantity for quantity in found.values() if quantity and quantity.in_water]
    if frame.depth is None and any(not asked or quantity.name in asked for quantity in in_water):
        table_checks.check_for_unmarked_depth(columns, spare)
    spare = [name for name in spare if in_water or plain_name(name) not in HEIGHT_COLUMNS]
    table_checks.check_other_coordinates(columns, frame, spare)
    verticals = [old for old, new in source.rename.items() if new == "depth"]
    verticals += [name for name in columns.taken if name.lower() == "z"]
    if frame.depth is None or in_water or not verticals or re.search("dep|pres", verticals[0].lower()):
        return frame
    return replace(frame, depth=-np.abs(frame.depth))


def _load(
    columns: Columns, catalogue: Catalogue, frame: Channel, label: str, uses: dict[str, Use]
) -> Channel:
    value, units = columns.table.numbers(label), columns.units(label)
    channel = replace(frame, value=value, units=units, ancillaries=frame.ancillaries | uses)
    quantity = quantity_of(label, catalogue.variables[label].get("standard_name", ""), columns.source)
    assessment = Assessment(catalogue, columns, label, quantity.name if quantity else "")
    return assessment.applied_to(channel, columns.taken)
