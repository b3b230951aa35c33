"""What walking on two legs needs beyond the quadrupeds' task."""

import dataclasses
import math

import mujoco
from torch import Tensor

from abreast import terms
from abreast.env import Action, Env, Reward, Task
from abreast.scene.walker import Walker
from abreast.tasks.gait import Gait, driven_joints
from abreast.tasks.settings import with_settings

_WEIGHTS = {
    "turn": 2,
    "rhythm": 1.5,
    "lift_error": -1,
    "tilt": -10,
    "crouch": -20,
    "splay": -1,
    "action_rate": -0.003,
    "jitter": -0.007,
    "fidget": -0.01,
}


@terms.configurable
def knee_error(env: Env, /, swing: terms.Term, knees: tuple[int, ...], bends: tuple[float, ...]) -> Tensor:
    """How far the knees are from bending as their feet swing. It shows the way out of standing still."""
    wanted = env.constant(bends) * swing(env).clamp(min=0)
    return (terms.joint_pos(env)[:, list(knees)] - wanted).abs().sum(1)


def on_two_legs(plain: Task, model: mujoco.MjModel, robot: Walker, gait: Gait) -> Task:
    """The walking task, with a reward for staying up, calm arms, and a longer training."""
    joints = driven_joints(model)
    scales = [0.05 if name in robot.upper else 0.12 if name in robot.steady else 0.3 for name in joints]
    weights = {f"rewards.{name}.weight": x for name, x in _WEIGHTS.items() if name in plain.rewards}
    plain = with_settings(plain, weights)
    apart = min(0.115 * robot.size, 0.75 * _stance_width(model, robot))
    rewards = {
        "alive": Reward(terms.one, 2.0),
        # The reward for speed is flat far from the command, where marching on the spot is safest.
        "lagging": Reward(plain.metrics["speed_error"], -2.0),
        "feet_close": Reward(terms.feet_too_close(gait.foot_pos, apart), -7.75 / robot.size),
    }
    if robot.knees:
        knees = tuple(map(joints.index, robot.knees))
        bends = tuple(0.6 * sign for sign in robot.knees.values())
        rewards["knee_error"] = Reward(knee_error(gait.swing, knees, bends), -1.5)
    return dataclasses.replace(
        plain,
        action=Action(scale=scales, clip=5),
        rewards={**plain.rewards, **rewards},
        recipe=dataclasses.replace(
            plain.recipe,
            iterations=2000,  # It walks much sooner, but then still falls too often.
            kl_decay_iterations=2100,
            short_episode_steps=100,  # Most falls come just after a start.
            gamma=0.975,
            gae_lambda=0.85,
            epochs=2,
            action_std=0.7,
            entropy=0.004,
            reward_scale=0.04,
        ),
    )


def _stance_width(model: mujoco.MjModel, robot: Walker) -> float:
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_kinematics(model, data)
    return math.dist(*(data.geom(foot).xpos for foot in robot.feet))
