"""Single frames."""

import itertools
import math
from dataclasses import dataclass
from typing import Self

import mujoco
import numpy as np
from mujoco import mjtCatBit, mjtGeom, mjtObj

from abreast.render.opengl import new_context
from abreast.render.pictures import inset
from abreast.render.stage import Stage, State
from abreast.scene import find
from abreast.sim import checks

_SKY = (0.76, 0.83, 0.9, 1)
_NEAR = 0.05
"""In metres: whatever is further from the camera than this is drawn."""


@dataclass(frozen=True)
class Camera:
    """The size of a picture, and where it is taken from."""

    width: int = 640
    """In pixels."""
    height: int = 480
    """In pixels."""
    camera: str = "follow"
    """follow (the robots' middle), fixed (where that was at first), or the name of a camera in the scene."""
    distance: float | None = None
    """In metres. By default, enough to see the whole grid."""
    azimuth: float = 140.0
    """In degrees. At 90 the camera looks along y."""
    elevation: float = -20.0
    """In degrees, negative from above."""
    spacing: float | None = None
    """Between environments, in metres."""
    shadows: bool = True
    """Without a GPU, shadows make rendering several times slower."""

    def __post_init__(self) -> None:
        if not (math.isfinite(self.azimuth) and math.isfinite(self.elevation)):
            raise ValueError("a camera's azimuth and elevation must be finite")
        if self.distance is not None and not 0 <= self.distance < math.inf:
            raise ValueError(f"a camera's distance must be finite and not negative, not {self.distance}")


class Renderer:
    """Draws states without a display. Several environments are set side by side on a grid.

    with Renderer(env.sim.model, Camera(width=320, height=240)) as renderer:
        rgb = renderer.frame(State.of(env))
    """

    def __init__(self, model: mujoco.MjModel, camera: Camera | None = None) -> None:
        self._settings = camera = camera or Camera()
        width, height = (checks.count(name, getattr(camera, name), 2, 8192) for name in ("width", "height"))
        self._stage = stage = Stage(model, camera.spacing)
        self._camera = mujoco.MjvCamera()
        self._camera.azimuth, self._camera.elevation = camera.azimuth, camera.elevation
        if camera.camera not in ("follow", "fixed"):
            self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
            self._camera.fixedcamid = find(model, mjtObj.mjOBJ_CAMERA, camera.camera)
        self._scene = mujoco.MjvScene()
        self._viewport = mujoco.MjrRect(0, 0, width, height)
        self._aimed = False

        visual = stage.model.vis
        visual.global_.offwidth = width
        visual.global_.offheight = height
        visual.quality.shadowsize = 2048
        visual.headlight.ambient = np.maximum(visual.headlight.ambient, 0.3)
        visual.rgba.fog = _SKY
        visual.map.fogstart = 3
        visual.map.fogend = 12
        stage.model.stat.extent = max(stage.model.stat.extent, 4 * stage.size)
        # MuJoCo's near plane is a share of the extent, so in a large scene it would hide what is close by.
        visual.map.znear = min(visual.map.znear, _NEAR / stage.model.stat.extent)
        stage.model.geom_castshadow[model.geom_type == mjtGeom.mjGEOM_PLANE.value] = False
        self._gl = new_context(width, height)
        self._context = mujoco.MjrContext(stage.model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)

    def frame(self, state: State) -> np.ndarray:
        """An RGB array of bytes, of shape (height, width, 3). What a task's cameras see is in its corner."""
        pixels = self.frame_and_depth(state)[0]
        inset(pixels, state.pictures)
        return pixels

    def frame_and_depth(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        """The scene alone, and each pixel's depth in metres along the camera's axis."""
        self._build(state)
        pixels = np.empty((self._viewport.height, self._viewport.width, 3), np.uint8)
        depths = np.empty(pixels.shape[:2], np.float32)
        self._gl.make_current()
        mujoco.mjr_render(self._viewport, self._scene, self._context)
        mujoco.mjr_readPixels(pixels, depths, self._viewport, self._context)
        near, far = self._scene.camera[0].frustum_near, self._scene.camera[0].frustum_far
        metres = near / (1 - depths.astype(float) * (1 - near / far))
        if self._scene.flags[mujoco.mjtRndFlag.mjRND_FOG]:
            pixels[metres > min(self._context.fogEnd, 0.99 * far)] = np.multiply(_SKY[:3], 255)
        return pixels[::-1].copy(), metres[::-1].astype(np.float32)

    def aim_anew(self) -> None:
        """Has the next frame jump to its subject, where the camera would otherwise glide there."""
        self._aimed = False

    def close(self) -> None:
        """Frees the OpenGL context."""
        self._gl.make_current()
        self._context.free()
        self._gl.free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _build(self, state: State) -> None:
        stage = self._stage
        model = self._stage.model
        data = self._stage.data
        options = mujoco.MjvOption()
        shapes = model.ngeom + model.nsite + 4 * model.nwrap + model.nflex + 1
        room = len(state.qpos) * shapes * (1 + len(state.overlays))
        if self._scene.maxgeom <= room:
            self._scene = mujoco.MjvScene(model, room + 1)
        scene = self._scene
        markers = list(stage.markers(state))
        everyone = itertools.chain(stage.posed(state), stage.ghosts(state))
        self._aim(np.array([data.xpos[stage.subject].copy() for _ in everyone]))
        for row in stage.posed(state):
            if row == 0:
                # A directional light casts shadows only near its own place.
                directional = model.light_type == mujoco.mjtLightType.mjLIGHT_DIRECTIONAL.value
                data.light_xpos[directional] = (
                    self._camera.lookat - 2 * self._camera.distance * data.light_xdir[directional]
                )
                mujoco.mjv_updateScene(model, data, options, None, self._camera, mjtCatBit.mjCAT_ALL, scene)
            else:
                mujoco.mjv_addGeoms(model, data, options, mujoco.MjvPerturb(), mjtCatBit.mjCAT_ALL, scene)
        for rgba in stage.ghosts(state):
            first = scene.ngeom
            mujoco.mjv_addGeoms(model, data, options, mujoco.MjvPerturb(), mjtCatBit.mjCAT_DYNAMIC, scene)
            for geom in scene.geoms[first : scene.ngeom]:
                geom.rgba = rgba
                geom.matid = -1
                geom.transparent = rgba[3] < 1
        for marker in markers:
            # MuJoCo draws an arrow at half its stated length.
            size = marker.size * [1, 1, 2 if marker.type == mjtGeom.mjGEOM_ARROW else 1]
            mujoco.mjv_initGeom(
                scene.geoms[scene.ngeom], marker.type, size, marker.pos, marker.rot.ravel(), marker.rgba
            )
            scene.geoms[scene.ngeom].castshadow = False
            scene.ngeom += 1
        scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = self._settings.shadows
        scene.flags[mujoco.mjtRndFlag.mjRND_FOG] = (
            mujoco.mjtTexture.mjTEXTURE_SKYBOX.value not in model.tex_type
        )
        scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False

    def _aim(self, subjects: np.ndarray) -> None:
        """Aims at once for the first frame, and then gently, so that a restart does not jerk the picture."""
        camera = self._camera
        distance = self._settings.distance or 2 * self._stage.size + 1.5 * np.ptp(subjects, axis=0).max()
        if not self._aimed:
            camera.lookat = subjects.mean(0)
            camera.distance = distance
            self._aimed = True
            camera.lookat[2] += self._stage.rise / 2
        elif self._settings.camera == "follow":
            camera.lookat[:2] += 0.3 * (subjects.mean(0) - camera.lookat)[:2]
            camera.distance += 0.1 * (distance - camera.distance)
