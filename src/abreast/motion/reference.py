"""Clips as tables, with all that follows from them."""

from collections.abc import Sequence

import mujoco
import numpy as np
import torch
from torch import Tensor

from abreast.motion.clips import Clip
from abreast.motion.poses import poses_of
from abreast.terms.rotations import quat_inverse, quat_multiply
from abreast.terms.tables import Table


class Reference:
    """Some clips, one after the other. Each table has a row for each frame, unless it says otherwise.

    Velocities and the bodies' poses come from `model`, whatever the clips' files had.
    """

    def __init__(
        self, model: mujoco.MjModel, clips: Sequence[Clip], dt: float, bodies: Sequence[str]
    ) -> None:
        for clip in clips:
            _check(clip, model)
        self.names = tuple(clip.name for clip in clips)
        self.dt = dt
        self.bodies = tuple(bodies)
        counts = np.array([len(clip.qpos) for clip in clips])
        self.first_row = Table(np.cumsum(counts) - counts)
        """For each clip."""
        self.last_frame = Table(counts - 1)
        """For each clip, counted from its own start."""
        self.clip_of_row = Table(np.repeat(np.arange(len(clips)), counts))

        # Rounded first, so that the same tables come of the clips that a run has stored.
        qpos = np.concatenate([clip.qpos for clip in clips]).astype(np.float32).astype(float)
        each = torch.from_numpy(qpos).split(counts.tolist())
        self.base_pos = Table(qpos[:, :3])
        self.base_quat = Table(qpos[:, 3:7])
        self.joint_pos = Table(qpos[:, 7:])
        self.qvel = Table(torch.cat([_velocities(own, dt) for own in each]))
        """As in MuJoCo, the base's linear velocity is in the world's frame, and its angular in its own."""
        poses = poses_of(model, qpos, [model.body(name).id for name in bodies])
        self.body_pos = Table(poses.pos - qpos[:, None, :3] * [1, 1, 0])
        """From the point on the floor below the base."""
        self.body_quat = Table(poses.quat)

    def qpos(self, rows: Tensor) -> Tensor:
        """The whole pose in each of these rows."""
        return torch.cat([self.base_pos[rows], self.base_quat[rows], self.joint_pos[rows]], -1)

    def row(self, clips: Tensor, frames: Tensor) -> Tensor:
        """The row of a frame of a clip. After its end, a clip stays at its last."""
        return self.first_row[clips] + torch.minimum(frames, self.last_frame[clips])

    def seconds(self) -> list[float]:
        """How long each clip lasts."""
        return [self.dt * last for last in self.last_frame[torch.arange(len(self.names))].tolist()]


def _check(clip: Clip, model: mujoco.MjModel) -> None:
    shape = np.shape(clip.qpos)
    if len(shape) != 2 or shape[0] < 2 or shape[1] != model.nq or not np.isfinite(clip.qpos).all():
        raise ValueError(f"the clip {clip.name!r} needs two or more rows of {model.nq} finite numbers")
    quats = clip.qpos[:, 3:7]
    if len(odd := np.flatnonzero(np.abs((quats[1:] * quats[:-1]).sum(1) - 1) > 0.2)):
        raise ValueError(
            f"in frame {odd[0] + 1} of the clip {clip.name!r}, the base's quaternion jumps, flips its sign "
            "or is not of length one"
        )


def _velocities(qpos: Tensor, dt: float) -> Tensor:
    """Central differences."""
    [rates] = torch.gradient(qpos, spacing=dt, dim=0)
    spin = 2 * quat_multiply(quat_inverse(qpos[:, 3:7]), rates[:, 3:7])[:, 1:]
    return torch.cat([rates[:, :3], spin, rates[:, 7:]], 1)
