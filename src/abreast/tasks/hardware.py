"""What a walking policy will meet on a real robot, and so meets in training.

The figures are for the Go2. Another robot gets them scaled to its size.
"""

import re

import mujoco
from torch import Tensor

from abreast import terms
from abreast.env import Env, Event, Every, Motors, Randomise, Uniform, randomise
from abreast.scene.walker import Walker
from abreast.tasks.gait import Gait, any_of, driven_joints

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


@terms.configurable
def _gentler_at_rest(env: Env, /, stepping: terms.Term) -> Tensor:
    """Two feet that are told to stay where they are can take only a small shove."""
    return 0.3 + 0.7 * stepping(env)


def variations(model: mujoco.MjModel, robot: Walker, gait: Gait) -> dict[str, Randomise | Event]:
    """Floors from slippery to grippy, loads, gains, gears from new to worn, and shoves."""
    is_biped = len(robot.feet) == 2
    legs = any_of([name for name in driven_joints(model) if name not in {*robot.upper, *robot.wheels}])
    load = robot.mass * (0.15 if is_biped else 0.3)
    worn = min(robot.strength, robot.strength**0.25)
    most = (0.5 if is_biped else 1.2) * min(robot.pace, 1)
    jump = Uniform((-most, -most, 0), (most, most, 0))
    scale = _gentler_at_rest(gait.stepping) if is_biped else None
    return {
        "friction": randomise.friction(Uniform(0.3, 1.2), any_of(robot.feet)),
        "payload": randomise.payload(Uniform(-0.1 * load, load), re.escape(robot.base)),
        **randomise.pd_gains(kp=Uniform(0.9, 1.1), kd=Uniform(0.8, 1.2)),
        "joint_friction": Randomise("dof_frictionloss", "set", Uniform(0, 0.6 * worn), legs),
        "joint_damping": Randomise("dof_damping", "add", Uniform(0, 0.3 * worn), legs),
        "armature": Randomise("dof_armature", "scale", Uniform(0.5, 2.5), legs),
        "kick": randomise.kick(jump, robot.base, Every(2, 5), scale),
    }
