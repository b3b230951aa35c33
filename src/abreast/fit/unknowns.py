"""The values that a fit seeks, what is believed of each beforehand, and how they change a model."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from abreast.fit.rig import servo_of

LONGEST_DELAY = 0.15
UNITS = {
    "armature": "kg m²",
    "damping": "N m s",
    "friction": "N m",
    "strength": "times",
    "kp": "times",
    "kd": "times",
    "offset": "rad",
    "mass": "times",
    "delay": "s",
}
"""Of each quantity. A factor is on what the scene has, and an offset is what an encoder reads too much."""


class Unknown(NamedTuple):
    """One value to find."""

    quantity: str
    """A key of `UNITS`."""
    of: str
    """A joint's name. For a mass it is that of the joint's body, and for the delay it is empty."""
    guess: float
    spread: float
    """The standard deviation of the guess. It keeps a value that the log says nothing of in its place."""
    least: float
    most: float
    tree: int = -1
    """The tree of bodies whose motion it changes, or -1 for all."""


def unknowns_of(model: mujoco.MjModel, joints: Sequence[str], masses: bool, gains: bool) -> list[Unknown]:
    """With `gains`, kp and kd have a factor each, in the place of the motor's one strength."""
    unknowns = [Unknown("delay", "", 0.01, 0.03, 0, LONGEST_DELAY)]
    are_apart = not (model.neq or model.ntendon)
    for joint in map(model.joint, joints):
        kp, kd = -model.actuator_biasprm[servo_of(model, joint.name), 1:3]
        inertia = 1 / joint.invweight0[0]
        own = [
            ("armature", joint.armature[0], max(inertia, kp / 500), 0, 100 * inertia),
            ("damping", joint.damping[0], max(joint.damping[0], kd, kp / 50), 0, 10 * kp),
            ("friction", joint.frictionloss[0], max(joint.frictionloss[0], kp / 20), 1e-6, 10 * kp),
            *([("kp", 1, 0.2, 0.2, 3), ("kd", 1, 0.3, 0, 5)] if gains else [("strength", 1, 0.15, 0.2, 3)]),
            ("offset", 0, 0.03, -0.3, 0.3),
        ]
        if masses and joint.id == int(model.body_jntadr[joint.bodyid[0]]):
            own.append(("mass", 1, 0.2, 0.2, 5))
        tree = int(model.body_treeid[joint.bodyid[0]]) if are_apart else -1
        for quantity, guess, spread, least, most in own:
            guess = float(np.clip(guess, least, most))
            unknowns.append(Unknown(quantity, joint.name, guess, float(spread), least, float(most), tree))
    return unknowns


def set_values(
    model: mujoco.MjModel, plain: mujoco.MjModel, unknowns: Sequence[Unknown], values: np.ndarray
) -> None:
    """Makes `model`, which is a copy of `plain`, a candidate. The delay is left to the caller."""
    for unknown, value in zip(unknowns, values, strict=True):
        if unknown.quantity == "delay":
            continue
        joint = plain.joint(unknown.of)
        dof, position, body = joint.dofadr[0], joint.qposadr[0], joint.bodyid[0]
        match unknown.quantity:
            case "armature":
                model.dof_armature[dof] = value
            case "damping":
                model.dof_damping[dof] = value
            case "friction":
                model.dof_frictionloss[dof] = value
            case "offset":
                # The encoder's zero moves, and the joint's stops stay where they are.
                model.qpos0[position] = plain.qpos0[position] + value
                model.qpos_spring[position] = plain.qpos_spring[position] + value
                model.jnt_range[joint.id] = plain.jnt_range[joint.id] + value * joint.limited[0]
            case "mass":
                model.body_mass[body] = value * plain.body_mass[body]
                model.body_inertia[body] = value * plain.body_inertia[body]
            case gain:
                servo = servo_of(plain, unknown.of)
                if gain != "kd":
                    model.actuator_gainprm[servo, 0] = value * plain.actuator_gainprm[servo, 0]
                    model.actuator_biasprm[servo, 1] = value * plain.actuator_biasprm[servo, 1]
                if gain != "kp":
                    model.actuator_biasprm[servo, 2] = value * plain.actuator_biasprm[servo, 2]
