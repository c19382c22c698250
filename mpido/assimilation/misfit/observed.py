"""What stored runs give for one time's readings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.analysis import CycleReadings
from mpido.assimilation.local.observed import errors_given, errors_of_means
from mpido.assimilation.misfit.process import Misfits, as_departures
from mpido.assimilation.misfit.settings import ErrorSettings, places_at
from mpido.assimilation.observation_operator import SensorGroup
from mpido.errors import Diverged
from mpido.models.external.playback import Playback

LOGARITHM = "log "


class Seen(NamedTuple):
    keys: Array  # of each reading's series
    misfits: Misfits


def series_key(sensors: SensorGroup) -> str:
    """A quantity that depends on a column such as a bearing is another one for each instrument."""
    measure = sensors.measure
    has_columns = not measure.formula.names.isdisjoint(sensors.known.keys() - {"x", "y", "t", "depth"})
    return (
        LOGARITHM * measure.lognormal
        + measure.variable
        + f" ({measure.instrument})" * (has_columns and bool(measure.instrument))
    )


def seen_by(
    playback: Playback, settings: ErrorSettings, readings: CycleReadings, time: float
) -> tuple[Seen, Seen]:
    """Return the readings' misfits, and those of their superobservations if they have any. Collective."""
    count, members, space = readings.operator.size, playback.members_at(time), playback.space
    nudged = settings.parameters(np.eye(len(settings.medians))).diagonal()
    parameters = np.where(np.eye(len(nudged), dtype=bool), nudged, settings.medians)
    steps = settings.effects(np.ones(len(nudged)))
    keys, places = np.empty(count, object), np.zeros((count, 5))
    values, slopes = np.empty((count, len(members))), np.empty((count, len(nudged)))
    for rows, sensors in readings.operator.groups:
        fields = sensors.inputs(members, members[:, :0])
        values[rows] = sensors.read(np.hstack([fields, np.tile(settings.medians, (len(fields), 1))])).T
        at_mean = sensors.read(
            np.hstack([np.tile(fields.mean(axis=0), (1 + len(nudged), 1)), [settings.medians, *parameters]])
        )
        slopes[rows] = (at_mean[0] - at_mean[1:]).T / steps[0]
        x, y = sensors.centres["x"], sensors.centres["y"]
        x, y = space.reader.projection.to_lonlat(x, y) if space.reader.projection else (x, y)
        x, y = (x, y) if settings.extent else (0 * x, 0 * y)
        places[rows] = places_at(x, y, sensors.centres.get("depth", 0 * x), time, settings.geographic)
        keys[rows] = series_key(sensors)
    if not np.isfinite(values).all():
        raise Diverged("its predictions of the readings are not finite")
    mean = values.mean(axis=1)
    departures = as_departures(values - mean[:, None])

    def misfits(parts: list[Array], errors_at: Callable[[CycleReadings, Array], Array]) -> Misfits:
        places, values, departures, slopes = parts
        errors, *others = (errors_at(readings, own) for own in [settings.medians, *parameters])
        error_slopes = np.log(np.reshape(others, (len(nudged), len(errors))) / errors).T / steps[1]
        tiers = np.zeros(len(errors), int)
        return Misfits(places, values, errors, departures, slopes, error_slopes, tiers, tiers > 0)

    parts = [places, readings.values - mean, departures, slopes]
    each = Seen(keys, misfits(parts, errors_given))
    if superobs := readings.superobs:
        keys, parts = keys[superobs.heads], [superobs.weights @ part for part in parts]
    return each, Seen(keys, misfits(parts, errors_of_means))
