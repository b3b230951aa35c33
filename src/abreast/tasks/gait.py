"""A legged robot's stride, and what the walking tasks read of it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np
import torch
from torch import Tensor

from abreast import terms
from abreast.env import Buffer, Env, Stateful
from abreast.scene.walker import Walker
from abreast.terms import Term
from abreast.terms.context import Context
from abreast.terms.stateful import State


class Gait(NamedTuple):
    """A robot's stride, and terms about its feet."""

    stride_steps: int
    stepping: Term
    """One while it is to step, and zero while it is to stand. It goes smoothly from either to the other."""
    clock: Term
    """The sine and the cosine of the stride's phase, times `stepping`."""
    swing: Term
    foot_pos: Term
    foot_vel: Term
    soles: tuple[float, ...]
    """How far each sole lies below its foot's position."""


@dataclass(frozen=True, eq=False)
class ClockFromRest(Stateful):
    """As `terms.gait_clock`, but its phase waits at zero while standing, so all starts are alike."""

    steps: int
    stepping: Term

    def buffers(self, env: Context) -> dict[str, Buffer]:
        """The steps into this stride."""
        return {"count": Buffer(dtype=torch.long)}

    def update(self, env: Context, state: State) -> None:
        """Counts one more step, or goes back to zero."""
        state.count = (state.count + 1) % self.steps * (self.stepping(env) > 0)

    def value(self, env: Context, state: State) -> Tensor:
        """A sine and a cosine."""
        phase = state.count * (math.tau / self.steps)
        return torch.stack([phase.sin(), phase.cos()], 1) * self.stepping(env)[:, None]


def gait_of(model: mujoco.MjModel, robot: Walker) -> Gait:
    """Two sets of feet take turns, at the pace that suits the robot's size."""
    # An even number of steps, so that the mirror image of a stride is the same stride, half a stride on.
    # A biped's are quicker, since only its next step can catch it.
    stride_steps = 2 * round((9.6 if len(robot.feet) == 2 else 12) * robot.pace)
    has_to_step = terms.told_to_move(least=0.05)
    if len(robot.wheels) == len(robot.feet):
        has_to_step = _cannot_just_roll(columns=1 if robot.only_rolls else 2)
    stepping: Term
    clock: Term
    if not robot.can_stand:
        stepping, clock = terms.one, terms.clock(stride_steps)
    elif len(robot.feet) == 2:
        # A biped needs a few steps to stop, and only a step can catch it once it topples.
        has_to_step = terms.any_of([has_to_step, _toppling(model, robot)])
        stepping = terms.Eased(has_to_step, 0.4 * robot.pace, linger=0.7 * robot.pace)
        clock = ClockFromRest(stride_steps, stepping)
    else:
        stepping = terms.Eased(has_to_step, 0.3 * robot.pace)
        clock = terms.gait_clock(stride_steps, stepping)
    return Gait(
        stride_steps,
        stepping,
        clock,
        swing=_swing(clock, tuple(robot.trot)),
        foot_pos=terms.sensors([f"{foot}_pos" for foot in robot.feet]),
        foot_vel=terms.sensors([f"{foot}_vel" for foot in robot.feet]),
        soles=tuple(float(model.geom_aabb[model.geom(foot).id, 5]) for foot in robot.feet),
    )


def _toppling(model: mujoco.MjModel, robot: Walker) -> Term:
    """A term for whether the centre of mass is well on its way to the edge of the feet.

    The way from the feet to that centre is taken to be linear in the joints, so the encoders tell it.
    The base's tilt would not do, since a biped also leans that to keep its balance.
    """
    data = mujoco.MjData(model)
    root = model.body(robot.base).rootid[0]

    def centre(joint: int, turn: float) -> np.ndarray:
        mujoco.mj_resetDataKeyframe(model, data, 0)
        data.qpos[model.jnt_qposadr[joint]] += turn
        mujoco.mj_fwdKinematics(model, data)
        feet = np.mean([data.geom(foot).xpos for foot in robot.feet], 0)
        return (data.subtree_com[root] - feet) @ data.site("imu").xmat.reshape(3, 3)

    standing = tuple(centre(0, 0).tolist())
    slopes = [(centre(joint, 0.01) - centre(joint, -0.01)) / 0.02 for joint in model.actuator_trnid[:, 0]]
    by_joint = tuple(np.ravel(slopes).tolist())

    @terms.configurable
    def topples(env: Env, /, reach: float) -> Tensor:
        """Never in training: a policy that can count on this follows its commands less closely."""
        moved = (terms.encoder_pos(env)[..., None] * env.constant(by_joint).view(-1, 3)).sum(1)
        aside = torch.linalg.cross(env.constant(standing) + moved, env.sim.sensor("up")).norm(dim=1)
        return (aside > reach) & (env.is_training == 0)

    return topples(round(0.5 * min(float(model.geom(foot).rbound[0]) for foot in robot.feet), 4))


@terms.configurable
def _swing(env: Env, /, clock: Term, sides: tuple[int, ...]) -> Tensor:
    return clock(env)[:, :1] * env.constant(sides)


@terms.configurable
def _cannot_just_roll(env: Env, /, columns: int) -> Tensor:
    """Wheels cannot go sideways, and four of them scrub in a turn."""
    return terms.command(env, "velocity")[:, 1 : 1 + columns].norm(dim=1) > 0.1


@terms.configurable
def scrapes(env: Env, /, feet: Sequence[str]) -> Tensor:
    """How many contacts the robot has with the ground, other than those that its `feet` sensors count."""
    return env.sim.sensor("robot_contacts")[:, 0] - terms.sensors(env, feet).sum((1, 2))


@terms.configurable
def at_rest(env: Env, /, term: Term, stepping: Term) -> Tensor:
    """A term, once the robot has stopped stepping."""
    return term(env) * (stepping(env) == 0)


def pattern_for(names: Sequence[str]) -> str:
    """A regular expression that matches just these."""
    return "|".join(map(re.escape, names))


def driven_joints(model: mujoco.MjModel) -> list[str]:
    """The name of each actuator's joint."""
    return [model.joint(joint).name for joint in model.actuator_trnid[:, 0]]
