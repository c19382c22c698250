"""The prior of a run's error, which is set before any reading, and its settings by name."""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtr

from mpido.arrays import Array
from mpido.assimilation.misfit.process import (
    BULGE,
    DECAY,
    FINE,
    LENGTH,
    MEMORY,
    REACHES,
    SETTINGS,
    SIZE,
    SPREAD,
    THICKNESS,
    UPPER_OCEAN,
    stretched,
)
from mpido.assimilation.misfit.series import Gaussian, Series
from mpido.dynamics.state_space import OwnCells
from mpido.io.coordinates import on_sphere
from mpido.models.model import Model

EARTH_RADIUS = 6.371e6
USUAL_SIZES = {"temperature": 0.5, "salinity": 0.2, "u": 0.1, "v": 0.1, "eta": 0.1}  # in a real sea
USUAL_LENGTH, USUAL_THICKNESS = 50e3, 0.7
# Times the usual length, thickness and memory. Without bounds, a run that is wrong everywhere by the same
# amount would lose almost nothing.
LONGEST = np.array([2, 1.5, 2])
DOUBTS = {FINE: 1.5, DECAY: 0.3, BULGE: 0.6, SPREAD: 0.7, LENGTH: 1.0, THICKNESS: 0.8, MEMORY: 1.3}


def places_at(x: Array, y: Array, depth: Array, time: float, geographic: bool) -> Array:
    """Return `Misfits.places`. On the globe, distances are chords."""
    across = [EARTH_RADIUS * part for part in on_sphere(x, y)] if geographic else [x, y, 0.0]
    return np.nan_to_num(np.stack(np.broadcast_arrays(*across, stretched(depth), time), axis=-1))


class ErrorSettings:
    def __init__(self, model: Model, cells: OwnCells) -> None:
        self.priors, self.geographic = model.distributions, cells.geographic
        is_placed = np.isfinite(cells.x + cells.y)
        across = places_at(cells.x[is_placed], cells.y[is_placed], np.zeros(1), 0.0, cells.geographic)
        # Along a direction in which the grid has no extent, all is alike.
        self.extent = float(np.linalg.norm(np.ptp(across, axis=0)))
        self.thickness = float(stretched(np.nanmax(cells.depth, initial=0)))
        length = min(self.extent / 3, USUAL_LENGTH if self.geographic else np.inf) or 1.0
        self.usual = np.array(
            [length, min(self.thickness / 3, USUAL_THICKNESS) or 1.0, model.typical_time.length]
        )
        self.longest = LONGEST * self.usual
        self.is_positive = np.array([prior.support[0] >= 0 for prior in self.priors.values()], bool)
        self.medians = self.parameters(np.zeros(len(self.priors)))

    def parameters(self, scores: Array) -> Array:
        """Return the model's parameters (parameter, ...) for their normal scores."""
        shares = ndtr(np.clip(scores, -8, 8))
        return np.reshape(
            [prior.quantile(own) for prior, own in zip(self.priors.values(), shares, strict=True)],
            scores.shape,
        )

    def effects(self, scores: Array) -> Array:
        """Readings are taken as linear in the parameters, and errors as powers of the positive ones."""
        values = self.parameters(scores)
        ratios = np.divide(values, self.medians, np.ones(len(values)), where=self.is_positive)
        return np.array(
            [values - self.medians, np.where(self.is_positive, np.log(ratios), values - self.medians)]
        )

    def prior(self, variable: str, errors: Array) -> Gaussian:
        """Where the variable has no usual size, its first readings' stated errors give a rough one."""
        usual = USUAL_SIZES.get(variable) if self.geographic else None
        size, mean = usual or 3 * float(np.median(errors)), np.zeros(SETTINGS + len(self.priors))
        mean[[SIZE, FINE]], mean[REACHES] = np.log([size, size / 5]), np.log(self.usual)
        mean[DECAY], doubts = 0.3, np.ones(len(mean))
        doubts[list(DOUBTS)], doubts[SIZE] = list(DOUBTS.values()), 1.2 if usual else 2.0
        return Gaussian(mean, np.diag(doubts**-2))

    def by_name(self, series: Series) -> Mapping[str, tuple[float, float]]:
        """Return the value and the standard deviation of each setting that bears on a series."""
        has_members, has_error = series.misfits.departures.shape[1] > 0, series.hypothesis.has_error
        values, deviations = np.exp(series.settings), np.sqrt(np.linalg.inv(series.precision).diagonal())
        values[REACHES] = series.process.reaches
        deviations[REACHES] *= series.process.reach_slopes
        values[THICKNESS] *= UPPER_OCEAN
        names = {SIZE: "size"} if has_error else {}
        names |= {FINE: "fine"} if has_error and not series.misfits.error_slopes.any(axis=1).all() else {}
        names |= {SPREAD: "spread"} if has_members else {}
        if has_error or has_members:
            names |= {LENGTH: "length"} if self.extent else {}
            names |= {THICKNESS: "thickness"} if self.thickness else {}
            names |= {MEMORY: "memory"}
        found = {name: (float(values[k]), float(values[k] * deviations[k])) for k, name in names.items()}
        if has_error and self.thickness:
            shapes = {"decay": DECAY, "bulge": BULGE}
            found |= {name: (float(series.settings[k]), float(deviations[k])) for name, k in shapes.items()}
        return found if has_error else {"size": (0.0, 0.0)} | found
