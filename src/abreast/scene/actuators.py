"""Where each kind of actuator keeps its gains, and what limits its force."""

from typing import Literal

import mujoco
import numpy as np
from mujoco import mjtBias, mjtGain, mjtTrn

Column = tuple[str, int]
"""A field of the model, and a column of it."""

GAIN = ("actuator_gainprm", 0)
BIAS_BY_LENGTH = ("actuator_biasprm", 1)
BIAS_BY_SPEED = ("actuator_biasprm", 2)
_GAIN_BY_SPEED = ("actuator_gainprm", 2)
_DC_MOTOR = {"kp": ("actuator_gainprm", 4), "kd": ("actuator_gainprm", 6)}


def gain_columns(model: mujoco.MjModel, actuator: int, gain: Literal["kp", "kd"]) -> list[Column]:
    """All the columns that are in proportion to an actuator's kp or kd: none, if it has no such gain."""

    def in_use(*columns: Column) -> list[Column]:
        return [(field, column) for field, column in columns if getattr(model, field)[actuator, column]]

    kind = mjtGain(model.actuator_gaintype[actuator])
    if kind == mjtGain.mjGAIN_DCMOTOR:
        return in_use(_DC_MOTOR[gain])
    if mjtBias(model.actuator_biastype[actuator]) not in (mjtBias.mjBIAS_AFFINE, mjtBias.mjBIAS_SO3):
        is_damper = kind == mjtGain.mjGAIN_AFFINE and not in_use(GAIN)
        return in_use(_GAIN_BY_SPEED) if is_damper and gain == "kd" else []
    feedback = in_use(BIAS_BY_LENGTH if gain == "kp" else BIAS_BY_SPEED)
    # The gain on the control is kp in a position servo, kd in a velocity servo, and ki in a PID servo.
    control_gain = "ki" if kind == mjtGain.mjGAIN_PID else "kp" if in_use(BIAS_BY_LENGTH) else "kd"
    return [GAIN, *feedback] if feedback and control_gain == gain else feedback


def other_force_limits(model: mujoco.MjModel) -> np.ndarray:
    """The least and the most force of each actuator that can act, whatever its `forcerange`.

    They come from its joint's `actuatorfrcrange`, and from a motor's `ctrlrange`. Else they are infinite.
    """
    limits = np.tile([-np.inf, np.inf], (model.nactuator, 1))
    for actuator, joint in enumerate(model.actuator_trnid[:, 0]):
        ranges = [limits[actuator]]
        gear = model.actuator_gear[model.actuator_outadr[actuator], 0]
        is_on_joint = mjtTrn(model.actuator_trntype[actuator]) in (
            mjtTrn.mjTRN_JOINT,
            mjtTrn.mjTRN_JOINTINPARENT,
        )
        if is_on_joint and model.jnt_actfrclimited[joint] and gear:
            ranges.append(model.jnt_actfrcrange[joint] / gear)
        control = model.actuator_ctrladr[actuator]
        if _is_motor(model, actuator) and model.actuator_ctrllimited[control]:
            ranges.append(model.actuator_ctrlrange[control] * model.actuator_gainprm[actuator, 0])
        lows, highs = np.sort(ranges).T
        limits[actuator] = lows.max(), highs.min()
    return limits


def _is_motor(model: mujoco.MjModel, actuator: int) -> bool:
    """Whether its force is its control times a fixed gain."""
    return (
        model.actuator_gaintype[actuator] == mjtGain.mjGAIN_FIXED.value
        and model.actuator_biastype[actuator] == mjtBias.mjBIAS_NONE.value
        and model.actuator_dyntype[actuator] == mujoco.mjtDyn.mjDYN_NONE.value
    )
