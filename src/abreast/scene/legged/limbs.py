"""Tells a robot's legs from its arms, and their feet from toes and wheels."""

import re

import mujoco
import numpy as np

from abreast.scene.editing.notes import Notes, listed
from abreast.scene.legged import anatomy
from abreast.scene.legged.anatomy import Leg

_SOUNDS_LIKE_A_WHEEL = re.compile("wheel|tyre", re.IGNORECASE)
_SOUNDS_LIKE_A_HAND = re.compile("(?<![a-z])(hand|palm)(?![a-z])|finger|thumb|gripper", re.IGNORECASE)
_FULL_TURN = 6.0
_HIGHER = 0.3
"""How far above the legs an arm starts and ends, as a share of a leg's reach."""
_SHORTER = 0.85
"""The share of the longest limb's reach below which another may be an arm."""


def check_leg_count(model: mujoco.MjModel, data: mujoco.MjData, root: int, legs: list[Leg]) -> None:
    """Refuses a robot with fewer than two legs."""
    if len({leg.joints[-1] for leg in legs}) >= max(2, len(legs)):
        return
    found = ", ".join(leg.name for leg in legs) or "none"
    wheels = _all_wheels(model, data, root)
    hint = f"It drives only wheels that are on legs, unlike {listed(wheels)}" if wheels else "See --feet"
    raise ValueError(f"walk needs two or more legs, each with one foot, and found: {found}. {hint}")


def longest(data: mujoco.MjData, limbs: list[Leg]) -> list[Leg]:
    """Those that are legs for certain, whichever way up the robot is drawn."""
    reaches = [_own_reach(data, limb, limbs) for limb in limbs]
    return [limb for limb, reach in zip(limbs, reaches, strict=True) if reach >= _SHORTER * max(reaches)]


def legs_among(
    model: mujoco.MjModel, data: mujoco.MjData, limbs: list[Leg], were_named: bool, notes: Notes
) -> list[Leg]:
    """The limbs that the robot walks on, which are all if the user named them. `data` is upright."""
    root = model.body_rootid[limbs[0].body]
    arms = _arms(data, limbs)
    legs = limbs
    if not were_named:
        legs = _without_toes(model, data, [limb for limb in limbs if limb.name not in arms])
        sure = longest(data, legs)
        if doubtful := [leg.name for leg in legs if leg not in sure or _SOUNDS_LIKE_A_HAND.search(leg.name)]:
            notes.add("took for feet what may be hands", *doubtful)
    if arms:
        notes.add("took for feet, as --feet asks, what look like hands" if were_named else "hands", *arms)

    legs = [_with_wheel(model, data, leg) for leg in legs]
    if any(leg.wheel is not None and len(leg.joints) < 2 for leg in legs):
        legs = []  # A wheel that is only steered or sprung is on no leg.
    check_leg_count(model, data, root, legs)
    on_legs = [model.joint(leg.wheel).name for leg in legs if leg.wheel is not None]
    if on_legs:
        notes.add("wheels, which get speed targets", *on_legs)
    if others := [name for name in _all_wheels(model, data, root) if name not in on_legs]:
        notes.add("these wheels are on no leg, so they are held as any other joint", *others)
    return legs


def _with_wheel(model: mujoco.MjModel, data: mujoco.MjData, leg: Leg) -> Leg:
    *others, last = leg.joints
    return leg._replace(joints=others, wheel=last) if _turns_a_wheel(model, data, last) else leg


def _without_toes(model: mujoco.MjModel, data: mujoco.MjData, legs: list[Leg]) -> list[Leg]:
    """A biped's legs end at its ankles."""
    limbs = anatomy.by_limb(data, legs)
    if len(limbs) != 2:
        return legs
    ankles = []
    for first, *others in limbs:
        joints = [joint for joint in first.joints if all(joint in other.joints for other in others)]
        low = [x for x in anatomy.below_knee(data, first) if anatomy.swings_forwards(data, x)]
        is_foot_short = anatomy.reach(data, first, low) < anatomy.reach(data, first, first.joints) / 4
        if len(low) > 1 and is_foot_short:
            joints = [joint for joint in joints if joint < low[-1]]
        ankles.append(anatomy.limb_up_to(model, data, model.jnt_bodyid[joints[-1]]))
    return ankles


def _arms(data: mujoco.MjData, legs: list[Leg]) -> list[str]:
    """The limbs that both start and end well above the one that reaches lowest."""
    starts = np.array([data.xanchor[_own_joints(data, leg, legs)[0], 2] for leg in legs])
    ends = np.array([anatomy.far_point(data, leg)[2] for leg in legs])
    lowest = ends.argmin()
    step = _HIGHER * _own_reach(data, legs[lowest], legs)
    is_arm = (starts > starts[lowest] + step) & (ends > ends[lowest] + step)
    return [leg.name for leg, is_one in zip(legs, is_arm, strict=True) if is_one]


def _own_joints(data: mujoco.MjData, leg: Leg, legs: list[Leg]) -> list[int]:
    """A limb's joints from its hip or shoulder on, without those of a spine that other limbs hang on too."""
    others = [end for ends in anatomy.by_limb(data, legs) if leg not in ends for end in ends]
    shared = {joint for other in others for joint in other.joints}
    return [joint for joint in leg.joints if joint not in shared] or leg.joints[-1:]


def _own_reach(data: mujoco.MjData, leg: Leg, legs: list[Leg]) -> float:
    return anatomy.reach(data, leg, _own_joints(data, leg, legs))


def _all_wheels(model: mujoco.MjModel, data: mujoco.MjData, root: int) -> list[str]:
    """The joints of a robot's wheels. One alone is more likely the flange of an arm."""
    joints = np.flatnonzero(model.body_rootid[model.jnt_bodyid] == root).tolist()
    wheels = [model.joint(joint).name for joint in joints if _turns_a_wheel(model, data, joint)]
    return wheels if len(wheels) > 1 else []


def _turns_a_wheel(model: mujoco.MjModel, data: mujoco.MjData, joint: int) -> bool:
    """Whether it is named so, or is a level hinge that goes right round, in the middle of what it turns."""
    body = model.jnt_bodyid[joint]
    axis = data.xaxis[joint]
    if model.jnt_type[joint] != mujoco.mjtJoint.mjJNT_HINGE.value:
        return False
    if _SOUNDS_LIKE_A_WHEEL.search(f"{model.joint(joint).name} {model.body(body).name}"):
        return True
    if abs(axis[2]) > 0.7 or (model.jnt_limited[joint] and np.ptp(model.jnt_range[joint]) < _FULL_TURN):
        return False
    geoms = np.flatnonzero(model.body_weldid[model.geom_bodyid] == body)
    if not len(geoms) or (model.body_weldid[model.body_parentid[model.jnt_bodyid]] == body).any():
        return False
    # A wheel's shapes reach equally far from its axle in each of four directions.
    across = np.linalg.svd(axis[None])[2][1:]
    outwards = np.vstack([across, -across])
    rotations = data.geom_xmat[geoms].reshape(-1, 3, 3)
    centres, halves = np.split(model.geom_aabb[geoms, :, None], 2, axis=1)
    offsets = (data.geom_xpos[geoms] - data.xanchor[joint])[..., None] + rotations @ centres
    rims = (outwards @ offsets + np.abs(outwards @ rotations) @ halves).max(0)
    return rims.min() > 0.65 * rims.max()
