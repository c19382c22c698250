"""One map's readings against their forecast, tile by tile.

One factorisation a tile gives both its corrections and the density of its own readings, given those of the
earlier tiles around it. The product of those is a proper density of the whole map (Vecchia 1988).
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from mpido.arrays import Array
from mpido.assimilation.maps.bands import RADIAL_STEP, radial_table
from mpido.assimilation.maps.loops import add_increments, fill_covariance
from mpido.assimilation.maps.seen import Seen
from mpido.assimilation.maps.tiles import Tile
from mpido.parallel.communicator import Communicator


class Kriging:
    """Collective. `covariances` are (band, flow, flow), and `own` is each reading's own variance."""

    def __init__(
        self,
        seen: Seen,
        tiles: Sequence[Tile],
        spacing: float,
        covariances: Array,
        own: Array,
        innovations: Array,
        ranks: Communicator,
    ) -> None:
        self.ranks, self.step = ranks, spacing * RADIAL_STEP
        self.sites = seen.positions / self.step
        # A tile is worked by each rank that has points in it, and the last of those speaks for it.
        has_points = np.array([len(tile.points) > 0 for tile in tiles], float)
        speakers = ranks.maxima(has_points * ranks.rank)
        table = radial_table(covariances, (1, 1))
        # Reading between the table's rows must not make a covariance indefinite.
        own = own + seen.slopes**2 @ np.abs(np.diag(table[0] - table[1]))
        order = np.argsort(seen.site, kind="stable")
        counts = np.bincount(seen.site)
        starts = np.cumsum(counts) - counts
        self.worked: list[tuple[Tile, Array, bool]] = []
        out = np.zeros((3, len(own)))
        for tile, speaks in zip(tiles, speakers == ranks.rank, strict=True):
            if not (speaks or len(tile.points)):
                continue
            firsts = np.r_[0, np.cumsum(counts[tile.around])]
            rows = order[
                np.repeat(starts[tile.around] - firsts[:-1], counts[tile.around]) + np.arange(firsts[-1])
            ]
            slopes, matrix = seen.slopes[rows], np.empty((len(rows), len(rows)))
            fill_covariance(table, self.sites[seen.site[rows]], slopes, matrix)
            matrix.flat[:: len(rows) + 1] += own[rows]
            factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True, clean=False)
            white = lapack.dtrtrs(factor, innovations[rows], trans=1)[0] * (np.nan if failed else 1)
            weights = lapack.dtrtrs(factor, white)[0]
            self.worked.append((tile, np.add.reduceat(weights[:, None] * slopes, firsts[:-1]), speaks))
            if speaks:
                inside = slice(firsts[tile.own.start], firsts[tile.own.stop])
                out[:, rows[inside]] = white[inside], np.diag(factor)[inside], weights[inside]
        # Each reading's miss given the earlier ones, in units of its spread; that spread; and its weight.
        self.white, self.spreads, self.weights = ranks.sum(out)

    def _increments(self, table: Array, vectors: int, tile: Tile, weights: Array, targets: Array) -> Array:
        out = np.zeros((len(targets), table.shape[2]))
        add_increments(table, vectors, self.sites[tile.around], weights, targets, np.empty(out.shape[1]), out)
        return out

    def at_sites(self, ties: Array, vectors: int) -> Array:
        """Return the corrections (site, field) of fields that have these covariances with the flow."""
        table = np.ascontiguousarray(radial_table(ties, (vectors, 1)).swapaxes(1, 2))
        out = np.zeros((len(self.sites), ties.shape[1]))
        for tile, weights, speaks in self.worked:
            if speaks:
                own = tile.around[tile.own]
                out[own] = self._increments(table, vectors, tile, weights, self.sites[own])
        return self.ranks.sum(out)

    def at_points(self, ties: Array, vectors: int, points: Array) -> Array:
        """Return the same at this rank's grid points."""
        table = np.ascontiguousarray(radial_table(ties, (vectors, 1)).swapaxes(1, 2))
        out = np.zeros((len(points), ties.shape[1]))
        for tile, weights, _ in self.worked:
            out[tile.points] = self._increments(
                table, vectors, tile, weights, points[tile.points] / self.step
            )
        return out
