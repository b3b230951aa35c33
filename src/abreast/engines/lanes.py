"""Our own engine, as compiled by `abreast.lanes`."""

import logging

import mujoco
import numpy as np

from abreast.arena import Arena, Request
from abreast.engines.contract import reset_rows
from abreast.lanes import solver, support
from abreast.lanes.build import step_kernel
from abreast.lanes.jit.codegen import Target
from abreast.lanes.jit.kernel import Kernel
from abreast.lanes.program import Arrays

log = logging.getLogger(__name__)


class LanesEngine:
    def __init__(self, model: mujoco.MjModel, request: Request, arena: Arena, threads: int) -> None:
        if (most := model.opt.iterations) < solver.USUAL_ITERATIONS:
            log.warning("lanes solves to convergence, so it will differ from MuJoCo at iterations=%d.", most)
        count, target = arena.num_envs, Target.host()
        self._model, self._arena, self._every_row = model, arena, np.arange(count, dtype=np.int32)
        self._arrays = Arrays(
            position=np.zeros((count, model.nq)),
            velocity=np.zeros((count, model.nv), np.float32),
            warmstart=np.zeros((count, model.nv), np.float32),
            diverged=np.zeros(count, np.float32),
            ctrl=arena.ctrl,
            qpos=arena.qpos,
            qvel=arena.qvel,
            bodies=arena.bodies,
            sensors=arena.sensors,
        )
        self._kernel = Kernel(step_kernel(model, request, target), target, self._arrays, threads)

    @staticmethod
    def unsupported(model: mujoco.MjModel, request: Request) -> list[str]:
        return support.unsupported(model, (reading.sensor for reading in request.readings))

    def step(self, substeps: int) -> None:
        self._kernel(self._every_row, substeps)
        np.greater(self._arrays.diverged, 0, out=self._arena.diverged)

    def reset(self, count: int) -> None:
        ids, qpos, qvel, diverged = reset_rows(self._model, self._arena, count)
        state = self._arrays
        state.position[ids], state.velocity[ids], state.warmstart[ids] = qpos, qvel, 0
        state.ctrl[ids] = 0
        state.diverged[ids] = self._arena.diverged[ids] = diverged
        self._kernel(ids, 0)

    def close(self) -> None:
        self._kernel.close()
