"""Pictures of an `Env`, for the libraries that ask for them with a `render_mode`."""

import logging

import numpy as np

from abreast.env import Env
from abreast.render import Camera, Renderer, State

log = logging.getLogger(__name__)

RENDER_MODES = ["rgb_array"]


class Frames:
    """Draws each environment on its own.

    OpenGL starts with the first picture: Stable-Baselines3 asks for "rgb_array" even if it will never draw.
    """

    def __init__(self, render_mode: str | None, camera: Camera | None) -> None:
        if render_mode is not None and render_mode not in RENDER_MODES:
            raise ValueError(f"render_mode is None or 'rgb_array', not {render_mode!r}")
        self._is_on = render_mode is not None
        self._camera = camera or Camera()
        self._renderer: Renderer | None = None

    def of(self, env: Env) -> list[np.ndarray | None]:
        """An RGB array for each row of `env`, which is always the same one."""
        if not self._is_on:
            log.warning("There is no picture: make the environment with render_mode='rgb_array'.")
            return [None] * env.num_envs
        if self._renderer is None:
            self._renderer = Renderer(env.sim.model, self._camera)
        frames: list[np.ndarray | None] = []
        for row in range(env.num_envs):
            if env.num_envs > 1 and self._camera.camera == "follow":
                self._renderer.aim_anew()
            frames.append(self._renderer.frame(State.of(env, [row])))
        return frames

    def close(self) -> None:
        """Frees the OpenGL context, if there is one."""
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None
