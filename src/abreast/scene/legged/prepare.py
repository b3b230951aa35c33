"""From a user's robot to a scene in which it can learn to walk."""

from pathlib import Path

import mujoco
import numpy as np
from mujoco import mjtGeom, mjtJoint, mjtObj, mjtTrn

from abreast.scene.editing.defaults import plain
from abreast.scene.editing.floor import FLOOR, add_floor, undersides
from abreast.scene.editing.notes import Notes
from abreast.scene.legged import anatomy, misfits, stance
from abreast.scene.legged.anatomy import Leg
from abreast.scene.legged.options import RobotOptions
from abreast.scene.legged.shapes import Bounds, Sphere, fitted, foot_sphere
from abreast.scene.load import compiled, read_scene
from abreast.scene.names import describe, find, matching, twin_name
from abreast.scene.urdf import is_urdf
from abreast.scene.urdf.joints import add_servo
from abreast.scene.urdf.links import COLLISION_GROUP
from abreast.scene.urdf.robot import read_robot
from abreast.scene.walker import Walker, add_sensors

_GO2_KP, _GO2_KD, _GO2_ARMATURE = 30.0, 0.7, 0.01
_SAG = 0.06
"""How far the servos give under the robot's weight, as a share of a leg's length."""


def prepare(options: RobotOptions) -> tuple[mujoco.MjSpec, Walker]:
    """The robot on a floor, and what the walking task needs to know of it. What was assumed is logged."""
    notes = Notes()
    spec = _read(options, notes)
    model = compiled(spec, options.robot)
    base = _base(model, options.base)
    root = int(model.body_rootid[base])
    key = stance.standing_key(model, _joints(model, root))
    if model.nkey:
        notes.add(
            "no keyframe is a standing pose"
            if key < 0
            else f"stands as in {describe(model, mjtObj.mjOBJ_KEY, key)}"
        )
    data = _at_rest(model, root, key)
    legs = anatomy.find_legs(model, data, root, options.feet)
    misfits.check_leg_count(model, data, root, legs)
    if anatomy.turn_upright(model, data, root, legs):
        spec.bodies[root].quat, spec.bodies[root].alt.type = (
            data.xquat[root],
            mujoco.mjtOrientation.mjORIENTATION_QUAT,
        )
        notes.add("turned the base, so that the legs hang down and swing forwards")
    misfits.check_legs(model, data, legs, bool(options.feet), notes)
    spheres = [foot_sphere(model, data, leg) for leg in legs]
    walker = _stand(model, data, root, legs, spheres, options, posed=key >= 0)

    notes.add("base", model.body(base).name)
    notes.add(f"feet: {', '.join(walker.feet)}")
    notes.add(f"mirror: {' '.join(map(' '.join, walker.mirror.items())) if walker.mirror else 'none found'}")
    notes.add(f"{walker.mass:.3g} kg, with legs of {walker.leg_length:.3g} m")
    _clear(spec, model, notes)
    _shape(spec, model, data, legs, spheres, options, notes)
    _drive(spec, model, data, walker, options, notes)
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
        raise ValueError("walk needs a robot: give --robot with an MJCF or URDF file, or menagerie:NAME")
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


def _stand(
    model: mujoco.MjModel,
    data: mujoco.MjData,
    root: int,
    legs: list[Leg],
    spheres: list[Sphere],
    options: RobotOptions,
    posed: bool,
) -> Walker:
    """Leaves `data` standing on the floor."""
    centres, joints = [sphere.centre for sphere in spheres], _joints(model, root)
    length = np.mean(
        [stance.leg_length(data, leg, centre) for leg, centre in zip(legs, centres, strict=True)]
    )
    swinging = {joint for leg in legs for joint in leg.joints if anatomy.swings_forwards(data, joint)}
    mirror, driven = (
        anatomy.find_mirror(model, data, root, legs),
        {model.joint(j).name for j in _driven(model, root)},
    )
    if mirror and {twin_name(mirror, name) for name in driven} != driven:
        mirror = None
    if not posed:
        limited = [joint for joint in joints if model.jnt_limited[joint]]
        data.qpos[model.jnt_qposadr[limited]] = data.qpos[model.jnt_qposadr[limited]].clip(
            *model.jnt_range[limited].T
        )
        stance.stand(model, data, legs, centres)
    for pattern, angle in options.pose.items():
        for joint in set(matching(model, mjtObj.mjOBJ_JOINT, pattern)) & set(joints):
            name, (low, high) = model.joint(joint).name, model.jnt_range[joint]
            if model.jnt_limited[joint] and not low <= angle <= high:
                raise ValueError(f"joint {name!r} cannot stand at {angle}: its range is {low:g} to {high:g}")
            data.joint(joint).qpos = angle
    mujoco.mj_kinematics(model, data)
    feet = np.array(
        [stance.foot_position(data, leg, centre) for leg, centre in zip(legs, centres, strict=True)]
    )
    data.joint(model.body_jntadr[root]).qpos[2] -= (feet[:, 2] - [sphere.radius for sphere in spheres]).min()
    mujoco.mj_kinematics(model, data)
    return Walker(
        base=model.body(root).name,
        feet=[leg.name for leg in legs],
        trot=anatomy.trot(feet),
        steady=[model.joint(joint).name for joint in joints if joint not in swinging],
        mirror=options.mirror or mirror,
        mass=float(model.body_subtreemass[root]),
        leg_length=float(length),
        height=float(data.xpos[root, 2] - _SAG * length),
    )


def _joints(model: mujoco.MjModel, root: int) -> list[int]:
    """The robot's hinges and slides, but for those that mimic another."""
    followers = model.eq_obj1id[(model.eq_type == mujoco.mjtEq.mjEQ_JOINT.value) & (model.eq_active0 > 0)]
    own = np.flatnonzero(model.body_rootid[model.jnt_bodyid] == root).tolist()
    return [joint for joint in own if len(model.joint(joint).qpos0) == 1 and joint not in followers]


def _driven(model: mujoco.MjModel, root: int) -> list[int]:
    """A joint that no actuator reaches stays passive, unless all would."""
    joints, pulled = _joints(model, root), _pulled(model)
    return [joint for joint in joints if len(_actuators(model, joint)) or joint in pulled] or joints


def _clear(spec: mujoco.MjSpec, model: mujoco.MjModel, notes: Notes) -> None:
    """Takes out what the walking scene has its own of."""
    # A floor may also be a box, a mesh or a height field, and the robot would start inside it.
    is_ground = (model.body_treeid[model.geom_bodyid] < 0) & (
        (model.geom_contype | model.geom_conaffinity) > 0
    )
    is_ground |= model.geom_type == mjtGeom.mjGEOM_PLANE.value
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


def _shape(
    spec: mujoco.MjSpec,
    model: mujoco.MjModel,
    data: mujoco.MjData,
    legs: list[Leg],
    spheres: list[Sphere],
    options: RobotOptions,
    notes: Notes,
) -> None:
    root, geoms, low = model.body_rootid[legs[0].body], spec.geoms, undersides(model, data)
    solid = {"contype": 1, "conaffinity": int(options.self_collision)}
    hidden = {**solid, "group": COLLISION_GROUP, "mass": 0}
    clearance = max(sphere.radius for sphere in spheres)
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
    for leg, sphere in zip(legs, spheres, strict=True):
        _free_name(spec.geom(leg.name))
        ball = {"type": mjtGeom.mjGEOM_SPHERE, "pos": sphere.centre, "size": (sphere.radius, 0, 0)}
        # With priority, the foot's friction is the contact's.
        spec.bodies[leg.body].add_geom(
            plain(spec), name=leg.name, priority=1, friction=(0.8, 0.02, 0.01), **ball, **hidden
        )
    notes.add(f"made each foot a sphere, of radius {clearance:.3g} m")
    if not options.self_collision:
        notes.add("turned self-collision off")


def _drive(
    spec: mujoco.MjSpec,
    model: mujoco.MjModel,
    data: mujoco.MjData,
    walker: Walker,
    options: RobotOptions,
    notes: Notes,
) -> None:
    """Servos that are to this robot what the Go2's are to the Go2."""
    kp = _GO2_KP * walker.strength if options.kp is None else options.kp
    kd = _GO2_KD * walker.strength * walker.pace if options.kd is None else options.kd
    rotor = _GO2_ARMATURE * walker.strength * walker.size
    joints = _driven(model, model.body(walker.base).id)
    for joint in joints:
        element = spec.joints[joint]
        add_servo(spec, element.name, kp, kd)
        if (effort := _effort(model, joint)) is not None:
            element.actfrcrange, element.actfrclimited = effort, mujoco.mjtLimited.mjLIMITED_TRUE
        for own in _actuators(model, joint):
            element.armature += model.actuator_armature[own] * model.actuator_gear[own, 0] ** 2
        if options.armature is not None:
            element.armature = options.armature
        elif not element.armature:
            element.armature = rotor
            notes.add(f"armature {rotor:.2g} kg m², where the model has none")
    angles = data.qpos[model.jnt_qposadr[joints]]
    spec.add_key(name="stand", qpos=data.qpos, ctrl=angles)
    notes.add(f"gains: kp {kp:.3g}, kd {kd:.2g}")
    notes.add(
        "pose: " + " ".join(f"{model.joint(j).name} {x + 0:.3g}" for j, x in zip(joints, angles, strict=True))
    )


def _actuators(model: mujoco.MjModel, joint: int) -> np.ndarray:
    on_joints = np.isin(model.actuator_trntype, [mjtTrn.mjTRN_JOINT.value, mjtTrn.mjTRN_JOINTINPARENT.value])
    return np.flatnonzero(on_joints & (model.actuator_trnid[:, 0] == joint))


def _pulled(model: mujoco.MjModel) -> np.ndarray:
    """The joints of the fixed tendons that actuators drive."""
    tendons = model.actuator_trnid[model.actuator_trntype == mjtTrn.mjTRN_TENDON.value, 0]
    driven = np.isin(np.repeat(np.arange(model.ntendon), model.tendon_num), tendons)
    return model.wrap_objid[driven & (model.wrap_type == mujoco.mjtWrap.mjWRAP_JOINT.value)]


def _effort(model: mujoco.MjModel, joint: int) -> np.ndarray | None:
    """The limit that the model's own actuator puts on a joint's torque."""
    for actuator in _actuators(model, joint):
        gear = model.actuator_gear[actuator, 0]
        if model.actuator_forcelimited[actuator]:
            return np.sort(gear * model.actuator_forcerange[actuator])
        if model.actuator_ctrllimited[actuator] and not model.actuator_biastype[actuator]:
            return np.sort(gear * model.actuator_gainprm[actuator, 0] * model.actuator_ctrlrange[actuator])
    return None


def _set_physics(spec: mujoco.MjSpec, walker: Walker, notes: Notes) -> None:
    spec.option = mujoco.MjSpec().option
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.timestep = 0.01 if walker.size > 0.6 else 0.005
    # Links that are fixed to each other cost as one.
    spec.compiler.fusestatic = True
    notes.add(f"MuJoCo's default options, with implicitfast steps of {spec.option.timestep} s")
