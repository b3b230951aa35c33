"""How fast engines step one scene."""

import contextlib
import time
from collections.abc import Sequence

import numpy as np
import torch

from abreast.arena import Request
from abreast.bench.report import Report, new_report, rate, sim_settings
from abreast.bench.timing import wait_for
from abreast.bench.workload import SUBSTEPS, converged, random_controls, starting_poses
from abreast.engines.registry import load_engine
from abreast.scene import Scene, load_model
from abreast.sim import Sim, checks


def physics(
    scene: Scene,
    backends: Sequence[str] = ("lanes", "mujoco"),
    num_envs: int = 1024,
    threads: int | None = None,
    steps: int = 25,
    blocks: int = 5,
    device: str = "cpu",
) -> Report:
    """Measures how fast each of `backends` steps a scene, and gives a report.

    All get the same random controls and a converged solver. They take turns, in `blocks` of `steps` that
    each wait for the device, so a busy machine slows them alike.
    """
    model = converged(load_model(scene))
    rng = np.random.default_rng(0)
    steps = checks.count("steps", steps, 1, 10_000)
    blocks = checks.count("blocks", blocks, 1, 1000)
    refusals = {name: load_engine(name).unsupported(model, Request()) for name in backends}
    with contextlib.ExitStack() as stack:
        covering = [name for name, reasons in refusals.items() if not reasons]
        sims = {
            stack.enter_context(Sim(model, num_envs, name, device, threads)): list[float]()
            for name in covering
        }
        for _ in range(blocks):
            qpos = starting_poses(model, num_envs, rng)
            controls = [
                torch.tensor(random_controls(model, num_envs, rng), device=device) for _ in range(steps)
            ]
            for sim, seconds in sims.items():
                sim.step(controls[0], SUBSTEPS)
                sim.reset(None, qpos)
                wait_for(device)
                began = time.perf_counter()
                for ctrl in controls:
                    sim.step(ctrl, SUBSTEPS)
                wait_for(device)
                seconds.append(time.perf_counter() - began)
    engines = {
        sim.backend: {
            "config": sim_settings(sim),
            "environment_step_fps": rate(num_envs * steps, seconds),
            "physics_step_fps": rate(num_envs * steps * SUBSTEPS, seconds),
        }
        for sim, seconds in sims.items()
    }
    config = {"substeps": SUBSTEPS, "steps_in_a_block": steps, "measurement_mode": "synchronized_blocks"}
    run = {"task": str(scene), "seed": 0, "num_envs": num_envs, "config": config}
    return new_report("physics", run, engines=engines, refused={n: why for n, why in refusals.items() if why})
