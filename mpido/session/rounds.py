"""A whole run: the groups work through rounds of cycles, and the root keeps the model distribution."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI

from mpido.arrays import Array
from mpido.case.case import Case
from mpido.case.timetable import Timetable
from mpido.errors import MpidoError, Stopped
from mpido.learning.stopwatch import Stopwatch
from mpido.observations.write import write_table
from mpido.parallel.groups import Groups
from mpido.parallel.schedule import Turn, round_length, share_cycles
from mpido.parallel.stopping import Alarm
from mpido.parallel.world import on_root, wait_for_all
from mpido.session.accounts import Accounts
from mpido.session.cost import candidate_costs
from mpido.session.keeper import Pace
from mpido.session.relay import take_turns
from mpido.session.warm_up import compile_once
from mpido.session.worker import Outcome, Worker
from mpido.storage.folder import Folder, read_json, write_json
from mpido.storage.ledger import Ledger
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
    # For an addition to a finished run, which shows in its files only when complete: the new fingerprint.
    addition: dict[str, Any] | None = None


class Standing(NamedTuple):
    """What every rank learns at a meeting."""

    done: dict[str, int]  # the cycles that each candidate in the running has finished
    costs: dict[str, float]
    probabilities: dict[str, float]
    members: list[str]  # the chosen candidates, less those retired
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
        self.ledger, self.timetable, self.simulated, self.addition = beginning
        self.watch, self.summary_due, self.checkpoint_every = Stopwatch(), -math.inf, checkpoint_every
        self.earlier = on_root(world, lambda: (read_json(folder.summary) or {}).get("seconds", {}))
        self.accounts, self.total = Accounts(self.ledger, candidate_costs(case)), len(self.timetable.times)
        self.round = round_length(min(world.size, len(case.chosen)), len(case.chosen))
        self.standing = self._standing("")
        self._form_groups()

    @property
    def done(self) -> int:
        return min(self.standing.done.values(), default=self.total)

    def _form_groups(self) -> None:
        members = self.standing.members
        self.groups = Groups(self.world, [self.accounts.estimates[name] for name in members])
        self.homes = {name: k % len(self.groups) for k, name in enumerate(members)}
        pace = Pace(self.groups.comm, self.alarm, self.watch, self.checkpoint_every, self.timetable.anchors)
        self.worker = Worker(self.case, self.folder, pace)

    def run(self) -> str:
        """Work to the end and return "", or return why it stopped early. Checkpoints are left either way."""
        compile_once(self.world)
        outcomes = self._take_up()
        if self.case.is_twin:
            self._read_truth()
        self.meet(outcomes)
        while (changed := set(self.standing.members) != set(self.homes)) or (
            self.done < self.total and not self.standing.stop
        ):
            self.meet(self._rearrange() if changed else self._work())
        self.worker.close()
        self.finish(stop := self.standing.stop if self.done < self.total else "")
        return stop

    def _take_up(self) -> list[Outcome]:
        """Make the priors of this group's newcomers, or load their checkpoints."""
        mine = [name for name in self.standing.done if self.homes[name] == self.groups.mine]
        newcomers = [name for name in mine if name not in self.worker.keepers]
        return [outcome for name in newcomers for outcome in self.worker.take_up(name)]

    def _simulate(self, timetable: Timetable, known: Array) -> Array | MpidoError:
        """Return on every rank the truth's readings, of which the first are known, or why there are none."""
        simulator = len(self.homes) % len(self.groups)
        new = self.worker.simulate_truth(timetable) if simulator == self.groups.mine else None
        self._wait()
        new = self.world.bcast(new, self.groups.leaders[simulator])
        return new if isinstance(new, MpidoError) else np.r_[known, new[len(known) :]]

    def _read_truth(self) -> None:
        values = self.simulated
        if len(values) < len(self.timetable.readings):
            if isinstance(new := self._simulate(self.timetable, values), Stopped):
                return
            if isinstance(new, MpidoError):
                raise new
            values = new
        self.timetable = self.timetable.with_values(values)
        for path in (self.folder.twin_observations, self.folder.readings) if self.world.rank == 0 else ():
            with writing(path):
                write_table(self.timetable.readings, path)

    def _work(self) -> list[Outcome]:
        cycles = range(self.done, min((self.done // self.round + 1) * self.round, self.total))
        behind = [name for name, done in self.standing.done.items() if done < cycles.stop]
        if len(self.groups) < len(self.homes):
            behind.sort(key=self.homes.__getitem__)  # so that few move
            plan = share_cycles(
                {name: self.standing.costs[name] for name in behind}, cycles, len(self.groups)
            )
        else:
            plan = [[Turn(name, cycles)] if name in behind else [] for name in self.standing.members]
        outcomes, self.homes = take_turns(self.worker, self.groups, plan, self.homes, self.timetable)
        return outcomes

    def _rearrange(self) -> list[Outcome]:
        """Share the ranks out anew, after candidates have retired or come back."""
        members = self.standing.members
        if min(len(members), len(self.homes)) < self.world.size:  # the groups' sizes change
            self.worker.close()
            self._form_groups()
        else:
            for name in self.homes.keys() - members:
                self.worker.release(name)
            self.homes = {name: self.homes.get(name, k % len(self.groups)) for k, name in enumerate(members)}
        self._wait()
        note = {"format": FORMAT, "retired": self.ledger.retired}
        on_root(self.world, lambda: write_json(self.folder.retirements, note))
        return self._take_up()

    def _wait(self) -> None:
        with self.watch("wait"):
            wait_for_all(self.world)

    def meet(self, outcomes: list[Outcome]) -> None:
        """The root collects the marginal likelihoods, and broadcasts the model distribution."""
        self._wait()
        stop = self.alarm.reason(self.worker.pace.cost) or "early" * self.worker.stopped
        if reports := self.world.gather((outcomes if self.groups.comm.rank == 0 else [], stop)):
            self.accounts.enter(outcome for each, _ in reports for outcome in each)
            self.standing = self._standing(stop := max((reason for _, reason in reports), key=len))
            self._show()
            margin, done = self.case.settings.retire, self.done
            if margin and done and not stop and (done % self.round == 0 or done == self.total):
                self.accounts.reconsider(done, margin)
                self.standing = self._standing(stop)
        self.standing = self.world.bcast(self.standing)

    def _standing(self, stop: str) -> Standing:
        accounts, members = self.accounts, [n for n in self.case.chosen if n not in self.ledger.retired]
        probabilities = accounts.probabilities(min(accounts.done.values(), default=self.total))
        done = {name: accounts.done[name] for name in members if name in accounts.done}
        return Standing(done, accounts.costs(), probabilities, members, stop)

    def _show(self) -> None:
        done = self.done if self.standing.done else self.ledger.cycles
        shown = {n: share for n, share in self.standing.probabilities.items() if n not in self.ledger.retired}
        self.watcher(self.timetable.times[done - 1] if done else self.case.settings.time.start, shown, done)
        if (began := time.monotonic()) > self.summary_due and done < self.total and not self.addition:
            with self.watch("write"):
                write_json(self.folder.summary, self.ledger.summary(self._seconds([self.watch.read()])))
            self.summary_due = began + max(SUMMARY_INTERVAL, (time.monotonic() - began) / SUMMARY_SHARE)

    def _seconds(self, readings: list[dict[str, float]]) -> dict[str, float]:
        """Return each phase's mean over the ranks, plus what earlier sessions spent."""
        means = {phase: float(np.mean([each[phase] for each in readings])) for phase in readings[0]}
        return {phase: seconds + self.earlier.get(phase, 0.0) for phase, seconds in means.items()}

    def finish(self, stop: str) -> None:
        self._wait()
        self.ledger, twin, folder = self.world.bcast(self.ledger), None, self.folder
        if self.ledger.cycles and not stop:
            with self.watch("write"):
                twin = assemble(self.world, folder, self.ledger, self.timetable.readings, folder.results)
        seconds = self._seconds(self.world.allgather(self.watch.read()))

        def sign_off() -> None:
            write_json(folder.summary, self.ledger.summary(seconds, twin))
            if self.addition:
                write_json(folder.settings, self.addition)
                self.ledger.manifest.write(folder)
            write_json(folder.stopped if stop else folder.finished, {"format": FORMAT, "why": stop})

        if not (stop and self.addition):
            on_root(self.world, sign_off)
