"""The reference engine: MuJoCo itself, through `mujoco.batch`."""

import copy
from collections.abc import Mapping, Sequence

import mujoco
import numpy as np
from mujoco import mjtStage, mjtWarning
from mujoco.batch import Batch

from abreast.arena import Arena, Request
from abreast.arena.implied import implied
from abreast.engines.contract import Engine, ResetRows, SensorColumns, out_of_bounds

_EXPLODED = [
    mjtWarning.mjWARN_BADQPOS.value,
    mjtWarning.mjWARN_BADQVEL.value,
    mjtWarning.mjWARN_BADQACC.value,
]
_OVERFLOWED = [mjtWarning.mjWARN_CONTACTFULL.value, mjtWarning.mjWARN_CNSTRFULL.value]
_BODY_FIELDS = ("xpos", "xquat", "cvel", "subtree_com")


class MujocoEngine(Engine):
    """Steps rows with MuJoCo's own `mj_step`, in double precision, on a pool of threads."""

    bit_exact = True

    def __init__(self, model: mujoco.MjModel, request: Request, arena: Arena, threads: int) -> None:
        model = copy.copy(model)
        model.sensor_needstage[[reading.sensor for reading in request.readings if reading.of_forces]] = (
            mjtStage.mjSTAGE_ACC
        )
        if not request.readings:
            model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR
        self._model, self._arena, self._bodies = model, arena, list(request.bodies)
        self._sensors = SensorColumns(model, request)
        self._stage = mjtStage.mjSTAGE_VEL if request.bodies or request.readings else mjtStage.mjSTAGE_NONE
        self._batch = batch = Batch(model, arena.num_envs, threads, persistent=_needs_own_data(model))
        self._params = {
            name: batch.expand("opt.gravity" if name == "gravity" else name) for name in request.params
        }
        self._diverged = np.zeros(arena.num_envs, bool)
        # A field is filled from the first call after it is bound.
        for field in ("sensordata", *(_BODY_FIELDS if self._bodies else ())):
            batch.bind(field)

    @staticmethod
    def unsupported(model: mujoco.MjModel, request: Request) -> list[str]:
        """Nothing: it runs every scene that MuJoCo compiles."""
        return []

    def step(self, substeps: int) -> None:
        """Advances the rows that are not paused, and puts back any that MuJoCo found to explode."""
        arena, batch, running = self._arena, self._batch, ~self._arena["paused"]
        self._diverged |= running & out_of_bounds(arena["ctrl"])
        healthy = running & ~self._diverged
        batch.ctrl[healthy], batch.xfrc_applied = arena["ctrl"][healthy], arena["wrench"]
        before = batch.state.copy()
        self._advance(healthy, substeps)

        # MuJoCo restarts an exploding simulation by itself, and leaves only a count of warnings behind.
        warned = batch.warning[:, :, 1] > 0
        self._diverged |= warned[:, _EXPLODED].any(axis=1) | out_of_bounds(batch.qpos, batch.qvel)
        if (held := running & self._diverged).any():
            batch.state[held] = before[held]
            self._observe(held, restart=True)
        self._report(running)
        if (full := warned[:, _OVERFLOWED].any(axis=1) & ~self._diverged).any():
            raise MemoryError(
                f"environment {full.argmax()} has more contacts than fit in the scene's "
                f'{self._model.narena} bytes; raise <size memory="..."/>'
            )

    def set_rows(self, count: int, fields: Sequence[str], restart: bool) -> None:
        """Takes the reset rows, and works out anew the constants that follow from parameters."""
        arena = self._arena
        batch = self._batch
        rows = ResetRows(self._model, self._arena, count, fields)
        ids = rows.ids
        for name, values in rows.params.items():
            self._params[name][ids] = arena[name][ids] = values
        if rows.params:
            self._follow_params(ids)
        if restart:
            batch.reset(ids, keyframe=0 if self._model.nkey else -1, stage=mjtStage.mjSTAGE_NONE)
            batch.ctrl[ids] = self._diverged[ids] = 0
        for name, values in rows.state.items():
            batch.bind(name)[ids] = values
        batch.mocap_pos[ids], batch.mocap_quat[ids] = np.split(arena["mocap"][ids], [3], axis=-1)
        self._diverged[ids] |= rows.diverged
        self._observe(ids, restart)
        self._report(ids)

    def save(self) -> dict[str, np.ndarray]:
        """A copy of each row's MuJoCo state, warnings and parameters."""
        return copy.deepcopy(self._private())

    def load(self, saved: Mapping[str, np.ndarray]) -> None:
        """Takes back what `save` gave, and works out the constants for those parameters."""
        for name, values in self._private().items():
            values[:] = saved[name]
        if self._params:
            self._follow_params(np.arange(self._arena.num_envs))

    def close(self) -> None:
        """Drops the batch, which stops its threads."""
        del self._batch

    def _private(self) -> dict[str, np.ndarray]:
        return {
            "state": self._batch.state,
            "warning": self._batch.warning,
            "diverged": self._diverged,
            **self._params,
        }

    def _follow_params(self, ids: np.ndarray) -> None:
        """Works out the constants that depend on these rows' parameters."""
        params = {name: values[ids] for name, values in self._params.items()}
        for name, values in implied(self._model, params).items():
            self._batch.expand(name)[ids] = values
        self._batch.set_const(ids)

    def _advance(self, rows: np.ndarray, substeps: int) -> None:
        readings = []
        for count in [1] * substeps if self._sensors.needs_every_substep else [substeps]:
            self._batch.step(rows, count, self._stage)
            readings.append(self._readings(rows))
        self._arena["sensors"][rows] = self._sensors.reduce(readings)

    def _observe(self, rows: np.ndarray, restart: bool) -> None:
        """Reads the sensors of rows that took no step. Their force sensors would hold another row's."""
        self._batch.forward(rows, self._stage)
        sensors = self._arena["sensors"]
        sensors[rows] = self._sensors.without_a_step(self._readings(rows), sensors[rows], restart)

    def _readings(self, rows: np.ndarray) -> np.ndarray:
        return self._batch.sensordata[:, self._sensors.addresses][rows]

    def _report(self, rows: np.ndarray) -> None:
        arena, batch, bodies = self._arena, self._batch, self._bodies
        arena["qpos"][rows], arena["qvel"][rows] = batch.qpos[rows], batch.qvel[rows]
        arena["diverged"][rows] = self._diverged[rows]
        if bodies:
            pos, quat, velocity, centres = (batch.bind(field)[rows] for field in _BODY_FIELDS)
            angular, at_centre = np.split(velocity, 2, axis=-1)
            linear = at_centre + np.cross(angular, pos - centres[:, self._model.body_rootid])
            arena["bodies"][rows] = np.concatenate([pos, quat, linear, angular], axis=-1)[:, bodies]


def _needs_own_data(model: mujoco.MjModel) -> bool:
    """Sleep, IPC contact and plugins keep state outside what a batch swaps in and out."""
    flags = mujoco.mjtEnableBit.mjENBL_SLEEP.value | mujoco.mjtEnableBit.mjENBL_IPC.value
    return bool(model.opt.enableflags & flags or model.flex_ipc.any() or model.nplugin)
