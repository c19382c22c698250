"""What the tests share: the real command, real ranks and the outside data."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the outside data in ../shared are absent")

# Taken before any test starts MPI in this process, which adds variables that confuse a launcher.
ENVIRONMENT = {
    **os.environ,
    "PYTHONDONTWRITEBYTECODE": "",  # or each of the many processes would compile the package again
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1",
}


def call(*words, status=0, cwd=None, timeout=300, env=None):
    """Run a program, check its exit status, and return the finished process."""
    done = subprocess.run(
        [str(word) for word in words],
        cwd=cwd,
        env={**ENVIRONMENT, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def mpido(*words, **options):
    """Run the real command."""
    return call(sys.executable, "-m", "mpido", *words, **options)


def on_ranks(ranks, *words, **options):
    """Run Python with these arguments under mpiexec."""
    return call("mpiexec", "-n", ranks, sys.executable, *words, **options)
