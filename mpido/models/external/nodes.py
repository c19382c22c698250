"""The points of a structured grid, and finding the cell that holds a place."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mpido.arrays import Array
from mpido.io.coordinates import on_sphere

NEWTON_STEPS = 12
MARGIN = 0.5 + 1e-6  # cells beyond the outermost points that still belong to the grid


class Corners(NamedTuple):
    """The four points around each of some places, in the order (y, x) = 00, 01, 10, 11."""

    columns: Array  # (place, corner): indices into the flattened grid
    weights: Array  # (place, corner): bilinear, and zero for a place outside


class Nodes:
    """Positions (y, x): degrees east and north if `geographic`, and otherwise lengths.

    A direction in which there is only one point has no bounds, so a water column stands for any place.
    """

    def __init__(self, x: Array, y: Array, geographic: bool) -> None:
        self.x, self.y = np.broadcast_arrays(x, y)
        self.geographic, self.shape, self.size = geographic, self.x.shape, self.x.size
        self.is_rectilinear = bool((self.x == self.x[:1]).all() and (self.y == self.y[:, :1]).all())

    def equals(self, other: "Nodes") -> bool:
        pairs = (self.x, other.x), (self.y, other.y)
        return other is self or all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)

    def corners(self, x: Array, y: Array) -> Corners:
        along_y, along_x = self._rectilinear(x, y) if self.is_rectilinear else self._curvilinear(x, y)
        lines, line_weights = _neighbours(along_y, self.shape[0], False)
        columns, column_weights = _neighbours(along_x, self.shape[1], self._circles_the_globe)
        flat = lines[:, :, None] * self.shape[1] + columns[:, None, :]
        weights = line_weights[:, :, None] * column_weights[:, None, :]
        return Corners(flat.reshape(-1, 4), weights.reshape(-1, 4))

    @cached_property
    def _x_axis(self) -> Array:
        return np.unwrap(self.x[0], period=360) if self.geographic else self.x[0]

    @cached_property
    def _circles_the_globe(self) -> bool:
        if not (self.geographic and self.is_rectilinear and self.shape[1] > 2):
            return False
        step = abs(self._x_axis[1] - self._x_axis[0])
        return bool(abs(np.ptp(self._x_axis) + step - 360) < step / 2)

    def _rectilinear(self, x: Array, y: Array) -> tuple[Array, Array]:
        if self.geographic:
            middle = (self._x_axis[0] + self._x_axis[-1]) / 2
            x = middle + (x - middle + 180) % 360 - 180
        return _fractional_index(self.y[:, 0], y), _fractional_index(self._x_axis, x)

    def _in_space(self, x: Array, y: Array) -> Array:
        """Return (..., 3), in which neither the date line nor a pole is special."""
        return np.stack(on_sphere(x, y) if self.geographic else [x, y, np.zeros(x.shape)], axis=-1)

    @cached_property
    def _points(self) -> Array:
        return self._in_space(self.x, self.y)

    @cached_property
    def _tree(self) -> KDTree:
        far_away = 1e30  # for land that has no position
        return KDTree(np.nan_to_num(self._points.reshape(-1, 3), nan=far_away), balanced_tree=False)

    def _curvilinear(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Invert the grid's bilinear map by Gauss-Newton steps from the nearest point."""
        targets = self._in_space(x, y)
        nearest = self._tree.query(np.nan_to_num(targets))[1]
        index = np.array(np.unravel_index(nearest, self.shape), float)
        last_cell = np.array(self.shape)[:, None] - 2
        with np.errstate(invalid="ignore", divide="ignore"):
            for _ in range(NEWTON_STEPS):
                j, i = cell = np.clip(np.nan_to_num(index), 0, last_cell).astype(int)
                up, across = (index - cell)[:, :, None]
                origin = self._points[j, i]
                along_x, along_y = self._points[j, i + 1] - origin, self._points[j + 1, i] - origin
                twist = self._points[j + 1, i + 1] - origin - along_x - along_y
                miss = targets - (origin + across * along_x + up * along_y + across * up * twist)
                step = _least_squares(along_y + across * twist, along_x + up * twist, miss)
                index += np.clip(step, -1, 1)
                if not (np.abs(step) > 1e-9).any():
                    break
        is_found = (np.abs(step) < 1e-2).all(axis=0) & (_dot(miss, miss) < _dot(along_x, along_x))
        return tuple(np.where(is_found, index, np.nan))


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)


def _least_squares(a: Array, b: Array, right: Array) -> Array:
    """Return (2, place): the multiples of a and b whose sum is nearest to `right`."""
    aa, ab, bb, ar, br = _dot(a, a), _dot(a, b), _dot(b, b), _dot(a, right), _dot(b, right)
    return np.array([bb * ar - ab * br, aa * br - ab * ar]) / (aa * bb - ab**2)


def _fractional_index(axis: Array, values: Array) -> Array:
    if len(axis) == 1:
        return np.zeros(len(values))
    sign = np.sign(axis[-1] - axis[0])
    low = np.clip(np.searchsorted(sign * axis, sign * values) - 1, 0, len(axis) - 2)
    return low + (values - axis[low]) / (axis[low + 1] - axis[low])


def _neighbours(index: Array, count: int, periodic: bool) -> tuple[Array, Array]:
    """Return the two points (place, 2) on either side of fractional indices, and their weights."""
    is_inside = np.isfinite(index) if periodic else (index >= -MARGIN) & (index <= count - 1 + MARGIN)
    index = np.where(is_inside, index if periodic else np.clip(index, 0, count - 1), 0)
    index = np.where(np.abs(index - index.round()) < 1e-7, index.round(), index)
    low = np.floor(index).astype(int)
    points = np.stack([low, low + (index > low)], axis=1) % count
    return points, np.stack([1 - (index - low), index - low], axis=1) * is_inside[:, None]
