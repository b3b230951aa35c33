"""An `Env` as NumPy arrays in Gymnasium's spaces, for the libraries that build on those."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from abreast.env import Env, Step
from abreast.env.observations import Observations

Groups = str | Sequence[str]
"""One group of observations, which is shown as a `Box`, or several, shown as a `Dict`."""


class NumpyView:
    """The spaces are those of one environment."""

    def __init__(self, env: Env, groups: Groups) -> None:
        self._groups = groups
        boxes = {
            group: _observation_box(env, group) for group in ([groups] if isinstance(groups, str) else groups)
        }
        self.observation_space = boxes[groups] if isinstance(groups, str) else spaces.Dict(dict(boxes))
        limit = env.task.action.clip or math.inf
        self.action_space = spaces.Box(-limit, limit, (env.num_actions,), np.float32)

    def observation(self, obs: Observations, rows: int | slice = slice(None)) -> Any:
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
            scale, clip = np.abs(entry.spec.scale, dtype=np.float32), entry.spec.clip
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
