"""A field's cells in three dimensions, and interpolation between the wet ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mpido.arrays import Array
from mpido.models.external.nodes import Nodes

SURFACE_LAYER = 10.0  # metres of water that a lone level, or the top one, stands for at least
BLOCK = 8192  # places that are located at a time
REASONS = ("outside_domain", "on_land", "beyond_levels")  # for which a place cannot be read


@dataclass(frozen=True)
class Levels:
    """Depths below the surface, the top level first.

    Each of `terms` is (level or 1, column or 1). Without a `formula` for the height of terrain-following
    levels, there is just "depth". So a large grid's depths are never all held at once.
    """

    terms: Mapping[str, Array]
    formula: Callable[..., Array] | None = None

    @property
    def are_flat(self) -> bool:
        return self.formula is None and self.terms["depth"].shape[1] == 1

    def at(self, columns: Array) -> Array:
        """Return (level, column)."""
        terms = {name: term[:, columns] if term.shape[1] > 1 else term for name, term in self.terms.items()}
        with np.errstate(divide="ignore", invalid="ignore"):  # land has no depth
            depths = terms["eta"] - self.formula(**terms) if self.formula else terms["depth"]
        return np.broadcast_to(depths, (len(depths), len(columns)))


SURFACE = Levels({"depth": np.zeros((1, 1))})


class CellWeights(NamedTuple):
    """A value at each of some places, as a weighted sum over cells."""

    levels: Array  # (place, term)
    columns: Array  # (place, term)
    weights: Array  # (place, term): zero throughout for a place that cannot be read
    faults: Array  # (place,): 0, or 1 + an index into REASONS


@dataclass(frozen=True, eq=False)
class Cells:
    nodes: Nodes
    levels: Levels
    wet: Array  # (level, column)
    floor: Array | None = None  # (column,): the sea's depth, if it is known

    def with_surface_at(self, heights: Array) -> Self:
        """Return terrain-following cells under a surface of these heights (column,)."""
        terms = {**self.levels.terms, "eta": np.nan_to_num(heights)[None]}
        return replace(self, levels=replace(self.levels, terms=terms))

    @cached_property
    def _deepest(self) -> Array:
        """The last wet level of each column, or -1."""
        deepest = np.full(self.nodes.size, -1, np.int32)
        for level, wet in enumerate(self.wet):
            deepest[wet] = level
        return deepest

    def weights_at(self, x: Array, y: Array, depth: Array) -> CellWeights:
        """Interpolate linearly in depth within the four columns around each place, and then between them.

        The nearest column must hold water at that depth. Others that do not are left out, and so is one
        that only touches it at a corner.
        """
        blocks = [slice(start, start + BLOCK) for start in range(0, max(len(x), 1), BLOCK)]
        parts = [self._weights_at(x[block], y[block], depth[block]) for block in blocks]
        return CellWeights(*map(np.concatenate, zip(*parts, strict=True)))

    def _weights_at(self, x: Array, y: Array, depth: Array) -> CellWeights:
        columns, across = self.nodes.corners(x, y)
        levels, down = self.within_columns(columns.ravel(), np.repeat(depth, 4))
        is_water = down.any(axis=1).reshape(-1, 4)
        places, nearest = np.arange(len(x)), across.argmax(axis=1)
        is_water[places, nearest ^ 3] &= is_water[places, nearest ^ 1] | is_water[places, nearest ^ 2]
        faults = np.select(
            [~across.any(axis=1), self._deepest[columns[places, nearest]] < 0, ~is_water[places, nearest]],
            [1, 2, 3],
        )
        across = across * is_water * (faults == 0)[:, None]
        across /= np.maximum(across.sum(axis=1, keepdims=True), 1e-300)
        weights = across.reshape(-1, 1) * down
        return CellWeights(levels.reshape(-1, 8), np.repeat(columns, 2, 1), weights.reshape(-1, 8), faults)

    def within_columns(self, columns: Array, depth: Array) -> tuple[Array, Array]:
        """Return the levels (place, 2) above and below depths in these columns, and their weights.

        The top level also stands for the water above it, and the deepest wet one for the rest of its cell.
        """
        depths, places = self.levels.at(columns), np.arange(len(columns))
        deepest = np.maximum(self._deepest[columns], 0)
        upper = np.clip(np.count_nonzero(depths <= depth, axis=0) - 1, 0, deepest)
        lower = np.minimum(upper + 1, deepest)
        above, below = depths[upper, places], depths[lower, places]
        share = np.clip(
            np.divide(depth - above, below - above, np.zeros(len(depth)), where=below > above), 0, 1
        )
        lower = np.where(share > 0, lower, upper)
        top = depths[0] - np.maximum(depths[min(1, len(depths) - 1)] - depths[0], SURFACE_LAYER)
        is_water = self.wet[upper, columns] & self.wet[lower, columns]
        is_water &= (depth >= top) & (depth <= self._bottom(columns, depths, deepest) + 1e-6)
        return np.stack([upper, lower], 1), np.where(is_water[:, None], np.stack([1 - share, share], 1), 0)

    def _bottom(self, columns: Array, depths: Array, deepest: Array) -> Array:
        places, last = np.arange(len(columns)), len(depths) - 1
        own = depths[deepest, places]
        spacing = np.abs(depths[np.where(deepest < last, deepest + 1, max(last - 1, 0)), places] - own)
        reach = SURFACE_LAYER if not last else spacing if self.levels.formula else spacing / 2
        if self.floor is None:
            return own + reach
        return np.maximum(own, np.fmin(own + reach, self.floor[columns]))
