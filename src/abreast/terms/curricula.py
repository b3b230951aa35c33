"""Tasks that get harder as each environment does better."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from abreast.terms.buffers import Buffer, Term
from abreast.terms.context import Context
from abreast.terms.options import configurable
from abreast.terms.stateful import State, Stateful


@dataclass(frozen=True)
class Curriculum:
    """A level for each environment, in `env.levels`. As an episode ends, `update` gives the next one.

    Args:
        update: From the environment and the levels now, every row's new level. Only finished rows take it.
        initial: The level that all start at.
        levels: Those at which `abreast eval` judges a policy. By default, those that its training visited.
    """

    update: Callable[[Any, Tensor], Tensor]
    initial: float = 0.0
    levels: Sequence[float] = ()


@dataclass(frozen=True, eq=False)
class Level(Stateful):
    """The stateful term behind a `Curriculum`."""

    curriculum: Curriculum
    judged: Tensor
    """A live mask of the rows whose episodes have just ended, other than by diverging."""

    def buffers(self, env: Context) -> dict[str, Buffer]:
        """The level outlasts episodes."""
        return {"level": Buffer(reset=float(self.curriculum.initial), when="start")}

    def update(self, env: Context, state: State) -> None:
        """Moves the rows that are judged to their next level."""
        proposed = self.curriculum.update(env, state.level.clone())
        state.level = torch.where(self.judged, proposed.float(), state.level)

    def value(self, env: Context, state: State) -> Tensor:
        """Each environment's level."""
        return state.level


@configurable
def level(env: Context, /, name: str) -> Tensor:
    """Each environment's level in one of `Task.curricula`."""
    if name not in env.levels:
        raise ValueError(f"the task has no curriculum {name!r}; it has {', '.join(env.levels) or 'none'}")
    return env.levels[name]


@configurable
def episode_mean(env: Context, /, name: str) -> Tensor:
    """The mean so far in this episode of a weighted reward or a metric, for a curriculum to judge by.

    If a reward and a metric share the name, it is the reward's.
    """
    return env.scores.so_far(name)


@configurable
def up_or_down(
    env: Context, levels: Tensor, /, promote: Term, demote: Term, count: int, after_last: int | None = None
) -> Tensor:
    """A curriculum's `update` over `count` levels: one up where `promote` holds, down where `demote` does.

    Who passes the last level stays, or goes back to `after_last` so that it does not crowd out the rest.
    """
    failed = demote(env).bool()
    levels = levels + (promote(env).bool() & ~failed).float() - failed.float()
    return torch.where(levels >= count, count - 1 if after_last is None else after_last, levels.clamp(min=0))
