"""A URDF's joints, and the servos that drive them."""

import math
from xml.etree.ElementTree import Element

import mujoco
import numpy as np
from mujoco import mjtJoint

from abreast.scene.defaults import plain
from abreast.scene.urdf.document import numbers

_TYPES = {
    "revolute": mjtJoint.mjJNT_HINGE,
    "continuous": mjtJoint.mjJNT_HINGE,
    "prismatic": mjtJoint.mjJNT_SLIDE,
    "spherical": mjtJoint.mjJNT_BALL,
}
FULL_EFFORT_AT = {mjtJoint.mjJNT_HINGE: 0.5, mjtJoint.mjJNT_SLIDE: 0.02}
"""The error, in radians or metres, at which a servo reaches its effort limit."""
_FASTEST_SERVO = 200.0
"""In rad/s. An effort limit is often a large placeholder, which would make a light link unstable."""


def add_joint(body: mujoco.MjsBody, joint: Element) -> None:
    name, kind = joint.get("name", ""), joint.get("type")
    axis, dynamics, limit = (
        numbers(joint.find("axis"), "xyz", [1, 0, 0]),
        joint.find("dynamics"),
        joint.find("limit"),
    )
    losses = {
        "damping": numbers(dynamics, "damping", [0])[0],
        "frictionloss": numbers(dynamics, "friction", [0])[0],
    }
    if kind == "floating":
        body.add_freejoint(name=name)
    elif kind == "planar":
        _, *in_plane = np.linalg.svd(axis[None])[2]
        for suffix, direction in zip("xy", in_plane, strict=True):
            body.add_joint(name=f"{name}_{suffix}", type=mjtJoint.mjJNT_SLIDE, axis=direction, **losses)
        body.add_joint(name=f"{name}_turn", axis=axis, **losses)
    elif kind in _TYPES:
        low, high, effort = (numbers(limit, bound, [0])[0] for bound in ("lower", "upper", "effort"))
        added = body.add_joint(name=name, type=_TYPES[kind], axis=axis, **losses)
        if kind in ("revolute", "prismatic"):
            if low > high:
                raise ValueError("its lower limit is above its upper")
            added.range = low, high
        if effort > 0 and kind != "spherical":
            added.actfrcrange = -effort, effort
    elif kind != "fixed":
        raise ValueError(f"URDF has no joint type {kind!r}")


def add_mimic(spec: mujoco.MjSpec, follower: str, mimic: Element) -> None:
    leader = mimic.get("joint", "")
    if spec.joint(leader) is None:
        raise ValueError(f"it mimics {leader!r}, which is not a moving joint")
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
