"""A schedule's readings, as one model sees them."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache, partial

import numpy as np

from mpido.arrays import Array, LastResult
from mpido.assimilation.adequacy import sensor_keys
from mpido.assimilation.analysis import CycleReadings
from mpido.assimilation.measures import error_formulas, measure, representation_error
from mpido.assimilation.observation_operator import Groups, Measure, ObservationOperator, SensorGroup
from mpido.assimilation.schedule import Schedule
from mpido.assimilation.superobservations import Superobservations
from mpido.do.expansion import Expansion
from mpido.dynamics.interface import Dynamics
from mpido.models.model import Model
from mpido.observations.superobservations import Sites, averaging_weights
from mpido.parallel.communicator import SOLO, Communicator
from mpido.parallel.portion import BLOCK, Portion


class ScheduledReadings:
    """Each cycle's values, errors and superobservations, which are the same for every model.

    The `ranks` divide the work on many readings, and every method is then collective.
    """

    def __init__(self, schedule: Schedule, ranks: Communicator = SOLO) -> None:
        self.schedule, self.ranks = schedule, ranks
        self.lognormal = schedule.readings.table["lognormal"].to_numpy(bool)
        self.errors = lru_cache(1)(partial(schedule.errors, ranks=ranks))

    def portion(self, cycle: int) -> Portion:
        return Portion.of(self.ranks, int(self.schedule.starts[cycle + 1] - self.schedule.starts[cycle]))

    def values(self, cycle: int) -> tuple[Array, Array, float]:
        """Return what has a Gaussian error, that error, and the log Jacobian back to the readings' units."""
        rows = self.schedule.rows(cycle)
        values = self.schedule.gaussian[rows]
        return values, self.errors(cycle)[0], -float(values[self.lognormal[rows]].sum())

    def superobs(self, cycle: int) -> Superobservations | None:
        """Return the means that stand in for dense readings, if any are dense. A rank finds whole sites'."""
        schedule, rows, ranks = self.schedule, self.schedule.rows(cycle), self.portion(cycle).ranks
        if not any(schedule.scales):
            return None
        own = np.flatnonzero(schedule.sites.labels[rows] % ranks.size == ranks.rank)
        sites = Sites(*(part[rows][own] for part in schedule.sites))
        if not ranks.max(float(len(np.unique(sites.labels)) < len(own) or (sites.repeats != 1).any())):
            return None
        options = schedule.settings.observations
        together = 0.0 if options.correlation_length else options.correlation  # or the operator has it
        values, errors = schedule.gaussian[rows][own], schedule.columns["error"][rows.start + own]
        means = Superobservations(
            *averaging_weights(sites, values, errors, together, options.correlation, schedule.scales.stray)
        )
        return means.joined(own, ranks)


class ObservationModel(ScheduledReadings):
    """Makes each cycle's observation operator, from what its readings measure and where they lie."""

    def __init__(self, model: Model, dynamics: Dynamics, schedule: Schedule) -> None:
        # The ranks divide stored runs by their members.
        super().__init__(schedule, SOLO if model.method == "stored" else dynamics.space.communicator)
        self.dynamics = dynamics
        self.codes, kinds = schedule.kinds
        self.measures = [measure(schedule.settings, model, kind, schedule.columns.keys()) for kind in kinds]
        self.representation_errors = [representation_error(own, model) for own in self.measures]
        self.error_formulas = error_formulas(schedule.settings, model, schedule.formula_numbers)
        names = {name for formula in self.error_formulas.values() for name in formula.names}
        self.error_parameters = tuple(k for k, name in enumerate(dynamics.parameters) if name in names)
        self._last_groups: dict[bool, dict[tuple[int, int], SensorGroup]] = {False: {}, True: {}}
        self._last_keys = LastResult[Array]()

    def readings(self, cycle: int) -> CycleReadings:
        """Return a cycle's readings as an analysis takes them."""
        values, errors, _ = self.values(cycle)
        is_assimilated = self.schedule.settings.observations.assimilate and len(values)
        superobs = self.superobs(cycle) if is_assimilated else None
        factors = partial(self.error_factors, cycle) if self.error_formulas else None
        operator, earlier = self.operator(cycle), partial(self.record, cycle)
        return CycleReadings(operator, values, errors, superobs, factors, earlier, self.error_parameters)

    def against(self, forecast: Expansion, cycle: int) -> CycleReadings:
        """As `readings`, with the errors of representation, which follow a forecast's mean. Collective."""
        readings = self.readings(cycle)
        if not any(self.representation_errors):
            return readings
        portion = self.portion(cycle)
        ratios = np.zeros_like(stated := readings.errors[portion.items])
        for places, sensors in self._groups(cycle, portion, self.representation_errors, {}).values():
            errors = sensors.read(sensors.inputs(forecast.fields[:1], forecast.parameters[:1]))[0]
            ratios[places] = np.nan_to_num(errors) / stated[places]
        ratios = portion.whole(ratios)
        if readings.error_formulas:
            return readings._replace(error_formulas=lambda rows: np.hypot(readings.factors(rows), ratios))
        return readings.with_errors_times(np.hypot(1, ratios))._replace(earlier=readings.earlier)

    def record(self, cycles: int, since: float = -np.inf) -> list[tuple[float, CycleReadings]]:
        """Return the times of the first cycles from some time on, and what is assimilated at each."""
        learns, times = self.schedule.settings.observations.assimilate, self.schedule.times[:cycles].tolist()
        chosen = ((k, time) for k, time in enumerate(times) if time >= since)
        return [(time, self.readings(k) if learns else CycleReadings()) for k, time in chosen]

    def error_factors(self, cycle: int, parameters: Array) -> Array:
        """Return (row, reading): the value of each error's formula for rows of parameters, or else 1."""
        numbers = self.schedule.error_formulas[self.schedule.rows(cycle)]
        values = dict(zip(self.dynamics.parameters, parameters.T[:, :, None], strict=True))
        factors = np.ones((len(parameters), len(numbers)))
        for number, formula in self.error_formulas.items():
            factors[:, numbers == number] = np.fmax(formula.evaluate(values), 1e-100)
        return factors

    def operator(self, cycle: int) -> ObservationOperator:
        """Return the observation operator of a cycle."""
        portion, shared = self.portion(cycle), self.errors(cycle)[1]

        @cache
        def groups_of(divided: bool) -> Groups:
            groups = self._groups(
                cycle, portion if divided else Portion(), self.measures, self._last_groups[divided]
            )
            self._last_groups[divided] = {key: group for key, (_, group) in groups.items()}
            return [*groups.values()]

        return ObservationOperator(groups_of, len(shared), shared, portion)

    def _rows(self, cycle: int, portion: Portion) -> slice:
        rows = range(*self.schedule.starts[cycle : cycle + 2])[portion.items]
        return slice(rows.start, rows.stop)

    def _groups(
        self,
        cycle: int,
        portion: Portion,
        measures: Sequence[Measure | None],
        last: Mapping[tuple[int, int], SensorGroup],
    ) -> dict[tuple[int, int], tuple[Array, SensorGroup]]:
        """Return a portion's readings that have a measure, by kind and block, with their places in it.

        Groups are collective, so every rank has as many of each kind.
        """
        rows, time, groups = self._rows(cycle, portion), self.schedule.times[cycle], {}
        most = portion.ranks.maxima(np.bincount(self.codes[rows], minlength=len(measures)))
        for code in np.flatnonzero(most).tolist():
            if not (own := measures[code]):
                continue
            alike = np.flatnonzero(self.codes[rows] == code)
            for block, places in enumerate(np.array_split(alike, 1 + most[code] // BLOCK)):
                columns = {
                    name: values[rows.start + places] for name, values in self.schedule.columns.items()
                }
                sensors = SensorGroup(
                    self.dynamics, own, columns, time, last.get((code, block)), portion.ranks.size > 1
                )
                groups[code, block] = places, sensors
        return groups

    def sensors(self, cycle: int) -> Array:
        """Return a key for each reading that is the same whenever that sensor reports from that place."""
        rows, columns = self._rows(cycle, portion := self.portion(cycle)), self.schedule.columns
        axes = ("x", "y", "depth") if "depth" in self.dynamics.space.coordinates else ("x", "y")
        variables = [kind[0] for kind in self.schedule.kinds[1]]
        codes, places = self.codes[rows], [columns[axis][rows] for axis in axes]
        return portion.whole(
            self._last_keys.given([codes, *places], partial(sensor_keys, variables, codes, places))
        )
