"""A fitted model's file: ordinary MJCF, with the table of estimates as a custom text in it."""

import copy
import math
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import mujoco
import numpy as np

from abreast import storage
from abreast.fit.rig import servo_of
from abreast.fit.solve import Estimate
from abreast.fit.unknowns import UNITS, Unknown, set_values
from abreast.scene.plain import mjcf_arrays

VERSION = 1
_TEXT = "abreast_fit"


def is_fitted(spec: mujoco.MjSpec) -> bool:
    """Whether `write_fitted` made this scene."""
    return any(text.name == _TEXT for text in spec.texts)


def write_fitted(
    rig: mujoco.MjSpec, unknowns: Sequence[Unknown], estimates: Sequence[Estimate], path: Path
) -> None:
    """Meshes and textures go into a folder beside the file."""
    spec = _with_values(rig, unknowns, estimates)
    facts = {"version": VERSION, "estimates": [estimate._asdict() for estimate in estimates]}
    files = mjcf_arrays(spec, spec.compile())
    root = ElementTree.fromstring(str(files.pop("mjcf")))
    custom = ElementTree.SubElement(root, "custom")
    ElementTree.SubElement(custom, "text", name=_TEXT, data=msgspec.json.encode(facts).decode())
    folder = f"{path.stem}_assets"
    for name, content in files.items():
        storage.write_atomically(path.parent / folder / name.removeprefix("assets/"), content.tobytes())
    if files and (compiler := root.find("compiler")) is not None:
        for kind in ("meshdir", "texturedir"):
            compiler.set(kind, f"{folder}/{compiler.get(kind, '')}")
    storage.write_atomically(path, ElementTree.tostring(root, "utf-8"))


def _with_values(
    rig: mujoco.MjSpec, unknowns: Sequence[Unknown], estimates: Sequence[Estimate]
) -> mujoco.MjSpec:
    spec = rig.copy()
    plain = spec.compile()
    model = copy.copy(plain)
    set_values(model, plain, unknowns, np.array([estimate.value for estimate in estimates]))
    [delay] = (estimate.value for estimate in estimates if estimate.quantity == "delay")
    for name in dict.fromkeys(unknown.of for unknown in unknowns if unknown.of):
        joint, found = spec.joint(name), model.joint(name)
        is_in_degrees = joint.compiler.degree and joint.type == mujoco.mjtJoint.mjJNT_HINGE
        unit = 180 / math.pi if is_in_degrees else 1
        joint.armature = found.armature[0]
        joint.frictionloss = found.frictionloss[0]
        joint.damping[0] = found.damping[0]
        joint.ref, joint.springref = unit * found.qpos0[0], unit * found.qpos_spring[0]
        joint.range = unit * found.range
        number = servo_of(model, name)
        servo = spec.actuators[number]
        servo.gainprm, servo.biasprm = model.actuator_gainprm[number], model.actuator_biasprm[number]
        # MuJoCo's shortest delay is one step.
        if (steps := delay / model.opt.timestep) > 0.5:
            servo.delay, servo.nsample, servo.interp = delay, math.ceil(steps) + 2, 1
    for weighed in np.flatnonzero(model.body_mass != plain.body_mass):
        body, found = spec.bodies[weighed], model.body(weighed)
        body.explicitinertial = True
        body.fullinertia = [math.nan, 0, 0, 0, 0, 0]  # This is how MuJoCo marks it as not given.
        body.ialt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
        body.mass, body.inertia, body.ipos, body.iquat = found.mass[0], found.inertia, found.ipos, found.iquat
    return spec


def read_estimates(path: Path) -> list[Estimate]:
    """Those that `write_fitted` put into a file."""
    try:
        text = ElementTree.fromstring(path.read_bytes()).find(f"custom/text[@name='{_TEXT}']")
    except ElementTree.ParseError as error:
        raise ValueError(f"{path} is not XML: {error}") from None
    if text is None:
        raise ValueError(f"{path} was not written by `abreast fit`")
    with storage.parsing(path):
        facts = msgspec.json.decode(text.get("data") or text.text or "")
        if facts["version"] > VERSION:
            raise ValueError(f"it is of version {facts['version']}, and needs a newer Abreast")
        estimates = [
            msgspec.convert([own[x] for x in Estimate._fields], Estimate) for own in facts["estimates"]
        ]
        if strangers := {estimate.quantity for estimate in estimates} - UNITS.keys():
            raise ValueError(f"it has a value of {min(strangers)!r}, which is unknown")
    return estimates
