"""Do the probabilities hold when no candidate, as discretised, is the truth? Obstacle twins from the prior.

    python3 run.py python benchmarks/misfit.py                         # 40 twins of every set, or 20 of auto
    python3 run.py python benchmarks/misfit.py --sets coarse --twins 10

Each twin's records are kept in benchmarks/out/misfit, and the probabilities are worked out from them. So
after a change to selection/certainty.py nothing is run again. After a change to the filter, give --fresh.
"""

import argparse
import json
import shutil
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from mpi4py import MPI
from scipy.special import chdtri, ndtr
from threadpoolctl import threadpool_limits
from twins import Bench, drawn_truth

from mpido.assimilation.adequacy import FALSE_ALARMS
from mpido.assimilation.records import CycleRecord
from mpido.assimilation.schedule import plan_schedule
from mpido.assimilation.twin import simulate
from mpido.case.case import Case
from mpido.selection.posterior import ModelPosterior
from mpido.selection.traits import Traits
from mpido.storage.formats import write_json
from mpido.storage.schemas import StoredRecord
from mpido.workflows.refine import next_refinements, with_refinements

OUT = Path(__file__).parent / "out" / "misfit"
END, MARKS, SAMPLES = 20, (5, 20), 1000
ELLIPSE = {"grid.spacing": 0.1, "truth.model": "circle"}
SETS = {  # the candidates' spacing, and the truth's settings
    "coarse": (0.2, {"grid.spacing": 0.2 / 3}),
    "medium": (0.1, {"grid.spacing": 0.04}),
    "same": (0.1, {"grid.spacing": 0.1}),
    "wide": (0.1, {**ELLIPSE, "truth.changes.obstacle.size": [1, 2]}),
    "slim": (0.1, {**ELLIPSE, "truth.changes.obstacle.size": [0.5, 1]}),
    "auto": ("auto", {"grid.spacing": 0.04}),
    "fine": (0.05, {"grid.spacing": 0.04}),
}
UNLISTED = ("wide", "slim")  # only the tests of adequacy count
TIMED = {"auto": 20, "fine": 1}  # with their most twins; no candidate is retired
HOPELESS = 1e-6  # the probability at which a candidate is retired; a true one is then scored at that


@dataclass
class TwinPosterior(ModelPosterior):
    case: Case

    @property
    def weights(self):
        return dict.fromkeys(self.records, 1.0)

    def traits(self, name):
        return Traits.of(self.case.candidates[name])


def settings(spacing):
    return {"grid.spacing": spacing, "do.samples": SAMPLES, "time.end": END}


@cache
def bench(spacing):
    return Bench(settings(spacing))


def readings_of(truth, seed):
    case = Case.load("obstacle", {**truth, "seed": seed, "time.end": END})
    schedule = plan_schedule(case)
    dynamics = case.truth.build(MPI.COMM_SELF)
    return schedule.with_values(simulate(case.settings, case.truth, dynamics, schedule, lambda *_: None))


def records_of(own, shape, readings):
    """Yield a candidate's records, cycle by cycle."""
    assimilator, estimate = own.assimilators[shape], own.priors[shape]
    observations = assimilator.observation_model(readings)
    for cycle in range(END):
        estimate, record, _ = assimilator.cycle(estimate, observations, cycle)
        yield record


def retiring(spacing, readings, tests_only):
    """Return the posterior on one grid. A sum of squares past `most` can only fail at the end."""
    own, most = bench(spacing), chdtri(len(readings.readings), FALSE_ALARMS["scatter"])
    runs = {shape: records_of(own, shape, readings) for shape in own.priors}
    posterior = TwinPosterior(own.case, records={shape: [] for shape in runs})
    for cycle in range(END):
        for shape in posterior.alive:
            posterior.records[shape].append(next(runs[shape]))
        shares = dict(zip(posterior.records, posterior.shares()[:, -1], strict=True))
        if any(map(posterior.adequate, posterior.alive)) and not tests_only:
            posterior.retired |= {n: cycle + 1 for n in posterior.alive if shares[n] < HOPELESS}
        if tests_only:
            squares = {n: posterior.records[n][-1].chi_squares["scatter"][1] for n in posterior.alive}
            posterior.retired |= {n: cycle + 1 for n in squares if squares[n] > most}
    return posterior, {}


def refining(spacing, readings):
    """Return the posterior of a run that refines as `mpido run` does, its grids, and its CPU seconds."""
    case, records, done, seconds = Case.load("obstacle", settings(spacing)), {}, {}, 0.0
    again = case.chosen
    while again:
        for shape in again:
            own = bench(case.candidates[shape].domain.spacing)
            began = time.process_time()
            records[shape] = list(records_of(own, shape, readings))
            seconds += time.process_time() - began + own.prior_seconds / len(own.priors)
        wanted = next_refinements(case, posterior := TwinPosterior(case, records=records))
        again = [shape for shape, times in wanted.items() if times != done.get(shape, 0)]
        case, done = with_refinements(case, wanted), done | wanted
    return posterior, {"refinements": done, "seconds": seconds}


def filtered(name, seed):
    """Return a twin's truth, and the records of candidates that have seen only its readings."""
    spacing, changes = SETS[name]
    truth = drawn_truth(seed) | changes
    readings = readings_of(truth, seed)
    posterior, more = (
        refining(spacing, readings) if name in TIMED else retiring(spacing, readings, name in UNLISTED)
    )
    records = {shape: list(map(StoredRecord.plain, own)) for shape, own in posterior.records.items()}
    return {"truth": truth, "records": records, "retired": posterior.retired, **more}


def kept(name, seed):
    if not (path := OUT / f"{name}-{seed}.json").exists():
        OUT.mkdir(parents=True, exist_ok=True)
        write_json(path, filtered(name, seed))
        print(path.stem, flush=True)
    return json.loads(path.read_text())


def judged(twin, case, mark):
    records = {name: [CycleRecord(**r) for r in own[:mark]] for name, own in twin["records"].items()}
    retired = {name: done for name, done in twin["retired"].items() if done < mark}
    posterior = TwinPosterior(
        with_refinements(case, twin.get("refinements", {})), records=records, retired=retired
    )
    true, out = list(records).index(twin["truth"]["truth.model"]), {}
    for label, find in (("", posterior.probabilities), ("nominal ", posterior.nominal_probabilities)):
        shares = np.nan_to_num(find()[:, -1], nan=HOPELESS)
        out[f"{label}sure and wrong"] = np.delete(shares, true).max() > 0.99
        out[f"mean {label}log P(truth)"] = np.log(max(shares[true], 1e-300))
    shares = np.nan_to_num(posterior.shares()[:, -1])
    means, deviations = (np.nan_to_num(part[:, -1], nan=1) for part in posterior.parameter("Re"))
    values = np.linspace(30, 120, 9001)
    low, high = np.interp([0.05, 0.95], ndtr((values[:, None] - means) / deviations) @ shares, values)
    return out | {
        "right": shares.argmax() == true,
        "none adequate": not any(map(posterior.adequate, posterior.alive)),
        "Re in 90 % interval": low <= twin["truth"]["truth.parameters.Re"] <= high,
        "median width": high - low,
    }


def report(name, twins):
    case = Case.load("obstacle", settings(SETS[name][0]))
    columns = [[judged(twin, case, mark) for twin in twins] for mark in MARKS]
    print(f"\n| {name}, {len(twins)} twins | " + " | ".join(f"t = {mark}" for mark in MARKS) + " |")
    for row in columns[0][0] if name not in UNLISTED else ["none adequate"]:
        total = {"mean": np.mean, "median": np.median}.get(row.split()[0], np.sum)
        print(
            f"| {row} | " + " | ".join(f"{total([own[row] for own in each]):.3g}" for each in columns) + " |"
        )
    if name in TIMED:
        print(f"| mean CPU seconds, priors included | | {np.mean([twin['seconds'] for twin in twins]):.0f} |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--twins", type=int, default=40, help="of each set")
    parser.add_argument(
        "--first", type=int, default=80, help="seed; the constants were set on 0-79 and from 1000"
    )
    parser.add_argument("--fresh", action="store_true", help="forget the twins that are kept")
    arguments = parser.parse_args()
    if arguments.fresh:
        shutil.rmtree(OUT, ignore_errors=True)
    threadpool_limits(1)
    for name in arguments.sets:
        seeds = range(arguments.first, arguments.first + arguments.twins)[: TIMED.get(name)]
        report(name, [kept(name, seed) for seed in seeds])


if __name__ == "__main__":
    main()
