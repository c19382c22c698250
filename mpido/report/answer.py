"""The opening of the page: the verdict with what follows from it, and the reasons to doubt it."""

from collections.abc import Iterator, Sequence

import numpy as np

from mpido.report import limits, verdict
from mpido.report.fields import Accuracy
from mpido.report.findings import Findings
from mpido.report.parameters import ParameterPosterior
from mpido.report.skill import skill_in_words
from mpido.report.wording import chance, counted, estimate, listed, spoken

NOISE_MARGIN = 2  # standard errors within which a lead means nothing
OVERCONFIDENT = 3  # error over spread


def answer(run: Findings, posteriors: Sequence[ParameterPosterior], accuracy: Accuracy | None) -> list[str]:
    """Return sentences, of which the first can stand alone."""
    if not run.standing:
        return [f"Every candidate failed{' or was retired' * bool(run.retired)}, so this run has no answer."]
    if not run.cycles:
        return ["There is no answer yet: the first cycle is not finished."]
    skill = [*skill_in_words(run), *limits.forecasts(run), *verdict.contest_in_words(run.summary)]
    opening = [*verdict.in_words(run), *verdict.blend_in_words(run)]
    return [*opening, *_parameters(run, posteriors), *skill, *_twin(run, accuracy)]


def _parameters(run: Findings, posteriors: Sequence[ParameterPosterior]) -> Iterator[str]:
    likely = [p for p in posteriors if p.probability(run) >= limits.WORTH_NAMING]
    if likely and run.learned:
        values = listed([f"{p.name} = {estimate(*p.moments)}" for p in likely], most=5)
        yield f"Averaged over the candidates, {values}." if len(run.final) > 1 else f"It gives {values}."


def _twin(run: Findings, accuracy: Accuracy | None) -> Iterator[str]:
    yield from verdict.truth_in_words(run)
    if run.truth and (model := run.truth["model"]) in run.final and model != run.leader and run.learned:
        yield f"The probability of {model} is {chance(run.final[model])}."
    if accuracy:
        error, spread = accuracy.error, accuracy.spread
        yield f"The observed fields end with an error of {error[-1]:.2g} and a spread of {spread[-1]:.2g}."
        if not run.manifest.gridded and len(error) > 1:  # the error of a few numbers jumps about
            yield f"Over {len(error):,} cycles they average {error.mean():.2g} and {spread.mean():.2g}."


def cautions(run: Findings, accuracy: Accuracy | None) -> list[str]:
    doubts = [*_unfinished(run), *limits.failures(run), *limits.breaches(run), *_retirements(run)]
    if run.cycles and run.standing:
        doubts += [
            *limits.filters(run),
            *limits.bounds(run),
            *_overconfident(accuracy),
            *_too_close(run),
            *verdict.family_cautions(run),
            *_outliers(run),
        ]
    return [*doubts, *_left_out(run)]


def _unfinished(run: Findings) -> Iterator[str]:
    if run.standing and run.cycles < (total := len(run.manifest.times)):
        yield (
            f"The run is not finished: {run.cycles:,} of {counted(total, 'cycle')} were done when this page "
            "was written. It was still going, or had been stopped."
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
    kin = run.posterior.kin(leader)
    leads = {name: run.standing[leader] - run.standing[name] for name in rivals if name not in kin}
    if tied := [name for name in leads if leads[name] < NOISE_MARGIN * verdict.noise_of_lead(run, name)]:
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
