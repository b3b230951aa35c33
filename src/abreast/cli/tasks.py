"""`abreast tasks`."""

from dataclasses import dataclass, field

from tyro.conf import Positional

from abreast import shell
from abreast.cli.flags import Overrides, parse, parse_overrides, spelled
from abreast.cli.output import say, show_table
from abreast.cli.task_flags import STAND_INS, OptionFlags, flag_names, task_named_in
from abreast.cli.task_view import show_compiled, show_options, show_parts, show_settings
from abreast.cli.train_flags import Train
from abreast.tasks import load_task, task_summaries
from abreast.tasks.registry import built, task_function
from abreast.tasks.settings import with_settings


@dataclass(frozen=True, kw_only=True)
class Tasks:
    """List the tasks, or show one: its options, terms, weights, sizes and ranges."""

    task: Positional[str | None] = None
    """A task's name, or a Python file that defines task()."""
    settings: bool = False
    """List every path that --set takes, with its value."""
    compiled: bool = False
    """Compile the task's terms, and list those that stay in torch."""
    set: Overrides = field(default_factory=list)


def main(arguments: list[str]) -> None:
    """Runs the command."""
    if name := task_named_in(arguments) or parse(Tasks, "tasks", arguments).task:
        _show(name, arguments)
    elif arguments:
        raise ValueError(f"{arguments[0]} needs a task")
    else:
        show_table(["task", "what it is"], task_summaries().items())
        say("\nSee one with:   abreast tasks TASK")
        say("Train one with: abreast train TASK")


def _show(name: str, arguments: list[str]) -> None:
    function = task_function(name)
    option_flags = OptionFlags(function, Tasks, spelled_as=Train)
    if option_flags.required and arguments == [name]:
        show_options(name, function, flag_names(function, Train))
        say(f"\nTo see its terms, give {', '.join(map(spelled, option_flags.required))}.")
        return

    flags = parse(option_flags.command, "tasks", arguments)
    options = option_flags.values(flags)
    stand_in = None if any(options.values()) else STAND_INS.get(name)
    task = load_task(stand_in) if stand_in else built(function, name, options)
    task = with_settings(task, parse_overrides(flags.set))
    if flags.settings:
        show_settings(task)
    if flags.compiled:
        show_compiled(task)
    if flags.settings or flags.compiled:
        return

    show_options(name, function, flag_names(function, Train))
    if stand_in:
        say(f"\nIts options: abreast train {name} --help. With no robot to go by, this shows {stand_in}.")
    show_parts(task)
    quoted = shell.quote(name)
    example = next((f"rewards.{own}.weight=0.5" for own in task.rewards), "episode_seconds=10")
    say(f"\nChange a number:   abreast train {quoted} --set {shell.quote(example)}")
    say(f"List all of them:  abreast tasks {quoted} --settings")
    say(f"See what compiles: abreast tasks {quoted} --compiled")
