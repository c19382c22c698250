"""The equations of the cells that ranks share, reduced level by level on ever larger boxes of ranks.

A box eliminates the cells between its quarters. On an edge between two boxes, the other edges' pressures can
make only a few smooth shapes, to rounding. So a few of its cells, a skeleton, stand for all from then on, and
a box's dense equations, its front, hardly grow with it. This is a hierarchical interpolative factorisation.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from mpi4py import MPI
from scipy import linalg

from mpido.arrays import Array
from mpido.discretisation.splitting import levels_of, team_size

NEGLIGIBLE = 1e-14  # of an edge's coupling to other cells, which is about one at most
SLOTS = 2**24  # for one task's outputs
T = TypeVar("T")
Edge = tuple[int, int]  # the leaders of the box that owns its cells, and of the box beyond


class Feed(NamedTuple):
    """Parts of some cells' right-hand sides, among the outputs of a task of the level below."""

    team: tuple[int, ...]
    slots: Array
    cells: Array

    def of(self, cells: Array) -> "Feed":
        wanted = np.isin(self.cells, cells)
        return Feed(self.team, self.slots[wanted], self.cells[wanted])


class Rim(NamedTuple):
    """The cells that a box shares with others, and its part of their equations."""

    cells: Array  # their numbers, rising
    ranks: Array  # (3, cell): the owner, and those of the faces to its east and north
    matrix: Array
    ground: Array  # what each row sums to
    feeds: list[Feed]


class Task(NamedTuple):
    """A part of a solve, whose rows a team divides. Blocks turn inputs into outputs, and transposed, back.

    The level above replaces the first outputs, which are right-hand sides, by their solutions.
    """

    team: tuple[int, ...]
    first_slot: int
    cells: Array  # of the inputs
    feeds: list[Feed]
    blocks: list[Array]  # in the order in which they act


class Side(NamedTuple):
    """What a box knows of one of its edges, and of the corners whose right-hand sides go with it."""

    leader: int
    cells: Array
    corners: Array
    inner: Array
    matrix: Array  # of the edge
    coupling: Array  # to the rest of the rim
    weights: tuple[Array, Array]  # thin factors: from the inner cells' right-hand sides to those of these
    feeds: list[Feed]


class Skeleton(NamedTuple):
    cells: Array
    basis: Array  # gives the whole edge from them
    feeds: list[Feed]  # that are now this box's to hand on


def post(comm: MPI.Comm, letters: Iterable[tuple[int, T]]) -> list[T]:
    """Send each item to its rank, and return those that came, in the order of their senders. Collective."""
    sent: list[list[T]] = [[] for _ in range(comm.size)]
    for rank, item in letters:
        sent[rank].append(item)
    own, sent[comm.rank] = sent[comm.rank], []  # which need no copy
    received = comm.alltoall(sent)
    received[comm.rank] = own
    return [item for items in received for item in items]


def _summing_to(ground: Array, matrix: Array) -> Array:
    """Set a diagonal from what the rows must sum to, as `factorise` sets a pivot."""
    matrix = (matrix + matrix.T) / 2
    np.fill_diagonal(matrix, 0)
    np.fill_diagonal(matrix, ground - matrix.sum(axis=1))
    return matrix


def _whitener(matrix: Array) -> Array:
    """Return the inverse of a Cholesky factor."""
    return linalg.lapack.dtrtri(np.linalg.cholesky(matrix), lower=1)[0] if len(matrix) else matrix


def _thin_factors(weights: Array) -> tuple[Array, Array]:
    left, sizes, right = np.linalg.svd(weights, full_matrices=False)
    return (left * sizes)[:, sizes > NEGLIGIBLE], right[sizes > NEGLIGIBLE]


def _wanted(feeds: Iterable[Feed], *cells: Array) -> list[Feed]:
    return [own for feed in feeds if len((own := feed.of(np.concatenate(cells))).cells)]


class Level(NamedTuple):
    """Boxes of up to `side` ranks each way. A box's first rank is its leader, which sets its equations up."""

    split: tuple[int, int]
    side: int

    def leader(self, ranks: Array) -> Array:
        x, y = (place - place % self.side for place in np.divmod(ranks, self.split[1]))
        return x * self.split[1] + y

    def team(self, leader: int, turn: int) -> tuple[int, ...]:
        """Return the ranks of a box's task. In a small box, all the tasks have the same."""
        x, y = divmod(leader, self.split[1])
        across, up = min(self.side, self.split[0] - x), min(self.side, self.split[1] - y)
        size = team_size(across * up)
        places = (divmod((turn * size + k) % (across * up // size * size), up) for k in range(size))
        return tuple(leader + i * self.split[1] + j for i, j in places)


class Front:
    """The sum of some quarters' equations, with the cells between the quarters eliminated."""

    def __init__(self, level: Level, leader: int, quarters: Sequence[Rim]) -> None:
        self.level, self.leader = level, leader
        self.feeds = [feed for quarter in quarters for feed in quarter.feeds]
        cells, firsts = np.unique(np.concatenate([own.cells for own in quarters]), return_index=True)
        ranks = np.hstack([own.ranks for own in quarters])[:, firsts]
        matrix, ground = np.zeros((len(cells),) * 2), np.zeros(len(cells))
        for quarter in quarters:
            places = np.searchsorted(cells, quarter.cells)
            matrix[np.ix_(places, places)] += quarter.matrix
            ground[places] += quarter.ground
        is_inner = (level.leader(ranks) == leader).all(axis=0)
        inner, rim = np.flatnonzero(is_inner), np.flatnonzero(~is_inner)
        self.inner, self.cells, self.ranks = cells[inner], cells[rim], ranks[:, rim]
        self.whitener = _whitener(matrix[np.ix_(inner, inner)])
        coupling = matrix[np.ix_(rim, inner)] @ self.whitener.T
        self.weights = -coupling @ self.whitener
        self.ground = ground[rim] + self.weights @ ground[inner]
        self.matrix = _summing_to(self.ground, matrix[np.ix_(rim, rim)] - coupling @ coupling.T)

    def inner_task(self) -> Task:
        team, feeds = self.level.team(self.leader, 0), _wanted(self.feeds, self.inner)
        return Task(team, 3 * self.leader * SLOTS, self.inner, feeds, [self.whitener])

    def sides(self) -> Iterator[tuple[Edge, Side]]:
        """A corner, which three boxes share, goes with this box's edge; its owner's goes with the eastern."""
        owner, east, north = self.level.leader(self.ranks)
        beyond = np.where((east == owner) | (north == self.leader) & (north != owner), north, east)
        is_corner = (owner != east) & (owner != north) & (east != north)
        diagonal = self.matrix.diagonal()
        scales = np.divide(1, np.sqrt(np.abs(diagonal)), out=np.zeros(len(diagonal)), where=diagonal > 0)
        for edge in sorted(set(zip(owner.tolist(), beyond.tolist(), strict=True))):
            is_on = (owner == edge[0]) & (beyond == edge[1])
            own, corners = np.flatnonzero(is_on & ~is_corner), np.flatnonzero(is_on & is_corner)
            others = np.setdiff1d(np.arange(len(self.cells)), own)
            blocks = self.matrix[np.ix_(own, own)], self.matrix[np.ix_(own, others)] * scales[others]
            cells = self.cells[own], self.cells[corners], self.inner
            weights = _thin_factors(self.weights[np.r_[own, corners]])
            yield edge, Side(self.leader, *cells, *blocks, weights, _wanted(self.feeds, *cells))

    def rim(self, skeletons: Sequence[tuple[Array, Skeleton]]) -> Rim:
        """Return the equations that are left, given each edge's cells and its skeleton."""
        basis, is_kept = np.eye(len(self.cells)), np.ones(len(self.cells), bool)
        for cells, skeleton in skeletons:
            own, kept = np.searchsorted(self.cells, cells), np.searchsorted(self.cells, skeleton.cells)
            is_kept[own], basis[np.ix_(own, kept)] = np.isin(own, kept), skeleton.basis
        basis = basis[:, is_kept]
        ground = basis.T @ (self.ground + self.matrix @ (basis.sum(axis=1) - 1))
        matrix = _summing_to(ground, basis.T @ self.matrix @ basis)
        feeds = [feed for _, skeleton in skeletons for feed in skeleton.feeds]
        return Rim(self.cells[is_kept], self.ranks[:, is_kept], matrix, ground, feeds)


def _split_edge(sides: Sequence[Side]) -> tuple[Array, Array, Array]:
    """Return an edge's skeleton, the basis that it gives, and white shapes that no other cell feels."""
    whitener = _whitener(np.sum([side.matrix for side in sides], axis=0))
    coupling = whitener @ np.hstack([side.coupling for side in sides])
    if not coupling.any():
        return np.zeros(0, int), whitener[:, :0], whitener
    axes, sizes, _ = np.linalg.svd(np.linalg.qr(coupling.T, "r").T)
    felt, unfelt = np.split(axes.T @ whitener, [np.count_nonzero(sizes > NEGLIGIBLE)])
    kept = np.sort(linalg.qr(felt, mode="r", pivoting=True)[1][: len(felt)])
    return kept, np.linalg.solve(felt[:, kept], felt).T, np.linalg.qr(unfelt, "r")  # whose zeros are skipped


def _edge_task(team: tuple[int, ...], first: int, sides: Sequence[Side]) -> tuple[Task, list[Skeleton]]:
    """Return the task that adds both boxes' inner cells into an edge and thins it, and each side's share."""
    edge, (kept, basis, unfelt) = sides[0].cells, _split_edge(sides)
    corners = np.unique(np.concatenate([side.corners for side in sides]))
    passed = np.r_[edge[kept], corners]
    block = np.zeros((len(edge) + len(corners),) * 2)
    block[: len(kept), : len(edge)], block[len(passed) :, : len(edge)] = basis.T, unfelt
    block[len(kept) : len(passed), len(edge) :] = np.eye(len(corners))
    blocks = [block]
    if any(len(side.inner) for side in sides):
        places = (np.r_[: len(edge), len(edge) + np.searchsorted(corners, side.corners)] for side in sides)
        lefts = (block[:, own] @ side.weights[0] for own, side in zip(places, sides, strict=True))
        rights = (side.weights[1] for side in sides)
        blocks = [linalg.block_diag(np.eye(len(block)), *rights), np.hstack([block, *lefts])]
    cells = np.concatenate([edge, corners, *(side.inner for side in sides)])
    feeds = [feed for side in sides for feed in side.feeds]
    feed = Feed(team, first + np.arange(len(passed)), passed)
    # Each output must be one box's to hand on, and that box must touch its cell.
    shares = [np.r_[edge[kept], sides[0].corners], np.setdiff1d(sides[-1].corners, sides[0].corners)]
    skeletons = [Skeleton(edge[kept], basis, _wanted([feed], share)) for share in shares[: len(sides)]]
    return Task(team, first, cells, feeds, blocks), skeletons


def plan_levels(comm: MPI.Comm, split: tuple[int, int], rim: Rim | None) -> Iterator[list[Task]]:
    """Yield this rank's tasks at each level, from its own `rim` upward. Collective."""
    for side in levels_of(split):
        level, tasks = Level(split, side), list[Task]()
        quarters = post(comm, [(int(level.leader(np.array(comm.rank))), rim)] if rim else [])
        front = Front(level, comm.rank, quarters) if quarters else None
        own = dict(front.sides()) if front else {}
        edges, replies = defaultdict(list), []
        for edge, each in post(comm, ((edge[0], (edge, each)) for edge, each in own.items())):
            edges[edge].append(each)
        for turn, (edge, sides) in enumerate(sorted(edges.items()), 1):
            task, skeletons = _edge_task(level.team(comm.rank, turn), (3 * comm.rank + turn) * SLOTS, sides)
            tasks.append(task)
            replies += [(each.leader, (edge, one)) for each, one in zip(sides, skeletons, strict=True)]
        thinned = [(own[edge].cells, skeleton) for edge, skeleton in post(comm, replies)]
        rim = front.rim(thinned) if front else None
        tasks += [front.inner_task()] if front and len(front.inner) else []
        yield post(comm, ((rank, task) for task in tasks for rank in task.team))
