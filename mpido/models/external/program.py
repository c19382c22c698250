"""Calling a user's solver once: its command line, its environment, its time limit and its output."""

import json
import os
import re
import select
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mpido.errors import Stopped
from mpido.models.external.solver_settings import SolverSettings
from mpido.parallel.launch import local_launch
from mpido.parallel.permission import check_permission

SUPERVISOR = [sys.executable, "-S", "-I", str(Path(__file__).with_name("supervisor.py"))]
JOB_STEP = ["srun", "--mpi=pmi2", "--kill-on-bad-exit", "--exact"]
LAUNCH = "{launch}"
PLACEHOLDER = re.compile(r"\{(state|parameters|start|end|folder|member)\}")
# What would make the solver take itself for one of mpido's ranks, or confine its job step to this rank's.
OF_THIS_RANK = re.compile(
    r"PMIX?_.*|OMPI_(COMM_WORLD|UNIVERSE|APP|MCA_(ess|orte|pmix)).*|PRTE_LAUNCHED|HYDI_.*|MPI_LOCAL.*|PALS_.*|"
    r"SLURM_(STEP.*|CPU_BIND.*|PROCID|LOCALID|NODEID|GTIDS|TASK_PID|OVERLAP|DISTRIBUTION|PMI.*|MPI_TYPE|"
    r"NNODES|NTASKS_PER_NODE|SRUN_COMM.*)"
)
LOG_BYTES = 50_000  # of the end of a call's output
POLL_SECONDS = 0.2


class Call(NamedTuple):
    command: str  # as a shell would take it
    fault: str  # what the solver did wrong, to follow its name; empty if nothing
    output: str
    seconds: float

    @property
    def cause(self) -> str:
        """The fault, with the solver's last words."""
        last = self.output.strip().splitlines()[-1:]
        return self.fault + "".join(f", after printing {line.strip()[-200:]!r}" for line in last)


class Program:
    """A solver's command, run in the case's folder. `close` ends every process that it has started."""

    def __init__(self, settings: SolverSettings, folder: Path, must_stop: Callable[[], bool]) -> None:
        check_permission(shlex.join([*settings.launcher, *settings.command]))
        self.settings, self.folder, self.must_stop = settings, folder, must_stop
        self._supervisor: subprocess.Popen[bytes] | None = None

    def words(self, values: Mapping[str, object]) -> list[str]:
        """Return the command line. What is filled in is never read again, by mpido or by a shell."""
        command = self.settings.command
        words = [PLACEHOLDER.sub(lambda found: str(values[found[1]]), word) for word in command]
        if LAUNCH not in command:
            return [*self._launch(), *words]
        at = command.index(LAUNCH)
        return [*words[:at], *self._launch(), *words[at + 1 :]]

    def _launch(self) -> list[str]:
        settings = self.settings
        if settings.ranks == 1 and not settings.launcher:
            return []
        if launcher := settings.launcher or ("SLURM_JOB_ID" in os.environ and JOB_STEP):
            return [*launcher, "-n", str(settings.ranks)]
        return local_launch(settings.ranks)[0]

    def call(self, values: Mapping[str, object], limit: Callable[[], float]) -> Call:
        """Run the command to its end, or for `limit()` seconds. Raises Stopped once the run must stop."""
        words, began = self.words(values), time.monotonic()
        answer, output = self._wait(self._started(words), lambda: time.monotonic() - began > limit())
        if answer is None:
            self.close()
            fault = f"had not ended after {limit():.3g} s (solver.timeout allows more)"
        else:
            fault = self._fault(answer, words[0])
        if fault and self.must_stop():  # the signal that stops the run may have reached the solver too
            raise Stopped
        return Call(shlex.join(words), fault, output.decode(errors="replace"), time.monotonic() - began)

    def _started(self, words: list[str]) -> subprocess.Popen[bytes]:
        if self._supervisor is None or self._supervisor.poll() is not None:
            self.close()
            self._supervisor = subprocess.Popen(
                SUPERVISOR,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self.folder,
                env={name: value for name, value in os.environ.items() if not OF_THIS_RANK.fullmatch(name)},
                start_new_session=True,  # so that it survives a kill of the ranks' group, to end the solver
            )
        assert self._supervisor.stdin
        self._supervisor.stdin.write(json.dumps(words).encode() + b"\n")
        return self._supervisor

    def _wait(
        self, supervisor: subprocess.Popen[bytes], is_late: Callable[[], bool]
    ) -> tuple[int | str | None, bytes]:
        """Return the supervisor's answer, or None if none comes in time, and the end of the output."""
        answers, log, output = supervisor.stdout, supervisor.stderr, b""
        assert answers and log
        while not (is_late() or self.must_stop()):
            ready = select.select([answers, log], [], [], POLL_SECONDS)[0]
            if log in ready and (text := log.read(LOG_BYTES)):
                output = (output + text)[-LOG_BYTES:]
            elif answers in ready:
                return json.loads(answers.read(LOG_BYTES) or str(-signal.SIGKILL)), output
        return None, output

    def _fault(self, answer: int | str, program: str) -> str:
        if isinstance(answer, int):
            if answer < 0:
                return f"was ended by signal {-answer} ({signal.strsignal(-answer)})"
            return f"ended with status {answer}" if answer else ""
        if not (path := self.folder / program).is_file():
            advice = f"there is no {path}" if "/" in program else "it is not on PATH"
        elif "/" not in program:
            advice = f"write ./{program} for the file beside the case"
        elif not os.access(path, os.X_OK):
            advice = f"make it executable with chmod +x {shlex.quote(str(path))}"
        else:
            advice = "a script's first line must name its interpreter after #!, and end as in Unix"
        return f"could not be started ({program}: {answer}): {advice}"

    def close(self) -> None:
        if self._supervisor:
            with suppress(BrokenPipeError), self._supervisor:  # closes its input, and waits for it
                self._supervisor = None
