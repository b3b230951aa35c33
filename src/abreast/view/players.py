"""What there is to watch: a policy in its task, motion clips, or the steps of a dump."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import mujoco
import numpy as np
import torch

from abreast.env import Command, Draw, Env, Task
from abreast.env.dumps import Dump
from abreast.motion import Clip, playhead_of
from abreast.policy import Run
from abreast.render import Camera, Renderer, State, write_video
from abreast.scene import load_model

_PUSH_SECONDS, _PUSH_SPEED = 0.1, 0.8


class Player(Protocol):
    """Anything that the viewer or `record` can show. A step takes `dt` seconds."""

    model: mujoco.MjModel
    dt: float

    def state(self) -> State:
        """What to draw now."""

    def step(self) -> None:
        """Moves on by `dt`."""

    def reset(self) -> None:
        """Goes back to a beginning."""


class PolicyPlayer:
    """A run's policy at work, in its own task or in another that it fits."""

    def __init__(
        self,
        run: Run,
        num_envs: int,
        task: Task | None = None,
        levels: Sequence[Mapping[str, float]] = (),
        **options: Any,
    ) -> None:
        """With `levels`, each robot stays at its own level of each curriculum. `options` go to `Env`."""
        task = task or run.task()
        self._policy = run.policy()
        if not all(values.isfinite().all() for values in self._policy.state_dict().values()):
            raise ValueError(
                f"the policy in {run.folder} has weights that are not finite: its learner diverged"
            )
        self.axes = {name: command.axes for name, command in task.commands.items() if command.axes}
        self._held: dict[str, torch.Tensor] = {}
        commands = {
            name: dataclasses.replace(command, sample=functools.partial(self._sample, name, command))
            for name, command in task.commands.items()
        }
        held = {
            name: dataclasses.replace(task.curricula[name], update=lambda _, level: level)
            for name in (levels[0] if levels else ())
        }
        task = dataclasses.replace(task, commands=commands, curricula={**task.curricula, **held})
        self.env = run.make_env(num_envs, task, **options)
        if held:
            for name in held:
                self.env.levels[name][:] = torch.tensor([own[name] for own in levels])
            self.env.reset()
        self.model, self.dt = self.env.sim.model, self.env.dt
        self._time_limit, self._push_steps, self._pushed = self.env.max_episode_steps, 0, 0
        self._random = np.random.default_rng(0)
        self._playhead = playhead_of(self.env)
        self.clips: list[tuple[str, float]] = []
        """The name and the seconds of each that a tracking task has."""
        if self._playhead:
            self.clips = list(
                zip(self._playhead.reference.names, self._playhead.reference.seconds(), strict=True)
            )

    def state(self) -> State:
        """The robots' poses, and the task's overlays."""
        return State.of(self.env)

    def step(self) -> None:
        """One control step with the policy's actions. It also ends a push whose time is up."""
        self.env.step(self._policy(self.env.observe()))
        self._push_steps -= 1
        if self._push_steps == 0:
            self.env.sim.set_wrench(self._pushed, np.zeros((self.env.num_envs, 6)))

    def reset(self) -> None:
        """Starts a new episode for every robot."""
        self.env.reset()

    def place(self, row: int) -> tuple[int, float]:
        """Which of the `clips` a robot is performing, and the second that it is at."""
        assert self._playhead
        clip, frame = self._playhead.place(self.env)
        return int(clip[row]), self.dt * int(frame[row])

    def seek(self, clip: int, seconds: float) -> None:
        """Puts every robot into that moment of a clip. From then on they play that clip."""
        assert self._playhead
        self._playhead.cue(self.env, clip, round(seconds / self.dt))
        self.env.reset()
        self._playhead.cue(self.env, clip)

    def drive(self, commands: Mapping[str, Any]) -> None:
        """Holds every robot at these commands, with no time limit. Without any, the task draws them again."""
        if not all(np.isfinite(values).all() for values in commands.values()):
            raise ValueError(f"a command must be finite, and one of {dict(commands)} is not")
        self._held = {name: torch.tensor(values) for name, values in commands.items()}
        self.env.max_episode_steps = 2**62 if commands else self._time_limit
        for name, values in self._held.items():
            self.env.commands[name][:] = values

    def push(self, body: int) -> None:
        """Shoves each robot, each its own way."""
        self._pushed, self._push_steps = body, max(1, round(_PUSH_SECONDS / self.dt))
        force = self.model.body_subtreemass[body] * _PUSH_SPEED / (self._push_steps * self.dt)
        angles = self._random.uniform(0, math.tau, (self.env.num_envs, 1))
        self.env.sim.set_wrench(
            body, np.pad(force * np.hstack([np.cos(angles), np.sin(angles)]), ((0, 0), (0, 4)))
        )

    def _sample(self, name: str, command: Command, env: Env, draw: Draw) -> torch.Tensor:
        drawn = command.sample(env, draw)
        return self._held[name].to(drawn).expand_as(drawn) if name in self._held else drawn


class ClipPlayer:
    """Goes round and round some motion clips, with no physics. They have a frame every `dt` seconds."""

    def __init__(self, model: mujoco.MjModel, clips: Sequence[Clip], dt: float) -> None:
        self.model = model
        self.dt = dt
        self.clips = [(clip.name, dt * (len(clip.qpos) - 1)) for clip in clips]
        """The name and the seconds of each."""
        self._frames = [clip.qpos for clip in clips]
        self._clip = self._frame = 0

    def state(self) -> State:
        """The frame that it has got to."""
        mocap = np.hstack([self.model.body_pos, self.model.body_quat])[self.model.body_mocapid >= 0]
        return State(self._frames[self._clip][self._frame, None], mocap[None], {})

    def step(self) -> None:
        """Goes to the next frame, and after a clip's last to the next clip."""
        self._frame += 1
        if self._frame == len(self._frames[self._clip]):
            self.seek((self._clip + 1) % len(self.clips), 0)

    def reset(self) -> None:
        """Goes back to the start of this clip."""
        self._frame = 0

    def place(self, row: int) -> tuple[int, float]:
        """Which of the `clips` it shows, and the second that it is at."""
        return self._clip, self.dt * self._frame

    def seek(self, clip: int, seconds: float) -> None:
        """Goes to that moment of a clip."""
        self._clip = clip
        self._frame = min(round(seconds / self.dt), len(self._frames[clip]) - 1)


class DumpPlayer:
    """Goes round and round the recorded states, in slow motion."""

    dt = 0.2

    def __init__(self, dump: Dump) -> None:
        self.model, self._dump, self._index = load_model(dump.scene), dump, 0
        self.seconds = self.dt * len(dump.steps["qpos"])

    def state(self) -> State:
        """The recorded state that it has got to."""
        qpos, mocap = (self._dump.steps[name][self._index, None].numpy() for name in ("qpos", "mocap"))
        return State(qpos, mocap, {name: values[None].numpy() for name, values in self._dump.params.items()})

    def step(self) -> None:
        """Goes to the next state, and after the last to the first."""
        self._index = (self._index + 1) % len(self._dump.steps["qpos"])

    def reset(self) -> None:
        """Goes back to the first state."""
        self._index = 0


def record(player: Player, path: Path, seconds: float, camera: Camera, fps: float = 25) -> None:
    """Films `seconds` of a player as an .mp4 or a .gif.

    A frame is a whole number of steps, so the rate is only near `fps`.
    """
    if not (0 < seconds < math.inf and 0 < fps < math.inf):
        raise ValueError("seconds and fps must be finite and above zero")
    steps = max(1, round(1 / (fps * player.dt)))

    def frames() -> Iterator[np.ndarray]:
        with Renderer(player.model, camera) as renderer:
            yield renderer.frame(player.state())
            for _ in range(round(seconds / (steps * player.dt)) - 1):
                for _ in range(steps):
                    player.step()
                yield renderer.frame(player.state())

    write_video(path, frames(), 1 / (steps * player.dt))
