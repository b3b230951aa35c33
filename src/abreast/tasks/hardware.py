"""What a walking policy will meet on a real robot, and so meets in training.

The figures are for the Go2. Another robot gets them scaled to its size.
"""

import math
import re
from dataclasses import dataclass

import mujoco
import torch
from torch import Tensor

from abreast import terms
from abreast.env import Env, Event, Every, Motors, Randomise, Uniform, randomise
from abreast.scene.walker import Walker
from abreast.tasks.gait import Gait, driven_joints, pattern_for

LONGEST_LATENCY = 0.03
"""In seconds, from a reading to the moment that a servo has the target that follows from it."""


def motors(model: mujoco.MjModel, robot: Walker) -> Motors:
    """Late, noisy, weaker than they should be, and with encoders that are a little off."""
    latency = LONGEST_LATENCY * min(robot.pace, 1)
    return Motors(
        delay=(0, round(latency / model.opt.timestep)),
        encoder_offset=Uniform(-0.015, 0.015),
        strength=Uniform(0.85, 1.05),
        noise=Uniform(-0.2 * min(robot.strength, 1), 0.2 * min(robot.strength, 1)),
    )


@dataclass(frozen=True)
class Shove:
    """A distribution for a level velocity in any direction, of `least` to `most` m/s."""

    least: float
    most: float

    def quantile(self, share: Tensor) -> Tensor:
        """From three uniform numbers to x, y and z."""
        speed = self.least + (self.most - self.least) * share[:, :1]
        angle = math.tau * share[:, 1:2]
        return speed * torch.cat([angle.cos(), angle.sin(), torch.zeros_like(angle)], 1)


@terms.configurable
def _shove_scale(env: Env, /, stepping: terms.Term, at_rest: float, in_training: float) -> Tensor:
    """Feet that are told to stay where they are can take less. Training goes further, to leave a margin."""
    return (at_rest + (1 - at_rest) * stepping(env)) * (1 + (in_training - 1) * env.is_training)


def variations(model: mujoco.MjModel, robot: Walker, gait: Gait) -> dict[str, Randomise | Event]:
    """The `physical_variations`, and shoves."""
    is_biped = len(robot.feet) == 2
    most = (0.5 if is_biped else 1.0) * min(robot.pace, 1)
    scale = _shove_scale(
        gait.stepping, at_rest=0.2 if is_biped else 0.75, in_training=1.3 if is_biped else 1.4
    )
    kick = randomise.kick(Shove(most / 2, most), robot.base, Every(2, 5), scale)
    return {**physical_variations(model, robot), "kick": kick}


def physical_variations(model: mujoco.MjModel, robot: Walker) -> dict[str, Randomise]:
    """Floors from slippery to grippy, loads, gains, and gears from new to worn."""
    is_biped = len(robot.feet) == 2
    legs = pattern_for([name for name in driven_joints(model) if name not in {*robot.upper, *robot.wheels}])
    load = robot.mass * (0.15 if is_biped else 0.3)
    worn = min(robot.strength, robot.strength**0.25)
    servos = pattern_for([name for name in driven_joints(model) if name not in robot.wheels])
    return {
        "friction": randomise.friction(Uniform(0.3, 1.2), pattern_for(robot.feet)),
        "payload": randomise.payload(Uniform(-0.1 * load, load), re.escape(robot.base)),
        **randomise.pd_gains(kp=Uniform(0.9, 1.1), kd=Uniform(0.8, 1.2), actuators=servos),
        "joint_friction": Randomise("dof_frictionloss", "set", Uniform(0, 0.6 * worn), legs),
        "joint_damping": Randomise("dof_damping", "add", Uniform(0, 0.3 * worn), legs),
        "armature": Randomise("dof_armature", "scale", Uniform(0.5, 2.5), legs),
    }
