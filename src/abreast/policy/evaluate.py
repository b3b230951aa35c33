"""How well a policy does."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from abreast.env import Env
from abreast.env.observations import Observations
from abreast.policy.network import forget
from abreast.sim import checks

log = logging.getLogger(__name__)

SHARES = ("success", "diverged")
_Z = 1.96


class Estimate(NamedTuple):
    """A mean, and its 95% interval. One environment alone gives no interval."""

    mean: float
    low: float | None
    high: float | None


class Evaluation(NamedTuple):
    """A policy's figures over a task's curricula."""

    overall: dict[str, Estimate]
    """Over all the levels, which weigh the same."""
    by_level: list[tuple[dict[str, float], dict[str, Estimate]]]
    """A level for each curriculum, and the figures there."""


def evaluate(env: Env, policy: Callable[[Observations], Tensor], episodes: int = 1) -> dict[str, Estimate]:
    """Over the first `episodes` of each environment, so that short episodes weigh no more than long ones.

    A curriculum goes on from the levels that `env` is at. `evaluate_levels` judges each level.
    """
    if env.task.curricula:
        log.warning("This judges from the environment's present levels only: see evaluate_levels.")
    return estimates(row_means(env, policy, episodes, {}))


def evaluate_levels(
    env: Env,
    policy: Callable[[Observations], Tensor],
    levels: Sequence[Mapping[str, float]],
    episodes: int = 1,
    seed: int = 0,
) -> Evaluation:
    """Judges a policy with every environment held at each of `levels` in turn, such as `{"terrain": 3}`.

    Each starts over from `seed`, so that only the level differs. With no levels this is `evaluate`.
    """
    if not levels:
        return Evaluation(evaluate(env, policy, episodes), [])
    means = []
    for held in levels:
        env.reset(seed=seed)
        means.append(row_means(env, policy, episodes, held))
    overall = {name: torch.stack([own[name] for own in means]).mean(0) for name in means[0]}
    by_level = [(dict(held), estimates(own)) for held, own in zip(levels, means, strict=True)]
    return Evaluation(estimates(overall), by_level)


def row_means(
    env: Env, policy: Callable[[Observations], Tensor], episodes: int, held: Mapping[str, float]
) -> dict[str, Tensor]:
    """For each figure, each environment's mean over its episodes, at the levels that are `held`.

    It leaves each environment where its last episode ended.
    """
    checks.count("episodes", episodes, 1, 10**6)
    sums: dict[str, Tensor] = defaultdict(
        lambda: torch.zeros(env.num_envs, dtype=torch.float64, device=env.device)
    )
    left = torch.full((env.num_envs,), episodes, device=env.device)

    def restart(rows: Tensor | None) -> Observations:
        for name, level in held.items():
            env.levels[name][:] = level
        forget(policy, rows)
        return env.reset(rows)

    autoreset = env.autoreset
    env.autoreset = False
    try:
        obs = restart(None)
        while left.any():
            step = env.step(policy(obs))
            ended = step.info["episodes"]
            obs = step.obs
            if not len(rows := ended["ids"]):
                continue
            results = {name: ended[name] for name in ("return", "length", "success") if name in ended}
            results |= ended["metrics"] | {"diverged": step.info["diverged"][rows]}
            for name, values in results.items():
                sums[name][rows] += values
            left[rows] -= 1
            obs = restart(rows[left[rows] > 0])
    finally:
        env.autoreset = autoreset
    return {name: total / episodes for name, total in sums.items()}


def estimates(by_row: Mapping[str, Tensor]) -> dict[str, Estimate]:
    """An environment's episodes may share its parameters, so the environments are what is independent."""
    return {name: (_share if name in SHARES else _mean)(values) for name, values in by_row.items()}


def _mean(values: Tensor) -> Estimate:
    """By the normal approximation, which wants some thirty environments or more."""
    mean = values.mean().item()
    count = len(values)
    if count < 2:
        return Estimate(mean, None, None)
    reach = _Z * values.std().item() / math.sqrt(count)
    return Estimate(mean, mean - reach, mean + reach)


def _share(values: Tensor) -> Estimate:
    """Wilson's interval, which has a width even when every episode went one way."""
    share = values.mean().item()
    pull = _Z**2 / len(values)
    centre = share + pull / 2
    reach = math.sqrt(pull * (share * (1 - share) + pull / 4))
    return Estimate(share, max(0.0, (centre - reach) / (1 + pull)), min(1.0, (centre + reach) / (1 + pull)))
