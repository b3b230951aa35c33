"""Finds an engine by name, and loads it only then."""

import logging
import pkgutil
from importlib.metadata import entry_points

import mujoco

from abreast.arena import Request
from abreast.engines.contract import Engine, UnsupportedSceneError
from abreast.engines.estimate import Job, why_mujoco_is_quicker

log = logging.getLogger(__name__)

_GROUP = "abreast.engines"
_BUILT_IN = {
    "lanes": "abreast.engines.lanes:LanesEngine",
    "mujoco": "abreast.engines.mujoco:MujocoEngine",
    "warp": "abreast.engines.warp:WarpEngine",
    "physx": "abreast.engines.physx.engine:PhysxEngine",
}


def engine_names() -> list[str]:
    """The names of the built-in engines, and of those that installed packages add."""
    return list(_engines())


def load_engine(name: str) -> type[Engine]:
    """Imports an engine's class, by its name or as "module:Class"."""
    module, colon, class_name = _engines().get(name, name).partition(":")
    if not colon:
        raise ValueError(f"there is no backend {name!r}; choose from auto, {', '.join(engine_names())}")
    found = pkgutil.resolve_name(f"{module}:")
    for part in class_name.split("."):
        found = getattr(found, part, None)
    if not hasattr(found, "unsupported"):
        raise ValueError(f"the module {module} has no engine {class_name!r}, which is a subclass of Engine")
    return found


def _engines() -> dict[str, str]:
    """The built-in engines come first, and no package can take their names."""
    return _BUILT_IN | {entry.name: entry.value for entry in entry_points(group=_GROUP)} | _BUILT_IN


def choose(backend: str, model: mujoco.MjModel, request: Request, job: Job | None = None) -> str:
    """The name of the engine to use. One that was asked for by name must cover the scene.

    "auto" is whichever of lanes and mujoco would finish the `job` first.
    """
    reasons = "; ".join(load_engine("lanes" if backend == "auto" else backend).unsupported(model, request))
    if backend != "auto":
        if reasons:
            raise UnsupportedSceneError(
                f"{backend} cannot run this scene: {reasons}. Use the mujoco backend."
            )
        return backend
    if reasons:
        log.warning("Using the mujoco backend, as lanes does not cover: %s.", reasons)
        return "mujoco"
    if reason := why_mujoco_is_quicker(model, request, job or Job()):
        log.warning("Using the mujoco backend, as %s.", reason)
        return "mujoco"
    log.info("Using the lanes backend, which covers this scene.")
    return "lanes"
