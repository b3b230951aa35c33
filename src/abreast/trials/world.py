"""What the robots of a model share, as users' parts see it: the physics, noise, and ways to look around."""

import copy

import mujoco
import numpy as np

from abreast.env import Env
from abreast.render import Camera, Renderer, State


class World:
    """An `Env` with a row for each slot. Controllers and sensors reach it as `robots.batch`."""

    def __init__(self, env: Env) -> None:
        self.env = env
        self.sim = env.sim
        self.steps = env.age.numpy()
        """How many steps each row's episode has taken."""
        self.random: dict[int, np.random.Generator] = {}
        """For each row, a generator with its episode's seed."""
        self.colours = np.tile(self.sim.model.geom_rgba, (env.num_envs, 1, 1))
        """Each row's `geom_rgba`."""
        self._scratch: tuple[mujoco.MjModel, mujoco.MjData] | None = None
        self._renderers: dict[str, Renderer] = {}

    def state(self, row: int) -> State:
        """What it takes to draw a row."""
        state = State.of(self.sim, [row])
        return state._replace(params={**state.params, "geom_rgba": self.colours[[row]]})

    def posed(self, row: int) -> tuple[mujoco.MjModel, mujoco.MjData]:
        """A scratch model, and its data with the row's kinematics. The next call overwrites them."""
        self._scratch = self._scratch or (copy.copy(self.sim.model), mujoco.MjData(self.sim.model))
        model, data = self._scratch
        state = State.of(self.sim, [row])
        if "geom_size" in state.params:
            model.geom_size = state.params["geom_size"][0]
            mujoco.mj_setConst(model, data)
        data.qpos = state.qpos[0]
        data.mocap_pos = state.mocap[0, :, :3]
        data.mocap_quat = state.mocap[0, :, 3:]
        mujoco.mj_kinematics(model, data)
        return model, data

    def picture(self, row: int, camera: str, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
        """What the camera of this name sees in a row: RGB colours, and depths in metres."""
        if camera not in self._renderers:
            self._renderers[camera] = Renderer(self.sim.model, Camera(width, height, camera, shadows=False))
        return self._renderers[camera].frame_and_depth(self.state(row))

    def close(self) -> None:
        """Frees the renderers and the engine."""
        for renderer in self._renderers.values():
            renderer.close()
        self.env.close()
