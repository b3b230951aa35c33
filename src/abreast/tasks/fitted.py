"""Centres a task's randomisation on the values that `abreast fit` found for the real robot."""

import dataclasses
import logging
import os
import re
from pathlib import Path

import mujoco
import numpy as np
import torch

from abreast.env import Motors, Randomise, Task, Uniform, randomise
from abreast.fit.log import plain_name
from abreast.fit.result import read_estimates
from abreast.fit.rig import scalar_joints, servo_of
from abreast.fit.solve import Estimate
from abreast.scene import load_model
from abreast.scene.editing.notes import listed

log = logging.getLogger(__name__)

_FIELDS = {"armature": "dof_armature", "damping": "dof_damping", "friction": "dof_frictionloss"}
_LEAST_SHARE = {"armature": 0.2, "damping": 0.3, "friction": 0.5, "strength": 0.1, "mass": 0.05}
"""How far a value is varied either way, however sure the fit is: robots warm up, wear and bear loads."""
_LEAST_OFFSET = 0.015
_LEAST_DELAY = 0.01


def centred_on(file: str | os.PathLike[str], task: Task) -> Task:
    """The task, with each value that the fit has determined drawn evenly around it. Others stay as they were.

    Joints go by their names, with or without the word "joint".
    """
    model = load_model(task.scene)
    found = _by_quantity(Path(file).expanduser(), model)
    variations = dict(task.randomise)
    for quantity, field in _FIELDS.items():
        if own := found.get(quantity):
            dofs = [model.joint(joint).dofadr[0] for joint in own]
            variations = {
                name: x for name, x in variations.items() if not _varies_only(x, model, field, dofs)
            }
            low, high = np.transpose([_bounds(estimate) for estimate in own.values()])
            in_motors = [_in_motor(model, joint, quantity) for joint in own]
            draw = Uniform(*(np.maximum(bound - in_motors, 0)[:, None].tolist() for bound in (low, high)))
            variations[f"fitted_{quantity}"] = Randomise(field, "set", draw, "|".join(map(re.escape, own)))
    for joint, estimate in found.get("mass", {}).items():
        body = re.escape(model.body(model.joint(joint).bodyid[0]).name)
        scaled: list = ["body_mass", "body_inertia"]
        variations[f"fitted_mass_{joint}"] = Randomise(scaled, "scale", Uniform(*_bounds(estimate)), body)
    for gain, scaling in (("kp", randomise.stiffness), ("kd", randomise.damping)):
        for joint, estimate in found.get(gain, {}).items():
            if (servo := servo_of(model, joint)) is not None:
                name = re.escape(model.actuator(servo).name)
                variations[f"fitted_{gain}_{joint}"] = scaling(Uniform(*_bounds(estimate)), name)
    return dataclasses.replace(
        task, randomise=variations, motors=_motors(task.motors or Motors(), model, found)
    )


def _varies_only(variation: object, model: mujoco.MjModel, field: str, dofs: list[int]) -> bool:
    if not isinstance(variation, Randomise) or variation.params != [field]:
        return False
    return all(np.isin(change.places, dofs).all() for change in variation.changes(model))


def _by_quantity(path: Path, model: mujoco.MjModel) -> dict[str, dict[str, Estimate]]:
    """The determined estimates by the task's own names for their joints, in its order."""
    joints = scalar_joints(model)
    own_name = {plain_name(name): name for name in joints} | {"": ""}
    estimates = read_estimates(path)
    if strangers := list(dict.fromkeys(x.of for x in estimates if plain_name(x.of) not in own_name)):
        raise ValueError(f"{path} is of another robot: the task's has no joint {listed(strangers)}")
    found: dict[str, dict[str, Estimate]] = {}
    named = [
        (x.of if x.of in joints else own_name[plain_name(x.of)], x) for x in estimates if x.is_determined
    ]
    for joint, estimate in sorted(named, key=lambda pair: ["", *joints].index(pair[0])):
        found.setdefault(estimate.quantity, {})[joint] = estimate
    counts = ", ".join(f"{quantity} ({len(own)})" for quantity, own in found.items())
    log.info("Randomisation is centred on what %s has determined: %s.", path.name, counts or "nothing")
    return found


def _bounds(estimate: Estimate) -> tuple[float, float]:
    if estimate.quantity == "offset":
        reach = max(estimate.uncertainty, _LEAST_OFFSET)
    else:
        least = _LEAST_SHARE.get(estimate.quantity, 0) * estimate.value
        reach = min(max(estimate.uncertainty, least), estimate.value)
    return estimate.value - reach, estimate.value + reach


def _in_motor(model: mujoco.MjModel, joint: str, quantity: str) -> float:
    """A fit gives a joint's whole armature and damping. This is the part that its actuator adds."""
    if quantity == "friction" or (servo := servo_of(model, joint)) is None:
        return 0.0
    own = model.actuator_armature if quantity == "armature" else model.actuator_damping
    return float(own[servo] * model.actuator_gear[servo, 0] ** 2)


def _motors(motors: Motors, model: mujoco.MjModel, found: dict[str, dict[str, Estimate]]) -> Motors:
    changes: dict = {}
    for delay in found.get("delay", {}).values():
        middle = delay.value / model.opt.timestep
        reach = max(delay.uncertainty, _LEAST_DELAY, delay.value / 2) / model.opt.timestep
        changes["delay"] = max(round(middle - reach), 0), round(middle + reach)
    for quantity, field, ideal in (("strength", "strength", 1.0), ("offset", "encoder_offset", 0.0)):
        if own := found.get(quantity):
            usual = getattr(motors, field)
            bounds = np.full((2, model.nu), ideal)
            if isinstance(usual, Uniform):
                bounds[0], bounds[1] = usual.low, usual.high
            elif usual is not None:
                # The other motors keep their spread: so wide an even draw has a normal one's variance.
                bounds[:] = usual.quantile(torch.tensor([[0.0416], [0.9584]]).expand(2, model.nu))
            for joint, estimate in own.items():
                if (servo := servo_of(model, joint)) is not None:
                    bounds[:, servo] = _bounds(estimate)
            changes[field] = Uniform(*bounds.tolist())
    return dataclasses.replace(motors, **changes)
