import numpy as np
import pytest
from scipy.stats import norm

from mpido.errors import InputError
from mpido.identify import LinearModel, Record, predict_one_step_ahead
from mpido.identify.candidate import _filter


def readings(oscillator, channels):
    random = np.random.default_rng(3)
    loadings = random.normal(size=(2, channels))
    y = 5 + oscillator(90, noise=0).outputs @ loadings + 0.1 * random.normal(size=(90, channels))
    y[random.random(y.shape) < 0.1] = np.nan
    A = 0.97 * np.array([[np.cos(0.5), -np.sin(0.5)], [np.sin(0.5), np.cos(0.5)]])
    parts = 0.04 * np.eye(2), np.zeros((channels, channels)), np.zeros(2), np.eye(2), np.full(channels, 5), []
    return y, np.where(np.isnan(y), np.nan, 0.1), LinearModel(A, np.empty((2, 0)), loadings.T, *parts)


def test_the_information_filter_equals_the_kalman_filter(oscillator):
    y, errors, truth = readings(oscillator, 7)
    reduced = LinearModel(
        truth.A, truth.B, np.eye(2), truth.Q, np.zeros((2, 2)), truth.x0, truth.P0, [0, 0], []
    )
    found = [row[0] for row in _filter([reduced] * 3, truth.H, y - 5, np.full(y.shape, 0.01))]
    np.testing.assert_allclose(found, truth.filter(Record(y, errors=errors).series).log_densities, atol=1e-9)


@pytest.mark.parametrize("channels", [1, 40])
def test_densities_are_calibrated_and_come_near_the_true_model(oscillator, channels):
    y, errors, truth = readings(oscillator, channels)
    y[70] = np.nan
    found = predict_one_step_ahead(y, errors, 40)
    best = truth.filter(Record(y, errors=errors).series).log_densities[40:]
    assert found.log_densities[30] == pytest.approx(0, abs=1e-12)
    assert -0.35 < (found.log_densities - best).sum() / np.isfinite(y[40:]).sum() < 0.15
    assert 0.6 < np.nanstd((y[40:] - found.means) / found.stds) < 1.4


def test_no_row_sees_the_future_and_a_late_sensor_is_scored(oscillator):
    y, errors, _ = readings(oscillator, 3)
    y[:50, 2], y[60, :2], y[60, 2], errors[60] = np.nan, np.nan, 4.0, 0.1
    found, shorter = predict_one_step_ahead(y, errors, 12), predict_one_step_ahead(y[:61], errors[:61], 12)
    for whole, part in zip(found, shorter, strict=True):
        np.testing.assert_allclose(whole[:49], part)
    assert found.log_densities[48] == pytest.approx(norm.logpdf(4, found.means[48, 2], found.stds[48, 2]))


def test_too_short_a_training_stretch_is_refused(oscillator):
    y, errors, _ = readings(oscillator, 3)
    with pytest.raises(InputError, match="too few samples"):
        predict_one_step_ahead(y, errors, 5)
