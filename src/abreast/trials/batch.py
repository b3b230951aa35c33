"""The slots whose episodes share a model, as the rows of one `Env`. A slot's row is its number."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
import torch

from abreast.trials.data import Episode
from abreast.trials.geodesic import FloorPlan, Size, size_of
from abreast.trials.parts import DT, Action, Observations, TermController, TermSensor
from abreast.trials.robot_batch import RobotBatch
from abreast.trials.setup import PARKED, Setup, object_name, places_in_pool, scene_of, sensor_name
from abreast.trials.task import IN_PYTHON, TrialEnv
from abreast.trials.world import World

Command = tuple[str, Any]
"""A controller's name, and its parsed arguments."""


class _Readings:
    """What one of a robot's sensors last read, in every row."""

    def __init__(self, robots: RobotBatch, label: str, sensor: Any) -> None:
        self._robots = robots
        self._sensor = sensor
        self._name = sensor_name(robots.placed.prefix, label)
        self._is_term = type(sensor).read is TermSensor.read
        self._kept: dict[int, Any] = {}

    def refresh(self, rows: np.ndarray) -> None:
        """A sensor in Python is read once a step, since it may draw noise or keep count."""
        if not self._is_term:
            readings = self._sensor.read(self._robots, rows, self._name)
            self._kept.update(zip(rows.tolist(), readings, strict=True))

    def of_each(self, rows: np.ndarray) -> Sequence[Any]:
        if self._is_term:
            return self._sensor.read(self._robots, rows, self._name)
        return [self._kept[row] for row in rows]

    def at_once(self, rows: np.ndarray) -> Any:
        if self._is_term:
            return self._sensor.readings(self._robots, rows, self._name)
        return stacked(self.of_each(rows))


class Batch(World):
    """A `World` with its robots. It hands their commands to the task, and runs the parts that are no terms.

    It has a row for every slot. Those whose slots run no episode of this model are paused.
    """

    env: TrialEnv

    def __init__(self, setup: Setup, slots: int, backend: str, threads: int | None) -> None:
        super().__init__(env := TrialEnv(setup, slots, backend, threads))
        self.setup = setup
        self.robots = {name: RobotBatch(self, setup.robots[name], view) for name, view in env.robots.items()}
        self.rewards = np.zeros(slots)
        """Of the last step."""
        self._in_python: dict[str, dict[int, Command]] = {name: {} for name in self.robots}
        """By robot and by row, the latest command for a controller that is not compiled."""
        self._readings = {
            (name, label): _Readings(self.robots[name], label, sensor)
            for name, robot in setup.robots.items()
            for label, sensor in robot.sensors.items()
        }
        self._is_running = env.is_running.numpy()
        self.stop(list(range(slots)))

    @property
    def rows(self) -> np.ndarray:
        """The rows that are running an episode, in order."""
        return np.flatnonzero(self._is_running)

    def start(self, episodes: Mapping[int, Episode]) -> None:
        """Puts each episode's robots and objects in their places in its row, which then runs."""
        env = self.env
        rows = list(episodes)
        sizes = np.stack([self._lay_out(row, episode) for row, episode in episodes.items()])
        if self.setup.varies_sizes:
            self.sim.set_params(rows, {"geom_size": sizes})
        seeds = torch.tensor([episode.seed % 2**63 for episode in episodes.values()])
        env.streams.seed_alike(seeds, torch.tensor(rows))
        env.reset(rows)
        self._is_running[rows] = True
        for name, robots in self.robots.items():
            rests_in_python = "velocity" in robots.setup.controllers.keys() - env.pilots[name].compiled
            for row in rows:
                robots.forget(row)
                if rests_in_python:
                    self.command(row, {name: ("velocity", np.zeros(3))})
        self._refresh(np.array(rows))

    def stop(self, rows: list[int]) -> None:
        """Pauses these rows until their next `start`."""
        self._is_running[rows] = False
        self.env.parts.endings.truncated[rows] = True
        self.sim.pause(rows)
        for commands in self._in_python.values():
            for row in rows:
                commands.pop(row, None)

    def parse(self, action: Action) -> dict[str, Command]:
        """Checks one slot's `{robot: {controller: arguments}}`, and gives a command for each robot named."""
        commands = {}
        for name, controller, arguments in self._entries(action):
            try:
                own = self.setup.robots[name].controllers[controller]
                commands[name] = controller, own.parse(self.robots[name], arguments)
            except ValueError as error:
                raise ValueError(f"robot {name!r}, controller {controller!r}: {error}") from None
        return commands

    def command(self, row: int, commands: Mapping[str, Command]) -> None:
        """Gives a row what `parse` made. It holds until that robot's next command."""
        for name, (controller, arguments) in commands.items():
            pilot = self.env.pilots[name]
            if controller in pilot.compiled:
                pilot.command(row, controller, arguments)
            else:
                pilot.chosen.numpy()[row] = IN_PYTHON
                self._in_python[name][row] = controller, arguments

    def command_many(self, rows: np.ndarray, action: Action) -> dict[int, ValueError]:
        """Takes an action whose arguments have an entry for each of `rows`. Gives why any was refused."""
        refusals = {}
        for name, controller, given in self._entries(action):
            if not hasattr(given, "__len__") or len(given) != len(rows):
                wanted = (
                    f"a batched agent gives an entry for each episode, and it was asked about {len(rows)}"
                )
                raise ValueError(f"robot {name!r}, controller {controller!r}: {wanted}")
            own = self.setup.robots[name].controllers[controller]
            pilot = self.env.pilots[name]
            # An array of the right shape goes in at once. What is left is parsed row by row.
            is_left = np.ones(len(rows), bool)
            if controller in pilot.compiled and type(own).parse is TermController.parse:
                size = own.arguments_for(self.robots[name].view)[0]  # type: ignore[attr-defined]
                if getattr(given, "shape", None) == (len(rows), size):
                    values = np.asarray(given, float)
                    is_left = ~np.isfinite(values).all(1)
                    pilot.command(rows[~is_left], controller, values[~is_left])
            for i in np.flatnonzero(is_left):
                try:
                    if given[i] is not None:
                        self.command(int(rows[i]), self.parse({name: {controller: given[i]}}))
                except ValueError as error:
                    refusals[int(rows[i])] = error
        return refusals

    def step(self, scored: bool = True) -> dict[int, str]:
        """Moves every running row on by `DT`. Gives the end of each episode that is over."""
        env = self.env
        rows = self.rows
        actions = env.policy_actions(torch.from_numpy(rows))
        self._control_in_python()
        env.is_scored.fill_(scored)
        step = env.step(actions)
        self.rewards = step.reward.numpy()
        self._refresh(rows)
        is_over = (step.terminated | step.truncated).numpy() & self._is_running & scored
        return {row: self._end(row) for row in np.flatnonzero(is_over).tolist()}

    def observe(self, rows: np.ndarray) -> list[Observations]:
        """The latest observations of each of `rows`."""
        observations: list[Observations] = [{name: {} for name in self.robots} for _ in rows]
        for (name, label), readings in self._readings.items():
            for own, reading in zip(observations, readings.of_each(rows), strict=True):
                own[name][label] = reading
        return observations

    def observe_at_once(self, rows: np.ndarray) -> Observations:
        """The same as one observation, whose arrays have an entry for each of `rows`."""
        observations: Observations = {name: {} for name in self.robots}
        for (name, label), readings in self._readings.items():
            observations[name][label] = readings.at_once(rows)
        return observations

    def shortest_paths(self, episode: Episode) -> dict[str, float]:
        """For each robot that has a goal: the one given, or else its geodesic, which may be infinite."""
        plan, sizes = self._floor_plan
        return {
            name: goal.shortest_path or plan.shortest_path(robot.pos, goal, sizes[name], episode.objects)
            for name, robot in episode.robots.items()
            if (goal := episode.goal_of(name))
        }

    @functools.cached_property
    def _floor_plan(self) -> tuple[FloorPlan, dict[str, Size]]:
        sizes = {name: size_of(own.placed.model, own.placed.start) for name, own in self.robots.items()}
        return FloorPlan(scene_of(self.setup.scene).compile()), sizes

    def _refresh(self, rows: np.ndarray) -> None:
        for robots in self.robots.values():
            robots.refresh()
        for readings in self._readings.values():
            readings.refresh(rows)

    def _control_in_python(self) -> None:
        for name, commands in self._in_python.items():
            pilot = self.env.pilots[name]
            chosen = pilot.chosen.numpy()
            by_controller: dict[str, dict[int, Any]] = defaultdict(dict)
            for row, (controller, arguments) in commands.items():
                if chosen[row] == IN_PYTHON:
                    by_controller[controller][row] = arguments
            for controller, own in by_controller.items():
                rows = np.array(list(own))
                ctrl = self.robots[name].control(controller, rows, list(own.values()))
                pilot.ctrl_from_python.numpy()[rows] = ctrl

    def _entries(self, action: Action) -> list[tuple[str, str, Any]]:
        """Each robot's name, controller and arguments."""
        if not isinstance(action, Mapping):
            raise TypeError(f"an action is {{robot: {{controller: arguments}}}}, not {action!r}")
        entries = []
        for name, chosen in action.items():
            if name not in self.robots:
                raise ValueError(f"there is no robot {name!r}; the episode has {', '.join(self.robots)}")
            if not isinstance(chosen, Mapping) or len(chosen) != 1:
                raise ValueError(f"robot {name!r} takes one {{controller: arguments}}, not {chosen!r}")
            [(controller, arguments)] = chosen.items()
            if controller not in (offered := self.setup.robots[name].offered):
                raise ValueError(
                    f"robot {name!r} has no controller {controller!r}; it has {', '.join(offered)}"
                )
            entries.append((name, controller, arguments))
        return entries

    def _end(self, row: int) -> str:
        endings = self.env.parts.endings
        reasons = [
            name for name, holds in zip(endings.names, endings.reasons[row].tolist(), strict=True) if holds
        ]
        # One that diverged while it settled has no reason left.
        if "diverged" in reasons or not reasons:
            return "diverged"
        return reasons[0] if reasons[0] in ("fall", "success") else "time_limit"

    def _lay_out(self, row: int, episode: Episode) -> np.ndarray:
        """Writes where everything starts. Gives the geoms' sizes."""
        env = self.env
        model = self.sim.model
        qpos = env.first_qpos.numpy()[row]
        mocap = env.first_mocap.numpy()[row]
        sizes = model.geom_size.copy()

        def place(body: Any, pose: np.ndarray) -> None:
            if body.mocapid[0] >= 0:
                mocap[body.mocapid[0]] = pose
            else:
                qpos[model.jnt_qposadr[body.jntadr[0]] :][:7] = pose

        for number, (name, robot) in enumerate(episode.robots.items()):
            robots = self.robots[name]
            qpos[robots.qpos] = robots.placed.start
            base = model.body(robots.base)
            standing = np.r_[base.pos, base.quat] if robots.is_mounted else robots.placed.start[:7]
            pose = np.array([*robot.pos[:2], sum(robot.pos[2:]) + standing[2], 1, 0, 0, 0])
            mujoco.mju_mulQuat(pose[3:], _heading(robot.yaw), standing[3:])
            place(base, pose)
            goal = episode.goal_of(name)
            env.goals.numpy()[row, number] = (*goal.pos[:2], goal.radius) if goal else 0
        in_use = places_in_pool(self.setup, episode.objects)
        for number in range(len(self.setup.objects)):
            body = model.body(object_name(number))
            each = in_use.get(number)
            if each is None:
                place(body, np.array(PARKED))
            else:
                place(body, np.array([*each.centre, *_heading(each.yaw)]))
                sizes[body.geomadr[0], : len(each.size)] = each.size
                self.colours[row, body.geomadr[0]] = each.rgba
        env.step_limits.numpy()[row] = round(episode.time_limit / DT)
        self.random[row] = np.random.default_rng(episode.seed)
        return sizes


def stacked(readings: Sequence[Any]) -> Any:
    """Readings of several rows as one: dictionaries by their keys, and arrays along a new first axis."""
    if all(isinstance(own, Mapping) and own.keys() == readings[0].keys() for own in readings):
        return {key: stacked([own[key] for own in readings]) for key in readings[0]}
    try:
        return np.array(readings)
    except ValueError:
        return list(readings)


def _heading(yaw: float) -> np.ndarray:
    return np.array([np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)])
