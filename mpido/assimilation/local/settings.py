"""What the local ensemble filter learns of itself: its inflation, its half-widths and unknown errors."""

from collections.abc import Mapping

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up

from mpido.arrays import Array
from mpido.assimilation.local.neighbourhoods import ReadingPlaces
from mpido.assimilation.local.tuning import Tuning
from mpido.dynamics.state_space import StateSpace
from mpido.models.method import FilterSettings

# The vector holds the logarithm of this cycle's inflation, the rate at which inflation is needed, the
# logarithms of the half-widths, and those of the errors. A rate is per turnover: the time in which the
# readings renew the spread.
INFLATION, RATE, WIDTHS = 0, 1, 2
USUAL_RATE, LEAST_RATE, RATE_DOUBT, FIRST_DOUBT = 0.15, 0.1, 0.1, 0.5
WIDTH_DOUBT, SHAPE_DOUBT = 0.6, 0.2
# The standard deviations by which they may drift in a turnover.
INFLATION_DRIFT, RATE_DRIFT, WIDTH_DRIFT, ERROR_DRIFT = 0.05, 0.02, 0.06, 0.002
WIDEST = 10.0  # times the domain's extent


class FilterTuning:
    """The prior of the settings, and how they change between cycles."""

    def __init__(self, options: FilterSettings, space: StateSpace, places: Array) -> None:
        self.learns, self.radius, self.periods = options.process_noise, options.radius, space.periods
        ends = space.communicator.maxima(
            np.r_[places.max(axis=0, initial=-np.inf), -places.min(axis=0, initial=np.inf)]
        )
        self.extents = np.maximum(ends.reshape(2, -1).sum(axis=0), 1e-300)
        self.is_vertical = np.array([name == "depth" for name in space.axes])
        self.axes, self.widths = space.axes, slice(WIDTHS, WIDTHS + len(self.extents))
        self.errors = slice(self.widths.stop, None)

    def first(self, positions: Array, modes: int, errors: Tuning) -> Tuning:
        """Return the prior, given where the first readings lie and the prior of the errors' parameters."""
        along = np.where(self.is_vertical, self.extents, self._first_width(positions, modes))
        is_learned = (self.extents > 1e-200) & (self.is_vertical | (self.radius == "auto"))
        horizontal, vertical = is_learned & ~self.is_vertical, is_learned & self.is_vertical
        of_widths = WIDTH_DOUBT**2 * (np.outer(horizontal, horizontal) + np.diag(vertical))
        of_widths += SHAPE_DOUBT**2 * np.diag(is_learned)
        of_inflation = self.learns * np.diag([FIRST_DOUBT, RATE_DOUBT]) ** 2
        covariance = scipy.linalg.block_diag(of_inflation, of_widths, errors.covariance)
        return Tuning(np.r_[0, USUAL_RATE * self.learns, np.log(along), errors.mean], covariance)

    def _first_width(self, positions: Array, modes: int) -> float:
        """Return the distance within which a reading has as many others as there are modes."""
        if self.radius != "auto":
            return self.radius
        across = ~self.is_vertical
        half = float(self.extents[across].max(initial=1.0)) / 2
        if len(distinct := np.unique(positions[:, across], axis=0)) <= modes:
            return half
        near = ReadingPlaces(distinct, self.periods[across])
        some = near.positions[:: 1 + len(distinct) // 1000]
        return min(float(np.median(near.tree.query(some, [modes + 1])[0])), half)

    def later(self, tuning: Tuning, turnovers: float, errors: Tuning) -> Tuning:
        """Return the prior for the next cycle. What was wrongly inflated, or not, stays in the spread."""
        if len(tuning.mean[self.errors]) != len(errors.mean):  # a run has been given new kinds of readings
            own = slice(self.errors.start)
            covariance = scipy.linalg.block_diag(tuning.covariance[own, own], errors.covariance)
            tuning = Tuning(np.r_[tuning.mean[own], errors.mean], covariance)
        onward, mean = np.eye(len(tuning.mean)), tuning.mean.copy()
        onward[INFLATION, [INFLATION, RATE]] = 1 - turnovers, turnovers
        mean[RATE] = max(mean[RATE], LEAST_RATE * self.learns)
        mean[INFLATION] = turnovers * mean[RATE]
        drifts = np.full(len(mean), ERROR_DRIFT)
        drifts[[INFLATION, RATE]], drifts[self.widths] = (INFLATION_DRIFT, RATE_DRIFT), WIDTH_DRIFT
        drifts[self.widths] += WIDTH_DOUBT * turnovers**2  # what suited a far wider spread says little now
        drifts *= tuning.deviations > 0
        if self.radius == "auto":
            mean[self.widths] = np.minimum(mean[self.widths], np.log(WIDEST * self.extents))
        return Tuning(mean, onward @ tuning.covariance @ onward.T + turnovers * np.diag(drifts**2))

    def by_name(self, tuning: Tuning) -> Mapping[str, tuple[float, float]]:
        """Return the value and the standard deviation of each setting that is learned."""
        widths = [f"radius.{axis}" for axis in self.axes] if len(self.axes) > 1 else ["radius"]
        names = ["inflation", "", *widths]
        values = np.exp(np.r_[max(tuning.mean[INFLATION], 0), tuning.mean[1:]])
        each = zip(names, values.tolist(), (values * tuning.deviations).tolist(), strict=False)
        return {name: (value, deviation) for name, value, deviation in each if name and deviation}
