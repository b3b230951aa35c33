"""The reference engine: MuJoCo itself, through `mujoco.batch`."""

import copy

import mujoco
import numpy as np
from mujoco import mjtStage, mjtWarning
from mujoco.batch import Batch

from abreast.arena import Arena, Request
from abreast.engines.contract import out_of_bounds, reset_rows

_EXPLODED = [
    w.value for w in (mjtWarning.mjWARN_BADQPOS, mjtWarning.mjWARN_BADQVEL, mjtWarning.mjWARN_BADQACC)
]
_OVERFLOWED = [mjtWarning.mjWARN_CONTACTFULL.value, mjtWarning.mjWARN_CNSTRFULL.value]


class MujocoEngine:
    def __init__(self, model: mujoco.MjModel, request: Request, arena: Arena, threads: int) -> None:
        model = copy.copy(model)
        # MuJoCo would take a contact sensor that reads no force at the new state. Ours all tell of the last substep.
        model.sensor_needstage[model.sensor_type == mujoco.mjtSensor.mjSENS_CONTACT.value] = (
            mjtStage.mjSTAGE_ACC
        )
        if not request.readings:
            model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR
        self._model, self._arena, self._bodies = model, arena, list(request.bodies)
        self._stage = mjtStage.mjSTAGE_VEL if request.bodies or request.readings else mjtStage.mjSTAGE_NONE
        self._batch = Batch(model, arena.num_envs, threads, persistent=_needs_own_data(model))
        self._diverged = np.zeros(arena.num_envs, bool)

        columns = [
            (reading, i) for reading in request.readings for i in range(model.sensor_dim[reading.sensor])
        ]
        sensors = [reading.sensor for reading, _ in columns]
        self._columns = model.sensor_adr[sensors] + np.array([i for _, i in columns], int)
        self._is_force = model.sensor_needstage[sensors] == mjtStage.mjSTAGE_ACC.value
        self._is_peak, self._is_mean = (
            np.array([r.over == o for r, _ in columns], bool) for o in ("peak", "mean")
        )
        # A field is filled from the first call after it is bound.
        for field in ["sensordata"] * bool(columns) + ["xpos", "xquat", "cvel", "subtree_com"] * bool(
            self._bodies
        ):
            self._batch.bind(field)

    @staticmethod
    def unsupported(model: mujoco.MjModel, request: Request) -> list[str]:
        return []

    def step(self, substeps: int) -> None:
        batch = self._batch
        self._diverged |= out_of_bounds(self._arena.ctrl)
        healthy, before = ~self._diverged, batch.state.copy()
        batch.ctrl[healthy] = self._arena.ctrl[healthy]
        self._advance(healthy, substeps)

        # MuJoCo restarts an exploding simulation by itself, and leaves only a count of warnings behind.
        warned = batch.warning[:, :, 1] > 0
        self._diverged |= warned[:, _EXPLODED].any(axis=1) | out_of_bounds(batch.qpos, batch.qvel)
        if self._diverged.any():
            batch.state[self._diverged] = before[self._diverged]
            self._observe(self._diverged)
        self._report(slice(None))
        if (full := warned[:, _OVERFLOWED].any(axis=1) & ~self._diverged).any():
            raise MemoryError(
                f"environment {full.argmax()} has more contacts than fit in the scene's "
                f'{self._model.narena} bytes; raise <size memory="..."/>'
            )

    def reset(self, count: int) -> None:
        ids, qpos, qvel, diverged = reset_rows(self._model, self._arena, count)
        batch = self._batch
        batch.reset(ids, keyframe=0 if self._model.nkey else -1, stage=mjtStage.mjSTAGE_NONE)
        batch.qpos[ids], batch.qvel[ids], self._diverged[ids] = qpos, qvel, diverged
        batch.ctrl[ids] = self._arena.ctrl[ids] = 0
        self._observe(ids)
        self._report(ids)

    def close(self) -> None:
        del self._batch

    def _advance(self, rows: np.ndarray, substeps: int) -> None:
        if not (self._is_peak.any() or self._is_mean.any()):
            self._batch.step(rows, substeps, self._stage)
            self._arena.sensors[:] = self._readings(slice(None))
            return
        peak = total = np.zeros(self._arena.sensors.shape)
        for _ in range(substeps):
            self._batch.step(rows, 1, self._stage)
            last = self._readings(slice(None))
            peak, total = np.where(np.abs(last) > np.abs(peak), last, peak), total + last
        self._arena.sensors[:] = np.select([self._is_peak, self._is_mean], [peak, total / substeps], last)

    def _observe(self, rows: np.ndarray) -> None:
        """Reads the sensors of rows that took no step. Their force sensors would hold another row's values."""
        self._batch.forward(rows, self._stage)
        self._arena.sensors[rows] = np.where(self._is_force, 0, self._readings(rows))

    def _readings(self, rows: np.ndarray | slice) -> np.ndarray:
        return (
            self._batch.sensordata[rows][:, self._columns]
            if self._columns.size
            else self._arena.sensors[rows]
        )

    def _report(self, rows: np.ndarray | slice) -> None:
        arena, batch, bodies = self._arena, self._batch, self._bodies
        arena.qpos[rows], arena.qvel[rows] = batch.qpos[rows], batch.qvel[rows]
        arena.diverged[rows] = self._diverged[rows]
        if bodies:
            pos, velocity = batch.xpos[rows][:, bodies], batch.cvel[rows][:, bodies]
            arm = pos - batch.subtree_com[rows][:, self._model.body_rootid[bodies]]
            angular, linear = velocity[..., :3], velocity[..., 3:] + np.cross(velocity[..., :3], arm)
            arena.bodies[rows] = np.concatenate([pos, batch.xquat[rows][:, bodies], linear, angular], axis=-1)


def _needs_own_data(model: mujoco.MjModel) -> bool:
    """Sleep, IPC contact and plugins keep state outside what a batch swaps in and out."""
    flags = mujoco.mjtEnableBit.mjENBL_SLEEP.value | mujoco.mjtEnableBit.mjENBL_IPC.value
    return bool(model.opt.enableflags & flags or model.flex_ipc.any() or model.nplugin)
