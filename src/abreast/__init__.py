"""Abreast steps thousands of copies of a robot side by side, and trains policies on them.

The public names load on first use, so that importing this package loads no torch and no engine.
"""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

import wrapt

from abreast.moved import MovedModules

if TYPE_CHECKING:
    from abreast.env import Env, Step, Task
    from abreast.episodes import Episode, EpisodeEnv
    from abreast.policy import load_policy
    from abreast.scene import from_urdf, variants
    from abreast.sim import Sim
    from abreast.tasks import make

__version__ = "0.1.0"
__all__ = [
    "Env",
    "Episode",
    "EpisodeEnv",
    "Sim",
    "Step",
    "Task",
    "from_urdf",
    "load_policy",
    "make",
    "variants",
]

_HOMES = {
    "Env": "env",
    "Episode": "episodes",
    "EpisodeEnv": "episodes",
    "Sim": "sim",
    "Step": "env",
    "Task": "env",
    "from_urdf": "scene",
    "load_policy": "policy",
    "make": "tasks",
    "variants": "scene",
}

sys.meta_path.insert(0, MovedModules())


def __getattr__(name: str) -> Any:
    if name == "rollout":
        return importlib.import_module("abreast.rollout")
    if name not in __all__:
        raise AttributeError(f"module 'abreast' has no attribute {name!r}")
    return getattr(importlib.import_module(f"abreast.{_HOMES[name]}"), name)


@wrapt.when_imported("gymnasium")
def _register_tasks(gymnasium: ModuleType) -> None:
    """Gymnasium knows our tasks whichever is imported first, and those who don't use it don't wait for it."""
    from abreast.adapters.gymnasium_ids import register

    register(gymnasium)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
