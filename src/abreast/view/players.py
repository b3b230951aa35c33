"""What there is to watch: a policy in its task, motion clips, or the steps of a dump."""

import dataclasses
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

_PUSH_SECONDS = 0.1
_PUSH_SPEED = 0.8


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


def _holdable(name: str, command: Command) -> Command:
    """A command that can be held at one goal, by way of two buffers."""

    def sample(env: Env, draw: Draw) -> torch.Tensor:
        drawn = command.sample(env, draw)
        goal = env.buffer(f"goal of {name}", *drawn.shape[1:], dtype=drawn.dtype)[draw.ids]
        is_held = env.buffer(f"{name} is held", *drawn.shape[1:], dtype=torch.bool)[draw.ids]
        return torch.where(is_held, goal, drawn)

    return dataclasses.replace(command, sample=sample)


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
        self._task = task
        self.load(run)
        self.axes = {name: command.axes for name, command in task.commands.items() if command.axes}
        self.held: dict[str, Any] = {}
        """The commands that it is driven by."""
        commands = {name: _holdable(name, command) for name, command in task.commands.items()}
        frozen = {
            name: dataclasses.replace(task.curricula[name], update=lambda _, level: level)
            for name in (levels[0] if levels else ())
        }
        task = dataclasses.replace(task, commands=commands, curricula={**task.curricula, **frozen})
        self.env = run.make_env(num_envs, task, **options)
        if frozen:
            for name in frozen:
                self.env.levels[name][:] = torch.tensor([own[name] for own in levels])
            self.env.reset()
        self.model = self.env.sim.model
        self.dt = self.env.dt
        self.rewards = torch.zeros(num_envs, len(task.rewards))
        """Each weighted reward of each robot's last step."""
        self._push_steps = self._pushed = 0
        self._random = np.random.default_rng(0)
        self._playhead = playhead_of(self.env)
        self.clips: list[tuple[str, float]] = []
        """The name and the seconds of each that a tracking task has."""
        if self._playhead:
            self.clips = list(
                zip(self._playhead.reference.names, self._playhead.reference.seconds(), strict=True)
            )

    def load(self, run: Run) -> None:
        """Goes on with the policy of another of the run's checkpoints."""
        policy = run.policy(self._task)
        if not all(values.isfinite().all() for values in policy.state_dict().values()):
            raise ValueError(
                f"the policy in {run.name} has weights that are not finite: its learner diverged"
            )
        self.run = run
        self._policy = policy

    def state(self) -> State:
        """The robots' poses, and the task's overlays."""
        return State.of(self.env)

    def step(self) -> None:
        """One control step with the policy's actions. It also ends a push whose time is up."""
        sums = self.env.scores.sums[:, : self.rewards.shape[1]]  # type: ignore[attr-defined]
        before = sums.clone()
        step = self.env.step(self._policy(self.env.observe()))
        self._policy.reset(step.terminated | step.truncated)
        self.rewards = sums - before
        ended = step.info["episodes"]
        for column, totals in enumerate(ended["rewards"].values()):
            self.rewards[ended["ids"], column] += totals
        self._push_steps -= 1
        if self._push_steps == 0:
            self.env.sim.set_wrench(self._pushed, np.zeros((self.env.num_envs, 6)))

    def reset(self) -> None:
        """Starts a new episode for every robot."""
        self.env.reset()
        self._policy.reset()

    def place(self, row: int) -> tuple[int, float]:
        """Which of the `clips` a robot is performing, and the second that it is at."""
        assert self._playhead
        clip, frame = self._playhead.place(self.env)
        return int(clip[row]), self.dt * int(frame[row])

    def seek(self, clip: int, seconds: float) -> None:
        """Puts every robot into that moment of a clip. From then on they play that clip."""
        assert self._playhead
        self._playhead.cue(self.env, clip, round(seconds / self.dt))
        self.reset()
        self._playhead.cue(self.env, clip)

    def drive(self, commands: Mapping[str, Any]) -> None:
        """Holds every robot at these commands, and then only a termination, such as a fall, ends an episode.

        Without any, the task draws them again.
        """
        if not all(np.isfinite(values).all() for values in commands.values()):
            raise ValueError(f"a command must be finite, and one of {dict(commands)} is not")
        self.held = dict(commands)
        self.env.parts.endings.is_endless.fill_(bool(commands))
        for name, now in self.env.commands.items():
            self.env.buffer(f"{name} is held", *now.shape[1:], dtype=torch.bool)[:] = name in commands
            if name in commands:
                goal = self.env.buffer(f"goal of {name}", *now.shape[1:], dtype=now.dtype)
                now[:] = goal[:] = torch.tensor(commands[name])

    def push(self, body: int, row: int | None = None, angle: float = 0, speed: float = _PUSH_SPEED) -> None:
        """Shoves one robot by `speed` m/s, at an `angle` from its heading, or else each in its own way."""
        sim = self.env.sim
        self._pushed = body
        self._push_steps = max(1, round(_PUSH_SECONDS / self.dt))
        force = self.model.body_subtreemass[body] * speed / (self._push_steps * self.dt)
        if row is None:
            angles = self._random.uniform(0, math.tau, (sim.num_envs, 1))
        else:
            data = mujoco.MjData(self.model)
            data.qpos = sim.qpos[row].cpu()
            mujoco.mj_kinematics(self.model, data)
            angles = np.array([[angle + math.atan2(data.xmat[body, 3], data.xmat[body, 0])]])
        wrenches = np.pad(force * np.hstack([np.cos(angles), np.sin(angles)]), ((0, 0), (0, 4)))
        sim.set_wrench(body, wrenches, None if row is None else [row])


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
        self.model = load_model(dump.scene)
        self._dump = dump
        self._index = 0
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
