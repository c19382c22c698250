"""What mpido uses of `mpi4py.MPI` on a single rank, under the same names, for machines without MPI."""

import pickle
from enum import Enum
from typing import Any, Self

Op = Enum("Op", ["SUM", "MAX", "LAND", "LOR"])
SUM, MAX, LAND, LOR = Op
COMM_TYPE_SHARED = 0


class Request:
    def Test(self) -> bool:
        return True


class Comm:
    """A rank that is alone: nothing waits, and whatever it sends comes straight back."""

    rank, size = 0, 1

    def bcast(self, value: Any, root: int = 0) -> Any:
        return pickle.loads(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))  # a copy, as from mpi4py

    def allreduce(self, value: Any, op: Any = SUM) -> Any:
        return self.bcast(value)

    def reduce(self, value: Any, op: Any = SUM, root: int = 0) -> Any:
        return self.bcast(value)

    def gather(self, value: Any, root: int = 0) -> list[Any]:
        return [self.bcast(value)]

    def allgather(self, value: Any) -> list[Any]:
        return self.gather(value)

    def Barrier(self) -> None:
        pass

    def Ibarrier(self) -> Request:
        return Request()

    def Dup(self) -> Self:
        return self

    def Split(self, color: int = 0, key: int = 0) -> Self:
        return self

    def Split_type(self, split_type: int, key: int = 0) -> Self:
        return self

    def Free(self) -> None:
        pass


COMM_WORLD = COMM_SELF = Comm()
