"""Compiled loops that find the readings around places, and taper them. Distances are in half-widths."""

import math
from typing import Any, NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.local.compiling import compiled
from mpido.kernels.compiling import inlined

SUPPORT = 2.0  # beyond which a reading counts for nothing
MOST_NEIGHBOURS = 1000
FAR = 100 * SUPPORT


def gaspari_cohn(distance: Any) -> Any:
    """Return the taper of Gaspari and Cohn (1999), which falls from 1 to 0 over two half-widths."""
    z = np.minimum(np.maximum(distance, 1e-12), SUPPORT)
    near = 1 + z**2 * (-5 / 3 + z * (5 / 8 + z * (1 / 2 - z / 4)))
    far = 4 - 2 / (3 * z) + z * (-5 + z * (5 / 3 + z * (5 / 8 + z * (-1 / 2 + z / 12))))
    return np.maximum((z < 1) * near + (z >= 1) * (z < SUPPORT) * far, 0.0)


taper_at = inlined(gaspari_cohn)


class Cells(NamedTuple):
    """Points, sorted into boxes along three axes. Any that they lack come first."""

    order: Array  # the points' numbers, box by box
    points: Array  # (axis, point) in that order
    starts: Array  # of each box in it, and the end
    shape: Array
    corner: Array
    sides: Array  # of a box
    periods: Array

    @classmethod
    def of(cls, positions: Array, periods: Array) -> "Cells":
        """Take positions (point, axis) within the periods. Boxes are a half-width long, or more if few."""
        points, padded = along_three_axes(positions), np.zeros(3)
        padded[3 - len(periods) :] = periods
        least, greatest = (points.min(axis=1), points.max(axis=1)) if len(positions) else (0.0, 0.0)
        corner = np.where(padded, 0, least)
        extents = np.where(padded, padded, np.maximum(greatest - corner, 1))
        shape = np.maximum(extents // 1, 1)
        while shape.prod() > 4 * max(len(positions), 1):
            shape[shape.argmax()] //= 2
        sides, shape = extents / shape, shape.astype(int)
        boxes = ((points - corner[:, None]) / sides[:, None]).astype(int)
        boxes = np.ravel_multi_index(tuple(boxes), tuple(shape), mode="clip")
        order, starts = np.argsort(boxes, kind="stable"), np.bincount(boxes + 1, minlength=shape.prod() + 1)
        return cls(order, points.take(order, axis=1), starts.cumsum(), shape, corner, sides, padded)


def along_three_axes(positions: Array) -> Array:
    """Return (axis, point), with zeros first for the axes that are lacking."""
    out = np.zeros((3, len(positions)))
    out[3 - positions.shape[1] :] = positions.T
    return out


@inlined
def _boxes(cells: Cells, axis: int, place: float) -> range:
    """Return those within reach along an axis, each once. Where it wraps around they may pass its ends."""
    count, at, reach = cells.shape[axis], place - cells.corner[axis], SUPPORT + 1e-9
    first, last = math.floor((at - reach) / cells.sides[axis]), math.floor((at + reach) / cells.sides[axis])
    if cells.periods[axis] > 0:
        return range(first, min(last + 1, first + count))
    return range(max(first, 0), min(last + 1, count))


@inlined
def _wrapped(box: int, count: int) -> int:
    return box if 0 <= box < count else box % count


@inlined
def _distance(offset: float, period: float) -> float:
    """Take an offset within a period, or any offset and a period that is too long to matter."""
    return min(abs(offset), period - abs(offset))


@compiled
def find_neighbours(cells: Cells, places: Array, most: int, found: Array, counts: Array) -> None:
    """Count the points in reach of places (axis, place), until they pass `most`. List those that fit."""
    (xs, ys, zs), (nx, ny, nz) = (cells.points[0], cells.points[1], cells.points[2]), cells.shape
    px, py, pz = cells.periods[0] or 1e300, cells.periods[1] or 1e300, cells.periods[2] or 1e300
    for place in range(places.shape[1]):
        x, y, z, count = places[0, place], places[1, place], places[2, place], 0
        across, along = _boxes(cells, 1, y), _boxes(cells, 2, z)
        for i in _boxes(cells, 0, x):
            for j in across:
                for k in along:
                    box = (_wrapped(i, nx) * ny + _wrapped(j, ny)) * nz + _wrapped(k, nz)
                    for at in range(np.uint64(cells.starts[box]), np.uint64(cells.starts[box + 1])):
                        if count > most:
                            break
                        a, b = _distance(xs[at] - x, px), _distance(ys[at] - y, py)
                        if a * a + b * b + _distance(zs[at] - z, pz) ** 2 <= SUPPORT**2:
                            if count < found.shape[1]:
                                found[place, count] = cells.order[at]
                            count += 1
        counts[place] = count


@compiled
def measure_neighbours(
    positions: Array, periods: Array, places: Array, found: Array, counts: Array, offsets: Array, taper: Array
) -> None:
    """Set the offsets (place, neighbour, axis), taken the short way round, and their taper."""
    for place in range(len(places)):
        for j in range(found.shape[1]):
            taper[place, j] = 0.0
        for axis in range(len(periods)):
            period, turns = periods[axis], 1 / periods[axis] if periods[axis] > 0 else 0.0
            for j in range(found.shape[1]):
                offset = positions[found[place, j], axis] - places[place, axis]
                offset = offset - period * np.floor(offset * turns + 0.5) if j < counts[place] else FAR
                offsets[place, j, axis] = offset
                taper[place, j] += offset * offset
        for j in range(found.shape[1]):
            taper[place, j] = taper_at(math.sqrt(taper[place, j]))
