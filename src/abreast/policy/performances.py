"""How well a policy performs each clip of a tracking task."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from abreast.env import Env
from abreast.env.observations import Observations
from abreast.motion import Playhead


class Performance(NamedTuple):
    """Of one clip, over some trials from its first frame."""

    clip: str
    seconds: float
    trials: int
    completed: float
    """The mean share of the clip that a trial got through."""
    metrics: dict[str, float]
    """The task's own, such as `body_error`, as their means."""
    falls: list[float]
    """The second at which each trial that ended early did so, in order."""


def performances(
    env: Env, policy: Callable[[Observations], Tensor], playhead: Playhead, episodes: int = 1
) -> list[Performance]:
    """Shares `episodes` of each environment among the clips, or more if a clip would otherwise get none."""
    reference = playhead.reference
    count = len(reference.names)
    rounds = max(episodes, -(-count // env.num_envs))
    clips = (torch.arange(rounds * env.num_envs, device=env.device) % count).view(rounds, -1)
    trials = [_trials(env, policy, playhead, own) for own in clips]
    figures = {name: torch.cat([own[name] for own in trials]).cpu().numpy() for name in trials[0]}
    reached, has_fallen = env.dt * figures.pop("/frame"), figures.pop("/fell") > 0
    results = []
    for clip, (name, seconds) in enumerate(zip(reference.names, reference.seconds(), strict=True)):
        own = clips.flatten().cpu().numpy() == clip
        metrics = {metric: float(values[own].mean()) for metric, values in figures.items()}
        falls = np.sort(reached[own & has_fallen]).round(2).tolist()
        results.append(
            Performance(name, seconds, int(own.sum()), float(reached[own].mean() / seconds), metrics, falls)
        )
    return results


def _trials(
    env: Env, policy: Callable[[Observations], Tensor], playhead: Playhead, clips: Tensor
) -> dict[str, Tensor]:
    """One episode in each environment: its metrics, the "/frame" that it reached, and whether it "/fell"."""
    figures = defaultdict[str, Tensor](
        lambda: torch.zeros(env.num_envs, dtype=torch.float64, device=env.device)
    )
    autoreset, env.autoreset = env.autoreset, False
    try:
        playhead.cue(env, clips)
        obs, left = env.reset(), env.num_envs
        while left:
            step = env.step(policy(obs))
            obs, ended = step.obs, step.info["episodes"]
            rows = ended["ids"]
            endings = {"/frame": playhead.place(env)[1][rows], "/fell": step.terminated[rows]}
            for name, values in (ended["metrics"] | endings).items():
                figures[name][rows] = values.double()
            left -= len(rows)
    finally:
        env.autoreset = autoreset
        playhead.cue(env, -1)
    return figures
