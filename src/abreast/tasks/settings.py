"""Every number in a task has a path, such as `rewards.slip.weight`, by which it can be read and changed.

A path goes through dataclasses' fields, mappings' keys, a function's keywords and an object's attributes.
It leaves out the fields that only hold a part's function: the `std` of a reward's term is `rewards.x.std`.
"""

import copy
import dataclasses
import difflib
import functools
import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch

from abreast.env import Command, Observation, Randomise, Task
from abreast.env.task import Signal
from abreast.motion import Playhead
from abreast.terms import Stateful
from abreast.terms.commands import UniformGoal

_PASSED_THROUGH = ("term", "sample", "apply", "update")
_NOT_SETTINGS = {
    Task: ("scene", "metadata", "overlays", "pure", "mirror"),
    Signal: ("mirror",),
    Command: ("axes",),
    Randomise: ("target",),
    # A setting changes one place, and all terms must go on sharing their playhead.
    Playhead: ("reference", "retries", "run_up", "longest_practice"),
}
_LISTS = {"Sequence", "tuple", "list"}
_MOST_VALUES = 64
"""A longer array is data."""
_DEEPEST = 12


class _Part(NamedTuple):
    """A value within another."""

    value: Any
    replaced: Callable[[Any], Any]
    """From another value for it, to a copy of the whole that has that."""
    hint: str = ""
    """Its type annotation, as text."""


def settings(task: Task) -> dict[str, Any]:
    """Each setting's value by its path: a number, a list of numbers, or None where one could be."""
    return {".".join(path): _plain(part.value) for path, part in _leaves(task)}


def with_settings(task: Task, changes: Mapping[str, Any]) -> Task:
    """A copy of a task with other numbers, such as `with_settings(task, {"rewards.slip.weight": -0.2})`.

    One number of a list has its index at the end of the path. A path that does not exist is a `ValueError`
    that lists the nearest ones.
    """
    waiting = dict(changes)
    while waiting:
        # One change may need another first, as when both ends of a range move up.
        errors = {}
        for path, value in waiting.items():
            part = _find(task, path)
            try:
                task = part.replaced(_converted(value, part))
            except (ValueError, TypeError) as error:
                errors[path] = ValueError(f"{path} cannot be {value}: {error}")
        if len(errors) == len(waiting):
            raise next(iter(errors.values()))
        waiting = {path: waiting[path] for path in errors}
    return task


def takes_one_number(task: Task, path: str) -> bool:
    """Whether a setting is one value, and no annotation says that it could be a list."""
    part = _find(task, path)
    return not np.ndim(_plain(part.value)) and (not part.hint or _is_scalar_hint(part.hint))


def _is_scalar_hint(hint: str) -> bool:
    kinds = set(re.findall(r"\w+", hint))
    return bool(kinds & {"int", "float", "bool"}) and not kinds & _LISTS


def _find(task: Task, path: str) -> _Part:
    leaves = {".".join(own): part for own, part in _leaves(task)}
    if path in leaves:
        return leaves[path]
    whole, _, index = path.rpartition(".")
    if whole in leaves and index in (items := _items(leaves[whole])):
        return items[index]
    within = [known for known in leaves if known.startswith(f"{path}.")]
    near = within[:8] or difflib.get_close_matches(path, leaves, 5, cutoff=0.5)
    hint = f"the nearest are {', '.join(near)}" if near else "`abreast tasks TASK --settings` lists them"
    raise ValueError(f"the task has no setting {path}; {hint}")


def _items(leaf: _Part) -> dict[str, _Part]:
    values = _plain(leaf.value)

    def replaced(index: int, new: Any) -> Any:
        return leaf.replaced(_converted([*values[:index], new, *values[index + 1 :]], leaf))

    items = enumerate(values if isinstance(values, list) else [])
    return {str(i): _Part(value, functools.partial(replaced, i), "float") for i, value in items}


def _converted(value: Any, part: _Part) -> Any:
    """The new value, in the form of the old. `kinds` are the words in its annotation, such as "int"."""
    old = part.value
    kinds = set(re.findall(r"\w+", part.hint)) - {"class", "None", "Optional", "typing"}
    if value is None and (old is None or "None" in part.hint):
        return None
    if not _is_numbers(value) or np.isnan(value).any():
        raise ValueError("it takes numbers")
    if isinstance(old, bool) != isinstance(value, bool):
        raise ValueError("it takes true or false" if isinstance(old, bool) else "it takes numbers")
    if np.ndim(value) and not np.ndim(_plain(old)) and _is_scalar_hint(part.hint):
        raise ValueError("it takes one number")
    if kinds - {"tuple", "Sequence", "collections", "abc"} == {"int"} and np.asarray(value).dtype.kind != "i":
        raise ValueError("it takes whole numbers")
    if isinstance(old, torch.Tensor | np.ndarray):
        values = np.broadcast_to(value, old.shape).copy()
        return old.new_tensor(values) if isinstance(old, torch.Tensor) else values.astype(old.dtype)
    if isinstance(old, tuple | list) and not np.ndim(value) and kinds <= {"tuple", "int"}:
        if "..." not in part.hint:
            raise ValueError(f"it takes {len(old)} numbers")
        return (value,)
    return tuple(value) if isinstance(value, list) and not isinstance(old, list) else value


def _leaves(whole: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], _Part]]:
    """Each setting within `whole`. Its `replaced` gives a copy of `whole`."""
    if len(path) == _DEEPEST:
        return
    for name, part in _parts(whole, path).items():
        if _is_numbers(part.value) or (part.value is None and re.search(r"\b(float|int)\b", part.hint)):
            yield (*path, name), part
        else:
            for own_path, leaf in _leaves(part.value, (*path, name)):
                yield own_path, _within(part, leaf)


def _within(outer: _Part, inner: _Part) -> _Part:
    return inner._replace(replaced=lambda value: outer.replaced(inner.replaced(value)))


def _parts(whole: Any, path: tuple[str, ...]) -> dict[str, _Part]:
    """The values directly within `whole`, which lies at `path`, by their names."""
    if len(path) == 3 and path[0] == "observations" and not isinstance(whole, Observation):
        whole = Observation(whole)  # So that a bare term can be given a delay, and the like.
    if isinstance(whole, Mapping):
        return {str(key): _Part(x, functools.partial(_with_key, whole, key)) for key, x in whole.items()}
    if type(whole) in (tuple, list):
        return {str(i): _Part(x, functools.partial(_with_item, whole, i)) for i, x in enumerate(whole)}
    if isinstance(whole, functools.partial) or inspect.isroutine(whole):
        return _keywords(whole)
    parts = _attributes(whole)
    for name in parts.keys() & _PASSED_THROUGH:
        inner = {own: x for own, x in _parts(parts[name].value, ()).items() if not isinstance(x.value, str)}
        if not inner.keys() & (parts.keys() - {name}):
            outer = parts.pop(name)
            parts |= {own: _within(outer, part) for own, part in inner.items()}
    return parts


def _keywords(function: Callable[..., Any]) -> dict[str, _Part]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some that are written in C have none.
        return {}
    return {
        x.name: _Part(x.default, functools.partial(_with_keyword, function, x.name), _text(x.annotation))
        for x in parameters
        if x.default is not x.empty and x.kind != x.POSITIONAL_ONLY
    }


def _attributes(whole: Any) -> dict[str, _Part]:
    if isinstance(whole, type | torch.nn.Module | torch.Tensor):
        return {}
    if dataclasses.is_dataclass(whole):
        hidden = [name for kind, names in _NOT_SETTINGS.items() if isinstance(whole, kind) for name in names]
        return {
            x.name: _Part(
                getattr(whole, x.name), functools.partial(_with_field, whole, x.name), _text(x.type)
            )
            for x in dataclasses.fields(whole)
            if x.init and x.name not in hidden
        }
    is_own_term = callable(whole) and not type(whole).__module__.startswith("abreast.")
    if not (is_own_term or isinstance(whole, Stateful) or hasattr(whole, "quantile")):
        return {}
    members = vars(type(whole)) | getattr(whole, "__dict__", {})
    return {
        name: _Part(value, functools.partial(_with_attribute, whole, name))
        for name, value in members.items()
        if not name.startswith("_") and (_is_numbers(value) or name not in vars(type(whole)))
    }


def _with_key(mapping: Mapping[Any, Any], key: Any, value: Any) -> dict[Any, Any]:
    return {**mapping, key: value}


def _with_item(items: Sequence[Any], index: int, value: Any) -> Sequence[Any]:
    return type(items)([*items[:index], value, *items[index + 1 :]])  # type: ignore[call-arg]


def _with_keyword(function: Callable[..., Any], name: str, value: Any) -> Callable[..., Any]:
    return functools.partial(function, **{name: value})


def _with_field(whole: Any, name: str, value: Any) -> Any:
    changes = {name: value}
    if isinstance(whole, Command) and isinstance(value, UniformGoal):
        changes["axes"] = value.axes  # The joystick's.
    return dataclasses.replace(whole, **changes)


def _with_attribute(whole: Any, name: str, value: Any) -> Any:
    changed = copy.copy(whole)
    setattr(changed, name, value)
    return changed


def _is_numbers(value: Any) -> bool:
    if isinstance(value, torch.Tensor | np.ndarray):
        return value.ndim <= 1 and math.prod(value.shape) <= _MOST_VALUES and _is_numbers(value.tolist())
    if type(value) in (tuple, list):
        return 0 < len(value) <= _MOST_VALUES and all(isinstance(item, Real) for item in value)
    return isinstance(value, Real)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _text(annotation: Any) -> str:
    return "" if annotation is inspect.Parameter.empty else str(annotation)
