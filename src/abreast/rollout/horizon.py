"""A model's rollout kernel, loaded and ready for any thread to call."""

import functools
from collections import defaultdict, deque

import mujoco
import numpy as np

from abreast.jit.codegen import Target
from abreast.jit.kernel import Kernel
from abreast.lanes import build, support
from abreast.lanes.horizon import Arrays, Shape, horizon_program, physical_sensors


def unsupported(model: mujoco.MjModel, shape: Shape) -> list[str]:
    """Why lanes cannot roll this model out. Empty if it can."""
    reasons = support.unsupported(model, physical_sensors(model), shape.params)
    if model.nhistory and not reasons:
        return ["a sensor's history"]
    return reasons


class Horizon:
    """Compiles on the spot, or finds the kernel in the cache."""

    def __init__(self, model: mujoco.MjModel, shape: Shape) -> None:
        self._target = Target.host().in_double() if shape.precision == "double" else Target.host()
        program = functools.partial(horizon_program, model, shape)
        self._code = build.compiled(program, model, shape, self._target, "this model's rollouts")
        self._idle: defaultdict[int, deque[Kernel]] = defaultdict(deque)
        """By their threads. Each has its own scratch memory, so callers at the same time need one each."""

    def __call__(self, arrays: Arrays[np.ndarray], threads: int) -> None:
        """Fills the outputs. All arrays must be C-contiguous, and of the right sizes."""
        addresses = [array.ctypes.data for array in arrays]
        try:
            kernel = self._idle[threads].pop()
        except IndexError:
            kernel = Kernel(self._code, self._target, addresses, threads)
        kernel.addresses[:] = [*addresses]
        rollouts, steps, _ = arrays.state.shape
        kernel(np.arange(rollouts), steps)
        self._idle[threads].append(kernel)
