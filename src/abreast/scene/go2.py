"""The Unitree Go2 on a flat floor or on rough ground.

Lengths, masses, inertias, joint ranges, torques and speeds are those that Unitree publishes.
The shapes are primitives of our own, so nothing needs downloading.
"""

from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.scene.editing.floor import add_floor
from abreast.scene.landscape import Landscape
from abreast.scene.shaping import DARK, RUBBER, add_servo, rod, set_inertia, solid, trim
from abreast.scene.terrain import Terrain
from abreast.scene.walker import GO2_LEG, GO2_MASS, Walker, add_sensors

LEGS = ("FL", "FR", "RL", "RR")
STANDING_POSE = (0.0, 0.8, -1.5)
STANDING_HEIGHT = 0.325
FOOT_RADIUS = 0.022
WALKER = Walker(
    base="base",
    feet=[f"{leg}_foot" for leg in LEGS],
    trot=[1, -1, -1, 1],
    steady=[f"{leg}_hip" for leg in LEGS],
    mirror={"FL": "FR", "RL": "RR"},
    mass=GO2_MASS,
    leg_length=GO2_LEG,
    height=0.3,
)

_SEGMENT = 0.213
_STIFFNESS, _DAMPING = 30.0, 0.7


class _Link(NamedTuple):
    """Of the front left leg. The other legs are its mirror images."""

    offset: tuple[float, float, float]
    axis: tuple[float, float, float]
    torque: float
    mass: float
    centre: tuple[float, float, float]
    inertia: tuple[float, ...]
    """xx, yy, zz, xy, xz, yz."""


_BASE_MASS, _BASE_CENTRE = 6.921, (0.021112, 0, -0.005366)
_BASE_INERTIA = (0.02448, 0.098077, 0.107, 1.2166e-4, 1.4849e-3, -3.12e-5)
_LINKS = {
    "hip": _Link(
        (0.1934, 0.0465, 0), (1, 0, 0), 23.7, 0.678, (-0.0054, 0.00194, -0.000105),
        (4.8e-4, 8.84e-4, 5.96e-4, -3.01e-6, 1.11e-6, -1.42e-6),
    ),
    "thigh": _Link(
        (0, 0.0955, 0), (0, 1, 0), 23.7, 1.152, (-0.00374, -0.0223, -0.0327),
        (5.84e-3, 5.8e-3, 1.03e-3, 8.72e-5, -2.89e-4, 8.08e-4),
    ),
    "calf": _Link(
        (0, 0, -_SEGMENT), (0, 1, 0), 45.43, 0.241352, (0.006296, -0.000622, -0.141417),
        (1.4635e-3, 1.49e-3, 5.3269e-5, 2.1754e-7, 5.9668e-6, 1.2248e-5),
    ),
}  # fmt: skip
_TOP_SPEEDS = {"hip": 30.1, "thigh": 30.1, "calf": 15.7}
_RANGES = {
    "hip": (-1.0472, 1.0472),
    "front thigh": (-1.5708, 3.4907),
    "rear thigh": (-0.5236, 4.5379),
    "calf": (-2.7227, -0.83776),
}


def go2(terrain: Terrain | Landscape | None = None) -> mujoco.MjSpec:
    """A Unitree Go2 on a floor, or on `terrain`.

    Joints and actuators both run leg by leg, in the order of `LEGS`: hip, thigh and calf.
    """
    spec = mujoco.MjSpec()
    spec.modelname, spec.compiler.degree = "go2", False
    spec.option.timestep = 0.01
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    (add_floor if terrain is None else terrain.add_to)(spec)

    base = spec.worldbody.add_body(name="base", pos=(0, 0, STANDING_HEIGHT))
    base.add_freejoint(name="base")
    base.add_site(name="imu", pos=(-0.02557, 0, 0.04232), group=5)
    base.add_site(name="origin", group=5)
    set_inertia(base, _BASE_MASS, _BASE_CENTRE, _BASE_INERTIA, np.ones(3))
    _shape_base(base)
    for leg in LEGS:
        _add_leg(spec, base, leg)

    add_sensors(spec, WALKER.base, WALKER.feet)
    pose = STANDING_POSE * len(LEGS)
    spec.add_key(name="stand", qpos=(0, 0, STANDING_HEIGHT, 1, 0, 0, 0, *pose), ctrl=pose)
    return spec


def _add_leg(spec: mujoco.MjSpec, base: mujoco.MjsBody, leg: str) -> None:
    is_front, side = leg[0] == "F", 1 if leg[1] == "L" else -1
    bodies = [base]
    for link, figures in _LINKS.items():
        name = f"{leg}_{link}"
        # Only the hips differ from front to rear: all four knees point backwards.
        mirror = np.array([-1 if link == "hip" and not is_front else 1, side, 1])
        body = bodies[-1].add_body(name=name, pos=mirror * figures.offset)
        set_inertia(body, figures.mass, figures.centre, figures.inertia, mirror)
        limits = _RANGES.get(link) or _RANGES["front thigh" if is_front else "rear thigh"]
        body.add_joint(
            name=name, axis=figures.axis, range=limits, armature=0.01, damping=0.1, frictionloss=0.2
        )
        add_servo(spec, name, _STIFFNESS, _DAMPING, figures.torque, _TOP_SPEEDS[link])
        bodies.append(body)
    _shape_leg(leg, side, *bodies[1:])


def _shape_base(base: mujoco.MjsBody) -> None:
    capsule = mjtGeom.mjGEOM_CAPSULE
    solid(base, "trunk", mjtGeom.mjGEOM_BOX, size=(0.1881, 0.04675, 0.057))
    solid(base, "head", capsule, **rod(0.052, (0.19, 0, 0.008), (0.285, 0, 0.012)))
    solid(base, "lidar", mjtGeom.mjGEOM_SPHERE, DARK, size=(0.036, 0, 0), pos=(0.285, 0, -0.052))
    trim(base, capsule, **rod(0.05, (0, 0, 0.007), (-0.205, 0, 0.007)))
    trim(base, mjtGeom.mjGEOM_ELLIPSOID, RUBBER, size=(0.012, 0.03, 0.018), pos=(0.328, 0, 0.018))
    trim(base, mjtGeom.mjGEOM_BOX, DARK, size=(0.11, 0.028, 0.003), pos=(0, 0, 0.058))
    for side in (1, -1):
        trim(base, capsule, **rod(0.056, (0.085, side * 0.04, 0), (-0.085, side * 0.04, 0)))


def _shape_leg(leg: str, side: int, hip: mujoco.MjsBody, thigh: mujoco.MjsBody, calf: mujoco.MjsBody) -> None:
    capsule = mjtGeom.mjGEOM_CAPSULE
    cylinder = mjtGeom.mjGEOM_CYLINDER
    sphere = mjtGeom.mjGEOM_SPHERE
    solid(hip, f"{leg}_hip", cylinder, **rod(0.046, (0, side * 0.06, 0), (0, side * 0.1, 0)))
    trim(hip, cylinder, DARK, **rod(0.04, (0, 0, 0), (0, side * 0.06, 0)))

    knee, shin, foot = (0, 0, -_SEGMENT), (0.018, 0, -0.13), (0, 0, -_SEGMENT)
    solid(thigh, f"{leg}_thigh", capsule, **rod(0.017, (0, 0, -0.03), knee))
    trim(thigh, cylinder, **rod(0.042, (0, 0, 0), (0, side * 0.02, 0)))
    trim(thigh, mjtGeom.mjGEOM_ELLIPSOID, size=(0.034, 0.02, 0.115), pos=(0, 0, -0.07))

    solid(calf, f"{leg}_calf", capsule, **rod(0.012, (0, 0, 0), shin))
    trim(calf, capsule, DARK, **rod(0.0105, shin, foot))
    # The foot's priority makes its friction the contact's, whatever the floor's is.
    grip = {"friction": (0.8, 0.02, 0.01), "priority": 1}
    solid(calf, f"{leg}_foot", sphere, RUBBER, size=(FOOT_RADIUS, 0, 0), pos=foot, **grip)
