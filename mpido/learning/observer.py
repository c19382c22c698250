"""A timetable's readings, as one model sees them."""

import numpy as np

from mpido.arrays import Array
from mpido.case.model import Model
from mpido.case.quantities import measure
from mpido.case.settings import Settings
from mpido.case.timetable import Timetable
from mpido.dynamics.interface import Dynamics
from mpido.dynamics.sensors import Network, Sensors
from mpido.learning.pooled import Pools
from mpido.observations.pools import Sites, pool

BLOCK = 2048  # readings, whose work stays in cache


class Readout:
    """What is the same for every model."""

    def __init__(self, timetable: Timetable) -> None:
        self.timetable = timetable
        self.lognormal = timetable.readings.table["lognormal"].to_numpy(bool)

    def values(self, cycle: int) -> tuple[Array, Array, float]:
        """Return what has a Gaussian error, that error, and the log Jacobian back to the readings' units."""
        rows = self.timetable.rows(cycle)
        values = self.timetable.gaussian[rows]
        return values, self.timetable.errors(cycle)[0], -float(values[self.lognormal[rows]].sum())

    def pools(self, cycle: int) -> Pools | None:
        """Return the means that stand in for dense readings, if any are dense."""
        timetable, rows = self.timetable, self.timetable.rows(cycle)
        if not any(timetable.scales):
            return None
        sites = Sites(*(part[rows] for part in timetable.sites))
        if len(np.unique(sites.labels)) == len(sites.labels) and (sites.repeats == 1).all():
            return None
        options = timetable.settings.observations
        together = 0.0 if options.correlation_length else options.correlation  # or the network has it
        values, errors = timetable.gaussian[rows], timetable.columns["error"][rows]
        return Pools(*pool(sites, values, errors, together, options.correlation, timetable.scales.stray))


class Observer(Readout):
    def __init__(self, settings: Settings, model: Model, dynamics: Dynamics, timetable: Timetable) -> None:
        super().__init__(timetable)
        self.dynamics = dynamics
        self.codes, kinds = timetable.kinds
        self.measures = [measure(settings, model, kind, timetable.columns.keys()) for kind in kinds]

    def network(self, cycle: int) -> Network:
        rows, time, groups = self.timetable.rows(cycle), self.timetable.times[cycle], []
        for code in np.unique(self.codes[rows]):
            alike = np.flatnonzero(self.codes[rows] == code)
            for places in np.array_split(alike, 1 + len(alike) // BLOCK):
                columns = {name: values[rows][places] for name, values in self.timetable.columns.items()}
                groups.append((places, Sensors(self.dynamics, self.measures[code], columns, time)))
        return Network(groups, rows.stop - rows.start, self.timetable.errors(cycle)[1])

    def sensor_names(self, cycle: int) -> Array:
        """Return a name for each reading that is the same whenever that sensor reports from that place."""
        rows, columns = self.timetable.rows(cycle), self.timetable.columns
        places = zip(self.codes[rows], columns["x"][rows], columns["y"][rows], strict=True)
        return np.array(
            [f"{self.timetable.kinds[1][code][0]} {x:.9g} {y:.9g}" for code, x, y in places], object
        )
