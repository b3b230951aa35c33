"""How fast engines step one scene."""

import contextlib
import time
from collections.abc import Sequence

import mujoco
import numpy as np

from abreast.bench.workload import SUBSTEPS, random_controls, starting_poses
from abreast.sim import Sim


def physics_rates(
    model: mujoco.MjModel,
    backends: Sequence[str],
    num_envs: int,
    threads: int | None,
    steps: int,
    blocks: int,
) -> dict[str, list[float]]:
    """Physics steps a second, in each block. The engines take turns, so a busy machine slows them alike."""
    rng = np.random.default_rng(0)
    rates: dict[str, list[float]] = {backend: [] for backend in backends}
    with contextlib.ExitStack() as stack:
        sims = [stack.enter_context(Sim(model, num_envs, backend, threads=threads)) for backend in rates]
        for _ in range(blocks):
            qpos = starting_poses(model, num_envs, rng)
            controls = [random_controls(model, num_envs, rng) for _ in range(steps)]
            for sim in sims:
                sim.step(controls[0], SUBSTEPS)
                sim.reset(None, qpos)
                began = time.perf_counter()
                for ctrl in controls:
                    sim.step(ctrl, SUBSTEPS)
                rates[sim.backend].append(num_envs * steps * SUBSTEPS / (time.perf_counter() - began))
    return rates
