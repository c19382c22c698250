"""A model that carries a measured cycle to more ranks, each with a square of water. Nothing here starts MPI.

Nothing overlaps: a cycle takes its arithmetic, plus each message's latency and bytes, plus its writing.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from mpido.discretisation.splitting import Box, choose_split, quarters
from mpido.storage.checksums import CHECKED_BLOCK
from mpido.storage.history import PENDING_BYTES
from mpido.workflows.scale.study import Point

LATENCY, BANDWIDTH = 2e-6, 1e9  # seconds a message, and bytes a second for each rank of a full node
FILE_SECONDS, DISK_BANDWIDTH = 0.02, 5e10  # to open and close a shared file, and bytes a second into it
CHECKPOINT_SHARE = 0.01  # of the time, to which a run keeps its checkpoints
MEETING_SECONDS, REPORT_SECONDS = 4e-3, 5e-5  # after a cycle: two sleeps, and each doubling of the reports
SAMPLE_BYTES = 8e4  # that a cycle stores of a parameter
CYCLE_STEPS = 20
NEIGHBOURS = 8
RIM_RANK = 80  # of the basis for a row of ranks' stretch of a rim
FAR_RANK = 40  # of a block of a front's inverse, beyond the rank's own piece
ROUTES = 6  # ranks, at most, among which a front's piece of a vector is dealt


class Speeds(NamedTuple):
    """What does not shrink with a rank's share. `benchmarks/scaling.py` measures these."""

    repeated: float = 0.1  # seconds a cycle, on a grid of no size
    front: float = 5e-5  # seconds of Python for each front of a solve
    product: float = 7e-11  # seconds a multiplication in a front
    rim: float = 3e-9  # seconds a cell and row, by which the shared cells slow a rank's own factor


USUAL = Speeds()


def front_counts(box: Box, split: tuple[int, int], side: float, rows: float) -> tuple[Counter[str], int]:
    """Return the busiest rank's counts for a solve within a box of ranks, and its piece of the box's rim."""
    lengths, ranks = [side * len(along) for along in box], len(box[0]) * len(box[1])
    walls = [(along.start > 0) + (along.stop < count) for along, count in zip(box, split, strict=True)]
    outer = math.ceil((walls[0] * lengths[1] + walls[1] * lengths[0]) / ranks)
    if ranks == 1:
        return Counter(), outer
    parts = quarters(box)
    cuts = [len({part[axis] for part in parts}) - 1 for axis in (0, 1)]
    inner, across = math.ceil((cuts[0] * lengths[1] + cuts[1] * lengths[0]) / ranks), min(map(len, box))
    down, has_rim = ranks // across, outer > 0
    below, given = max(
        (front_counts(part, split, side, rows) for part in parts),
        key=lambda own: own[0]["bytes"] + 8 * rows * own[1],
    )
    share = math.ceil(min(RIM_RANK, across * outer) / across)
    thin, routed = min(inner + FAR_RANK, across * inner), given + 2 * inner + outer
    routed -= outer * (ranks == len(parts))  # the first rim stays on the ranks that touch it
    values = (down - 1) * (inner + share) + (across - 1) * (inner + 3 * share) + routed
    doublings = (1 + has_rim) * (down - 1).bit_length() + (1 + 3 * has_rim) * (across - 1).bit_length()
    below.update(
        fronts=1,
        messages=doublings + 2 * min(ROUTES, ranks - 1),
        bytes=round(8 * rows * values),
        products=round(
            rows * (thin * (across + down) * inner + 2 * share * (ranks * inner + across * outer))
        ),
    )
    return below, outer


def modelled_counts(counts: Mapping[str, float], cells: float, ranks: int) -> dict[str, float]:
    """Return what the busiest rank sends, besides its reductions, for the calls that one rank has counted."""
    side, solves = math.sqrt(cells / ranks), counts["projections"]
    split = choose_split((math.ceil(math.sqrt(cells)),) * 2, ranks)
    each = front_counts((range(split[0]), range(split[1])), split, side, counts["solves"] / (solves or 1))[0]
    return {
        "ghost messages": counts["exchanges"] * NEIGHBOURS,
        "ghost bytes": counts["fields"] * 8 * 2 * (4 * side + 8),  # two rings around a square
        **{name: solves * each[name] for name in ("fronts", "messages", "bytes", "products")},
    }


def modelled_cycle(point: Point, cells: float, ranks: int, speeds: Speeds = USUAL) -> dict[str, float]:
    """Return the seconds of a cycle by cause: its steps, an analysis and its writing."""
    counts = {name: CYCLE_STEPS * point.traffic[name] + point.analysis[name] for name in Point.COUNTS}
    sent, share, depth = modelled_counts(counts, cells, ranks), cells / ranks, math.log2(ranks)
    measured, maps = point.cycle(CYCLE_STEPS), point.map_bytes / point.cells
    gathered = counts["gathered"] + counts["gathers"] * 16 * ranks  # each rank first tells its part's size
    in_fronts = sent["fronts"] * speeds.front + sent["products"] * speeds.product
    files = min((maps * share + SAMPLE_BYTES) / PENDING_BYTES, 1)
    on_disk = files * (FILE_SECONDS + 2 * CHECKED_BLOCK / BANDWIDTH) + maps * cells / DISK_BANDWIDTH
    parts = {
        "arithmetic": max(measured - speeds.repeated, measured / 2) * point.ranks / point.cells * share,
        "work that every rank repeats": speeds.repeated + MEETING_SECONDS + REPORT_SECONDS * depth,
        "ghost exchange": sent["ghost messages"] * LATENCY + sent["ghost bytes"] / BANDWIDTH,
        "reductions": 2 * (counts["reductions"] * depth * LATENCY + counts["reduced"] / BANDWIDTH),
        "gathers": 2 * counts["gathers"] * depth * LATENCY + gathered / BANDWIDTH,
        "the pressure's messages": sent["messages"] * LATENCY + sent["bytes"] / BANDWIDTH,
        "the pressure's shared cells": in_fronts + counts["solves"] * share * speeds.rim,
        "writing": on_disk + maps * share / BANDWIDTH,
    }
    parts["writing"] += CHECKPOINT_SHARE * sum(parts.values())
    return parts


def projection(point: Point, cells: float, ranks: int, speeds: Speeds = USUAL) -> tuple[float, float, str]:
    """Return the modelled seconds of a cycle, the efficiency, and the largest loss."""
    parts = modelled_cycle(point, cells, ranks, speeds)
    total, useful = sum(parts.values()), parts.pop("arithmetic")
    return total, useful / total, max(parts, key=parts.__getitem__)
