"""How long a solver's call may take before it counts as hung."""

import json
from contextlib import suppress
from pathlib import Path

from mpido.io.files import atomically

SLOWNESS = 10.0  # times longer than sound calls take
SHORTEST_LIMIT, FIRST_LIMIT = 20.0, 6 * 3600.0  # seconds; the second holds until a call has ended
NOTEWORTHY = 1.2  # times the longest call so far


class TimeLimit:
    """The user's `timeout`, or else one that follows the sound calls.

    Their times go to a file, for a rank whose first call hangs and for a run that is resumed.
    """

    def __init__(self, timeout: float | None, path: Path) -> None:
        self.timeout, self.path = timeout, path
        self.longest: dict[float, float] = {}  # seconds, by the model time that a call covered

    def note(self, span: float, seconds: float) -> None:
        span = float(f"{span:.2g}")  # readings at odd times would make each span new
        if seconds > NOTEWORTHY * self.longest.get(span, 0.0):
            self.longest = self._stored()
            self.longest[span] = max(seconds, self.longest.get(span, 0.0))
            with suppress(OSError), atomically(self.path) as draft:
                draft.write_text(json.dumps(list(self.longest.items())), "utf-8")

    def seconds(self, span: float, patience: float = 1.0) -> float:
        """Return the limit for a call over so much model time."""
        if self.timeout:
            return self.timeout
        self.longest = self.longest or self._stored()
        expected = [seconds * max(span / known, 1.0) for known, seconds in self.longest.items()]
        return patience * (max(SLOWNESS * min(expected), SHORTEST_LIMIT) if expected else FIRST_LIMIT)

    def _stored(self) -> dict[float, float]:
        with suppress(OSError, ValueError, TypeError):
            return {float(span): float(time) for span, time in json.loads(self.path.read_text("utf-8"))}
        return self.longest
