"""Outliers among many readings: those that miss by far more than their forecast and their neighbours do."""

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.local.neighbourhoods import ReadingPlaces
from mpido.mixture.outliers import log_outlier_density

BUDDIES = 8


def find_outliers(
    readings: ReadingPlaces, innovations: Array, spreads: Array, rate: float
) -> tuple[Array, float]:
    """Return which readings are outliers, and the logarithm of their density and of the others' share.

    Where many neighbours miss together it is the forecast that is wrong, and they are all kept.
    """
    is_outlier = np.zeros(len(innovations), bool)
    if not rate:
        return is_outlier, 0.0
    misses = np.abs(innovations) / spreads
    log_outlier = log_outlier_density(misses, rate)

    def is_unlikely(rows: Array, widening: Array | float) -> Array:
        return log_outlier[rows] > -((misses[rows] / widening) ** 2) / 2 - np.log(
            widening * np.sqrt(2 * np.pi)
        )

    suspects = np.flatnonzero(is_unlikely(np.arange(len(misses)), 1.0))
    widening: Array | float = 1.0
    if len(suspects) and len(misses) > 2:
        nearest = readings.tree.query(readings.positions[suspects], min(BUDDIES + 1, len(misses)))[1]
        widening = np.maximum(np.quantile(misses[nearest], 0.7, axis=1, method="lower"), 1)
    is_outlier[suspects] = is_unlikely(suspects, widening)
    own = log_outlier[is_outlier] - np.log(spreads[is_outlier])
    return is_outlier, float(own.sum() + np.count_nonzero(~is_outlier) * np.log1p(-rate))
