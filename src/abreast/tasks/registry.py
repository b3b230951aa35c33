"""Finds a task by its name or its file. Either leads to a function that returns a `Task`."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from abreast.user_code import load_file

if TYPE_CHECKING:
    from abreast.env import Env, Task

_GROUP = "abreast.tasks"
_BUILT_IN = {
    "arm-lift": "abreast.tasks.arm_lift:task",
    "cartpole": "abreast.tasks.cartpole:task",
    "g1-track": "abreast.tasks.track:g1_task",
    "g1-walk": "abreast.tasks.g1_walk:task",
    "go2-rough": "abreast.tasks.go2_rough:task",
    "go2-rough-depth": "abreast.tasks.go2_rough:depth_task",
    "go2-stairs": "abreast.tasks.go2_rough:stairs_task",
    "go2-walk": "abreast.tasks.walk:go2_task",
    "go2-walk-robust": "abreast.tasks.walk:robust_go2_task",
    "track": "abreast.tasks.track:task",
    "walk": "abreast.tasks.walk:task",
}


def make(task: str | os.PathLike[str] | Task, num_envs: int = 1024, *arguments: Any, **options: Any) -> Env:
    """An `Env` for a task, given by its name, its Python file or itself.

    The arguments are `Env`'s. Any others are the task's options, and go to its function:
    `abreast.make("go2-walk", 1024, lift=0.1)`.
    """
    from abreast.env import Env

    own = {name: options.pop(name) for name in options.keys() - inspect.signature(Env).parameters.keys()}
    if not isinstance(task, str | os.PathLike):
        return Env(load_task(task, **own), num_envs, *arguments, **options)
    function = task_function(task)
    # Version 0.1's `Env` had no arguments of these names, so a task's function may have them.
    for name in options.keys() & {"bridge", "compile"} & inspect.signature(function).parameters.keys():
        own[name] = options.pop(name)
    return Env(built(function, task, own), num_envs, *arguments, **options)


def task_entries() -> dict[str, EntryPoint]:
    """Where each task that has a name is defined."""
    built_in = {name: EntryPoint(name, value, _GROUP) for name, value in _BUILT_IN.items()}
    others = {entry.name: entry for entry in entry_points(group=_GROUP) if entry.name not in built_in}
    return built_in | others


def task_summaries() -> dict[str, str]:
    """The first line of each task's docstring."""
    return {
        name: (inspect.getdoc(entry.load()) or "").partition("\n")[0]
        for name, entry in task_entries().items()
    }


def is_task_file(task: str | os.PathLike[str]) -> bool:
    """Whether a task is given by its file, and not by a name."""
    return Path(task).suffix == ".py"


def load_task(task: str | os.PathLike[str] | Task, **options: Any) -> Task:
    """The task of a name or a file, built with these options."""
    from abreast.env import Task

    if not isinstance(task, Task):
        return built(task_function(task), task, options)
    if options:
        raise TypeError(f"a task that is built already takes no {', '.join(options)}")
    return task


def task_function(task: str | os.PathLike[str]) -> Callable[..., Task]:
    """The function that builds the task of a name or a file."""
    if is_task_file(task):
        return function_in(load_file(Path(task).expanduser()), task)
    if entry := task_entries().get(str(task)):
        return entry.load()
    if Path(f"{task}.py").expanduser().is_file():
        raise ValueError(f"there is no task {str(task)!r}; for the file, write {task}.py")
    raise ValueError(
        f"there is no task {str(task)!r}; give a .py file or one of: {', '.join(task_entries())}"
    )


def function_in(module: ModuleType, path: str | os.PathLike[str]) -> Callable[..., Task]:
    """The function `task` of a task's file."""
    if not callable(getattr(module, "task", None)):
        raise ValueError(f"{path} must define a function task() that returns an abreast.Task")
    return module.task


def built(function: Callable[..., Task], name: str | os.PathLike[str], options: Mapping[str, Any]) -> Task:
    """What a task's function returns. `name` is for messages.

    Every task takes the option `fitted`, which is a file from `abreast fit`.
    """
    from abreast.env import Task

    if options.get("fitted") and "fitted" not in inspect.signature(function).parameters:
        from abreast.tasks.fitted import centred_on

        own = {key: value for key, value in options.items() if key != "fitted"}
        return centred_on(options["fitted"], built(function, name, own))
    try:
        inspect.signature(function).bind(**options)
    except TypeError as error:
        known = ", ".join(inspect.signature(function).parameters) or "none"
        raise TypeError(f"the task {name} does not fit its options ({error}); it has {known}") from None
    if not isinstance(task := function(**options), Task):
        raise TypeError(f"task() in {name} must return an abreast.Task, not {type(task).__name__}")
    return task
