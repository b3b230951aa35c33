"""The slots whose episodes share a model, stepped as one `Sim`. A slot's row is its number."""

import copy
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from abreast.episodes.data import Episode, Object
from abreast.episodes.parts import DT, Action, Observations
from abreast.episodes.robot_batch import RobotBatch
from abreast.episodes.setup import Setup, build, object_name
from abreast.render import Camera, Renderer, State
from abreast.sim import Sim

Command = tuple[str, Any]
"""A controller's name, and its parsed arguments."""


class Batch:
    def __init__(self, setup: Setup, slots: int, backend: str, threads: int | None) -> None:
        spec, placed = build(setup)
        counters = [(name, "mean") for robot in placed.values() for name in robot.touches]
        own = [sensor.name for sensor in spec.sensors if "/sensor/" in sensor.name]
        self.sim = Sim(
            spec,
            slots,
            backend,
            threads=threads,
            bodies=[p.base for p in placed.values()],
            sensors=[*counters, *own],
        )
        self.sim.pause(None)
        self.steps, self.random = np.zeros(slots, int), dict[int, np.random.Generator]()
        self.robots = {name: RobotBatch(self, setup.robots[name], placed[name]) for name in placed}
        self._commands: dict[int, dict[str, Command]] = {}
        self._posed = copy.copy(self.sim.model), mujoco.MjData(self.sim.model)
        self._qpos, self._mocap = self.sim.qpos.numpy(), self.sim.inputs()["mocap"].numpy()
        self._renderers: dict[str, Renderer] = {}

    def start(self, row: int, episode: Episode) -> None:
        model, qpos, fixed = self.sim.model, self.sim.model.qpos0.copy(), {}
        for name, robot in episode.robots.items():
            robots = self.robots[name]
            qpos[robots.qpos], base = robots.placed.start, model.body(robots.base)
            pose = np.r_[base.pos, base.quat] if robots.is_mounted else robots.placed.start[:7].copy()
            pose[:3] = np.add([*robot.pos, 0][:3], [0, 0, pose[2]])
            mujoco.mju_mulQuat(pose[3:], _heading(robot.yaw), pose[3:].copy())
            if robots.is_mounted:
                fixed[robots.base] = pose[None]
            else:
                qpos[robots.qpos[:7]] = pose
        for number, each in enumerate(episode.objects):
            body, pose = (
                model.body(object_name(number)),
                np.r_[[*each.pos, _half_height(each)][:3], _heading(each.yaw)],
            )
            if each.mass is None:
                fixed[body.id] = pose[None]
            else:
                qpos[model.jnt_qposadr[body.jntadr[0]] :][:7] = pose
        self.sim.reset([row], qpos[None])
        for index, pose in fixed.items():
            self.sim.set_mocap(index, pose[:, :3], pose[:, 3:], [row])
        self._mocap[row] = self.sim.inputs()["mocap"][row].numpy()
        self.steps[row], self.random[row], self._commands[row] = 0, np.random.default_rng(episode.seed), {}
        for robots in self.robots.values():
            robots.forget(row)
            robots.refresh()

    def stop(self, row: int) -> None:
        self.sim.pause([row])
        del self._commands[row]

    @property
    def rows(self) -> np.ndarray:
        """Those that are running."""
        return np.array(sorted(self._commands), int)

    def parse(self, action: Action) -> dict[str, Command]:
        commands = {}
        if not isinstance(action, Mapping):
            raise TypeError(f"an action is {{robot: {{controller: arguments}}}}, not {action!r}")
        for name, chosen in action.items():
            if name not in self.robots:
                raise ValueError(f"there is no robot {name!r}; the episode has {', '.join(self.robots)}")
            setup = self.robots[name].setup
            if not isinstance(chosen, Mapping) or len(chosen) != 1:
                raise ValueError(f"robot {name!r} takes one {{controller: arguments}}, not {chosen!r}")
            [(controller, arguments)] = chosen.items()
            if controller not in setup.offered:
                raise ValueError(
                    f"robot {name!r} has no controller {controller!r}; it has {', '.join(setup.offered)}"
                )
            try:
                commands[name] = controller, setup.controllers[controller].parse(self.robots[name], arguments)
            except ValueError as error:
                raise ValueError(f"robot {name!r}, controller {controller!r}: {error}") from None
        return commands

    def step(self, commands: Mapping[int, Mapping[str, Command]]) -> None:
        """A robot that is given no command keeps its last one."""
        for row, given in commands.items():
            self._commands[row] |= given
        ctrl = np.zeros((self.sim.num_envs, self.sim.model.nu))
        for name, robots in self.robots.items():
            ctrl[:, robots.actuators] = robots.rest
            resting = ("velocity", np.zeros(3)) if "velocity" in robots.setup.controllers else None
            by_controller: dict[str, dict[int, Any]] = defaultdict(dict)
            for row, own in self._commands.items():
                if command := own.get(name, resting):
                    by_controller[command[0]][row] = command[1]
            for controller, arguments in by_controller.items():
                rows = np.array(list(arguments))
                ctrl[np.ix_(rows, robots.actuators)] = robots.control(
                    controller, rows, list(arguments.values())
                )
        self.sim.step(ctrl, round(DT / self.sim.model.opt.timestep))
        self.steps[self.rows] += 1
        for robots in self.robots.values():
            robots.refresh()

    def observe(self, rows: np.ndarray) -> list[Observations]:
        observations: list[Observations] = [{name: {} for name in self.robots} for _ in rows]
        for name, robots in self.robots.items():
            for label, sensor in robots.setup.sensors.items():
                readings = sensor.read(robots, rows, f"{robots.placed.prefix}sensor/{label}")
                for own, reading in zip(observations, readings, strict=True):
                    own[name][label] = reading
        return observations

    def posed(self, row: int) -> tuple[mujoco.MjModel, mujoco.MjData]:
        """A scratch model, and its data with the row's kinematics."""
        (model, data), mocap = self._posed, self._mocap[row]
        data.qpos, data.mocap_pos, data.mocap_quat = self._qpos[row], mocap[:, :3], mocap[:, 3:]
        mujoco.mj_kinematics(model, data)
        return model, data

    def picture(self, row: int, camera: str, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
        """Colours and depths."""
        if camera not in self._renderers:
            self._renderers[camera] = Renderer(self.sim.model, Camera(width, height, camera, shadows=False))
        return self._renderers[camera].frame_and_depth(State.of(self.sim, [row]))

    def close(self) -> None:
        for renderer in self._renderers.values():
            renderer.close()
        self.sim.close()


def _heading(yaw: float) -> np.ndarray:
    return np.array([np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)])


def _half_height(each: Object) -> float:
    return sum(each.size) if each.shape == "capsule" else each.size[-1]
