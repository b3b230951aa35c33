"""Noise, bias, clipping, scaling, delay and history, for observations and actions alike."""

import torch
from torch import Tensor

from abreast.env.task import Signal
from abreast.terms.context import Columns, Context
from abreast.terms.memory import History
from abreast.terms.random import Draw, require_fit
from abreast.terms.stateful import TermState


class Channel:
    """One signal in one environment. It advances only when pushed, however often it is read."""

    def __init__(
        self, env: Context, name: str, signal: Signal, size: int, history: int = 1, zeros_before: bool = False
    ) -> None:
        self._signal = signal
        self.noise_size = 0 if signal.noise is None else size
        """How many random numbers a step takes."""
        if signal.clip is not None and not signal.clip >= 0:
            raise ValueError(f"{name} is clipped to either side of zero, so not by {signal.clip}")
        self._scale = torch.as_tensor(signal.scale, dtype=torch.float32, device=env.device)
        if self._scale.shape not in ((), (size,)):
            raise ValueError(f"{name} has {size} values, but its scale has {len(self._scale)}")
        for field, distribution in {"noise": signal.noise, "bias": signal.bias}.items():
            if distribution is not None:
                halves = torch.full((env.num_envs, size), 0.5, device=env.device)
                require_fit(f"the {field} of {name}", distribution, halves)
        if signal.bias is not None:
            self._bias = env.buffers.declare(f"{name}/bias", size)

        try:
            memory = History(lambda _: self._newest, history, signal.delay, zeros_before)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name}: {error}") from None
        self._memory: TermState | None = None
        if memory.depth > 1:
            self._newest = env.buffers.temporary(size)
            self._memory = TermState(memory, env, name)

    def restart(self, draw: Draw) -> None:
        """Draws the bias and the delay of new episodes."""
        if self._signal.bias is not None:
            self._bias[draw.ids] = draw(self._signal.bias, self._bias.shape[1]).float()
        if self._memory is not None:
            self._memory.draw(draw, seeding=False)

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
        signal = self._signal
        if signal.noise is not None:
            values = values + signal.noise.quantile(uniforms)
        if signal.bias is not None:
            values = values + self._bias[rows]
        if signal.clip is not None:
            values = values.clamp(-signal.clip, signal.clip)
        has_default_scale = signal.scale is Signal.scale
        return values if has_default_scale else values * self._scale
