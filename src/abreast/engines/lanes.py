"""Our own engine, as compiled by `abreast.lanes`."""

import copy
import logging
from collections.abc import Mapping, Sequence

import mujoco
import numpy as np

from abreast.arena import Arena, Request, nominal
from abreast.engines.contract import Engine, ResetRows, SensorColumns
from abreast.jit.codegen import Target
from abreast.jit.kernel import Kernel
from abreast.lanes import solver, support
from abreast.lanes.build import step_kernel
from abreast.lanes.params import ParamLayout
from abreast.lanes.program import Arrays, private_columns

log = logging.getLogger(__name__)


def warn_if_cut_short(model: mujoco.MjModel) -> None:
    if (most := model.opt.iterations) < solver.USUAL_ITERATIONS:
        log.warning("lanes solves to convergence, so it will differ from MuJoCo at iterations=%d.", most)


class LanesEngine(Engine):
    bit_exact, on_cuda = True, "abreast.engines.lanes_cuda:CudaLanesEngine"

    def __init__(self, model: mujoco.MjModel, request: Request, arena: Arena, threads: int) -> None:
        warn_if_cut_short(model)
        self._model, self._arena = model, arena
        self._sensors = SensorColumns(model, request)

        self._state = {
            name: np.zeros((arena.num_envs, columns), float if name == "position" else np.float32)
            for name, columns in private_columns(model, request).items()
        }
        self._params, target = ParamLayout(model, request.params).views(self._state["params"]), Target.host()
        for name, values in self._params.items():
            values[:] = nominal(model, name)
        arrays = [{**arena, **self._state}[name].ctypes.data for name in Arrays._fields]
        self._kernel = Kernel(step_kernel(model, request, target), target, arrays, threads)

    @staticmethod
    def unsupported(model: mujoco.MjModel, request: Request) -> list[str]:
        return support.unsupported(model, (reading.sensor for reading in request.readings), request.params)

    def step(self, substeps: int) -> None:
        self._kernel(np.flatnonzero(~self._arena["paused"]), substeps)
        np.greater(self._state["diverged"][:, 0], 0, out=self._arena["diverged"])

    def set_rows(self, count: int, fields: Sequence[str], restart: bool) -> None:
        arena, state, rows = self._arena, self._state, ResetRows(self._model, self._arena, count, fields)
        ids = rows.ids
        for name, values in rows.state.items():
            state["position" if name == "qpos" else "velocity"][ids] = values
        for name, values in rows.params.items():
            self._params[name][ids] = arena[name][ids] = values
        if restart:
            state["warmstart"][ids] = state["diverged"][ids] = 0
            state["activation"][ids] = self._model.key_act[0] if self._model.nkey else 0
        state["diverged"][ids[rows.diverged]] = 1

        readings = arena["sensors"][ids]
        self._kernel(ids, 0)
        arena["diverged"][ids] = state["diverged"][ids, 0]
        if not restart:
            arena["sensors"][ids] = self._sensors.without_a_step(arena["sensors"][ids], readings, restart)

    def save(self) -> dict[str, np.ndarray]:
        return copy.deepcopy(self._state)

    def load(self, saved: Mapping[str, np.ndarray]) -> None:
        for name, values in self._state.items():
            values[:] = saved[name]

    def close(self) -> None:
        self._kernel.close()
