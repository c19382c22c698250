"""Where the time goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

PHASES = ("prior", "truth", "evolve", "filter", "write", "wait")


class Stopwatch:
    def __init__(self) -> None:
        self.started, self.seconds = time.perf_counter(), dict.fromkeys(PHASES, 0.0)
        self._running: list[str] = []

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        """Time a block, which does not count for the block around it."""
        start = time.perf_counter()
        self._running.append(phase)
        try:
            yield
        finally:
            spent = time.perf_counter() - start
            self.seconds[self._running.pop()] += spent
            if self._running:
                self.seconds[self._running[-1]] -= spent

    def read(self) -> dict[str, float]:
        return {"total": time.perf_counter() - self.started, **self.seconds}
