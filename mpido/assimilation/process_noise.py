"""Process noise: the additive inflation of a forecast at each analysis."""

from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.dynamics.idle_rows import IdleRows
from mpido.dynamics.interface import Dynamics


class TruncatedNoise(NamedTuple):
    """The noise that the last analysis cut off with the smaller modes.

    Readings that follow on its heels must still meet it, or sensors whose clocks differ by a second would
    each see a different model error. It fades over the time that it took to build up.
    """

    covariance: Array = np.zeros((0, 0))  # between the noise's directions, at a level of one
    life: float = 0.0

    def share(self, elapsed: float) -> float:
        """Return how much of it is left after some time."""
        return 1 - elapsed / self.life if elapsed < (1 - 1e-6) * self.life else 0.0


class AdditiveInflation(NamedTuple):
    """The noise of one analysis: directions @ factor @ standard normals, at a level of one."""

    factor: Array
    life: float


class NoiseDirections(NamedTuple):
    """The directions in which the state is inflated: the model's own forcing, then the process noise."""

    store: IdleRows
    gram: Array
    forced: int  # how many are the model's own
    time_scale: float

    @property
    def rows(self) -> Array:
        return self.store.whole()

    @classmethod
    def of(cls, dynamics: Dynamics, shapes: int) -> "NoiseDirections":
        forcing = dynamics.random_forcing()
        rows = dynamics.noise_basis(shapes) if shapes else dynamics.zeros(0)
        rows = np.vstack([forcing, rows]) if len(forcing) else rows
        return cls(IdleRows(rows), dynamics.space.inner(rows, rows), len(forcing), dynamics.time_scale)

    def around(self, dynamics: Dynamics, state: Array, shapes: int) -> "NoiseDirections":
        """Return the directions for a forecast with this mean."""
        if not shapes or (own := dynamics.noise_around(state, shapes)) is None:
            return self
        rows = np.vstack([self.rows[: self.forced], own])
        return self._replace(store=IdleRows(rows), gram=dynamics.space.inner(rows, rows))

    def after(self, elapsed: float, truncated: TruncatedNoise) -> AdditiveInflation:
        """Return what has built up over some time."""
        own = np.arange(len(self.rows)) < self.forced
        variances = elapsed / np.where(own, 1.0, self.time_scale)
        life = max(min(elapsed, self.time_scale), truncated.life - elapsed)
        if not life:  # readings at the very start must meet what the prior's few modes leave out
            variances, life = np.where(own, 0.0, 1.0), self.time_scale
        if not (share := truncated.share(elapsed)):
            return AdditiveInflation(np.diag(np.sqrt(variances)), life)
        factor = np.diag(variances) + share * np.reshape(truncated.covariance, self.gram.shape)
        factor *= own[:, None] == own  # the two kinds scale differently
        for kind in (np.ix_(own, own), np.ix_(~own, ~own)):
            values, axes = np.linalg.eigh(factor[kind])
            factor[kind] = axes * np.sqrt(np.maximum(values, 0)) @ axes.T
        return AdditiveInflation(factor, life)

    def at_level(self, inflation: AdditiveInflation, level: float) -> Array:
        return inflation.factor * np.where(np.arange(len(self.rows)) < self.forced, 1.0, np.sqrt(level))
