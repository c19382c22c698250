"""The speed figures of docs/identify.md, as CPU time on one thread. Needs statsmodels and dynamax.

Each contender is given the data beforehand, and its answer is checked against mpido's.
"""

import os
import time

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

import jax
import numpy as np
from dynamax.linear_gaussian_ssm.inference import lgssm_filter, make_lgssm_params
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter
from threadpoolctl import threadpool_limits

from mpido.identify import LinearModel, Record

SIZE = 8


def microseconds(job, seconds=0.1):
    """Return the least mean time of a call, over five bursts."""
    job()
    means = []
    for _ in range(5):
        start, calls = time.process_time(), 0
        while time.process_time() < start + seconds:
            job()
            calls += 1
        means.append(1e6 * (time.process_time() - start) / calls)
    return min(means)


def example(samples, missing):
    random, zero, one = np.random.default_rng(0), np.zeros(SIZE), np.eye(SIZE)
    A, H, F = random.standard_normal((3, SIZE, SIZE)) / np.sqrt(SIZE)
    A *= 0.95 / abs(np.linalg.eigvals(A)).max()
    y = random.standard_normal((samples, SIZE))
    y[random.random(y.shape) < missing] = np.nan
    return LinearModel(
        A, np.empty((SIZE, 0)), H, 0.1 * F @ F.T, 0.3 * one, zero, one, zero, np.empty(0)
    ), Record(y)


def statsmodels_likelihood(model, record):
    peer = KalmanFilter(
        SIZE,
        SIZE,
        transition=model.A,
        design=model.H,
        state_cov=model.Q,
        obs_cov=model.R,
        selection=np.eye(SIZE),
    )
    peer.bind(record.outputs)
    peer.initialize_known(model.x0, model.P0)
    return peer.loglike


def dynamax_gradient(model, record):
    def likelihood(parts, y):
        return lgssm_filter(make_lgssm_params(*parts), y).marginal_loglik

    compiled = jax.jit(jax.value_and_grad(likelihood))
    parts, y = jax.device_put(((model.x0, model.P0, model.A, model.Q, model.H, model.R), record.outputs))
    return lambda: jax.block_until_ready(compiled(parts, y))[0]


def compare(label, ours, theirs):
    np.testing.assert_allclose(ours(), theirs(), rtol=1e-6)
    mine, peer = microseconds(ours), microseconds(theirs)
    print(f"{label}: {mine:.0f} us against {peer:.0f} us, {peer / mine:.1f} times as fast")


def main():
    jax.config.update("jax_enable_x64", True)
    (model, whole), (_, gappy) = example(50, 0.0), example(50, 0.1)
    compare(
        "likelihood, statsmodels", lambda: model.log_likelihood(whole), statsmodels_likelihood(model, whole)
    )
    compare(
        "the same, 10 % missing", lambda: model.log_likelihood(gappy), statsmodels_likelihood(model, gappy)
    )
    compare(
        "with gradient, dynamax",
        lambda: model.log_likelihood_and_gradient(whole)[0],
        dynamax_gradient(model, whole),
    )
    for missing in (0.0, 0.1):
        for samples in (100, 1000, 10_000, 100_000):
            record = example(samples, missing)[1]
            each = (
                microseconds(lambda record=record: model.log_likelihood_and_gradient(record), 0.05) / samples
            )
            print(f"with gradient, {missing:.0%} missing, {samples} samples: {each:.2f} us a sample")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
