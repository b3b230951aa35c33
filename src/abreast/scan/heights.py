"""The height of the ground around each robot."""

import functools
import logging
import weakref

import mujoco
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from abreast import fuse
from abreast.cpus import usable_cpus
from abreast.jit.codegen import Target
from abreast.jit.flow import Index
from abreast.jit.kernel import Kernel
from abreast.jit.rows import Rows
from abreast.jit.values import Array
from abreast.jit.warp_kernel import WarpKernel, target_for
from abreast.lanes import heights
from abreast.lanes.build import compiled
from abreast.scan.caster import shaping_params
from abreast.scan.ground_warnings import VariedGroundWatch, warn_of_unclear_ground
from abreast.scan.surface import Surface
from abreast.scene import Scene, find, load_model
from abreast.scene.ground import ground_geoms
from abreast.scene.scenery import is_fixed
from abreast.sim import Sim

log = logging.getLogger(__name__)


def grid(ahead: ArrayLike, left: ArrayLike) -> np.ndarray:
    """Points for a `HeightScan`: one for each pair of a distance ahead and a distance to the left."""
    return np.stack(np.meshgrid(ahead, left, indexing="ij"), 2).reshape(-1, 2)


class HeightScan:
    """Reads the ground's height, in metres above the world's origin, at a pattern of points around a pose.

        scan = HeightScan(scene, grid(ahead=[0, 0.3], left=[-0.2, 0.2]))
        heights = scan(sim.qpos[:, :3], sim.qpos[:, 3:7])  # shaped (num_envs, 4)

    Each of `points` is metres ahead and to the left. The ground is the highest geom that no joint moves
    and that `body`'s robot can land on, or by default that anything can. Where there is none, the scan
    reads `missing`. Use one from one thread and one CUDA stream at a time.
    """

    def __init__(
        self, scene: Scene, points: ArrayLike, missing: float = -1.0, body: str | None = None
    ) -> None:
        self._model = load_model(scene)
        self._points = np.array(points, float)
        self._missing = float(missing)
        self._body = body
        if self._points.shape[1:] != (2,) or not (self._points.size and np.isfinite(self._points).all()):
            raise ValueError("a height scan's points are rows of two finite numbers: ahead, and to the left")
        self._geoms = self._ground_in(self._model)
        warn_of_unclear_ground(self._model, self._geoms, has_body=body is not None)
        self._watch = VariedGroundWatch(self._model, self._geoms)
        self._is_on_lanes = self._fits_gpu = heights.covers(self._model, self._geoms)
        self._warp_kernels: dict[torch.device, WarpKernel] = {}
        self._traced: weakref.WeakKeyDictionary[fuse.Tracer, dict[str, Array]] = weakref.WeakKeyDictionary()
        self._surfaces: weakref.WeakKeyDictionary[Sim, Surface | None] = weakref.WeakKeyDictionary()

    def __call__(self, pos: Tensor, quat: Tensor | None = None, sim: Sim | None = None) -> Tensor:
        """The heights around each position in `pos`, turned to the heading of `quat`, or else facing along x.

        Several positions may share one `quat`, by broadcasting. The result has a last axis for the points.
        With `sim`, the first axis is its environments, and each reads its own ground, as parameters and
        mocap bodies have it now.
        """
        facing = torch.eye(4, dtype=pos.dtype, device=pos.device)[0] if quat is None else quat
        poses = torch.cat([pos[..., :2], facing.expand(*pos.shape[:-1], 4)], -1).float()
        if sim is not None and (surface := self._surface_in(sim)):
            if poses.shape[:-1][:1] != (sim.num_envs,):
                raise ValueError(f"with sim, a scan takes a row for each environment, not {tuple(pos.shape)}")
            rows = poses.reshape(sim.num_envs, -1, 6).cpu().numpy()
            surface.follow(sim)
            return self._shaped_like(poses, self._on_surface(surface, rows))
        if self._is_on_lanes and (tracer := fuse.active()):
            known = self._traced.setdefault(tracer, {})
            return tracer.on_lanes(functools.partial(self._once, known, sim is None), poses)
        if sim is None and not fuse.active():
            self._watch.check()
        if self._fits_gpu and pos.is_cuda:
            try:
                return self.on_warps(poses)
            except (ImportError, OSError) as error:
                log.warning("A height scan runs on the CPU: %s", error)
                self._fits_gpu = False
        flat = poses.reshape(-1, 6).cpu().numpy()
        found = self._by_kernel(flat) if self._is_on_lanes else self._on_surface(self._surface, flat[None])
        return self._shaped_like(poses, found)

    def on_warps(self, poses: Tensor) -> Tensor:
        """Scans with the CUDA kernel, on the device of `poses`, each of which is x, y and a quaternion."""
        if (device := poses.device) not in self._warp_kernels:
            self._warp_kernels[device] = WarpKernel(self._compiled(target_for(device)), device)
        found = poses.new_empty(*poses.shape[:-1], len(self._points))
        self._warp_kernels[device]([poses, found], poses.new_ones(poses.numel() // 6, dtype=torch.bool), 0)
        return found

    def __reduce__(self) -> tuple[type, tuple]:
        """A task goes to remote workers with its scans, but without their kernels."""
        return HeightScan, (self._model, self._points, self._missing, self._body)

    def _ground_in(self, model: mujoco.MjModel) -> np.ndarray:
        body = None if self._body is None else find(model, mujoco.mjtObj.mjOBJ_BODY, self._body)
        return ground_geoms(model, body)

    def _surface_in(self, sim: Sim) -> Surface | None:
        """None if nothing can move the ground, so that the scene's own serves for every row."""
        if sim not in self._surfaces:
            geoms = self._ground_in(sim.model)
            can_vary = shaping_params(sim) or not is_fixed(sim.model)[geoms].all()
            self._surfaces[sim] = Surface(sim.model, geoms, sim) if can_vary else None
        return self._surfaces[sim]

    def _shaped_like(self, poses: Tensor, found: np.ndarray) -> Tensor:
        values = torch.from_numpy(found).to(poses.device, torch.float32)
        return values.view(*poses.shape[:-1], len(self._points))

    def _around(self, poses: Array) -> Array:
        found = heights.heights_around(
            self._model, self._geoms, self._points, self._missing, poses.reshape(-1, 6)
        )
        return found.reshape(*poses.shape[:-1], -1)

    def _once(self, known: dict[str, Array], watches: bool, poses: Array) -> Array:
        """A task's terms ask about the same poses several times."""
        if watches:
            self._watch.check()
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

        return compiled(program, self._model, (self._points.tobytes(), self._missing, self._body), target)

    @functools.cached_property
    def _surface(self) -> Surface:
        return Surface(self._model, self._geoms)

    def _on_surface(self, surface: Surface, poses: np.ndarray) -> np.ndarray:
        """The heights around poses shaped (worlds, poses, 6), on ground that the kernel cannot read."""
        if not poses.size:
            return np.zeros(0)
        east, north, w, x, y, z = np.moveaxis(poses, 2, 0)[..., None]
        yaw = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
        places = (east + 1j * north + np.exp(1j * yaw) * (self._points @ [1, 1j])).reshape(len(poses), -1)
        found = surface.heights(np.dstack([places.real, places.imag]))
        return np.where(np.isfinite(found), found, self._missing)
