"""Physics engines behind one small contract. Other packages add theirs to the `abreast.engines` entry points."""

from abreast.engines.contract import Engine, UnsupportedSceneError
from abreast.engines.registry import choose, engine_names, load_engine

__all__ = ["Engine", "UnsupportedSceneError", "choose", "engine_names", "load_engine"]
