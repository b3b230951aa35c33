"""The task to copy: a scene, a few functions of tensors, and a `Task` that lists them."""

import mujoco
import torch
from torch import Tensor

from abreast import terms
from abreast.env import Action, Draw, Env, Mirror, Observation, Recipe, Reward, Task, mirror

SCENE = """
<mujoco model="cartpole">
  <option timestep="0.01"/>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <light pos="0 -2 3" dir="0 2 -3"/>
    <geom name="rail" type="capsule" size="0.015" fromto="-2.5 0 0 2.5 0 0"/>
    <body name="cart">
      <joint name="slide" type="slide" axis="1 0 0" damping="0.05"/>
      <geom type="box" size="0.15 0.1 0.06" mass="1" rgba="0.2 0.45 0.8 1"/>
      <body name="pole">
        <joint name="hinge" axis="0 1 0" damping="0.002"/>
        <geom type="capsule" size="0.025" fromto="0 0 0 0 0 1" mass="0.1" rgba="0.9 0.6 0.2 1"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="slide" gear="15"/></actuator>
</mujoco>
"""


def start(env: Env, draw: Draw, offset: float = 0.5, lean: float = 0.2) -> tuple[Tensor, Tensor]:
    """`qpos` and `qvel` for new episodes: the cart up to `offset` metres off, and the pole leaning."""
    return draw.uniform([-offset, -lean], [offset, lean], 2), draw.uniform(-0.2, 0.2, 2)


def state(env: Env) -> Tensor:
    """The cart's position, the pole's angle, and their rates."""
    return torch.cat([env.sim.qpos, env.sim.qvel], 1)


def upright(env: Env) -> Tensor:
    """One for a pole that stands, and minus one for a pole that hangs."""
    return env.sim.qpos[:, 1].cos()


def off_centre(env: Env) -> Tensor:
    """How far the cart is from the middle of the rail."""
    return env.sim.qpos[:, 0].abs()


def fell(env: Env, least_upright: float = 0.7, reach: float = 2.4) -> Tensor:
    """Whether the pole leans too far, or the cart is at the end of the rail."""
    return (upright(env) < least_upright) | (off_centre(env) > reach)


def task() -> Task:
    """Balance a pole on a cart."""
    seen = {"state": Observation(state, mirror=mirror.OPPOSITE)}
    return Task(
        scene=mujoco.MjSpec.from_string(SCENE),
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
        success=terms.none_of([fell]),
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
