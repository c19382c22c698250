"""A whole run: the groups work through rounds of cycles, and the root keeps the model distribution."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mpi4py import MPI

from mpido.arrays import Array
from mpido.case.case import Case
from mpido.case.timetable import Timetable
from mpido.learning.cost import candidate_costs
from mpido.learning.keeper import Pace
from mpido.learning.relay import take_turns
from mpido.learning.stopwatch import Stopwatch
from mpido.learning.warm_up import compile_once
from mpido.learning.worker import Outcome, Worker
from mpido.observations.write import write_table
from mpido.parallel.groups import Groups
from mpido.parallel.schedule import Turn, round_length, share_cycles
from mpido.parallel.stopping import Alarm
from mpido.parallel.world import on_root, wait_for_all
from mpido.storage.folder import Folder, read_json, write_json
from mpido.storage.ledger import Ledger, posterior
from mpido.storage.records import Failure
from mpido.storage.results import assemble
from mpido.storage.shared import FORMAT, writing

SUMMARY_INTERVAL = 2.0  # seconds, at least
SUMMARY_SHARE = 0.005  # of the root's time, at most
Watcher = Callable[[float, dict[str, float], int], None]  # time, probabilities, cycles done


class Beginning(NamedTuple):
    """What a session starts from: nothing, or what earlier sessions stored."""

    ledger: Ledger
    timetable: Timetable
    simulated: Array = np.zeros(0)  # the values of a twin's readings so far


class Standing(NamedTuple):
    """What every rank learns at a meeting."""

    done: dict[str, int]  # the cycles that each candidate in the running has finished
    costs: dict[str, float]
    probabilities: dict[str, float]
    stop: str  # why to stop early, if at all


class Session:
    """Every rank holds one, and calls its methods together. Only the root keeps its ledger up."""

    def __init__(
        self,
        case: Case,
        beginning: Beginning,
        folder: Folder,
        world: MPI.Comm,
        watcher: Watcher,
        alarm: Alarm,
        checkpoint_every: float | None = None,
    ) -> None:
        self.case, self.folder, self.world, self.watcher, self.alarm = case, folder, world, watcher, alarm
        self.ledger, self.timetable, self.simulated = beginning
        self.watch, self.summary_due = Stopwatch(), -math.inf
        self.earlier = on_root(world, lambda: (read_json(folder.summary) or {}).get("seconds", {}))
        self.estimates, self.measured = candidate_costs(case), dict[str, float]()
        self.groups = Groups(world, list(self.estimates.values()))
        self.homes = {name: k % len(self.groups) for k, name in enumerate(case.chosen)}
        # New readings may fall among the cycles after the last one, so a run must be able to go back there.
        anchors = [int(np.searchsorted(self.timetable.starts, len(self.timetable.readings)))]
        self.worker = Worker(
            case, folder, Pace(self.groups.comm, alarm, self.watch, checkpoint_every, anchors)
        )
        alive = [name for name in case.chosen if name not in self.ledger.failures]
        self.standing = Standing(dict.fromkeys(alive, 0), self.estimates, {}, "")
        self.totals = {name: [0.0] for name in self.ledger.records}  # log evidence after each cycle

    @property
    def done(self) -> int:
        return min(self.standing.done.values(), default=len(self.timetable.times))

    def run(self) -> str:
        """Work to the end and return "", or return why it stopped early. Checkpoints are left either way."""
        compile_once(self.world)
        self.start()
        total, length = len(self.timetable.times), round_length(len(self.groups), len(self.case.chosen))
        while self.done < total and not self.standing.stop:
            plan = self.plan(range(self.done, min(self.done + length, total)))
            outcomes, self.homes = take_turns(self.worker, self.groups, plan, self.homes, self.timetable)
            self.meet(outcomes)
        self.worker.close()
        stop = self.standing.stop if self.done < total else ""
        self.finish(stop)
        return stop

    def start(self) -> None:
        """Make the priors or load the checkpoints and, in a twin, simulate the truth."""
        mine = [name for name in self.standing.done if self.homes[name] == self.groups.mine]
        outcomes = [outcome for name in mine for outcome in self.worker.take_up(name)]
        if self.case.is_twin:
            self._read_truth()
        self.meet(outcomes)

    def _read_truth(self) -> None:
        if len(self.simulated) == len(self.timetable.readings):
            self.timetable = self.timetable.with_values(self.simulated)
        else:
            simulator = len(self.homes) % len(self.groups)
            values = self.worker.simulate_truth(self.timetable) if simulator == self.groups.mine else None
            with self.watch("wait"):
                wait_for_all(self.world)
            if (values := self.world.bcast(values, self.groups.leaders[simulator])) is None:
                return
            self.timetable = self.timetable.with_values(np.r_[self.simulated, values[len(self.simulated) :]])
        for path in (self.folder.twin_observations, self.folder.readings) if self.world.rank == 0 else ():
            with writing(path):
                write_table(self.timetable.readings, path)

    def plan(self, cycles: range) -> list[list[Turn]]:
        behind = [name for name, done in self.standing.done.items() if done < cycles.stop]
        if len(self.groups) < len(self.case.chosen):
            behind.sort(key=self.homes.__getitem__)  # so that few move
            return share_cycles(
                {name: self.standing.costs[name] for name in behind}, cycles, len(self.groups)
            )
        return [[Turn(name, cycles)] if name in behind else [] for name in self.case.chosen]

    def meet(self, outcomes: list[Outcome]) -> None:
        """The root collects the marginal likelihoods, and broadcasts the model distribution."""
        with self.watch("wait"):
            wait_for_all(self.world)
            stop = self.alarm.reason(self.worker.pace.cost) or "early" * self.worker.stopped
            reports = self.world.gather((outcomes if self.groups.comm.rank == 0 else [], stop))
        if reports is not None:
            for outcome in sorted((o for each, _ in reports for o in each), key=_in_order):
                self._account(outcome)
            stop = max((reason for _, reason in reports), key=len)
            self.standing = Standing(self.standing.done, self._costs(), self._probabilities(), stop)
            self._show()
        self.standing = self.world.bcast(self.standing)

    def _account(self, outcome: Outcome) -> None:
        name, cycles, result, seconds = outcome
        records = self.ledger.records[name]
        if isinstance(result, Failure):
            self.ledger.failures[name] = result
            del records[cycles:], self.standing.done[name]
            return
        if result is not None:  # it replaces any record from before a restart
            records[cycles - 1 : cycles], self.measured[name] = [result], seconds
            del self.totals[name][cycles:]
        self.standing.done[name] = cycles

    def _costs(self) -> dict[str, float]:
        """Return each candidate's seconds a cycle: smoothed measurements, or else estimates to match."""
        ratios = [seconds / self.estimates[name] for name, seconds in self.measured.items()]
        usual = float(np.median(ratios or 1))
        # A first cycle includes set-up, and a busy machine delays some.
        return {
            name: float(np.clip(self.measured.get(name, usual * cost), usual * cost / 4, usual * cost * 4))
            for name, cost in self.estimates.items()
        }

    def _probabilities(self) -> dict[str, float]:
        """Return the model distribution after the cycles that every candidate has finished."""
        evidence, done = [], self.done
        for name, records in self.ledger.records.items():
            totals = self.totals[name]
            for record in records[len(totals) - 1 : done]:
                totals.append(totals[-1] + record.log_likelihood)
            evidence.append(
                totals[done] if done < len(totals) and name not in self.ledger.failures else np.nan
            )
        shares = posterior(np.array(evidence), np.array(list(self.ledger.manifest.weights.values())))
        return dict(zip(self.ledger.records, shares.tolist(), strict=True))

    def _show(self) -> None:
        done = self.done if self.standing.done else self.ledger.cycles
        now = self.timetable.times[done - 1] if done else self.case.settings.time.start
        self.watcher(now, self.standing.probabilities, done)
        if (began := time.monotonic()) > self.summary_due and done < len(self.timetable.times):
            with self.watch("write"):
                write_json(self.folder.summary, self.ledger.summary(self._seconds([self.watch.read()])))
            self.summary_due = began + max(SUMMARY_INTERVAL, (time.monotonic() - began) / SUMMARY_SHARE)

    def _seconds(self, readings: list[dict[str, float]]) -> dict[str, float]:
        """Return each phase's mean over the ranks, plus what earlier sessions spent."""
        means = {phase: float(np.mean([each[phase] for each in readings])) for phase in readings[0]}
        return {phase: seconds + self.earlier.get(phase, 0.0) for phase, seconds in means.items()}

    def finish(self, stop: str) -> None:
        with self.watch("wait"):
            wait_for_all(self.world)
        self.ledger, twin = self.world.bcast(self.ledger), None
        if self.ledger.cycles and not stop:
            with self.watch("write"):
                readings, path = self.timetable.readings, self.folder.results
                twin = assemble(self.world, self.folder, self.ledger, readings, path)
        seconds = self._seconds(self.world.allgather(self.watch.read()))

        def sign_off() -> None:
            write_json(self.folder.summary, self.ledger.summary(seconds, twin))
            write_json(self.folder.stopped if stop else self.folder.finished, {"format": FORMAT, "why": stop})

        on_root(self.world, sign_off)


def _in_order(outcome: Outcome) -> tuple[int, bool]:
    return outcome.cycles, isinstance(outcome.result, Failure)
