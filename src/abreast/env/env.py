"""A task, running: many episodes side by side on a `Sim`."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
from collections.abc import Callable
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

import torch
from torch import Tensor

from abreast import fuse
from abreast.env.dumps import Dumps
from abreast.env.guard import Guard
from abreast.env.info import Outcomes
from abreast.env.lifecycle import Lifecycle
from abreast.env.mistakes import check_task, try_partial_draws
from abreast.env.observations import Observations, Observer
from abreast.env.symmetry import Symmetry
from abreast.env.task import Event, Task
from abreast.env.timing import Stopwatch
from abreast.jit.warp_kernel import obstacle_on, target_for
from abreast.sim import Ids, Sim, Snapshot, Values, checks
from abreast.sim.selection import Selection
from abreast.terms.buffers import ON_DEMAND
from abreast.terms.context import Context

log = logging.getLogger(__name__)

MAX_SEED = 2**63 - 1
P = ParamSpec("P")
T = TypeVar("T")

_TRUSTED = (
    "abreast.env.env.",
    "abreast.scan.",
    "abreast.scene.",
    "abreast.sim.",
    "abreast.terms.buffers.",
    "abreast.terms.context.",
    "abreast.terms.stateful.state_of",
)
"""Our own functions that terms call. Their caches change, but never what they give."""


class Step(NamedTuple):
    """What a step gives. It belongs to the caller: no later call changes it."""

    obs: Observations
    """In the rows that finished, the first of their next episode."""
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    """Never together with `terminated`."""
    final_obs: Observations
    """In the rows that finished, their last observation. In the others, the same as `obs`."""
    info: dict[str, Any]


class Phases(NamedTuple):
    """What a step does around the physics. See `lifecycle.py`."""

    before_physics: fuse.Phase
    before_substep: fuse.Phase
    after_physics: fuse.Phase
    reset: fuse.Phase


class EnvSnapshot(NamedTuple):
    """An environment's whole state: that of the physics, and every buffer."""

    sim: Snapshot
    buffers: dict[str, Tensor]


def _on_device(method: Callable[Concatenate[Env, P], T]) -> Callable[Concatenate[Env, P], T]:
    """Without gradients, and with new tensors on the environment's device, so that terms need not say so."""

    @functools.wraps(method)
    def wrapped(env: Env, /, *arguments: P.args, **options: P.kwargs) -> T:
        on_device = contextlib.nullcontext() if env.device == torch.get_default_device() else env.device
        with torch.no_grad(), on_device:
            return method(env, *arguments, **options)

    return wrapped


class Env(Context):
    """Runs a `Task` in `num_envs` environments at once. Every tensor has a row for each.

        with Env(task, num_envs=1024, seed=0) as env:
            obs = env.reset()                 # {"actor": (1024, observations), ...}
            step = env.step(policy(obs))      # actions are (1024, env.num_actions)
            step.obs, step.reward, step.terminated, step.truncated

    A row whose episode ends starts a new one within the same step. `backend`, `device`, `threads`,
    `worker` and `bridge` are `Sim`'s. `dumps` has the NaN guard keep the last steps of rows that go bad.
    The task's terms are compiled at the first step; with `compile=False` they run in torch, as a
    debugger needs. The terms get this object as `env`: see `terms.Context` for what they can read.
    """

    observer: Observer
    guard: Guard

    def __init__(
        self,
        task: Task,
        num_envs: int = 1024,
        backend: str = "auto",
        device: str | torch.device = "cpu",
        seed: int = 0,
        threads: int | None = None,
        dumps: Dumps | None = None,
        worker: bool | str | os.PathLike[str] = False,
        bridge: bool = False,
        compile: bool = True,
    ) -> None:
        check_task(task)
        self.task = task
        self.autoreset = True
        """If off, a finished row stands still, with its flag raised and no reward, until its `reset`."""
        self.timing = False
        """If on, `info["timing"]` tells where each step's time went."""
        self.steps_before = 0
        """What `total_steps` starts from when rows are seeded."""

        variations = [term for term in task.randomise.values() if not isinstance(term, Event)]
        params = [name for variation in variations for name in variation.params] + list(task.params)
        asked_for = task.bodies, task.every_sensor(), params
        sim = Sim(task.scene, num_envs, backend, device, threads, *asked_for, worker, bridge, for_task=True)
        try:
            super().__init__(sim, task.substeps, task.episode_seconds, task.action.size)
            self._build(dumps, compile and (task.pure is None or bool(task.pure)), seed)
        except BaseException:
            sim.close()
            raise

    @_on_device
    def _build(self, dumps: Dumps | None, compile: bool, seed: int) -> None:
        task = self.task
        buffers = self.buffers
        self.parts = parts = Lifecycle(self, task, dumps)
        self.mirror: Symmetry | None = None
        if task.mirror is not None:
            self.mirror = Symmetry(self, task.mirror, task.action, parts.observer.entries)

        inline = self.sim.inline
        memory = fuse.Memory(
            self.every_row,
            lambda: [*buffers.state.values(), *buffers.results, *self.sim.memory()],
            buffers.temporaries,
            inline.stand_ins if inline else {},
        )
        is_on_warps = self.device.type == "cuda" or (inline and inline.is_on_warps)
        target = target_for(self.device) if is_on_warps else None
        if compile and (obstacle := obstacle_on(self.device)):
            log.info("The task's terms run in torch, since %s.", obstacle)
            compile = False
        self.compiler = fuse.Compiler(
            memory, self.sim.threads, fuse.Scope((self,), _TRUSTED), compile, target
        )
        self.phases = Phases(
            self.compiler.phase(parts.before_physics()),
            self.compiler.phase(parts.before_substep()),
            self.compiler.phase(parts.after_physics()),
            self.compiler.phase(parts.reset(), is_masked=True),
        )
        # What a term has put into an `env.buffer` as it was first called stays there.
        self._start_over(self.every_row, seed, ["start"])
        try_partial_draws(self, task)

    @_on_device
    def reset(self, ids: Ids = None, seed: int | None = None) -> Observations:
        """Starts new episodes in some rows, or all, and gives every row's observation.

        `ids` are row numbers or a boolean mask. With a seed, those rows start over as if the environment had
        just been made with it.
        """
        rows = Selection(ids, self.num_envs, self.device).rows
        if seed is None:
            self.phases.reset(torch.zeros_like(self.terminating).index_fill_(0, rows, True))
        else:
            self._start_over(rows, seed, ["start", ON_DEMAND])
        return self.observe()

    def observe(self) -> Observations:
        """The latest observation again. It draws no noise and moves no history on."""
        return {group: values.clone() for group, values in self.observer.latest.items()}

    @_on_device
    def step(self, actions: Values) -> Step:
        """Takes one control step in every row, with actions shaped (num_envs, num_actions)."""
        parts = self.parts
        endings = parts.endings
        watch = Stopwatch()
        engine_seconds = self.sim.engine_seconds

        parts.controls.given.copy_(checks.floats("actions", actions, (self.num_envs, self.num_actions)))
        self.phases.before_physics()
        watch.lap("action")

        for _ in range(parts.engine_calls):
            self.phases.before_substep()
            if self.guard.recorder is not None:
                self.guard.recorder.record(parts.controls.given, parts.engine_ctrl)
            self.sim.step(parts.engine_ctrl, parts.substeps_a_call)
        watch.lap("physics")

        self.phases.after_physics()
        self.guard.dump(parts.controls.given, [*parts.scores.readings, *self.observer.readings])
        reward = parts.scores.reward.clone()
        terminated = endings.terminated.clone()
        truncated = endings.truncated.clone()
        final_obs = self.observe()
        info = Outcomes.of(parts).info(self.task, endings.names, is_lazy=self.compiler.is_on_warps)
        watch.lap("terms")

        if self.autoreset:
            self.phases.reset(endings.is_over)
        else:
            self.sim.pause(endings.finished)
        obs = self.observe()
        watch.lap("reset")
        if self.timing:
            info["timing"] = watch.report(self.sim.engine_seconds - engine_seconds)
        return Step(obs, reward, terminated, truncated, final_obs, info)

    @_on_device
    def stagger(self) -> None:
        """Gives the running episodes random ages, so that they don't all reach the time limit together."""
        self.age[:] = self.draw().integers(0, self.max_episode_steps - 1)

    def snapshot(self) -> EnvSnapshot:
        """All that `restore` needs to carry on from here, bit for bit."""
        return EnvSnapshot(self.sim.snapshot(), {name: x.clone() for name, x in self.buffers.state.items()})

    def restore(self, snapshot: EnvSnapshot) -> None:
        """Goes back to a snapshot of this environment, or of another with the same task and size."""
        if not isinstance(snapshot, EnvSnapshot):
            raise TypeError(f"restore takes what Env.snapshot gave, not {type(snapshot).__name__}")
        self.buffers.check_fit(snapshot.buffers)
        self.sim.restore(snapshot.sim)
        self.buffers.load(snapshot.buffers)
        if self.guard.recorder is not None:
            self.guard.recorder.forget()

    @property
    def action_names(self) -> list[str]:
        """Each actuator's name, or else that of its joint. Actions that `to_ctrl` translates are numbered."""
        return self.parts.controls.names()

    def close(self) -> None:
        """Stops the engine and the kernels' threads. Tensors stay readable."""
        self.sim.close()
        self.compiler.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_over(self, rows: Tensor, seed: int, moments: list[str]) -> None:
        """Seeds some rows, clears the buffers of these `moments` in them, and starts new episodes.

        This is rare, so it runs in torch, where a mistake in a new task has a plain traceback.
        """
        seed = checks.count("seed", seed, 0, MAX_SEED)

        def reseed(ids: Tensor) -> None:
            for moment in moments:
                self.buffers.clear(ids, moment)
            self.streams.seed(seed, ids)
            self.total_steps[ids] = self.steps_before

        for stage in self.parts.reset([fuse.Stage("seeding", reseed)]):
            stage.run_in_torch(rows)
