"""The fields in which held sides keep their currents: see `holding.py`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.boundaries import SIDES
from mpido.discretisation.grid import Stagger, X
from mpido.discretisation.stencil import Stencil
from mpido.discretisation.terms import Equations, Linear, scaled
from mpido.formulas import Formula
from mpido.models.ocean.basin import Basin
from mpido.models.ocean.holding import Hold
from mpido.models.ocean.momentum import Flow


class HeldSide(NamedTuple):
    """The faces of a side, and the cells inside them, where its holds are kept."""

    name: str
    faces: Array
    cells: Array
    holds: Sequence[Hold]

    def fields(self) -> Iterator[tuple[Hold, tuple[str, str]]]:
        """Yield each hold with the fields of its two numbers."""
        for k, hold in enumerate(self.holds):
            yield hold, (f"held {2 * k}", f"held {2 * k + 1}")


class HeldSides:
    """A cell at the corner of two held sides has room for one. Its other face is `clamped` to the level."""

    def __init__(self, basin: Basin, holds: Mapping[str, Sequence[Hold]]) -> None:
        self.basin, self.sides, grid = basin, [], basin.grid
        self.clamped, taken = np.zeros((2, grid.size), bool), np.zeros(grid.size, bool)
        for name, own in holds.items():
            (axis, outward), faces = SIDES[name], basin.openings[name]
            cells = faces - (outward > 0) * grid.offset(axis)
            self.clamped[axis, faces] = is_taken = taken[cells]
            taken[cells] = True
            self.sides.append(HeldSide(name, faces[~is_taken], cells[~is_taken], own))

    def _marked(self, points: Array) -> Array:
        return np.bincount(points, minlength=self.basin.grid.size).astype(float)

    def equations(
        self, flows: Sequence[Flow], current: Sequence[Stencil], impedance: Array, root: Formula
    ) -> Equations:
        """`root` * `impedance` (axis, point) is the rate at which Flather's condition pulls on a face."""
        grid, out, free = self.basin.grid, Equations(), dict[str, Array]()
        for side in self.sides:
            axis, outward = SIDES[side.name]
            cells, ahead = self._marked(side.cells), int(outward > 0)
            kept = sum((Stencil.of(grid, name) for _, (name, _) in side.fields()), Stencil(grid, {}))
            pull = impedance[axis] * self._marked(side.faces) * kept.shifted(axis, -ahead)
            for flow in flows:
                out.terms += scaled(root, flow[axis], pull, oscillates=True)
            excess = cells * (current[axis].shifted(axis, ahead) - kept)
            for hold, names in side.fields():
                for name, intake, turning in zip(names, hold.intake, hold.turning, strict=True):
                    if intake:
                        out.terms.append(Linear(name, intake * excess))
                    for other, rate in zip(names, turning, strict=True):
                        if rate:
                            turn = rate * cells * Stencil.of(grid, other)
                            out.terms.append(Linear(name, turn, oscillates=other != name))
                    free[name] = free.get(name, 0) + cells
        for name, cells in free.items():
            field = self.basin.field(name, Stagger.CENTRE, cells, flows[0][X].scale)
            out.fields.append(field._replace(hidden=True))
        return out
