"""Linear combinations of neighbouring values, written as algebra."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.grid import Grid, X, Y
from mpido.kernels.simd import aligned_zeros
from mpido.kernels.taps import Taps

Tap = tuple[str, int, int]  # a field, and steps along x and y


@dataclass(frozen=True, eq=False)
class Stencil:
    """A weight for each tap: a number, or one for each point of the grid."""

    grid: Grid
    weights: Mapping[Tap, float | Array]

    __array_ufunc__ = None  # so that array * stencil is a stencil

    @classmethod
    def of(cls, grid: Grid, field: str) -> "Stencil":
        """Return a field's own value."""
        return cls(grid, {(field, 0, 0): 1.0})

    def __add__(self, other: "Stencil") -> "Stencil":
        taps = dict.fromkeys([*self.weights, *other.weights])
        return Stencil(
            self.grid, {tap: self.weights.get(tap, 0.0) + other.weights.get(tap, 0.0) for tap in taps}
        )

    def __mul__(self, factor: float | Array) -> "Stencil":
        return Stencil(self.grid, {tap: weight * factor for tap, weight in self.weights.items()})

    __rmul__ = __mul__

    def __neg__(self) -> "Stencil":
        return self * -1.0

    def __sub__(self, other: "Stencil") -> "Stencil":
        return self + -other

    def shifted(self, axis: int, by: int) -> "Stencil":
        """Return this stencil's value `by` points further along an axis."""
        return Stencil(
            self.grid,
            {
                (field, i + by * (axis == X), j + by * (axis == Y)): (
                    self.grid.shifted(weight, axis, by) if isinstance(weight, np.ndarray) else weight
                )
                for (field, i, j), weight in self.weights.items()
            },
        )

    def mean(self, axis: int, side: int) -> "Stencil":
        """Return the value half a cell ahead (side = 1) or behind (side = -1)."""
        return 0.5 * (self + self.shifted(axis, side))

    def derivative(self, axis: int, side: int) -> "Stencil":
        """Return the derivative half a cell ahead (side = 1) or behind (side = -1)."""
        return (self.shifted(axis, side) - self) * (side / self.grid.spacing)

    def transposed(self, field: str) -> "Stencil":
        """Return the adjoint of a stencil on one input, as a stencil on the field that it feeds."""
        out = Stencil(self.grid, {})
        for (_, i, j), weight in self.weights.items():
            out += (Stencil.of(self.grid, field) * weight).shifted(X, -i).shifted(Y, -j)
        return out

    @property
    def reach(self) -> int:
        return max((abs(i) + abs(j) for _, i, j in self.weights), default=0)

    def norm(self) -> Array:
        """Return the sum of the weights' magnitudes at each point."""
        return sum((np.abs(weight) for weight in self.weights.values()), np.zeros(self.grid.size))


def pack(stencils: Sequence[Stencil], starts: Mapping[str, int], points: Array | slice = np.s_[:]) -> Taps:
    """Flatten stencils for the kernels, given where each field starts in a row. Tables hold the `points`."""
    firsts, varying = [0], []
    coefficients: list[Array] = []
    taps: list[tuple[int, float, int]] = []
    for stencil in stencils:
        grid = stencil.grid
        weights = ((tap, w[points] if isinstance(w, np.ndarray) else w) for tap, w in stencil.weights.items())
        used = [(starts[f] + i * grid.stride + j, w) for (f, i, j), w in weights if np.any(w)]
        used = [(offset, float(np.max(w)) if np.ptp(w) == 0 else w) for offset, w in used]
        uniform = [(offset, weight, 0) for offset, weight in used if not isinstance(weight, np.ndarray)]
        taps += [*uniform, (uniform[0][0], 0.0, 0)] if len(uniform) % 2 else uniform
        varying.append(len(taps))
        for offset, weight in used:
            if isinstance(weight, np.ndarray):
                alike = (k for k, known in enumerate(coefficients) if np.array_equal(known, weight))
                taps.append((offset, 0.0, (place := next(alike, len(coefficients))) * len(weight)))
                coefficients[place : place + 1] = [weight]
        firsts.append(len(taps))
    table = aligned_zeros(sum(map(len, coefficients)))
    np.concatenate([table[:0], *coefficients], out=table)
    offsets, factors, tables = np.array(taps, float).reshape(-1, 3).T.copy()
    integers = [np.array(values, np.int64) for values in (firsts, varying, offsets)]
    return Taps(integers[0], integers[1], integers[2], factors, tables.astype(np.int64), table)
