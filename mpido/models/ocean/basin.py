"""Where the water is, how deep, and where it meets the ocean beyond."""

from collections.abc import Collection, Sequence
from copy import copy
from functools import cached_property

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.boundaries import SIDES
from mpido.discretisation.grid import FACES, Grid, Stagger, X, Y
from mpido.discretisation.stencil import Stencil
from mpido.discretisation.terms import Field
from mpido.formulas import Formula
from mpido.models.ocean.model import OceanModel
from mpido.models.ocean.waters import depth_of, error_length, geography
from mpido.settings.sections import ZERO


def reciprocal(values: Array) -> Array:
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values != 0)


class Basin:
    """A model's depths on a grid. `depth` is the layer's thickness at rest in each cell, and 0 on land.

    A face on an open side stands for the half cell inside it.
    """

    def __init__(self, model: OceanModel, grid: Grid, layer: int = 0) -> None:
        self.model, self.grid, self.map_projection = model, grid, model.map_projection
        self.hidden = {*model.uncertain, *model.tracers}  # names that a formula does not mean as maps
        self.error_length = error_length(model)
        x, y = grid.positions(Stagger.CENTRE)
        depth = depth_of(model, x, y, layer)
        self.depth = np.where(grid.owned & grid.inside(Stagger.CENTRE), depth, 0.0)
        grid.exchange(self.depth)
        self.wet = self.depth > 0
        behind = np.array([grid.shifted(self.depth, axis, -1) for axis in (X, Y)])
        # The harmonic mean is never above twice the lesser depth, so steep slopes do not shorten the step.
        self.face_depth = 2 * self.depth * behind * reciprocal(self.depth + behind)
        self.beside_water = self.wet | (behind > 0)
        self.mass = np.ones((2, grid.size))
        self.openings: dict[str, Array] = {}  # the wet faces of each open side, ghosts too
        for name in model.open_sides:
            axis, faces = SIDES[name].axis, SIDES[name].faces(grid)
            self.openings[name] = faces = faces[self.beside_water[axis, faces]]
            self.face_depth[axis, faces] = (self.depth + behind[axis])[faces]
            self.mass[axis, faces] = 0.5
        grid.exchange(self.face_depth)
        self.inner = (self.face_depth > 0) & (self.mass == 1)
        own_totals = np.array([self.wet[grid.owned].sum(), self.depth[grid.owned].sum()])
        cells, volume = grid.communicator.sum(own_totals)
        self.mean_depth, self.wet_share = volume / cells, cells / np.prod(grid.cells)
        self._maps: dict[Stagger, dict[str, Array]] = {}

    def over(self, lower: Sequence["Basin"]) -> "Basin":
        """Return the basin of the whole depth, given those of the layers below this one."""
        whole = copy(self)
        for layer in lower:
            whole.depth, whole.face_depth = whole.depth + layer.depth, whole.face_depth + layer.face_depth
            whole.mean_depth += layer.mean_depth * layer.wet_share / self.wet_share
        return whole

    def thickness(self, stagger: Stagger) -> Array:
        return self.face_depth[FACES.index(stagger)] if stagger in FACES else self.depth

    def maps(self, stagger: Stagger) -> dict[str, Array]:
        """Return what formulas may know of each point, besides x and y."""
        if stagger not in self._maps:
            maps = {"depth": np.where(self.thickness(stagger) > 0, self.thickness(stagger), self.mean_depth)}
            maps |= geography(self.model, *self.grid.positions(stagger))
            self._maps[stagger] = {name: values for name, values in maps.items() if name not in self.hidden}
        return self._maps[stagger]

    def forget_maps(self, but: Collection[str]) -> None:
        """Free the maps that were needed only to write the equations. Fields hold these very tables."""
        vars(self).pop("bearings", None)
        for maps in self._maps.values():
            for name in maps.keys() - but:
                del maps[name]

    @cached_property
    def bearings(self) -> Array:
        """(axis, east or north, point): what a unit vector has along an axis, on the faces across it."""
        turns = np.zeros((2, self.grid.size))
        if self.map_projection:
            turns[:] = [self.map_projection.north_angle(*self.grid.positions(faces)) for faces in FACES]
        return np.array([[np.cos(turns[X]), -np.sin(turns[X])], [np.sin(turns[Y]), np.cos(turns[Y])]])

    def field(
        self, name: str, stagger: Stagger, inverse_mass: Array, scale: float, initial: Formula = ZERO
    ) -> Field:
        """Return a field whose scale is a root mean square over the water."""
        usable = self.beside_water[FACES.index(stagger)] if stagger in FACES else self.wet
        weight = 1 / self.wet_share
        return Field(name, stagger, inverse_mass, scale, initial, False, weight, usable, self.maps(stagger))

    def second_derivative(self, value: Stencil, stagger: Stagger, axis: int) -> Stencil:
        """Return d/ds (H d/ds) / H along an axis, with no flux through coasts or open sides.

        A velocity across a coast is zero there, and so does feel it.
        """
        here = self.thickness(stagger)
        there = self.grid.shifted(here, axis, -1)
        link = np.minimum(here, there)
        if stagger is FACES[axis]:
            link = np.where(link > 0, link, here + there) * self.grid.shifted(self.wet, axis, -1)
        return (link * value.derivative(axis, -1)).derivative(axis, 1) * reciprocal(here)
