"""Which readings a run uses, and when it stops for them. This is decided once, from the whole case."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.baselines import Baselines
from mpido.assimilation.experiment import Experiment, ExperimentSettings
from mpido.assimilation.gathering import binned, file_readings, twin_readings
from mpido.assimilation.measures import NORTH, error_formulas, measure, needs_of
from mpido.assimilation.screening import averaged_to_cells, error_scales, screened, with_whole_maps
from mpido.errors import InputError
from mpido.models.frame import Frame
from mpido.observations.coded_numbers import Decoded, floats_of
from mpido.observations.compact import chunks
from mpido.observations.correlated import shared_shapes
from mpido.observations.readings import ERROR_FORMULA, WITHHELD, Readings, gaussian_values
from mpido.observations.sensors import Needs
from mpido.observations.superobservations import KIND, Scales, Sites, find_sites
from mpido.parallel.communicator import SOLO, Communicator
from mpido.settings.mistakes import Mistake, dotted

MAX_TIMES = 1_000_000


@dataclass(frozen=True)
class Schedule:
    """The assimilation schedule: the time of each cycle, and the readings that every candidate meets then.

    `readings` are in the user's terms, with dates and longitudes. All else is in the model's.
    """

    times: Array  # of the cycles
    readings: Readings  # in order of time; a twin's have no values until its truth has run
    frame: Frame = field(default_factory=Frame)
    settings: ExperimentSettings = field(default_factory=ExperimentSettings)
    unaveraged: Readings | None = None  # what forecasts are scored on, if `readings` are cells' averages
    scales: Scales = field(default_factory=Scales)
    needs: Needs = field(default_factory=Needs)
    given: Readings | None = None  # the files' own rows, before any was averaged or left out
    has_hindcasts: bool = False  # some candidate calibrates its forecasts by them

    @cached_property
    def starts(self) -> Array:
        """The first reading of each cycle, and one past the last."""
        earlier = (np.searchsorted(self.frame.seconds(part), self.times) for part in self.readings.blocks())
        return np.r_[sum(earlier), len(self.readings)]

    @cached_property
    def columns(self) -> dict[str, Array | Decoded]:
        """The numeric columns, whose rows are arrays."""
        table = self.readings.table
        columns = {name: floats_of(table[name]) for name in table if name not in ("time", *KIND)}
        if map_projection := self.frame.map_projection:
            places = self.frame.places(self.readings)
            columns |= places | {NORTH: np.degrees(map_projection.north_angle(places["x"], places["y"]))}
        return columns

    @cached_property
    def gaussian(self) -> Array:
        """The values, or their logarithms where they are log-normal."""
        return gaussian_values(self.readings.table)

    @cached_property
    def kinds(self) -> tuple[Array, list[tuple[str, str, bool]]]:
        """For each reading an index into a list of (variable, instrument, log-normal)."""
        tables = (part.table[KIND].drop_duplicates() for part in self.readings.blocks())
        kinds = sorted({kind for table in tables for kind in table.itertuples(False, None)})
        numbers, codes = {kind: number for number, kind in enumerate(kinds)}, []
        for part in self.readings.blocks():
            groups = part.table.groupby(KIND, observed=True)
            own = np.array([numbers[kind] for kind in groups.size().index], np.min_scalar_type(len(kinds)))
            codes.append(own[groups.ngroup().to_numpy(int)])
        return np.concatenate(codes), kinds

    @cached_property
    def withheld(self) -> Array:
        has_any = WITHHELD in self.columns
        return self.columns[WITHHELD][:] > 0 if has_any else np.zeros(len(self.readings), bool)

    @cached_property
    def error_formulas(self) -> Array | Decoded:
        """For each reading the number of the formula that multiplies its error, or NaN."""
        return self.columns.get(ERROR_FORMULA, np.broadcast_to(np.nan, len(self.readings)))

    @cached_property
    def formula_numbers(self) -> Array:
        """The distinct numbers of those formulas."""
        parts = (np.unique(self.error_formulas[rows]) for rows in chunks(len(self.readings)))
        numbers = np.unique(np.concatenate([[], *parts]))
        return numbers[np.isfinite(numbers)]

    @cached_property
    def assimilated(self) -> "Schedule":
        return self.only(np.flatnonzero(~self.withheld)) if self.withheld.any() else self

    @cached_property
    def sites(self) -> Sites:
        places = dict(
            zip("xy", self.frame.from_corner(*(self.columns[axis][:] for axis in "xy")), strict=True)
        )
        table = self.needs.masked(self.readings.table)
        return find_sites(table.assign(time=self.frame.seconds(self.readings), **places), self.scales)

    @cached_property
    def training(self) -> int:
        """The number of cycles before the first whose readings are forecast."""
        occupied = np.flatnonzero(np.diff(self.starts))
        count = self.settings.forecast.training or max(len(occupied) // 2, 1)
        return int(occupied[count]) if count < len(occupied) else len(self.times)

    @cached_property
    def verifying(self) -> tuple["Schedule", Baselines]:
        """The readings that forecasts are scored on, and the baselines to beat."""
        full = self if self.unaveraged is None else replace(self, readings=self.unaveraged, unaveraged=None)
        return full, Baselines(self.needs.masked(full.readings.table), full.starts[self.training])

    @cached_property
    def informed(self) -> int:
        """The number of cycles up to the last that has readings."""
        return int(np.searchsorted(self.starts, len(self.readings)))

    @property
    def horizons(self) -> list[float]:
        """How far hindcasts go."""
        return self.horizons_for(self.settings.forecast.beyond or 0.0)

    def horizons_for(self, beyond: float) -> list[float]:
        """Return the longest lead that is scored, and the time past the last reading if that is longer."""
        if not (self.has_hindcasts and self.informed and self.settings.observations.assimilate):
            return []
        longest = max(self.settings.forecast.leads, default=0.0)
        return sorted({longest, max(longest, beyond)} - {0.0})

    @property
    def reach(self) -> float:
        """How far ahead a cycle may forecast readings."""
        return max([*self.settings.forecast.leads, *self.horizons], default=0.0)

    def cycles_blind_to(self, time: float) -> int:
        """Return how many of the first cycles neither use nor forecast readings from this time on."""
        return int(np.searchsorted(self.times, time - self.reach * (1 + 1e-6)))

    @cached_property
    def anchors(self) -> list[int]:
        """The counts of cycles that the next readings are likely to send a run back to.

        They may fall among the cycles after the last reading, or complete the last bin or map.
        """
        if not self.informed:
            return [0]
        last, anchors = self.times[self.informed - 1], [self.informed]
        if self.reach:
            anchors.append(self.cycles_blind_to(last + 2e-6 * self.reach))
        if self.settings.observations.bin or self.scales.cell:
            anchors.append(self.cycles_blind_to(last))
        return anchors

    def trained_as(self, starts: Sequence[int], training: int) -> "Schedule":
        """Keep a stored run's training times, which by default would grow with the readings."""
        count = self.settings.forecast.training or int(np.count_nonzero(np.diff(starts[: training + 1])))
        forecast = self.settings.forecast.model_copy(update={"training": count})
        return replace(self, settings=self.settings.model_copy(update={"forecast": forecast}))

    def rows(self, cycle: int) -> slice:
        return slice(self.starts[cycle], self.starts[cycle + 1])

    def targets(self, cycle: int) -> dict[int, int]:
        """Return, by the number of the lead, the cycles whose readings are forecast from this one."""
        out = {}
        for number, lead in enumerate(self.settings.forecast.leads):
            wanted, slack = self.times[cycle] + lead, 1e-6 * lead
            target = int(np.searchsorted(self.times, wanted - slack))
            on_time = self.training <= target < len(self.times) and self.times[target] <= wanted + slack
            if on_time and self.starts[target + 1] > self.starts[target]:
                out[number] = target
        return out

    def errors(self, cycle: int, ranks: Communicator = SOLO) -> tuple[Array, Array]:
        """Return the independent errors (reading,), and the loadings (reading, shape) of the shared ones."""
        rows, observations = self.rows(cycle), self.settings.observations
        errors, share = self.columns["error"][rows], observations.correlation
        own, blocks = errors.copy(), [np.zeros((len(errors), 0))]
        if length := observations.correlation_length:
            codes, positions = self.kinds[0][rows], np.nan_to_num([self.columns[name][rows] for name in "xy"])
            for alike in (codes == code for code in np.unique(codes)):
                loadings, rest = shared_shapes(positions[:, alike], length, ranks)
                own[alike] *= np.sqrt(1 - share + share * rest)
                blocks.append(np.zeros((len(errors), loadings.shape[1])))
                blocks[-1][alike] = np.sqrt(share) * errors[alike, None] * loadings
        return own, np.hstack(blocks)

    def only(self, rows: Array, times: Array | None = None) -> "Schedule":
        """Return the schedule of some readings, and perhaps of fewer times."""
        return replace(self, readings=self.readings.take(rows), times=self.times if times is None else times)

    def scored_from(self, start: float) -> "Schedule":
        """Return the schedule of a forecast from this time, which learns nothing from its readings."""
        time = self.settings.time.model_copy(update={"start": start})
        observations = self.settings.observations.model_copy(update={"assimilate": False})
        settings = self.settings.model_copy(update={"time": time, "observations": observations})
        return replace(self, settings=settings)

    def with_values(self, values: Array) -> "Schedule":
        return replace(self, readings=replace(self.readings, table=self.readings.table.assign(value=values)))


def plan_schedule(
    experiment: Experiment, given: Readings | None = None, scales: Scales | None = None
) -> Schedule:
    """Read the case's files, or lay out its twin's readings, less those that a candidate cannot see.

    `given` stands in for the files' rows, and `scales` for those of the case's own candidates.
    """
    settings, frame, models = experiment.settings, experiment.truth.frame, experiment.models
    candidates = list(experiment.candidates.values())
    if given is None and settings.observations.files:
        given = file_readings(settings, candidates, experiment.folder)
    if given is None:
        readings = twin_readings(experiment, _even_times(experiment))
    else:
        readings = binned(settings, candidates, given)
    scales, needs = scales or error_scales(experiment), needs_of(settings, models)
    readings = with_whole_maps(screened(experiment, models, readings, frame), frame, needs, scales)
    unaveraged = None
    if settings.observations.average_to_cells and given is not None:
        unaveraged = readings if settings.forecast.leads else None
        readings = averaged_to_cells(experiment, models, readings, frame)
    times = np.unique(np.concatenate([np.unique(frame.seconds(part)) for part in readings.blocks()]))
    times = times if len(readings) else _even_times(experiment)
    times = np.r_[times, _times_beyond(experiment, times)]
    return schedule_of(experiment, times, readings, scales, unaveraged, given)


def schedule_of(
    experiment: Experiment,
    times: Array,
    readings: Readings,
    scales: Scales,
    unaveraged: Readings | None = None,
    given: Readings | None = None,
) -> Schedule:
    """Return the schedule of readings that are ready for use, if the case's models can follow it."""
    settings, frame, models = experiment.settings, experiment.truth.frame, experiment.models
    needs = needs_of(settings, models)
    has_hindcasts = any(model.calibrates_forecasts for model in experiment.candidates.values())
    schedule = Schedule(
        times, readings, frame, settings.without_models(), unaveraged, scales, needs, given, has_hindcasts
    )
    if any(schedule.scales):  # found here, they are handed to the other ranks
        _ = schedule.assimilated.sites
    try:
        _check_measures(experiment, schedule)
        _check_leads(schedule)
        for model in models:
            model.check_span(settings.time.start, schedule.times[-1])
    except Mistake as mistake:
        raise experiment.error(f"{dotted(mistake.args[0])}: {mistake.args[1]}") from None
    return schedule


def _even_times(experiment: Experiment) -> Array:
    time = experiment.settings.time
    if time.end is None:
        raise experiment.error("give --observations, or else time.end for a run without them")
    count = (time.end - time.start) / time.every + 1e-9
    if not 1 <= count <= MAX_TIMES:
        raise experiment.error(f"time.end: it must be 1 to {MAX_TIMES:,} times time.every after the start")
    times = [float(f"{time.start + k * time.every:.14g}") for k in range(1, int(count) + 1)]
    return np.minimum(times, time.end)


def _times_beyond(experiment: Experiment, times: Array) -> Array:
    forecast = experiment.settings.forecast
    if not forecast.beyond:
        return np.zeros(0)
    every = forecast.every or (float(np.median(np.diff(times))) if len(times) > 1 else forecast.beyond)
    if (count := np.ceil(forecast.beyond / every - 1e-9)) > MAX_TIMES:
        raise experiment.error(f"forecast.beyond: it may be {MAX_TIMES:,} times forecast.every at most")
    return times[-1] + np.minimum(every * np.arange(1, count + 1), forecast.beyond)


def _check_measures(experiment: Experiment, schedule: Schedule) -> None:
    codes, kinds = schedule.kinds
    for model in experiment.models:
        error_formulas(experiment.settings, model, schedule.formula_numbers)
    for (code, kind), model in product(enumerate(kinds), experiment.models):
        found = measure(experiment.settings, model, kind, schedule.columns.keys() - {"value", "error"})
        for name in (found.formula.names | found.offset.names) & schedule.columns.keys() - {"x", "y"}:
            for row in np.flatnonzero((codes == code) & np.isnan(schedule.columns[name][:]))[:1]:
                place = schedule.readings.origin(row)
                raise InputError(f"{place}: {kind[0]} needs a value in the column {name}")


def _check_leads(schedule: Schedule) -> None:
    """A lead that time.end has cut off is no mistake, but one that falls between the readings is."""
    times, leads = schedule.times, schedule.settings.forecast.leads
    if not leads or schedule.training == len(times):
        return
    scored = {number for cycle in range(len(times)) for number in schedule.targets(cycle)}
    for number, lead in enumerate(leads):
        if number not in scored and lead <= times[-1] - times[0]:
            cause = "no two times with readings lie this far apart; observations.bin makes them even"
            raise Mistake(("forecast", "leads", number), cause)
