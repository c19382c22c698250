"""The contest between the candidates and a rival with no physics, on the readings after its training."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from mpido.storage.folder import Folder, read_json, write_json
from mpido.storage.ledger import Ledger, plain
from mpido.storage.shared import FORMAT


class Scored(NamedTuple):
    """What is stored of the rival. It does not depend on the candidates' results or weights."""

    first: int  # the first cycle after its training
    states: int = 0
    readings: int = 0
    log_likelihoods: Sequence[float] = ()  # of the cycles from the first on
    persistence: float = 0.0  # its weight in the rival at the end, against the linear model
    failed: str | None = None


def _path(folder: Folder) -> Path:
    return folder.pieces / "data_driven.json"


def store_scores(folder: Folder, scored: Scored | None) -> None:
    if scored:
        write_json(_path(folder), {"format": FORMAT, **scored._asdict()})
    else:
        _path(folder).unlink(missing_ok=True)


def add_contest(folder: Folder, ledger: Ledger) -> None:
    """Put the contest in a finished run's summary, if a rival has been scored."""
    if ledger.alive and (stored := read_json(_path(folder))) and (summary := read_json(folder.summary)):
        scored = Scored(*(stored[name] for name in Scored._fields))
        write_json(folder.summary, summary | {"data_driven": contest(scored, ledger)})


def contest(scored: Scored, ledger: Ledger) -> dict[str, Any]:
    """Return the entry of summary.json.

    The physics is the living candidates, with the probabilities that the training readings gave them. A
    candidate that retired or failed later is compared for as long as it ran.
    """
    if scored.failed:
        return {"failed": scored.failed}
    times, whole, own = ledger.manifest.times, ledger.log_evidence(), np.cumsum(scored.log_likelihoods)
    before, later, models = whole[:, scored.first - 1], whole[:, scored.first :], {}
    for name, evidence in zip(ledger.records, later - before[:, None], strict=True):
        last = np.flatnonzero(np.isfinite(evidence))[-1:]
        models[name] = {
            "log_evidence": plain(evidence),
            "lead": float((evidence - own)[last[0]]) if len(last) else None,
            "until": times[scored.first + last[0]] if len(last) else None,
        }
    alive = np.isin(list(ledger.records), ledger.alive)
    prior = np.log(list(ledger.manifest.weights.values()))[alive]
    physics = logsumexp(later[alive] + prior[:, None], axis=0) - logsumexp(before[alive] + prior)
    return {
        "failed": None,
        "states": scored.states,
        "persistence": scored.persistence,
        "trained_until": times[scored.first - 1],
        "readings": scored.readings,
        "times": times[scored.first :],
        "log_evidence": plain(own),
        "physics_log_evidence": plain(physics),
        "probability": plain(expit(own - physics)),
        "models": models,
    }
