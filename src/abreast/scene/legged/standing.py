"""Stands a robot on its feet, and describes it for the walking task."""

import mujoco
import numpy as np
from mujoco import mjtObj

from abreast.scene.editing.notes import Notes
from abreast.scene.legged import anatomy, servos, stance
from abreast.scene.legged.options import RobotOptions
from abreast.scene.legged.shapes import Foot
from abreast.scene.names import matching, twin_name
from abreast.scene.walker import Walker

_SAG = 0.06
"""How far the servos give under the robot's weight, as a share of a leg's length. Straight legs give less."""


def stand_up(
    model: mujoco.MjModel,
    data: mujoco.MjData,
    feet: list[Foot],
    options: RobotOptions,
    notes: Notes,
    posed: bool,
) -> Walker:
    """Leaves `data` standing on the floor. If it is `posed` already, the joints stay as they are."""
    legs = [foot.leg for foot in feet]
    is_biped = len(legs) == 2
    root = int(model.body_rootid[legs[0].body])
    names = {joint: model.joint(joint).name for joint in servos.own_joints(model, root)}
    driven = {names[joint] for joint in servos.driven(model, root)}
    is_sprawled = stance.sprawls(data, feet)
    length = float(stance.leg_lengths(data, feet).mean())
    wheels = [leg.wheel for leg in legs if leg.wheel is not None]
    in_legs = {joint for leg in legs for joint in leg.joints}
    striding = in_legs if is_sprawled else {joint for leg in legs for joint in anatomy.swinging(data, leg)}
    if is_biped:
        striding |= {joint for leg in legs for joint in anatomy.below_knee(data, leg)}
    mirror = anatomy.find_mirror(model, data, root, legs)
    if mirror and {twin_name(mirror, name) for name in driven} != driven:
        mirror = None

    _choose_pose(model, data, feet, options, notes, posed)
    positions = np.array([foot.position(data) for foot in feet])
    data.joint(model.body_jntadr[root]).qpos[2] -= (positions[:, 2] - [foot.depth for foot in feet]).min()
    mujoco.mj_kinematics(model, data)

    knees = _knees(model, data, feet) if is_biped and not wheels else {}
    can_stand = not is_biped or bool(feet[0].sole or wheels)
    if not can_stand:
        notes.add("a biped with points for feet cannot stand still, so it will step on the spot")
    if is_biped and wheels:
        notes.add("on two wheels it only rolls, so it gets no commands to go sideways")
    return Walker(
        base=model.body(root).name,
        feet=[leg.name for leg in legs],
        trot=anatomy.trot(positions),
        steady=[name for joint, name in names.items() if joint not in {*striding, *wheels}],
        mirror=options.mirror or mirror,
        mass=float(model.body_subtreemass[root]),
        leg_length=length,
        height=float(data.xpos[root, 2] - _SAG * length * (0.4 if is_biped or is_sprawled else 1)),
        upper=tuple(name for joint, name in names.items() if joint not in {*in_legs, *wheels}),
        knees=knees if knees.keys() <= driven else {},
        wheels=tuple(names[joint] for joint in wheels if names.get(joint) in driven),
        can_stand=can_stand,
    )


def _choose_pose(
    model: mujoco.MjModel,
    data: mujoco.MjData,
    feet: list[Foot],
    options: RobotOptions,
    notes: Notes,
    posed: bool,
) -> None:
    """Takes the lowest stance in which the motors can also step, and refuses one that they cannot hold."""
    root = int(model.body_rootid[feet[0].leg.body])
    joints = servos.own_joints(model, root)
    if not posed:
        limited = [joint for joint in joints if model.jnt_limited[joint]]
        at = model.jnt_qposadr[limited]
        data.qpos[at] = data.qpos[at].clip(*model.jnt_range[limited].T)
        mujoco.mj_kinematics(model, data)
    for height in stance.heights_to_try(data, feet):
        if not posed:
            stance.stand(model, data, feet, height)
        for pattern, angle in options.pose.items():
            for joint in set(matching(model, mjtObj.mjOBJ_JOINT, pattern)) & set(joints):
                _set_angle(model, data, joint, angle)
        # While it steps, half of the feet bear all of the weight.
        torques = stance.holding_torques(model, data, feet, load=2)
        stepping, for_a_step, has = servos.most_strained(model, root, torques)
        if for_a_step <= has:
            return
    torques = stance.holding_torques(model, data, feet, load=1)
    standing, to_stand, most = servos.most_strained(model, root, torques)
    if to_stand > most:
        if notes.lines():  # A wrong guess, such as of its feet or its keyframe, may be the cause.
            notes.log(f"For {options.robot}")
        raise ValueError(
            f"the robot cannot hold itself up: to stand, joint {standing!r} needs {to_stand:.3g} N m and has "
            f"{most:.3g}. Check its masses and torque limits, or give a --pose with straighter legs"
        )
    notes.add(
        f"it may be too weak to walk: for a step, {stepping} needs {for_a_step:.3g} N m and has {has:.3g}"
    )


def _set_angle(model: mujoco.MjModel, data: mujoco.MjData, joint: int, angle: float) -> None:
    name, (low, high) = model.joint(joint).name, model.jnt_range[joint]
    if model.jnt_limited[joint] and not low <= angle <= high:
        raise ValueError(f"joint {name!r} cannot stand at {angle}: its range is {low:g} to {high:g}")
    data.joint(joint).qpos = angle


def _knees(model: mujoco.MjModel, data: mujoco.MjData, feet: list[Foot]) -> dict[str, float]:
    """Each leg's knee, with the sign that bends it further."""
    knees = {}
    for foot in feet:
        leg = foot.leg
        knee = anatomy.knee(data, leg)
        ankle = anatomy.below_knee(data, leg)
        end = data.xanchor[ankle[0]] if ankle else foot.position(data)
        hip = data.xanchor[(anatomy.swinging(data, leg) or leg.joints)[0]]
        motion = np.cross(data.xaxis[knee], end - data.xanchor[knee])
        knees[model.joint(knee).name] = 1.0 if motion @ (hip - end) >= 0 else -1.0
    return knees
