"""Copies of a scene for MuJoCo to cast rays in, each posed and shaped like a row of a `Sim`."""

import copy

import mujoco
import numpy as np
from mujoco.batch import Batch
from numpy.typing import ArrayLike

from abreast.cpus import usable_cpus
from abreast.sim import Sim

SHAPING = ("body_pos", "body_quat", "jnt_pos", "geom_pos", "geom_quat", "geom_size")
"""The parameters that move or resize a geom."""
_FIRST_GROUP = np.eye(mujoco.mjNGROUP, dtype=np.uint8)[0]


class Worlds:
    """Rays meet only the `seen` geoms of `model`. There is a world for each row of `sim`, or else one."""

    def __init__(self, model: mujoco.MjModel, seen: np.ndarray, sim: Sim | None = None) -> None:
        model = copy.copy(model)
        model.geom_group[:] = 1
        model.geom_group[seen] = 0
        # MuJoCo's rays pass through what is transparent.
        model.geom_rgba[:] = 1
        model.geom_matid[:] = -1
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT.value
        shaping = [name for name in SHAPING if sim and name in sim.params]
        if shaping:
            # These would let MuJoCo skip a frame, or a geom, that a parameter has moved or grown.
            model.geom_sameframe[:] = model.body_sameframe[:] = 0
            model.geom_rbound[model.geom_rbound > 0] = np.inf
        self._batch = Batch(model, sim.num_envs, usable_cpus()) if sim else Batch(model, 1, 1)
        self._params = {name: self._batch.expand(name) for name in shaping}

    def follow(self, sim: Sim) -> None:
        """Takes each row's present pose and parameters."""
        mocap = sim.inputs()["mocap"].cpu().numpy()
        self._batch.qpos[:] = sim.qpos.cpu().numpy()
        self._batch.mocap_pos[:] = mocap[:, :, :3]
        self._batch.mocap_quat[:] = mocap[:, :, 3:]
        for name, values in self._params.items():
            values[:] = sim.param(name).cpu().numpy()

    def cast(self, origins: ArrayLike, directions: ArrayLike) -> np.ndarray:
        """The distance along each ray, shaped (worlds, rays): infinite for one that meets nothing."""
        distances = self._batch.ray(origins, directions, _FIRST_GROUP)[0]
        return np.where(distances < 0, np.inf, distances)

    def placements(self) -> tuple[np.ndarray, np.ndarray]:
        """Every geom's position and rotation matrix, shaped (worlds, geoms, 3) and (worlds, geoms, 3, 3)."""
        places = self._batch.bind("geom_xpos")
        rotations = self._batch.bind("geom_xmat")
        self._batch.forward()
        return places, rotations.reshape(*places.shape, 3)
