"""A standing pose for a robot that comes with none, and the torques that hold a pose."""

import itertools

import mujoco
import numpy as np
from mujoco import minimize

from abreast.scene.legged.anatomy import knee, swinging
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


def sprawls(data: mujoco.MjData, feet: list[Foot]) -> bool:
    """Whether the legs are like an insect's, and not under the body as a dog's are."""
    return len(feet) > 2 and any(len(swinging(data, foot.leg)) < 2 for foot in feet)


def leg_lengths(data: mujoco.MjData, feet: list[Foot]) -> np.ndarray:
    """Stretched out. A leg under the body counts from its first joint that swings forwards, side on."""
    is_sprawled = sprawls(data, feet)
    lengths = []
    for foot in feet:
        joints = [] if is_sprawled else swinging(data, foot.leg)
        points = np.vstack([data.xanchor[joints or foot.leg.joints], foot.position(data)])
        links = np.diff(points, axis=0) * [1, not joints, 1]
        if foot.sole:
            links[-1, 0] = 0  # A sole stays level.
        lengths.append(np.linalg.norm(links, axis=1).sum())
    return np.array(lengths)


def heights_to_try(data: mujoco.MjData, feet: list[Foot]) -> tuple[float, ...]:
    """A standing leg's height, as a share of its length: the best for walking, then for weaker motors."""
    if sprawls(data, feet):
        return (0.4,)
    if len(feet) == 2:
        return (0.96,) if feet[0].sole else (0.85, 0.92)
    return 0.73, 0.82, 0.9


def stand(model: mujoco.MjModel, data: mujoco.MjData, feet: list[Foot], height: float) -> None:
    """Bends the legs to a share of their length."""
    if sprawls(data, feet):
        _stand_sprawled(model, data, feet, height)
    elif all(len(swinging(data, foot.leg)) >= 2 for foot in feet):
        _stand_upright(model, data, feet, height)


def _stand_upright(model: mujoco.MjModel, data: mujoco.MjData, feet: list[Foot], height: float) -> None:
    """Each foot is under its hip, and all are around the centre of mass. Knees point inwards, or ahead."""
    hips = data.xanchor[[swinging(data, foot.leg)[0] for foot in feet]]
    targets = np.array([foot.position(data) for foot in feet])
    targets[:, 2] = (hips[:, 2] - height * leg_lengths(data, feet)).max()
    offsets = hips[:, 0] - hips[:, 0].mean()
    is_biped = len(feet) == 2
    # Bending the legs moves the centre of mass, so it takes a few rounds.
    for _ in range(3 if is_biped else 2):
        mujoco.mj_comPos(model, data)
        targets[:, 0] = offsets + data.subtree_com[model.body_rootid[feet[0].leg.body], 0]
        for foot, target, offset in zip(feet, targets, offsets, strict=True):
            if is_biped:
                foot = foot._replace(leg=foot.leg._replace(joints=swinging(data, foot.leg)))
            _place_foot(model, data, foot, target, np.array([1 if is_biped else -offset, 0, 0]))


def _stand_sprawled(model: mujoco.MjModel, data: mujoco.MjData, feet: list[Foot], height: float) -> None:
    """Each foot is out to its side, below a knee that points up. Legs that are drawn so stay as they are."""
    hips = data.xanchor[[foot.leg.joints[0] for foot in feet]]
    outwards = np.array([foot.position(data) for foot in feet]) - hips
    lengths = leg_lengths(data, feet)
    if (outwards[:, 2] < -0.25 * lengths).all():
        return
    outwards[:, 2] = 0
    targets = hips + outwards * (_SPRAWL * lengths / np.linalg.norm(outwards, axis=1))[:, None]
    targets[:, 2] = (hips[:, 2] - height * lengths).max()
    for foot, target in zip(feet, targets, strict=True):
        _place_foot(model, data, foot, target, np.array([0, 0, 1]))


def _place_foot(
    model: mujoco.MjModel, data: mujoco.MjData, foot: Foot, target: np.ndarray, towards: np.ndarray
) -> None:
    """Of the poses that reach the target, takes the least bent, and where it may, with the knee `towards`."""
    leg = foot.leg
    at = model.jnt_qposadr[leg.joints]
    low, high = np.where(model.jnt_limited[leg.joints, None], model.jnt_range[leg.joints], [-np.pi, np.pi]).T
    middle = knee(data, leg)

    def miss(angles: np.ndarray) -> np.ndarray:
        data.qpos[at] = angles
        mujoco.mj_kinematics(model, data)
        gap = foot.position(data) - target
        slope = data.xmat[leg.body, 6:] @ foot.sole.axes[:, 0] if foot.sole else 0
        return np.append(gap, slope)

    def cost(angles: np.ndarray) -> float:
        error = np.linalg.norm(miss(angles))
        hip = data.xanchor[leg.joints[0]]
        along = (target - hip) / np.linalg.norm(target - hip)
        out = data.xanchor[middle] - hip
        is_knee_reversed = (out - along * (along @ out)) @ towards < 0
        return float(1e3 * error + angles @ angles + is_knee_reversed)

    def residuals(columns: np.ndarray) -> np.ndarray:
        return np.transpose([miss(angles) for angles in columns.T])

    # From a straight leg the search could go either way, so it starts from each bend of the hip and the knee.
    starts = np.zeros((4, len(at)))
    index = max(leg.joints.index(middle), 1)
    starts[:, index - 1 : index + 1] = list(itertools.product((-1, 1), repeat=2))
    found = [minimize.least_squares(x, residuals, [low, high], verbose=0)[0] for x in starts.clip(low, high)]
    miss(min(found, key=cost).round(3))


def holding_torques(model: mujoco.MjModel, data: mujoco.MjData, feet: list[Foot], load: float) -> np.ndarray:
    """For each degree of freedom, what holds the pose while each foot bears `load` times its share."""
    data.qvel = 0
    mujoco.mj_fwdPosition(model, data)
    mujoco.mj_fwdVelocity(model, data)
    jacobians = np.zeros((len(feet), 3, model.nv))
    for foot, jacobian in zip(feet, jacobians, strict=True):
        mujoco.mj_jac(model, data, jacobian, None, foot.position(data), foot.leg.body)
    upwards = jacobians[:, 2]
    first = model.body_dofadr[model.body_rootid[feet[0].leg.body]]
    base = slice(first, first + 6)
    shares = np.linalg.lstsq(upwards[:, base].T, data.qfrc_bias[base], rcond=None)[0]
    return data.qfrc_bias - data.qfrc_passive - load * shares @ upwards
