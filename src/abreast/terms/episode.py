"""Terms about the policy's actions, and the course of an episode and of training."""

import math

import torch
from torch import Tensor

from abreast.terms.context import Context
from abreast.terms.memory import History
from abreast.terms.options import configurable


def last_action(env: Context) -> Tensor:
    """The policy's latest actions."""
    return env.actions


def action_l2(env: Context) -> Tensor:
    """The sum of the squares of the actions."""
    return env.actions.square().sum(1)


def action_rate(env: Context) -> Tensor:
    """The sum of the squares of the actions' changes since the last step, against jitter."""
    return (env.actions - env.previous_actions).square().sum(1)


_action_two_steps_ago = History(last_action, delay=2, zeros_before=True)


def action_acc_l2(env: Context) -> Tensor:
    """The sum of the squares of the actions' second differences."""
    return (env.actions - 2 * env.previous_actions + _action_two_steps_ago(env)).square().sum(1)


def one(env: Context) -> Tensor:
    """One in every environment: a reward for each step, the last included."""
    return torch.ones(env.num_envs, dtype=torch.float32, device=env.device)


def is_alive(env: Context) -> Tensor:
    """For a reward or for `success`: whether none of the task's terminations holds in this step."""
    return ~env.terminating


def is_terminated(env: Context) -> Tensor:
    """For a reward: whether one of the task's terminations holds in this step. A time-out is none."""
    return env.terminating


def time_out(env: Context) -> Tensor:
    """Whether the episode has reached its time limit. Every task has this truncation."""
    return env.age >= env.max_episode_steps


def episode_time(env: Context) -> Tensor:
    """The seconds since the episode began."""
    return env.age * env.dt


def time_left(env: Context) -> Tensor:
    """The seconds until the time limit."""
    return (env.max_episode_steps - env.age) * env.dt


@configurable
def clock(env: Context, /, steps: int) -> Tensor:
    """The sine and the cosine of a phase that goes round once in so many steps."""
    phase = env.age % steps * (math.tau / steps)
    return torch.stack([phase.sin(), phase.cos()], 1)


@configurable
def ramp(env: Context, /, start: float, end: float, steps: int, after: int = 0) -> Tensor:
    """A schedule: `start` for the first `after` steps of training, then evenly to `end` over `steps` more.

    It can be a reward's weight. The steps are each environment's own: `rollout_steps` an iteration.
    """
    progress = ((env.total_steps - after) / max(steps, 1)).clamp(0, 1)
    return start + (end - start) * progress
