"""An arm picks up a cube and holds it at a target. The policy moves the hand, which points down."""

import math

import torch
from torch import Tensor

from abreast.env import Action, Ball, Command, Draw, Env, Recipe, Reward, Task, Uniform, randomise, terms
from abreast.scene import Scene, panda

CUBE = 0.02
"""Half its side."""
WITHIN = 0.03
"""How near to the target counts."""
_LOWEST, _HIGHEST = (0.25, -0.35, 0.012, -1.5), (0.7, 0.35, 0.5, 1.5)
"""Of the hand's x, y, z and yaw."""

hand, target = terms.sensor("grip"), terms.command("target")


def start(env: Env, draw: Draw) -> tuple[Tensor, Tensor]:
    """The hand above the table, and the cube on it."""
    qpos = env.default_qpos.repeat(len(draw.ids), 1)
    place = draw.uniform((0.35, -0.15, 0.08, -0.5), (0.55, 0.15, 0.25, 0.5), 4)
    qpos[:, :7] = torch.stack(panda.hand_down(torch, *place.unbind(1)), 1)
    qpos[:, 9:11], yaw = draw.uniform((0.35, -0.15), (0.6, 0.15), 2), draw.uniform(-math.pi, math.pi)
    qpos[:, 12], qpos[:, 15] = (yaw / 2).cos(), (yaw / 2).sin()
    return qpos, torch.zeros(len(qpos), env.sim.model.nv)


def hand_yaw(env: Env) -> Tensor:
    """How far the hand is turned about the vertical."""
    return env.sim.qpos[:, 0] - env.sim.qpos[:, 6] + math.pi / 4


def to_ctrl(env: Env, action: Tensor) -> Tensor:
    """From a move of the hand and a turn of it, and how far to open."""
    pose = torch.cat([hand(env), hand_yaw(env)[:, None]], 1) + action[:, :4]
    pose = pose.clamp(env.constant(_LOWEST), env.constant(_HIGHEST))
    return torch.stack([*panda.hand_down(torch, *pose.unbind(1)), panda.OPEN / 2 + action[:, 4]], 1)


def cube(env: Env) -> Tensor:
    """The cube's position."""
    return env.sim.qpos[:, 9:12]


def to_cube(env: Env) -> Tensor:
    """The way from the hand to the cube."""
    return cube(env) - hand(env)


def to_target(env: Env) -> Tensor:
    """The way from the cube to the target."""
    return target(env) - cube(env)


def twist(env: Env) -> Tensor:
    """Of the cube from the hand, which a quarter turn leaves the same."""
    angle = 4 * (2 * torch.atan2(env.sim.qpos[:, 15], env.sim.qpos[:, 12]) - hand_yaw(env))
    return torch.stack([angle.sin(), angle.cos()], 1)


def holding(env: Env) -> Tensor:
    """Whether the cube is between both fingers."""
    left, right = (env.sim.sensor(finger)[:, 0] > 0 for finger in panda.FINGERS)
    return left & right & (env.sim.qpos[:, 7] > 0.7 * CUBE)


def miss(env: Env) -> Tensor:
    """How far the cube is from the target."""
    return to_target(env).norm(dim=1)


def task(scene: Scene) -> Task:
    """A Franka Panda lifts a cube to a target."""
    seen = {
        "hand": hand,
        "to_cube": to_cube,
        "to_target": to_target,
        "twist": twist,
        "opening": lambda env: env.sim.qpos[:, 7],
        "holding": holding,
        "last_action": terms.last_action,
    }
    return Task(
        scene=scene,
        substeps=5,
        episode_seconds=3,
        sensors=["grip", *panda.FINGERS],
        start=start,
        action=Action(scale=(0.05, 0.05, 0.05, 0.25, panda.OPEN / 2), size=5, to_ctrl=to_ctrl),
        commands={"target": Command.uniform({"x": (0.35, 0.6), "y": (-0.2, 0.2), "z": (0.12, 0.35)})},
        observations={"actor": seen, "critic": seen},
        rewards={
            "reach": Reward(lambda env: torch.exp(to_cube(env).norm(dim=1) / -0.08), 1.0),
            "square": Reward(lambda env: twist(env)[:, 1], 0.15),
            "hold": Reward(holding, 1.0),
            "lift": Reward(lambda env: holding(env) * ((cube(env)[:, 2] - CUBE) / 0.08).clamp(0, 1), 1.5),
            "carry": Reward(lambda env: holding(env) * torch.exp(miss(env) / -0.2), 3.0),
            "arrive": Reward(lambda env: torch.exp(miss(env) / -WITHIN), 2.0),
            "action_rate": Reward(terms.action_rate, -0.02),
        },
        randomise={"mass": randomise.payload(Uniform(-0.04, 0.1), "cube")},
        metrics={"miss": miss},
        success=lambda env: miss(env) < WITHIN,
        overlays={"target": lambda env: Ball(target(env), WITHIN)},
        recipe=Recipe(
            num_envs=256,
            iterations=400,
            rollout_steps=20,
            gamma=0.9,
            gae_lambda=0.85,
            action_std=0.6,
            kl=0.012,
            entropy=0.001,
        ),
    )
