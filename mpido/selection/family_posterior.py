"""The posterior over a family's parameters, from its members' weights and evidences."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from mpido.arrays import Array
from mpido.selection.family import Family
from mpido.selection.posterior import ModelPosterior

ENOUGH = 5.0  # effective members, below which their spread says little


def family_posteriors(families: Mapping[str, Family], posterior: ModelPosterior) -> dict[str, dict[str, Any]]:
    """Return each family's entry in summary.json, after the last cycle so far."""
    if not (families and posterior.cycles):
        return {}
    latest = np.c_[posterior.gap_errors().log_evidence[:, -1], posterior.probabilities()[:, -1]]
    rows = dict(zip(posterior.records, latest, strict=True))
    return {
        name: family_posterior(family, *np.transpose([rows[member] for member in family.members]))
        for name, family in families.items()
    }


def family_posterior(family: Family, log_evidence: Array, probabilities: Array) -> dict[str, Any]:
    """Return a family's entry in summary.json. The arrays are by member, with NaN for any not alive."""
    logs = np.nan_to_num(log_evidence, nan=-np.inf) + family.log_shares()
    weights = softmax(logs) if (alive := np.isfinite(logs).any()) else np.zeros(len(logs))
    effective = float(1 / (weights @ weights)) if alive else 0.0
    values = {name: np.array(own) for name, own in family.values(family.scores).items()}
    return {
        "probability": float(np.nansum(probabilities)),
        "rounds": len(family.rounds) - 1,
        "effective_members": effective,
        "resolved": effective >= ENOUGH,
        "parameters": {name: _figures(own, weights, effective) for name, own in values.items() if alive},
        "members": {
            name: {"share": float(weights[k]), "parameters": {p: float(own[k]) for p, own in values.items()}}
            for k, name in enumerate(family.members)
        },
    }


def _figures(values: Array, weights: Array, effective: float) -> dict[str, float | None]:
    """Too few members would give a spread that is far too small, so then none is stated."""
    mean, order = float(weights @ values), np.argsort(values)
    if effective < ENOUGH:
        return {"mean": mean, "std": None, "low": None, "high": None}
    below = weights[order].cumsum() - weights[order] / 2
    low, high = np.interp([0.025, 0.975], below, values[order]).tolist()
    return {"mean": mean, "std": float(np.sqrt(weights @ (values - mean) ** 2)), "low": low, "high": high}
