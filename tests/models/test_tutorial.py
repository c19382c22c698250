"""The manual's commands and examples, run as they are printed."""

import json
import re
import shlex
import shutil
import tomllib
from functools import reduce

import pytest
from support import ROOT, mpido

from mpido import Case
from mpido.case.checker import merged
from mpido.case.reference import reference


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    folder = shutil.copytree(ROOT / "examples" / "tutorial", tmp_path / "tutorial")
    (folder / "pier.toml").write_text(*blocks("tutorial.md", "toml"))
    commands = [shlex.split(line) for block in blocks("tutorial.md", "sh") for line in block.splitlines()]
    assert {words[0] for words in commands} == {"mpido"}
    printed = {words[1]: mpido(*words[1:], cwd=folder).stdout for words in commands}

    assert "Every twin found its truth" in printed["rehearse"]
    summary = json.loads((folder / "river" / "summary.json").read_text())
    drawn, speed = summary["models"]["as_drawn"], summary["parameters"]["U"]
    assert drawn["probability"][-1] > 0.99
    assert drawn["adequate"] and drawn["spacing"] < 0.1 and not (folder / "river" / "earlier-1").exists()
    assert speed["mean"][-1] == pytest.approx(1.1, abs=0.01)
    assert "as_drawn" in (folder / "river" / "report.html").read_text("utf-8")
    assert any((folder / "figures").glob("*.pdf"))


def test_the_examples_of_cases_add_up_to_a_valid_one():
    dye, *parts, gridless = map(tomllib.loads, blocks("cases.md", "toml"))
    assert list(Case.from_tables(dye).candidates) == ["first_order", "second_order"]
    assert len(Case.from_tables(reduce(merged, parts)).candidates) == 8
    assert Case.from_tables(gridless).truth.variables == ("prey", "predator")


def test_the_settings_reference_is_current():
    page = (ROOT / "docs" / "settings.md").read_text("utf-8")
    assert page == reference(), "run: python -m mpido.case.reference > docs/settings.md"
    assert not re.search(r"\|  \|$", page, re.MULTILINE), "a setting lacks its help"
