"""The Unitree G1 walks."""

import dataclasses

import mujoco
import numpy as np

from abreast.env import Task
from abreast.scene import g1

# For programs written against version 0.1.
from abreast.tasks.version1.g1_walk import Stride  # noqa: F401
from abreast.tasks.walk import trotting


def task(lift: float = 0.045) -> Task:
    """A Unitree G1 humanoid follows velocity commands, with all 29 joints and self-collision.

    Args:
        lift: How high a foot should rise, in metres for each 0.426 m of the leg's length.
    """
    spec = scene()
    walking = trotting(spec, g1.WALKER, lift)
    # With more reach it balances by flapping its arms, and beats its hands on its hips.
    is_arm = [actuator.name.split("_")[1] in ("shoulder", "elbow", "wrist") for actuator in spec.actuators]
    scales = np.where(is_arm, 0.015, walking.action.scale).tolist()
    return dataclasses.replace(
        walking,
        action=dataclasses.replace(walking.action, scale=scales),
        recipe=dataclasses.replace(walking.recipe, iterations=1250, kl_decay_iterations=1300),
    )


def scene() -> mujoco.MjSpec:
    """The built-in G1, as it is trained."""
    spec = g1.g1()
    stand = spec.key("stand")
    joints = [actuator.name for actuator in spec.actuators]
    for side, sign in g1.SIDES.items():
        # Its arms sag by 0.1 from here, and its hands must still clear the motors at its hips.
        shoulder = joints.index(f"{side}_shoulder_roll")
        stand.qpos[7 + shoulder] = stand.ctrl[shoulder] = sign * 0.45
        # Together these are just stiff enough to hold it up. On softer ones it is slow to learn to stand.
        spec.actuator(f"{side}_ankle_pitch").set_to_position(kp=130, kv=4.5)
        # Real feet are wider than this capsule, and catch on each other.
        instep = spec.geom(f"{side}_instep")
        instep.margin, instep.condim = 0.012, 3
    return spec
