"""Why episodes end, and which have."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from abreast.env.env import Env


class Endings:
    def __init__(self, env: Env) -> None:
        self._env, task = env, env.task
        self.terminated, self.truncated = (
            env.buffer(f"ended/{n}", dtype=torch.bool) for n in ("terminated", "truncated")
        )
        self.names = [*task.terminations, "diverged", *task.truncations, "time_limit"]
        self._failures = len(task.terminations)

    @property
    def running(self) -> Tensor:
        return ~(self.terminated | self.truncated)

    def check(self) -> None:
        for name, term in [*self._env.task.terminations.items(), *self._env.task.truncations.items()]:
            self._env.checked(f"the episode end {name!r}", term(self._env))

    def read(self) -> Tensor:
        """A column for each termination, each truncation and the time limit."""
        env = self._env
        terms = [*env.task.terminations.values(), *env.task.truncations.values()]
        columns = [*(env.compiler.term(term).bool() for term in terms), env.age >= env.max_episode_steps]
        return torch.stack(columns, 1) & self.running[:, None]

    def end(self, reasons: Tensor, diverged: Tensor) -> Tensor:
        """Raises the flags for what `read` gave. Gives a column for each of `names`."""
        failures = torch.cat([reasons[:, : self._failures], diverged[:, None]], 1)
        self.terminated |= failures.any(1)
        cuts = reasons[:, self._failures :] & ~self.terminated[:, None]
        self.truncated |= cuts.any(1)
        return torch.cat([failures, cuts], 1)
