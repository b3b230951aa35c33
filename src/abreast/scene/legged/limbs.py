"""Finds a robot's legs: it tells them from arms and tails, and their feet from toes and wheels."""

import re
from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco import mjtObj

from abreast.scene.editing.notes import Notes, listed
from abreast.scene.legged.anatomy import Leg, ankle_pitches, far_point, knee, reach, shapes_of
from abreast.scene.names import find

_SOUNDS_LIKE_A_FOOT = re.compile("foot|toe|paw", re.IGNORECASE)
_SOUNDS_LIKE_A_WHEEL = re.compile("wheel|tyre", re.IGNORECASE)
_SOUNDS_LIKE_A_HAND = re.compile("(?<![a-z])(hand|palm)(?![a-z])|finger|thumb|gripper", re.IGNORECASE)
_FULL_TURN = 6.0
_TOE = 0.25
"""The longest toe or finger, as a share of its limb."""
_HIGHER = 0.3
"""How far above the legs an arm starts and ends, as a share of a leg's reach."""
_SHORTER = 0.85
"""The share of the longest limb's reach below which another may be an arm."""


def find_legs(
    spec: mujoco.MjSpec,
    model: mujoco.MjModel,
    data: mujoco.MjData,
    root: int,
    feet: Sequence[str],
    notes: Notes,
) -> list[Leg]:
    """The limbs that `root`'s robot walks on: those that end in `feet`, if the user has named any.

    It leaves the robot upright, in `spec` and in `data`.
    """
    limbs = [_named_leg(model, data, root, name) for name in feet] or _likely_legs(model, data, root)
    _check_leg_count(model, data, root, limbs)
    if _turn_upright(model, data, root, _sure_legs(data, limbs) or limbs):
        spec.bodies[root].quat = data.xquat[root]
        spec.bodies[root].alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
        forward, _, up = map(_nearest_axis, data.xmat[root].reshape(3, 3))
        turned = "turned the base, so that the legs hang down and swing forwards"
        notes.add(f"{turned}: its {forward} is forward, and its {up} is up")

    arms = _arms(data, limbs)
    legs = limbs
    if not feet:
        legs = _without_toes(model, data, [limb for limb in limbs if limb.name not in arms])
        sure = _sure_legs(data, legs)
        if doubtful := [leg.name for leg in legs if leg not in sure]:
            notes.add("took for feet what may be hands", *doubtful)
    if arms:
        notes.add("took for feet, as --feet asks, what look like hands" if feet else "hands", *arms)

    legs = [_with_wheel(model, data, leg) for leg in legs]
    if any(leg.wheel is not None and len(leg.joints) < 2 for leg in legs):
        legs = []  # A wheel that is only steered or sprung is on no leg.
    _check_leg_count(model, data, root, legs)
    on_legs = [model.joint(leg.wheel).name for leg in legs if leg.wheel is not None]
    if on_legs:
        notes.add("wheels, which get speed targets", *on_legs)
    if others := [name for name in _all_wheels(model, data, root) if name not in on_legs]:
        notes.add("these wheels are on no leg, so they are held as any other joint", *others)
    return legs


def _nearest_axis(direction: np.ndarray) -> str:
    axis = np.abs(direction).argmax()
    return "-+"[int(direction[axis] > 0)] + "xyz"[axis]


def _check_leg_count(model: mujoco.MjModel, data: mujoco.MjData, root: int, legs: list[Leg]) -> None:
    """Refuses a robot with fewer than two legs."""
    if len({leg.joints[-1] for leg in legs}) >= max(2, len(legs)):
        return
    found = ", ".join(leg.name for leg in legs) or "none"
    wheels = _all_wheels(model, data, root)
    hint = f"It drives only wheels that are on legs, unlike {listed(wheels)}" if wheels else "See --feet"
    raise ValueError(f"walk needs two or more legs, each with one foot, and found: {found}. {hint}")


def _named_leg(model: mujoco.MjModel, data: mujoco.MjData, root: int, name: str) -> Leg:
    geom = mujoco.mj_name2id(model, mjtObj.mjOBJ_GEOM, name)
    body = model.geom_bodyid[geom] if geom >= 0 else find(model, mjtObj.mjOBJ_BODY, name)
    if model.body_rootid[body] != root or model.body_weldid[body] == root:
        raise ValueError(f"foot {name!r} is not at the end of a leg")
    leg = _limb(model, data, np.array([body]))
    return leg._replace(name=name, end=geom if geom >= 0 else leg.end)


def _likely_legs(model: mujoco.MjModel, data: mujoco.MjData, root: int) -> list[Leg]:
    """The limbs that are most like legs. A biped's arms may still be among them."""
    moving = np.flatnonzero((model.body_rootid == root) & (model.body_jntnum > 0))[1:]  # Less the root.
    tips = set(moving) - set(model.body_weldid[model.body_parentid[moving]])
    limbs = [_limb(model, data, np.flatnonzero(model.body_weldid == tip)) for tip in sorted(tips)]
    limbs = [limb for limb in limbs if len(limb.joints) >= 2]
    named = [limb for limb in limbs if _SOUNDS_LIKE_A_FOOT.search(limb.name)]
    # Arms, heads and tails start higher up than legs, or end higher up.
    drops = [data.xpos[root, 2] - far_point(data, limb)[2] for limb in limbs]
    lowest = [limb for limb, drop in zip(limbs, drops, strict=True) if drop >= 0.6 * max(drops)]
    return _paired(data, next((legs for legs in (named, lowest) if len(legs) >= 4), limbs))


def _limb(model: mujoco.MjModel, data: mujoco.MjData, bodies: np.ndarray) -> Leg:
    """The limb that ends in these welded bodies."""
    last, joints = model.body_weldid[bodies[0]], list[int]()
    dof = model.body_dofadr[last] + model.body_dofnum[last] - 1
    while model.jnt_type[model.dof_jntid[dof]] != mujoco.mjtJoint.mjJNT_FREE.value:
        joints.insert(0, int(model.dof_jntid[dof]))
        dof = model.dof_parentid[dof]
    anchor = data.xanchor[joints[-1]]
    if not len(geoms := shapes_of(model, bodies)):
        body = bodies[np.linalg.norm(data.xpos[bodies] - anchor, axis=1).argmax()]
        return Leg(model.body(body).name, joints, -1, int(body))
    end = geoms[np.linalg.norm(data.geom_xpos[geoms] - anchor, axis=1).argmax()]
    body = int(model.geom_bodyid[end])
    return Leg(model.geom(end).name or model.body(body).name or f"foot_{body}", joints, int(end), body)


def _paired(data: mujoco.MjData, legs: list[Leg]) -> list[Leg]:
    """Legs come in pairs of one length, which tells them from an arm or a tail that hangs as low."""
    limbs = _by_limb(data, legs)
    reaches = np.array([max(reach(data, end, end.joints) for end in ends) for ends in limbs])
    counts = np.array([max(len(end.joints) for end in ends) for ends in limbs])
    are_alike = np.isclose(reaches[:, None], reaches, rtol=0.1) & (counts[:, None] == counts)
    paired = [ends for ends, alike in zip(limbs, are_alike, strict=True) if alike.sum() > 1]
    if not paired or len(paired) == 3:  # Three alike have a fourth that is a little different.
        return legs
    return [leg for leg in legs if any(leg in ends for ends in paired)]


def _by_limb(data: mujoco.MjData, legs: list[Leg]) -> list[list[Leg]]:
    """Groups those that part only near their ends, as toes and fingers do."""

    def is_toe_beside(leg: Leg, other: Leg) -> bool:
        own = [joint for joint in leg.joints if joint not in other.joints]
        return reach(data, leg, own) < _TOE * reach(data, leg, leg.joints)

    limbs: list[list[Leg]] = []
    for leg in legs:
        if shared := next((ends for ends in limbs if is_toe_beside(leg, ends[0])), None):
            shared.append(leg)
        else:
            limbs.append([leg])
    return limbs


def _sure_legs(data: mujoco.MjData, limbs: list[Leg]) -> list[Leg]:
    """The longest limbs, unless they are named as hands: legs, whichever way up the robot is drawn."""
    reaches = [_reach_from_hip(data, limb, limbs) for limb in limbs]
    longest = [limb for limb, own in zip(limbs, reaches, strict=True) if own >= _SHORTER * max(reaches)]
    return [limb for limb in longest if not _SOUNDS_LIKE_A_HAND.search(limb.name)]


def _turn_upright(model: mujoco.MjModel, data: mujoco.MjData, root: int, legs: list[Leg]) -> bool:
    """For a model drawn along other axes. Legs that sprawl say nothing of those, and leave it as it is."""
    drops = np.array([far_point(data, leg) - data.xanchor[leg.joints[0]] for leg in legs])
    knees = np.abs(data.xaxis[[knee(data, leg) for leg in legs]])
    drop, across = drops.mean(0) / np.linalg.norm(drops, axis=1).mean(), knees.mean(0)
    vertical, lateral = np.abs(drop).argmax(), across.argmax()
    if abs(drop[vertical]) < 0.8 or across[lateral] < 0.9 or vertical == lateral:
        return False
    up, left = -np.sign(drop[vertical]) * np.eye(3)[vertical], np.eye(3)[lateral]
    left *= np.cross(left, up).sum()
    mujoco.mju_mat2Quat(turn := np.zeros(4), np.ravel([np.cross(left, up), left, up]))
    quat = data.joint(model.body_jntadr[root]).qpos[3:]
    mujoco.mju_mulQuat(quat, turn, quat.copy())
    mujoco.mj_kinematics(model, data)
    return abs(turn[0]) < 0.99


def _with_wheel(model: mujoco.MjModel, data: mujoco.MjData, leg: Leg) -> Leg:
    *others, last = leg.joints
    return leg._replace(joints=others, wheel=last) if _turns_a_wheel(model, data, last) else leg


def _without_toes(model: mujoco.MjModel, data: mujoco.MjData, legs: list[Leg]) -> list[Leg]:
    """A biped's legs end at its ankles."""
    limbs = _by_limb(data, legs)
    if len(limbs) != 2:
        return legs
    ankles = []
    for first, *others in limbs:
        joints = [joint for joint in first.joints if all(joint in other.joints for other in others)]
        low = ankle_pitches(data, first)
        is_foot_short = reach(data, first, low) < reach(data, first, first.joints) / 4
        if len(low) > 1 and is_foot_short:
            joints = [joint for joint in joints if joint < low[-1]]
        foot = np.flatnonzero(model.body_weldid == model.jnt_bodyid[joints[-1]])
        ankles.append(_limb(model, data, foot))
    return ankles


def _arms(data: mujoco.MjData, legs: list[Leg]) -> list[str]:
    """The limbs that both start and end well above the one that reaches lowest."""
    starts = np.array([data.xanchor[_joints_from_hip(data, leg, legs)[0], 2] for leg in legs])
    ends = np.array([far_point(data, leg)[2] for leg in legs])
    lowest = ends.argmin()
    step = _HIGHER * _reach_from_hip(data, legs[lowest], legs)
    is_arm = (starts > starts[lowest] + step) & (ends > ends[lowest] + step)
    return [leg.name for leg, is_one in zip(legs, is_arm, strict=True) if is_one]


def _joints_from_hip(data: mujoco.MjData, leg: Leg, legs: list[Leg]) -> list[int]:
    """A limb's joints from its hip or shoulder on, without those of a spine that other limbs hang on too."""
    others = [end for ends in _by_limb(data, legs) if leg not in ends for end in ends]
    shared = {joint for other in others for joint in other.joints}
    return [joint for joint in leg.joints if joint not in shared] or leg.joints[-1:]


def _reach_from_hip(data: mujoco.MjData, leg: Leg, legs: list[Leg]) -> float:
    return reach(data, leg, _joints_from_hip(data, leg, legs))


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
