"""mpido report, on a real run."""

import json
import shutil
import sys
from dataclasses import replace

import pytest
from PIL import Image
from report.made_up import Candidate, made_up_run
from support import call, mpido

from mpido.cli.main import main
from mpido.report import run as report
from mpido.report.wording import estimate
from mpido.storage.folder import Folder
from mpido.storage.formats import damaged
from mpido.storage.history_writer import cut_back
from mpido.storage.manifest import Manifest

CASE = """
time = { end = 2, every = 0.25 }
parameters.rate = { uniform = [0.5, 1.5] }
equations.X = { rate = "-rate * X + 2", initial = 2, noise = 0.2 }
prior = { kind = "kl" }
do = { modes = 2, samples = 200 }
candidates."<script>" = {}
candidates."$x$".equations.X.rate = "-rate * X - 2"
truth = { parameters.rate = 1, sensors = [{ variables = ["X"], error = 0.1 }] }
"""
WITHOUT_MPI = """
import sys
from mpido.cli.main import main
assert main(sys.argv[1:]) == 0 and not {"mpi4py.MPI", "petsc4py"} & set(sys.modules)
"""


def files_of(folder):
    return {
        path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()
    }


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    (folder / "case.toml").write_text(CASE)
    mpido("run", folder / "case.toml", "-n", 1, "--out", folder / "run")
    return folder / "run"


def test_a_run_ends_with_a_page_that_agrees_with_its_summary(finished):
    summary, html = (
        json.loads((finished / "summary.json").read_text()),
        (finished / "report.html").read_text(),
    )
    rate, best = summary["parameters"]["rate"], summary["models"]["<script>"]
    assert "favour &lt;script&gt;" in html and "<script" not in html
    assert f"rate = {estimate(rate['mean'][-1], rate['std'][-1])}" in html
    assert estimate(best["log_evidence"][-1], best["log_evidence_noise"][-1]) in html
    assert f"an error of {summary['twin']['rmse'][-1]:.2g}" in html and "Evolving the candidates" in html


def test_a_killed_run_is_reported_without_mpi_and_left_as_it_was(finished, tmp_path):
    folder = shutil.copytree(
        finished, tmp_path / "run", ignore=shutil.ignore_patterns("res*", "rep*", "summ*")
    )
    ahead, behind = sorted((folder / "pieces").glob("model-*"))
    replace(Manifest.read(Folder(folder)), finished=False).write(Folder(folder))
    for directory, cycles in ((ahead, 7), (behind, 5)):
        shutil.rmtree(directory / "checkpoints")
        cut_back(directory, cycles)
    (behind / ".000005-000006.draft.h5").write_bytes(b"half a segment")
    before = files_of(folder)
    said = call(sys.executable, "-c", WITHOUT_MPI, "report", folder).stdout
    assert "5 of 8 cycles" in said and "up to t = 1.25" in said
    twin = json.loads((finished / "summary.json").read_text())["twin"]
    assert f"an error of {twin['rmse'][4]:.2g} and a spread of {twin['spread'][4]:.2g}" in said
    after = files_of(folder)
    assert b"5 of 8 cycles" in after.pop(folder / "report.html")[1] and after == before


@pytest.mark.parametrize("is_torn", [False, True])
def test_a_run_that_changes_while_it_is_read_is_read_again(tmp_path, monkeypatch, capsys, is_torn):
    folder = made_up_run(tmp_path, {"a": Candidate(-1), "b": Candidate(-3)}, sensors=[], twin=False)
    changes, build = [replace(Manifest.read(folder), weights={"a": 1e-9, "b": 1.0})], report.build_page

    def while_it_is_reweighed(run, depths):
        if changes:
            with folder.locked():
                changes.pop().write(folder)
            if is_torn:
                raise damaged(folder.results)
        return build(run, depths)

    monkeypatch.setattr(report, "build_page", while_it_is_reweighed)
    assert main(["report", str(tmp_path)]) == 0
    assert (
        "b is the likeliest" in capsys.readouterr().out and "b is the likeliest" in folder.report.read_text()
    )


@pytest.mark.parametrize("kind", ["png", "pdf"])
def test_figures_are_saved_for_a_paper(tmp_path, kind):
    folder = made_up_run(tmp_path / "run", {r"$\frac{$": Candidate(0, noise=0)}, sensors=[], twin=False).path
    words = ["report", folder, "--figures", tmp_path / "paper", "--format", kind, "--time", 2]
    assert main([*map(str, words), "--out", str(tmp_path / "page.html")]) == 0
    assert (tmp_path / "page.html").exists() and not (folder / "report.html").exists()
    paths = sorted((tmp_path / "paper").iterdir())
    assert [path.name for path in paths] == [f"{name}.{kind}" for name in ("components", "map-u", "modes")]
    if kind == "pdf":
        assert all(path.read_bytes().startswith(b"%PDF") for path in paths)
    else:
        assert all(round(Image.open(path).info["dpi"][0]) == 300 for path in paths)


@pytest.mark.parametrize(
    ("words", "damage", "cause"),
    [
        ("nowhere", None, "nowhere holds no run of mpido"),
        ("run --format pdf", None, "add --figures DIR"),
        ("run --figures paper --format svg", None, "invalid choice"),
        ("run --figures paper --time nan", None, "the maps go from t = 1 to t = 3"),
        ("run --figures run/pieces/run.json", None, "this is a file"),
        ("run --out run/pieces/run.json", None, "must end in .html"),
        ("run --out absent/page.html", None, "there is no folder absent"),
        ("run", "model-*/*.h5", "cycle 1 of 1 is missing"),
        ("run", "readings-*", ".parquet"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(tmp_path, monkeypatch, capsys, words, damage, cause):
    folder = made_up_run(tmp_path / "run", {"a": Candidate()}, twin=False)
    folder.checkpoints("a").mkdir()
    (folder.checkpoints("a") / "000001-000000.h5").touch()
    for path in folder.pieces.glob(damage) if damage else []:
        path.write_bytes(path.read_bytes()[:70])
    before = files_of(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert main(["report", *words.split()]) == 2
    message = capsys.readouterr().err
    assert cause in message and message.count("\n") == 1 and files_of(tmp_path) == before
