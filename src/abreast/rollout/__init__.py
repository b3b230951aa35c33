"""Stands in for `mujoco.rollout`, with a rollout in each lane of a compiled kernel.

    from abreast import rollout  # in the place of: from mujoco import rollout

    state, sensordata = rollout.rollout(model, data, initial_state, control)

The arguments, the shapes, the errors and the sensors' timing are MuJoCo's. The first call with a model
compiles it, which takes seconds, and the result is cached on disk. What lanes does not cover runs on MuJoCo,
and a line in the log says why. This module imports no torch.
"""

import atexit
from collections.abc import Sequence
from typing import Any, Literal

import mujoco
import numpy as np
from mujoco import rollout as mujoco_rollout
from numpy.typing import ArrayLike

from abreast.rollout.engine import LanesRollout

__all__ = ["Rollout", "rollout", "shutdown_persistent_pool"]

Precision = Literal["double", "single"]


class Rollout(mujoco_rollout.Rollout):
    """As `mujoco.rollout.Rollout`, whose method `rollout` it has.

    Args:
        nthread: How many threads to use, and so how many `MjData` a call takes. With none, the caller's.
        precision: With "single", the physics is in float32, and a vector holds twice as many rollouts.
            That is too coarse for finite differences. Results are still float64.
    """

    def __init__(self, *, nthread: int | None = None, precision: Precision = "double") -> None:
        if precision not in ("double", "single"):
            raise ValueError(f"precision is 'double' or 'single', not {precision!r}")
        super().__init__(nthread=nthread)
        # MuJoCo's method checks and tiles the arguments, and hands them to this.
        self.rollout_: Any = LanesRollout(self.rollout_, self.nthread, precision)
        self.precision = precision


_persistent: list[Rollout] = []
"""The pool that `persistent_pool` has kept, if there is one."""


def rollout(
    model: mujoco.MjModel | Sequence[mujoco.MjModel],
    data: mujoco.MjData | Sequence[mujoco.MjData],
    initial_state: ArrayLike,
    control: ArrayLike | None = None,
    *,
    persistent_pool: bool = False,
    precision: Precision = "double",
    **options: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """Rolls out open-loop trajectories, as `mujoco.rollout.rollout` does.

    Args:
        model: One, or one for each rollout. Those may differ in their numbers, such as masses and gains.
        data: One for each thread. The first is left at the last step of the last rollout.
        initial_state: Shaped (rollouts or 1, nstate), as `mjSTATE_FULLPHYSICS`.
        control: Shaped (rollouts or 1, steps or 1, ncontrol).
        persistent_pool: Keeps MuJoCo's threads for the next call. Those of lanes are always kept.
        precision: As for `Rollout`.
        options: MuJoCo's `control_spec`, `skip_checks`, `nstep`, `initial_warmstart`, `state`, `sensordata`
            and `chunk_size`.

    Returns:
        The states after each step, (rollouts, steps, nstate), and the sensors' readings in each step,
        (rollouts, steps, nsensordata).
    """
    datas = [data] if isinstance(data, mujoco.MjData) else list(data)
    nthread = len(datas) if len(datas) > 1 else 0
    if not persistent_pool:
        with Rollout(nthread=nthread, precision=precision) as pool:
            return pool.rollout(model, datas, initial_state, control, **options)
    if [(pool.nthread, pool.precision) for pool in _persistent] != [(nthread, precision)]:
        shutdown_persistent_pool()
        _persistent.append(Rollout(nthread=nthread, precision=precision))
    return _persistent[0].rollout(model, datas, initial_state, control, **options)


@atexit.register
def shutdown_persistent_pool() -> None:
    """Ends the threads that `persistent_pool` has kept."""
    while _persistent:
        _persistent.pop().close()
