"""Outliers among many readings: those that miss by far more than their forecast and their neighbours do."""

from collections.abc import Callable

import numpy as np

from mpido.arrays import Array
from mpido.mixture.outliers import log_outlier_density

BUDDIES = 8


def find_outliers(
    nearest: Callable[[Array, int], Array],
    innovations: Array,
    spreads: Array,
    rate: float,
    judged: Array | None = None,
) -> tuple[Array, float]:
    """Return which readings are outliers, and the logarithm of their density and of the others' share.

    Where many neighbours miss together it is the forecast that is wrong, and they are all kept. `nearest`
    gives the numbers of so many readings around each of some. Only those that are `judged` count.
    """
    is_outlier = np.zeros(len(innovations), bool)
    if not rate:
        return is_outlier, 0.0
    judged = np.arange(len(innovations)) if judged is None else judged

    def misses(numbers: Array) -> Array:
        return np.abs(innovations[numbers]) / spreads[numbers]

    def unlikely(numbers: Array, widening: Array | float) -> Array:
        own = misses(numbers)
        usual = -((own / widening) ** 2) / 2 - np.log(widening * np.sqrt(2 * np.pi))
        return numbers[log_outlier_density(own, rate) > usual]

    found = unlikely(judged, 1.0)
    if len(found) and len(innovations) > 2:
        around = misses(nearest(found, min(BUDDIES + 1, len(innovations))))
        found = unlikely(found, np.maximum(np.quantile(around, 0.7, axis=1, method="lower"), 1))
    is_outlier[found] = True
    own = log_outlier_density(misses(found), rate) - np.log(spreads[found])
    return is_outlier, float(own.sum() + (len(judged) - len(found)) * np.log1p(-rate))
