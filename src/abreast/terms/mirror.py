"""A task's left-right symmetry, worked out from its joints' names and each term's rule."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import mujoco
import numpy as np
import torch
from mujoco import mjtJoint, mjtObj
from numpy.typing import ArrayLike
from torch import Tensor

from abreast.scene import describe, names
from abreast.scene.names import twin_name


@dataclass(frozen=True)
class Mirror:
    """Says that a task is symmetric, as `Mirror({"left": "right"})`.

    To train with symmetry, each `Observation` also needs a rule, as its `mirror`.

    Args:
        swaps: Parts of names that change places. A name with none is its own twin.
        axis: The axis that the mirror reverses, with the robot at `qpos0`.
    """

    swaps: Mapping[str, str]
    axis: Literal["x", "y", "z"] = "y"


class Shuffle(NamedTuple):
    """A mirrored value's element i is `signs[i]` times the original's element `sources[i]`."""

    sources: np.ndarray
    signs: np.ndarray

    def __call__(self, values: Tensor) -> Tensor:
        """The mirror image of values along their last axis."""
        sources = torch.from_numpy(self.sources).to(values.device)
        return values[..., sources] * torch.from_numpy(self.signs).to(values)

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


SAME = signs(1)
OPPOSITE = signs(-1)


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


def points(pattern: ArrayLike) -> Rule:
    """A value for each point of a height scan, whose `pattern` has the image of each of its points."""
    given = np.asarray(pattern, float)
    distances = np.linalg.norm(given[:, None] * [1, -1] - given, axis=2)
    if distances.min(1).max() > 1e-6:
        raise ValueError("to be mirrored, a scan needs a point to the right for each that it has to the left")
    sources = tuple(distances.argmin(1).tolist())
    return lambda *_: Shuffle(np.array(sources), np.ones(len(sources), np.float32))


def _in_place(values: Sequence[float] | np.ndarray) -> Shuffle:
    return Shuffle(np.arange(len(values)), np.array(values, np.float32))


class Reflection:
    """A model in the mirror. `qpos` and `qvel` are functions from a tensor of those to its image."""

    def __init__(self, model: mujoco.MjModel, mirror: Mirror) -> None:
        self._mirror = mirror
        self._model = model
        self.flip = 1 - 2 * np.eye(3)["xyz".index(mirror.axis)]
        """The signs of a vector's three parts."""
        self.joint_twins = self.twins(names(model, mjtObj.mjOBJ_JOINT), "joint")
        self._rest = mujoco.MjData(model)
        mujoco.mj_kinematics(model, self._rest)
        self._joints = [self._joint(joint) for joint in range(model.njnt)]
        self.qpos = Shuffle.join([position for position, _ in self._joints], self.joint_twins)
        self.qvel = Shuffle.join([velocity for _, velocity in self._joints], self.joint_twins)

    def twins(self, known: list[str], kind: str) -> list[int]:
        """For each of some names, the place among them of its twin."""
        twins = [twin_name(self._mirror.swaps, name) for name in known]
        if missing := [(name, twin) for name, twin in zip(known, twins, strict=True) if twin not in known]:
            raise ValueError(
                f"the mirror takes {kind} {missing[0][0]!r} to {missing[0][1]!r}, which is not there"
            )
        return [known.index(twin) if twin else i for i, twin in enumerate(twins)]

    def actuated(self, with_gears: bool) -> Shuffle:
        """For a value at each actuator's joint or, `with_gears`, at each actuator."""
        model = self._model
        driven = model.actuator_trnid[:, 0].tolist()
        for actuator, joint in enumerate(driven):
            on_joint = model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT.value
            is_hinge_or_slide = on_joint and len(model.joint(joint).qpos0) == 1
            if not is_hinge_or_slide or driven.count(self.joint_twins[joint]) != 1:
                what = describe(model, mjtObj.mjOBJ_ACTUATOR, actuator)
                raise ValueError(f"the mirror needs {what} on a hinge or slide whose twin has one actuator")
        sources = np.array([driven.index(self.joint_twins[joint]) for joint in driven])
        gears = np.sign(model.actuator_gear[:, 0]) if with_gears else np.ones(len(driven))
        return Shuffle(sources, self.qvel.signs[model.jnt_dofadr[driven]] * gears * gears[sources])

    def _joint(self, joint: int) -> tuple[Shuffle, Shuffle]:
        """The signs for a joint's position and velocity, as they come from its twin."""
        model = self._model
        twin = self.joint_twins[joint]
        kind = mjtJoint(model.jnt_type[joint])
        if kind in (mjtJoint.mjJNT_HINGE, mjtJoint.mjJNT_SLIDE):
            ours, theirs = self._rest.xaxis[[joint, twin], :, None]
        else:
            ours, theirs = self._rest.xmat[model.jnt_bodyid[[joint, twin]]].reshape(2, 3, 3)
        flip = self.flip if kind == mjtJoint.mjJNT_SLIDE else -self.flip
        alignment = np.diag(ours.T * flip @ theirs)
        if model.jnt_type[twin] != kind.value or np.abs(alignment).min() < 0.999:
            pair = " and ".join(describe(model, mjtObj.mjOBJ_JOINT, j) for j in (joint, twin))
            raise ValueError(f"{pair} are not each other's image when {self._mirror.axis} is reversed")
        own = alignment.round().tolist()
        linear = self.flip.tolist() if kind == mjtJoint.mjJNT_FREE else []
        return _in_place([*linear, 1, *own] if len(own) == 3 else own), _in_place(linear + own)
