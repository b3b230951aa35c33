"""Finds an engine by name, and loads it only then."""

import logging
from importlib.metadata import EntryPoint, entry_points

import mujoco

from abreast.arena import Request
from abreast.engines.contract import Engine, UnsupportedSceneError

log = logging.getLogger(__name__)

_GROUP = "abreast.engines"
_BUILT_IN = {"lanes": "abreast.engines.lanes:LanesEngine", "mujoco": "abreast.engines.mujoco:MujocoEngine"}


def engine_names() -> list[str]:
    return list(dict.fromkeys([*_BUILT_IN, *sorted(entry_points(group=_GROUP).names)]))


def load_engine(name: str) -> type[Engine]:
    if name in _BUILT_IN:
        return EntryPoint(name, _BUILT_IN[name], _GROUP).load()
    for entry in entry_points(group=_GROUP, name=name):
        return entry.load()
    raise ValueError(f"there is no backend {name!r}; choose from auto, {', '.join(engine_names())}")


def choose(backend: str, model: mujoco.MjModel, request: Request) -> str:
    """The name of the engine to use. One that was asked for by name must cover the scene."""
    reasons = load_engine("lanes" if backend == "auto" else backend).unsupported(model, request)
    if backend != "auto":
        if reasons:
            raise UnsupportedSceneError(backend, reasons)
        return backend
    if reasons:
        log.warning("Using the mujoco backend, as lanes does not cover: %s.", "; ".join(reasons))
        return "mujoco"
    log.info("Using the lanes backend, which covers this scene.")
    return "lanes"
