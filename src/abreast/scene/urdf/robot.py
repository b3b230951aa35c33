"""Builds the robot, and adds what a URDF leaves out: a free joint, servos, a floor and a starting pose."""

import os
from pathlib import Path
from xml.etree.ElementTree import Element

import mujoco
import numpy as np
from mujoco import mjtJoint

from abreast.scene.editing.floor import add_floor, lowest_point
from abreast.scene.editing.notes import Notes, about
from abreast.scene.urdf import joints
from abreast.scene.urdf.document import branches, read_document
from abreast.scene.urdf.links import add_shapes, name_geoms, named_colours, placement, set_inertia
from abreast.scene.urdf.meshes import Meshes
from abreast.scene.urdf.unread import note_unread

_TOKEN_MASS = 1e-5
_WORLD_SHAPES = "world_shapes"
"""The body for the shapes of a link named "world". Its contacts can be excluded without the floor's."""


def from_urdf(path: str | os.PathLike[str], fixed_base: bool | None = None) -> mujoco.MjSpec:
    """A scene with the robot in it. What had to be assumed or left out is logged.

    By default the base is fixed if the URDF fixes it to a link named "world", and free if not.
    """
    notes = Notes()
    spec = read_robot(Path(path).expanduser(), fixed_base, notes)
    with about(path):
        _add_servos_and_pose(spec, notes)
    notes.log(f"Assumed for {path}")
    return spec


def read_robot(path: Path, fixed_base: bool | None, notes: Notes, keeps_pieces: bool = True) -> mujoco.MjSpec:
    """The links and joints alone. Without `keeps_pieces`, a collision mesh of several solids stays one."""
    robot = read_document(path)
    spec = mujoco.MjSpec()
    spec.modelname, spec.compiler.degree = robot.get("name", path.stem), False
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    mesh_folder = next((element.get("meshdir", "") for element in robot.findall("mujoco/compiler")), "")
    meshes = Meshes(spec, path.absolute(), mesh_folder, keeps_pieces, notes)
    with about(path):
        floating = _add_links(spec, robot, meshes, notes)
        for joint in robot.findall("joint"):
            mimic = joint.find("mimic")
            if mimic is not None and _child(spec, joint).joints:
                with about(f"joint {joint.get('name')!r}"):
                    joints.add_mimic(spec, joint, mimic)
                notes.add("kept mimic joints as equalities", joint.attrib["name"])
    note_unread(robot, notes)
    _mount(spec, robot, floating, fixed_base, notes)
    for body in spec.bodies:
        if body.joints and not _rigid_mass(body):
            body.mass = _TOKEN_MASS
            body.inertia = [_TOKEN_MASS * 1e-4] * 3
            body.explicitinertial = True
            body.ipos = 0, 0, 0
            notes.add(f"gave {_TOKEN_MASS:g} kg to moving links that have no mass", body.name)
    return spec


def _add_links(
    spec: mujoco.MjSpec, robot: Element, meshes: Meshes, notes: Notes
) -> dict[str, mujoco.MjsBody]:
    """Adds a body for each link. Gives the parent in the URDF of each link that has a floating joint."""
    colours = named_colours(robot)
    by_name = {joint.get("name", ""): joint for joint in robot.findall("joint")}
    floating = {}
    solids = []
    for parent, joint, link in branches(robot):
        name = link.attrib["name"]
        if joint is None and name == "world":
            if link.find("visual") is not None or link.find("collision") is not None:
                with about("link 'world'"):
                    solids += add_shapes(
                        spec.worldbody.add_body(name=_WORLD_SHAPES), link, meshes, colours, notes
                    )
            continue
        if joint is None:
            body = spec.worldbody.add_body(name=name)
        else:
            with about(f"joint {joint.get('name')!r}"):
                body = _add_child(spec, name, spec.body(parent), joint, by_name, notes)
            if joint.get("type") == "floating":
                floating[name] = spec.body(parent)
        with about(f"link {name!r}"):
            set_inertia(body, link, notes)
            solids += add_shapes(body, link, meshes, colours, notes)
    name_geoms(solids)
    return floating


def _add_child(
    spec: mujoco.MjSpec,
    name: str,
    parent: mujoco.MjsBody,
    joint: Element,
    by_name: dict[str, Element],
    notes: Notes,
) -> mujoco.MjsBody:
    """A new body, which `joint` holds to `parent`."""
    pos, quat = placement(joint).values()
    if joint.get("type") == "floating" and parent.name != "world":
        # MuJoCo's free joints hang on the world. Nothing else changes, since they pass on no force.
        notes.add("hung floating joints on the world, in place of their parent links", joint.get("name", ""))
        while parent.name != "world":
            mujoco.mju_mulPose(pos, quat, parent.pos, parent.quat, pos.copy(), quat.copy())
            parent = parent.parent
    body = parent.add_body(name=name, pos=pos, quat=quat)
    if (position := joints.locked_position(joint, by_name)) is None:
        joints.add_joint(spec, body, joint, notes)
    else:
        joints.lock(body, joint, position)
        notes.add("fixed the joints that equal limits lock, so they have no servo", joint.get("name", ""))
    return body


def _child(spec: mujoco.MjSpec, joint: Element) -> mujoco.MjsBody:
    return spec.body(joint.findall("child")[0].get("link"))


def _mount(
    spec: mujoco.MjSpec,
    robot: Element,
    floating: dict[str, mujoco.MjsBody],
    fixed_base: bool | None,
    notes: Notes,
) -> None:
    """Frees or fixes each body that hangs on the world."""
    has_world = robot.find("link[@name='world']") is not None
    carriers = [*floating.values(), *(_child(spec, j).parent for j in robot.findall("joint[@type='planar']"))]
    # A root with no mass, such as "odom", that carries a floating or planar joint stands for the world.
    frames = {top.name for body in carriers if (top := _fixed_to(body)) and not _rigid_mass(top)}
    frames |= {"world", _WORLD_SHAPES}
    for base in spec.worldbody.bodies:
        if base.name in frames:
            continue
        if base.name in floating:
            carrier = _fixed_to(floating[base.name])
            if fixed_base and carrier and carrier.name in frames:
                spec.delete(base.joints[0])
        elif not base.joints and (fixed_base is False or (fixed_base is None and not has_world)):
            base.add_freejoint()
            notes.add("added a free joint to the base", base.name)
        if not base.joints:
            notes.add("kept the base fixed", base.name)


def _fixed_to(body: mujoco.MjsBody) -> mujoco.MjsBody | None:
    """The topmost body above `body`, or None if a joint lets it move."""
    while body.name != "world" and not body.joints and body.parent.name != "world":
        body = body.parent
    return None if body.joints else body


def _rigid_mass(body: mujoco.MjsBody) -> float:
    return body.mass + sum(_rigid_mass(child) for child in body.bodies if not child.joints)


def _add_servos_and_pose(spec: mujoco.MjSpec, notes: Notes) -> None:
    """The robot rests with each joint as near to zero as it can be, and stands on a floor if it is free."""
    model = spec.compile()
    data, followers = mujoco.MjData(model), list(model.eq_obj1id)
    limited = np.flatnonzero(model.jnt_limited)
    data.qpos[model.jnt_qposadr[limited]] = np.clip(0, *model.jnt_range[limited].T)
    mimics = list(zip(followers, model.eq_obj2id, model.eq_data[:, :2], strict=True))
    # A leader may itself follow a joint that is listed later, and each pass settles one more in a chain.
    for follower, leader, (offset, factor) in mimics * len(mimics):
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
