"""One task, as tables."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from abreast.cli.flags import spelled
from abreast.cli.output import say, setting_text, show_table
from abreast.env import Command, Curriculum, Env, Event, Observation, Randomise, Reward, Task
from abreast.tasks.options import REQUIRED, options_of
from abreast.tasks.settings import settings

_GROUPS = ("rewards", "terminations", "truncations", "commands", "randomise", "curricula", "metrics")
_WITHOUT_EFFECT = {"scale": 1, "delay": 0, "history": 1, "lasts": 0, "standing": 0, "shared": False}
"""Settings that the tables leave out at these values."""
_FUNCTION_FIELDS = {
    Reward: "term",
    Observation: "term",
    Command: "sample",
    Curriculum: "update",
    Event: "apply",
}
"""Where each kind of part holds its function. A subclass, such as `Push`, is shown by its own name."""
_TRIAL_ENVS = 37
"""A number that no term is likely to have as a size of its own."""


def show_settings(task: Task) -> None:
    """Prints every path that `--set` takes, with its value."""
    for path, value in settings(task).items():
        say(f"{path}={setting_text(value)}")


def show_compiled(task: Task) -> None:
    """Takes a step, and names the parts that stay in torch. The compiler's log says why."""
    with Env(task, _TRIAL_ENVS, "mujoco", threads=1) as env:
        env.step(torch.zeros(env.num_envs, env.num_actions))
        left = ", ".join(env.compiler.left_to_torch)
    if task.pure is not None and not task.pure:
        say("No term is compiled, since the task has pure=().")
    else:
        say(f"All the terms compile, but for {left}." if left else "All the terms compile.")


def show_options(name: str, function: Callable[..., Task], flags: Mapping[str, str]) -> None:
    """Prints a task's summary and its options. `flags` has the name of each one's flag."""
    say(f"{name}: {(inspect.getdoc(function) or 'a task').splitlines()[0]}")
    rows = [
        [spelled(flags[own]), "needed" if x.default is REQUIRED else setting_text(x.default), x.help]
        for own, x in options_of(function).items()
    ]
    _table(["option", "default", "what it is"], rows)


def show_parts(task: Task) -> None:
    """Prints a task's actions, observations and other terms, with their settings."""
    values = settings(task)
    with Env(task, 1, "mujoco", threads=1, compile=False) as env:
        layout = env.observer.layout()
    say(
        f"\n{env.num_actions} actions at {1 / env.dt:.4g} Hz, with substeps={task.substeps} "
        f"and episode_seconds={task.episode_seconds:g}"
    )
    for part in ("action", "motors", "start", "success"):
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
    """The name of the function that does a part's work."""
    if isinstance(part, Randomise):
        return f"{part.how} {getattr(part, 'gain', None) or ', '.join(part.params)}"
    if field := _FUNCTION_FIELDS.get(type(part)):
        return _name(getattr(part, field))
    if isinstance(part, functools.partial):
        return _name(part.func)
    return getattr(part, "__name__", type(part).__name__).strip("<>")


def _numbers(values: Mapping[str, Any], prefix: str) -> str:
    """The settings of a part and of what is directly in it."""
    own = {path.removeprefix(f"{prefix}."): x for path, x in values.items() if path.startswith(f"{prefix}.")}
    shown = (
        f"{path}={setting_text(value)}"
        for path, value in own.items()
        if path.count(".") < 2 and value is not None and value != _WITHOUT_EFFECT.get(path)
    )
    return " ".join(shown)
