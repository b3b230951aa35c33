"""Tells robots that `walk` would misread, such as humanoids and those on wheels, from those that it knows."""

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
    """Refuses a robot with fewer than four legs."""
    if len({leg.joints[-1] for leg in legs}) >= max(4, len(legs)):
        return
    found = ", ".join(leg.name for leg in legs) or "none"
    wheels = _all_wheels(model, data, root)
    hint = f"It cannot drive wheels, as on {listed(wheels)}" if wheels else "See --feet"
    raise ValueError(f"walk needs four or more legs, each with one foot, and found: {found}. {hint}")


def check_legs(
    model: mujoco.MjModel, data: mujoco.MjData, legs: list[Leg], were_named: bool, notes: Notes
) -> None:
    """Refuses limbs that are no legs. If the user named them as feet, it only says so. `data` is upright."""
    if misfit := _misfit(model, data, legs):
        if not were_named:
            raise ValueError(f"{misfit}. To train on those as feet all the same, name every foot with --feet")
        notes.add(f"{misfit}. It takes them for feet, as --feet asks")
        return
    if wheels := _all_wheels(model, data, model.body_rootid[legs[0].body]):
        notes.add("walk cannot drive wheels, so it treats these as any other joint", *wheels)
    # A humanoid that is drawn lying down has the shape of an animal with short forelegs.
    reaches = [_own_reach(data, leg, legs) for leg in legs]
    doubtful = [
        leg.name
        for leg, reach in zip(legs, reaches, strict=True)
        if reach < _SHORTER * max(reaches) or _SOUNDS_LIKE_A_HAND.search(leg.name)
    ]
    if doubtful and not were_named:
        notes.add("took for feet what may be hands, though walk cannot train a humanoid", *doubtful)


def _misfit(model: mujoco.MjModel, data: mujoco.MjData, legs: list[Leg]) -> str | None:
    wheels = [model.joint(leg.joints[-1]).name for leg in legs if _turns_a_wheel(model, data, leg.joints[-1])]
    if wheels:
        return f"walk cannot drive wheels, and would hold these joints like ankles: {listed(wheels)}"
    if arms := _arms(data, legs):
        return f"walk cannot train a humanoid, and these look like hands on arms: {listed(arms)}"
    if (count := len(anatomy.by_limb(data, legs))) < 4:
        toes = [leg.name for leg in legs]
        return f"walk needs four or more legs, and these are the toes of only {count}: {listed(toes)}"
    return None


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
