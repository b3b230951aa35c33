"""What the `Sim` reports, as terms. List the sensors in `Task.sensors`, and the bodies in `Task.bodies`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from abreast.terms.buffers import Term
from abreast.terms.context import Context
from abreast.terms.options import configurable
from abreast.terms.rotations import angle_between


@configurable
def sensor(env: Context, /, name: str, over: str = "last") -> Tensor:
    """A MuJoCo sensor's values: in the "last" substep, or their "peak" or "mean" over the step."""
    return env.sim.sensor(name, over)


@configurable
def sensors(env: Context, /, names: Sequence[str]) -> Tensor:
    """Several sensors of one size, shaped (num_envs, sensors, size)."""
    return torch.stack([env.sim.sensor(name) for name in names], 1)


@configurable
def body_pos(env: Context, /, name: str) -> Tensor:
    """A body's position in the world."""
    return env.sim.body(name).pos


@configurable
def body_quat(env: Context, /, name: str) -> Tensor:
    """A body's orientation in the world."""
    return env.sim.body(name).quat


@configurable
def body_lin_vel(env: Context, /, name: str) -> Tensor:
    """The velocity of a body's origin, in the world's frame."""
    return env.sim.body(name).lin_vel


@configurable
def body_ang_vel(env: Context, /, name: str) -> Tensor:
    """A body's angular velocity, in the world's frame."""
    return env.sim.body(name).ang_vel


@configurable
def orientation_error(env: Context, /, quat: Term, goal: Term) -> Tensor:
    """The angle between two orientations, in radians."""
    return angle_between(quat(env), goal(env))


@configurable
def parameter(env: Context, /, name: str) -> Tensor:
    """A field of the model that the task randomises, such as "body_mass", for a critic to see."""
    return env.sim.param(name)
