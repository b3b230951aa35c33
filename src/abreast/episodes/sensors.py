"""The built-in sensors. They sit on the robot's base, and what is not a pose is in its frame."""

from dataclasses import dataclass
from typing import Annotated, Any

import mujoco
import numpy as np
from msgspec import Meta

from abreast.episodes.data import Positive
from abreast.episodes.parts import Sensor
from abreast.episodes.robot_batch import RobotBatch
from abreast.scan import fan

Deviation = Annotated[float, Meta(ge=0)]
Pixels = Annotated[int, Meta(ge=2, le=4096)]


def _by_row(**columns: np.ndarray) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@dataclass(frozen=True)
class Pose(Sensor):
    """Where the base is in the world, without noise."""

    def read(self, robots: RobotBatch, rows: np.ndarray, name: str) -> list[dict[str, Any]]:
        """`pos` in metres, `quat` as wxyz, and `yaw` in radians."""
        return _by_row(pos=robots.pos[rows], quat=robots.quat[rows], yaw=robots.yaw[rows])


@dataclass(frozen=True)
class Joints(Sensor):
    """The joints' encoders, without the base's free joint."""

    def read(self, robots: RobotBatch, rows: np.ndarray, name: str) -> list[dict[str, Any]]:
        """`pos` and `vel`, in the model's order of joints."""
        return _by_row(pos=robots.joint_pos[rows], vel=robots.joint_vel[rows])


@dataclass(frozen=True)
class Imu(Sensor):
    """An inertial sensor at the base's origin. `noise` is the deviation of its gyro and accelerometer."""

    noise: Deviation = 0.0

    def attach(self, spec: mujoco.MjSpec, base: mujoco.MjsBody, name: str) -> None:
        """Adds a site with an accelerometer."""
        base.add_site(name=name, group=5)
        spec.add_sensor(
            name=name,
            type=mujoco.mjtSensor.mjSENS_ACCELEROMETER,
            objtype=mujoco.mjtObj.mjOBJ_SITE,
            objname=name,
        )

    def read(self, robots: RobotBatch, rows: np.ndarray, name: str) -> list[dict[str, Any]]:
        """`gyro` in rad/s, `accelerometer` in m/s², and `up`, the world's z axis."""
        gyro, acceleration = (
            robots.noisy(rows, x[rows], self.noise) for x in (robots.ang_vel, robots.sensor(name))
        )
        return _by_row(gyro=gyro, accelerometer=acceleration, up=robots.up[rows])


@dataclass(frozen=True)
class Contact(Sensor):
    """Whether the robot touched the ground, and anything else, during the step."""

    def read(self, robots: RobotBatch, rows: np.ndarray, name: str) -> list[dict[str, Any]]:
        """`ground` and `obstacle`, each true or false."""
        return _by_row(ground=robots.on_ground[rows], obstacle=robots.colliding[rows])


@dataclass(frozen=True)
class Lidar(Sensor):
    """A fan of rays in the base's plane, from right to left. A ray that meets nothing reads `range`."""

    rays: Annotated[int, Meta(ge=1, le=100_000)] = 32
    fov: Positive = 2 * np.pi
    range: Positive = 5.0
    height: float = 0.1
    noise: Deviation = 0.0

    def read(self, robots: RobotBatch, rows: np.ndarray, name: str) -> list[dict[str, Any]]:
        """For each ray, its `ranges` in metres, and its `angles` in radians from straight ahead."""
        angles = (np.arange(self.rays) + 0.5 - self.rays / 2) * self.fov / self.rays
        rays, origin = fan(self.rays, self.fov), np.array([0, 0, self.height])
        distances = np.array([robots.cast_rays(row, origin, rays, self.range) for row in rows])
        ranges = robots.noisy(rows, distances, self.noise).clip(0, self.range)
        return _by_row(ranges=ranges, angles=np.tile(angles, (len(rows), 1)))


@dataclass(frozen=True)
class Camera(Sensor):
    """Looks ahead. It gives `rgb`, and `depth` in metres along its axis, which is `range` at most."""

    width: Pixels = 64
    height: Pixels = 48
    fovy: Positive = 1.0
    pos: tuple[float, float, float] = (0.35, 0.0, 0.1)
    range: Positive = 20.0

    def attach(self, spec: mujoco.MjSpec, base: mujoco.MjsBody, name: str) -> None:
        """Adds a camera at `pos`, with a vertical field of view of `fovy` radians."""
        base.add_camera(name=name, pos=self.pos, xyaxes=(0, -1, 0, 0, 0, 1), fovy=np.degrees(self.fovy))

    def read(self, robots: RobotBatch, rows: np.ndarray, name: str) -> list[dict[str, Any]]:
        """`rgb` of shape (height, width, 3), and `depth` of shape (height, width)."""
        pictures = (robots.batch.picture(row, name, self.width, self.height) for row in rows)
        return [{"rgb": rgb, "depth": depth.clip(0, self.range)} for rgb, depth in pictures]
