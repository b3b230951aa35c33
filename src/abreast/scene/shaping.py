"""What the built-in robots are made of."""

from typing import Any

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.scene.editing.top_speed import set_top_speed

SHELL = 0.72, 0.74, 0.78, 1
DARK = 0.2, 0.22, 0.25, 1
RUBBER = 0.06, 0.06, 0.07, 1


def set_inertia(body: mujoco.MjsBody, mass: float, centre: Any, inertia: Any, mirror: np.ndarray) -> None:
    """Sets a body's inertia, given as xx, yy, zz, xy, xz, yz. `mirror` has a sign for each axis."""
    x, y, z = mirror
    body.mass, body.ipos, body.explicitinertial = mass, mirror * centre, True
    body.fullinertia = np.array([1, 1, 1, x * y, x * z, y * z]) * inertia


def solid(body: mujoco.MjsBody, name: str, type_: mjtGeom, rgba: Any = SHELL, **shape: Any) -> None:
    """A shape that collides with the ground, and not with the rest of the robot, unless `shape` says so."""
    body.add_geom(name=name, type=type_, rgba=rgba, **{"contype": 1, "conaffinity": 0, **shape})


def trim(body: mujoco.MjsBody, type_: mjtGeom, rgba: Any = SHELL, **shape: Any) -> None:
    """A shape that is only for looks."""
    body.add_geom(type=type_, rgba=rgba, contype=0, conaffinity=0, **shape)


def rod(radius: float, start: Any, end: Any) -> dict[str, Any]:
    """The keywords for a capsule or a cylinder between two points."""
    return {"size": (radius, 0, 0), "fromto": (*start, *end)}


def add_servo(
    spec: mujoco.MjSpec, joint: str, stiffness: float, damping: float, most: float, top_speed: float = 0
) -> None:
    """Adds a position servo, named after its joint, whose force is at most `most`."""
    if top_speed:
        set_top_speed(spec, joint, top_speed)
    servo = spec.add_actuator(
        name=joint, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT, forcerange=(-most, most)
    )
    servo.set_to_position(kp=stiffness, kv=damping)
