"""What a learner logs of the episodes that end."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor


def episode_log(info: Mapping[str, Any]) -> dict[str, Tensor]:
    """For each curve, a value for each episode that has just ended."""
    episodes = info["episodes"]
    log = {
        f"episode/{name}": episodes[name].float()
        for name in ("return", "length", "success")
        if name in episodes
    }
    log |= {
        f"{kind}/{name}": values for kind in ("rewards", "metrics") for name, values in episodes[kind].items()
    }
    order = torch.arange(len(episodes["ids"]), device=episodes["ids"].device)
    return log | {
        f"terminations/{name}": (order < count).float() for name, count in info["terminations"].items()
    }
