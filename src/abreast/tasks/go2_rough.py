"""The Go2 on rough ground, which gets harder as each robot gets better. It sees the ground's heights."""

import dataclasses

import numpy as np
import torch
from torch import Tensor

from abreast import terms
from abreast.env import Action, Command, Curriculum, Draw, Env, Observation, Recipe, Reward, Task, Uniform
from abreast.scan import HeightScan, grid
from abreast.scene import go2, load_model
from abreast.scene.terrain import TILE, Noise, Slopes, Stairs, Steps, Terrain, Waves
from abreast.tasks.gait import gait_of
from abreast.tasks.settings import with_settings

# For programs written against version 0.1.
from abreast.tasks.version1.go2_rough import Scramble  # noqa: F401
from abreast.tasks.walk import trotting, up

TERRAIN = Terrain((Slopes(), Noise(), Waves(), Steps(), Stairs(), Stairs(tread=0.27), Stairs(tread=0.33)))
_AROUND_BODY = grid(np.linspace(-0.3, 0.6, 7), (-0.2, 0, 0.2))
_UNDER_BODY = 15
"""The first so many of those points."""
_AROUND_FOOT = [(0, 0), (0.07, 0), (0.14, 0), (-0.1, 0), (0, 0.08), (0, -0.08)]


def tile_middle(env: Env) -> Tensor:
    """The x and y of the middle of the tile that each robot started on."""
    return env.buffer("tile", 2)


@terms.configurable
def start_on_a_tile(env: Env, draw: Draw, /, middles: Tensor, scan: HeightScan) -> tuple[Tensor, Tensor]:
    """Standing anywhere on a tile of its level. `middles` has each tile's, by level and kind."""
    kinds = draw.integers(0, middles.shape[1] - 1)
    levels = env.levels["terrain"][draw.ids].long()
    tile_middle(env)[draw.ids] = middle = middles.to(env.device)[levels, kinds]
    qpos, qvel = terms.start_standing(env, draw)
    qpos[:, :2] = middle + draw.uniform(-0.35 * TILE, 0.35 * TILE, 2)
    qpos[:, 2] += scan(qpos, qpos[:, 3:7])[:, :_UNDER_BODY].amax(1)
    return qpos, qvel


def start_near_origin(env: Env, draw: Draw, reach: float = 0.3) -> tuple[Tensor, Tensor]:
    """Standing within `reach` of the origin, along x and along y."""
    qpos, qvel = terms.start_standing(env, draw)
    qpos[:, :2] = draw.uniform(-reach, reach, 2)
    return qpos, qvel


def rough(terrain: Terrain, lift: float = 0.08) -> Task:
    """The walking task on a terrain. Heights count from the ground that is there."""
    scene = go2.go2(terrain)
    gait = gait_of(load_model(scene), go2.WALKER)
    body_scan = HeightScan(scene, _AROUND_BODY)
    height = terms.height_above_ground(body_scan, _UNDER_BODY)
    clearances = terms.foot_clearances(gait.foot_pos, gait.soles, HeightScan(scene, _AROUND_FOOT))
    weights = {"tilt": -1.5, "wobble": -0.25, "crouch": -20.0, "jitter": -0.003, "effort": -0.3}
    plain = with_settings(
        trotting(scene, go2.WALKER, lift, height, foot_heights=lambda env: clearances(env)[:, :, 0]),
        {f"rewards.{name}.weight": weight for name, weight in weights.items()},
    )
    seen = {"scan": terms.height_scan(body_scan, go2.WALKER.height, 0.5), "clearances": clearances}
    noisy = {name: Observation(term, noise=Uniform(-0.01, 0.01)) for name, term in seen.items()}

    fell = terms.fallen(up, 0.5, height, 0.13)
    error = terms.episode_mean("speed_error")
    next_level = terms.up_or_down(
        promote=terms.below(error, 0.33),
        demote=terms.any_of([terms.above(error, 0.45), fell]),
        count=terrain.levels,
        after_last=terrain.levels // 2,
    )
    return dataclasses.replace(
        plain,
        episode_seconds=10,
        start=start_on_a_tile(torch.tensor(terrain.middles, dtype=torch.float32), body_scan),
        action=Action(scale=(0.2, 0.35, 0.35) * 4, clip=5),
        observations={
            "actor": {**plain.observations["actor"], **noisy},
            "critic": {**plain.observations["critic"], **seen},
        },
        rewards={
            **plain.rewards,
            "lift_error": Reward(terms.swing_shortfall(gait.swing, clearances, lift), -2.0),
        },
        terminations={"fell": fell},
        # The ground disturbs it enough.
        randomise={name: change for name, change in plain.randomise.items() if name != "kick"},
        success=terms.none_of([fell]),
        truncations={"left_tile": terms.above(terms.distance_from(tile_middle), TILE / 2)},
        curricula={"terrain": Curriculum(next_level, levels=range(terrain.levels))},
        mirror=None,
        recipe=Recipe(
            num_envs=512,
            iterations=650,
            actor_layers=(96, 64),
            critic_layers=(96, 64),
            gamma=0.97,
            gae_lambda=0.85,
            optimiser="muon",
            epochs=2,
            kl=0.025,
            kl_decay_iterations=700,
            entropy=0.005,
            action_std=0.8,
            reward_scale=0.06,
        ),
    )


def task(lift: float = 0.08) -> Task:
    """A Unitree Go2 follows velocity commands over slopes, bumps, blocks and stairs, with a height scan.

    Args:
        lift: How far a swinging foot should clear all that is around it, in metres.
    """
    return rough(TERRAIN, lift)


def stairs_task(rise: float = 0.1) -> Task:
    """Tests a go2-rough policy: told to walk ahead, it must cross four 10 cm stairs up and four down.

    Args:
        rise: The height of each stair, in metres.
    """
    plain = rough(Terrain([Stairs(rise=(rise, rise))], levels=1))
    standing = terms.none_of([plain.terminations["fell"]])
    crossed = terms.only_if(terms.above(terms.distance_from, 3.8), standing)
    ahead = Command.uniform({"forward": (0.5, 0.7), "sideways": (0, 0), "turn": (0, 0)})
    return dataclasses.replace(
        plain,
        episode_seconds=15,
        start=start_near_origin,
        commands={"velocity": ahead},
        truncations={"crossed": crossed},
        curricula={},
        success=crossed,
    )
