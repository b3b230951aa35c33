"""Terms about the base of a robot with a free joint. They need no sensors.

Those that take another term, such as `lin_vel`, can be given a sensor's reading in its place.
"""

import math

import torch
from torch import Tensor

from abreast.scan import HeightScan
from abreast.terms import rotations
from abreast.terms.buffers import Term
from abreast.terms.context import Context
from abreast.terms.options import configurable


def base_pos(env: Context) -> Tensor:
    """The base's position in the world."""
    return env.sim.qpos[:, env.base.pos]


def base_quat(env: Context) -> Tensor:
    """The base's orientation in the world."""
    return env.sim.qpos[:, env.base.quat]


def base_height(env: Context) -> Tensor:
    """The base's height above z = 0."""
    return base_pos(env)[:, 2]


def base_heading(env: Context) -> Tensor:
    """Which way the base faces, in radians from the world's x."""
    return rotations.yaw(base_quat(env))


def base_lin_vel(env: Context) -> Tensor:
    """The base's velocity in its own frame: forward, left and up."""
    return rotations.rotate_inverse(base_quat(env), env.sim.qvel[:, env.base.lin_vel])


def base_ang_vel(env: Context) -> Tensor:
    """The base's angular velocity in its own frame, as a gyro reads it."""
    return env.sim.qvel[:, env.base.ang_vel]


def projected_gravity(env: Context) -> Tensor:
    """The way down, as a unit vector in the base's frame. It is (0, 0, -1) when upright."""
    return rotations.rotate_inverse(base_quat(env), env.constant((0.0, 0.0, -1.0)))


@configurable
def height_scan(env: Context, /, scan: HeightScan, offset: float = 0.0, limit: float = math.inf) -> Tensor:
    """The ground's height at a scan's points, from `offset` below the base, and within ±`limit`."""
    ground = scan(base_pos(env), base_quat(env), env.sim)
    return (ground - base_height(env)[:, None] + offset).clamp(-limit, limit)


@configurable
def height_above_ground(
    env: Context, /, scan: HeightScan, points: int | None = None, pit: float | None = None
) -> Tensor:
    """The base's height above the mean of a scan's first `points`, or of all.

    Points that lie more than `pit` metres below the highest do not count.
    """
    ground = scan(base_pos(env), base_quat(env), env.sim)[:, :points]
    if pit is None:
        return base_height(env) - ground.mean(1)
    counts = (ground >= ground.amax(1, keepdim=True) - pit).float()
    return base_height(env) - (ground * counts).sum(1) / counts.sum(1)


@configurable
def lin_vel_z_l2(env: Context, /, lin_vel: Term = base_lin_vel) -> Tensor:
    """The square of the vertical speed, against bouncing."""
    return lin_vel(env)[:, 2].square()


@configurable
def ang_vel_xy_l2(env: Context, /, ang_vel: Term = base_ang_vel) -> Tensor:
    """The squares of the rates of roll and pitch, against rocking."""
    return ang_vel(env)[:, :2].square().sum(1)


@configurable
def wobble(
    env: Context, /, rocking: float = 0.05, lin_vel: Term = base_lin_vel, ang_vel: Term = base_ang_vel
) -> Tensor:
    """Both of those in one, with a weight for the rocking."""
    return lin_vel_z_l2(env, lin_vel) + rocking * ang_vel_xy_l2(env, ang_vel)


@configurable
def flat_orientation_l2(env: Context, /, vertical: Term = projected_gravity) -> Tensor:
    """The square of the sine of the base's tilt."""
    return vertical(env)[:, :2].square().sum(1)


@configurable
def base_height_l2(env: Context, /, target: float, height: Term = base_height) -> Tensor:
    """The square of how far the base is from a height."""
    return (height(env) - target).square()


@configurable
def bad_orientation(env: Context, /, angle: float) -> Tensor:
    """Whether the base tilts by more than an angle, in radians."""
    return -projected_gravity(env)[:, 2] < math.cos(angle)


@configurable
def fallen(env: Context, /, up: Term, least_upright: float, height: Term, least_height: float) -> Tensor:
    """Whether the base is too low, or too tilted: `up` is the vertical in its frame, whose z is 1 upright."""
    return (up(env)[:, 2] < least_upright) | (height(env) < least_height)


@configurable
def distance_from(env: Context, /, centre: Term | None = None) -> Tensor:
    """How far the base is along x or y from a point on the ground, by default the origin."""
    place = base_pos(env)[:, :2]
    return torch.abs(place if centre is None else place - centre(env)[:, :2]).amax(1)
