"""Plays a log's targets to candidate models. A window of the log, for one candidate, is a lane."""

import copy
import math
from collections.abc import Sequence

import mujoco
import numpy as np

from abreast.arena import initial_state
from abreast.fit.log import Log
from abreast.fit.rig import servo_of
from abreast.fit.unknowns import Unknown, set_values
from abreast.rollout import Rollout

LONGEST_TIMESTEP = 0.0025
"""A longer one would add its own inertia and delay to those that are sought."""
_WINDOW_SECONDS = 1.0
_SETTLING_SECONDS = 0.3
"""A window starts so much earlier, from the log's state, to forget the noise in that state."""
_FINEST_SECONDS = 0.005
"""Between the rows that are compared."""
_LEAST_WINDOWS = 5
_MOST_BYTES = 2**27
"""Of the states of one call. A humanoid's candidates would take gigabytes all at once."""


def timestep_for(log: Log) -> float:
    """One that divides the log's period."""
    return log.period / math.ceil(log.period / LONGEST_TIMESTEP - 1e-6)


class Replay:
    """A log, cut into windows that are simulated apart. Nothing collides, since the robot touched nothing."""

    def __init__(self, model: mujoco.MjModel, log: Log, unknowns: Sequence[Unknown], threads: int) -> None:
        """`model` has the timestep of `timestep_for`."""
        self._plain = copy.copy(model)
        self._plain.opt.disableflags |= (
            mujoco.mjtDisableBit.mjDSBL_CONTACT | mujoco.mjtDisableBit.mjDSBL_SENSOR
        )
        self._plain.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
        self._plain.opt.iterations = 100
        self._log = log
        self._unknowns = unknowns
        self._delay = [unknown.quantity for unknown in unknowns].index("delay")
        self._substeps = round(log.period / model.opt.timestep)
        self._qpos = [model.joint(name).qposadr[0] for name in log.joints]
        self._dofs = [model.joint(name).dofadr[0] for name in log.joints]
        self._servos = np.array([servo_of(model, name) for name in log.joints])
        self._models: list[mujoco.MjModel] = []
        self._datas = [mujoco.MjData(model) for _ in range(threads)]
        self._pool = Rollout(nthread=threads)

        self._settling = round(_SETTLING_SECONDS / log.period)
        self._length = round(_WINDOW_SECONDS / log.period)
        self._compared = np.arange(0, self._length, max(1, round(_FINEST_SECONDS / log.period)))
        self.starts = self._window_starts()
        """The first row of each window, after its settling."""
        if len(self.starts) < _LEAST_WINDOWS:
            needed = _LEAST_WINDOWS * _WINDOW_SECONDS + _SETTLING_SECONDS
            raise ValueError(f"the log is too short: a fit needs {needed:g} s of it, with no long gaps")

    def rows(self, starts: np.ndarray) -> np.ndarray:
        """The log's rows that are compared, shaped (windows, rows)."""
        return starts[:, None] + self._compared

    def errors(self, candidates: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Simulated less real positions, shaped (candidates, windows, rows, joints)."""
        steps = (self._settling + self._length) * self._substeps
        nstate = mujoco.mj_stateSize(self._plain, mujoco.mjtState.mjSTATE_FULLPHYSICS)
        size = 8 * len(candidates) * len(starts) * steps * nstate
        parts = np.array_split(starts, min(math.ceil(size / _MOST_BYTES), len(starts)))
        while len(self._models) < len(candidates):
            self._models.append(copy.copy(self._plain))
        for model, values in zip(self._models, candidates, strict=False):
            set_values(model, self._plain, self._unknowns, values)
            mujoco.mj_setConst(model, self._datas[0])
        return np.concatenate([self._errors_in(part, candidates[:, self._delay]) for part in parts], axis=1)

    def _errors_in(self, starts: np.ndarray, delays: np.ndarray) -> np.ndarray:
        """For the first of `_models`, which have one of `delays` each."""
        count = len(delays)
        firsts = starts - self._settling
        distinct, which = np.unique(delays, return_inverse=True)
        controls = np.stack([self._controls(firsts, delay) for delay in distinct])[which]
        models = [model for model in self._models[:count] for _ in starts]
        states = np.tile(self._states(firsts), (count, 1))
        after, _ = self._pool.rollout(models, self._datas, states, controls.reshape(-1, *controls.shape[2:]))
        steps = (self._settling + self._compared) * self._substeps - 1
        positions = after[:, steps[:, None], 1 + np.array(self._qpos)]
        real = self._log.positions[self.rows(starts)]
        return positions.reshape(count, *real.shape) - real

    def _window_starts(self) -> np.ndarray:
        starts = []
        row = self._settling
        while row + self._length <= len(self._log.is_known):
            gaps = np.flatnonzero(~self._log.is_known[row - self._settling : row + self._length])
            if len(gaps):
                row += gaps[-1] + 1
            else:
                starts.append(row)
                row += self._length
        return np.array(starts, int)

    def _states(self, rows: np.ndarray) -> np.ndarray:
        """The joints that the log lacks start as the scene has them."""
        model, positions = self._plain, self._log.positions
        qpos = np.tile(initial_state(model)["qpos"], (len(rows), 1))
        qvel = np.zeros((len(rows), model.nv))
        qpos[:, self._qpos] = positions[rows]
        before = np.maximum(rows - 2, 0)
        seconds = (rows + 2 - before) * self._log.period
        qvel[:, self._dofs] = (positions[rows + 2] - positions[before]) / seconds[:, None]
        return np.hstack([np.zeros((len(rows), 1)), qpos, qvel, np.zeros((len(rows), model.na))])

    def _controls(self, rows: np.ndarray, delay: float) -> np.ndarray:
        """A target holds until the next. A delay between two steps mixes them, as MuJoCo's does."""
        model, targets = self._plain, self._log.targets
        whole, part = divmod(delay / model.opt.timestep, 1)
        count = (self._settling + self._length) * self._substeps
        steps = rows[:, None] * self._substeps + np.arange(-1, count) - int(whole)
        held = targets[np.maximum(steps, 0) // self._substeps]
        controls = np.tile(model.key_ctrl[0] if model.nkey else np.zeros(model.nu), (len(rows), count, 1))
        controls[..., self._servos] = part * held[:, :-1] + (1 - part) * held[:, 1:]
        return controls
