"""The steps of one iteration: a collector writes them, and the learner reads them in place."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Contiguous tensors on the CPU, whose addresses never change. Flags are bool, and the rest float32."""

    obs: dict[str, Tensor]
    """(steps + 1, envs, size) for each group that a network sees, not normalised. The last entry is the
    observation after the last step.
    """
    final_obs: Tensor
    """(steps, envs, size) of the critic's group: an episode's last observation, read where `truncated`."""
    actions: Tensor
    """(steps, envs, actions), as they were drawn."""
    means: Tensor
    """(steps, envs, actions): the actor's outputs, around which the actions were drawn."""
    rewards: Tensor
    """(steps, envs), before the recipe's `reward_scale`."""
    terminated: Tensor
    """(steps, envs)."""
    truncated: Tensor
    """(steps, envs), never together with `terminated`."""

    @property
    def critic_group(self) -> str:
        """The group of observations that the critic sees."""
        return _critic_group(self.obs)

    @staticmethod
    def allocate(steps: int, envs: int, sizes: Mapping[str, int], actions: int) -> Batch:
        """Zeros. `sizes` has the size of each of the task's groups of observations."""
        group = _critic_group(sizes)
        # In one block, so that a row's number is enough for the critic to find either kind of observation.
        critic_rows = zeros(2 * steps + 1, envs, sizes[group])
        obs = {group: critic_rows[: steps + 1]}
        if group != "actor":
            obs["actor"] = zeros(steps + 1, envs, sizes["actor"])
        return Batch(
            obs=obs,
            final_obs=critic_rows[steps + 1 :],
            actions=zeros(steps, envs, actions),
            means=zeros(steps, envs, actions),
            rewards=zeros(steps, envs),
            terminated=zeros(steps, envs).bool(),
            truncated=zeros(steps, envs).bool(),
        )


def _critic_group(groups: Mapping[str, object]) -> str:
    return "critic" if "critic" in groups else "actor"


def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """For the kernel, whatever torch's default device and type are."""
    return torch.zeros(shape, dtype=dtype, device="cpu")
