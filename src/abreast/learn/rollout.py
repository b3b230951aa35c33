"""Many steps of an environment under a policy, as one kernel."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from abreast import fuse
from abreast.env.env import Env
from abreast.env.info import Outcomes
from abreast.jit.chain import Call, Chain, copy_call


class Record(NamedTuple):
    """At step `t`, copies one of the environment's live tensors to `into[t]`: in the rows `where`, or all."""

    live: Tensor
    into: Tensor
    where: Tensor | None = None


class Rollout:
    """Each call takes `steps` steps in an `Env` on the CPU, to the same bits as `Env.step` would.

    If the engine is lanes and every stage is compiled, that is one chain of kernels (`jit/chain.py`): a
    thread takes a block of environments through all the steps. Otherwise the steps are taken one by one.

    Args:
        env: The environment, which restarts its episodes by itself and writes no dumps.
        steps: How many steps a call takes.
        policy: The stage that writes `env.parts.controls.given`.
        before: What to record before each step.
        after: What to record after each, before the episodes that it has ended restart.
    """

    def __init__(
        self, env: Env, steps: int, policy: fuse.Stage, before: Sequence[Record], after: Sequence[Record]
    ) -> None:
        self._env = env
        self._steps = steps
        live = Outcomes.of(env.parts)
        self._outcomes = Outcomes(*(values.new_zeros(steps, *values.shape) for values in live))
        outcomes = [
            Record(values, into, None if values is live.finished else live.finished)
            for values, into in zip(live, self._outcomes, strict=True)
        ]
        self._step: list[Record | fuse.Phase] = [
            *before,
            env.compiler.phase([policy]),
            env.phases.before_physics,
            *[env.phases.before_substep, env.compiler.phase(env.parts.physics())] * env.parts.engine_calls,
            env.phases.after_physics,
            *after,
            *outcomes,
            env.phases.reset,
        ]
        self._phases = [part for part in self._step if isinstance(part, fuse.Phase)]
        self._chain: Chain | None = None
        self._runs = 0
        self._kernels()  # Any compile is over before the first call is timed.

    @torch.no_grad()
    def __call__(self) -> dict[str, Any]:
        """Gives one `info` for all the steps, with a row for each step of each environment."""
        env = self._env
        self._runs += 1
        # The first, the second, and then the 4th, the 16th, the 64th and so on.
        if self._runs in (2, 4 ** (self._runs.bit_length() // 2)) and self._kernels():
            self._check_against_torch()
        if kernels := self._kernels():
            self._run_as_one(kernels)
        else:
            self._run_step_by_step()
        outcomes = Outcomes(*(values.flatten(0, 1) for values in self._outcomes))
        return outcomes.info(env.task, env.parts.endings.names)

    @property
    def is_one_kernel(self) -> bool:
        """Whether the next call will need no Python between its steps."""
        return bool(self._kernels())

    def _kernels(self) -> list[fuse.Fused]:
        """Those of a step, or none unless they make up all of it."""
        compiler = self._env.compiler
        parts = [part for phase in self._phases for part in compiler.plan(phase)]
        kernels = [part for part in parts if isinstance(part, fuse.Fused) and compiler.is_current(part)]
        return kernels if len(kernels) == len(parts) and not compiler.is_on_warps else []

    def _check_against_torch(self) -> None:
        """Takes a step and a reset in every row, with each kernel compared to torch, and then undoes them."""
        compiler = self._env.compiler
        with compiler.memory.kept():
            for phase in self._phases:
                phase(is_checked=True)

    def _run_as_one(self, kernels: list[fuse.Fused]) -> None:
        env = self._env
        # One chain serves for good: the kernels change only when a stage goes to torch, and there it stays.
        if self._chain is None:
            calls = [call for step in range(self._steps) for call in self._calls(step)]
            self._chain = Chain(calls, env.num_envs, env.sim.threads)
        self._chain()
        assert env.sim.inline is not None
        env.sim.inline.raise_failure()
        for kernel in kernels:
            kernel.faults.raise_first()

    def _calls(self, step: int) -> Iterator[Call]:
        compiler = self._env.compiler
        for part in self._step:
            if isinstance(part, Record):
                where = compiler.everywhere if part.where is None else part.where
                yield copy_call(part.live.numpy(), part.into[step].numpy(), where)
                continue
            for kernel in compiler.plan(part):
                assert isinstance(kernel, fuse.Fused)
                yield from kernel.calls(
                    self._env.parts.endings.is_over if part.is_masked else compiler.everywhere
                )

    def _run_step_by_step(self) -> None:
        for step in range(self._steps):
            for part in self._step:
                if isinstance(part, Record):
                    part.into[step] = part.live
                else:
                    part(self._env.parts.endings.is_over if part.is_masked else None)
