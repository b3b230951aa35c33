"""A task, running: the lifecycle of episodes on top of a `Sim`."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Callable
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from abreast.env.actions import Actuated, Controls
from abreast.env.compiler import Compiler
from abreast.env.contacts import ContactTimes
from abreast.env.dumps import Dumps
from abreast.env.endings import Endings
from abreast.env.guard import Guard, tamed
from abreast.env.mirror import Reflection
from abreast.env.observations import Observations, Observer
from abreast.env.parameters import Parameters
from abreast.env.random import Draw, Streams
from abreast.env.randomise import Variation
from abreast.env.schedule import Schedule
from abreast.env.scores import Scores
from abreast.env.task import Event, Task
from abreast.env.timing import Stopwatch
from abreast.scene import initial_state
from abreast.sim import Ids, Sim, Snapshot, Values, checks
from abreast.sim.selection import Selection

MAX_SEED = 2**63 - 1
P = ParamSpec("P")
T = TypeVar("T")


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


class EnvSnapshot(NamedTuple):
    sim: Snapshot
    buffers: dict[str, Tensor]


def _on_device(method: Callable[Concatenate[Env, P], T]) -> Callable[Concatenate[Env, P], T]:
    """Without gradients, and with new tensors on the environment's device, so that terms need not say so."""

    @functools.wraps(method)
    def wrapped(env: Env, /, *arguments: P.args, **options: P.kwargs) -> T:
        with (
            torch.no_grad(),
            contextlib.nullcontext() if env.device == torch.get_default_device() else env.device,
        ):
            return method(env, *arguments, **options)

    return wrapped


class Env:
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
    ) -> None:
        self.task = task
        self.autoreset = True
        """If off, a finished row stands still, with its flag raised and no reward, until its `reset`."""
        self.timing = False
        """If on, `info["timing"]` tells where each step's time went."""

        variations = {name: term for name, term in task.randomise.items() if not isinstance(term, Event)}
        params = [param for variation in variations.values() for param in variation.params]
        sensors = [*task.sensors, *((name, "peak") for group in task.contacts.values() for name in group)]
        self.sim = Sim(
            task.scene, num_envs, backend, device, threads, task.bodies, sensors, params, worker, bridge
        )
        self.num_envs, self.device = self.sim.num_envs, self.sim.device
        try:
            self._build(variations, dumps)
            self.reset(seed=seed)
        except BaseException:
            self.sim.close()
            raise

    @_on_device
    def _build(self, variations: dict[str, Variation], dumps: Dumps | None) -> None:
        task, model = self.task, self.sim.model
        self._constants: dict[Any, Tensor] = {}
        self.num_actions = int(model.nu if task.action.size is None else task.action.size)
        self.dt = float(model.opt.timestep) * checks.count("substeps", task.substeps, 1, 10_000)
        if not self.dt / 2 < task.episode_seconds < math.inf:
            raise ValueError(
                f"episode_seconds must be finite and at least a step, not {task.episode_seconds}"
            )
        self.max_episode_steps = round(task.episode_seconds / self.dt)
        self.default_qpos = torch.tensor(initial_state(model)["qpos"], dtype=torch.float32)
        self.default_ctrl = torch.tensor(
            model.key_ctrl[0] if model.nkey else np.zeros(model.nu), dtype=torch.float32
        )

        self._buffers: dict[str, Tensor] = {}
        self._every_row = torch.arange(self.num_envs)
        self._streams = Streams(self.buffer("streams", dtype=torch.long))
        self.age = self.buffer("age", dtype=torch.long)
        """The steps that count towards each episode's time limit."""
        self.actions, self.previous_actions = (
            self.buffer(f"actions/{n}", self.num_actions) for n in ("now", "before")
        )
        self.compiler = Compiler(
            self, self._every_row, lambda: [*self._buffers.values(), *self.sim.outputs()]
        )
        self._endings, self._controls = Endings(self), Controls(self)
        self.levels = {name: self.buffer(f"levels/{name}") for name in task.curricula}
        self.contacts = {name: ContactTimes(self, name, group) for name, group in task.contacts.items()}
        self._parameters = Parameters(self, variations)
        self.commands: dict[str, Tensor] = {}
        self._schedule = self._plan()

        self.observer, self.scores, self.guard = Observer(self), Scores(self), Guard(self, dumps)
        self._endings.check()
        self._controls.check()
        self._obs = {
            g: self.buffer(f"obs/{g}", sum(sizes.values())) for g, sizes in self.observer.layout().items()
        }
        self.mirror = None if task.mirror is None else Reflection(self, task.mirror)

        part, samples = self.compiler.part, [command.sample for command in task.commands.values()]
        self._act = part(self._controls.take, task.action.to_ctrl)
        # As one kernel if it can be. A term that is left to torch must run between the two.
        age, read = part(self._grow_older), part(self._read_scores)
        self._judge = part(lambda everyone: age(everyone) | read(everyone))
        self._settle, self._summarise = part(self._end_step), part(self.scores.summary)
        self._draw_start, self._draw_params = (
            part(self._new_state, task.start),
            part(self._parameters.restart),
        )
        self._promote = part(self._new_levels, *(curriculum.update for curriculum in task.curricula.values()))
        self._draw_goals, self._first_look = part(self._new_goals, *samples), part(self._new_observations)

    @_on_device
    def reset(self, ids: Ids = None, seed: int | None = None) -> Observations:
        """Starts new episodes in some rows, or all, and gives every row's observation.

        With a seed, those rows start over as if the environment had just been made with it.
        """
        rows = Selection(ids, self.num_envs, self.device).rows
        if seed is not None:
            self._streams.seed(checks.count("seed", seed, 0, MAX_SEED), rows)
            for name, curriculum in self.task.curricula.items():
                self.levels[name][rows] = curriculum.initial
        self._restart(rows, newly_seeded=seed is not None)
        return self.observe()

    def observe(self) -> Observations:
        """The latest observation again. It draws no noise and moves no history on."""
        return {group: values.clone() for group, values in self._obs.items()}

    @_on_device
    def step(self, actions: Values) -> Step:
        task, sim, watch, engine_before = self.task, self.sim, Stopwatch(), self.sim.engine_seconds
        actions = checks.floats("actions", actions, (self.num_envs, self.num_actions)).to(
            self.device, torch.float32
        )
        everyone = self.draw(self._every_row)
        ctrl = self._act(everyone, actions)["ctrl"]
        if self.guard.recorder is not None:
            self.guard.recorder.record(actions, ctrl)
        watch.lap("action")
        sim.step(ctrl, task.substeps)
        watch.lap("physics")

        judged = self._judge(everyone)
        self._schedule.fire(judged["due"])
        results = self._settle(everyone, actions, judged["reasons"], judged["scores"])
        self.guard.dump(diverged := results["diverged"], actions, judged["scores"])
        finished = results["finished"].nonzero()[:, 0]
        info = {
            "episodes": self.scores.episodes(finished, self._summarise(self.draw(finished), diverged)),
            "terminations": dict(
                zip(self._endings.names, results["reasons"][finished].sum(0).tolist(), strict=True)
            ),
            "diverged": diverged,
        }
        watch.lap("terms")

        self._finish(finished, diverged)
        obs = self.observe()
        watch.lap("reset")
        if self.timing:
            info["timing"] = watch.report(sim.engine_seconds - engine_before)
        final_obs = {group: results[f"obs/{group}"] for group in obs}
        return Step(obs, results["reward"], results["terminated"], results["truncated"], final_obs, info)

    @_on_device
    def stagger(self) -> None:
        """Gives the running episodes random ages, so that they don't all reach the time limit together."""
        self.age[:] = self.draw(self._every_row).integers(0, self.max_episode_steps - 1)

    def snapshot(self) -> EnvSnapshot:
        """All that `restore` needs to carry on from here, bit for bit."""
        return EnvSnapshot(
            self.sim.snapshot(), {name: values.clone() for name, values in self._buffers.items()}
        )

    def restore(self, snapshot: EnvSnapshot) -> None:
        if not isinstance(snapshot, EnvSnapshot):
            raise TypeError(f"restore takes what Env.snapshot gave, not {type(snapshot).__name__}")
        ours, theirs = ({(name, x.shape) for name, x in b.items()} for b in (self._buffers, snapshot.buffers))
        if ours != theirs:
            raise ValueError(
                f"the snapshot is of another task or num_envs: they differ in {min(ours ^ theirs)[0]}"
            )
        self.sim.restore(snapshot.sim)
        for name, values in self._buffers.items():
            values.copy_(snapshot.buffers[name])
        if self.guard.recorder is not None:
            self.guard.recorder.forget(slice(None))

    def close(self) -> None:
        self.sim.close()
        for part in self.compiler.parts:
            part.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def buffer(self, name: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """State to change in place: a row for each environment, zero at first, and part of snapshots."""
        if name not in self._buffers:
            # An ordinary tensor even if made during inference, so that it can be changed afterwards.
            with torch.inference_mode(False):
                self._buffers[name] = torch.zeros(self.num_envs, *shape, dtype=dtype, device=self.device)
        return self._buffers[name]

    def constant(self, values: float | tuple[float, ...]) -> Tensor:
        """A tensor on the environment's device, which is made only once."""
        if values not in self._constants:
            self._constants[values] = torch.tensor(values, dtype=torch.float32, device=self.device)
        return self._constants[values]

    def draw(self, ids: Tensor) -> Draw:
        """Random numbers from these rows' own streams."""
        return Draw(ids, self._streams)

    def checked(self, what: str, values: Any, columns: bool = False) -> Tensor:
        """A term's result, once it is known to have a value (with `columns`, a row) for each environment."""
        if not isinstance(values, Tensor):
            raise TypeError(f"{what} must give a tensor, not {type(values).__name__}")
        if values.shape[:1] != (self.num_envs,) or (values.ndim > 1 and not columns):
            wanted = "(num_envs, ...)" if columns else "(num_envs,)"
            raise ValueError(f"{what} must give shape {wanted}, not {tuple(values.shape)}")
        return values.reshape(self.num_envs, -1) if columns else values

    @property
    def action_names(self) -> list[str]:
        """Each actuator's name, or else that of its joint. Actions that `to_ctrl` translates are numbered."""
        return self._controls.names()

    @functools.cached_property
    def actuated(self) -> Actuated:
        return Actuated.of(self.sim.model, self.device)

    def _plan(self) -> Schedule:
        """Commands come first, so that events can read them."""
        schedule = Schedule(self)
        for name, command in self.task.commands.items():
            example = command.sample(self, self.draw(self._every_row))
            self.checked(f"command {name!r}", example, columns=True)
            self.commands[name] = self.buffer(f"commands/{name}", *example.shape[1:], dtype=example.dtype)
            if command.every is not None:
                anew = self.compiler.part(functools.partial(self._command, name=name), command.sample)
                schedule.add(f"commands/{name}", anew, command.every)
        for name, term in self.task.randomise.items():
            if isinstance(term, Event):
                schedule.add_event(f"randomise/{name}", term)
            elif term.when not in ("start", "reset"):
                schedule.add(f"randomise/{name}", functools.partial(self._vary, name=name), term.when)
        return schedule

    def _command(self, draw: Draw, name: str) -> None:
        self.commands[name][draw.ids] = self.task.commands[name].sample(self, draw)

    def _vary(self, draw: Draw, name: str) -> None:
        self.sim.set_params(draw.ids, self._parameters.redraw([name], draw))

    def _grow_older(self, _: Draw) -> None:
        self.age += self._endings.running
        for times in self.contacts.values():
            times.update()

    def _read_scores(self, _: Draw) -> dict[str, Tensor]:
        reasons, scores = self._endings.read(), self.scores.read()
        due = self._schedule.tick(self._endings.running & ~reasons.any(1) & ~self.sim.diverged)
        return {"reasons": reasons, "scores": scores, "due": due}

    def _end_step(
        self, everyone: Draw, actions: Tensor, reasons: Tensor, scores: Tensor
    ) -> dict[str, Tensor]:
        raw, endings, running = self.observer.read(), self._endings, self._endings.running
        diverged = self.guard.check(running, [actions, scores, *raw.values()])
        healthy = (running & ~diverged)[:, None]
        reward = self.scores.add(torch.where(healthy, scores, 0.0), running)
        # A row that has gone bad keeps its last good observation.
        for group, values in self.observer.advance(everyone, raw).items():
            torch.where(healthy, values, self._obs[group], out=self._obs[group])
        reasons = endings.end(reasons, diverged)
        return {
            **{f"obs/{group}": values for group, values in self.observe().items()},
            "reward": reward,
            "terminated": endings.terminated.clone(),
            "truncated": endings.truncated.clone(),
            "diverged": diverged,
            "reasons": reasons,
            "finished": reasons.any(1),
        }

    def _finish(self, finished: Tensor, diverged: Tensor) -> None:
        if self.task.curricula and len(judged := finished[~diverged[finished]]):
            self._promote(self.draw(judged))
        if self.autoreset:
            self._restart((~self._endings.running).nonzero()[:, 0])
        else:
            self.sim.pause(finished)

    def _new_levels(self, draw: Draw) -> None:
        for name, curriculum in self.task.curricula.items():
            self.levels[name][draw.ids] = curriculum.update(self, self.levels[name].clone())[draw.ids].float()

    def _restart(self, ids: Tensor, newly_seeded: bool = False) -> None:
        if not len(ids):
            return
        if self.guard.recorder is not None:
            self.guard.recorder.forget(ids)
        draw = self.draw(ids)
        params = self._parameters.redraw_all(draw) if newly_seeded else self._draw_params(draw)
        self.sim.reset(ids, **self._draw_start(draw), params=params)
        self._draw_goals(draw)
        self._schedule.begin(draw, newly_seeded)
        self._first_look(draw)

    def _new_state(self, draw: Draw) -> dict[str, Tensor]:
        endings = self._endings
        for values in (self.age, self.actions, self.previous_actions, endings.terminated, endings.truncated):
            values.index_fill_(0, draw.ids, 0)
        self.scores.restart(draw.ids)
        for times in self.contacts.values():
            times.restart(draw.ids)
        state = self.task.start(self, draw) if self.task.start else (None, None)
        return {name: x for name, x in zip(("qpos", "qvel"), state, strict=True) if x is not None}

    def _new_goals(self, draw: Draw) -> None:
        for name in self.task.commands:
            self._command(draw, name)
        self._controls.channel.restart(draw)
        self._schedule.wind(draw)

    def _new_observations(self, draw: Draw) -> None:
        for group, values in self.observer.restart(draw).items():
            self._obs[group].index_copy_(0, draw.ids, tamed(values))
