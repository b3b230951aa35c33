"""The height of the ground around each robot."""

import copy
import functools
import weakref

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch
from numpy.typing import ArrayLike
from torch import Tensor

from abreast.lanes import heights
from abreast.lanes.build import compiled
from abreast.lanes.jit.codegen import Target
from abreast.lanes.jit.kernel import Kernel
from abreast.scene import Scene, load_model
from abreast.scene.scenery import is_fixed, placements
from abreast.sim.threads import usable_cpus


def grid(ahead: ArrayLike, left: ArrayLike) -> np.ndarray:
    """A point for each pair of these distances."""
    return np.stack(np.meshgrid(ahead, left, indexing="ij"), 2).reshape(-1, 2)


class HeightScan:
    """Of the highest fixed geom that collides, at `points`: each is metres ahead and to the left.

    Where there is no ground it reads `missing`.
    """

    def __init__(self, scene: Scene, points: ArrayLike, missing: float = -1.0) -> None:
        self._model, self._points, self._missing = load_model(scene), np.array(points, float), float(missing)
        if self._points.shape[1:] != (2,) or not (self._points.size and np.isfinite(self._points).all()):
            raise ValueError("a height scan's points are rows of two finite numbers: ahead, and to the left")
        collides = (self._model.geom_contype | self._model.geom_conaffinity) != 0
        self._geoms = np.flatnonzero(is_fixed(self._model) & collides)
        self._poses, self._heights = (
            np.zeros((0, 3), np.float32),
            np.zeros((0, len(self._points)), np.float32),
        )

    def __call__(self, pos: Tensor, quat: Tensor | None = None) -> Tensor:
        """For each row of `pos`, with the pattern turned to the heading of `quat`, or else facing along x."""
        poses = np.zeros((len(pos), 3), np.float32)
        poses[:, :2] = pos[:, :2].cpu()
        if quat is not None:
            w, x, y, z = quat.cpu().numpy().T
            poses[:, 2] = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
        if len(poses) != len(self._poses):
            self._poses, self._heights = (
                np.full_like(poses, np.nan),
                np.zeros((len(poses), len(self._points)), np.float32),
            )
        # A task asks several times a step, mostly about the same poses.
        changed, self._poses = np.flatnonzero((poses != self._poses).any(1)), poses
        if self._kernel is None:
            self._heights[changed] = self._by_rays(poses[changed])
        else:
            self._kernel.bind([poses, self._heights])
            self._kernel(changed, 0)
        return torch.tensor(self._heights, device=pos.device)

    @functools.cached_property
    def _kernel(self) -> Kernel | None:
        if not heights.covers(self._model, self._geoms):
            return None
        arguments, target = (self._geoms, self._points, self._missing), Target.host()
        program = functools.partial(heights.heights_program, self._model, *arguments)
        code = compiled(program, self._model, (self._points.tobytes(), self._missing), target)
        kernel = Kernel(code, target, [], usable_cpus())
        weakref.finalize(self, kernel.close)
        return kernel

    @functools.cached_property
    def _ground(self) -> Batch:
        model = copy.copy(self._model)
        model.geom_group[:], model.geom_rgba[:], model.geom_matid[:] = 1, 1, -1
        model.geom_group[self._geoms] = 0
        return Batch(model, 1, 1)

    def _by_rays(self, poses: np.ndarray) -> np.ndarray:
        """MuJoCo knows every shape, but tries each geom for each ray."""
        if not len(poses):
            return self._heights[:0]
        places = poses[:, :1] + 1j * poses[:, 1:2] + np.exp(1j * poses[:, 2:]) * (self._points @ [1, 1j])
        top = (placements(self._model)[0][self._geoms, 2] + self._model.geom_rbound[self._geoms]).max() + 1
        origins = np.stack([places.real, places.imag, np.full(places.shape, top)], 2).reshape(-1, 3)
        depths = self._ground.ray(
            np.nan_to_num(origins), [0.0, 0, -1], np.eye(mujoco.mjNGROUP, dtype=np.uint8)[0]
        )[0]
        return np.where(depths < 0, self._missing, top - depths).reshape(places.shape)
