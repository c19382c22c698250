"""A small process that starts a solver for one rank, and ends all that the solver leaves behind.

It reads a command from each line of its input, and answers with the exit status or with why the command did
not start. The solver's output goes to standard error. When the input closes, as it also does when the rank
is killed, it ends the solver and then itself. It runs as a script, with the standard library alone.
"""

import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
GRACE_SECONDS = 2.0  # for srun or mpiexec to end their own tasks
POLL_SECONDS = 0.01
UNHEEDED = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)  # the rank decides what they mean


def set_option(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def children() -> list[int]:
    """Return this process's children, where there is a /proc to tell."""
    found = []
    with suppress(OSError):
        for number in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
            with suppress(OSError), open(f"/proc/{number}/stat", "rb") as file:  # noqa: PTH123
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(number))
    return found


def has_children() -> bool:
    """Collect the children that have ended, and say whether any are left."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def end_all(group: int) -> None:
    """End the solver's process group, and those of its descendants that have left it."""

    def send(number: int) -> None:
        with suppress(OSError):
            os.killpg(group, number)
        for child in children() if has_children() else ():
            with suppress(OSError):
                os.kill(child, number)

    send(signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    while has_children() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    send(signal.SIGKILL)
    while has_children() and time.monotonic() < deadline + GRACE_SECONDS:
        time.sleep(POLL_SECONDS)
        send(signal.SIGKILL)


def run(words: list[str], signals: int) -> int | str | None:
    """Return a command's exit status, or why it did not start, or None if the input closed meanwhile."""
    try:
        solver = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            start_new_session=True,
            preexec_fn=lambda: set_option(PR_SET_PDEATHSIG, signal.SIGKILL),  # in case this one is killed too
        )
    except OSError as error:
        return error.strerror
    while (status := solver.poll()) is None:
        if sys.stdin in select.select([sys.stdin, signals], [], [])[0]:
            break
        os.read(signals, 1024)
    end_all(solver.pid)
    return status


def main() -> None:
    set_option(PR_SET_CHILD_SUBREAPER, 1)  # orphans then become children of this process, and can be found
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGCHLD, *UNHEEDED):
        signal.signal(number, lambda *_: None)
    for line in sys.stdin:
        if (answer := run(json.loads(line), signals)) is None:
            return
        os.write(sys.stdout.fileno(), json.dumps(answer).encode())


if __name__ == "__main__":
    main()
