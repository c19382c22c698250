"""The rectangle of a model that has a grid."""

import math
from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from mpido.arrays import Array
from mpido.settings.sections import Section, setting

MAX_CELLS = 2_000_000_000  # PETSc's usual indices have 32 bits
FARTHEST_ORIGIN = 1e9  # cells, at which positions are still exact to 1e-7 of one
REFINEMENT = 2**0.5  # by which "auto" divides the spacing


class GridSettings(Section):
    """The domain is a rectangle, in square cells."""

    size: tuple[PositiveFloat, PositiveFloat] = setting(..., "The domain's length in x and in y.")
    spacing: PositiveFloat = setting(
        ...,
        "The cells' width. It is adjusted to fit the shorter side, and the longer is rounded to whole cells. "
        'For a flow, "auto" refines it until the ranking has settled.',
    )
    origin: tuple[float, float] = setting((0.0, 0.0), "The x and y of the south-west corner.")

    @property
    def width(self) -> float:
        """The spacing that is used."""
        return min(self.size) / round(min(self.size) / self.spacing)

    @property
    def cells(self) -> tuple[int, int]:
        return round(self.size[0] / self.width), round(self.size[1] / self.width)

    @property
    def centres(self) -> tuple[Array, Array]:
        """The x of each column of cells, and the y of each line."""
        x, y = (self.origin[axis] + (np.arange(self.cells[axis]) + 0.5) * self.width for axis in (0, 1))
        return x, y

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """The least x and y, and the greatest."""
        return (*self.origin, self.origin[0] + self.size[0], self.origin[1] + self.size[1])

    def from_corner(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Return how far positions lie from the south-west corner.

        The subtraction's rounding error is taken off, so that a sensor on the edge of the domain or of a
        cell falls on the same side of it wherever the origin is.
        """
        if not any(self.origin):
            return x, y
        decimals = 13 - math.ceil(math.log10(max(map(abs, self.bounds))))
        return np.round(x - self.origin[0], decimals), np.round(y - self.origin[1], decimals)

    @model_validator(mode="after")
    def _sensible(self) -> Self:
        if min(self.size) / self.spacing < 3.5:
            raise ValueError(f"a spacing of {self.spacing:g} leaves fewer than 4 cells across the domain")
        if (self.size[0] / self.spacing) * (self.size[1] / self.spacing) > MAX_CELLS:
            raise ValueError(f"a spacing of {self.spacing:g} makes more than {MAX_CELLS:,} cells")
        if max(map(abs, self.origin)) > FARTHEST_ORIGIN * self.spacing:
            raise ValueError(
                f"the origin is over {FARTHEST_ORIGIN:.0e} cells from 0: too far to tell them apart"
            )
        return self
