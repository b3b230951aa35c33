"""The live displays: of a compile, and of a training run."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.columns import Columns
from rich.console import Group
from rich.live import Live
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.table import Column, Table
from rich.text import Text

from abreast.cli.output import console, say

_REFRESH_SECONDS = 0.3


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
    progress = Progress(*columns, console=console, expand=True)
    bar = progress.add_task("", total=iterations)
    latest: dict[str, float] = {}
    began = time.perf_counter()
    shown_at = -math.inf
    count = 0
    live = Live(progress, console=console, auto_refresh=False)

    def report(point: dict[str, float]) -> None:
        nonlocal count, shown_at
        latest.update(point)
        count += 1
        done = int(point["iteration"])
        now = time.perf_counter()
        if console.is_terminal:
            is_due = now - shown_at > _REFRESH_SECONDS or done == iterations
        else:
            is_due = done % max(1, iterations // 10) == 0
        if not is_due:
            return
        shown_at = now
        figures = [f"{name} {value:.2f}" for name, value in _group(latest, "metrics").items()]
        rate = steps_each * count / (now - began)
        summary = "  ".join([f"reward {point['step/reward']:.2f}", *figures, f"{rate:,.0f} steps/s"])
        details = _details(latest)
        if console.is_terminal:
            progress.update(bar, completed=done, description=summary)
            table = Table.grid(Column(style="dim"), Column(ratio=1), padding=(0, 2), expand=True)
            for title, items in details.items():
                table.add_row(Text(title), Columns(map(Text, items), padding=(0, 3), equal=True))
            live.update(Group(progress, table), refresh=True)
        else:
            say(f"{done}/{iterations} {summary}")
            for title, items in details.items():
                say(f"    {title}: {', '.join(items)}")

    with live if console.is_terminal else nullcontext():
        yield report


def _details(latest: dict[str, float]) -> dict[str, list[str]]:
    """What the latest episodes earned and why they ended, which tells why a policy is not learning."""
    steps = latest.get("episode/length", 1)
    endings = [f"{name} {share:.0%}" for name, share in _group(latest, "terminations").items()]
    details = {
        "rewards a step": [
            f"{name} {total / steps:+.3f}" for name, total in _group(latest, "rewards").items()
        ],
        f"ended after {steps:.0f} steps": endings,
        "mean level": [f"{name} {level:.1f}" for name, level in _group(latest, "curriculum").items()],
        "against its teacher": [f"loss {latest[name]:.4f}" for name in latest.keys() & {"loss/behavior"}],
    }
    return {title: items for title, items in details.items() if items}


def _group(point: dict[str, float], kind: str) -> dict[str, float]:
    return {name.partition("/")[2]: value for name, value in point.items() if name.startswith(f"{kind}/")}
