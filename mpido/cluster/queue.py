"""Asking SLURM about a job."""

import subprocess


def queue_state(number: str) -> str:
    """Return a job's state in lower case, or "" if SLURM does not know it or is not here."""
    words = ["squeue", "--noheader", "--format=%T", f"--jobs={number}"]
    try:
        return subprocess.run(words, capture_output=True, text=True, timeout=20).stdout.strip().lower()
    except (OSError, subprocess.TimeoutExpired):
        return ""
