"""A sea's figures for a paper."""

import numpy as np
import pytest
from ocean.test_learning import run

from mpido.report.findings import Findings
from mpido.report.sea_maps import SeaMaps, ellipses
from mpido.storage.folder import Folder
from mpido.storage.holdings import read_posterior


def test_an_ellipse_is_found_beside_another_and_a_drift():
    times = 3600.0 * np.arange(60)
    angles = 2 * np.pi * times / 44714 + 1
    current = (0.5 * np.cos(angles) - 0.2j * np.sin(angles)) * np.exp(0.6j)
    current += 0.3 * np.cos(2 * np.pi * times / 86164) + 0.1j + 1e-6 * times
    major, minor, angle = ellipses(times, current[:, None], [44714, 86164])
    np.testing.assert_allclose(
        [major[:, 0], minor[:, 0], angle[:, 0]], [[0.5, 0.3], [-0.2, 0], [0.6, 0]], atol=1e-9
    )


@pytest.mark.slow
def test_a_run_gives_its_currents_tides_and_misfits_on_a_finer_coast(tmp_path):
    changes = [
        "grid.spacing=15000",
        "time.end=20 h",
        "prior.spin_up=6 h",
        "do.samples=100",
        "filter.noise_shapes=5",
    ]
    run(tmp_path, "salish", "--only", "linear", *(f"--set={change}" for change in changes))
    findings = Findings(folder := Folder(tmp_path / "out"), read_posterior(folder))
    maps = SeaMaps(findings, findings.cycles - 1)
    plots = {plot.name: plot for plot in maps.plots()}
    assert plots.keys() == {"currents", "tide-M2", "misfit-eta", "misfit-u", "misfit-v"}
    assert maps.bed.spacing == 3750 and maps.bed.projection == findings.frame.map_projection.projection
    for name, plot in plots.items():
        plot.save(tmp_path / f"{name}.png", "png", dpi=70)
