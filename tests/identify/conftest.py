import numpy as np
import pytest

from mpido.identify import Record


def simulate_oscillator(samples=200, seed=0, noise=0.3, forced=False, modulus=0.97, angle=0.5):
    """Return a noisy record of both states of a damped rotation, kicked by noise of size 0.2."""
    random = np.random.default_rng(seed)
    A = modulus * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    u, x = random.standard_normal((samples, int(forced))), [random.standard_normal(2)]
    for push in u.sum(axis=1)[:-1]:
        x.append(A @ x[-1] + [push, 0] + 0.2 * random.standard_normal(2))
    return Record(x + noise * random.standard_normal((samples, 2)), u)


@pytest.fixture(scope="session")
def oscillator():
    return simulate_oscillator
