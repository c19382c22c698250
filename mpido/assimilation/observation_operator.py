"""The observation operator: from a state to what the sensors would read of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.dynamics.interface import Dynamics
from mpido.dynamics.state_space import Points, StateSpace
from mpido.formulas import Formula
from mpido.parallel.communicator import Communicator
from mpido.parallel.portion import BLOCK, Portion

LEAST_POSITIVE = 1e-6  # of the reading: a log-normal one sees no lower value


class Measure(NamedTuple):
    """A formula of the fields, averaged over some points around the sensor or integrated along them."""

    formula: Formula
    offsets: Array  # (2, point)
    length: float | None  # of the line to integrate along
    offset: Formula  # the instrument's, added afterwards
    lognormal: bool  # the logarithm is what has a Gaussian error
    variable: str = ""  # as the readings name it
    instrument: str = ""


class Probe(NamedTuple):
    """How some sensors sample the fields, each at a few points."""

    centres: Points
    entries: Array  # of a row, that this rank reads
    matrix: sparse.csr_array  # (field and sensor and point, entry)
    weights: Array  # (sensor, point)

    @classmethod
    def of(
        cls,
        space: StateSpace,
        fields: Sequence[str],
        points: Points,
        shape: tuple[int, ...],
        length: float | None,
    ) -> "Probe":
        """`shape` is (field, sensor, point). With a `length` the weights integrate, and otherwise average."""
        centres = {name: values.reshape(shape[1:]).mean(axis=1) for name, values in points.items()}
        parts = [space.interpolation(name, points) for name in fields]
        whole = sparse.vstack(parts, format="csr") if parts else sparse.csr_array((0, 1))
        whole.eliminate_zeros()  # such as those of other ranks' points
        entries, places = np.unique(whole.indices, return_inverse=True)
        matrix = sparse.csr_array((whole.data, places, whole.indptr), (whole.shape[0], len(entries)))
        # Points on land or beyond the domain count for nothing.
        reach = space.communicator.sum(abs(whole).sum(axis=1))  # turning a vector gives signs
        wet = (reach.reshape(shape) > 0.5).all(axis=0)
        share = 1 / np.maximum(wet.sum(axis=1, keepdims=True), 1)
        return cls(centres, entries, matrix, wet * (share if length is None else length / shape[2]))


class SensorGroup:
    """The readings of one measure at one time. `columns` hold x, y, value and whatever its formula uses.

    The `last` group of that measure lends its interpolation, if the sensors have not moved since.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        measure: Measure,
        columns: Mapping[str, Array],
        time: float,
        last: "SensorGroup | None" = None,
    ) -> None:
        self.dynamics, self.measure = dynamics, measure
        x, y = np.array([columns["x"], columns["y"]])[:, :, None] + measure.offsets[:, None]
        self.known: dict[str, Any] = {name: values[:, None] for name, values in columns.items()}
        self.known |= {"x": x, "y": y, "t": time}
        self.fields = [name for name in dynamics.variables if name in measure.formula.names]
        uncertain = [*self.fields, *dynamics.parameters]
        formulas = measure.formula, measure.offset
        self.is_linear = not measure.lognormal and all(f.is_linear_in(uncertain) for f in formulas)
        names = {"x", *dynamics.space.coordinates}
        points = {name: np.broadcast_to(self.known[name], x.shape).ravel() for name in names}
        self.points, self.shape = points, (len(self.fields), *x.shape)
        if last and all(points[name].tobytes() == last.points[name].tobytes() for name in names):
            self.probe: Probe = last.probe
        else:
            self.probe = Probe.of(dynamics.space, self.fields, points, self.shape, measure.length)
        self.centres, self.weights = self.probe.centres, self.probe.weights

    def inputs(self, rows: Array, parameters: Array) -> Array:
        """Return, for each row, the fields at the points and then the parameters: a linear map."""
        if (stored := self.dynamics.space.look_up(rows, self.fields, self.points)) is not None:
            return np.hstack([stored, parameters])
        fields = self.dynamics.space.communicator.sum(self.probe.matrix @ rows[:, self.probe.entries].T)
        return np.hstack([fields.T, parameters])

    def read(self, inputs: Array) -> Array:
        """Return (state, reading) for the inputs of some whole states."""
        fields, parameters = np.split(inputs, [np.prod(self.shape)], axis=1)
        fields = fields.reshape(len(inputs), *self.shape).swapaxes(0, 1)
        values = self.known | dict(zip(self.fields, fields, strict=True))
        values |= dict(zip(self.dynamics.parameters, parameters.T[:, :, None, None], strict=True))
        if not self.is_linear:
            for name in set(self.fields).intersection(self.dynamics.non_negative):
                values[name] = np.maximum(values[name], 0)
        at_points, offset = self.measure.formula.evaluate(values), self.measure.offset.evaluate(values)
        shape = (len(inputs), *self.weights.shape)
        if not (self.weights == 1).all():
            at_points = np.where(self.weights > 0, at_points, 0) * self.weights
        at_points, offset = np.broadcast_to(at_points, shape), np.broadcast_to(offset, shape)
        # Sums along an axis of one point are slow.
        out = at_points[..., 0] + offset[..., 0] if shape[2] == 1 else at_points.sum(-1) + offset.mean(-1)
        if self.measure.lognormal:
            return np.log(np.maximum(out, LEAST_POSITIVE * self.known["value"][:, 0]))
        return out


class ObservationOperator(NamedTuple):
    """The observation operator H of one time: readings = H(state, parameters) + errors.

    Readings of one kind form a group. Each interpolates the fields to its points, evaluates its formula
    there, and averages over its footprint. `linearisation.py` gives the analysis H's action on the modes.
    """

    groups: Sequence[tuple[Array, SensorGroup]]  # each with its readings' places among them all
    size: int
    shared: Array  # (reading, shape): errors that readings share, as loadings on standard normals

    def apply(self, states: Array, parameters: Array) -> Array:
        """Return (state, reading) for some whole states. Collective."""
        return self.collect(lambda group: group.read(group.inputs(states, parameters)), len(states))

    def collect(self, job: Callable[[SensorGroup], Array], rows: int) -> Array:
        """Return (row, reading), from a job that gives it for each group."""
        if len(self.groups) == 1:
            return job(self.groups[0][1])
        out = np.empty((rows, self.size))
        for places, sensors in self.groups:
            out[:, places] = job(sensors)
        return out

    def collect_shared(
        self,
        inputs: Callable[[SensorGroup], Array],
        job: Callable[[SensorGroup, Array], Array],
        rows: int,
        ranks: Communicator,
    ) -> tuple[Array, Portion]:
        """Return (row, own reading). All ranks find a group's `inputs`, and one does its job with them."""
        if ranks.size == 1 or self.size < BLOCK:
            return self.collect(lambda sensors: job(sensors, inputs(sensors)), rows), Portion()
        own, parts = [np.zeros(0, int)], [np.zeros((rows, 0))]
        for number, (places, sensors) in enumerate(self.groups):
            found = inputs(sensors)
            if number % ranks.size == ranks.rank:
                own.append(places)
                parts.append(job(sensors, found))
        return np.hstack(parts), Portion(ranks, np.concatenate(own), self.size)
