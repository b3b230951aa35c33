"""How well a policy does."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from abreast.env import Env
from abreast.env.observations import Observations
from abreast.sim import checks

SHARES = ("success", "diverged")
_Z = 1.96


class Estimate(NamedTuple):
    """A mean, and its 95% interval. One environment alone gives no interval."""

    mean: float
    low: float | None
    high: float | None


def evaluate(env: Env, policy: Callable[[Observations], Tensor], episodes: int = 1) -> dict[str, Estimate]:
    """Over the first `episodes` of each environment, so that short episodes weigh no more than long ones."""
    checks.count("episodes", episodes, 1, 10**6)
    sums: dict[str, Tensor] = defaultdict(
        lambda: torch.zeros(env.num_envs, dtype=torch.float64, device=env.device)
    )
    left = torch.full((env.num_envs,), episodes, device=env.device)
    autoreset, env.autoreset = env.autoreset, False
    try:
        obs = env.reset()
        while left.any():
            step = env.step(policy(obs))
            ended = step.info["episodes"]
            results = {"return": ended["return"], "length": ended["length"]}
            results |= {"success": ended["success"]} if "success" in ended else {}
            for name, values in (
                results | ended["metrics"] | {"diverged": step.info["diverged"][ended["ids"]]}
            ).items():
                sums[name][ended["ids"]] += values
            left[ended["ids"]] -= 1
            obs = env.reset(ended["ids"][left[ended["ids"]] > 0])
    finally:
        env.autoreset = autoreset
    # An environment's episodes may share its parameters, so the environments are what is independent.
    return {name: (_share if name in SHARES else _mean)(total / episodes) for name, total in sums.items()}


def _mean(values: Tensor) -> Estimate:
    """By the normal approximation, which wants some thirty environments or more."""
    mean, count = values.mean().item(), len(values)
    if count < 2:
        return Estimate(mean, None, None)
    reach = _Z * values.std().item() / math.sqrt(count)
    return Estimate(mean, mean - reach, mean + reach)


def _share(values: Tensor) -> Estimate:
    """Wilson's interval, which has a width even when every episode went one way."""
    share, pull = values.mean().item(), _Z**2 / len(values)
    centre, reach = share + pull / 2, math.sqrt(pull * (share * (1 - share) + pull / 4))
    return Estimate(share, max(0.0, (centre - reach) / (1 + pull)), min(1.0, (centre + reach) / (1 + pull)))
