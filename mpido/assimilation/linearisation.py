"""The readings of one time, as linear functions of a forecast's coefficients and of the noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.observation_operator import ObservationOperator, SensorGroup
from mpido.assimilation.process_noise import NoiseDirections
from mpido.do.expansion import Expansion, mean_products, principal_axes
from mpido.mixture.update import Observed
from mpido.parallel.portion import Portion

MAX_CURVED = 8  # extra coordinates for what is not linear in the readings
LEAST_CURVED = 1e-3  # the variance, in squared errors, that earns one
LEAST_ERROR = 1e-5  # of the widest spread that a reading may have; rounding would swamp a smaller one
BLOCK_VALUES = 2_000_000


class Linearisation(NamedTuple):
    """The readings as linear functions of some white coordinates, of which the coefficients come first."""

    observed: Observed  # of this rank's `portion` of the readings
    samples: Array  # (coordinate, sample)
    errors: Array  # (reading,) the units of `observed`
    portion: Portion = Portion()


def linearise_readings(
    state: Expansion,
    noise: NoiseDirections,
    factor: Array,
    operator: ObservationOperator,
    values: Array,
    errors: Array,
) -> Linearisation:
    """Linearise the observation operator about a forecast, for the `values` and `errors` of its readings.

    In units of the errors, innovations = modes @ x + forcing @ f + sqrt(level) * noise @ w + e. Here x are
    the forecast's coefficients, and f, w and e are standard normal; `factor` sizes the `noise`'s directions.
    What is not linear in the coefficients becomes a few more coordinates of x.
    """

    def linearise(sensors: SensorGroup) -> Array:
        quiet = np.zeros((len(noise.rows), state.fixed - 1))
        inputs = np.vstack(
            [sensors.inputs(state.fields, state.parameters), sensors.inputs(noise.rows, quiet)]
        )
        step = 1.0 if sensors.is_linear else 1e-5
        centre = sensors.read(inputs[:1])
        return np.vstack([centre, (sensors.read(inputs[0] + step * inputs[1:]) - centre) / step])

    rows = len(state.fields)
    linear, portion = operator.collect(linearise, rows + len(noise.rows)), operator.portion
    expected, pushed, samples, mine = (
        linear[:rows],
        linear[rows:].T @ factor,
        state.coefficients[1:],
        portion.items,
    )
    if not all(sensors.is_linear for _, sensors in operator.own):  # the ranks divide these by the samples
        curved = [(places, sensors) for places, sensors in operator.groups if not sensors.is_linear]
        expected, samples, errors = _with_curvature(state, curved, portion.whole(expected.T).T, errors)
        expected = expected[:, mine]
    spread = np.sqrt(np.einsum("ij,ij->j", expected[1:], expected[1:]) + np.vecdot(pushed, pushed))
    errors = np.maximum(errors[mine], LEAST_ERROR * spread)
    # Errors that readings share act like forcing, but never enter the state.
    modes, pushed = expected[1:].T / errors[:, None], np.hstack([operator.shared[mine], pushed])
    pushed /= errors[:, None]
    known = operator.shared.shape[1] + noise.forced
    observed = Observed((values[mine] - expected[0]) / errors, modes, *np.split(pushed, [known], axis=1))
    return Linearisation(observed, samples, portion.whole(errors), portion)


def _with_curvature(
    state: Expansion, groups: Sequence[tuple[Array, SensorGroup]], expected: Array, errors: Array
) -> tuple[Array, Array, Array]:
    """Regress nonlinear readings on the coefficients, and give the rest's leading parts coordinates too.

    Return the readings' mean and loadings, all the coordinates' samples, and errors that cover what is left.
    """
    a, ranks = state.coefficients, groups[0][1].dynamics.space.communicator
    places, parts = np.concatenate([places for places, _ in groups]), []
    for _, sensors in groups:
        inputs = sensors.inputs(state.fields, state.parameters)
        blocks = np.array_split(a, 1 + a.shape[1] * inputs.shape[1] // BLOCK_VALUES, axis=1)
        parts.append(np.vstack([sensors.read(block.T @ inputs) for block in blocks]).T)
    readings = np.vstack(parts)
    regression = ranks.sum(readings @ a.T) / state.samples
    rest = (readings - regression @ a) / errors[places, None]
    # A few random combinations of the readings span the leading part of the rest.
    sketch = np.random.default_rng(0).standard_normal((min(2 * MAX_CURVED, len(rest)), len(rest))) @ rest
    variances, axes = principal_axes(mean_products(sketch, sketch, state.samples, ranks))
    real = variances > 1e-12 * max(variances[0], 1)
    white = (axes[:, real] / np.sqrt(variances[real])).T @ sketch
    loadings = ranks.sum(rest @ white.T) / state.samples
    variances, axes = principal_axes(loadings.T @ loadings)
    axes = axes[:, variances > LEAST_CURVED][:, :MAX_CURVED]
    loadings = loadings @ axes
    unexplained = ranks.sum((rest**2).sum(axis=1)) / state.samples - (loadings**2).sum(axis=1)
    expected, widened = np.pad(expected, ((0, axes.shape[1]), (0, 0))), errors.copy()
    expected[:, places] = np.hstack([regression, loadings * errors[places, None]]).T
    widened[places] *= np.sqrt(1 + np.maximum(unexplained, 0))
    return expected, np.vstack([a[1:], axes.T @ white]), widened
