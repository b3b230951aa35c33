"""The `Env` of the episodes that share a `Setup`. What differs among them is in buffers and parameters."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from abreast.env import Action, Draw, Env, Event, Reward, Task
from abreast.terms.buffers import Buffer
from abreast.terms.rotations import rotate
from abreast.terms.stateful import State, Stateful, state_of
from abreast.trials.parts import DT, TermController, TermSensor
from abreast.trials.policies import Go2Trot, RobotPolicy
from abreast.trials.robot_view import RobotView
from abreast.trials.setup import RobotSetup, Setup, build, sensor_name

_FREE_SECONDS = 0.5
"""A touch is a new collision after this long without one, since a scrape is many touches."""
_LEAST_UPRIGHT = 0.5
RESTING, IN_PYTHON = -1, -2
"""Values of a pilot's `chosen`, besides a controller's number."""


class Pilot:
    """One robot's controllers: which is in charge of each row, and what that was told."""

    def __init__(self, robot: RobotView, setup: RobotSetup) -> None:
        self._robot = robot
        self._controllers: dict[str, Any] = dict(setup.controllers)
        # The robot rests under "velocity", even if no action may name that.
        names = dict.fromkeys([*setup.offered, "velocity"])
        self.compiled = [name for name in names if name in setup.controllers and self._is_compiled(name)]
        """The controllers that are terms, as is all that they drive. The others run in Python."""
        first = self.compiled.index("velocity") if "velocity" in self.compiled else RESTING
        self.chosen = robot.buffers.declare(f"{robot.placed.prefix}controller", dtype=torch.long, fill=first)
        """The number in `compiled` of the one in charge, or `RESTING`, or `IN_PYTHON`."""
        self.ctrl_from_python = robot.buffer("ctrl from Python", len(robot.placed.rest))
        self._arguments = [
            robot.buffer(f"arguments of {name}", self._controllers[name].arguments_for(robot)[0])
            for name in self.compiled
        ]

    def command(self, rows: int | np.ndarray, controller: str, arguments: np.ndarray) -> None:
        """Puts a compiled controller in charge of some rows, until their next command."""
        number = self.compiled.index(controller)
        self.chosen.numpy()[rows] = number
        self._arguments[number].numpy()[rows] = arguments

    def controls(self) -> Tensor:
        """Drives the robot for one step."""
        is_in_python = self.chosen == IN_PYTHON
        ctrl = torch.where(is_in_python[:, None], self.ctrl_from_python, self._robot.default_ctrl)
        for number, name in enumerate(self.compiled):
            is_on = self.chosen == number
            ctrl = torch.where(is_on[:, None], self._drive(is_on, name, self._arguments[number]), ctrl)
        return ctrl

    def _drive(self, is_on: Tensor, name: str, arguments: Tensor) -> Tensor:
        via = functools.partial(self._drive, is_on)
        return self._controllers[name].drive(self._robot, arguments, is_on, via)

    def _is_compiled(self, name: str) -> bool:
        controller = self._controllers[name]
        via = getattr(controller, "via", None)
        is_term = type(controller).control in (TermController.control, Go2Trot.control)
        return is_term and (not via or self._is_compiled(via))


class Journey(Stateful):
    """How the episode has gone, with a column for each robot. Only steps that are scored count."""

    def buffers(self, env: TrialEnv) -> dict[str, Buffer]:  # type: ignore[override]
        """`gaps` are to the goals' edges, and `progress` is by how much they shrank in the last step."""
        robots = len(env.robots)
        return {
            "steps": Buffer(dtype=torch.long),
            "places": Buffer(reset=_places),
            "gaps": Buffer(reset=_gaps),
            "progress": Buffer(),
            "lengths": Buffer(robots),
            "collisions": Buffer(robots),
            "free_seconds": Buffer(robots, reset=2 * _FREE_SECONDS),
            "fallen": Buffer(robots, dtype=torch.bool),
        }

    def update(self, env: TrialEnv, state: State) -> None:  # type: ignore[override]
        """One more step."""
        counts = env.is_scored[:, None]
        robots = env.robots.values()
        state.steps += env.is_scored
        state.lengths += (_places(env) - state.places).norm(dim=2) * counts
        state.progress = (state.gaps - _gaps(env)).sum(1)
        state.places = _places(env)
        state.gaps = _gaps(env)
        is_touching = torch.stack([robot.touches()[1] for robot in robots], 1) & counts
        state.free_seconds += DT * counts
        state.collisions += is_touching & (state.free_seconds > _FREE_SECONDS + DT / 2)
        state.free_seconds *= ~is_touching
        ups = [rotate(robot.frame.quat, env.constant((0, 0, 1)))[:, 2] for robot in robots]
        state.fallen = (torch.stack(ups, 1) < _LEAST_UPRIGHT) & counts

    def value(self, env: TrialEnv, state: State) -> Tensor:  # type: ignore[override]
        """The progress."""
        return state.progress


def _places(env: Any) -> Tensor:
    return torch.stack([robot.frame.pos[:, :2] for robot in env.robots.values()], 1)


def _gaps(env: Any) -> Tensor:
    """A robot with no goal has one of radius zero, and no gap."""
    radii = env.goals[..., 2]
    return ((_places(env) - env.goals[..., :2]).norm(dim=2) - radii).clamp(min=0) * (radii > 0)


_JOURNEY = Journey()


def _fell(env: TrialEnv) -> Tensor:
    return state_of(_JOURNEY, env).fallen.any(1)


def _succeeded(env: TrialEnv) -> Tensor:
    has_arrived = (state_of(_JOURNEY, env).gaps == 0).all(1) & (env.goals[..., 2] > 0).any(1)
    return has_arrived & env.is_scored & ~_fell(env)


def _is_out_of_time(env: TrialEnv) -> Tensor:
    return (state_of(_JOURNEY, env).steps >= env.step_limits) & env.is_scored


def _start(env: TrialEnv, draw: Draw) -> tuple[Tensor, Any]:
    return env.first_qpos[draw.ids], None


def _place_fixed_things(env: TrialEnv, draw: Draw) -> None:
    env.sim.set_every_mocap(env.first_mocap[draw.ids], draw.ids)


def _controls(env: TrialEnv, _: Tensor) -> Tensor:
    """The scene's own actuators, which come first, stay at zero."""
    own = [pilot.controls() for pilot in env.pilots.values()]
    of_scene = env.sim.model.nu - sum(ctrl.shape[1] for ctrl in own)
    return torch.cat([0 * env.ctrl[:, :of_scene].nan_to_num(), *own], 1)


def _policy_group(robot: str) -> str:
    return f"policy of {robot}"


class TrialEnv(Env):
    """Its actions are those of the robots' policies, if any has one. No row starts again by itself.

    Before a row's reset, write its `first_qpos`, `first_mocap`, `goals` (x, y and a radius for each robot)
    and `step_limits`.
    """

    def __init__(self, setup: Setup, slots: int, backend: str, threads: int | None) -> None:
        self._setups = setup.robots
        spec, self._placed = build(setup)
        self.policies = {
            name: RobotPolicy(robot.policy.files) for name, robot in setup.robots.items() if robot.policy
        }
        """Of the robots that have one."""
        present = {sensor.name for sensor in spec.sensors}
        sensors: list[Any] = [name for name in sorted(present) if "/sensor/" in name]
        sensors += [(name, "mean") for placed in self._placed.values() for name in placed.touches]
        bodies = [placed.base for placed in self._placed.values()]
        for name, policy in self.policies.items():
            prefix = self._placed[name].prefix
            named = [prefix + own for own in policy.task.sensors if isinstance(own, str)]
            sensors += [own for own in named if own in present]
            bodies += [prefix + own for own in policy.task.bodies if spec.body(prefix + own)]
        actions = sum(policy.num_actions for policy in self.policies.values())
        has_mocap = any(body.mocap for body in spec.bodies)
        task = Task(
            scene=spec,
            substeps=round(DT / spec.option.timestep),
            episode_seconds=1e9,
            bodies=list(dict.fromkeys(bodies)),
            sensors=sensors,
            params=["geom_size"] * setup.varies_sizes,
            start=_start,
            randomise={"placing": Event(_place_fixed_things, "reset")} if has_mocap else {},
            action=Action(clip=None, size=max(actions, 1), to_ctrl=_controls),
            observations={"episode": {"progress": _JOURNEY}},
            rewards={"progress": Reward(_JOURNEY), "success": Reward(_succeeded)},
            terminations={"fall": _fell, "success": _succeeded},
            truncations={"out_of_time": _is_out_of_time},
        )
        super().__init__(task, slots, backend, threads=threads)
        self.autoreset = False
        self.journey = state_of(_JOURNEY, self)
        self.sensed = {group: self._columns_of(group) for group in self.observer.layout()}
        """Live arrays, by a sensor's full name and then by its reading's."""
        for name, policy in self.policies.items():
            policy.check_fits(self.observer.layout()[_policy_group(name)])

    def policy_actions(self, rows: Tensor) -> Tensor:
        """The actions for the next step, in which the robots' policies have chosen those of `rows`."""
        latest = self.observer.latest
        actions = [policy.act(latest[_policy_group(name)], rows) for name, policy in self.policies.items()]
        return torch.cat(actions, 1) if actions else self.actions

    def _columns_of(self, group: str) -> dict[str, np.ndarray]:
        sizes = self.observer.layout()[group]
        columns = self.observer.latest[group].split(list(sizes.values()), 1)
        return {name: values.numpy() for name, values in zip(sizes, columns, strict=True)}

    def _build(self, *arguments: Any) -> None:
        """The robots' terms need the `Sim`, so the task gets them only now."""
        model = self.sim.model
        self.robots = {name: RobotView(self, placed) for name, placed in self._placed.items()}
        self.pilots = {name: Pilot(robot, self._setups[name]) for name, robot in self.robots.items()}
        self.first_qpos = self.buffers.result(model.nq, dtype=torch.float64)
        self.first_qpos[:] = torch.tensor(model.qpos0)
        self.first_mocap = self.buffers.result(model.nmocap, 7)
        self.first_mocap[:] = self.sim.inputs()["mocap"]
        self.goals = self.buffers.result(len(self.robots), 3)
        self.step_limits = self.buffers.result(dtype=torch.long)
        self.is_running = self.buffers.result(dtype=torch.bool)
        self.is_scored = self.buffers.result(dtype=torch.bool)

        groups = dict(self.task.observations)
        self.sensors: dict[str, TermSensor] = {}
        """Those whose terms are in the task, by their full names."""
        first_action = 0
        for name, robot in self.robots.items():
            for label, sensor in self._setups[name].sensors.items():
                if isinstance(sensor, TermSensor):
                    full_name = sensor_name(robot.placed.prefix, label)
                    self.sensors[full_name] = sensor
                    groups[full_name] = sensor.terms(robot, full_name)
            if policy := self.policies.get(name):
                columns = slice(first_action, first_action + policy.num_actions)
                groups[_policy_group(name)] = policy.connect(robot, columns)
                first_action = columns.stop
        self.task = dataclasses.replace(self.task, observations=groups)
        super()._build(*arguments)
