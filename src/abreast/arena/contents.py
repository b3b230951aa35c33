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
    """A sensor to report, by its id in the model, and how to read it."""

    sensor: int
    over: str = "last"
    """How the substeps' values become one: one of `REDUCTIONS`."""
    of_forces: bool = False
    """Whether it tells of a substep's forces, and not of the state that the substep ends in."""


class Request(NamedTuple):
    """What the caller asked to see, as ids in the model, and to vary."""

    bodies: tuple[int, ...] = ()
    readings: tuple[Reading, ...] = ()
    params: tuple[str, ...] = ()
    """The model's fields that have a value for each environment."""
    precision: str = "single"
    """With "double", the engine rounds nothing to float32, and reports state and sensors in float64."""


def nominal(model: Any, param: str) -> np.ndarray:
    """The model's own array for a parameter."""
    return getattr(model.opt if param == "gravity" else model, param)


def initial_state(model: Any) -> dict[str, np.ndarray]:
    """`qpos`, `qvel` and the `mocap` poses of the first keyframe, else of the model at rest."""
    if model.nkey:
        qpos, qvel = model.key_qpos[0], model.key_qvel[0]
        pos, quat = model.key_mpos[0].reshape(-1, 3), model.key_mquat[0].reshape(-1, 4)
    else:
        qpos, qvel = model.qpos0, np.zeros(model.nv)
        pos, quat = model.body_pos[model.body_mocapid >= 0], model.body_quat[model.body_mocapid >= 0]
    return {"qpos": qpos, "qvel": qvel, "mocap": np.hstack([pos, quat])}


def initial_activation(model: Any) -> np.ndarray:
    """The actuators' `act` in the first keyframe, else zeros."""
    return model.key_act[0] if model.nkey else np.zeros(model.na)


def plan(model: Any, request: Request, num_envs: int) -> Layout:
    """The layout of the arena for a request. `model` is an `MjModel`, or anything with the same sizes."""
    sensor_columns = sum(int(model.sensor_dim[reading.sensor]) for reading in request.readings)
    shapes = {name: nominal(model, name).shape for name in request.params}
    real = "float64" if request.precision == "double" else "float32"
    # In each block what changes most often comes first, so that a transfer can stop short of the rest.
    inputs = {
        "ctrl": (real, (model.nu,)),
        "paused": ("bool", ()),
        "pushed": ("float32", ()),  # above zero where any wrench is set, so that engines can skip the rest
        "wrench": (real, (model.nbody, 6)),
        "mocap": (real, (model.nmocap, 7)),
    }
    # One table, so that a reset of n rows is the block's first bytes. Doubles carry a position far from
    # the origin, and any id.
    reset_rows = {
        "reset_ids": ("float64", ()),
        "reset_refused": ("float64", ()),
        "reset_qpos": ("float64", (model.nq,)),
        "reset_qvel": ("float64", (model.nv,)),
        **{f"reset_{name}": ("float64", shape) for name, shape in shapes.items()},
    }
    outputs = {
        "qpos": (real, (model.nq,)),
        "qvel": (real, (model.nv,)),
        "bodies": (real, (len(request.bodies), BODY_COLUMNS)),
        "sensors": (real, (sensor_columns,)),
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


class Arena(Dict[str, Any]):
    """Each field's view of a buffer of bytes, which is a NumPy array or a torch tensor."""

    def __init__(self, layout: Layout, buffer: Any) -> None:
        super().__init__({name: layout.view(buffer, name) for name in layout.fields})
        self.num_envs, self.buffer = layout.num_envs, buffer
