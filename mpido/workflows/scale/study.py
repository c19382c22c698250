"""The points of a scaling study. Nothing here starts MPI."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import ClassVar

from mpido.storage.formats import RESULTS_FORMAT, read_json, write_json


@dataclass(frozen=True)
class Point:
    """One measurement. Each figure is the greatest over the ranks."""

    PHASES: ClassVar = {
        "prior": "set-up",
        "evolve": "steps",
        "filter": "analysis",
        "maps": "maps",
        "write": "checkpoint",
    }
    # Calls, and their sizes, are counted alike on any number of ranks. The rest come only with several.
    CALLS: ClassVar = (
        "exchanges",
        "fields",
        "reductions",
        "reduced",
        "gathers",
        "gathered",
        "projections",
        "solves",
    )
    COUNTS: ClassVar = (*CALLS, "messages", "bytes", "products")

    ranks: int
    cells: int
    rows: int
    steps: int
    seconds: dict[str, float]
    peak_bytes: int
    extra_bytes: int  # beyond those at start-up
    traffic: dict[str, float]  # in one step
    analysis: dict[str, float] = field(default_factory=dict)  # and in the analysis; 0.1.0 counted none
    map_bytes: int = 0  # of one cycle, on all the ranks

    @property
    def step(self) -> float:
        return self.seconds["evolve"] / self.steps

    @property
    def work(self) -> float:
        """Core seconds for one cell and one step."""
        return self.step * self.ranks / self.cells

    def cycle(self, steps: int) -> float:
        """Return the seconds of a cycle of so many steps, with its analysis and its maps."""
        return steps * self.step + self.seconds["filter"] + self.seconds["maps"]

    def write(self, folder: Path) -> None:
        write_json(folder / f"ranks-{self.ranks}.json", {"format": RESULTS_FORMAT, "point": asdict(self)})


def point_files(folder: Path) -> list[Path]:
    return list(folder.glob("ranks-*.json"))


def read_points(folder: Path) -> list[Point]:
    stored = filter(None, map(read_json, point_files(folder)))
    return sorted((Point(**content["point"]) for content in stored), key=lambda point: point.ranks)
