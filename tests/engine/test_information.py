"""Mutual information against quadrature and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import entr

from mpido.mixture.information import Rival, choose
from mpido.mixture.mixture import Mixture

STEP = 0.04
GRID = np.arange(-9, 9, STEP)
PLANE = np.stack(np.meshgrid(GRID, GRID, indexing="ij"), axis=-1)
LOADINGS, ERRORS = np.array([[1.0, 0.0], [0.3, 1.0], [0.7, -0.5]]), np.array([0.5, 0.4, 0.3])
MIXTURES = [
    Mixture(
        np.array([0.3, 0.7]),
        np.array([[-1.5, 0.5], [1.0, 0.0]]),
        np.array([[[0.4, 0.2], [0.2, 0.5]], [[0.3, -0.1], [-0.1, 0.8]]]),
    ),
    Mixture(np.ones(1), np.array([[0.0, 1.2]]), np.array([[[0.6, 0.0], [0.0, 0.2]]])),
]
RIVALS = [Rival(p, m, np.zeros(3), LOADINGS, ERRORS) for p, m in zip((0.8, 0.2), MIXTURES, strict=True)]


def densities(pair):
    """Return p(model, two readings) on the plane."""
    out = []
    for rival in RIVALS:
        seen = zip(*rival.mixture.mapped(LOADINGS[pair]), strict=True)
        parts = (
            w * stats.multivariate_normal(m, c + np.diag(ERRORS[pair] ** 2)).pdf(PLANE) for w, m, c in seen
        )
        out.append(rival.probability * sum(parts) * STEP**2)
    return np.array(out)


def between_axes(joint):
    joint = joint.reshape(len(joint), -1)
    return entr(joint.sum(axis=0)).sum() + entr(joint.sum(axis=1)).sum() - entr(joint).sum()


def test_information_about_the_model_matches_quadrature():
    found = choose(RIVALS, 2, [], 2, np.random.default_rng(0))
    joint = densities([0, 1])
    alone = [between_axes(joint.sum(axis=2)), between_axes(joint.sum(axis=1))]
    assert found.alone == pytest.approx(alone, abs=0.02)
    assert found.chosen[0] == np.argmax(alone)
    assert found.together == pytest.approx([max(alone), between_axes(joint)], abs=0.008)


def test_information_about_a_quantity_matches_quadrature():
    found = choose(RIVALS, 2, [2], 1, np.random.default_rng(0))
    alone = [between_axes(densities([k, 2]).sum(axis=0)) for k in (0, 1)]
    assert found.alone == pytest.approx(alone, abs=0.08)
    assert found.together[0] == pytest.approx(max(alone), abs=0.02)


@given(st.integers(0, 1000))
def test_a_gaussian_sets_information_is_a_log_determinant(seed):
    rng = np.random.default_rng(seed)
    loadings, errors = np.vstack([rng.standard_normal((6, 3)), np.eye(3)]), np.r_[np.ones(6), [1e-3] * 3]
    rival = Rival(1.0, Mixture(np.ones(1), np.zeros((1, 3)), np.eye(3)[None]), np.zeros(9), loadings, errors)
    found = choose([rival], 6, [6, 7, 8], 3, rng)
    picked = loadings[found.chosen]
    assert found.together[-1] == pytest.approx(
        np.linalg.slogdet(np.eye(3) + picked @ picked.T)[1] / 2, abs=0.07
    )


def test_a_second_sensor_goes_where_the_first_says_nothing():
    loadings = np.array([[9.0, 0.0], [8.9, 0.0], [0.0, 3.0], [1.0, 0.0], [0.0, 1.0]])
    gaussian = Mixture(np.ones(1), np.zeros((1, 2)), np.eye(2)[None])
    rival = Rival(1.0, gaussian, np.zeros(5), loadings, np.array([1, 1, 1, 1e-3, 1e-3]))
    found = choose([rival], 3, [3, 4], 2, np.random.default_rng(0))
    assert found.alone.argmin() == 2 and found.chosen[1] == 2
