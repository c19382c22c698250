"""The peer method: a square-root ensemble Kalman filter with Gaussian evidence, on mpido's own solver."""

import numpy as np

from mpido.dynamics.interface import Batch
from mpido.learning.observer import Observer
from mpido.randomness import generator


def ensemble_filter(learner, prior, timetable, seed, members, inflation):
    """Yield each cycle's log likelihood, the mean and scaled anomalies, samples of the parameter, and []."""
    dynamics, state, time = learner.dynamics, prior.state, prior.time
    observer = Observer(learner.settings, learner.model, dynamics, timetable)
    chosen = state.coefficients[:, generator(seed, "members").choice(state.samples, members, replace=False)].T
    batch = Batch(dynamics.zeros(members), chosen @ state.parameters)
    batch.fields[:] = chosen @ state.fields
    centre, root = np.full((members, members), 1 / members), np.sqrt(members - 1)
    for cycle, end in enumerate(timetable.times):
        learner.stepper.advance(batch, time, end)
        values, errors, _ = observer.values(cycle)
        seen = observer.network(cycle).collect(lambda s: s.read(s.inputs(*batch[:2])), members) / errors
        anomalies = inflation * (np.eye(members) - centre)
        spread, innovation = anomalies @ seen / root, values / errors - seen.mean(axis=0)
        covariance = spread.T @ spread + np.eye(len(values))
        pull = np.linalg.solve(covariance, innovation)
        likelihood = (
            -(np.linalg.slogdet(2 * np.pi * covariance)[1] + innovation @ pull) / 2 - np.log(errors).sum()
        )
        variances, axes = np.linalg.eigh(np.eye(members) + spread @ spread.T)
        transform = centre + (spread @ pull / root + (axes / np.sqrt(variances)) @ axes.T) @ anomalies
        batch.fields[:], batch.parameters[:] = transform @ batch.fields, transform @ batch.parameters
        mean, time = batch.fields.mean(axis=0), end
        yield likelihood, np.vstack([mean, (batch.fields - mean) / root]), batch.parameters[:, 0], []
