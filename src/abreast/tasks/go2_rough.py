"""The Go2 on rough ground, which gets harder as each robot gets better. It sees the ground's heights.

Its student sees a depth image instead, and remembers what has passed out of view.
"""

import dataclasses
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from abreast import terms
from abreast.env import (
    Action,
    Command,
    Curriculum,
    Draw,
    Env,
    Observation,
    Recipe,
    Reward,
    Task,
    Uniform,
    mirror,
)
from abreast.scan import HeightScan, Pinhole, grid
from abreast.scene import go2, load_model
from abreast.scene.landscape import Landscape
from abreast.scene.terrain import TILE, Gaps, Noise, Slopes, Stairs, SteppingStones, Steps, Terrain, Waves
from abreast.tasks.gait import gait_of
from abreast.tasks.settings import with_settings

# For programs written against version 0.1.
from abreast.tasks.version1.go2_rough import Scramble  # noqa: F401
from abreast.tasks.walk import trotting, up

_STAIRS = Stairs(), Stairs(tread=0.27), Stairs(tread=0.33)
TERRAIN = Terrain((Slopes(), Noise(), Waves(), Steps(), *_STAIRS, Gaps(), SteppingStones()))
CAMERA = Pinhole(body="base", pos=(0.345, 0, 0.02), ahead=(1, 0, -1), fovy=70, width=16, height=12, far=2)
"""On its nose. On level ground it sees from 5 cm ahead of that to 1.8 m."""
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


def rough(terrain: Terrain | Landscape, lift: float = 0.08) -> Task:
    """The walking task on a terrain. Heights count from the ground that is there."""
    scene = go2.go2(terrain)
    gait = gait_of(load_model(scene), go2.WALKER)
    body_scan = HeightScan(scene, _AROUND_BODY)
    height = terms.height_above_ground(body_scan, _UNDER_BODY, pit=0.45)
    clearances = terms.foot_clearances(gait.foot_pos, gait.soles, HeightScan(scene, _AROUND_FOOT))
    weights = {"tilt": -1.5, "wobble": -0.25, "crouch": -20.0, "jitter": -0.003, "effort": -0.3}
    plain = with_settings(
        trotting(scene, go2.WALKER, lift, height, foot_heights=lambda env: clearances(env)[:, :, 0]),
        {f"rewards.{name}.weight": weight for name, weight in weights.items()},
    )
    seen = {
        "scan": Observation(
            terms.height_scan(body_scan, go2.WALKER.height, 0.5), mirror=mirror.points(_AROUND_BODY)
        ),
        "clearances": Observation(
            clearances, mirror=mirror.each(go2.WALKER.feet, mirror.points(_AROUND_FOOT))
        ),
    }
    noisy = {name: dataclasses.replace(term, noise=Uniform(-0.01, 0.01)) for name, term in seen.items()}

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
        recipe=Recipe(
            num_envs=512,
            iterations=800,
            actor_layers=(96, 64),
            critic_layers=(96, 64),
            symmetry="auto",
            gamma=0.97,
            gae_lambda=0.85,
            optimiser="muon",
            epochs=1,
            kl=0.025,
            kl_decay_iterations=800,
            entropy=0.005,
            action_std=0.8,
            reward_scale=0.06,
        ),
    )


def task(
    lift: float = 0.08,
    terrain: Path | None = None,
    terrain_length: float | None = None,
    terrain_height: float | None = None,
    terrain_up: Literal["y", "z"] | None = None,
) -> Task:
    """A Unitree Go2 follows commands over slopes, bumps, blocks, stairs and gaps, with a height scan.

    Args:
        lift: How far a swinging foot should clear all that is around it, in metres.
        terrain: A mesh or a height image of your own ground, to take the place of those.
        terrain_length: Its size along x, in metres. An image needs this, and a mesh is scaled to it.
        terrain_height: From its lowest point to its highest, likewise.
        terrain_up: A mesh's axis that points up, in the place of a guess from its size.
    """
    if terrain is not None:
        return rough(Landscape.read(terrain, terrain_length, terrain_height, up=terrain_up), lift)
    if terrain_length is not None or terrain_height is not None or terrain_up is not None:
        raise ValueError("terrain_length, terrain_height and terrain_up are for a terrain of your own")
    return rough(TERRAIN, lift)


def depth_task(
    terrain: Path | None = None,
    terrain_length: float | None = None,
    terrain_height: float | None = None,
    terrain_up: Literal["y", "z"] | None = None,
) -> Task:
    """A student of go2-rough, which sees a depth image in the place of the height scan.

    Args:
        terrain: A mesh or a height image of your own ground, as for go2-rough.
        terrain_length: Its size along x, in metres.
        terrain_height: From its lowest point to its highest.
        terrain_up: A mesh's axis that points up.
    """
    plain = task(
        terrain=terrain, terrain_length=terrain_length, terrain_height=terrain_height, terrain_up=terrain_up
    )
    taught = plain.observations["actor"]
    sensed = {name: term for name, term in taught.items() if name not in ("scan", "clearances")}
    depth = terms.Depth(CAMERA, hz=25, delay=(0, 2), noise=0.01, dropout=0.002)
    return dataclasses.replace(
        plain,
        observations={"actor": {**sensed, "depth": depth}, "teacher": taught},
        teacher="go2-rough",
        mirror=None,
        recipe=Recipe(
            algo="distill",
            num_envs=128,
            iterations=1000,
            memory=128,
            actor_layers=(96,),
            optimiser="muon",
            learning_rate=3e-3,
            kl_decay_iterations=1000,
            epochs=1,
            minibatches=2,
            action_std=0.1,
        ),
    )


def stairs_task(rise: float = 0.1) -> Task:
    """Tests go2-rough or its student: told to walk ahead, it must cross four 10 cm stairs up and four down.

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
