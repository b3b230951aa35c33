"""Stateful terms that are made from any other term."""

from dataclasses import dataclass

import torch
from torch import Tensor

from abreast.terms.buffers import Buffer, Term
from abreast.terms.context import Context
from abreast.terms.random import Integers
from abreast.terms.stateful import State, Stateful

MAX_STEPS_KEPT = 1000

Steps = int | tuple[int, int]
"""A number of control steps, or the least and the most, drawn for each episode."""


@dataclass(frozen=True, eq=False)
class History(Stateful):
    """A term's last `steps` values side by side, the oldest first, which arrive `delay` steps late.

    An episode's first value stands in for all that came before it, unless `zeros_before` is set.
    """

    term: Term
    steps: int = 1
    delay: Steps = 0
    zeros_before: bool = False

    def __post_init__(self) -> None:
        least, most = self.delays
        if not all(isinstance(count, int) for count in (least, most, self.steps)):
            raise TypeError("a delay and a history are counted in whole control steps")
        if not 0 <= least <= most < self.depth <= MAX_STEPS_KEPT:
            raise ValueError(f"a delay is 0 or more and a history 1 or more, {MAX_STEPS_KEPT} steps in all")

    @property
    def delays(self) -> tuple[int, int]:
        """The least and the most."""
        return self.delay if isinstance(self.delay, tuple) else (self.delay, self.delay)

    @property
    def depth(self) -> int:
        """How many steps are kept."""
        return self.delays[1] + self.steps

    def buffers(self, env: Context) -> dict[str, Buffer]:
        """Each episode's delay, and the values so far with the newest first."""
        return {
            "delay": Buffer(reset=Integers(*self.delays), dtype=torch.long),
            "past": Buffer(self._repeated(env).shape[1:], reset=0 if self.zeros_before else self._repeated),
        }

    def update(self, env: Context, state: State) -> None:
        """Takes in the newest value, and drops the oldest."""
        state.past = torch.cat([self._newest(env), state.past[:, :-1]], 1)

    def value(self, env: Context, state: State) -> Tensor:
        """Shaped (num_envs, `steps` times the term's size)."""
        least, most = self.delays
        if least == most:
            return state.past[:, least:].flip(1).flatten(1)
        ages = state.delay[:, None] + torch.arange(self.steps - 1, -1, -1, device=env.device)
        return state.past.take_along_dim(ages[:, :, None], 1).flatten(1)

    def _newest(self, env: Context) -> Tensor:
        return self.term(env).reshape(env.num_envs, 1, -1).float()

    def _repeated(self, env: Context) -> Tensor:
        return self._newest(env).expand(-1, self.depth, -1)


@dataclass(frozen=True, eq=False)
class Rate(Stateful):
    """How fast a term changed over the last step, a second. `Rate(joint_vel)` is the joints' acceleration."""

    term: Term

    def buffers(self, env: Context) -> dict[str, Buffer]:
        """The term's last value, and its rate, which starts at zero."""
        return {"last": Buffer(reset=self.term), "rate": Buffer(self.term(env).shape[1:])}

    def update(self, env: Context, state: State) -> None:
        """Takes the difference from the last step."""
        now = self.term(env).float()
        state.rate = (now - state.last) / env.dt
        state.last = now

    def value(self, env: Context, state: State) -> Tensor:
        """In the term's own shape."""
        return state.rate


@dataclass(frozen=True, eq=False)
class LowPass(Stateful):
    """A term, smoothed by a first-order filter with a time constant of `seconds`."""

    term: Term
    seconds: float

    def buffers(self, env: Context) -> dict[str, Buffer]:
        """The filter starts at the episode's first value."""
        return {"smoothed": Buffer(reset=self.term)}

    def update(self, env: Context, state: State) -> None:
        """Moves part of the way to the newest value."""
        state.smoothed += (self.term(env).float() - state.smoothed) * (env.dt / (env.dt + self.seconds))

    def value(self, env: Context, state: State) -> Tensor:
        """In the term's own shape."""
        return state.smoothed


@dataclass(frozen=True, eq=False)
class Duration(Stateful):
    """For how many seconds a condition has held without a break. `above(Duration(stuck), 2)` ends a stall."""

    condition: Term

    def buffers(self, env: Context) -> dict[str, Buffer]:
        """Whole steps, since a sum of float32 seconds would coarsen in a long episode."""
        return {"steps": Buffer(self.condition(env).shape[1:], dtype=torch.long)}

    def update(self, env: Context, state: State) -> None:
        """Counts one more step, or goes back to zero."""
        state.steps = (state.steps + 1) * self.condition(env).bool()

    def value(self, env: Context, state: State) -> Tensor:
        """In the condition's own shape."""
        return state.steps * env.dt


@dataclass(frozen=True, eq=False)
class Eased(Stateful):
    """A condition as a number that moves evenly to one while it holds, and else to zero, in `seconds`.

    After the condition has held for long, it stays at one for `linger` seconds more.
    """

    condition: Term
    seconds: float
    linger: float = 0.0

    def buffers(self, env: Context) -> dict[str, Buffer]:
        """It starts at whichever end the episode's first state calls for."""
        return {"level": Buffer(reset=self.condition)}

    def update(self, env: Context, state: State) -> None:
        """Moves one step's way."""
        change = (2 * self.condition(env).bool().float() - 1) * (env.dt / max(self.seconds, env.dt))
        state.level = (state.level + change).clamp(0, 1 + self.linger / max(self.seconds, env.dt))

    def value(self, env: Context, state: State) -> Tensor:
        """In the condition's own shape."""
        return state.level.clamp(max=1)
