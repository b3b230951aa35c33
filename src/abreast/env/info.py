"""What a step tells of the episodes that it has ended."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from abreast.env.lifecycle import Lifecycle
from abreast.env.task import Task


class Outcomes(NamedTuple):
    """For each row, whether its episode has just `finished`, and if so how it went."""

    finished: Tensor
    diverged: Tensor
    reasons: Tensor
    sums: Tensor
    lengths: Tensor
    succeeded: Tensor

    @staticmethod
    def of(parts: Lifecycle) -> Outcomes:
        """An environment's own live tensors, which hold between the physics and the reset."""
        endings, scores = parts.endings, parts.scores
        totals = scores.sums, scores.lengths, scores.succeeded
        return Outcomes(endings.finished, parts.guard.diverged, endings.reasons, *totals)

    def info(self, task: Task, reasons: Sequence[str], is_lazy: bool = False) -> dict[str, Any]:
        """A step's `info`. If `is_lazy`, nothing waits for a GPU until the caller looks into it."""
        if not is_lazy:
            episodes, terminations = self._episodes(task), self._terminations(reasons)
            return {"episodes": episodes, "terminations": terminations, "diverged": self.diverged.clone()}
        kept = Outcomes(*(values.clone() for values in self))
        return {
            "episodes": _Lazy(lambda: kept._episodes(task)),
            "terminations": _Lazy(lambda: kept._terminations(reasons)),
            "diverged": self.diverged.clone(),
        }

    def _episodes(self, task: Task) -> dict[str, Any]:
        ids = self.finished.nonzero()[:, 0]
        rewards, metrics = self.sums[ids].float().split([len(task.rewards), len(task.metrics)], 1)
        lengths = self.lengths[ids]
        summary = {
            "ids": ids,
            "return": rewards.sum(1),
            "rewards": dict(zip(task.rewards, rewards.unbind(1), strict=True)),
            "metrics": dict(zip(task.metrics, (metrics / lengths[:, None]).unbind(1), strict=True)),
            "length": lengths,
        }
        if task.success is not None:
            summary["success"] = (self.succeeded & ~self.diverged)[ids]
        return summary

    def _terminations(self, names: Sequence[str]) -> dict[str, int]:
        return dict(zip(names, self.reasons[self.finished].sum(0).tolist(), strict=True))


class _Lazy(Mapping[str, Any]):
    def __init__(self, compute: Callable[[], dict[str, Any]]) -> None:
        self._computed = functools.cache(compute)

    def __getitem__(self, name: str) -> Any:
        return self._computed()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._computed())

    def __len__(self) -> int:
        return len(self._computed())

    def __repr__(self) -> str:
        return repr(self._computed())

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return dict, (self._computed(),)
