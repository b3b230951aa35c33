"""`abreast tasks`."""

from abreast.cli.flags import parse
from abreast.cli.output import say, show_table
from abreast.cli.task_view import show_task
from abreast.tasks import task_summaries


def tasks(task: str | None = None, /, settings: bool = False) -> None:
    """List the tasks, or show one: its options, terms, weights, sizes and ranges.

    Args:
        task: A task's name, or a Python file that defines task().
        settings: List every path that `abreast train --set` takes, with its value.
    """
    if task is not None:
        show_task(task, settings)
    elif settings:
        raise ValueError("--settings needs a task")
    else:
        show_table(["task", "what it is"], task_summaries().items())
        say("\nSee one with:   abreast tasks TASK")
        say("Train one with: abreast train TASK")


def main(arguments: list[str]) -> None:
    """Runs the command."""
    parse(tasks, "tasks", arguments)
