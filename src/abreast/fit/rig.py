"""A scene as the trial was: the robot's base is held still, and its joints follow position targets."""

import itertools
from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco import mjtJoint, mjtTrn

from abreast.arena import initial_state
from abreast.scene import Scene
from abreast.scene.actuators import other_force_limits
from abreast.scene.load import compiled, read_scene
from abreast.scene.pairs import has_masks
from abreast.scene.urdf.joints import add_servo


def held_still(scene: Scene, fixed_base: bool) -> mujoco.MjSpec:
    """A copy of the scene. With `fixed_base` the robot hangs as it is drawn, clear of the floor."""
    spec = read_scene(scene)
    if not isinstance(spec, mujoco.MjSpec):
        raise ValueError("a compiled model cannot be edited: give the MJCF or the URDF")
    model = compiled(spec, scene)
    is_free = model.jnt_type == mjtJoint.mjJNT_FREE.value
    roots = model.body_rootid[model.jnt_bodyid]
    bases = np.flatnonzero(is_free & np.isin(roots, roots[~is_free]))
    if len(bases) and not fixed_base:
        raise ValueError(
            "the robot's base is free, and a log of its joints does not say how that moved. "
            "Hang the robot up for the log, and give --fixed-base"
        )
    for base in reversed(bases):
        body = spec.bodies[model.jnt_bodyid[base]]
        body.pos[2] = max(body.pos[2], _reach(model, model.jnt_bodyid[base]) + 0.05)
        _exclude_children(spec, model, model.jnt_bodyid[base])
        spec.delete(spec.joints[base])
    return spec


def _exclude_children(spec: mujoco.MjSpec, model: mujoco.MjModel, base: int) -> None:
    """MuJoCo lets a link overlap its parent, unless that is fixed to the world, as this base will be."""
    solids = np.unique(model.geom_bodyid[has_masks(model)])
    welds = model.body_weldid[solids]
    children = solids[model.body_weldid[model.body_parentid[welds]] == base]
    for pair in itertools.product(solids[welds == base], children):
        first, second = (spec.bodies[number] for number in pair)
        first.name = first.name or f"body_{pair[0]}"
        second.name = second.name or f"body_{pair[1]}"
        spec.add_exclude(bodyname1=first.name, bodyname2=second.name)


def _reach(model: mujoco.MjModel, root: int) -> float:
    """A bound on how far any part of a robot can get from its base."""
    reaches = np.zeros(model.nbody)
    for body in range(root + 1, model.nbody):
        reaches[body] = reaches[model.body_parentid[body]] + np.linalg.norm(model.body_pos[body])
    ends = reaches[model.geom_bodyid] + np.linalg.norm(model.geom_pos, axis=1) + model.geom_rbound
    return float(ends[model.body_rootid[model.geom_bodyid] == root].max(initial=0))


def scalar_joints(model: mujoco.MjModel) -> list[str]:
    """The names of the hinges and slides that have one."""
    joints = map(model.joint, range(model.njnt))
    return [joint.name for joint in joints if len(joint.qpos0) == 1 and joint.name]


def joint_ranges(model: mujoco.MjModel, joints: Sequence[str]) -> np.ndarray:
    """A row of lower limits and a row of upper ones, which are infinite where there are none."""
    ids = [model.joint(name).id for name in joints]
    return np.where(model.jnt_limited[ids], model.jnt_range[ids].T, [[-np.inf], [np.inf]])


def servo_of(model: mujoco.MjModel, joint: str) -> int | None:
    """The actuator that acts on a joint directly."""
    on_joints = np.isin(model.actuator_trntype, [mjtTrn.mjTRN_JOINT.value, mjtTrn.mjTRN_JOINTINPARENT.value])
    found = np.flatnonzero(on_joints & (model.actuator_trnid[:, 0] == model.joint(joint).id))
    if len(found) > 1:
        raise ValueError(f"the joint {joint} has {len(found)} actuators, and a log has one target for it")
    return int(found[0]) if len(found) else None


def set_servos(spec: mujoco.MjSpec, joints: Sequence[str], kp: Sequence[float], kd: Sequence[float]) -> None:
    """Gives each of `joints` a position servo, within its motor's limit, and with no delay.

    `kp` and `kd` have one value, or one for each joint. With none, the scene's servos keep their own.
    """
    model = spec.compile()
    limits = other_force_limits(model)
    pose = initial_state(model)["qpos"]
    stiffnesses, dampings = (_for_each(name, given, len(joints)) for name, given in (("kp", kp), ("kd", kd)))
    for joint, stiffness, damping in zip(joints, stiffnesses, dampings, strict=True):
        number = servo_of(model, joint)
        is_servo = number is not None and model.actuator_biasprm[number, 1] < 0
        if not is_servo and (stiffness is None or damping is None):
            raise ValueError(f"the scene has no position servo on {joint}: give the robot's --kp and --kd")
        if number is None:
            assert stiffness is not None and damping is not None
            add_servo(spec, joint, stiffness, damping)
            for key in spec.keys:
                key.ctrl = [*key.ctrl, pose[model.joint(joint).qposadr[0]]] if len(key.ctrl) else []
            continue
        servo = spec.actuators[number]
        gear = model.actuator_gear[number, 0]
        own_kp, own_kd = -(gear**2) * model.actuator_biasprm[number, 1:3]
        limit = limits[number]
        if model.actuator_forcelimited[number]:
            limit = np.clip(model.actuator_forcerange[number], *limit)
        servo.set_to_position(kp=stiffness or own_kp, kv=own_kd if damping is None else damping)
        # A log's targets are the joint's own angles, so the gear goes, and the joint takes over its effects.
        spec.joint(joint).armature += gear**2 * servo.armature
        spec.joint(joint).damping[0] += gear**2 * servo.damping[0]
        servo.gear[0], servo.armature, servo.damping[0] = 1, 0, 0
        servo.dyntype = mujoco.mjtDyn.mjDYN_NONE
        servo.delay = servo.nsample = servo.inheritrange = 0
        servo.ctrlrange, servo.ctrllimited = (0, 0), mujoco.mjtLimited.mjLIMITED_FALSE
        if np.isfinite(limit).all():
            servo.forcerange, servo.forcelimited = np.sort(gear * limit), mujoco.mjtLimited.mjLIMITED_TRUE
        for key in spec.keys:
            if len(key.ctrl) and not is_servo:
                key.ctrl[number] = pose[model.joint(joint).qposadr[0]]


def _for_each(name: str, given: Sequence[float], count: int) -> list[float | None]:
    if len(given) not in (0, 1, count):
        raise ValueError(f"--{name} takes one value, or one for each of the {count} joints, not {len(given)}")
    if not all(0 <= value < np.inf for value in given):
        raise ValueError(f"--{name} must be finite, and not below zero")
    if name == "kp" and 0 in given:
        raise ValueError("--kp must be above zero")
    return [*given] * (count // len(given)) if len(given) else [None] * count
