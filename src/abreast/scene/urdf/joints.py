"""A URDF's joints, and the servos that drive them."""

import math
from collections.abc import Mapping
from xml.etree.ElementTree import Element

import mujoco
import numpy as np
from mujoco import mjtJoint

from abreast.scene.editing.defaults import plain
from abreast.scene.editing.notes import Notes
from abreast.scene.editing.top_speed import set_top_speed
from abreast.scene.urdf.document import numbers

_TYPES = {
    "revolute": mjtJoint.mjJNT_HINGE,
    "continuous": mjtJoint.mjJNT_HINGE,
    "prismatic": mjtJoint.mjJNT_SLIDE,
    "spherical": mjtJoint.mjJNT_BALL,
}
_ONE_AXIS = ("revolute", "continuous", "prismatic")
FULL_EFFORT_AT = {mjtJoint.mjJNT_HINGE: 0.5, mjtJoint.mjJNT_SLIDE: 0.02}
"""The error, in radians or metres, at which a servo reaches its effort limit."""
_FASTEST_SERVO = 200.0
"""In rad/s. An effort limit is often a large placeholder, which would make a light link unstable."""


def add_joint(spec: mujoco.MjSpec, body: mujoco.MjsBody, joint: Element, notes: Notes) -> None:
    """Adds what lets `body` move as a <joint> says, which for a fixed one is nothing."""
    name = joint.get("name", "")
    kind = joint.get("type")
    if kind == "fixed":
        return
    if kind not in (*_TYPES, "floating", "planar"):
        raise ValueError(f"URDF has no joint type {kind!r}")
    if kind != "floating" and not name:
        raise ValueError("a joint that moves needs a name")
    dynamics = joint.find("dynamics")
    losses = {
        "damping": numbers(dynamics, "damping", [0])[0],
        "frictionloss": numbers(dynamics, "friction", [0])[0],
    }
    if kind not in _ONE_AXIS and joint.find("limit") is not None:
        notes.add(f"left out the limits of {kind} joints", name)
    if kind == "floating":
        body.add_freejoint(name=name)
        if any(losses.values()):
            notes.add("left out the damping and friction of floating joints", name)
    elif kind == "planar":
        normal = _axis(joint)
        for suffix, direction in zip("xy", _in_plane(normal), strict=True):
            body.add_joint(name=f"{name}_{suffix}", type=mjtJoint.mjJNT_SLIDE, axis=direction, **losses)
        body.add_joint(name=f"{name}_turn", axis=normal, **losses)
        notes.add("made two slides and a hinge of each planar joint", name)
    elif kind == "spherical":
        body.add_joint(name=name, type=_TYPES[kind], **losses)
    else:
        _limit(body.add_joint(name=name, type=_TYPES[kind], axis=_axis(joint), **losses), joint, notes)
        if 0 < (speed := numbers(joint.find("limit"), "velocity", [0])[0]) < math.inf:
            set_top_speed(spec, name, speed)
            notes.add("kept velocity limits, which act only through a task's motors", name)


def locked_position(joint: Element, joints: Mapping[str, Element]) -> float | None:
    """Where a joint is held by equal limits, its own or those of a joint that it mimics. None if it moves."""
    factor = 1.0
    offset = 0.0
    followed: list[Element] = []
    while joint.get("type") in _ONE_AXIS:
        if joint in followed:
            raise ValueError("it mimics joints that mimic each other in a loop")
        followed.append(joint)
        if (bounds := _range(joint)) and bounds[0] == bounds[1]:
            return offset + factor * bounds[0]
        if (mimic := joint.find("mimic")) is None or mimic.get("joint") not in joints:
            break
        offset += factor * numbers(mimic, "offset", [0])[0]
        factor *= numbers(mimic, "multiplier", [1])[0]
        joint = joints[mimic.attrib["joint"]]
    return None


def lock(body: mujoco.MjsBody, joint: Element, position: float) -> None:
    """Fixes `body` to its parent, where the joint would put it at `position`."""
    if joint.get("type") == "prismatic":
        mujoco.mju_rotVecQuat(shift := np.zeros(3), position * _axis(joint), body.quat)
        body.pos = body.pos + shift
    else:
        mujoco.mju_quatIntegrate(body.quat, _axis(joint), position)


def _axis(joint: Element) -> np.ndarray:
    axis = numbers(joint.find("axis"), "xyz", [1, 0, 0])
    if not axis.any():
        raise ValueError("its axis is zero")
    return axis / np.linalg.norm(axis)


def _in_plane(normal: np.ndarray) -> np.ndarray:
    """Two directions across `normal`. For z they are x and y."""
    mujoco.mju_quatZ2Vec(turn := np.zeros(4), normal)
    mujoco.mju_quat2Mat(axes := np.zeros(9), turn)
    return axes.reshape(3, 3).T[:2]


def _range(joint: Element) -> tuple[float, float] | None:
    """None if the joint has no ends, or the file gives none."""
    limit = joint.find("limit")
    if joint.get("type") == "continuous" or limit is None or not {"lower", "upper"} & limit.attrib.keys():
        return None
    low, high, effort = (numbers(limit, bound, [0])[0] for bound in ("lower", "upper", "effort"))
    if low > high:
        raise ValueError("its lower limit is above its upper")
    # CAD exporters write zeros for all that nobody filled in.
    return (low, high) if low or high or effort else None


def _limit(added: mujoco.MjsJoint, joint: Element, notes: Notes) -> None:
    if bounds := _range(joint):
        added.range = bounds
    elif joint.get("type") != "continuous":
        notes.add("set no range on joints whose limits are missing or all zero", added.name)
    if (effort := numbers(joint.find("limit"), "effort", [0])[0]) > 0:
        added.actfrcrange = -effort, effort
    elif joint.find("mimic") is None:
        notes.add("set no effort limit on joints that give none above zero", added.name)


def add_mimic(spec: mujoco.MjSpec, joint: Element, mimic: Element) -> None:
    """An equality that makes `joint` follow the one that its <mimic> names."""
    follower = joint.attrib["name"]
    leader = mimic.get("joint", "")
    if joint.get("type") not in _ONE_AXIS:
        raise ValueError(f"a {joint.get('type')} joint cannot mimic another")
    if spec.joint(leader) is None or spec.joint(leader).type not in FULL_EFFORT_AT:
        raise ValueError(f"it mimics {leader!r}, which is not a moving joint with one axis")
    equality = spec.add_equality(name=follower, type=mujoco.mjtEq.mjEQ_JOINT, name1=follower, name2=leader)
    equality.data[:5] = *numbers(mimic, "offset", [0]), *numbers(mimic, "multiplier", [1]), 0, 0, 0
    equality.solref = 2 * spec.option.timestep, 1


def add_servo(spec: mujoco.MjSpec, joint: str, kp: float, kd: float) -> None:
    """A position servo with the joint's name. The joint's own `actfrcrange` limits it."""
    servo = spec.add_actuator(plain(spec), name=joint, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    servo.set_to_position(kp=kp, kv=kd)


def servo_gains(model: mujoco.MjModel, joint: int) -> tuple[float, float]:
    """Stiffness from the effort limit, and damping that is critical for the inertia at rest."""
    dof, effort = model.jnt_dofadr[joint], model.jnt_actfrcrange[joint, 1] or math.inf
    kp = min(
        effort / FULL_EFFORT_AT[mjtJoint(model.jnt_type[joint])],
        _FASTEST_SERVO**2 / model.dof_invweight0[dof],
    )
    return kp, 2 * math.sqrt(kp / model.dof_invweight0[dof])
