"""The Unitree G1 walks. It is the quadrupeds' task with two feet, and a few terms of its own."""

import dataclasses

from mujoco import mjtObj
from torch import Tensor

from abreast.env import Action, Env, Recipe, Reward, Task, terms
from abreast.scene import Scene, g1, load_model, names
from abreast.tasks.version1.walk import Trot, walking


class Stride(Trot):
    """The terms that depend on the G1."""

    lift = 0.045

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene, g1.WALKER)
        self.joints = names(load_model(scene), mjtObj.mjOBJ_ACTUATOR)
        self._knees = [self.joints.index(f"{side}_knee") for side in g1.SIDES]

    def knee_error(self, env: Env) -> Tensor:
        """Standing still is hard to leave by chance, so this shows the way to a step."""
        return (terms.joint_pos(env)[:, self._knees] - 0.6 * self.swing(env).clamp(min=0)).abs().sum(1)

    def feet_close(self, env: Env) -> Tensor:
        """By how much the feet are nearer than 18 cm."""
        left, right = self.feet(env, "pos")[:, :, :2].unbind(1)
        return (0.18 - (left - right).norm(dim=1)).clamp(min=0)


def task(scene: Scene) -> Task:
    """A Unitree G1 humanoid follows velocity commands, with all 29 joints and self-collision."""
    stride = Stride(scene)
    plain = walking(scene, g1.WALKER, stride)
    rewards = {
        **plain.rewards,
        "speed": Reward(stride.speed, 3.0),
        "turn": Reward(stride.turn, 2.0),
        "alive": Reward(lambda env: env.constant(1.0).expand(env.num_envs), 2.0),
        "rhythm": Reward(stride.rhythm, 1.5),
        "lift_error": Reward(stride.lift_error, -1.0),
        "knee_error": Reward(stride.knee_error, -1.5),
        "feet_close": Reward(stride.feet_close, -5.0),
        "splay": Reward(stride.splay, -1.0),
        "action_rate": Reward(terms.action_rate, -0.003),
    }
    reach = {"hip_pitch": 0.3, "knee": 0.35, "ankle": 0.25, "hip": 0.12}
    scale = [next((reach[part] for part in reach if part in name), 0.05) for name in stride.joints]
    return dataclasses.replace(
        plain,
        action=Action(scale=scale, clip=5),
        rewards=rewards,
        recipe=Recipe(
            num_envs=512,
            iterations=2200,  # It walks much sooner, but then still falls too often.
            rollout_steps=24,
            actor_layers=(96, 64),
            critic_layers=(96, 64),
            gamma=0.975,
            gae_lambda=0.9,
            epochs=3,
            kl=0.02,
            entropy=0.0005,
            action_std=0.6,
            reward_scale=0.04,
        ),
    )
