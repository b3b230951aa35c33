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

Act = Callable[[Draw], object]


class Schedule:
    """Counts down in whole steps, for each environment, to whatever comes round at intervals."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self._once: dict[Moment, list[Act]] = {"start": [], "reset": []}
        self._timers: list[tuple[Tensor, Act]] = []
        self._windings: list[Act] = []

    def add_event(self, name: str, event: Event) -> None:
        env = self._env
        apply: Act = functools.partial(event.apply, env)
        if (undo := event.undo) is not None:
            left = self._timer(f"{name}/ends", lambda draw: undo(env, draw.ids))
            self._windings.append(lambda draw: _set(left, draw.ids, 0))
            apply = _then(apply, lambda draw: _set(left, draw.ids, self._steps(event.lasts)))
        self.add(name, apply, event.when)

    def add(self, name: str, act: Act, when: Moment) -> None:
        if isinstance(when, Every):
            span = self._steps(when.seconds), self._steps(when.up_to or when.seconds)

            def wind(draw: Draw) -> None:
                due[draw.ids] = draw.integers(*span)

            due = self._timer(f"{name}/due", _then(act, self._env.compiler.part(wind)))
            self._windings.append(wind)
        elif when in self._once:
            self._once[when].append(act)
        else:
            raise ValueError(f"{name} happens at {when!r}; use 'start', 'reset' or Every(seconds)")

    def wind(self, draw: Draw) -> None:
        """Sets the timers for new episodes."""
        for wind in self._windings:
            wind(draw)

    def begin(self, draw: Draw, newly_seeded: bool) -> None:
        for act in self._once["start"] * newly_seeded + self._once["reset"]:
            act(draw)

    def tick(self, rows: Tensor) -> Tensor:
        """One step passes in the rows of this mask. Gives a column for each timer: where it has run out."""
        due = [(rows & (left == 1))[:, None] for left, _ in self._timers]
        for left, _ in self._timers:
            left -= (rows & (left > 0)).long()
        return torch.cat([rows[:, None][:, :0], *due], 1)

    def fire(self, due: Tensor) -> None:
        for column, (_, act) in enumerate(self._timers):
            if len(ids := due[:, column].nonzero()[:, 0]):
                act(self._env.draw(ids))

    def _timer(self, name: str, act: Act) -> Tensor:
        """The steps left until `act`, or zero for never."""
        left = self._env.buffer(name, dtype=torch.long)
        self._timers.append((left, act))
        return left

    def _steps(self, seconds: float) -> int:
        return max(1, round(seconds / self._env.dt))


def _set(timer: Tensor, ids: Tensor, steps: int) -> None:
    timer[ids] = steps


def _then(first: Act, second: Act) -> Act:
    def both(draw: Draw) -> None:
        first(draw)
        second(draw)

    return both
