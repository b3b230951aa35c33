"""A standing pose for a robot that comes with none, and the torques that hold a pose."""

import itertools

import mujoco
import numpy as np
from mujoco import minimize

from abreast.scene.legged.anatomy import Leg, knee, swings_forwards
from abreast.scene.legged.shapes import Foot

_SPRAWL = 0.5
"""How far out from its hip a leg that sprawls has its foot, as a share of its length."""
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


def foot_position(data: mujoco.MjData, leg: Leg, foot: Foot) -> np.ndarray:
    """Where a foot's centre is in the world."""
    return data.xpos[leg.body] + data.xmat[leg.body].reshape(3, 3) @ foot.centre


def swinging(data: mujoco.MjData, leg: Leg) -> list[int]:
    """The joints that swing a leg forwards."""
    return [joint for joint in leg.joints if swings_forwards(data, joint)]


def sprawls(data: mujoco.MjData, legs: list[Leg]) -> bool:
    """Whether the legs are like an insect's, and not under the body as a dog's are."""
    return len(legs) > 2 and any(len(swinging(data, leg)) < 2 for leg in legs)


def leg_length(data: mujoco.MjData, leg: Leg, foot: Foot, is_sprawled: bool) -> float:
    """Stretched out. A leg under the body counts from its first joint that swings forwards, side on."""
    joints = [] if is_sprawled else swinging(data, leg)
    points = np.vstack([data.xanchor[joints or leg.joints], foot_position(data, leg, foot)])
    links = np.diff(points, axis=0) * [1, not joints, 1]
    if foot.sole:
        links[-1, 0] = 0  # A sole stays level.
    return float(np.linalg.norm(links, axis=1).sum())


def heights_to_try(data: mujoco.MjData, legs: list[Leg], feet: list[Foot]) -> tuple[float, ...]:
    """A standing leg's height, as a share of its length: the best for walking, then for weaker motors."""
    if sprawls(data, legs):
        return (0.4,)
    if len(legs) == 2:
        return (0.96,) if feet[0].sole else (0.85, 0.92)
    return 0.73, 0.82, 0.9


def stand(
    model: mujoco.MjModel, data: mujoco.MjData, legs: list[Leg], feet: list[Foot], height: float
) -> None:
    """Bends the legs to a share of their length."""
    if sprawls(data, legs):
        _stand_sprawled(model, data, legs, feet, height)
    elif all(len(swinging(data, leg)) >= 2 for leg in legs):
        _stand_upright(model, data, legs, feet, height)


def _stand_upright(
    model: mujoco.MjModel, data: mujoco.MjData, legs: list[Leg], feet: list[Foot], height: float
) -> None:
    """Each foot is under its hip, and all are around the centre of mass. Knees point inwards, or ahead."""
    pairs = list(zip(legs, feet, strict=True))
    hips = data.xanchor[[swinging(data, leg)[0] for leg in legs]]
    targets = np.array([foot_position(data, leg, foot) for leg, foot in pairs])
    lengths = np.array([leg_length(data, leg, foot, False) for leg, foot in pairs])
    targets[:, 2] = (hips[:, 2] - height * lengths).max()
    offsets = hips[:, 0] - hips[:, 0].mean()
    is_biped = len(legs) == 2
    for _ in range(3 if is_biped else 2):
        mujoco.mj_comPos(model, data)
        targets[:, 0] = offsets + data.subtree_com[model.body_rootid[legs[0].body], 0]
        for (leg, foot), target, offset in zip(pairs, targets, offsets, strict=True):
            bent = leg._replace(joints=swinging(data, leg)) if is_biped else leg
            _reach(model, data, bent, foot, target, np.array([1 if is_biped else -offset, 0, 0]))


def _stand_sprawled(
    model: mujoco.MjModel, data: mujoco.MjData, legs: list[Leg], feet: list[Foot], height: float
) -> None:
    """Each foot is out to its side, below a knee that points up. Legs that are drawn so stay as they are."""
    pairs = list(zip(legs, feet, strict=True))
    hips = data.xanchor[[leg.joints[0] for leg in legs]]
    outwards = np.array([foot_position(data, leg, foot) for leg, foot in pairs]) - hips
    lengths = np.array([leg_length(data, leg, foot, True) for leg, foot in pairs])
    if (outwards[:, 2] < -0.25 * lengths).all():
        return
    outwards[:, 2] = 0
    targets = hips + outwards * (_SPRAWL * lengths / np.linalg.norm(outwards, axis=1))[:, None]
    targets[:, 2] = (hips[:, 2] - height * lengths).max()
    for (leg, foot), target in zip(pairs, targets, strict=True):
        _reach(model, data, leg, foot, target, np.array([0, 0, 1]))


def _reach(
    model: mujoco.MjModel, data: mujoco.MjData, leg: Leg, foot: Foot, target: np.ndarray, towards: np.ndarray
) -> None:
    """Of the poses that reach the target, takes the least bent, and where it may, with the knee `towards`."""
    at = model.jnt_qposadr[leg.joints]
    low, high = np.where(model.jnt_limited[leg.joints, None], model.jnt_range[leg.joints], [-np.pi, np.pi]).T
    middle = knee(data, leg)

    def miss(angles: np.ndarray) -> np.ndarray:
        data.qpos[at] = angles
        mujoco.mj_kinematics(model, data)
        gap = foot_position(data, leg, foot) - target
        slope = data.xmat[leg.body, 6:] @ foot.sole.axes[:, 0] if foot.sole else 0
        return np.append(gap, slope)

    def cost(angles: np.ndarray) -> float:
        error = np.linalg.norm(miss(angles))
        hip = data.xanchor[leg.joints[0]]
        along = (target - hip) / np.linalg.norm(target - hip)
        out = data.xanchor[middle] - hip
        return float(1e3 * error + angles @ angles + ((out - along * (along @ out)) @ towards < 0))

    def residuals(columns: np.ndarray) -> np.ndarray:
        return np.transpose([miss(angles) for angles in columns.T])

    starts = np.zeros((4, len(at)))
    index = max(leg.joints.index(middle), 1)
    starts[:, index - 1 : index + 1] = list(itertools.product((-1, 1), repeat=2))
    found = [minimize.least_squares(x, residuals, [low, high], verbose=0)[0] for x in starts.clip(low, high)]
    miss(min(found, key=cost).round(3))


def holding_torques(
    model: mujoco.MjModel, data: mujoco.MjData, legs: list[Leg], feet: list[Foot], load: float = 1
) -> np.ndarray:
    """For each degree of freedom, what holds the pose while each foot bears `load` times its share."""
    data.qvel = 0
    mujoco.mj_fwdPosition(model, data)
    mujoco.mj_fwdVelocity(model, data)
    jacobians = np.zeros((len(legs), 3, model.nv))
    for leg, foot, jacobian in zip(legs, feet, jacobians, strict=True):
        mujoco.mj_jac(model, data, jacobian, None, foot_position(data, leg, foot), leg.body)
    upwards = jacobians[:, 2]
    first = model.body_dofadr[model.body_rootid[legs[0].body]]
    base = slice(first, first + 6)
    shares = np.linalg.lstsq(upwards[:, base].T, data.qfrc_bias[base], rcond=None)[0]
    return data.qfrc_bias - data.qfrc_passive - load * shares @ upwards
