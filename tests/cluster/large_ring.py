"""A Lorenz-96 twin that is analysed locally. As a script: python large_ring.py FOLDER"""

import sys

import numpy as np

import mpido

SIZE, EVERY = 48, 0.05


def lorenz96(states, parameters, time):
    ring = np.hstack([states[:, -2:], states, states[:, :1]])
    return (ring[:, 3:] - ring[:, :-3]) * ring[:, 1:-2] - states + parameters["F"]


def case(cycles, **more):
    start = 8 + np.random.default_rng(0).normal(size=SIZE)
    system = mpido.System(
        variables=["X"], initial=start, rate=lorenz96, scale=3.6, time_scale=0.2, periods=[SIZE]
    )
    candidates = {"unknown": {"parameters": {"F": {"uniform": [5, 12]}}}, "weak": {"parameters": {"F": 7}}}
    sensors = [{"variables": ["X"], "x": list(range(SIZE)), "error": 1}]
    return {
        "system": system,
        "time": {"every": EVERY, "end": EVERY * cycles},
        "prior": {"spin_up": 3},
        "candidates": candidates,
        "truth": {"model": "unknown", "parameters": {"F": 8}, "sensors": sensors},
    } | more


if __name__ == "__main__":
    mpido.run(case(12), only="unknown", out=sys.argv[1], report=False, quiet=True)
    mpido.smooth(sys.argv[1], case=case(12), report=False, quiet=True)
