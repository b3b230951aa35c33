"""Flags from a function's arguments or a dataclass's fields."""

import contextlib
import functools
import io
import re
from collections.abc import Callable
from typing import Any, TypeVar

import tyro

T = TypeVar("T")


def parse(
    target: Callable[..., T], command: str, arguments: list[str], default: Any = tyro.MISSING_NONPROP
) -> T:
    """Calls `target` with what the flags say. Tyro's box for a mistake becomes one line."""
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            call = _deferred(target, f"abreast {command}", arguments, default)
    except SystemExit as exit_:
        if exit_.code != 2:
            raise
        plain = re.sub(r"\x1b\[[0-9;]*m|[─│╭╮╰╯]|-{4,}", " ", complaint.getvalue().strip().partition("\n")[2])
        raise ValueError(plain) from None
    return call()


def _deferred(target: Callable[..., T], prog: str, arguments: list[str], default: Any) -> Callable[[], T]:
    """A command's own output must not be taken for the parser's."""
    if isinstance(target, type):
        parsed = tyro.cli(target, prog=prog, args=arguments, default=default)
        return lambda: parsed

    @functools.wraps(target)
    def later(*given: Any, **named: Any) -> Any:
        return functools.partial(target, *given, **named)

    return tyro.cli(later, prog=prog, args=arguments)
