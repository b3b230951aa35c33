"""The Go2 on rough ground, which gets harder as each robot gets better. It sees the ground's heights."""

import dataclasses

import numpy as np
import torch
from torch import Tensor

from abreast.env import Action, Command, Curriculum, Draw, Env, Observation, Recipe, Reward, Task, Uniform
from abreast.scan import HeightScan, grid
from abreast.scene import Scene, go2
from abreast.scene.terrain import TILE, Noise, Slopes, Stairs, Steps, Terrain, Waves
from abreast.tasks.version1.walk import Trot, tilt, up, walking

TERRAIN = Terrain((Slopes(), Noise(), Waves(), Steps(), Stairs(), Stairs(tread=0.27), Stairs(tread=0.33)))
_BODY = grid(np.linspace(-0.3, 0.6, 7), (-0.2, 0, 0.2))
_UNDER_BODY = slice(15)
_FOOT = [(0, 0), (0.07, 0), (0.14, 0), (-0.1, 0), (0, 0.08), (0, -0.08)]


class Scramble(Trot):
    """Heights count from the ground that is there."""

    def __init__(self, scene: Scene, terrain: Terrain) -> None:
        super().__init__(scene, go2.WALKER)
        self._middles, self._levels = torch.tensor(terrain.middles, dtype=torch.float32), terrain.levels
        self._around_body, self._around_feet = HeightScan(scene, _BODY), HeightScan(scene, _FOOT)

    def middle(self, env: Env) -> Tensor:
        """Of each robot's tile."""
        return env.buffer("tile", 2)

    def start(self, env: Env, draw: Draw) -> tuple[Tensor, Tensor]:
        """Anywhere on a tile of its level."""
        kinds = draw.integers(0, self._middles.shape[1] - 1)
        levels = env.levels["terrain"][draw.ids].long()
        self.middle(env)[draw.ids] = middles = self._middles.to(env.device)[levels, kinds]
        qpos, qvel = super().start(env, draw)
        qpos[:, :2] = middles + draw.uniform(-0.35 * TILE, 0.35 * TILE, 2)
        qpos[:, 2] += self._around_body(qpos, qpos[:, 3:7])[:, _UNDER_BODY].amax(1)
        return qpos, qvel

    def ground(self, env: Env) -> Tensor:
        """The ground's heights around the base."""
        return self._around_body(env.sim.qpos, env.sim.qpos[:, 3:7])

    def scan(self, env: Env) -> Tensor:
        """The same, from where flat ground would be."""
        return (self.ground(env) - env.sim.qpos[:, 2:3] + self.robot.height).clamp(-0.5, 0.5)

    def height(self, env: Env) -> Tensor:
        """The base's height above the ground under it."""
        return env.sim.qpos[:, 2] - self.ground(env)[:, _UNDER_BODY].mean(1)

    def clearances(self, env: Env) -> Tensor:
        """Of each foot, above the ground under it and around it."""
        ground = self._around_feet(self.feet(env, "pos"), env.sim.qpos[:, None, 3:7])
        return (super().foot_heights(env)[:, :, None] - ground).clamp(-0.3, 0.3)

    def foot_heights(self, env: Env) -> Tensor:
        """Each sole's height above the ground under it."""
        return self.clearances(env)[:, :, 0]

    def lift_error(self, env: Env) -> Tensor:
        """A swinging foot should clear all that is around it, and may rise further."""
        wanted = self.swing(env).clamp(min=0)
        return ((wanted - self.clearances(env).amin(2) / self.lift).clamp(min=0) * (wanted > 0.3)).mean(1)

    def fell(self, env: Env) -> Tensor:
        """Whether the base is too tilted or too low."""
        return (up(env)[:, 2] < 0.5) | (self.height(env) < 0.13)

    def distance(self, env: Env) -> Tensor:
        """From the middle of its tile, along x or y."""
        return (env.sim.qpos[:, :2] - self.middle(env)).abs().amax(1)

    def next_level(self, env: Env, levels: Tensor) -> Tensor:
        """Past the last level a robot goes back half-way, so that the hardest does not crowd out the rest."""
        error, fell = env.scores.so_far("speed_error"), self.fell(env)
        levels = levels + ((error < 0.33) & ~fell).float() - ((error > 0.45) | fell).float()
        return torch.where(levels >= self._levels, self._levels // 2, levels.clamp(min=0))


def _rough(scene: Scene, terrain: Terrain) -> tuple[Task, Scramble]:
    scramble = Scramble(scene, terrain)
    plain = walking(scene, go2.WALKER, scramble)
    seen = {"scan": scramble.scan, "clearances": scramble.clearances}
    noisy = {name: Observation(term, noise=Uniform(-0.01, 0.01)) for name, term in seen.items()}
    weights = {"speed": 3.0, "lift_error": -2.0, "wobble": -0.25, "crouch": -20.0, "action_rate": -0.005}
    rewards = {name: Reward(own.term, weights.get(name, own.weight)) for name, own in plain.rewards.items()}
    return dataclasses.replace(
        plain,
        episode_seconds=10,
        action=Action(scale=(0.2, 0.35, 0.35) * 4, clip=5),
        observations={
            "actor": {**plain.observations["actor"], **noisy},
            "critic": {**plain.observations["critic"], **seen},
        },
        rewards={**rewards, "tilt": Reward(tilt, -1.5)},
        truncations={"left_tile": lambda env: scramble.distance(env) > TILE / 2},
        curricula={"terrain": Curriculum(scramble.next_level, levels=range(terrain.levels))},
        mirror=None,
        recipe=Recipe(
            num_envs=512,
            iterations=550,
            actor_layers=(96, 64),
            critic_layers=(96, 64),
            gamma=0.97,
            gae_lambda=0.9,
            epochs=3,
            kl=0.025,
            entropy=0.001,
            action_std=0.5,
            reward_scale=0.06,
        ),
    ), scramble


def task(scene: Scene) -> Task:
    """A Unitree Go2 follows velocity commands over slopes, bumps, blocks and stairs, with a height scan."""
    return _rough(scene, TERRAIN)[0]


def stairs_task(scene: Scene) -> Task:
    """Tests a go2-rough policy: told to walk ahead, it must cross four 10 cm stairs up and four down."""
    rough, scramble = _rough(scene, Terrain([Stairs(rise=(0.1, 0.1))], levels=1))

    def start(env: Env, draw: Draw) -> tuple[Tensor, Tensor]:
        qpos, qvel = Trot.start(scramble, env, draw)
        qpos[:, :2] = draw.uniform(-0.3, 0.3, 2)
        return qpos, qvel

    def crossed(env: Env) -> Tensor:
        return (scramble.distance(env) > 3.8) & ~scramble.fell(env)

    ahead = Command.uniform({"forward": (0.5, 0.7), "sideways": (0, 0), "turn": (0, 0)})
    return dataclasses.replace(
        rough,
        episode_seconds=15,
        start=start,
        commands={"velocity": ahead},
        truncations={"crossed": crossed},
        curricula={},
        success=crossed,
    )
