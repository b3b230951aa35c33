"""Where a robot's bodies are in each frame of a clip, by our own model of it."""

from typing import NamedTuple

import mujoco
import numpy as np

from abreast.scene.editing.floor import undersides
from abreast.scene.pairs import has_masks, moves


class Poses(NamedTuple):
    """With a row for each frame."""

    pos: np.ndarray
    quat: np.ndarray
    lowest: np.ndarray
    """The height of the robot's lowest point."""
    lowest_body: np.ndarray


def poses_of(model: mujoco.MjModel, qpos: np.ndarray, bodies: list[int] | None = None) -> Poses:
    """Of these bodies, or else of all."""
    data, frames = mujoco.MjData(model), len(qpos)
    chosen = np.arange(model.nbody) if bodies is None else np.array(bodies, int)
    geoms = np.flatnonzero(has_masks(model) & moves(model))
    poses = Poses(
        pos=np.empty((frames, len(chosen), 3), np.float32),
        quat=np.empty((frames, len(chosen), 4), np.float32),
        lowest=np.empty(frames),
        lowest_body=np.empty(frames, int),
    )
    for frame, pose in enumerate(qpos):
        data.qpos = pose
        mujoco.mj_kinematics(model, data)
        heights = undersides(model, data)[geoms]
        poses.pos[frame], poses.quat[frame] = data.xpos[chosen], data.xquat[chosen]
        poses.lowest[frame] = heights.min()
        poses.lowest_body[frame] = model.geom_bodyid[geoms[heights.argmin()]]
    return poses


def joint_names(model: mujoco.MjModel) -> list[str]:
    """Those of the joints that a clip has angles for, in the model's order: all but the base's."""
    if model.njnt < 2 or model.ntree != 1 or model.nq != 7 + model.njnt - 1 or model.jnt_type[0]:
        raise ValueError("a clip needs a scene with one robot, on a free joint, with only hinges and slides")
    return [model.joint(joint).name for joint in range(1, model.njnt)]
