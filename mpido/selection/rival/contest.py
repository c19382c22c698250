"""The contest between the candidates and a rival with no physics, on the readings after its training."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from mpido.arrays import Array
from mpido.selection.certainty import Misfit, block_ends, gap_errors
from mpido.selection.posterior import ModelPosterior, plain


class RivalScores(NamedTuple):
    """How the data-driven rival did. It does not depend on the candidates' results or weights."""

    first: int  # the first cycle after its training
    states: int = 0
    readings: int = 0
    log_likelihoods: Sequence[float] = ()  # of the cycles from the first on
    persistence: float = 0.0  # its weight in the rival at the end, against the linear model
    failed: str | None = None


def contest(scored: RivalScores | None, posterior: ModelPosterior, times: list[float]) -> dict[str, Any]:
    """Return the entry of summary.json, which is empty unless there are both a rival and living candidates.

    The physics is the living candidates, with the probabilities that the training readings gave them. A
    candidate that retired or failed later is compared for as long as it ran.
    """
    if not (scored and posterior.alive):
        return {}
    if scored.failed:
        return {"failed": scored.failed}
    whole, own = posterior.log_evidence(), np.cumsum(scored.log_likelihoods)
    before, later, models = whole[:, scored.first - 1], whole[:, scored.first :], {}
    for name, evidence in zip(posterior.records, later - before[:, None], strict=True):
        last = np.flatnonzero(np.isfinite(evidence))[-1:]
        models[name] = {
            "log_evidence": plain(evidence),
            "lead": float((evidence - own)[last[0]]) if len(last) else None,
            "until": times[scored.first + last[0]] if len(last) else None,
        }
    alive = np.isin(list(posterior.records), posterior.alive)
    prior = np.log(list(posterior.weights.values()))[alive]
    physics = logsumexp(later[alive] + prior[:, None], axis=0) - logsumexp(before[alive] + prior)
    doubted = _doubted_lead(physics, own, posterior, scored.first)
    return {
        "failed": None,
        "states": scored.states,
        "persistence": scored.persistence,
        "trained_until": times[scored.first - 1],
        "readings": scored.readings,
        "times": times[scored.first :],
        "log_evidence": plain(own),
        "physics_log_evidence": plain(physics),
        "probability": plain(expit(-doubted)),
        "nominal_probability": plain(expit(own - physics)),
        "models": models,
    }


def _doubted_lead(physics: Array, rival: Array, posterior: ModelPosterior, first: int) -> Array:
    """Return the physics' lead, shortened for numerical noise and misfit as a gap between candidates is.

    The rival is never the truth, so a lead of its own counts only as far as it has grown steadily. The grid
    gets no allowance: the contest is of the candidates as they were run.
    """
    cycles, records = np.arange(first, posterior.cycles), list(posterior.records.values())
    best = np.nan_to_num(posterior.log_evidence(), nan=-np.inf).argmax(axis=0)[cycles]
    variances = posterior.evidence_noise() ** 2
    noise = np.sqrt([variances[best, cycles] - variances[best, first - 1], np.zeros(len(cycles))])
    leaders = (rival > physics).astype(int)
    misfit = Misfit.of([records[k][cycle] for k, cycle in zip(best, cycles, strict=True)])
    misfit = misfit._replace(proven=np.where(leaders, np.inf, misfit.proven))
    totals = np.pad([physics, rival], ((0, 0), (1, 0)))
    ends = block_ends(np.minimum(cycles + 1, posterior.informed) - first)
    evidence = [totals[:, end] for end in ends]
    errors = gap_errors(evidence, ends, noise, np.full_like(noise, np.inf), leaders, misfit)
    return errors.log_evidence[0] - errors.log_evidence[1]
