"""The one place where ranks are split into groups. Importing this module starts MPI."""

from collections.abc import Sequence

from mpi4py import MPI

from mpido.parallel.schedule import group_sizes


class Groups:
    """One group a candidate, sized by its cost; or, with too few ranks for that, one group a rank."""

    def __init__(self, world: MPI.Comm, costs: Sequence[float]) -> None:
        self.world, self.sizes = world, group_sizes(world.size, costs)
        self.leaders = [sum(self.sizes[:group]) for group in range(len(self.sizes))]
        self.mine = max(group for group, leader in enumerate(self.leaders) if leader <= world.rank)
        self.comm = world.Split(self.mine, world.rank)

    def __len__(self) -> int:
        return len(self.sizes)
