"""Lanes for other kernels to drive, so that a whole step of a task needs no Python.

Its methods run only under `fuse`'s tracer. They leave the engine's arrays ready and its flags raised, and
`calls` are the engine's kernels, which follow.
"""

from collections.abc import Mapping
from typing import Any

import mujoco
import torch
from torch import Tensor

from abreast import fuse
from abreast.arena import Arena, Request, initial_activation, initial_state
from abreast.engines.device_rows import out_of_bounds, where_rows
from abreast.jit.chain import Call
from abreast.jit.kernel import LazyKernel
from abreast.lanes.core.params import ParamLayout
from abreast.lanes.program import FlagArrays

_REPORTED = ("qpos", "qvel", "bodies", "sensors", "diverged")


class InlineLanes:
    """An engine's private `state` and `flags` as tensors, with its kernel and any for double precision."""

    def __init__(
        self,
        model: mujoco.MjModel,
        request: Request,
        arena: Arena,
        state: Mapping[str, Any],
        flags: FlagArrays[Any],
        kernel: Any,
        precise_kernel: LazyKernel | None = None,
    ) -> None:
        self._model = model
        self._arena = arena
        self._kernel = kernel
        self._precise_kernel = precise_kernel
        self._flags = FlagArrays(arena["diverged"], *map(torch.as_tensor, flags[1:]))
        own = {name: torch.as_tensor(values) for name, values in state.items()}
        self._state = {name: values.contiguous() for name, values in own.items()}
        self._params = ParamLayout(model, request.params).views(self._state["params"])
        self.is_on_warps = precise_kernel is None
        """Whether its kernel is for CUDA, or for the emulation of that."""
        self.stand_ins = {self._state[name]: x for name, x in own.items() if not x.is_contiguous()}
        """See `fuse.Memory`."""

    def memory(self) -> list[Tensor]:
        """The tensors that its methods and kernels change, besides the arena's."""
        return [*self._state.values(), *self._flags[1:]]

    def calls(self, substeps: int = 0) -> list[Call]:
        """What must follow `step`, or with no substeps, `set_rows`."""
        calls = [Call(self._kernel, self._flags.is_due, substeps)]
        if self._precise_kernel is not None:
            calls.append(Call(self._precise_kernel, self._flags.is_due_precisely, substeps))
        return calls

    def raise_failure(self) -> None:
        """Raises what went wrong while a chain made its calls, if anything did."""
        if self._precise_kernel is not None:
            self._precise_kernel.raise_failure()

    def step(self, ctrl: Tensor) -> None:
        """Has every row that is not paused take these controls."""
        self._arena["ctrl"].copy_(ctrl)
        is_running = ~self._arena["paused"]
        is_demanding = (self._state["demand"][:, 0] > 1) & (not self.is_on_warps)
        self._flags.is_due.copy_(is_running & ~is_demanding)
        self._flags.is_due_precisely.copy_(is_running & is_demanding)

    def set_rows(self, ids: Tensor, fields: Mapping[str, Tensor], restart: bool) -> None:
        """As `Engine.set_rows`, with the values for `ids` in `fields`."""
        model, state = self._model, self._state
        if restart:
            state["warmstart"][ids] = 0
            state["diverged"][ids] = 0
            activation = state["activation"]
            activation[ids] = ids.new_tensor(initial_activation(model), dtype=activation.dtype)
            self._flags.is_restarted[ids] = True
        if given := {name: x.expand(len(ids), -1) for name, x in fields.items() if name in ("qpos", "qvel")}:
            is_out_of_bounds = out_of_bounds(*given.values())
            for name, values in given.items():
                target = state["position" if name == "qpos" else "velocity"]
                initial = values.new_tensor(initial_state(model)[name])
                target[ids] = where_rows(is_out_of_bounds, initial, values).to(target.dtype)
            state["diverged"][ids] = where_rows(is_out_of_bounds, 1.0, state["diverged"][ids])
        for name in self._params:
            if name in fields:
                self._params[name][ids] = self._arena[name][ids] = fields[name].to(self._arena[name].dtype)
        self._flags.is_due[ids] = True
        fuse.active().leave_to_calls([self._arena[name] for name in _REPORTED])
