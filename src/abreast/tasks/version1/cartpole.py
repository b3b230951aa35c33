"""A cart balances a pole."""

import torch
from torch import Tensor

from abreast.env import Action, Draw, Env, Mirror, Observation, Recipe, Reward, Task, mirror, terms
from abreast.scene import Scene


def start(env: Env, draw: Draw) -> tuple[Tensor, Tensor]:
    """Near the middle, and nearly upright."""
    return draw.uniform([-0.5, -0.2], [0.5, 0.2], 2), draw.uniform(-0.2, 0.2, 2)


def state(env: Env) -> Tensor:
    """`qpos` and `qvel`."""
    return torch.cat([env.sim.qpos, env.sim.qvel], 1)


def upright(env: Env) -> Tensor:
    """The cosine of the pole's angle."""
    return env.sim.qpos[:, 1].cos()


def off_centre(env: Env) -> Tensor:
    """The cart's distance from the middle."""
    return env.sim.qpos[:, 0].abs()


def fell(env: Env) -> Tensor:
    """Whether the pole or the cart has gone too far."""
    return (upright(env) < 0.7) | (off_centre(env) > 2.4)


def task(scene: Scene) -> Task:
    """Balance a pole on a cart."""
    seen = {"state": Observation(state, mirror=mirror.OPPOSITE)}
    return Task(
        scene=scene,
        substeps=2,
        episode_seconds=5,
        start=start,
        action=Action(clip=1),
        observations={"actor": seen, "critic": seen},
        rewards={
            "upright": Reward(upright, 1.0),
            "off_centre": Reward(off_centre, -0.2),
            "action_rate": Reward(terms.action_rate, -0.02),
        },
        terminations={"fell": fell},
        success=lambda env: ~fell(env),
        mirror=Mirror({}, axis="x"),
        recipe=Recipe(
            num_envs=256,
            iterations=50,
            gamma=0.99,
            reward_scale=0.03,
            learning_rate=3e-3,
            actor_layers=(32, 32),
            critic_layers=(32, 32),
        ),
    )
