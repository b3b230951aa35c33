"""A short clip that needs no file: the G1 squats, sways and turns with its feet planted, and waves."""

import math

import mujoco
import numpy as np

from abreast.motion.clips import Clip
from abreast.motion.poses import poses_of

_SECONDS = 6
_BEAT = 1.5
"""In seconds."""


def sway(model: mujoco.MjModel, dt: float) -> Clip:
    """For the built-in G1. It begins and ends in the first keyframe."""
    time = np.arange(round(_SECONDS / dt) + 1) * dt
    eased = np.sin(np.clip(np.minimum(time, _SECONDS - time), 0, 1) * math.pi / 2) ** 2
    swing = eased * np.sin(math.pi * time / _BEAT)
    squat = eased * np.sin(math.pi * time / _BEAT) ** 2
    moves = {"waist_yaw": 0.5 * swing, "waist_roll": 0.12 * swing}
    for side, sign in {"left": 1, "right": -1}.items():
        lift = eased * (1 + sign * swing) / 2
        own = {"hip_pitch": -0.45 * squat, "knee": 0.7 * squat, "ankle_pitch": -0.25 * squat}
        own |= {"hip_roll": -0.08 * swing, "ankle_roll": 0.08 * swing}
        own |= {"shoulder_pitch": -1.9 * lift, "shoulder_roll": sign * 0.7 * eased, "elbow": -0.7 * squat}
        moves |= {f"{side}_{joint}": angles for joint, angles in own.items()}
    qpos = np.tile(model.key_qpos[0], (len(time), 1))
    for joint, angles in moves.items():
        qpos[:, model.joint(joint).qposadr[0]] += angles
    poses = poses_of(model, qpos, [model.body(f"{side}_ankle_roll").id for side in ("left", "right")])
    feet = poses.pos.mean(1)
    qpos[:, :2] -= feet[:, :2] - feet[0, :2]
    qpos[:, 2] -= poses.lowest
    return Clip("sway", qpos)
