"""The `Env` of the episodes that share a `Setup`. What differs among them is in buffers and parameters."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from abreast.env import Action, Draw, Env, Event, Observation, Reward, Task
from abreast.terms.buffers import Buffer
from abreast.terms.rotations import rotate
from abreast.terms.stateful import State, Stateful, state_of
from abreast.trials.parts import DT, Controller, TermController, TermSensor
from abreast.trials.policies import Brain, Go2Trot, RunsPolicy
from abreast.trials.robot_view import RobotView
from abreast.trials.setup import RobotSetup, Setup, build

_FREE_SECONDS = 0.5
"""A touch is a new collision after this long without one, since a scrape is many touches."""
_LEAST_UPRIGHT = 0.5
RESTING, IN_PYTHON = -1, -2
"""Values of a pilot's `chosen`, besides a controller's number."""


class Pilot(Stateful):
    """One robot's controllers: which is in charge of each row, and what that was told."""

    def __init__(self, robot: RobotView, setup: RobotSetup) -> None:
        self._robot = robot
        self._controllers: Mapping[str, Any] = setup.controllers
        named = dict.fromkeys([*setup.offered, *{"velocity"} & setup.controllers.keys()])
        self.compiled = [name for name in named if self._is_compiled(name, [])]
        """The controllers that are terms, as is all that they drive. The others run in Python."""

    def buffers(self, env: Env) -> dict[str, Buffer]:  # type: ignore[override]
        """`in_python` has the controls that such a controller has worked out."""
        sizes = (self._controllers[name].arguments_for(self._robot)[0] for name in self.compiled)
        first = self.compiled.index("velocity") if "velocity" in self.compiled else RESTING
        return {
            "chosen": Buffer(reset=first, dtype=torch.long),
            "in_python": Buffer(len(self._robot.placed.rest)),
            **{f"arguments{number}": Buffer(size) for number, size in enumerate(sizes)},
        }

    def update(self, env: Env, state: State) -> None:  # type: ignore[override]
        """A command lasts until the next."""

    def value(self, env: Env, state: State) -> Tensor:  # type: ignore[override]
        """The number of the controller in charge."""
        return state.chosen

    def controls(self, env: Env) -> Tensor:
        """Drives the robot for one step."""
        state = state_of(self, env)
        ctrl = torch.where((state.chosen == IN_PYTHON)[:, None], state.in_python, self._robot.default_ctrl)
        for number, name in enumerate(self.compiled):
            is_on = state.chosen == number
            own = self._drive(is_on, name, getattr(state, f"arguments{number}"))
            ctrl = torch.where(is_on[:, None], own, ctrl)
        return ctrl

    def _drive(self, is_on: Tensor, name: str, arguments: Tensor) -> Tensor:
        return self._controllers[name].drive(
            self._robot, arguments, is_on, functools.partial(self._drive, is_on)
        )

    def _is_compiled(self, name: str, callers: list[str]) -> bool:
        controller: Controller = self._controllers[name]
        via = getattr(controller, "via", None)
        is_term = (
            type(controller).control in (TermController.control, Go2Trot.control) and name not in callers
        )
        return is_term and (not via or self._is_compiled(via, [*callers, name]))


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
    own = [pilot.controls(env) for pilot in env.pilots.values()]
    of_scene = env.sim.model.nu - sum(ctrl.shape[1] for ctrl in own)
    return torch.cat([0 * env.ctrl[:, :of_scene].nan_to_num(), *own], 1)


class TrialEnv(Env):
    """Its actions are those of the robots' policies, if any has one. No row starts again by itself.

    Before a row's reset, write its `first_qpos`, `first_mocap`, `goals` (x, y and a radius for each robot)
    and `step_limits`.
    """

    def __init__(self, setup: Setup, slots: int, backend: str, threads: int | None) -> None:
        self._setups = setup.robots
        spec, self._placed = build(setup)
        self.brains = {
            placed.prefix: Brain(policy.files)
            for name, placed in self._placed.items()
            if isinstance(policy := setup.robots[name].policy, RunsPolicy)
        }
        """By their robots' prefixes."""
        present = {sensor.name for sensor in spec.sensors}
        sensors: list[Any] = [name for name in sorted(present) if "/sensor/" in name]
        sensors += [(name, "mean") for placed in self._placed.values() for name in placed.touches]
        bodies = [placed.base for placed in self._placed.values()]
        for prefix, brain in self.brains.items():
            sensors += [
                prefix + x for x in brain.task.sensors if isinstance(x, str) and prefix + x in present
            ]
            bodies += [prefix + name for name in brain.task.bodies if spec.body(prefix + name)]
        actions = sum(brain.policy.num_actions for brain in self.brains.values())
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
        for prefix, brain in self.brains.items():
            brain.check_fits(self.observer.layout()[f"{prefix}policy"])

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

        groups: dict[str, Mapping[str, Observation | Stateful]] = {"episode": {"progress": _JOURNEY}}
        self.sensors: dict[str, TermSensor] = {}
        """Those whose terms are in the task, by their full names."""
        first_action = 0
        for name, robot in self.robots.items():
            prefix = robot.placed.prefix
            for label, sensor in self._setups[name].sensors.items():
                if isinstance(sensor, TermSensor):
                    full_name = f"{prefix}sensor/{label}"
                    self.sensors[full_name] = sensor
                    groups[full_name] = sensor.terms(robot, full_name)
            if brain := self.brains.get(prefix):
                columns = slice(first_action, first_action + brain.policy.num_actions)
                groups[f"{prefix}policy"] = brain.connect(robot, columns)
                first_action = columns.stop
        self.task = dataclasses.replace(self.task, observations=groups)
        super()._build(*arguments)
