"""Things that happen to environments at given moments: new commands, new parameters, pushes."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from abreast.fuse import Stage
from abreast.terms.context import Context
from abreast.terms.events import Event, Every, Moment
from abreast.terms.random import Draw

Act = Callable[[Draw], object]


def on_engine(env: Context, stage: Stage, substeps: int = 0) -> Stage:
    """Marks a stage as one that may act on the engine. Only an inline engine lets it be compiled."""
    if env.sim.inline is None:
        return dataclasses.replace(stage, is_compilable=False)
    return dataclasses.replace(stage, then=env.sim.inline.calls(substeps))


class Schedule:
    """Counts down in whole steps, for each environment, to whatever comes round at intervals.

    Its lists of stages are for the phases of a step to include.
    """

    def __init__(self, env: Context) -> None:
        self._env = env
        self._timers: list[tuple[Tensor, Tensor]] = []
        self._intervals: list[tuple[Tensor, tuple[int, int]]] = []
        self.when_due: list[Stage] = []
        self.at: dict[Moment, list[Stage]] = {"start": [], "reset": []}
        self.unfinished: list[Stage] = []
        """These undo the events that still last as an episode ends."""

    def add(self, group: str, name: str, act: Act, when: Moment, uses: Sequence[object]) -> None:
        """Has `act` called with a draw for the rows whose moment has come. `uses` is its stage's."""
        env = self._env

        def stage(run: Callable[[Tensor], object]) -> Stage:
            plain = Stage(f"{group}.{name}", run, uses)
            return on_engine(env, plain) if group == "randomise" else plain

        if not isinstance(when, Every):
            if when not in self.at:
                raise ValueError(
                    f"{group}.{name} happens at {when!r}; use 'start', 'reset' or Every(seconds)"
                )
            self.at[when].append(stage(lambda ids: act(env.draw(ids))))
            return
        interval = self._steps(when.seconds), self._steps(when.up_to or when.seconds)

        def act_and_restart_timer(ids: Tensor) -> None:
            act(draw := env.draw(ids))
            steps_left[ids] = draw.integers(*interval)

        steps_left = self._add_timer(f"{group}/{name}/due", stage(act_and_restart_timer))
        self._intervals.append((steps_left, interval))

    def add_event(self, name: str, event: Event) -> None:
        """Has an event happen, and be undone in time."""
        env = self._env
        if event.undo is None:
            self.add("randomise", name, functools.partial(event.apply, env), event.when, [event.apply])
            return
        undo = on_engine(env, Stage(f"randomise.{name}", functools.partial(event.undo, env), [event.undo]))
        steps_left = self._add_timer(f"randomise/{name}/ends", undo)
        self.unfinished.append(undo.only_where(lambda: steps_left > 0))

        def apply(draw: Draw) -> None:
            event.apply(env, draw)
            steps_left[draw.ids] = self._steps(event.lasts)

        self.add("randomise", name, apply, event.when, [event.apply])

    def restart_timers(self, draw: Draw) -> None:
        """Draws the first intervals of new episodes."""
        for steps_left, interval in self._intervals:
            steps_left[draw.ids] = draw.integers(*interval)

    def tick(self, rows: Tensor) -> None:
        """One step passes in the rows of this mask."""
        for steps_left, is_due in self._timers:
            is_due.copy_(rows & (steps_left == 1))
            steps_left.sub_((rows & (steps_left > 0)).long())

    def _add_timer(self, name: str, stage: Stage) -> Tensor:
        """Gives the steps left until the stage runs, where zero is never."""
        steps_left = self._env.buffers.declare(name, dtype=torch.long)
        is_due = self._env.buffers.temporary(dtype=torch.bool)
        self._timers.append((steps_left, is_due))
        self.when_due.append(dataclasses.replace(stage, where=lambda: is_due, idle_unless=is_due))
        return steps_left

    def _steps(self, seconds: float) -> int:
        return max(1, round(seconds / self._env.dt))
