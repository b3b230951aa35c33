"""Any description of a scene, to one compiled `MjModel`."""

from abreast.arena import initial_state
from abreast.scene.load import Scene, load_model
from abreast.scene.names import describe, find, matching, names
from abreast.scene.presets import variants
from abreast.scene.urdf import from_urdf

__all__ = [
    "Scene",
    "describe",
    "find",
    "from_urdf",
    "initial_state",
    "load_model",
    "matching",
    "names",
    "variants",
]
