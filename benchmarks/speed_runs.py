"""The cost of whole runs, through the real command."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from runs import OUT, command, run, summary

from mpido.storage.history import History

# A child's peak memory starts from its parent's, so a small process stands between.
PEAK_OF = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"""


def full_run(released):
    """Return the phases of the full obstacle run on two ranks, its largest rank's memory, and its wall time.

    That is set beside the `released` checkout's. A short run first compiles the kernels of each.
    """

    def timed(name, source):
        options = {"cwd": source, "env": os.environ | {"PYTHONPATH": str(source)}}
        short = command(name, "obstacle", changes={"grid.spacing": 0.25, "time.end": 3})
        subprocess.run(short, check=True, stdout=subprocess.DEVNULL, **options)
        began = time.perf_counter()
        peak = subprocess.check_output([sys.executable, "-c", PEAK_OF, *command(name, "obstacle")], **options)
        return time.perf_counter() - began, float(peak)

    wall, megabytes = timed("obstacle", Path(__file__).resolve().parents[1])
    earlier = timed("speed/released", released.resolve())[0] if released else None
    return {"phases": summary("obstacle")["seconds"], "megabytes": megabytes, "walls": [wall, earlier]}


def throughput(rounds, *words):
    """Return the seconds of runs on two ranks and, between them, of two one-rank runs side by side."""

    def shared():
        return run("speed/shared", "obstacle", *words)["seconds"]["total"]

    def alone():
        names = ("speed/left", "speed/right")
        both = [subprocess.Popen(command(n, "obstacle", *words, ranks=1), stdout=sys.stderr) for n in names]
        assert [process.wait() for process in both] == [0, 0]
        return sum(summary(name)["seconds"]["total"] for name in names) / 2

    times = [shared(), *(job() for _ in range(rounds) for job in (alone, shared))]
    return {"shared": times[::2], "alone": times[1::2]}


def start_up():
    """Return the seconds from the command until a candidate has stored its first steps, on two ranks."""
    words, folder = command("speed/start", "obstacle", "--checkpoint-every", 0), OUT / "speed" / "start"
    shutil.rmtree(folder, ignore_errors=True)
    # Python keeps its own compiled files too, as it does for users.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    began = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=variables) as run:
        while not any(folder.glob("pieces/model-*/checkpoints/000000-000002.h5")):
            assert run.poll() is None
            time.sleep(0.01)
        seconds = time.perf_counter() - began
        run.terminate()
    return seconds


def memory_growth():
    """Return the resident megabytes of a small case after 100 and after 1,000 cycles."""
    changes = {"grid.spacing": 0.5, "do.samples": 500, "time.every": 0.25, "time.end": 300}
    words = command("speed/long", "obstacle", "--only", "circle", changes=changes, ranks=1)
    pieces, found = OUT / "speed" / "long" / "pieces", {}
    shutil.rmtree(pieces.parent, ignore_errors=True)
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        for cycles in (100, 1000):
            while not any(len(History(own)) >= cycles for own in pieces.glob("model-*")):
                assert process.poll() is None
                time.sleep(0.005)
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            found[str(cycles)] = pages * os.sysconf("SC_PAGE_SIZE") / 2**20
    return found
