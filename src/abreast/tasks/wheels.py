"""What legs that end in wheels need beyond the walking task."""

import dataclasses

import mujoco
import numpy as np
from torch import Tensor

from abreast import terms
from abreast.env import Action, Env, Observation, Reward, Task
from abreast.scene.walker import Walker
from abreast.tasks.gait import Gait, at_rest, driven_joints, pattern_for

_ROLLING_SPEED = 0.4
"""What an action of one asks of a wheel's rim, in m/s at the Go2's size."""


@terms.configurable
def without_wheels(env: Env, /, term: terms.Term, is_wheel: tuple[bool, ...]) -> Tensor:
    """A term with a column for each actuator, with zeros for the wheels."""
    return term(env) * (1 - env.constant(is_wheel))


def on_wheels(plain: Task, model: mujoco.MjModel, robot: Walker, gait: Gait) -> Task:
    """The wheels get speed targets and may roll. How far they have turned means nothing to the policy."""
    joints = driven_joints(model)
    is_wheel = tuple(name in robot.wheels for name in joints)
    scales = np.where(is_wheel, _ROLLING_SPEED * min(robot.pace, 1) / max(gait.soles), plain.action.scale)

    observations = {}
    for group, own in plain.observations.items():
        angles = own["joint_pos"]
        assert isinstance(angles, Observation)
        blind = dataclasses.replace(angles, term=without_wheels(angles.term, is_wheel))
        observations[group] = {**own, "joint_pos": blind}

    leg_speeds = terms.of_joints(terms.joint_vel, pattern_for([x for x in joints if x not in robot.wheels]))
    rewards = {name: reward for name, reward in plain.rewards.items() if name != "slip"}
    rewards["fidget"] = Reward(at_rest(terms.l1(leg_speeds), gait.stepping), rewards["fidget"].weight)
    return dataclasses.replace(
        plain, action=Action(scale=scales.tolist(), clip=5), observations=observations, rewards=rewards
    )
