"""What the filter carries besides the model's state. Every rank holds all of it."""

from typing import NamedTuple

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up

from mpido.arrays import Array
from mpido.assimilation.maps.bands import WAVENUMBERS, at_one_place
from mpido.assimilation.maps.errors import ErrorModel, Sampling

RECORD = 144  # the latest maps, from which the errors' statistics are fitted
SITE_PRIOR = 10.0  # readings, for which a site is taken to be like any other
LONGEST_AGE = 7  # as a power of two, in times between maps


class Knowledge(NamedTuple):
    """The errors' statistics, and how far the readings up to `time` have narrowed them."""

    start: Array
    time: Array
    maps: Array  # how many there have been
    map_times: Array  # of the latest
    scores: Array  # the unknown numbers' normal scores
    doubt: Array  # the standard deviations of those
    sampling: Array
    pushes: Array  # 0 leaves out the processes that push the flow
    explained: Array  # (band, field, field): the climate's covariance less the errors', where maps cover
    scale: Array  # how much larger than expected the squared misses have lately been
    # By site, in the order of `Seen.places`:
    positions: Array
    unresolved: Array  # (site, field): what the grid does not hold there, or all in a pointwise sea
    last_seen: Array
    misses: Array  # (site, 2): a fading count of its readings, and the sum of their squared misses

    @classmethod
    def blank(cls, start: float, scores: Array, sampling: Sampling, pushes: bool, fields: int) -> "Knowledge":
        clock = np.array(start), np.array(start), np.array(0.0), np.zeros(0)
        explained = np.zeros((len(WAVENUMBERS), fields, fields))
        sites = np.zeros((0, 2)), np.zeros((0, fields)), np.zeros(0), np.zeros((0, 2))
        fit = scores, np.ones(len(scores)), np.array(sampling), np.array(float(pushes))
        return cls(*clock, *fit, explained, np.array(1.0), *sites)

    def explained_at(self, errors: ErrorModel, time: float) -> Array:
        step = errors.propagator(time - float(self.time))
        return step @ self.explained @ step.mT

    def carried(self, errors: ErrorModel, time: float) -> "Knowledge":
        unresolved = errors.at_sites(self.unresolved, self.positions, time - float(self.time))
        return self._replace(
            time=np.array(time), explained=self.explained_at(errors, time), unresolved=unresolved
        )

    def with_sites(self, places: Array) -> tuple["Knowledge", Array]:
        """Return it with any new sites, and where these stand. Sites that have fallen silent are dropped."""
        old = self.positions @ np.array([1, 1j])
        kept = self.last_seen >= (self.map_times[0] if len(self.map_times) else -np.inf)
        joined = np.union1d(old[kept], places)
        _, new, stays = np.intersect1d(joined, old, assume_unique=True, return_indices=True)

        def moved(values: Array, fill: float) -> Array:
            out = np.full((len(joined), *values.shape[1:]), fill)
            out[new] = values[stays]
            return out

        return self._replace(
            positions=np.c_[joined.real, joined.imag],
            unresolved=moved(self.unresolved, 0.0),
            last_seen=moved(self.last_seen, -np.inf),
            misses=moved(self.misses, 0.0),
        ), np.searchsorted(joined, places)

    def site_scales(self, sites: Array) -> Array:
        """Return how much larger than expected each site's squared misses are."""
        counts, squares = self.misses[sites].T
        return (SITE_PRIOR + squares) / (SITE_PRIOR + counts)

    def _in_last_map(self, sampling: Sampling) -> Array:
        """Mark its sites. It may have come in pieces."""
        return (
            self.last_seen > (self.map_times[-1] if len(self.map_times) else np.inf) - sampling.interval / 2
        )

    def uncovered(self, sampling: Sampling, positions: Array) -> Array:
        """Return (position, band): the share of what is explained that the last map did not reach there."""
        mapped = self.positions[self._in_last_map(sampling)]
        if not len(mapped):
            return np.ones((len(positions), len(WAVENUMBERS)))
        distances = scipy.spatial.KDTree(mapped).query(positions)[0] / sampling.spacing
        return -np.expm1(-((np.outer(distances, WAVENUMBERS) / 2) ** 3))

    def gap_ties(self, errors: ErrorModel, sites: Array) -> tuple[Array, Array]:
        """Return which of these sites the last map missed, and their extra covariance (site, field, flow)."""
        space, latest = errors.space, self.map_times[-1] if len(self.map_times) else -np.inf
        missed = np.flatnonzero(~self._in_last_map(errors.sampling)[sites] & np.isfinite(latest))
        ties = np.zeros((len(missed), *space.shown.T.shape))
        uncovered = self.uncovered(errors.sampling, self.positions[sites[missed]])
        ages = (latest - self.last_seen[sites[missed]]) / errors.sampling.interval
        powers = np.clip(np.log2(ages), 0, LONGEST_AGE).round()
        for power in np.unique(powers):
            step = errors.propagator(errors.sampling.interval * 2**power) * (power < LONGEST_AGE)
            sizes, axes = np.linalg.eigh(self.explained - step @ self.explained @ step.mT)
            lost = (axes * np.maximum(sizes, 0)[:, None]) @ axes.mT
            lost = at_one_place(lost @ space.shown.T, (space.vectors, 1))
            ties[powers == power] = np.tensordot(uncovered[powers == power], lost, 1)
        return missed, ties
