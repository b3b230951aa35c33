"""The Unitree G1 with 29 joints, on a flat floor.

Lengths, masses, inertias, joint ranges, torques and speeds are those that Unitree publishes.
The shapes are primitives of our own, which collide with each other too.
"""

from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.scene.editing.floor import add_floor
from abreast.scene.shaping import DARK, RUBBER, SHELL, add_servo, rod, set_inertia, solid, trim
from abreast.scene.walker import Walker, add_sensors

SIDES = {"left": 1, "right": -1}
STANDING_HEIGHT = 0.771


class _Motor(NamedTuple):
    torque: float
    armature: float
    stiffness: float
    damping: float
    top_speed: float


_LARGE = _Motor(139, 0.0251, 100, 5, 20)
_MEDIUM = _Motor(88, 0.01018, 80, 3.5, 32)
_PAIRED = _Motor(50, 0.00722, 40, 2, 30)
_SMALL = _Motor(25, 0.00361, 20, 1, 37)
_WRIST = _Motor(5, 0.00425, 15, 1, 22)


class _Link(NamedTuple):
    """Of the left side. Lengths are in millimetres, and inertias in kg mm²: xx, yy, zz, xy, xz, yz."""

    offset: tuple[float, float, float]
    axis: str
    range: tuple[float, float]
    motor: _Motor
    mass: float
    centre: tuple[float, float, float]
    inertia: tuple[float, ...]
    tilt: tuple[float, float] = (0, 0)
    """About x and y, from its parent."""


# fmt: off
_LEG = {
    "hip_pitch": _Link((0, 64.5, -102.7), "y", (-2.531, 2.88), _MEDIUM,
        1.35, (2.7, 47.8, -26.1), (1811, 1419, 1281, 37, -34, 171)),
    "hip_roll": _Link((0, 52, -30.5), "x", (-0.524, 2.967), _LARGE,
        1.52, (29.8, -1, -87.9), (2377, 2412, 1660, -4, -391, 18), (0, -0.1749)),
    "hip_yaw": _Link((25, 0, -124.1), "z", (-2.758, 2.758), _MEDIUM,
        1.702, (-57.7, -11, -150.8), (5777, 7612, 3149, -541, -2395, -707)),
    "knee": _Link((-78.3, 2.1, -177.3), "y", (-0.087, 2.88), _LARGE,
        1.932, (5.5, 4, -120.7), (11329, 11277, 1517, 48, -45, -715), (0, 0.1749)),
    "ankle_pitch": _Link((0, -0.1, -300), "y", (-0.873, 0.524), _PAIRED,
        0.074, (-7.3, 0, 11.1), (8, 19, 13, 0, -3, 0)),
    "ankle_roll": _Link((0, 0, -17.6), "x", (-0.262, 0.262), _PAIRED,
        0.608, (26.5, 0, -16.4), (223, 1616, 1667, 0, 89, 0)),
}
_WAIST = {
    "waist_yaw": _Link((0, 0, 0), "z", (-2.618, 2.618), _MEDIUM,
        0.214, (3.5, 0.2, 18), (107, 104, 163, 3, -8, 0)),
    "waist_roll": _Link((-4, 0, 44), "x", (-0.52, 0.52), _PAIRED._replace(stiffness=150, damping=5),
        0.086, (0, 0, 0), (7, 6, 8, 0, 0, 0)),
    "waist_pitch": _Link((0, 0, 0), "y", (-0.52, 0.52), _PAIRED._replace(stiffness=150, damping=5),
        7.818, (2, 0.3, 184.6), (121698, 109825, 27522, 31, -3742, -16)),
}
_ARM = {
    "shoulder_pitch": _Link((4, 100.2, 247.8), "y", (-3.089, 2.67), _SMALL,
        0.718, (0, 35.9, -11.6), (429, 453, 423, -9, 6, 23), (0.2793, 0)),
    "shoulder_roll": _Link((0, 38, -13.8), "x", (-1.588, 2.252), _SMALL,
        0.643, (-0.2, 7.3, -63.2), (618, 691, 389, -1, 9, -5), (-0.2793, 0)),
    "shoulder_yaw": _Link((0, 6.2, -103.2), "z", (-2.618, 2.618), _SMALL,
        0.734, (10.8, -2.9, -72), (999, 1060, 435, 8, 141, -29)),
    "elbow": _Link((15.8, 0, -80.5), "y", (-1.047, 2.094), _SMALL,
        0.6, (65, 4.5, -10.1), (289, 415, 420, 65, 17, -6)),
    "wrist_roll": _Link((100, 1.9, -10), "x", (-1.972, 1.972), _SMALL,
        0.085, (17.1, 0.5, 0), (48, 37, 55, -4, 0, 0)),
    "wrist_pitch": _Link((38, 0, 0), "y", (-1.614, 1.614), _WRIST,
        0.484, (23, -1.1, -1.1), (166, 430, 430, -12, 12, 1)),
    "wrist_yaw": _Link((46, 0, 0), "z", (-1.614, 1.614), _WRIST,
        0.255, (70.8, 0.2, 1.6), (150, 643, 560, 38, -3, 4)),
}
# fmt: on
_STANDING_POSE = {
    "hip_pitch": -0.25,
    "knee": 0.55,
    "ankle_pitch": -0.3,
    "shoulder_pitch": 0.2,
    "shoulder_roll": 0.25,
    "elbow": 0.9,
}
# A capsule for each of these links: its radius and its two ends.
_LIMBS = {
    "hip_yaw": (0.056, (-0.005, 0, 0.06), (-0.06, 0, -0.15)),
    "knee": (0.042, (0.005, 0, -0.02), (0.005, 0, -0.24)),
    "waist_pitch": (0.092, (0.005, 0, 0.1), (0.005, 0, 0.21)),
    "shoulder_yaw": (0.034, (0, 0, 0.07), (0.008, 0, -0.06)),
    "elbow": (0.031, (0, 0, -0.01), (0.12, 0, -0.01)),
    "wrist_yaw": (0.028, (0.035, 0, 0), (0.13, -0.015, 0)),
}
_SELF = 2
"""The collision bit of shapes that touch each other."""

WALKER = Walker(
    base="pelvis",
    feet=[f"{side}_foot" for side in SIDES],
    trot=[1, -1],
    steady=[*_WAIST, *(f"{side}_{link}" for side in SIDES for link in ("hip_roll", "hip_yaw", *_ARM))],
    mirror={"left": "right"},
    mass=33.3,
    leg_length=0.66,
    height=0.755,
    upper=[*_WAIST, *(f"{side}_{link}" for side in SIDES for link in _ARM)],
    knees={f"{side}_knee": 1 for side in SIDES},
)


def g1() -> mujoco.MjSpec:
    """A Unitree G1. Joints and actuators both run: left leg, right leg, waist, left arm, right arm."""
    spec = mujoco.MjSpec()
    spec.modelname, spec.compiler.degree = "g1", False
    spec.option.timestep = 0.01
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    add_floor(spec)

    pelvis = spec.worldbody.add_body(name="pelvis", pos=(0, 0, STANDING_HEIGHT))
    pose = list[float]()
    pelvis.add_freejoint(name="pelvis")
    pelvis.add_site(name="imu", pos=(0.04525, 0, -0.08339), group=5)
    pelvis.add_site(name="origin", group=5)
    set_inertia(pelvis, 3.813, (0, 0, -0.0761), (0.010549, 0.009309, 0.007918, 0, 0, 0), np.ones(3))
    _shape(pelvis, "pelvis", mjtGeom.mjGEOM_SPHERE, DARK, size=(0.075, 0, 0), pos=(0, 0, -0.06))
    for side, sign in SIDES.items():
        _add_foot(_add_chain(spec, pelvis, _LEG, f"{side}_", sign, pose), side)
    torso = _add_chain(spec, pelvis, _WAIST, "", 1, pose)
    _shape(torso, "head", mjtGeom.mjGEOM_SPHERE, DARK, size=(0.068, 0, 0), pos=(0.01, 0, 0.4))
    trim(torso, mjtGeom.mjGEOM_CAPSULE, **rod(0.045, (0, -0.115, 0.245), (0, 0.115, 0.245)))
    trim(torso, mjtGeom.mjGEOM_CAPSULE, DARK, **rod(0.03, (0, 0, 0), (0.005, 0, 0.36)))
    for side, sign in SIDES.items():
        _add_chain(spec, torso, _ARM, f"{side}_", sign, pose)

    add_sensors(spec, WALKER.base, WALKER.feet)
    spec.add_key(name="stand", qpos=(0, 0, STANDING_HEIGHT, 1, 0, 0, 0, *pose), ctrl=pose)
    return spec


def _add_chain(
    spec: mujoco.MjSpec,
    body: mujoco.MjsBody,
    links: dict[str, _Link],
    prefix: str,
    side: int,
    pose: list[float],
) -> mujoco.MjsBody:
    """Adds each joint's standing angle to `pose`, and gives the last body."""
    mirror = np.array([1, side, 1])
    for link, figures in links.items():
        name, motor, (roll, pitch) = prefix + link, figures.motor, figures.tilt
        body = body.add_body(name=name, pos=mirror * figures.offset / 1000, euler=(side * roll, pitch, 0))
        set_inertia(
            body, figures.mass, np.divide(figures.centre, 1e3), np.divide(figures.inertia, 1e6), mirror
        )
        turn = 1 if figures.axis == "y" else side
        body.add_joint(
            name=name,
            axis=np.eye(3)["xyz".index(figures.axis)],
            range=sorted(turn * np.array(figures.range)),
            armature=motor.armature,
        )
        add_servo(spec, name, motor.stiffness, motor.damping, motor.torque, motor.top_speed)
        pose.append(turn * _STANDING_POSE.get(link, 0))
        if link in _LIMBS:
            radius, *ends = _LIMBS[link]
            _shape(body, name, mjtGeom.mjGEOM_CAPSULE, SHELL, **rod(radius, *(mirror * ends)))
        else:
            trim(body, mjtGeom.mjGEOM_SPHERE, DARK, size=(0.022 + motor.torque / 5000, 0, 0))
    return body


def _add_foot(ankle: mujoco.MjsBody, side: str) -> None:
    """A box meets the ground, and a capsule within it meets the other limbs."""
    sole = {
        "size": (0.09, 0.03, 0.01),
        "pos": (0.038, 0, -0.025),
        "friction": (0.8, 0.02, 0.01),
        "priority": 1,
    }
    solid(ankle, f"{side}_foot", mjtGeom.mjGEOM_BOX, RUBBER, **sole)
    instep = rod(0.025, (-0.025, 0, -0.006), (0.1, 0, -0.01))
    _shape(ankle, f"{side}_instep", mjtGeom.mjGEOM_CAPSULE, DARK, contype=_SELF, **instep)


def _shape(body: mujoco.MjsBody, name: str, type_: mjtGeom, rgba: tuple[float, ...], **shape: object) -> None:
    """Against the floor, the floor's friction counts. The robot's own limbs slide over each other."""
    solid(body, name, type_, rgba, **{"contype": 1 | _SELF, "conaffinity": _SELF, "condim": 1, **shape})
