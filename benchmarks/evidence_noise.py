"""Is the stated error of a log evidence its scatter between seeds, over ten cycles of fixed readings?

python3 run.py python benchmarks/evidence_noise.py [CASE...] [--seeds 20]
"""

import argparse

import numpy as np
from mpi4py import MPI
from runs import OUT, SHARED, summary
from threadpoolctl import threadpool_limits

import mpido
from mpido.assimilation.filter import Assimilator
from mpido.assimilation.schedule import plan_schedule
from mpido.assimilation.twin import simulate
from mpido.case.case import Case

TWINS = {"obstacle": "circle", "plankton": "g0d0"}
COARSE = {"grid.spacing": 0.2, "time.end": 10, "do.samples": 2000, "seed": 200}
MAPS = {"observations.files": [str(SHARED / "data/observations/wa_RTOFS_global.nc")], "forecast.leads": []}
RECORDS = {  # the case, its candidate, and the changes that leave ten cycles
    "washington": ("washington", "rotating", MAPS | {"grid.spacing": 14_000, "time.end": "27 h"}),
    "influenza": (SHARED / "cases/influenza/case.toml", "SEIR", {"time.end": 10}),
}


def evidence(model, dynamics, schedule, seed):
    """Return the log evidence and its stated variance."""
    assimilator, total = Assimilator(model, dynamics, seed), np.zeros(2)
    estimate, observations = assimilator.prior(0.0), assimilator.observation_model(schedule)
    for cycle in range(len(schedule.times)):
        estimate, record, _ = assimilator.cycle(estimate, observations, cycle)
        total += record.log_likelihood, record.evidence_noise**2
    return total


def of_twin(name, seeds):
    case = Case.load(name, COARSE)
    schedule, model = plan_schedule(case), case.candidates[TWINS[name]]
    values = simulate(case.settings, case.truth, case.truth.build(MPI.COMM_SELF), schedule, lambda *_: None)
    dynamics, schedule = model.build(MPI.COMM_SELF), schedule.with_values(values)
    return [evidence(model, dynamics, schedule, seed) for seed in seeds]


def of_record(name, seeds):
    (case, candidate, changes), out = RECORDS[name], OUT / "evidence-noise"
    for seed in seeds:
        mpido.run(
            case, changes | {"seed": seed}, only=candidate, out=out, overwrite=True, report=False, quiet=True
        )
        found = summary(out.name)["models"][candidate]
        yield found["log_evidence"][-1], found["log_evidence_noise"][-1] ** 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join([*TWINS, *RECORDS]))
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    threadpool_limits(1)
    for name in arguments.cases or [*TWINS, *RECORDS]:
        found = (of_twin if name in TWINS else of_record)(name, range(20, 20 + arguments.seeds))
        logs, variances = np.transpose(list(found))
        print(f"{name}: scatter {logs.std(ddof=1):.3f}, stated {variances.mean() ** 0.5:.3f}", flush=True)


if __name__ == "__main__":
    main()
