"""How well a policy performs each clip of a tracking task."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from abreast.env import Env
from abreast.env.observations import Observations
from abreast.motion import Playhead
from abreast.policy.evaluate import row_means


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
    played = []
    fell = []
    try:
        for own in clips:
            playhead.cue(env, own)
            played.append(row_means(env, policy, 1, {}))
            fell.append(env.parts.endings.terminated.clone())
    finally:
        playhead.cue(env, -1)
    figures = {name: torch.stack([own[name] for own in played]) for name in played[0]}

    results = []
    for clip, (name, seconds) in enumerate(zip(reference.names, reference.seconds(), strict=True)):
        own = clips == clip
        reached = (env.dt * figures["length"]).clamp(max=seconds)
        completed = (reached[own] / seconds).mean().item()
        metrics = {metric: figures[metric][own].mean().item() for metric in env.task.metrics}
        falls = sorted(round(second, 2) for second in reached[own & torch.stack(fell)].tolist())
        results.append(Performance(name, seconds, int(own.sum()), completed, metrics, falls))
    return results
