"""The task to copy: a scene, a few functions of tensors, and a `Task` that lists them."""

import mujoco
import torch
from torch import Tensor

from abreast.env import Action, Draw, Env, Mirror, Observation, Recipe, Reward, Task, mirror, terms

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


def start(env: Env, draw: Draw) -> tuple[Tensor, Tensor]:
    return draw.uniform([-0.5, -0.2], [0.5, 0.2], 2), draw.uniform(-0.2, 0.2, 2)


def state(env: Env) -> Tensor:
    return torch.cat([env.sim.qpos, env.sim.qvel], 1)


def upright(env: Env) -> Tensor:
    return env.sim.qpos[:, 1].cos()


def off_centre(env: Env) -> Tensor:
    return env.sim.qpos[:, 0].abs()


def fell(env: Env) -> Tensor:
    return (upright(env) < 0.7) | (off_centre(env) > 2.4)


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
