"""How the level varies along a held side, where the flow through it says so."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.boundaries import SIDES
from mpido.discretisation.grid import X
from mpido.dynamics.interface import Batch
from mpido.models.ocean.basin import Basin
from mpido.models.ocean.model import OceanModel
from mpido.models.ocean.rhythms import probes, values_at


class Gauge(NamedTuple):
    """The one station that gives a side's level."""

    place: float  # along the side, in cells from its start
    coriolis: float


def strait_gauges(model: OceanModel, held: Collection[str]) -> dict[str, Gauge]:
    """Return the gauges from which the level of a strait's ends slopes, as the current through them asks.

    Without drag, or across more than a Rossby radius, that slope could feed the current that makes it.
    """
    found, grid = {}, model.domain
    has_drag = any(formula.constant != 0 for _, formula in model.ocean.drag)
    for name in held if has_drag and len(held) > 1 and not model.ocean.below else ():
        series, along = model.series.get(name, {}).get("eta"), 1 - SIDES[name].axis
        if not series or len(series.positions) > 1 or tuple(series.positions[0]) == tuple(grid.origin):
            continue
        known = probes(model, name)
        typical = {own: np.array(value) for own, value in model.typical_parameters.items()}
        coriolis = float(values_at(model.ocean.coriolis, known | typical, np.zeros(1)).mean())
        places = known["xy"[along]]
        if 0 < abs(coriolis) * np.ptp(places) < math.sqrt(model.gravity * known["depth"].mean()):
            place = series.positions[0, along] - grid.origin[along]
            found[name] = Gauge(place / grid.width, coriolis)
    return found


class SideLevel:
    """Pushes on a held side's faces as these two departures from its level would.

    With `advection`, the level is lower where water enters fast, by Bernoulli's law, and its mean stays as
    given. Otherwise a jet would bring its kinetic energy for nothing, and grow. Modes feel the tangent.

    Each `layer` has three fields, of which the first two are its flow.

    From a `gauge`, the level slopes so as to balance the Coriolis force on the current through the side.
    """

    def __init__(self, basin: Basin, side: str, advection: bool, gauge: Gauge | None, layer: int) -> None:
        grid, (axis, self.outward) = basin.grid, SIDES[side]
        faces = basin.openings[side][grid.owned[basin.openings[side]]]
        self.entries, self.places = (3 * layer + axis) * grid.size + faces, grid.index[1 - axis][faces]
        self.ranks, self.advection, self.length = grid.communicator, advection, grid.cells[1 - axis]
        depths = self._whole(basin.face_depth[None, axis, faces])[0]
        self.shares, self.per_length = depths / (depths.sum() or 1), 2 / grid.spacing  # of the half cell
        self.turning = (gauge.coriolis if gauge else 0.0) * grid.spacing * (-1 if axis == X else 1)
        self.before_gauge = np.clip((gauge.place if gauge else 0) - np.arange(self.length), 0, 1)

    def _whole(self, own: Array) -> Array:
        """Return rows along the whole side, given this rank's faces."""
        whole = np.zeros((len(own), self.length))
        whole[:, self.places] = own
        return self.ranks.sum(whole)

    def add(self, batch: Batch, time: float, step: float, out: Array) -> None:
        current = batch.fields[:, self.entries]
        head = np.zeros_like(current)
        if self.turning:  # only a strait's short sides are worth sending whole
            whole = self._whole(current)
            slope = whole.cumsum(axis=1) - whole / 2 - (whole @ self.before_gauge)[:, None]
            head += self.turning * slope[:, self.places]
        if self.advection:
            inflow = np.maximum(-self.outward * current[: 1 if batch.is_expansion else None], 0)
            loss = -self.outward * current * inflow
            loss[: len(inflow)] /= 2
            head -= loss - self.ranks.sum(loss @ self.shares[self.places])[:, None]
        out[:, self.entries] -= step * self.outward * self.per_length * head

    def decay(self, batch: Batch) -> float:
        inflow = -self.outward * batch.fields[: 1 if batch.is_expansion else None, self.entries]
        return self.advection * self.per_length * float(inflow.max(initial=0))
