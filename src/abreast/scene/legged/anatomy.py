"""Finds a robot's legs and its mirror. It stands facing along x, with z up."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjtObj

from abreast.scene.names import find, twin_name

_SOUNDS_LIKE_A_FOOT = re.compile("foot|toe|paw", re.IGNORECASE)
_FLIP = np.array([1, -1, 1])
_TOE = 0.25
"""The longest toe or finger, as a share of its limb."""


class Leg(NamedTuple):
    """A limb, from the base to what may be a foot."""

    name: str
    """Of the foot."""
    joints: list[int]
    """From the base outwards."""
    end: int
    """The geom that is, or ends in, the foot; or -1 if the last link has no shape."""
    body: int
    wheel: int | None = None
    """The joint of the wheel that it ends in, which is not among its `joints`."""


def find_limbs(model: mujoco.MjModel, data: mujoco.MjData, root: int, feet: Sequence[str]) -> list[Leg]:
    """The limbs that end in `feet`, or else those of `root`'s robot that are most like legs."""
    if feet:
        return [_named_leg(model, data, root, name) for name in feet]
    moving = [
        body
        for body in range(root + 1, model.nbody)
        if model.body_rootid[body] == root and model.body_jntnum[body]
    ]
    tips = set(moving) - set(model.body_weldid[model.body_parentid[moving]])
    limbs = [limb_up_to(model, data, tip) for tip in sorted(tips)]
    limbs = [limb for limb in limbs if len(limb.joints) >= 2]
    named = [limb for limb in limbs if _SOUNDS_LIKE_A_FOOT.search(limb.name)]
    # Arms, heads and tails start higher up than legs, or end higher up.
    drops = [data.xpos[root, 2] - far_point(data, limb)[2] for limb in limbs]
    lowest = [limb for limb, drop in zip(limbs, drops, strict=True) if drop >= 0.6 * max(drops)]
    return _paired(data, next((legs for legs in (named, lowest) if len(legs) >= 4), limbs))


def _paired(data: mujoco.MjData, legs: list[Leg]) -> list[Leg]:
    """Legs come in pairs of one length, which tells them from an arm or a tail that hangs as low."""
    limbs = by_limb(data, legs)
    reaches = np.array([max(reach(data, end, end.joints) for end in ends) for ends in limbs])
    counts = np.array([max(len(end.joints) for end in ends) for ends in limbs])
    are_alike = np.isclose(reaches[:, None], reaches, rtol=0.1) & (counts[:, None] == counts)
    paired = [ends for ends, alike in zip(limbs, are_alike, strict=True) if alike.sum() > 1]
    if not paired or len(paired) == 3:  # Three alike have a fourth that is a little different.
        return legs
    return [leg for leg in legs if any(leg in ends for ends in paired)]


def by_limb(data: mujoco.MjData, legs: list[Leg]) -> list[list[Leg]]:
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


def reach(data: mujoco.MjData, leg: Leg, joints: list[int]) -> float:
    """The length of a limb from joint to joint, along its last `joints`, and on to its end."""
    points = np.vstack([data.xanchor[joints], far_point(data, leg)])
    return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())


def knee(data: mujoco.MjData, leg: Leg) -> int:
    """The joint that is nearest to halfway along a limb."""
    half = reach(data, leg, leg.joints) / 2
    misses = {joint: abs(reach(data, leg, leg.joints[i:]) - half) for i, joint in enumerate(leg.joints)}
    return min(reversed(leg.joints[1:] or leg.joints), key=misses.__getitem__)


def below_knee(data: mujoco.MjData, leg: Leg) -> list[int]:
    """The joints of a leg's ankle and toes."""
    return leg.joints[leg.joints.index(knee(data, leg)) + 1 :]


def limb_up_to(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> Leg:
    """The limb that ends in a jointed body and all that is fixed to it."""
    return _limb(model, data, np.flatnonzero(model.body_weldid == body))


def _named_leg(model: mujoco.MjModel, data: mujoco.MjData, root: int, name: str) -> Leg:
    geom = mujoco.mj_name2id(model, mjtObj.mjOBJ_GEOM, name)
    body = model.geom_bodyid[geom] if geom >= 0 else find(model, mjtObj.mjOBJ_BODY, name)
    if model.body_rootid[body] != root or model.body_weldid[body] == root:
        raise ValueError(f"foot {name!r} is not at the end of a leg")
    leg = _limb(model, data, np.array([body]))
    return leg._replace(name=name, end=geom if geom >= 0 else leg.end)


def _limb(model: mujoco.MjModel, data: mujoco.MjData, bodies: np.ndarray) -> Leg:
    """The limb that ends in these welded bodies."""
    last, joints = model.body_weldid[bodies[0]], list[int]()
    dof = model.body_dofadr[last] + model.body_dofnum[last] - 1
    while model.jnt_type[model.dof_jntid[dof]] != mujoco.mjtJoint.mjJNT_FREE.value:
        joints.insert(0, int(model.dof_jntid[dof]))
        dof = model.dof_parentid[dof]
    anchor, own = data.xanchor[joints[-1]], np.isin(model.geom_bodyid, bodies)
    solid = own & (model.geom_contype | model.geom_conaffinity).astype(bool)
    solid |= own & np.isin(np.arange(model.ngeom), [model.pair_geom1, model.pair_geom2])
    if not (geoms := np.flatnonzero(solid if solid.any() else own)).size:
        body = bodies[np.linalg.norm(data.xpos[bodies] - anchor, axis=1).argmax()]
        return Leg(model.body(body).name, joints, -1, int(body))
    end = geoms[np.linalg.norm(data.geom_xpos[geoms] - anchor, axis=1).argmax()]
    body = int(model.geom_bodyid[end])
    return Leg(model.geom(end).name or model.body(body).name or f"foot_{body}", joints, int(end), body)


def far_point(data: mujoco.MjData, leg: Leg) -> np.ndarray:
    """Where a limb ends: the middle of its last geom, or else its last body."""
    return data.xpos[leg.body] if leg.end < 0 else data.geom_xpos[leg.end]


def swings_forwards(data: mujoco.MjData, joint: int) -> bool:
    """Whether a joint's axis lies across the robot, as a knee's does."""
    return abs(data.xaxis[joint, 1]) > 0.7


def turn_upright(model: mujoco.MjModel, data: mujoco.MjData, root: int, legs: list[Leg]) -> bool:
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


def trot(feet: np.ndarray) -> list[int]:
    """For each foot's position, 1 or -1: neighbours along a side, and across the body, take turns."""
    side = np.where(feet[:, 1] > feet[:, 1].mean(), 1, -1)
    ahead = [(feet[side == own, 0] > x).sum() for own, x in zip(side, feet[:, 0], strict=True)]
    return (side * (-1) ** np.array(ahead)).tolist()


def find_mirror(
    model: mujoco.MjModel, data: mujoco.MjData, root: int, legs: list[Leg]
) -> dict[str, str] | None:
    """The parts of names to swap, if each joint has a mirror image in another, or in itself."""
    joints = np.flatnonzero((model.body_rootid[model.jnt_bodyid] == root) & (model.jnt_bodyid != root))
    anchors, axes = data.xanchor[joints] - data.xpos[root], data.xaxis[joints]
    gaps = np.linalg.norm(anchors[:, None] - anchors * _FLIP, axis=2)
    gaps[np.abs(axes @ (axes * _FLIP).T) < 0.999] = np.inf
    twins = dict(zip(joints, joints[gaps.argmin(1)], strict=True))
    is_paired = all(twins[twin] == joint for joint, twin in twins.items())
    feet = {leg.joints[-1]: leg.name for leg in legs}
    if (
        gaps.min(1).max() > 0.03 * np.ptp(anchors, axis=0).max()
        or not is_paired
        or {twins[j] for j in feet} != set(feet)
    ):
        return None
    pairs = {model.joint(joint).name: model.joint(twin).name for joint, twin in twins.items()}
    pairs |= {name: feet[twins[joint]] for joint, name in feet.items()}
    words = [
        itertools.zip_longest(*(re.split(r"[\W_]+", name) for name in pair), fillvalue="")
        for pair in pairs.items()
    ]
    short = dict(sorted({(min(pair), max(pair)) for pair in itertools.chain(*words) if pair[0] != pair[1]}))
    if all(short) and all(twin_name(short, name) == twin for name, twin in pairs.items()):
        return short
    return {name: twin for name, twin in pairs.items() if name <= twin}
