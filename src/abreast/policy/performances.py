"""How well a policy performs each clip of a tracking task."""

import statistics
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from abreast.env import Env
from abreast.env.observations import Observations
from abreast.motion import Playhead
from abreast.policy.network import forget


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
    trials = [trial for own in clips for trial in _trials(env, policy, playhead, own)]
    results = []
    for clip, (name, seconds) in enumerate(zip(reference.names, reference.seconds(), strict=True)):
        own = [trial for trial in trials if trial.clip == clip]
        completed = statistics.fmean(trial.seconds for trial in own) / seconds
        metrics = {metric: statistics.fmean(x.metrics[metric] for x in own) for metric in env.task.metrics}
        falls = sorted(round(trial.seconds, 2) for trial in own if trial.fell)
        results.append(Performance(name, seconds, len(own), completed, metrics, falls))
    return results


class _Trial(NamedTuple):
    clip: int
    seconds: float
    fell: bool
    metrics: dict[str, float]


def _trials(
    env: Env, policy: Callable[[Observations], Tensor], playhead: Playhead, clips: Tensor
) -> list[_Trial]:
    """One episode in each environment."""
    trials: list[_Trial] = []
    autoreset = env.autoreset
    env.autoreset = False
    try:
        playhead.cue(env, clips)
        obs = env.reset()
        forget(policy)
        while len(trials) < env.num_envs:
            step = env.step(policy(obs))
            obs = step.obs
            ended = step.info["episodes"]
            for i, row in enumerate(ended["ids"].tolist()):
                metrics = {name: float(values[i]) for name, values in ended["metrics"].items()}
                seconds = env.dt * int(playhead.place(env)[1][row])
                trials.append(_Trial(int(clips[row]), seconds, bool(step.terminated[row]), metrics))
    finally:
        env.autoreset = autoreset
        playhead.cue(env, -1)
    return trials
