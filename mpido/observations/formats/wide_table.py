"""Tables with one column a variable: ERDDAP's, tide gauges', loggers'."""

from dataclasses import replace
from functools import partial

import numpy as np

from mpido.observations import flags
from mpido.observations.channel import Channel, Contents, Offer
from mpido.observations.coordinates import NAMES, blaming_units
from mpido.observations.formats.columns import Columns
from mpido.observations.units import error_scale
from mpido.tables import plain_name

ERROR_SUFFIXES = ("_error", "_err", "_std", "_sd", "_uncertainty")


def contents(columns: Columns) -> Contents:
    table = columns.table
    frame = columns.frame(columns.times(usual_zone=None), NAMES["instrument"])
    if frame.dated:
        frame = replace(frame, depth=columns.depths(NAMES["depth"]))
    shared_flags = [columns.take(name) for name in ("flag", "qc", "quality_level", "position_qc", "time_qc")]
    frame = replace(frame, faults=columns.unfit(list(filter(None, shared_flags))))
    error = columns.take("error", "analysis_error")
    plain = {plain_name(name) for name in table.names}
    companions = {name + suffix for name in plain for suffix in (*flags.SUFFIXES, *ERROR_SUFFIXES)}
    labels = [name for name in columns.others() if plain_name(name) not in companions]
    labels = [name for name in labels if not name.startswith("Unnamed:")]
    offers = [Offer(label, "", partial(_load, columns, frame, label, error)) for label in labels]
    if not frame.dated:  # any name may be a variable's, so columns of text are told apart by their cells
        offers = [offer for offer in offers if table.is_numeric(offer.label)]
    drifter = "drifter" in plain or not any(map(table.is_numeric, labels))
    return Contents("a table", offers, frame.dated, lambda: frame, drifter)


def _load(columns: Columns, frame: Channel, label: str, shared_error: str | None) -> Channel:
    table = columns.table
    channel = replace(frame, value=table.numbers(label), units=columns.units(label))
    if own := columns.unfit(list(filter(None, (table.find(label + suffix) for suffix in flags.SUFFIXES)))):
        channel = replace(channel, faults={"flagged": own["flagged"] | frame.faults.get("flagged", False)})
    if name := table.find(*(label + suffix for suffix in ERROR_SUFFIXES)) or shared_error:
        errors, units = table.numbers(name), columns.units(name)
        if units and channel.units and units != channel.units:
            with blaming_units(columns.source, name, units):
                errors = errors * error_scale(units, channel.units)
        channel = replace(channel, error=np.where(errors > 0, errors, np.nan))
    return channel
