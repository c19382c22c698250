"""One variable's misfits so far, and the settings that they have taught.

Each reading is predicted from earlier ones alone, with settings that earlier ones alone have chosen. So the
product of their densities is a proper density of them all.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.misfit.density import TAILS, Density, in_turn, scoring
from mpido.assimilation.misfit.neighbours import NEIGHBOURS, earlier_neighbours, tiers_of
from mpido.assimilation.misfit.process import DEPTH, SETTINGS, Conditionals, Misfits, Process

GROWTH = 0.5  # of the readings, after which the settings are fitted again
KEPT = 4000  # readings of each tier, or twice the latest time's if that is more
LARGEST_BATCH = 50_000
FITTED = 1200  # readings that a fit looks at, at most
FIRST_FITTED = 100  # of which these are the oldest, whose far neighbours tell of the error's whole size
MOST_STEPS, LONGEST_STEP, ENOUGH = 12, 1.5, 0.1  # the last in nats that a step must promise
ORDER_NOISE = (
    0.25  # nats by which another order of the readings moves the evidence, over the root of their number
)
LONGEST_SHARE = 0.1  # of the readings' span, beyond which an error that stays alike is the run's bias


class Gaussian(NamedTuple):
    mean: Array
    precision: Array

    def as_message(self) -> Array:
        """Return the parameters' part of a prior: its precision, beside the product with its mean."""
        precision = self.precision[SETTINGS:, SETTINGS:]
        return np.column_stack([precision, precision @ self.mean[SETTINGS:]])


class Hypothesis(NamedTuple):
    """What the series of one candidate share."""

    has_error: bool
    effects: Callable[[Array], Array]
    outlier_rate: float
    longest: Array  # length, thickness and memory, unless the readings span far more


class Scored(NamedTuple):
    """Some readings, each given the earlier ones."""

    log_densities: Array
    noise_variances: Array
    white: Array
    is_outlier: Array


@dataclass(frozen=True)
class Series:
    hypothesis: Hypothesis
    misfits: Misfits
    settings: Array  # as last fitted
    longest: Array
    slope: Array  # of their log posterior there
    precision: Array
    received: Array  # the parameters' prior in that posterior, in the form of a message
    bounds: Array  # (2, place): the least and the greatest so far
    tail: float = TAILS[0]
    count: int = 0  # of all its readings, also those that are no longer kept
    next_fit: int = 1

    @classmethod
    def before(cls, hypothesis: Hypothesis, first: Misfits, prior: Gaussian) -> "Series":
        empty, bounds = first.take(slice(0)), np.repeat(first.places[:1], 2, axis=0)
        posterior = 0 * prior.mean, prior.precision, prior.as_message()
        return cls(hypothesis, empty, prior.mean, hypothesis.longest, *posterior, bounds)

    @property
    def process(self) -> Process:
        return Process(self.settings, self.longest, self.hypothesis.effects, self.hypothesis.has_error)

    @property
    def posterior(self) -> Gaussian:
        return Gaussian(self.settings + np.linalg.solve(self.precision, self.slope), self.precision)

    def stored(self) -> dict[str, Array]:
        arrays = {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return self.misfits._asdict() | arrays | {"numbers": np.array([self.tail, self.count, self.next_fit])}

    @classmethod
    def restored(cls, hypothesis: Hypothesis, parts: Mapping[str, Array]) -> "Series":
        misfits = Misfits(*(parts[name] for name in Misfits._fields))
        arrays = {
            name: parts[name] for name in ("settings", "longest", "slope", "precision", "received", "bounds")
        }
        misfits, (tail, count, due) = misfits._replace(is_outlier=misfits.is_outlier > 0), parts["numbers"]
        return cls(hypothesis, misfits, **arrays, tail=float(tail), count=int(count), next_fit=int(due))

    def _neighbours(self, known: Misfits, places: Array, limits: Array) -> Array:
        if not (self.hypothesis.has_error or known.departures.shape[1]):  # the misfits are independent
            return np.zeros((len(places), 0), int)
        scaled = self.process.scaled
        return earlier_neighbours(scaled(known.places), known.tiers, scaled(places), limits)

    def predict(self, targets: Misfits) -> Conditionals:
        """Predict misfits from the readings so far, and not from one another."""
        limits = np.full(len(targets.values), len(self.misfits.values))
        neighbours = self._neighbours(self.misfits, targets.places, limits)
        return self.process.conditionals(self.misfits, targets, neighbours, slopes=False)

    def given(self, new: Misfits, prior: Gaussian) -> tuple["Series", Scored]:
        """Return the series with one time's readings, and how they scored."""
        parts, done, count = [], 0, len(new.values)
        new, kept = new._replace(tiers=tiers_of(self.count + np.arange(count))), max(KEPT, 2 * count)
        places = np.vstack([self.bounds, new.places])
        series = replace(self, bounds=np.array([places.min(axis=0), places.max(axis=0)]))
        while done < count:
            size = min(series.next_fit - series.count, count - done, max(LARGEST_BATCH, count // 8))
            series, scored = series._scored(new.take(slice(done, done + size)))
            if series.count == series.next_fit:
                later = series.count + 1 + int(GROWTH * min(series.count, 8 * kept))
                series = replace(series._fitted(prior), next_fit=later)
            parts.append(scored)
            done += size
        return series._trimmed(kept), Scored(*map(np.concatenate, zip(*parts, strict=True)))

    def _scored(self, batch: Misfits) -> tuple["Series", Scored]:
        """Until later readings bear it out, a wild one may be a fault or a front, and both are tried."""
        known, first = self.misfits.plus(batch), len(self.misfits.values)
        neighbours = self._neighbours(known, batch.places, np.arange(first, len(known.values)))
        trusted = np.zeros(len(known.values), bool)
        with_all = self.process.conditionals(known._replace(is_outlier=trusted), batch, neighbours)
        without, changed = Conditionals(*map(np.copy, with_all)), known.is_outlier
        while True:
            again = np.flatnonzero(np.r_[changed, False][neighbours].any(axis=1))
            anew = self.process.conditionals(known, batch.take(again), neighbours[again])
            for part, values in zip(without, anew, strict=True):
                part[again] = values
            turns = in_turn(
                (without, with_all), self.slope, self.precision, self.tail, self.hypothesis.outlier_rate
            )
            is_outlier = np.r_[self.misfits.is_outlier, turns.log_odds > 0]
            changed, known = is_outlier != known.is_outlier, known._replace(is_outlier=is_outlier)
            if not np.r_[changed, False][neighbours].any():
                break
        count = self.count + len(batch.values)
        series = replace(self, misfits=known, slope=turns.slope, precision=turns.precision, count=count)
        shares = (1 - batch.errors**2 / without.variances).clip(0, 1) * (neighbours.size > 0)
        noise = ORDER_NOISE**2 * shares * (1 + np.minimum(turns.white**2, 25) ** 2) / 4
        return series, Scored(turns.log_densities, noise, turns.white, is_outlier[first:])

    def _trimmed(self, kept: int) -> "Series":
        tiers = self.misfits.tiers
        if len(tiers) <= kept:
            return self
        rows = [np.flatnonzero(tiers == tier)[-kept:] for tier in range(len(NEIGHBOURS))]
        return replace(self, misfits=self.misfits.take(np.sort(np.concatenate(rows))))

    def _fitted(self, prior: Gaussian) -> "Series":
        """Find the settings' posterior mode by Fisher's scoring, and take the curvature there."""
        known, count, rate = self.misfits, len(self.misfits.values), self.hypothesis.outlier_rate
        spaced = np.linspace(FIRST_FITTED, count - 1, FITTED - FIRST_FITTED).astype(int)
        rows = np.r_[:FIRST_FITTED, spaced] if count > FITTED else np.arange(count)
        targets, neighbours = known.take(rows), self._neighbours(known, known.places[rows], rows)
        spans = self.bounds[1] - self.bounds[0]
        spans = np.r_[np.linalg.norm(spans[:DEPTH]), spans[DEPTH:]]
        process = self.process._replace(longest=np.maximum(self.hypothesis.longest, LONGEST_SHARE * spans))

        def tried(settings: Array) -> tuple[float, float, Conditionals]:
            found = process._replace(settings=settings).conditionals(known, targets, neighbours)
            scales, off = np.sqrt(found.variances), settings - prior.mean
            logs = [Density(found.misses, scales, 1 / tail, rate).log_total() for tail in TAILS]
            logs[0] += np.log(len(TAILS))  # heavier tails must earn their place
            return max(logs) - off @ prior.precision @ off / 2, float(TAILS[np.argmax(logs)]), found

        settings, reach = self.settings + np.clip(self.posterior.mean - self.settings, -1, 1), LONGEST_STEP
        height, tail, found = tried(settings)
        for steps_left in reversed(range(MOST_STEPS)):
            score, information = (part.sum(axis=0) for part in scoring(found, tail, rate))
            slope, precision = (
                score - prior.precision @ (settings - prior.mean),
                prior.precision + information,
            )
            step = np.linalg.solve(precision, slope)
            step *= (share := min(1, reach / max(np.abs(step).max(), 1e-300)))
            if step @ slope < 2 * ENOUGH or not steps_left:
                break
            if (trial := tried(settings + step))[0] > height:
                settings, (height, tail, found) = settings + step, trial
            else:
                reach = np.abs(step).max() / 3
        fit = {
            "settings": settings,
            "slope": share * slope,
            "precision": precision,
            "received": prior.as_message(),
        }
        return replace(self, **fit, longest=process.longest, tail=tail)
