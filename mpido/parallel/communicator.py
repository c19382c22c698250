"""The ranks that share some work. Nothing here starts MPI."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from mpido.arrays import Array

if TYPE_CHECKING:
    from mpi4py import MPI

T = TypeVar("T")


class Communicator:
    """Sums and gathers over some ranks: here just one, so that the mathematics runs without MPI.

    `MpiCommunicator` does the same over many. Every method that has a `local` part is collective.
    """

    rank, size = 0, 1

    def sum(self, local: Array) -> Array:
        return local

    def max(self, local: float) -> float:
        return local

    def maxima(self, local: Array) -> Array:
        return local

    def each(self, local: T) -> list[T]:
        """Return every rank's value, in order."""
        return [local]

    def gather(self, local: Array) -> Array:
        """Join every rank's columns, in order."""
        return local

    def swap(self, items: Array, sent: Array, received: Array) -> Array:
        """Send so many of the items (item, ...) to each rank in turn, and return so many from each."""
        return items

    def share(self, count: int, rank: int | None = None) -> slice:
        """Return this rank's part of so many items, or another's."""
        rank = self.rank if rank is None else rank
        return slice(count * rank // self.size, count * (rank + 1) // self.size)

    def map(self, job: Callable[[int], T], count: int) -> list[T]:
        """Return [job(0), ..., job(count - 1)] on every rank, each having done some."""
        shares = self.each([job(index) for index in range(self.rank, count, self.size)])
        return [shares[index % self.size][index // self.size] for index in range(count)]

    def once(self, job: Callable[[], T]) -> T:
        """Do a job on one rank, so that all get the same bits."""
        return self.map(lambda _: job(), 1)[0]


SOLO = Communicator()


def communicator_of(comm: "MPI.Comm | None") -> Communicator:
    if comm is None:
        return SOLO
    from mpido.parallel.mpi_communicator import MpiCommunicator

    return MpiCommunicator(comm)
