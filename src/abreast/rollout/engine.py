"""Takes the place of the compiled half of `mujoco.rollout`, and leaves to that what lanes cannot do."""

import functools
import logging
import math
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from mujoco import mjtState

from abreast.cpus import usable_cpus
from abreast.lanes.horizon import Arrays, Settings, control_columns
from abreast.rollout.models import NotCoveredError, kernel_for

log = logging.getLogger(__name__)

_CALLBACKS = ("control", "passive", "sensor", "contactfilter", "act_dyn", "act_gain", "act_bias")
_usable_cpus = functools.cache(usable_cpus)
"""It reads files, which takes as long as a small rollout."""


class LanesRollout:
    """Stands in for `native`, MuJoCo's own compiled `Rollout`, which has `nthread` threads."""

    def __init__(self, native: Any, nthread: int, precision: str) -> None:
        self._native = native
        self._threads = max(1, min(nthread, _usable_cpus()))
        self._precision = precision

    def rollout(
        self,
        models: Sequence[mujoco.MjModel],
        datas: Sequence[mujoco.MjData],
        nstep: int,
        control_spec: int,
        initial_state: np.ndarray,
        warmstart: np.ndarray | None,
        control: np.ndarray | None,
        state: np.ndarray | None,
        sensordata: np.ndarray | None,
        chunk_size: int | None,
    ) -> None:
        """Fills `state` and `sensordata`. Each input has a row for every rollout."""

        def on_mujoco(models: Sequence[mujoco.MjModel], nstep: int, *arrays: np.ndarray | None) -> None:
            self._native.rollout(models, datas, nstep, control_spec, *arrays, chunk_size)

        given = initial_state, warmstart, control, state, sensordata
        if not isinstance(nstep, int | np.integer) or nstep < 1 or not len(initial_state):
            return on_mujoco(models, nstep, *given)
        # With no steps to take, MuJoCo only checks the models and the data.
        on_mujoco(models, 0, initial_state, None, None, None, None)
        models = models[: len(initial_state)]
        try:
            given_spec = 0 if control is None else int(control_spec)
            arrays = _arrays(models[0], len(models), nstep, given_spec, *given)
            _check_covered(models[0], given_spec, arrays.control)
            horizon, params = kernel_for(models, Settings(given_spec, self._precision))
        except NotCoveredError as reason:
            _tell_once(str(reason))
            return on_mujoco(models, nstep, *given)
        horizon(arrays._replace(params=params), self._threads)

        def redo_on_mujoco(rows: np.ndarray, first_step: int) -> list[np.ndarray]:
            """The results of some rollouts from a step on, by MuJoCo."""
            start = arrays.state[rows, first_step - 1] if first_step else arrays.initial_state[rows]
            guess = (arrays.final_warmstart if first_step else arrays.initial_warmstart)[rows]
            controls = None if control is None else arrays.control[rows, first_step:]
            results = [arrays.state[rows, first_step:], arrays.sensordata[rows, first_step:]]
            on_mujoco([models[row] for row in rows], nstep - first_step, start, guess, controls, *results)
            return results

        # What follows a divergence is MuJoCo's own: a warning, a reset, and outputs that then repeat.
        if len(diverged := np.flatnonzero(arrays.has_diverged)):
            arrays.state[diverged], arrays.sensordata[diverged] = redo_on_mujoco(diverged, 0)
        if not arrays.has_diverged[-1]:
            # Callers may count on their data to be left at the last step.
            redo_on_mujoco(np.array([len(models) - 1]), nstep - 1)
        return None


def _arrays(
    model: mujoco.MjModel, count: int, nstep: int, control_spec: int, *given: np.ndarray | None
) -> Arrays[np.ndarray]:
    """Views of the caller's arrays, and new ones for those that it left out. `params` is still to be set."""
    nstate = mujoco.mj_stateSize(model, mjtState.mjSTATE_FULLPHYSICS)
    shapes = {
        "initial_state": (count, nstate),
        "initial_warmstart": (count, model.nv),
        "control": (count, nstep, mujoco.mj_stateSize(model, control_spec)),
        "state": (count, nstep, nstate),
        "sensordata": (count, nstep, model.nsensordata),
    }
    arrays = {}
    for (name, shape), array in zip(shapes.items(), given, strict=True):
        if array is None:
            array = np.zeros(shape)
        is_plain = isinstance(array, np.ndarray) and array.dtype == np.float64 and array.flags.c_contiguous
        is_fit = is_plain and (array.flags.writeable or name not in ("state", "sensordata"))
        if not is_fit or array.size != math.prod(shape):
            raise NotCoveredError(f"{name} is not a C-contiguous array of float64, shaped {shape}")
        arrays[name] = array.reshape(shape)
    unset = np.zeros(0)
    return Arrays(
        unset, **arrays, final_warmstart=np.zeros((count, model.nv)), has_diverged=np.zeros(count, bool)
    )


def _check_covered(model: mujoco.MjModel, control_spec: int, control: np.ndarray) -> None:
    for name in _CALLBACKS:
        if getattr(mujoco, f"get_mjcb_{name}")() is not None:
            raise NotCoveredError(f"the callback mjcb_{name} is set")
    switches = control_columns(model, control_spec).get(mjtState.mjSTATE_EQ_ACTIVE)
    if switches and (control[..., switches] != model.eq_active0).any():
        raise NotCoveredError("the controls switch an equality")


@functools.cache
def _tell_once(reason: str) -> None:
    log.warning("These rollouts run on MuJoCo, and not on lanes: %s.", reason)
