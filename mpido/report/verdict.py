"""The answer in words, for the terminal and the page alike. Nothing here draws."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mpido.arrays import Array
from mpido.report.findings import Findings
from mpido.report.limits import WORTH_NAMING, certainty
from mpido.report.wording import chance, counted, estimate, faults, listed, with_error
from mpido.selection.blend_weights import BlendWeights

SURE = 0.95  # the probability from which a question counts as settled
NOISY = 1.0  # the numerical noise of a log evidence, from which members' weights are largely chance
FamilyPosterior = Mapping[str, Any]  # as in summary.json


def in_words(run: Findings) -> list[str]:
    """Say which model the readings support, in sentences of which the first can stand alone.

    The terminal prints the first sentence, and the page opens with them all.
    """
    if run.learned and all(map(run.posterior.has_lost_track, run.standing)):
        return [f"The filter is too small to follow the {_data(run)}, so they do not test the physics."]
    sentences = (_free_run if not run.learned else _contest if len(run.final) > 1 else _alone)(run)
    return [*_left_open(run), *(_family_headline(run) or sentences), *certainty(run)]


def _left_open(run: Findings) -> Iterator[str]:
    if run.learned and (kept := sum(run.kept.values())) > run.final[run.leader]:
        failed = listed(list(run.kept))
        yield f"The question is open: {failed} failed, with probability {chance(kept)} untested."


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
        yield f"No candidate is adequate: none of these explains the {data}."
        yield f"The nearest is {leader} (probability {share}), but {faults(failed)}."
    elif failed:
        yield f"{leader} is the likeliest (probability {share}), but does not explain the {data}."
        yield f"{faults(failed).capitalize()}. The tests of adequacy are passed by {listed(adequate)}."
    elif run.final[leader] >= SURE:
        if np.nanargmax(run.log_evidence[:, -1]) == run.rows[leader]:
            yield f"The {data} favour {leader}, with probability {share}."
        else:  # it owes its lead to its prior
            yield f"After the {data}, {leader} is the likeliest, with probability {share}."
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
        f"{rivals[0]}, give or take {noise_of_lead(run, rivals[0]):.2f} of numerical noise."
    )


def noise_of_lead(run: Findings, rival: str) -> float:
    return math.hypot(*(run.noise[run.rows[name], -1] for name in (run.leader, rival)))


def _family_headline(run: Findings) -> list[str]:
    """Return the answer if an adequate member of a family leads. Its own probability would say little."""
    for name, family in run.posterior.families().items() if run.learned else ():
        if run.leader in family["members"] and not run.latest(run.leader).failed_tests:
            alone = len(family["members"]) == len(run.names)
            return [
                f"In the family {name}, the readings favour {_values(family)}.",
                *([] if alone else [f"That family has probability {chance(family['probability'])}."]),
                f"Its likeliest member, {run.leader}, passes every test of adequacy.",
            ]
    return []


def _values(family: FamilyPosterior) -> str:
    values = [
        f"{p} = {estimate(own['mean'], own['std'])} (95 %: {span(own)})"
        if family["resolved"]
        else f"{p} near {own['mean']:.4g}"
        for p, own in family["parameters"].items()
    ]
    return listed(values, most=6)


def blend_weights(run: Findings, cycles: Array) -> BlendWeights:
    mixes = BlendWeights(run.posterior, run.manifest.blends)
    for cycle in cycles:
        alive = [name for name in run.manifest.blends if cycle < len(run.posterior.records[name])]
        mixes.add(cycle, {name: run.histories[name].samples(range(cycle, cycle + 1))[0] for name in alive})
    return mixes


def blend_in_words(run: Findings) -> Iterator[str]:
    if run.learned and run.manifest.blends.keys() & run.standing.keys():
        mixes = blend_weights(run, np.array([run.cycles - 1]))
        parts: dict[str, list[str]] = {name: [] for name, _ in mixes.choices}
        for (name, choice), (mean, low, high) in zip(mixes.choices, mixes.figures[:, -1].T, strict=True):
            if mean >= 0.005:
                parts[name].append(f"{mean:.2f} of {choice} ({low:.2f} to {high:.2f})")
        for name in filter(parts.get, parts):
            yield f"The blend of {name}, with 95 % intervals, is {listed(parts[name], most=20)}."


def families_in_words(run: Findings) -> Iterator[str]:
    for name, family in run.posterior.families().items():
        values = f", with {_values(family)}" if family["parameters"] else ""
        yield (
            f"The family {name} has probability {chance(family['probability'])}{values}. "
            f"Its {len(family['members'])} members count as {effective(family)}."
        )


def family_cautions(run: Findings) -> Iterator[str]:
    for name, family in run.posterior.families().items() if run.learned else ():
        noise = np.nan_to_num(run.noise[[run.rows[member] for member in family["members"]], -1])
        if family["parameters"] and not family["resolved"]:
            yield (
                f"The members of {name} count as only {effective(family)} draws from its "
                "posterior. That gives no spread, and leaves the family's probability rough and the averages "
                f"too sure. Run mpido propose with --rounds {family['rounds'] + 2}."
            )
        elif (usual := noise @ [member["share"] for member in family["members"].values()]) > NOISY:
            yield (
                f"The log evidences of the members of {name} have a numerical noise of {usual:.1f}, which "
                "roughens its posterior. More samples (do.samples) lower that noise."
            )


def effective(family: FamilyPosterior) -> str:
    """Return its effective members, rounded down so that too few never read as enough."""
    return f"{int(10 * family['effective_members']) / 10:.1f}"


def span(figures: Mapping[str, Any]) -> str:
    """Return a parameter's interval, to the digits that its spread allows."""
    return " to ".join(with_error(figures[end], figures["std"]).partition(" ")[0] for end in ("low", "high"))


def contest_in_words(summary: dict[str, Any]) -> list[str]:
    """Say whether the physics beats a data-driven rival, if there was one."""
    if not (found := summary.get("data_driven")):
        return []
    if found["failed"]:
        return [f"The data-driven rival could not be scored: {found['failed']}."]
    lead, theirs = found["physics_log_evidence"][-1] - found["log_evidence"][-1], found["probability"][-1]
    verdict = "beats" if theirs <= 1 - SURE else "loses to" if theirs >= SURE else "cannot be told from"
    return [
        f"The physics {verdict} having none: on the last {found['readings']:,} readings, its log evidence is "
        f"{abs(lead):.1f} {'above' if lead >= 0 else 'below'} that of a linear model mixed with persistence."
    ]


def truth_in_words(run: Findings) -> Iterator[str]:
    if run.truth:
        model = run.truth["model"]
        altered = "a variant of " if run.truth.get("changed") else ""
        values = listed([f"{name} = {value:.6g}" for name, value in run.truth["parameters"].items()], most=5)
        absent = "" if model in run.rows else ", which was not among the candidates run"
        yield f"In this twin experiment the truth was {altered}{model}{values and ' with '}{values}{absent}."
