"""The model that episodes share if they differ only in poses and goals."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjtGeom, mjtObj

from abreast.arena import initial_state
from abreast.episodes.data import Object
from abreast.episodes.parts import DT, Controller, RobotType, Sensor
from abreast.episodes.robot_batch import Placed
from abreast.scene.editing.floor import add_floor

_GROUND = (mjtGeom.mjGEOM_PLANE, mjtGeom.mjGEOM_HFIELD)


class RobotSetup(NamedTuple):
    """A robot's type, controllers and sensors. Two with the same `key` are alike."""

    key: str
    type: RobotType
    controllers: Mapping[str, Controller]
    offered: tuple[str, ...]
    """The controllers that an action may name. The others are there for these to drive."""
    sensors: Mapping[str, Sensor]


class Setup(NamedTuple):
    """All that an episode's model is made of. Episodes whose setups have the same `key` share a batch.

    `scene` is an MJZ archive, or None for a plain floor.
    """

    key: str
    scene: bytes | None
    objects: tuple[Object, ...]
    robots: Mapping[str, RobotSetup]


def build(setup: Setup) -> tuple[mujoco.MjSpec, dict[str, Placed]]:
    """The scene with the objects and robots added, and where in it each robot's elements are."""
    spec = _scene(setup.scene)
    ground = [geom for geom in spec.geoms if geom.type in _GROUND]
    for number, geom in enumerate(ground):
        geom.name = geom.name or f"ground {number}"
    for number, each in enumerate(setup.objects):
        body = spec.worldbody.add_body(name=object_name(number), mocap=each.mass is None)
        if each.mass is not None:
            body.add_freejoint()
        shape = {"type": getattr(mjtGeom, f"mjGEOM_{each.shape.upper()}"), "size": (*each.size, 0, 0)[:3]}
        body.add_geom(**shape, rgba=each.rgba, mass=each.mass or 0, contype=1, conaffinity=1, group=0)
    placed = {
        name: _add_robot(spec, robot, number, len(setup.robots), [geom.name for geom in ground])
        for number, (name, robot) in enumerate(setup.robots.items())
    }
    return spec, placed


def object_name(number: int) -> str:
    """The name of the body of an episode's object, by its place in the episode's list."""
    return f"episode object {number}"


def _scene(archive: bytes | None) -> mujoco.MjSpec:
    if archive is None:
        add_floor(spec := mujoco.MjSpec())
        spec.option.timestep = DT / 2
    else:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "scene.mjz")).write_bytes(archive)
            spec = mujoco.MjSpec.from_file(str(path))
    for key in spec.keys:
        spec.delete(key)
    spec.option.timestep = DT / max(2, round(DT / spec.option.timestep))
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    return spec


def _add_robot(spec: mujoco.MjSpec, robot: RobotSetup, number: int, count: int, ground: list[str]) -> Placed:
    own, prefix, first_actuator = robot.type.spec(), f"robot {number}/", len(spec.actuators)
    model, base = own.compile(), own.worldbody.first_body()
    base.name, base.mocap = base.name or "base", not base.joints
    for element in [*own.sensors, *own.keys]:
        own.delete(element)
    own.option = spec.option
    # A bit for each robot lets it collide with the others, and leaves it as it was with itself.
    bits = [1 << (30 - i) for i in range(count)]
    for geom in base.find_all(mjtObj.mjOBJ_GEOM):
        if geom.contype or geom.conaffinity:
            geom.contype, geom.conaffinity = (
                geom.contype | bits[number],
                geom.conaffinity | sum(bits) - bits[number],
            )
    base = spec.worldbody.add_frame().attach_body(base, prefix)
    for name, sensor in robot.sensors.items():
        sensor.attach(spec, base, f"{prefix}sensor/{name}")

    others = [{}, {"reftype": mjtObj.mjOBJ_XBODY, "refname": base.name}]
    others += [{"reftype": mjtObj.mjOBJ_GEOM, "refname": name} for name in ground]
    counter = {"type": mujoco.mjtSensor.mjSENS_CONTACT, "objtype": mjtObj.mjOBJ_XBODY, "intprm": (1, 0, 1)}
    touches = [
        spec.add_sensor(name=f"{prefix}touch {i}", objname=base.name, **counter, **other).name
        for i, other in enumerate(others)
    ]
    rest = model.key_ctrl[0].copy() if model.nkey else np.zeros(model.nu)
    return Placed(prefix, base.name, initial_state(model)["qpos"].copy(), rest, first_actuator, touches)
