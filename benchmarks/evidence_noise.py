"""Is the stated error of a log evidence its scatter between seeds, over ten cycles of fixed readings?

python3 run.py python benchmarks/evidence_noise.py [--seeds 20]
"""

import argparse

import numpy as np
from mpi4py import MPI
from threadpoolctl import threadpool_limits

from mpido.assimilation.filter import Assimilator
from mpido.assimilation.schedule import plan_schedule
from mpido.assimilation.twin import simulate
from mpido.case.case import Case

CANDIDATES = {"obstacle": "circle", "plankton": "g0d0"}
COARSE = {"grid.spacing": 0.2, "time.end": 10, "do.samples": 2000, "seed": 200}


def evidence(model, dynamics, schedule, seed):
    """Return the log evidence and its stated variance."""
    assimilator, total = Assimilator(model, dynamics, seed), np.zeros(2)
    estimate, observations = assimilator.prior(0.0), assimilator.observation_model(schedule)
    for cycle in range(len(schedule.times)):
        estimate, record, _ = assimilator.cycle(estimate, observations, cycle)
        total += record.log_likelihood, record.evidence_noise**2
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seeds = range(20, 20 + parser.parse_args().seeds)
    threadpool_limits(1)
    for name, candidate in CANDIDATES.items():
        case = Case.load(name, COARSE)
        schedule, model = plan_schedule(case), case.candidates[candidate]
        values = simulate(
            case.settings, case.truth, case.truth.build(MPI.COMM_SELF), schedule, lambda *_: None
        )
        dynamics, schedule = model.build(MPI.COMM_SELF), schedule.with_values(values)
        logs, variances = np.transpose([evidence(model, dynamics, schedule, seed) for seed in seeds])
        print(f"{name}: scatter {logs.std(ddof=1):.3f}, stated {variances.mean() ** 0.5:.3f}", flush=True)


if __name__ == "__main__":
    main()
