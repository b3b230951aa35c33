"""The usual mistakes in a task's shape, each reported with its place in the task and its fix."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from abreast.env.task import Observation, Reward, Signal, Task
from abreast.terms.context import Context
from abreast.terms.episode import time_out
from abreast.terms.options import unconfigured
from abreast.terms.random import require_distribution
from abreast.terms.stateful import Stateful

_ENTRIES = {
    "commands": ("sample", "a Command(sample)"),
    "curricula": ("update", "a Curriculum(update)"),
    "randomise": ("when", "a Randomise, Variants or an Event (unpack several, as in **pd_gains(...))"),
}
"""For a field of `Task`: an attribute that each of its entries has, and what an entry should be."""


def check_task(task: Task) -> None:
    """Refuses what is of the wrong kind. What terms give is checked later, as they are tried."""
    for group, terms in task.observations.items():
        if not hasattr(terms, "items"):
            raise TypeError(
                f"observations.{group} must be a group of terms, as in {{'actor': {{{group!r}: term}}}}"
            )
        for name, term in terms.items():
            spec = term if isinstance(term, Observation) else Observation(term)
            _check_function(f"observations.{group}.{name}", spec.term)
            _check_signal(f"observations.{group}.{name}", spec)
    _check_signal("action", task.action)

    for name, reward in task.rewards.items():
        if not isinstance(reward, Reward):
            raise TypeError(f"rewards.{name} must be a Reward(term, weight), not {type(reward).__name__}")
        if callable(reward.weight) and not callable(reward.term):
            raise TypeError(f"rewards.{name} has its weight first: write Reward(term, {reward.term!r})")
        _check_function(f"rewards.{name}", reward.term)
    for field in ("terminations", "truncations", "metrics"):
        for name, term in getattr(task, field).items():
            _check_function(f"{field}.{name}", term)
    for name in (name for name, term in task.terminations.items() if term is time_out):
        warnings.warn(
            f"terminations.{name} makes the time limit count as a failure, after which nothing is earned. "
            "Leave it out: every task is truncated at episode_seconds.",
            stacklevel=1,
        )
    if task.success is not None:
        _check_function("success", task.success)
    for field, (attribute, wanted) in _ENTRIES.items():
        for name, entry in getattr(task, field).items():
            if not hasattr(entry, attribute):
                raise TypeError(f"{field}.{name} must be {wanted}, not {type(entry).__name__}")
    for place, sample in _samplers(task):
        _check_function(place, sample, ("env", "draw"))
    for name, curriculum in task.curricula.items():
        _check_function(f"curricula.{name}", curriculum.update, ("env", "levels"))

    contacts = {f"contacts.{group}": names for group, names in task.contacts.items()}
    for place, names in {"sensors": task.sensors, **contacts}.items():
        if isinstance(names, str):
            raise TypeError(f"{place} must be a list of names, such as [{names!r}]")


def try_partial_draws(env: Context, task: Task) -> None:
    """Warns of a start or a command that takes no notice of `draw.ids`.

    This is no error yet, since it works for as long as all episodes keep in step.
    """
    if env.num_envs == 1:
        return
    saved = {name: values.clone() for name, values in env.buffers.state.items()}
    for place, sample in _samplers(task):
        try:
            given = sample(env, env.draw(env.every_row[:1]))
            parts = given if isinstance(given, tuple | list) else [given]
            if not any(getattr(part, "shape", ())[:1] == (env.num_envs,) for part in parts):
                continue
            outcome = f"gave {env.num_envs} rows"
        except Exception as error:
            outcome = f"raised {error!r}"
        warnings.warn(
            f"{place} must give len(draw.ids) rows, not env.num_envs. Asked for one, it {outcome}, "
            "so it will fail once only some of the environments are due.",
            stacklevel=1,
        )
    env.buffers.load(saved)


def _samplers(task: Task) -> Iterator[tuple[str, Callable[..., Any]]]:
    if task.start is not None:
        yield "start", task.start
    for name, command in task.commands.items():
        yield f"commands.{name}", command.sample


def _check_function(place: str, function: Any, arguments: tuple[str, ...] = ("env",)) -> None:
    if isinstance(function, type) and issubclass(function, Stateful):
        raise TypeError(f"{place} is the class {function.__name__}: give an instance, {function.__name__}()")
    given = ", ".join(arguments)
    if not callable(function):
        raise TypeError(f"{place} must be a function of ({given}), not {type(function).__name__}")
    plain = unconfigured(function)
    try:
        # A decorator may supply arguments of the function that it wraps.
        signature = inspect.signature(plain, follow_wrapped=False)
    except ValueError:  # Some that are written in C have none.
        return
    try:
        bound = signature.bind_partial(*arguments).arguments
    except TypeError:
        raise TypeError(f"{place} must be a function of ({given}), not of {signature}") from None
    required = [
        name
        for name, x in signature.parameters.items()
        if x.default is x.empty and x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
    ]
    if missing := ", ".join(f"{name}=..." for name in required if name not in bound):
        name = getattr(function, "__name__", "term")
        fix = f"functools.partial({name}, {missing})" if plain is function else f"{name}({missing})"
        raise TypeError(f"{place} is called with only ({given}), so give it its other arguments: {fix}")


def _check_signal(place: str, signal: Signal) -> None:
    for name, value in {"noise": signal.noise, "bias": signal.bias}.items():
        if value is not None:
            require_distribution(f"{place}.{name}", value)
    if isinstance(signal.clip, tuple | list):
        raise TypeError(f"{place}.clip must be one number, for either side of zero, not {signal.clip}")
    if isinstance(signal.scale, Mapping):
        raise TypeError(f"{place}.scale must be a number, or a list with one for each value, not a dict")
