"""The NaN guard: finds the environments that have gone bad, so that they can end alone."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from abreast.arena import MAX_VALUE
from abreast.env.dumps import Dumps, Recorder

if TYPE_CHECKING:
    from abreast.env.env import Env


def bad_rows(tables: Iterable[Tensor]) -> Tensor:
    """Which rows hold a value that is not finite, or so large that statistics over it would not be."""
    table = torch.cat(list(tables), 1)
    return (
        ~(table.abs().amax(1) <= MAX_VALUE) if table.shape[1] else torch.zeros(len(table), dtype=torch.bool)
    )


def tamed(values: Tensor) -> Tensor:
    return torch.where(values.abs() <= MAX_VALUE, values, 0.0)


class Guard:
    def __init__(self, env: Env, dumps: Dumps | None) -> None:
        self._env = env
        self.counts = env.buffer("guard/counts", dtype=torch.long)
        """How often each environment has gone bad."""
        self.recorder = None if dumps is None else Recorder(env, dumps)

    def check(self, running: Tensor, tables: Iterable[Tensor]) -> Tensor:
        """Which running rows went bad in this step. They are counted."""
        bad = running & (self._env.sim.diverged | bad_rows(tables))
        self.counts += bad
        return bad

    def dump(self, bad: Tensor, actions: Tensor, scores: Tensor) -> None:
        """If that was asked for."""
        if self.recorder is not None:
            for row in bad.nonzero()[: self.recorder.remaining, 0].tolist():
                self.recorder.dump(row, self._cause(row, actions, scores))

    def _cause(self, row: int, actions: Tensor, scores: Tensor) -> str:
        env, raw = self._env, self._env.observer.read()
        if bad_rows([actions[row, None]]):
            return "an action was not finite, or huge"
        if env.sim.diverged[row]:
            return "the physics diverged"
        values = dict(zip(env.scores.names, scores.split(1, 1), strict=False))
        values |= {f"observation {entry.name!r}": raw[entry.spec.term] for entry in env.observer.entries}
        return (
            ", ".join(name for name in values if bad_rows([values[name][row, None]]))
            + " was not finite, or huge"
        )
