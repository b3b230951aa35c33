"""The height of the ground around each robot."""

import copy
import functools
import logging
import weakref

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch
from numpy.typing import ArrayLike
from torch import Tensor

from abreast import fuse
from abreast.jit.codegen import Target
from abreast.jit.flow import Index
from abreast.jit.kernel import Kernel
from abreast.jit.rows import Rows
from abreast.jit.values import Array
from abreast.jit.warp_kernel import WarpKernel, target_for
from abreast.lanes import heights
from abreast.lanes.build import compiled
from abreast.scene import Scene, load_model
from abreast.scene.scenery import is_fixed, placements
from abreast.sim.threads import usable_cpus

log = logging.getLogger(__name__)


def grid(ahead: ArrayLike, left: ArrayLike) -> np.ndarray:
    """A point for each pair of these distances."""
    return np.stack(np.meshgrid(ahead, left, indexing="ij"), 2).reshape(-1, 2)


class HeightScan:
    """Of the highest fixed geom that collides, at `points`: each is metres ahead and to the left.

    Where there is no ground it reads `missing`. Use one from one thread and one CUDA stream at a time.
    """

    def __init__(self, scene: Scene, points: ArrayLike, missing: float = -1.0) -> None:
        self._model, self._points, self._missing = load_model(scene), np.array(points, float), float(missing)
        if self._points.shape[1:] != (2,) or not (self._points.size and np.isfinite(self._points).all()):
            raise ValueError("a height scan's points are rows of two finite numbers: ahead, and to the left")
        collides = (self._model.geom_contype | self._model.geom_conaffinity) != 0
        self._geoms = np.flatnonzero(is_fixed(self._model) & collides)
        self._is_on_lanes = self._fits_gpu = heights.covers(self._model, self._geoms)
        self._warp_kernels: dict[torch.device, WarpKernel] = {}
        self._traced: weakref.WeakKeyDictionary[fuse.Tracer, dict[str, Array]] = weakref.WeakKeyDictionary()

    def __call__(self, pos: Tensor, quat: Tensor | None = None) -> Tensor:
        """Around each position in `pos`, turned to the heading of `quat`, or else facing along x.

        The two broadcast against each other, and the result has a last axis for the points.
        """
        facing = torch.eye(4, dtype=pos.dtype, device=pos.device)[0] if quat is None else quat
        poses = torch.cat([pos[..., :2], facing.expand(*pos.shape[:-1], 4)], -1).float()
        if self._is_on_lanes and (tracer := fuse.active()):
            return tracer.on_lanes(functools.partial(self._once, self._traced.setdefault(tracer, {})), poses)
        if self._fits_gpu and pos.is_cuda:
            try:
                return self.on_warps(poses)
            except (ImportError, OSError) as error:
                log.warning("A height scan runs on the CPU: %s", error)
                self._fits_gpu = False
        flat = poses.reshape(-1, 6).cpu().numpy()
        found = self._by_kernel(flat) if self._is_on_lanes else self._by_rays(flat)
        return torch.from_numpy(found).to(pos.device, torch.float32).view(*pos.shape[:-1], len(self._points))

    def on_warps(self, poses: Tensor) -> Tensor:
        """By the CUDA target, on the device of `poses`: x, y and a quaternion for each."""
        if (device := poses.device) not in self._warp_kernels:
            self._warp_kernels[device] = WarpKernel(self._compiled(target_for(device)), device)
        found = poses.new_empty(*poses.shape[:-1], len(self._points))
        self._warp_kernels[device]([poses, found], poses.new_ones(poses.numel() // 6, dtype=torch.bool), 0)
        return found

    def __reduce__(self) -> tuple[type, tuple]:
        """A task goes to remote workers with its scans, but without their kernels."""
        return HeightScan, (self._model, self._points, self._missing)

    def _around(self, poses: Array) -> Array:
        found = heights.heights_around(
            self._model, self._geoms, self._points, self._missing, poses.reshape(-1, 6)
        )
        return found.reshape(*poses.shape[:-1], -1)

    def _once(self, known: dict[str, Array], poses: Array) -> Array:
        """A task's terms ask about the same poses several times."""
        if (key := repr(poses.tolist())) not in known:
            known[key] = self._around(poses)
        return known[key]

    def _by_kernel(self, poses: np.ndarray) -> np.ndarray:
        found = np.empty((len(poses), len(self._points)), np.float32)
        self._kernel.addresses[0], self._kernel.addresses[1] = poses.ctypes.data, found.ctypes.data
        self._kernel(np.arange(len(poses)), 0)
        return found

    @functools.cached_property
    def _kernel(self) -> Kernel:
        return Kernel(self._compiled(target := Target.host()), target, [0, 0], usable_cpus())

    def _compiled(self, target: Target) -> bytes:
        def program(_: Index) -> None:
            Rows(1, len(self._points)).write(self._around(Rows(0, 6).read()))

        return compiled(program, self._model, (self._points.tobytes(), self._missing), target)

    @functools.cached_property
    def _ground(self) -> Batch:
        model = copy.copy(self._model)
        model.geom_group[:], model.geom_rgba[:], model.geom_matid[:] = 1, 1, -1
        model.geom_group[self._geoms] = 0
        return Batch(model, 1, 1)

    def _by_rays(self, poses: np.ndarray) -> np.ndarray:
        """MuJoCo knows every shape, but tries each geom for each ray."""
        if not len(poses):
            return np.zeros((0, len(self._points)))
        east, north, w, x, y, z = poses.T[:, :, None]
        yaw = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
        places = east + 1j * north + np.exp(1j * yaw) * (self._points @ [1, 1j])
        top = (placements(self._model)[0][self._geoms, 2] + self._model.geom_rbound[self._geoms]).max() + 1
        origins = np.stack([places.real, places.imag, np.full(places.shape, top)], 2).reshape(-1, 3)
        depths = self._ground.ray(
            np.nan_to_num(origins), [0.0, 0, -1], np.eye(mujoco.mjNGROUP, dtype=np.uint8)[0]
        )[0]
        return np.where(depths < 0, self._missing, top - depths).reshape(places.shape)
