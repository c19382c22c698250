"""Sharing independent jobs among MPI ranks. Without a communicator, MPI is never started."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from mpido.arrays import Array
from mpido.identify.climb import Objective

if TYPE_CHECKING:
    from mpi4py import MPI

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    comm: "MPI.Comm | None" = None
    progress: Callable[[str], None] | None = None
    pulse: Callable[[], None] = lambda: None  # called often from the main thread; it may raise to stop

    def map(self, job: Callable[[int], T], count: int) -> list[T]:
        """Return [job(0), ..., job(count - 1)] on every rank. Collective."""
        if self.comm is None:
            return [job(index) for index in range(count)]
        from mpido.parallel.world import wait_for_all

        mine = [job(index) for index in range(self.comm.rank, count, self.comm.size)]
        wait_for_all(self.comm)
        shares = self.comm.allgather(mine)
        return [shares[index % len(shares)][index // len(shares)] for index in range(count)]

    def once(self, job: Callable[[], T]) -> T:
        """Do a job on one rank, so that all get the same bits. Collective."""
        return self.map(lambda _: job(), 1)[0]

    def watched(self, objective: Objective) -> Objective:
        """Return the objective, with a pulse before each value."""

        def pulsing(point: Array) -> tuple[float, Array]:
            self.pulse()
            return objective(point)

        return pulsing

    def tell(self, message: str) -> None:
        """Report this rank's own progress."""
        if self.progress:
            self.progress(message)

    def announce(self, message: str) -> None:
        """Report what every rank knows."""
        if self.comm is None or self.comm.rank == 0:
            self.tell(message)
