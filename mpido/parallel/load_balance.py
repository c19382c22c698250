"""Who does what. These are plain functions of costs, the same on every rank."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

TURNS_PER_ROUND = 12  # cycles that a group runs between meetings, when it serves several candidates
ROUND_SECONDS = 10.0  # in which handing a candidate on through its checkpoint costs little


class Turn(NamedTuple):
    """A group's run of cycles for one candidate."""

    candidate: str
    cycles: range


class Stage(NamedTuple):
    cycles: int  # that the candidate has finished when it leaves
    group: int


def group_sizes(ranks: int, costs: Sequence[float]) -> list[int]:
    """Give each candidate a rank, and each further rank to whichever would finish last."""
    sizes = [1] * min(ranks, len(costs))
    for _ in range(ranks - len(sizes)):
        sizes[max(range(len(sizes)), key=lambda group: costs[group] / sizes[group])] += 1
    return sizes


def round_length(groups: int, candidates: int) -> int:
    """Return how many cycles pass between meetings: enough that whole cycles share out evenly."""
    return 1 if groups == 1 or groups >= candidates else math.ceil(TURNS_PER_ROUND * groups / candidates)


def rounds_at_once(seconds: float, done: int) -> int:
    """Return how many rounds of so many seconds to join. The first are short, while the costs settle."""
    return max(min(math.ceil(ROUND_SECONDS / seconds), done), 1)


def share_cycles(costs: Mapping[str, float], cycles: range, groups: int) -> list[list[Turn]]:
    """Return each group's turns, so that all finish together (McNaughton's wrap-around rule).

    A candidate that does not fit runs its first cycles at the start of the next group's round, and its last
    at the end of this one's, so that neither waits for the other.
    """
    plan: list[list[Turn]] = [[] for _ in range(groups)]
    left, group, load = len(cycles) * sum(costs.values()), 0, 0.0
    for name, cost in costs.items():
        target = max(left / (groups - group), len(cycles) * max(costs.values()))
        here = len(cycles) if group == groups - 1 else min(len(cycles), max(0, round((target - load) / cost)))
        if here:
            plan[group].append(Turn(name, cycles[len(cycles) - here :]))
        load += here * cost
        if here < len(cycles):
            left, group, load = left - load, group + 1, (len(cycles) - here) * cost
            plan[group].append(Turn(name, cycles[: len(cycles) - here]))
    return plan


def itineraries(plan: Sequence[Sequence[Turn]], homes: Mapping[str, int]) -> dict[str, list[Stage]]:
    """Return the groups that each candidate visits in a round, starting from its home."""
    routes = {name: [Stage(0, home)] for name, home in homes.items()}
    for group, turns in enumerate(plan):
        for turn in turns:
            routes[turn.candidate].append(Stage(turn.cycles.stop, group))
    return {name: sorted(route) for name, route in routes.items()}
