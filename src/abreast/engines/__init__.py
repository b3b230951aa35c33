"""Physics engines behind one small contract. Others join through `abreast.engines` entry points."""

from abreast.engines.contract import Engine, UnsupportedSceneError
from abreast.engines.registry import choose, engine_names, load_engine

__all__ = ["Engine", "UnsupportedSceneError", "choose", "engine_names", "load_engine"]
