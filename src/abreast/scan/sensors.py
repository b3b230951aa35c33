"""A lidar and a depth camera to call on a `Sim`. In a task they are `terms.Depth`."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from abreast.scan.caster import Caster, Frames, pose_of
from abreast.scan.patterns import Beams, Pinhole, fan  # noqa: F401 (Programs import `fan` from here.)
from abreast.sim import Sim, checks


class _Sensor:
    def __init__(self, sim: Sim, pattern: Beams | Pinhole) -> None:
        self._sim = sim
        rays = pattern.rays(sim.model)
        checks.room(sim.num_envs, 12 * sim.num_envs * rays.directions[..., 0].size)
        with torch.inference_mode(False), sim.device:
            flags = (torch.zeros(sim.num_envs, dtype=dtype) for dtype in (torch.bool, torch.long))
            readings = torch.zeros(2, sim.num_envs, *rays.shape, dtype=torch.float32)
            self._frames = Frames(pose_of(sim).clone(), *flags, *readings)
            self._cast = Caster(sim, rays, self._frames)

    def __call__(self) -> Tensor:
        """The distances in metres, with a row for each environment as it is now."""
        self._frames.pose.copy_(pose_of(self._sim))
        self._frames.is_due.fill_(True)
        self._cast()
        return self._frames.distances.clone()

    @property
    def geoms(self) -> Tensor:
        """The segmentation of the last call: the id of the geom that each ray met, or -1."""
        return self._frames.geoms.long()


class Lidar(_Sensor):
    """Reads the distance along rays from a body to the nearest geom that is drawn, but for its own robot.

        ranges = Lidar(sim, "base", fan(64), reach=5)()  # shaped (num_envs, 64)

    Geoms of groups 0 to 2 are drawn, unless they are wholly transparent. `directions` and `origin` are in
    the body's frame. A ray that meets nothing within `reach` metres reads that.
    """

    def __init__(
        self, sim: Sim, body: str, directions: ArrayLike, origin: ArrayLike = (0, 0, 0), reach: float = 10.0
    ) -> None:
        super().__init__(sim, Beams(body, directions, origin, reach))


class DepthCamera(_Sensor):
    """Takes a depth image in every environment, with no OpenGL.

    camera = DepthCamera(sim, Pinhole(body="base", pos=(0.35, 0, 0), width=64, height=48))
    depth = camera()  # shaped (num_envs, 48, 64)
    is_floor = camera.geoms == sim.model.geom("floor").id
    """

    def __init__(self, sim: Sim, camera: Pinhole) -> None:
        super().__init__(sim, camera)
