"""Cycles until P(true shape) reaches 0.95, with three suggested readings a cycle and with three random ones.

python benchmarks/suggesting.py
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from mpi4py import MPI
from threadpoolctl import threadpool_limits
from twins import COARSE, Bench, drawn_truth

from mpido.afterwards.outlook import best_readings, coasted, expectation
from mpido.afterwards.question import Question, make_offer
from mpido.case.build import build_dynamics
from mpido.case.case import Case
from mpido.case.timetable import Timetable
from mpido.learning.observer import Observer
from mpido.learning.twin import simulate
from mpido.randomness import generator
from mpido.storage.ledger import posterior

TWINS, SURE, MOST_CYCLES = 20, 0.95, 30
QUESTION = Question("model", errors={"u": 0.1, "v": 0.1})


def every_reading(offer, seed):
    """Return a twin's true shape, and a timetable with a noisy value for each sensor at each time."""
    case = Case.load("obstacle", COARSE | drawn_truth(seed) | {"seed": seed})
    times = np.arange(1.0, MOST_CYCLES + 1)
    table = pd.concat([offer.readings.table.assign(time=time) for time in times], ignore_index=True)
    timetable = Timetable(times, replace(offer.readings, table=table))
    dynamics = build_dynamics(case.truth, MPI.COMM_SELF)
    values = simulate(case.settings, case.truth, dynamics, timetable, lambda *_: None)
    return case.true_name, timetable.with_values(values)


def cycles_needed(bench, offer, true, readings, pick):
    beliefs, evidence = dict(bench.priors), np.zeros(len(bench.priors))
    for cycle in range(MOST_CYCLES):
        rows = cycle * offer.sensors + np.sort(pick(beliefs, posterior(evidence, np.ones(5)), cycle + 1.0))
        for k, (name, learner) in enumerate(bench.learners.items()):
            observer = Observer(learner.settings, learner.model, learner.dynamics, readings.only(rows))
            beliefs[name], record, _ = learner.cycle(beliefs[name], observer, cycle)
            evidence[k] += record.log_likelihood
        if posterior(evidence, np.ones(5))[list(beliefs).index(true)] >= SURE:
            return cycle + 1
    return np.inf


def main():
    bench = Bench()
    cases = [replace(bench.case, truth=model) for model in bench.case.candidates.values()]
    offer = make_offer(QUESTION, cases, pd.DataFrame(columns=["variable", "error", "value", "lognormal"]))

    def suggested(beliefs, shares, time):
        rivals = [
            expectation(own, coasted(own, beliefs[name], offer, time), offer, [])._replace(probability=share)
            for (name, own), share in zip(bench.learners.items(), shares, strict=True)
            if share > 1e-9
        ]
        return best_readings(QUESTION, offer, rivals, 0).chosen

    found = []
    for seed in range(TWINS):
        twin, rng = every_reading(offer, seed), generator(seed, "random sensors")
        picks = suggested, lambda *_, rng=rng: rng.choice(offer.sensors, QUESTION.count, replace=False)
        found.append([cycles_needed(bench, offer, *twin, pick) for pick in picks])
        print(f"twin {seed}, {twin[0]}: suggested {found[-1][0]}, random {found[-1][1]}", flush=True)
    print("medians, suggested and random:", np.median(found, axis=0))


if __name__ == "__main__":
    threadpool_limits(1)
    main()
