"""A few steps, an analysis and a checkpoint of one candidate, measured. Importing this module starts MPI."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from mpi4py import MPI

from mpido.case.build import build_dynamics
from mpido.case.case import Case
from mpido.case.timetable import Timetable
from mpido.cluster.study import Point
from mpido.dynamics.interface import Batch
from mpido.dynamics.stepping import Keeper
from mpido.errors import MpidoError
from mpido.learning.learner import Belief, Learner
from mpido.learning.observer import Observer
from mpido.learning.stopwatch import Stopwatch
from mpido.parallel.machine import peak_memory
from mpido.parallel.team import TRAFFIC
from mpido.session import checkpoint
from mpido.session.cost import cells
from mpido.session.warm_up import compile_once

# A prior that needs no spin-up, and a rank that stays as it is.
STEADY = {"prior": {"kind": "kl", "settle": 0}, "do": {"tolerance": 0}}


class Meter(Stopwatch, Keeper):
    """Also counts the steps, and the traffic of the forecasts."""

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__(clock)
        self.steps, self.traffic = 0, Counter[str]()

    def pulse(self) -> None:
        self.steps += 1

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        before = TRAFFIC.copy()
        with super().__call__(phase):
            yield
        if phase == "evolve":
            self.traffic += TRAFFIC - before


def _cycle(learner: Learner, belief: Belief, timetable: Timetable, steps: int) -> Belief:
    """Take some steps, and analyse readings like the first cycle's, with values near the mean's."""
    state, dynamics, frame = belief.state, learner.dynamics, timetable.frame
    step = dynamics.stable_step(Batch(state.fields, state.parameters, np.zeros(0)), belief.time)
    end = np.array([belief.time + (steps - 0.5) * min(step, learner.stepper.max_step)])
    readings = timetable.readings.take(np.arange(timetable.starts[1]))
    table = readings.table.assign(time=(frame.dates(end + 1) if readings.dated else end + 1)[0])
    timetable = replace(timetable, times=end, readings=replace(readings, table=table))
    observer = Observer(learner.settings, learner.model, dynamics, timetable)
    mean = observer.network(0).collect(lambda s: s.read(s.inputs(state.fields[:1], state.parameters[:1])), 1)[
        0
    ]
    timetable = timetable.with_values(np.exp(mean, out=mean, where=observer.lognormal))
    return learner.cycle(belief, Observer(learner.settings, learner.model, dynamics, timetable), 0)[0]


def measure(
    case: Case,
    timetable: Timetable,
    world: MPI.Comm,
    scratch: Path,
    steps: int = 5,
    clock: Callable[[], float] = time.perf_counter,
) -> Point:
    """Measure the case's first candidate on all the ranks. Its checkpoint is left in `scratch`."""
    compile_once(world)
    model, idle, watch = case.candidates[case.chosen[0]], peak_memory(), Meter(clock)
    model = model.model_copy(update={k: getattr(model, k).model_copy(update=v) for k, v in STEADY.items()})
    with watch("prior"):  # with a first cycle, in which everything is set up
        learner = Learner(case.settings, model, build_dynamics(model, world))
        prior = learner.start()
        _cycle(learner, prior, timetable, 1)
    learner.watch = learner.stepper.keeper = watch
    world.Barrier()
    belief = _cycle(learner, prior, timetable, steps)
    with watch("write"):
        checkpoint.save(world, path := scratch / "checkpoint.h5", learner.dynamics, belief)
    if not checkpoint.verified(world, path):
        raise MpidoError(f"{path}: what was read back is not what was written")

    seconds = {phase: world.allreduce(watch.seconds[phase], op=MPI.MAX) for phase in Point.PHASES}
    counts = world.allgather(watch.traffic)
    return Point(
        ranks=world.size,
        cells=cells(model),
        rows=len(belief.state.fields),
        steps=watch.steps,
        seconds=seconds,
        peak_bytes=world.allreduce(peak_memory(), op=MPI.MAX),
        extra_bytes=world.allreduce(peak_memory() - idle, op=MPI.MAX),
        traffic={name: max(each[name] for each in counts) / watch.steps for name in Point.COUNTS},
    )
