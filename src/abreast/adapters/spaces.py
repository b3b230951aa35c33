"""An `Env` as NumPy arrays in Gymnasium's spaces, for the libraries that build on those."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from abreast.env import Env, Step
from abreast.env.observations import Observations

log = logging.getLogger(__name__)

WIDE_ACTION_LIMIT = 100
"""Stands in for infinity. A policy's Gaussian, of a deviation near one, does not get there."""

Groups = str | Sequence[str]
"""One group of observations, which is shown as a `Box`, or several, shown as a `Dict`."""


class NumpyView:
    """The `observation_space` and `action_space` of one of an `Env`'s rows, and observations to match."""

    def __init__(self, env: Env, groups: Groups) -> None:
        if isinstance(env, str):
            raise TypeError(
                f"an adapter takes an Env, not a task's name: give abreast.make({env!r}, num_envs)"
            )
        self._groups = groups
        boxes = {
            group: _observation_box(env, group) for group in ([groups] if isinstance(groups, str) else groups)
        }
        self.observation_space = boxes[groups] if isinstance(groups, str) else spaces.Dict(dict(boxes))
        limit = env.task.action.clip or math.inf
        self.action_space = spaces.Box(-limit, limit, (env.num_actions,), np.float32)

    def finite_action_space(self) -> spaces.Box:
        """`action_space` for Stable-Baselines3, which refuses the infinite bounds of `Action(clip=None)`."""
        if self.action_space.is_bounded():
            return self.action_space
        log.warning(
            "The task does not clip its actions, so their space is given as -%d to %d. That suits PPO. "
            "SAC and TD3 spread their actions over all of it: for those, give the task's Action a clip.",
            WIDE_ACTION_LIMIT,
            WIDE_ACTION_LIMIT,
        )
        space = spaces.Box(-WIDE_ACTION_LIMIT, WIDE_ACTION_LIMIT, self.action_space.shape, np.float32)
        # `sample` then draws from a normal distribution, as it does between infinite bounds.
        space.bounded_below[:] = space.bounded_above[:] = False
        return space

    def observation(self, obs: Observations, rows: int | slice = slice(None)) -> Any:
        """The chosen groups of these rows, as an array, or a dictionary of arrays if there are several."""
        if isinstance(self._groups, str):
            return obs[self._groups][rows].cpu().numpy()
        return {group: obs[group][rows].cpu().numpy() for group in self._groups}


def _observation_box(env: Env, group: str) -> spaces.Box:
    if group not in env.task.observations:
        raise ValueError(
            f"the task has no observation group {group!r}; it has {', '.join(env.task.observations)}"
        )
    limits = []
    for entry in env.observer.entries:
        if entry.group == group:
            scale = np.abs(entry.spec.scale, dtype=np.float32)
            clip = entry.spec.clip
            limit = np.broadcast_to(np.inf if clip is None else np.float32(clip) * scale, entry.size)
            limits.append(np.tile(limit, entry.spec.history).astype(np.float32))
    return spaces.Box(-np.concatenate(limits), np.concatenate(limits))


def finished_episodes(step: Step) -> dict[int, dict[str, Any]]:
    """For each row that has just finished, its episode's summary in plain numbers."""
    episodes = step.info["episodes"]
    infos: dict[int, dict[str, Any]] = {}
    for i, row in enumerate(episodes["ids"].tolist()):
        infos[row] = {
            kind: {name: x[i].item() for name, x in episodes[kind].items()} for kind in ("rewards", "metrics")
        }
        infos[row]["diverged"] = bool(step.info["diverged"][row])
        if "success" in episodes:
            infos[row]["is_success"] = episodes["success"][i].item()
    return infos


def warn_of_unused_options(options: Mapping[str, Any]) -> None:
    """Gymnasium lets a caller pass any options to `reset`, and a task's start takes none."""
    if options:
        log.warning("reset does not use the options %s.", ", ".join(map(repr, options)))
