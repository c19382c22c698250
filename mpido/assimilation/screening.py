"""Leaving out the readings that a candidate cannot see, withholding some, and averaging dense ones."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.assimilation.experiment import Experiment
from mpido.assimilation.measures import fields_read, needs_of
from mpido.errors import InputError
from mpido.io.coordinates import wrapped
from mpido.models.frame import Frame
from mpido.models.model import Model
from mpido.models.resolving import fill
from mpido.observations.merge import average_to_cells
from mpido.observations.readings import WITHHELD, Readings
from mpido.observations.sensors import Needs
from mpido.observations.superobservations import STRAY, Scales, last_of_map
from mpido.randomness import generator
from mpido.settings.mistakes import Mistake

LASTING = 0.25  # of a time scale, for which a reading's error lasts


def screened(experiment: Experiment, models: Sequence[Model], readings: Readings, frame: Frame) -> Readings:
    """Return the readings that a run uses. All candidates are scored on the same ones."""
    _check_frame(experiment, readings, frame)
    time = experiment.settings.time
    readings = _without(readings, lambda part: frame.seconds(part) < time.start, "before_start")
    if (end := time.end) is not None:
        readings = _without(readings, lambda part: frame.seconds(part) > end, "after_end")
    readings = _without(readings, partial(_outside_any, models, frame), "outside_domain")
    readings = _without(readings, partial(_on_any_land, models, frame), "on_land")
    readings = _readable(experiment, models, readings, frame)
    if readings.read and not len(readings):
        counts = ", ".join(f"{count} {reason}" for reason, count in readings.rejected.items())
        raise InputError(f"{', '.join(readings.files) or experiment.name}: no reading can be used ({counts})")
    return _with_withheld(experiment, readings, frame)


def _without(readings: Readings, test: Callable[[Readings], Array], reason: str) -> Readings:
    return readings.without(np.concatenate(list(map(test, readings.blocks()))), reason)


def _outside_any(models: Sequence[Model], frame: Frame, readings: Readings) -> Array:
    x, y = frame.positions(readings)
    return np.any([_outside(model, readings, x, y) for model in models], axis=0)


def _on_any_land(models: Sequence[Model], frame: Frame, readings: Readings) -> Array:
    x, y = frame.positions(readings)
    return np.any([model.is_land(x, y) for model in models], axis=0)


def _check_frame(experiment: Experiment, readings: Readings, frame: Frame) -> None:
    if readings.dated and not frame.origin:
        raise InputError(
            f"{readings.origin(0)}: the times are dates, but {experiment.name} counts time in plain numbers; "
            "set time.start to a date"
        )
    if readings.geographic and experiment.truth.is_gridded and not frame.map_projection:
        raise InputError(
            f"{readings.origin(0)}: the positions are longitudes and latitudes, but {experiment.name} has no "
            "[mesh]; if they are the model's x and y, set geographic = false in the file's entry"
        )


def _outside(model: Model, readings: Readings, x: Array, y: Array) -> Array:
    if model.is_gridded and not model.domain:  # see _readable
        return np.zeros(len(x), bool)
    if model.points > 1:
        positions = readings.table[["x", "y"] if model.domain else ["x"]]
        for row in np.flatnonzero(positions.isna().any(axis=1))[:1]:
            raise InputError(f"{readings.origin(row)}: the reading needs a position")
    if model.domain:
        x, y = model.domain.from_corner(x, y)
        return ~((x >= 0) & (x <= model.domain.size[0]) & (y >= 0) & (y <= model.domain.size[1]))
    return (model.points > 1) & ((x.round() < 0) | (x.round() >= model.points))


def _readable(experiment: Experiment, models: Sequence[Model], readings: Readings, frame: Frame) -> Readings:
    """Leave out the readings that need a field where, or when, a model with its own grid has none."""
    for model in (model for model in models if model.is_gridded and not model.domain):
        table, faults = readings.table, defaultdict[str, Array](partial(np.zeros, len(readings), bool))
        points = {**frame.places(readings), "t": frame.seconds(readings)}
        points |= {"depth": table["depth"].to_numpy(float)} if model.has_depth else {}
        for variable, rows in table.groupby("variable", observed=True).indices.items():
            for field in fields_read(experiment.settings, model, str(variable)):
                own = {name: values[rows] for name, values in points.items()}
                for reason, where in model.unreadable(field, own).items():
                    faults[reason][rows] |= where
        kept = np.arange(len(readings))
        for reason, where in faults.items():
            readings, kept = readings.without(where[kept], reason), kept[~where[kept]]
    return readings


def _with_withheld(experiment: Experiment, readings: Readings, frame: Frame) -> Readings:
    observations, table = experiment.settings.observations, readings.table
    if observations.withhold.constant == 0 and not observations.withhold_share:
        return readings
    known = {name: table[name].to_numpy(float) for name in table.select_dtypes(float) if name != "time"}
    known |= {**frame.places(readings), "t": frame.seconds(readings)}
    try:
        rule = fill(observations.withhold, (), {}, known.keys() - {"value"})
    except Mistake as mistake:
        raise experiment.error(f"observations.withhold: {mistake.args[1]}") from None
    positions = frame.from_corner(table["x"].to_numpy(float), table["y"].to_numpy(float))
    withheld = _lots(experiment.settings.seed, *positions) < observations.withhold_share
    if len(table) and withheld.all():
        raise experiment.error("observations.withhold_share: it draws every position; use withhold")
    withheld |= (np.nan_to_num(rule.evaluate(known)) != 0) | (known.get(WITHHELD, 0) > 0)
    return replace(readings, table=table.assign(**{WITHHELD: withheld.astype(float)}))


def _lots(seed: int, x: Array, y: Array) -> Array:
    """Return a uniform number for each reading that depends on the seed and its position alone."""
    bits = np.full(len(x), generator(seed, "withheld").integers(2**63), np.uint64)
    for position in (x, y):
        place = np.nan_to_num(position).round(7) + 0.0
        bits = pd.util.hash_array(bits ^ place.view(np.uint64))
    return bits / 2.0**64


def error_scales(experiment: Experiment) -> Scales:
    """Return where and for how long errors are alike, by what the coarsest candidate can represent."""
    observations = experiment.settings.observations
    models = [model for model in experiment.candidates.values() if model.domain]
    if experiment.is_twin or not observations.correlation:  # a twin draws its errors independently
        return Scales()
    if any(model.takes_maps for model in models):  # it carries what neighbours share
        return Scales()
    if not models:
        return Scales(time=observations.correlation_time or 0.0)
    cell, patch, time_scale = np.max([_resolved(model) for model in models], axis=0).tolist()
    time = observations.correlation_time or LASTING * time_scale
    screened = all(model.filter.outlier_rate for model in models)  # all must be scored on the same means
    return Scales(cell, observations.patch or patch, time, STRAY * screened)


def _resolved(model: Model) -> tuple[float, float, float]:
    """Return the cell, the patch and the time scale. There are as many patches as shapes of model error."""
    assert model.domain
    patch = max(math.sqrt(math.prod(model.domain.size) / model.error_shapes), model.domain.width)
    return model.domain.width, patch, model.typical_time.length


def with_whole_maps(readings: Readings, frame: Frame, needs: Needs, scales: Scales) -> Readings:
    """Give one time to each swath, or round of stations, whose readings come in a moment."""
    if not scales.cell:
        return readings
    table, seconds = readings.table, frame.seconds(readings)
    last = last_of_map(needs.masked(table).assign(time=seconds), scales.time)
    if (seconds[last] == seconds).all():
        return readings
    return replace(readings, table=table.assign(time=table["time"].to_numpy()[last])).in_order()


def averaged_to_cells(
    experiment: Experiment, models: Sequence[Model], readings: Readings, frame: Frame
) -> Readings:
    """Average over the cells of the coarsest grid."""
    if not (grids := [model.domain for model in models if model.domain]):
        raise experiment.error("observations.average_to_cells: the model has no grid")
    grid = max(grids, key=lambda grid: grid.width)
    x, y = grid.from_corner(*frame.positions(readings))
    x_edges, y_edges = (np.r_[np.arange(cells) * grid.width, np.inf] for cells in grid.cells)
    flat = replace(readings, table=readings.table.assign(x=x, y=y), geographic=False)
    needs = needs_of(experiment.settings, models)
    needs = replace(needs, always=needs.always | {WITHHELD})
    flat = average_to_cells(flat, x_edges, y_edges, experiment.settings.observations.correlation, needs)
    if not (frame.map_projection and readings.geographic):
        x, y = flat.table["x"] + grid.origin[0], flat.table["y"] + grid.origin[1]
        return replace(flat, table=flat.table.assign(x=x, y=y))
    lon, lat = frame.map_projection.to_lonlat(flat.table["x"], flat.table["y"])
    table = flat.table.assign(x=wrapped(lon).round(9), y=lat.round(9))
    return replace(flat, table=table, geographic=True).in_order()
