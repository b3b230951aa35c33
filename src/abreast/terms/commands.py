"""Goals for the policy, and terms about following them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from abreast.terms.base import base_ang_vel, base_heading, base_lin_vel
from abreast.terms.buffers import Term
from abreast.terms.context import Context
from abreast.terms.events import Every
from abreast.terms.options import configurable
from abreast.terms.random import Draw, Uniform
from abreast.terms.rotations import wrap_angle

Axes = Mapping[str, tuple[float, float]]
"""A name and a range for each of a command's values."""


@dataclass(frozen=True)
class Command:
    """A goal for each environment, in `env.commands`. It is drawn as an episode begins, and `every` so often.

    `sample(env, draw)` gives a row for each of `draw.ids`. `axes` make a joystick in the viewer.
    `input` is its name in `controller.onnx`: by default "command", or "command_NAME" if there are several.
    """

    sample: Callable[[Any, Draw], Tensor]
    every: Every | None = None
    axes: Axes = field(default_factory=dict)
    input: str | None = field(default=None, kw_only=True)

    @staticmethod
    def uniform(
        axes: Axes, every: Every | None = None, *, standing: float = 0.0, scale: Term | None = None
    ) -> Command:
        """Each value is drawn from its own range.

        A share `standing` of the draws is all zeros. `scale` is a term that multiplies them, such as a
        `ramp` that widens the ranges as training goes on.
        """
        return Command(UniformGoal(axes, standing, scale), every, axes)


@dataclass(frozen=True)
class UniformGoal:
    """The `sample` of `Command.uniform`."""

    axes: Axes
    standing: float = 0.0
    scale: Term | None = None

    def __post_init__(self) -> None:
        Uniform(*zip(*self.axes.values(), strict=True))
        if not 0 <= self.standing <= 1:
            raise ValueError(f"the share of commands to stand must be from 0 to 1, not {self.standing}")

    def __call__(self, env: Context, draw: Draw) -> Tensor:
        """A goal for each of `draw.ids`."""
        low, high = (env.constant(bounds) for bounds in zip(*self.axes.values(), strict=True))
        goal = low + draw.uniforms(len(self.axes)) * (high - low)
        if self.standing:
            goal = torch.where(draw.uniforms(1) < self.standing, 0.0, goal)
        return goal if self.scale is None else goal * self.scale(env)[draw.ids, None]


@configurable
def command(env: Context, /, name: str) -> Tensor:
    """The current goal of one of `Task.commands`."""
    if name not in env.commands:
        raise ValueError(f"the task has no command {name!r}; it has {', '.join(env.commands) or 'none'}")
    return env.commands[name]


@configurable
def lin_vel_error(env: Context, /, name: str = "velocity", lin_vel: Term = base_lin_vel) -> Tensor:
    """How far the velocity over the ground is from a command of forward, sideways and turn, in m/s."""
    return (lin_vel(env)[:, :2] - command(env, name)[:, :2]).norm(dim=1)


@configurable
def ang_vel_error(env: Context, /, name: str = "velocity", ang_vel: Term = base_ang_vel) -> Tensor:
    """How far the rate of turning is from such a command, in rad/s."""
    return (ang_vel(env)[:, 2] - command(env, name)[:, 2]).abs()


@configurable
def track_lin_vel(env: Context, /, std: float = 0.5, name: str = "velocity") -> Tensor:
    """exp(-error² / std²) for the velocity over the ground."""
    return torch.exp(lin_vel_error(env, name).square() / -(std**2))


@configurable
def track_ang_vel(env: Context, /, std: float = 0.5, name: str = "velocity") -> Tensor:
    """exp(-error² / std²) for the rate of turning."""
    return torch.exp(ang_vel_error(env, name).square() / -(std**2))


@configurable
def heading_error(env: Context, /, name: str = "heading") -> Tensor:
    """The turn from the base's heading to the one that is a command's last value, from -pi to pi."""
    return wrap_angle(command(env, name)[:, -1] - base_heading(env))


@configurable
def told_to_move(env: Context, /, name: str = "velocity", least: float = 0.1) -> Tensor:
    """Whether a command is larger than `least`. With `only_if`, a robot may stand when told to."""
    return command(env, name).norm(dim=1) > least


@configurable
def told_to_stand(env: Context, /, name: str = "velocity", least: float = 0.1) -> Tensor:
    """The opposite of `told_to_move`."""
    return ~told_to_move(env, name, least)
