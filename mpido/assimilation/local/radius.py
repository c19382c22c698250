"""How far a reading should reach, as the ensemble itself tells. The readings' values play no part.

The members' correlation of a reading with an entry is the true one plus a noise of known size. So the mean
squared error of the tapered correlations can be estimated, and made least (Menetrier and others 2015).
"""

from collections.abc import Mapping

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.local.entries import Entries
from mpido.assimilation.local.nearby import Nearby, PlacedReadings
from mpido.assimilation.local.neighbourhoods import ReadingPlaces
from mpido.assimilation.local.observed import Seen
from mpido.assimilation.local.regions import Table, add_taper_misfit
from mpido.assimilation.local.transform import local_transforms
from mpido.assimilation.local.tuning import Tuning
from mpido.models.method import FilterSettings

# An analysis tapers the readings' weights and not the covariances, which makes it reach less far.
LONGER = 1.25
# Of the half-widths' logarithms: at first, together and each by itself; and their drift in a turnover.
WIDTH_DOUBT, SHAPE_DOUBT, DRIFT = 1.0, 0.2, 0.15
KNOWN_WELL = 0.2  # the drift after which they are fitted again: within it the error changes little
MOST_SPENT, SHORTENINGS = 0.2, 12  # a share of the modes, on average over some regions
NARROWEST, WIDEST = 1e-7, 10.0  # times the domain's extent
PAIRS, FEWEST_ENTRIES, MOST_ENTRIES = 8000, 50, 20_000  # of an entry and a reading, that are tried in a cycle


class Radius:
    """The half-widths along each axis, as a `Tuning` of their logarithms."""

    def __init__(self, options: FilterSettings, entries: Entries) -> None:
        self.entries, self.given, self.axes = entries, options.radius, entries.space.axes
        self.is_vertical = np.array([name in ("depth", "level") for name in self.axes])
        self.is_learned = (entries.extents > 0) & (self.is_vertical | (self.given == "auto"))
        limits = np.log(np.maximum([entries.spacings, WIDEST * entries.extents], 1e-300))
        self.limits = np.where(self.is_learned, limits, [[-np.inf], [np.inf]])

    def first(self, positions: Array, modes: int) -> Tuning:
        """Return the prior, given where the first readings lie."""
        widths = np.where(self.is_vertical, self.entries.extents, self._first_width(positions, modes))
        across, down = self.is_learned & ~self.is_vertical, self.is_learned & self.is_vertical
        together = WIDTH_DOUBT**2 * (np.outer(across, across) + np.diag(down))
        return Tuning(
            np.log(np.where(widths > 0, widths, 1)), together + SHAPE_DOUBT**2 * np.diag(self.is_learned)
        )

    def _first_width(self, positions: Array, modes: int) -> float:
        """Return the distance within which a reading has as many others as there are modes."""
        if self.given != "auto":
            return max(self.given, NARROWEST * self.entries.extents.max())
        across = ~self.is_vertical
        half = float(self.entries.extents[across].max(initial=0)) / 2
        if len(distinct := np.unique(positions[:, across], axis=0)) <= modes:
            return half
        near = ReadingPlaces(distinct, self.entries.space.periods[across])
        some = near.positions[:: 1 + len(distinct) // 1000]
        return min(float(np.median(near.tree.query(some, [modes + 1])[0])), half)

    def later(self, tuning: Tuning, turnovers: float) -> Tuning:
        drift = DRIFT + WIDTH_DOUBT * turnovers**2  # what suited a far wider spread says little now
        return tuning._replace(covariance=tuning.covariance + turnovers * drift**2 * np.diag(self.is_learned))

    def fitted(self, prior: Tuning, free: Array, placed: PlacedReadings, rng: np.random.Generator) -> Tuning:
        """Return the half-widths for free modes (mode, place in a row), given what they read."""
        if (prior.deviations < KNOWN_WELL).all():
            return prior
        entries, lots = self.entries, (self.entries.lots + rng.uniform()) % 1
        tried = np.flatnonzero(lots < MOST_ENTRIES / entries.count)

        def score(logs: Array) -> tuple[Array, Array]:
            nearby, seen = placed.nearby(widths := np.exp(logs) / LONGER)
            readings, places = nearby.places, entries.places[tried] / widths
            counts = readings.counts(places)
            pairs, reached = entries.ranks.sum(np.array([counts.sum(), np.count_nonzero(counts)], float))
            share = max(PAIRS / max(pairs, 1), FEWEST_ENTRIES / max(reached, 1))
            chosen = (counts > 0) & (lots[tried] < share * min(MOST_ENTRIES / entries.count, 1))
            own = _unit(free[:, entries.columns[tried[chosen]]].T)
            sums = entries.ranks.sum(_misfit(readings, places[chosen], own, _unit(seen.modes)))
            slope, curvature, scatter = sums[0], sums[1 : 1 + len(logs)], sums[1 + len(logs) :]
            if not scatter.trace() > 0:
                return 0 * slope, 0 * curvature
            # The slope's scatter between the entries says how well it is known.
            weight = curvature.trace() / scatter.trace()
            return -weight * slope, weight * curvature

        return prior.given(score, self.limits)

    def within_rank(
        self, tuning: Tuning, placed: PlacedReadings, errors: Array
    ) -> tuple[Tuning, Nearby, Seen]:
        """Shorten the half-widths until a region's readings spend few of the modes.

        Otherwise the spread would vanish, with the errors that the modes cannot hold still there. Return the
        readings that this rank then needs too.
        """
        logs = tuning.mean
        nearby, seen = placed.nearby(np.exp(logs))
        for _ in range(SHORTENINGS if self.is_learned.any() else 0):
            if self._most_spent(nearby, seen, errors) <= MOST_SPENT:
                break
            if (share := self.spent(nearby, seen, errors)) <= MOST_SPENT:
                break
            logs = logs - (np.log(share / MOST_SPENT) + 0.05) * self.is_learned / self.is_learned.sum()
            logs = np.maximum(logs, self.limits[0])
            nearby, seen = placed.nearby(np.exp(logs))
        return tuning._replace(mean=logs), nearby, seen

    def spent(self, nearby: Nearby, seen: Seen, errors: Array) -> float:
        """Return the share of the modes that a region's readings use up. `errors` are all the readings'."""
        regions, table = (
            nearby.sampled_regions,
            Table.of(seen.modes, seen.misses[:, :1], errors[nearby.numbers]),
        )
        left = local_transforms(regions, sum(len(near.taper) for near in regions), table, 1.0, False).roots
        return 1 - self._mean(np.square(left).sum(axis=(1, 2))) / table.modes

    def _most_spent(self, nearby: Nearby, seen: Seen, errors: Array) -> float:
        """Return a quick bound on that: what they would use up if they bore on all the modes alike."""
        signals = np.vecdot(seen.modes, seen.modes) / errors[nearby.numbers] ** 2
        parts = [np.vecdot(near.taper, signals[near.readings]) for near in nearby.sampled_regions]
        sums = np.concatenate([[], *parts])
        return self._mean(sums / (sums + seen.modes.shape[1]))

    def _mean(self, own: Array) -> float:
        return float(np.divide(*self.entries.ranks.sum(np.array([own.sum(), len(own)]))))

    def by_name(self, tuning: Tuning) -> Mapping[str, tuple[float, float]]:
        return tuning.by_name([f"radius.{axis}" for axis in self.axes] if len(self.axes) > 1 else ["radius"])


def _unit(rows: Array) -> Array:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)


def _misfit(readings: ReadingPlaces, places: Array, own: Array, seen: Array) -> Array:
    """Return rows: the error's slope in the half-widths' logarithms, its curvature, and the slope's scatter.

    `own` (place, mode) and `seen` (reading, mode) are of unit length, or zero.
    """
    axes, own = places.shape[1], np.ascontiguousarray(own)
    slopes, curvature, gains = np.zeros((len(places), axes)), np.zeros((axes, axes)), np.empty(axes)
    for near in readings.around(places):
        squares = (seen.take(near.readings, axis=0) @ own[near.places, :, None])[:, :, 0] ** 2
        add_taper_misfit(
            squares, own.shape[1], near.offsets, near.taper, gains, slopes[near.places], curvature
        )
    return np.vstack([slopes.sum(axis=0), curvature, slopes.T @ slopes])
