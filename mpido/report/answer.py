"""The answer in words, and the reasons to doubt it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mpido.cli.conclusion import SURE, contest_in_words
from mpido.report.between import blend_in_words, family_cautions, family_headline
from mpido.report.fields import Accuracy
from mpido.report.findings import Findings
from mpido.report.parameters import Posterior
from mpido.report.skill import skill_in_words
from mpido.report.wording import chance, counted, estimate, faults, listed, spoken

NOISE_MARGIN = 2  # standard errors within which a lead means nothing
OVERCONFIDENT = 3  # error over spread
WORTH_NAMING = 0.05  # the probability that earns a rival, or its parameter, a mention


def answer(run: Findings, posteriors: Sequence[Posterior], accuracy: Accuracy | None) -> list[str]:
    """Return sentences, of which the first can stand alone."""
    if not run.standing:
        return [f"Every candidate failed{' or was retired' * bool(run.retired)}, so this run has no answer."]
    if not run.cycles:
        return ["There is no answer yet: the first cycle is not finished."]
    sentences = (_free_run if not run.learned else _contest if len(run.final) > 1 else _alone)(run)
    skill = [*skill_in_words(run), *contest_in_words(run.summary)]
    opening = [*(family_headline(run) or sentences), *blend_in_words(run)]
    return [*opening, *_parameters(run, posteriors), *skill, *_twin(run, accuracy)]


def _free_run(run: Findings) -> Iterator[str]:
    yield f"This is a free run to {run.when(run.times[-1])}: no reading was assimilated."
    yield "Probabilities and parameters are those of the prior, and adequacy is not tested."


def _data(run: Findings) -> str:
    counts, cycles = run.manifest.observations, min(run.cycles, run.informed)
    count = counts["used"] if cycles == run.informed else run.starts[cycles]
    unknown = cycles < run.informed and "withheld" in counts["rejected"]
    return f"{'readings' if unknown else counted(count, 'reading')} up to {run.when(run.times[cycles - 1])}"


def _alone(run: Findings) -> Iterator[str]:
    if failed := run.latest(run.leader).failed_tests:
        yield f"No candidate is adequate: {run.leader} does not explain the {_data(run)}."
        yield f"{faults(failed).capitalize()}."
    else:
        yield f"{run.leader} is consistent with the {_data(run)}."
        yield "It passes every test of adequacy."
    yield f"It is the only candidate{' left' * (len(run.names) > 1)}."


def _contest(run: Findings) -> Iterator[str]:
    leader, *rivals = run.final
    failed, share, data = run.latest(leader).failed_tests, chance(run.final[leader]), _data(run)
    if not (adequate := [name for name in run.final if not run.latest(name).failed_tests]):
        yield f"No candidate is adequate: none explains the {data}, so the probabilities only rank misfits."
        yield f"The least bad is {leader} (probability {share}), but {faults(failed)}."
    elif failed:
        yield f"{leader} is the likeliest (probability {share}), but does not explain the {data}."
        yield f"{faults(failed).capitalize()}. The tests of adequacy are passed by {listed(adequate)}."
    elif run.final[leader] >= SURE and np.nanargmax(run.log_evidence[:, -1]) != run.rows[leader]:
        yield f"After the {data}, {leader} is the likeliest, with probability {share}."
        yield "It passes every test of adequacy."
    elif run.final[leader] >= SURE:
        yield f"The {data} favour {leader}, with probability {share}."
        yield "It passes every test of adequacy."
    else:
        close = [name for name in rivals if run.final[name] >= WORTH_NAMING] or rivals[:1]
        others = listed([f"{name} ({chance(run.final[name])})" for name in close])
        yield f"The {data} do not settle the question."
        yield f"The likeliest candidate is {leader} (probability {share}), followed by {others}."
        yield f"{leader} passes every test of adequacy."
    first, second = (run.log_evidence[run.rows[name], -1] for name in (leader, rivals[0]))
    yield (
        f"Its log evidence is {abs(first - second):.2f} {'above' if first >= second else 'below'} that of "
        f"{rivals[0]}, give or take {_noise(run, rivals[0]):.2f} of numerical noise."
    )


def _noise(run: Findings, rival: str) -> float:
    return math.hypot(*(run.noise[run.rows[name], -1] for name in (run.leader, rival)))


def _parameters(run: Findings, posteriors: Sequence[Posterior]) -> Iterator[str]:
    likely = [p for p in posteriors if p.probability(run) >= WORTH_NAMING]
    if likely and run.learned:
        values = listed([f"{p.name} = {estimate(*p.moments)}" for p in likely], most=5)
        yield f"Averaged over the candidates, {values}." if len(run.final) > 1 else f"It gives {values}."


def _twin(run: Findings, accuracy: Accuracy | None) -> Iterator[str]:
    if run.truth:
        model = run.truth["model"]
        altered = "a variant of " if run.truth.get("changed") else ""
        values = listed([f"{name} = {value:.6g}" for name, value in run.truth["parameters"].items()], most=5)
        absent = "" if model in run.rows else ", which was not among the candidates run"
        yield f"In this twin experiment the truth was {altered}{model}{values and ' with '}{values}{absent}."
        if model in run.final and model != run.leader and run.learned:
            yield f"The probability of {model} is {chance(run.final[model])}."
    if accuracy:
        error, spread = accuracy.error, accuracy.spread
        yield f"The observed fields end with an error of {error[-1]:.2g} and a spread of {spread[-1]:.2g}."
        if not run.manifest.gridded and len(error) > 1:  # the error of a few numbers jumps about
            yield f"Over {len(error):,} cycles they average {error.mean():.2g} and {spread.mean():.2g}."


def cautions(run: Findings, accuracy: Accuracy | None) -> list[str]:
    doubts = [*_unfinished(run), *_failures(run), *_retirements(run)]
    if run.cycles and run.standing:
        doubts += [
            *_overconfident(accuracy),
            *_too_close(run),
            *family_cautions(run),
            *_outliers(run),
        ]
    return [*doubts, *_left_out(run)]


def _unfinished(run: Findings) -> Iterator[str]:
    if run.standing and run.cycles < (total := len(run.manifest.times)):
        yield (
            f"The run is not finished: {run.cycles:,} of {counted(total, 'cycle')} were done when this page "
            "was written. It was still going, or had been stopped."
        )


def _failures(run: Findings) -> Iterator[str]:
    if failures := run.ledger.failures:
        each = [f"{name} by {run.when(f.time)} ({f.reason})" for name, f in failures.items()]
        yield (
            f"{counted(len(each), 'candidate')} failed: {listed(each)}. A failed candidate is left out of "
            "the probabilities, but its failure is no evidence against it."
        )


def _retirements(run: Findings) -> Iterator[str]:
    if each := [f"{name} at {run.when(time)}" for name, time in run.retired.items()]:
        yield (
            f"The run retired {counted(len(each), 'candidate')} that had fallen far behind: {listed(each)}. "
            "A retired candidate is not scored on later readings, and is left out of the probabilities."
        )


def _overconfident(accuracy: Accuracy | None) -> Iterator[str]:
    if accuracy:
        error, spread = (np.linalg.norm(values[len(values) // 2 :]) for values in accuracy[1:])
        if error > OVERCONFIDENT * spread > 0:
            yield (
                f"The estimate is overconfident: over the second half of the run, its error is "
                f"{error / spread:.1f} times its spread."
            )


def _too_close(run: Findings) -> Iterator[str]:
    leader, *rivals = run.standing
    kin = next((f.members for f in run.manifest.families.values() if leader in f.members), ())
    lead, rivals = run.standing[leader], [name for name in rivals if name not in kin]
    if tied := [name for name in rivals if lead - run.standing[name] < NOISE_MARGIN * _noise(run, name)]:
        yield (
            f"The lead of {leader} over {listed(tied)} is within the numerical noise of the evidence, so "
            "another seed could reverse it. More samples (do.samples) lower that noise."
        )


def _outliers(run: Findings) -> Iterator[str]:
    if count := len(run.outliers(run.leader)):
        yield (
            f"Under {run.leader}, {counted(count, 'outlier')} lay too far from the forecast to be used. "
            "See the list under Diagnostics."
        )


def _left_out(run: Findings) -> Iterator[str]:
    counts = run.manifest.observations
    if rejected := {reason: count for reason, count in counts["rejected"].items() if reason != "withheld"}:
        reasons = ", ".join(f"{spoken(reason)}: {count:,}" for reason, count in rejected.items())
        yield f"Of {counts['read']:,} readings, the run left out {sum(rejected.values()):,} ({reasons})."
