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
        selection.require(rows >= 0, f"{name} is negative")
    if name == "actuator_forcerange":
        selection.require(rows[..., 0] <= rows[..., 1], f"{name} has its bounds the wrong way round")
    if name in INERTIAL_FRAME:
        for body in np.flatnonzero(model.body_simple * model.body_dofnum).tolist():
            own = torch.from_numpy(nominal(model, name)[body]).to(rows.device)
            what = describe(model, mujoco.mjtObj.mjOBJ_BODY, body)
            selection.require(
                rows[:, body] == own, f'{name} needs simple="false" on {what} to differ from the model'
            )
    return rows
