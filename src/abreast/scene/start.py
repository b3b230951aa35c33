"""Where free and mocap bodies start, when `body_pos` or `body_quat` varies."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from abreast.arena import initial_state
from abreast.arena.implied import free_poses, mocap_poses
from abreast.scene.load import Source


class StartingPose(NamedTuple):
    """The position or the orientation that one free or mocap body starts with."""

    param: str
    body: int
    state: str
    """The array of `initial_state` that holds it: "qpos" or "mocap"."""
    columns: slice
    """Its place in that array, once flattened."""
    is_keyed: bool
    """Whether the first keyframe gives it, so that the parameter does not."""


def starting_poses(source: Source, model: mujoco.MjModel) -> Iterator[StartingPose]:
    """Every such position and orientation. `model` is `source`, compiled."""
    initial = initial_state(model)
    for state, poses in {"qpos": free_poses(model), "mocap": mocap_poses(model)}.items():
        for param, body, columns in poses:
            is_elsewhere = not np.allclose(initial[state].flat[columns], getattr(model, param)[body])
            yield StartingPose(param, body, state, columns, is_elsewhere or _key_gives(source, state, param))


def _key_gives(source: Source, state: str, param: str) -> bool:
    """A compiled model no longer tells what its keyframe gave from what was filled in."""
    if not isinstance(source, mujoco.MjSpec) or not source.keys:
        return False
    key = source.keys[0]
    return len(key.qpos if state == "qpos" else key.mpos if param == "body_pos" else key.mquat) > 0
