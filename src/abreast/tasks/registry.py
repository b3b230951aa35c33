"""Finds a task by its name or its file. Either leads to a function that returns a `Task`."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abreast.user_code import load_file

if TYPE_CHECKING:
    from abreast.env import Env, Task

_GROUP = "abreast.tasks"
_BUILT_IN = {
    "arm-lift": "abreast.tasks.arm_lift:task",
    "cartpole": "abreast.tasks.cartpole:task",
    "g1-walk": "abreast.tasks.g1_walk:task",
    "go2-rough": "abreast.tasks.go2_rough:task",
    "go2-stairs": "abreast.tasks.go2_rough:stairs_task",
    "go2-walk": "abreast.tasks.walk:go2_task",
    "go2-walk-robust": "abreast.tasks.walk:robust_go2_task",
    "walk": "abreast.tasks.walk:task",
}


def make(task: str | os.PathLike[str] | Task, num_envs: int = 1024, *arguments: Any, **options: Any) -> Env:
    """An `Env` for a task, given by its name, its Python file or itself.

    The arguments are `Env`'s. Any others, such as `robot` for "walk", go to the task's function.
    """
    from abreast.env import Env

    own = {name: options.pop(name) for name in options.keys() - inspect.signature(Env).parameters.keys()}
    return Env(load_task(task, **own), num_envs, *arguments, **options)


def task_entries() -> dict[str, EntryPoint]:
    built_in = {name: EntryPoint(name, value, _GROUP) for name, value in _BUILT_IN.items()}
    return {**built_in, **{entry.name: entry for entry in entry_points(group=_GROUP)}, **built_in}


def task_summaries() -> dict[str, str]:
    """The first line of each task's docstring."""
    return {
        name: (inspect.getdoc(entry.load()) or "").partition("\n")[0]
        for name, entry in task_entries().items()
    }


def is_task_file(task: str | os.PathLike[str]) -> bool:
    return Path(task).suffix == ".py"


def load_task(task: str | os.PathLike[str] | Task, **options: Any) -> Task:
    from abreast.env import Task

    if isinstance(task, Task):
        if options:
            raise TypeError(f"a task that is built already takes no {', '.join(options)}")
        return task
    if is_task_file(task):
        build = _from_file(Path(task).expanduser())
    elif entry := task_entries().get(str(task)):
        build = entry.load()
    else:
        raise ValueError(
            f"there is no task {str(task)!r}; give a .py file or one of: {', '.join(task_entries())}"
        )
    if not isinstance(built := build(**options), Task):
        raise TypeError(f"task() in {task} must return an abreast.Task, not {type(built).__name__}")
    return built


def _from_file(path: Path) -> Callable[..., Task]:
    module = load_file(path)
    if not callable(getattr(module, "task", None)):
        raise ValueError(f"{path} must define a function task() that returns an abreast.Task")
    return module.task
