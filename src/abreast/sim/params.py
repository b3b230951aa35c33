"""Checks on the values given for a parameter."""

import mujoco
import numpy as np
import torch

from abreast.arena import nominal
from abreast.scene import describe
from abreast.scene.params import INERTIAL_FRAME, NOT_NEGATIVE, QUATERNIONS
from abreast.sim.checks import Values
from abreast.sim.selection import Selection


def checked(model: mujoco.MjModel, name: str, values: Values, selection: Selection) -> torch.Tensor:
    rows = selection.take(name, values, nominal(model, name).shape)
    if name in QUATERNIONS:
        rows = selection.unit_quaternions(name, rows)
    if name in NOT_NEGATIVE:
        selection.require_within(rows, 0, f"{name} is negative")
    if name == "actuator_forcerange":
        selection.require(rows[..., 0] <= rows[..., 1], f"{name} has its bounds the wrong way round")
    if name in INERTIAL_FRAME:
        for body in np.flatnonzero(model.body_simple * model.body_dofnum).tolist():
            # As Python numbers, since a tensor's copy to a GPU would wait for it.
            own = nominal(model, name)[body].tolist()
            same = torch.stack([rows[:, body, i] == x for i, x in enumerate(own)], 1)
            what = describe(model, mujoco.mjtObj.mjOBJ_BODY, body)
            selection.require(same, f'{name} needs simple="false" on {what} to differ from the model')
    return rows
