"""Carrying an ensemble by a user's solver: a call for each member, shared out over a group's ranks."""

import json
import math
import os
import shutil
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.dynamics.member_files import Generation, MemberFiles
from mpido.dynamics.stepping import MOST_LOST
from mpido.errors import DAMAGE, Diverged, MpidoError, Stopped, tell
from mpido.models.external.program import Call, Program
from mpido.models.external.restart_file import RestartFormat
from mpido.models.external.time_limit import TimeLimit
from mpido.parallel.communicator import Communicator

PATIENCE = (1.0, 3.0)  # of the usual time limit, in each attempt
MOST_LOGS = 200
LONG_AGO = 10**9  # a time of modification by which a file shows that it was not written
UNWRITTEN = "ended without writing the file {state}, which it must carry on in place"


class Leg(NamedTuple):
    """What one member is to do."""

    member: int
    source: Path  # the file that it starts from
    row: Array  # which corrects that
    parameters: dict[str, float]
    start: float
    end: float


class Arrival(NamedTuple):
    """What became of a member."""

    row: Array | None  # None if it was lost
    cause: str = ""  # of its last failure, with the place of the log
    failures: int = 0
    has_written: bool = False


class MemberRuns:
    """`carry` has the arguments of a `System`'s step. Every rank gives all the members, and gets them all.

    Members that `are_redrawn` by each analysis, as by the global one, have no files of their own.
    """

    def __init__(
        self, program: Program, restart: RestartFormat, folder: Path, ranks: Communicator, are_redrawn: bool
    ) -> None:
        self.program, self.restart, self.ranks, self.are_redrawn = program, restart, ranks, are_redrawn
        self.files, self.logs = MemberFiles(folder / "scratch", ranks), folder / "failures"
        self.time_limit = TimeLimit(program.settings.timeout, folder / "durations.json")
        self.earlier_failures = Counter(retried=0, replaced=0)  # before the first generation
        self.must_write: bool | None = None  # whether the solver writes its file, once that is known
        self._divergence: tuple[tuple, Diverged] | None = None

    def carry(self, states: Array, parameters: Mapping[str, Array], start: float, end: float) -> Array:
        """Return the states at `end`, with NaN for lost members. Raises Diverged if too many are lost."""
        request = (start, end, hash(states.tobytes()))
        if self._divergence and self._divergence[0] == request:  # shorter steps are nothing to a solver
            raise self._divergence[1]
        self.files.keep_between(-math.inf, start)
        earlier, count = self.files.generations.get(start), len(states)
        values = [{name: float(column[k, 0]) for name, column in parameters.items()} for k in range(count)]
        sources = self._sources(earlier, states)
        legs = [Leg(k, sources[k], states[k], values[k], start, end) for k in range(count)]
        failures = (earlier.failures if earlier else self.earlier_failures).copy()
        new = Generation(self.files.new_folder(), count, failures)
        try:
            arrivals = self._judged(self._run_all(legs, new), new, end)
        except MpidoError as error:
            self.files.discard(new.folder)
            self._divergence = (request, error) if isinstance(error, Diverged) else None
            raise
        self.files.generations[end] = new
        return np.array([np.full(states.shape[1], np.nan) if a.row is None else a.row for a in arrivals])

    def _sources(self, earlier: Generation | None, states: Array) -> list[Path]:
        """Return each member's file. One that has none takes that of the member whose state is nearest."""
        if earlier is None:
            return [self.program.settings.state] * len(states)
        files = [earlier.file(member) for member in range(earlier.members)]
        present = self.ranks.once(lambda: [file for file in files if file.exists()])
        own, usable = dict(enumerate(files)), set() if self.are_redrawn else set(present)
        if not (orphans := [k for k in range(len(states)) if own.get(k) not in usable]):
            return files[: len(states)]
        spread = np.maximum(states.std(axis=0), 1e-9 * np.abs(states).max(axis=0)) + 1e-100

        def distances(number: int) -> Array:
            return np.linalg.norm((states[orphans] - self.restart.read(present[number])) / spread, axis=1)

        nearest = np.argmin(self.ranks.map(distances, len(present)), axis=0)
        own |= {member: present[number] for member, number in zip(orphans, nearest, strict=True)}
        return [own[member] for member in range(len(states))]

    def _run_all(self, legs: list[Leg], new: Generation) -> dict[int, Arrival]:
        """Run this rank's members in turn, until too many are lost, and return all the ranks' arrivals."""
        mine: dict[int, Arrival] = {}
        error, lost = None, 0
        try:
            with closing(self.program):
                for leg in legs[self.ranks.rank :: self.ranks.size]:
                    mine[leg.member] = self._run(leg, new)
                    lost += mine[leg.member].row is None
                    if lost > MOST_LOST * len(legs):
                        break
        except MpidoError as own:
            error = own
        except OSError as own:
            error = MpidoError(f"{own.filename or new.folder}: {own.strerror}")
        shares = self.ranks.each((mine, error))
        for _, error in shares:
            if error:
                raise error
        return dict(sorted(pair for share, _ in shares for pair in share.items()))

    def _run(self, leg: Leg, new: Generation) -> Arrival:
        cause = ""
        for attempt, patience in enumerate(PATIENCE):
            if self.program.must_stop():
                raise Stopped
            call, row, has_written = self.attempt(leg, new, patience)
            if not call.fault:
                self.time_limit.note(leg.end - leg.start, call.seconds)
                self.must_write = has_written or self.must_write
                return Arrival(row, cause, attempt, has_written)
            cause = f"{call.cause}; see {self._keep_log(leg, attempt, call)}"
        return Arrival(None, cause, len(PATIENCE))

    def attempt(self, leg: Leg, new: Generation, patience: float = 1.0) -> tuple[Call, Array | None, bool]:
        """Call the solver once, in a new folder. Return also the row, and whether it wrote its file."""
        folder, settings = new.folder / f"work-{leg.member}", self.program.settings
        state, parameters = folder / settings.state.name, folder / "parameters.json"
        times = {key: np.format_float_positional(getattr(leg, key), trim="-") for key in ("start", "end")}
        values = {"state": state, "parameters": parameters, "folder": folder, "member": leg.member, **times}
        folder.mkdir()
        try:
            shutil.copyfile(leg.source, state)
            self.restart.write(state, leg.row)
            os.utime(state, (LONG_AGO, LONG_AGO))
            parameters.write_text(json.dumps(settings.constants | leg.parameters, default=str), "utf-8")
            call = self.program.call(values, lambda: self.time_limit.seconds(leg.end - leg.start, patience))
            row, fault = (None, call.fault) if call.fault else self._result(state)
            has_written = not fault and state.stat().st_mtime != LONG_AGO
            if not fault and not has_written and self.must_write:  # some solvers blow up with status 0
                fault = UNWRITTEN
            if not fault:
                # A link would dangle once the folder has gone.
                (shutil.copyfile if state.is_symlink() else shutil.move)(state, new.file(leg.member))
            return call._replace(fault=fault), row, has_written
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _result(self, state: Path) -> tuple[Array | None, str]:
        try:
            row = self.restart.read(state)
        except FileNotFoundError:
            return None, "removed the file {state}, which it must carry on in place"
        except (*DAMAGE, RuntimeError) as error:
            wanted = ", ".join(self.restart.bounds)
            return None, f"left a file in which {wanted} cannot be read as in the first state ({error})"
        if missing := np.count_nonzero(~np.isfinite(row)):
            return None, f"returned NaN or fill values, in {missing:,} of {len(row):,} entries"
        return row, ""

    def _keep_log(self, leg: Leg, attempt: int, call: Call) -> Path:
        self.logs.mkdir(parents=True, exist_ok=True)
        path = self.logs / f"to-{leg.end:.10g}-member-{leg.member}-attempt-{attempt + 1}.log"
        if not path.exists() and len(list(self.logs.iterdir())) >= MOST_LOGS:
            path = self.logs / f"latest-of-member-{leg.member}.log"
        lines = [call.command, f"with {json.dumps(leg.parameters)}", call.fault, "", call.output]
        path.write_text("\n".join(lines), "utf-8", "backslashreplace")
        return path

    def _judged(self, arrivals: dict[int, Arrival], new: Generation, end: float) -> list[Arrival]:
        """Count the failures into the generation, and tell of them. Raises Diverged if they are too many."""
        was_unknown = self.must_write is None
        self.must_write = bool(self.must_write) or any(arrival.has_written for arrival in arrivals.values())
        for member, arrival in arrivals.items():
            if self.must_write and arrival.row is not None and not arrival.has_written:
                arrivals[member] = Arrival(None, UNWRITTEN, 1)
                self.ranks.once(new.file(member).unlink)
        lost = [member for member, arrival in arrivals.items() if arrival.row is None]
        if len(lost) > MOST_LOST * new.members:
            who = (
                f"over {MOST_LOST:.0%} of the {new.members} members" if new.members > 1 else "its only member"
            )
            raise Diverged(
                f"the solver failed for {who} on the way to t = {end:g}: it {arrivals[lost[0]].cause}"
            )
        failed = [member for member, arrival in arrivals.items() if arrival.failures]
        new.failures.update(retried=len(failed), replaced=len(lost))
        if self.ranks.rank == 0 and failed:
            counts = f"{len(failed)} member(s) tried again and {len(lost)} replaced"
            tell(f"{counts} on the way to t = {end:g}: the solver {arrivals[(lost or failed)[0]].cause}")
        if self.ranks.rank == 0 and was_unknown and not self.must_write:
            tell(f"the solver {UNWRITTEN}; so the state stands still")
        return list(arrivals.values())
