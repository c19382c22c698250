"""What the candidates expect of the readings on offer, and which of those would tell most."""

from collections.abc import Sequence

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.analysis import FilterState
from mpido.assimilation.filter import Assimilator
from mpido.assimilation.mixture_analysis import MixtureAnalysis
from mpido.mixture.information import Rival, SensorChoice, choose
from mpido.mixture.update import Observed
from mpido.randomness import generator
from mpido.workflows.suggest.question import Question, SensorOffer

REGION_PATTERNS = 8
SHARPNESS = 1e-3  # of a target's spread: how finely its value counts as known


def forecast_to(
    assimilator: Assimilator, estimate: FilterState, offer: SensorOffer, time: float
) -> FilterState:
    """Return a filter state carried on to a time, with its process noise and no readings."""
    nothing = offer.at(time, assimilator.model).only(np.zeros(0, int)).scored_from(estimate.time)
    return assimilator.cycle(estimate, assimilator.observation_model(nothing), 0)[0]


def expectation(
    assimilator: Assimilator, estimate: FilterState, offer: SensorOffer, parameters: Sequence[str]
) -> Rival:
    """Return the distribution of the offer's readings now, followed by exact ones of some parameters.

    It is readings = centres + loadings @ z + errors * e, where the white coefficients z follow the Gaussian
    mixture fitted to the forecast, and e is standard normal.
    """
    observations = assimilator.observation_model(offer.at(estimate.time, assimilator.model))
    readings = observations.against(estimate.state, 0)
    values, analysis, state = readings.values, assimilator.analysis, estimate.state
    numbers = [assimilator.dynamics.parameters.index(name) for name in parameters]
    if rival := analysis.expect(estimate, readings, numbers):
        return rival
    if not isinstance(analysis, MixtureAnalysis):
        analysis = MixtureAnalysis(assimilator.model, assimilator.dynamics, assimilator.seed)
    linear, _, fit, _ = analysis.fit_forecast(estimate, analysis.inflation(estimate, 0.0), readings)
    seen = Observed(*map(linear.portion.whole, linear.observed))
    own = state.parameters[:, numbers]
    # The noise that was cut off with the smaller modes is of small scale, and counts as error.
    truncated = estimate.levels.level * np.vecdot(seen.noise, seen.noise)
    unresolved = np.vecdot(seen.forcing, seen.forcing) + truncated
    slopes = np.pad(own[1:].T, ((0, 0), (0, seen.modes.shape[1] - state.rank)))
    return Rival(
        1.0,
        fit.mixture,
        np.r_[values - seen.innovations * linear.errors, own[0]],
        np.vstack([seen.modes * linear.errors[:, None], slopes]),
        np.r_[linear.errors * np.sqrt(1 + unresolved), np.zeros(len(parameters))],
    )


def _with_patterns(rivals: Sequence[Rival], sensors: int, groups: Array) -> list[Rival]:
    """Replace what follows the sensors by its leading patterns over all the models, of unit variance.

    Each group of those readings, such as one field's, counts in units of its own spread.
    """
    centres = np.array([r.centres[sensors:] + r.loadings[sensors:] @ r.mixture.mean for r in rivals])
    shares = np.array([rival.probability for rival in rivals])
    middle = shares @ centres
    parts = [
        np.sqrt(r.probability) * np.column_stack([centre - middle, r.loadings[sensors:]])
        for r, centre in zip(rivals, centres, strict=True)
    ]
    spread = np.hstack(parts)  # the coordinates are white
    sizes = np.sqrt(np.bincount(groups, np.vecdot(spread, spread)) / np.bincount(groups))[groups]
    sizes[sizes == 0] = 1
    axes, values, _ = np.linalg.svd(spread / sizes[:, None], full_matrices=False)
    count = min(REGION_PATTERNS, max(int((values > SHARPNESS * values[0]).sum()), 1))
    patterns = (axes[:, :count] / np.where(values[:count] > 0, values[:count], 1)).T / sizes
    return [
        r._replace(
            centres=np.r_[r.centres[:sensors], patterns @ (r.centres[sensors:] - middle)],
            loadings=np.vstack([r.loadings[:sensors], patterns @ r.loadings[sensors:]]),
            errors=np.r_[r.errors[:sensors], np.full(count, SHARPNESS)],
        )
        for r in rivals
    ]


def best_readings(question: Question, offer: SensorOffer, rivals: Sequence[Rival], seed: int) -> SensorChoice:
    """Return the choice among the offer's sensors. Whatever the rivals expect beyond those is the target."""
    sensors, extra = offer.sensors, len(rivals[0].centres) - offer.sensors
    if extra:
        fields = offer.readings.table["variable"][sensors:].factorize()[0]
        rivals = _with_patterns(rivals, sensors, fields if len(fields) else np.arange(extra))
    targets = range(sensors, len(rivals[0].centres))
    return choose(rivals, sensors, targets, question.count, generator(seed, "suggestion"))
