"""Where the water is, how deep, and where it meets the ocean beyond."""

from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np

from mpido.arrays import Array
from mpido.formulas import Formula
from mpido.grid.grid import FACES, Grid, Place, X, Y
from mpido.grid.stencil import Stencil
from mpido.mesh.chart import Chart
from mpido.physics.boundaries import SIDES, ZERO
from mpido.physics.terms import Field, Forcing

EARTH_ROTATION = 7.292115e-5  # radians a second


def reciprocal(values: Array) -> Array:
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values != 0)


class Basin:
    """`depth` is the layer's thickness at rest in this rank's cells, and 0 on land.

    A face on an open side stands for the half cell inside it. `hidden` are names that formulas use for
    something other than our maps.
    """

    def __init__(
        self,
        grid: Grid,
        depth: Array,
        open_sides: Collection[str] = (),
        chart: Chart | None = None,
        hidden: Collection[str] = (),
    ) -> None:
        self.grid, self.chart, self.hidden = grid, chart, hidden
        self.depth = np.where(grid.owned & grid.inside(Place.CENTRE), depth, 0.0)
        grid.exchange(self.depth)
        self.wet = self.depth > 0
        behind = np.array([grid.shifted(self.depth, axis, -1) for axis in (X, Y)])
        # The harmonic mean is never above twice the lesser depth, so steep slopes do not shorten the step.
        self.face_depth = 2 * self.depth * behind * reciprocal(self.depth + behind)
        self.beside_water = self.wet | (behind > 0)
        self.mass = np.ones((2, grid.size))
        self.openings: dict[str, Array] = {}  # the wet faces of each open side, ghosts too
        for name in open_sides:
            axis, faces = SIDES[name].axis, SIDES[name].faces(grid)
            self.openings[name] = faces = faces[self.beside_water[axis, faces]]
            self.face_depth[axis, faces] = (self.depth + behind[axis])[faces]
            self.mass[axis, faces] = 0.5
        grid.exchange(self.face_depth)
        self.inner = (self.face_depth > 0) & (self.mass == 1)
        cells, volume = grid.team.sum(np.array([self.wet[grid.owned].sum(), self.depth[grid.owned].sum()]))
        self.mean_depth, self.wet_share = volume / cells, cells / np.prod(grid.cells)
        self._maps: dict[Place, dict[str, Array]] = {}

    def thickness(self, place: Place) -> Array:
        return self.face_depth[FACES.index(place)] if place in FACES else self.depth

    def maps(self, place: Place) -> dict[str, Array]:
        """Return what formulas may know of each point, besides x and y."""
        if place not in self._maps:
            maps = {"depth": np.where(self.thickness(place) > 0, self.thickness(place), self.mean_depth)}
            if self.chart:
                lon, lat = self.chart.to_lonlat(*self.grid.positions(place))
                maps |= {"lon": lon, "lat": lat, "f": 2 * EARTH_ROTATION * np.sin(np.radians(lat))}
            self._maps[place] = {name: values for name, values in maps.items() if name not in self.hidden}
        return self._maps[place]

    @cached_property
    def bearings(self) -> Array:
        """(axis, east or north, point): what a unit vector has along an axis, on the faces across it."""
        turns = [
            self.chart.north_angle(*self.grid.positions(place)) if self.chart else np.zeros(self.grid.size)
            for place in FACES
        ]
        return np.array([[np.cos(turns[X]), -np.sin(turns[X])], [np.sin(turns[Y]), np.cos(turns[Y])]])

    def field(self, name: str, place: Place, mobility: Array, scale: float, initial: Formula = ZERO) -> Field:
        """Return a field whose scale is a root mean square over the water."""
        usable = self.beside_water[FACES.index(place)] if place in FACES else self.wet
        weight = 1 / self.wet_share
        return Field(name, place, mobility, scale, initial, False, weight, usable, self.maps(place))

    def forcing(
        self,
        into: Field,
        formula: Formula,
        weights: Array,
        clock: Callable[[float], Array | float] | None = None,
    ) -> list[Forcing]:
        """Return the term formula * weights * clock(t), the clock giving values at `points(weights)`."""
        points = self.points(weights)
        if formula.constant == 0 or not len(points):
            return []
        x, y = self.grid.positions(into.place)
        known = {name: values[points] for name, values in {**into.maps, "x": x, "y": y}.items()}
        return [Forcing(into.name, points, formula, known, weights[points], clock)]

    def points(self, weights: Array) -> Array:
        return np.flatnonzero(self.grid.owned & (weights != 0))

    def second_derivative(self, value: Stencil, place: Place, axis: int) -> Stencil:
        """Return d/ds (H d/ds) / H along an axis, with no flux through coasts or open sides.

        A velocity across a coast is zero there, and so does feel it.
        """
        here = self.thickness(place)
        there = self.grid.shifted(here, axis, -1)
        link = np.minimum(here, there)
        if place is FACES[axis]:
            link = np.where(link > 0, link, here + there) * self.grid.shifted(self.wet, axis, -1)
        return (link * value.derivative(axis, -1)).derivative(axis, 1) * reciprocal(here)
