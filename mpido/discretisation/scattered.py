"""Formulas that feed only a few points, such as those of an open side."""

from collections.abc import Sequence

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.compiled import PointwiseTerm, RowLayout
from mpido.discretisation.stencil import Stencil
from mpido.discretisation.terms import Pointwise
from mpido.kernels.simd import TILE


class ScatteredTerm(PointwiseTerm):
    """A `Pointwise` term with `points`, whose values are gathered into one block."""

    def _plan(self, term: Pointwise, positions: Array) -> None:
        assert term.points is not None
        points = term.points[self.active[term.points]]
        # Point 0 is a ghost, which nothing feeds, and so may fill the last tile.
        padded = np.pad(points, (0, -len(points) % TILE))
        self.blocks = [self._block(padded, positions)] if len(points) else []
        self.gathered = [self._taps(stencil, padded) for stencil in self.stencils]
        self.stencils = [  # bounds, which serve for the time step and take no memory
            Stencil(
                stencil.grid, dict(zip(stencil.weights, np.abs(weights).max(axis=1, initial=0), strict=True))
            )
            for stencil, (_, weights) in zip(self.stencils, self.gathered, strict=True)
        ]

    def _taps(self, stencil: Stencil, points: Array) -> tuple[Array, Array]:
        """Return the entries (tap, point) that a stencil reads, and their weights."""
        grid, starts = self.layout.grid, self.layout.starts
        offsets = np.array([starts[name] + i * grid.stride + j for name, i, j in stencil.weights])
        weights = [np.broadcast_to(weight, grid.size)[points] for weight in stencil.weights.values()]
        return points + offsets[:, None], np.array(weights)

    def _read(self, rows: Array, span: Array, out: Array) -> None:
        for (entries, weights), values in zip(self.gathered, out, strict=False):
            np.einsum("rtp,tp->rp", rows[:, entries], weights, out=values)

    def _feed(self, rates: Array, step: float, span: Array, out: Array) -> None:
        for start, inverse_mass, own in zip(self.starts, self.inverse_mass, rates, strict=True):
            out[:, start + span] += step * inverse_mass[span] * own


def pointwise_term(layout: RowLayout, term: Pointwise, parameters: Sequence[str]) -> PointwiseTerm:
    return (PointwiseTerm if term.points is None else ScatteredTerm)(layout, term, parameters)
