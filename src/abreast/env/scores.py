"""Rewards and metrics, and their sums over each episode."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from abreast.env.random import Draw

if TYPE_CHECKING:
    from abreast.env.env import Env


class Scores:
    def __init__(self, env: Env) -> None:
        task, self._env = env.task, env
        if taken := task.metrics.keys() & {"return", "length", "success", "diverged"}:
            raise ValueError(f"every episode reports its {min(taken)!r}: give that metric another name")
        self._terms = {f"reward {name!r}": reward.term for name, reward in task.rewards.items()}
        self._terms |= {f"metric {name!r}": term for name, term in task.metrics.items()}
        for name, term in self._terms.items():
            env.checked(name, term(env))
        if task.success is not None:
            env.checked("success", task.success(env))
        self._weights = torch.tensor(
            [float(r.weight) for r in task.rewards.values()] + [1.0] * len(task.metrics), dtype=torch.float32
        )
        self._sums = env.buffer("scores/sums", len(self._terms), dtype=torch.float64)
        self._lengths = env.buffer("scores/lengths", dtype=torch.long)

    @property
    def names(self) -> list[str]:
        return list(self._terms)

    def read(self) -> Tensor:
        """A column for each weighted reward, and then for each metric."""
        columns = [self._env.compiler.term(term).float() for term in self._terms.values()]
        return (
            torch.stack(columns, 1) * self._weights
            if columns
            else self._weights.expand(self._env.num_envs, 0)
        )

    def add(self, values: Tensor, rows: Tensor) -> Tensor:
        """Counts one more step in the rows of this mask, and gives the reward."""
        self._sums += values
        self._lengths += rows
        return values[:, : len(self._env.task.rewards)].sum(1)

    def so_far(self, name: str) -> Tensor:
        """The mean for each step of the running episodes, of a weighted reward or a metric."""
        names = [*self._env.task.rewards, *self._env.task.metrics]
        if name not in names:
            raise ValueError(f"the task has no reward or metric named {name!r}; it has {', '.join(names)}")
        return (self._sums[:, names.index(name)] / self._lengths.clamp(min=1)).float()

    def summary(self, draw: Draw, diverged: Tensor) -> dict[str, Tensor]:
        """Of the episodes that these rows have just finished."""
        success = self._env.task.success
        summary = {"sums": self._sums[draw.ids].float(), "length": self._lengths[draw.ids]}
        if success is not None:
            summary["success"] = (self._env.compiler.term(success).bool() & ~diverged)[draw.ids]
        return summary

    def episodes(self, ids: Tensor, summary: dict[str, Tensor]) -> dict[str, Any]:
        """A summary, by each term's name."""
        task = self._env.task
        rewards, metrics = summary.pop("sums").split([len(task.rewards), len(task.metrics)], 1)
        return {
            "ids": ids,
            "return": rewards.sum(1),
            "rewards": dict(zip(task.rewards, rewards.unbind(1), strict=True)),
            "metrics": dict(zip(task.metrics, (metrics / summary["length"][:, None]).unbind(1), strict=True)),
            **summary,
        }

    def restart(self, ids: Tensor) -> None:
        self._sums.index_fill_(0, ids, 0)
        self._lengths.index_fill_(0, ids, 0)
