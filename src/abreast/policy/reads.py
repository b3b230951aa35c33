"""Notices the files that code reads, and can give it others in their place."""

import builtins
import contextlib
import functools
import io
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from unittest import mock

import mujoco

_MUJOCO_READERS = (
    (mujoco.MjSpec, "from_file"),
    (mujoco.MjModel, "from_xml_path"),
    (mujoco.MjModel, "from_binary_path"),
)
"""These open files in C, where Python's audit events don't reach."""

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def absolute(path: str | os.PathLike[str]) -> Path:
    """Without following links, so that a file stays where the code that reads it expects it."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def is_file(path: str | os.PathLike[str]) -> bool:
    """Also for text that could be no path at all."""
    return os.path.isfile(path)  # noqa: PTH113


@contextlib.contextmanager
def noticing(listener: Callable[[str], None]) -> Iterator[None]:
    """Within, `listener` gets the path of each file that Python or MuJoCo is about to read."""

    def notice_scene(path: str) -> str:
        is_xml = str(path).endswith(".xml") and is_file(path)
        for file in [path, *(_dependencies(path) if is_xml else ())]:
            _tell(file)
        return path

    _install_hook()
    token = _listener.set(listener)
    try:
        with _translating_paths(_MUJOCO_READERS, notice_scene):
            yield
    finally:
        _listener.reset(token)


@contextlib.contextmanager
def redirecting(copies: Mapping[str, str]) -> Iterator[None]:
    """Within, `open` and MuJoCo read each of these absolute paths from its copy."""

    def redirected(path: Any) -> Any:
        return copies.get(str(absolute(path)), path) if isinstance(path, str | os.PathLike) else path

    with _translating_paths(((builtins, "open"), (io, "open"), *_MUJOCO_READERS), redirected):
        yield


@contextlib.contextmanager
def _translating_paths(
    functions: tuple[tuple[Any, str], ...], translate: Callable[[Any], Any]
) -> Iterator[None]:
    def wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            if not is_active:  # A module that was imported meanwhile may have kept this function.
                return function(*arguments, **options)
            options |= {name: translate(options[name]) for name in options.keys() & {"file", "filename"}}
            return function(*map(translate, arguments[:1]), *arguments[1:], **options)

        return call

    is_active = True
    try:
        with contextlib.ExitStack() as stack:
            for owner, name in functions:
                function = wrapped(getattr(owner, name))
                replacement = staticmethod(function) if isinstance(owner, type) else function
                stack.enter_context(mock.patch.object(owner, name, replacement))
            yield
    finally:
        is_active = False


def _dependencies(path: str) -> list[str]:
    try:
        return mujoco.mju_getXMLDependencies(str(path))
    except mujoco.FatalError:  # Loading it is about to say what is wrong.
        return []


@functools.cache
def _install_hook() -> None:
    """Python cannot remove it again, so it is only there once a task has been recorded."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not (
            isinstance(arguments[0], int) or arguments[2] & (os.O_WRONLY | os.O_RDWR)
        ):
            _tell(arguments[0])

    sys.addaudithook(on_event)


def _tell(path: Any) -> None:
    """The listener's own reads are not told."""
    if (listener := _listener.get()) is not None:
        token = _listener.set(None)
        try:
            listener(os.fsdecode(path))
        finally:
            _listener.reset(token)
