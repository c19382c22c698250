"""A model that carries a measured cycle to more ranks, each with a square of water. Nothing here starts MPI.

A cycle takes its arithmetic, plus each message's latency and bytes, plus its writing. Nothing overlaps, but
that the disk takes the maps of earlier cycles meanwhile.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from mpido.discretisation.splitting import choose_split, levels_of, team_size
from mpido.storage.checksums import CHECKED_BLOCK
from mpido.storage.history import PENDING_BYTES
from mpido.workflows.scale.study import Point

LATENCY, BANDWIDTH = 2e-6, 1e9  # seconds a message, and bytes a second for each rank of a full node
FILE_SECONDS, DISK_BANDWIDTH = 0.02, 5e10  # to open and close a shared file, and bytes a second into it
CHECKPOINT_SHARE = 0.01  # of the time, to which a run keeps its checkpoints
MEETING_SECONDS = 1e-4  # after a cycle, for each doubling of the ranks: a report, and its answer
RANK_SECONDS = 1.5e-7  # that a segment's map takes to count the lines of each other rank
SAMPLE_BYTES = 8e4  # that a cycle stores of a parameter
CYCLE_STEPS = 20
NEIGHBOURS = 8
SKELETON_CELLS = 9  # of an edge, besides those for its ends
END_CELLS = 4.7  # for each end that meets other edges, and each doubling of its length beyond those cells
FAR_SHAPES = 16  # by which a box's inner cells reach an edge, besides those of the one that ends there


class Speeds(NamedTuple):
    """What does not shrink with a rank's share. `benchmarks/scaling.py` measures these."""

    repeated: float = 0.1  # seconds a cycle, on a grid of no size
    level: float = 2e-5  # seconds of Python for each level of a solve
    entry: float = 2e-10  # seconds to fetch an entry of a front,
    product: float = 5e-11  # and to multiply one row by it
    rim: float = 3e-9  # seconds a cell and row, by which the shared cells slow a rank's own factor


USUAL = Speeds()


def skeleton_size(length: float, ends: float) -> float:
    """Return the cells that stand for an edge of a smooth sea, of which so many ends meet other edges."""
    return min(SKELETON_CELLS + ends * END_CELLS * math.log2(max(length / SKELETON_CELLS, 1)), length)


def shared_counts(split: tuple[int, int], side: float, rows: float) -> Counter[str]:
    """Return the counts of a solve for the shared cells: at each level, those of the busiest rank."""
    counts, cuts = Counter[str](), sum(count > 1 for count in split)
    if not cuts:
        return counts

    def add_level(messages: int, values: float, entries: float, own_rows: float) -> None:
        counts.update(levels=1, messages=2 * messages, bytes=round(2 * 8 * values))  # up, and down again
        counts.update(entries=round(entries), products=round(own_rows * entries))

    add_level(cuts, rows * cuts * side, cuts * 1.62 * side**2, rows)  # a fifth of each block is zero
    team_below, edges_below = 1, cuts  # the latter on one rank
    for box in levels_of(split)[1:]:
        quarters = [math.ceil(2 * count / box) for count in split]
        ends = (cuts - 1) * min(max(quarters) / 4 + 0.5, 2)  # on average, since some are on the coast
        kept, shapes = skeleton_size(side * box / 2, ends), skeleton_size(side * box / 2, 1) + FAR_SHAPES
        across, up = (min(count, 2) for count in quarters)
        inner = (across - 1) * up + (up - 1) * across  # in edges of the quarters, as are the next
        edges = [length for count, length in zip(quarters, (up, across), strict=True) if count > 2]
        inputs, entries = [inner, *(own + 2 * inner for own in edges)], [(inner * kept) ** 2]
        entries += [2 * kept * (own**2 * kept + 2 * min(shapes, own * kept) * (own + inner)) for own in edges]
        team = team_size(ranks := math.prod(min(box, count) for count in split))
        is_one_team = ranks < len(inputs) * team
        taken = inner * len(inputs) + sum(edges) if is_one_team else max(inputs)
        copies = len(inputs) + len(edges) * (not is_one_team)  # of an edge that becomes inner
        own, below = math.ceil(rows / team), math.ceil(rows / team_below)
        messages = max(copies * team // team_below, math.ceil(taken / edges_below))
        values = kept * max(copies * edges_below * below, taken * own)
        add_level(messages, values, sum(entries) if is_one_team else max(entries), own)
        team_below, edges_below = team, max(len(edges), 1) if is_one_team else 1
    return counts


def modelled_counts(counts: Mapping[str, float], cells: float, ranks: int) -> dict[str, float]:
    """Return what the busiest rank sends, besides its reductions, for the calls that one rank has counted."""
    side, solves = math.sqrt(cells / ranks), counts["projections"]
    split = choose_split((math.ceil(math.sqrt(cells)),) * 2, ranks)
    each = shared_counts(split, side, counts["solves"] / (solves or 1))
    return {
        "ghost messages": counts["exchanges"] * NEIGHBOURS,
        "ghost bytes": counts["fields"] * 8 * 2 * (4 * side + 8),  # two rings around a square
        **{name: solves * each[name] for name in ("levels", "messages", "bytes", "entries", "products")},
    }


def modelled_cycle(point: Point, cells: float, ranks: int, speeds: Speeds = USUAL) -> dict[str, float]:
    """Return the seconds of a cycle by cause: its steps, an analysis and its writing."""
    counts = {name: CYCLE_STEPS * point.traffic[name] + point.analysis[name] for name in Point.COUNTS}
    sent, share, depth = modelled_counts(counts, cells, ranks), cells / ranks, math.log2(ranks)
    measured, maps = point.cycle(CYCLE_STEPS), point.map_bytes / point.cells
    gathered = counts["gathered"] + counts["gathers"] * 16 * ranks  # each rank first tells its part's size
    in_fronts = sent["levels"] * speeds.level + sent["entries"] * speeds.entry
    in_fronts += sent["products"] * speeds.product
    files = min((maps * share + SAMPLE_BYTES) / PENDING_BYTES, 1)
    trade = 2 * math.sqrt(ranks) * LATENCY + ranks * RANK_SECONDS  # whole lines come from two rows of ranks
    by_file = files * (FILE_SECONDS + 2 * CHECKED_BLOCK / BANDWIDTH + maps / 4 * trade)
    parts = {
        "arithmetic": max(measured - speeds.repeated, measured / 2) * point.ranks / point.cells * share,
        "work that every rank repeats": speeds.repeated + MEETING_SECONDS * depth,
        "ghost exchange": sent["ghost messages"] * LATENCY + sent["ghost bytes"] / BANDWIDTH,
        "reductions": 2 * (counts["reductions"] * depth * LATENCY + counts["reduced"] / BANDWIDTH),
        "gathers": 2 * counts["gathers"] * depth * LATENCY + gathered / BANDWIDTH,
        "the pressure's messages": sent["messages"] * LATENCY + sent["bytes"] / BANDWIDTH,
        "the pressure's shared cells": in_fronts + counts["solves"] * share * speeds.rim,
        "writing": by_file + 3 * maps * share / BANDWIDTH,  # they are traded, copied and sent
    }
    parts["writing"] += max(maps * cells / DISK_BANDWIDTH - sum(parts.values()), 0)
    parts["writing"] += CHECKPOINT_SHARE * sum(parts.values())
    return parts


def projection(point: Point, cells: float, ranks: int, speeds: Speeds = USUAL) -> tuple[float, float, str]:
    """Return the modelled seconds of a cycle, the efficiency, and the largest loss."""
    parts = modelled_cycle(point, cells, ranks, speeds)
    total, useful = sum(parts.values()), parts.pop("arithmetic")
    return total, useful / total, max(parts, key=parts.__getitem__)
