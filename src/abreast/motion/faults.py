"""What makes a clip one that no robot could follow. Each message names the frame, counted from zero."""

import mujoco
import numpy as np

from abreast.motion.contents import Contents
from abreast.motion.poses import joint_names
from abreast.scene.editing.notes import Notes

FAR_BEYOND = 0.35
"""In radians. Retargeting overshoots a joint's limit by less, and two models of a robot differ by less."""
_FASTEST_TURN = 40.0
"""In rad/s, of a joint or of the base."""
_FASTEST_MOVE = 15.0
"""In m/s."""


def check_whole(contents: Contents) -> None:
    """Refuses a clip with too few frames, or with a frame that lacks something."""
    if len(contents.base_pos) < 2:
        raise ValueError("it has only one frame")
    parts = {"position": contents.base_pos, "rotation": contents.base_quat, "joints": contents.joint_pos}
    for name, values in parts.items():
        if len(gaps := np.flatnonzero(~np.isfinite(values).all(1))):
            raise ValueError(f"it has a gap in frame {gaps[0]}, with no finite number for its {name}")
    lengths = np.linalg.norm(contents.base_quat, axis=1)
    if len(odd := np.flatnonzero(np.abs(lengths - 1) > 0.1)):
        raise ValueError(f"in frame {odd[0]} its quaternion has the length {lengths[odd[0]]:.3g}, and not 1")


def beyond_limits(model: mujoco.MjModel, joints: np.ndarray) -> np.ndarray:
    """How far each joint is outside its range, in each frame."""
    low, high = model.jnt_range[1:].T
    return np.abs(joints - joints.clip(low, high)) * model.jnt_limited[1:]


def within_limits(model: mujoco.MjModel, joints: np.ndarray, notes: Notes) -> np.ndarray:
    """The joints, held to their ranges. A clip that goes far beyond one is refused."""
    excess, names = beyond_limits(model, joints), joint_names(model)
    if (is_far := excess > FAR_BEYOND).any():
        frame, joint = np.argwhere(is_far)[0]
        low, high = model.jnt_range[1 + joint]
        cause = "its angles seem to be in degrees" if np.abs(joints).max() > 7 else "is it for another robot?"
        raise ValueError(
            f"in frame {frame}, {names[joint]} is at {joints[frame, joint]:.3g}, "
            f"far beyond its limits of {low:.3g} to {high:.3g}: {cause}"
        )
    for joint in np.flatnonzero(excess.max(0) > 0.005):
        frame = excess[:, joint].argmax()
        notes.add("held to its limit", f"{names[joint]} ({excess[frame, joint]:.2f} beyond in frame {frame})")
    return np.where(excess > 0, joints.clip(*model.jnt_range[1:].T), joints)


def check_smooth(model: mujoco.MjModel, qpos: np.ndarray, fps: float) -> None:
    """Refuses a clip that jumps. At high rates a little noise looks fast, so a jump has to be large too."""
    changes = np.diff(qpos, axis=0)
    alike = np.abs((qpos[1:, 3:7] * qpos[:-1, 3:7]).sum(1)).clip(0, 1)
    sizes = np.column_stack(
        [np.linalg.norm(changes[:, :3], axis=1), 2 * np.arccos(alike), abs(changes[:, 7:])]
    )
    most = np.array([_FASTEST_MOVE, *[_FASTEST_TURN] * (sizes.shape[1] - 1)]) / min(fps, 60)
    if (is_jump := sizes > most).any():
        frame, part = np.argwhere(is_jump)[0]
        name = ["the base", "the base's rotation", *joint_names(model)][part]
        raise ValueError(
            f"it jumps in frame {frame + 1}, where {name} changes by {sizes[frame, part]:.3g} "
            f"{'rad' if part else 'm'} at once. Cut it there into two clips, or mend the frame"
        )
