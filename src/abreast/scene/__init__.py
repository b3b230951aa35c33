"""Any description of a scene, to one compiled `MjModel`."""

from abreast.scene.load import Scene, initial_state, load_model
from abreast.scene.names import describe, find

__all__ = ["Scene", "describe", "find", "initial_state", "load_model"]
