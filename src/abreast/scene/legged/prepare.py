"""From a user's robot to a scene in which it can learn to walk."""

from pathlib import Path

import mujoco
import numpy as np
from mujoco import mjtGeom, mjtJoint, mjtObj

from abreast.scene.editing.defaults import plain
from abreast.scene.editing.floor import FLOOR, add_floor, undersides
from abreast.scene.editing.notes import Notes
from abreast.scene.editing.top_speed import noted_top_speeds
from abreast.scene.legged import servos, stance
from abreast.scene.legged.limbs import find_legs
from abreast.scene.legged.options import RobotOptions
from abreast.scene.legged.shapes import Bounds, Foot, feet_of, fitted
from abreast.scene.legged.standing import stand_up
from abreast.scene.load import compiled, read_scene
from abreast.scene.names import describe, find
from abreast.scene.pairs import has_masks, moves
from abreast.scene.urdf import is_urdf
from abreast.scene.urdf.links import COLLISION_GROUP
from abreast.scene.urdf.robot import read_robot
from abreast.scene.walker import Walker, add_sensors

_SLOW_JOINT = 5.0
"""In rad/s at the Go2's size."""


def prepare(options: RobotOptions) -> tuple[mujoco.MjSpec, Walker]:
    """The robot on a floor, and what the walking task needs to know of it. What was assumed is logged."""
    notes = Notes()
    spec = _read(options, notes)
    model = compiled(spec, options.robot)
    base = _base(model, options.base)
    root = int(model.body_rootid[base])
    key = stance.standing_key(model, servos.own_joints(model, root))
    if key >= 0:
        notes.add(f"stands as in {describe(model, mjtObj.mjOBJ_KEY, key)}")
    elif model.nkey:
        notes.add("no keyframe is a standing pose")
    data = _at_rest(model, root, key)
    legs = find_legs(spec, model, data, root, options.feet, notes)
    feet = feet_of(model, data, legs)
    walker = stand_up(model, data, feet, options, notes, posed=key >= 0)

    notes.add("base", model.body(base).name)
    notes.add(f"feet: {', '.join(walker.feet)}")
    notes.add(f"mirror: {' '.join(map(' '.join, walker.mirror.items())) if walker.mirror else 'none found'}")
    notes.add(f"{walker.mass:.3g} kg, with legs of {walker.leg_length:.3g} m")
    _clear(spec, model, notes)
    _set_colliders(spec, model, data, feet, options, notes)
    servos.add_servos(spec, model, data, walker, legs, options, notes)
    _note_slow_joints(model, walker, notes)
    upright = data.xquat[base] * [1, -1, -1, -1]
    for name in ("imu", "origin"):
        _free_name(spec.site(name))
        spec.bodies[base].add_site(plain(spec), name=name, quat=upright, group=5)
    add_floor(spec)
    add_sensors(spec, walker.base, walker.feet)
    _set_physics(spec, walker, notes)
    notes.log(f"For {options.robot} (flags override these)")
    return spec, walker


def _read(options: RobotOptions, notes: Notes) -> mujoco.MjSpec:
    if (robot := options.robot) is None:
        raise ValueError("walk needs a robot: give --robot with an MJCF, URDF or USD file, or menagerie:NAME")
    if (path := Path(robot).expanduser()).is_file() and is_urdf(path):
        urdf = read_robot(path, False, notes, keeps_pieces=not options.fit_meshes)
        # Feet go by their links' names.
        for geom in urdf.geoms:
            geom.name = ""
        return urdf
    if not isinstance(spec := read_scene(robot), mujoco.MjSpec):
        raise ValueError(f"walk has to edit the robot, so it needs MJCF or URDF, not the compiled {robot}")
    for kind, elements in {"body": spec.bodies, "joint": spec.joints}.items():
        for number, element in enumerate(elements):
            element.name = element.name or f"{kind}_{number}"
    return spec


def _base(model: mujoco.MjModel, name: str | None) -> int:
    free = model.jnt_bodyid[model.jnt_type == mjtJoint.mjJNT_FREE.value]
    if name is not None:
        if model.body_weldid[base := find(model, mjtObj.mjOBJ_BODY, name)] not in free:
            raise ValueError(f"the base {name!r} must have a free joint, or be fixed to a body that has one")
        return base
    if not len(free):
        raise ValueError("the robot is fixed in place: give its base a <freejoint/>")
    return int(free[model.tree_dofnum[model.body_treeid[free]].argmax()])


def _at_rest(model: mujoco.MjModel, root: int, key: int) -> mujoco.MjData:
    """In a keyframe's pose, but facing as the model was drawn, since that is what tells front from back."""
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, key)
    quat, turn = data.joint(model.body_jntadr[root]).qpos[3:], np.zeros(4)
    mujoco.mju_mulQuat(turn, quat, model.body_quat[root] * [1, -1, -1, -1])
    back = turn * [1, 0, 0, -1]
    mujoco.mju_normalize4(back)
    mujoco.mju_mulQuat(quat, back, quat.copy())
    mujoco.mj_kinematics(model, data)
    return data


def _note_slow_joints(model: mujoco.MjModel, walker: Walker, notes: Notes) -> None:
    for joint, speed in noted_top_speeds(model).items():
        if speed < _SLOW_JOINT / walker.pace and joint not in {*walker.steady, *walker.upper}:
            notes.add("it may not keep up with the fastest commands, for the velocity limits of", joint)


def _clear(spec: mujoco.MjSpec, model: mujoco.MjModel, notes: Notes) -> None:
    """Takes out what the walking scene has its own of."""
    # A floor may also be a box, a mesh or a height field, and the robot would start inside it.
    is_ground = (has_masks(model) & ~moves(model)) | (model.geom_type == mjtGeom.mjGEOM_PLANE.value)
    ground = [geom for geom in spec.geoms if geom.id >= 0 and is_ground[geom.id]]
    for kind, elements in {"sensors": spec.sensors, "contact pairs": spec.pairs, "ground": ground}.items():
        if elements:
            notes.add("replaced the scene's own", kind)
    for element in [*spec.sensors, *spec.pairs, *spec.keys, *spec.actuators]:
        spec.delete(element)
    for geom in ground:
        geom.contype, geom.conaffinity, geom.group = 0, 0, 5
    _free_name(spec.geom(FLOOR))


def _free_name(element: mujoco.MjsGeom | mujoco.MjsSite | None) -> None:
    if element is not None:
        element.name += "_original"


def _set_colliders(
    spec: mujoco.MjSpec,
    model: mujoco.MjModel,
    data: mujoco.MjData,
    feet: list[Foot],
    options: RobotOptions,
    notes: Notes,
) -> None:
    """Gives each foot a shape of its own, and lets the rest of the robot collide as `options` say."""
    root = model.body_rootid[feet[0].leg.body]
    geoms = spec.geoms
    low = undersides(model, data)
    solid = {"contype": 1, "conaffinity": int(options.self_collision)}
    hidden = {**solid, "group": COLLISION_GROUP, "mass": 0}
    clearance = max(foot.depth * (4 if foot.sole else 1) for foot in feet)
    for i in np.flatnonzero(model.body_rootid[model.geom_bodyid] == root).tolist():
        geom, collides = geoms[i], model.geom_contype[i] or model.geom_conaffinity[i]
        # What is this close to the floor when standing belongs to a foot.
        if low[i] < clearance or not collides:
            geom.contype = geom.conaffinity = 0
        elif geom.type == mjtGeom.mjGEOM_MESH and options.fit_meshes:
            geom.contype = geom.conaffinity = 0
            geom.parent.add_geom(plain(spec), **fitted(Bounds.of(model, i)), **hidden)
            notes.add("fitted capsules and boxes to collision meshes")
        else:
            geom.contype, geom.conaffinity = solid["contype"], solid["conaffinity"]
    for foot in feet:
        leg = foot.leg
        _free_name(spec.geom(leg.name))
        # With priority, the foot's friction is the contact's.
        spec.bodies[leg.body].add_geom(
            plain(spec), name=leg.name, priority=1, friction=(0.8, 0.02, 0.01), **foot.geom(), **hidden
        )
    if sole := feet[0].sole:
        notes.add(f"made each foot a flat box, of {2 * sole.halves[0]:.3g} by {2 * sole.halves[1]:.3g} m")
    else:
        notes.add(f"made each foot a sphere, of radius {clearance:.3g} m")
    if not options.self_collision:
        notes.add("turned self-collision off")


def _set_physics(spec: mujoco.MjSpec, walker: Walker, notes: Notes) -> None:
    spec.option = mujoco.MjSpec().option
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.timestep = 0.01 if walker.size > 0.6 else 0.005
    # Links that are fixed to each other cost as one.
    spec.compiler.fusestatic = True
    notes.add(f"MuJoCo's default options, with implicitfast steps of {spec.option.timestep} s")
