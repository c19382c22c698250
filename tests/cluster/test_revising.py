"""Adding, reweighing and retiring candidates."""

import shutil

import numpy as np
import pytest
import xarray as xr
from cluster.cases import SHAPES, as_words, evidences, in_pieces, results_of, summary_of
from support import mpido

from mpido.cli.main import main
from mpido.parallel.stopping import StopSignal
from mpido.storage.folder import Folder


@pytest.fixture(autouse=True)
def keep_our_signals(monkeypatch):
    monkeypatch.setattr(StopSignal, "listen", lambda self: None)


def add(*words):
    return main(["add", *map(str, words), "-n", "1", "--no-report"])


def stored(folder):
    files = [folder / "summary.json", folder / "results.nc", Folder(folder).manifest]
    return [path.read_bytes() for path in files]


def test_adding_the_fifth_shape_gives_the_run_of_all_five(run_here, shapes, tmp_path, capsys, cycles_run):
    out = run_here("obstacle", SHAPES, tmp_path, ["circle", "square", "triangle_up", "triangle_down"])
    before = stored(out)
    cycles_run.clear()
    words = [out, "obstacle", *as_words(SHAPES)]
    for more, status, message in [
        (["--set=seed=3"], 2, "seed: added candidates take this from"),
        (["--set=candidates.diamond.obstacle.centre=[8, 3]"], 2, "(2 on_land)"),
        (["--only=circle"], 2, "nothing to add"),
        (["--stop-after=0", "--set=do.samples=300"], 75, "give the same command again"),
    ]:
        assert add(*words, *more) == status and message in capsys.readouterr().err
        assert stored(out) == before
    assert add(*words) == 0
    assert results_of(out) == results_of(shapes) and cycles_run == [("diamond", 0)]
    with xr.open_dataset(out / "results.nc") as merged, xr.open_dataset(shapes / "results.nc") as whole:
        xr.testing.assert_equal(merged, whole)


def test_reweighing_equals_a_run_with_those_weights(run_here, decay, twin, tmp_path):
    out = shutil.copytree(twin, tmp_path / "out")
    for wrong in ("other=0", "other=nan", "othre=2", "other"):
        assert main(["reweigh", str(out), wrong]) == 2 and stored(out) == stored(twin)
    assert main(["reweigh", str(out), "other=7", "--no-report"]) == 0
    direct = run_here(decay, {"candidates.other.weight": 7}, tmp_path / "direct")
    assert results_of(out) == results_of(direct) != results_of(twin)
    with xr.open_dataset(out / "results.nc") as changed, xr.open_dataset(direct / "results.nc") as whole:
        xr.testing.assert_equal(changed, whole)


# Without process noise to excuse it, a wrong push falls behind within a cycle or two.
RIVALS = {"candidates.other.definitions.push": "2", "filter.process_noise": False, "time.end": 5}


def test_a_retired_candidate_shows_no_evidence_and_can_be_caught_up(run_here, decay, tmp_path):
    whole, changes = run_here(decay, RIVALS, tmp_path / "whole"), RIVALS | {"retire": 10}
    done = mpido("run", decay, *as_words(changes), "-n", 2, "--no-report", "--out", out := tmp_path / "out")
    plain, other = summary_of(out)["models"].values()
    assert "retired" in done.stdout and (cycles := int(other["retired"]["time"])) < 4
    assert other["log_evidence"][cycles:] == other["probability"][cycles:] == [None] * (5 - cycles)
    np.testing.assert_allclose(plain["log_evidence"], evidences(whole)[0], atol=1e-4)  # on both ranks by then
    before = stored(out)
    assert main(["reweigh", str(out), "other=1e100"]) == 2 and stored(out) == before  # it would have led
    run_here(decay, RIVALS, out, resume=True)
    np.testing.assert_allclose(evidences(out), evidences(whole), atol=1e-4)


def test_the_retired_come_back_when_the_truth_switches_to_them(run_here, decay, tmp_path):
    changes = RIVALS | {"retire": 6, "time.end": 8, "truth.changes.definitions.push": "2 * (t > 3)"}
    early = run_here(decay, changes | {"time.end": 3}, tmp_path / "early")
    assert summary_of(early)["models"]["other"]["retired"]
    whole = run_here(decay, changes, tmp_path / "whole")
    np.testing.assert_allclose(
        evidences(whole), evidences(run_here(decay, changes | {"retire": 0}, tmp_path / "all"))
    )
    assert np.isfinite(evidences(whole)).all()
    assert summary_of(whole)["models"]["other"]["nominal_probability"][-1] > 0.9
    assert in_pieces(run_here, 25, decay, changes, tmp_path / "cut") > 2
    assert results_of(tmp_path / "cut") == results_of(whole)
