"""An engine's error against plain MuJoCo."""

import mujoco
import numpy as np

from abreast.bench.workload import SUBSTEPS, random_controls, starting_poses
from abreast.sim import Sim


def step_errors(
    model: mujoco.MjModel, backend: str, count: int = 32, steps: int = 40, seed: int = 0, device: str = "cpu"
) -> np.ndarray:
    """An engine's error in single steps, each from a state on one of MuJoCo's own trajectories.

    The error is max |qvel difference| / (1 + max |qvel|).
    Half of the robots are driven hard, so that they fall and reach their joints' limits.
    """
    rng = np.random.default_rng(seed)
    data = mujoco.MjData(model)
    errors = []
    qpos = starting_poses(model, count, rng)
    qvel = np.zeros((count, model.nv))
    with Sim(model, count, backend, device) as sim:
        for step in range(steps):
            ctrl = random_controls(model, count, rng)
            if step % 10 == 0:
                hard = random_controls(model, count // 2, rng, vigour=1.5)
            ctrl[: count // 2] = hard
            sim.reset(None, qpos, qvel)
            sim.step(ctrl, SUBSTEPS)
            stable = np.zeros(count, bool)
            for row in range(count):
                mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
                data.qpos = qpos[row]
                data.qvel = qvel[row]
                data.ctrl = ctrl[row]
                mujoco.mj_step(model, data, SUBSTEPS)
                stable[row] = (
                    not data.warning.number.any() and np.abs(data.qvel).max(initial=0) < mujoco.mjMAXVAL
                )
                if stable[row]:
                    qpos[row], qvel[row] = data.qpos, data.qvel
            gaps = np.abs(sim.qvel.cpu().numpy() - qvel).max(1, initial=0) / (
                1 + np.abs(qvel).max(1, initial=0)
            )
            errors.append(np.where(sim.diverged.cpu().numpy(), 1.0, gaps)[stable])
    return np.concatenate(errors)
