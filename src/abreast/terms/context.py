"""What a term can read. The `env` that every term is given is a `Context`."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import mujoco
import numpy as np
import torch
from mujoco import mjtJoint, mjtObj
from numpy.typing import ArrayLike
from torch import Tensor

from abreast.scene import describe, initial_state, matching
from abreast.sim import Sim, checks
from abreast.terms.buffers import Buffers
from abreast.terms.random import Draw, Streams

Columns = Tensor | slice
"""Some columns of a tensor, as an index."""

_ASSIGNED_IN_PLACE = ("age", "total_steps", "actions", "previous_actions", "ctrl")


class Actuated(NamedTuple):
    """Where each actuator's joint is in `qpos` and in `qvel`."""

    qpos: Columns
    dofs: Columns


class Base(NamedTuple):
    """Where the robot's free joint is: its position and rotation in `qpos`, and their rates in `qvel`."""

    pos: slice
    quat: slice
    lin_vel: slice
    ang_vel: slice


class EpisodeScores(Protocol):
    """How the running episodes have gone."""

    def so_far(self, name: str) -> Tensor:
        """The mean for each step of each running episode, of a weighted reward or a metric."""


class _Levels(dict[str, Tensor]):
    """Assigning to a level writes into its buffer, which is what the curriculum moves."""

    def __setitem__(self, name: str, values: Tensor) -> None:
        self[name][:] = values


class Context:
    """The physics, the episodes' state, and the means to keep more. Every tensor has a row an environment."""

    scores: EpisodeScores
    observer: Any
    guard: Any
    motors: Any = None
    """The `Drives` of the task's `Motors`, if it has any."""

    def __init__(self, sim: Sim, substeps: int, episode_seconds: float, num_actions: int | None) -> None:
        model = sim.model
        self.sim = sim
        self.num_envs = sim.num_envs
        self.device = sim.device
        self.num_actions = int(model.nu if num_actions is None else num_actions)
        self.dt = float(model.opt.timestep) * checks.count("substeps", substeps, 1, 10_000)
        """The seconds in a control step."""
        if not self.dt / 2 < episode_seconds < math.inf:
            raise ValueError(f"episode_seconds must be finite and at least a step, not {episode_seconds}")
        self.max_episode_steps = round(episode_seconds / self.dt)
        self.default_qpos = self._tensor(initial_state(model)["qpos"])
        """The first keyframe's `qpos`, or else `qpos0`. One for all environments."""
        self.default_ctrl = self._tensor(model.key_ctrl[0] if model.nkey else np.zeros(model.nu))
        """The first keyframe's controls, or else zeros. One for all environments."""

        self.buffers = buffers = Buffers(self.num_envs, self.device)
        self.every_row = torch.arange(self.num_envs, device=self.device)
        self.streams = Streams(buffers.declare("streams", dtype=torch.long, when="start"))
        self.age = buffers.declare("age", dtype=torch.long)
        """The steps that count towards each episode's time limit."""
        self.total_steps = buffers.declare("total_steps", dtype=torch.long, when="start")
        """The steps that each environment has taken since it was seeded, for schedules."""
        self.is_training = buffers.result()
        """One while a `Trainer` collects, and else zero: for what should be harder in training."""
        self.actions = buffers.declare("actions/now", self.num_actions)
        """The policy's latest actions, within their clip."""
        self.previous_actions = buffers.declare("actions/before", self.num_actions)
        self.ctrl = buffers.declare("actions/ctrl", model.nu)
        """What the actuators were last told. Zero as an episode begins."""
        self.terminating = buffers.result(dtype=torch.bool)
        """Where one of the task's terminations holds in this step. It is for rewards to read."""
        self.commands: dict[str, Tensor] = {}
        self.levels: dict[str, Tensor] = _Levels()
        """Each curriculum's level."""
        self.contacts: dict[str, Any] = {}
        """The `ContactTimes` of each of the task's groups of contact sensors."""
        self.term_states: dict[int, Any] = {}
        """The `TermState` of each stateful term, by the term's `id`."""
        self.being_declared: str | None = None
        """While the environment is built, the part of the task that owns any state that turns up."""
        self._constants: dict[Any, Tensor] = {}
        self._actuator_columns: dict[str, Columns] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        """Assigning to `age` or `actions` writes into the buffer, which kernels and snapshots know."""
        if name not in _ASSIGNED_IN_PLACE or not hasattr(self, name):
            super().__setattr__(name, value)
        elif value is not getattr(self, name):  # After `+=`, it is.
            getattr(self, name)[:] = value

    def buffer(self, name: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """State to change in place, which outlasts episodes. It is zero after seeding, and in snapshots."""
        return self.buffers.on_demand(name, shape, dtype)

    def constant(self, values: ArrayLike) -> Tensor:
        """A number, a list or an array as float32 on the environment's device. It is made only once."""
        array = np.asarray(values, float)
        key = array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = self._tensor(array.tolist())
        return self._constants[key]

    def draw(self, ids: Tensor | None = None) -> Draw:
        """Random numbers from these rows' own streams, or from every row's."""
        return Draw(self.every_row if ids is None else ids, self.streams)

    @contextlib.contextmanager
    def declaring(self, owner: str) -> Iterator[None]:
        """Stateful terms that are first called within get their buffers, under this name."""
        outer, self.being_declared = self.being_declared, owner
        try:
            yield
        finally:
            self.being_declared = outer

    def checked(self, what: str, values: Any, columns: bool = False) -> Tensor:
        """A term's result, once it is known to have a value (with `columns`, a row) for each environment."""
        if not isinstance(values, Tensor):
            raise TypeError(f"{what} must give a tensor, not {type(values).__name__}")
        if values.shape[:1] != (self.num_envs,) or (values.ndim > 1 and not columns):
            wanted = "(num_envs, ...)" if columns else "(num_envs,)"
            raise ValueError(f"{what} must give shape {wanted}, not {tuple(values.shape)}")
        return values.reshape(self.num_envs, -1) if columns else values

    @functools.cached_property
    def actuated(self) -> Actuated:
        """Where the actuators' joints are in the state, in the actuators' order."""
        if others := [i for i, joint in enumerate(self._joint_of_each_actuator()) if joint is None]:
            what = describe(self.sim.model, mjtObj.mjOBJ_ACTUATOR, others[0])
            raise ValueError(f"{what} drives no hinge or slide")
        return self.driven_joints

    @functools.cached_property
    def driven_joints(self) -> Actuated:
        """As `actuated`, but it passes over rotors, tendons and the like, where that is an error."""
        model = self.sim.model
        joints = [joint for joint in self._joint_of_each_actuator() if joint is not None]
        return Actuated(self._columns(model.jnt_qposadr[joints]), self._columns(model.jnt_dofadr[joints]))

    def actuators_of(self, joints: str) -> Columns:
        """The actuators whose joints' names match a regular expression, as columns of `terms.joint_pos`."""
        if isinstance(joints, list | tuple):
            raise TypeError(f"joints must be one regular expression, such as {'|'.join(map(str, joints))!r}")
        if joints not in self._actuator_columns:
            model = self.sim.model
            chosen = np.isin(model.actuator_trnid[:, 0], matching(model, mjtObj.mjOBJ_JOINT, joints))
            if not chosen.any():
                raise ValueError(f"no joint that matches {joints!r} has an actuator")
            self._actuator_columns[joints] = self._columns(np.flatnonzero(chosen))
        return self._actuator_columns[joints]

    @functools.cached_property
    def base(self) -> Base:
        """The free joint that carries the most degrees of freedom, which is the robot's and no object's."""
        model = self.sim.model
        free = np.flatnonzero(model.jnt_type == mjtJoint.mjJNT_FREE.value)
        if not len(free):
            raise ValueError("terms about the base need a robot with a free joint, and this scene has none")
        carried = [np.sum(model.body_rootid[model.dof_bodyid] == body) for body in model.jnt_bodyid[free]]
        joint = free[np.argmax(carried)]
        at = int(model.jnt_qposadr[joint])
        dof = int(model.jnt_dofadr[joint])
        return Base(slice(at, at + 3), slice(at + 3, at + 7), slice(dof, dof + 3), slice(dof + 3, dof + 6))

    def _joint_of_each_actuator(self) -> list[int | None]:
        """None for one that drives no hinge or slide."""
        model = self.sim.model
        return [
            joint if kind == mujoco.mjtTrn.mjTRN_JOINT.value and len(model.joint(joint).qpos0) == 1 else None
            for kind, joint in zip(model.actuator_trntype, model.actuator_trnid[:, 0], strict=True)
        ]

    def _tensor(self, values: Any) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def _columns(self, indices: np.ndarray) -> Columns:
        """A slice where one will do, since it costs nothing to take."""
        if len(indices) and (np.diff(indices) == 1).all():
            return slice(int(indices[0]), int(indices[-1]) + 1)
        return torch.tensor(indices, dtype=torch.long, device=self.device)
