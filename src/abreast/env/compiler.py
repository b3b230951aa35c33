"""Runs the parts of a step as kernels where the task allows it, and through torch where not."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from torch import Tensor

from abreast import fuse
from abreast.env.task import Term

if TYPE_CHECKING:
    from abreast.env.env import Env

Part = Callable[..., dict[str, Tensor]]
"""Takes a `Draw` and perhaps some tensors, and gives results for the draw's rows."""


class Compiler:
    def __init__(self, env: Env, every_row: Tensor, state: Callable[[], Iterable[Tensor]]) -> None:
        self._env, self._every_row, self._state = env, every_row, state
        self._is_on = bool(env.task.pure) and env.device.type == "cpu"
        self.parts: list[fuse.Fused] = []

    def part(self, function: Callable[..., dict[str, Tensor] | None], *calls: Callable | None) -> Part:
        """`calls` are the task's own functions that it calls, apart from terms."""
        env = self._env
        if not self._is_on or any(call and call not in env.task.pure for call in calls):
            return lambda *arguments: function(*arguments) or {}
        self.parts.append(
            fused := fuse.Fused(
                lambda ids, *tensors: function(env.draw(ids), *tensors),
                self._every_row,
                self._state,
                env.sim.threads,
            )
        )
        return lambda draw, *tensors: fused(draw.ids, *tensors)

    def term(self, term: Term) -> Tensor:
        """One that cannot be compiled runs in torch, before the part that reads it."""
        if (tracer := fuse.active()) is None:
            return term(self._env)
        if term in self._env.task.pure:
            with contextlib.suppress(fuse.UntraceableError):
                return term(self._env)
        return tracer.left_to_torch(functools.partial(term, self._env))
