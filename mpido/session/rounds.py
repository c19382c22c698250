"""A whole run: the groups work through rounds of cycles, and the root keeps the model distribution."""

import math
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.analysis import FilterState
from mpido.assimilation.filter import Assimilator
from mpido.assimilation.schedule import Schedule
from mpido.assimilation.stopwatch import Stopwatch
from mpido.case.case import Case
from mpido.errors import MpidoError, Stopped, tell
from mpido.observations.write import write_table
from mpido.parallel.groups import Groups
from mpido.parallel.load_balance import Turn, round_length, rounds_at_once, share_cycles
from mpido.parallel.mpi import MPI
from mpido.parallel.stopping import StopSignal
from mpido.parallel.world import on_root, wait_for_all
from mpido.session.checkpointer import CheckpointPolicy
from mpido.session.cost import candidate_costs
from mpido.session.relay import take_turns
from mpido.session.standings import Standings
from mpido.session.warm_up import compile_once
from mpido.session.worker import Outcome, Worker
from mpido.storage.folder import Folder
from mpido.storage.formats import FORMAT, write_json, writing
from mpido.storage.history import History
from mpido.storage.ownership import is_own
from mpido.storage.readings import store_table
from mpido.storage.results import assemble
from mpido.storage.summary import RunPosterior, cycles_to_beat, sign_off

T = TypeVar("T")
SUMMARY_INTERVAL = 2.0  # seconds, at least
SUMMARY_SHARE = 0.005  # of the root's time, at most
Report = tuple[list[Outcome], str]  # with any reason to stop
Watcher = Callable[[float, dict[str, float], int], None]  # time, probabilities, cycles done


class Beginning(NamedTuple):
    """What a session starts from: nothing, or what earlier sessions stored."""

    posterior: RunPosterior
    schedule: Schedule
    simulated: Array = np.zeros(0)  # the values of a twin's readings so far
    seconds: dict[str, float] | None = None  # that earlier sessions spent, by phase
    addition: bool = False  # to a finished run, in whose files it shows only when complete


class Progress(NamedTuple):
    """What every rank learns at a meeting."""

    done: dict[str, int]  # the cycles that each candidate in the running has finished
    costs: dict[str, float]
    probabilities: dict[str, float]
    members: list[str]  # the chosen candidates, less those retired
    stop: str  # why to stop early, if at all


def _joined(first: Report, second: Report) -> Report:
    """Reports meet in pairs, so that the root need not read one from every rank."""
    return first[0] + second[0], max(first[1], second[1], key=len)


class Session:
    """One stretch of work on a run: from its priors or checkpoints to its last cycle, or to a stop.

    The ranks form groups, and each group's `Worker` filters some candidates. After each round of cycles all
    meet: the root enters the marginal likelihoods in its `Standings`, and broadcasts the `Progress`.

    Every rank holds one, and calls `start`, `advance`, `close` and `finish` together, in that order.

    Until it is closed, only the root's model posterior is up to date.
    """

    def __init__(
        self,
        case: Case,
        beginning: Beginning,
        folder: Folder,
        world: MPI.Comm,
        watcher: Watcher,
        stop_signal: StopSignal,
        checkpoint_every: float | None = None,
    ) -> None:
        self.case, self.folder, self.world = case, folder, world
        self.watcher, self.stop_signal, self.checkpoint_every = watcher, stop_signal, checkpoint_every
        self.posterior, self.schedule, self.simulated, self.earlier, self.addition = beginning
        self.watch, self.summary_due = Stopwatch(), -math.inf
        self.shown = on_root(world, lambda: cycles_to_beat(folder, self.posterior))
        self.standings = Standings(self.posterior, candidate_costs(case))
        self.total = len(self.schedule.times)
        self.round = round_length(min(world.size, len(case.chosen)), len(case.chosen))
        self.standing = self._standing("")
        self._form_groups()

    @property
    def done(self) -> int:
        return min(self.standing.done.values(), default=self.total)

    def _form_groups(self) -> None:
        members = self.standing.members
        self.groups = Groups(self.world, [self.standings.estimates[name] for name in members])
        self.homes = {name: k % len(self.groups) for k, name in enumerate(members)}
        policy = CheckpointPolicy(
            self.groups.comm, self.stop_signal, self.watch, self.checkpoint_every, self.schedule.anchors
        )
        self.worker = Worker(self.case, self.folder, policy)

    def start(self) -> None:
        """Make the priors, or load the checkpoints, and simulate a twin's readings."""
        compile_once(self.world)
        outcomes = self._take_up()
        if self.case.is_twin:
            self._read_truth()
        self._meet(outcomes)

    def advance(self) -> str:
        """Work to the end of the schedule and return "", or return why it stopped early."""
        while (changed := set(self.standing.members) != set(self.homes)) or (
            self.done < self.total and not self.standing.stop
        ):
            self._meet(self._rearrange() if changed else self._work())
        return self.standing.stop if self.done < self.total else ""

    def extend(self, schedule: Schedule) -> MpidoError | None:
        """Give a twin later readings to go on to, or return why its truth could not be read."""
        if isinstance(values := self._simulate(schedule, self.schedule.columns["value"][:]), MpidoError):
            return values
        self.schedule, self.total = schedule.with_values(values), len(schedule.times)
        times, starts = schedule.times.tolist(), schedule.starts.tolist()
        manifest = self.posterior.manifest
        counts, new = manifest.observations, len(values) - manifest.starts[-1]
        counts = counts | {key: counts[key] + new for key in ("read", "used")}
        self.posterior.manifest = replace(manifest, times=times, starts=starts, observations=counts)
        self.worker.observation_models.clear()
        return None

    def ask(
        self, names: Iterable[str], job: Callable[[str, Assimilator, FilterState, MPI.Comm], T]
    ) -> dict[str, T]:
        """Do a job with some candidates' filter states, each on its own group. The root gets the answers."""
        worker, names = self.worker, list(names)
        mine = [name for name in names if self.homes[name] == self.groups.mine]
        own = {
            name: job(name, worker.assimilators[name], worker.estimates[name], worker.comm) for name in mine
        }
        self._wait()
        parts = self.world.gather(own if self.groups.comm.rank == 0 else {}) or []
        return {name: part[name] for name in names for part in parts if name in part}

    def close(self) -> None:
        """Leave every candidate on disk, and give every rank the model posterior."""
        self.worker.close()
        self._wait()
        self.posterior = self.world.bcast(self.posterior)

    def _take_up(self) -> list[Outcome]:
        """Make the priors of this group's newcomers, or load their checkpoints."""
        mine = [name for name in self.standing.done if self.homes[name] == self.groups.mine]
        newcomers = [name for name in mine if name not in self.worker.checkpointers]
        return [outcome for name in newcomers for outcome in self.worker.take_up(name)]

    def _simulate(self, schedule: Schedule, known: Array) -> Array | MpidoError:
        """Return on every rank the truth's readings, of which the first are known, or why there are none."""
        simulator = len(self.homes) % len(self.groups)
        new = self.worker.simulate_truth(schedule) if simulator == self.groups.mine else None
        self._wait()
        new = self.world.bcast(new, self.groups.leaders[simulator])
        return new if isinstance(new, MpidoError) else np.r_[known, new[len(known) :]]

    def _read_truth(self) -> None:
        """Give a twin's readings their values, running its truth unless they are all stored."""
        values = self.simulated
        stored = on_root(self.world, lambda: len(History(self.folder.of(None))))
        if len(values) < len(self.schedule.readings) or stored < self.total:
            if isinstance(new := self._simulate(self.schedule, values), Stopped):
                return
            if isinstance(new, MpidoError):
                raise new
            values = new
        self.schedule, self.simulated = self.schedule.with_values(values), values
        on_root(self.world, self.store_twins_readings)

    def store_twins_readings(self) -> None:
        """Store them in the run, and as observations.csv for the user. On the root alone."""
        readings, path = self.schedule.readings, self.folder.twin_observations
        name = store_table(self.folder, readings)
        self.posterior.manifest = replace(self.posterior.manifest, readings={"used": name})
        self.posterior.manifest.write(self.folder)
        if os.path.lexists(path) and not is_own(self.folder, path):
            tell(f"{path} is not the twin's own table, and stays as it is")
            return
        with writing(path):
            write_table(readings, path)

    def _next_meeting(self) -> int:
        """Return the count of cycles by then. Who retires must not depend on the clock."""
        done, joined = self.done // self.round, 1
        if self.round > 1 and not self.case.settings.retire:
            cycle_seconds = sum(self.standing.costs[name] for name in self.standing.done) / len(self.groups)
            joined = rounds_at_once(self.round * cycle_seconds, done)
        return (done + joined) * self.round

    def _work(self) -> list[Outcome]:
        """Share out the next round's cycles, and run this group's."""
        cycles = range(self.done, min(self._next_meeting(), self.total))
        behind = [name for name, done in self.standing.done.items() if done < cycles.stop]
        if len(self.groups) < len(self.homes):
            behind.sort(key=self.homes.__getitem__)  # so that few move
            costs = {name: self.standing.costs[name] for name in behind}
            plan = share_cycles(costs, cycles, len(self.groups))
        else:
            plan = [[Turn(name, cycles)] if name in behind else [] for name in self.standing.members]
        outcomes, self.homes = take_turns(self.worker, self.groups, plan, self.homes, self.schedule)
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
        on_root(self.world, self._store_retirements)
        return self._take_up()

    def _store_retirements(self) -> None:
        self.posterior.manifest = replace(self.posterior.manifest, retired=dict(self.posterior.retired))
        self.store_twins_readings() if self.case.is_twin else self.posterior.manifest.write(self.folder)

    def _wait(self) -> None:
        with self.watch("wait"):
            wait_for_all(self.world)

    def _meet(self, outcomes: list[Outcome]) -> None:
        """The root collects the marginal likelihoods, and broadcasts the model distribution."""
        if len(self.groups) > 1:  # one group's ranks arrive together
            self._wait()
        stop = self.stop_signal.reason(self.worker.policy.cost) or "early" * self.worker.stopped
        if report := self.world.reduce((outcomes if self.groups.comm.rank == 0 else [], stop), op=_joined):
            self.standings.enter(report[0])
            self.standing = self._standing(stop := report[1])
            self._show()
            margin, done = self.case.settings.retire, self.done
            if margin and done and not stop and (done % self.round == 0 or done == self.total):
                self.standings.reconsider(done, margin)
                self.standing = self._standing(stop)
        self.standing = self.world.bcast(self.standing)

    def _standing(self, stop: str) -> Progress:
        standings, members = self.standings, [n for n in self.case.chosen if n not in self.posterior.retired]
        probabilities = standings.probabilities(min(standings.done.values(), default=self.total))
        done = {name: standings.done[name] for name in members if name in standings.done}
        return Progress(done, standings.costs(), probabilities, members, stop)

    def _show(self) -> None:
        done = self.done if self.standing.done else self.posterior.cycles
        probabilities, retired = self.standing.probabilities, self.posterior.retired
        shown = {name: share for name, share in probabilities.items() if name not in retired}
        self.watcher(self.schedule.times[done - 1] if done else self.case.settings.time.start, shown, done)
        if (began := time.monotonic()) > self.summary_due and done < self.total:
            with self.watch("write"):
                self._summarise(self._seconds([self.watch.read()]))
            self.summary_due = began + max(SUMMARY_INTERVAL, (time.monotonic() - began) / SUMMARY_SHARE)

    def _summarise(self, seconds: dict[str, float]) -> None:
        """Write the summary of an unfinished run, unless the one that is there says more."""
        if self.posterior.cycles >= self.shown and not self.addition:
            write_json(self.folder.summary, self.posterior.summary(seconds))
            self.shown = self.posterior.cycles

    def _seconds(self, readings: list[dict[str, float]]) -> dict[str, float]:
        """Return each phase's mean over the ranks, plus what earlier sessions spent."""
        means = {phase: float(np.mean([each[phase] for each in readings])) for phase in readings[0]}
        return {phase: seconds + (self.earlier or {}).get(phase, 0.0) for phase, seconds in means.items()}

    def seconds(self) -> dict[str, float]:
        return self._seconds(self.world.allgather(self.watch.read()))

    def finish(self, stop: str) -> None:
        """Write the results or, after a stop, the note that says why there are none yet."""
        twin, folder = None, self.folder
        if self.posterior.cycles and not stop:
            with self.watch("write"):
                twin = assemble(self.world, folder, self.posterior, self.schedule.readings)
        seconds = self.seconds()

        def note_stop() -> None:
            self._summarise(seconds)
            write_json(folder.stopped, {"format": FORMAT, "why": stop})

        if not stop:
            on_root(self.world, lambda: sign_off(folder, self.posterior, seconds, twin))
        elif not self.addition:
            on_root(self.world, note_stop)
