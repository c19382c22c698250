"""Eigenvalues, frequencies and growth rates: what A says whatever its basis."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from mpido.arrays import Array


def eigenvalues(A: Array) -> Array:
    """Return the eigenvalues by falling modulus; of a pair, the one above the real axis comes first."""
    values = np.linalg.eigvals(A).astype(complex)
    return np.take_along_axis(values, np.lexsort((-values.imag, -abs(values))), axis=-1)


def matched(values: Array, reference: Array) -> Array:
    """Return the values in the order that puts them nearest to the reference's."""
    return values[linear_sum_assignment(abs(reference[:, None] - values) ** 2)[1]]


def quantities(values: Array, step: float) -> dict[str, Array]:
    """Return the modulus, the frequency (cycles per unit of time) and the growth rate (e-folds per unit)."""
    return {
        "modulus": abs(values),
        "frequency": abs(np.angle(values)) / (2 * np.pi * step),
        "growth_rate": np.log(abs(values).clip(1e-300)) / step,
    }


@dataclass(frozen=True)
class Spectrum:
    mode: Array  # (state,) the eigenvalues at the posterior's mode
    draws: Array  # (chain, draw, state) each draw's, matched to those
    step: float

    @classmethod
    def of(cls, mode: Array, draws: Array, step: float) -> "Spectrum":
        """Take A at the mode, and its draws (chain, draw, state, state)."""
        reference, values = eigenvalues(mode), eigenvalues(draws)
        for index in np.ndindex(values.shape[:2]):
            values[index] = matched(values[index], reference)
        return cls(reference, values, step)

    def at_mode(self, name: str) -> Array:
        """Return the "modulus", "frequency" or "growth_rate" of each eigenvalue."""
        return quantities(self.mode, self.step)[name]

    def interval(self, name: str, probability: float = 0.9) -> Array:
        """Return (lower, median, upper) by state; NaN if nothing was sampled."""
        if not self.draws.size:
            return np.full((3, len(self.mode)), np.nan)
        levels = [(1 - probability) / 2, 0.5, (1 + probability) / 2]
        return np.quantile(quantities(self.draws, self.step)[name], levels, axis=(0, 1))

    def sorted_moduli(self) -> Array:
        """Return each draw's moduli from the largest down, which needs no matching."""
        return -np.sort(-abs(self.draws), axis=-1)
