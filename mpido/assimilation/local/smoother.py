"""Smoothing over a lag: each analysis also revises the states of the cycles before it."""

from collections import deque
from collections.abc import Callable

from mpido.assimilation.analysis import EarlierState, Update
from mpido.do.expansion import Expansion

LONGEST_LAG = 40  # cycles, each of which holds all its rows in memory


class LaggedStates:
    """The analyses from cycle `first` on. Each is handed to `keep`, in order, when it will change no more."""

    def __init__(self, first: int, keep: Callable[[int, EarlierState], None]) -> None:
        self.first, self.keep = first, keep
        self.states: deque[EarlierState] = deque()

    def add(self, state: EarlierState) -> None:
        self.states.append(state)
        if len(self.states) > LONGEST_LAG:
            self._release()

    def revise(self, forecast: Expansion, update: Update) -> None:
        """Serves as the filter's witness."""
        if update.revise:
            for _ in range(len(self.states)):
                if revised := update.revise(self.states[0]):
                    self.states[0] = revised
                    self.states.rotate(-1)
                else:  # only ever the oldest
                    self._release()

    def close(self) -> None:
        while self.states:
            self._release()

    def _release(self) -> None:
        self.keep(self.first, self.states.popleft())
        self.first += 1
