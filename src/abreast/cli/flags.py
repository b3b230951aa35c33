"""Flags from a function's arguments or a dataclass's fields."""

import contextlib
import functools
import io
import math
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import tyro
from tyro.conf import UseAppendAction, arg

T = TypeVar("T")

Backend = Annotated[str, arg(help="The physics engine.")]
Bridge = Annotated[bool, arg(help="Keep the physics on the CPU, whatever the device.")]
Checkpoint = Annotated[str, arg(help="Which of the run's policies: latest, best, or that of an iteration.")]
Compile = Annotated[bool, arg(help="Compile the task's terms. Without, they run in torch, for a debugger.")]
Device = Annotated[str, arg(help="Where the tensors live, such as cuda.")]
Levels = Annotated[
    tuple[str, ...],
    arg(help="A curriculum's levels, such as terrain=0,7. By default, those it lists or the run visited."),
]
NumEnvs = Annotated[int, arg(help="How many environments.")]
Seed = Annotated[int, arg(help="For all that is drawn at random.")]
Overrides = Annotated[
    list[str],
    UseAppendAction,
    arg(metavar="PATH=VALUE", help="Changes a number of the task, such as rewards.slip.weight=-0.2."),
]
Threads = Annotated[int | None, arg(help="By default, every CPU that this process may use.")]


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
        plain = re.sub(r"\x1b\[[0-9;]*m|[│╭╮╰╯]", " ", complaint.getvalue().strip().partition("\n")[2])
        parts = (part.strip().rstrip(".") for part in re.split("─+|-{4,}", plain))
        raise ValueError(". ".join(filter(None, parts))) from None
    return call()


def spelled(name: str) -> str:
    """The flag for a field or an argument, such as --num-envs for num_envs."""
    return "--" + name.replace("_", "-")


def named_numbers(word: str) -> tuple[str, list[float]]:
    """The two sides of NAME=1,2. Unless all the numbers are finite ones, it gives none."""
    name, _, text = word.rpartition("=")
    try:
        numbers = [float(number) for number in text.split(",")]
    except ValueError:
        return name, []
    return name, numbers if all(map(math.isfinite, numbers)) else []


def parse_levels(words: tuple[str, ...]) -> dict[str, list[float]]:
    """The levels of each curriculum that --levels names."""
    levels: dict[str, list[float]] = {}
    for word in words:
        name, values = named_numbers(word)
        if not (name and values):
            raise ValueError(
                f"--levels takes a curriculum's name and numbers, such as terrain=0,7, not {word}"
            )
        levels.setdefault(name, []).extend(values)
    return levels


def parse_overrides(words: Sequence[str]) -> dict[str, Any]:
    """The value for each path that --set names. A list is written as 0,2 or as [0,2]."""
    overrides = {}
    for word in words:
        path, _, text = word.partition("=")
        try:
            values = [_value(part) for part in text.strip(" []()").split(",")]
        except ValueError:
            raise ValueError(
                f"--set takes a path and a number, such as rewards.slip.weight=-0.2, not {word}"
            ) from None
        overrides[path.strip()] = values if len(values) > 1 or "[" in text else values[0]
    return overrides


def _value(text: str) -> float | None:
    words = {"true": True, "false": False, "none": None, "null": None}
    if (word := text.strip().lower()) in words:
        return words[word]
    return int(word) if word.lstrip("+-").isdigit() else float(word)


def _deferred(target: Callable[..., T], prog: str, arguments: list[str], default: Any) -> Callable[[], T]:
    """Reads the flags, and leaves the call for later, so that its output is not taken for the parser's."""
    if isinstance(target, type):
        parsed = tyro.cli(target, prog=prog, args=arguments, default=default)
        return lambda: parsed

    @functools.wraps(target)
    def later(*given: Any, **named: Any) -> Any:
        return functools.partial(target, *given, **named)

    return tyro.cli(later, prog=prog, args=arguments)
