"""What walking on two legs needs beyond the quadrupeds' task."""

import dataclasses
from collections.abc import Callable

import mujoco
import numpy as np
import torch
from torch import Tensor

from abreast import terms
from abreast.env import Action, Draw, Env, Reward, Task
from abreast.scene.actuators import other_force_limits
from abreast.scene.walker import Walker
from abreast.tasks.gait import Gait, driven_joints
from abreast.tasks.settings import with_settings

_KNEE_BEND = 0.6
_MOST_EFFORT = 0.35
"""The share of a motor's torque that an action of one may ask for."""
_WEIGHTS = {
    "turn": 2,
    "rhythm": 1.5,
    "lift_error": -1,
    "tilt": -7,
    "crouch": -20,
    "splay": -1,
    "action_rate": -0.003,
    "jitter": -0.005,
    "fidget": -0.01,
}


@terms.configurable
def bend_error(env: Env, /, swing: terms.Term, bends: tuple[tuple[float, ...], ...]) -> Tensor:
    """How far the legs are from folding as their feet swing. It shows the way out of standing still.

    `bends` has a row for each foot, with what each joint should do at the top of the swing.
    """
    table = env.constant(bends)
    wanted = (swing(env).clamp(min=0)[..., None] * table).sum(1)
    return ((terms.joint_pos(env) - wanted) * table.abs().sum(0)).abs().sum(1) / _KNEE_BEND


@dataclasses.dataclass(frozen=True)
class MoreStops:
    """A command's `sample`, with a further `share` of zeros in training: stopping is what takes practice."""

    sample: Callable[[Env, Draw], Tensor]
    share: float

    def __call__(self, env: Env, draw: Draw) -> Tensor:
        """A goal for each of `draw.ids`."""
        stops = draw.uniforms(1) < self.share * env.is_training[draw.ids, None]
        return torch.where(stops, 0.0, self.sample(env, draw))


def on_two_legs(plain: Task, model: mujoco.MjModel, robot: Walker, gait: Gait) -> Task:
    """The walking task, with a reward for staying up, calm arms, and a longer training."""
    joints = driven_joints(model)
    scales = [0.05 if name in robot.upper else 0.15 if name in robot.steady else 0.3 for name in joints]
    scales = np.minimum(scales, _MOST_EFFORT * _full_effort_errors(model)).tolist()
    weights = {f"rewards.{name}.weight": x for name, x in _WEIGHTS.items() if name in plain.rewards}
    plain = with_settings(plain, weights)
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_kinematics(model, data)
    left, right = sorted(robot.feet, key=lambda foot: -data.geom(foot).xpos[1])
    apart = min(0.1 * robot.size, 0.75 * (data.geom(left).xpos[1] - data.geom(right).xpos[1]))
    crowding = terms.feet_too_close(terms.sensors([f"{left}_pos", f"{right}_pos"]), apart)
    rewards = {
        "alive": Reward(terms.one, 2.0),
        "fell": Reward(terms.is_terminated, -20.0),
        "feet_close": Reward(crowding, -30 / robot.size),
    }
    if robot.knees:
        bends = tuple(_bends(model, data, robot, knee) for knee in robot.knees)
        # Without a firm lead at first, some seeds settle for standing, and are slow to find the first step.
        weight = terms.ramp(start=-4.0, end=-1.5, after=5_000, steps=10_000)
        rewards["bend_error"] = Reward(bend_error(gait.swing, bends), weight)
    command = plain.commands["velocity"]
    return dataclasses.replace(
        plain,
        start=terms.start_standing(joint_pos=0.05, speed=0.1),
        commands={"velocity": dataclasses.replace(command, sample=MoreStops(command.sample, 0.18))},
        action=Action(scale=scales, clip=5),
        rewards={**plain.rewards, **rewards},
        recipe=dataclasses.replace(
            plain.recipe,
            num_envs=512,
            minibatches=8,
            iterations=1800,  # It walks much sooner, but then still falls too often.
            kl_decay_iterations=1850,
            actor_layers=(128, 96),
            critic_layers=(192, 96),
            gamma=0.968,
            gae_lambda=0.75,
            action_std=0.8,
            entropy=0.004,
            reward_scale=0.05,
        ),
    )


def _full_effort_errors(model: mujoco.MjModel) -> np.ndarray:
    """How far each servo's target has to be from its joint for all of its torque."""
    own = np.where(model.actuator_forcelimited, model.actuator_forcerange[:, 1], np.inf)
    return np.minimum(own, other_force_limits(model)[:, 1]) / model.actuator_gainprm[:, 0]


def _bends(model: mujoco.MjModel, data: mujoco.MjData, robot: Walker, knee: str) -> tuple[float, ...]:
    """How each joint turns to lift a foot straight up: the hip and the ankle by half as much as the knee."""
    turn = _KNEE_BEND * robot.knees[knee] * data.joint(knee).xaxis
    own = _lineage(model, model.joint(knee).bodyid[0])
    bends = []
    for name in driven_joints(model):
        body = model.joint(name).bodyid[0]
        is_in_leg = name not in robot.steady and (body in own or own[0] in _lineage(model, body))
        bends.append(float(turn @ data.joint(name).xaxis) * is_in_leg * (1 if name == knee else -0.5))
    return tuple(bends)


def _lineage(model: mujoco.MjModel, body: int) -> list[int]:
    """A body, and all that it hangs on."""
    return [body, *_lineage(model, model.body_parentid[body])] if body else []
