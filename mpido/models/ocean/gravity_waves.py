"""The implicit part of a time step: the sea level, its push, and the open sides that waves pass."""

from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.boundaries import SIDES
from mpido.discretisation.compiled import RowLayout
from mpido.discretisation.grid import X, Y
from mpido.discretisation.pressure import PressureProjection
from mpido.models.ocean.basin import Basin, reciprocal
from mpido.models.ocean.held_sides import HeldSide, HeldSides
from mpido.models.ocean.holding import Hold
from mpido.models.ocean.settings import GRAVITY

KEPT_SOLVERS = 3


class Elimination(NamedTuple):
    """What one length of step needs."""

    helmholtz: PressureProjection
    yielding: Array  # (axis, point): the share of a push that a face keeps, which is less on an open side


class GravityWaves:
    """Solves (1 - step L) k = r, where L holds the equations' fast terms.

    The currents and the holds are eliminated, which leaves a Helmholtz equation for the sea level.
    `impedance` (axis, point) is the rate at which Flather's condition slows each face. The waves move
    all layers alike, and `shares` (layer, axis, point) weigh those into the mean current.
    """

    def __init__(
        self, basin: Basin, held: HeldSides, impedance: Array, buoyancy: float, shares: Array
    ) -> None:
        self.shares = shares
        self.basin, self.held, self.impedance = basin, held, impedance * reciprocal(basin.mass)
        self.depth = basin.face_depth / basin.mean_depth
        self.per_depth, self.wave_depth = reciprocal(self.depth), buoyancy * basin.mean_depth
        self._eliminations: dict[float, Elimination] = {}

    def _elimination(self, step: float) -> Elimination:
        """Collective, and all ranks keep the same ones."""
        key, basin = float(f"{step:.10g}"), self.basin
        if not (found := self._eliminations.pop(key, None)):
            if len(self._eliminations) == KEPT_SOLVERS:
                self._eliminations.pop(next(iter(self._eliminations))).helmholtz.close()
            slowing = key * self.impedance
            for side in self.held.sides:
                slowing[SIDES[side.name].axis, side.faces] /= 1 + _uptake(side, key)
            yielding = 1 / (1 + slowing)
            leak = basin.wet * basin.grid.spacing**2 / (GRAVITY * self.wave_depth * key**2)
            helmholtz = PressureProjection(basin.grid, yielding * self.depth / basin.mass, leak=leak)
            found = Elimination(helmholtz, yielding)
        self._eliminations[key] = found
        return found

    def solve(self, layout: RowLayout, rows: Array, step: float) -> None:
        """Turn r into k, in place. Its ghosts are left unfilled."""
        if len(self.shares) == 1:
            self._solve_mean(layout, rows, step)
            return
        fields = rows.reshape(len(rows), -1, self.basin.grid.size)[:, : 3 * len(self.shares)]
        flows = fields.reshape(len(rows), len(self.shares), 3, -1, copy=False)[:, :, : Y + 1]
        mean = np.einsum("rlap,lap->rap", flows, self.shares)
        shears = flows - mean[:, None]
        flows[:, 0] = mean
        self._solve_mean(layout, rows, step)
        flows[:] = (shears + flows[:, :1]) * (self.shares > 0)

    def _solve_mean(self, layout: RowLayout, rows: Array, step: float) -> None:
        grid, (helmholtz, yielding) = self.basin.grid, self._elimination(step)
        fields = rows.reshape(len(rows), -1, grid.size)
        named = dict(zip(layout.fields, fields.swapaxes(0, 1), strict=False))
        kept = [self._pull(side, named, step) for side in self.held.sides]
        fields[:, : Y + 1] *= yielding * self.depth
        source = named["eta"] * (grid.spacing / (step * self.wave_depth))
        pressure = helmholtz.relax(rows, source)
        np.multiply(pressure, self.basin.wet * grid.spacing / (GRAVITY * step), out=named["eta"])
        fields[:, : Y + 1] *= self.per_depth
        for side, own in zip(self.held.sides, kept, strict=True):
            excess = (fields[:, SIDES[side.name].axis, side.faces] - own) / (1 + _uptake(side, step))
            for hold, names in side.fields():
                for name, gain in zip(names, _gains(hold, step), strict=True):
                    named[name][:, side.cells] += gain * excess

    def _pull(self, side: HeldSide, named: dict[str, Array], step: float) -> Array:
        """Turn a side's holds as if nothing fed them, let them pull on its faces, and return their sum."""
        kept, axis = np.zeros((len(named["u"]), len(side.cells))), SIDES[side.name].axis
        for hold, (first, second) in side.fields():
            pair = np.array([named[first][:, side.cells], named[second][:, side.cells]])
            pair = np.tensordot(_unfed(hold, step), pair, 1)
            named[first][:, side.cells], named[second][:, side.cells] = pair
            kept += pair[0]
        share = step * self.impedance[axis, side.faces] / (1 + _uptake(side, step))
        named["u" if axis == X else "v"][:, side.faces] += share * kept
        return kept


def _uptake(side: HeldSide, step: float) -> float:
    """Return what a side's holds gain in a step, for a unit of current that they do not yet have."""
    return sum(_gains(hold, step)[0] for hold in side.holds)


def _unfed(hold: Hold, step: float) -> Array:
    """Return the matrix of a hold's implicit step."""
    return np.linalg.inv(np.eye(2) - step * hold.turning)


def _gains(hold: Hold, step: float) -> Array:
    return step * _unfed(hold, step) @ hold.intake
