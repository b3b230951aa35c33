"""A task's options: the keywords of its function that a flag can give and a run can store."""

import contextlib
import inspect
import typing
from collections import abc
from collections.abc import Callable, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple

import docstring_parser
import msgspec

REQUIRED = inspect.Parameter.empty
_SIMPLE = (bool, int, float, str, Path, NoneType, ...)
_CONTAINERS = (typing.Union, UnionType, tuple, list, dict, abc.Sequence)


class Option(NamedTuple):
    """One keyword of a task's function."""

    kind: Any
    """Its annotation, or else what its default suggests."""
    default: Any
    """Or `REQUIRED`."""
    help: str
    """From the `Args:` of the function's docstring."""


def options_of(function: Callable[..., Any]) -> dict[str, Option]:
    """The keywords that take numbers, text, paths, or lists or tables of those."""
    described = docstring_parser.parse(inspect.getdoc(function) or "").params
    helps = {own.arg_name: " ".join((own.description or "").split()) for own in described}
    try:
        parameters = inspect.signature(function, eval_str=True).parameters
    except NameError:  # An annotation names what is imported only for type checking.
        parameters = inspect.signature(function).parameters
    options = {}
    for name, parameter in parameters.items():
        is_annotated = parameter.annotation is not REQUIRED and not isinstance(parameter.annotation, str)
        kind = parameter.annotation if is_annotated else _kind_of(parameter.default)
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY) and _is_simple(kind):
            kind = kind | None if parameter.default is None else kind
            options[name] = Option(kind, parameter.default, helps.get(name, ""))
    return options


def to_stored(values: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON can hold them."""
    return msgspec.to_builtins(values, enc_hook=str)


def from_stored(stored: Mapping[str, Any], function: Callable[..., Any]) -> dict[str, Any]:
    """With paths and tuples as the function takes them."""
    values = dict(stored)
    for name, option in options_of(function).items():
        # A union such as `str | Path` is beyond msgspec, and takes the stored value as it is.
        with contextlib.suppress(KeyError, TypeError, msgspec.ValidationError):
            values[name] = msgspec.convert(stored[name], option.kind, dec_hook=lambda kind, text: kind(text))
    return values


def _kind_of(default: Any) -> Any:
    if default is None or default is REQUIRED:
        return int | float | str
    if isinstance(default, tuple | list):
        item = _kind_of(default[0] if default else None)
        return tuple[item, ...] if isinstance(default, tuple) else list[item]  # type: ignore[valid-type]
    if isinstance(default, Path):
        return Path
    return int | float if type(default) is int else type(default)


def _is_simple(kind: Any) -> bool:
    origin = typing.get_origin(kind)
    if origin in _CONTAINERS:
        return all(map(_is_simple, typing.get_args(kind)))
    return origin is Literal or kind in _SIMPLE
