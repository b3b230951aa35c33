"""Distances along rays from a body, through MuJoCo's own ray casting."""

import copy

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch
from numpy.typing import ArrayLike
from torch import Tensor

from abreast.scene import find
from abreast.sim import Sim
from abreast.sim.threads import usable_cpus

_SHAPING = ("body_pos", "body_quat", "jnt_pos", "geom_pos", "geom_quat", "geom_size")


def fan(rays: int, fov: float = 2 * np.pi, elevations: ArrayLike = (0.0,)) -> np.ndarray:
    """Directions from right to left, for each elevation in turn."""
    up, around = np.meshgrid(elevations, (np.arange(rays) + 0.5 - rays / 2) * fov / rays, indexing="ij")
    return np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], 2).reshape(-1, 3)


class Lidar:
    """It sees all that is drawn, but for its own robot. `body` must be among the `Sim`'s `bodies`.

    `directions` and `origin` are in the body's frame. A ray that meets nothing within `reach` reads that.
    """

    def __init__(
        self, sim: Sim, body: str, directions: ArrayLike, origin: ArrayLike = (0, 0, 0), reach: float = 10.0
    ) -> None:
        self._sim, self._body, self._reach = sim, sim.body(body), reach
        self._origin, directions = np.array(origin, float).reshape(3), np.array(directions, float)
        if directions.shape[1:] != (3,) or not (np.linalg.norm(directions, axis=1) > 0).all():
            raise ValueError("a lidar's directions are rows of three numbers, not all zero")
        self._directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)

        model = copy.copy(sim.model)
        own = (
            model.body_rootid[model.geom_bodyid]
            == model.body_rootid[find(model, mujoco.mjtObj.mjOBJ_BODY, body)]
        )
        model.geom_group[own] = mujoco.mjNGROUP - 1
        self._groups = (np.arange(mujoco.mjNGROUP) < 4).astype(np.uint8)
        if shaping := [name for name in _SHAPING if name in sim.params]:
            # These would let MuJoCo skip a frame, or a geom, that a parameter has moved or grown.
            model.geom_sameframe[:] = model.body_sameframe[:] = 0
            model.geom_rbound[model.geom_rbound > 0] = np.inf
        self._batch = Batch(model, sim.num_envs, usable_cpus())
        self._params = {name: self._batch.expand(name) for name in shaping}

    def __call__(self) -> Tensor:
        """A row of distances for each environment, as it is now."""
        sim, batch, mocap = self._sim, self._batch, self._sim.inputs()["mocap"].cpu().numpy()
        batch.qpos[:], batch.mocap_pos[:], batch.mocap_quat[:] = (
            sim.qpos.cpu(),
            mocap[:, :, :3],
            mocap[:, :, 3:],
        )
        for name, values in self._params.items():
            values[:] = sim.param(name).cpu()
        pos, quat = (values.cpu().numpy()[:, None].astype(float) for values in self._body[:2])
        vectors = np.vstack([self._origin, self._directions])
        twice = 2 * np.cross(quat[..., 1:], vectors)
        turned = vectors + quat[..., :1] * twice + np.cross(quat[..., 1:], twice)
        distances = batch.ray(pos + turned[:, :1], turned[:, 1:], self._groups)[0]
        seen = np.where(distances < 0, self._reach, np.minimum(distances, self._reach))
        return torch.tensor(seen, dtype=torch.float32, device=sim.device)
