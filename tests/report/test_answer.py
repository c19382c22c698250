"""The words at the top of the page say what the records say."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report.made_up import Candidate, made_up_run

from mpido.do.parameters import Distribution
from mpido.report.answer import answer, cautions
from mpido.report.fields import Fields, twin_accuracy
from mpido.report.findings import Findings, evenly
from mpido.report.parameters import read_posteriors
from mpido.report.run import build_page
from mpido.report.wording import chance
from mpido.selection.family import Family
from mpido.storage.holdings import read_posterior
from mpido.storage.manifest import Manifest


@pytest.fixture
def words(tmp_path):
    def of(manifest=(), **candidates):
        folder = made_up_run(tmp_path, candidates, cycles=4, twin=False, manifest=dict(manifest))
        run = Findings(folder, read_posterior(folder))
        sentences = answer(run, read_posteriors(run) if run.cycles else [], None)
        return [
            " ".join(part).replace("\N{NO-BREAK SPACE}", " ") for part in (sentences, cautions(run, None))
        ]

    return of


def test_a_clear_winner_is_named_with_its_lead_and_the_noise(words):
    said, doubts = words(b=Candidate(-2, noise=0.04), a=Candidate(-1, noise=0.03))
    odds = math.exp(4 / math.sqrt(1 + math.pi / 8 * 0.1**2))
    assert said.startswith(f"The 8 readings up to t = 4 favour a, with probability {odds / (1 + odds):.3f}.")
    assert "limited by the readings" in said
    assert "4.00 above that of b, give or take 0.10 of numerical noise" in said
    assert not doubts


def test_a_lead_within_the_noise_is_doubted(words):
    said, doubts = words(a=Candidate(-1, noise=0.1), b=Candidate(-1.1, noise=0.1))
    assert "do not settle the question" in said and "b (0.403)" in said
    assert "The lead of a over b is within the numerical noise" in doubts


@pytest.mark.parametrize(
    ("rivals", "limit"),
    [
        ({}, "The family's certainty is limited by numerical noise. More"),
        ({"c": Candidate(-9)}, "The family's lead is beyond what misfit or noise could undo"),
        ({"c": Candidate(-2)}, "The family's certainty is limited by the readings."),
    ],
)
def test_a_family_is_limited_by_its_rivals_and_without_any_by_its_members(words, rivals, limit):
    family = Family("f", 1.0, {"k": Distribution("normal", 0.0, 1.0)}, members={"a": [0.0], "b": [1.0]})
    families = {"f": replace(family, rounds=[family.prior(2)])}
    said, _ = words({"families": families}, a=Candidate(-1), b=Candidate(-1.1, noise=2), **rivals)
    assert said.startswith("In the family f") and limit in said


def test_a_winner_by_its_prior_is_not_credited_with_the_evidence(words):
    said, _ = words(a=Candidate(-1), b=Candidate(-1.25, weight=1000))
    assert "favour b" not in said and "b is the likeliest" in said and "1.00 below that of a" in said


@pytest.mark.parametrize("rivals", [{}, {"b": Candidate(-9, failed_tests=["scatter"])}])
def test_inadequacy_comes_first(words, rivals):
    said, _ = words(a=Candidate(failed_tests=["bias"]), **rivals)
    assert said.startswith("No candidate is adequate") and "sensors stay on one side" in said


def test_an_inadequate_winner_is_not_called_favoured(words):
    said, _ = words(a=Candidate(failed_tests=["scatter"]), b=Candidate(-9))
    assert said.startswith("a is the likeliest (probability > 0.999), but does not explain")
    assert "passed by b." in said


def test_a_candidate_that_failed_ahead_of_the_others_does_not_win(words):
    said, doubts = words(a=Candidate(0.5, done=3, failure="it blew up"), b=Candidate(done=2))
    assert said.startswith("The question is open: a failed, with probability 0.953 untested. b is consistent")
    assert "1 candidate failed: a by t = 4 (it blew up)" in doubts and "2 of 4 cycles" in doubts


def test_a_retired_candidate_shows_no_evidence_as_current(tmp_path):
    folder = made_up_run(tmp_path, {"b": Candidate(-30, done=1), "a": Candidate()}, twin=False)
    replace(Manifest.read(folder), retired={"b": 1}).write(folder)
    page = build_page(Findings(folder, read_posterior(folder)))
    assert page.headline == "a is consistent with the 6 readings up to t = 3."
    assert page.sections[0].blocks[0].rows[1] == ["b", "retired at t = 1", None, None, "0.5"]
    assert len(page.cautions) == 1 and "far behind: b at t = 1." in page.cautions[0]


def test_no_answer_is_made_up(words):
    said, doubts = words(a=Candidate(done=2, failure="it blew up"), b=Candidate(done=0, failure="no prior"))
    assert said == "Every candidate failed, so this run has no answer."
    assert "2 candidates failed" in doubts and "not finished" not in doubts


def test_a_free_run_claims_nothing(words):
    said, doubts = words(a=Candidate(0, noise=0), b=Candidate(0, noise=0))
    assert "free run" in said and "adequacy is not tested" in said and not doubts


def test_outliers_are_counted(words):
    assert "Under a, 2 outliers" in words(a=Candidate(outliers=[1, 6]), b=Candidate(-5, outliers=[0]))[1]


def test_parameters_are_averaged_over_the_candidates_that_have_them(words):
    said, _ = words(
        a=Candidate(parameters={"k": (0, 1)}),
        b=Candidate(parameters={"k": (1, 2)}),
        c=Candidate(-500, parameters={"unlikely": (0, 1)}),
    )
    assert "k = 1.00 ± 0.58." in said and "unlikely" not in said  # uniform from 0 to 2


def test_phases_are_averaged_round_the_circle(words):
    said, _ = words(
        a=Candidate(parameters={"phase": (340, 360)}, circular=["phase"]),
        b=Candidate(parameters={"phase": (0, 20)}, circular=["phase"]),
    )
    assert "phase = 360 ± 12." in said


@pytest.mark.parametrize(("offset", "doubted"), [(0.25, False), (0.5, True)])
def test_a_twin_whose_error_is_far_above_its_spread_is_doubted(tmp_path, offset, doubted):
    folder = made_up_run(tmp_path, {"a": Candidate(offset=offset)})
    run = Findings(folder, read_posterior(folder))
    accuracy = twin_accuracy(run, np.arange(3), Fields(run).over(range(3)))
    assert ["5.0 times its spread" in doubt for doubt in cautions(run, accuracy)] == [True] * doubted


@given(st.floats(0, 1))
def test_no_probability_reads_as_certain(probability):
    assert chance(probability) not in ("0.000", "1.000")


@given(st.integers(1, 10**6), st.integers(2, 500))
def test_thinning_keeps_both_ends_and_repeats_nothing(count, most):
    picks = evenly(count, most).tolist()
    assert picks == sorted(set(picks)) and len(picks) == min(count, most)
    assert (picks[0], picks[-1]) == (0, count - 1)
