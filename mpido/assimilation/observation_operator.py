"""The observation operator: from a state to what the sensors would read of it."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.dynamics.interface import Dynamics
from mpido.dynamics.state_space import Points, StateSpace
from mpido.formulas import Formula
from mpido.parallel.portion import Portion
from mpido.parallel.route import Route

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


class Probe:
    """How some sensors sample the fields, each at a few points. It is collective.

    `shape` is (field, sensor, point). With a `length` the weights integrate, and otherwise average. All ranks
    give the same points, unless they are `divided`: then each is sent to the rank that holds its cell.
    """

    def __init__(
        self,
        space: StateSpace,
        fields: Sequence[str],
        points: Points,
        shape: tuple[int, ...],
        length: float | None,
        divided: bool,
    ) -> None:
        self.centres = {name: values.reshape(shape[1:]).mean(axis=1) for name, values in points.items()}
        self.ranks, self.shape = space.communicator, shape
        self.route = Route(self.ranks, space.holders(points)) if divided and fields else None
        if self.route:
            points = dict(zip(points, self.route.out(np.column_stack([*points.values()])).T, strict=True))
        parts = [space.interpolation(name, points) for name in fields if len(points["x"])]
        whole = sparse.vstack(parts, format="csr") if parts else sparse.csr_array((0, 1))
        whole.eliminate_zeros()  # such as those of other ranks' points
        self.entries, places = np.unique(whole.indices, return_inverse=True)  # of a row, that this rank reads
        self.matrix = sparse.csr_array(
            (whole.data, places, whole.indptr), (whole.shape[0], len(self.entries))
        )
        # Points on land or beyond the domain count for nothing.
        reach = self._delivered(abs(whole).sum(axis=1)[:, None])  # turning a vector gives signs
        wet = (reach.reshape(shape) > 0.5).all(axis=0)
        share = 1 / np.maximum(wet.sum(axis=1, keepdims=True), 1)
        self.weights = wet * (share if length is None else length / shape[2])  # (sensor, point)

    def sample(self, rows: Array) -> Array:
        """Return (row, field and sensor and point)."""
        return self._delivered(self.matrix @ rows.T[self.entries]).T

    def _delivered(self, found: Array) -> Array:
        """Take what this rank has found (field and point, column) to the ranks that asked for it."""
        if not self.route:
            return self.ranks.sum(found)
        fields, columns = self.shape[0], found.shape[1]  # there may be no columns, so no size can be inferred
        by_point = found.reshape(fields, len(found) // fields, columns).swapaxes(0, 1)
        return self.route.back(by_point).swapaxes(0, 1).reshape(math.prod(self.shape), columns)


class SensorGroup:
    """The readings of one measure at one time. `columns` hold x, y, value and whatever its formula uses.

    The `last` group of that measure lends its interpolation, if the sensors have not moved since. Where
    the readings are `divided`, each rank has a group of its own ones, which may be none.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        measure: Measure,
        columns: Mapping[str, Array],
        time: float,
        last: "SensorGroup | None" = None,
        divided: bool = False,
    ) -> None:
        self.dynamics, self.measure = dynamics, measure
        x, y = np.array([columns["x"], columns["y"]])[:, :, None] + measure.offsets[:, None]
        self.known: dict[str, Any] = {name: values[:, None] for name, values in columns.items()}
        self.known |= {"x": x, "y": y, "t": time}
        self.fields = [name for name in dynamics.variables if name in measure.formula.names]
        uncertain = [*self.fields, *dynamics.parameters]
        formulas = measure.formula, measure.offset
        self.is_linear = not measure.lognormal and all(f.is_linear_in(uncertain) for f in formulas)
        names = sorted({"x", *dynamics.space.coordinates})
        points = {name: np.broadcast_to(self.known[name], x.shape).ravel() for name in names}
        self.points, self.shape = points, (len(self.fields), *x.shape)
        moved = not last or any(points[name].tobytes() != last.points[name].tobytes() for name in names)
        if last and not (dynamics.space.communicator.max(float(moved)) if divided else moved):
            self.probe: Probe = last.probe
        else:
            self.probe = Probe(dynamics.space, self.fields, points, self.shape, measure.length, divided)
        self.centres, self.weights = self.probe.centres, self.probe.weights

    def inputs(self, rows: Array, parameters: Array) -> Array:
        """Return, for each row, the fields at the points and then the parameters: a linear map."""
        stored = self.dynamics.space.look_up(rows, self.fields, self.points)
        return np.hstack([self.probe.sample(rows) if stored is None else stored, parameters])

    def read(self, inputs: Array) -> Array:
        """Return (state, reading) for the inputs of some whole states."""
        fields, parameters = inputs[:, : math.prod(self.shape)], inputs[:, math.prod(self.shape) :]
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


Groups = Sequence[tuple[Array, SensorGroup]]  # each with its readings' places among those of a portion


class ObservationOperator(NamedTuple):
    """The observation operator H of one time: readings = H(state, parameters) + errors.

    Readings of one kind form a group. Each interpolates the fields to its points, evaluates its formula
    there, and averages over its footprint. `linearisation.py` gives the analysis H's action on the modes.
    Of many readings, each rank takes a `portion`.
    """

    groups_of: Callable[[bool], Groups]  # the portion, or else all the readings; made when first asked for
    size: int
    shared: Array  # (reading, shape): errors that readings share, as loadings on standard normals
    portion: Portion = Portion()

    @property
    def own(self) -> Groups:
        """Those of this rank's portion. Collective."""
        return self.groups_of(self.portion.ranks.size > 1)

    @property
    def groups(self) -> Groups:
        """Those of all the readings. Collective."""
        return self.groups_of(False)

    def apply(self, states: Array, parameters: Array) -> Array:
        """Return (state, reading) for some whole states. Collective."""
        own = self.collect(lambda group: group.read(group.inputs(states, parameters)), len(states))
        return self.portion.whole(own.T).T

    def collect(self, job: Callable[[SensorGroup], Array], rows: int) -> Array:
        """Return (row, reading) for this rank's portion, from a job that gives it for each group."""
        if len(groups := self.own) == 1:
            return job(groups[0][1])
        out = np.empty((rows, sum(len(places) for places, _ in groups)))
        for places, sensors in groups:
            out[:, places] = job(sensors)
        return out
