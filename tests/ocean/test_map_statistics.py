"""The parts of the filter for maps, against sums over waves and dense linear algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mpido.assimilation.maps import bands
from mpido.assimilation.maps.errors import ErrorModel, ErrorSpace, Sampling
from mpido.assimilation.maps.kriging import Kriging
from mpido.assimilation.maps.tiles import Tile, Tiling
from mpido.dynamics.plane_waves import ErrorProcess, PlaneWaves
from mpido.models.domain import GridSettings
from mpido.parallel.communicator import SOLO


def spectrum(seed):
    """Return a red covariance (band, 3, 3) of the current along a wave, that across it, and a scalar."""
    factors = np.random.default_rng(seed).standard_normal((len(bands.WAVENUMBERS), 3, 3))
    return factors @ factors.mT * bands.matern_shares(3.0, 1.0)[:, None, None]


def by_waves(covariances, one, other):
    """Return the covariance (point, 3, point, 3) of east, north and the scalar, summed wave by wave."""
    weights = bands._AREAS / bands._AREAS.sum(axis=1, keepdims=True)
    rings, out = np.tensordot(weights.T, covariances, 1), 0
    for angle in np.arange(count := 160) * 2 * np.pi / count:
        cos, sin = np.cos(angle), np.sin(angle)
        turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1j]])
        phases = np.exp(1j * ((one[:, None] - other) @ [cos, sin])[..., None] * bands._NODES)
        out = out + np.tensordot(phases, turn @ rings @ turn.conj().T, 1).real / count
    return out.transpose(0, 2, 1, 3)


class Readings:
    def __init__(self, positions, site, slopes):
        self.positions, self.site, self.slopes = positions, site, slopes


def test_one_tile_is_the_exact_gaussian_analysis():
    rng, covariances = np.random.default_rng(0), spectrum(0)
    sites, targets, site = rng.uniform(0, 6, (7, 2)), rng.uniform(0, 6, (4, 2)), rng.permutation(14) % 7
    slopes, misses, own = rng.standard_normal((14, 3)), rng.standard_normal(14), np.full(14, 0.3)
    tile = Tile(np.arange(7), slice(0, 7), np.arange(4))
    kriging = Kriging(Readings(sites, site, slopes), [tile], 1.0, covariances, own, misses, SOLO)

    ties = np.einsum(
        "iajb,jb->iaj", by_waves(covariances, np.vstack([sites, targets]), sites)[:, :, site], slopes
    )
    expected = np.einsum("ia,iaj->ij", slopes, ties[site]) + np.diag(own)
    found = stats.norm.logpdf(kriging.white).sum() - np.log(kriging.spreads).sum()
    assert found == pytest.approx(stats.multivariate_normal(cov=expected).logpdf(misses), abs=0.02)
    changes = np.vstack([kriging.at_sites(covariances, 1), kriging.at_points(covariances, 1, targets)])
    np.testing.assert_allclose(changes, ties @ np.linalg.solve(expected, misses), atol=5e-3)


def test_tiles_give_a_proper_density_near_the_exact_one():
    """The whitening is triangular in some order, so its determinant is the product of the spreads."""
    sites = np.indices((18, 11)).reshape(2, -1).T + 0.5
    seen = Readings(sites, np.arange(len(sites)), np.tile([0.0, 0, 1], (len(sites), 1)))
    tiling = Tiling(GridSettings(size=(18, 11), spacing=1), np.ones((18, 11), bool), np.zeros((0, 2)))
    whole = Tile(np.arange(len(sites)), slice(0, len(sites)), np.zeros(0, int))
    whiteners = []
    for tiles in (tiling.tiles(sites, 1.0), [whole]):
        each = [
            Kriging(seen, tiles, 1.0, spectrum(1), np.full(len(sites), 0.05), unit, SOLO)
            for unit in np.eye(len(sites))
        ]
        whiteners.append(np.array([own.white for own in each]).T)
        assert np.linalg.slogdet(whiteners[-1])[1] == pytest.approx(-np.log(each[0].spreads).sum())
    ratio = whiteners[0] @ np.linalg.inv(whiteners[1])
    divergence = ((ratio**2).sum() - len(sites)) / 2 - np.linalg.slogdet(ratio)[1]
    assert 0 < divergence < 0.01 * len(sites)


@given(st.integers(0, 1000), st.floats(0.3, 30))
def test_every_site_and_point_is_in_one_tile(seed, spacing):
    rng = np.random.default_rng(seed)
    sites = rng.uniform(0, 40, (300, 2))
    tiles = Tiling(GridSettings(size=(40, 40), spacing=1), rng.random((40, 40)) < 0.6, sites).tiles(
        sites, spacing
    )
    for found in ([tile.around[tile.own] for tile in tiles], [tile.points for tile in tiles]):
        assert sorted(np.concatenate(found)) == list(range(300))


@given(st.floats(0.01, 100), st.floats(0.2, 5))
def test_the_bands_share_all_the_variance(length, smoothness):
    shares = bands.matern_shares(length, smoothness)
    assert shares.min() > 0
    assert shares.sum() == pytest.approx(1)


@pytest.mark.parametrize("spacings", [(1, 1), (3, 4.5)])
def test_the_spacing_of_a_lattice(spacings):
    sites = np.indices((30, 25)).reshape(2, -1).T * spacings
    assert bands.spacing_of(sites) == pytest.approx(np.sqrt(np.prod(spacings)), rel=0.05)


def test_a_slab_under_a_random_wind_has_the_spectrum_of_theory():
    f, drag, memory, size, step = 1.0, 0.2, 1.5, 0.7, 0.5
    guesses = {"size": size, "length": 2.0, "memory": memory}
    wind = ErrorProcess("wind", [["a"], ["b"]], np.eye(2), np.zeros((2, 2)), guesses, frozenset())
    rates = np.array([[[-drag, f], [-f, -drag]]])
    space = ErrorSpace(
        PlaneWaves(("u", "v"), lambda *_: rates, [wind], np.ones(1), False, True, lambda *_: 0, True), {}
    )
    errors = ErrorModel(space, np.zeros(2), Sampling(1.0, step))
    lagged = errors.lagged(8).sum(axis=0)

    omega = np.linspace(-300, 300, 200_001)
    power = 2 * size**2 / memory / (memory**-2 + omega**2) / (drag**2 + (omega + f) ** 2)
    expected = np.trapezoid(power * np.exp(1j * omega * step * np.arange(8)[:, None]), omega) / (2 * np.pi)
    np.testing.assert_allclose(
        lagged[:, 0, 0] + 1j * lagged[:, 1, 0], expected, atol=0.005 * expected[0].real
    )
    carried = errors.propagator(3 * step) @ errors.climate
    np.testing.assert_allclose(space.shown @ carried.sum(axis=0) @ space.shown.T, lagged[3], atol=1e-9)


def test_an_oscillating_current_turns_the_way_that_it_is_said_to():
    guesses, fields = {"size": 2.0, "length": 2.0, "memory": 5.0}, [["a", "a_lag"], ["b", "b_lag"]]
    tide = ErrorProcess("tide", fields, np.zeros((2, 2)), np.eye(2), guesses, frozenset(), frequency=1.3)
    space = ErrorSpace(
        PlaneWaves(
            ("u", "v"), lambda *_: np.zeros((1, 2, 2)), [tide], np.ones(1), False, True, lambda *_: 0, True
        ),
        {},
    )
    scores = np.array([stats.norm.ppf(0.9) * (name == "tide.clockwise") for name in space.priors])
    lagged, times = ErrorModel(space, scores, Sampling(1.0, 1.0)).lagged(5).sum(axis=0), np.arange(5)
    expected = 4 * np.exp(-times / 5) * (0.9 * np.exp(-1.3j * times) + 0.1 * np.exp(1.3j * times))
    np.testing.assert_allclose(lagged[:, 0, 0] + 1j * lagged[:, 1, 0], expected, atol=0.01)
