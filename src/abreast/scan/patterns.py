"""The rays of a camera or a lidar, in the frame of the body that carries it."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjtObj
from numpy.typing import ArrayLike

from abreast.scan.sights import DRAWN_GROUPS, is_drawn
from abreast.scene import find
from abreast.sim import checks

MOST_RAYS = 2**22
"""The most rays that one sensor may have."""


class Rays(NamedTuple):
    """A sensor in one model. A reading is how many times its direction a ray goes, from `near` to `far`."""

    body: int
    origins: np.ndarray
    """Shaped as the reading, with a last axis of three. So are the `directions`."""
    directions: np.ndarray
    near: float
    far: float
    seen: np.ndarray
    """Which geoms they can meet."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one environment's reading."""
        return self.directions.shape[:-1]


@dataclass(frozen=True)
class Pinhole:
    """A camera: one of the scene's, or one at a pose on a body. It sees all that is drawn, its own robot too.

        Pinhole("head", width=64, height=48)
        Pinhole(body="base", pos=(0.33, 0, 0.05), ahead=(1, 0, -0.5), fovy=58, far=3)

    An image has its top row first, and depth is in metres along the camera's axis.

    Args:
        camera: The name of a fixed camera in the scene, which has a pose and a lens of its own.
        width: In pixels. By default the `resolution` of the scene's camera, or else 64.
        height: Likewise, or else 48.
        near: What is nearer is not seen, so a camera may sit inside its housing.
        far: What is further reads this.
        body: Without `camera`, the one that carries it.
        pos: Its place, in the body's frame.
        ahead: The way that it looks, in the body's frame.
        up: Which way the top of the image lies, more or less.
        fovy: The vertical field of view, in degrees.
    """

    camera: str | None = None
    _: KW_ONLY
    width: int | None = None
    height: int | None = None
    near: float = 0.05
    far: float = 10.0
    body: str | None = None
    pos: Sequence[float] = (0.0, 0.0, 0.0)
    ahead: Sequence[float] = (1.0, 0.0, 0.0)
    up: Sequence[float] = (0.0, 0.0, 1.0)
    fovy: float = 58.0

    def __post_init__(self) -> None:
        if (self.camera is None) == (self.body is None):
            raise ValueError("a Pinhole takes the name of a camera in the scene or a body=, and not both")
        for name in ("pos", "ahead", "up", "fovy") if self.camera is not None else ():
            if not np.array_equal(getattr(self, name), getattr(Pinhole, name)):
                raise ValueError(f"the scene's camera {self.camera!r} has its own {name}: set it there")
        if not 0 <= self.near < self.far < np.inf:
            raise ValueError(f"a camera needs 0 <= near < far, both finite, not {self.near} and {self.far}")
        if not 0 < self.fovy < 180:
            raise ValueError(f"fovy is in degrees, between 0 and 180, not {self.fovy}")
        if not np.cross(_vector("ahead", self.ahead), _vector("up", self.up)).any():
            raise ValueError(f"a camera that looks along {self.ahead} needs an `up` that lies across that")

    def rays(self, model: mujoco.MjModel) -> Rays:
        """The rays in a model: one through the middle of each pixel."""
        if self.camera is None:
            body = find(model, mjtObj.mjOBJ_BODY, self.body or "")
            pos, axes = _vector("pos", self.pos), self._axes()
            across = self._pixels(64, 48) * np.tan(np.radians(self.fovy) / 2)
            is_parallel = False
        else:
            camera = find(model, mjtObj.mjOBJ_CAMERA, self.camera)
            if model.cam_mode[camera] != mujoco.mjtCamLight.mjCAMLIGHT_FIXED.value:
                raise ValueError(f'camera {self.camera!r} follows a target; a sensor needs mode="fixed"')
            body = int(model.cam_bodyid[camera])
            pos = model.cam_pos[camera]
            axes = np.zeros((3, 3))
            mujoco.mju_quat2Mat(axes.ravel(), model.cam_quat[camera])
            is_parallel = model.cam_projection[camera] == mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC.value
            across = self._through_lens(model, camera, is_parallel)
        aside = across @ axes[:, :2].T
        origins, directions = pos + aside * is_parallel, aside * (not is_parallel) - axes[:, 2]
        return Rays(body, origins, directions, self.near, self.far, is_drawn(model))

    def _axes(self) -> np.ndarray:
        """As MuJoCo has a camera's: columns for right, up and back."""
        right = np.cross(self.ahead, self.up)
        axes = np.column_stack([right, np.cross(right, self.ahead), np.negative(self.ahead)])
        return axes / np.linalg.norm(axes, axis=0)

    def _pixels(self, width: int, height: int) -> np.ndarray:
        """Each pixel's middle, to the right and upwards, where the top edge is at one."""
        width = checks.count("width", width if self.width is None else self.width, 1, 2048)
        height = checks.count("height", height if self.height is None else self.height, 1, 2048)
        right, down = np.meshgrid(np.arange(width) + 0.5 - width / 2, np.arange(height) + 0.5 - height / 2)
        return np.dstack([right, -down]) / (height / 2)

    def _through_lens(self, model: mujoco.MjModel, camera: int, is_parallel: bool) -> np.ndarray:
        """Where the pixels lie on a plane one metre ahead."""
        resolution = model.cam_resolution[camera].tolist()
        pixels = self._pixels(*(resolution if max(resolution) > 1 else (64, 48)))
        fovy, sensor = model.cam_fovy[camera], model.cam_sensorsize[camera]
        if is_parallel or not sensor.all():
            return pixels * (fovy / 2 if is_parallel else np.tan(np.radians(fovy) / 2))
        focal, principal = model.cam_intrinsic[camera].reshape(2, 2)
        height, width = pixels.shape[:2]
        return (pixels * [height / width, 1] * sensor / 2 + principal * [1, -1]) / focal


@dataclass(frozen=True, eq=False)
class Beams:
    """A lidar's rays. They see all that is drawn, but for their own robot.

    `directions` and `origin` are in the frame of `body`. A ray that meets nothing reads `reach`, in metres.
    Geoms count as drawn if they are in one of the first so many `groups`.
    """

    body: str
    directions: ArrayLike
    origin: ArrayLike = (0.0, 0.0, 0.0)
    reach: float = 10.0
    groups: int = DRAWN_GROUPS

    def rays(self, model: mujoco.MjModel) -> Rays:
        """The rays in a model, with directions of length one."""
        directions = np.array(self.directions, float)
        lengths = np.linalg.norm(directions, axis=-1, keepdims=True) if directions.ndim else directions
        if directions.shape[1:] != (3,) or not ((lengths > 0) & (lengths < np.inf)).all():
            raise ValueError("a lidar's directions are rows of three numbers, not all zero")
        checks.count("the number of a lidar's directions", len(directions), 1, MOST_RAYS)
        if not self.reach > 0:
            raise ValueError(f"a lidar's reach must be above zero, not {self.reach}")
        body = find(model, mjtObj.mjOBJ_BODY, self.body)
        root = model.body_rootid[body]
        is_own = (model.body_rootid[model.geom_bodyid] == root) & (root > 0)
        origins = np.broadcast_to(_vector("origin", self.origin), directions.shape)
        seen = is_drawn(model, self.groups) & ~is_own
        return Rays(body, origins, directions / lengths, 0.0, self.reach, seen)


def fan(rays: int, fov: float = 2 * np.pi, elevations: ArrayLike = (0.0,)) -> np.ndarray:
    """Directions for a lidar: `rays` over `fov` radians from right to left, at each elevation in turn."""
    # With room for a full turn, or a right angle, that was rounded up.
    if fov > 7 or (np.abs(elevations) > 1.6).any():
        warnings.warn(
            f"a lidar's angles are in radians, but one is too large: {fov=:.4g}, {elevations=!r}",
            stacklevel=2,
        )
    up, around = np.meshgrid(elevations, (np.arange(rays) + 0.5 - rays / 2) * fov / rays, indexing="ij")
    return np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], 2).reshape(-1, 3)


def _vector(name: str, values: ArrayLike) -> np.ndarray:
    vector = np.array(values, float).ravel()
    if len(vector) != 3 or not np.isfinite(vector).all():
        raise ValueError(f"{name} is three finite numbers, not {values!r}")
    return vector
