"""Noise, bias, clipping, scaling, delay and history, for observations and actions alike."""

from dataclasses import dataclass

import torch
from torch import Tensor

from abreast.env.task import Signal
from abreast.terms.buffers import Buffer
from abreast.terms.context import Columns, Context
from abreast.terms.memory import History
from abreast.terms.random import Distribution, Draw
from abreast.terms.stateful import State, Stateful, TermState


@dataclass(frozen=True, eq=False)
class _Bias(Stateful):
    distribution: Distribution
    size: int

    def buffers(self, env: Context) -> dict[str, Buffer]:
        return {"bias": Buffer(self.size, reset=self.distribution)}

    def update(self, env: Context, state: State) -> None:
        pass

    def value(self, env: Context, state: State) -> Tensor:
        return state.bias


class Channel:
    """One signal in one environment. It advances only when pushed, however often it is read."""

    def __init__(
        self, env: Context, name: str, signal: Signal, size: int, history: int = 1, zeros_before: bool = False
    ) -> None:
        self._noise = signal.noise
        self.noise_size = 0 if signal.noise is None else size
        """How many random numbers a step takes."""
        self._clip = signal.clip
        if signal.clip is not None and not signal.clip >= 0:
            raise ValueError(f"{name} is clipped to either side of zero, so not by {signal.clip}")
        scale = torch.as_tensor(signal.scale, dtype=torch.float32, device=env.device)
        if scale.shape not in ((), (size,)):
            raise ValueError(f"{name} has {size} values, but its scale has {len(scale)}")
        self._scale = None if signal.scale is Signal.scale else scale

        self._bias = None if signal.bias is None else TermState(_Bias(signal.bias, size), env, f"{name}/bias")
        try:
            memory = History(lambda _: self._newest, history, signal.delay, zeros_before)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name}: {error}") from None
        self._newest = env.buffers.temporary(size if memory.depth > 1 else 0)
        self._memory = TermState(memory, env, name) if memory.depth > 1 else None

    def restart(self, draw: Draw) -> None:
        """Draws the bias and the delay of new episodes."""
        for part in (self._bias, self._memory):
            if part is not None:
                part.draw(draw, seeding=False)

    def push(self, values: Tensor, uniforms: Tensor) -> Tensor:
        """Takes this step's values in every row, and gives what comes out. `uniforms` are for the noise."""
        values = self._shaped(values, uniforms, slice(None))
        if self._memory is None:
            return values
        self._newest.copy_(values)
        self._memory.update()
        return self._memory.value()

    def push_first(self, values: Tensor, uniforms: Tensor, ids: Tensor) -> Tensor:
        """The same for the first values of the episodes in `ids`, with a row for each of those."""
        values = self._shaped(values, uniforms, ids)
        if self._memory is None:
            return values
        self._newest[ids] = values.float()
        self._memory.fill(ids, seeding=False)
        return self._memory.value()[ids]

    def _shaped(self, values: Tensor, uniforms: Tensor, rows: Columns) -> Tensor:
        if self._noise is not None:
            values = values + self._noise.quantile(uniforms)
        if self._bias is not None:
            values = values + self._bias.value()[rows]
        if self._clip is not None:
            values = values.clamp(-self._clip, self._clip)
        return values if self._scale is None else values * self._scale
