"""A task that needs a memory: a cue shows for one step, and is to be repeated to the episode's end."""

import mujoco
import torch
from torch import nn

from abreast import terms
from abreast.env import Action, Command, Recipe, Reward, Task

SCENE = """
<mujoco>
  <option timestep="0.01"/>
  <worldbody><body><joint name="slide" type="slide"/><geom size="0.1"/></body></worldbody>
  <actuator><motor joint="slide"/></actuator>
</mujoco>
"""


def cue(env):
    return env.commands["cue"]


def glimpse(env):
    return cue(env) * (env.age == 0)[:, None]


def agrees(env):
    return (cue(env) * terms.last_action(env))[:, 0] > 0


def miss(env):
    return (cue(env) - terms.last_action(env)).square()[:, 0]


class Gated(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.wide = nn.Linear(inputs, 16)
        self.norm = nn.LayerNorm(8)
        self.out = nn.Linear(8, outputs)

    def forward(self, x):
        return self.out(self.norm(nn.functional.glu(self.wide(x))))


def task(shows_cue: bool = False, own_network: bool = False):
    seen = {"cue": cue} if shows_cue else {}
    return Task(
        scene=mujoco.MjSpec.from_string(SCENE),
        substeps=1,
        episode_seconds=0.08,
        action=Action(clip=2),
        commands={"cue": Command(lambda _, draw: torch.sign(draw.uniform(-1, 1, 1)))},
        observations={
            "actor": {"glimpse": glimpse, **seen},
            "critic": {"goal": cue, **seen},
            "teacher": {"glimpse": glimpse, "cue": cue},
        },
        rewards={"miss": Reward(miss, -1)},
        success=agrees,
        network=Gated if own_network else None,
        recipe=Recipe(
            num_envs=64,
            iterations=30,
            rollout_steps=16,
            gamma=0.8,
            learning_rate=1e-2,
            actor_layers=(16,),
            critic_layers=(16,),
        ),
    )
