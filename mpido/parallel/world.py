"""Acting and failing together. Importing this module starts MPI."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

from mpido.errors import MpidoError
from mpido.parallel.mpi import MPI
from mpido.parallel.sharing import broadcast

T = TypeVar("T")
POLL_SECONDS = 0.002  # the longest sleep
POLL_SHARE = 0.1  # of the wait so far, for which a rank sleeps. A barrier moves on only while it is awake.
GRACE_SECONDS = 3.0
STAGGER_SECONDS = 0.4  # between ranks, so that the first to abort is the only one to speak


def sleep_until(is_done: Callable[[], bool], patience: float = float("inf")) -> bool:
    """Leave the core to those still at work. False on a time-out."""
    began = time.monotonic()
    while not is_done():
        if (waited := time.monotonic() - began) > patience:
            return False
        time.sleep(min(POLL_SHARE * waited, POLL_SECONDS))
    return True


def wait_for_all(comm: MPI.Comm, patience: float = float("inf")) -> bool:
    """Sleep until every rank has arrived. False on a time-out."""
    return sleep_until(comm.Ibarrier().Test, patience)


def on_root(comm: MPI.Comm, job: Callable[[], T]) -> T:
    """Do the job on the root alone, and hand every rank its result or its MpidoError."""
    outcome: T | MpidoError | None = None
    if comm.rank == 0:
        try:
            outcome = job()
        except MpidoError as error:
            outcome = error
    wait_for_all(comm)
    shared: T | MpidoError = broadcast(comm, outcome)
    if isinstance(shared, MpidoError):
        raise shared
    return shared


@contextmanager
def together(comm: MPI.Comm) -> Iterator[None]:
    """Run a block with one thread a rank, so that an exception on any rank ends them all.

    An MpidoError that every rank meets is raised as usual; anything else aborts the job.
    """
    failures = comm.Dup()
    try:
        with threadpool_limits(1):
            yield
    except BaseException as error:
        known = isinstance(error, MpidoError)
        patience = GRACE_SECONDS + STAGGER_SECONDS * (comm.rank % 32)
        if comm.size == 1 or (known and wait_for_all(failures, patience)):
            raise
        print(f"mpido: {error}" if known else traceback.format_exc(), file=sys.stderr, flush=True)
        time.sleep(0.1)  # lets the launcher pass the message on
        comm.Abort(status := getattr(error, "exit_status", 1))
        os._exit(status)  # MPI_Abort may return before the launcher has acted
    finally:
        failures.Free()
