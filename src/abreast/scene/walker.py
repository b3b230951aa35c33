"""What a walking task needs to know of a robot, and the sensors that it reads."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import mujoco
from mujoco import mjtObj, mjtSensor

from abreast.scene.editing.floor import FLOOR

GO2_MASS, GO2_LEG = 15.2, 0.426


@dataclass(frozen=True)
class Walker:
    """A legged robot's parts by name, with its mass in kg and its lengths in metres."""

    base: str
    """The body with the free joint."""
    feet: Sequence[str]
    """Geoms: spheres, or boxes that lie flat."""
    trot: Sequence[int]
    """For each foot, 1 or -1: which of two sets it swings with."""
    steady: Sequence[str]
    """Joints that should stay near the standing pose: all but ankles, and those that a stride needs."""
    mirror: Mapping[str, str] | None
    mass: float
    leg_length: float
    height: float
    """Of the base, to walk at."""
    upper: Sequence[str] = ()
    """Joints that are in no leg, such as those of a waist or of arms."""
    knees: Mapping[str, float] = field(default_factory=dict)
    """For each foot of a biped, the joint that shortens its leg, with the sign that does."""
    wheels: Sequence[str] = ()
    """For each foot that is a wheel, its joint. Its control is a speed."""
    can_stand: bool = True
    """A biped with points for feet has to keep stepping."""

    @property
    def only_rolls(self) -> bool:
        """A robot that balances on two wheels does not step."""
        return len(self.wheels) == len(self.feet) == 2

    @property
    def size(self) -> float:
        """Lengths, against the Go2's."""
        return self.leg_length / GO2_LEG

    @property
    def pace(self) -> float:
        """Times and speeds, against the Go2's: robots of one Froude number walk alike."""
        return math.sqrt(self.size)

    @property
    def strength(self) -> float:
        """Torques, against the Go2's."""
        return self.size * self.mass / GO2_MASS


def add_sensors(spec: mujoco.MjSpec, base: str, feet: Sequence[str]) -> None:
    """Adds the sensors that a walking task reads: an IMU, and each foot's position, velocity and contact.

    The base needs two sites whose x points forwards and whose z points up: "imu" and "origin".
    """

    def on_site(name: str) -> dict[str, Any]:
        return {"objtype": mjtObj.mjOBJ_SITE, "objname": name}

    def add_contact_count(name: str, **subject: Any) -> None:
        floor = {"reftype": mjtObj.mjOBJ_GEOM, "refname": FLOOR}
        if spec.geom(FLOOR) is None:
            floor = {"reftype": mjtObj.mjOBJ_BODY, "refname": "world"}
        found_only = (1 << mujoco.mjtConDataField.mjCONDATA_FOUND.value, 0, 1)
        spec.add_sensor(name=name, type=mjtSensor.mjSENS_CONTACT, intprm=found_only, **subject, **floor)

    spec.add_sensor(name="gyro", type=mjtSensor.mjSENS_GYRO, **on_site("imu"))
    spec.add_sensor(name="accelerometer", type=mjtSensor.mjSENS_ACCELEROMETER, **on_site("imu"))
    spec.add_sensor(name="velocity", type=mjtSensor.mjSENS_VELOCIMETER, **on_site("origin"))
    # The vertical as the robot sees it, which its IMU estimates.
    world = {"objtype": mjtObj.mjOBJ_XBODY, "objname": "world"}
    spec.add_sensor(
        name="up", type=mjtSensor.mjSENS_FRAMEZAXIS, reftype=mjtObj.mjOBJ_SITE, refname="imu", **world
    )
    add_contact_count("robot_contacts", objtype=mjtObj.mjOBJ_XBODY, objname=base)
    for foot in feet:
        geom = {"objtype": mjtObj.mjOBJ_GEOM, "objname": foot}
        spec.add_sensor(name=f"{foot}_pos", type=mjtSensor.mjSENS_FRAMEPOS, **geom)
        spec.add_sensor(name=f"{foot}_vel", type=mjtSensor.mjSENS_FRAMELINVEL, **geom)
        add_contact_count(f"{foot}_contact", **geom)
