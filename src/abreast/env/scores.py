"""Rewards and metrics, and their sums over each episode."""

import torch
from torch import Tensor

from abreast.env.readings import Reading
from abreast.env.task import Reward, Task, Term
from abreast.terms.context import Context


class Scores:
    """`env.scores`. Its columns are the weighted rewards, and then the metrics."""

    def __init__(self, env: Context, task: Task) -> None:
        if taken := task.metrics.keys() & {"return", "length", "success", "diverged"}:
            raise ValueError(f"every episode reports its {min(taken)!r}: give that metric another name")
        self._env = env
        self._task = task
        self._names = (*task.rewards, *task.metrics)
        self.sums = env.buffers.declare("scores/sums", len(self._names), dtype=torch.float64)
        self.lengths = env.buffers.declare("scores/lengths", dtype=torch.long)
        self.succeeded = env.buffers.result(dtype=torch.bool)
        self.reward = env.buffers.result()
        """This step's."""

    def add_terms(self) -> None:
        """This comes later, since the terms are tried, and any term may read `env.scores`."""
        env = self._env
        terms = {f"rewards.{name}": _weighted(name, reward) for name, reward in self._task.rewards.items()}
        terms |= {f"metrics.{name}": term for name, term in self._task.metrics.items()}
        self.readings = [Reading(env, name, term) for name, term in terms.items()]
        if self._task.success is not None:
            with env.declaring("success"):
                env.checked("success", self._task.success(env))

    def table(self) -> Tensor:
        """This step's value in each column."""
        if not self.readings:
            return self.reward[:, None][:, :0]
        return torch.stack([reading.values for reading in self.readings], 1)

    def add(self, table: Tensor, running: Tensor) -> None:
        """Counts one more step in the rows that are running."""
        self.sums.add_(table)
        self.lengths.add_(running)
        self.reward.copy_(table[:, : len(self._task.rewards)].sum(1))

    def ask_success(self, finished: Tensor) -> None:
        """Notes whether the episodes in this mask have succeeded."""
        if self._task.success is not None:
            self.succeeded.copy_(torch.where(finished, self._task.success(self._env).bool(), self.succeeded))

    def so_far(self, name: str) -> Tensor:
        """The mean for each step of the running episodes, of a weighted reward or a metric."""
        names = self._names
        if name not in names:
            raise ValueError(f"the task has no reward or metric named {name!r}; it has {', '.join(names)}")
        return (self.sums[:, names.index(name)] / self.lengths.clamp(min=1)).float()


def _weighted(name: str, reward: Reward) -> Term:
    term, weight = reward.term, reward.weight
    if not (callable(weight) or isinstance(weight, Tensor)):
        # A kernel reads a tensor as it runs, so one kernel serves any weights.
        weight = torch.tensor(float(weight), dtype=torch.float32)

    def weighted(env: Context) -> Tensor:
        values = env.checked(f"rewards.{name}", term(env)).float()
        return values * (weight(env) if callable(weight) else weight)

    return weighted
