"""A few steps, an analysis and the writing of one candidate, measured. Importing this module starts MPI."""

import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from mpido.assimilation.analysis import FilterState
from mpido.assimilation.filter import Assimilator
from mpido.assimilation.records import CycleDetails, CycleRecord
from mpido.assimilation.schedule import Schedule, plan_schedule
from mpido.assimilation.stopwatch import Stopwatch
from mpido.case.case import Case
from mpido.dynamics.interface import Batch
from mpido.dynamics.output_maps import output_maps
from mpido.dynamics.stepping import Checkpointer
from mpido.errors import MpidoError
from mpido.parallel.machine import peak_memory
from mpido.parallel.mpi import MPI
from mpido.parallel.mpi_communicator import TRAFFIC
from mpido.parallel.world import on_root
from mpido.session import checkpoint
from mpido.session.cost import cells
from mpido.session.warm_up import compile_once
from mpido.storage.folder import Folder
from mpido.storage.history_writer import HistoryWriter
from mpido.workflows.run import Options, Workspace, petsc_options
from mpido.workflows.scale.study import Point

# A prior that needs no spin-up, and a rank that stays as it is.
STEADY = {"prior": {"kind": "kl", "settle": 0}, "do": {"tolerance": 0}}


class Meter(Stopwatch, Checkpointer):
    """Also counts the traffic of each phase."""

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__(clock)
        self.seconds["maps"] = 0.0
        self.traffic = defaultdict[str, Counter[str]](Counter)

    def check_stop(self) -> None:
        TRAFFIC["reductions"] += 1  # as in a run, where the ranks agree on whether to stop

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        before = TRAFFIC.copy()
        with super().__call__(phase):
            yield
        self.traffic[phase] += TRAFFIC - before


def _cycle(
    assimilator: Assimilator, estimate: FilterState, schedule: Schedule, steps: int
) -> tuple[FilterState, CycleRecord, CycleDetails]:
    """Take some steps, and analyse readings like the first cycle's, with values near the mean's."""
    state, dynamics, frame = estimate.state, assimilator.dynamics, schedule.frame
    step = dynamics.stable_step(Batch(state.fields, state.parameters, is_expansion=True), estimate.time)
    assimilator.stepper.max_step = step = min(
        0.9 * step, assimilator.stepper.max_step
    )  # so that all are alike
    end = np.array([estimate.time + steps * step])
    readings = schedule.readings.take(np.arange(schedule.starts[1]))
    table = readings.table.assign(time=(frame.dates(end + 1) if readings.dated else end + 1)[0])
    schedule = replace(schedule, times=end, readings=replace(readings, table=table))
    observations = assimilator.observation_model(schedule)
    mean = observations.operator(0).apply(state.fields[:1], state.parameters[:1])[0]
    schedule = schedule.with_values(np.exp(mean, out=mean, where=observations.lognormal))
    return assimilator.cycle(estimate, assimilator.observation_model(schedule), 0)


def measure(
    case: Case,
    schedule: Schedule,
    world: MPI.Comm,
    scratch: Path,
    steps: int = 5,
    clock: Callable[[], float] = time.perf_counter,
) -> Point:
    """Measure the case's first candidate on all the ranks. Its files are left in `scratch`."""
    case.only(case.chosen[:1]).check_equations("scale")
    compile_once(world)
    model, idle, watch = case.candidates[case.chosen[0]], peak_memory(), Meter(clock)
    model = model.model_copy(update={k: getattr(model, k).model_copy(update=v) for k, v in STEADY.items()})
    with watch("prior"):  # with a first cycle, in which everything is set up
        assimilator = Assimilator(model, model.build(world), case.settings.seed)
        assimilator.stepper.checkpointer = watch
        prior = assimilator.prior(case.settings.time.start)
        _cycle(assimilator, prior, schedule, 1)
    assimilator.watch, earlier = watch, assimilator.stepper.steps_taken
    world.Barrier()
    estimate, record, details = _cycle(assimilator, prior, schedule, steps)
    taken = assimilator.stepper.steps_taken - earlier
    with watch("maps"):
        maps = assimilator.analysis.maps(estimate) or output_maps(assimilator.dynamics, estimate.state.fields)
        history = HistoryWriter(world, scratch, assimilator.dynamics.space.output_grid)
        history.add(0, maps, record, details)
    with watch("write"):
        history.flush()  # as in a run, maps that are still waiting go with the checkpoint
        checkpoint.save(world, path := scratch / "checkpoint.h5", assimilator.dynamics, estimate)
    if not checkpoint.verified(world, path):
        raise MpidoError(f"{path}: what was read back is not what was written")

    seconds = {phase: world.allreduce(watch.seconds[phase], op=MPI.MAX) for phase in Point.PHASES}
    counts = world.allgather(watch.traffic)
    traffic, analysis = (
        {name: max(each[phase][name] for each in counts) / times for name in Point.COUNTS}
        for phase, times in (("evolve", taken), ("filter", 1))
    )
    return Point(
        ranks=world.size,
        cells=cells(model),
        rows=len(estimate.state.fields),
        steps=taken,
        seconds=seconds,
        peak_bytes=world.allreduce(peak_memory(), op=MPI.MAX),
        extra_bytes=world.allreduce(peak_memory() - idle, op=MPI.MAX),
        traffic=traffic,
        analysis=analysis,
        map_bytes=world.allreduce(sum(4 * values.size for values in maps.values())),
    )


def store_point(case: Case, world: MPI.Comm, out: Path, steps: int) -> None:
    """Measure a case on all the ranks, and add that point to the study in `out`."""
    schedule = on_root(world, lambda: plan_schedule(case))
    scratch = out / f".ranks-{world.size}"
    with petsc_options(case.settings.petsc):
        Workspace(Folder(out), world, Options()).check_launch(case.only(case.chosen[:1]))
        point = measure(case, schedule, world, scratch, steps)
    if world.rank == 0:
        point.write(out)
        shutil.rmtree(scratch)
