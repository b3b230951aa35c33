"""The flags that a task's own options add to a command."""

import dataclasses
import logging
import typing
from collections.abc import Callable
from typing import Annotated, Any

from tyro.conf import OmitArgPrefixes, arg

from abreast.cli.flags import spelled
from abreast.tasks.options import REQUIRED, options_of
from abreast.tasks.registry import is_task_file, task_entries

log = logging.getLogger(__name__)

STAND_INS = {"walk": "go2-walk", "track": "g1-track"}
"""For each task that needs a user's robot, the same on a built-in one, to show when no robot is given."""
_TAKE_A_RUN = ("--out", "--from", "--teacher", "--fitted", "--wandb")
"""The value of one of these may look like a task's name."""


def task_named_in(arguments: list[str]) -> str | None:
    """The task must be found before the flags can be read, since it says which there are."""
    if arguments and not arguments[0].startswith("-"):
        return arguments[0]
    names = task_entries()
    pairs = zip(["", *arguments], arguments, strict=False)
    candidates = (word for before, word in pairs if before not in _TAKE_A_RUN and not word.startswith("-"))
    return next((word for word in candidates if word in names or is_task_file(word)), None)


class OptionFlags:
    """`command` is a command's dataclass, with a further field for each option of a task's function.

    The flags avoid the names that `spelled_as` has too, so that two commands can spell them alike.
    """

    def __init__(self, function: Callable[..., Any], command: type, spelled_as: type | None = None) -> None:
        options = options_of(function)
        self.names = flag_names(function, command, spelled_as or command)
        """By each option's name, that of its flag."""
        self.required = [self.names[name] for name, option in options.items() if option.default is REQUIRED]
        """The names of the flags that have no default."""
        fields = [
            (name, _annotated(x.kind, arg(name=self.names[name], help=x.help)), _field(x.default))
            for name, x in options.items()
        ]
        own = dataclasses.make_dataclass("Options", fields, frozen=True, kw_only=True)
        own.__doc__ = "The task's own options."
        default = REQUIRED if self.required else own()
        group = _annotated(own, OmitArgPrefixes, arg(name="task"))
        extra = [("task_options", group, _field(default))] if options else []
        self.command: Any = dataclasses.make_dataclass(
            command.__name__, extra, bases=(command,), frozen=True, kw_only=True
        )
        self.command.__doc__ = command.__doc__
        self.command.__module__ = command.__module__

    def values(self, flags: Any) -> dict[str, Any]:
        """The options, from the parsed flags."""
        for name, flag in self.names.items():
            if flag != name:
                log.info("%s is the command's own, so the task's option is %s.", spelled(name), spelled(flag))
        return {name: getattr(flags.task_options, name) for name in self.names}


def flag_names(function: Callable[..., Any], *commands: type) -> dict[str, str]:
    """An option whose name a command has already, such as `seed`, gets the flag `--task-seed`."""
    taken = {"resume", "help", "from"}.union(*map(_field_names, commands))
    return {name: f"task_{name}" if name in taken else name for name in options_of(function)}


def _field_names(command: type) -> set[str]:
    names = set()
    for name, kind in typing.get_type_hints(command).items():
        names |= _field_names(kind) if isinstance(kind, type) and dataclasses.is_dataclass(kind) else {name}
    return names


def _annotated(kind: Any, *notes: Any) -> Any:
    return Annotated[kind, *notes]


def _field(default: Any) -> Any:
    return dataclasses.field() if default is REQUIRED else dataclasses.field(default_factory=lambda: default)
