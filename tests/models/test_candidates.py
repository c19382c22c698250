"""Candidates that differ in anything, and the average over them."""

import numpy as np

import mpido
from mpido.case.case import read_tables


def test_plankton_is_the_product_of_the_papers_laws():
    case = mpido.Case.load("plankton")
    assert list(case.candidates) == [f"g{g}d{d}" for g in "+0-" for d in "+0-"]
    assert case.truth.grid.cells == (240, 120)
    rho, x, y, t = np.random.default_rng(0).uniform([0, 2, 2, 0], [1, 4, 4, 80], (20, 4)).T
    signs = {"+": 1, "0": 0, "-": -1}
    models = [(model, signs[name[1]], signs[name[3]]) for name, model in case.candidates.items()]
    for model, g, d in [*models, (case.truth, 0, 0), (mpido.Case.load("plankton-between").truth, 0.5, -0.5)]:
        growth = 0.8 * (1 + g * 0.5 * np.sin(t / 0.7))
        decay = 0.1 * (1 + d * 1.8 * np.exp(-((x - 3) ** 2) - (y - 3) ** 2))
        found = model.tracers["rho"].reaction.evaluate({"rho": rho, "x": x, "y": y, "t": t})
        np.testing.assert_allclose(found, growth * rho * (1 - rho) / (2 - rho) - decay * rho)


def test_plankton_between_differs_only_in_its_truth():
    first, second = (read_tables(name)[0] for name in ("plankton", "plankton-between"))
    del second["truth"]["changes"]
    assert first == second | {"title": first["title"]}


def test_the_average_over_different_grids_masks_starts_ranks_and_weights(run, pond):
    pond["boundaries"], pond["flow"]["speed"] = {}, 1e-9
    pond["grid"] = {"size": [4, 2], "spacing": 0.25}
    block = {"outline": "square", "centre": [1, 1]}
    pond["candidates"] = {
        "coarse": {"weight": 3, "tracers": {"c": {"initial": "x"}}, "obstacle": block},
        "fine": {
            "grid": {"spacing": 0.125},
            "do": {"modes": 2, "max_modes": 2},
            "tracers": {"c": {"initial": "x + 4"}, "extra": {"initial": 7}},
            "obstacle": block | {"centre": [3, 1]},
        },
    }
    results = run(pond).isel(time=-1)
    np.testing.assert_allclose(results.probability, [0.75, 0.25])
    assert results.sizes["x"] == 32
    assert results.modes[1] <= 2
    shared, likely_land, likely_water = (results.sel(x=x, y=1, method="nearest") for x in (2, 1, 3))
    np.testing.assert_allclose([shared.c_mean - shared.x, shared.c_std], [1, np.sqrt(3)], rtol=1e-5)
    np.testing.assert_allclose(likely_water.c_mean, likely_water.x, rtol=1e-5)
    assert np.isnan(likely_land.c_mean)
    np.testing.assert_allclose(shared.model_extra_mean, [np.nan, 7], rtol=1e-5)
