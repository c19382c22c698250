"""The readings of one time against their forecast, and what they correct."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from mpido.arrays import Array
from mpido.assimilation.analysis import Evidence
from mpido.assimilation.local.neighbourhoods import ReadingPlaces
from mpido.assimilation.local.outliers import find_outliers
from mpido.assimilation.local.parameters import log_student_factor
from mpido.assimilation.maps.bands import WAVENUMBERS, WHITE, at_one_place, resolved_by
from mpido.assimilation.maps.errors import ErrorModel
from mpido.assimilation.maps.knowledge import RECORD, Knowledge
from mpido.assimilation.maps.kriging import Kriging
from mpido.assimilation.maps.on_grid import OnGrid
from mpido.assimilation.maps.seen import Seen
from mpido.errors import Diverged
from mpido.mixture.scores import Scores, mean_magnitude

GUSTINESS = 0.1  # by which the size of a whole map's misses varies, in its logarithm
SCALE_MEMORY, SITE_MEMORY = 10, 50  # in maps, over which the misses' sizes are learned
LARGEST_SQUARE = 25.0  # that one miss counts for in those
IGNORED = 1e12  # times its variance, for an outlier


class Correction(NamedTuple):
    known: Knowledge  # given the readings too
    change: Array  # of the model's state
    evidence: Evidence
    kriging: Kriging
    covariance: Array  # (band, field, field), of the forecast
    narrowing: Array  # it loses covariance @ narrowing @ covariance


class Prediction:
    """Collective. `known` is of the last analysis, and `mean` is the model's forecast for `time`."""

    def __init__(
        self, errors: ErrorModel, grid: OnGrid, known: Knowledge, seen: Seen, mean: Array, time: float
    ) -> None:
        self.errors, self.grid, self.seen, self.mean = errors, grid, seen, mean
        shown, slopes = errors.space.shown, seen.slopes
        known = known.carried(errors, time)
        if errors.space.waves.is_pointwise and len(known.positions):
            known = known._replace(unresolved=known.unresolved - grid.at(mean, known.positions))
        self.known, self.sites = known, sites = known.with_sites(seen.places)
        self.covariance = errors.climate - known.explained
        self.missed, self.gap_ties = known.gap_ties(errors, sites)
        gaps = np.zeros((len(sites), len(shown), len(shown)))
        gaps[self.missed] = shown @ self.gap_ties
        self.noise = seen.noise(errors.parameters)
        self.own = self.noise + np.einsum("ia,iab,ib->i", slopes, gaps[seen.site], slopes)
        anywhere = at_one_place(shown @ self.covariance.sum(axis=0) @ shown.T, (1, 1))
        self.variances = self.own + np.vecdot(slopes @ anywhere, slopes)
        self.site_sizes = np.sqrt(known.site_scales(sites))

        innovations = seen.readings.values - seen.predicted[0]
        innovations -= np.vecdot(slopes, (known.unresolved[sites] @ shown.T)[seen.site])
        spreads = np.sqrt(self.variances * known.scale) * self.site_sizes[seen.site]
        crps = mean_magnitude(innovations, spreads**2) - spreads / np.sqrt(np.pi)
        self.scores = Scores(innovations, spreads, ndtr(innovations / spreads), crps)

    def corrected(self, outlier_rate: float) -> Correction:
        seen, grid, known, space = self.seen, self.grid, self.known, self.errors.space
        spacing, innovations = self.errors.sampling.spacing, self.scores.innovation
        places = ReadingPlaces(seen.positions[seen.site], np.zeros(2))
        outliers, log_factor = find_outliers(places.nearest, innovations, self.scores.spread, outlier_rate)
        ties, sizes = self.covariance @ space.shown.T, self.site_sizes[seen.site]
        own = self.own + IGNORED * outliers * self.variances
        tiles = grid.tiling.tiles(seen.positions, spacing)
        kriging = Kriging(seen, tiles, spacing, space.shown @ ties, own, innovations / sizes, grid.ranks)
        if not np.isfinite(kriging.white).all():
            raise Diverged("the readings' covariance is no longer finite and positive")

        change = grid.correction(kriging, ties, spacing)
        at_sites = kriging.at_sites(ties, space.vectors)
        weights = seen.by_site(kriging.weights[:, None] * seen.slopes)[self.missed]
        at_sites[self.missed] += np.vecdot(self.gap_ties, weights[:, None])
        unresolved = known.unresolved.copy()
        unresolved[self.sites] += (
            at_sites * self.site_sizes[:, None] - grid.at(change, known.positions)[self.sites]
        )
        if space.waves.is_pointwise:  # the sites carry it all, free of the grid's errors
            unresolved += grid.at(self.mean + change, known.positions)

        white, spreads = kriging.white / np.sqrt(known.scale), kriging.spreads * sizes * np.sqrt(known.scale)
        doubt = float(np.hypot(GUSTINESS, 1 / (1 + known.maps)))
        squares = white[~outliers] @ white[~outliers]
        log_density = log_factor + log_student_factor(squares, len(white[~outliers]), doubt)
        log_density -= squares / 2 + np.log(np.sqrt(2 * np.pi) * spreads[~outliers]).sum()
        narrowing = self._narrowing()
        known = self._with_misses()._replace(
            unresolved=unresolved, explained=known.explained + self.covariance @ narrowing @ self.covariance
        )
        evidence = Evidence(float(log_density), outliers=outliers, white=white[~outliers])
        return Correction(known, change, evidence, kriging, self.covariance, narrowing)

    def _with_misses(self) -> Knowledge:
        """Return what is known, with these readings counted, and their misses in the scales."""
        seen, known = self.seen, self.known
        squares = np.minimum((self.scores.innovation / self.scores.spread) ** 2, LARGEST_SQUARE)
        level = max(squares.mean(), 1e-6) if seen.networks else 1.0
        last_seen, misses = known.last_seen.copy(), known.misses.copy()
        last_seen[self.sites] = known.time
        misses[self.sites] *= 1 - 1 / SITE_MEMORY
        own = squares / level * self.site_sizes[seen.site] ** 2
        misses[self.sites] += seen.by_site(np.c_[np.ones(len(own)), own])
        known = known._replace(last_seen=last_seen, misses=misses)
        if not seen.networks:
            return known
        scale = known.scale * (1 + (level - 1) / min(2 + int(known.maps), SCALE_MEMORY))
        return known._replace(
            maps=known.maps + 1, map_times=np.r_[known.map_times, known.time][-RECORD:], scale=scale
        )

    def _narrowing(self) -> Array:
        """Return it for maps that reach everywhere, each band of which is a small Kalman filter."""
        seen, shown = self.seen, self.errors.space.shown
        precision = np.zeros((len(WAVENUMBERS), len(shown)))
        for flow, sites, rows, spacing in seen.networks:
            fineness = self.errors.sampling.spacing / spacing
            a_site = (
                (seen.slopes[rows] ** 2).sum()
                / (flow.stop - flow.start)
                / len(sites)
                / self.noise[rows].mean()
            )
            precision[:, flow] = (a_site * fineness**2 / WHITE * resolved_by(fineness))[:, None]
        operator = np.sqrt(precision)[:, :, None] * shown
        expected = operator @ self.covariance @ operator.mT + np.eye(len(shown))
        return operator.mT @ np.linalg.solve(expected, operator)
