"""The local analysis, against the Kalman filter and the mathematics of its parts."""

import copy

import numpy as np
import pytest
from cluster import large_ring
from engines import PLAIN, assimilator_of, filter_all, observations_of
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.special import softmax
from scipy.stats import multivariate_normal

from mpido import System, run
from mpido.arrays import LastResult
from mpido.assimilation.local.evidence import Blocks
from mpido.assimilation.local.nearby import PlacedReadings
from mpido.assimilation.local.neighbourhoods import ReadingPlaces, lattice, tapered_factor
from mpido.assimilation.local.observed import Seen
from mpido.assimilation.local.outliers import find_outliers
from mpido.assimilation.local.regions import FURTHER, Table
from mpido.assimilation.local.search import MOST_NEIGHBOURS, gaspari_cohn
from mpido.assimilation.local.smoother import LaggedStates
from mpido.assimilation.local.transform import local_transforms
from mpido.case.case import Case
from mpido.errors import InputError
from mpido.parallel.communicator import SOLO
from mpido.parallel.portion import Portion

ERROR, EVERY = 0.5, 0.5
scattered = given(seed=st.integers(0, 999), axes=st.integers(1, 3), period=st.sampled_from([0.0, 9.0]))


def drift(size):
    """Advection, diffusion and decay around a ring. The last entry is a constant that forces the others."""
    unit = np.eye(size)
    out = np.zeros((size + 1, size + 1))
    out[:size, :size] = np.roll(unit, 1, axis=0) + 0.3 * np.roll(unit, -1, axis=0) - 1.5 * unit
    out[:size, size] = 0.3
    return out


def ring(size, **more):
    def rate(states, parameters, time):
        return states @ matrix[:size, :size].T + 0.3 * parameters["push"]

    matrix = drift(size)
    return System(variables=["X"], initial=np.zeros(size), rate=rate, periods=[size], **more)


def readings_of(assimilator, values, x, error=ERROR, every=EVERY):
    times = np.repeat(every * np.arange(1, len(values) + 1), len(x))
    x = np.tile(np.asarray(x, float), len(values))
    return observations_of(assimilator, time=times, x=x, variable="X", value=values.ravel(), error=error)


class SmallRing:
    """Twelve entries and a parameter, all standard normal at the start, and their exact posterior."""

    size, cycles, x = 12, 4, np.arange(0, 12, 2)

    def __init__(self):
        self.paths = np.array([expm(drift(self.size) * EVERY * (k + 1)) for k in range(self.cycles)])
        seen, rng = self.paths[:, self.x].reshape(-1, self.size + 1), np.random.default_rng(0)
        covariance = seen @ seen.T + ERROR**2 * np.eye(len(seen))
        values = rng.multivariate_normal(np.zeros(len(seen)), covariance)
        self.values, gain = values.reshape(self.cycles, -1), np.linalg.solve(covariance, seen).T
        self.evidence = multivariate_normal(cov=covariance).logpdf(values)
        self.means = self.paths @ gain @ values
        self.covariances = self.paths @ (np.eye(self.size + 1) - gain @ seen) @ self.paths.mT

    def filter(self, radius, method="members"):
        options = PLAIN | {"analysis": "local", "radius": radius, "method": method, "max_components": 1}
        case = {"system": ring(self.size), "parameters": {"push": {"normal": [0, 1]}}, "filter": options}
        assimilator = assimilator_of(case | {"prior": {"kind": "kl", "spread": 1}, "max_step": 0.1})
        return assimilator, readings_of(assimilator, self.values, self.x)


@pytest.fixture(scope="module")
def small():
    return SmallRing()


@pytest.mark.parametrize("method", ["members", "do"])
def test_the_evidence_tends_to_the_kalman_filters_as_the_radius_grows(small, method):
    runs = [filter_all(*small.filter(radius, method))[1] for radius in (1, 10, 100, 1e4)]
    errors = np.abs([sum(record.log_likelihood for record in run) - small.evidence for run in runs])
    assert errors[0] > 0.05 and (np.diff(errors) < 0).all() and errors[-1] < 1e-3
    exact = small.means[-1, -1], np.sqrt(small.covariances[-1, -1, -1])
    np.testing.assert_allclose(runs[-1][-1].parameters["push"], exact, rtol=2e-3)


def test_smoothing_over_a_lag_is_exact_without_a_taper(small):
    (assimilator, observations), found = small.filter(1e4), {}
    estimate, lag = assimilator.prior(0.0), LaggedStates(0, found.__setitem__)
    for cycle in range(small.cycles):
        estimate = assimilator.cycle(estimate, observations, cycle, lag.revise)[0]
        lag.add(assimilator.analysis.to_revise(estimate))
    lag.close()
    rows = np.array([found[cycle].fields for cycle in range(small.cycles)])
    np.testing.assert_allclose(rows[:, 0], small.means[:, :-1], atol=1e-3)
    np.testing.assert_allclose(rows[:, 1:].mT @ rows[:, 1:], small.covariances[:, :-1, :-1], atol=1e-3)


def test_a_ring_that_noise_stirs_everywhere_is_followed_nearly_as_well_as_can_be():
    size, cycles, rng = 60, 30, np.random.default_rng(1)
    matrix = drift(size)[:size, :size]
    blocks = expm(EVERY * np.block([[-matrix, np.eye(size)], [0 * matrix, matrix.T]]))  # Van Loan's
    step, noise = blocks[size:, size:].T, blocks[size:, size:].T @ blocks[:size, size:]
    truth, mean, covariance, values, best = np.zeros(size), np.zeros(size), 0 * step, [], 0.0
    for _ in range(cycles):
        truth = step @ truth + np.linalg.cholesky(noise) @ rng.standard_normal(size)
        values.append(truth + ERROR * rng.standard_normal(size))
        mean, covariance = step @ mean, step @ covariance @ step.T + noise
        total = covariance + ERROR**2 * np.eye(size)
        best += multivariate_normal(mean, total).logpdf(values[-1])
        gain = np.linalg.solve(total, covariance).T
        mean, covariance = mean + gain @ (values[-1] - mean), covariance - gain @ covariance
    assimilator = assimilator_of({"system": ring(size, noise=1.0), "parameters": {"push": 0}})
    estimate, records = filter_all(assimilator, readings_of(assimilator, np.array(values), range(size)))
    assert assimilator.model.is_local and not records[-1].failed_tests
    assert 0 < best - sum(record.log_likelihood for record in records) < 0.03 * size * cycles
    assert np.std(estimate.state.fields[0] - truth) < 1.1 * np.std(mean - truth)


@scattered
def test_the_evidence_is_a_proper_density(seed, axes, period):
    """Each reading's miss depends only on earlier readings, so the map to them has a unit Jacobian."""
    rng, count = np.random.default_rng(seed), 60
    places = ReadingPlaces(rng.uniform(0, 9 / axes, (count, axes)), np.full(axes, period / axes))
    modes, errors = rng.normal(size=(count, 5)), rng.uniform(0.2, 2, count)
    jacobian = (
        Blocks(places, np.ones(count, bool), SOLO)
        .conditionals(Table.of(modes, np.eye(count), errors), errors, np.ones(1))[0]
        .misses
    )
    np.testing.assert_allclose(jacobian.diagonal(), 1)
    assert np.abs(jacobian - np.eye(count)).max() > 0.1
    assert not np.linalg.matrix_power(np.abs(jacobian - np.eye(count)) > 1e-12, count).any()


@scattered
def test_a_block_is_predicted_from_the_tapered_readings_before_it(seed, axes, period):
    rng, count, inflations = np.random.default_rng(seed), 80, np.array([1.0, 1.7])
    places = ReadingPlaces(rng.uniform(0, 9 / axes**2, (count, axes)), np.full(axes, period / axes))
    modes, misses, errors = (
        rng.normal(size=(count, 9)),
        rng.normal(size=(count, 2)),
        rng.uniform(0.2, 2, count),
    )
    blocks, earlier = Blocks(places, np.ones(count, bool), SOLO), np.zeros(count)
    found = blocks.conditionals(Table.of(modes, misses, errors), errors, inflations)
    for own in (members[members >= 0] for members in blocks.members):
        offsets = places.shortest(places.positions - places.positions[own].mean(axis=0))
        weighted = modes.T * earlier * gaspari_cohn(np.linalg.norm(offsets, axis=1)) / errors**2
        for inflation, seen in zip(inflations, found, strict=True):
            left = np.linalg.inv(np.eye(9) / inflation**2 + weighted @ modes)
            factor = np.linalg.cholesky(modes[own] @ left @ modes[own].T + np.diag(errors[own] ** 2))
            white = np.linalg.solve(factor, misses[own] - modes[own] @ left @ weighted @ misses)
            np.testing.assert_allclose(seen.variances[own], factor.diagonal() ** 2, rtol=1e-8)
            np.testing.assert_allclose(seen.white[own], white, atol=1e-8)
        earlier[own] = 1


def test_sensors_that_move_or_stay_give_what_a_new_filter_does():
    """A filter remembers who is near whom, and must notice when that changes."""
    case, rng = {"system": ring(60, noise=0.1), "parameters": {"push": 0}}, np.random.default_rng(0)
    x = np.concatenate([np.arange(shift, 60.0, 2) for shift in (0, 0, 0, 1, 1, 0, 0, 0)])
    table = {"time": np.repeat(0.05 * np.arange(1, 9), 30), "x": x, "variable": "X", "error": ERROR}
    old = assimilator_of(case)
    estimate, table["value"] = old.prior(0.0), ERROR * rng.normal(size=len(x))
    observations, radii = observations_of(old, **table), []
    for cycle in range(8):
        new = assimilator_of(case)
        expected = new.cycle(estimate, observations_of(new, **table), cycle)[1]
        estimate, record, _ = old.cycle(estimate, observations, cycle)
        assert record == expected
        radii.append(record.learned["radius"][0])
    assert radii[2] == radii[3]


@given(
    seed=st.integers(0, 999),
    axes=st.integers(1, 3),
    side=st.sampled_from([0.5, 3.0, 9.0, 1e6]),
    count=st.sampled_from([1, 60, 1500]),
)
def test_a_place_is_given_the_nearest_readings_within_reach(seed, axes, side, count):
    rng = np.random.default_rng(seed)
    periods, positions = side * rng.integers(2, size=axes), rng.uniform(-side, side, (count, axes))
    readings, places = (
        ReadingPlaces(positions, periods),
        positions[:20] + rng.normal(size=(min(count, 20), axes)),
    )
    distances = np.linalg.norm(readings.shortest(positions - places[:, None]), axis=2)
    distances[distances > np.sort(distances)[:, :MOST_NEIGHBOURS][:, -1:]] = np.inf
    tapers = np.zeros_like(distances)
    for near in readings.around(places):
        np.add.at(tapers, (np.arange(len(places))[near.places, None], near.readings), near.taper)
    np.testing.assert_allclose(tapers, gaspari_cohn(distances), atol=1e-8)
    np.testing.assert_array_equal(readings.counts(places), (distances <= 2).sum(axis=1))


@given(
    seed=st.integers(0, 999),
    size=st.sampled_from([2, 8, 23, 40]),
    count=st.sampled_from([1, 10, 100]),
    signal=st.sampled_from([0, 1e-3, 0.2, 3, 1e3]),
)
def test_a_nodes_transform_is_that_of_its_eigenvectors(seed, size, count, signal):
    rng = np.random.default_rng(seed)
    positions, modes = rng.uniform(-2, 2, (count, 1)), signal * rng.normal(size=(count, size))
    misses, taper = 3 * np.hypot(1, signal) * rng.normal(size=(count, 3)), gaspari_cohn(abs(positions))
    found = local_transforms(
        ReadingPlaces(positions, np.zeros(1)).around(np.zeros((1, 1))),
        1,
        Table.of(modes, misses, np.ones(count)),
        1.0,
        True,
    )
    variances, axes = np.linalg.eigh((taper * modes).T @ modes)
    pulls, tried = axes.T @ (taper * modes).T @ misses, FURTHER[:, None]
    fits = (
        tried * pulls[:, 0] ** 2 / (1 + tried * variances)
        - np.log1p(tried * variances)
        - np.log(tried)
        - 1 / tried
    )
    factor, close = softmax(20 * fits.sum(axis=1)) @ FURTHER, 1e-11 * (1 + 100 * signal**2)
    np.testing.assert_allclose(found.inflations**2, factor, rtol=100 * close)
    kept = 1 / (1 / found.inflations**2 + variances)
    np.testing.assert_allclose(found.shifts[0].T, axes * kept @ pulls, atol=10 * close)
    np.testing.assert_allclose(found.roots[0], axes * np.sqrt(kept) @ axes.T, atol=close)


@scattered
def test_the_nodes_weights_sum_to_one_and_lie_nearby(seed, axes, period):
    places = np.random.default_rng(seed).uniform(-4, 9, (50, axes))
    nodes, weights = lattice(places, periods := np.full(axes, period))
    np.testing.assert_allclose(weights.sum(axis=0), 1, atol=1e-8)
    node, place = weights.nonzero()
    offsets = ReadingPlaces(places, periods).shortest(nodes[node] - places[place])
    assert np.abs(offsets).max() <= 0.5
    np.testing.assert_allclose(np.bincount(place, weights[node, place] * offsets[:, 0]), 0, atol=1e-8)


@scattered
def test_the_factor_gives_the_tapered_covariance(seed, axes, period):
    rng = np.random.default_rng(seed)
    places, modes = (
        ReadingPlaces(rng.uniform(0, 9, (40, axes)), np.full(axes, period)),
        rng.normal(size=(40, 4)),
    )
    factor, rest = tapered_factor(modes, places)
    distances = np.linalg.norm(places.shortest(places.positions[:, None] - places.positions), axis=2)
    tapered = modes @ modes.T * gaspari_cohn(distances)
    np.testing.assert_allclose(factor @ factor.T + np.diag(rest), tapered, atol=2e-3 * tapered.max())


def test_the_radius_is_the_one_that_suits_the_true_correlations_along_each_axis():
    side, lengths, modes, rng = 48, np.array([4.0, 1.5]), 23, np.random.default_rng(0)
    positions = np.argwhere(np.ones((side, side)))
    offsets = (positions + side // 2) % side - side // 2
    true = np.exp(-((offsets / lengths) ** 2).sum(axis=1) / 2)
    spectrum = np.sqrt(np.abs(np.fft.fft2(true.reshape(side, side))))
    free = np.fft.ifft2(spectrum * np.fft.fft2(rng.normal(size=(modes, side, side)))).real.reshape(modes, -1)

    def error(widths):
        taper = gaspari_cohn(np.linalg.norm(offsets / widths, axis=1))
        return np.sum(taper**2 * (true**2 + (1 - true**2) ** 2 / modes) - 2 * taper * true**2)

    best = min((factor * lengths for factor in np.linspace(1, 5, 81)), key=error)
    system = System(
        initial=np.zeros(side**2), step=lambda x, p, a, b: x, positions=positions, periods=[side] * 2
    )
    radius, seen = assimilator_of({"system": system}).analysis.radius, rng.choice(side**2, 300, replace=False)
    widths = radius.first(positions[seen] * 1.0, modes)
    placed = PlacedReadings(
        radius.entries,
        positions[seen] * 1.0,
        Seen(np.zeros((300, 1)), free[:, seen].T),
        Portion(),
        LastResult(),
    )
    for _ in range(5):
        widths = radius.fitted(radius.later(widths, 0.5), free, placed, rng)
    np.testing.assert_allclose(np.exp(widths.mean), 1.25 * best, rtol=0.2)
    sharp, *nearby = radius.within_rank(widths, placed, errors := np.full(300, 0.1))
    assert (sharp.mean < widths.mean - 0.3).all() and 0.1 < radius.spent(*nearby, errors) <= 0.2


def test_a_parameters_interval_allows_for_a_covariance_that_is_from_few_members():
    """Ten readings have independent errors of the state, which 23 modes estimate."""
    assimilator = assimilator_of({"system": ring(30, noise=1.0), "parameters": {"push": {"normal": [0, 1]}}})
    analysis, first, rng = assimilator.analysis, assimilator.prior(0.0).state, np.random.default_rng(0)
    prior, blocks = (
        analysis.parameters.mixture(first),
        Blocks(ReadingPlaces(np.zeros((10, 1)), np.zeros(1)), np.ones(10, bool), SOLO),
    )
    effect, misses = np.full(10, 0.35), []
    for push in rng.standard_normal(300):
        columns = np.column_stack([push * effect + rng.standard_normal(10), -effect])
        modes, errors = rng.standard_normal((10, 23)) / np.sqrt(23), np.full(10, 0.01)
        seen = blocks.conditionals(Table.of(modes, columns, errors), errors, np.ones(1))[0]
        analysis.parameters.update(state := copy.deepcopy(first), prior, seen, 10 / 23, {}, rng)
        misses.append((state.parameters[0, 0] - push) / state.parameters[1, 0])
    assert 0.85 < np.std(misses) < 1.12


def test_a_lone_wild_reading_is_an_outlier_but_a_missed_front_is_not():
    misses = np.random.default_rng(0).normal(size=100)
    misses[10], misses[50:60] = 9, 9
    found, _ = find_outliers(
        ReadingPlaces(np.arange(100.0)[:, None], np.zeros(1)).nearest, misses, np.ones(100), 0.01
    )
    assert np.flatnonzero(found).tolist() == [10]


def test_a_member_that_blows_up_is_replaced():
    def step(states, parameters, start, end):
        states[3:4] *= np.nan if start == EVERY and len(states) > 10 else 1
        return 0.9 * states

    assimilator = assimilator_of({"system": System(variables=["X"], initial=np.ones(200), step=step)})
    estimate, records = filter_all(assimilator, readings_of(assimilator, np.zeros((3, 200)), range(200)))
    assert np.isfinite([record.log_likelihood for record in records]).all()
    assert 0 < estimate.state.fields[0].mean() < 0.9**3


@pytest.mark.parametrize(
    ("system", "more", "is_local"),
    [
        (ring(200), {}, False),
        (ring(200, noise=0.1), {}, True),
        (ring(200), {"prior": {"kind": "kl"}}, True),
        (ring(200), {"prior": {"kind": "kl"}, "filter": {"analysis": "global"}}, False),
        (ring(16), {"prior": {"kind": "kl"}}, False),
        (System(initial=np.ones(30), step=lambda x, p, a, b: x), {}, False),
        (System(initial=np.ones(300), step=lambda x, p, a, b: x), {}, True),
    ],
)
def test_it_is_chosen_where_a_few_modes_cannot_do(system, more, is_local):
    assert Case.from_tables({"system": system, "parameters": {"push": 0}} | more).truth.is_local == is_local


@pytest.mark.slow
def test_the_stated_noise_is_about_the_scatter_between_seeds():
    rng, usual = np.random.default_rng(0), large_ring.case(0)
    case = {"system": usual["system"], "prior": usual["prior"], "parameters": {"F": 8}}
    times, start = EVERY / 10 * np.arange(31) + 5, usual["system"].initial
    truth = solve_ivp(
        lambda t, x: large_ring.lorenz96(x[None], {"F": 8}, t)[0], (0, 7), start, t_eval=times[1:], rtol=1e-6
    )
    values, found = truth.y.T + rng.standard_normal(truth.y.T.shape), []
    for seed in range(8):
        assimilator = assimilator_of(case | {"seed": seed})
        records = filter_all(
            assimilator, readings_of(assimilator, values, range(len(start)), 1.0, EVERY / 10)
        )[1]
        found.append(
            np.sum([[record.log_likelihood, record.evidence_noise**2] for record in records], axis=0)
        )
    evidences, variances = np.transpose(found)
    assert 0.4 < evidences.std(ddof=1) / np.sqrt(variances.mean()) < 2.5


def test_slow_growth_is_enough_in_a_large_system():
    def rate(states, parameters, time):
        return 0.05 * states

    assert Case.from_tables({"system": System(initial=np.ones(200), rate=rate)}).truth.is_local


def test_a_twin_takes_noise_in_any_number_of_entries(tmp_path):
    system = System(variables=["X"], initial=np.zeros(20_000), step=lambda x, p, a, b: x, noise=2.0)
    sensors = [{"variables": ["X"], "x": [0, 500], "error": 1}]
    case = {"system": system, "time": {"end": 1}, "truth": {"sensors": sensors}}
    results = run(case, out=tmp_path / "run", report=False, quiet=True)
    np.testing.assert_allclose([results.X_truth.std(), results.spread[-1]], 2, rtol=0.03)
    with pytest.raises(InputError, match="noise in over 10,000 entries"):
        Case.from_tables(case | {"filter": {"analysis": "global"}})
