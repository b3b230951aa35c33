"""Distances along rays from a body, through MuJoCo's own ray casting."""

import mujoco
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from abreast.scan.worlds import Worlds
from abreast.scene import find
from abreast.sim import Sim

_DRAWN_GROUPS = 3
_DEFAULT_RGBA = (0.5, 0.5, 0.5, 1)


def fan(rays: int, fov: float = 2 * np.pi, elevations: ArrayLike = (0.0,)) -> np.ndarray:
    """Directions for a `Lidar`: `rays` over `fov` radians from right to left, at each elevation in turn."""
    up, around = np.meshgrid(elevations, (np.arange(rays) + 0.5 - rays / 2) * fov / rays, indexing="ij")
    return np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], 2).reshape(-1, 3)


class Lidar:
    """Reads the distance along rays from a body to the nearest geom that is drawn, but for its own robot.

    Geoms of groups 0 to 2 are drawn, unless they are wholly transparent. `body` must be among the `Sim`'s
    `bodies`. `directions` and `origin` are in the body's frame. A ray that meets nothing within `reach`
    metres reads that.
    """

    def __init__(
        self, sim: Sim, body: str, directions: ArrayLike, origin: ArrayLike = (0, 0, 0), reach: float = 10.0
    ) -> None:
        self._sim = sim
        self._body = sim.body(body)
        self._reach = reach
        self._origin = np.array(origin, float).reshape(3)
        directions = np.array(directions, float)
        if directions.shape[1:] != (3,) or not (np.linalg.norm(directions, axis=1) > 0).all():
            raise ValueError("a lidar's directions are rows of three numbers, not all zero")
        if not reach > 0:
            raise ValueError(f"a lidar's reach must be above zero, not {reach}")
        self._directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)

        model = sim.model
        root = model.body_rootid[find(model, mujoco.mjtObj.mjOBJ_BODY, body)]
        is_own = (model.body_rootid[model.geom_bodyid] == root) & (root > 0)
        self._worlds = Worlds(model, _is_drawn(model) & ~is_own, sim)

    def __call__(self) -> Tensor:
        """The distances in metres, shaped (num_envs, directions), as each environment is now."""
        self._worlds.follow(self._sim)
        pos, quat = (values.cpu().numpy()[:, None].astype(float) for values in self._body[:2])
        vectors = np.vstack([self._origin, self._directions])
        twice = 2 * np.cross(quat[..., 1:], vectors)
        turned = vectors + quat[..., :1] * twice + np.cross(quat[..., 1:], twice)
        distances = self._worlds.cast(pos + turned[:, :1], turned[:, 1:])
        return torch.tensor(np.minimum(distances, self._reach), dtype=torch.float32, device=self._sim.device)


def _is_drawn(model: mujoco.MjModel) -> np.ndarray:
    """A geom has its material's colour, unless it sets one of its own."""
    opacity = model.geom_rgba[:, 3].copy()
    by_material = (model.geom_matid >= 0) & (model.geom_rgba == _DEFAULT_RGBA).all(1)
    opacity[by_material] = model.mat_rgba[model.geom_matid[by_material], 3]
    return (model.geom_group < _DRAWN_GROUPS) & (opacity > 0)
