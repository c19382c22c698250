"""Tiles of the sea, each corrected by the readings in and around it that no land parts from it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up

from mpido.arrays import Array
from mpido.models.domain import GridSettings

SIDE, HALO = 8.0, 4.0  # in spacings of the sensors
MOST_SITES = 600  # in and around a tile, beyond which it is quartered
LEAST_SIDE = 1e-3  # of the usual


class Tile(NamedTuple):
    """The numbers of some sites, and of some of this rank's grid points."""

    around: Array  # those of earlier tiles, then its own, then the rest
    own: slice  # within `around`
    points: Array


class Tiling:
    """`points` are this rank's on the grid, and `wet` the whole grid's cells."""

    def __init__(self, domain: GridSettings, wet: Array, points: Array) -> None:
        self.domain, self.wet, self.points = domain, wet, scipy.spatial.KDTree(points)
        self.corner = np.array(domain.origin) - domain.width  # before any point
        self._last: tuple[tuple, list[Tile]] = ((), [])

    def tiles(self, positions: Array, spacing: float) -> list[Tile]:
        """Return the tiles of some sites. All ranks have the same ones, in the same order."""
        if (key := (positions.tobytes(), spacing)) != self._last[0]:
            found = list(self._bodies(scipy.spatial.KDTree(positions), spacing))
            order = np.zeros(len(positions), int)
            for number, (_, own, _) in enumerate(found):
                order[own] = number
            tiles = []
            for number, (around, own, points) in enumerate(found):
                first = np.count_nonzero(order[around] < number)
                around = around[np.argsort(order[around], kind="stable")]
                tiles.append(Tile(around, slice(first, first + len(own)), points))
            self._last = key, tiles
        return self._last[1]

    def _squares(self, sites: "scipy.spatial.KDTree", spacing: float) -> Iterator[tuple[Array, float, Array]]:
        """Yield the corner and the side of each square that has sites near it, and those sites."""
        usual = SIDE * spacing
        cells = np.unique((sites.data - self.corner) // usual, axis=0)
        cells = np.unique(np.vstack([cells + step for step in np.ndindex(3, 3)]) - 1, axis=0)
        squares = [(cell, usual) for cell in cells[::-1]]
        while squares:
            cell, side = squares.pop()
            near = _within(sites, self.corner + (cell + 0.5) * side, side * (0.5 + HALO / SIDE))
            if len(near) > MOST_SITES and side > LEAST_SIDE * usual:
                squares += [(2 * cell + step, side / 2) for step in np.ndindex(2, 2)]
            elif len(near):
                yield cell, side, near

    def _bodies(self, sites: "scipy.spatial.KDTree", spacing: float) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the sites around each body of water in a square, those inside it, and its grid points."""
        for cell, side, near in self._squares(sites, spacing):
            centre = self.corner + (cell + 0.5) * side
            points = _within(self.points, centre, 0.51 * side)
            points = points[((self.points.data[points] - self.corner) // side == cell).all(axis=1)]
            is_inside = ((sites.data[near] - self.corner) // side == cell).all(axis=1)
            both = np.vstack([sites.data[near], self.points.data[points]])
            of_sites, of_points = np.split(
                self._waters(both, centre, side * (0.5 + HALO / SIDE)), [len(near)]
            )
            for body in np.unique(of_sites):
                yield near[of_sites == body], near[(of_sites == body) & is_inside], points[of_points == body]

    def _waters(self, positions: Array, centre: Array, reach: float) -> Array:
        """Return the body of water that each position is in or beside, as far as they join within reach."""

        def cell(places: Array) -> Array:
            cells = (places - self.domain.origin) // self.domain.width
            return np.clip(cells, 0, np.array(self.wet.shape) - 1).astype(int)

        low, high = cell(centre - reach), cell(centre + reach)
        bodies, count = scipy.ndimage.label(self.wet[low[0] : high[0] + 1, low[1] : high[1] + 1])
        if count < 2:
            return np.zeros(len(positions), int)
        nearest = scipy.ndimage.distance_transform_edt(bodies == 0, return_indices=True)[1]
        return bodies[*nearest][*np.clip(cell(positions) - low, 0, high - low).T]


def _within(tree: "scipy.spatial.KDTree", centre: Array, reach: float) -> Array:
    return np.array(tree.query_ball_point(centre, reach, p=np.inf, return_sorted=True), int)
