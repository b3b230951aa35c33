"""Modules that have moved since a release can still be imported by their old names."""

import importlib
import importlib.abc
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_LANES_FOLDERS = {
    "constraints": "conditioning cones contacts equalities joint_constraints materials paths softness",
    "core": "linalg model params spatial",
    "sensors": "contact_sensors volumes wrench_sensors",
    "smooth": "actuation articulated dynamics inverse_mass kinematics tendons",
    "solver": "dense loads low_rank",
}
_TASK_PARTS = ("contacts", "mirror", "overlays", "random", "randomise", "recipe")
_EPISODE_PARTS = "batch controllers data metrics parts robot_batch robots sensors setup"
MOVED = {
    **{f"abreast.env.{name}": f"abreast.terms.{name}" for name in _TASK_PARTS},
    "abreast.env.compiler": "abreast.fuse.compiler",
    "abreast.env.terms": "abreast.terms",
    **{f"abreast.episodes.{name}": f"abreast.trials.{name}" for name in _EPISODE_PARTS.split()},
    "abreast.lanes.jit": "abreast.jit",
    "abreast.scan.lidar": "abreast.scan.sensors",
    **{f"abreast.scene.{name}": f"abreast.scene.editing.{name}" for name in ("defaults", "floor", "notes")},
    **{
        f"abreast.lanes.{module}": f"abreast.lanes.{folder}.{module}"
        for folder, modules in _LANES_FOLDERS.items()
        for module in modules.split()
    },
}
"""From each old name to the new one. A package takes its modules along."""


class MovedModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Gives the very module that has the new name, and no second copy of it."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        """Python asks this for every module that it has yet to load."""
        for old, new in MOVED.items():
            if name == old or name.startswith(f"{old}."):
                return ModuleSpec(name, self, loader_state=new + name.removeprefix(old))
        return None

    def exec_module(self, module: ModuleType) -> None:
        """Python takes whatever is in `sys.modules` after this."""
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)
