"""The live displays: of a compile, and of a training run."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.table import Column

from abreast.cli.output import console, say


def spinner(words: str) -> Progress:
    """In a terminal, shows the words and the time for as long as it is entered."""
    columns = SpinnerColumn("line"), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    progress.add_task(words, total=None)
    return progress


@contextmanager
def training_progress(iterations: int, steps_each: int) -> Iterator[Callable[[dict[str, float]], None]]:
    """Gives a function to call with each iteration's point. Without a terminal it prints lines."""
    status = TextColumn("{task.description}", markup=False, table_column=Column(ratio=1, no_wrap=True))
    columns = BarColumn(12), MofNCompleteColumn(), TimeRemainingColumn(), status
    progress = Progress(
        *columns, console=console, auto_refresh=False, expand=True, disable=not console.is_terminal
    )
    bar, latest, times = progress.add_task("", total=iterations), dict[str, float](), [time.perf_counter()]

    def report(point: dict[str, float]) -> None:
        latest.update(point)
        times.append(time.perf_counter())
        done, rate = int(point["iteration"]), steps_each * (len(times) - 1) / (times[-1] - times[0])
        figures = [f"{name[8:]} {value:.2f}" for name, value in latest.items() if name.startswith("metrics/")]
        summary = "  ".join([f"reward {point['step/reward']:.2f}", *figures, f"{rate:,.0f} steps/s"])
        progress.update(bar, completed=done, description=summary, refresh=True)
        if progress.disable and done % max(1, iterations // 10) == 0:
            say(f"{done}/{iterations} {summary}")

    with progress:
        yield report
