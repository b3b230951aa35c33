"""One task, as tables."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from abreast import shell
from abreast.cli.output import say, show_table
from abreast.cli.task_flags import flag_names
from abreast.cli.train_flags import Train
from abreast.env import Env, Task
from abreast.tasks import load_task
from abreast.tasks.options import REQUIRED, options_of
from abreast.tasks.registry import built, task_function
from abreast.tasks.settings import settings

_GROUPS = ("rewards", "terminations", "truncations", "commands", "randomise", "curricula", "metrics")
_WITHOUT_EFFECT = {"scale": 1, "delay": 0, "history": 1, "lasts": 0, "standing": 0, "shared": False}
"""Settings that the tables leave out at these values."""


def show_task(name: str, as_settings: bool) -> None:
    """Prints a task's parts or, `as_settings`, every path that `--set` takes."""
    function = task_function(name)
    quoted = shell.quote(name)
    if not as_settings:
        say(f"{name}: {(inspect.getdoc(function) or 'a task').splitlines()[0]}")
        _show_options(function)
    if required := [own for own, option in options_of(function).items() if option.default is REQUIRED]:
        say(f"\nIts terms cannot be shown, since it needs a value for {', '.join(required)}.")
        return
    task = load_task("go2-walk") if name == "walk" else built(function, name, {})
    if as_settings:
        for path, value in settings(task).items():
            say(f"{path}={_text(value)}")
        return
    if name == "walk":
        say("\nIts options: abreast train walk --help. This is the task at the Go2's size.")
    _show_parts(task)
    example = next((f"rewards.{own}.weight=0.5" for own in task.rewards), "episode_seconds=10")
    say(f"\nChange a number:  abreast train {quoted} --set {shell.quote(example)}")
    say(f"List all of them: abreast tasks {quoted} --settings")


def _show_options(function: Callable[..., Task]) -> None:
    flags = flag_names(function, Train)
    rows = [
        [
            f"--{flags[name].replace('_', '-')}",
            "needed" if x.default is REQUIRED else _text(x.default),
            x.help,
        ]
        for name, x in options_of(function).items()
    ]
    _table(["option", "default", "what it is"], rows)


def _show_parts(task: Task) -> None:
    values = settings(task)
    with Env(task, 1, "mujoco", threads=1, compile=False) as env:
        layout = env.observer.layout()
    say(
        f"\n{env.num_actions} actions at {1 / env.dt:.4g} Hz, with substeps={task.substeps} "
        f"and episode_seconds={task.episode_seconds:g}"
    )
    for part in ("action", "start", "success"):
        if numbers := _numbers(values, part):
            say(f"{part}: {numbers}")
    for group, terms in task.observations.items():
        prefix = f"observations.{group}"
        rows = [
            [name, _name(term), str(layout[group][name]), _numbers(values, f"{prefix}.{name}")]
            for name, term in terms.items()
        ]
        _table([prefix, "term", f"size {sum(layout[group].values())}", "settings"], rows)
    for group in _GROUPS:
        parts = getattr(task, group).items()
        rows = [[name, _name(part), _numbers(values, f"{group}.{name}")] for name, part in parts]
        _table([group, "term", "settings"], rows)
    say(f"\nrecipe: {_numbers(values, 'recipe')}")


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        say()
        show_table(headings, rows)


def _name(part: Any) -> str:
    """Of the function that does a part's work."""
    if hasattr(part, "target") and hasattr(part, "how"):
        return f"{part.how} {getattr(part, 'gain', None) or ', '.join(part.params)}"
    if type(part).__name__ in ("Reward", "Observation", "Command", "Curriculum", "Event"):
        return _name(
            next(getattr(part, x) for x in ("term", "sample", "update", "apply") if hasattr(part, x))
        )
    if isinstance(part, functools.partial):
        return _name(part.func)
    return getattr(part, "__name__", type(part).__name__).strip("<>")


def _numbers(values: Mapping[str, Any], prefix: str) -> str:
    """The settings of a part and of what is directly in it."""
    own = {path.removeprefix(f"{prefix}."): x for path, x in values.items() if path.startswith(f"{prefix}.")}
    shown = (
        f"{path}={_text(value)}"
        for path, value in own.items()
        if path.count(".") < 2 and value is not None and value != _WITHOUT_EFFECT.get(path)
    )
    return " ".join(shown)


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_text, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)
