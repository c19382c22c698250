"""Runs that a release stored open whole, and go on. make.py made them; their projects have since moved."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from stored.projects import contents, evidences, summary

from mpido import open_results
from mpido.storage import schemas
from mpido.storage.formats import FORMAT
from mpido.workflows.scale.page import write_study

HERE = Path(__file__).parent
ARCHIVES = sorted(HERE.glob("format-*.tar.xz"))
# For each project: the options of its run, how it goes on, and whom to weigh.
PROJECTS = {
    "finished": ("--only wedge,round", "--set time.end=1", "round"),
    "ocean": ("--only rotating,still", "--observations monday.csv tuesday.csv", "still"),
    "blend": ("--set blend=true", "--set time.end=5", "blend"),
    "family": ("--only pushed", "--set time.end=5", "pushed"),
    "smoothed": ("--only plain,other", "--set time.end=5", "other"),
    "losers": ("--only plain,far,wild", "--set time.end=5", "plain"),
    "rival": ("--only plain,other", "--set time.end=17", "other"),
}


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.split(".")[0])
def enter(request, command, tmp_path, monkeypatch):
    def unpack(name):
        with tarfile.open(request.param) as archive:
            own = [member for member in archive if member.name.split("/")[0] == name]
            archive.extractall(tmp_path, own, filter="data")
        monkeypatch.chdir(tmp_path / name)

    return unpack


def assert_as_stored(stored, cycles=None):
    """A run that another method made has been recomputed, and then its old results are kept."""
    found = evidences(kept if (kept := Path("run/earlier-1")).exists() else "run")
    assert {name: found[name][: cycles or len(own)] for name, own in stored.items()} == {
        name: own[:cycles] for name, own in stored.items()
    }


@pytest.mark.parametrize("name", PROJECTS)
def test_it_opens_unchanged(command, enter, name):
    enter(name)
    before, stored, results = contents("run"), summary("run"), open_results("run").load()
    np.testing.assert_array_equal(results.log_evidence, np.array(list(evidences("run").values()), float))
    assert ": finished" in command("status run")
    assert "The report is" in command("report run --out page.html") and contents("run") == before
    assert "/srv" not in Path("page.html").read_text()

    command(f"reweigh run {PROJECTS[name][2]}=1")
    now = open_results("run").load()
    np.testing.assert_allclose(now.nominal_probability, results.probability, rtol=1e-9)
    own = [key for key in results if "model" in results[key].dims and "parameter" not in results[key].dims]
    xr.testing.assert_allclose(*(each[own].drop_vars("probability") for each in (now, results)), rtol=1e-12)
    np.testing.assert_allclose(now.probability.sum("model"), 1)
    assert summary("run").keys() >= stored.keys() and now.keys() > results.keys()
    command(f"reweigh run {PROJECTS[name][2]}=2")
    assert evidences("run") == {name: model["log_evidence"] for name, model in stored["models"].items()}


@pytest.mark.parametrize("name", PROJECTS)
def test_it_is_smoothed_and_added_to(command, enter, name):
    enter(name)
    stored = evidences("run")
    command("smooth run")
    with xr.open_dataset("run/smoothed.nc") as past:
        assert np.isfinite(past.parameter_mean).all()
    command("add run case.toml --only spare")
    assert_as_stored(stored)
    assert np.isfinite(evidences("run")["spare"]).all()


@pytest.mark.parametrize("name", PROJECTS)
def test_it_goes_on_as_a_new_run_would(command, enter, name):
    enter(name)
    (own, later, _), stored = PROJECTS[name], evidences("run")
    command(f"run case.toml --out run --resume {own} {later}")
    assert_as_stored(stored, cycles=3)
    # A twin keeps its readings, which the release's own time steps made.
    readings = "--observations run/observations.csv" * (name == "finished")
    command(f"run case.toml --out new {own} {later} {readings}")
    for candidate, expected in evidences("new").items():
        np.testing.assert_allclose(
            np.array(evidences("run")[candidate], float), np.array(expected, float), atol=1e-6
        )
    assert len(summary("run")["times"]) > len(next(iter(stored.values())))


def test_a_stopped_run_is_shown_and_finished(command, enter):
    enter("stopped")
    stored = evidences("run")
    assert "stopped on cue" in command("status run") and "2 of 4 cycles" in command("report run")
    assert "has not finished" in command("reweigh run other=2", status=2)
    command("run case.toml --out run --resume --only plain,other")
    for line in ("smooth run", "add run case.toml", "reweigh run other=2"):
        command(line)
    assert_as_stored(stored)
    assert open_results("run").log_evidence.shape == (3, 4)


def test_a_linear_model_opens_and_is_replaced_only_by_another(command, enter):
    enter("identify")
    assert "by mpido identify" in command("status run")
    with xr.open_datatree("run/posterior.nc") as posterior:
        assert posterior["posterior"].sizes["draw"] == 20
    before = contents("run")
    assert (
        "summary.json" in command("run lorenz63 --out run --overwrite", status=2)
        and contents("run") == before
    )
    command("identify series.csv --states 1 --sampler none --out run --overwrite")


def test_means_without_their_rows_need_all_the_files_once(command, enter):
    """A file that starts within the last bin could only replace its mean by a part."""
    enter("ocean")
    before, resume = contents("run"), "run case.toml --out run --resume --only rotating,still --observations"
    header, *rows = Path("monday.csv").read_text().splitlines()
    Path("part.csv").write_text("\n".join([header, *rows[-4:]]))
    assert "Give all the files so far" in command(f"{resume} part.csv tuesday.csv", status=2)
    assert contents("run") == before
    command(f"{resume} tuesday.csv")
    assert summary("run")["observations"] == {"read": 52, "used": 28, "rejected": {"merged_in_time": 24}}


def test_a_run_that_did_not_record_its_changes_refuses_a_case_without_them(command, enter):
    enter("smoothed")
    Path("case.toml").write_text(Path("case.toml").read_text().replace("samples = 60", "samples = 80"))
    assert "do.samples was 60" in command("add run case.toml --only spare", status=2)
    command("add run case.toml --only spare --set do.samples=60")


def test_a_lost_piece_is_named_and_made_again(command, enter):
    enter("smoothed")
    stored = evidences("run")
    next(Path("run/pieces").glob("model-other-*/000002.h5")).unlink()
    assert "cycle 3 of 4 is missing" in command("reweigh run other=2", status=2)
    assert "is recomputed" in command("run case.toml --out run --resume --only plain,other")
    np.testing.assert_allclose(
        evidences("run")["other"], stored["other"], atol=0.3
    )  # its prior has 60 samples


def test_the_schemas_change_only_with_the_format():
    """After a release, a change needs a new format, a migration, and a list of its own."""
    kinds = [
        kind
        for kind in vars(schemas).values()
        if isinstance(kind, type) and kind.__module__ == schemas.__name__
    ]
    keys = sorted(" ".join(getattr(kind, "_fields", None) or kind.model_fields) for kind in kinds)
    assert list(filter(None, keys)) == (HERE / f"format-{FORMAT}.txt").read_text().splitlines()


def test_a_later_format_is_refused(command, enter):
    enter("blend")
    shutil.copy(path := Path("run/pieces/run.json"), "old.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": FORMAT + 1}))
    for line in ("status run", "run case.toml --out run --resume --set blend=true"):
        assert "upgrade mpido" in command(line, status=2)


def test_a_scaling_study_is_shown_again(tmp_path):
    """Its points have no maps and no counts of the analysis, so only their measurements are shown."""
    seconds = {"prior": 1.0, "evolve": 2.0, "filter": 0.5, "write": 0.1}
    counts = ("messages", "bytes", "reductions", "exchanges", "fields", "solves", "iterations")
    for ranks in (1, 2):
        point = {"ranks": ranks, "cells": 4800, "rows": 10, "steps": 5, "seconds": seconds}
        point |= {"peak_bytes": 3 * 10**8, "extra_bytes": 10**7, "traffic": dict.fromkeys(counts, 8.0)}
        (tmp_path / f"ranks-{ranks}.json").write_text(json.dumps({"format": 1, "point": point}))
    assert [row[:4] for row in write_study(tmp_path).rows] == [[1, 4800, 1.0, 0.4], [2, 4800, 1.0, 0.4]]
    assert "steps are 50% efficient" in (tmp_path / "scaling.html").read_text("utf-8")
