"""A standing pose for a robot that comes with none."""

import itertools

import mujoco
import numpy as np
from mujoco import minimize

from abreast.scene.legged.anatomy import Leg, swings_forwards

_BEND = 0.73
"""A standing leg's height, as a share of its full length."""
_OVERSHOOT = 0.05
"""Limits are soft, so a keyframe taken from a simulation may lie this far beyond them."""


def standing_key(model: mujoco.MjModel, joints: list[int]) -> int:
    """The first keyframe that poses the joints within their ranges, or -1. "stand" and "home" come first."""
    at = model.jnt_qposadr[joints]
    low, high = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-np.inf, np.inf]).T
    poses = [
        key
        for key, angles in enumerate(model.key_qpos[:, at])
        # A keyframe that gives no angles holds the model's own, which only counts if it is named for it.
        if (_is_named_to_stand(model, key) or (angles != model.qpos0[at]).any())
        and np.allclose(angles, angles.clip(low, high), atol=_OVERSHOOT)
    ]
    return min(poses, key=lambda key: not _is_named_to_stand(model, key), default=-1)


def _is_named_to_stand(model: mujoco.MjModel, key: int) -> bool:
    return model.key(key).name.lower().startswith(("stand", "home"))


def foot_position(data: mujoco.MjData, leg: Leg, local: np.ndarray) -> np.ndarray:
    """Where a point in the frame of a leg's last body is in the world."""
    return data.xpos[leg.body] + data.xmat[leg.body].reshape(3, 3) @ local


def leg_length(data: mujoco.MjData, leg: Leg, foot: np.ndarray) -> float:
    """Stretched out from the first joint that swings it forwards, and seen from the side."""
    joints = [joint for joint in leg.joints if swings_forwards(data, joint)]
    points = np.vstack([data.xanchor[joints or leg.joints], foot_position(data, leg, foot)])
    return float(np.linalg.norm(np.diff(points, axis=0) * [1, not joints, 1], axis=1).sum())


def stand(model: mujoco.MjModel, data: mujoco.MjData, legs: list[Leg], feet: list[np.ndarray]) -> None:
    """Bends the legs to put each foot under its hip, and all of them around the centre of mass."""
    swinging = [[joint for joint in leg.joints if swings_forwards(data, joint)] for leg in legs]
    if min(map(len, swinging)) < 2:
        return
    hips = data.xanchor[[joints[0] for joints in swinging]]
    targets = np.array([foot_position(data, leg, foot) for leg, foot in zip(legs, feet, strict=True)])
    targets[:, 2] = (
        hips[:, 2] - _BEND * np.array(list(map(leg_length, [data] * len(legs), legs, feet)))
    ).max()
    middle = hips[:, 0].mean()
    for _ in range(2):
        mujoco.mj_comPos(model, data)
        targets[:, 0] = hips[:, 0] - middle + data.subtree_com[model.body_rootid[legs[0].body], 0]
        for leg, foot, target in zip(legs, feet, targets, strict=True):
            _reach(model, data, leg, foot, target, middle)


def _reach(
    model: mujoco.MjModel, data: mujoco.MjData, leg: Leg, foot: np.ndarray, target: np.ndarray, middle: float
) -> None:
    """Of the poses that reach the target, takes the least bent, and where it may, with the knee inwards."""
    at = model.jnt_qposadr[leg.joints]
    low, high = np.where(model.jnt_limited[leg.joints, None], model.jnt_range[leg.joints], [-np.pi, np.pi]).T

    def miss(angles: np.ndarray) -> np.ndarray:
        data.qpos[at] = angles
        mujoco.mj_kinematics(model, data)
        return foot_position(data, leg, foot) - target

    def cost(angles: np.ndarray) -> float:
        error = np.linalg.norm(miss(angles))
        knee_out = (data.xanchor[leg.joints[-1], 0] - target[0]) * (target[0] - middle) > 0
        return float(1e3 * error + angles @ angles + knee_out)

    def residuals(columns: np.ndarray) -> np.ndarray:
        return np.transpose([miss(angles) for angles in columns.T])

    starts = [
        np.clip([*np.zeros(len(at) - 2), *bend], low, high) for bend in itertools.product((-1, 1), repeat=2)
    ]
    found = [minimize.least_squares(start, residuals, [low, high], verbose=0)[0] for start in starts]
    miss(min(found, key=cost).round(3))
