"""Whether lanes or MuJoCo would finish a job first.

It goes by counts from a short seeded run. Nothing is timed, and neither the machine nor the kernel cache has
a say, so the same call always gets the same engine. The weights are microseconds on one core with AVX2,
fitted by least squares to 63 scenes. For 87% of those, its ratio is right to within a factor of two.
"""

import math
from typing import NamedTuple

import mujoco

from abreast.arena import Request
from abreast.lanes.core.model import Model

_LANES = 8
_THREADS = 4
"""Of a laptop. MuJoCo shares even a few environments among them, where lanes shares whole vectors."""
_MARGIN = 1.2
"""A near tie goes to MuJoCo, which has nothing to compile."""


class Job(NamedTuple):
    """How much there is to do. What is not known is taken to be plenty."""

    num_envs: int = 1024
    steps: int | None = None
    """Of the physics, for each environment."""


def why_mujoco_is_quicker(source: mujoco.MjModel, request: Request, job: Job) -> str:
    """The reason, or nothing if lanes would be quicker."""
    model = Model(source, {})
    vectors = math.ceil(job.num_envs / _LANES)
    on_mujoco = 9 + math.ceil(job.num_envs / _THREADS) * _mujoco_step(model)
    slowdown = 1.8 if request.precision == "double" else 1
    on_lanes = 3 + math.ceil(vectors / _THREADS) * _vector_step(model) * slowdown
    if _MARGIN * on_lanes > on_mujoco:
        these = "one environment" if job.num_envs == 1 else f"{job.num_envs} environments"
        return f"lanes would be no quicker with {these} of this scene"
    compiling = 0.5 + 0.09 * model.nv + 0.0016 * model.nv**2
    if job.steps is not None and job.steps * (on_mujoco - on_lanes) / 1e6 < compiling:
        return f"{job.steps:,} steps would not repay the {compiling:.1f} s or so that lanes takes to compile"
    return ""


def _stages(model: Model) -> int:
    return 4 if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4.value else 1


def _mujoco_step(model: Model) -> float:
    """Of one environment."""
    typical = model.typical
    smooth = 1.5 + 0.21 * (model.nv + model.nbody)
    collision = 0.006 * len(model.pairs) + 5.9 * typical.searched_pairs
    return _stages(model) * (smooth + collision + 0.12 * typical.constraint_rows * typical.iterations)


def _vector_step(model: Model) -> float:
    """Of as many as a vector holds, however few of them are in use."""
    typical = model.typical
    smooth = 0.083 * model.nv + 0.13 * model.nbody
    collision = 0.0044 * len(model.pairs) + 29 * typical.searched_pairs
    entries = model.prefers_dense * sum(island.nv**2 for island in model.islands)
    iteration = 0.12 * typical.constraint_rows + 0.18 * typical.joining_rows + 0.0017 * entries
    return _stages(model) * (smooth + collision + iteration * typical.iterations)
