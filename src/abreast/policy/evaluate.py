"""How well a policy does."""

from collections.abc import Callable

import torch
from torch import Tensor

from abreast.env import Env
from abreast.env.observations import Observations


def evaluate(env: Env, policy: Callable[[Observations], Tensor]) -> dict[str, float]:
    """Means over one episode in each environment, so that short episodes weigh no more than long ones."""
    autoreset, env.autoreset = env.autoreset, False
    columns: dict[str, Tensor] = {}
    try:
        obs = env.reset()
        for _ in range(env.max_episode_steps):
            step = env.step(policy(obs))
            obs, episodes = step.obs, step.info["episodes"]
            results = {"return": episodes["return"], "seconds": episodes["length"] * env.dt}
            results |= {name: episodes[name] for name in ["success"] if name in episodes} | episodes[
                "metrics"
            ]
            results["diverged"] = step.info["diverged"][episodes["ids"]]
            for name, values in results.items():
                columns.setdefault(name, torch.zeros(env.num_envs))[episodes["ids"]] = values.float()
            if (step.terminated | step.truncated).all():
                break
    finally:
        env.autoreset = autoreset
    return {name: values.mean().item() for name, values in columns.items()}
