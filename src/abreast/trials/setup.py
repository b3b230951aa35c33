"""The model that episodes share if they differ only in poses, goals and fixed obstacles."""

import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjtGeom, mjtObj

from abreast.arena import initial_state
from abreast.scene.editing.floor import add_floor
from abreast.scene.pairs import has_masks
from abreast.scene.scenery import is_fixed, placements
from abreast.trials.data import Object
from abreast.trials.parts import DT, Controller, RobotType, Sensor
from abreast.trials.policies import RunsPolicy
from abreast.trials.robot_view import Placed

PARKED = (0, 0, -1000, 1, 0, 0, 0)
"""The pose of an object that a row has no use for."""
MOST_GEOMS_TO_VARY = 64
"""In a larger scene, to let sizes vary would make every ray try every geom."""
_LEVEL = 0.02
"""A fixed geom that reaches no higher is part of the ground."""
_SIZES = {"box": (0.1,) * 3, "sphere": (0.1,), "cylinder": (0.1, 0.1), "capsule": (0.1, 0.1)}
_GROUND = (mjtGeom.mjGEOM_PLANE, mjtGeom.mjGEOM_HFIELD)


class RobotSetup(NamedTuple):
    """A robot's type, controllers and sensors. Two with the same `key` are alike."""

    key: str
    type: RobotType
    controllers: Mapping[str, Controller]
    offered: tuple[str, ...]
    """The controllers that an action may name. The others are there for these to drive."""
    sensors: Mapping[str, Sensor]

    @property
    def policy(self) -> RunsPolicy | None:
        """Its controller that is a run's policy, if it has one."""
        return next((own for own in self.controllers.values() if isinstance(own, RunsPolicy)), None)


class Setup(NamedTuple):
    """All that an episode's model is made of. Episodes whose setups have the same `key` share a batch.

    `scene` is an MJZ archive, or None for a plain floor. If it `varies_sizes`, its fixed `objects` are a
    `pool`, from which each episode takes what it needs.
    """

    key: str
    scene: bytes | None
    objects: tuple[Object, ...]
    robots: Mapping[str, RobotSetup]
    varies_sizes: bool = False


def pool(objects: Sequence[Object]) -> tuple[Object, ...]:
    """Room for these objects, and for those of many other episodes: of each fixed shape, a power of two."""
    counts = Counter[str](each.shape for each in objects if _is_pooled(each))
    spare = [
        Object(shape=shape, size=size, pos=(0, 0))  # type: ignore[arg-type]
        for shape, size in _SIZES.items()
        for _ in range(counts[shape] and max(2, 1 << (counts[shape] - 1).bit_length()))
    ]
    return *(each for each in objects if not _is_pooled(each)), *spare


def places_in_pool(setup: Setup, objects: Sequence[Object]) -> dict[int, Object]:
    """An episode's objects, by their numbers among the setup's."""
    if not setup.varies_sizes:
        return dict(enumerate(objects))
    placed = dict(enumerate(each for each in objects if not _is_pooled(each)))
    free = range(len(placed), len(setup.objects))
    for shape in _SIZES:
        numbers = (number for number in free if setup.objects[number].shape == shape)
        placed |= zip(numbers, (x for x in objects if x.shape == shape and _is_pooled(x)), strict=False)
    return placed


def _is_pooled(each: Object) -> bool:
    """A mass has an inertia that goes with its size, and rays pass through what is wholly transparent."""
    return each.mass is None and each.rgba[3] > 0


def build(setup: Setup) -> tuple[mujoco.MjSpec, dict[str, Placed]]:
    """The scene with the objects and robots added, and where in it each robot's elements are."""
    spec = scene_of(setup.scene)
    ground = _ground(spec)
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
    """The name of the body of an episode's object, by its place in the setup's list."""
    return f"episode object {number}"


def sensor_name(prefix: str, label: str) -> str:
    """What a robot's sensor calls the things that it adds to the scene. `label` is the episode's for it."""
    return f"{prefix}sensor/{label}"


def _ground(spec: mujoco.MjSpec) -> list[mujoco.MjsGeom]:
    """Planes, height fields, and floors that are made of solids."""
    model = spec.compile()
    places, rotations = placements(model)
    centres, half_sizes = np.hsplit(model.geom_aabb, 2)
    tops = places[:, 2] + (rotations[:, 2] * centres + abs(rotations[:, 2]) * half_sizes).sum(1)
    is_floor = is_fixed(model) & (tops <= _LEVEL) & has_masks(model)
    return [geom for geom in spec.geoms if geom.type in _GROUND or is_floor[geom.id]]


def base_of(robot: mujoco.MjSpec) -> mujoco.MjsBody:
    """The first body that has any joint on it or below it, or else the first."""
    bodies = robot.worldbody.bodies
    return next((body for body in bodies if body.find_all(mjtObj.mjOBJ_JOINT)), bodies[0])


def scene_of(archive: bytes | None) -> mujoco.MjSpec:
    """A `Setup.scene`, with a time step that divides an episode's."""
    if archive is None:
        add_floor(spec := mujoco.MjSpec())
        spec.option.timestep = DT / 2
    else:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "scene.mjz")).write_bytes(archive)
            spec = mujoco.MjSpec.from_file(str(path))
    for key in spec.keys:
        spec.delete(key)
    spec.option.timestep = _timestep_near(spec.option.timestep)
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    return spec


def _timestep_near(wanted: float) -> float:
    return DT / max(2, round(DT / wanted))


def _add_robot(spec: mujoco.MjSpec, robot: RobotSetup, number: int, count: int, ground: list[str]) -> Placed:
    own = robot.type.spec()
    prefix = f"robot {number}/"
    first_actuator = len(spec.actuators)
    if robot.policy:
        robot.policy.prepare(own)
        spec.option.timestep = min(spec.option.timestep, _timestep_near(own.option.timestep))
    model = own.compile()
    base = base_of(own)
    if [joint.type for joint in base.joints] not in ([], [mujoco.mjtJoint.mjJNT_FREE]):
        raise ValueError(f"the base of a {type(robot.type).__name__} needs a free joint, or none")
    nq = sum(len(model.joint(joint.id).qpos0) for joint in base.find_all(mjtObj.mjOBJ_JOINT))
    start = initial_state(model)["qpos"][:nq]
    base.name = base.name or "base"
    base.mocap = not base.joints
    # Only a policy reads the robot's own sensors, and those of contacts name a floor that stays behind.
    needless = [x for x in own.sensors if not robot.policy or x.type == mujoco.mjtSensor.mjSENS_CONTACT]
    for element in [*needless, *own.keys]:
        own.delete(element)
    own.option = spec.option
    own.nkey = spec.nkey  # MuJoCo warns if they differ.
    # A bit for each robot lets it collide with the others, and leaves it as it was with itself.
    bits = [1 << (30 - i) for i in range(count)]
    for geom in base.find_all(mjtObj.mjOBJ_GEOM):
        if geom.contype or geom.conaffinity:
            geom.contype |= bits[number]
            geom.conaffinity |= sum(bits) - bits[number]
    base = spec.worldbody.add_frame().attach_body(base, prefix)
    for label, sensor in robot.sensors.items():
        sensor.attach(spec, base, sensor_name(prefix, label))
    touches = _add_touch_sensors(spec, prefix, base.name, ground)
    rest = model.key_ctrl[0].copy() if model.nkey else np.zeros(model.nu)
    return Placed(prefix, base.name, start.copy(), rest, first_actuator, touches, model)


def _add_touch_sensors(spec: mujoco.MjSpec, prefix: str, base: str, ground: list[str]) -> list[str]:
    """Those of `Placed.touches`."""
    others = [{}, {"reftype": mjtObj.mjOBJ_XBODY, "refname": base}]
    others += [{"reftype": mjtObj.mjOBJ_GEOM, "refname": name} for name in ground]
    counter = {"type": mujoco.mjtSensor.mjSENS_CONTACT, "objtype": mjtObj.mjOBJ_XBODY, "intprm": (1, 0, 1)}
    return [
        spec.add_sensor(name=f"{prefix}touch {i}", objname=base, **counter, **other).name
        for i, other in enumerate(others)
    ]
