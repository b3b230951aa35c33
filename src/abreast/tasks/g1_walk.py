"""The Unitree G1 walks. It is the quadrupeds' task with two feet, and a few terms of its own."""

import dataclasses

from mujoco import mjtObj
from torch import Tensor

from abreast.env import Action, Env, Recipe, Reward, Task, terms
from abreast.scene import g1, load_model, names
from abreast.tasks.walk import walking


def feet_apart(env: Env) -> Tensor:
    """How much closer the feet are than they can pass each other."""
    left, right = (env.sim.sensor(f"{foot}_pos")[:, :2] for foot in g1.WALKER.feet)
    return (0.18 - (left - right).norm(dim=1)).clamp(min=0)


def task() -> Task:
    """A Unitree G1 humanoid follows velocity commands, with all 29 joints and self-collision."""
    scene = g1.g1()
    plain, actuators = walking(scene, g1.WALKER), names(load_model(scene), mjtObj.mjOBJ_ACTUATOR)
    is_leg = [any(part in name for part in ("hip", "knee", "ankle")) for name in actuators]
    rewards = {
        **plain.rewards,
        "alive": Reward(lambda env: env.constant(1.0).expand(env.num_envs), 1.0),
        "feet_apart": Reward(feet_apart, -5.0),
        "splay": dataclasses.replace(plain.rewards["splay"], weight=-1.0),
        "action_rate": Reward(terms.action_rate, -0.005),
    }
    return dataclasses.replace(
        plain,
        action=Action(scale=[0.25 if leg else 0.08 for leg in is_leg], clip=5),
        rewards=rewards,
        recipe=Recipe(
            num_envs=1024,
            iterations=400,
            rollout_steps=24,
            actor_layers=(128, 96),
            critic_layers=(128, 96),
            gamma=0.98,
            gae_lambda=0.92,
            epochs=3,
            minibatches=6,
            action_std=0.6,
        ),
    )
