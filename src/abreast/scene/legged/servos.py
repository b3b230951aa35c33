"""Servos for a legged robot's joints, and whether its motors are up to walking."""

import mujoco
import numpy as np
from mujoco import mjtTrn

from abreast.scene.editing.defaults import plain
from abreast.scene.editing.notes import Notes
from abreast.scene.legged import anatomy
from abreast.scene.legged.anatomy import Leg
from abreast.scene.legged.options import RobotOptions
from abreast.scene.urdf.joints import add_servo
from abreast.scene.walker import Walker

_GO2_KP, _GO2_KD, _GO2_ARMATURE = 30.0, 0.7, 0.01
_BIPED_KD = 1.2
"""At the Go2's size. Two legs need more damping than four."""
_ANKLE_PITCH, _ANKLE_ROLL = 0.8, 0.4
"""An ankle's gains, against a knee's."""
_ARM_FREQUENCY = 16.0
"""How fast the joints of a biped's upper body spring back, in rad/s at the Go2's size."""
_WHEEL_SECONDS = 0.05
"""How long wheels take to bring the robot up to their speed."""


def own_joints(model: mujoco.MjModel, root: int) -> list[int]:
    """The robot's hinges and slides, but for those that mimic another."""
    followers = model.eq_obj1id[(model.eq_type == mujoco.mjtEq.mjEQ_JOINT.value) & (model.eq_active0 > 0)]
    own = np.flatnonzero(model.body_rootid[model.jnt_bodyid] == root).tolist()
    return [joint for joint in own if len(model.joint(joint).qpos0) == 1 and joint not in followers]


def driven(model: mujoco.MjModel, root: int) -> list[int]:
    """A joint that no actuator reaches stays passive, unless all would."""
    joints, pulled = own_joints(model, root), _pulled(model)
    return [joint for joint in joints if len(_actuators(model, joint)) or joint in pulled] or joints


def add_servos(
    spec: mujoco.MjSpec,
    model: mujoco.MjModel,
    data: mujoco.MjData,
    walker: Walker,
    legs: list[Leg],
    options: RobotOptions,
    notes: Notes,
) -> None:
    """Servos that are to this robot what the Go2's are to the Go2, and a keyframe with `data`'s pose."""
    rotor = _GO2_ARMATURE * walker.strength * walker.size
    joints = driven(model, model.body(walker.base).id)
    gains = _gains(model, data, walker, legs, options)
    for joint in joints:
        element = spec.joints[joint]
        if element.name in walker.wheels:
            radius = spec.geom(next(leg.name for leg in legs if leg.wheel == joint)).size[0]
            gain = walker.mass / len(legs) * radius**2 / (_WHEEL_SECONDS * walker.pace)
            wheel = spec.add_actuator(
                plain(spec), name=element.name, target=element.name, trntype=mjtTrn.mjTRN_JOINT
            )
            wheel.set_to_velocity(kv=gain)
            notes.add(f"wheels' gain: kd {gain:.2g}")
        else:
            kp, kd = gains[joint]
            add_servo(spec, element.name, kp, kd)
            notes.add(f"gains: kp {kp:.3g}, kd {kd:.2g}", *[element.name] * (len(legs) == 2))
        if np.isfinite(limits := _torque_limits(model, joint)).all():
            element.actfrcrange = limits
            element.actfrclimited = mujoco.mjtLimited.mjLIMITED_TRUE
        for own in _actuators(model, joint):
            element.armature += model.actuator_armature[own] * model.actuator_gear[own, 0] ** 2
        if options.armature is not None:
            element.armature = options.armature
        elif not element.armature:
            element.armature = rotor
            notes.add(f"armature {rotor:.2g} kg m², where the model has none")
    names = [model.joint(joint).name for joint in joints]
    # Adding zero turns -0 into 0, for the note.
    pose = {name: 0 if name in walker.wheels else data.joint(name).qpos[0] + 0 for name in names}
    spec.add_key(name="stand", qpos=data.qpos, ctrl=list(pose.values()))
    notes.add("pose: " + " ".join(f"{name} {x:.3g}" for name, x in pose.items() if name not in walker.wheels))


def _gains(
    model: mujoco.MjModel, data: mujoco.MjData, walker: Walker, legs: list[Leg], options: RobotOptions
) -> np.ndarray:
    """The kp and kd of each joint. A biped's ankles are softer, and its upper body's suit what they carry."""
    kp = _GO2_KP * walker.strength
    kd = (_BIPED_KD if len(legs) == 2 else _GO2_KD) * walker.strength * walker.pace
    gains = np.tile([kp, kd], (model.njnt, 1))
    if len(legs) == 2:
        for ankle in (joint for leg in legs for joint in anatomy.below_knee(data, leg)):
            gains[ankle] *= _ANKLE_PITCH if anatomy.swings_forwards(data, ankle) else _ANKLE_ROLL
        mujoco.mj_fwdPosition(model, data)
        inertias = np.zeros((model.nv, model.nv))
        mujoco.mj_fullM(model, data, inertias)
        for joint in map(model.joint, walker.upper):
            wanted = inertias.diagonal()[joint.dofadr[0]] * (_ARM_FREQUENCY / walker.pace) ** 2
            # In a few steps, so that the notes stay short.
            gains[joint.id] *= min([x for x in (0.2, 0.5, 1) if x * kp >= wanted], default=2)
    for column, given in enumerate((options.kp, options.kd)):
        if given is not None:
            gains[:, column] = given
    return gains


def most_strained(model: mujoco.MjModel, root: int, torques: np.ndarray) -> tuple[str, float, float]:
    """The joint that is nearest to its limit under `torques`, what it needs, and what its motor has."""
    rows = []
    for joint in driven(model, root):
        limits = _torque_limits(model, joint)
        needed = torques[model.jnt_dofadr[joint]]
        rows.append((model.joint(joint).name, abs(needed), abs(limits[int(needed > 0)])))
    return max(rows, key=lambda row: row[1] / max(row[2], 1e-9))


def _actuators(model: mujoco.MjModel, joint: int) -> np.ndarray:
    on_joints = np.isin(model.actuator_trntype, [mjtTrn.mjTRN_JOINT.value, mjtTrn.mjTRN_JOINTINPARENT.value])
    return np.flatnonzero(on_joints & (model.actuator_trnid[:, 0] == joint))


def _pulled(model: mujoco.MjModel) -> np.ndarray:
    """The joints of the fixed tendons that actuators drive."""
    tendons = model.actuator_trnid[model.actuator_trntype == mjtTrn.mjTRN_TENDON.value, 0]
    is_driven = np.isin(np.repeat(np.arange(model.ntendon), model.tendon_num), tendons)
    return model.wrap_objid[is_driven & (model.wrap_type == mujoco.mjtWrap.mjWRAP_JOINT.value)]


def _torque_limits(model: mujoco.MjModel, joint: int) -> np.ndarray:
    """The least and the most torque, within the joint's limit and those of its first limited actuator."""
    ranges = []
    for actuator in _actuators(model, joint):
        gear = model.actuator_gear[actuator, 0]
        gain = model.actuator_gainprm[actuator, 0]
        if model.actuator_forcelimited[actuator]:
            ranges.append(gear * model.actuator_forcerange[actuator])
        if model.actuator_ctrllimited[actuator] and gain and not model.actuator_biastype[actuator]:
            ranges.append(gear * gain * model.actuator_ctrlrange[actuator])
        if ranges:
            break
    ranges.append(model.jnt_actfrcrange[joint] if model.jnt_actfrclimited[joint] else [-np.inf, np.inf])
    lows, highs = np.sort(ranges).T
    return np.array([lows.max(), highs.min()])
