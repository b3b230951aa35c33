"""A task's left-right symmetry, worked out from its joints' names and each term's rule."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import mujoco
import numpy as np
import torch
from mujoco import mjtJoint, mjtObj
from torch import Tensor

from abreast.scene import describe, names
from abreast.scene.names import twin_name

if TYPE_CHECKING:
    from abreast.env.env import Env


@dataclass(frozen=True)
class Mirror:
    swaps: Mapping[str, str]
    """Parts of names that change places, such as {"left": "right"}. A name with none is its own twin."""
    axis: Literal["x", "y", "z"] = "y"
    """The axis that the mirror reverses, with the robot at `qpos0`."""


class Shuffle(NamedTuple):
    """A mirrored value's element i is `signs[i]` times the original's element `sources[i]`."""

    sources: np.ndarray
    signs: np.ndarray

    def __call__(self, values: Tensor) -> Tensor:
        return values[..., torch.from_numpy(self.sources).to(values.device)] * torch.from_numpy(
            self.signs
        ).to(values)

    @staticmethod
    def join(parts: Sequence[Shuffle], order: Sequence[int] | None = None) -> Shuffle:
        """Side by side. Part i takes its elements from part `order[i]`."""
        starts = np.cumsum([0, *(len(part.signs) for part in parts)])[order or slice(-1)]
        sources = [start + part.sources for start, part in zip(starts, parts, strict=True)]
        return Shuffle(np.concatenate(sources), np.concatenate([part.signs for part in parts]))


Rule = Callable[["Reflection", int], Shuffle]
"""How a term looks in the mirror, given how many values it has."""


def signs(*each: float) -> Rule:
    """Every value stays in place, and takes its sign. A single sign is for them all."""
    return lambda _, size: _in_place(each * size if len(each) == 1 else each)


SAME, OPPOSITE = signs(1), signs(-1)


def vector(reflection: Reflection, _: int = 3) -> Shuffle:
    """A position, a linear velocity or a direction, along the axes of the world or of the robot's base."""
    return _in_place(reflection.flip)


def axial(reflection: Reflection, _: int = 3) -> Shuffle:
    """An angular velocity or a torque, likewise."""
    return _in_place(-reflection.flip)


def joints(reflection: Reflection, _: int = 0) -> Shuffle:
    """A value for each actuator's joint, in the actuators' order."""
    return reflection.actuated(with_gears=False)


def actuators(reflection: Reflection, _: int = 0) -> Shuffle:
    """A control or a force for each actuator."""
    return reflection.actuated(with_gears=True)


def each(parts: Sequence[str], rule: Rule = SAME) -> Rule:
    """An equal share of the values for each of some named parts, such as feet."""

    def shuffle(reflection: Reflection, size: int) -> Shuffle:
        order = reflection.twins(list(parts), "part")
        return Shuffle.join([rule(reflection, size // len(parts))] * len(parts), order)

    return shuffle


def _in_place(values: Sequence[float] | np.ndarray) -> Shuffle:
    return Shuffle(np.arange(len(values)), np.array(values, np.float32))


class Reflection:
    """An environment's mirror. `actions`, `qpos` and `qvel` are functions of tensors, like `observations`."""

    def __init__(self, env: Env, mirror: Mirror) -> None:
        self._mirror, self._model = mirror, env.sim.model
        self.flip = 1 - 2 * np.eye(3)["xyz".index(mirror.axis)]
        self._twins = self.twins(names(self._model, mjtObj.mjOBJ_JOINT), "joint")
        rest = mujoco.MjData(self._model)
        mujoco.mj_kinematics(self._model, rest)
        self._joints = [self._joint(rest, joint) for joint in range(self._model.njnt)]
        self.qpos, self.qvel = (Shuffle.join(parts, self._twins) for parts in zip(*self._joints, strict=True))

        action = env.task.action
        rule = action.mirror or (None if action.to_ctrl else actuators)
        self.actions = self._apply("the action", rule, env.num_actions)
        groups: dict[str, list[Shuffle]] = {group: [] for group in env.task.observations}
        for entry in env.observer.entries:
            shuffle = self._apply(f"observation {entry.name!r}", entry.spec.mirror, entry.size)
            groups[entry.group] += [shuffle] * entry.spec.history
        self._groups = {group: Shuffle.join(parts) for group, parts in groups.items()}

    def observations(self, obs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {group: self._groups[group](values) for group, values in obs.items()}

    def twins(self, known: list[str], kind: str) -> list[int]:
        twins = [twin_name(self._mirror.swaps, name) for name in known]
        if missing := [(name, twin) for name, twin in zip(known, twins, strict=True) if twin not in known]:
            raise ValueError(
                f"the mirror takes {kind} {missing[0][0]!r} to {missing[0][1]!r}, which is not there"
            )
        return [known.index(twin) if twin else i for i, twin in enumerate(twins)]

    def actuated(self, with_gears: bool) -> Shuffle:
        model = self._model
        driven = model.actuator_trnid[:, 0].tolist()
        for actuator, joint in enumerate(driven):
            on_joint = model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT.value
            if not (on_joint and len(self._joints[joint][1].signs) == 1 == driven.count(self._twins[joint])):
                what = describe(model, mjtObj.mjOBJ_ACTUATOR, actuator)
                raise ValueError(f"the mirror needs {what} on a hinge or slide whose twin has one actuator")
        sources = np.array([driven.index(self._twins[joint]) for joint in driven])
        gears = np.sign(model.actuator_gear[:, 0]) if with_gears else np.ones(len(driven))
        return Shuffle(sources, self.qvel.signs[model.jnt_dofadr[driven]] * gears * gears[sources])

    def _joint(self, rest: mujoco.MjData, joint: int) -> tuple[Shuffle, Shuffle]:
        """The signs for a joint's position and velocity, as they come from its twin."""
        model, twin = self._model, self._twins[joint]
        kind = mjtJoint(model.jnt_type[joint])
        if kind in (mjtJoint.mjJNT_HINGE, mjtJoint.mjJNT_SLIDE):
            ours, theirs = rest.xaxis[[joint, twin], :, None]
        else:
            ours, theirs = rest.xmat[model.jnt_bodyid[[joint, twin]]].reshape(2, 3, 3)
        flip = self.flip if kind == mjtJoint.mjJNT_SLIDE else -self.flip
        alignment = np.diag(ours.T * flip @ theirs)
        if model.jnt_type[twin] != kind.value or np.abs(alignment).min() < 0.999:
            pair = " and ".join(describe(model, mjtObj.mjOBJ_JOINT, j) for j in (joint, twin))
            raise ValueError(f"{pair} are not each other's image when {self._mirror.axis} is reversed")
        own = alignment.round().tolist()
        linear = self.flip.tolist() if kind == mjtJoint.mjJNT_FREE else []
        return _in_place([*linear, 1, *own] if len(own) == 3 else own), _in_place(linear + own)

    def _apply(self, what: str, rule: Rule | None, size: int) -> Shuffle:
        if rule is None:
            raise ValueError(f"the task has a mirror, so {what} needs a rule: give it mirror=...")
        shuffle = rule(self, size)
        if len(shuffle.signs) != size:
            raise ValueError(f"{what} has {size} values, but its mirror rule is for {len(shuffle.signs)}")
        return shuffle
