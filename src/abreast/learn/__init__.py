"""Training, with the compiled PPO in `ppo/` or with RSL-RL's algorithms.

The public names load on first use, so that a checkpoint can be read without the learners.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from abreast.learn.session import train
    from abreast.learn.trainer import Trainer

__all__ = ["Trainer", "train"]

_HOMES = {"Trainer": "trainer", "train": "session"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'abreast.learn' has no attribute {name!r}")
    return getattr(importlib.import_module(f"abreast.learn.{_HOMES[name]}"), name)
