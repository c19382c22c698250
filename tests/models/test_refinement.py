"""`grid.spacing = "auto"`."""

import json

import pytest

import mpido
from mpido.case.case import Case
from mpido.errors import InputError
from mpido.workflows.refine import with_refinements


def spacings(case):
    return {name: model.domain.width for name, model in case.candidates.items()}


def test_the_first_grid_follows_the_bodies_and_the_truth_has_a_finer_one():
    case = Case.load("obstacle", {"grid.spacing": "auto"})
    assert set(spacings(case).values()) == {0.1} and case.truth.domain.width < 0.04
    assert set(spacings(Case.load("obstacle", {"grid.spacing": "auto", "obstacle.size": 0.5})).values()) == {
        0.05
    }
    finer = with_refinements(case, dict.fromkeys(case.chosen, 0) | {"square": 2})
    assert spacings(finer) == spacings(Case.from_tables(finer.tables)) == spacings(case) | {"square": 0.05}


def test_an_ocean_is_told_to_give_a_number():
    with pytest.raises(InputError, match=r'grid\.spacing: only a \[flow\] can take "auto"'):
        Case.from_tables(
            {"grid": {"size": [1e4, 1e4], "spacing": "auto"}, "ocean": {"depth": 10, "coriolis": 0}}
        )


@pytest.mark.slow
def test_only_the_contenders_are_refined_and_the_run_goes_on_from_there(tmp_path, capsys):
    def found(**options):
        mpido.run(case, out=tmp_path, report=False, **options)
        models = json.loads((tmp_path / "summary.json").read_text())["models"]
        return {name: (model["spacing"], model["log_evidence"]) for name, model in models.items()}

    case = {
        "time": {"end": 1, "every": 0.5},
        "grid": {"size": [3, 2], "spacing": "auto"},
        "flow": {"viscosity": 0.02},
        "boundaries": {"west": {"kind": "inflow", "u": 1}, "east": "outflow"},
        "obstacle": {"outline": "circle", "centre": [1, 1]},
        "prior": {"kind": "kl", "spread": 0.01},
        "do": {"modes": 2, "max_modes": 2, "samples": 50},
        "filter": {"process_noise": False},
        "refinement": {"budget": 1},
        "candidates": {"right": {}, "alike": {}, "slow": {"boundaries": {"west": {"u": 0.7}}}},
        "truth": {"sensors": [{"variables": ["u"], "x": [0.2, 2.5], "y": [0.3, 1.7], "error": 0.05}]},
    }
    first = found()
    assert first["right"][0] == 0.1
    assert "--set refinement.budget=3" in capsys.readouterr().err
    case["refinement"]["budget"] = 3
    second = found(resume=True)
    assert second["slow"] == first["slow"] and second["right"][0] == pytest.approx(2 / 28)
    case["time"]["end"] = 1.5
    third = found(resume=True)
    assert third["right"][0] == second["right"][0] and third["right"][1][:2] == second["right"][1]
    assert "u_mean" in mpido.smooth(tmp_path)
