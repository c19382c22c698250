"""Priors from NetCDF."""

import numpy as np
import pytest
import xarray as xr

import mpido

AMPLITUDES = xr.DataArray(np.random.default_rng(0).normal(1, 0.3, 40), dims="member")
QUIET_TRUTH = {"truth.changes.prior": {"spin_up": 0, "window": 0, "spread": 1e-9}}


@pytest.fixture
def members():
    """Still water, and a tracer of uncertain slope, on a grid that is not the model's."""
    x, y = (xr.DataArray(np.linspace(0, 1, n), dims=name) for name, n in (("x", 11), ("y", 7)))
    tracer = AMPLITUDES * (x + 2 * y)
    return xr.Dataset({"u": 0 * tracer, "v": 0 * tracer, "c": tracer}, coords={"x": x, "y": y})


@pytest.fixture
def case(pond, tmp_path):
    prior = {"kind": "file", "file": str(tmp_path / "members.nc")}
    still = {"flow": {"viscosity": 0.01, "speed": 1e-9}, "time": {"end": 0.01, "every": 0.01}}
    return pond | still | {"boundaries": {}, "tracers": {"c": {}}, "prior": prior}


FORMS = {
    "plain": lambda d: d,
    "transposed and upside down": lambda d: d.transpose("y", "member", "x").isel(y=slice(None, None, -1)),
    "upper case": lambda d: d.rename(c="C", x="X", y="Y"),
    "staggered": lambda d: d.assign(u=d.u.isel(x=slice(None, None, 2)).rename(x="x_face")),
    "land": lambda d: d.where((d.x > 0) | (d.y > 0.1)),
    "a depth of one level": lambda d: d.expand_dims("depth"),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_prior_has_the_members_mean_and_spread(run, case, members, form):
    FORMS[form](members).to_netcdf(case["prior"]["file"], engine="scipy" if form == "plain" else "h5netcdf")
    prior = run(case).isel(time=0)
    shape = 2 * prior.y + prior.x
    np.testing.assert_allclose(prior.c_mean, shape * AMPLITUDES.mean(), rtol=0.03)
    np.testing.assert_allclose(prior.c_std, shape * AMPLITUDES.std(), rtol=0.08)


def test_a_parameter_in_the_file_is_tied_to_the_state(run, case, members):
    members.assign(slope=AMPLITUDES).to_netcdf(case["prior"]["file"])
    sensor = {"variables": ["c"], "x": [0.5], "y": [0.5], "error": 1e-3}
    changes = {
        "parameters.slope.normal": [1, 0.3],
        "observations.assimilate": True,
        "truth.sensors": [sensor],
    }
    results = run(case, changes | {"truth.changes.tracers.c.initial": "1.2 * (x + 2 * y)"} | QUIET_TRUTH)
    assert results.parameter_mean.item() == pytest.approx(1.2, abs=0.02)


def test_the_results_of_a_run_serve_as_snapshots(run, wake, tmp_path):
    first = run(wake)
    second = run(wake, {"prior.kind": "file", "prior.file": first.encoding["source"], "seed": 1})
    assert second.rmse[-1] < 0.02
    assert second.adequate.all()


def test_members_of_a_model_without_a_grid(run, decay, tmp_path):
    xr.Dataset({"X": AMPLITUDES}).to_netcdf(tmp_path / "members.nc")
    prior = {"prior.kind": "file", "prior.file": tmp_path / "members.nc", "equations.X.rate": "-X"}
    results = run(decay, prior | {"observations.assimilate": False, "time.end": 1})
    exact = np.array([AMPLITUDES.mean(), AMPLITUDES.std()]) / np.e
    np.testing.assert_allclose([results.X_mean[0], results.X_std[0]], exact, rtol=0.08)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d.rename(c="dye"), "it has no variable c, only u, v, dye"),
        (lambda d: d.isel(member=0), "2 to 2,000 members or snapshots, and it has 1"),
        (lambda d: d.isel(member=[0] * 2001), "it has 2,001"),
        (lambda d: d.assign(u=d.u.isel(member=0)), "u and v have different members"),
        (lambda d: d.rename(x="east"), "needs one dimension whose name starts with x"),
        (lambda d: d.assign_coords(x=d.x / 2), "x runs from 0 to 0.5, and the domain from 0 to 1"),
        (lambda d: d.assign_coords(y=0 * d.y), "y needs two or more positions, all different"),
        (lambda d: d.assign(k=d.x), "the parameter k needs one finite value for each member"),
        (lambda d: d.where(d.member != 3), "u lacks values at member 4"),
    ],
)
def test_a_file_that_cannot_serve(run, case, members, spoil, message):
    spoil(members).to_netcdf(case["prior"]["file"])
    with pytest.raises(mpido.InputError, match=f"members.nc: .*{message}"):
        run(case, {"parameters.k.normal": [0, 1]})


def test_a_file_that_is_absent_or_not_netcdf(case, members, tmp_path):
    with pytest.raises(mpido.InputError, match=r"prior\.file: .* there is no such file"):
        mpido.Case.from_tables(case)
    members.to_netcdf(path := tmp_path / "members.nc")
    for content in (path.read_bytes()[:3000], b"x,y\n", b""):
        path.write_bytes(content)
        with pytest.raises(mpido.InputError, match="not a whole NetCDF file"):
            mpido.Case.from_tables(case)
