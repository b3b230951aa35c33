"""Fills a `Batch` through `Env.step`, with the actor in torch. That suits any environment."""

from collections import defaultdict

import torch

from abreast.adapters.logs import episode_log
from abreast.env import Env
from abreast.learn.levels import NoteLevels
from abreast.learn.ppo import Actor, Batch


@torch.no_grad()
def collect(env: Env, actor: Actor, batch: Batch, note_levels: NoteLevels) -> dict[str, float]:
    """Takes the batch's steps, and gives a point on each curve; those about episodes only if some ended.

    The noise comes from torch's global generator. `note_levels` is called after a step that ends any.
    """
    logged = defaultdict(list)
    first = env.observe()
    for group, stored in batch.obs.items():
        stored[0] = first[group]

    for t in range(len(batch.actions)):
        means = actor(batch.obs["actor"][t])
        actions = torch.randn_like(means).mul_(actor.std).add_(means)
        batch.means[t] = means
        batch.actions[t] = actions
        step = env.step(actions)
        for group, stored in batch.obs.items():
            stored[t + 1] = step.obs[group]
        batch.final_obs[t] = step.final_obs[batch.critic_group]
        batch.rewards[t] = step.reward
        batch.terminated[t] = step.terminated
        batch.truncated[t] = step.truncated
        if len(step.info["episodes"]["ids"]):
            for name, values in episode_log(step.info).items():
                logged[name].append(values)
            note_levels(env.levels)

    curves = {name: torch.cat(values).mean().item() for name, values in logged.items()}
    return {"step/reward": batch.rewards.mean().item(), **curves}
