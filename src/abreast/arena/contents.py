"""What the arena holds: inputs, reset rows and outputs, each one contiguous block."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from abreast.arena.layout import Layout

MAX_VALUE = 1e10
"""A control or a state beyond this counts as diverged."""

BODY_COLUMNS = 13
"""Position, quaternion, linear velocity and angular velocity."""

REDUCTIONS = ("last", "peak", "mean")


class Reading(NamedTuple):
    sensor: int
    over: str = "last"
    """How the substeps' values become one: one of `REDUCTIONS`."""


class Request(NamedTuple):
    """What the caller asked to see, as ids in the model."""

    bodies: tuple[int, ...] = ()
    readings: tuple[Reading, ...] = ()


def plan(model: Any, request: Request, num_envs: int) -> Layout:
    """`model` is an `MjModel`, or anything with the same sizes."""
    sensor_columns = sum(int(model.sensor_dim[reading.sensor]) for reading in request.readings)
    # One table, so that a reset of n rows is the block's first bytes. Doubles carry a position far from
    # the origin, and any id.
    reset_rows = {
        "reset_ids": ("float64", ()),
        "reset_qpos": ("float64", (model.nq,)),
        "reset_qvel": ("float64", (model.nv,)),
    }
    outputs = {
        "qpos": ("float32", (model.nq,)),
        "qvel": ("float32", (model.nv,)),
        "bodies": ("float32", (len(request.bodies), BODY_COLUMNS)),
        "sensors": ("float32", (sensor_columns,)),
        "diverged": ("bool", ()),
    }
    return Layout.of(
        num_envs,
        {
            "inputs": [{"ctrl": ("float32", (model.nu,))}],
            "reset": [reset_rows],
            "outputs": [{name: row} for name, row in outputs.items()],
        },
    )


class Arena:
    """NumPy views of a buffer of bytes, wherever it lives."""

    def __init__(self, layout: Layout, buffer: np.ndarray) -> None:
        self.layout, self.num_envs = layout, layout.num_envs
        vars(self).update({name: layout.view(buffer, name) for name in layout.fields})

    ctrl: np.ndarray
    reset_ids: np.ndarray
    reset_qpos: np.ndarray
    reset_qvel: np.ndarray
    qpos: np.ndarray
    qvel: np.ndarray
    bodies: np.ndarray
    sensors: np.ndarray
    diverged: np.ndarray
