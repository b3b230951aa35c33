"""Clean-up that tries every step, and then reports all that failed."""

from __future__ import annotations

from typing import Any, Callable


class WorkerError(RuntimeError):
    """A worker raised an exception, died or hung, or could not be cleaned up after."""


class Cleanup:
    def __init__(self) -> None:
        self._steps: list[tuple[Callable[..., object], tuple[Any, ...]]] = []

    def add(self, step: Callable[..., object], *arguments: Any) -> None:
        self._steps.append((step, arguments))

    def run(self) -> None:
        """The last step first."""
        failures = []
        while self._steps:
            step, arguments = self._steps.pop()
            try:
                step(*arguments)
            except Exception as error:
                failures.append(str(error))
        if failures:
            raise WorkerError(f"clean-up failed: {'; '.join(failures)}")
