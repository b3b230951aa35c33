"""The Franka Panda, a seven-joint arm with a gripper, standing on the floor.

Lengths, masses, inertias, joint ranges and torques are those of its published robot description. The shapes
are primitives of our own. As on the real arm, the servos don't have to carry its weight.
"""

import math
from types import ModuleType
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.scene.editing.floor import add_floor
from abreast.scene.shaping import DARK, RUBBER, add_servo, rod, set_inertia, solid, trim

OPEN = 0.04
"""How far each finger travels."""
HOME = (0.45, 0.0, 0.2)
"""Where the point between the fingertips starts."""
FINGERS = {"left_finger": 1, "right_finger": -1}

_SHOULDER = 0.333
_UPPER_ARM = 0.316
_FOREARM = 0.384
_ELBOW = 0.0825
_WRIST = 0.088
_FLANGE = 0.107
_HAND = 0.1034
_WHITE = (0.92, 0.92, 0.93, 1)


class _Link(NamedTuple):
    offset: tuple[float, float, float]
    twist: int
    """Quarter turns about x, from its parent. Its joint turns about z."""
    range: tuple[float, float]
    mass: float
    centre: tuple[float, float, float]
    inertia: tuple[float, ...]
    """In g m²: xx, yy, zz, xy, xz, yz."""
    limb: tuple[float, Any, Any]
    """A capsule's radius and ends."""


# fmt: off
_LINKS = [
    _Link((0, 0, _SHOULDER), 0, (-2.897, 2.897), 4.971, (0.0039, 0.0021, -0.0476),
        (703.4, 706.6, 9.12, -0.14, 6.77, 19.17), (0.06, (0, 0, -0.17), (0, 0, -0.02))),
    _Link((0, 0, 0), -1, (-1.763, 1.763), 0.647, (-0.0031, -0.0287, 0.0035),
        (7.962, 28.11, 25.995, -3.925, 10.254, 0.704), (0.058, (0, 0, 0), (0, -0.17, 0))),
    _Link((0, -_UPPER_ARM, 0), 1, (-2.897, 2.897), 3.229, (0.0275, 0.0393, -0.0665),
        (37.24, 36.16, 10.83, -4.76, -11.4, -12.8), (0.055, (0, 0, -0.13), (_ELBOW, 0, 0))),
    _Link((_ELBOW, 0, 0), 1, (-3.072, -0.07), 3.588, (-0.0532, 0.1044, 0.0275),
        (25.85, 19.55, 28.32, 7.8, -1.33, 8.64), (0.053, (0, 0, 0), (-_ELBOW, 0.11, 0))),
    _Link((-_ELBOW, _FOREARM, 0), -1, (-2.897, 2.897), 1.226, (-0.012, 0.0411, -0.0384),
        (35.55, 29.47, 8.63, -2.12, -4.04, 0.23), (0.046, (0, 0, -0.26), (0, 0, 0))),
    _Link((0, 0, 0), 1, (-0.018, 3.753), 1.667, (0.0601, -0.0141, -0.0105),
        (1.964, 4.354, 5.433, 0.109, -1.158, 0.341), (0.044, (0, 0, 0), (_WRIST, 0, 0))),
    _Link((_WRIST, 0, 0), 1, (-2.897, 2.897), 0.736, (0.0105, -0.0043, 0.0616),
        (12.52, 10.03, 4.82, -0.43, -1.2, -0.74), (0.042, (0, 0, -0.01), (0, 0, 0.075))),
]
# fmt: on


def panda() -> mujoco.MjSpec:
    """A Franka Panda. Its controls are seven joint angles, then each finger's distance from the middle."""
    spec = mujoco.MjSpec()
    spec.modelname, spec.compiler.degree = "panda", False
    spec.option.timestep = 0.01
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    add_floor(spec)

    body = spec.worldbody.add_body(name="base")
    trim(body, mjtGeom.mjGEOM_CYLINDER, DARK, **rod(0.08, (0, 0, 0), (0, 0, 0.13)))
    for number, link in enumerate(_LINKS, 1):
        name, is_wrist = f"joint{number}", number > 4
        body = body.add_body(
            name=f"link{number}", pos=link.offset, euler=(link.twist * math.pi / 2, 0, 0), gravcomp=1
        )
        set_inertia(body, link.mass, link.centre, np.divide(link.inertia, 1000), np.ones(3))
        body.add_joint(name=name, range=link.range, armature=0.1)
        add_servo(spec, name, *((300, 15, 12) if is_wrist else (1500, 100, 87)))
        solid(body, f"link{number}", mjtGeom.mjGEOM_CAPSULE, _WHITE, **rod(*link.limb))
    _add_gripper(spec, body)

    pose = hand_down(np, *HOME, 0.0)
    spec.add_key(name="home", qpos=(*pose, OPEN, OPEN), ctrl=(*pose, OPEN))
    return spec


def _add_gripper(spec: mujoco.MjSpec, flange: mujoco.MjsBody) -> None:
    hand = flange.add_body(name="hand", pos=(0, 0, _FLANGE), euler=(0, 0, -math.pi / 4), gravcomp=1)
    set_inertia(hand, 0.73, (-0.01, 0, 0.03), (0.001, 0.0025, 0.0017, 0, 0, 0), np.ones(3))
    solid(hand, "hand", mjtGeom.mjGEOM_CAPSULE, _WHITE, **rod(0.03, (0, -0.07, 0.03), (0, 0.07, 0.03)))
    hand.add_site(name="grip", pos=(0, 0, _HAND), group=5)
    for name, side in FINGERS.items():
        finger = hand.add_body(name=name, pos=(0, 0, 0.0584), gravcomp=1)
        slide = {"type": mujoco.mjtJoint.mjJNT_SLIDE, "axis": (0, side, 0), "range": (0, OPEN)}
        finger.add_joint(name=name, armature=0.2, **slide)
        pad = {"size": (0.009, 0.005, 0.027), "pos": (0, side * 0.005, 0.027), "mass": 0.015}
        solid(finger, name, mjtGeom.mjGEOM_BOX, RUBBER, priority=1, **pad)
    leader, follower = FINGERS
    spec.add_equality(
        type=mujoco.mjtEq.mjEQ_JOINT, name1=follower, name2=leader, data=np.eye(mujoco.mjNEQDATA)[1]
    )
    add_servo(spec, leader, 600, 40, 70)


def hand_down(xp: ModuleType, x: Any, y: Any, z: Any, yaw: Any) -> list[Any]:
    """The joint angles that put the grip there, pointing down, or as near as it reaches.

    With the third and fifth joints at zero the arm lies in one plane, and is a triangle.
    `xp` is NumPy or torch.
    """
    upper, fore = math.hypot(_UPPER_ARM, _ELBOW), math.hypot(_FOREARM, _ELBOW)
    upper_lean, fore_lean = math.atan2(_ELBOW, _UPPER_ARM), math.atan2(_ELBOW, _FOREARM)
    bearing = xp.atan2(y, x)
    out = xp.hypot(x, y) - _WRIST
    up = z + (_FLANGE + _HAND - _SHOULDER)
    bend = xp.acos(xp.clip((out * out + up * up - upper**2 - fore**2) / (2 * upper * fore), -0.85, 1))
    shoulder = xp.atan2(out, up) - xp.atan2(fore * xp.sin(bend), upper + fore * xp.cos(bend)) - upper_lean
    elbow = -bend - (upper_lean + fore_lean)
    return [bearing, shoulder, 0 * bend, elbow, 0 * bend, shoulder - elbow, bearing - yaw + math.pi / 4]
