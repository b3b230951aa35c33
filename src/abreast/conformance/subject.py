"""The engine under test, and where it runs."""

import contextlib
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import torch

from abreast.conformance.scenes import HOPPER_SENSORS, hopper
from abreast.engines.registry import load_engine
from abreast.scene import Scene
from abreast.sim import Sim


def array(*tensors: torch.Tensor) -> np.ndarray:
    """A copy of some outputs, side by side."""
    return np.hstack([tensor.cpu().numpy() for tensor in tensors])


def near(actual: Any, expected: Any, within: float) -> None:
    """Asserts that no value is further than `within` from the expected one."""
    np.testing.assert_allclose(
        array(actual) if isinstance(actual, torch.Tensor) else actual, expected, 0, within
    )


class Subject:
    """The engine that is being checked."""

    def __init__(self, backend: str, **placement: Any) -> None:
        """`placement` is `Sim`'s `device`, `worker` and `bridge`. As a context, it closes its `Sim`s."""
        self._backend = backend
        self._placement = placement
        self._sims = contextlib.ExitStack()
        self.engine = load_engine(backend)

    def sim(self, scene: Scene, count: int = 1, **options: Any) -> Sim:
        """A `Sim` of a scene on this engine."""
        return self._sims.enter_context(Sim(scene, count, self._backend, **self._placement, **options))

    def hoppers(self, count: int = 4, **options: Any) -> Sim:
        """A `Sim` of the one-legged test robot, with its sensors."""
        return self.sim(hopper(), count, bodies=["leg"], sensors=HOPPER_SENSORS, **options)

    def same(self, actual: np.ndarray, expected: np.ndarray) -> None:
        """To the bit if the engine says so, and else by what rounding grows to in a short run."""
        near(actual, expected, 0 if self.engine.bit_exact else 0.02)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sims.close()


def outputs(hoppers: Sim) -> np.ndarray:
    """Forces count by what they do in a step, so that one tolerance suits them and the velocities."""
    gyro, *forces = map(hoppers.sensor, HOPPER_SENSORS)
    impulses = (force * hoppers.model.opt.timestep for force in forces)
    return array(hoppers.qpos, hoppers.qvel, *hoppers.body("leg"), gyro, *impulses)


def run(hoppers: Sim, sequence: Iterable[Any]) -> np.ndarray:
    """Steps hoppers through a sequence of controls, and gives their outputs at the end."""
    for ctrl in sequence:
        hoppers.step(ctrl, 2)
    return outputs(hoppers)


def controls(steps: int, count: int, seed: int = 0, size: int = 1) -> np.ndarray:
    """Seeded random controls, shaped (steps, count, size)."""
    return np.random.default_rng(seed).uniform(-1, 1, (steps, count, size)).astype(np.float32)
