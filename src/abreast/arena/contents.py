"""What the arena holds: inputs, reset rows and outputs, each one contiguous block."""

from __future__ import annotations

from typing import Any, Dict, NamedTuple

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
    """What the caller asked to see, as ids in the model, and to vary."""

    bodies: tuple[int, ...] = ()
    readings: tuple[Reading, ...] = ()
    params: tuple[str, ...] = ()
    """The model's fields that have a value for each environment."""


def nominal(model: Any, param: str) -> np.ndarray:
    """The model's own array for a parameter."""
    return getattr(model.opt if param == "gravity" else model, param)


def plan(model: Any, request: Request, num_envs: int) -> Layout:
    """`model` is an `MjModel`, or anything with the same sizes."""
    sensor_columns = sum(int(model.sensor_dim[reading.sensor]) for reading in request.readings)
    shapes = {name: nominal(model, name).shape for name in request.params}
    inputs = {
        "ctrl": ("float32", (model.nu,)),
        "wrench": ("float32", (model.nbody, 6)),
        "pushed": ("float32", ()),  # above zero where any wrench is set, so that engines can skip the rest
        "mocap": ("float32", (model.nmocap, 7)),
        "paused": ("bool", ()),
    }
    # One table, so that a reset of n rows is the block's first bytes. Doubles carry a position far from
    # the origin, and any id.
    reset_rows = {
        "reset_ids": ("float64", ()),
        "reset_qpos": ("float64", (model.nq,)),
        "reset_qvel": ("float64", (model.nv,)),
        **{f"reset_{name}": ("float64", shape) for name, shape in shapes.items()},
    }
    outputs = {
        "qpos": ("float32", (model.nq,)),
        "qvel": ("float32", (model.nv,)),
        "bodies": ("float32", (len(request.bodies), BODY_COLUMNS)),
        "sensors": ("float32", (sensor_columns,)),
        "diverged": ("bool", ()),
        **{name: ("float32", shape) for name, shape in shapes.items()},
    }
    return Layout.of(
        num_envs,
        {
            "inputs": [{name: row} for name, row in inputs.items()],
            "reset": [reset_rows],
            "outputs": [{name: row} for name, row in outputs.items()],
        },
    )


class Arena(Dict[str, np.ndarray]):
    """Each field's NumPy view of a buffer of bytes, wherever that lives."""

    def __init__(self, layout: Layout, buffer: np.ndarray) -> None:
        super().__init__({name: layout.view(buffer, name) for name in layout.fields})
        self.num_envs = layout.num_envs
