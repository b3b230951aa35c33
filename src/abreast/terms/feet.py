"""Terms about a gait.

`pos` and `vel` are terms shaped (num_envs, feet, 3) in the world's frame, such as `sensors` gives for a
framepos or a framelinvel sensor on each foot. `group` is one of `Task.contacts`, with the feet in that order.
"""

from collections.abc import Sequence

from torch import Tensor

from abreast.scan import HeightScan
from abreast.terms.base import base_quat
from abreast.terms.buffers import Term
from abreast.terms.contacts import contact_times, in_contact
from abreast.terms.context import Context
from abreast.terms.episode import clock
from abreast.terms.options import configurable
from abreast.terms.rotations import rotate_inverse


@configurable
def foot_heights(env: Context, /, pos: Term, soles: Sequence[float]) -> Tensor:
    """Each sole's height above z = 0. `soles` says how far each lies below its foot's position."""
    return pos(env)[:, :, 2] - env.constant(soles)


@configurable
def foot_clearances(
    env: Context, /, pos: Term, soles: Sequence[float], scan: HeightScan, limit: float = 0.3
) -> Tensor:
    """Each sole's height above each point of a scan around its foot, within ±`limit`."""
    ground = scan(pos(env), base_quat(env)[:, None], env.sim)
    return (foot_heights(env, pos, soles)[:, :, None] - ground).clamp(-limit, limit)


@configurable
def gait_clock(env: Context, /, steps: int, stepping: Term) -> Tensor:
    """`clock` times `stepping`, which fades to zero for a robot to stand: `Eased(told_to_move, 0.3)`."""
    return clock(env, steps) * stepping(env)[:, None]


@configurable
def swing(env: Context, /, steps: int, sides: Sequence[int]) -> Tensor:
    """For each foot, the sine of `clock`, which is positive while the foot should be in the air.

    `sides` has 1 or -1 for each foot: which of two sets it swings with.
    """
    return clock(env, steps)[:, :1] * env.constant(sides)


@configurable
def gait_rhythm(env: Context, /, swing: Term, group: str = "feet") -> Tensor:
    """The share of the feet that are on the ground or off it as `swing` wants."""
    return (in_contact(env, group) == (swing(env) <= 0)).float().mean(1)


@configurable
def swing_height_error(env: Context, /, swing: Term, heights: Term, lift: float) -> Tensor:
    """The feet's mean distance from an arc that follows `swing` up to `lift` metres, as a share of that."""
    return (heights(env) / lift - swing(env).clamp(min=0)).abs().mean(1)


@configurable
def swing_shortfall(
    env: Context, /, swing: Term, clearances: Term, lift: float, above: float = 0.3
) -> Tensor:
    """Like that on rough ground: while `swing` is `above` this, a foot should clear all that is around it."""
    wanted = swing(env).clamp(min=0)
    return ((wanted - clearances(env).amin(2) / lift).clamp(min=0) * (wanted > above)).mean(1)


@configurable
def feet_clearance(env: Context, /, heights: Term, vel: Term, target: float) -> Tensor:
    """How far the feet are from a height, each weighted by its speed over the ground. It needs no clock."""
    return ((heights(env) - target).abs() * vel(env)[:, :, :2].norm(dim=2)).sum(1)


@configurable
def feet_air_time(env: Context, /, least: float = 0.25, group: str = "feet") -> Tensor:
    """As a foot lands, the seconds by which its flight was longer than `least`. It rewards long steps."""
    feet = contact_times(env, group)
    return ((feet.last_air_time - least) * feet.landed).sum(1)


@configurable
def feet_slip(env: Context, /, vel: Term, group: str = "feet") -> Tensor:
    """The sum of the squares of the speeds at which feet slide over the ground."""
    return (vel(env)[:, :, :2].square().sum(2) * in_contact(env, group)).sum(1)


@configurable
def feet_too_close(env: Context, /, pos: Term, least: float) -> Tensor:
    """By how much a biped's left foot, which comes first, is less than `least` metres left of its right.

    Only the sideways gap counts, since feet that cross have to pass each other in the next step.
    """
    left, right = pos(env).unbind(1)
    return (least - rotate_inverse(base_quat(env), left - right)[:, 1]).clamp(min=0)
