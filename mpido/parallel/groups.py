"""The one place where ranks are split into groups. Importing this module starts MPI."""

from collections.abc import Sequence

from mpido.parallel.load_balance import group_sizes
from mpido.parallel.mpi import MPI
from mpido.parallel.world import sleep_until, wait_for_all


class Groups:
    """One group a candidate, sized by its cost; or, with too few ranks for that, one group a rank."""

    def __init__(self, world: MPI.Comm, costs: Sequence[float]) -> None:
        self.world, self.sizes = world, group_sizes(world.size, costs)
        self.leaders = [sum(self.sizes[:group]) for group in range(len(self.sizes))]
        self.mine = max(group for group, leader in enumerate(self.leaders) if leader <= world.rank)
        self.comm = world.Split(self.mine, world.rank)

    def __len__(self) -> int:
        return len(self.sizes)

    def tell(self, group: int, tag: int) -> None:
        """Let another group go on from `wait_for`."""
        if self.comm.rank == 0:
            self.world.send(None, self.leaders[group], tag)

    def wait_for(self, group: int, tag: int) -> None:
        if self.comm.rank == 0:
            sleep_until(lambda: self.world.Iprobe(self.leaders[group], tag))
            self.world.recv(source=self.leaders[group], tag=tag)
        wait_for_all(self.comm)
