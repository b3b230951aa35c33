"""What all the robots of a model share: the physics, each slot's clock and noise, and ways to look around."""

import copy

import mujoco
import numpy as np

from abreast.render import Camera, Renderer, State
from abreast.sim import Sim


class World:
    """A `Sim` with a row for each slot. Controllers and sensors reach it as `robots.batch`."""

    def __init__(self, sim: Sim) -> None:
        self.sim = sim
        self.steps = np.zeros(sim.num_envs, int)
        """How many steps each row's episode has taken."""
        self.random: dict[int, np.random.Generator] = {}
        """For each row, a generator with its episode's seed."""
        self._scratch_model = copy.copy(sim.model)
        self._scratch_data = mujoco.MjData(sim.model)
        self._qpos = sim.qpos.numpy()
        self._mocap = sim.inputs()["mocap"].numpy()
        self._renderers: dict[str, Renderer] = {}

    def begin(self, row: int, qpos: np.ndarray, fixed: dict[int, np.ndarray], seed: int) -> None:
        """Starts a row over at `qpos`. `fixed` has a position and a quaternion for each mocap body's id."""
        self.sim.reset([row], qpos[None])
        for body, pose in fixed.items():
            self.sim.set_mocap(body, pose[None, :3], pose[None, 3:], [row])
        self._mocap[row] = self.sim.inputs()["mocap"][row].numpy()
        self.steps[row] = 0
        self.random[row] = np.random.default_rng(seed)

    def posed(self, row: int) -> tuple[mujoco.MjModel, mujoco.MjData]:
        """A scratch model, and its data with the row's kinematics. The next call overwrites them."""
        data = self._scratch_data
        data.qpos = self._qpos[row]
        data.mocap_pos = self._mocap[row, :, :3]
        data.mocap_quat = self._mocap[row, :, 3:]
        mujoco.mj_kinematics(self._scratch_model, data)
        return self._scratch_model, data

    def picture(self, row: int, camera: str, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
        """What the camera of this name sees in a row: RGB colours, and depths in metres."""
        if camera not in self._renderers:
            self._renderers[camera] = Renderer(self.sim.model, Camera(width, height, camera, shadows=False))
        return self._renderers[camera].frame_and_depth(State.of(self.sim, [row]))

    def close(self) -> None:
        """Frees the renderers and the engine."""
        for renderer in self._renderers.values():
            renderer.close()
        self.sim.close()
