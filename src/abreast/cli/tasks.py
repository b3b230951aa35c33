from abreast.cli.flags import parse
from abreast.cli.output import say, show_table
from abreast.tasks import task_summaries


def tasks() -> None:
    """List the tasks."""
    show_table(["task", "what it is"], task_summaries().items())
    say("\nTrain one with: abreast train TASK")


def main(arguments: list[str]) -> None:
    parse(tasks, "tasks", arguments)
