"""A whole run: the groups work through rounds of cycles, and the root keeps the model distribution."""

import math
import time
from collections.abc import Callable

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from mpido.case.case import Case
from mpido.case.model import Model
from mpido.case.timetable import Timetable
from mpido.errors import MpidoError
from mpido.learning.manifest import describe_run
from mpido.learning.stopwatch import Stopwatch
from mpido.learning.warm_up import compile_once
from mpido.learning.worker import Outcome, Worker
from mpido.observations.write import write_table
from mpido.parallel.groups import Groups
from mpido.parallel.schedule import Turn, round_length, share_cycles
from mpido.parallel.world import on_root, wait_for_all, wait_for_word
from mpido.storage.folder import Folder, write_json
from mpido.storage.ledger import Ledger, posterior
from mpido.storage.records import Failure
from mpido.storage.results import assemble

SUMMARY_INTERVAL = 2.0  # seconds
Watcher = Callable[[float, dict[str, float], int], None]  # time, probabilities, cycles done


def estimated_cost(model: Model) -> float:
    """Return the work for a unit of time, up to a common factor."""
    rows = 1 + max(model.do.modes, model.do.max_modes)
    if model.grid is None:
        return float(model.do.samples * rows**3)
    return (
        (math.prod(model.grid.cells) * len(model.variables) + model.do.samples / 4)
        * rows**2
        / model.grid.width
    )


class Session:
    """Every rank holds one, and calls its methods together. Only the root keeps its ledger up."""

    def __init__(
        self, case: Case, timetable: Timetable, folder: Folder, world: MPI.Comm, watcher: Watcher
    ) -> None:
        self.case, self.timetable, self.folder, self.world, self.watcher = (
            case,
            timetable,
            folder,
            world,
            watcher,
        )
        self.watch = Stopwatch()
        self.costs = {name: estimated_cost(case.candidates[name]) for name in case.chosen}  # of the living
        self.groups = Groups(world, list(self.costs.values()))
        self.worker = Worker(case, folder, self.groups.comm, self.watch)
        self.homes = {name: k % len(self.groups) for k, name in enumerate(case.chosen)}
        self.ledger = Ledger(describe_run(case, timetable))
        self.log_evidence = dict.fromkeys(case.chosen, 0.0)
        self.probabilities: dict[str, float] = {}  # the model distribution, on every rank
        self.summary_written = -math.inf

    def run(self) -> Ledger:
        options = PETSc.Options()
        options.insertString(self.case.settings.petsc)
        on_root(self.world, lambda: self.ledger.manifest.write(self.folder))
        compile_once(self.world)
        self.start()
        done, total = 0, len(self.timetable.times)
        while done < total and self.costs:
            cycles = range(done, min(done + round_length(len(self.groups), len(self.case.chosen)), total))
            self.meet(self.work(cycles), cycles.stop)
            done = cycles.stop
        self.finish()
        return self.ledger

    def start(self) -> None:
        """Make the priors and, in a twin, the truth."""
        outcomes, values, simulator = [], None, len(self.homes) % len(self.groups)
        for name, home in self.homes.items():
            outcomes += self.worker.start(name) if home == self.groups.mine else []
        if self.case.is_twin:
            values = self.worker.simulate_truth(self.timetable) if simulator == self.groups.mine else None
            with self.watch("wait"):
                wait_for_all(self.world)
            self.timetable = self.timetable.with_values(
                self.world.bcast(values, self.groups.leaders[simulator])
            )
        if self.world.rank == 0:
            for path in [self.folder.readings, *[self.folder.twin_observations] * self.case.is_twin]:
                write_table(self.timetable.readings, path)
        self.meet(outcomes, 0)

    def plan(self, cycles: range) -> list[list[Turn]]:
        if len(self.groups) < len(self.case.chosen):
            by_home = sorted(self.costs, key=self.homes.__getitem__)  # so that few move
            return share_cycles({name: self.costs[name] for name in by_home}, cycles, len(self.groups))
        return [[Turn(name, cycles)] if name in self.costs else [] for name in self.case.chosen]

    def work(self, cycles: range) -> list[Outcome]:
        """Take this group's turns of one round. Candidates move between groups through their checkpoints."""
        plan, mine, outcomes = self.plan(cycles), self.groups.mine, []
        takers = {
            (turn.candidate, turn.cycles.start): group for group, turns in enumerate(plan) for turn in turns
        }
        givers = {
            (turn.candidate, turn.cycles.stop): group for group, turns in enumerate(plan) for turn in turns
        }
        givers |= {(name, cycles.start): self.homes[name] for name in self.costs}

        def pass_on(name: str, done: int) -> None:
            if givers[name, done] == mine and (taker := takers.get((name, done), mine)) != mine:
                self.worker.hand_over(name, done)
                if self.groups.comm.rank == 0:
                    self.world.send(None, self.groups.leaders[taker], tag=self.case.chosen.index(name))

        for name in self.costs:
            pass_on(name, cycles.start)
        for turn in plan[mine]:
            if (giver := givers[turn.candidate, turn.cycles.start]) != mine:
                with self.watch("wait"):
                    if self.groups.comm.rank == 0:
                        wait_for_word(
                            self.world, self.groups.leaders[giver], self.case.chosen.index(turn.candidate)
                        )
                    self.groups.comm.Barrier()
                self.worker.take_over(turn.candidate, turn.cycles.start)
            outcomes += self.worker.run(turn, self.timetable)
            pass_on(turn.candidate, turn.cycles.stop)
        self.homes |= {name: givers[name, cycles.stop] for name in self.costs}
        return outcomes

    def meet(self, outcomes: list[Outcome], done: int) -> None:
        """The root collects the marginal likelihoods, and broadcasts the model distribution."""
        with self.watch("wait"):
            wait_for_all(self.world)
            reports = self.world.gather(outcomes if self.groups.comm.rank == 0 else [])
        if reports is not None:
            self._account([outcome for report in reports for outcome in report], done)
        self.probabilities, self.costs = self.world.bcast((self.probabilities, self.costs))

    def _account(self, outcomes: list[Outcome], done: int) -> None:
        seconds: dict[str, list[float]] = {}
        for name, result, spent in outcomes:
            self.ledger.add(name, result)
            self.log_evidence[name] += np.nan if isinstance(result, Failure) else result.log_likelihood
            seconds.setdefault(name, []).append(spent)
        self.costs = {
            name: float(np.median(seconds.get(name, self.costs[name]))) for name in self.ledger.alive
        }
        weights = np.array(list(self.ledger.manifest.weights.values()))
        shares = posterior(np.array(list(self.log_evidence.values())), weights)
        self.probabilities = dict(zip(self.log_evidence, shares.tolist(), strict=True))
        self.watcher(
            self.timetable.times[done - 1] if done else self.case.settings.time.start,
            self.probabilities,
            done,
        )
        if time.monotonic() > self.summary_written + SUMMARY_INTERVAL:
            with self.watch("write"):
                write_json(self.folder.summary, self.ledger.summary(self.watch.read()))
            self.summary_written = time.monotonic()

    def finish(self) -> None:
        self.worker.learners.clear()
        self.ledger, twin = self.world.bcast(self.ledger), None
        if self.ledger.cycles:
            with self.watch("write"):
                twin = assemble(
                    self.world, self.folder, self.ledger, self.timetable.readings, self.folder.results
                )
        readings = self.world.allgather(self.watch.read())
        seconds = {phase: float(np.mean([each[phase] for each in readings])) for phase in readings[0]}
        on_root(self.world, lambda: write_json(self.folder.summary, self.ledger.summary(seconds, twin)))
        if not self.ledger.alive:
            reasons = "; ".join(f"{name}: {failure.reason}" for name, failure in self.ledger.failures.items())
            raise MpidoError(f"every candidate failed ({reasons})")
