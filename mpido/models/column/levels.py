"""The cells of a column. Depths are positive, and count from the surface."""

from functools import cache
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array


class Levels(NamedTuple):
    faces: Array  # one more than the cells
    centres: Array
    thickness: Array
    gaps: Array  # at each face, between the centres either side, or to the one beside it

    @classmethod
    @cache
    def of(cls, depth: float, count: int, top: float) -> "Levels":
        """Return cells whose thickness grows linearly from `top`, or else even ones."""
        top = min(top, depth / count)
        thickness = np.linspace(top, 2 * depth / count - top, count)
        faces = np.r_[0, thickness.cumsum()]
        centres = faces[:-1] + thickness / 2
        return cls(faces, centres, thickness, np.diff(centres, prepend=0, append=depth))

    @property
    def nodes(self) -> Array:
        """The faces and the centres in turn."""
        return np.sort(np.r_[self.faces, self.centres])
