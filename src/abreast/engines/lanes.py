"""Our own engine, as compiled by `abreast.lanes`."""

import copy
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from abreast.arena import Arena, Request, initial_activation, nominal
from abreast.engines.contract import Engine, ResetRows
from abreast.jit.codegen import Target
from abreast.jit.kernel import Kernel, LazyKernel
from abreast.lanes import precision, support
from abreast.lanes.build import for_request, step_kernel
from abreast.lanes.core.params import ParamLayout
from abreast.lanes.program import Arrays, FlagArrays, private_columns, private_dtype
from abreast.lanes.solver import newton
from abreast.scene import describe
from abreast.scene.names import word

log = logging.getLogger(__name__)


def warn_if_cut_short(model: mujoco.MjModel) -> None:
    """Warns if the scene stops MuJoCo's solver early, which lanes does not do."""
    most, solver = model.opt.iterations, mujoco.mjtSolver(model.opt.solver)
    if solver != mujoco.mjtSolver.mjSOL_NEWTON:
        log.warning(
            "The scene asks for the %s solver. Lanes solves the same problem to convergence by Newton's "
            "method, so it will differ from MuJoCo where %d iterations fall short of that.",
            word(solver).upper(),
            most,
        )
    elif most < newton.USUAL_ITERATIONS:
        log.warning("lanes solves to convergence, so it will differ from MuJoCo at iterations=%d.", most)


def tell_if_precise(model: mujoco.MjModel, request: Request) -> None:
    """Logs why, if all of a model's rows take the slower kernel."""
    for demand in precision.demands_at_rest(model)[:1]:
        if demand.size > 1 and request.precision == "single":
            cause = f"{demand.cause} ({describe(model, demand.type, demand.id)})"
            log.info("lanes steps this scene in double precision, which is slower, for its %s.", cause)


def with_demand(saved: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Completes a state that release 0.1 saved, in which every row was in float32."""
    return {"demand": np.zeros_like(saved["diverged"]), **saved}


class LanesEngine(Engine):
    """Steps rows on the CPU's threads. Those that float32 is too coarse for take a second kernel."""

    bit_exact, on_cuda = True, "abreast.engines.lanes_cuda:CudaLanesEngine"

    def __init__(self, model: mujoco.MjModel, request: Request, arena: Arena, threads: int) -> None:
        warn_if_cut_short(model)
        tell_if_precise(model, request)
        self._model, self._arena = model, arena
        self._request = request
        self._threads = threads

        self._state = {
            name: np.zeros((arena.num_envs, columns), private_dtype(name, request))
            for name, columns in private_columns(model, request).items()
        }
        self._params = ParamLayout(model, request.params).views(self._state["params"])
        for name, values in self._params.items():
            values[:] = nominal(model, name)
        self._demand = self._state["demand"][:, 0]
        self._flags = FlagArrays(arena["diverged"], *np.zeros((3, arena.num_envs), bool))
        self._kernel = self._load_kernel(precise=False)
        self._precise_kernel = LazyKernel(self._load_precise_kernel)

    @staticmethod
    def unsupported(model: mujoco.MjModel, request: Request) -> list[str]:
        """Why lanes cannot run a model with this request. Empty if it can."""
        return support.unsupported(model, (reading.sensor for reading in request.readings), request.params)

    def step(self, substeps: int) -> None:
        """Advances every row that is not paused."""
        is_demanding = self._demand > 1
        np.greater(is_demanding, self._arena["paused"], out=self._flags.is_due_precisely)
        np.logical_not(is_demanding | self._arena["paused"], out=self._flags.is_due)
        self._run(substeps)

    def set_rows(self, count: int, fields: Sequence[str], restart: bool) -> None:
        """Takes on the arena's reset rows, and brings their outputs up to date."""
        state = self._state
        rows = ResetRows(self._model, self._arena, count, fields)
        ids = rows.ids
        for name, values in rows.state.items():
            state["position" if name == "qpos" else "velocity"][ids] = values
        for name, values in rows.params.items():
            self._params[name][ids] = self._arena[name][ids] = values
        if restart:
            state["warmstart"][ids] = state["diverged"][ids] = 0
            state["activation"][ids] = initial_activation(self._model)
        state["diverged"][ids[rows.diverged]] = 1
        self._flags.is_due[ids] = True
        self._flags.is_restarted[ids] = restart
        self._run(0)

    def inline(self, arena: Arena) -> Any:
        """The engine for other kernels to drive."""
        from abreast.engines.lanes_inline import InlineLanes  # A worker may have no torch.

        kernels = self._kernel, self._precise_kernel
        return InlineLanes(self._model, self._request, arena, self._state, self._flags, *kernels)

    def save(self) -> dict[str, np.ndarray]:
        """The state that the arena lacks."""
        return copy.deepcopy(self._state)

    def load(self, saved: Mapping[str, np.ndarray]) -> None:
        """Takes on what `save` gave."""
        for name, values in self._state.items():
            values[:] = with_demand(saved)[name]

    def close(self) -> None:
        """Ends the kernels' threads."""
        self._kernel.close()
        self._precise_kernel.close()

    def _run(self, substeps: int) -> None:
        self._kernel.run_where(self._flags.is_due, substeps)
        self._precise_kernel.run_where(self._flags.is_due_precisely, substeps)

    def _load_kernel(self, precise: bool) -> Kernel:
        target = for_request(Target.host(), self._request)
        arrays = [*({**self._arena, **self._state}[name] for name in Arrays._fields), *self._flags]
        code = step_kernel(self._model, self._request, target, precise)
        return Kernel(code, target, [array.ctypes.data for array in arrays], self._threads)

    def _load_precise_kernel(self, row: int) -> Kernel:
        log.warning(
            "The masses or distances in environment %d are too far apart for float32. "
            "Lanes steps such rows in double precision, which is slower.",
            row,
        )
        return self._load_kernel(precise=True)
