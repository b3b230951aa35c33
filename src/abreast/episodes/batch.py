"""The slots whose episodes share a model, stepped as one `Sim`. A slot's row is its number."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from abreast.episodes.data import Episode, Object
from abreast.episodes.parts import DT, Action, Observations
from abreast.episodes.robot_batch import RobotBatch
from abreast.episodes.setup import Setup, build, object_name
from abreast.episodes.world import World
from abreast.sim import Sim

Command = tuple[str, Any]
"""A controller's name, and its parsed arguments."""


class Batch(World):
    """A `World` with its robots, which turns their commands into controls, and reads their sensors.

    It has a row for every slot. Those whose slots run no episode of this model are paused.
    """

    def __init__(self, setup: Setup, slots: int, backend: str, threads: int | None) -> None:
        spec, placed = build(setup)
        counters = [(name, "mean") for robot in placed.values() for name in robot.touches]
        own = [sensor.name for sensor in spec.sensors if "/sensor/" in sensor.name]
        bases = [robot.base for robot in placed.values()]
        sensors = [*counters, *own]
        super().__init__(
            Sim(spec, slots, backend, threads=threads, bodies=bases, sensors=sensors, for_task=True)
        )
        self.sim.pause(None)
        self.robots = {name: RobotBatch(self, setup.robots[name], placed[name]) for name in placed}
        self._setups = setup.robots
        self._commands: dict[int, dict[str, Command]] = {}

    def start(self, row: int, episode: Episode) -> None:
        """Puts the episode's robots and objects in their places in this row, which then runs."""
        model = self.sim.model
        qpos = model.qpos0.copy()
        fixed: dict[int, np.ndarray] = {}
        for name, robot in episode.robots.items():
            robots = self.robots[name]
            qpos[robots.qpos] = robots.placed.start
            base = model.body(robots.base)
            pose = np.r_[base.pos, base.quat] if robots.is_mounted else robots.placed.start[:7].copy()
            pose[:3] = np.add([*robot.pos, 0][:3], [0, 0, pose[2]])
            mujoco.mju_mulQuat(pose[3:], _heading(robot.yaw), pose[3:].copy())
            if robots.is_mounted:
                fixed[robots.base] = pose
            else:
                qpos[robots.qpos[:7]] = pose
        for number, each in enumerate(episode.objects):
            body = model.body(object_name(number))
            pose = np.r_[[*each.pos, _half_height(each)][:3], _heading(each.yaw)]
            if each.mass is None:
                fixed[body.id] = pose
            else:
                qpos[model.jnt_qposadr[body.jntadr[0]] :][:7] = pose
        self.begin(row, qpos, fixed, episode.seed)
        self._commands[row] = {}
        for robots in self.robots.values():
            robots.forget(row)
            robots.refresh()

    def stop(self, row: int) -> None:
        """Pauses this row until its next `start`."""
        self.sim.pause([row])
        del self._commands[row]

    @property
    def rows(self) -> np.ndarray:
        """The rows that are running an episode, in order."""
        return np.array(sorted(self._commands), int)

    def parse(self, action: Action) -> dict[str, Command]:
        """Checks one slot's `{robot: {controller: arguments}}`, and gives a command for each robot named."""
        commands = {}
        if not isinstance(action, Mapping):
            raise TypeError(f"an action is {{robot: {{controller: arguments}}}}, not {action!r}")
        for name, chosen in action.items():
            if name not in self.robots:
                raise ValueError(f"there is no robot {name!r}; the episode has {', '.join(self.robots)}")
            setup = self._setups[name]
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
        """Moves every running row on by `DT`. `commands` is by row; a robot with none keeps its last."""
        for row, given in commands.items():
            self._commands[row] |= given
        ctrl = np.zeros((self.sim.num_envs, self.sim.model.nu))
        for name, robots in self.robots.items():
            ctrl[:, robots.actuators] = robots.rest
            resting = ("velocity", np.zeros(3)) if "velocity" in self._setups[name].controllers else None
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
        """Reads every robot's sensors, and gives the observations of each of `rows`."""
        observations: list[Observations] = [{name: {} for name in self.robots} for _ in rows]
        for name, robots in self.robots.items():
            for label, sensor in self._setups[name].sensors.items():
                readings = sensor.read(robots, rows, f"{robots.placed.prefix}sensor/{label}")
                for own, reading in zip(observations, readings, strict=True):
                    own[name][label] = reading
        return observations


def _heading(yaw: float) -> np.ndarray:
    return np.array([np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)])


def _half_height(each: Object) -> float:
    return sum(each.size) if each.shape == "capsule" else each.size[-1]
