"""A schedule's readings, as one model sees them."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.adequacy import sensor_keys
from mpido.assimilation.analysis import CycleReadings
from mpido.assimilation.measures import error_formulas, measure, representation_error
from mpido.assimilation.observation_operator import Measure, ObservationOperator, SensorGroup
from mpido.assimilation.schedule import Schedule
from mpido.assimilation.superobservations import Superobservations
from mpido.do.expansion import Expansion
from mpido.dynamics.interface import Dynamics
from mpido.models.model import Model
from mpido.observations.superobservations import Sites, averaging_weights
from mpido.parallel.portion import BLOCK


class ScheduledReadings:
    """Each cycle's values, errors and superobservations, which are the same for every model."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.lognormal = schedule.readings.table["lognormal"].to_numpy(bool)

    def values(self, cycle: int) -> tuple[Array, Array, float]:
        """Return what has a Gaussian error, that error, and the log Jacobian back to the readings' units."""
        rows = self.schedule.rows(cycle)
        values = self.schedule.gaussian[rows]
        return values, self.schedule.errors(cycle)[0], -float(values[self.lognormal[rows]].sum())

    def superobs(self, cycle: int) -> Superobservations | None:
        """Return the means that stand in for dense readings, if any are dense."""
        schedule, rows = self.schedule, self.schedule.rows(cycle)
        if not any(schedule.scales):
            return None
        sites = Sites(*(part[rows] for part in schedule.sites))
        if len(np.unique(sites.labels)) == len(sites.labels) and (sites.repeats == 1).all():
            return None
        options = schedule.settings.observations
        together = 0.0 if options.correlation_length else options.correlation  # or the operator has it
        values, errors = schedule.gaussian[rows], schedule.columns["error"][rows]
        return Superobservations(
            *averaging_weights(sites, values, errors, together, options.correlation, schedule.scales.stray)
        )


class ObservationModel(ScheduledReadings):
    """Makes each cycle's observation operator, from what its readings measure and where they lie."""

    def __init__(self, model: Model, dynamics: Dynamics, schedule: Schedule) -> None:
        super().__init__(schedule)
        self.dynamics = dynamics
        self.codes, kinds = schedule.kinds
        self.measures = [measure(schedule.settings, model, kind, schedule.columns.keys()) for kind in kinds]
        self.representation_errors = [representation_error(own, model) for own in self.measures]
        self.error_formulas = error_formulas(schedule.settings, model, schedule.formula_numbers)
        names = {name for formula in self.error_formulas.values() for name in formula.names}
        self.error_parameters = tuple(k for k, name in enumerate(dynamics.parameters) if name in names)
        self._last_groups: dict[tuple[int, int], SensorGroup] = {}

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
        ratios = np.zeros(len(readings.errors))
        for places, sensors in self._groups(cycle, self.representation_errors, {}).values():
            errors = sensors.read(sensors.inputs(forecast.fields[:1], forecast.parameters[:1]))[0]
            ratios[places] = np.nan_to_num(errors) / readings.errors[places]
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
        rows, shared = self.schedule.rows(cycle), self.schedule.errors(cycle)[1]
        groups = self._groups(cycle, self.measures, self._last_groups)
        self._last_groups = {key: group for key, (_, group) in groups.items()}
        return ObservationOperator([*groups.values()], rows.stop - rows.start, shared)

    def _groups(
        self, cycle: int, measures: Sequence[Measure | None], last: Mapping[tuple[int, int], SensorGroup]
    ) -> dict[tuple[int, int], tuple[Array, SensorGroup]]:
        """Return the readings that have a measure, by kind and block, with their places among them all."""
        rows, time, groups = self.schedule.rows(cycle), self.schedule.times[cycle], {}
        for code in np.unique(self.codes[rows]):
            if not (own := measures[code]):
                continue
            alike = np.flatnonzero(self.codes[rows] == code)
            for block, places in enumerate(np.array_split(alike, 1 + len(alike) // BLOCK)):
                columns = {
                    name: values[rows.start + places] for name, values in self.schedule.columns.items()
                }
                sensors = SensorGroup(self.dynamics, own, columns, time, last.get((code, block)))
                groups[code, block] = places, sensors
        return groups

    def sensors(self, cycle: int) -> Array:
        """Return a key for each reading that is the same whenever that sensor reports from that place."""
        rows, columns = self.schedule.rows(cycle), self.schedule.columns
        axes = ("x", "y", "depth") if "depth" in self.dynamics.space.coordinates else ("x", "y")
        variables = [kind[0] for kind in self.schedule.kinds[1]]
        return sensor_keys(variables, self.codes[rows], (columns[axis][rows] for axis in axes))
