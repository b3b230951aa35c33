"""The Unitree G1 walks. It is the quadrupeds' task with two feet, and a few terms of its own."""

import dataclasses

from mujoco import mjtObj
from torch import Tensor

from abreast import terms
from abreast.env import Action, Env, Reward, Task
from abreast.scene import g1, load_model, names
from abreast.tasks.settings import with_settings

# For programs written against version 0.1.
from abreast.tasks.version1.g1_walk import Stride  # noqa: F401
from abreast.tasks.walk import gait_of, trotting

_ACTION_SCALES = {"hip_pitch": 0.3, "knee": 0.35, "ankle": 0.25, "hip": 0.12, "": 0.05}
"""A joint has the first whose key is in its name."""


@terms.configurable
def knee_error(env: Env, /, swing: terms.Term, bend: float = 0.6) -> Tensor:
    """How far the knees are from bending as their feet swing. It shows the way out of standing still."""
    knees = terms.of_joints(env, terms.joint_pos, ".*_knee")
    return (knees - bend * swing(env).clamp(min=0)).abs().sum(1)


def task(lift: float = 0.045) -> Task:
    """A Unitree G1 humanoid follows velocity commands, with all 29 joints and self-collision.

    Args:
        lift: How high a foot should rise, in metres for each 0.426 m of the leg's length.
    """
    scene = g1.g1()
    model = load_model(scene)
    gait = gait_of(model, g1.WALKER)
    weights = {"speed": 3, "turn": 2, "rhythm": 1.5, "lift_error": -1, "splay": -1, "action_rate": -0.003}
    plain = with_settings(
        trotting(scene, g1.WALKER, lift), {f"rewards.{name}.weight": x for name, x in weights.items()}
    )
    scales = [
        next(scale for part, scale in _ACTION_SCALES.items() if part in joint)
        for joint in names(model, mjtObj.mjOBJ_ACTUATOR)
    ]
    return dataclasses.replace(
        plain,
        action=Action(scale=scales, clip=5),
        rewards={
            **plain.rewards,
            "alive": Reward(terms.one, 2.0),
            "knee_error": Reward(knee_error(gait.swing), -1.5),
            "feet_close": Reward(terms.feet_too_close(gait.foot_pos, 0.18), -5.0),
        },
        recipe=dataclasses.replace(
            plain.recipe,
            iterations=2000,  # It walks much sooner, but then still falls too often.
            kl_decay_iterations=2200,
            short_episode_steps=100,  # Most falls come just after a start.
            gamma=0.975,
            gae_lambda=0.85,
            epochs=3,
            entropy=0.0005,
            reward_scale=0.04,
        ),
    )
