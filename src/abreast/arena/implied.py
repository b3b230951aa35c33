"""What MuJoCo's compiler works out from parameters, and `mj_setConst` does not."""

from __future__ import annotations

from typing import Any, Iterator, Mapping

import numpy as np

DERIVES_RELPOSE = 11
"""The column of MuJoCo 4's `eq_data` that marks a weld with no `relpose` of its own."""
_FREE_JOINT = 0
"""Its number in every version of MuJoCo."""
_POSE = {"body_pos": slice(0, 3), "body_quat": slice(3, 7)}
_FRAMES = frozenset([*_POSE, "body_ipos", "body_iquat"])


def implied(model: Any, params: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The fields of `model` to write after `params`. Both have a row for each environment."""
    fields = {}
    for name, body, columns in free_poses(model):
        if name in params:
            for field in ("qpos0", "qpos_spring"):
                if field not in fields:
                    fields[field] = np.tile(getattr(model, field), (len(params[name]), 1))
                fields[field][:, columns] = params[name][:, body]
    # The world's frames are not read, but its geoms' bounding boxes would move with them.
    for name in _FRAMES.intersection(params):
        fields[name] = params[name].copy()
        fields[name][:, 0] = getattr(model, name)[0]
    if "actuator_forcerange" in params:
        has_range = params["actuator_forcerange"].any(axis=-1)
        fields["actuator_forcelimited"] = (model.actuator_forcelimited != 0) | (
            lacks_range(model) & has_range
        )
    return fields


def free_poses(model: Any) -> Iterator[tuple[str, int, slice]]:
    """For each free body's `body_pos` and `body_quat`: the field, the body, and its place in `qpos0`."""
    for joint in np.flatnonzero(model.jnt_type == _FREE_JOINT):
        first = int(model.jnt_qposadr[joint])
        for name, part in _POSE.items():
            yield name, int(model.jnt_bodyid[joint]), slice(first + part.start, first + part.stop)


def mocap_poses(model: Any) -> Iterator[tuple[str, int, slice]]:
    """Like `free_poses`, for the mocap bodies' poses laid end to end."""
    for body in np.flatnonzero(model.body_mocapid >= 0):
        first = 7 * int(model.body_mocapid[body])
        for name, part in _POSE.items():
            yield name, int(body), slice(first + part.start, first + part.stop)


def lacks_range(model: Any) -> np.ndarray:
    """Which actuators have no `forcerange`. Giving them any but (0, 0) limits them, as `autolimits` does."""
    return (model.actuator_forcelimited == 0) & ~model.actuator_forcerange.any(axis=1)
