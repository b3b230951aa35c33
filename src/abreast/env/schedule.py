"""Things that happen to environments at given moments: new commands, new parameters, pushes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from abreast.env.random import Draw
from abreast.env.task import Event, Every, Moment

if TYPE_CHECKING:
    from abreast.env.env import Env


class Schedule:
    """Counts down in whole steps, for each environment, to whatever comes round at intervals."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self._once: dict[Moment, list[Callable[[Draw], None]]] = {"start": [], "reset": []}
        self._timers: list[tuple[Tensor, Callable[[Draw], None]]] = []
        self._on_restart: list[Callable[[Draw], None]] = []

    def add(self, name: str, event: Event) -> None:
        env, when = self._env, event.when
        apply: Callable[[Draw], None] = functools.partial(event.apply, env)
        if (undo := event.undo) is not None:
            left = self._timer(f"{name}/ends", lambda draw: undo(env, draw.ids))
            self._on_restart.append(lambda draw: _set(left, draw.ids, 0))
            apply = _then(apply, lambda draw: _set(left, draw.ids, self._steps(event.lasts)))
        if isinstance(when, Every):
            span = self._steps(when.seconds), self._steps(when.up_to or when.seconds)

            def wind(draw: Draw) -> None:
                due[draw.ids] = draw.integers(*span)

            due = self._timer(f"{name}/due", _then(apply, wind))
            self._on_restart.append(wind)
        elif when in self._once:
            self._once[when].append(apply)
        else:
            raise ValueError(f"{name} happens at {when!r}; use 'start', 'reset' or Every(seconds)")

    def restart(self, draw: Draw, newly_seeded: bool) -> None:
        for act in self._on_restart + self._once["start"] * newly_seeded + self._once["reset"]:
            act(draw)

    def tick(self, rows: Tensor) -> None:
        """One step passes in the rows of this mask."""
        for left, act in self._timers:
            due = (rows & (left == 1)).nonzero()[:, 0]
            left -= (rows & (left > 0)).long()
            if len(due):
                act(self._env.draw(due))

    def _timer(self, name: str, act: Callable[[Draw], None]) -> Tensor:
        """The steps left until `act`, or zero for never."""
        left = self._env.buffer(name, dtype=torch.long)
        self._timers.append((left, act))
        return left

    def _steps(self, seconds: float) -> int:
        return max(1, round(seconds / self._env.dt))


def _set(timer: Tensor, ids: Tensor, steps: int) -> None:
    timer[ids] = steps


def _then(first: Callable[[Draw], None], second: Callable[[Draw], None]) -> Callable[[Draw], None]:
    def both(draw: Draw) -> None:
        first(draw)
        second(draw)

    return both
