"""A run's policy as a robot's `velocity` controller. It sees through its own task's terms."""

from __future__ import annotations

import dataclasses
import functools
import gc
import hashlib
import tempfile
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import torch
from torch import Tensor

from abreast import storage
from abreast.env import Observation, Task
from abreast.policy import Run
from abreast.policy.run import TRAINED, differences
from abreast.scan import HeightScan
from abreast.scene.load import read_scene
from abreast.terms import Depth
from abreast.trials.parts import DT, TermController, Via
from abreast.trials.robot_batch import RobotBatch
from abreast.trials.robot_view import RobotView

VELOCITY = 3, "a forward and a sideways speed, and a rate of turn"
_BATCH = 64
"""A network's rounding depends on its batch's size, so it always gets this one."""
_UNNEEDED = ("checkpoint", "tensorboard", "dumps", "wandb", "controller.", "policy.", ".")
"""Beginnings of names in a run's folder."""


class RunFiles:
    """A run that can go to another machine. It is refused here, if it can be told that it will not do."""

    def __init__(self, run: Run) -> None:
        self.name = run.name
        self._files: dict[str, bytes | None] = {}
        self._shipped = run.folder.name if run.ships_with_package else None
        if not self._shipped:
            paths = {path.relative_to(run.folder).as_posix(): path for path in run.folder.rglob("*")}
            kept = {name: path for name, path in sorted(paths.items()) if not name.startswith(_UNNEEDED)}
            self._files = {name: path.read_bytes() if path.is_file() else None for name, path in kept.items()}
            self._files["policy.safetensors"] = run.policy_path.read_bytes()
            self._check(run)
        self.digest = hashlib.sha256(b"".join(filter(None, self._files.values()))).hexdigest()[:24]

    def __repr__(self) -> str:
        return f"RunFiles({self._shipped or self.digest})"

    def run(self) -> Run:
        """From a folder on this machine, which lasts as long as the process."""
        if self._shipped:
            return Run.open(TRAINED / self._shipped)
        if self.digest not in _unpacked:
            _unpacked[self.digest] = tempfile.TemporaryDirectory()
            for name, content in self._files.items():
                path = Path(_unpacked[self.digest].name, name)
                if content is None:
                    path.mkdir(exist_ok=True)
                else:
                    storage.write_atomically(path, content)
        return Run.open(_unpacked[self.digest].name)

    def spec(self) -> mujoco.MjSpec:
        """The scene that it was trained in."""
        run = self.run()
        return read_scene(run.task().scene if self._shipped else run.folder / "scene.mjz")

    def _check(self, run: Run) -> None:
        task = run.task()
        if [len(command.axes) for command in task.commands.values()] != [3]:
            raise ValueError(
                f"{self.name} follows no velocity command, with the axes forward, sideways and turn"
            )
        if abs(run.facts["dt"] - DT) > 1e-9:
            raise ValueError(f"{self.name} acts every {run.facts['dt']:g} s, and episodes step by {DT} s")
        if "scene.mjz" not in self._files:
            raise ValueError(f"{self.name} was trained on a compiled model, which cannot join another scene")
        for name, term in task.observations["actor"].items():
            if _holds_a_scan(term):
                raise ValueError(
                    f"the policy of {self.name} sees {name!r}, which scans the ground of its training. "
                    "A student of it with a depth camera would do"
                )


_unpacked: dict[str, tempfile.TemporaryDirectory[str]] = {}


def _holds_a_scan(term: object, depth: int = 6) -> bool:
    """Looks through its options, its closure and its object, but not through whole modules."""
    if isinstance(term, HeightScan):
        return True
    if not depth or isinstance(term, type | types.ModuleType):
        return False
    inner = (term.__closure__ or ()) if isinstance(term, types.FunctionType) else gc.get_referents(term)
    return any(_holds_a_scan(own, depth - 1) for own in inner)


class RobotPolicy:
    """One robot's policy in one environment. It acts on the command of the step before, as in its task."""

    def __init__(self, files: RunFiles) -> None:
        self._name = files.name
        self._run = files.run()
        self.task: Task = self._run.task()
        self._network = self._run.policy(self.task)
        self.num_actions = self._network.num_actions

    def connect(self, robot: RobotView, columns: slice) -> dict[str, Observation]:
        """Gives the robot its command and its `columns` of the actions. Returns what the policy sees."""
        [(name, trained_for)] = self.task.commands.items()
        command = robot.commands[name] = robot.buffer("command", 3)
        self._memory = robot.buffer("policy's memory", self._network.memory_size or 1)
        chosen = self._chosen = robot.buffer("policy's actions", self.num_actions)
        to_ctrl = self.task.action.to_ctrl
        low, high = map(robot.constant, zip(*trained_for.axes.values(), strict=True))
        scale = robot.constant(tuple(np.broadcast_to(self.task.action.scale, self.num_actions).tolist()))

        # It is compiled, so it holds only what it needs, and not `self` with the network.
        def follow(velocity: Tensor, is_on: Tensor) -> Tensor:
            command.copy_(torch.where(is_on[:, None], velocity.clamp(low, high), command))
            scaled = chosen * scale
            return robot.default_ctrl + scaled if to_ctrl is None else to_ctrl(robot, scaled)

        robot.follow = follow
        robot.num_actions = self.num_actions
        robot.actions = robot.host.actions[:, columns]
        robot.previous_actions = robot.host.previous_actions[:, columns]
        return {name: _as_seen_by(robot, term) for name, term in self.task.observations["actor"].items()}

    def check_fits(self, layout: dict[str, int]) -> None:
        """Raises unless its terms have the sizes here that they had in training."""
        if faults := differences(self._run.facts, self._run.facts | {"observations": layout}):
            raise ValueError(f"the policy of {self._name} does not fit this robot: {'; '.join(faults)}")

    def act(self, obs: Tensor, rows: Tensor) -> Tensor:
        """Chooses the actions of some rows, and gives those of all."""
        limit = self.task.action.clip or torch.inf
        for own in rows.split(_BATCH):
            padded = _padded(own)
            memory = self._memory[padded] if self._network.memory_size else None
            actions, memory = self._network.act(obs[padded], memory)
            self._chosen[own] = actions[: len(own)].clamp(-limit, limit)
            if memory is not None:
                self._memory[own] = memory[: len(own)]
        return self._chosen


def _padded(rows: Tensor) -> Tensor:
    return torch.cat([rows, rows[:1].expand(_BATCH - len(rows))])


def _as_seen_by(robot: RobotView, given: Any) -> Observation:
    """Without the `Observation`'s noise and delay. A camera keeps its own, and sees the episode's scene."""
    spec = given if isinstance(given, Observation) else Observation(given)
    term: Any = spec.term
    if isinstance(term, Depth):
        mounts = {field: getattr(term.sensor, field, None) for field in ("body", "camera")}
        names = {field: robot.placed.prefix + name for field, name in mounts.items() if name}
        term = dataclasses.replace(term, sensor=dataclasses.replace(term.sensor, **names))
    else:
        term = functools.partial(_of_robot, term=term, robot=robot)
    return dataclasses.replace(spec, term=term, noise=None, bias=None, delay=0)


def _of_robot(_: object, term: Any, robot: RobotView) -> Tensor:
    return term(robot)


class RunsPolicy(TermController):
    """Takes a velocity, which a run's policy follows."""

    takes = VELOCITY

    def __init__(self, files: RunFiles) -> None:
        self.files = files

    def prepare(self, robot: mujoco.MjSpec) -> None:
        """Adds to the robot what the policy needs of it."""

    def drive(self, robot: RobotView, arguments: Tensor, is_on: Tensor, via: Via) -> Tensor:
        """Notes the command for the next step, within those of training, and gives this step's controls."""
        return robot.follow(arguments, is_on)


@functools.cache
def _go2_files() -> RunFiles:
    return RunFiles(Run.open(TRAINED / "go2-walk"))


@functools.cache
def _go2_policy() -> Any:
    return _go2_files().run().policy()


@dataclasses.dataclass(frozen=True)
class Go2Trot(RunsPolicy):
    """The trained policy that comes with Abreast, for any model of the Go2."""

    def __init__(self) -> None:
        """It has no options."""

    @property
    def files(self) -> RunFiles:  # type: ignore[override]
        """A property, since a subclass that is a dataclass calls no `__init__` of ours."""
        return _go2_files()

    def control(self, robots: RobotBatch, rows: np.ndarray, arguments: Sequence[Any]) -> np.ndarray:
        """If only a user's controller calls it, the task has no terms for it, so it observes by itself."""
        if robots.view.follow is not None:
            return super().control(robots, rows, arguments)
        last_action = robots.memory("last_action", 12)
        commands = np.clip(arguments, (-0.6, -0.4, -0.8), (1, 0.4, 0.8))
        is_stepping = np.linalg.norm(commands, axis=1, keepdims=True) > 0.05
        phase = 2 * np.pi / 24 * robots.steps[rows, None]
        sensed = [robots.ang_vel, robots.up, robots.joint_pos - robots.rest, robots.joint_vel]
        clock = np.hstack([np.sin(phase), np.cos(phase)]) * is_stepping
        obs = torch.tensor(np.hstack([np.hstack(sensed)[rows], commands, last_action[rows], clock])).float()
        actions = [_go2_policy()(obs[_padded(own)]) for own in torch.arange(len(rows)).split(_BATCH)]
        last_action[rows] = torch.cat(actions)[: len(rows)].clamp(-5, 5).numpy()
        return robots.rest + 0.25 * last_action[rows]

    def prepare(self, robot: mujoco.MjSpec) -> None:
        """Adds the IMU of the built-in Go2."""
        for sensor in (sensor for sensor in robot.sensors if sensor.name in ("gyro", "up")):
            robot.delete(sensor)
        kinds = mujoco.mjtSensor
        site = mujoco.mjtObj.mjOBJ_SITE
        imu = robot.worldbody.first_body().add_site(name="trot's imu", group=5).name
        robot.add_sensor(name="gyro", type=kinds.mjSENS_GYRO, objtype=site, objname=imu)
        world = {"objtype": mujoco.mjtObj.mjOBJ_XBODY, "objname": "world"}
        robot.add_sensor(name="up", type=kinds.mjSENS_FRAMEZAXIS, reftype=site, refname=imu, **world)
