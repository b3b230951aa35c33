"""Why episodes end, and which have."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from abreast.env.readings import Reading
from abreast.env.task import Term
from abreast.terms.context import Context
from abreast.terms.episode import time_out


class Endings:
    """The flags of the episodes that are over, and this step's reasons."""

    def __init__(
        self, env: Context, terminations: Mapping[str, Term], truncations: Mapping[str, Term]
    ) -> None:
        self._terminating = env.terminating
        self.terminated = env.buffers.declare("ended/terminated", dtype=torch.bool)
        self.truncated = env.buffers.declare("ended/truncated", dtype=torch.bool)
        self.names = [*terminations, "diverged", *truncations, "time_limit"]
        self.reasons = env.buffers.result(len(self.names), dtype=torch.bool)
        """A column for each of `names`: where it ended an episode in this step."""
        self.finished = env.buffers.result(dtype=torch.bool)
        """Where any did."""
        self.is_over = env.buffers.result(dtype=torch.bool)
        """Where the episode is over, since this step or an earlier one. A reset leaves it as it is."""
        self.step_limit = step_limit = torch.full((env.num_envs,), math.inf, dtype=torch.float64)
        """Cuts a row's episodes short of the task's limit. Kernels read it as they run, so it may change."""
        self.is_endless = env.buffers.result(dtype=torch.bool)
        """Where this is set, only a termination ends an episode."""

        terms = {f"terminations.{name}": term for name, term in terminations.items()}
        terms |= {f"truncations.{name}": term for name, term in truncations.items()}
        terms["the time limit"] = lambda env: time_out(env) | (env.age >= step_limit)
        self.readings = [Reading(env, name, term, dtype=torch.bool) for name, term in terms.items()]
        self._diverged_column = len(terminations)

    @property
    def running(self) -> Tensor:
        """Where the episode is not over."""
        return ~(self.terminated | self.truncated)

    def gather(self, _: Tensor) -> None:
        """Notes the reasons that the terms give, before it is known which rows have diverged."""
        at = self._diverged_column
        columns = [reading.values for reading in self.readings]
        columns.insert(at, torch.zeros_like(self.finished))
        self.reasons.copy_(torch.stack(columns, 1) & self.running[:, None])
        self._terminating.copy_(self.reasons[:, :at].any(1))

    def end(self, diverged: Tensor) -> None:
        """Raises the flags. A termination wins over a truncation."""
        at = self._diverged_column
        self.reasons[:, at] = diverged
        self.terminated.logical_or_(self._terminating | diverged)
        truncations = self.reasons[:, at + 1 :].logical_and_(~(self.terminated | self.is_endless)[:, None])
        self.truncated.logical_or_(truncations.any(1))
        self.finished.copy_(self.reasons.any(1))
        self.is_over.copy_(~self.running)
