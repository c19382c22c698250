"""Formulas that act point by point on uncertain inputs, reduced to quadratics in those inputs."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.formulas import Formula, compile_pointwise
from mpido.kernels.pairs import contract_products, dot_products, pair_count

HERMITE_NODE = np.sqrt(3.0)


class Quadratic(NamedTuple):
    """value + sum of slopes[a] * d_a + sum of curvatures[a, b] * d_a * d_b, d being input less mean."""

    value: Array  # (formula, point)
    slopes: Array  # (input, formula, point)
    curvatures: dict[tuple[int, int], Array]  # a <= b: (formula, point)


class LocalFormulas:
    """Formulas in some inputs, x, y and t.

    By default each is replaced, at each point, by the parabola through its values at the Gauss-Hermite
    nodes of the inputs' local spread. That is exact for quadratics and follows the formula across the
    spread. `linearise` takes the tangent at the mean instead.
    """

    def __init__(
        self, formulas: Sequence[Formula], inputs: Sequence[str], floors: Sequence[float], linearise: bool
    ) -> None:
        self.count, self.linearise = len(formulas), linearise
        self.floors = np.array(floors)[:, None, None]
        tangents = [formula.derivative(name) for name in inputs for formula in formulas]
        self._formulas = compile_pointwise([*formulas, *(tangents if linearise else ())], inputs, ["t"], "xy")
        self._tangents = dict(zip(np.ndindex(len(inputs), len(formulas)), tangents, strict=True))
        self.inputs = inputs
        self.curved = [
            (a, b)
            for a, b in combinations_with_replacement(range(len(inputs)), 2)
            if not linearise and any(inputs[b] in self._tangents[a, f].names for f in range(self.count))
        ]
        # Nodes, in steps along each input: the mean, then opposite pairs along the axes and the diagonals.
        axes = np.eye(len(inputs))
        lines = [*axes, *(axes[a] + axes[b] for a, b in self.curved if a != b)]
        self.nodes = np.array([np.zeros(len(inputs)), *(sign * line for line in lines for sign in (1, -1))]).T

    def evaluate(self, values: Array, time: float, places: Array) -> Array:
        """Return (formula, row, point) for values (input, row, point), then the tangents if linearised."""
        outputs = self.count * (1 + self.linearise * len(self.inputs))
        out = np.empty((outputs, *values.shape[1:]))
        self._formulas(np.maximum(values, self.floors), np.full((1, values.shape[1]), time), places, out)
        return out

    def fit(self, values: Array, time: float, places: Array) -> Quadratic:
        """Return the quadratic for an expansion's rows (input, row, point)."""
        mean = values[:, :1]
        if self.linearise:
            both = self.evaluate(mean, time, places).reshape(-1, self.count, values.shape[2])
            return Quadratic(both[0], both[1:], {})
        spread = np.sqrt(np.einsum("ijk,ijk->ik", values[:, 1:], values[:, 1:]))
        steps = HERMITE_NODE * spread
        at = self.evaluate(mean + self.nodes[:, :, None] * steps[:, None], time, places).swapaxes(0, 1)
        per_step = np.divide(1.0, steps, out=np.zeros_like(steps), where=steps > 1e-100)
        inputs = len(steps)
        slopes = (at[1 : 2 * inputs : 2] - at[2 : 2 * inputs + 1 : 2]) * (0.5 * per_step[:, None])
        bends = 0.5 * (at[1::2] + at[2::2]) - at[0]
        diagonals = iter(bends[inputs:])
        curvatures = {
            (a, b): (bends[a] if a == b else next(diagonals) - bends[a] - bends[b])
            * per_step[a]
            * per_step[b]
            for a, b in self.curved
        }
        return Quadratic(at[0], slopes, curvatures)

    def rates(self, values: Array, moments: Array | None, time: float, places: Array) -> Array:
        """Return each formula's rows (formula, row, point), in the sense of `Batch`. Spoils `values`."""
        if moments is None:
            return self.evaluate(values, time, places)[: self.count]
        quadratic = self.fit(values, time, places)
        values[:, 0] = 0
        out = np.einsum("afp,arp->frp", quadratic.slopes, values)
        out[:, 0] = quadratic.value
        for (a, b), curvature in quadratic.curvatures.items():
            out += curvature[:, None] * contract_products(moments, values[a], values[b])
        return out

    def test_pairs(self, values: Array, tests: Array, time: float, places: Array) -> Array:
        """Return (test, pair) for tests (formula, test, point). Spoils `values`."""
        out = np.zeros((tests.shape[1], pair_count(values.shape[1])))
        if self.curved:
            quadratic = self.fit(values, time, places)
            values[:, 0] = 0
            for (a, b), curvature in quadratic.curvatures.items():
                out += dot_products(np.einsum("fp,ftp->tp", curvature, tests), values[a], values[b])
        return out

    def steepness(self, values: Array, expanded: bool, time: float, places: Array) -> Array:
        """Return the greatest magnitude (input, formula, point) of each slope, over the states."""
        if expanded:
            spread = np.sqrt((values[:, 1:] ** 2).sum(axis=1, keepdims=True))
            values = values[:, :1] + spread * np.array([0, HERMITE_NODE, -HERMITE_NODE])[:, None]
        known = {**dict(zip(self.inputs, np.maximum(values, self.floors), strict=True)), "t": time}
        known |= {"x": places[0], "y": places[1]}
        out = np.zeros((len(self.inputs), self.count, values.shape[2]))
        for index, tangent in self._tangents.items():
            slope = np.broadcast_to(tangent.evaluate(known), values.shape[1:])
            out[index] = np.nan_to_num(np.abs(slope)).max(axis=0)
        return out


def parameter_rows(formula: Formula, names: Sequence[str], rows: Array, expanded: bool, known: dict) -> Array:
    """Return a formula of the parameters as rows (row, point), in the sense of `Batch`.

    An expansion gets the formula's regression on the parameters, exact if it is linear in them. Rows that
    carry no parameter therefore get zero, and stay free of boundary values.
    """
    width = np.broadcast(*known.values()).size

    def at(points: Array) -> Array:
        values = {name: column[:, None] for name, column in zip(names, points.T, strict=True)}
        return np.broadcast_to(formula.evaluate(known | values), (len(points), width))

    if not expanded:
        return at(rows)
    steps = HERMITE_NODE * np.linalg.norm(rows[1:], axis=0)
    centre, above, below = at(rows[:1]), at(rows[0] + np.diag(steps)), at(rows[0] - np.diag(steps))
    out = rows @ ((above - below) / np.where(steps > 0, 2 * steps, np.inf)[:, None])
    out[0] = centre + (above + below - 2 * centre).sum(axis=0) / (2 * HERMITE_NODE**2)
    return out
