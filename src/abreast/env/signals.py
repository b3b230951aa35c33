"""Noise, bias, clipping, scaling, delay and history, for observations and actions alike."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from abreast.env.random import Draw
from abreast.env.task import Signal

if TYPE_CHECKING:
    from abreast.env.env import Env

MAX_STEPS_KEPT = 1000


class Channel:
    """One signal's state in every environment. It advances only when pushed, however often it is read."""

    def __init__(self, env: Env, name: str, signal: Signal, size: int, history: int = 1) -> None:
        self._signal, self._history = signal, history
        self._delays = signal.delay if isinstance(signal.delay, tuple) else (signal.delay, signal.delay)
        depth = self._delays[1] + history
        if not (all(isinstance(steps, int) for steps in (*self._delays, history))):
            raise TypeError(f"the delay and history of {name} are counted in whole control steps")
        if not (0 <= self._delays[0] <= self._delays[1] < depth <= MAX_STEPS_KEPT):
            raise ValueError(
                f"{name} needs a delay of 0 or more and a history of 1 or more, {MAX_STEPS_KEPT} in all"
            )
        self._scale = torch.tensor(signal.scale, dtype=torch.float32)
        if self._scale.shape not in ((), (size,)):
            raise ValueError(f"{name} has {size} values, but its scale has {len(self._scale)}")

        self.noise_size = 0 if signal.noise is None else size
        self._bias = None if signal.bias is None else env.buffer(f"{name}/bias", size)
        self._past = env.buffer(f"{name}/past", depth, size) if depth > 1 else None
        self._delay = env.buffer(f"{name}/delay", dtype=torch.long)

    def restart(self, draw: Draw) -> None:
        if self._bias is not None and self._signal.bias is not None:
            self._bias[draw.ids] = draw(self._signal.bias, self._bias.shape[1])
        if self._past is not None:
            self._delay[draw.ids], self._past[draw.ids] = draw.integers(*self._delays), 0

    def push(self, values: Tensor, shares: Tensor, rows: Tensor | slice, first: bool = False) -> Tensor:
        """Takes this step's values for `rows`, and gives what comes out. `shares` are random, for the noise.

        The `first` values of an episode stand in for all that came before them.
        """
        signal = self._signal
        if signal.noise is not None:
            values = values + signal.noise.quantile(shares)
        if self._bias is not None:
            values = values + self._bias[rows]
        if signal.clip is not None:
            values = values.clamp(-signal.clip, signal.clip)
        if signal.scale != 1:
            values = values * self._scale
        if self._past is None:
            return values
        newest, depth = values[:, None], self._past.shape[1]
        past = newest.expand(-1, depth, -1) if first else torch.cat([newest, self._past[rows, :-1]], 1)
        self._past[rows] = past
        ages = self._delay[rows, None] + torch.arange(self._history - 1, -1, -1)
        return past.take_along_dim(ages[:, :, None], 1).flatten(1)
