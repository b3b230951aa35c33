"""Builds the robot, and adds what a URDF leaves out: a free joint, servos, a floor and a starting pose."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import Element

import mujoco
import numpy as np
from mujoco import mjtJoint

from abreast.scene.floor import add_floor, lowest_point
from abreast.scene.notes import Notes
from abreast.scene.urdf import joints
from abreast.scene.urdf.document import read_document
from abreast.scene.urdf.links import add_shapes, placement, set_inertia
from abreast.scene.urdf.meshes import Meshes

_TOKEN_MASS = 1e-5


def from_urdf(path: str | os.PathLike[str], fixed_base: bool | None = None) -> mujoco.MjSpec:
    """A scene with the robot in it. What had to be assumed is logged.

    By default the base is fixed if the URDF fixes it to a link named "world", and free if not.
    """
    notes = Notes()
    spec = read_robot(Path(path).expanduser(), fixed_base, notes)
    with _about(str(path)):
        _drive(spec, notes)
    notes.log(f"Assumed for {path}")
    return spec


def read_robot(path: Path, fixed_base: bool | None, notes: Notes) -> mujoco.MjSpec:
    """The links and joints alone."""
    robot, spec = read_document(path), mujoco.MjSpec()
    spec.modelname, spec.compiler.degree = robot.get("name", path.stem), False
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    mesh_folder = next((element.get("meshdir", "") for element in robot.findall("mujoco/compiler")), "")
    meshes = Meshes(spec, path.absolute(), mesh_folder)
    materials = {material.get("name", ""): material for material in robot.iter("material") if len(material)}

    with _about(str(path)):
        for parent, joint, link in _walk(robot):
            name = link.attrib["name"]
            if joint is None and name == "world":
                continue
            body = spec.body(parent).add_body(name=name)
            with _about(f"link {name!r}"):
                set_inertia(body, link, notes)
                add_shapes(body, link, meshes, materials, notes)
            if joint is not None:
                with _about(f"joint {joint.get('name')!r}"):
                    body.pos, body.quat = placement(joint).values()
                    joints.add_joint(body, joint)
        for joint in robot.findall("joint"):
            if (mimic := joint.find("mimic")) is not None and joint.get("type") != "fixed":
                with _about(f"joint {joint.get('name')!r}"):
                    joints.add_mimic(spec, joint.attrib["name"], mimic)
                notes.add("kept mimic joints as equalities", joint.attrib["name"])
    if robot.find("mujoco") is not None:
        notes.add("took only meshdir from the <mujoco> element")
    _mount(spec, robot.find("link[@name='world']") is not None, fixed_base, notes)
    for body in spec.bodies:
        if body.joints and not _rigid_mass(body):
            body.mass, body.inertia, body.explicitinertial = _TOKEN_MASS, [_TOKEN_MASS * 1e-4] * 3, True
            body.ipos = 0, 0, 0
            notes.add(f"gave {_TOKEN_MASS:g} kg to moving links that have no mass", body.name)
    return spec


def _walk(robot: Element) -> Iterator[tuple[str, Element | None, Element]]:
    """Each link after its parent, with the parent's name and the joint between them."""
    links, hung = dict[str, Element](), dict[str, tuple[str, Element]]()
    for link in robot.findall("link"):
        if not (name := link.get("name")) or name in links:
            raise ValueError(f"each link needs a name of its own, but one is named {name!r}")
        links[name] = link
    for joint in robot.findall("joint"):
        parent, child = (
            next((e.get("link", "") for e in joint.findall(end)), "") for end in ("parent", "child")
        )
        for name in (parent, child):
            if name not in links:
                raise ValueError(f"joint {joint.get('name')!r} joins link {name!r}, which is not there")
        if child in hung:
            raise ValueError(f"link {child!r} is the child of two joints")
        hung[child] = parent, joint
    roots = [name for name in links if name not in hung]
    if len(roots) != 1:
        raise ValueError(f"a robot has one root link, but this has {', '.join(roots) or 'a loop'}")
    waiting: list[tuple[str, Element | None, Element]] = [("world", None, links.pop(roots[0]))]
    while waiting:
        yield (next_ := waiting.pop(0))
        name = next_[2].attrib["name"]
        waiting += [
            (name, joint, links.pop(child)) for child, (parent, joint) in hung.items() if parent == name
        ]
    if links:
        raise ValueError(f"links {', '.join(links)} form a loop")


def _mount(spec: mujoco.MjSpec, has_world: bool, fixed_base: bool | None, notes: Notes) -> None:
    for base in spec.worldbody.bodies:
        floating = [joint for joint in base.joints if joint.type == mjtJoint.mjJNT_FREE]
        if fixed_base and floating:
            spec.delete(floating[0])
        elif not base.joints and (fixed_base is False or (fixed_base is None and not has_world)):
            base.add_freejoint()
            notes.add("added a free joint to the base", base.name)
        if not base.joints:
            notes.add("kept the base fixed", base.name)


def _rigid_mass(body: mujoco.MjsBody) -> float:
    return body.mass + sum(_rigid_mass(child) for child in body.bodies if not child.joints)


def _drive(spec: mujoco.MjSpec, notes: Notes) -> None:
    model = spec.compile()
    data, followers = mujoco.MjData(model), list(model.eq_obj1id)
    limited = np.flatnonzero(model.jnt_limited)
    data.qpos[model.jnt_qposadr[limited]] = np.clip(0, *model.jnt_range[limited].T)
    for follower, leader, (offset, factor) in zip(
        followers, model.eq_obj2id, model.eq_data[:, :2], strict=True
    ):
        data.joint(follower).qpos = offset + factor * data.joint(leader).qpos
    driven = [j for j in range(model.njnt) if len(data.joint(j).qpos) == 1 and j not in followers]
    for joint in driven:
        joints.add_servo(spec, model.joint(joint).name, *joints.servo_gains(model, joint))
    notes.add(f"made {len(driven)} position servos, with gains from the joints' effort limits")

    mujoco.mj_fwdPosition(model, data)
    for first, second in np.unique(model.geom_bodyid[data.contact.geom], axis=0):
        names = model.body(first).name, model.body(second).name
        spec.add_exclude(bodyname1=names[0], bodyname2=names[1])
        notes.add("turned off contact between links that overlap at rest", "/".join(names))
    if len(free := np.flatnonzero(model.jnt_type == mjtJoint.mjJNT_FREE.value)):
        data.qpos[model.jnt_qposadr[free] + 2] -= lowest_point(model, data) - 0.001
        add_floor(spec)
        notes.add(
            "stood it on a floor" + ", which it has no shapes to touch" * (not model.geom_contype.any())
        )
    spec.add_key(name="rest", qpos=data.qpos, ctrl=data.qpos[model.jnt_qposadr[driven]])


@contextmanager
def _about(what: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, FileNotFoundError) as error:
        raise type(error)(f"{what}: {' '.join(str(error).split())}") from None
