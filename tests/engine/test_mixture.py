"""The mixture's fit, update and evidence, against independent calculations."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp
from sklearn.mixture import GaussianMixture

from mpido.mixture.fit import fit_mixture, fit_with_scikit_learn, whiten
from mpido.mixture.mixture import Mixture, draw, draw_share
from mpido.mixture.noise_levels import NoiseLevels
from mpido.mixture.outliers import OUTLIER_WIDTH, screen
from mpido.mixture.scores import score, whitened_innovations
from mpido.mixture.update import Observed, PredictedReadings, condense

seeds = st.integers(0, 10_000)


def random_mixture(rng, components, size, apart=2.0):
    roots = rng.standard_normal((components, size, size + 2)) / np.sqrt(size + 2)
    return Mixture(
        rng.dirichlet(np.full(components, 8)),
        apart * rng.standard_normal((components, size)),
        roots @ roots.mT,
    )


def random_readings(rng, count, size, forced=1, shapes=2):
    return Observed(
        rng.standard_normal(count), *(rng.standard_normal((count, n)) for n in (size, forced, shapes))
    )


def log_density(mixture, points):
    parts = [
        np.log(w) + stats.multivariate_normal(m, c).logpdf(points) for w, m, c in zip(*mixture, strict=True)
    ]
    return logsumexp(parts, axis=0)


def predictive(prior, seen, level):
    extra = seen.forcing @ seen.forcing.T + level * seen.noise @ seen.noise.T + np.eye(len(seen.modes))
    expected = prior.mapped(seen.modes)
    return expected._replace(covariances=expected.covariances + extra)


def test_evidence_and_posterior_match_quadrature():
    rng = np.random.default_rng(0)
    prior, seen = random_mixture(rng, 3, 2), random_readings(rng, 4, 2, 0, 0)
    axis = np.linspace(-12, 12, 601)
    points = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    logs = log_density(prior, points) + stats.norm.logpdf(seen.innovations - points @ seen.modes.T).sum(
        axis=1
    )
    evidence = logsumexp(logs) + 2 * np.log(axis[1] - axis[0])

    prediction = PredictedReadings(prior, condense(seen))
    joint = prediction.log_joint(np.zeros(1))[0]
    assert logsumexp(joint) == pytest.approx(evidence, abs=1e-9)
    posterior = prediction.posterior(np.exp(joint - evidence), 0.0)
    assert_allclose(np.exp(log_density(posterior, points)), np.exp(logs - evidence), atol=1e-6)


@given(seeds, st.integers(1, 4), st.integers(1, 5), st.integers(1, 30), st.floats(0, 3))
def test_update_equals_dense_conditioning_for_few_readings_or_many(seed, components, size, count, level):
    rng = np.random.default_rng(seed)
    prior, seen = random_mixture(rng, components, size), random_readings(rng, count, size)
    prediction, expected = PredictedReadings(prior, condense(seen)), predictive(prior, seen, level)
    assert_allclose(
        prediction.log_likelihoods(np.array([level])), log_density(expected, seen.innovations), rtol=1e-9
    )
    posterior = prediction.posterior(prior.weights, level)
    for k in range(components):
        gain = prior.covariances[k] @ seen.modes.T @ np.linalg.inv(expected.covariances[k])
        assert_allclose(
            posterior.means[k, :size],
            prior.means[k] + gain @ (seen.innovations - expected.means[k]),
            atol=1e-8,
        )
        assert_allclose(
            posterior.covariances[k, :size, :size],
            (np.eye(size) - gain @ seen.modes) @ prior.covariances[k],
            atol=1e-8,
        )


@pytest.mark.parametrize("outliers", [0.0, 4.0, 6.0, 30.0, 1e12])
def test_heavy_tailed_evidence_matches_the_sum_over_all_sets_of_outliers(outliers):
    rng, rate, level = np.random.default_rng(1), 1e-3, np.array([0.3])
    prior, seen = random_mixture(rng, 1, 2), random_readings(rng, 8, 2)
    seen.innovations[:] = draw(predictive(prior, seen, 0.3), 1, rng)[:, 0]
    seen.innovations[2] += outliers
    alone = stats.cauchy(seen.modes @ prior.mean, OUTLIER_WIDTH).logpdf(seen.innovations) + np.log(rate)
    terms = [
        alone[~inliers].sum()
        + inliers.sum() * np.log1p(-rate)
        + log_density(predictive(prior, seen.only(inliers), 0.3), seen.innovations[inliers])
        for inliers in np.array(list(product([True, False], repeat=8)))[:-1]
    ]
    found, log_factor, prediction = screen(prior, seen, level, np.zeros(1), rate)
    evidence = log_factor + prediction.log_likelihoods(level)[0]
    assert evidence == pytest.approx(logsumexp(terms), abs=0.02)
    if outliers == 0 or outliers >= 30:
        assert np.flatnonzero(found).tolist() == [2] * (outliers > 0)


def test_scores_match_simulation():
    rng = np.random.default_rng(2)
    prior, seen = random_mixture(rng, 3, 2), random_readings(rng, 3, 2)
    draws, scores = draw(predictive(prior, seen, 0.5), 400_000, rng), score(prior, seen, 0.5)
    values = seen.innovations[:, None]
    assert_allclose(scores.pit, (draws < values).mean(axis=1), atol=0.004)
    assert_allclose(scores.spread, draws.std(axis=1), rtol=0.01)
    crps = np.abs(draws - values).mean(axis=1) - np.abs(draws - np.roll(draws, 1, axis=1)).mean(axis=1) / 2
    assert_allclose(scores.crps, crps, rtol=0.01)


@given(seeds, st.integers(1, 12))
def test_whitened_innovations_have_the_mahalanobis_length(seed, count):
    rng = np.random.default_rng(seed)
    prior, seen = random_mixture(rng, 2, 3), random_readings(rng, count, 3)
    expected, white = predictive(prior, seen, 0.0), whitened_innovations(prior, condense(seen))
    error = seen.innovations - expected.mean
    assert white @ white == pytest.approx(error @ np.linalg.solve(expected.covariance, error))


@pytest.mark.parametrize("components", [3, 12])
def test_a_sweep_of_em_equals_scikit_learns(components):
    """Among many narrow components, each block of the sorted samples has a share of only a few."""
    rng = np.random.default_rng(3)
    cloud = whiten(draw(random_mixture(rng, components, 4, apart=components**2 / 3), 1001, rng), lambda x: x)[
        0
    ]
    start, white = random_mixture(rng, 3, 4, apart=0.5), cloud.rows[1:, :1001].T.copy()
    if components > 3:
        start = cloud.settle(cloud.settle(fit_mixture(white.T, components).mixture).mixture).mixture
        assert len(start.weights) > 8 and not np.array_equal(white, cloud.rows[1:, :1001].T)
        assert cloud._is_far.mean() > 0.2
    mixture, likelihood = cloud.sweep(start, is_sparse=True)
    initial = {
        "weights_init": start.weights,
        "means_init": start.means,
        "precisions_init": np.linalg.inv(start.covariances),
    }
    with pytest.warns(match="converge"):
        reference = GaussianMixture(len(start.weights), max_iter=1, **initial).fit(white)
    assert likelihood == pytest.approx(log_density(start, white).sum(), rel=1e-8)
    assert_allclose(mixture.means, reference.means_, atol=1e-6)
    assert_allclose(mixture.covariances, reference.covariances_, atol=1e-6)


@pytest.mark.parametrize(("components", "seed"), list(product([1, 2, 3, 5, 7], range(3))))
def test_bic_finds_the_components_that_there_are(components, seed):
    rng = np.random.default_rng(seed)
    truth = random_mixture(rng, components, 4, apart=4.0)
    fit, held_out = fit_mixture(draw(truth, 4000, rng), 60).mixture, draw(truth, 4000, rng).T
    assert len(fit.weights) == components
    assert log_density(fit, held_out).mean() > log_density(truth, held_out).mean() - 0.03


def test_two_modes_are_found_along_a_direction_of_little_variance():
    rng = np.random.default_rng(4)
    samples = rng.standard_normal((5, 3000))
    samples[3] = 0.01 * (samples[3] + 3 * rng.choice([-1, 1], 3000))
    assert len(fit_mixture(samples, 60).mixture.weights) == 2


def test_a_ring_is_fitted_as_well_as_by_scikit_learns_sweep():
    rng = np.random.default_rng(5)
    angle = rng.uniform(0, 2 * np.pi, 4000)
    ring = np.array([np.cos(angle), np.sin(angle), 0.3 * np.cos(2 * angle)]) + 0.08 * rng.standard_normal(
        (3, 4000)
    )
    ours, theirs = fit_mixture(ring[:, :2000], 20), fit_with_scikit_learn(ring[:, :2000], 20, 0)
    held_out = ring[:, 2000:].T
    assert log_density(ours.mixture, held_out).mean() > log_density(theirs.mixture, held_out).mean() - 0.02


@pytest.mark.parametrize("true_level", [0.0, 2.0**-8, 2.0**-3])
def test_the_posterior_finds_the_level_of_noise(true_level):
    rng, levels, found = np.random.default_rng(6), NoiseLevels.start(learned=True), []
    for _ in range(40):
        values = np.sqrt(true_level + 1e-3) * rng.standard_normal(50)
        logs = stats.norm.logpdf(values, scale=np.sqrt(levels.values[:, None] + 1e-3)).sum(axis=1)
        levels = levels.given(logs)[0]
        found.append(levels.level)
        levels = levels.later()
        assert np.exp(levels.log_weights).sum() == pytest.approx(1)
    assert np.median(found) == pytest.approx(true_level, rel=0.3, abs=2e-5)


@pytest.mark.parametrize("count", [300, 10_001])
def test_shares_of_the_draws_make_up_the_same_samples_with_exact_weights(count):
    weights, means = np.array([0.7, 0.2997, 0.0003]), 100.0 * np.arange(3)[:, None].repeat(2, axis=1)
    mixture = Mixture(weights, means, np.tile([[4.0, 1], [1, 1]], (3, 1, 1)))

    def drawn(*cuts):
        shares = (slice(*ends) for ends in pairwise([0, *cuts, count]))
        return np.hstack([draw_share(mixture, count, np.random.default_rng(0), share) for share in shares])

    assert_allclose(drawn(0, 7, count // 5, count // 2, count - 1), whole := drawn(), rtol=0)
    components = np.rint(whole[0] / 100).astype(int)
    assert_allclose(np.bincount(components, minlength=3), weights * count, atol=1)
    assert_allclose(np.cov(whole - means[components].T), mixture.covariances[0], atol=20 / np.sqrt(count))
    assert len(np.unique(whole[0])) == count
    assert abs(np.corrcoef(components[1:], components[:-1])[0, 1]) < 4 / np.sqrt(count)
