"""What a user wants to learn about, and the readings on offer for it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.assimilation.experiment import ExperimentSettings
from mpido.assimilation.gathering import observable
from mpido.assimilation.measures import measure
from mpido.assimilation.schedule import Schedule
from mpido.assimilation.screening import screened
from mpido.case.case import Case
from mpido.case.settings import CaseSettings
from mpido.errors import InputError
from mpido.models.model import Model
from mpido.observations.coded_numbers import without_codes
from mpido.observations.readings import ERROR_FORMULA, Readings
from mpido.settings.mistakes import Mistake, suggestion

MAX_COUNT, MAX_PLACES, MAX_LEADS = 100, 20_000, 100
REGION_PLACES = 300
OFFERED_DEPTHS = 4  # of a model that brings its own levels
Box = Sequence[float]  # west, east, south and north, as readings give positions


@dataclass(frozen=True)
class Question:
    about: str | None = None  # "model", "state", a field or a parameter; by default whichever is still open
    count: int = 3
    region: Box | None = None  # of the state or the field
    within: Box | None = None  # where sensors can go
    errors: Mapping[str, float | None] = field(default_factory=dict)  # by variable; None: as in the run
    leads: Sequence[float] = ()
    places: int = 600

    def __post_init__(self) -> None:
        for name, value, most in (("count", self.count, MAX_COUNT), ("places", self.places, MAX_PLACES)):
            if not 1 <= value <= most:
                raise InputError(f"--{name}: it must be from 1 to {most:,}, not {value}")
        if len(self.leads) > MAX_LEADS or not all(0 < lead < math.inf for lead in self.leads):
            raise InputError(f"--leads: give up to {MAX_LEADS} positive times")
        for name, error in self.errors.items():
            if error is not None and not 0 < error < math.inf:
                raise InputError(f"--variables: the error of {name} must be positive")
        for name, box in {"region": self.region, "within": self.within}.items():
            if box is not None and not (len(box) == 4 and np.isfinite(box).all() and box[2] < box[3]):
                raise InputError(f"--{name}: give west, east, south and north, in that order")


class SensorOffer(NamedTuple):
    """Readings that could be taken at any one time, and after them those that describe a region."""

    readings: Readings
    sensors: int
    settings: ExperimentSettings  # which say what they measure

    def at(self, time: float, model: Model) -> Schedule:
        frame, times = model.frame, np.array([time])
        table = self.readings.table.assign(time=frame.dates(times)[0] if frame.origin else time)
        return Schedule(times, replace(self.readings, table=table), frame, self.settings)


def _places(model: Model, box: Box | None, count: int) -> tuple[Array, Array]:
    """Return about so many places that cover the box evenly: cells' centres, or entries of a vector."""
    if own := model.own_cells:
        centres = own.x, own.y
    elif model.domain:
        centres = np.meshgrid(*model.domain.centres, indexing="ij", copy=False)
    else:
        length = model.points
        x = np.arange(0.0, length, math.ceil(length / count)) if length > 1 else np.array([np.nan])
        x = x[(x >= box[0]) & (x <= box[1])] if box and length > 1 else x
        return x, np.full(len(x), np.nan)
    stride = math.ceil(math.sqrt(centres[0].size / count))
    while True:
        some = tuple(slice((length - 1) % stride // 2, None, stride) for length in centres[0].shape)
        x, y = (part[some].ravel() for part in centres)
        if projection := model.map_projection:
            lon, lat = (x, y) if own else projection.to_lonlat(x, y)
            x, y = ((lon + 180) % 360 - 180).round(5), lat.round(5)
        else:
            x, y = x.round(9), y.round(9)
        if box is None:
            return x, y
        across = (
            (x - box[0]) % 360 <= (box[1] - box[0]) % 360 if projection else (x >= box[0]) & (x <= box[1])
        )
        inside = across & (y >= box[2]) & (y <= box[3])
        if stride == 1 or inside.sum() > count / 3:
            return x[inside], y[inside]
        stride = max(min(stride - 1, int(stride * math.sqrt((inside.sum() + 1) / count) + 0.5)), 1)


def _depths(model: Model) -> Array:
    """Return the surface, and a few levels that divide the rest of a model's own evenly."""
    if not ((own := model.own_cells) and len(own.depth)):
        return np.zeros(1)
    levels = np.nanmedian(own.depth.reshape(len(own.depth), -1), axis=1).astype(float)
    chosen = np.unique(np.arange(OFFERED_DEPTHS) * len(levels) // OFFERED_DEPTHS)
    return np.r_[0, levels[chosen[1:]].round(2)]


def _lattice(
    cases: Sequence[Case], kinds: pd.DataFrame, box: Box | None, count: int, option: str
) -> Readings:
    """Return a reading of each kind at each place that all the candidates can see."""
    model, frame = cases[0].truth, cases[0].truth.frame
    if model.station:
        depths = model.station_depths
        depths = depths[(depths >= box[0]) & (depths <= box[1])] if box else depths
        depths = depths[:: math.ceil(len(depths) / count) or 1].round(2)
        x, y = np.array(model.station)[:, None]
    else:
        depths = _depths(model)
        x, y = _places(model, box, math.ceil(count / len(depths)))
    table = kinds.merge(pd.DataFrame({"x": x, "y": y}), how="cross")
    table = table.merge(pd.DataFrame({"depth": depths}), how="cross") if model.has_depth else table
    table = table.assign(time=0.0, instrument="")
    readings, models = Readings(table, geographic=bool(model.map_projection)), [case.truth for case in cases]
    try:
        readings = screened(replace(cases[0], settings=CaseSettings()), models, readings, frame)
    except InputError:
        readings = readings.take(np.zeros(0, int))
    if not len(readings):
        raise InputError(f"--{option}: there is no water in that box")
    return readings


def _needs_no_column(case: Case, variable: str) -> bool:
    try:
        return bool(measure(case.settings, case.truth, (variable, "", False), ("lon", "lat")))
    except Mistake:
        return False


def _kinds(question: Question, cases: Sequence[Case], taken: pd.DataFrame) -> pd.DataFrame:
    """Return each variable on offer, with the error and the typical value that its readings have had."""
    known = observable(cases[0].settings, [case.truth for case in cases])
    usual = (
        without_codes(taken)
        .groupby("variable", observed=True)
        .agg(error=("error", "median"), value=("value", "median"), lognormal=("lognormal", "all"))
    )
    learned = set(taken["variable"][taken[ERROR_FORMULA].notna()]) if ERROR_FORMULA in taken else set()
    for name in sorted(learned.intersection(question.errors or usual.index)):
        if not question.errors.get(name):
            raise InputError(
                f"--variables: the run learned the error of {name}, so give one, as in {name}=0.1"
            )
    for name, error in question.errors.items():
        if name not in known:
            raise InputError(f"--variables: not every candidate has {name}; {suggestion(name, known)}")
        if error is None and name not in usual.index:
            raise InputError(
                f"--variables: the run has no reading of {name}, so give its error, as in {name}=0.1"
            )
    rows = {name: {"value": 1.0, "lognormal": False} for name in question.errors} | usual.to_dict("index")
    wanted = question.errors or dict.fromkeys(usual.index)
    unusable = [name for name in wanted if not all(_needs_no_column(case, name) for case in cases)]
    if unusable and (question.errors or len(unusable) == len(wanted)):
        raise InputError(
            f"--variables: {unusable[0]} needs a column of a table, which a new sensor lacks; "
            f"name a field and its error, as in {known[0]}=0.1"
        )
    return pd.DataFrame(
        {"variable": name, **rows[name], **({"error": error} if error else {})}
        for name, error in wanted.items()
        if name not in unusable
    )


def make_offer(question: Question, cases: Sequence[Case], taken: pd.DataFrame) -> SensorOffer:
    """Return the readings for a question whose subject is settled. Each case's truth is its one candidate."""
    models, settings = [case.truth for case in cases], cases[0].settings.without_models()
    known = observable(cases[0].settings, models)
    sensors = _lattice(cases, _kinds(question, cases, taken), question.within, question.places, "within")
    fields = [name for name in known if question.about in ("state", name) and name in models[0].variables]
    if not fields:
        if question.region:
            raise InputError("--region: it goes with --about state, or a field")
        return SensorOffer(sensors, len(sensors), settings)
    kinds = pd.DataFrame({"variable": fields, "error": 1.0, "value": 1.0, "lognormal": False})
    region = _lattice(cases, kinds, question.region, REGION_PLACES, "region")
    table = pd.concat([sensors.table, region.table], ignore_index=True)
    return SensorOffer(replace(sensors, table=table), len(sensors), settings)
