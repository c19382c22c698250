"""A rival with no physics: a linear model learnt from the first readings, scored on the later ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.identify.fit import identify
from mpido.identify.model import LinearModel
from mpido.identify.problem import TooFewSamples, check_records
from mpido.identify.projection import Projection
from mpido.identify.series import Record
from mpido.identify.settings import Settings

MOST_STATES = 6
ROWS_PER_STATE = 5
FEWEST_READINGS = 4  # for a channel to join the model


class OneStepAhead(NamedTuple):
    """One entry for each row after the training rows, given all rows before it, in the readings' units."""

    log_densities: Array  # (row,) of the readings present; zero if there are none
    means: Array  # (row, channel)
    stds: Array  # (row, channel) including the known error of a reading that is present


def predict_one_step_ahead(readings: Array, errors: Array, training_rows: int, seed: int = 0) -> OneStepAhead:
    """Fit the first rows of evenly spaced readings (row, channel), with NaN for missing, and score the rest.

    `errors` are the readings' known standard deviations. Each density is averaged over the posterior given
    the training rows. A channel that these hardly show is predicted by its running mean.
    """
    record = Record(readings, errors=errors)
    if not 0 < training_rows < len(record):
        raise InputError(f"the training rows must be fewer than all {len(record)} rows, not {training_rows}")
    training = record.outputs[:training_rows]
    check_records([record[:training_rows]])
    varies = np.fmax.reduce(training) - np.fmin.reduce(training) > 1e-12 * np.fmax.reduce(abs(training))
    modelled = varies & (np.isfinite(training).sum(axis=0) >= FEWEST_READINGS)
    variances = np.where(np.isnan(record.outputs), 0.0, record.errors) ** 2

    found = _running_mean(record.outputs, variances, training_rows, scored=~modelled)
    if modelled.any():
        y, known = record.outputs[:, modelled], variances[:, modelled]
        models, loadings, centre, extra = _learn(y[:training_rows], known[:training_rows], seed)
        for k, (log_density, mean, variance) in enumerate(
            _filter(models, loadings, y - centre, known + extra)
        ):
            if (row := k - training_rows) >= 0:
                found.log_densities[row] += log_density
                found.means[row, modelled], found.stds[row, modelled] = centre + mean, np.sqrt(variance)
    return found


def _running_mean(y: Array, variances: Array, training_rows: int, scored: Array) -> OneStepAhead:
    """Predict each channel from its earlier readings, and before its first from all training readings."""
    training, present = y[:training_rows], np.isfinite(y)
    earlier = slice(training_rows - 1, -1)
    counts, sums = present.cumsum(axis=0)[earlier], np.nancumsum(y, axis=0)[earlier]
    means = np.where(counts > 0, sums / counts.clip(1), np.nanmean(training))
    spread = np.nanvar(training) + variances[:training_rows][present[:training_rows]].mean()
    variance = (spread * (1 + 1 / counts.clip(1)) + variances[training_rows:]).clip(1e-300)
    each = -0.5 * (np.log(2 * np.pi * variance) + (y[training_rows:] - means) ** 2 / variance)
    return OneStepAhead(np.nansum(each[:, scored], axis=1), means, np.sqrt(variance))


def _learn(y: Array, variances: Array, seed: int) -> tuple[list[LinearModel], Array, Array, Array]:
    """Return posterior draws, the map from their outputs to the channels, and the variance they leave out."""
    record, spread = Record(y, errors=np.sqrt(variances)), np.nanstd(y, axis=0)
    noise = variances.sum(axis=0) / np.isfinite(y).sum(axis=0)
    settings = Settings(starts=3, chains=2, draws=100, warm_up=100, max_depth=5, seed=seed)
    rows = int(np.isfinite(y).any(axis=1).sum())
    for states in range(int(np.clip(rows // ROWS_PER_STATE, 1, MOST_STATES)), 0, -1):
        scale = np.sqrt(noise + (0.01 * spread) ** 2)
        projection = Projection.of(y, states, scale) if y.shape[1] > states else None
        try:
            models = identify(record, states, settings, projection=projection).models
        except TooFewSamples:
            continue
        floor = 1e-8 * spread**2
        if projection is None:
            return models, np.eye(y.shape[1]), np.zeros(y.shape[1]), floor
        models = [replace(model, R=model.R + projection.blur * np.eye(len(model.R))) for model in models]
        # One channel's residual rests on few readings, so it is pooled with the others'.
        residual = 0.5 * (projection.residual + projection.residual.mean()) * scale**2
        return models, (scale * projection.modes).T, projection.centre, np.maximum(residual - noise, floor)
    raise TooFewSamples(f"too few readings in the {len(y)} training rows to fit a linear model")


def _filter(
    models: Sequence[LinearModel], loadings: Array, y: Array, variances: Array
) -> Iterator[tuple[float, Array, Array]]:
    """Yield each row's log density, mean and variance under y = loadings (outputs) + N(0, diag(variances)).

    All models are filtered at once, in information form, so that the cost is linear in the channels.
    """
    A, H, Q, R, offset, x, P = (
        np.array([getattr(model, name) for model in models])
        for name in ("A", "H", "Q", "R", "offset", "x0", "P0")
    )
    for row, variance in zip(y, variances, strict=True):
        seen, outputs, cross = np.isfinite(row), np.matvec(H, x) + offset, P @ H.mT
        covariance, mean = H @ cross + R, outputs.mean(axis=0)
        total = covariance.mean(axis=0) + (outputs - mean).T @ (outputs - mean) / len(models)

        weighted, misfit = loadings[seen] / variance[seen, None], row[seen] - outputs @ loadings[seen].T
        information, score = loadings[seen].T @ weighted, misfit @ weighted
        system = np.eye(len(information)) + information @ covariance
        pull = np.linalg.solve(system, score[..., None])[..., 0]
        distance = (misfit**2 / variance[seen]).sum(axis=1) - np.vecdot(score, np.matvec(covariance, pull))
        log_densities = -0.5 * (
            np.log(2 * np.pi * variance[seen]).sum() + np.linalg.slogdet(system)[1] + distance
        )
        yield (
            logsumexp(log_densities, b=1 / len(models)),
            loadings @ mean,
            np.vecdot(loadings @ total, loadings) + variance,
        )

        x = np.matvec(A, x + np.matvec(cross, pull))
        P = A @ (P - cross @ np.linalg.solve(system, information @ cross.mT)) @ A.mT + Q
        P = 0.5 * (P + P.mT)
