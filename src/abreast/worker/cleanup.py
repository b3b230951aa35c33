"""Clean-up that tries every step, and then reports all that failed."""

from __future__ import annotations

from typing import Any, Callable


class WorkerError(RuntimeError):
    """A worker raised an exception, died or hung, or could not be cleaned up after."""


class Cleanup:
    """A stack of steps that undo a set-up. One that fails does not stop the others."""

    def __init__(self) -> None:
        self._steps: list[tuple[Callable[..., object], tuple[Any, ...]]] = []

    def add(self, step: Callable[..., object], *arguments: Any) -> None:
        """Has `run` call `step(*arguments)`."""
        self._steps.append((step, arguments))

    def run(self) -> None:
        """Takes every step, the last first, and raises one `WorkerError` for all that failed."""
        failures = []
        while self._steps:
            step, arguments = self._steps.pop()
            try:
                step(*arguments)
            except Exception as error:
                failures.append(str(error))
        if failures:
            raise WorkerError(f"clean-up failed: {'; '.join(failures)}")
