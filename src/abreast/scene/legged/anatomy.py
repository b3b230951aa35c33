"""The parts and measures of a robot's legs, and its mirror. It stands facing along x, with z up."""

import itertools
import re
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from abreast.scene.names import twin_name
from abreast.scene.pairs import collides

_FLIP = np.array([1, -1, 1])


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


def far_point(data: mujoco.MjData, leg: Leg) -> np.ndarray:
    """Where a limb ends: the middle of its last geom, or else its last body."""
    return data.xpos[leg.body] if leg.end < 0 else data.geom_xpos[leg.end]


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


def swings_forwards(data: mujoco.MjData, joint: int) -> bool:
    """Whether a joint's axis lies across the robot, as a knee's does."""
    return abs(data.xaxis[joint, 1]) > 0.7


def swinging(data: mujoco.MjData, leg: Leg) -> list[int]:
    """The joints that swing a leg forwards."""
    return [joint for joint in leg.joints if swings_forwards(data, joint)]


def ankle_pitches(data: mujoco.MjData, leg: Leg) -> list[int]:
    """The joints below the knee that swing forwards."""
    return [joint for joint in below_knee(data, leg) if swings_forwards(data, joint)]


def shapes_of(model: mujoco.MjModel, bodies: ArrayLike) -> np.ndarray:
    """The geoms of these bodies that collide, or all of them if none does."""
    own = np.isin(model.geom_bodyid, bodies)
    solid = own & collides(model)
    return np.flatnonzero(solid if solid.any() else own)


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
    is_close = gaps.min(1).max() <= 0.03 * np.ptp(anchors, axis=0).max()
    feet = {leg.joints[-1]: leg.name for leg in legs}
    if not (is_close and is_paired and {twins[joint] for joint in feet} == set(feet)):
        return None
    pairs = {model.joint(joint).name: model.joint(twin).name for joint, twin in twins.items()}
    pairs |= {name: feet[twins[joint]] for joint, name in feet.items()}
    return _swaps(pairs)


def _swaps(pairs: dict[str, str]) -> dict[str, str]:
    """The words, such as "left" and "right", that turn each name into its twin's. Failing that, the names."""
    words = [
        itertools.zip_longest(*(re.split(r"[\W_]+", name) for name in pair), fillvalue="")
        for pair in pairs.items()
    ]
    short = dict(sorted({(min(pair), max(pair)) for pair in itertools.chain(*words) if pair[0] != pair[1]}))
    if all(short) and all(twin_name(short, name) == twin for name, twin in pairs.items()):
        return short
    return {name: twin for name, twin in pairs.items() if name <= twin}
