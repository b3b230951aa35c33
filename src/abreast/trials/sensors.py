"""The built-in sensors. They sit on the robot's base, and what is not a pose is in its frame."""

from dataclasses import dataclass
from typing import Annotated, Any

import mujoco
import numpy as np
from msgspec import Meta

from abreast import terms
from abreast.env import Normal, Observation
from abreast.scan import Beams, Pinhole, fan
from abreast.terms.context import Context
from abreast.terms.stateful import State
from abreast.trials.data import Positive
from abreast.trials.parts import Sensor, TermSensor
from abreast.trials.robot_batch import RobotBatch
from abreast.trials.robot_view import RobotView

Deviation = Annotated[float, Meta(ge=0)]
Pixels = Annotated[int, Meta(ge=2, le=4096)]
FieldOfView = Annotated[float, Meta(gt=0, lt=3.14)]


class _RunningDepth(terms.Depth):
    """Most of a model's rows may stand idle, and rays are costly."""

    def update(self, env: Context, state: State) -> None:
        super().update(env, state)
        state.is_due &= env.is_running  # type: ignore[attr-defined]


def _noise(deviation: float) -> Normal | None:
    return Normal(0, deviation) if deviation else None


@dataclass(frozen=True)
class Pose(TermSensor):
    """Where the base is in the world, without noise."""

    def terms(self, robot: RobotView, name: str) -> dict[str, Observation]:
        """`pos` in metres, `quat` as wxyz, and `yaw` in radians."""
        return {
            "pos": Observation(lambda _: robot.frame.pos),
            "quat": Observation(lambda _: robot.frame.quat),
            "yaw": Observation(lambda _: terms.yaw(robot.frame.quat)),
        }

    def shaped(self, field: str, values: np.ndarray) -> np.ndarray:
        """The yaw is one number."""
        return (values[:, 0] if field == "yaw" else values).astype(float)


@dataclass(frozen=True)
class Joints(TermSensor):
    """The joints' encoders, without the base's free joint."""

    def terms(self, robot: RobotView, name: str) -> dict[str, Observation]:
        """`pos` and `vel`, in the model's order of joints."""
        return {"pos": Observation(lambda _: robot.joint_pos), "vel": Observation(lambda _: robot.joint_vel)}

    def shaped(self, field: str, values: np.ndarray) -> np.ndarray:
        """They stay float32."""
        return values


@dataclass(frozen=True)
class Imu(TermSensor):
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

    def terms(self, robot: RobotView, name: str) -> dict[str, Observation]:
        """`gyro` in rad/s, `accelerometer` in m/s², and `up`, the world's z axis."""
        frame = robot.frame
        noise = _noise(self.noise)
        return {
            "gyro": Observation(lambda _: terms.rotate_inverse(frame.quat, frame.ang_vel), noise=noise),
            "accelerometer": Observation(terms.sensor(name), noise=noise),
            "up": Observation(lambda env: terms.rotate_inverse(frame.quat, env.constant((0, 0, 1)))),
        }


@dataclass(frozen=True)
class Contact(TermSensor):
    """Whether the robot touched the ground, and anything else, during the step."""

    def terms(self, robot: RobotView, name: str) -> dict[str, Observation]:
        """`ground` and `obstacle`."""
        return {
            "ground": Observation(lambda _: robot.touches()[0]),
            "obstacle": Observation(lambda _: robot.touches()[1]),
        }

    def shaped(self, field: str, values: np.ndarray) -> np.ndarray:
        """Each is true or false."""
        return values[:, 0] > 0


@dataclass(frozen=True)
class Lidar(TermSensor):
    """A fan of rays in the base's plane, from right to left. A ray that meets nothing reads `range`."""

    rays: Annotated[int, Meta(ge=1, le=100_000)] = 32
    fov: Positive = 2 * np.pi
    range: Positive = 5.0
    height: float = 0.1
    noise: Deviation = 0.0

    def terms(self, robot: RobotView, name: str) -> dict[str, Observation]:
        """For each ray, its `ranges` in metres."""
        beams = Beams(robot.placed.base, fan(self.rays, self.fov), (0, 0, self.height), self.range, groups=4)
        return {"ranges": Observation(_RunningDepth(beams), noise=_noise(self.noise))}

    def measure(self, robots: RobotBatch, rows: np.ndarray, name: str) -> dict[str, np.ndarray]:
        """With MuJoCo's rays, since its term has a state that only a task can give it."""
        origin = np.array([0, 0, self.height])
        distances = [robots.cast_rays(row, origin, fan(self.rays, self.fov), self.range) for row in rows]
        return {"ranges": robots.noisy(rows, np.array(distances), self.noise)}

    def readings(self, robots: RobotBatch, rows: np.ndarray, name: str) -> dict[str, np.ndarray]:
        """With each ray's `angles`, in radians from straight ahead."""
        angles = (np.arange(self.rays) + 0.5 - self.rays / 2) * self.fov / self.rays
        ranges = super().readings(robots, rows, name)["ranges"].clip(0, self.range)
        return {"ranges": ranges, "angles": np.tile(angles, (len(rows), 1))}


@dataclass(frozen=True)
class Depth(TermSensor):
    """Looks ahead, with no OpenGL. It gives `depth` in metres along its axis, which is `range` at most."""

    width: Pixels = 64
    height: Pixels = 48
    fovy: FieldOfView = 1.0
    pos: tuple[float, float, float] = (0.35, 0.0, 0.1)
    range: Positive = 20.0

    def terms(self, robot: RobotView, name: str) -> dict[str, Observation]:
        """The image, with a vertical field of view of `fovy` radians."""
        size: dict[str, Any] = {"width": self.width, "height": self.height}
        camera = Pinhole(
            body=robot.placed.base, pos=self.pos, fovy=np.degrees(self.fovy), far=self.range, **size
        )
        return {"depth": Observation(_RunningDepth(camera))}

    def shaped(self, field: str, values: np.ndarray) -> np.ndarray:
        """Each is shaped (height, width)."""
        return values.reshape(-1, self.height, self.width)


@dataclass(frozen=True)
class Camera(Sensor):
    """Looks ahead. It gives `rgb`, and `depth` in metres along its axis, which is `range` at most."""

    width: Pixels = 64
    height: Pixels = 48
    fovy: FieldOfView = 1.0
    pos: tuple[float, float, float] = (0.35, 0.0, 0.1)
    range: Positive = 20.0

    def attach(self, spec: mujoco.MjSpec, base: mujoco.MjsBody, name: str) -> None:
        """Adds a camera at `pos`, with a vertical field of view of `fovy` radians."""
        base.add_camera(name=name, pos=self.pos, xyaxes=(0, -1, 0, 0, 0, 1), fovy=np.degrees(self.fovy))

    def read(self, robots: RobotBatch, rows: np.ndarray, name: str) -> list[dict[str, Any]]:
        """`rgb` of shape (height, width, 3), and `depth` of shape (height, width)."""
        pictures = (robots.batch.picture(row, name, self.width, self.height) for row in rows)
        return [{"rgb": rgb, "depth": depth.clip(0, self.range)} for rgb, depth in pictures]
