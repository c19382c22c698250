"""What is drawn and tabled, against values known beforehand."""

import base64
import io
import math

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageColor
from report.made_up import SPREAD, Candidate, made_up_run, true_field
from scipy.special import ndtri

from mpido.report import fields as limits
from mpido.report.fields import Fields, twin_accuracy
from mpido.report.film import LAND, ColourScale
from mpido.report.findings import Findings
from mpido.report.page import PageTable
from mpido.report.parameters import density, parameters_section, read_posteriors
from mpido.report.predictions import predictions_section, recent_rows, scored
from mpido.report.scales import scales_of
from mpido.storage.holdings import read_posterior


def findings(path, candidates, **options):
    folder = made_up_run(path, candidates, **options)
    return Findings(folder, read_posterior(folder))


def test_maps_average_over_candidates_on_different_grids(tmp_path):
    candidates = {"a": Candidate(offset=0.4), "b": Candidate(-1 - math.log(3), offset=-0.4, cells=(8, 4))}
    run = findings(tmp_path, candidates, cycles=2)
    maps = Fields(run).over([0, 1])["u"]
    inside = (slice(None), slice(1, 5), slice(5, 15))
    for cycle, share in enumerate([3 / 4, 9 / 10]):
        spread = math.sqrt(SPREAD**2 + 0.8**2 * share * (1 - share))
        np.testing.assert_allclose(maps["error"][inside][cycle], 0.4 * (2 * share - 1), atol=1e-4)
        np.testing.assert_allclose(maps["spread"][inside][cycle], spread, atol=1e-4)
    assert np.isnan(maps["mean"][:, 6:, :4]).all() and np.isnan(maps["mean"]).sum() == 2 * 8


def test_a_large_grid_is_thinned_and_its_cells_keep_their_places(tmp_path):
    run = findings(tmp_path, {"a": Candidate(offset=0.25)}, cycles=1, cells=(2002, 1001))
    fields = Fields(run)
    maps = fields.over(cycles := fields.cycles())
    mean = maps["u"]["mean"][0]
    assert limits.MOST_CELLS / 2 < mean.size <= limits.MOST_CELLS
    expected = true_field(fields.axes.x, fields.axes.y[:, None], 1.25)
    np.testing.assert_allclose(mean[np.isfinite(mean)], expected[np.isfinite(mean)], rtol=1e-6)
    assert np.isnan(mean).mean() == pytest.approx(1 / 16, rel=0.03)
    np.testing.assert_allclose(twin_accuracy(run, cycles, maps), [[1], [0.25], [SPREAD]], rtol=1e-5)


def test_a_picture_has_north_up_and_the_colours_of_its_scale():
    url = ColourScale("viridis", 0, 2).picture(np.array([[-5, 1.0], [np.nan, np.inf]]))
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB"))
    low, middle, high = matplotlib.colormaps["viridis"]([0, 0.5, 1.0], bytes=True)[:, :3]
    np.testing.assert_array_equal(pixels, [[ImageColor.getrgb(LAND), high], [low, middle]])


@given(arrays("f4", (2, 3, 3), elements=st.floats(-(2.0**60), 2.0**60, width=32) | st.just(np.nan)))
def test_any_field_gets_a_scale_that_holds_its_middle(values):
    scales = scales_of({"mean": values, "spread": np.abs(values)})
    assert all(scale.low < scale.high for each in scales.values() for scale in each)
    if np.isfinite(values).any():
        assert scales["mean"][0].low <= np.nanmedian(values) <= scales["mean"][0].high
        scales["mean"][0].picture(values[0])


def test_a_density_is_flat_up_to_its_bounds_and_finds_a_normal_peak():
    points, values = density(np.linspace(2, 6, 12_001))
    assert (points[0], points[-1]) == (2, 6)
    np.testing.assert_allclose(values, 0.25, rtol=0.01)
    points, values = density(80 + 0.01 * ndtri((np.arange(10_000) + 0.5) / 10_000))
    exact = np.exp(-0.5 * ((points - 80) / 0.01) ** 2) / (0.01 * math.sqrt(2 * math.pi))
    assert np.abs(values - exact).max() < 0.015 * exact.max()  # the kernel's bias is 1 %
    assert np.trapezoid(values, points) == pytest.approx(1)


def test_intervals_weigh_the_candidates(tmp_path):
    candidates = {
        "a": Candidate(parameters={"k": (0, 1)}, weight=3),
        "b": Candidate(parameters={"k": (2, 3)}),
    }
    (found,) = read_posteriors(findings(tmp_path, candidates, cycles=1))
    np.testing.assert_allclose(found.quantiles([0.05, 0.95]), [0.05 / 0.75, 2.8], atol=2e-3)


def test_the_table_says_when_only_an_unlikely_candidate_has_a_parameter(tmp_path):
    candidates = {
        "a": Candidate(parameters={"k": (0, 1)}, weight=9),
        "b": Candidate(parameters={"k": (0, 1), "r": (2, 3)}),
    }
    run = findings(tmp_path, candidates, cycles=1)
    rows = parameters_section(run, read_posteriors(run)).blocks[0].rows
    assert [row[2:] for row in rows] == [("0.05 to 0.95", "always"), ("2.05 to 2.95", "0.100")]


def test_all_candidates_are_scored_without_the_leaders_outliers(tmp_path):
    run = findings(tmp_path, {"a": Candidate(offset=0.05, outliers=[3]), "b": Candidate(-2, offset=0.3)})
    section = predictions_section(run, run.readings(recent_rows(run)))
    (table,) = (block for block in section.blocks if isinstance(block, PageTable))
    assert table.rows == [
        ["u", "a", "5", "0.05", "0.1", "100 %", "0.05"],
        ["u", "b", "5", "0.3", "0.1", "0 %", "0.3"],
    ]


def test_log_normal_readings_are_set_against_forecasts_of_their_logarithm(tmp_path):
    run = findings(tmp_path, {"a": Candidate(offset=0.5)}, variables=["NA"], columns={"lognormal": True})
    table = scored(run, "a", run.readings(recent_rows(run)))
    assert set(table["variable"]) == {"log NA"}
    np.testing.assert_allclose(table["forecast"], np.log(true_field(6, table["y"], table["time"])) + 0.5)


def test_readings_are_found_by_place_and_only_recent_ones_are_scored(tmp_path, monkeypatch):
    monkeypatch.setattr("mpido.report.findings.RECENT_READINGS", 5)
    run = findings(tmp_path, {"a": Candidate()}, cycles=5, twin=False)
    assert run.recent == range(3, 5)
    table = run.readings(np.array([9, 0, 4]))
    assert table[["time", "y"]].to_numpy().tolist() == [[1, 1], [3, 1], [5, 3]]
