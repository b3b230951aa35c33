"""MuJoCo's sensors, from bodies' frames and PhysX's contacts."""

from __future__ import annotations

from typing import Callable, NamedTuple

import numpy as np

from abreast.arena import PlainModel
from abreast.engines.physx.frames import Frame, inverse, rotate

ON_FRAMES: dict[str, Callable[[Frame], np.ndarray]] = {
    "gyro": lambda frame: rotate(inverse(frame.quat), frame.angular),
    "velocimeter": lambda frame: rotate(inverse(frame.quat), frame.linear),
    "framepos": lambda frame: frame.pos,
    "framequat": lambda frame: frame.quat,
    "framexaxis": lambda frame: rotate(frame.quat, np.eye(3)[0]),
    "frameyaxis": lambda frame: rotate(frame.quat, np.eye(3)[1]),
    "framezaxis": lambda frame: rotate(frame.quat, np.eye(3)[2]),
    "framelinvel": lambda frame: frame.linear,
    "frameangvel": lambda frame: frame.angular,
}
KINDS = (*ON_FRAMES, "jointpos", "jointvel", "accelerometer", "touch", "contact")
OBJECTS = ("unknown", "xbody", "body", "geom", "site", "joint")
FOUND, FORCE, NET_FORCE = 1, 2, 3
"""Two bits of a contact sensor's data, and one of its reductions."""


class Contact(NamedTuple):
    """A point at which two geoms, given by their ids, push each other. All is in the world frame."""

    first: int
    second: int
    pos: np.ndarray
    force: np.ndarray
    """On the second geom."""
    normal: np.ndarray


def frame_of(model: PlainModel, frames: list[Frame], kind: str, index: int) -> Frame:
    """The frame of a "geom", a "site", an "xbody", or a "body", which means its inertial frame."""
    if kind == "xbody":
        return frames[index]
    if kind == "body":
        return frames[index].carrying(model.body_ipos[index], model.body_iquat[index])
    body, pos, quat = (getattr(model, f"{kind}_{field}")[index] for field in ("bodyid", "pos", "quat"))
    return frames[body].carrying(pos, quat)


def object_frame(model: PlainModel, frames: list[Frame], sensor: int) -> Frame:
    """The frame of what a sensor is attached to."""
    return frame_of(model, frames, model.sensor_objkind[sensor], model.sensor_objid[sensor])


def read_state(
    model: PlainModel, frames: list[Frame], qpos: np.ndarray, qvel: np.ndarray, sensor: int
) -> np.ndarray:
    """The reading of a position or velocity sensor, with a row for each environment."""
    kind, index = model.sensor_kind[sensor], model.sensor_objid[sensor]
    if kind == "jointpos":
        return qpos[:, model.jnt_qposadr[index], None]
    if kind == "jointvel":
        return qvel[:, model.jnt_dofadr[index], None]
    frame = object_frame(model, frames, sensor)
    if model.sensor_refid[sensor] >= 0:
        frame = frame.seen_from(
            frame_of(model, frames, model.sensor_refkind[sensor], model.sensor_refid[sensor])
        )
    return ON_FRAMES[kind](frame)


def read_accelerometer(model: PlainModel, before: list[Frame], after: list[Frame], sensor: int) -> np.ndarray:
    """One environment's change of velocity over a substep, less gravity, in the site's frame."""
    old, new = object_frame(model, before, sensor), object_frame(model, after, sensor)
    return rotate(inverse(old.quat), (new.linear - old.linear) / model.opt.timestep - model.opt.gravity)[0]


def read_touch(model: PlainModel, frames: list[Frame], contacts: list[Contact], sensor: int) -> np.ndarray:
    """The sum of the normal forces on a site's body, within the site's sphere."""
    site, centre = model.sensor_objid[sensor], object_frame(model, frames, sensor).pos[0]
    own = [c for c in contacts if model.site_bodyid[site] in model.geom_bodyid[[c.first, c.second]]]
    near = [c for c in own if np.linalg.norm(c.pos - centre) <= model.site_size[site, 0]]
    return np.array([sum(abs(contact.force @ contact.normal) for contact in near)])


class ContactSensor:
    """MuJoCo's contact sensor with one slot: how many contacts match, their net force, or both."""

    def __init__(self, model: PlainModel, sensor: int) -> None:
        self._fields = model.sensor_intprm[sensor, 0]
        self._first = _geoms_in(model, model.sensor_objkind[sensor], model.sensor_objid[sensor])
        self._second = _geoms_in(model, model.sensor_refkind[sensor], model.sensor_refid[sensor])

    def read(self, contacts: list[Contact]) -> list[float]:
        """The sensor's data, from all of one environment's contacts."""
        forces = [c.force for c in contacts if c.first in self._first and c.second in self._second]
        flipped = [c for c in contacts if c.second in self._first and c.first in self._second]
        forces += [-c.force for c in flipped if not (c.first in self._first and c.second in self._second)]
        return [len(forces)] * bool(self._fields & FOUND) + (
            list(sum(forces, np.zeros(3))) if self._fields & FORCE else []
        )


def _geoms_in(model: PlainModel, kind: str, index: int) -> set[int]:
    if kind == "geom":
        return {index}
    bodies = {index if kind != "unknown" else 0}
    for body in range(1, model.nbody) if kind != "body" else ():
        if model.body_parentid[body] in bodies:
            bodies.add(body)
    return {geom for geom in range(model.ngeom) if model.geom_bodyid[geom] in bodies}
