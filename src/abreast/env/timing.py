"""Where a step's time goes."""

import time
from collections import defaultdict


class Stopwatch:
    """Each lap's time goes to the part that has just ended."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._since = time.perf_counter()

    def lap(self, part: str) -> None:
        """Counts the time since the last lap towards this part."""
        now = time.perf_counter()
        self.seconds[part] += now - self._since
        self._since = now

    def report(self, engine_seconds: float) -> dict[str, float]:
        """The engine's and the transport's times are the two parts of physics."""
        return {
            **self.seconds,
            "engine": engine_seconds,
            "transport": self.seconds["physics"] - engine_seconds,
        }
